"""Feeds a source's files to its sink, a turn at a time, and moves their cursors."""

import logging
import os
import zlib
from collections.abc import Iterable

from mlx_exporter.logs.sources.base import TURN_SECONDS, Save, Source, rest_after
from mlx_exporter.logs.sources.files.archives import ArchiveError
from mlx_exporter.logs.sources.files.chunks import Chunk, ChunkReader
from mlx_exporter.logs.sources.files.claims import Claims
from mlx_exporter.logs.sources.files.content import TAIL_BYTES, head_checksum, signature_of
from mlx_exporter.logs.sources.files.handles import Handles
from mlx_exporter.logs.sources.files.names import is_archive, stored
from mlx_exporter.logs.sources.files.turns import Backlog, Turns
from mlx_exporter.logs.sources.files.watch import Watcher
from mlx_exporter.logs.sources.positions import UNREAD, Cursor, Key
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import Worker

log = logging.getLogger(__name__)

_LONG_LINE_BYTES = 64 * 1024
# After this long, the unfinished last line of a rotated file is taken as it is.
_QUIET_SECONDS = 30


class LogReader:
    """Reads each log's files in order, oldest first, and the logs in turns."""

    def __init__(
        self,
        source: Source,
        claims: Claims,
        worker: Worker,
        handles: Handles,
        watcher: Watcher,
        clock: Clock,
    ) -> None:
        self.cursors: dict[Key, Cursor] = {}
        # Files that had something to read, and could not be opened.
        self.unread: set[Key] = set()
        self._source = source
        self._sink = source.sink
        self._claims = claims
        self._worker = worker
        self._handles = handles
        self._clock = clock
        self._chunks = ChunkReader(worker, handles, watcher)
        self._turns = Turns()
        self._archive: Key | None = None

    @property
    def has_work(self) -> bool:
        return bool(self._turns)

    def expect(self, files: Iterable[Key]) -> None:
        """These may have something to read."""
        for key in files:
            if cursor := self.cursors.get(key):
                self._turns.add(cursor.stream, key)

    def rest(self) -> None:
        self._chunks.rest()

    async def take_turn(self) -> bool:
        """False if a file is not as its cursor remembers it, which takes a survey to explain."""
        backlog = self._turns.begin()
        try:
            cursors = [self.cursors[key] for key in backlog.files if self._is_due(key, backlog)]
            backlog.files = {cursor.key for cursor in cursors}
            if not cursors:
                return True
            cursor = min(cursors, key=lambda cursor: (cursor.is_live, cursor.age))
            if is_archive(cursor.path):
                # An archive cannot be taken up again cheaply, so the one that is begun goes first.
                begun = self.cursors.get(self._archive) if self._archive else None
                cursor = begun if begun and _is_unread_archive(begun) else cursor
                self._archive = cursor.key
            backlog.files.discard(cursor.key)
            return await self._read(cursor, backlog)
        finally:
            self._turns.end(backlog)

    def _is_due(self, key: Key, backlog: Backlog) -> bool:
        cursor = self.cursors.get(key)
        if cursor is None or cursor.stream != backlog.stream:
            return False
        return not is_archive(cursor.path) or cursor.seen == UNREAD

    async def _read(self, cursor: Cursor, backlog: Backlog) -> bool:
        started = self._clock.monotonic()
        try:
            chunk = await self._chunks.read(cursor, backlog.chunk_bytes)
        except ArchiveError as error:
            log.warning(
                "log source %s: cannot unpack %r: %s", self._source.name, cursor.path, error
            )
            status = await self._worker.call(self._handles.status, cursor.key)
            cursor.seen = signature_of(status) if status else (0, 1)
            self._sink.moved(stored(cursor.stream), Save.NEXT)
            self._sink.drop("unreadable_archive")
            return True
        except OSError:  # The next survey says what is wrong.
            self._archive = None
            self.unread.add(cursor.key)
            await self._worker.call(self._handles.close, cursor.key)
            return True
        self.unread.discard(cursor.key)
        if chunk is None:
            self._archive = None
            return cursor.missing_since is not None
        backlog.seconds += self._clock.monotonic() - started
        started, offset = self._clock.monotonic(), cursor.offset
        if not self._deliver(cursor, chunk, backlog, started + TURN_SECONDS):
            self._turns.add(cursor.stream, cursor.key)
        backlog.size_next_chunk(cursor.offset - offset)
        await rest_after(self._clock.monotonic() - started)
        return True

    def _deliver(self, cursor: Cursor, chunk: Chunk, backlog: Backlog, deadline: float) -> bool:
        """Feed as much of a chunk as the turn allows. Tells whether the file's end was reached."""
        buffer, (position, _, status) = self._chunks.buffer, chunk
        is_full = chunk.end == backlog.chunk_bytes
        # An unfinished line is left in the file, which remembers it for free.
        end = max(position, buffer.rfind(b"\n", position, chunk.end) + 1)
        is_final = not is_full and end < chunk.end and self._is_finished(cursor, status)
        if is_final or chunk.end - end > _LONG_LINE_BYTES:
            end = chunk.end
        written = min(status.st_mtime, self._clock.time())
        now = self._clock.monotonic()
        while position < end:
            limit = min(position + backlog.piece_bytes, end)
            stop = limit if limit == end else buffer.rfind(b"\n", position, limit) + 1 or limit
            self._advance(cursor, position, stop, written)
            position, started, now = stop, now, self._clock.monotonic()
            backlog.charge(now - started)
            if now > deadline and position < end:
                return False
        if is_final and not cursor.is_copy and not cursor.is_muted:
            self._sink.feed(stored(cursor.stream), b"\n", written, cursor.seen[1] / 1e9)
        if not is_full and cursor.seen != signature_of(status):
            cursor.seen = signature_of(status)
            self._sink.moved(stored(cursor.stream), Save.LATER)
        return not is_full

    def _advance(self, cursor: Cursor, start: int, stop: int, written: float) -> None:
        """Feed part of the buffer, and move the cursor past it."""
        buffer, stream = self._chunks.buffer, stored(cursor.stream)
        data = buffer[start:stop]
        if cursor.is_restart:
            cursor.is_restart = False
            self._sink.close(stream)
        cursor.is_muted = not self._claims.take(self._source.name, cursor.stream)
        if not cursor.is_muted:
            self._sink.feed(stream, data, written, cursor.seen[1] / 1e9, cursor.offset)
        if cursor.head is None and cursor.offset == start:  # The buffer begins where the file does.
            cursor.head = head_checksum(buffer[: min(stop, TAIL_BYTES)])
        cursor.offset += len(data)
        cursor.tail = zlib.crc32(buffer[max(0, stop - TAIL_BYTES) : stop])
        self._source.read_bytes += len(data)
        self._sink.moved(stream, Save.LATER)

    def _is_finished(self, cursor: Cursor, status: os.stat_result) -> bool:
        """Whether nothing more will be written to this file."""
        if cursor.is_copy or not status.st_nlink or is_archive(cursor.path):
            return True
        return not cursor.is_live and self._clock.time() - status.st_mtime > _QUIET_SECONDS


def _is_unread_archive(cursor: Cursor) -> bool:
    return is_archive(cursor.path) and cursor.seen == UNREAD and cursor.missing_since is None
