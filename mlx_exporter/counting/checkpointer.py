"""Saves the counts together with the read positions, and publishes counts only once they are saved.

The exporter can be killed at any moment. If a position were saved without the errors before it,
they would be lost. If a count were saved without its position, they would be counted again. And if
a scrape showed a count that was not saved, Prometheus would see it fall after a restart, and take
that for a reset. So a checkpoint collects the counts, positions and scanner states in one step of
the event loop, and `store` writes them in one transaction.

For example, 7 errors are saved with offset 1,000, and the exporter reads on to 1,200 and counts an
eighth. Scrapes show 7 until the next checkpoint has finished. If the exporter is killed before the
write, it restarts with 7 at offset 1,000, and finds the eighth again.

An error is in one of these states:

    pending    A scanner holds it. If the position past it is saved, so is that scanner's state.
    counted    It is in the counters in memory, and has asked for a checkpoint.
    published  That checkpoint has finished, and scrapes and pages show it.

What must always hold:

- A stream's position, its scanner's state and the counts that came from it are saved together.
- A published count is on disk, with one exception. When the disk is full, read-only or hung, counts
  are still published, since hiding errors would be worse. `mlx_state_save_success` is then 0, and
  the next save that succeeds writes the whole state.
- Published mappings are replaced and never changed, so any thread can read them.
"""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from mlx_exporter.config.schema import Config
from mlx_exporter.counting.pipelines import LogPipelines
from mlx_exporter.counting.recorder import FaultRecorder, ThisHost
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.tasks import Tasks
from mlx_exporter.store.state import Accusation, Changes, Labels, Logged, Series, State
from mlx_exporter.store.store import Store

# A storm saves at most this often.
_MIN_INTERVAL_SECONDS = 0.5
_ROUTINE_INTERVAL_SECONDS = 30
_EXPIRY_INTERVAL_SECONDS = 3600
_READY_POLL_SECONDS = 0.02


class Published(NamedTuple):
    counts: Mapping[Labels, Series]
    faults: Mapping[tuple[str, int], Logged]
    peers: Mapping[tuple[str, str], float]
    kernel_events: Mapping[tuple[str, str], float]
    accusations: Sequence[Accusation]


class Checkpointer:
    """Decides when to save, and holds what scrapes and pages may show."""

    def __init__(self, saved: State | None, store: Store, host: ThisHost, clock: Clock) -> None:
        """Without `saved`, this is a placeholder that runs no source, until the state is read."""
        self.has_state = saved is not None
        saved = saved or State()
        self._recorder = FaultRecorder(saved, host, clock)
        self.pipelines = LogPipelines(saved, self._recorder, clock)
        self.store = store
        # True once every source's starting position has been saved.
        self.is_ready = False
        # Callbacks with which other parts add their changes to every save.
        self.also_saved: list[Callable[[Changes], None]] = []
        self._clock = clock
        self._expires_at = 0.0
        # The clock may have been set back while the exporter was stopped.
        self._collected_at = math.inf
        self.published = self._view()

    def configure(self, config: Config, tasks: Tasks | None) -> None:
        self._recorder.counters.max_series = config.max_error_series
        self.pipelines.configure(config.logs, tasks if self.has_state else None)

    async def run(self) -> None:
        # Readiness is polled, because a source that hangs cannot signal it.
        while not self.is_ready:
            is_ready = all(source.is_ready for source in self.pipelines.sources)
            if is_ready or self.pipelines.is_urgent.is_set():
                await self.checkpoint()
            self.is_ready = is_ready
            await asyncio.sleep(_READY_POLL_SECONDS)
        while True:
            routine_at = self._clock.monotonic() + _ROUTINE_INTERVAL_SECONDS
            while (seconds := routine_at - self._clock.monotonic()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await self.pipelines.is_urgent.wait()
                await self.checkpoint(is_routine=self._clock.monotonic() >= routine_at)
                await asyncio.sleep(_MIN_INTERVAL_SECONDS)

    async def checkpoint(self, *, is_routine: bool = False, is_last: bool = False) -> None:
        def collect(changes: Changes) -> None:
            if self._clock.monotonic() >= self._expires_at:
                self._expires_at = self._clock.monotonic() + _EXPIRY_INTERVAL_SECONDS
                self._recorder.counters.expire(self._clock.time())
                self.pipelines.expire()
            now = self._clock.time()
            if now < self._collected_at:
                self._recorder.counters.clamp(now)
                self._recorder.history.clamp(now)
            self._collected_at = now
            self._recorder.counters.collect(changes)
            self._recorder.history.collect(changes)
            self.pipelines.collect(changes, is_routine=is_routine, is_all=is_last)
            for add_changes in self.also_saved:
                add_changes(changes)

        await self.store.save(collect, is_last=is_last)
        self.published = self._view()

    def _view(self) -> Published:
        history = self._recorder.history
        return Published(
            self._recorder.counters.collected,
            history.faults,
            history.peers,
            history.kernel_events,
            history.accusations,
        )
