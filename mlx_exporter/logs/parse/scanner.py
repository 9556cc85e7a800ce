"""Turns a stream of log bytes, cut anywhere, into faults.

Nearly all of a log is harmless, and anyone can write to it. So the scanner searches each chunk for
anchors (`prefilter`), parses only the lines that have one (`reader`), and bounds all that it keeps
(`limits`). It reads a line without an anchor only while an earlier line makes it expect something:
the rows of a dump, the rest of a line that a container runtime split, perftest's result row, or
NCCL's choice of network.

For example, libmlx5 prints `got completion with error:` and four rows of hex, and then NCCL prints
`Got completion ... hca mlx5_3`. The header has an anchor and opens a dump. The rows have none, and
are read because that dump is open. The last row gives a pending completion, and NCCL's line adds
the device to it (`merge`). One fault comes out.

An error passes through these states:

    unfinished  Its line has no end yet, or its dump has no last row.
    pending     It is parsed, and held back because a later line may add to it.
    released    It has been returned as a `Fault`. This happens once `WINDOW_BYTES` more have been
                read, or when the caller, which has the clock, calls `release` or `finish`.
    forgotten   It is released and the window has passed, so no line can merge with it.

What must always hold:

- Each error is returned once. Where a limit may have lost or doubled one, a `Gap` is returned.
- The faults do not depend on where the chunks were cut. Only the `timestamp` of a time with no zone
  can, since the log's end decides it (`times`).
- A scanner that is built from another's `state()` carries on exactly as that one would have.
"""

import re
from collections.abc import Callable

from mlx_exporter.logs.parse.fault import Found, Gap
from mlx_exporter.logs.parse.limits import (
    MAX_LINE_BYTES,
    MAX_REPEATS,
    MAX_REPLAY_BYTES,
    MAX_SINGLE_REPEATS,
    PROVISIONAL_WINDOW_BYTES,
    REACH_AFTER,
    REACH_BEFORE,
    WINDOW_BYTES,
)
from mlx_exporter.logs.parse.merge_events import NETWORK_CHOICE_WORDS
from mlx_exporter.logs.parse.prefilter import WRAPPER_TEST_BY_ANCHOR, Hit, find_anchors
from mlx_exporter.logs.parse.reader import LineReader
from mlx_exporter.logs.parse.state import ScannerState
from mlx_exporter.logs.parse.times import Dates, WriteTime
from mlx_exporter.logs.parse.unwrap import COLOUR, Unwrapper, is_plain

_COLOUR = re.compile(COLOUR.encode())
_ESC = 0x1B
_BLANK_LINE_BYTES = len(b"\r\n")
_NO_BREAK_SPACE = "\xa0".encode()
# Bounds the list of anchors that hostile text can cause.
PIECE_BYTES = 256 * 1024
_REPEAT = re.compile(r"(?:last )?message repeated (\d{1,10}) times?(: \[)?")

# A replacement for `find_anchors`, with which a caller can look for its own phrases in the same
# pass. Its arguments are the data, the end of the last whole line, and the number of the first
# line.
Search = Callable[[bytes, int, int], list[Hit]]


class Scanner:
    """Scans one log."""

    def __init__(
        self,
        state: ScannerState | None = None,
        *,
        count_lines: bool = False,
        search: Search | None = None,
    ) -> None:
        self._search = search
        state = state or ScannerState()
        self.offset = state.offset
        self._shift = state.shift
        self._unfinished = state.unfinished
        self._is_cutting = state.is_cutting
        self._last_line = state.last_line
        self._last_line_end = state.last_line_end
        self._unwrapper = Unwrapper(state.partials)
        self._reader = LineReader(state)
        self._reader.line = 1 if count_lines else None
        # The data being scanned, its offset in the stream, and how far its lines have been counted.
        self._data = b""
        self._base = self._counted = 0
        for text in state.held:
            self._read(text.data, text.written, self.offset + text.shift)

    @property
    def is_holding_errors(self) -> bool:
        return bool(self._reader.merger.pending) or self._reader.events.held_from is not None

    @property
    def released_before(self) -> int:
        """Every fault that begins before this offset has been returned."""
        held_from = self._reader.events.held_from
        horizon = self.offset - len(self._unfinished) - WINDOW_BYTES
        return horizon if held_from is None else min(horizon, held_from)

    @property
    def size_bytes(self) -> int:
        """Roughly how much memory the scanner's state takes. At 0, the scanner can be discarded."""
        partials = sum(len(partial.text) + 1 for partial in self._unwrapper.partials.values())
        return self._reader.size_bytes + len(self._unfinished) + len(self._last_line) + partials

    def set_sibling(self, sibling: "Scanner | None") -> None:
        """Match echoes in what is fed next with those of the job's other output too."""
        self._reader.sibling = sibling._reader if sibling else None

    def state(self) -> ScannerState:
        """The result shares objects with the scanner, so pack it before the next `feed`."""
        reader = self._reader
        return ScannerState(
            self.offset,
            self._shift,
            self._unfinished,
            self._is_cutting,
            self._unwrapper.partials,
            self._last_line,
            self._last_line_end,
            reader.merger.completions(),
            reader.events.kept,
            reader.events.rdma_off,
            reader.dumps.open,
            reader.echoes,
            reader.banners,
        )

    def feed(
        self, chunk: bytes | memoryview, written: WriteTime | None = None, offset: int | None = None
    ) -> list[Found]:
        """Scan more bytes. `offset` is their place in their file."""
        self._read(chunk, written, offset)
        position = self.offset - len(self._unfinished)
        if position - self._last_line_end > _BLANK_LINE_BYTES:
            self._last_line = ""
        if not self._reader.has_faults:  # As in nearly all of a healthy log.
            return []
        horizon = position - WINDOW_BYTES
        self._reader.events.confirm_provisional(position - PROVISIONAL_WINDOW_BYTES)
        found = self.release(horizon)
        self._reader.merger.forget(horizon)
        self._reader.events.forget(horizon)
        return found

    def release(self, before: int, *, include_provisional: bool = False) -> list[Found]:
        """Stop holding back the faults that began before an offset."""
        if include_provisional:
            self._reader.events.confirm_provisional(before)
        self._reader.events.release(before)
        shift, others = self._shift, self._reader.found.copy()
        self._reader.found.clear()
        faults = [completion.as_fault(shift) for completion in self._reader.merger.release(before)]
        return [*faults, *(r if isinstance(r, Gap) else r.as_fault(shift) for r in others)]

    def finish(self) -> list[Found]:
        """The stream has ended: read what is left, and return every fault that is held."""
        found = self.feed(b"\n") if self._unfinished else []
        self._read_plain(self._unwrapper.expire(None))
        return found + self.skip() + self.release(self.offset + 1, include_provisional=True)

    def skip(self) -> list[Found]:
        """Part of the stream was lost, so no open dump can be completed."""
        self._reader.dumps.finish()
        return self.release(0)

    def _read(
        self, chunk: bytes | memoryview, written: WriteTime | None, offset: int | None
    ) -> None:
        if written:
            self._reader.dates = Dates(written, chunk)
        if offset is not None:
            self._shift = offset - self.offset
        for start in range(0, len(chunk), PIECE_BYTES):
            piece = chunk[start : start + PIECE_BYTES]
            data = self._unfinished + piece
            self._base = self.offset - len(self._unfinished)
            self.offset += len(piece)
            end = data.rfind(b"\n") + 1
            self._unfinished = data[end:]
            if end:
                self._is_cutting = False
                self._scan(data, end)
            if len(self._unfinished) > MAX_LINE_BYTES:
                self._cut_long_line()
        if written:  # An idle scanner must not keep the chunk and the file's end alive.
            self._reader.dates = Dates(WriteTime(written.latest, written.earliest, written.zone))

    def _scan(self, data: bytes, end: int) -> None:
        """Read the lines of `data[:end]` that need it."""
        self._data, self._counted = data, 0
        search = self._search
        hits = search(data, end, self._reader.line or 0) if search else find_anchors(data)
        if has_control_bytes(data) and (hits or find_anchors(without_control_bytes(data))):
            self._scan_each(0, end, every=True)
        else:
            self._scan_each(self._scan_hits(hits, end), end)
        # This counts the same lines as `end` would, and usually saves copying the data.
        self._move_to(len(data))
        self._data = b""

    def _scan_hits(self, hits: list[Hit], end: int) -> int:
        """Read the lines with anchors, and return where the last one ended."""
        data, reader, partials = self._data, self._reader, self._unwrapper.partials
        open_dumps, banners, provisional = (
            reader.dumps.open,
            reader.banners,
            reader.events.provisional,
        )
        position = index = 0
        total = len(hits)
        while index < total:
            first = index
            anchor, at = hits[index]
            index += 1
            if at >= end:
                break
            is_wrapper = WRAPPER_TEST_BY_ANCHOR[anchor]
            if is_wrapper and not is_wrapper(data, at):
                continue
            start = data.rfind(b"\n", 0, at) + 1
            if position < start and (open_dumps or banners.watch_until or partials or provisional):
                self._scan_each(position, start)
            position = data.find(b"\n", at) + 1
            while index < total and hits[index][1] < position:
                index += 1
            self._read_line(start, position, None if is_wrapper else hits[first:index])
        return position

    def _scan_each(self, start: int, end: int, *, every: bool = False) -> None:
        """Read lines without anchors while an earlier line expects one, or else `every` line."""
        reader, partials = self._reader, self._unwrapper.partials
        while start < end:
            if not (every or reader.dumps.open or reader.banners.watch_until or partials):
                if not reader.events.provisional or not (
                    word := NETWORK_CHOICE_WORDS.search(self._data, start, end)
                ):
                    return
                start = self._data.rfind(b"\n", 0, word.start()) + 1
            stop = self._data.find(b"\n", start) + 1
            if stop - start > _BLANK_LINE_BYTES:
                self._read_line(start, stop, None if every else [])
            start = stop

    def _read_line(self, start: int, stop: int, hits: list[Hit] | None) -> None:
        """Read one line. Without `hits` it must be unwrapped and searched first."""
        reader = self._reader
        line = self._data[start : stop - 1]
        text = line.decode("latin-1")
        reader.offset = self._base + start
        if reader.line is not None:
            self._move_to(start)
        if hits is None or self._unwrapper.partials or not is_plain(line):
            self._read_wrapped(text)
        else:
            reader.read(text, hits, start)
            self._last_line = text
        self._last_line_end = self._base + stop

    def _read_wrapped(self, text: str) -> None:
        offset = self._reader.offset
        if self._unwrapper.partials:
            self._read_plain(self._unwrapper.expire(offset))
        lines = self._unwrapper.lines(text, offset)
        repeat = _REPEAT.search(lines[0]) if lines else None
        if not repeat:
            self._read_plain(lines)
        elif repeat[2]:
            lines[0] = lines[0][: repeat.start()] + lines[0][repeat.end() :]
            self._replay(lines, int(repeat[1]))
        elif (
            offset - self._last_line_end <= _BLANK_LINE_BYTES
            and len(self._last_line) <= MAX_REPLAY_BYTES
        ):
            lines = self._last_line.split("\n")
            self._replay(lines, int(repeat[1]))
        self._last_line = "\n".join(lines)

    def _read_plain(self, lines: list[str]) -> None:
        for text in lines:
            self._reader.read(text, find_anchors(text.encode()))

    def _replay(self, lines: list[str], times: int) -> None:
        if not (self._reader.dumps.open or any(find_anchors(text.encode()) for text in lines)):
            return
        if times > MAX_REPEATS:
            self._reader.found.append(Gap("too_many_repeats", self._reader.line))
        times = min(times, MAX_REPEATS)
        singly = min(times, MAX_SINGLE_REPEATS, MAX_REPLAY_BYTES // (1 + sum(map(len, lines))))
        for _ in range(singly):
            self._read_plain(lines)
        if times > singly:
            self._reader.repeats = times - singly
            self._read_plain(lines)
            self._reader.repeats = 1

    def _move_to(self, position: int) -> None:
        if self._reader.line is not None:
            # Over a whole log, `replace` counts newlines twice as fast as `count`.
            text = self._data[self._counted : position]
            self._reader.line += len(text) - len(text.replace(b"\n", b""))
            self._counted = position

    def _cut_long_line(self) -> None:
        """Read most of an overlong line as a line of its own, cutting clear of any message."""
        text = self._unfinished.translate(None, b"\0")
        cut = text.rfind(b"\r") + 1  # A progress bar redraws its line without ending it.
        if len(text) - cut > MAX_LINE_BYTES:
            cut = len(text) - 2 * REACH_AFTER
            near = cut - REACH_AFTER
            if (line_break := max(text.rfind(b"#012", near), text.rfind(b"\\n", near))) > 0:
                cut = line_break
            elif hits := find_anchors(text[near:]):
                cut = min(cut, near + hits[0][1] - REACH_BEFORE)
            if not self._is_cutting:
                self._reader.found.append(Gap("long_line", self._reader.line))
            self._is_cutting = True
        self._base = self.offset - len(text)
        self._unfinished = text[cut:]
        if cut:
            self._scan(text[:cut] + b"\n", cut + 1)
            if self._reader.line is not None:
                self._reader.line -= 1


def has_control_bytes(data: bytes) -> bool:
    """Whether the data has bytes that can fall inside an anchor and hide it.

    These are colour codes, the NULs that truncation leaves, and a web page's no-break spaces.
    """
    return _ESC in data or 0 in data or (_NO_BREAK_SPACE[1] in data and _NO_BREAK_SPACE in data)


def without_control_bytes(data: bytes) -> bytes:
    return _COLOUR.sub(b"", data.translate(None, b"\0").replace(_NO_BREAK_SPACE, b" "))
