"""Keeps looking at the devices' users, off the scrape, and remembers the jobs that have ended."""

import asyncio
import logging
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mlx_exporter.config.attribution import Jobs
from mlx_exporter.config.host import Devices
from mlx_exporter.jobs.census import Census, Count
from mlx_exporter.jobs.owners import lacks_pod_name
from mlx_exporter.jobs.usage import BLIND_SPOTS, Job, JobInterval, Usage
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import Worker

log = logging.getLogger(__name__)

# Between the looks that errors ask for. Less than an error waits before it is counted.
_REST_SECONDS = 0.5
_STALLED_SECONDS = 30


class JobPoller:
    def __init__(self, sysfs: Path, selection: Devices, config: Jobs, clock: Clock) -> None:
        self._config = config
        self._clock = clock
        self._census = Census(sysfs, selection, config.pod_directory)
        self._worker = Worker("jobs")
        self._usage = Usage()
        self._polled_at = clock.time() - config.interval
        self._seen_at: dict[int, float] = {}
        self._told: set[str] = set()
        self._is_wanted = asyncio.Event()

    @property
    def usage(self) -> Usage:
        """Safe to read from any thread: it is replaced whole."""
        if self._worker.busy_seconds > _STALLED_SECONDS:
            return replace(self._usage, problems=self._usage.problems | {"stalled"})
        return self._usage

    def look_soon(self) -> None:
        """A job that has just logged an error may be new, and about to exit."""
        self._is_wanted.set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._is_wanted.clear()
            started = loop.time()
            await self._worker.call(self.poll)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(started + self._config.interval):
                    await self._is_wanted.wait()
                    await asyncio.sleep(started + _REST_SECONDS - loop.time())

    def close(self) -> None:
        self._worker.shutdown()

    def poll(self) -> None:
        """Blocks."""
        count, now, before = self._census.take(), self._clock.time(), self._usage
        oldest = now - self._config.keep_for
        # A pod that went by its UID would otherwise linger beside its own name.
        earlier = ((before.processes.get(pid), job) for pid, job in count.processes.items())
        renamed = {old for old, job in earlier if lacks_pod_name(old) and job != old}
        intervals = {
            device: own
            for device in sorted({*before.intervals, *count.jobs})
            if (own := self._intervals(device, count, renamed, now))
        }
        problems = frozenset(count.problems)
        if sum(map(len, intervals.values())) > self._config.max_series:
            problems |= {"too_many_jobs"}
        seen_at = self._seen_at | dict.fromkeys(count.processes, now)
        self._seen_at = {pid: at for pid, at in seen_at.items() if at > oldest}
        jobs = {**before.processes, **count.processes}
        processes = {pid: jobs[pid] for pid in self._seen_at}
        self._usage = Usage(intervals, processes, frozenset(count.unsure), problems)
        self._polled_at = now
        for problem in sorted(problems - self._told):
            log.warning("jobs may go unnamed: %s", BLIND_SPOTS[problem])
        self._told |= problems

    def _intervals(
        self, device: str, count: Count, renamed: set[Job | None], now: float
    ) -> list[JobInterval]:
        intervals: dict[Job, JobInterval] = {
            interval.job: interval._replace(end=interval.end or now)
            for interval in self._usage.intervals.get(device, ())
            if (interval.end or now) > now - self._config.keep_for and interval.job not in renamed
        }
        for job in count.jobs.get(device, ()):
            intervals[job] = JobInterval(
                job, intervals[job].start if job in intervals else self._polled_at
            )
        return sorted(
            intervals.values(), key=lambda interval: (-(interval.end or math.inf), interval.job)
        )
