"""A few open files. Holding one lets it be read to its end after it is deleted or moved away."""

import os

from mlx_exporter.logs.sources.files.content import OpenFile, key_of
from mlx_exporter.logs.sources.positions import Key
from mlx_exporter.runtime.clock import Clock

MAX_OPEN_FILES = 128
# An open file keeps its disk space and its mount busy.
_IDLE_SECONDS = 120


class Handles:
    """By inode, the longest unused first. Only the source's thread uses them."""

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
        """The state of a file that is open, without counting as a use."""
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
