"""Which files keep a place when there are too many, and how long a missing one is remembered."""

import os
from collections.abc import Collection
from contextlib import suppress

from mlx_exporter.logs.sources.files.content import key_of
from mlx_exporter.logs.sources.files.names import is_archive
from mlx_exporter.logs.sources.positions import UNREAD, Cursor, Key

# Beyond `max_files`. They keep their cursors, so that a late write is read from the right place.
MAX_RESTING_FILES = 20_000
_IDLE_SECONDS = 600
# A deleted file may only have been renamed during the listing, or be about to get a successor.
_KEEP_DELETED_SECONDS = 600
_KEEP_UNMOUNTED_SECONDS = 7 * 86400


class Room:
    """The places of one survey. A file that is read to its end and idle needs none."""

    def __init__(
        self, cursors: Collection[Cursor], due: Collection[Key], max_files: int, now: float
    ) -> None:
        self._max_files = max_files
        self._idle_before = (now - _IDLE_SECONDS) * 1e9
        idle = (c for c in cursors if c.key not in due and self._is_idle(c))
        # The longest idle last.
        self._idle = sorted(idle, key=lambda cursor: -cursor.seen[1])
        self._total = len(cursors)
        self._active = len(cursors) - len(self._idle)
        self.forgotten: list[Cursor] = []

    def admits(self, mtime_ns: int, *, is_read: bool) -> bool:
        """Take in a new file if there is room, or a file that has been idle for longer."""
        is_active = not is_read or mtime_ns >= self._idle_before
        if is_active and self._active >= self._max_files:
            return False
        if self._total < self._max_files + MAX_RESTING_FILES:
            self._total += 1
        elif self._idle and self._idle[-1].seen[1] < mtime_ns:
            self.forgotten.append(self._idle.pop())
        else:
            return False
        self._active += is_active
        return True

    def _is_idle(self, cursor: Cursor) -> bool:
        is_old = cursor.seen[1] < self._idle_before or is_archive(cursor.path)
        return cursor.seen != UNREAD and is_old


def resting(cursors: Collection[Cursor], due: Collection[Key], max_files: int) -> list[Key]:
    """The files beyond `max_files`, which are only polled: those written longest ago."""
    if len(cursors) <= max_files:
        return []
    newest_first = sorted(cursors, key=lambda cursor: (cursor.key not in due, -cursor.seen[1]))
    return [cursor.key for cursor in newest_first[max_files:]]


def is_deleted(cursor: Cursor) -> bool:
    """Whether a missing file is gone from a file system that is still there."""
    return not _exists(cursor) and _device_of(os.path.dirname(cursor.path)) == cursor.key[0]


def is_expired(cursor: Cursor, now: float, forget_after: float | None) -> bool:
    """By default one that exists is kept: the glob or link that led to it may come back."""
    away = now - (cursor.missing_since or now)
    if forget_after:
        return away > forget_after
    if away > _KEEP_UNMOUNTED_SECONDS:
        return not _exists(cursor)
    return away > _KEEP_DELETED_SECONDS and is_deleted(cursor)


def _exists(cursor: Cursor) -> bool:
    with suppress(OSError):
        return key_of(os.stat(cursor.path)) == cursor.key
    return False


def _device_of(folder: str) -> int | None:
    """That of the nearest folder that exists."""
    while True:
        try:
            return os.stat(folder).st_dev
        except (FileNotFoundError, NotADirectoryError):
            folder = os.path.dirname(folder)
        except OSError:
            return None
