"""Child processes that cannot outlive their run, or the exporter."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from subprocess import DEVNULL, PIPE
from typing import Any, TypeVar

import psutil

T = TypeVar("T")

# This shell leads the process group, and kills the whole group when its standard input closes. The
# kernel closes that pipe even after a kill -9 of the exporter. PR_SET_PDEATHSIG would miss the
# children of a wrapper script, and is cleared for a program with file capabilities.
_GUARD = ("/bin/sh", "-c", "read line; kill -s KILL 0")

_KEPT_BYTES = 32 * 1024

# A process that is stuck in the driver dies only when the driver lets go of it.
_REAP_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Transcript:
    """What one process printed, and how it ended."""

    stdout: bytes = b""
    stderr: bytes = b""
    exit_status: int | None = None  # None while it runs; negative for a signal.


class _Capture:
    """Keeps the start and the end of a stream, which hold its first error and its results."""

    def __init__(self) -> None:
        self._head = b""
        self._tail = b""

    def add(self, data: bytes) -> None:
        room = _KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-_KEPT_BYTES:]

    def __bytes__(self) -> bytes:
        return self._head + self._tail


class Child(asyncio.SubprocessProtocol):
    transport: asyncio.SubprocessTransport

    def __init__(self) -> None:
        # Done once the process has exited and all of its output is in.
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._captures = {1: _Capture(), 2: _Capture()}

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._captures[fd].add(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.ended.done():
            self.ended.set_result(None)

    @property
    def transcript(self) -> Transcript:
        stdout, stderr = map(bytes, self._captures.values())
        return Transcript(stdout, stderr, self.transport.get_returncode())

    def listens_on(self, tcp_port: int) -> bool:
        """Blocks. A test connection would use up perftest's only one, so this reads /proc."""
        try:
            return any(
                socket.status == psutil.CONN_LISTEN and tcp_port in socket.laddr[1:]
                for process in self._with_descendants()
                for socket in process.net_connections("tcp")
            )
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            # File capabilities hide a program's descriptors even from its parent.
            return any(
                socket.status == psutil.CONN_LISTEN and tcp_port in socket.laddr[1:]
                for socket in psutil.net_connections("tcp")
            )

    def pin(self, cpus: frozenset[int]) -> None:
        """Pin to these CPUs. perftest allocates its buffers later, so they get the same node."""
        for process in self._with_descendants() if cpus else ():
            with suppress(psutil.Error, OSError, ValueError):
                # Client and server both busy-poll, so sharing one CPU is worse than no pinning.
                if len(allowed := cpus.intersection(process.cpu_affinity())) > 1:
                    process.cpu_affinity(sorted(allowed))

    def kill(self) -> None:
        """Kill the process and its descendants, even those that have left the process group."""
        for process in self._with_descendants():
            with suppress(psutil.Error):
                process.kill()

    async def end(self) -> None:
        self.kill()
        await _reap([self])

    def _with_descendants(self) -> list[psutil.Process]:
        if self.transport.get_returncode() is not None:
            return []  # The pid may be someone else's by now.
        try:
            process = psutil.Process(self.transport.get_pid())
            return [process, *process.children(recursive=True)]
        except psutil.Error:
            return []


class ProcessGroup:
    def __init__(self, guard: Child) -> None:
        self._guard = guard
        self._children: list[Child] = []

    async def start(self, command: Sequence[str]) -> Child:
        spawning = _spawn(command, stdin=DEVNULL, group=self._guard.transport.get_pid())
        child = await start_or_end(spawning, Child.end)
        self._children.append(child)
        return child

    async def end(self) -> None:
        """Kill and reap everything. The killing is done before the first await."""
        for child in self._children:
            child.kill()
        with suppress(ProcessLookupError):
            os.killpg(self._guard.transport.get_pid(), signal.SIGKILL)
        await _reap([self._guard, *self._children])


@asynccontextmanager
async def process_group() -> AsyncIterator[ProcessGroup]:
    group = ProcessGroup(await _spawn(_GUARD, stdin=PIPE, group=0))
    try:
        yield group
    finally:
        await group.end()


async def start_or_end(start: Coroutine[Any, Any, T], end: Callable[[T], Awaitable[None]]) -> T:
    """Start a child. If the caller is cancelled meanwhile, finish starting it, and `end` it.

    asyncio itself would kill only the child. A wrapper script's program would live on, and asyncio
    would wait for as long as that kept the pipes open.
    """
    starting = asyncio.create_task(start)
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        with suppress(OSError):
            await end(await starting)
        raise


async def _reap(children: Sequence[Child]) -> None:
    try:
        await asyncio.wait([child.ended for child in children], timeout=_REAP_SECONDS)
    finally:
        for child in children:
            child.transport.close()


async def _spawn(command: Sequence[str], *, stdin: int, group: int) -> Child:
    transport, child = await asyncio.get_running_loop().subprocess_exec(
        Child, *command, stdin=stdin, stdout=PIPE, stderr=PIPE, process_group=group
    )
    child.transport = transport
    return child
