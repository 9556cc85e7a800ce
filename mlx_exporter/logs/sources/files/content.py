"""Tells files apart, and recognises their copies, by a few checksums."""

import fcntl
import os
import zlib
from abc import ABC, abstractmethod

from msgspec.structs import replace

from mlx_exporter.logs.sources.positions import Cursor, Key, Signature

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
        """Whether it has the bytes that the cursor has passed."""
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

    def at_end(self, cursor: Cursor, status: os.stat_result) -> Cursor:
        size, seen = status.st_size, signature_of(status)
        return replace(cursor, offset=size, head=self.head(), tail=self.tail(size), seen=seen)


def head_checksum(data: bytes) -> int | None:
    """None while the first line is unfinished, and could still change."""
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
