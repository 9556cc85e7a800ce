"""Puts the faults of many logs in the order in which they happened."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from mlx_exporter.logs.parse.fault import Fault

# Programs round their times differently, so line order overrules a step back this small.
_ROUNDING_SECONDS = 2
_MAX_WAITING = 10_000


class SortKey(NamedTuple):
    """Sorts by time, with logs that have none last, and never by the order of the arguments."""

    seconds: float
    file: str
    number: int


def with_sort_keys(faults: Iterable[Fault], file: str) -> Iterator[tuple[SortKey, Fault]]:
    """One log's faults. A fault with no time takes the previous fault's, or else the next one's."""
    waiting: list[tuple[int, Fault]] = []
    seconds, has_zone = None, False
    for number, fault in enumerate(faults):
        if (own := _seconds(fault)) is not None:
            own_zone = bool(fault.time and fault.time.tzinfo)
            # A time with a zone and one without cannot be compared: they may only seem hours apart.
            is_unsure = seconds is not None and (
                own_zone != has_zone or 0 < seconds - own < _ROUNDING_SECONDS
            )
            if seconds is None or not is_unsure or 0 < own - seconds < _ROUNDING_SECONDS:
                seconds, has_zone = own, own_zone
        waiting.append((number, fault))
        if seconds is not None or len(waiting) >= _MAX_WAITING:
            yield from _at(seconds, file, waiting)
            waiting = []
    yield from _at(seconds, file, waiting)


def _at(
    seconds: float | None, file: str, faults: list[tuple[int, Fault]]
) -> Iterator[tuple[SortKey, Fault]]:
    at = math.inf if seconds is None else seconds
    return ((SortKey(at, file, number), fault) for number, fault in faults)


def _seconds(fault: Fault) -> float | None:
    """A time with no zone is taken to be in this machine's."""
    with suppress(ValueError, OverflowError):  # The year 1 overflows in a zone to the east.
        return fault.time.timestamp() if fault.time else None
    return None
