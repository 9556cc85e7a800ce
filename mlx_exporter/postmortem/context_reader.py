"""Finds and reads one log's context lines, in the same pass that finds its faults."""

import re
from collections import deque
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from mlx_exporter.logs.parse.limits import REACH_AFTER, REACH_BEFORE
from mlx_exporter.logs.parse.origin import origin_of, prefix_of
from mlx_exporter.logs.parse.prefilter import ANCHORS, Finder, Hit
from mlx_exporter.logs.parse.quoting import is_quoted
from mlx_exporter.logs.parse.scanner import has_control_bytes, without_control_bytes
from mlx_exporter.logs.parse.times import Dates, WriteTime
from mlx_exporter.logs.parse.unwrap import Unwrapper, is_plain
from mlx_exporter.postmortem.context import kernel, launchers, programs
from mlx_exporter.postmortem.context.syntax import Fields, Pattern
from mlx_exporter.postmortem.endings import Line
from mlx_exporter.postmortem.evidence import Evidence, Kind

_MAX_REMEMBERED = 50_000
# After this many repeated identity lines in a row, stop searching for identity lines until some
# other pattern matches.
_MAX_REPEATS = 20_000
_MAX_TRIED = 8
_CLOCK_REACH = 64 * 1024
_TAIL_BYTES = 8 * 1024
_MAX_TRACEBACK_LINES = 60

# Patterns by the index of their anchor in `_PHRASES`, where the fault parser's anchors come first.
_ANCHORED = [
    (anchor, pattern)
    for pattern in (*kernel.PATTERNS, *launchers.PATTERNS, *programs.PATTERNS, *programs.IDENTITIES)
    for anchor in pattern.anchors
]
_PATTERNS = dict(enumerate((pattern for _, pattern in _ANCHORED), len(ANCHORS)))
_FIRST_IDENTITY = min(i for i, pattern in _PATTERNS.items() if pattern in programs.IDENTITIES)
_PHRASES = [*ANCHORS, *(anchor for anchor, _ in _ANCHORED)]
_find_all = Finder(_PHRASES).find
_find_without_identities = Finder(_PHRASES[:_FIRST_IDENTITY]).find

_NCCL_HOST = re.compile(rb"(?<![\w.-])([\w.-]++):\d++:\d++ \[")
_RANK_PREFIX = re.compile(
    r"(?:^|[\]-]\s)\s*+(?P<task>\d{1,7}):\s"
    r"|\[default(?P<local_rank>\d{1,3})\]:"
    r"|\[(?:rank|\d{1,9},)(?P<rank>\d{1,7})\](?::|<std)"
)
_LINE_BREAK = re.compile(rb"[\r\n]")
_CLOCK = re.compile(rb":\d\d:\d\d")
_LAST_CLOCK = re.compile(rb".*" + _CLOCK.pattern, re.DOTALL)
_SURVIVABLE = ("port_active", "exception", "out_of_memory", "exit")
_HOST_LINES = {above for above, _ in launchers.HOST_ABOVE.values()}
# The named groups that fill a field of the evidence.
_FIELDS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("rank", "local_rank", "number"), int),
    **dict.fromkeys(("code", "host", "address", "peer", "device", "netdev", "pci_address"), str),
}


class ContextReader:
    def __init__(
        self, file: str, written: WriteTime, spacing: int, add: Callable[[Evidence], None]
    ) -> None:
        self._file = file
        self._spacing = spacing
        self._dates = Dates(written._replace(earliest=None))  # Only the lines' own times are used.
        self._add = add
        self._unwrapper = Unwrapper({})
        self._identities_seen: set[int] = set()
        self._repeats = 0
        # Set by a requeue, or an undated error that a job can survive. From then on the times of
        # ordinary lines are noted too, since only they can show that the job ran on.
        self._needs_times = False
        # For each pattern and task, the last line that names the host for a line below it.
        self._above: dict[tuple[Pattern, int | None], Evidence] = {}
        # The first lines of harmless tracebacks that are still open, and the lines of the latest.
        self._open_tracebacks: deque[int] = deque(maxlen=_MAX_TRACEBACK_LINES)
        self._harmless: deque[range] = deque(maxlen=_MAX_TRACEBACK_LINES)
        # The latest arguments of `search`, which hold at least the log's last `_TAIL_BYTES`.
        self._tail: deque[tuple[bytes, int, int]] = deque()
        self._tail_bytes = 0

    def search(self, data: bytes, end: int, line: int) -> list[Hit]:
        """Read the context in `data[:end]`, and return the anchors of faults."""
        find = _find_all if self._repeats < _MAX_REPEATS else _find_without_identities
        hits = find(data)
        self._tail.append((data, end, line))
        self._tail_bytes += end
        while self._tail_bytes - self._tail[0][1] >= _TAIL_BYTES:
            self._tail_bytes -= self._tail.popleft()[1]
        if has_control_bytes(data):
            clean = without_control_bytes(data[:end])
            self._read(clean, len(clean), line, find(clean))
        else:
            self._read(data, end, line, hits)
        return [hit for hit in hits if hit[0] < len(ANCHORS)]

    def last_lines(self) -> list[Line]:
        """The end of the log, unwrapped, and without its harmless tracebacks."""
        lines, unwrapper, skipped = [], Unwrapper({}), self._tail_bytes - _TAIL_BYTES
        for data, end, first in self._tail:
            # A progress bar's carriage return begins a line too.
            line_break = _LINE_BREAK.search(data, skipped, end) if skipped > 0 else None
            start, skipped = line_break.end() if line_break else 0, 0
            rows = data[start:end].decode("latin-1").split("\n")
            for number, row in enumerate(rows, first + data.count(b"\n", 0, start)):
                if not any(number in traceback for traceback in self._harmless):
                    texts = (text[:REACH_AFTER].rstrip() for text in unwrapper.lines(row, 0))
                    lines += [Line(number, text) for text in texts if text]
        return lines

    def evidence_at(self, line: Line, kind: Kind, code: str = "") -> Evidence:
        """Evidence about the whole log, with the time of one of its lines."""
        time = self._time(line.text[:REACH_BEFORE])
        return Evidence(kind, code, file=self._file, line=line.number, **time)

    def _read(self, data: bytes, end: int, line: int, hits: list[Hit]) -> None:
        by_start: dict[int, list[Hit]] = {}
        for anchor, at in hits:
            if anchor in _PATTERNS and at < end:
                start = data.rfind(b"\n", 0, at) + 1
                by_start.setdefault(start, []).append((anchor, at - start))
        counted = dated = 0
        for start, own in by_start.items():
            stop = data.find(b"\n", start)
            text = data[start:stop]
            if len(own) == 1 and self._is_repeated_identity(text, *own[0]):
                self._repeats += 1
                continue
            if self._needs_times:
                self._date_gap(data, dated, start, line)
            line += data.count(b"\n", counted, start)
            counted, dated, self._repeats = start, stop, 0
            for item in self._read_line(text, line, own):
                self._add(item)
                is_undated = item.kind in _SURVIVABLE and not (item.is_system or item.time)
                self._needs_times |= is_undated or item.may_requeue
        if self._needs_times:
            self._date_gap(data, dated, end, line)

    def _is_repeated_identity(self, text: bytes, anchor: int, at: int) -> bool:
        if anchor < _FIRST_IDENTITY:
            return False
        host = _PATTERNS[anchor] in programs.READ_ONCE_PER_HOST and _NCCL_HOST.search(text, 0, at)
        key = hash((host[1], text[at:]) if host else text)
        if key in self._identities_seen:
            return True
        if len(self._identities_seen) < _MAX_REMEMBERED:
            self._identities_seen.add(key)
        return False

    def _read_line(self, line: bytes, number: int, hits: list[Hit]) -> Iterator[Evidence]:
        texts = [(line.decode("latin-1"), hits)]
        if not is_plain(line):
            inner = self._unwrapper.lines(texts[0][0], 0)
            texts = [(t, [h for h in _find_all(t.encode()) if h[0] in _PATTERNS]) for t in inner]
        for text, own in texts:
            for anchor, at in own[:_MAX_TRIED]:
                pattern = _PATTERNS[anchor]
                # A list of hosts can be as long as the line, and a name that is cut is another's.
                is_list = "hosts" in pattern.regex.groupindex
                start, stop = (0, len(text)) if is_list else (at - REACH_AFTER, at + REACH_AFTER)
                match = pattern.regex.search(text, max(start, 0), stop)
                if not match or is_quoted(text, 0, *match.span()):
                    continue
                if not self._is_harmless(pattern, text, number):
                    yield from self._read_match(pattern, match, number)

    def _is_harmless(self, pattern: Pattern, text: str, line: int) -> bool:
        """Whether the line begins or ends a traceback after which the program carries on."""
        opened = self._open_tracebacks
        if pattern is programs.HARMLESS_TRACEBACK:
            if line not in opened:
                opened.append(line)
            return True
        if self._harmless and line == self._harmless[-1][-1]:
            return True
        # PyTorch puts its rank before each line of a traceback only if that ends the process.
        if pattern is not programs.EXCEPTION or "[rank" in text or line in opened:
            return False
        while opened:
            if line - (first := opened.popleft()) <= _MAX_TRACEBACK_LINES * self._spacing:
                self._harmless.append(range(first, line + 1))
                return True
        return False

    def _time(self, prefix: str, line: str = "") -> Fields:
        """The time before a message. Slurm's can follow a progress bar, anywhere in the line."""
        slurms = launchers.find_slurms_time(line or prefix)
        return {
            "time": self._dates.of(slurms[1] if slurms else prefix)[0],
            "is_slurms": bool(slurms),
        }

    def _read_match(self, pattern: Pattern, match: re.Match[str], line: int) -> Iterator[Evidence]:
        prefix = prefix_of(match.string, match.start() - REACH_BEFORE, match.start())
        groups = match.groupdict()
        stamp, origin = groups.get("stamp"), origin_of(prefix)
        known = self._time(stamp.replace("_", " ")) if stamp else self._time(prefix, match.string)
        known.update(host=origin.own_host, wrapper=origin.host, file=self._file, line=line)
        for who in _RANK_PREFIX.finditer(prefix):
            known.setdefault(who.lastgroup or "", int(who[who.lastgroup or 0]))
        for name, text in groups.items():
            if text and (convert := _FIELDS.get(name)):
                known[name] = convert(text)
        if launcher := launchers.LAUNCHER.get(pattern):
            yield Evidence("launcher", launcher, file=self._file, line=line)
        for fields in pattern.read(match):
            item = Evidence(**known | fields)
            if pattern in _HOST_LINES:
                self._above[pattern, item.task] = item
            elif pattern in launchers.HOST_ABOVE:
                above, distance = launchers.HOST_ABOVE[pattern]
                # The distance must be exact, since reports from several hosts can be interleaved.
                before = self._above.pop((above, item.task), None)
                if before and before.line == line - distance * self._spacing:
                    item = replace(item, host=before.host)
            yield item

    def _date_gap(self, data: bytes, start: int, stop: int, line: int) -> None:
        """Note the first and last time in `data[start:stop]`, which begins in that `line`."""
        for clock in (
            _CLOCK.search(data, start, min(stop, start + _CLOCK_REACH)),
            _LAST_CLOCK.match(data, max(start, stop - _CLOCK_REACH), stop),
        ):
            if not clock:
                continue
            begins = data.rfind(b"\n", 0, clock.end()) + 1
            text = data[begins : begins + REACH_BEFORE].partition(b"\n")[0]
            number = line + data.count(b"\n", start, begins)
            if (item := self.evidence_at(Line(number, text.decode("latin-1")), "clock")).time:
                self._add(item)
