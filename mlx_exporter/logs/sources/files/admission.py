"""The last step of a rescan: which new files get a cursor, and which missing ones keep theirs."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from mlx_exporter.logs.sources.files.content import key_of, signature_of
from mlx_exporter.logs.sources.files.listing import before_renamecopy, is_archive
from mlx_exporter.logs.sources.files.table import CursorTable, NewFile, RescanInput
from mlx_exporter.logs.sources.positions import UNREAD, Cursor, Key


def admit(
    files: Iterable[NewFile], gone: Mapping[Key, Cursor], before: RescanInput, table: CursorTable
) -> None:
    """Give each new file a cursor, the newest first, as far as the limit on files allows."""
    by_path = {file.path: file for file in files}
    moved = {c.path for key, c in before.cursors.items() if table.cursors.get(key) is not c}
    logs = {*by_path, *(cursor.stream for cursor in before.cursors.values())}
    # If several missing files had one path, the one that went missing last is kept.
    replaced = {
        c.path: c for c in sorted(gone.values(), key=lambda c: c.missing_since or before.now)
    }
    limit = FileLimit(table.cursors.values(), table.due, before.max_files, before.now)
    for file in sorted(by_path.values(), key=lambda file: -file.status.st_mtime_ns):
        path, status, entry = file
        is_history = entry.is_history or status.st_ctime < before.old_before
        if _is_fresh_copy(file, by_path.get(entry.rotated_from or ""), before):
            table.has_undecided_files = True
            continue
        if not limit.admits(status.st_mtime_ns, is_read=is_history):
            table.refused += 1
            continue
        # A name that the glob matches may be a log of its own, such as one rank's.
        is_rotated = not entry.is_match or entry.rotated_from in moved
        cursor = file.cursor((is_rotated and entry.rotated_from) or _stream_of(path, logs))
        if is_archive(path):  # `successors` has taken every archive except those that are history.
            table.cursors[file.key] = replace(cursor, seen=signature_of(status))
            continue
        cursor.offset = status.st_size if is_history else 0
        with table.trying(path):
            opened = before.handles.get(file.key, path)
            cursor.generation = opened.generation
            if is_history:
                cursor = opened.at_end(cursor, status)
            elif (earlier := replaced.get(path)) and path == earlier.stream:
                _mark_restart(cursor, opened.head(), earlier, before, table)
        table.put(cursor)
    for cursor in limit.forgotten:
        del table.cursors[cursor.key]
        table.old_before = max(table.old_before, cursor.seen[1] / 1e9 + 1)
    table.refused += len(limit.forgotten)
    if table.refused:
        table.problems["too_many_files"] = (
            f"more than {before.max_files} files match, and some are not read; "
            "narrow the globs or raise max_files"
        )


def keep_missing(gone: Iterable[Cursor], before: RescanInput, table: CursorTable) -> None:
    """Remember the files that are not there, so that one that returns is not read again."""
    paths = {cursor.path for cursor in table.cursors.values()}
    latest_first = sorted(gone, key=lambda cursor: -(cursor.missing_since or before.now))
    for cursor in latest_first[: before.max_files + MAX_POLLED_FILES]:
        is_reused = cursor.key in table.cursors
        status = None if is_reused else before.handles.status(cursor.key)
        if cursor.missing_since is None:
            may_have_grown = before.is_first and cursor.is_live and cursor.path not in paths
            if not status and (may_have_grown or cursor.key in before.unread):
                table.losses["vanished"] += _is_deleted(cursor)
            cursor = replace(cursor, missing_since=before.now)
            if not (is_reused or before.is_narrowed):
                table.due.add(cursor.key)  # Its link may have gone, and not the file.
        if not is_reused and (status or not _is_expired(cursor, before.now, before.forget_after)):
            table.cursors[cursor.key] = cursor
        if status and status.st_size > cursor.offset and not is_archive(cursor.path):
            table.due.add(cursor.key)  # It is open, so it can be read to its end.


def _stream_of(path: str, logs: Collection[str]) -> str:
    """`app.log.tmp` belongs to `app.log`, even if it was never seen under that name."""
    log = before_renamecopy(path)
    return log if log and log in logs else path


def _mark_restart(
    cursor: Cursor, head: int | None, earlier: Cursor, before: RescanInput, table: CursorTable
) -> None:
    """Mark a log as restarted: another file had this path, and no copy of that file was found."""
    status = None if earlier.key == cursor.key else before.handles.status(earlier.key)
    # The earlier file was only renamed to a path that no glob matches.
    if status and status.st_nlink:
        return
    cursor.is_restart = True
    may_repeat = head is not None and head == earlier.head
    may_have_lost = not status and earlier.missing_since is None
    table.losses["replaced"] += may_repeat or may_have_lost


def _is_fresh_copy(copy: NewFile, log: NewFile | None, before: RescanInput) -> bool:
    """Whether a file may be a half-written copy of a log that is new too.

    Neither has a cursor, so only its later time tells a copy from an older rotated file.
    """
    if log is None or not copy.may_be_unfinished(before.now):
        return False
    if copy.entry.is_history or copy.status.st_mtime_ns <= log.status.st_mtime_ns:
        return False
    try:
        opened = before.handles.get(copy.key, copy.path)
        return opened.starts_like(before.handles.get(log.key, log.path), copy.status.st_size)
    except OSError:
        return False


# How many idle files beyond `max_files` are polled. They keep their cursors, so that a late write
# is read from the right offset.
MAX_POLLED_FILES = 20_000
_IDLE_SECONDS = 600
# A deleted file may only have been renamed during the listing, or be about to get a successor.
_KEEP_DELETED_SECONDS = 600
_KEEP_UNMOUNTED_SECONDS = 7 * 86400


class FileLimit:
    """Applies `max_files` during one rescan. Files that are fully read and idle do not count."""

    def __init__(
        self, cursors: Collection[Cursor], due: Collection[Key], max_files: int, now: float
    ) -> None:
        self._max_files = max_files
        self._idle_before = (now - _IDLE_SECONDS) * 1e9
        idle = (c for c in cursors if c.key not in due and self._is_idle(c))
        # The file that has been idle longest comes last.
        self._idle = sorted(idle, key=lambda cursor: -cursor.seen[1])
        self._total = len(cursors)
        self._active = len(cursors) - len(self._idle)
        self.forgotten: list[Cursor] = []

    def admits(self, mtime_ns: int, *, is_read: bool) -> bool:
        """Whether a new file fits.

        To make it fit, a file that is idle and older may be forgotten.
        """
        is_active = not is_read or mtime_ns >= self._idle_before
        if is_active and self._active >= self._max_files:
            return False
        if self._total < self._max_files + MAX_POLLED_FILES:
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


def polled_only(cursors: Collection[Cursor], due: Collection[Key], max_files: int) -> list[Key]:
    """The files beyond `max_files`, which are only polled: those written longest ago."""
    if len(cursors) <= max_files:
        return []
    newest_first = sorted(cursors, key=lambda cursor: (cursor.key not in due, -cursor.seen[1]))
    return [cursor.key for cursor in newest_first[max_files:]]


def _is_deleted(cursor: Cursor) -> bool:
    """Whether a missing file is gone from a file system that is still there."""
    return not _exists(cursor) and _device_of(os.path.dirname(cursor.path)) == cursor.key[0]


def _is_expired(cursor: Cursor, now: float, forget_after: float | None) -> bool:
    """Whether to forget a missing file's cursor.

    Without `forget_after`, a file that exists is kept: the glob or link to it may come back.
    """
    away = now - (cursor.missing_since or now)
    if forget_after:
        return away > forget_after
    if away > _KEEP_UNMOUNTED_SECONDS:
        return not _exists(cursor)
    return away > _KEEP_DELETED_SECONDS and _is_deleted(cursor)


def _exists(cursor: Cursor) -> bool:
    with suppress(OSError):
        return key_of(os.stat(cursor.path)) == cursor.key
    return False


def _device_of(folder: str) -> int | None:
    """The device number of the folder, or of its nearest ancestor that exists."""
    while True:
        try:
            return os.stat(folder).st_dev
        except (FileNotFoundError, NotADirectoryError):
            folder = os.path.dirname(folder)
        except OSError:
            return None
