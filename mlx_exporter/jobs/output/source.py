"""Runs the parts of a `jobs` source, each as a task of its own, so that none holds up another."""

import asyncio
import logging
import math
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from mlx_exporter.config.logs import FileLog, JobsLog
from mlx_exporter.config.values import Duration
from mlx_exporter.jobs.output import spool
from mlx_exporter.jobs.output.following import Follower, Places, Wanted
from mlx_exporter.jobs.output.output import Output, output_of
from mlx_exporter.jobs.output.pods import LAST_MINUTES_SECONDS, pod_logs
from mlx_exporter.jobs.output.runs import Runs
from mlx_exporter.jobs.output.steps import BatchSteps
from mlx_exporter.jobs.usage import BLIND_SPOTS, CURED_BY_EPILOG, Job
from mlx_exporter.logs.parse.fault import Found
from mlx_exporter.logs.sources.base import Problem, Save, Sink, Source, readable
from mlx_exporter.logs.sources.claims import Claims
from mlx_exporter.logs.sources.files.source import STALLED_SECONDS, FileSource
from mlx_exporter.logs.sources.positions import (
    JOBS,
    JobsPosition,
    Position,
    RunPosition,
    restored,
    stored,
)
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.tasks import Tasks
from mlx_exporter.runtime.worker import Worker

log = logging.getLogger(__name__)

# Slurm makes a step's cgroup just after its job's, and then enters it.
_SETTLE_SECONDS = 0.1
# Cgroups that keep changing are looked at this often, and only watched in between. A quiet host
# saves up some looks, so that one job's end does not delay the first sight of the next.
_PAUSE_SECONDS = 4
_SAVED_LOOKS = 8
# How soon a step is looked at again if its process has yet to give the job's id.
_RETRY_SECONDS = 3
# A job's own output gets this long to be found, before the spool's copy of its faults is taken.
_SPOOL_AFTER_SECONDS = 10
_SHOWN_FOR_SECONDS = 86400
_AS_IN_MOUNTS = {code: f"\\{code:03o}" for code in b" \t\n\\"}


class Host(Protocol):
    sysfs: Path
    short_name: str
    pod_directory: str

    @property
    def jobs_on_adapters(self) -> Collection[Job]: ...


# A user's id, and a mount point.
_Group = tuple[int, str]
_Path = tuple[_Group, str, Wanted]


class JobsSource(Source):
    def __init__(
        self,
        config: JobsLog,
        sink: Sink,
        saved: Mapping[str, Position],
        claims: Claims,
        clock: Clock,
        host: Host,
        count: Callable[[str, list[Found]], None],
    ) -> None:
        """`count` takes the faults of a stream that are decoded already."""
        super().__init__(config.name, sink)
        self._config = config
        self._claims = claims
        self._clock = clock
        self._host = host
        self._count = count
        self._tasks: Tasks | None = None
        self._worker = Worker("batch-steps")
        self._disk = Worker("pods-and-spool")
        self._steps = BatchSteps(host.sysfs)
        moved = partial(sink.moved, save=Save.NEXT)
        at = saved.get(JOBS)
        self._position = at if isinstance(at, JobsPosition) else JobsPosition(clock.time())
        moved(JOBS)
        self.runs = Runs(saved, clock, self._note_run, self._note_problem)
        self._is_waiting = asyncio.Event()
        self._places = Places(saved, moved)
        self.followers: dict[_Group, Follower] = {}
        # By the key of each run, in the runs' order.
        self._paths = {key: _paths_of(run, ()) for key, run in self.runs.by_key.items()}
        forget_after = Duration(2 * LAST_MINUTES_SECONDS)
        files = FileLog(self.name, (), "beginning", forget_after=forget_after)
        self._pods = FileSource(files, sink, saved, claims, clock)
        self._ended_pods: dict[str, Output] = {}
        self._spooled: dict[str, Output] = {}
        self._has_spool = False
        self._problem_at: dict[str, float] = {}
        self._report({}, is_reading=True)

    def output_of(self, stream: str) -> Output | None:
        """What is known of the job that writes a log, whichever source reads it."""
        path = restored(stream)
        known = self._spooled, *(own.outputs for own in self.followers.values()), self._ended_pods
        output = next((own[path] for own in known if path in own), None)
        # Another source can come to a new file first.
        wanted = (own.wanted[path].output for own in self.followers.values() if path in own.wanted)
        output = output or next(wanted, None)
        if output or not (place := self._places.get(path)):
            return output
        # After a restart, a half-read error can be counted before its file is found again.
        runs = (own for own in self.runs.recorded() if own[0].job == place.job)
        return next((output_of(run.job, record, "own") for run, record in runs), None)

    def sibling_of(self, stream: str) -> str | None:
        """The stream of the job's other output, where its StdOut and StdErr are two files."""
        path = restored(stream)
        followed = [follower.outputs for follower in self.followers.values()]
        job = next((outputs[path].job for outputs in followed if path in outputs), None)
        if not job:
            return None
        every = chain.from_iterable(outputs.items() for outputs in followed)
        return next((stored(p) for p, own in every if own.job == job and p != path), None)

    def positions(self, streams: Collection[str] | None = None) -> dict[str, Position]:
        outputs, pods = self._places.positions(streams), self._pods.positions(streams)
        return {JOBS: self._position, **self.runs.by_key, **pods, **outputs}

    @property
    def files(self) -> int:
        return self._pods.files + sum(len(own.outputs) for own in list(self.followers.values()))

    @property
    def problems(self) -> frozenset[Problem]:
        workers = [own.worker for own in list(self.followers.values()) if own.wanted]
        is_stalled = any(
            w.busy_seconds > STALLED_SECONDS for w in (self._worker, self._disk, *workers)
        )
        of_pods = self._pods.problems - {"missing", "no_match"}
        return super().problems | of_pods | ({"stalled"} if is_stalled else frozenset())

    @property
    def blind_spots(self) -> frozenset[str]:
        """Keys of BLIND_SPOTS. Jobs that wait for a controller are read once it is back."""
        oldest = self._clock.time() - _SHOWN_FOR_SECONDS
        lately = {key for key, at in self._problem_at.items() if at > oldest}
        if not self.runs.is_controller_silent:
            lately.discard("no_controller")
        return frozenset(lately - CURED_BY_EPILOG.keys() if self._has_spool else lately)

    async def run(self) -> None:
        self._report({}, is_reading=True)
        self._tasks = tasks = Tasks()
        try:
            tasks.start("asking scontrol", self._keep_asking)
            tasks.start("following pods", partial(self._repeat, self.look_at_pods))
            tasks.start("reading the spool", partial(self._repeat, self.look_at_spool))
            for group, follower in self.followers.items():
                self._start(group, follower)
            await self._watch_steps()
        finally:
            await tasks.close()

    def close(self) -> None:
        if self._tasks:
            self._tasks.stop_all()
        for follower in self.followers.values():
            follower.close()
        self._pods.close()
        self._worker.submit(self._steps.close)
        self._worker.shutdown()
        self._disk.shutdown()

    async def look_at_steps(self) -> bool:
        """Returns whether to look again soon."""
        await self._watch_new()
        jobs = {job.hpc_job for job in self._host.jobs_on_adapters if job.manager == "slurm"}
        found = await self._worker.call(self._steps.look, set(filter(str.isdecimal, jobs)))
        self.runs.note(found)
        self.runs.forget_ended(self._read_until)
        for stream in self._places.trim(self.runs.by_key.values()):
            self.sink.close(stream)
        self._assign()
        if self.runs.waiting:
            self._is_waiting.set()
        return found.is_incomplete

    async def ask_next(self) -> float | None:
        """Returns how long to wait before the next question, or None if no run was waiting."""
        if not (key := self.runs.next_to_ask()):
            return None
        pause = await self.runs.ask(key, self._host.short_name)
        self._assign()
        return pause

    async def look_at_pods(self) -> None:
        host, users = self._host, self._position.pods
        logs = await self._disk.call(
            pod_logs,
            host.pod_directory,
            host.sysfs,
            users,
            host.jobs_on_adapters,
            self._clock.time(),
        )
        if logs.users != users:
            self._move(replace(self._position, pods=logs.users))
        self._ended_pods = {
            path: Output(None, changed - LAST_MINUTES_SECONDS)
            for path, changed in logs.ended.items()
        }
        before = self._pods.read_bytes
        await self._pods.read_for_a_while(logs.globs, self._config.poll_interval)
        self.read_bytes += self._pods.read_bytes - before

    async def look_at_spool(self) -> None:
        files = await self._disk.call(spool.changed_at, self._config.spool)
        self._has_spool, now = files is not None, self._clock.time()
        if self._position.spooled_until > now:
            self._move(replace(self._position, spooled_until=now))
        after = self._position.spooled_until
        due = defaultdict(list)
        for path, at in (files or {}).items():
            if after < at < now - _SPOOL_AFTER_SECONDS:
                due[at].append(path)
        for at in sorted(due):
            # Files of one time are taken in one step, since that time marks them all as taken.
            for spooled in [own for path in due[at] for own in await self._read_spooled(path)]:
                self._take(spooled, at)
            self._move(replace(self._position, spooled_until=at))

    async def _read_spooled(self, path: str) -> list[spool.Spooled]:
        try:
            return await self._disk.call(spool.read, path)
        except (OSError, ValueError) as error:
            log.warning("log source %s: cannot read %r: %s", self.name, path, error)
            self.sink.drop("spool")
            return []

    def _take(self, spooled: spool.Spooled, at: float) -> None:
        path = restored(spooled.cursor.stream)
        if (place := self._places.get(path)) and spooled.output.had_started(place.seen):
            return  # The output itself has been read.
        if self._claims.is_left_to_another(self.name, path, spooled.cursor.key):
            return
        self.runs.abandon(spooled.job, spooled.path, at)
        self._assign()
        self._spooled = {path: spooled.output}
        self._count(spooled.cursor.stream, list(spooled.faults))
        self._spooled = {}
        if spooled.left_out:
            self.sink.drop("spool", spooled.left_out)

    def _move(self, position: JobsPosition) -> None:
        self._position = position
        self.sink.moved(JOBS, Save.NEXT)

    def _assign(self) -> None:
        """Tell each follower which paths to follow, and start and stop followers as needed."""
        wanted: dict[_Group, dict[str, Wanted]] = defaultdict(dict)
        for group, path, own in chain.from_iterable(self._paths.values()):
            if earlier := wanted[group].get(path):  # Its last lines may be unread.
                start = min(own.output.start, earlier.output.start)
                # Of two tasks that share a file, either may have written a line.
                job = None if own.output.writers == "shared" else own.output.job
                own = own._replace(output=replace(own.output, job=job, start=start))
            wanted[group][path] = own
        for group in wanted.keys() - self.followers.keys():
            parts = self._places, self._claims, self._clock, self._note_problem
            self.followers[group] = Follower(self, group[0], *parts)
            self._start(group, self.followers[group])
        for group, follower in list(self.followers.items()):
            follower.want(wanted.get(group, {}))
            if follower.is_idle:
                if self._tasks:
                    self._tasks.stop(f"following {group}")
                self.followers.pop(group).close()

    def _note_run(self, key: str) -> None:
        self.sink.moved(key, Save.NEXT)
        if run := self.runs.by_key.get(key):
            self._paths[key] = _paths_of(run, self._paths.get(key, ()))
        else:
            del self._paths[key]

    def _read_until(self, key: str) -> float:
        followers = (self.followers.get(group) for group, _, _ in self._paths[key])
        return min((own.read_until if own else 0 for own in followers), default=math.inf)

    def _start(self, group: _Group, follower: Follower) -> None:
        if self._tasks:
            self._tasks.start(f"following {group}", partial(self._keep_following, follower))

    async def _watch_steps(self) -> None:
        loop = asyncio.get_running_loop()
        interval, next_at = self._config.poll_interval, -math.inf
        pause, retry = min(_PAUSE_SECONDS, interval), min(_RETRY_SECONDS, interval)
        while True:
            is_incomplete = await self.look_at_steps()
            with suppress(TimeoutError):
                async with asyncio.timeout(retry if is_incomplete else interval):
                    await self._cgroups_change()
                await self._watch_new_until(max(next_at, loop.time() + _SETTLE_SECONDS))
                next_at = max(next_at, loop.time() - _SAVED_LOOKS * pause) + pause

    async def _watch_new_until(self, deadline: float) -> None:
        while asyncio.get_running_loop().time() < deadline:
            await self._watch_new()
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._cgroups_change()

    async def _watch_new(self) -> None:
        if new := self._steps.read_changes(self._clock.time()):
            await self._worker.call(self._steps.watch, new)

    async def _cgroups_change(self) -> None:
        descriptor = self._steps.descriptor
        await (asyncio.Future() if descriptor is None else readable(descriptor))

    async def _keep_following(self, follower: Follower) -> None:
        loop, interval = asyncio.get_running_loop(), self._config.poll_interval
        poll_at = loop.time()
        while True:
            if is_whole := loop.time() >= poll_at:
                poll_at = loop.time() + interval
            if not await follower.look(is_whole=is_whole, seconds=interval):
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(poll_at):
                        await follower.is_changed.wait()

    async def _keep_asking(self) -> None:
        while True:
            self._is_waiting.clear()
            pause = await self.ask_next()
            await (self._is_waiting.wait() if pause is None else asyncio.sleep(pause))

    async def _repeat(self, look: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.gather(look(), asyncio.sleep(self._config.poll_interval))

    def _note_problem(self, problem: str, cause: str) -> None:
        is_cured = self._has_spool and problem in CURED_BY_EPILOG
        if problem not in self._problem_at and not is_cured:
            log.warning("log source %s: %s (%s)", self.name, BLIND_SPOTS[problem], cause)
        self._problem_at = self._problem_at | {problem: self._clock.time()}


def _paths_of(run: RunPosition, before: Iterable[_Path]) -> list[_Path]:
    """A path stays in its group for the whole run."""
    if not (record := run.record):
        return []
    groups = {path: group for group, path, _ in before}
    paths = ((restored(name), output_of(run.job, record, own)) for name, own in record.outputs)
    return [
        (groups.get(path) or (record.owner, _mount_of(path)), path, Wanted(run, record, output))
        for path, output in paths
    ]


def _mount_of(path: str) -> str:
    """Found by name alone, since a look at the path itself could hang."""
    table = os.fsdecode(Path("/proc/self/mounts").read_bytes())
    points = (line.split(" ")[1] for line in table.split("\n") if line)
    escaped = path.translate(_AS_IN_MOUNTS)
    return max((own for own in points if escaped.startswith(f"{own}/")), key=len, default="/")
