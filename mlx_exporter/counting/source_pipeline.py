"""One source's way into the books."""

import asyncio
import logging
import sys
from collections.abc import Collection, Mapping
from heapq import heappop, heappush

from mlx_exporter.config.logs import Scope
from mlx_exporter.counting.recorder import FaultRecorder
from mlx_exporter.logs.parse.fault import Found
from mlx_exporter.logs.parse.scanners import Scanners
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.logs.sources.base import Loss, Save
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.store.unsaved import Unsaved

log = logging.getLogger(__name__)

# How long an error waits for a line that may name its device.
WAIT_SECONDS = 0.8
# And how much longer NCCL has to say that it found another device.
DOUBT_SECONDS = 5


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
        """The events are set when something is to be saved at once, and when an error waits."""
        self.scope: Scope = "local"
        self.scanners = Scanners(memories, self._count)
        self.unsaved = Unsaved()
        self._name = name
        self._recorder = recorder
        self._clock = clock
        self._is_urgent = is_urgent
        self._is_waiting = is_waiting
        self._has_failed = False
        # A heap: until when a stream's faults before an offset wait, and whether the doubted too.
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
    ) -> None:
        clock = self._clock
        when = WriteTime(written, since, clock.zone())
        try:
            end = self.scanners.feed(stream, data, when, offset)
        except Exception:
            # Were this to fail the source, the same bytes would do so again at every retry.
            if not self._has_failed:
                log.exception("log source %s: part of a log could not be parsed", self._name)
            self._has_failed = True
            return
        if self.scanners.is_holding(stream):
            heappush(self.waiting, (clock.monotonic() + WAIT_SECONDS, stream, end, False))
            self._recorder.host.expect_lookups()
            self._is_waiting.set()

    def release(self, until: float) -> bool:
        """End one wait that is over by then, and tell whether there was one."""
        if not self.waiting or self.waiting[0][0] > until:
            return False
        ended, stream, end, doubted_too = heappop(self.waiting)
        self.scanners.release(stream, end, doubted_too=doubted_too)
        if not doubted_too and self.scanners.is_holding(stream):
            heappush(self.waiting, (ended + DOUBT_SECONDS, stream, end, True))
        return True

    def skip(self, stream: str) -> None:
        self.scanners.skip(stream)

    def close(self, stream: str) -> None:
        self.scanners.close(stream)
        self.moved(stream, Save.NEXT)

    def linked(self, links: Mapping[str, Collection[str]]) -> None:
        self._recorder.links[self._name] = links

    def drop(self, reason: Loss, count: int = 1) -> None:
        self._recorder.drop(self._name, reason, count)
        self._is_urgent.set()

    def moved(self, stream: str, save: Save) -> None:
        self.unsaved.add(stream, save)
        if save is Save.NOW:
            self._is_urgent.set()

    def _count(self, stream: str, found: list[Found]) -> None:
        has_counted = self._recorder.enter(found, self._name, self.scope, stream)
        self.moved(stream, Save.NOW if has_counted else Save.LATER)
