"""Works out what `copytruncate` has done: what was read is now in a copy, and the log starts anew.

The copy is complete before the log is truncated, and until then holds nothing new.
"""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from mlx_exporter.logs.sources.files.content import OpenFile, key_of
from mlx_exporter.logs.sources.files.handles import Handles
from mlx_exporter.logs.sources.files.listing import Entry
from mlx_exporter.logs.sources.positions import UNREAD, Cursor, Key

# The step that follows a copy comes once that is synced to disk.
_NEXT_STEP_WITHIN_SECONDS = 5
_SLOWEST_SYNC_BYTES_PER_SECOND = 5e6
# Older than its log by this much, a new file is an archive that someone unpacked.
_ARCHIVE_NANOSECONDS = 60 * 10**9


class NewFile(NamedTuple):
    """A file with no cursor."""

    path: str
    status: os.stat_result
    entry: Entry

    @property
    def key(self) -> Key:
        return key_of(self.status)

    def cursor(self, stream: str, opened: OpenFile | None = None) -> Cursor:
        generation = opened.generation if opened else 0
        return Cursor(self.key, self.path, stream, generation, self.status.st_mtime_ns)

    def may_be_unfinished(self, now: float) -> bool:
        """Whether a rotation that made it as a copy could still be under way."""
        patience = _NEXT_STEP_WITHIN_SECONDS + self.status.st_size / _SLOWEST_SYNC_BYTES_PER_SECOND
        return now - self.status.st_ctime < patience


@dataclass(slots=True)
class Copies:
    cursors: list[Cursor] = field(default_factory=list)
    # Copies whose truncation may still come.
    waiting: list[Key] = field(default_factory=list)
    # One of them has what was read from the log, which therefore starts anew.
    holds_log: bool = False


def judge_copies(
    log: Cursor, files: list[NewFile], handles: Handles, *, is_truncated: bool, now: float
) -> Copies:
    """Judge a log's new rotated files, oldest first. Those left out are logs of their own."""
    copies = Copies()
    was_overtaken = False
    for file in files:
        size, age = file.status.st_size, file.status.st_mtime_ns
        copy, live = handles.get(file.key, file.path), handles.get(log.key, log.path)
        fresh = replace(file.cursor(log.stream, copy), is_copy=True)
        is_refilled = is_truncated or _was_rewritten(os.fstat(live.descriptor), file.status)
        if copy.starts_like(live, size) and (copies.holds_log or not is_refilled or not size):
            if file.may_be_unfinished(now):
                copies.waiting.append(file.key)
            elif not file.entry.is_match:  # A backup.
                copies.cursors.append(copy.at_end(fresh, file.status))
        elif not copies.holds_log and copy.holds(log):
            # Even if the log seems to hold what was read: it was rewritten with the same.
            copies.holds_log = True
            copies.cursors.append(replace(fresh, offset=log.offset, head=log.head, tail=log.tail))
        elif (
            is_truncated and not copies.holds_log and size < log.offset and copy.head() == log.head
        ):
            # More was written, and read, between the copy and the truncation.
            was_overtaken = True
            copies.cursors.append(copy.at_end(fresh, file.status))
        elif is_truncated or copies.holds_log:
            copies.cursors.append(fresh)
        elif not file.entry.is_match and age < log.seen[1] - _ARCHIVE_NANOSECONDS:
            copies.cursors.append(copy.at_end(fresh, file.status))
    copies.holds_log |= was_overtaken
    return copies


def _was_rewritten(log: os.stat_result, copy: os.stat_result) -> bool:
    """Written to since the copy and yet no longer, it was truncated, whatever it now holds."""
    return log.st_size == copy.st_size and log.st_mtime_ns > copy.st_mtime_ns


def rewound(log: Cursor, *, is_restart: bool = False) -> Cursor:
    return replace(log, offset=0, head=None, tail=None, seen=UNREAD, is_restart=is_restart)
