"""What every source shares: where its bytes go, how it waits, and how it reports trouble."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from enum import Enum, auto
from typing import Literal, Protocol

from mlx_exporter.logs.sources.positions import Position

log = logging.getLogger(__name__)

Problem = Literal["missing", "no_match", "unreadable", "stalled", "too_many_files", "failed"]
Loss = Literal[
    "long_line",
    "overwritten",
    "replaced",
    "shared_file",
    "spool",
    "too_many_files",
    "unreadable_archive",
    "vanished",
]

# How long one log may hold the event loop.
TURN_SECONDS = 0.01
_PAUSE_SHARE = 0.25


class Save(Enum):
    """How soon a position that has moved must be saved."""

    NOW = auto()  # At once, because reading the same bytes again would not restore it.
    NEXT = auto()  # With the next save, because other positions may depend on it.
    LATER = auto()  # Some time: losing it only means reading error-free bytes again.


class Sink(Protocol):
    """Takes a source's bytes. A stream is one log, whatever files it passes through."""

    def feed(
        self,
        stream: str,
        data: bytes,
        written: float,
        since: float | None = None,
        offset: int | None = None,
        file_end: bytes = b"",
    ) -> None:
        """The bytes were written between `since` and `written`. Without `since`, at `written`.

        `file_end` is the last bytes that their file had at `written`, whose times show its zone.
        """

    def ended(self, unfinished: bytes) -> bytes:
        """What to feed in place of as many bytes at the start of a line that has no line feed."""

    def skip(self, stream: str) -> None:
        """Part of the stream was lost."""

    def close(self, stream: str) -> None:
        """The stream has ended. Later bytes under this name belong to a new log."""

    def linked(self, links: Mapping[str, Collection[str]]) -> None:
        """`links` has the symlinks that lead to each file. Their names may identify its job."""

    def drop(self, reason: Loss, count: int = 1) -> None: ...

    def moved(self, stream: str, save: Save) -> None: ...


class Source(ABC):
    """Follows one configured entry of `logs`.

    A source moves a stream's position and feeds its sink with no `await` in between. A checkpoint
    therefore always sees a position and a scanner that agree.
    """

    def __init__(self, name: str, sink: Sink) -> None:
        self.name = name
        self.sink = sink
        self.read_bytes = 0
        self.failures = 0
        self._has_started = False
        self._is_reading = False
        self._problems: dict[Problem, str] = {}

    @abstractmethod
    async def run(self) -> None:
        """Follow the log until cancelled. After an exception it may be called again."""

    @abstractmethod
    def positions(self, streams: Collection[str] | None = None) -> dict[str, Position]:
        """A copy of the positions of `streams`, or of all streams. It may include others too."""

    def close(self) -> None:  # noqa: B027
        """Release the resources that are kept between calls of `run`."""

    def note_failure(self) -> None:
        self.failures += 1
        self._report({"failed": "it failed; retrying"}, is_reading=False)

    @property
    def is_ready(self) -> bool:
        """Whether it has taken its starting position, or failed to."""
        return self._has_started

    @property
    def is_up(self) -> bool:
        return self._is_reading

    @property
    def problems(self) -> frozenset[Problem]:
        return frozenset(self._problems)

    def _report(self, problems: dict[Problem, str], *, is_reading: bool) -> None:
        """Record the source's state, and log what changed."""
        for problem, message in problems.items():
            if problem not in self._problems:
                log.warning("log source %s: %s", self.name, message)
        if self._problems and not problems:
            log.info("log source %s: reading", self.name)
        self._problems, self._is_reading, self._has_started = problems, is_reading, True


async def pause_after(seconds: float) -> None:
    """Yield to the event loop. After a full turn, sleep a little so that other threads can run."""
    await asyncio.sleep(seconds * _PAUSE_SHARE if seconds >= TURN_SECONDS else 0)


async def readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
