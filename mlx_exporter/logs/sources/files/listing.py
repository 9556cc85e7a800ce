"""Finds the files that globs match, and the rotated files beside them.

Not `glob.glob`: that hides errors and the folders to watch, and follows link loops under `**`.
"""

import fnmatch
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

from mlx_exporter.logs.sources.base import Problem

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


def before_renamecopy(path: str) -> str | None:
    """The log that logrotate's `renamecopy` renames to this path while it copies it."""
    return path.removesuffix(".tmp") if path.endswith(".tmp") else None


def family_of(path: str) -> str:
    """A name that a log shares with all its rotated files, compressed or not."""
    folder, name = os.path.split(uncompressed(path))
    return os.path.join(folder, live_name(name) or name)


_WILDCARD = re.compile(r"[*?[]")

# Why a glob gives no file.
NoFileReason = Literal["absent", "folder", "no_match", "unreadable"]
_PROBLEMS: dict[NoFileReason, tuple[Problem, str]] = {
    "absent": ("missing", "{!r} does not exist; waiting for it"),
    "folder": ("missing", "{!r} is a folder; name its files, as in '*.log'"),
    "no_match": ("no_match", "no file matches {!r} yet"),
}


class ListedFile(NamedTuple):
    # The log that this would be a rotated file of, going by its name.
    rotated_from: str | None
    is_match: bool
    # The file is history: it was found only by new globs with `start_at: end`, so what it already
    # holds is skipped.
    is_history: bool
    # For a rotated file that was found only through a symlink: when that link was made.
    linked_at_ns: int = 0


@dataclass(slots=True)
class Listing:
    # The files by path, with links resolved.
    files: dict[str, ListedFile] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    problems: dict[Problem, str] = field(default_factory=dict)
    # Each glob that gave no file, with the reason.
    empty_globs: dict[str, NoFileReason] = field(default_factory=dict)
    # The symlinks that matched, by the file that they lead to.
    links: dict[str, set[str]] = field(default_factory=dict)


def list_files(patterns: Iterable[str], history: Iterable[str] = ()) -> Listing:
    """The files of `patterns`, and those of `history`, which are marked as such."""
    listing = Listing()
    for group, is_history in (patterns, False), (history, True):
        for pattern in group:
            _Walk(listing, pattern, is_history).run()
    _link_old_folders(listing.files)
    return listing


def rotated_files(path: str) -> list[str]:
    folder, log = os.path.split(path)
    names = (name for name in os.listdir(folder) if live_name(uncompressed(name)) == log)
    return [os.path.join(folder, name) for name in names]


def _link_old_folders(files: dict[str, ListedFile]) -> None:
    """logrotate's `olddir` puts rotated files in a folder below their log's."""
    for path, entry in files.items():
        if entry.rotated_from and entry.rotated_from not in files:
            folder, name = os.path.split(entry.rotated_from)
            if (above := os.path.join(os.path.dirname(folder), name)) in files:
                files[path] = entry._replace(rotated_from=above)


@lru_cache(maxsize=256)
def _matcher(part: str) -> Callable[[str], object]:
    visible = "" if part.startswith(".") else r"(?!\.)"
    return re.compile(visible + fnmatch.translate(part)).match


class _Walk:
    """Adds the files of one glob to a listing, or the reason why it has none."""

    def __init__(self, listing: Listing, pattern: str, is_history: bool) -> None:
        self._listing = listing
        self._pattern = pattern
        self._is_history = is_history
        self._has_base = False
        self._has_match = False
        self._was_refused = False

    def run(self) -> None:
        *parts, last = os.path.abspath(self._pattern).split("/")[1:]
        if last == "**":
            parts, last = [*parts, "**"], "*"
        # The links' targets by folder and name, each with the time of its oldest link.
        targets: dict[str, dict[str, int]] = {}
        for folder in self._folders("/", parts):
            if not (real := _resolved(folder)):
                continue
            path = Path(folder)
            since = max(map(_linked_at, (path, *path.parents))) if real != folder else 0
            for link, target in self._add_files(real, _matcher(last), since, {}):
                names = targets.setdefault(os.path.dirname(target), {})
                name, made = os.path.basename(target), max(since, _linked_at(link))
                names[name] = min(made, names.get(name, made))
        for folder, names in targets.items():  # A log rotates where it is, not where its link is.
            self._add_files(folder, names.__contains__, 0, names)
        if self._has_match:
            return
        reason = self._listing.empty_globs[self._pattern] = self._no_file_reason()
        if "unreadable" not in self._listing.problems:
            problem, message = _PROBLEMS[reason]
            self._listing.problems.setdefault(problem, message.format(self._pattern))

    def _no_file_reason(self) -> NoFileReason:
        if self._was_refused:
            return "unreadable"
        if os.path.isdir(self._pattern):
            return "folder"
        return "no_match" if self._has_base and _WILDCARD.search(self._pattern) else "absent"

    def _folders(self, folder: str, parts: list[str]) -> Iterator[str]:
        stack = [(folder, 0)]
        while stack:
            folder, depth = stack.pop()
            if depth == len(parts):
                yield folder
            elif not _WILDCARD.search(part := parts[depth]):
                # If the folder may not be searched, go on anyway: listing it reports the error.
                if os.path.isdir(child := os.path.join(folder, part)) or not os.access(
                    folder, os.X_OK, effective_ids=True
                ):
                    stack.append((child, depth + 1))
                else:
                    self._listing.folders.add(folder)  # Watch for the child's creation.
            elif part == "**":
                stack.append((folder, depth + 1))
                stack += [(child, depth) for child in self._children(folder, "*", False)]
            else:
                stack += [(child, depth + 1) for child in self._children(folder, part, True)]

    def _children(self, folder: str, part: str, follow_links: bool) -> list[str]:
        matches = _matcher(part)
        return [
            entry.path
            for entry in self._entries(folder)
            if matches(entry.name) and _passes(partial(entry.is_dir, follow_symlinks=follow_links))
        ]

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                self._listing.folders.add(folder)
                self._has_base = True
                yield from entries
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            self._was_refused = True
            message = f"cannot list {folder!r}: {error.strerror}"
            self._listing.problems.setdefault("unreadable", message)

    def _add_files(
        self,
        folder: str,
        matches: Callable[[str], object],
        folder_linked_at: int,
        linked_at: Mapping[str, int],
    ) -> list[tuple[str, str]]:
        """Add a folder's files, and return its matching links with their targets.

        The times are those of the links that led to the folder, and to single logs in it.
        """
        links = []
        plain = ListedFile(None, True, self._is_history)
        for entry in self._entries(folder):
            name = entry.name
            if _passes(entry.is_symlink):
                if matches(name) and (target := _resolved(entry.path)):
                    links.append((entry.path, target))
                    self._listing.links.setdefault(target, set()).add(entry.path)
                continue
            if is_archive(name):  # An archive is always a rotated file, and never a log of its own.
                name = uncompressed(name)
                live = live_name(name) or name
                if matches(live) or matches(name):
                    since = linked_at.get(live, folder_linked_at)
                    log = os.path.join(folder, live)
                    self._add(entry.path, ListedFile(log, False, self._is_history, since))
                continue
            is_match = bool(matches(name))
            self._has_match = self._has_match or (is_match and _passes(entry.is_file))
            if (rotated := live_name(name)) and (is_match or matches(rotated)):
                since = 0 if is_match else linked_at.get(rotated, folder_linked_at)
                log = os.path.join(folder, rotated)
                self._add(entry.path, ListedFile(log, is_match, self._is_history, since))
            elif is_match:
                self._add(entry.path, plain)
        return links

    def _add(self, path: str, found: ListedFile) -> None:
        """If a file is found twice, the way that has more of it read is kept."""
        known = self._listing.files.setdefault(path, found)
        if found.linked_at_ns < known.linked_at_ns and not found.is_history:
            self._listing.files[path] = found


def _linked_at(path: str | Path) -> int:
    """When a symlink was made, in nanoseconds. 0 for anything else."""
    with suppress(OSError):
        if stat.S_ISLNK((status := os.lstat(path)).st_mode):
            return status.st_mtime_ns
    return 0


def _passes(test: Callable[[], bool]) -> bool:
    """Run a test of a `DirEntry`. On some file systems it calls `stat`, which can fail."""
    try:
        return test()
    except OSError:
        return False


def _resolved(path: str) -> str | None:
    """The path with links resolved. None for a loop, too long a chain, or a link that changes."""
    try:
        with suppress(FileNotFoundError, PermissionError):
            os.stat(path)  # The kernel gives up after 40 links, where Python would overflow.
        return os.path.realpath(path)
    except (OSError, RecursionError):
        return None
