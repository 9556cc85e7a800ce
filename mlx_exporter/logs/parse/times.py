"""The time that a line gives, and how far to believe it.

Many programs log no zone, and a container's zone is often not its host's. A line that reads 09:00
at 12:00 UTC may be three hours old, or written just now in Brazil. But a log has one offset from
UTC, and its newest line was written when its file last changed. So that line gives the offset, and
every other line keeps its distance from it.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from mlx_exporter.logs.parse.origin import origin_of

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

_EPOCH = datetime(1970, 1, 1)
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

# How many lines with a time are tried in the search for a log's last one.
_MAX_TRIED = 32
_LAST_CLOCK = re.compile(rb".*:\d\d:\d\d", re.DOTALL).match
# The words before a time, but for levels and `dmesg -T`'s weekday. After words such as `ETA` or
# `CANCELLED AT`, a time is part of the message.
_find_words = re.compile(
    r"(?<![\w.-])(?!(?i:debug|info|warn(?:ing)?|error|fatal|critical)\b|(?<=\[)\w{3} $)"
    r"[A-Za-z]{2,}+(?![\w.-])",
    re.ASCII,
).findall
# Slurm writes into a job's output, in the host's zone.
_is_slurms = re.compile(r"T[\d:.]++\] (?:error|srun|slurm\w*+):").search


class WriteTime(NamedTuple):
    """When some bytes were written, as their source knows without reading them."""

    latest: float = 0.0
    # The bytes were written after this time; 0 if that is unknown. None if `latest` is exact, in
    # which case the times in the lines are not used.
    earliest: float | None = 0.0
    # This host's time zone, in seconds east of UTC.
    zone: int = 0
    # The last bytes that their file has now, which may lie far beyond them.
    end: bytes = b""


class _DatedLine(NamedTuple):
    # Its time, which has no zone, read as UTC.
    naive: float
    text: str


class Dates:
    """Dates the lines of one chunk. It caches the last time, which most lines of a storm share."""

    def __init__(self, written: WriteTime, chunk: bytes | memoryview = b"") -> None:
        self._written = written
        self._chunk = chunk
        self.latest = written.latest
        self._undated = None, written.latest
        self._dated: tuple[datetime | None, float] = self._undated
        self._head = "\n"
        self._newest: _DatedLine | None = None

    def of(self, prefix: str) -> tuple[datetime | None, float]:
        """The time in the text before a message, and when its fault is judged to have happened."""
        if prefix.startswith(self._head):
            return self._dated
        if not (stamp := find_stamp(prefix)):
            return self._undated
        time = _read(stamp, self.latest)
        if time is None or self._written.earliest is None:
            dated = time, self.latest
        else:
            seconds = time.timestamp() if time.tzinfo else self._in_the_logs_zone(time, prefix)
            dated = time, min(seconds, self.latest)
        # The cached text includes what follows the time, since another line may have a zone there.
        if (end := prefix.find(stamp) + len(stamp) + _LONGEST_ZONE) <= len(prefix):
            self._head, self._dated = prefix[:end], dated
        return dated

    def _in_the_logs_zone(self, time: datetime, prefix: str) -> float:
        written, line = self._written, _DatedLine(_as_utc(time), prefix)
        if _is_impossible(line.naive, written):
            return self.latest
        # Logs that were joined are out of order, so a fault's line can be newer than the last line.
        newest = self._newest = max(self._newest or self._last_line(prefix) or line, line)
        if _has_another_clock(line, newest, written):
            newest = line
        return line.naive - _offset(newest.naive, written)

    def _last_line(self, like: str) -> _DatedLine | None:
        """The log's last line that begins with a time in no zone, or begins as `like` does."""
        usual = _words_before_time(like)
        for data in self._written.end, self._chunk:
            for text in islice(_lines_with_clocks(bytes(data)), _MAX_TRIED):
                time = _read(stamp, self.latest) if (stamp := find_stamp(text)) else None
                if (
                    time
                    and not (time.tzinfo or _is_impossible(_as_utc(time), self._written))
                    and _words_before_time(text) <= usual
                    and not _is_slurms(text)
                ):
                    return _DatedLine(_as_utc(time), text)
        return None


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


def _match(stamp: str) -> re.Match[str] | None:
    for search in _STAMPS:
        if match := search(stamp):
            return match
    return None


@lru_cache(maxsize=16)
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


def _lines_with_clocks(data: bytes) -> Iterator[str]:
    """The start of each line that has a time of day, from the last to the first."""
    data, end = data.replace(b"\r", b"\n"), len(data)
    while clock := _LAST_CLOCK(data, 0, end):
        end = data.rfind(b"\n", 0, clock.end()) + 1
        yield data[end : end + _REACH].partition(b"\n")[0].decode("latin-1")


def _words_before_time(text: str) -> set[str]:
    return set(_find_words(text[: text.find(stamp_alone(text))]))


def _as_utc(time: datetime) -> float:
    return (time - _EPOCH).total_seconds()


def _is_impossible(naive: float, written: WriteTime) -> bool:
    """Whether a time is in the future in every zone."""
    return naive - written.latest - _EARLY_SECONDS > _ZONES[-1]


def _nearest_zone(naive: float, written: WriteTime) -> float:
    """The zone in which a time is the most recent, without being in the future."""
    return _ZONES[bisect_left(_ZONES, naive - written.latest - _EARLY_SECONDS)]


def _current_zone(naive: float, written: WriteTime) -> float | None:
    """The zone, if there is one, in which a time is that of the file's last change."""
    zone = _nearest_zone(naive, written)
    return zone if naive - zone >= written.latest - _LATE_SECONDS else None


def _offset(newest: float, written: WriteTime) -> float:
    """The offset from UTC of a log whose newest line has this time."""
    if (current := _current_zone(newest, written)) is not None:
        return current
    nearest = _nearest_zone(newest, written)
    usual = min((zone for zone in (0, written.zone) if zone >= nearest), default=nearest)
    # UTC and the local zone may date the line before it can have been written.
    earliest = (written.earliest or 0) - _LATE_SECONDS
    return nearest if newest - usual < earliest <= newest - nearest else usual


def _has_another_clock(line: _DatedLine, newest: _DatedLine, written: WriteTime) -> bool:
    """Whether two lines were both written just now, by writers in different zones.

    A batch script and its container can be such writers, and so can the hosts of a central log.
    """
    if newest.naive - line.naive <= _LATE_SECONDS:
        return False
    zone = _current_zone(line.naive, written)
    if zone is None or _current_zone(newest.naive, written) is None:
        return False
    is_followed = (written.earliest or 0) >= written.latest - _LATE_SECONDS
    hosts = {origin_of(line.text).short_host, origin_of(newest.text).short_host} - {None}
    return (is_followed and len(hosts) > 1) or (
        zone in (0, written.zone) and _layout(line.text) != _layout(newest.text)
    )


def _layout(text: str) -> str:
    """A line's time with the character after it, and with a 0 for each word or number."""
    stamp = stamp_alone(text)
    return re.sub(r"\w++", "0", stamp) + text.partition(stamp)[2][:1]
