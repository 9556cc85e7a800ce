"""The time that a line gives, and how far to believe it."""

import re
from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

# A line's own time stands near its start. A time further on is part of the message.
_REACH = 160
# Each begins with a literal, which `re` finds quickly.
_find_clock = re.compile(
    r":(?<=[ T_-]\d\d:)\d\d:\d\d(?:[.,]\d{1,9})?"
    r"(?:Z|\s?[+-]\d\d:?[0134][05]\b|\sUTC|\s\d{4}(?=\]))?",
    re.ASCII,
).search
_find_unix_time = re.compile(r"\.(?<=(?<![^\[ ])\d{10}\.)\d{6}(?=[\] ])", re.ASCII).search
_LONGEST_DATE = 16
_LONGEST_ZONE = 8

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_CLOCK = r"(?P<clock>\d\d:\d\d:\d\d)"
_FRACTION = r"(?P<fraction>[.,]\d+)?"
_STAMPS = [
    re.compile(pattern, re.ASCII).search
    for pattern in (
        # RFC 3339 and its looser kin: CRI, journalctl, NCCL, SPDK, GPFS.
        rf"(?P<year>\d{{4}})[-/](?P<month>\d\d)[-/](?P<day>\d\d)[ T_-]{_CLOCK}{_FRACTION}"
        r"(?P<zone>Z|\s?[+-][\d:]+|\sUTC)?",
        # Classic syslog, and `dmesg -T`, which has the year last.
        rf"\b(?P<month>(?i:{'|'.join(_MONTHS)}))\s+(?P<day>\d\d?)\s+(?:(?P<year>\d{{4}})\s)?"
        rf"{_CLOCK}{_FRACTION}(?:\s(?P<late_year>\d{{4}}))?",
        # PyTorch's fraction comes from another clock than its seconds.
        rf"\[[IWEF](?P<month>\d\d?)(?P<day>\d\d) {_CLOCK}",
        # glog
        rf"\b[IWEF](?P<year>\d{{4}})?(?P<month>\d\d)(?P<day>\d\d) {_CLOCK}{_FRACTION}",
        # DAOS
        rf"(?<![\d/])(?P<month>\d\d)/(?P<day>\d\d)-{_CLOCK}{_FRACTION}",
    )
]

_HOUR = 3600
_DAY = 24 * _HOUR
# Every offset from UTC that is in use, westmost first.
_ZONES = sorted(
    hours * _HOUR
    for hours in (
        *range(-12, 15),
        *(-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75),
    )
)
# A live line can be this much older than its file's time, as output is buffered, or this much
# newer, as clocks differ.
_LATE_SECONDS = 300
_EARLY_SECONDS = 120


class WriteTime(NamedTuple):
    """When some bytes were written, as their source knows without reading them."""

    latest: float = 0.0
    # The bytes were written after this time; 0 if that is unknown. None if `latest` is exact, in
    # which case the times in the lines are not used.
    earliest: float | None = 0.0
    # This host's time zone, in seconds east of UTC.
    zone: int = 0


class Dates:
    """Dates the lines of one chunk. It caches the last time, which most lines of a storm share."""

    def __init__(self, written: WriteTime) -> None:
        self._written = written
        self.latest = written.latest
        self._undated = None, written.latest
        self._dated: tuple[datetime | None, float] = self._undated
        self._head = "\n"

    def of(self, prefix: str) -> tuple[datetime | None, float]:
        """The time in the text before a message, and when its fault is judged to have happened."""
        if prefix.startswith(self._head):
            return self._dated
        if not (stamp := find_stamp(prefix)):
            return self._undated
        dated = _date(stamp, self._written)
        # The cached text includes what follows the time, since another line may have a zone there.
        if (end := prefix.find(stamp) + len(stamp) + _LONGEST_ZONE) <= len(prefix):
            self._head, self._dated = prefix[:end], dated
        return dated


def find_stamp(prefix: str) -> str:
    """The text of the first time in a line, which is that of its outermost wrapper."""
    if clock := _find_clock(prefix, 0, _REACH):
        return prefix[max(clock.start() - 2 - _LONGEST_DATE, 0) : clock.end()]
    if unix := _find_unix_time(prefix, 0, _REACH):
        return prefix[unix.start() - 10 : unix.end()]
    return ""


def stamp_alone(prefix: str) -> str:
    """The first time in a line, with none of the text around it."""
    stamp = find_stamp(prefix)
    match = _match(stamp)
    return match[0] if match else "" if ":" in stamp else stamp


@lru_cache(maxsize=16)
def _date(stamp: str, written: WriteTime) -> tuple[datetime | None, float]:
    time = _read(stamp, written.latest)
    if time is None or written.earliest is None:
        return time, written.latest
    if time.tzinfo:
        return time, min(time.timestamp(), written.latest)
    return time, _in_its_zone(time.replace(tzinfo=UTC).timestamp(), written)


def _match(stamp: str) -> re.Match[str] | None:
    for search in _STAMPS:
        if match := search(stamp):
            return match
    return None


def _read(stamp: str, latest: float) -> datetime | None:
    if ":" not in stamp:
        return datetime.fromtimestamp(float(stamp), UTC)
    if not (match := _match(stamp)):
        return None
    fields = match.groupdict()
    month = fields["month"].lower()
    rest = (
        f"-{_MONTHS.index(month) + 1 if month in _MONTHS else month:0>2}-{fields['day']:0>2}"
        f"T{fields['clock']}{fields.get('fraction') or ''}"
        + (fields.get("zone") or "").replace("UTC", "Z").strip()
    )
    if year := fields.get("year") or fields.get("late_year"):
        with suppress(ValueError):
            return datetime.fromisoformat(year + rest)
        return None
    # A date with no year is the last such day before the line was written. For 29 February, that
    # can be four years back.
    limit = datetime.fromtimestamp(max(latest, 0) + _DAY, UTC).replace(tzinfo=None)
    for earlier in range(limit.year, limit.year - 5, -1):
        with suppress(ValueError):
            if (time := datetime.fromisoformat(f"{earlier}{rest}")) <= limit:
                return time
    return None


def _in_its_zone(naive: float, written: WriteTime) -> float:
    """The Unix time of a time that has no zone. `naive` is that time read as UTC.

    A container's zone is often not its host's, so a line that looks hours old may be new. If some
    zone would make the error a current one, that zone is assumed.
    """
    latest, earliest = written.latest, written.earliest or 0
    ahead = naive - latest - _EARLY_SECONDS
    if ahead > _ZONES[-1]:
        return latest
    nearest = naive - _ZONES[bisect_left(_ZONES, ahead)]
    usual = max((at for at in (naive, naive - written.zone) if at <= nearest), default=nearest)
    is_live = nearest >= latest - _LATE_SECONDS
    # UTC and the local zone date the line before it can have been written, and another zone does
    # not.
    is_backlog = usual < earliest - _LATE_SECONDS <= nearest
    return min(nearest if is_live or is_backlog else usual, latest)
