"""The loop of a file source. Every system call runs in the source's own thread."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from mlx_exporter.config.logs import FileLog
from mlx_exporter.logs.sources.base import TURN_SECONDS, Problem, Save, Sink, Source, readable
from mlx_exporter.logs.sources.claims import Claims
from mlx_exporter.logs.sources.files.content import Handles
from mlx_exporter.logs.sources.files.listing import NoFileReason, list_files
from mlx_exporter.logs.sources.files.reader import LogReader
from mlx_exporter.logs.sources.files.rescan import Rescan
from mlx_exporter.logs.sources.files.table import CursorTable, RescanInput
from mlx_exporter.logs.sources.files.watch import ChangeCheck, Watcher
from mlx_exporter.logs.sources.positions import (
    GLOBS,
    Cursor,
    FilesPosition,
    GlobsPosition,
    Key,
    Position,
    restored,
    stored,
)
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import Worker

# The pause after catching up, so that a busy log is read in batches and not at every write.
_PAUSE_SECONDS = 0.1
# Rescans that changes to folders cause take at most about this share of a core.
_RESCAN_SHARE = 1 / 30
_RESCAN_AT_LEAST_EVERY_SECONDS = 120
STALLED_SECONDS = 10
# When a rescan changes the files of more logs than this, their positions are saved immediately.
# Left for the next save, they would delay the error that triggers it.
_MANY_LOGS = 20


def globs_of(config: FileLog) -> tuple[str, ...]:
    """A source's globs, as its positions store them."""
    return tuple(stored(os.path.abspath(pattern)) for pattern in config.paths)


class FileSource(Source):
    """Alternates between rescans, which replace the table of cursors, and turns of reading.

    Only one of the two runs at a time, so neither sees the other's work half done.
    """

    def __init__(
        self,
        config: FileLog,
        sink: Sink,
        saved: Mapping[str, Position],
        claims: Claims,
        clock: Clock,
    ) -> None:
        super().__init__(config.name, sink)
        self._config = config
        self._claims = claims
        self._clock = clock
        self._wanted = globs_of(config)
        globs = saved.get(GLOBS)
        self._globs = globs if isinstance(globs, GlobsPosition) else GlobsPosition()
        self._worker = Worker(f"logs-{config.name}")
        self._handles = Handles(clock)
        self._watcher = Watcher()
        self._change_check = ChangeCheck(self._handles)
        self._reader = LogReader(self, claims, self._worker, self._handles, self._watcher, clock)
        for position in saved.values():
            for cursor in position.cursors if isinstance(position, FilesPosition) else ():
                cursor = replace(cursor, path=restored(cursor.path), stream=restored(cursor.stream))
                self._reader.cursors[cursor.key] = cursor
                # Claim the logs that this source counted before the restart. Otherwise another
                # source whose globs match them could take them, and count their errors again.
                if not cursor.is_muted and cursor.missing_since is None:
                    claims.take(self.name, cursor.stream)
        self._needs_rescan = True
        self._rescanned_at: float | None = None
        self._refused = 0
        self.files = 0
        # Each configured path in turn, and why it gives no file, if it gives none.
        self.paths: list[tuple[str, NoFileReason | None]] = []

    def positions(self, streams: Collection[str] | None = None) -> dict[str, Position]:
        by_stream = defaultdict(list)
        for cursor in self._reader.cursors.values():
            stream = stored(cursor.stream)
            if streams is None or stream in streams:
                by_stream[stream].append(replace(cursor, path=stored(cursor.path), stream=stream))
        files = {stream: FilesPosition(tuple(cursors)) for stream, cursors in by_stream.items()}
        return {GLOBS: self._globs, **files}

    @property
    def is_ready(self) -> bool:
        """A stalled source counts as ready, or one hung mount would keep the exporter unready."""
        return super().is_ready or self._is_stalled

    @property
    def is_up(self) -> bool:
        return super().is_up and not self._is_stalled

    @property
    def problems(self) -> frozenset[Problem]:
        return super().problems | {"stalled"} if self._is_stalled else super().problems

    @property
    def _is_stalled(self) -> bool:
        return self._worker.busy_seconds > STALLED_SECONDS

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        # A rescan that was asked for waits until the first of these times, which limits its cost.
        # At the second, the files are checked for changes even if nothing has asked.
        rescan_allowed_at = poll_at = events_at = loop.time()
        while True:
            if loop.time() >= (rescan_allowed_at if self._needs_rescan else poll_at):
                started = loop.time()
                if await self._is_rescan_needed():
                    await self.rescan()
                pause = max((loop.time() - started) / _RESCAN_SHARE, _PAUSE_SECONDS / 2)
                rescan_allowed_at = loop.time() + min(pause, self._config.poll_interval)
                poll_at = loop.time() + self._config.poll_interval
            was_busy = self._reader.has_work
            if not await self.read_some():
                await self._wait(rescan_allowed_at if self._needs_rescan else poll_at, was_busy)
            # Past the limit on watches, every read drops a watch, and that is an event too. So
            # between short turns the events are left to gather.
            is_due = not self._reader.has_work or loop.time() >= events_at
            if is_due and self._watcher.has_changes():
                self._note_changes(*await self._worker.call(self._watcher.changes))
                events_at = loop.time() + TURN_SECONDS

    def close(self) -> None:
        self._claims.update(self.name, {}, (c.stream for c in self._reader.cursors.values()))
        self._worker.submit(self._handles.close_all)
        self._worker.submit(self._watcher.close)
        self._worker.shutdown()

    async def read_for_a_while(self, patterns: Iterable[str], seconds: float) -> None:
        """Follow just these globs, and read for up to `seconds`. Use it in place of `run`."""
        self._wanted = tuple(map(stored, patterns))
        if self._wanted or self._reader.cursors:
            await self.rescan()
            deadline = self._clock.monotonic() + seconds
            while await self.read_some() and self._clock.monotonic() < deadline:
                pass
            self._reader.release_buffer()

    async def read_some(self) -> bool:
        """Read some of one log. Returns whether any log has more to read."""
        if self._reader.has_work:
            file_matched_cursor = await self._reader.take_turn()
            self._needs_rescan |= not file_matched_cursor
        return self._reader.has_work

    async def rescan(self) -> None:
        """Look at every file, and work out what rotation has done."""
        table, written, self._needs_rescan = await self._worker.call(self._rescan)
        old, self._reader.cursors = self._reader.cursors, table.cursors
        self._rescanned_at = self._clock.monotonic()
        self._reader.unread &= table.cursors.keys()
        self._reader.expect(table.due | written)
        self._note_moves(old, table.cursors)
        self.sink.linked(table.links)
        self.files = table.followed
        self.paths = [(path, table.empty_globs.get(path)) for path in map(restored, self._wanted)]
        table.losses["too_many_files"] = table.refused - self._refused
        self._refused = table.refused
        for reason, count in table.losses.items():
            if count > 0:
                self.sink.drop(reason, count)
        if (globs := GlobsPosition(self._wanted, table.old_before)) != self._globs:
            self._globs = globs
            self.sink.moved(GLOBS, Save.NOW)
        is_reading = table.followed > table.unreadable
        if is_reading:  # Several globs need not all match.
            table.problems.pop("no_match", None)
        self._report(table.problems, is_reading=is_reading)

    def _note_changes(self, written: set[Key], has_folder_changed: bool) -> None:
        self._reader.expect(written)
        self._needs_rescan |= has_folder_changed

    def _note_moves(self, old: dict[Key, Cursor], new: dict[Key, Cursor]) -> None:
        """Tell the sink which logs' files have changed, and which logs have ended."""
        added = [cursor for key, cursor in new.items() if old.get(key) is not cursor]
        changed = {cursor.stream for key, cursor in old.items() if new.get(key) is not cursor}
        changed.update(cursor.stream for cursor in added)
        for stream in changed:
            self.sink.moved(stored(stream), Save.NOW if len(changed) > _MANY_LOGS else Save.NEXT)
        for cursor in added:
            if cursor.key not in old and self._claims.is_counted_elsewhere(self.name, cursor):
                self.sink.drop("shared_file")
        left = [cursor for cursor in new.values() if cursor.stream in changed]
        for stream in changed - {cursor.stream for cursor in left}:
            self.sink.close(stored(stream))
        present = {cursor.stream for cursor in left if cursor.missing_since is None}
        self._claims.update(self.name, new, changed - present)

    async def _is_rescan_needed(self) -> bool:
        if self._needs_rescan or self._rescanned_at is None or self._problems.keys() - {"no_match"}:
            return True
        if self._clock.monotonic() - self._rescanned_at > _RESCAN_AT_LEAST_EVERY_SECONDS:
            return True
        cursors = self._reader.cursors.values()
        return not await self._worker.call(self._change_check.is_unchanged, cursors)

    async def _wait(self, deadline: float, was_busy: bool) -> None:
        if was_busy:
            self._reader.release_buffer()
            await asyncio.sleep(_PAUSE_SECONDS)
        descriptor = self._watcher.descriptor
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await (asyncio.Future() if descriptor is None else readable(descriptor))

    def _rescan(self) -> tuple[CursorTable, set[Key], bool]:
        """The new table, the files written to, and whether another rescan should follow soon."""
        now, cursors, watcher = self._clock.time(), self._reader.cursors, self._watcher
        is_new = {restored(glob): glob not in self._globs.patterns for glob in self._wanted}
        # What the files of a newly configured glob already hold is skipped, unless asked for.
        from_end = [glob for glob in is_new if is_new[glob] and self._config.start_at == "end"]
        listing = list_files([glob for glob in is_new if glob not in from_end], history=from_end)
        written, has_changed = watcher.changes()
        has_new_folders = watcher.watch_folders(listing.folders)
        self._change_check.remember(listing.folders)
        self._handles.close_idle()
        before = RescanInput(
            cursors,
            self._handles,
            now,
            self._config.max_files,
            self._config.forget_after,
            old_before=self._globs.old_before,
            is_first=self._rescanned_at is None,
            is_narrowed=not set(self._globs.patterns) <= set(self._wanted),
            deleted=watcher.deleted,
            unread=self._reader.unread,
        )
        table = Rescan(before).run(listing)
        # Keep the deletions that this rescan did not see, since its listing may have been made
        # before them.
        if watcher.deleted:
            unchanged = (c for key, c in table.cursors.items() if cursors.get(key) is c)
            watcher.deleted &= {cursor.path for cursor in unchanged if not cursor.missing_since}
        # Some files that should be read from their end got no cursor. When one is found later, it
        # is still read from its end if it was last changed before `old_before`.
        if from_end and (table.refused or "unreadable" in listing.problems):
            table.old_before = now
        for key in (*(cursors.keys() - table.cursors.keys()), *table.polled_only):
            watcher.forget(key)
            self._handles.close(key)
        if before.is_first:  # Reading a file sets its watch.
            present = {key for key, cursor in table.cursors.items() if not cursor.missing_since}
            table.due |= present.difference(table.polled_only)
        return table, written, has_changed or has_new_folders or table.has_undecided_files
