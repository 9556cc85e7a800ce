"""One run of a probe: a perftest client and its server, here or on a peer, under one deadline."""

import asyncio
import socket
from collections.abc import Hashable, Mapping
from contextlib import suppress
from pathlib import Path

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.probes import Endpoint, Probe
from mlx_exporter.config.schema import Config
from mlx_exporter.probes.client import Peer
from mlx_exporter.probes.ends import PreparedEnd, prepare, require_idle
from mlx_exporter.probes.output import find_cause, judge, last_lines
from mlx_exporter.probes.perftest import LOOPBACK, Perftest, require_program
from mlx_exporter.probes.result import End, Failure, Outcome, ProbeResult, RunAbortedError
from mlx_exporter.runtime.processes import Child, Transcript, process_group
from mlx_exporter.runtime.worker import Worker

# Once one side has ended, the other gets this long to end too. Otherwise it would hang for ever.
_OTHER_SIDE_SECONDS = 3
# How long an interrupted run waits for the peer to stop its server.
_FINISH_PEER_SECONDS = 4


class Run:
    def __init__(
        self, probe: Probe, sysfs: Path, worker: Worker, config: Config, peer: Peer | None
    ) -> None:
        """Blocking calls go to `worker`."""
        self._probe = probe
        self._sysfs = sysfs
        self._worker = worker
        self._config = config
        self._peer = peer
        self._near: End | None = None
        self._far: End | None = None
        self._children: Mapping[str, Child] = {}

    async def result(self) -> ProbeResult:
        """No process is left, here or on the peer, when this returns or is cancelled."""
        outcome: Outcome
        try:
            outcome = await self._attempt()
        except RunAbortedError as ending:
            outcome = ending.outcome
        except OSError as error:
            outcome = Failure(Reason.PERFTEST_ERROR, f"cannot start a process: {error.strerror}")
        except asyncio.CancelledError:
            if self._peer:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_FINISH_PEER_SECONDS):
                        await self._peer.finish()
            raise
        cause = await self._peer.finish() if self._peer else None
        if cause and isinstance(outcome, Failure) and not find_cause(self._transcript("client")):
            outcome = cause
        return ProbeResult(outcome, self._near, self._far, self._last_words(outcome))

    async def _attempt(self) -> Outcome:
        workload = self._probe.workload
        async with process_group() as group:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._probe.timeout):
                    program = await require_program(workload, self._worker)
                    perftest = Perftest(program, workload, group, self._worker)
                    self._children = perftest.children
                    near = await self._prepare(self._probe.near, subnet=self._probe.gid_subnet)
                    self._near = near.end
                    await (
                        self._run_with_peer(self._peer, perftest, near)
                        if self._peer
                        else self._run_locally(perftest, near)
                    )
            return judge(self._transcript("client"), self._transcript("server"))

    async def _run_locally(self, perftest: Perftest, near: PreparedEnd) -> None:
        far = await self._prepare(self._probe.far, towards=near.end.gid)
        self._far = far.end
        await self._require_idle(near.end, far.end)
        port = _free_tcp_port()
        server = await perftest.start_server(far, LOOPBACK, port)
        client = await perftest.start_client(near, LOOPBACK, port)
        both = [server.ended, client.ended]
        await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
        # If the server ended well, wait for the client to print the result.
        await asyncio.wait(
            both, timeout=None if server.transcript.exit_status == 0 else _OTHER_SIDE_SECONDS
        )

    async def _run_with_peer(self, peer: Peer, perftest: Perftest, near: PreparedEnd) -> None:
        await self._require_idle(near.end)
        address, started = await peer.start(near.end)
        self._far = started.end
        client = await perftest.start_client(near, address, started.tcp_port)
        await asyncio.wait([client.ended])

    async def _prepare(self, endpoint: Endpoint, **wishes: str | None) -> PreparedEnd:
        selection = self._config.devices
        return await self._worker.call(prepare, self._sysfs, selection, endpoint, **wishes)

    async def _require_idle(self, *ends: End) -> None:
        if self._probe.skip_when_busy:
            await self._worker.call(require_idle, self._sysfs, ends, self._config.busy)

    def _transcript(self, role: str) -> Transcript:
        return self._children[role].transcript if role in self._children else Transcript()

    def _last_words(self, outcome: Outcome) -> dict[str, list[str]]:
        sides = {role: child.transcript for role, child in self._children.items()}
        if not isinstance(outcome, Failure) or find_cause(*sides.values()):
            return {}
        return {role: lines for role, side in sides.items() if (lines := last_lines(side))}


def _free_tcp_port() -> int:
    """Any free port, since someone's own test may be using perftest's default one."""
    with socket.socket() as placeholder:
        placeholder.bind((LOOPBACK, 0))
        return int(placeholder.getsockname()[1])


class RunWorkers:
    """The threads on which runs read sysfs.

    Only one run is made at a time, so runs share one worker. If a read hangs, that worker is set
    aside for the same devices, and other devices get a new one.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._shared = Worker(name)
        self._last_devices: Hashable = None
        self._stuck: dict[Hashable, Worker] = {}

    def for_run_on(self, devices: Hashable) -> Worker:
        for key in [key for key, worker in self._stuck.items() if not worker.busy_seconds]:
            self._stuck.pop(key).shutdown()
        if self._shared.busy_seconds:
            self._stuck[self._last_devices], self._shared = self._shared, Worker(self._name)
        if devices in self._stuck:
            return self._stuck[devices]
        self._last_devices = devices
        return self._shared

    def close(self) -> None:
        for worker in self._shared, *self._stuck.values():
            worker.shutdown()
