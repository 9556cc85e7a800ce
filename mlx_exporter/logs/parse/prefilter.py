"""Finds the few lines that are worth parsing, by searching for all anchors at once."""

import re
import threading
from collections.abc import Sequence

import hyperscan

from mlx_exporter.logs.parse.formats import FALLBACKS, FORMATS

Hit = tuple[int, int]  # The phrase's index and its start.

# These are added to the anchors, and match nothing in a log. Unless several literals are this
# short, Hyperscan samples only every fourth byte, and false candidates make it a third slower.
_PADDING = ("\1\2\3\4", "\2\3\4\5", "\3\4\5\6")


class _Scratch(threading.local):
    """Hyperscan's working memory. A search releases the GIL, so each thread needs its own."""

    def __init__(self, database: hyperscan.Database) -> None:
        self.own = hyperscan.Scratch(database)


class Finder:
    """Searches for many phrases in one pass. A phrase in lower case matches in any case."""

    def __init__(self, phrases: Sequence[str]) -> None:
        self._lengths = [len(phrase) for phrase in phrases]
        self._database = hyperscan.Database()
        self._database.compile(
            [phrase.encode() for phrase in phrases],
            ids=list(range(len(phrases))),
            flags=[hyperscan.HS_FLAG_CASELESS if phrase.islower() else 0 for phrase in phrases],
            literal=True,
        )
        self._scratch = _Scratch(self._database)

    def find(self, data: bytes) -> list[Hit]:
        """Every match, including those that overlap, in the order of their ends."""
        hits: list[Hit] = []
        lengths = self._lengths

        def note(phrase: int, _start: int, end: int, _flags: int, _context: object) -> None:
            hits.append((phrase, end - lengths[phrase]))

        self._database.scan(data, note, scratch=self._scratch.own)
        return hits


# Wrappers that can hide or split a message, each with a test of whether this line does.
_WRAPPERS = {
    '"stream"': rb'(?<!\\n",)(?<!\\n", )',  # The first part of a split Docker line.
    '"MESSAGE"': rb'"MESSAGE" ?: ?\[',  # A journal message as a list of bytes.
    "stdout P ": b"",  # The first part of a split CRI line.
    "stderr P ": b"",
    "u001b[": b"",  # An escaped colour code.
    "033[": b"",
    "message repeated ": b"",
}

ANCHORS = sorted({*_WRAPPERS, *_PADDING, *(a for e in (*FORMATS, *FALLBACKS) for a in e.anchors)})
FORMATS_BY_ANCHOR = [[entry for entry in FORMATS if a in entry.anchors] for a in ANCHORS]
FALLBACKS_BY_ANCHOR = [[entry for entry in FALLBACKS if a in entry.anchors] for a in ANCHORS]
WRAPPER_TEST_BY_ANCHOR = [
    re.compile(_WRAPPERS[anchor]).match if anchor in _WRAPPERS else None for anchor in ANCHORS
]

find_anchors = Finder(ANCHORS).find
