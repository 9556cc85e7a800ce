"""The end of a survey: cursors for the files that are really new, and for those that have gone."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from mlx_exporter.logs.sources.files import room
from mlx_exporter.logs.sources.files.content import signature_of
from mlx_exporter.logs.sources.files.copies import NewFile
from mlx_exporter.logs.sources.files.names import is_archive
from mlx_exporter.logs.sources.files.table import Before, Table
from mlx_exporter.logs.sources.positions import Cursor, Key


def admit(
    files: Iterable[NewFile], gone: Mapping[Key, Cursor], before: Before, table: Table
) -> None:
    """Give each file a cursor as far as there is room, the newest first."""
    by_path = {file.path: file for file in files}
    moved = {c.path for key, c in before.cursors.items() if table.cursors.get(key) is not c}
    # The latest at each path wins.
    replaced = {
        c.path: c for c in sorted(gone.values(), key=lambda c: c.missing_since or before.now)
    }
    places = room.Room(table.cursors.values(), table.due, before.max_files, before.now)
    for file in sorted(by_path.values(), key=lambda file: -file.status.st_mtime_ns):
        path, status, entry = file
        is_history = entry.is_history or status.st_ctime < before.old_before
        if _is_fresh_copy(file, by_path.get(entry.rotated_from or ""), before):
            table.is_provisional = True
            continue
        if not places.admits(status.st_mtime_ns, is_read=is_history):
            table.refused += 1
            continue
        # A name that the glob matches may be a log of its own, such as one rank's.
        is_rotated = not entry.is_match or entry.rotated_from in moved
        cursor = file.cursor((is_rotated and entry.rotated_from) or path)
        if is_archive(path):  # Only history gets here.
            table.cursors[file.key] = replace(cursor, seen=signature_of(status))
            continue
        cursor.offset = status.st_size if is_history else 0
        with table.trying(path):
            opened = before.handles.get(file.key, path)
            cursor.generation = opened.generation
            if is_history:
                cursor = opened.at_end(cursor, status)
            elif (earlier := replaced.get(path)) and path == earlier.stream:
                _begin_anew(cursor, opened.head(), earlier, before, table)
        table.put(cursor)
    for cursor in places.forgotten:
        del table.cursors[cursor.key]
        table.old_before = max(table.old_before, cursor.seen[1] / 1e9 + 1)
    table.refused += len(places.forgotten)
    if table.refused:
        table.problems["too_many_files"] = (
            f"more than {before.max_files} files match, and some are not read; "
            "narrow the globs or raise max_files"
        )


def keep_missing(gone: Iterable[Cursor], before: Before, table: Table) -> None:
    """Remember the files that are not there, so that one that returns is not read again."""
    paths = {cursor.path for cursor in table.cursors.values()}
    latest_first = sorted(gone, key=lambda cursor: -(cursor.missing_since or before.now))
    for cursor in latest_first[: before.max_files + room.MAX_RESTING_FILES]:
        is_reused = cursor.key in table.cursors
        status = None if is_reused else before.handles.status(cursor.key)
        if cursor.missing_since is None:
            may_have_grown = before.is_first and cursor.is_live and cursor.path not in paths
            if not status and (may_have_grown or cursor.key in before.unread):
                table.losses["vanished"] += room.is_deleted(cursor)
            cursor = replace(cursor, missing_since=before.now)
            if not (is_reused or before.is_narrowed):
                table.due.add(cursor.key)  # Its link may have gone, and not the file.
        if not is_reused and (
            status or not room.is_expired(cursor, before.now, before.forget_after)
        ):
            table.cursors[cursor.key] = cursor
        if status and status.st_size > cursor.offset and not is_archive(cursor.path):
            table.due.add(cursor.key)  # It is open, so it can be read to its end.


def _begin_anew(
    cursor: Cursor, head: int | None, earlier: Cursor, before: Before, table: Table
) -> None:
    """Another file had this path, and no successor of it was found."""
    status = None if earlier.key == cursor.key else before.handles.status(earlier.key)
    if status and status.st_nlink:  # It was rotated out of the globs' sight.
        return
    cursor.is_restart = True
    may_repeat = head is not None and head == earlier.head
    may_have_lost = not status and earlier.missing_since is None
    table.losses["replaced"] += may_repeat or may_have_lost


def _is_fresh_copy(copy: NewFile, log: NewFile | None, before: Before) -> bool:
    """Beside a log that is new too, only its time tells a copy from an earlier generation."""
    if log is None or not copy.may_be_unfinished(before.now):
        return False
    if copy.entry.is_history or copy.status.st_mtime_ns <= log.status.st_mtime_ns:
        return False
    try:
        opened = before.handles.get(copy.key, copy.path)
        return opened.starts_like(before.handles.get(log.key, log.path), copy.status.st_size)
    except OSError:
        return False
