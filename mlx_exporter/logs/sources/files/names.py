"""What a file's name says: which log it was rotated from, and whether it is compressed."""

import os
import re
from urllib.parse import quote_from_bytes, unquote_to_bytes

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")
# app.log.3, app.log-20260105, app.log_2026-01-05, app.log.old
_ROTATED = re.compile(r"(.+?)(?:[._-]\d[\d._T:-]*|\.old)")
# app.3.log, app-20260105.log, app.log-20260105.log. Not rank-3.log, which is a log of its own.
_ROTATED_INSIDE = re.compile(r"(.+?)(?:\.\d{1,3}|[._-]\d{4}-?\d\d-?\d\d[\d_T:-]*)(\.[A-Za-z]+)")


def live_name(name: str) -> str | None:
    """The name of the log, if this looks like that of one of its rotated files."""
    if rotated := _ROTATED.fullmatch(name):
        return rotated[1]
    if rotated := _ROTATED_INSIDE.fullmatch(name):
        return rotated[1].removesuffix(rotated[2]) + rotated[2]
    return None


def is_archive(name: str) -> bool:
    return name.endswith(_COMPRESSED)


def uncompressed(name: str) -> str:
    return name.rpartition(".")[0] if is_archive(name) else name


def family_of(path: str) -> str:
    """The same for a log and for all its rotated files, compressed or not."""
    folder, name = os.path.split(uncompressed(path))
    return os.path.join(folder, live_name(name) or name)


def stored(path: str) -> str:
    """A path as JSON can hold it: a file's name need not be UTF-8."""
    return path if path.isascii() else "?" + quote_from_bytes(os.fsencode(path))


def restored(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text[1:])) if text.startswith("?") else text
