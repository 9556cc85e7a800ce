"""The values that the steps of a rescan share: its input, its new files, and its result."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from mlx_exporter.logs.sources.base import Loss, Problem
from mlx_exporter.logs.sources.files.content import Handles, OpenFile, key_of
from mlx_exporter.logs.sources.files.listing import ListedFile, NoFileReason
from mlx_exporter.logs.sources.positions import Cursor, Key

# A rotation takes its next step once its copy is synced to disk. These bound how long that takes.
_NEXT_STEP_WITHIN_SECONDS = 5
_SLOWEST_SYNC_BYTES_PER_SECOND = 5e6


class NewFile(NamedTuple):
    """A file with no cursor."""

    path: str
    status: os.stat_result
    entry: ListedFile

    @property
    def key(self) -> Key:
        return key_of(self.status)

    def cursor(self, stream: str, opened: OpenFile | None = None) -> Cursor:
        generation = opened.generation if opened else 0
        return Cursor(self.key, self.path, stream, generation, self.status.st_mtime_ns)

    def may_be_unfinished(self, now: float) -> bool:
        """Whether a rotation that made it as a copy could still be under way."""
        seconds = _NEXT_STEP_WITHIN_SECONDS + self.status.st_size / _SLOWEST_SYNC_BYTES_PER_SECOND
        return now - self.status.st_ctime < seconds


@dataclass(frozen=True, slots=True)
class RescanInput:
    """All that was known before a rescan."""

    cursors: Mapping[Key, Cursor]
    handles: Handles
    now: float
    max_files: int
    # When a file that the globs no longer reach is forgotten, even if it exists.
    forget_after: float | None
    # Files last changed before this are history.
    old_before: float
    # This is the source's first rescan, so no earlier change was observed.
    is_first: bool
    # A glob was taken out, so what no longer matches is not wanted.
    is_narrowed: bool
    # Paths that were seen to be deleted, and files that were written to but could not be read.
    deleted: Collection[str]
    unread: Collection[Key]


@dataclass(slots=True)
class CursorTable:
    """The result of a rescan.

    A rescan runs in the source's thread while a checkpoint may be saving the cursors. So it changes
    none of them: a cursor that differs is a new object in this table.
    """

    cursors: dict[Key, Cursor] = field(default_factory=dict)
    # The files that may have something to read, and those beyond `max_files`, which are not
    # watched.
    due: set[Key] = field(default_factory=set)
    polled_only: list[Key] = field(default_factory=list)
    problems: dict[Problem, str] = field(default_factory=dict)
    empty_globs: Mapping[str, NoFileReason] = field(default_factory=dict)
    links: Mapping[str, Collection[str]] = field(default_factory=dict)
    losses: Counter[Loss] = field(default_factory=Counter)
    followed: int = 0
    unreadable: int = 0
    refused: int = 0
    old_before: float = 0
    # A file was passed over until it is clear whether it is a copy.
    has_undecided_files: bool = False

    def put(self, cursor: Cursor) -> None:
        self.cursors[cursor.key] = cursor
        self.due.add(cursor.key)

    @contextmanager
    def trying(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.note(path, error)

    def note(self, path: str, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):  # It was rotated since the listing.
            self.problems.setdefault("unreadable", f"cannot read {path!r}: {error.strerror}")
            self.unreadable += 1
