"""Serves other hosts' probes and sweeps: checks each request against the limits, and runs it."""

import asyncio
import logging
import os
import socket
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path

import msgspec

from mlx_exporter.cables.cabling import Cabling
from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.host import Expectation
from mlx_exporter.config.schema import Config
from mlx_exporter.host.facts import locate
from mlx_exporter.host.snapshot import PORT_ACTIVE, Snapshot, expected_rate
from mlx_exporter.probes.client import Peer
from mlx_exporter.probes.ends import prepare, require_idle
from mlx_exporter.probes.output import find_cause
from mlx_exporter.probes.perftest import Perftest, require_program
from mlx_exporter.probes.protocol import (
    Connect,
    Credentials,
    Describe,
    Ended,
    Finish,
    HostPorts,
    PortInfo,
    ResponderRequest,
    ShortAnswer,
    Start,
    Started,
)
from mlx_exporter.probes.result import End, Failure, RunAbortedError, Skip, failed
from mlx_exporter.probes.run import Run, RunWorkers
from mlx_exporter.runtime.processes import process_group
from mlx_exporter.runtime.worker import Worker

log = logging.getLogger(__name__)

ReadPorts = Callable[[], Awaitable[tuple[PortInfo, ...]]]

ResponderAnswer = tuple[HTTPStatus, Started | Ended | HostPorts | ShortAnswer]
_Work = Callable[[], Coroutine[object, object, None]]

# After its client has ended, a server gets this long to exit by itself and print its error.
_SERVER_EXIT_SECONDS = 1
_ENDED_RUNS_KEPT = 64


@dataclass(slots=True)
class AcceptedRun:
    run: str
    # Set when our perftest server listens, or when our perftest client has ended.
    answer: asyncio.Future[Started | Ended | Failure | Skip] = field(default_factory=asyncio.Future)
    finish_requested: asyncio.Future[None] = field(default_factory=asyncio.Future)
    is_over: asyncio.Event = field(default_factory=asyncio.Event)
    # Why our server failed, if it did so after it had begun to listen.
    cause: Failure | None = None


class ResponderRuns:
    """Carries out accepted requests: runs a perftest server or, in a sweep, a client."""

    def __init__(
        self,
        config: Config,
        sysfs: Path,
        credentials: Credentials,
        read_ports: ReadPorts,
        count_run: Callable[[], None],
    ) -> None:
        self._config = config
        self._limits = config.responder
        self._sysfs = sysfs
        self._credentials = credentials
        self._read_ports = read_ports
        self._count_run = count_run
        self._workers = RunWorkers("responder")

    def close(self) -> None:
        self._workers.close()

    async def perform(self, accepted: AcceptedRun, request: Start | Connect, address: str) -> None:
        name, ending = request.endpoint.device, None
        worker = self._workers.for_run_on(name)
        try:
            if not locate(self._sysfs, name, self._config.devices).is_selected:
                raise failed(Reason.REFUSED_BY_PEER, f"the device {name} is excluded")
            if isinstance(request, Connect):
                await self._connect(accepted, request, worker)
            else:
                async with asyncio.timeout(self._limits.timeout):
                    await self._serve(accepted, request, address, worker)
        except RunAbortedError as error:
            ending = error.outcome
        except TimeoutError:
            accepted.cause = Failure(Reason.TIMEOUT, "the responder's timeout ended the run")
            ending = Failure(Reason.TIMEOUT, "perftest's server did not start in time")
        except OSError as error:
            ending = Failure(Reason.PERFTEST_ERROR, f"cannot start a process: {error.strerror}")
        if ending and not accepted.answer.done():
            accepted.answer.set_result(ending)

    async def _serve(
        self, accepted: AcceptedRun, request: Start, address: str, worker: Worker
    ) -> None:
        workload = request.workload
        program = await require_program(workload, worker)
        end = await worker.call(
            prepare, self._sysfs, self._config.devices, request.endpoint, towards=request.towards
        )
        await self._require_idle(await self._every_port() if request.run else [end.end], worker)
        port = self._free_port()
        self._count_run()
        async with process_group() as group:
            server = await Perftest(program, workload, group, worker).start_server(
                end, address, port
            )
            log.info("responder: serving %s on %s", workload.test, end.end.device)
            started = Started(accepted.run, port, end.end, request.run and address)
            accepted.answer.set_result(started)
            try:
                await asyncio.wait([server.ended])
            finally:
                accepted.cause = find_cause(server.transcript)

    async def _connect(self, accepted: AcceptedRun, request: Connect, worker: Worker) -> None:
        """Run an ordinary probe, so the peer must agree to it and applies its own limits."""
        probe = request.probe(longest=self._limits.timeout)
        async with asyncio.timeout(probe.timeout):
            await self._require_idle(await self._every_port(), worker)
        self._count_run()
        log.info("responder: testing %s on %s with %s", probe.test, probe.device, probe.peer)
        peer = Peer(probe, self._credentials, request.run)
        result = await Run(probe, self._sysfs, worker, self._config, peer).result()
        accepted.answer.set_result(Ended.of(result))

    async def _every_port(self) -> list[End]:
        """The ports that must be idle for a sweep. It tests them all, so work on any one counts."""
        ports = await self._read_ports() if self._limits.skip_when_busy else ()
        return [port.end for port in ports if not port.fault]

    async def _require_idle(self, ends: Sequence[End], worker: Worker) -> None:
        if self._limits.skip_when_busy:
            await worker.call(require_idle, self._sysfs, ends, self._config.busy)

    def _free_port(self) -> int:
        for port in range(self._limits.first_port, self._limits.last_port + 1):
            with suppress(OSError), socket.socket() as placeholder:
                placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                # Test every address, since old perftest servers bind them all. This never listens.
                placeholder.bind(("", port))
                return port
        raise failed(Reason.PERFTEST_ERROR, "every port of the responder's range is taken")


class Responder:
    """Accepts or refuses each authenticated request, and allows one run at a time."""

    def __init__(
        self,
        config: Config,
        sysfs: Path,
        credentials: Credentials,
        run_lock: asyncio.Lock,
        read_ports: ReadPorts,
    ) -> None:
        """`run_lock` is held by this exporter's own probes while they run."""
        self._limits = config.responder
        self._run_lock = run_lock
        self._read_ports = read_ports
        self._identity = os.urandom(16).hex()
        self._run_times: deque[float] = deque(maxlen=self._limits.runs_per_hour)
        self._runs = ResponderRuns(config, sysfs, credentials, read_ports, self._count_run)
        self._queue: asyncio.Queue[tuple[AcceptedRun, _Work]] = asyncio.Queue()
        self._latest: AcceptedRun | None = None
        # The ids of finished runs. When a sweep is interrupted, its `Finish` can arrive before the
        # request that starts the run.
        self._ended: deque[str] = deque(maxlen=_ENDED_RUNS_KEPT)

    async def run(self) -> None:
        """Run the accepted requests in this task, so that a closed connection cancels no run."""
        while True:
            accepted, perform = await self._queue.get()
            try:
                async with self._run_lock, asyncio.TaskGroup() as tasks:
                    work = tasks.create_task(perform())
                    await asyncio.wait(
                        [work, accepted.finish_requested], return_when="FIRST_COMPLETED"
                    )
                    await asyncio.wait([work], timeout=_SERVER_EXIT_SECONDS)
                    work.cancel()
            finally:
                accepted.is_over.set()
                if not accepted.answer.done():  # It was finished early, or a reload ended it.
                    accepted.answer.set_result(Skip.PEER_BUSY)

    def close(self) -> None:
        self._runs.close()

    async def answer(self, request: ResponderRequest, address: str) -> ResponderAnswer:
        """`address` is the local address at which the request arrived."""
        if isinstance(request, Finish):
            return await self._finish(request.run)
        is_of_sweep = not isinstance(request, Start) or request.run is not None
        if is_of_sweep and not self._limits.allow_sweep:
            return HTTPStatus.FORBIDDEN, ShortAnswer("its responder.allow_sweep is off")
        if why := self._limit_exceeded(request, is_of_sweep=is_of_sweep):
            return HTTPStatus.BAD_REQUEST, ShortAnswer(why)
        if isinstance(request, Describe):
            ports = await self._read_ports()
            return HTTPStatus.OK, HostPorts(self._identity, ports, self._is_rate_limited)
        return await self._begin(request, address)

    def _limit_exceeded(
        self, request: Start | Describe | Connect, *, is_of_sweep: bool
    ) -> str | None:
        limits, workload = self._limits, request.workload
        if not workload.is_latency and workload.seconds > limits.max_duration:
            return f"its max_duration is {limits.max_duration:g}s"
        # A sweep would mistake a test that our timeout cuts short for an adapter that hangs.
        if is_of_sweep and not workload.is_latency and workload.seconds >= limits.timeout:
            return f"its timeout is {limits.timeout:g}s, which is too short for the test"
        return "its allow_gpu is off" if request.uses_gpu and not limits.allow_gpu else None

    @property
    def _is_rate_limited(self) -> bool:
        times = self._run_times
        return len(times) == times.maxlen and time.monotonic() - times[0] < 3600

    def _count_run(self) -> None:
        self._run_times.append(time.monotonic())

    async def _begin(self, request: Start | Connect, address: str) -> ResponderAnswer:
        if request.run in self._ended:
            return HTTPStatus.CONFLICT, ShortAnswer("the run is over")
        if self._run_lock.locked() or (self._latest and not self._latest.is_over.is_set()):
            return HTTPStatus.CONFLICT, ShortAnswer("busy: a test is running")
        if self._is_rate_limited:
            return HTTPStatus.TOO_MANY_REQUESTS, ShortAnswer("busy: max_runs_per_hour is reached")
        self._latest = accepted = AcceptedRun(request.run or os.urandom(16).hex())
        self._queue.put_nowait((accepted, lambda: self._runs.perform(accepted, request, address)))
        outcome = await asyncio.shield(accepted.answer)
        if not isinstance(outcome, Started):
            # Otherwise the client's next request could find this run still under way.
            await accepted.is_over.wait()
        if isinstance(outcome, Skip):
            return HTTPStatus.CONFLICT, ShortAnswer(f"busy: {outcome}")
        if isinstance(outcome, Failure):
            return HTTPStatus.UNPROCESSABLE_ENTITY, _as_message(outcome)
        return HTTPStatus.OK, outcome

    async def _finish(self, run: str) -> ResponderAnswer:
        self._ended.append(run)
        if not (accepted := self._latest) or accepted.run != run:
            return HTTPStatus.NOT_FOUND, ShortAnswer("there is no such run")
        if not accepted.finish_requested.done():
            accepted.finish_requested.set_result(None)
        await accepted.is_over.wait()
        return HTTPStatus.OK, _as_message(accepted.cause) if accepted.cause else ShortAnswer(
            "finished"
        )


def _as_message(failure: Failure) -> ShortAnswer:
    # For the client, this is a refusal like that of an excluded device.
    is_refusal = failure.reason is Reason.MANAGEMENT_FUNCTION
    reason = Reason.REFUSED_BY_PEER if is_refusal else failure.reason
    return ShortAnswer(failure.explanation, reason, failure.status)


def port_infos_of(
    snapshot: Snapshot, cabling: Cabling, findings: Sequence[Finding], expect: Sequence[Expectation]
) -> tuple[PortInfo, ...]:
    """What this host tells a sweep about its ports."""
    addresses = {device.name: device.facts.pci_address for device in snapshot.devices}
    return tuple(
        PortInfo(
            end,
            fault,
            tuple(
                msgspec.structs.replace(link, signal=None, silence=None)
                for link in cabling.links.get(end.device, ())
                if link.port == end.port
            ),
            tuple(f for f in findings if f.device == end.device and f.severity != "info"),
            due,
            addresses.get(end.device),
        )
        for end, fault, due in _port_ends(snapshot, expect)
    )


def _port_ends(
    snapshot: Snapshot, expect: Sequence[Expectation]
) -> Iterator[tuple[End, Failure | None, float]]:
    """Each port, why it cannot be tested, and its data rate or the higher one that is expected."""
    for device, port in snapshot.ports():
        rate = port.data_bytes_per_second or None
        end = End(device.name, port.number, netdev=port.facts.netdev, data_bytes_per_second=rate)
        down = Failure(Reason.PORT_DOWN, "its port is not active")
        expected = rate or 0
        if port.rate and port.rate.bytes_per_second:
            wanted = expected_rate(device, port, expect) or 0
            expected *= max(wanted / port.rate.bytes_per_second, 1)
        yield end, None if port.state in (PORT_ACTIVE, None) else down, expected
    for name in snapshot.unresponsive:
        yield End(name, 1), Failure(Reason.TIMEOUT, "it does not answer its host"), 0
