"""x"""

import os
from collections.abc import Iterable

from mlx_exporter.logs.sources.files.content import signature_of
from mlx_exporter.logs.sources.files.handles import Handles
from mlx_exporter.logs.sources.positions import Cursor


class ChangeCheck:
    """Tells whether a rescan is needed, by calling `stat` on each known file and folder.

    This costs about a third of a rescan. It finds the changes that inotify does not report: writes
    through mmap, and whatever other hosts do on a network file system.
    """

    def __init__(self, handles: Handles) -> None:
        self._handles = handles
        self._folder_times: dict[str, int | None] = {}

    def remember(self, folders: Iterable[str]) -> None:
        self._folder_times = {folder: _modified(folder) for folder in folders}

    def is_unchanged(self, cursors: Iterable[Cursor]) -> bool:
        try:
            for cursor in cursors:
                is_present = cursor.missing_since is None
                status = os.stat(cursor.path) if is_present else self._handles.status(cursor.key)
                if status and signature_of(status) != cursor.seen:
                    return False
        except OSError:
            return False
        return all(_modified(folder) == time for folder, time in self._folder_times.items())


def _modified(folder: str) -> int | None:
    try:
        return os.stat(folder).st_mtime_ns
    except OSError:
        return None
