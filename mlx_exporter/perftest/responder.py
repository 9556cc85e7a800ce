"""Starts one perftest server for a peer that has been admitted."""

import asyncio
import logging
import os
import socket
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path

from mlx_exporter.config.schema import Config
from mlx_exporter.host.selection import locate
from mlx_exporter.perftest.busy import require_idle
from mlx_exporter.perftest.ends import Prepared, prepare
from mlx_exporter.perftest.output import find_cause
from mlx_exporter.perftest.protocol import Finish, Notice, Start, Started
from mlx_exporter.perftest.result import AbandonedError, Failure, Reason, Skip, failed
from mlx_exporter.perftest.sides import Sides, require_program
from mlx_exporter.processes import process_group
from mlx_exporter.worker import Worker

log = logging.getLogger(__name__)

Answer = tuple[HTTPStatus, Started | Notice]

# After its client has ended, a server gets this long to end by itself and say why.
_LAST_WORDS_SECONDS = 1


@dataclass(slots=True)
class _Job:
    request: Start
    address: str
    run: str = field(default_factory=lambda: os.urandom(16).hex())
    started: asyncio.Future[Started | Failure | Skip] = field(default_factory=asyncio.Future)
    is_finished: asyncio.Future[None] = field(default_factory=asyncio.Future)
    is_over: asyncio.Event = field(default_factory=asyncio.Event)
    cause: Failure | None = None


class Responder:
    """Holds the one run that is under way, and the times of the last hour's."""

    def __init__(self, config: Config, sysfs: Path, turn: asyncio.Lock) -> None:
        """`turn` is held by this exporter's own probes while they run."""
        self._config = config
        self._limits = config.responder
        self._sysfs = sysfs
        self._turn = turn
        self._worker = Worker("responder")
        self._jobs: asyncio.Queue[_Job] = asyncio.Queue()
        self._latest: _Job | None = None
        self._run_times: deque[float] = deque(maxlen=self._limits.max_runs_per_hour)

    async def run(self) -> None:
        """Owns the server, so that it ends with the exporter and not with a request."""
        while True:
            job = await self._jobs.get()
            ending: Failure | Skip = Skip.PEER_BUSY  # If a reload ends it.
            try:
                async with self._turn:
                    ending = await self._serve(job)
            finally:
                job.is_over.set()
                if not job.started.done():
                    job.started.set_result(ending)

    def close(self) -> None:
        self._worker.shutdown()

    async def start(self, request: Start, address: str) -> Answer:
        """`address` is the one of this host's at which the request arrived."""
        limits, times = self._limits, self._run_times
        if not request.workload.is_latency and request.workload.seconds > limits.max_duration:
            return HTTPStatus.BAD_REQUEST, Notice(f"its max_duration is {limits.max_duration:g}s")
        if request.endpoint.cuda_device is not None and not limits.allow_gpu:
            return HTTPStatus.BAD_REQUEST, Notice("its allow_gpu is off")
        if self._turn.locked() or (self._latest and not self._latest.is_over.is_set()):
            return HTTPStatus.CONFLICT, Notice("busy: a test is running")
        if len(times) == times.maxlen and time.monotonic() - times[0] < 3600:
            return HTTPStatus.TOO_MANY_REQUESTS, Notice("busy: max_runs_per_hour is reached")
        self._latest = job = _Job(request, address)
        self._jobs.put_nowait(job)
        outcome = await asyncio.shield(job.started)
        if isinstance(outcome, Skip):
            return HTTPStatus.CONFLICT, Notice(f"busy: {outcome}")
        if isinstance(outcome, Failure):
            return HTTPStatus.UNPROCESSABLE_ENTITY, _notice(outcome)
        return HTTPStatus.OK, outcome

    async def finish(self, request: Finish) -> Answer:
        if not (job := self._latest) or job.run != request.run:
            return HTTPStatus.NOT_FOUND, Notice("there is no such run")
        if not job.is_finished.done():
            job.is_finished.set_result(None)
        await job.is_over.wait()
        return HTTPStatus.OK, _notice(job.cause) if job.cause else Notice("finished")

    async def _serve(self, job: _Job) -> Failure | Skip:
        """Returns what to answer if the server never got as far as listening."""
        workload = job.request.workload
        try:
            async with asyncio.timeout(self._limits.timeout):
                program = await require_program(workload, self._worker)
                end = await self._worker.call(self._prepare, job.request)
                port = self._free_port()
                self._run_times.append(time.monotonic())
                async with process_group() as group:
                    sides = Sides(program, workload, group, self._worker)
                    server = await sides.start_server(end, job.address, port)
                    log.info("responder: serving %s on %s", workload.test, end.end.device)
                    job.started.set_result(Started(job.run, port, end.end))
                    await asyncio.wait(
                        [server.ended, job.is_finished], return_when="FIRST_COMPLETED"
                    )
                    await asyncio.wait([server.ended], timeout=_LAST_WORDS_SECONDS)
                    job.cause = find_cause(server.transcript)
        except AbandonedError as ending:
            return ending.outcome
        except TimeoutError:
            job.cause = Failure(Reason.TIMEOUT, "the responder's timeout ended the run")
        except OSError as error:
            return Failure(Reason.PERFTEST_ERROR, f"cannot start a process: {error.strerror}")
        return Failure(Reason.TIMEOUT, "perftest's server did not start in time")

    def _prepare(self, request: Start) -> Prepared:
        name = request.endpoint.device
        if not locate(self._sysfs, name, self._config.devices).is_selected:
            raise failed(Reason.REFUSED_BY_PEER, f"the device {name} is excluded")
        end = prepare(self._sysfs, request.endpoint, towards=request.towards)
        if self._limits.skip_when_busy:
            require_idle(self._sysfs, [end.end], self._config.busy)
        return end

    def _free_port(self) -> int:
        for port in range(self._limits.first_port, self._limits.last_port + 1):
            with suppress(OSError), socket.socket() as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind(("", port))  # Never listens. Old servers take every address.
                return port
        raise failed(Reason.PERFTEST_ERROR, "every port of the responder's range is taken")


def _notice(failure: Failure) -> Notice:
    return Notice(failure.explanation, failure.reason, failure.status)
