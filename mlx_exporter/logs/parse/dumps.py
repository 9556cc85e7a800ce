"""Puts hex dumps together from their rows.

Rows are separate writes, so dumps interleave, and syslog folds equal rows away. Counting rows
would therefore invent errors. The last row holds every field that matters, and is recognised by
its shape: an error opcode in its last byte, and a syndrome.
"""

import re
from collections.abc import Iterator

from mlx_exporter.catalogue.layout import mlx5_operation
from mlx_exporter.catalogue.status import BY_SYNDROME, status_of
from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.fault import Gap
from mlx_exporter.logs.parse.limits import (
    MAX_OPEN_DUMPS,
    REACH_BEFORE,
    WINDOW_BYTES,
)
from mlx_exporter.logs.parse.messages import Dump, DumpKind, PendingCompletion, PendingEvent
from mlx_exporter.logs.parse.origin import origin_of

_X = "[0-9a-fA-F]"
_WORDS = rf"{_X}{{8}}(?:\s++{_X}{{8}}){{3,}}"
_BYTES = rf"0{{2,6}}(?P<index>[0-3])0:(?P<bytes>(?:\s++{_X}{{2}}){{16}})"
# mthca prints a word a line, and the syndromes lead the one at offset 0x10.
_MTHCA = rf"\[10\]\s++(?P<mthca>{_X}{{8}})"
_ANY_ROW = re.compile(rf"(?<![0-9A-Za-z])(?:{_BYTES}|{_MTHCA}|(?P<words>{_WORDS}))", re.ASCII)
# Nearly every row ends its line and has the driver's own spacing, so it is matched there first.
_WORD_ROW = re.compile(rf"(?<![0-9a-fA-F]{{8}} ){_X}{{8}} {_X}{{8}} {_X}{{8}} {_X}{{8}}").match
_BYTE_ROW = re.compile(r"000000([0-3])0:" + " [0-9a-f][0-9a-f]" * 16).match
_WORD_ROW_LENGTH = 35
_BYTE_ROW_LENGTH = 57
# A shorter stretch of text cannot hold a row.
SHORTEST_ROW = 13
_ERROR_OPCODES = "deDE"

_WORD_KINDS = frozenset({"libmlx5", "mlx5_ib"})
_BYTE_KINDS = frozenset({"mlx5_ib", "mlx5_eth", "dpdk"})

_ROLES: dict[DumpKind, int] = {
    "libmlx5": roles.PROVIDER,
    "dpdk": roles.PROVIDER,
    "mlx5_ib": roles.KERNEL_DUMP,
}
_PARTNERS = {role: roles.partners(role) for role in _ROLES.values()}
_MAX_ROWS_KEPT = 64

# A row's start in its line, its digits, its index if it has one, and the kinds of dump it fits.
_Row = tuple[int, str, str | None, frozenset[str]]


class Dumps:
    """The dumps of one log that lack their last row, oldest first."""

    def __init__(self, open_dumps: list[Dump], found: list[PendingEvent | Gap]) -> None:
        """A gap is appended to `found` for each dump that is given up."""
        self.open = open_dumps
        self._found = found

    def start(self, dump: Dump) -> None:
        if self.open:
            last = self.open[-1]
            self.stop_waiting_for_detail()
            # Linux 6.1 prints two headers for one dump.
            if (
                last.completion
                and not last.rows
                and (last.kind, last.device) == ("mlx5_ib", dump.device)
            ):
                self.open.pop()
            if len(self.open) >= MAX_OPEN_DUMPS:
                self._give_up(0)
        self.open.append(dump)

    def read(self, text: str, offset: int) -> list[PendingCompletion]:
        """Look for rows in a line, and return the errors that they complete."""
        while self.open and offset - self.open[0].offset > WINDOW_BYTES:
            self._give_up(0)
        end = len(text)
        rows: list[_Row]
        if end >= _WORD_ROW_LENGTH and _WORD_ROW(text, start := end - _WORD_ROW_LENGTH):
            rows = [(start, text[start:], None, _WORD_KINDS)]
        elif end >= _BYTE_ROW_LENGTH and (row := _BYTE_ROW(text, start := end - _BYTE_ROW_LENGTH)):
            rows = [(start, text[start + 10 :], row[1], _BYTE_KINDS)]
        else:
            rows = list(search_rows(text))
        completions = []
        for start, digits, index, kinds in rows:
            prefix = text[:start][:REACH_BEFORE]
            if completion := self._take(digits, index, kinds, prefix):
                completions.append(completion)
        if not rows and self.open and self.open[-1].offset != offset and text.strip():
            self.stop_waiting_for_detail()
        return completions

    def finish(self) -> None:
        while self.open:
            self._give_up(0)

    def _take(
        self, digits: str, index: str | None, kinds: frozenset[str], prefix: str
    ) -> PendingCompletion | None:
        dumps = self.open
        is_last = digits[-2] in _ERROR_OPCODES and index in (None, "3")
        if len(dumps) == 1 and not is_last and "mthca" not in kinds:
            if dumps[0].kind in kinds and len(dumps[0].rows) < _MAX_ROWS_KEPT:
                dumps[0].rows.append(digits)
            return None
        owners = [
            dump for dump in dumps if dump.kind in kinds and _same_writer(dump.prefix, prefix)
        ]
        if not owners:
            return None
        if "mthca" in kinds:
            self._complete_mthca(owners[0], bytes.fromhex(digits))
            return None
        # Prefer a dump that is due its fourth row. One that was cut off has seen too many rows.
        owner = next((dump for dump in owners if len(dump.rows) % 4 == 3), owners[0])
        row = bytes.fromhex(digits)
        is_last = is_last and (row[7] in BY_SYNDROME or (row[7] > 0 and len(owner.rows) == 3))
        if is_last:
            owner = _owner_of(row, owner, owners)
        for dump in owners:
            dump.shared_rows = dump.shared_rows or len(owners) > 1
            if len(dump.rows) < _MAX_ROWS_KEPT:
                dump.rows.append(digits)
        return self._complete(owner, row) if is_last else None

    def _complete(self, dump: Dump, row: bytes) -> PendingCompletion | None:
        self._close(dump)
        is_whole = len(dump.rows) == 4 and not dump.shared_rows
        cqe = bytes.fromhex("".join(dump.rows)) if is_whole else row
        if dump.kind != "mlx5_eth":
            return _completion_of(dump, cqe)
        if dump.completion and dump.completion.syndrome == row[7]:
            dump.completion.cqe, dump.completion.operation = (
                cqe,
                mlx5_operation(row[15] >> 4, row[8]),
            )
        return None

    def _complete_mthca(self, dump: Dump, word: bytes) -> None:
        self._close(dump)
        if dump.completion and dump.completion.syndrome == word[0]:
            dump.completion.vendor_syndrome = word[1]

    def stop_waiting_for_detail(self) -> None:
        """Close the latest dump if it is mlx5_eth's, whose header has already given the error.

        Its rows would only add detail, and while a dump is open every line must be read.
        """
        if self.open[-1].kind == "mlx5_eth":
            self.open.pop()

    def _give_up(self, index: int) -> None:
        dump = self.open.pop(index)
        if not dump.completion:
            self._found.append(Gap("incomplete_dump", dump.line))

    def _close(self, dump: Dump) -> None:
        self.open[:] = [other for other in self.open if other is not dump]


def _completion_of(dump: Dump, cqe: bytes) -> PendingCompletion:
    """`cqe` is the dump's last row, or all of it."""
    row, role = cqe[-16:], _ROLES[dump.kind]
    completion = PendingCompletion(
        dump.kind,
        role,
        _PARTNERS[role],
        status_of(row[7]).code,
        syndrome=row[7],
        vendor_syndrome=row[6],
        qp_number=int.from_bytes(row[9:12]),
        operation=mlx5_operation(row[15] >> 4, row[8]),
        cqe=cqe,
        device=dump.device,
    )
    completion.place_at(dump)
    return completion


def search_rows(text: str) -> Iterator[_Row]:
    for row in _ANY_ROW.finditer(text):
        if row["words"]:
            words = row["words"].split()
            # The words are grouped from the end, because a prefix can end in eight digits too.
            for first in range(len(words) % 4, len(words), 4):
                yield row.start(), "".join(words[first : first + 4]), None, _WORD_KINDS
        elif row["bytes"]:
            yield row.start(), row["bytes"], row["index"], _BYTE_KINDS
        else:
            yield row.start(), row["mthca"], None, frozenset({"mthca"})


def _same_writer(header: str, row: str) -> bool:
    """Whether the prefixes of a header and of a row could be those of one process."""
    return header.startswith(row) or origin_of(header).agrees(origin_of(row))


def _owner_of(row: bytes, likeliest: Dump, owners: list[Dump]) -> Dump:
    """The dump that a last row completes. If a header gave a status, the row must have the same."""
    status = status_of(row[7]).code
    fitting = (d for d in (likeliest, *owners) if not d.completion or d.completion.status == status)
    return next(fitting, likeliest)
