"""Which of a source's streams a save must hold."""

from mlx_exporter.logs.sources.base import Save

# Bounds what thousands of busy, healthy logs cost in writes.
_LATER_PER_SAVE = 500


class Unsaved:
    """A stream that has counted nothing can stay at an older position: it is only read again."""

    def __init__(self) -> None:
        self._next: set[str] = set()
        self._later: set[str] = set()
        self._round: list[str] = []

    def add(self, stream: str, save: Save) -> None:
        (self._later if save is Save.LATER else self._next).add(stream)

    def take(self, *, is_routine: bool = False, is_all: bool = False) -> set[str]:
        """A routine save also gets some of those that can wait: neighbours, which share pages."""
        streams, self._next = self._next, set()
        if is_all:
            streams |= self._later
        elif is_routine:
            self._round = self._round or sorted(self._later)
            streams |= self._later.intersection(self._round[-_LATER_PER_SAVE:])
            del self._round[-_LATER_PER_SAVE:]
        self._later -= streams
        return streams
