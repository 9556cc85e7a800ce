"""Reads logs into a bounded list of sightings."""

import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import accumulate

from msgspec.structs import astuple, replace

from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.stream import scan_of_any_vendor
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.postmortem.context_reader import ContextReader
from mlx_exporter.postmortem.faults import sighting_of
from mlx_exporter.postmortem.file_names import is_system_log
from mlx_exporter.postmortem.sighting import Sighting

# About five for each rank.
MAX_SIGHTINGS = 500_000
# Lines that say the same within this time are one sighting.
_FOLDED_SECONDS = 600

_WHAT = slice(Sighting.__struct_fields__.index("file"))


class Gathering:
    def __init__(self) -> None:
        self.sightings: list[Sighting] = []
        self.files: list[str] = []
        # Something was dropped, which could have been the cause.
        self.is_partial = False

    def read(self, file: str, chunks: Iterable[bytes], written: WriteTime) -> None:
        log, is_system = _Log(MAX_SIGHTINGS - len(self.sightings)), is_system_log(file)
        search = ContextReader(file, written, log.add).search
        for found in scan_of_any_vendor(chunks, written, search, is_saved=is_system):
            if isinstance(found, Fault) and (sighting := sighting_of(found, file)):
                log.add(sighting)
        self.files.append(file)
        self.sightings += _dated(log.sightings(), is_system)
        self.is_partial |= log.is_partial


class _Log:
    """Of lines that say the same, keeps the first and the last: a restart may lie between."""

    def __init__(self, room: int) -> None:
        self.is_partial = False
        self._room = room
        self._first: dict[object, Sighting] = {}
        self._last: dict[object, Sighting] = {}
        self._counts: dict[object, int] = {}

    def add(self, sighting: Sighting) -> None:
        key = astuple(sighting)[_WHAT], (_seconds(sighting.time) or 0) // _FOLDED_SECONDS
        if key in self._first:
            self._last[key] = sighting
            self._counts[key] += sighting.count
        elif len(self._first) + len(self._last) < self._room:
            self._first[key], self._counts[key] = sighting, sighting.count
        else:
            self.is_partial = True

    def sightings(self) -> list[Sighting]:
        every = list(self._last.values())
        for key, first in self._first.items():
            last = self._last.get(key)
            every.append(replace(first, count=self._counts[key] - last.count) if last else first)
        return sorted(every, key=lambda sighting: sighting.line)


def _dated(sightings: list[Sighting], is_system: bool) -> list[Sighting]:
    """Bound each undated line's time by its neighbours'."""
    own = [_seconds(sighting.time) for sighting in sightings]

    def carried(times: Iterable[float | None], initial: float) -> list[float]:
        return list(accumulate(times, lambda last, time: time or last, initial=initial))[1:]

    bounds = zip(carried(own, -math.inf), carried(own[::-1], math.inf)[::-1], strict=True)
    return [
        replace(s, earliest=min(pair), latest=max(pair), is_system=is_system or s.is_system)
        for s, pair in zip(sightings, bounds, strict=True)
    ]


@lru_cache(maxsize=256)
def _seconds(time: datetime | None) -> float | None:
    """A time with no zone is taken to be in this machine's."""
    if time is None:
        return None
    with suppress(ValueError, OverflowError):  # The year 1, in a zone to the east.
        return time.timestamp()
    return None
