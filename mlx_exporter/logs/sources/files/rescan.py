"""Works out what rotation has done to a source's files, and where each is to be read from.

A log is one stream of lines, but rotation renames, copies, truncates, compresses and deletes its
files, perhaps several times while the exporter is down. For each file a cursor remembers the inode,
the offset, and checksums of the first line and of the bytes before the offset. A rescan compares
the cursors with the files on disk.

For example, 4,000 bytes of `app.log` have been read. It grows to 5,000, and `copytruncate` copies
it to `app.log.1` and empties it. The rescan finds that `app.log` no longer has the bytes that were
read, and that the new `app.log.1` does. So the copy is read from 4,000, and then the log from 0.

Each file or cursor is first sorted into one of these states:

    intact     The inode is known and still has the bytes that were read. It keeps its cursor, under
               any name, so a rename needs no more work.
    truncated  The inode is known, but those bytes are gone, or a copy shows that they were written
               a second time. It is read again from 0.
    new        The file has no cursor, or it has taken the inode of a deleted file.
    gone       The cursor's file was not found. The cursor is kept for a while, in case it returns.

Each later step explains some of the new files: a remount changed the device number, or the file is
a copy or an archive of bytes that were read (`successors`). The rest are really new (`admission`).

What must always hold:

- No byte of a log is read twice or skipped. Where the rescan sees that this may have happened, it
  counts a loss. docs/logs.md lists the cases that it cannot see.
- A file that may be a half-written copy gets no cursor until a later rescan can tell.
- A rescan changes no existing cursor, because a checkpoint may be saving it at the same time.
"""

import os
import stat
from collections import defaultdict
from contextlib import suppress

from msgspec.structs import replace

from mlx_exporter.logs.sources.files.admission import admit, keep_missing, polled_only
from mlx_exporter.logs.sources.files.content import key_of
from mlx_exporter.logs.sources.files.listing import (
    ListedFile,
    Listing,
    before_renamecopy,
    family_of,
    is_archive,
    rotated_files,
    uncompressed,
)
from mlx_exporter.logs.sources.files.successors import (
    Succession,
    Successors,
    Undecided,
    judge_copies,
    rewound,
    shows_truncation,
)
from mlx_exporter.logs.sources.files.table import CursorTable, NewFile, RescanInput
from mlx_exporter.logs.sources.positions import UNREAD, Cursor, Key


class Rescan:
    """One comparison of a source's files with its cursors."""

    def __init__(self, before: RescanInput) -> None:
        self._before = before
        self._handles = before.handles
        self._table = CursorTable(old_before=before.old_before)
        self._cursors = self._table.cursors
        self._new: dict[Key, NewFile] = {}
        self._truncated: dict[Key, Cursor] = {}
        # The truncated files whose old content was found in an archive.
        self._archived: set[Key] = set()
        self._gone: dict[Key, Cursor] = {}
        self._followed = {c.stream for c in before.cursors.values() if c.missing_since is None}

    def run(self, listing: Listing) -> CursorTable:
        before, table = self._before, self._table
        table.problems.update(listing.problems)
        table.empty_globs, table.links = listing.empty_globs, listing.links
        for path, entry in listing.files.items():
            try:
                self._look_at(path, entry)
            except OSError as error:
                table.note(path, error)
        self._gone = {key: c for key, c in before.cursors.items() if key not in self._cursors}
        if self._new and self._gone:
            self._adopt_remounted()
        if self._new or self._truncated:
            for cursor in self._truncated.values():
                self._relist(cursor.path)
            self._find_successors()
            self._find_copies()
            admit(self._new.values(), self._gone, before, table)
        logs = [cursor for cursor in self._cursors.values() if not is_archive(cursor.path)]
        table.polled_only = polled_only(logs, table.due, before.max_files)
        table.followed = len(logs) - len(table.polled_only)
        if self._gone:
            keep_missing(self._gone.values(), before, table)
        return table

    def _look_at(self, path: str, entry: ListedFile) -> None:
        status = os.stat(path)
        key = status.st_dev, status.st_ino
        if not stat.S_ISREG(status.st_mode) or key in self._cursors or key in self._new:
            return
        cursor = self._before.cursors.get(key)
        if cursor is None:
            # What lay beside a log before a link led to it was written by earlier runs.
            if (
                status.st_mtime_ns <= entry.linked_at_ns
                and entry.rotated_from not in self._followed
            ):
                entry = entry._replace(is_history=True)
            self._new[key] = NewFile(path, status, entry)
            return
        self._cursors[key] = cursor  # The cursor is kept even if the file cannot be opened now.
        is_in_place = cursor.path == path and cursor.missing_since is None
        if not is_in_place or cursor.seen != (status.st_size, status.st_mtime_ns):
            self._check(cursor, NewFile(path, status, entry))
        elif cursor.offset < status.st_size and path != cursor.stream and not is_archive(path):
            self._table.due.add(key)  # This rotated file's last line may never be finished.

    def _check(self, cursor: Cursor, file: NewFile) -> None:
        """See whether a file that has changed is still the one that a cursor knows."""
        opened = self._handles.get(cursor.key, file.path)
        is_same = cursor.generation in (0, opened.generation)
        if is_archive(cursor.path) or is_archive(file.path):
            is_unchanged = cursor.seen in (UNREAD, (file.status.st_size, file.status.st_mtime_ns))
            is_same &= is_unchanged and is_archive(cursor.path) == is_archive(file.path)
            is_intact = is_same
        else:
            is_intact = is_same and opened.holds(cursor)
        here = replace(cursor, path=file.path, missing_since=None)
        if is_intact:
            self._table.put(cursor if here == cursor else here)
        elif is_same and cursor.path in (file.path, file.entry.rotated_from):
            self._cursors[cursor.key] = here
            self._truncated[cursor.key] = cursor
        else:  # Its inode was given to another file.
            del self._cursors[cursor.key]
            self._new[cursor.key] = file

    def _adopt_remounted(self) -> None:
        """Device numbers can change at a reboot or remount, while inodes and paths stay."""
        by_path = {(key[1], cursor.path): cursor for key, cursor in self._gone.items()}
        by_stream = {(key[1], cursor.stream): cursor for key, cursor in self._gone.items()}
        for key, file in list(self._new.items()):
            cursor = by_path.get((key[1], file.path))
            cursor = cursor or by_stream.get((key[1], file.entry.rotated_from or ""))
            if cursor and cursor.key != key and not file.entry.is_history:
                del self._new[key]
                self._gone.pop(cursor.key, None)
                self._table.put(moved := replace(cursor, key=key))
                with self._table.trying(file.path):
                    self._check(moved, file)
                if key not in self._cursors:
                    self._gone[key] = moved

    def _find_refilled(self, successors: Successors) -> None:
        """Find the logs that seem intact but were truncated, as their new rotated files show.

        Such a log had nothing read of it, or has printed the same again.
        """
        old = self._before.cursors
        stayed = (c for key, c in self._cursors.items() if key in old and old[key].path == c.path)
        logs = {cursor.path: cursor for cursor in stayed if not is_archive(cursor.path)}
        for file in self._new.values():
            log = logs.get(file.entry.rotated_from or "")
            if log and log.key not in self._truncated and not file.entry.is_history:
                with self._table.trying(file.path):
                    if shows_truncation(file, log, self._handles):
                        self._truncated[log.key] = log
                        successors.add(log)

    def _relist(self, path: str) -> None:
        """List a truncated log's rotated files again: its copy may be newer than the listing."""
        with suppress(OSError):
            for copy in rotated_files(path):
                with suppress(OSError):
                    status = os.lstat(copy)
                    if (
                        stat.S_ISREG(status.st_mode)
                        and (key := key_of(status)) not in self._cursors
                    ):
                        listed = self._new.get(key)
                        entry = listed.entry if listed else ListedFile(path, False, False)
                        self._new[key] = NewFile(copy, status, entry)

    def _find_successors(self) -> None:
        before = self._before
        files = sorted(self._new.values(), key=lambda file: file.status.st_mtime_ns)
        still_open = {key for key in self._gone if key in self._handles and key not in self._new}
        originals = [*self._gone.values(), *self._truncated.values()]
        successors = Successors(originals, still_open, before)
        # A file that continues another says nothing about its log, so those are settled first.
        self._judge_archives(successors, is_final=False)
        # The copies of truncated logs are left to `judge_copies`.
        left_out = {cursor.path for cursor in self._truncated.values()}
        logs = {cursor.path: cursor for cursor in self._cursors.values() if cursor.is_live}
        # `renamecopy` copies from `app.log.tmp`, which a glob may match.
        copying = {before_renamecopy(c.path) for c in self._cursors.values() if not c.is_live}
        copying |= {before_renamecopy(file.path) for file in files}
        for file in files:
            log = file.entry.rotated_from
            if is_archive(file.path) or file.entry.is_history or log in left_out:
                continue
            if log and log in copying and file.may_be_unfinished(before.now):
                self._apply(file, Undecided.UNFINISHED)
            elif self._gone:
                try:
                    outcome = successors.of_file(file)
                    # `_is_copy_of` is asked last, since the copy may still be growing.
                    if outcome and not self._is_copy_of(file, logs.get(log or "")):
                        self._apply(file, outcome)
                except OSError as error:
                    self._table.note(file.path, error)
        self._find_refilled(successors)
        self._judge_archives(successors, is_final=True)

    def _is_copy_of(self, file: NewFile, log: Cursor | None) -> bool:
        """A copy of a log that is still there is for `judge_copies`, whatever it resembles."""
        return bool(log and log.offset and self._handles.get(file.key, file.path).holds(log))

    def _judge_archives(self, successors: Successors, *, is_final: bool) -> None:
        """Until it `is_final`, an archive with no original stays among the new files."""
        archives = [file for file in self._new.values() if is_archive(file.path)]
        if not archives:
            return
        archives.sort(key=lambda file: file.status.st_mtime_ns)
        before = self._before
        paths = {c.path: c for c in self._cursors.values()}
        new_paths = {file.path for file in self._new.values()}
        read_until: dict[str, int] = defaultdict(int)
        for cursor in before.cursors.values():
            family = family_of(cursor.stream)
            # A live log's last change says nothing: it may be the truncation after an unread copy.
            until = cursor.age if cursor.is_live else cursor.seen[1]
            read_until[family] = max(read_until[family], until)
        latest = max((cursor.seen[1] for cursor in before.cursors.values()), default=0)
        for file in archives:
            log_path, unpacked = file.entry.rotated_from or "", uncompressed(file.path)
            if unpacked in paths or unpacked in new_paths:
                self._apply(file, Undecided.DUPLICATE)
            elif not (file.entry.is_history or file.status.st_ctime < before.old_before):
                log = paths.get(log_path)
                intact = log if log and log.key not in self._truncated else None
                # A log that is new has all its rotated files read.
                until = read_until.get(family_of(log_path), 0 if log_path in new_paths else latest)
                try:
                    outcome = successors.of_archive(file, intact, until)
                except OSError as error:
                    self._table.note(file.path, error)
                    outcome = Undecided.DUPLICATE
                if not (is_final or (isinstance(outcome, Succession) and outcome.original)):
                    continue
                # A log that kept its inode was copied.
                stayed = log and log.key in before.cursors and log.path == log.stream
                if isinstance(outcome, Succession) and stayed:
                    original = outcome.original
                    outcome.cursor.is_copy |= original is None or original.key not in self._gone
                self._apply(file, outcome)

    def _apply(self, file: NewFile, outcome: Succession | Undecided | None) -> None:
        if outcome is None:
            return
        del self._new[file.key]
        if isinstance(outcome, Undecided):
            self._table.has_undecided_files |= outcome is Undecided.UNFINISHED
            return
        self._table.put(outcome.cursor)
        original = outcome.original
        if original and not self._gone.pop(original.key, None):
            self._archived.add(original.key)
            self._cursors[original.key] = rewound(
                self._cursors[original.key], file.status.st_mtime_ns
            )

    def _find_copies(self) -> None:
        """A file that was not renamed can only have got new rotated files by being copied."""
        old = self._before.cursors
        copies = defaultdict(list)
        for file in sorted(self._new.values(), key=lambda file: file.status.st_mtime_ns):
            if file.entry.rotated_from and not (file.entry.is_history or is_archive(file.path)):
                copies[file.entry.rotated_from].append(file)
        for key, cursor in list(self._cursors.items()):
            stayed = key not in old or old[key].path == cursor.path
            if key in self._truncated or (stayed and cursor.path in copies):
                own = copies[self._truncated.get(key, cursor).path]
                try:
                    self._judge_copies(cursor, own)
                except OSError as error:  # Leave the log as it was, for the next rescan.
                    self._table.note(cursor.path, error)
                    self._table.due.discard(key)
                    if key not in self._archived:
                        self._cursors[key] = old.get(key, cursor)
                    for file in own:
                        self._new.pop(file.key, None)

    def _judge_copies(self, log: Cursor, files: list[NewFile]) -> None:
        is_truncated, is_archived = log.key in self._truncated, log.key in self._archived
        copies = judge_copies(
            # An archive has rewound the log. Its copies are compared with what had been read.
            replace(self._truncated[log.key], path=log.path) if is_archived else log,
            files,
            self._handles,
            is_truncated=is_truncated,
            is_archived=is_archived,
            now=self._before.now,
        )
        for key in copies.waiting:
            self._new.pop(key, None)
            self._table.has_undecided_files = True
        for cursor in copies.cursors:
            self._new.pop(cursor.key, None)
            self._table.put(cursor)
        if is_truncated or copies.holds_log:
            written = os.fstat(self._handles.get(log.key, log.path).descriptor).st_mtime_ns
            self._table.put(rewound(log, written, is_restart=not copies.holds_log))
            self._table.losses["replaced"] += not copies.holds_log
