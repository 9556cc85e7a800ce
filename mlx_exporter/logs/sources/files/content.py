"""Opens log files and archives, and recognises their content by a few checksums."""

import fcntl
import io
import os
import zlib
from abc import ABC, abstractmethod

from msgspec.structs import replace

from mlx_exporter.logs.sources.positions import Cursor, Key, Signature
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.compression import BY_SUFFIX

TAIL_BYTES = 1024
_HEAD_BYTES = 256
_FS_IOC_GETVERSION = 0x80087601


class Content(ABC):
    """The bytes of a file, or those inside an archive."""

    @abstractmethod
    def read(self, offset: int, length: int) -> bytes: ...

    def head(self) -> int | None:
        return head_checksum(self.read(0, _HEAD_BYTES))

    def tail(self, offset: int) -> int | None:
        """The checksum of the bytes before an offset; None if there are fewer."""
        length = min(offset, TAIL_BYTES)
        data = self.read(offset - length, length)
        return zlib.crc32(data) if len(data) == length else None

    def holds(self, cursor: Cursor) -> bool:
        """Whether this content has the bytes that the cursor has read."""
        if cursor.head is not None and cursor.head != self.head():
            return False
        tail = self.tail(cursor.offset)
        return tail is not None and cursor.tail in (None, tail)

    def starts_like(self, other: "Content", size: int) -> bool:
        """Whether the first `size` bytes of both are the same."""
        return (size <= TAIL_BYTES or self.head() == other.head()) and (
            self.tail(size) == other.tail(size)
        )


class OpenFile(Content):
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.generation = _generation_of(descriptor)

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self.descriptor, length, offset)

    def is_intact(self, status: os.stat_result, cursor: Cursor) -> bool:
        """Whether this is the cursor's file, with what was read. Its device may have changed."""
        is_same = cursor.key[1] == status.st_ino and cursor.generation in (0, self.generation)
        return is_same and self.holds(cursor)

    def at_end(self, cursor: Cursor, status: os.stat_result) -> Cursor:
        size, seen = status.st_size, signature_of(status)
        return replace(cursor, offset=size, head=self.head(), tail=self.tail(size), seen=seen)


def head_checksum(data: bytes) -> int | None:
    """The checksum of the first line.

    None while that line is unfinished, and could still change.
    """
    line, newline, _ = data[:_HEAD_BYTES].partition(b"\n")
    return zlib.crc32(line) if newline or len(line) == _HEAD_BYTES else None


def key_of(status: os.stat_result) -> Key:
    return status.st_dev, status.st_ino


def signature_of(status: os.stat_result) -> Signature:
    return status.st_size, status.st_mtime_ns


def _generation_of(descriptor: int) -> int:
    try:
        return int.from_bytes(fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8)), "little")
    except OSError:
        return 0


class ArchiveError(Exception):
    """The archive is cut short, damaged, or of a kind that cannot be read."""


class Archive(Content):
    """The content of a compressed file.

    Seeking backwards decompresses from the start, and each read overlaps the one before. So the
    last read is kept.
    """

    def __init__(self, file: OpenFile, path: str) -> None:
        self._raw = _Bytes(file)
        self._suffix = os.path.splitext(path)[1]
        self._stream: io.BufferedIOBase | None = None
        self._start, self._kept = 0, b""

    def read(self, offset: int, length: int) -> bytes:
        try:
            if self._stream is None:
                self._stream = BY_SUFFIX[self._suffix].open(self._raw)
            if self._start <= offset <= self._start + len(self._kept):
                kept = self._kept[offset - self._start :]
            else:
                kept = b""
            self._stream.seek(offset + len(kept))
            self._start, self._kept = offset, kept + self._stream.read(max(length - len(kept), 0))
        except Exception as error:  # Each decompressor has exceptions of its own.
            # The disk failed; the archive may be fine.
            if isinstance(error, OSError) and error.errno:
                raise
            raise ArchiveError(error) from None
        return self._kept[:length]


class _Bytes(io.RawIOBase):
    """A view of a descriptor that others share, with a position of its own."""

    def __init__(self, file: OpenFile) -> None:
        self._file = file
        self._offset = 0

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(self._offset, size)
        self._offset += len(data)
        return data

    def seek(self, offset: int, _whence: int = 0) -> int:
        self._offset = offset
        return offset

    def seekable(self) -> bool:
        return True


MAX_OPEN_FILES = 128
# An open file keeps its disk space and its mount busy.
_IDLE_SECONDS = 120


class Handles:
    """A bounded set of open files, by inode. Only the source's thread uses it.

    A file that is held open can be read to its end after it is deleted or moved away.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._open: dict[Key, tuple[OpenFile, float]] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._open

    def get(self, key: Key, path: str) -> OpenFile:
        """The file with that key. FileNotFoundError if it is neither open nor at the path."""
        if held := self._open.pop(key, None):
            file = held[0]
        else:
            file = _open(key, path)
            if len(self._open) >= MAX_OPEN_FILES:
                self.close(next(iter(self._open)))
        self._open[key] = file, self._clock.monotonic()
        return file

    def status(self, key: Key) -> os.stat_result | None:
        """The status of a file if it is open. Unlike `get`, this does not reset its idle time."""
        try:
            return os.fstat(self._open[key][0].descriptor)
        except (KeyError, OSError):
            return None

    def close(self, key: Key) -> None:
        if held := self._open.pop(key, None):
            os.close(held[0].descriptor)

    def close_idle(self) -> None:
        limit = self._clock.monotonic() - _IDLE_SECONDS
        for key in [key for key, (_, used) in self._open.items() if used < limit]:
            self.close(key)

    def close_all(self) -> None:
        for key in list(self._open):
            self.close(key)


def _open(key: Key, path: str) -> OpenFile:
    # The path was a regular file a moment ago, but its owner may have made it a FIFO or a link.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY)
    try:
        if key_of(os.fstat(descriptor)) != key:
            raise FileNotFoundError(path)
    except OSError:
        os.close(descriptor)
        raise
    return OpenFile(descriptor)
