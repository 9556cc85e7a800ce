"""A look at the files that costs a third of a survey, and tells whether one is needed."""

import os
from collections.abc import Iterable

from mlx_exporter.sources.files.content import signature_of
from mlx_exporter.sources.files.handles import Handles
from mlx_exporter.sources.positions import Cursor


def folder_times(folders: Iterable[str]) -> dict[str, int | None]:
    times: dict[str, int | None] = {}
    for folder in folders:
        try:
            times[folder] = os.stat(folder).st_mtime_ns
        except OSError:
            times[folder] = None
    return times


def is_unchanged(
    cursors: Iterable[Cursor], folders: dict[str, int | None], handles: Handles
) -> bool:
    try:
        for cursor in cursors:
            is_present = cursor.missing_since is None
            status = os.stat(cursor.path) if is_present else handles.status(cursor.key)
            if status and signature_of(status) != cursor.seen:
                return False
    except OSError:
        return False
    return folder_times(folders) == folders
