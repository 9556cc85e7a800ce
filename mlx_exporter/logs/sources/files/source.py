"""The loop of a file source. Every system call runs in the source's own thread."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from mlx_exporter.config.logs import FileLog
from mlx_exporter.logs.sources.base import Problem, Save, Sink, Source, readable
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

# A busy log is read this often, however many writes it takes.
_PAUSE_SECONDS = 0.1
# Rescans that changes to folders cause take at most about this share of a core.
_RESCAN_SHARE = 1 / 30
_RESCAN_AT_LEAST_EVERY_SECONDS = 120
STALLED_SECONDS = 10
# If more logs than this change, they are saved at once, so that they do not slow the save of the
# next error.
_MANY_LOGS = 20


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
        self._wanted = tuple(stored(os.path.abspath(pattern)) for pattern in config.paths)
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
        earliest = latest = loop.time()
        while True:
            if loop.time() >= (earliest if self._needs_rescan else latest):
                started = loop.time()
                if await self._is_rescan_needed():
                    await self.rescan()
                pause = max((loop.time() - started) / _RESCAN_SHARE, _PAUSE_SECONDS / 2)
                earliest = loop.time() + min(pause, self._config.poll_interval)
                latest = loop.time() + self._config.poll_interval
            was_busy = self._reader.has_work
            if not await self.take_turn():
                await self._wait(earliest if self._needs_rescan else latest, was_busy)
            if self._watcher.has_changes():
                self._note_changes(*await self._worker.call(self._watcher.changes))

    def close(self) -> None:
        self._claims.update(self.name, {}, (c.stream for c in self._reader.cursors.values()))
        self._worker.submit(self._handles.close_all)
        self._worker.submit(self._watcher.close)
        self._worker.shutdown()

    async def read_only(self, patterns: Iterable[str], seconds: float) -> None:
        """Follow just these globs, and read for a while. For an owner that does not call `run`."""
        self._wanted = tuple(map(stored, patterns))
        if self._wanted or self._reader.cursors:
            await self.rescan()
            deadline = self._clock.monotonic() + seconds
            while await self.take_turn() and self._clock.monotonic() < deadline:
                pass
            self._reader.release_buffer()

    async def take_turn(self) -> bool:
        """Read some of one log. Tells whether more is due."""
        if self._reader.has_work and not await self._reader.take_turn():
            self._needs_rescan = True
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
        for reason, count in (+table.losses).items():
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
        is_new = {restored(p): p not in self._globs.patterns for p in self._wanted}
        history = [p for p in is_new if is_new[p] and self._config.start_at == "end"]
        listing = list_files([p for p in is_new if p not in history], history)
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
            self._globs.old_before,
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
        if history and (table.refused or "unreadable" in listing.problems):
            table.old_before = now
        for key in (*(cursors.keys() - table.cursors.keys()), *table.polled_only):
            watcher.forget(key)
            self._handles.close(key)
        if before.is_first:  # Reading a file sets its watch.
            present = {key for key, cursor in table.cursors.items() if not cursor.missing_since}
            table.due |= present.difference(table.polled_only)
        return table, written, has_changed or has_new_folders or table.has_undecided_files
