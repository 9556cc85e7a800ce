"""Recognises a new file that holds bytes which were already read, so that they are read once.

`Successors` handles files whose original has gone: `rsync` and `sed -i` put a copy in its place,
logrotate's `renamecopy` puts one beside it, and compression leaves an archive. `judge_copies`
handles `copytruncate`, where the original stays and is emptied once its copy is complete.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from mlx_exporter.logs.sources.files.content import (
    TAIL_BYTES,
    Archive,
    ArchiveError,
    Content,
    Handles,
    OpenFile,
    signature_of,
)
from mlx_exporter.logs.sources.files.listing import family_of, is_archive, uncompressed
from mlx_exporter.logs.sources.files.table import NewFile, RescanInput
from mlx_exporter.logs.sources.positions import UNREAD, Cursor, Key

# If more than this was read of a file, an archive with the same modification time is assumed to
# hold nothing new, and is not decompressed.
_WORTH_CHECKING_BYTES = 16 * 1024 * 1024


class Undecided(Enum):
    """Why a file gets no cursor in this rescan."""

    UNFINISHED = auto()  # It may be a copy that is still being written.
    DUPLICATE = auto()  # An archive of a file that is still there.


class Succession(NamedTuple):
    cursor: Cursor
    # The cursor that it takes over from, if any.
    original: Cursor | None = None


class Successors:
    """Matches the new files of one rescan with originals. An original has at most one successor."""

    def __init__(
        self, originals: Iterable[Cursor], still_open: Collection[Key], before: RescanInput
    ) -> None:
        self._still_open = still_open
        self._before = before
        self._handles = before.handles
        # The originals that have a successor, each with that file's modification time.
        self._taken: dict[Key, int] = {}
        self._by_name: defaultdict[str, list[Cursor]] = defaultdict(list)
        self._by_family: defaultdict[str, list[Cursor]] = defaultdict(list)
        # Where several originals fit, the one that was read furthest is the surest match.
        for cursor in sorted(originals, key=lambda cursor: -cursor.offset):
            self.add(cursor)
        self._by_head: defaultdict[int, list[Cursor]] = defaultdict(list)
        for cursor in before.cursors.values():
            if cursor.head is not None:
                self._by_head[cursor.head].append(cursor)

    def add(self, original: Cursor) -> None:
        self._by_family[family_of(original.stream)].append(original)
        for name in {original.path, original.stream}:
            self._by_name[name].append(original)

    def of_file(self, file: NewFile) -> Succession | Undecided | None:
        """None if the file continues no original."""
        outcome = None
        beside = self._by_name.get(file.entry.rotated_from or "", ())
        for original in (*self._by_name.get(file.path, ()), *beside):
            is_in_place = original.path == file.path
            if original.key in self._taken or not self._may_follow(file, original):
                continue
            copy = self._handles.get(file.key, file.path)
            if self._continues(copy, file, original):
                return self._succeed(original, file, copy)
            if self._is_start_of(copy, file, original):
                if not is_in_place and file.may_be_unfinished(self._before.now):
                    outcome = Undecided.UNFINISHED
                elif file.status.st_size and original.key in self._still_open:
                    # The original has had more written to it, and is read to its end.
                    return Succession(copy.at_end(file.cursor(original.stream, copy), file.status))
        return outcome

    def of_archive(
        self, file: NewFile, log: Cursor | None, read_until: int
    ) -> Succession | Undecided:
        """`log` is the intact log beside it. An archive older than `read_until` was read."""
        opened = self._handles.get(file.key, file.path)
        archive, mtime = Archive(opened, file.path), file.status.st_mtime_ns
        fresh = file.cursor(file.entry.rotated_from or file.path, opened)
        try:
            head = archive.head()
            for original in self._by_family.get(family_of(fresh.stream), ()):
                if original.head not in (None, head) or original.key in self._taken:
                    continue
                is_done = original.seen == (original.offset, mtime)
                if is_done and original.offset > _WORTH_CHECKING_BYTES:
                    return self._succeed(original, file, opened, is_done=True)
                if not is_archive(original.path) and self._continues(archive, file, original):
                    return self._succeed(original, file, opened)
            start = archive.read(0, TAIL_BYTES)
            # A program that does not append leaves zeros at the start after every truncation.
            is_telling = not start.startswith(b"\0")
            if (
                log
                and is_telling
                and start == self._handles.get(log.key, log.path).read(0, len(start))
            ):
                return Undecided.DUPLICATE
            if is_telling and head is not None:
                read_until = max(read_until, self._last_read(fresh.stream, head, log))
        except ArchiveError:  # If it may hold unread lines, the reader will report the damage.
            if file.may_be_unfinished(self._before.now):
                return Undecided.UNFINISHED
        if mtime < read_until:
            fresh.seen = signature_of(file.status)
        return Succession(fresh)

    def _last_read(self, stream: str, head: int, intact: Cursor | None) -> int:
        """When a log's file with this first line was last read. An older archive is its backup.

        An archive that is later than the file's successor is a later generation. The intact log
        is left out, since its bytes can be compared.
        """
        alike = (c for c in self._by_head.get(head, ()) if c.stream == stream)
        alike = (c for c in alike if not intact or c.key != intact.key)
        return max((min(c.seen[1], self._taken.get(c.key, c.seen[1])) for c in alike), default=0)

    def _may_follow(self, file: NewFile, original: Cursor) -> bool:
        """Whether equal content would mean a copy, and not a log that printed the same again."""
        if original.path != file.path:
            return original.stream == file.entry.rotated_from
        if original.missing_since is not None or file.path in self._before.deleted:
            return False  # A copy takes its original's place in one step.
        if self._before.is_first or file.key == original.key:
            # The replacement was not observed. Take it for a copy if its size differs from what was
            # read, or if it has kept the original's time.
            size, mtime = signature_of(file.status)
            return size != original.offset or mtime == original.seen[1]
        return True

    def _continues(self, copy: Content, file: NewFile, original: Cursor) -> bool:
        if original.key in self._still_open and (status := self._handles.status(original.key)):
            source = self._handles.get(original.key, original.path)
            return status.st_size > 0 and copy.starts_like(source, status.st_size)
        if original.offset:
            return copy.holds(original)
        # With nothing read there is nothing to compare, and nothing to read twice.
        is_later = file.status.st_mtime_ns >= original.age
        return is_later and file.path != original.path and not is_archive(original.path)

    def _is_start_of(self, copy: OpenFile, file: NewFile, original: Cursor) -> bool:
        if original.key in self._still_open and original.key in self._handles:
            source = self._handles.get(original.key, original.path)
            return copy.starts_like(source, file.status.st_size)
        return file.status.st_size < original.offset and copy.head() in (None, original.head)

    def _succeed(
        self, original: Cursor, file: NewFile, opened: OpenFile, *, is_done: bool = False
    ) -> Succession:
        self._taken[original.key] = file.status.st_mtime_ns
        cursor = replace(
            original,
            key=file.key,
            path=file.path,
            generation=opened.generation,
            seen=signature_of(file.status) if is_done else UNREAD,
            missing_since=None,
        )
        return Succession(cursor, original)


# A new file that is this much older than its log is an archive that someone unpacked.
_ARCHIVE_NANOSECONDS = 60 * 10**9


@dataclass(slots=True)
class Copies:
    cursors: list[Cursor] = field(default_factory=list)
    # The copies whose log may still be truncated. They get no cursor yet.
    waiting: list[Key] = field(default_factory=list)
    # A copy or an archive has what was read from the log, so the log is read again from 0.
    holds_log: bool = False


def judge_copies(
    log: Cursor,
    files: list[NewFile],
    handles: Handles,
    *,
    is_truncated: bool,
    is_archived: bool,
    now: float,
) -> Copies:
    """Give cursors to a log's new rotated files, oldest first. Any left out is a separate log.

    `is_archived` says that what was read from the log has already been found in an archive.
    """
    copies = Copies(holds_log=is_archived)
    was_read_past_copy = False
    for file in files:
        size, age = file.status.st_size, file.status.st_mtime_ns
        copy, live = handles.get(file.key, file.path), handles.get(log.key, log.path)
        fresh = replace(file.cursor(log.stream, copy), is_copy=True)
        # A log that was truncated may since have been copied once more, and not truncated again.
        is_last = copies.holds_log and file is files[-1]
        is_pending = is_last and not _was_emptied(live, copy, copy, repeats=copy.head() == log.head)
        if copy.starts_like(live, size) and (is_pending or not is_truncated or not size):
            if file.may_be_unfinished(now):
                copies.waiting.append(file.key)
            elif not file.entry.is_match:  # No truncation followed, so it is a backup.
                copies.cursors.append(copy.at_end(fresh, file.status))
        elif not copies.holds_log and copy.holds(log):
            # The log may seem to hold those bytes too, if it was refilled with the same text.
            copies.holds_log = True
            copies.cursors.append(replace(fresh, offset=log.offset, head=log.head, tail=log.tail))
        elif (
            is_truncated and not copies.holds_log and size < log.offset and copy.head() == log.head
        ):
            # More was written, and read, between the copy and the truncation.
            was_read_past_copy = True
            copies.cursors.append(copy.at_end(fresh, file.status))
        elif is_truncated or copies.holds_log:
            copies.cursors.append(fresh)
        elif not file.entry.is_match and age < log.seen[1] - _ARCHIVE_NANOSECONDS:
            copies.cursors.append(copy.at_end(fresh, file.status))
    copies.holds_log |= was_read_past_copy
    return copies


def shows_truncation(file: NewFile, log: Cursor, handles: Handles) -> bool:
    """Whether a new rotated file has what was read from a log, which has been emptied since."""
    is_from_before = not log.offset and file.status.st_mtime_ns < log.age
    if is_from_before or uncompressed(file.path) == log.path:
        return False
    opened = handles.get(file.key, file.path)
    copy = Archive(opened, file.path) if is_archive(file.path) else opened
    try:
        return copy.holds(log) and _was_emptied(handles.get(log.key, log.path), opened, copy)
    except ArchiveError:
        return False


def _was_emptied(log: OpenFile, copy: OpenFile, content: Content, *, repeats: bool = False) -> bool:
    """Whether a log was truncated since it was copied. `content` is what the copy holds.

    It was if it is shorter than the copy, or has been written to without getting longer. For a log
    that is known to start with the same line after a truncation, any write is taken as the sign.
    """
    size, written_at = signature = signature_of(os.fstat(log.descriptor))
    is_no_longer = bool(size and content.read(size - 1, 1))
    is_shorter = bool(content.read(size, 1))
    # Both files may be growing, so their times are taken after the read.
    is_written = bool(size) and written_at > os.fstat(copy.descriptor).st_mtime_ns
    if signature != signature_of(os.fstat(log.descriptor)):
        return False
    return is_shorter or (is_written and (is_no_longer or repeats))


def rewound(log: Cursor, age: int, *, is_restart: bool = False) -> Cursor:
    return replace(log, age=age, offset=0, head=None, tail=None, seen=UNREAD, is_restart=is_restart)
