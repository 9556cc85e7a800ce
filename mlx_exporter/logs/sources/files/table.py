"""What a survey starts from, and the table of cursors that it builds."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from mlx_exporter.logs.sources.base import Loss, Problem
from mlx_exporter.logs.sources.files.handles import Handles
from mlx_exporter.logs.sources.files.listing import Lack
from mlx_exporter.logs.sources.positions import Cursor, Key


@dataclass(frozen=True, slots=True)
class Before:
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
class Table:
    """A survey runs in the source's thread while a checkpoint may be saving the cursors.

    So it changes none: it builds this table, in which those that differ are new objects.
    """

    cursors: dict[Key, Cursor] = field(default_factory=dict)
    # The files that may have something to read, and those that have given up their place.
    due: set[Key] = field(default_factory=set)
    resting: list[Key] = field(default_factory=list)
    problems: dict[Problem, str] = field(default_factory=dict)
    lacks: Mapping[str, Lack] = field(default_factory=dict)
    links: Mapping[str, Collection[str]] = field(default_factory=dict)
    losses: Counter[Loss] = field(default_factory=Counter)
    followed: int = 0
    unreadable: int = 0
    refused: int = 0
    old_before: float = 0
    # A file was passed over until it is clear whether it is a copy.
    is_provisional: bool = False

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
