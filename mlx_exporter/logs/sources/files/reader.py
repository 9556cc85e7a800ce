"""Feeds a source's files to its sink, and moves their cursors.

The logs take turns. A turn reads one chunk in the source's thread, and parses it on the event loop
in smaller pieces until `TURN_SECONDS` are over. Turns are measured in time and not in bytes,
because text can be made slow to parse.
"""

import heapq
import itertools
import logging
import mmap
import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple, cast

from aiofiles.threadpool.binary import AsyncFileIO

from mlx_exporter.logs.sources.base import TURN_SECONDS, Save, Source, pause_after
from mlx_exporter.logs.sources.claims import Claims
from mlx_exporter.logs.sources.files.content import (
    TAIL_BYTES,
    Archive,
    ArchiveError,
    Handles,
    OpenFile,
    head_checksum,
    signature_of,
)
from mlx_exporter.logs.sources.files.listing import is_archive
from mlx_exporter.logs.sources.files.watch import Watcher
from mlx_exporter.logs.sources.positions import UNREAD, Cursor, Key, stored
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import Worker

# The largest piece still fits in the CPU's cache. The smallest parses quickly, whatever it holds.
_LARGEST_PIECE_BYTES = 256 * 1024
_SMALLEST_PIECE_BYTES = 2 * 1024
# A large chunk needs fewer calls to the thread, but the part that a turn does not use is read
# again.
_LARGEST_CHUNK_BYTES = 2 * 1024 * 1024
_SMALLEST_CHUNK_BYTES = 256 * 1024
# How much of a file's end the parser gets with each piece, to find the log's last time in.
END_BYTES = 16 * 1024


@dataclass(slots=True)
class Backlog:
    """A log that has something to read."""

    stream: str
    # The time spent on this log. It starts at the time of the log that had the last turn.
    seconds: float
    files: set[Key] = field(default_factory=set)
    piece_bytes: int = 4 * _SMALLEST_PIECE_BYTES
    chunk_bytes: int = _SMALLEST_CHUNK_BYTES

    def size_next_chunk(self, bytes_used: int) -> None:
        self.chunk_bytes = min(max(2 * bytes_used, _SMALLEST_CHUNK_BYTES), _LARGEST_CHUNK_BYTES)

    def charge(self, seconds: float) -> None:
        """Note what a piece took, and size the next so that it fits in a turn."""
        self.seconds += seconds
        size = self.piece_bytes
        if seconds > TURN_SECONDS:
            size //= 4
        elif seconds < TURN_SECONDS / 4:
            size *= 2
        self.piece_bytes = min(max(size, _SMALLEST_PIECE_BYTES), _LARGEST_PIECE_BYTES)


class Turns:
    """The log that has had the least time goes next, so a quiet log never waits behind a flood."""

    def __init__(self) -> None:
        self._backlogs: dict[str, Backlog] = {}
        self._queue: list[tuple[float, int, Backlog]] = []
        self._arrivals = itertools.count()
        self._seconds = 0.0

    def __bool__(self) -> bool:
        return bool(self._queue)

    def add(self, stream: str, file: Key) -> None:
        if stream not in self._backlogs:
            self._backlogs[stream] = Backlog(stream, self._seconds)
            self._enqueue(self._backlogs[stream])
        self._backlogs[stream].files.add(file)

    def begin(self) -> Backlog:
        self._seconds, _, backlog = heapq.heappop(self._queue)
        return backlog

    def end(self, backlog: Backlog) -> None:
        if backlog.files:
            self._enqueue(backlog)
        else:
            del self._backlogs[backlog.stream]

    def _enqueue(self, backlog: Backlog) -> None:
        heapq.heappush(self._queue, (backlog.seconds, next(self._arrivals), backlog))


class Chunk(NamedTuple):
    """`buffer[start:end]` is new. Before it lie the last bytes that were already read."""

    start: int
    end: int
    status: os.stat_result
    # The file's last bytes, if they are new. Of an archive, the last that were unpacked.
    file_end: bytes


class ChunkReader:
    """One buffer for all files of a source, and the state of the one archive that is being read."""

    def __init__(self, worker: Worker, handles: Handles, watcher: Watcher | None) -> None:
        # Anonymous pages, which can be given back while nothing is being read.
        self.buffer = mmap.mmap(-1, _LARGEST_CHUNK_BYTES, mmap.MAP_PRIVATE)
        self._worker = worker
        self._handles = handles
        self._watcher = watcher
        self._archive: tuple[OpenFile, Archive] | None = None

    async def read(self, cursor: Cursor, length: int) -> Chunk | None:
        """None if the file no longer holds the bytes that the cursor has read."""
        raw = _AtCursor(self, cursor, length)
        await AsyncFileIO(cast(BinaryIO, raw), None, self._worker).readinto(self.buffer)
        return raw.chunk

    def release_buffer(self) -> None:
        self.buffer.madvise(mmap.MADV_DONTNEED)
        self._archive = None

    def fill(self, cursor: Cursor, length: int) -> Chunk | None:
        """Open, check and read the file. This blocks, so it runs in the source's thread."""
        file, buffer = self._handles.get(cursor.key, cursor.path), self.buffer
        if cursor.generation not in (0, file.generation):
            return None
        # The read starts before the cursor, and that overlap is checked. Since one read gives both
        # the overlap and the new data, no truncation can come between them.
        passed = min(cursor.offset, TAIL_BYTES)
        if is_archive(cursor.path):
            if not self._archive or self._archive[0] is not file:
                self._archive = file, Archive(file, cursor.path)
            data = self._archive[1].read(cursor.offset - passed, length)
            buffer[: len(data)] = data
            status = os.fstat(file.descriptor)
            return Chunk(min(passed, len(data)), len(data), status, data[passed:][-END_BYTES:])
        # The watch is set before the read, or a write between the two would be missed.
        if self._watcher:
            self._watcher.watch_file(cursor.key, file.descriptor)
        status = os.fstat(file.descriptor)
        # A file of size 0 is not read. It may be in /proc, where reading can consume data.
        start = cursor.offset - passed
        size = status.st_size and os.preadv(file.descriptor, [memoryview(buffer)[:length]], start)
        # What was written since `status` is left for the next read, which knows its time.
        size = min(size, max(status.st_size - start, 0))
        if (
            size >= passed
            and cursor.tail in (None, zlib.crc32(buffer[:passed]))
            and (cursor.head is None or cursor.head == file.head())
        ):
            if size < length:
                return Chunk(passed, size, status, buffer[max(passed, size - END_BYTES) : size])
            file_end = os.pread(file.descriptor, END_BYTES, max(status.st_size - END_BYTES, 0))
            return Chunk(passed, size, status, file_end)
        return None


class _AtCursor:
    """A file object for aiofiles that opens, checks and reads in one call to the thread."""

    def __init__(self, reader: ChunkReader, cursor: Cursor, length: int) -> None:
        self._reader = reader
        self._cursor = cursor
        self._length = length
        self.chunk: Chunk | None = None

    def readinto(self, _buffer: mmap.mmap) -> int:
        self.chunk = self._reader.fill(self._cursor, self._length)
        return self.chunk.end if self.chunk else 0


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
        watcher: Watcher | None,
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

    def release_buffer(self) -> None:
        self._chunks.release_buffer()

    async def take_turn(self) -> bool:
        """Returns False if a file does not match its cursor, so that a rescan is needed."""
        backlog = self._turns.begin()
        try:
            cursors = [self.cursors[key] for key in backlog.files if self._is_due(key, backlog)]
            backlog.files = {cursor.key for cursor in cursors}
            if not cursors:
                return True
            cursor = min(cursors, key=lambda cursor: (cursor.is_live, cursor.age))
            if is_archive(cursor.path):
                # Resuming an archive means decompressing it again, so one that is begun is finished
                # first.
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
            if await self._skip_counted(cursor):
                self.expect([cursor.key])
                return True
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
        except OSError:  # The next rescan reports the problem.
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
        await pause_after(self._clock.monotonic() - started)
        return True

    async def _skip_counted(self, cursor: Cursor) -> bool:
        """Move the cursor past what a removed source counted. Tells whether it moved."""
        left = self._claims.take_left(self._source.name, cursor.key)
        if not left or not await self._worker.call(self._is_ahead, left, cursor):
            return False
        cursor.offset, cursor.seen = left.offset, left.seen
        cursor.head, cursor.tail = left.head, left.tail
        self._sink.moved(stored(cursor.stream), Save.NEXT)
        return True

    def _is_ahead(self, left: Cursor, cursor: Cursor) -> bool:
        """Whether `left` has read more of the text that the file holds now. Blocks."""
        file = self._handles.get(cursor.key, cursor.path)
        status = os.fstat(file.descriptor)
        is_unchanged = left.seen == signature_of(status)
        if is_archive(cursor.path):
            return is_unchanged
        # A file that changed and did not grow was truncated, and got the same text again.
        may_be_same = is_unchanged or status.st_size > left.offset
        return left.offset > cursor.offset and may_be_same and file.is_intact(status, left)

    def _deliver(self, cursor: Cursor, chunk: Chunk, backlog: Backlog, deadline: float) -> bool:
        """Feed as much of a chunk as the turn allows. Tells whether the file's end was reached."""
        buffer, (position, _, status, file_end) = self._chunks.buffer, chunk
        is_full = chunk.end == backlog.chunk_bytes
        # An unfinished line is left in the file for a later read, so it need not be saved.
        end = last_line = max(position, buffer.rfind(b"\n", position, chunk.end) + 1)
        is_long = chunk.end - last_line > _LONG_LINE_BYTES
        # Carriage returns end lines only where no line feed is in sight.
        rest = self._sink.ended(buffer[last_line : chunk.end]) if is_long or not is_full else b""
        end += len(rest)
        is_final = not is_full and end < chunk.end and self._is_finished(cursor, status)
        if is_final or chunk.end - end > _LONG_LINE_BYTES:
            rest, end = rest + buffer[end : chunk.end], chunk.end
        written = min(status.st_mtime, self._clock.time())
        now = self._clock.monotonic()
        while position < end:
            if position < last_line:
                data = _piece(buffer, position, last_line, backlog.piece_bytes)
            elif is_long:
                data = _piece(rest, position - last_line, len(rest), backlog.piece_bytes)
            else:
                data = rest
            self._advance(cursor, position, data, written, file_end)
            position, started, now = position + len(data), now, self._clock.monotonic()
            backlog.charge(now - started)
            if now > deadline and position < end:
                return False
        if is_final and not cursor.is_copy and not cursor.is_muted:
            self._sink.feed(stored(cursor.stream), b"\n", written, cursor.seen[1] / 1e9)
        if not is_full and cursor.seen != signature_of(status):
            cursor.seen = signature_of(status)
            self._sink.moved(stored(cursor.stream), Save.LATER)
        return not is_full

    def _advance(
        self, cursor: Cursor, start: int, data: bytes, written: float, file_end: bytes
    ) -> None:
        """Feed the text of the buffer from `start`, and move the cursor past it."""
        buffer, stream, stop = self._chunks.buffer, stored(cursor.stream), start + len(data)
        if cursor.is_restart:
            cursor.is_restart = False
            self._sink.close(stream)
        cursor.is_muted = not self._claims.take(self._source.name, cursor.stream)
        if not cursor.is_muted:
            self._sink.feed(stream, data, written, cursor.seen[1] / 1e9, cursor.offset, file_end)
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


def _piece(text: bytes | mmap.mmap, start: int, end: int, size: int) -> bytes:
    """Up to `size` bytes of `text[start:end]`, in whole lines if possible."""
    if start + size < end:
        end = text.rfind(b"\n", start, start + size) + 1 or start + size
    return text[start:end]


def _is_unread_archive(cursor: Cursor) -> bool:
    return is_archive(cursor.path) and cursor.seen == UNREAD and cursor.missing_since is None
