"""Keeps a file that two sources match from being counted by both."""

from collections.abc import Iterable, Mapping

from mlx_exporter.logs.sources.positions import Cursor, Key


class Claims:
    """Which source counts each log: the first to read it, for as long as it has it."""

    def __init__(self) -> None:
        self._owners: dict[str, str] = {}
        self._cursors: dict[str, Mapping[Key, Cursor]] = {}

    def take(self, source: str, stream: str) -> bool:
        """Whether `source` is to count the log."""
        return self._owners.setdefault(stream, source) == source

    def update(self, source: str, cursors: Mapping[Key, Cursor], gone: Iterable[str]) -> None:
        self._cursors[source] = cursors
        for stream in gone:
            if self._owners.get(stream) == source:
                del self._owners[stream]

    def is_counted_elsewhere(self, source: str, cursor: Cursor) -> bool:
        """Whether another source has this file under another name, which no claim can cover."""
        others = (table.get(cursor.key) for name, table in self._cursors.items() if name != source)
        return any(
            other and other.generation == cursor.generation and other.stream != cursor.stream
            for other in others
        )
