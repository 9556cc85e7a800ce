"""Which log is read next. Text can be made slow to parse, so turns go by time and not by bytes."""

import heapq
import itertools
from dataclasses import dataclass, field

from mlx_exporter.logs.sources.base import TURN_SECONDS
from mlx_exporter.logs.sources.positions import Key

# The largest stays in the CPU's cache. The smallest is quick, whatever it holds.
_LARGEST_PIECE_BYTES = 256 * 1024
_SMALLEST_PIECE_BYTES = 2 * 1024
# A large read spreads the cost of the hop to the thread, but what a turn leaves is read again.
LARGEST_CHUNK_BYTES = 2 * 1024 * 1024
_SMALLEST_CHUNK_BYTES = 256 * 1024


@dataclass(slots=True)
class Backlog:
    """A log that has something to read."""

    stream: str
    # The time that it has had, counted from where the others stood when it joined.
    seconds: float
    files: set[Key] = field(default_factory=set)
    piece_bytes: int = 4 * _SMALLEST_PIECE_BYTES
    chunk_bytes: int = _SMALLEST_CHUNK_BYTES

    def size_next_chunk(self, bytes_used: int) -> None:
        self.chunk_bytes = min(max(2 * bytes_used, _SMALLEST_CHUNK_BYTES), LARGEST_CHUNK_BYTES)

    def charge(self, seconds: float) -> None:
        """Note what a piece took, and size the next so that it fits in a turn."""
        self.seconds += seconds
        size = self.piece_bytes
        if seconds > TURN_SECONDS:
            size //= 4
        elif seconds < TURN_SECONDS / 4:
            size *= 2
        self.piece_bytes = min(max(size, _SMALLEST_PIECE_BYTES), _LARGEST_PIECE_BYTES)


class Turns:
    """The log that has had the least time goes next, so one that has just spoken passes a flood."""

    def __init__(self) -> None:
        self._backlogs: dict[str, Backlog] = {}
        self._queue: list[tuple[float, int, Backlog]] = []
        self._arrivals = itertools.count()
        self._seconds = 0.0

    def __bool__(self) -> bool:
        return bool(self._queue)

    def add(self, stream: str, file: Key) -> None:
        if stream not in self._backlogs:
            self._backlogs[stream] = Backlog(stream, self._seconds)
            self._enqueue(self._backlogs[stream])
        self._backlogs[stream].files.add(file)

    def begin(self) -> Backlog:
        self._seconds, _, backlog = heapq.heappop(self._queue)
        return backlog

    def end(self, backlog: Backlog) -> None:
        if backlog.files:
            self._enqueue(backlog)
        else:
            del self._backlogs[backlog.stream]

    def _enqueue(self, backlog: Backlog) -> None:
        heapq.heappush(self._queue, (backlog.seconds, next(self._arrivals), backlog))
