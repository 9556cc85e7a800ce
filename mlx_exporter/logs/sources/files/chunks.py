"""Reads a file in large chunks, off the event loop, and checks that it is still the same file."""

import mmap
import os
import zlib
from typing import BinaryIO, NamedTuple, cast

from aiofiles.threadpool.binary import AsyncFileIO

from mlx_exporter.logs.sources.files.archives import Archive
from mlx_exporter.logs.sources.files.content import TAIL_BYTES, OpenFile
from mlx_exporter.logs.sources.files.handles import Handles
from mlx_exporter.logs.sources.files.names import is_archive
from mlx_exporter.logs.sources.files.turns import LARGEST_CHUNK_BYTES
from mlx_exporter.logs.sources.files.watch import Watcher
from mlx_exporter.logs.sources.positions import Cursor
from mlx_exporter.runtime.worker import Worker


class Chunk(NamedTuple):
    """`buffer[start:end]` is new. Before it lie the bytes that the cursor has just passed."""

    start: int
    end: int
    status: os.stat_result


class ChunkReader:
    """One buffer for all files of a source, and the state of the one archive that is being read."""

    def __init__(self, worker: Worker, handles: Handles, watcher: Watcher) -> None:
        # Anonymous pages, which can be given back while nothing is being read.
        self.buffer = mmap.mmap(-1, LARGEST_CHUNK_BYTES, mmap.MAP_PRIVATE)
        self._worker = worker
        self._handles = handles
        self._watcher = watcher
        self._archive: tuple[OpenFile, Archive] | None = None

    async def read(self, cursor: Cursor, length: int) -> Chunk | None:
        """None if the file no longer holds what the cursor has passed."""
        raw = _AtCursor(self, cursor, length)
        await AsyncFileIO(cast(BinaryIO, raw), None, self._worker).readinto(self.buffer)
        return raw.chunk

    def rest(self) -> None:
        self.buffer.madvise(mmap.MADV_DONTNEED)
        self._archive = None

    def fill(self, cursor: Cursor, length: int) -> Chunk | None:
        """Blocks."""
        file, buffer = self._handles.get(cursor.key, cursor.path), self.buffer
        if cursor.generation not in (0, file.generation):
            return None
        # From before the cursor: no truncation can come between this check and this data.
        passed = min(cursor.offset, TAIL_BYTES)
        if is_archive(cursor.path):
            if not self._archive or self._archive[0] is not file:
                self._archive = file, Archive(file, cursor.path)
            data = self._archive[1].read(cursor.offset - passed, length)
            buffer[: len(data)] = data
            return Chunk(min(passed, len(data)), len(data), os.fstat(file.descriptor))
        self._watcher.watch_file(cursor.key, file.descriptor)  # First, or a write could slip by.
        status = os.fstat(file.descriptor)
        # A file of /proc has size 0, and reading it might take something away.
        start = cursor.offset - passed
        size = status.st_size and os.preadv(file.descriptor, [memoryview(buffer)[:length]], start)
        # What was written since `status` is left for the next read, which knows its time.
        size = min(size, max(status.st_size - start, 0))
        if (
            size >= passed
            and cursor.tail in (None, zlib.crc32(buffer[:passed]))
            and (cursor.head is None or cursor.head == file.head())
        ):
            return Chunk(passed, size, status)
        return None


class _AtCursor:
    """A file whose read also opens and checks it, so that all three take one hop."""

    def __init__(self, reader: ChunkReader, cursor: Cursor, length: int) -> None:
        self._reader = reader
        self._cursor = cursor
        self._length = length
        self.chunk: Chunk | None = None

    def readinto(self, _buffer: mmap.mmap) -> int:
        self.chunk = self._reader.fill(self._cursor, self._length)
        return self.chunk.end if self.chunk else 0
