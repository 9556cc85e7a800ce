"""The runs of this host's batch jobs, from the first sight of each until it is forgotten.

    seen       Its batch step was found. It waits for its turn to be asked about.
    recorded   scontrol has told of it, and its outputs are followed. If scontrol refused, or the
               job turned out to be another host's, the record has no outputs. A refused run that
               goes on is seen anew after an hour, and when the exporter starts.
    ended      Its batch step has gone, or the host has restarted. A brief job ends before it is
               recorded.
    forgotten  Its outputs have been read to their ends, a minute or more after it ended.

A job that is requeued to this host makes a new run.
"""

import math
from collections.abc import Callable, Iterator, Mapping

import psutil
from msgspec.structs import replace

from mlx_exporter.jobs.output.output import record_of
from mlx_exporter.jobs.output.steps import Found
from mlx_exporter.jobs.slurm import ask_scontrol
from mlx_exporter.jobs.slurm_records import SlurmError
from mlx_exporter.logs.parse.origin import short_name
from mlx_exporter.logs.sources.positions import Position, RunPosition, RunRecord
from mlx_exporter.runtime.clock import Clock

_LINGER_SECONDS = 60
# An ended run is forgotten after this even if scontrol or its file server never answered.
_GIVE_UP_SECONDS = 3600
_PAUSE_SECONDS = 0.5
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 4, 120
_ASK_AGAIN_SECONDS = 3600
_NO_OUTPUT = RunRecord(0, 0)


class Runs:
    def __init__(
        self,
        saved: Mapping[str, Position],
        clock: Clock,
        on_change: Callable[[str], None],
        on_problem: Callable[[str, str], None],
    ) -> None:
        """`on_change` is given a run's key, and `on_problem` one of BLIND_SPOTS and its cause."""
        runs = ((key, at) for key, at in saved.items() if isinstance(at, RunPosition))
        # By the name under which each is saved, in the order in which they were seen.
        self.by_key = dict(sorted(runs, key=lambda run: run[1].seen))
        booted_at = psutil.boot_time()
        for key, run in self.by_key.items():
            if run.ended is None and run.seen < booted_at:
                self.by_key[key] = replace(run, ended=booted_at)
        self._started_at = clock.time()
        self._clock = clock
        self._on_change = on_change
        self._on_problem = on_problem
        self._retry_seconds = 0.0
        self._asked_at: dict[str, float] = {}

    @property
    def waiting(self) -> list[str]:
        return [key for key, run in list(self.by_key.items()) if not run.record]

    @property
    def is_controller_silent(self) -> bool:
        return bool(self._retry_seconds and self.waiting)

    def note(self, found: Found) -> None:
        now, running = self._clock.time(), set()
        for key, run in list(self.by_key.items()):
            if run.ended is None and run.job in found.running:
                running.add(run.job)
                waited = self._clock.monotonic() - self._asked_at.get(key, -math.inf)
                if run.record == _NO_OUTPUT and waited > _ASK_AGAIN_SECONDS:
                    self._put(key, replace(run, record=None))
            elif run.ended is None or run.ended > now:
                self._put(key, replace(run, ended=now))
        for job in sorted(found.running.keys() - running):
            run = RunPosition(job, now, is_seen_at_start=found.running[job])
            self._put(f"job {job} {now}", run)
        for job, is_batch_host in found.brief.items():
            run = RunPosition(job, found.brief_since, now, is_batch_host, True)
            self._put(f"job {job} {now}", run)

    async def ask(self, key: str, host: str) -> float:
        """Ask scontrol about a run. Returns how long to wait before the next question."""
        self._asked_at[key] = self._clock.monotonic()
        try:
            job = await ask_scontrol(self.by_key[key].job)
        except SlurmError as error:
            self._on_problem(error.problem, str(error))
            if error.problem == "no_controller":
                doubled = max(2 * self._retry_seconds, _FIRST_RETRY_SECONDS)
                self._retry_seconds = min(doubled, _LAST_RETRY_SECONDS)
                return self._retry_seconds
            job = None
        self._retry_seconds = 0
        if (run := self.by_key.get(key)) and not run.record:
            record = _NO_OUTPUT
            is_here = run.is_batch_host or (job and short_name(job.batch_host) == host)
            if job and job.uid is not None and is_here:
                record = record_of(job, job.uid, min(job.start or run.seen, run.seen))
            # A run that ended while it waited must still linger.
            ended = run.ended and max(run.ended, self._clock.time() - _LINGER_SECONDS / 2)
            self._put(key, replace(run, record=record, ended=ended))
        return _PAUSE_SECONDS

    def next_to_ask(self) -> str | None:
        """Those that were never asked about come first, so that no job holds up the others."""
        return min(self.waiting, key=lambda key: self._asked_at.get(key, -1), default=None)

    def recorded(self) -> Iterator[tuple[RunPosition, RunRecord]]:
        return ((run, run.record) for run in self.by_key.values() if run.record)

    def forget_ended(self, read_until: Callable[[str], float]) -> None:
        """`read_until` gives the time up to which the outputs of a key's run have been read."""
        now = self._clock.time()
        for key, run in list(self.by_key.items()):
            if run.ended is not None and now > run.ended + _LINGER_SECONDS:
                is_read = run.record and read_until(key) > run.ended + _LINGER_SECONDS
                if is_read or now > max(run.ended, self._started_at) + _GIVE_UP_SECONDS:
                    self._put(key, None)

    def abandon(self, job: str, path: str, before: float) -> None:
        """Never follow this output of the job's runs so far, since its errors came another way."""
        for key, run in list(self.by_key.items()):
            if run.job == job and run.seen < before:
                record = run.record or _NO_OUTPUT
                rest = tuple(own for own in record.outputs if own[0] != path)
                self._put(key, replace(run, record=replace(record, outputs=rest)))

    def _put(self, key: str, run: RunPosition | None) -> None:
        if run:
            self.by_key[key] = run
        else:
            del self.by_key[key]
            self._asked_at.pop(key, None)
        self._on_change(key)
