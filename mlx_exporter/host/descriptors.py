"""Counter files kept open between scrapes: `pread` costs a fifth of opening a file anew."""

import errno
import os
import resource
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from mlx_exporter.host.values import parse_counter

_COUNTER_BYTES = 64
# A folder is listed again after this time, because sysfs does not always update its mtime.
_LISTING_SECONDS = 60

# Enough for about 40 mlx5 ports. Each open sysfs file pins 4.4 KiB of kernel memory.
_MOST_DESCRIPTORS = 2048

# A read gives EINVAL when its firmware query fails. On some PCI functions every query fails and
# writes to the kernel log. So a file that gives EINVAL is read less and less often.
_FIRST_BACKOFF_SECONDS = 60
_LONGEST_BACKOFF_SECONDS = 6 * 3600


class DescriptorBudget:
    """How many counter files may stay open, over all devices.

    The first files to be read stay open, and none is evicted. Every scrape reads every file once,
    so a least-recently-used cache would never have a hit.
    """

    def __init__(self, size: int | None = None) -> None:
        if size is None:
            # Followed logs and clients need descriptors more than counters do.
            size = min(_MOST_DESCRIPTORS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)
        self._free = size
        self._lock = threading.Lock()

    @property
    def has_room(self) -> bool:
        return self._free > 0

    def take(self) -> bool:
        with self._lock:
            granted = self._free > 0
            self._free -= granted
        return granted

    def give_back(self) -> None:
        with self._lock:
            self._free += 1


class _Kept(NamedTuple):
    descriptor: int
    inode: int


class OpenFolder:
    """Reads the counter files of one folder at each scrape. One thread at a time may use it."""

    def __init__(
        self, path: str, budget: DescriptorBudget, *, first: str, reads: Callable[[str], bool]
    ) -> None:
        self._path = path
        self._budget = budget
        self._first = first
        self._reads = reads
        self._kept: dict[str, _Kept] = {}
        self._names: list[str] = []
        self._listed: tuple[int, int] | None = None
        self._listing_expires = 0.0
        # For each failing file: when to try again, and how long that wait is.
        self._backoff: dict[str, tuple[float, float]] = {}

    def read(self) -> dict[str, int]:
        """The value of every file that can be read now."""
        now = time.monotonic()
        self._list(now)
        names = self._names
        if self._backoff:
            names = [name for name in names if self._backoff.get(name, (now,))[0] <= now]
        if len(self._kept) == len(self._names):
            return self._read_files(None, names, now)
        try:
            folder = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            return {}
        try:
            return self._read_files(folder, names, now)
        finally:
            os.close(folder)

    def _read_files(self, folder: int | None, names: list[str], now: float) -> dict[str, int]:
        values = {}
        for name in names:
            try:
                if kept := self._kept.get(name):
                    content = os.pread(kept.descriptor, _COUNTER_BYTES, 0)
                else:
                    content = self._open_and_read(folder, name)
            except OSError as error:
                self._note_failure(name, error, now)
                continue
            if (value := parse_counter(content)) is not None:
                values[name] = value
        self._backoff = {name: wait for name, wait in self._backoff.items() if name not in values}
        return values

    def close(self) -> None:
        for name in list(self._kept):
            self._release(name)

    def _note_failure(self, name: str, error: OSError, now: float) -> None:
        if name in self._kept:
            self._release(name)
        if error.errno == errno.EINVAL:
            last = self._backoff.get(name)
            wait = min(4 * last[1], _LONGEST_BACKOFF_SECONDS) if last else _FIRST_BACKOFF_SECONDS
            self._backoff[name] = now + wait, wait

    def _list(self, now: float) -> None:
        try:
            status = os.stat(self._path)
            if (status.st_ino, status.st_mtime_ns) == self._listed and now < self._listing_expires:
                return
            with os.scandir(self._path) as entries:
                inodes = {entry.name: entry.inode() for entry in entries if self._reads(entry.name)}
            # A second change within the same clock tick would leave the mtime as it is, so a very
            # recent mtime is not trusted.
            is_settled = time.time() - status.st_mtime > 1
            self._listed = (status.st_ino, status.st_mtime_ns) if is_settled else None
            self._listing_expires = now + _LISTING_SECONDS
        except OSError:
            inodes, self._listed = {}, None
        self._names = sorted(inodes, key=lambda name: name != self._first)
        # The listing carries inode numbers, so a replaced file is noticed without a `stat`.
        for name in [name for name, kept in self._kept.items() if inodes.get(name) != kept.inode]:
            self._release(name)

    def _open_and_read(self, folder: int | None, name: str) -> bytes:
        descriptor = os.open(name, os.O_RDONLY, dir_fd=folder)
        try:
            content = os.pread(descriptor, _COUNTER_BYTES, 0)
            if self._budget.has_room:
                # The listing's inode may be that of a link, or of a file since replaced.
                kept = _Kept(descriptor, os.fstat(descriptor).st_ino)
                if self._budget.take():
                    self._kept[name] = kept
            return content
        finally:
            if name not in self._kept:
                os.close(descriptor)

    def _release(self, name: str) -> None:
        os.close(self._kept.pop(name).descriptor)
        self._budget.give_back()
