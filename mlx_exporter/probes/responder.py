"""Decides whether an admitted request may have a run, and owns the one that is under way."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from pathlib import Path

from mlx_exporter.config.schema import Config
from mlx_exporter.probes.duties import Duties, Job, ReadOffers
from mlx_exporter.probes.inventory import Inventory
from mlx_exporter.probes.protocol import (
    Connect,
    Credentials,
    Describe,
    Ended,
    Finish,
    Notice,
    Request,
    Start,
    Started,
)
from mlx_exporter.probes.result import Failure, Skip

Answer = tuple[HTTPStatus, Started | Ended | Inventory | Notice]
_Duty = Callable[[], Coroutine[object, object, None]]

# After its client has ended, a server gets this long to end by itself and say why.
_LAST_WORDS_SECONDS = 1
_ENDED_RUNS_KEPT = 64


class Responder:
    def __init__(
        self,
        config: Config,
        sysfs: Path,
        credentials: Credentials,
        turn: asyncio.Lock,
        read_offers: ReadOffers,
    ) -> None:
        """`turn` is held by this exporter's own probes while they run."""
        self._limits = config.responder
        self._turn = turn
        self._read_offers = read_offers
        self._identity = os.urandom(16).hex()
        self._run_times: deque[float] = deque(maxlen=self._limits.runs_per_hour)
        self._duties = Duties(config, sysfs, credentials, read_offers, self._count_run)
        self._jobs: asyncio.Queue[tuple[Job, _Duty]] = asyncio.Queue()
        self._latest: Job | None = None
        # An interrupted sweep's request to finish can overtake its request to begin.
        self._ended: deque[str] = deque(maxlen=_ENDED_RUNS_KEPT)

    async def run(self) -> None:
        """Owns perftest, so that it ends with the exporter and not with a request."""
        while True:
            job, duty = await self._jobs.get()
            try:
                async with self._turn, asyncio.TaskGroup() as tasks:
                    work = tasks.create_task(duty())
                    await asyncio.wait([work, job.is_finished], return_when="FIRST_COMPLETED")
                    await asyncio.wait([work], timeout=_LAST_WORDS_SECONDS)
                    work.cancel()
            finally:
                job.is_over.set()
                if not job.answer.done():  # It was finished early, or a reload ended it.
                    job.answer.set_result(Skip.PEER_BUSY)

    def close(self) -> None:
        self._duties.close()

    async def answer(self, request: Request, address: str) -> Answer:
        """`address` is the one of this host's at which the request arrived."""
        if isinstance(request, Finish):
            return await self._finish(request.run)
        is_of_sweep = not isinstance(request, Start) or request.run is not None
        if is_of_sweep and not self._limits.allow_sweep:
            return HTTPStatus.FORBIDDEN, Notice("its responder.allow_sweep is off")
        if excess := self._excess(request, is_of_sweep=is_of_sweep):
            return HTTPStatus.BAD_REQUEST, Notice(excess)
        if isinstance(request, Describe):
            offers = await self._read_offers()
            return HTTPStatus.OK, Inventory(self._identity, offers, self._is_rate_limited)
        return await self._begin(request, address)

    def _excess(self, request: Start | Describe | Connect, *, is_of_sweep: bool) -> str | None:
        limits, workload = self._limits, request.workload
        if not workload.is_latency and workload.seconds > limits.max_duration:
            return f"its max_duration is {limits.max_duration:g}s"
        # A sweep would take a test that is cut short for an adapter that hangs.
        if is_of_sweep and not workload.is_latency and workload.seconds >= limits.timeout:
            return f"its timeout is {limits.timeout:g}s, which is too short for the test"
        return "its allow_gpu is off" if request.uses_gpu and not limits.allow_gpu else None

    @property
    def _is_rate_limited(self) -> bool:
        times = self._run_times
        return len(times) == times.maxlen and time.monotonic() - times[0] < 3600

    def _count_run(self) -> None:
        self._run_times.append(time.monotonic())

    async def _begin(self, request: Start | Connect, address: str) -> Answer:
        if request.run in self._ended:
            return HTTPStatus.CONFLICT, Notice("the run is over")
        if self._turn.locked() or (self._latest and not self._latest.is_over.is_set()):
            return HTTPStatus.CONFLICT, Notice("busy: a test is running")
        if self._is_rate_limited:
            return HTTPStatus.TOO_MANY_REQUESTS, Notice("busy: max_runs_per_hour is reached")
        self._latest = job = Job(request.run or os.urandom(16).hex())
        self._jobs.put_nowait((job, lambda: self._duties.do(job, request, address)))
        outcome = await asyncio.shield(job.answer)
        if not isinstance(outcome, Started):
            await job.is_over.wait()  # Or the asker's next request would find this one running.
        if isinstance(outcome, Skip):
            return HTTPStatus.CONFLICT, Notice(f"busy: {outcome}")
        if isinstance(outcome, Failure):
            return HTTPStatus.UNPROCESSABLE_ENTITY, _notice(outcome)
        return HTTPStatus.OK, outcome

    async def _finish(self, run: str) -> Answer:
        self._ended.append(run)
        if not (job := self._latest) or job.run != run:
            return HTTPStatus.NOT_FOUND, Notice("there is no such run")
        if not job.is_finished.done():
            job.is_finished.set_result(None)
        await job.is_over.wait()
        return HTTPStatus.OK, _notice(job.cause) if job.cause else Notice("finished")


def _notice(failure: Failure) -> Notice:
    return Notice(failure.explanation, failure.reason, failure.status)
