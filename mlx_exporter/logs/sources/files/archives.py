"""Reads inside a rotated file that has been compressed."""

import io
import os

from mlx_exporter.logs.sources.files.content import Content, OpenFile
from mlx_exporter.runtime.compression import BY_SUFFIX


class ArchiveError(Exception):
    """It is cut short, damaged, or of a kind that cannot be read."""


class Archive(Content):
    """Going back means starting over, so the last read is kept for the next one to overlap."""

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
        except Exception as error:  # Each module has errors of its own.
            if isinstance(error, OSError) and error.errno:  # The disk's, and not the archive's.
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
