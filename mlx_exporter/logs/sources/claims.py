"""Decides which source counts what two sources can both read: a file, or a kernel message."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import msgspec

from mlx_exporter.logs.sources.positions import Cursor, Key


class Claims:
    """Which source counts each log file: the first to read it, until it stops following it.

    Where that source is removed, the next one to read the file starts where it stopped.
    """

    def __init__(self) -> None:
        # Some source has the scope `shared`, so other hosts count from its files too.
        self.has_shared_source = False
        self._owners: dict[str, str] = {}
        self._cursors: dict[str, Mapping[Key, Cursor]] = {}
        # For each source, by inode, since a remount can change the device.
        self._left: dict[str, dict[int, Cursor]] = {}

    def leave(self, cursors: Iterable[Cursor], to: Collection[str]) -> None:
        """Offer the cursors of removed sources to the sources of these names."""
        counted = (own for own in cursors if not own.is_muted)
        latest = {own.key[1]: own for own in sorted(counted, key=lambda own: own.seen[::-1])}
        self._left = {name: dict(latest) for name in to}

    def take_left(self, source: str, key: Key) -> Cursor | None:
        """The cursor that a removed source left in this inode. Each source gets it once."""
        return self._left.get(source, {}).pop(key[1], None)

    def take(self, source: str, stream: str) -> bool:
        """Whether `source` is to count the log."""
        return self._owners.setdefault(stream, source) == source

    def release(self, source: str, streams: Iterable[str]) -> None:
        for stream in streams:
            if self._owners.get(stream) == source:
                del self._owners[stream]

    def update(self, source: str, cursors: Mapping[Key, Cursor], gone: Iterable[str]) -> None:
        self._cursors[source] = cursors
        self.release(source, gone)

    def is_left_to_another(self, source: str, stream: str, key: Key) -> bool:
        """Whether another source follows a file that `source` has not begun to count."""
        others = (table.get(key) for name, table in self._cursors.items() if name != source)
        is_followed = any(other and other.missing_since is None for other in others)
        return is_followed and self._owners.get(stream) != source

    def is_counted_elsewhere(self, source: str, cursor: Cursor) -> bool:
        """Whether another source reads this file under another name. Claims go by name only."""
        others = (table.get(cursor.key) for name, table in self._cursors.items() if name != source)
        return any(
            other and other.generation == cursor.generation and other.stream != cursor.stream
            for other in others
        )


_BOOTS_KEPT = 16


class KernelMark(msgspec.Struct, frozen=True, gc=False):
    """The newest message of a boot that has been counted. kmsg and the journal share its time."""

    microseconds: int
    source: str
    # Puts the boots in order.
    boot_number: int = 0


class KernelLog:
    """How far each boot's kernel messages have been counted, and by which source.

    Earlier boots are kept because the journal may still hold their messages.
    """

    def __init__(self, marks: Mapping[str, KernelMark]) -> None:
        self.marks = dict(marks)
        self.has_kmsg_reader = False

    def is_counted(self, source: str, boot_id: str, microseconds: int) -> bool:
        """Whether another source has got as far as this message."""
        mark = self.marks.get(boot_id)
        return mark is not None and source != mark.source and microseconds <= mark.microseconds

    def claim(self, source: str, boot_id: str, microseconds: int) -> bool:
        """Whether `source` should count a message of the running kernel."""
        if self.is_counted(source, boot_id, microseconds):
            return False
        if mark := self.marks.get(boot_id):
            number = mark.boot_number
        else:
            number = 1 + max((mark.boot_number for mark in self.marks.values()), default=0)
            oldest = number - _BOOTS_KEPT
            self.marks = {key: m for key, m in self.marks.items() if m.boot_number > oldest}
        self.marks[boot_id] = KernelMark(microseconds, source, number)
        return True


def current_boot_id() -> str:
    """The boot id without dashes, as the journal writes it."""
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip().replace("-", "")
