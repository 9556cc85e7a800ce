"""Pairs each source with its intake, and gathers what the two must save together."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar

from mlx_exporter.config.logs import KmsgLog, Log
from mlx_exporter.counting.counters import EXPIRY_SECONDS
from mlx_exporter.counting.recorder import FaultRecorder
from mlx_exporter.counting.source_pipeline import SourcePipeline
from mlx_exporter.logs.sources.base import TURN_SECONDS, Source
from mlx_exporter.logs.sources.kernel import KernelLog
from mlx_exporter.logs.sources.roster import Roster
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.tasks import Tasks
from mlx_exporter.store.state import Changes, State

T = TypeVar("T")

_TICK_SECONDS = 0.1


class LogPipelines:
    """All logs that are followed. A source that was taken out is kept for as long as its counts."""

    def __init__(self, saved: State, recorder: FaultRecorder, clock: Clock) -> None:
        self.is_urgent = asyncio.Event()
        self._is_waiting = asyncio.Event()
        self._recorder = recorder
        self._clock = clock
        self._kernel = KernelLog(saved.kernel)
        self._roster = Roster(_by_source(saved.positions), self._kernel, clock)
        self._configured_at = dict(saved.sources)
        self._saved = State(sources=saved.sources, kernel=saved.kernel)
        memories = _by_source(saved.memories)
        self._intakes = {name: self._intake(name, memories[name]) for name in saved.sources}

    @property
    def sources(self) -> Sequence[Source]:
        return self._roster.sources

    def configure(self, entries: Sequence[Log], tasks: Tasks | None) -> None:
        self._roster.configure(entries, self._sink_for, tasks)

    async def run(self) -> None:
        while True:
            while any(pipeline.waiting for pipeline in self._intakes.values()):
                has_more = self.release(self._clock.monotonic())
                await asyncio.sleep(0 if has_more else _TICK_SECONDS)
            self._is_waiting.clear()
            await self._is_waiting.wait()

    def release(self, until: float) -> bool:
        """Count the errors whose wait is over. True if there are more than fit in a turn."""
        deadline = self._clock.monotonic() + TURN_SECONDS
        for pipeline in self._intakes.values():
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
        for name, pipeline in list(self._intakes.items()):
            streams = pipeline.unsaved.take(
                is_routine=is_routine, is_all=is_all or changes.is_whole
            )
            is_expired = name not in self._configured_at
            if changes.is_whole or is_expired:
                streams |= {*self._roster.positions(name), *pipeline.scanners}
            if is_expired:
                del self._intakes[name]
                self._roster.forget(name)
            keys = [(name, stream) for stream in streams]
            positions = self._roster.positions(name, streams) if streams else {}
            memories = {} if is_expired else {key: pipeline.scanners.packed(key[1]) for key in keys}
            changes.add("positions", keys, {(name, key): at for key, at in positions.items()})
            changes.add("memories", keys, {key: data for key, data in memories.items() if data})
        now = State(sources=dict(self._configured_at), kernel=dict(self._kernel.marks))
        changes.add_difference("sources", self._saved.sources, now.sources)
        changes.add_difference("kernel", self._saved.kernel, now.kernel)
        self._saved = now

    def _sink_for(self, entry: Log) -> SourcePipeline:
        self._configured_at[entry.name] = self._clock.time()
        pipeline = self._intakes.setdefault(entry.name, self._intake(entry.name, {}))
        pipeline.scope = "local" if isinstance(entry, KmsgLog) else entry.scope
        return pipeline

    def _intake(self, name: str, memories: Mapping[str, bytes]) -> SourcePipeline:
        return SourcePipeline(
            name, self._recorder, memories, self._clock, self.is_urgent, self._is_waiting
        )


def _by_source(entries: Mapping[tuple[str, str], T]) -> defaultdict[str, dict[str, T]]:
    by_source: defaultdict[str, dict[str, T]] = defaultdict(dict)
    for (source, stream), value in entries.items():
        by_source[source][stream] = value
    return by_source
