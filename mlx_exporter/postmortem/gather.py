"""Reads logs into a bounded list of sightings."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import accumulate

from msgspec.structs import astuple, replace

from mlx_exporter.parse.fault import Fault
from mlx_exporter.parse.finder import SHORT, Finder
from mlx_exporter.parse.limits import REACH_AFTER, REACH_BEFORE
from mlx_exporter.parse.origin import origin_of
from mlx_exporter.parse.scanner import is_marred, without_marks
from mlx_exporter.parse.stream import scan_of_any_vendor
from mlx_exporter.parse.times import Dates, Written
from mlx_exporter.parse.unwrap import Unwrapper
from mlx_exporter.postmortem import context
from mlx_exporter.postmortem.faults import sighting_of
from mlx_exporter.postmortem.file_names import is_system_log
from mlx_exporter.postmortem.sighting import Sighting

# About five for each rank.
MAX_SIGHTINGS = 500_000
_MAX_REMEMBERED_LINES = 10_000
_MAX_PATTERNS_TRIED = 8
# Lines that say the same within this time are one sighting.
_FOLDED_SECONDS = 600

_find = Finder([*(pattern.anchor for pattern in context.PATTERNS), *SHORT]).find
_WHO = re.compile(
    r"(?:^|\]\s|-\s)\s*+(?P<task>\d{1,7}):\s"
    r"|\[default(?P<local_rank>\d{1,3})\]:"
    r"|\[(?:rank|\d{1,9},)(?P<rank>\d{1,7})\](?::|<std)"
)
_CLOCK = re.compile(rb":\d\d:\d\d")
_TEXTS = ("code", "host", "address", "peer")
_NUMBERS = ("rank", "local_rank", "number")
_WHAT = slice(Sighting.__struct_fields__.index("file"))


class Gathering:
    def __init__(self) -> None:
        self.sightings: list[Sighting] = []
        self.files: list[str] = []
        # Something was dropped, which could have been the cause.
        self.is_partial = False

    def read(self, file: str, chunks: Iterable[bytes], written: Written) -> None:
        log = _Log(file, written, MAX_SIGHTINGS - len(self.sightings))
        for found in scan_of_any_vendor(chunks, written, log.read_context):
            if isinstance(found, Fault) and (sighting := sighting_of(found, file)):
                log.add(sighting)
        self.files.append(file)
        self.sightings += log.sightings()
        self.is_partial |= log.is_partial


class _Log:
    """Of lines that say the same, keeps the first and the last: a restart may lie between."""

    def __init__(self, file: str, written: Written, room: int) -> None:
        self.is_partial = False
        self._file = file
        self._dates = Dates(written)
        self._room = room
        self._first: dict[object, Sighting] = {}
        self._last: dict[object, Sighting] = {}
        self._counts: dict[object, int] = {}
        self._known_lines: set[bytes] = set()
        self._unwrapper = Unwrapper({})
        # By task, the host that torchrun's report has just named.
        self._reported: dict[int | None, Sighting] = {}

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
        if is_system_log(self._file):
            every = [replace(sighting, is_system=True) for sighting in every]
        return _dated(sorted(every, key=lambda sighting: sighting.line))

    def read_context(self, data: bytes, line: int) -> None:
        if is_marred(data):
            data = without_marks(data)
        known, identities = self._known_lines, len(context.IDENTITIES)
        counted = end = 0
        for pattern, at in _find(data):
            if at < end:
                continue
            start, end = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at)
            if (text := data[start:end]) in known:
                continue
            line += data.count(b"\n", counted, start)
            counted = start
            found = list(self._read_line(text, line))
            for sighting in found:
                self.add(sighting)
                if sighting.kind == "port_active":
                    self._date_what_follows(data, end, line)
            if pattern < identities and all(sighting.kind == "identity" for sighting in found):
                if len(known) >= _MAX_REMEMBERED_LINES:
                    known.clear()
                known.add(text if len(text) < REACH_AFTER else b"")

    def _read_line(self, line: bytes, number: int) -> Iterator[Sighting]:
        for text in self._unwrapper.lines(line.decode("latin-1"), 0):
            for index, at in _find(text.encode())[:_MAX_PATTERNS_TRIED]:
                for pattern in context.PATTERNS[index : index + 1]:
                    start = max(at - REACH_AFTER, 0)
                    if match := pattern.regex.search(text, start, at + REACH_AFTER * 8):
                        yield from self._read_match(pattern, match, number)

    def _read_match(
        self, pattern: context.Pattern, match: re.Match[str], line: int
    ) -> Iterator[Sighting]:
        prefix, groups = match.string[: min(match.start(), REACH_BEFORE)], match.groupdict()
        origin = origin_of(prefix)
        common: context.Fields = {"host": origin.own_host, "wrapper": origin.host}
        for who in _WHO.finditer(prefix):
            common.setdefault(who.lastgroup or "", int(who[who.lastgroup or 0]))
        common |= {name: int(groups[name]) for name in _NUMBERS if groups.get(name)}
        named: context.Fields = {name: groups[name] for name in _TEXTS if groups.get(name)}
        time = self._dates.of(groups.get("stamp") or prefix)[0]
        for fields in pattern.read(match):
            sighting = Sighting(**common | fields | named, file=self._file, line=line, time=time)
            if pattern is context.TORCHRUN_HOST:
                self._reported[sighting.task] = sighting
            elif pattern is context.TORCHRUN_RANK:
                # Hosts that report at once can have their lines mixed.
                before = self._reported.pop(sighting.task, None)
                if before and before.line == line - 1:
                    sighting = replace(sighting, host=before.host)
            yield sighting

    def _date_what_follows(self, data: bytes, start: int, line: int) -> None:
        """NCCL long had no times. Only the next dated line shows that a job outlived a flap."""
        if clock := _CLOCK.search(data, start, start + 64 * 1024):
            begins = data.rfind(b"\n", 0, clock.start()) + 1
            if time := self._dates.of(data[begins : begins + REACH_BEFORE].decode("latin-1"))[0]:
                line += data.count(b"\n", start, begins)
                self.add(Sighting("clock", file=self._file, line=line, time=time))


def _dated(sightings: list[Sighting]) -> list[Sighting]:
    """Bound each undated line's time by its neighbours'."""
    own = [_seconds(sighting.time) for sighting in sightings]

    def carried(times: Iterable[float | None], initial: float) -> list[float]:
        return list(accumulate(times, lambda last, time: time or last, initial=initial))[1:]

    bounds = zip(carried(own, -math.inf), carried(own[::-1], math.inf)[::-1], strict=True)
    return [
        replace(sighting, earliest=min(pair), latest=max(pair))
        for sighting, pair in zip(sightings, bounds, strict=True)
    ]


def _seconds(time: datetime | None) -> float | None:
    """A time with no zone is taken to be in this machine's."""
    with suppress(ValueError, OverflowError):  # The year 1, in a zone to the east.
        return time.timestamp() if time else None
    return None
