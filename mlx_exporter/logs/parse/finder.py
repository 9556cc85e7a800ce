"""Finds many phrases at once, at gigabytes a second."""

import threading
from collections.abc import Sequence

import hyperscan

Hit = tuple[int, int]  # The phrase's index and its start.

# Unless several literals are this short, Hyperscan samples only every fourth byte. With many
# phrases, the false leads then make it a third slower.
SHORT = ("\1\2\3\4", "\2\3\4\5", "\3\4\5\6")


class _Scratch(threading.local):
    """A search lets other threads run, so each needs working memory of its own."""

    def __init__(self, database: hyperscan.Database) -> None:
        self.own = hyperscan.Scratch(database)


class Finder:
    """A phrase in lower case matches in any."""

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
        """Every phrase, overlapping ones too, in the order of their ends."""
        hits: list[Hit] = []
        lengths = self._lengths

        def note(phrase: int, _start: int, end: int, _flags: int, _context: object) -> None:
            hits.append((phrase, end - lengths[phrase]))

        self._database.scan(data, note, scratch=self._scratch.own)
        return hits
