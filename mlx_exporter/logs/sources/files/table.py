"""What a survey starts from, and the table of cursors that it builds."""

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

# The step that follows a copy comes once that is synced to disk.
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
    """All that was known before a survey."""

    cursors: Mapping[Key, Cursor]
    handles: Handles
    now: float
    max_files: int
    # When a file that the globs no longer reach is forgotten, even if it exists.
    forget_after: float | None
    # Files last changed before this are history.
    old_before: float
    # Nobody was watching until now.
    is_first: bool
    # A glob was taken out, so what no longer matches is not wanted.
    is_narrowed: bool
    # Paths that were seen to be deleted, and files that were written to but could not be read.
    deleted: Collection[str]
    unread: Collection[Key]


@dataclass(slots=True)
class CursorTable:
    """A survey runs in the source's thread while a checkpoint may be saving the cursors.

    So it changes none: it builds this table, in which those that differ are new objects.
    """

    cursors: dict[Key, Cursor] = field(default_factory=dict)
    # The files that may have something to read, and those that have given up their place.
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
