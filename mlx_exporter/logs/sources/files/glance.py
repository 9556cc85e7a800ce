"""A look at the files that costs a third of a survey, and tells whether one is needed."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from mlx_exporter.logs.sources.files.content import signature_of
from mlx_exporter.logs.sources.files.handles import Handles
from mlx_exporter.logs.sources.positions import Cursor, Key

_MOUNTS = Path("/proc/self/mountinfo")
# No other host writes to these.
_LOCAL_MOUNT = re.compile(rb"^\d+ \d+ (\d+):(\d+) .* - (?:ext4|xfs|tmpfs) ", re.MULTILINE)
_THOROUGH_EVERY = 6


def folder_times(folders: Iterable[str]) -> dict[str, int | None]:
    times: dict[str, int | None] = {}
    for folder in folders:
        try:
            times[folder] = os.stat(folder).st_mtime_ns
        except OSError:
            times[folder] = None
    return times


class Glance:
    """On a local disk inotify misses only writes through mmap, so most looks rely on it there."""

    def __init__(self, handles: Handles, is_watched: Callable[[Key], bool]) -> None:
        self._handles = handles
        self._is_watched = is_watched
        self._looks = 0
        self._local: set[int] = set()

    def is_unchanged(self, cursors: Iterable[Cursor], folders: dict[str, int | None]) -> bool:
        local = self._local
        if self._looks % _THOROUGH_EVERY == 0:
            local, self._local = set(), _local_devices()
        self._looks += 1
        try:
            for cursor in cursors:
                if cursor.key[0] in local and self._is_watched(cursor.key):
                    continue
                is_present = cursor.missing_since is None
                status = os.stat(cursor.path) if is_present else self._handles.status(cursor.key)
                if status and signature_of(status) != cursor.seen:
                    return False
        except OSError:
            return False
        return folder_times(folders) == folders


def _local_devices() -> set[int]:
    with suppress(OSError):
        return {os.makedev(int(a), int(b)) for a, b in _LOCAL_MOUNT.findall(_MOUNTS.read_bytes())}
    return set()
