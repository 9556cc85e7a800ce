"""A requeued job writes each attempt to the same log, and may run on other hosts each time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mlx_exporter.postmortem.sighting import BACKGROUND, Sighting

# A job that is cancelled as it starts goes on to print these, between its last ranks' greetings.
_OF_AN_ENDING = ("exit", "abort", "peer_left", "flush")


class Superseded(NamedTuple):
    attempts: int
    sightings: set[Sighting]


def superseded(sightings: Sequence[Sighting]) -> Superseded:
    """What came before the last attempt that failed. Each log's `sightings` are in its order."""
    ends: dict[str, Sighting] = {}
    restarts: dict[str, list[tuple[Sighting, int]]] = {}
    failed: dict[str, int] = {}
    for sighting in (s for s in sightings if not s.is_system):
        file = sighting.file
        if sighting.kind == "cancelled":
            ends[file] = sighting
        elif sighting.kind == "identity" and sighting.address and file in ends:
            restarts.setdefault(file, []).append((ends.pop(file), sighting.line))
        elif file in restarts and sighting.is_failure and sighting.kind not in _OF_AN_ENDING:
            failed[file] = len(restarts[file])
    last = {file: restarts[file][number - 1] for file, number in failed.items()}
    ended = max((end.latest for end, _ in last.values() if end.time), default=-math.inf)

    def is_earlier(sighting: Sighting) -> bool:
        if sighting.file in last:
            return sighting.line < last[sighting.file][1]
        return sighting.latest <= ended and sighting.kind not in BACKGROUND

    return Superseded(max(failed.values(), default=0), set(filter(is_earlier, sightings)))
