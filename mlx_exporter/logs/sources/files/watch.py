"""Notices changes to files: at once through inotify, and by polling for what inotify misses.

Every watch fires once, and is set again when its file is read. A flood of writes, to a followed
file or to its neighbour, therefore costs one event per read and cannot overflow the queue.
"""

import logging
import os
import select
from collections.abc import Iterable
from contextlib import suppress

from asyncinotify import Inotify, Mask, Watch

from mlx_exporter.logs.sources.files.content import Handles, signature_of
from mlx_exporter.logs.sources.positions import Cursor, Key

log = logging.getLogger(__name__)

# Watches come from a quota that the user's other programs share.
_MAX_FILE_WATCHES = 4096
_MAX_FOLDER_WATCHES = 2048
_FILE = Mask.MODIFY | Mask.ONESHOT
_FOLDER = Mask.CREATE | Mask.DELETE | Mask.MOVE | Mask.MOVE_SELF | Mask.ONLYDIR | Mask.ONESHOT


class Watcher:
    """The inotify watches of one source. Its methods can block on a hung mount."""

    def __init__(self) -> None:
        self._files: dict[Key, Watch] = {}
        self._folders: dict[str, Watch] = {}
        self._keys: dict[int, Key] = {}
        # Paths that were seen to be deleted. Some are missed, since a folder's watch fires only
        # once.
        self.deleted: set[str] = set()
        self._inotify: Inotify | None = None
        self._poll = select.poll()
        try:
            self._inotify = Inotify(sync_timeout=0, cache_size=64)
            self._poll.register(self._inotify.fd, select.POLLIN)
        except OSError as error:
            log.warning("no inotify (%s): logs are read every poll_interval", error.strerror)

    @property
    def descriptor(self) -> int | None:
        return self._inotify.fd if self._inotify else None

    def watch_folders(self, folders: set[str]) -> bool:
        """Watch just these folders, and tell whether any was not watched before."""
        for folder in self._folders.keys() - folders:
            self._remove(self._folders.pop(folder))
        added = False
        for folder in folders - self._folders.keys():
            if len(self._folders) < _MAX_FOLDER_WATCHES and (watch := self._add(folder, _FOLDER)):
                self._folders[folder] = watch
                added = True
        return added

    def watch_file(self, key: Key, descriptor: int) -> None:
        """Watch a file. At the limit, the file that has been quiet longest loses its watch."""
        if key in self._files:
            return
        if len(self._files) >= _MAX_FILE_WATCHES:
            self.forget(next(iter(self._files)))
        if watch := self._add(f"/proc/self/fd/{descriptor}", _FILE):
            self._files[key], self._keys[watch.wd] = watch, key

    def forget(self, key: Key) -> None:
        if watch := self._files.pop(key, None):
            self._keys.pop(watch.wd, None)
            self._remove(watch)

    def has_changes(self) -> bool:
        """Never blocks."""
        return bool(self._poll.poll(0))

    def changes(self) -> tuple[set[Key], bool]:
        """The files written to since the last call, and whether any folder has changed."""
        written: set[Key] = set()
        fired: set[int] = set()
        for event in self._inotify or ():
            if Mask.Q_OVERFLOW in event.mask:
                written.update(self._files)
                fired.update(watch.wd for watch in self._folders.values())
            elif event.watch and (key := self._keys.get(event.watch.wd)):
                written.add(key)
            elif event.watch and event.watch.mask == _FOLDER:
                fired.add(event.watch.wd)
                if Mask.DELETE in event.mask and event.name:
                    self.deleted.add(os.path.join(event.watch.path, event.name))
        for key in written:
            self._keys.pop(self._files.pop(key).wd, None)
        changed = [folder for folder, watch in self._folders.items() if watch.wd in fired]
        for folder in changed:
            del self._folders[folder]
        self.watch_folders({*self._folders, *changed})
        return written, bool(changed)

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()

    def _add(self, path: str, mask: Mask) -> Watch | None:
        with suppress(OSError):
            return self._inotify.add_watch(path, mask) if self._inotify else None
        return None

    def _remove(self, watch: Watch) -> None:
        if self._inotify:
            with suppress(OSError):  # The watch has just fired, which removed it.
                self._inotify.rm_watch(watch)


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
