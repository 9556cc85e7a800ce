"""Carries each source's bytes through its scanners to the recorder, and tracks what to save."""

import asyncio
import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from heapq import heappop, heappush
from typing import TypeVar

from mlx_exporter.config.logs import JobsLog, KmsgLog, Log, Scope
from mlx_exporter.counting.counters import EXPIRY_SECONDS
from mlx_exporter.counting.recorder import FaultRecorder
from mlx_exporter.jobs.output.source import JobsSource
from mlx_exporter.logs.parse.fault import Found
from mlx_exporter.logs.parse.scanners import Scanners
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.logs.parse.unwrap import ended_by_returns
from mlx_exporter.logs.sources.base import TURN_SECONDS, Loss, Save, Sink, Source
from mlx_exporter.logs.sources.claims import Claims, KernelLog
from mlx_exporter.logs.sources.configured import Sources
from mlx_exporter.logs.sources.positions import Position
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.tasks import Tasks
from mlx_exporter.store.state import Changes, State

# A routine save writes at most this many of the streams that can wait, which bounds the writes for
# thousands of busy, healthy logs.
_LATER_PER_SAVE = 500


class UnsavedStreams:
    """The streams of one source whose positions have moved since they were saved.

    A stream that has counted nothing can wait. After a crash, its bytes are only read again.
    """

    def __init__(self) -> None:
        self._next: set[str] = set()
        self._later: set[str] = set()
        self._round: list[str] = []

    def add(self, stream: str, save: Save) -> None:
        (self._later if save is Save.LATER else self._next).add(stream)

    def take(self, *, is_routine: bool = False, is_all: bool = False) -> set[str]:
        """The streams to save now. A routine save adds a batch of those that can wait.

        Batches are taken in sorted order, so that their rows share database pages.
        """
        streams, self._next = self._next, set()
        if is_all:
            streams |= self._later
        elif is_routine:
            self._round = self._round or sorted(self._later)
            streams |= self._later.intersection(self._round[-_LATER_PER_SAVE:])
            del self._round[-_LATER_PER_SAVE:]
        self._later -= streams
        return streams


log = logging.getLogger(__name__)

# How long an error waits for a line that may name its device.
WAIT_SECONDS = 0.8
# How long one in a `shared` source waits, so that the `jobs` source can learn whose file it is.
_WAIT_FOR_JOB_SECONDS = 5
# How much longer a provisional failure waits for NCCL to say that it found another device, or
# needs none. It says the latter only when all ranks have started.
PROVISIONAL_SECONDS = 30


class SourcePipeline:
    """The `Sink` of a source. It scans the bytes, and counts each error once it has waited."""

    def __init__(
        self,
        name: str,
        recorder: FaultRecorder,
        memories: Mapping[str, bytes],
        clock: Clock,
        is_urgent: asyncio.Event,
        is_waiting: asyncio.Event,
    ) -> None:
        """`is_urgent` is set when a save is needed at once, `is_waiting` when an error is held."""
        self.name = name
        self.scope: Scope | None = "local"
        self.wait_seconds = WAIT_SECONDS
        self.sibling_of: Callable[[str], str | None] = lambda _: None
        self.scanners = Scanners(memories, self.count)
        self.unsaved = UnsavedStreams()
        self._recorder = recorder
        self._clock = clock
        self._is_urgent = is_urgent
        self._is_waiting = is_waiting
        self._has_failed = False
        # Heap of (deadline, stream, offset, include_provisional). At the deadline, count the
        # stream's faults before that offset.
        self.waiting = sorted(
            (clock.monotonic() + WAIT_SECONDS, stream, sys.maxsize, False)
            for stream in filter(self.scanners.is_holding, memories)
        )

    def feed(
        self,
        stream: str,
        data: bytes,
        written: float,
        since: float | None = None,
        offset: int | None = None,
        file_end: bytes = b"",
    ) -> None:
        clock = self._clock
        when = WriteTime(written, since, clock.zone(), file_end)
        try:
            end = self.scanners.feed(stream, data, when, offset, self.sibling_of(stream))
        except Exception:
            # If the source failed here, it would fail again on the same bytes at every retry.
            if not self._has_failed:
                log.exception("log source %s: part of a log could not be parsed", self.name)
            self._has_failed = True
            return
        if self.scanners.is_holding(stream):
            heappush(self.waiting, (clock.monotonic() + self.wait_seconds, stream, end, False))
            self._recorder.host.expect_lookups()
            self._is_waiting.set()

    def release(self, until: float) -> bool:
        """Count the faults of the earliest deadline, if it is due by `until`. True if it was."""
        if not self.waiting or self.waiting[0][0] > until:
            return False
        ended, stream, end, include_provisional = heappop(self.waiting)
        self.scanners.release(stream, end, include_provisional=include_provisional)
        if not include_provisional and self.scanners.is_holding(stream):
            heappush(self.waiting, (ended + PROVISIONAL_SECONDS, stream, end, True))
        return True

    def ended(self, unfinished: bytes) -> bytes:
        return ended_by_returns(unfinished)

    def skip(self, stream: str) -> None:
        self.scanners.skip(stream)

    def close(self, stream: str) -> None:
        self.scanners.close(stream)
        self.moved(stream, Save.NEXT)

    def linked(self, links: Mapping[str, Collection[str]]) -> None:
        self._recorder.links[self.name] = links

    def drop(self, reason: Loss, count: int = 1) -> None:
        self._recorder.drop(self.name, reason, count)
        self._is_urgent.set()

    def moved(self, stream: str, save: Save) -> None:
        self.unsaved.add(stream, save)
        if save is Save.NOW:
            self._is_urgent.set()

    def count(self, stream: str, found: list[Found]) -> None:
        has_counted = self._recorder.record(found, self.name, self.scope, stream)
        self.moved(stream, Save.NOW if has_counted else Save.LATER)


T = TypeVar("T")

_TICK_SECONDS = 0.1


class LogPipelines:
    """Pairs each source with its pipeline. A removed source is kept for as long as its counts."""

    def __init__(self, saved: State, recorder: FaultRecorder, clock: Clock) -> None:
        self.is_urgent = asyncio.Event()
        self._is_waiting = asyncio.Event()
        self._recorder = recorder
        self._clock = clock
        self._kernel = KernelLog(saved.kernel)
        self._sources = Sources(
            _by_source(saved.positions), self._kernel, clock, self._new_jobs_source
        )
        self._jobs: JobsSource | None = None
        self._configured_at = dict(saved.sources)
        self._saved = State(sources=saved.sources, kernel=saved.kernel)
        memories = _by_source(saved.memories)
        self._pipelines = {name: self._new_pipeline(name, memories[name]) for name in saved.sources}

    @property
    def sources(self) -> Sequence[Source]:
        return self._sources.sources

    @property
    def blind_spots(self) -> frozenset[str]:
        """Why some jobs' errors may go uncounted. Unlike a source's problem, it raises no alert."""
        return jobs.blind_spots if (jobs := self._jobs) else frozenset()

    def configure(self, entries: Sequence[Log], tasks: Tasks | None) -> None:
        latest = max(self._configured_at.values(), default=0)
        previous = [name for name, at in self._configured_at.items() if at == latest]
        renamed = self._sources.renames(entries, previous)
        self._configured_at |= dict.fromkeys((entry.name for entry in entries), self._clock.time())
        for name, new_name in renamed.items():
            self._rename(name, new_name)
        self._sources.configure(entries, self._sink_for, tasks, renamed)
        self._jobs = next((own for own in self.sources if isinstance(own, JobsSource)), None)
        self._recorder.output_of = self._jobs.output_of if self._jobs else lambda _: None
        for pipeline in self._pipelines.values():
            needs_job = self._jobs and pipeline.scope == "shared"
            pipeline.wait_seconds = _WAIT_FOR_JOB_SECONDS if needs_job else WAIT_SECONDS
            pipeline.sibling_of = self._jobs.sibling_of if self._jobs else lambda _: None

    async def run(self) -> None:
        while True:
            while any(pipeline.waiting for pipeline in self._pipelines.values()):
                has_more = self.release(self._clock.monotonic())
                await asyncio.sleep(0 if has_more else _TICK_SECONDS)
            self._is_waiting.clear()
            await self._is_waiting.wait()

    def release(self, until: float) -> bool:
        """Count the errors whose wait is over. True if there are more than fit in a turn."""
        deadline = self._clock.monotonic() + TURN_SECONDS
        for pipeline in self._pipelines.values():
            while pipeline.release(until):
                if self._clock.monotonic() > deadline:
                    return True
        return False

    def expire(self) -> None:
        now = self._clock.time()
        self._configured_at |= {source.name: now for source in self.sources}
        self._configured_at = {
            name: at for name, at in self._configured_at.items() if at > now - EXPIRY_SECONDS
        }

    def collect(self, changes: Changes, *, is_routine: bool, is_all: bool) -> None:
        self.is_urgent.clear()
        for name, pipeline in list(self._pipelines.items()):
            streams = pipeline.unsaved.take(
                is_routine=is_routine, is_all=is_all or changes.is_whole
            )
            is_expired = name not in self._configured_at
            if changes.is_whole or is_expired:
                streams |= {*self._sources.positions(name), *pipeline.scanners}
            if is_expired:
                del self._pipelines[name]
                self._sources.forget(name)
            keys = [(name, stream) for stream in streams]
            positions = self._sources.positions(name, streams) if streams else {}
            memories = {} if is_expired else {key: pipeline.scanners.packed(key[1]) for key in keys}
            changes.add("positions", keys, {(name, key): at for key, at in positions.items()})
            changes.add("memories", keys, {key: data for key, data in memories.items() if data})
        now = State(sources=dict(self._configured_at), kernel=dict(self._kernel.marks))
        changes.add_difference("sources", self._saved.sources, now.sources)
        changes.add_difference("kernel", self._saved.kernel, now.kernel)
        self._saved = now

    def _rename(self, name: str, new_name: str) -> None:
        """Move a pipeline with its scanners. The next save moves their rows, and the positions'."""
        pipeline = self._pipelines[new_name] = self._pipelines[name]
        pipeline.name = new_name
        self._pipelines[name] = self._new_pipeline(name, {})
        for stream in {*self._sources.positions(name), *pipeline.scanners}:
            pipeline.moved(stream, Save.NOW)
            self._pipelines[name].moved(stream, Save.NOW)

    def _sink_for(self, entry: Log) -> SourcePipeline:
        pipeline = self._pipelines.setdefault(entry.name, self._new_pipeline(entry.name, {}))
        if isinstance(entry, JobsLog):
            pipeline.scope = None
        else:
            pipeline.scope = "local" if isinstance(entry, KmsgLog) else entry.scope
        return pipeline

    def _new_jobs_source(
        self, entry: JobsLog, sink: Sink, saved: Mapping[str, Position], claims: Claims
    ) -> JobsSource:
        host, count = self._recorder.host, self._pipelines[entry.name].count
        return JobsSource(entry, sink, saved, claims, self._clock, host, count)

    def _new_pipeline(self, name: str, memories: Mapping[str, bytes]) -> SourcePipeline:
        return SourcePipeline(
            name, self._recorder, memories, self._clock, self.is_urgent, self._is_waiting
        )


def _by_source(entries: Mapping[tuple[str, str], T]) -> defaultdict[str, dict[str, T]]:
    by_source: defaultdict[str, dict[str, T]] = defaultdict(dict)
    for (source, stream), value in entries.items():
        by_source[source][stream] = value
    return by_source
