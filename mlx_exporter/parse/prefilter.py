"""Finds the few lines worth a look, at gigabytes a second."""

import re
import threading

import hyperscan

from mlx_exporter.parse.formats import FALLBACKS, FORMATS

# Wrappers that can hide or split a message, each with a test of whether this line does.
_WRAPPERS = {
    '"stream"': rb'(?<!\\n",)(?<!\\n", )',  # A Docker line without its end.
    '"MESSAGE"': rb'"MESSAGE" ?: ?\[',  # A journal message as a list of bytes.
    "stdout P ": b"",  # A CRI line without its end.
    "stderr P ": b"",
    "u001b[": b"",  # An escaped colour code.
    "033[": b"",
    "message repeated ": b"",
}

# Unless several literals are this short, Hyperscan samples only every fourth byte. With this many
# anchors, the false leads then make it a third slower.
_SHORT = ("\1\2\3\4", "\2\3\4\5", "\3\4\5\6")

ANCHORS = sorted({*_WRAPPERS, *_SHORT, *(a for e in (*FORMATS, *FALLBACKS) for a in e.anchors)})
FORMATS_BY_ANCHOR = [[entry for entry in FORMATS if a in entry.anchors] for a in ANCHORS]
FALLBACKS_BY_ANCHOR = [[entry for entry in FALLBACKS if a in entry.anchors] for a in ANCHORS]
WRAPPER_TEST_BY_ANCHOR = [
    re.compile(_WRAPPERS[anchor]).match if anchor in _WRAPPERS else None for anchor in ANCHORS
]

Hit = tuple[int, int]  # The anchor's index and its start.

_LENGTHS = [len(anchor) for anchor in ANCHORS]
_database = hyperscan.Database()
_database.compile(
    [anchor.encode() for anchor in ANCHORS],
    ids=list(range(len(ANCHORS))),
    flags=[hyperscan.HS_FLAG_CASELESS if anchor.islower() else 0 for anchor in ANCHORS],
    literal=True,
)


class _Thread(threading.local):
    """A search lets other threads run, so each needs working memory of its own."""

    def __init__(self) -> None:
        self.scratch = hyperscan.Scratch(_database)


_thread = _Thread()


def find_anchors(data: bytes) -> list[Hit]:
    """Every anchor, overlapping ones too, in the order of their ends."""
    hits: list[Hit] = []

    def note(anchor: int, _start: int, end: int, _flags: int, _context: object) -> None:
        hits.append((anchor, end - _LENGTHS[anchor]))

    _database.scan(data, note, scratch=_thread.scratch)
    return hits
