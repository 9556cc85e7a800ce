"""Stands in front of a scanner, and spares it the middle of a flood.

Dense text is skimmed, and then held for one merge window. If nothing in that time could be a
partner to its completions, they are counted by kind. Otherwise, and whenever the log pauses, the
scanner reads what is held. So the counts are the scanner's, and the latest errors are told singly.
"""

from collections import deque
from itertools import islice

import msgspec
from msgspec.structs import replace

from mlx_exporter.logs.parse.fault import Found
from mlx_exporter.logs.parse.limits import MAX_FLOOD_KINDS, WINDOW_BYTES
from mlx_exporter.logs.parse.memory import Held, ScannerState
from mlx_exporter.logs.parse.prefilter import find_anchors
from mlx_exporter.logs.parse.records import Report
from mlx_exporter.logs.parse.scanner import PIECE_BYTES, Scanner, is_marred
from mlx_exporter.logs.parse.skim import Kind, Skim, skim
from mlx_exporter.logs.parse.times import Dates, WriteTime

_FEWEST_HITS = 64
# The scanner may have to read all that is held in one turn, so it must not be too dense.
_BYTES_PER_HIT = 48
# A log that cannot be skimmed should seldom pay for the attempt.
_RETRY_BYTES = 4 * WINDOW_BYTES
_KIND_BYTES = 700


class _Folded(msgspec.Struct, gc=False):
    """The completions of one kind that have left the window, and where the last one was."""

    total: int
    prefix: str
    offset: int
    dates: Dates


class FloodScanner:
    """Works as `Scanner` does, except that one fault may stand for many."""

    def __init__(self, memory: ScannerState | None = None) -> None:
        memory = memory or ScannerState()
        self._scanner = Scanner(memory)
        # The text after the scanner's: that which has been skimmed, and then the rest.
        self._skimmed: deque[tuple[Held, Skim]] = deque()
        self._rest: list[Held] = memory.held
        self.offset = self._scanner.offset + sum(len(text.data) for text in self._rest)
        self._retry_at = 0
        self._shift = self._rest[-1].shift if self._rest else memory.shift
        self._kinds: dict[object, Kind] = {}
        self._folded: dict[Kind, _Folded] = {}

    @property
    def is_holding_errors(self) -> bool:
        return bool(self._rest or self._folded) or self._scanner.is_holding_errors

    @property
    def size_bytes(self) -> int:
        held = self.offset - self._scanner.offset
        return self._scanner.size_bytes + held + len(self._kinds) * _KIND_BYTES

    def memory(self) -> ScannerState:
        memory = self._scanner.memory()
        memory.reports = [*self._folded_reports(), *memory.reports]
        memory.held = self._held()
        return memory

    def feed(
        self, chunk: bytes, written: WriteTime, offset: int | None = None, *, may_fold: bool
    ) -> list[Found]:
        """`may_fold`: it does not matter which host logged an error."""
        found: list[Found] = []
        if offset is not None:
            self._shift = offset - self.offset
        for start in range(0, len(chunk), PIECE_BYTES):
            piece = Held(chunk[start : start + PIECE_BYTES], written, self._shift)
            if may_fold and self._is_worth_skimming() and self._skim(piece):
                found += self._fold()
            else:
                found += self._catch_up() + self._scan(piece)
            self.offset += len(piece.data)
        return found

    def release(self, before: int, *, doubted_too: bool = False) -> list[Found]:
        found = self._catch_up() if before > self._scanner.offset else []
        if any(folded.offset < before for folded in self._folded.values()):
            found += self._take_folded()
        return found + self._scanner.release(before, doubted_too=doubted_too)

    def finish(self) -> list[Found]:
        return self._catch_up() + self._scanner.finish()

    def skip(self) -> list[Found]:
        return self._catch_up() + self._scanner.skip()

    def _held(self) -> list[Held]:
        return [*(text for text, _ in self._skimmed), *self._rest]

    def _is_worth_skimming(self) -> bool:
        is_dense = self._scanner.hits >= _FEWEST_HITS
        return is_dense and self.offset >= self._retry_at and not self._scanner.is_expecting

    def _skim(self, piece: Held) -> bool:
        data = b"".join(text.data for text in (*self._rest, piece))
        hits = find_anchors(data)
        if len(hits) < _FEWEST_HITS:
            return False
        is_too_dense = len(hits) > len(data) // _BYTES_PER_HIT
        result = None if is_too_dense or is_marred(data) else skim(data, hits, self._kinds)
        if not (result and result.size and self._are_alone(result.roles)):
            self._retry_at = self.offset + _RETRY_BYTES
            return False
        self._skimmed.append((replace(piece, data=data[: result.size]), result))
        self._rest = [replace(piece, data=data[result.size :])]
        return True

    def _are_alone(self, roles: set[tuple[int, int, int]]) -> bool:
        """Whether none of these can be a partner to another, or to an earlier report."""
        near = roles.union(*(earlier.roles for _, earlier in self._skimmed))
        return not any(
            self._scanner.awaits(status, role)
            or any(other == status and partners & role for other, _, partners in near)
            for status, role, _ in roles
        )

    def _fold(self) -> list[Found]:
        """Count the text that a whole window of skimmed text follows."""
        found, folded = [], self._folded
        while sum(later.size for _, later in islice(self._skimmed, 1, None)) >= WINDOW_BYTES:
            text, result = self._skimmed.popleft()
            offset, dates = self._scanner.offset, Dates(text.written)
            counts = list(result.counts.items())
            for report, kind in result.echoable:
                report.offset += offset
                if not self._scanner.is_echo(report):
                    counts.append((kind, (1, report.prefix)))
            for kind, (count, prefix) in counts:
                total = count + folded[kind].total if kind in folded else count
                folded[kind] = _Folded(total, prefix, offset, dates)
            found += self._scanner.pass_over(result.size)
        if len(self._kinds) > MAX_FLOOD_KINDS:
            self._kinds.clear()
            found += self._take_folded()
        return found

    def _catch_up(self) -> list[Found]:
        self._kinds.clear()
        if not self._rest:
            return []
        held, self._rest = self._held(), []
        self._skimmed.clear()
        found = [fault for text in held for fault in self._scan(text)]
        return self._take_folded() + found

    def _scan(self, text: Held) -> list[Found]:
        return self._scanner.feed(text.data, text.written, self._scanner.offset + text.shift)

    def _take_folded(self) -> list[Found]:
        found: list[Found] = [report.as_fault(self._shift) for report in self._folded_reports()]
        self._folded.clear()
        return found

    def _folded_reports(self) -> list[Report]:
        """The last of each kind dates them all."""
        reports = []
        for kind, last in self._folded.items():
            report = replace(kind.example, count=last.total, partners=0, offset=last.offset)
            report.prefix, report.parsed_prefix = last.prefix, None
            report.time, report.timestamp = last.dates.of(last.prefix)
            reports.append(report)
        return sorted(reports, key=lambda report: report.offset)
