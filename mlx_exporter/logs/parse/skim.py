"""Sorts the completions of a flood into kinds, at a third of the cost of scanning them.

It knows only the simple case: each line with an anchor holds one completion, or the header of a
dump whose rows follow undisturbed. At anything else it gives up, and the scanner reads the text.
"""

import re
from collections import defaultdict
from operator import attrgetter
from typing import NamedTuple

from mlx_exporter.catalogue.status import UNANSWERED
from mlx_exporter.logs.parse.dumps import SHORTEST_ROW, report_of, whole_block
from mlx_exporter.logs.parse.finder import Hit
from mlx_exporter.logs.parse.formats.syntax import Format
from mlx_exporter.logs.parse.limits import REACH_AFTER, REACH_BEFORE
from mlx_exporter.logs.parse.prefilter import FORMATS_BY_ANCHOR, WRAPPER_TEST_BY_ANCHOR
from mlx_exporter.logs.parse.records import Dump, Report
from mlx_exporter.logs.parse.unwrap import is_plain

# All that a merge or a count can depend on.
_COUNTED = (
    "producer role status syndrome vendor_syndrome device pci_address netdev local_gid".split()
)
_counted = attrgetter(*_COUNTED)
# With this status, each peer makes a kind of its own.
_UNANSWERED = UNANSWERED.code
_PEERS = "peer", "peer_gid"
_SYNDROMES = slice(-10, -8)

# Its text, the place of its anchor in that, and its index among the lines.
_Line = tuple[str, int, int]


class Kind:
    """Completions that count alike."""

    __slots__ = "example", "roles"

    def __init__(self, example: Report) -> None:
        self.example = example
        self.roles = example.status, example.role, example.partners


class Skim(NamedTuple):
    # How much was read. The rest begins at the last line with an anchor, whose rows may be to come.
    size: int
    # By kind: how many there are, and the text before the last. Those below are not counted here.
    counts: dict[Kind, tuple[int, str]]
    # Those that may be echoes.
    echoable: list[tuple[Report, Kind]]
    # The status, role and partners of each kind.
    roles: set[tuple[int, int, int]]


class _NotSimpleError(Exception):
    pass


def skim(data: bytes, hits: list[Hit], kinds: dict[object, Kind]) -> Skim | None:
    """`kinds` has those that are known, and gains those that are new."""
    try:
        return _Skimmer(data, kinds).skim(hits)
    except _NotSimpleError:
        return None


class _Skimmer:
    def __init__(self, data: bytes, kinds: dict[object, Kind]) -> None:
        self._data = data
        self._text = data.decode("latin-1")
        self._kinds = kinds
        # Of each line: where it starts, and the last place in it where a message could be.
        self._starts: list[int] = []
        self._lasts: list[int] = []
        self._prefixes: defaultdict[Kind, list[str]] = defaultdict(list)
        self._echoable: list[tuple[Report, Kind]] = []

    def skim(self, hits: list[Hit]) -> Skim:
        size = self._text.rfind("\n", 0, hits[-1][1]) + 1
        by_anchor = self._cut_lines(hits, size)
        are_all_plain = is_plain(self._data)
        # A format at a time, which keeps its patterns in the processor's caches.
        for anchor, lines in by_anchor.items():
            if not (are_all_plain or is_plain("".join(line[0] for line in lines).encode())):
                raise _NotSimpleError
            for entry in FORMATS_BY_ANCHOR[anchor]:
                lines = lines and self._read(entry, lines)
            if lines:
                raise _NotSimpleError
        counts = {kind: (len(each), each[-1]) for kind, each in self._prefixes.items()}
        roles = {kind.roles for kind in (*counts, *(kind for _, kind in self._echoable))}
        return Skim(size, counts, self._echoable, roles)

    def _cut_lines(self, hits: list[Hit], end: int) -> dict[int, list[_Line]]:
        """By their first anchor that is a format's."""
        text, starts, lasts = self._text, self._starts, self._lasts
        by_anchor = defaultdict(list)
        start = stop = 0
        is_claimed = True
        for anchor, at in hits:
            if at >= stop:
                if not is_claimed:
                    raise _NotSimpleError
                if at >= end:
                    break
                start, stop, is_claimed = text.rfind("\n", 0, at) + 1, text.find("\n", at), False
            if not FORMATS_BY_ANCHOR[anchor]:
                if WRAPPER_TEST_BY_ANCHOR[anchor]:
                    raise _NotSimpleError
            elif is_claimed:
                lasts[-1] = max(lasts[-1], at - start)
            else:
                by_anchor[anchor].append((text[start:stop], at - start, len(starts)))
                starts.append(start)
                lasts.append(at - start)
                is_claimed = True
        starts.append(end)
        return by_anchor

    def _read(self, entry: Format, lines: list[_Line]) -> list[_Line]:
        """Returns the lines that are not in this format."""
        others, prefixes, kinds, lasts = [], self._prefixes, self._kinds, self._lasts
        main, lead = entry.main, entry.lead or entry.main
        search, find_context = main.regex.search, entry.lead.regex.match if entry.lead else None
        counted, counted_before = main.text_of(_COUNTED), lead.text_of(_COUNTED)
        peers, peers_before = main.text_of(_PEERS), lead.text_of(_PEERS)
        header = blank if type(blank := entry.make()) is Dump else None
        for line in lines:
            text, at, index = line
            if (match := search(text, 0, at + REACH_AFTER)) is None:
                others.append(line)
                continue
            begins, ends = match.span()
            if not (begins <= at <= REACH_BEFORE and lasts[index] < ends):
                raise _NotSimpleError
            before = text[:begins]
            if entry.refine:  # It may look at any of the text.
                self._note(_report(entry, match, before), index)
                continue
            cqe = self._rows(header, line, before, ends) if header else None
            context = find_context(before) if find_context else None
            key: object = (
                entry,
                counted(match),
                context and counted_before(context),
                cqe and cqe[_SYNDROMES],
            )
            kind = kinds.get(key) or self._new(key, _report(entry, match, before, cqe))
            if kind.example.status == _UNANSWERED:
                key = kind, peers(match), context and peers_before(context)
                kind = kinds.get(key) or self._new(key, _report(entry, match, before, cqe))
            prefixes[kind].append(before)
        return others

    def _rows(self, header: Dump, line: _Line, before: str, ends: int) -> bytes:
        text, _, index = line
        start, end = self._starts[index] + len(text) + 1, self._starts[index + 1]
        block = whole_block(header.kind, before, self._text, start, end)
        if not block or len(text) - ends > SHORTEST_ROW:
            raise _NotSimpleError
        return block[0]

    def _note(self, report: Report, index: int) -> None:
        key = _counted(report), report.status == _UNANSWERED and (report.peer, report.peer_gid)
        kind = self._kinds.get(key) or self._new(key, report)
        if report.digest is None:
            self._prefixes[kind].append(report.prefix)
        else:
            report.offset = self._starts[index]
            self._echoable.append((report, kind))

    def _new(self, key: object, example: Report) -> Kind:
        kind = self._kinds[key] = Kind(example)
        return kind


def _report(entry: Format, match: re.Match[str], before: str, cqe: bytes | None = None) -> Report:
    record = entry.read(match, before)
    if type(record) is Dump and cqe:
        record = report_of(record, cqe)
    elif type(record) is Dump and record.kind == "mlx5_eth":  # Its rows change no count.
        record = record.report
    if type(record) is not Report:
        raise _NotSimpleError
    record.prefix = before
    return record
