"""What the responder does for a peer: runs a perftest server or, in a sweep, a client."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.schema import Config
from mlx_exporter.host.selection import locate
from mlx_exporter.probes.busy import require_idle
from mlx_exporter.probes.ends import prepare
from mlx_exporter.probes.inventory import PortInfo
from mlx_exporter.probes.output import find_cause
from mlx_exporter.probes.peer import Peer
from mlx_exporter.probes.protocol import Connect, Credentials, Ended, Start, Started
from mlx_exporter.probes.result import AbandonedError, End, Failure, Skip, failed
from mlx_exporter.probes.run import Run
from mlx_exporter.probes.sides import Sides, require_program
from mlx_exporter.probes.workers import Workers
from mlx_exporter.runtime.processes import process_group
from mlx_exporter.runtime.worker import Worker

log = logging.getLogger(__name__)

ReadOffers = Callable[[], Awaitable[tuple[PortInfo, ...]]]


@dataclass(slots=True)
class Job:
    run: str
    # A server answers once it listens, and a client once it has ended.
    answer: asyncio.Future[Started | Ended | Failure | Skip] = field(default_factory=asyncio.Future)
    is_finished: asyncio.Future[None] = field(default_factory=asyncio.Future)
    is_over: asyncio.Event = field(default_factory=asyncio.Event)
    # What went wrong with a server that had listened.
    cause: Failure | None = None


class Duties:
    def __init__(
        self,
        config: Config,
        sysfs: Path,
        credentials: Credentials,
        read_offers: ReadOffers,
        count_run: Callable[[], None],
    ) -> None:
        self._config = config
        self._limits = config.responder
        self._sysfs = sysfs
        self._credentials = credentials
        self._read_offers = read_offers
        self._count_run = count_run
        self._workers = Workers("responder")

    def close(self) -> None:
        self._workers.close()

    async def do(self, job: Job, request: Start | Connect, address: str) -> None:
        name, ending = request.endpoint.device, None
        worker = self._workers.for_run_on(name)
        try:
            if not locate(self._sysfs, name, self._config.devices).is_selected:
                raise failed(Reason.REFUSED_BY_PEER, f"the device {name} is excluded")
            if isinstance(request, Connect):
                await self._connect(job, request, worker)
            else:
                async with asyncio.timeout(self._limits.timeout):
                    await self._serve(job, request, address, worker)
        except AbandonedError as error:
            ending = error.outcome
        except TimeoutError:
            job.cause = Failure(Reason.TIMEOUT, "the responder's timeout ended the run")
            ending = Failure(Reason.TIMEOUT, "perftest's server did not start in time")
        except OSError as error:
            ending = Failure(Reason.PERFTEST_ERROR, f"cannot start a process: {error.strerror}")
        if ending and not job.answer.done():
            job.answer.set_result(ending)

    async def _serve(self, job: Job, request: Start, address: str, worker: Worker) -> None:
        workload = request.workload
        program = await require_program(workload, worker)
        end = await worker.call(prepare, self._sysfs, request.endpoint, towards=request.towards)
        await self._require_idle(await self._every_port() if request.run else [end.end], worker)
        port = self._free_port()
        self._count_run()
        async with process_group() as group:
            server = await Sides(program, workload, group, worker).start_server(end, address, port)
            log.info("responder: serving %s on %s", workload.test, end.end.device)
            job.answer.set_result(Started(job.run, port, end.end, request.run and address))
            try:
                await asyncio.wait([server.ended])
            finally:
                job.cause = find_cause(server.transcript)

    async def _connect(self, job: Job, request: Connect, worker: Worker) -> None:
        """An ordinary probe, so the peer is asked, and its own limits hold."""
        probe = request.probe(longest=self._limits.timeout)
        async with asyncio.timeout(probe.timeout):
            await self._require_idle(await self._every_port(), worker)
        self._count_run()
        log.info("responder: testing %s on %s with %s", probe.test, probe.device, probe.peer)
        peer = Peer(probe, self._credentials, request.run)
        result = await Run(probe, self._sysfs, worker, self._config.busy, peer).result()
        job.answer.set_result(Ended.of(result))

    async def _every_port(self) -> list[End]:
        """A sweep goes through all of them, so it spares a host that is at work on any."""
        offers = await self._read_offers() if self._limits.skip_when_busy else ()
        return [offer.end for offer in offers if not offer.fault]

    async def _require_idle(self, ends: Sequence[End], worker: Worker) -> None:
        if self._limits.skip_when_busy:
            await worker.call(require_idle, self._sysfs, ends, self._config.busy)

    def _free_port(self) -> int:
        for port in range(self._limits.first_port, self._limits.last_port + 1):
            with suppress(OSError), socket.socket() as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind(("", port))  # Never listens. Old servers take every address.
                return port
        raise failed(Reason.PERFTEST_ERROR, "every port of the responder's range is taken")
