"""A job that is started again writes on to the same log, and its ranks may move to other hosts."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mlx_exporter.postmortem.sighting import BACKGROUND, Sighting

# An attempt's last ranks go on to print these while its first ones start again.
_OF_AN_ENDING = ("exit", "abort", "peer_left", "flush")


@dataclass
class _Attempt:
    first_line: int = 0
    # When the one before it ended.
    follows: float = -math.inf
    has_failed: bool = False


class Others(NamedTuple):
    """What belongs to other attempts than the last that failed."""

    earlier_failures: int
    sightings: set[Sighting]


def other_attempts(sightings: Sequence[Sighting]) -> Others:
    """Each log's `sightings` are in its order."""
    spans: dict[str, tuple[int, float]] = {}
    ended, failures = -math.inf, 0
    for file, attempts in _attempts(sightings).items():
        if len(attempts) > 1:
            last = max((n for n, attempt in enumerate(attempts) if attempt.has_failed), default=0)
            stop = attempts[last + 1].first_line if attempts[last + 1 :] else math.inf
            spans[file] = attempts[last].first_line, stop
            ended = max(ended, attempts[last].follows)
            # Every host's torchrun tells of the same restart, with no failure between.
            failures = max(failures, sum(attempt.has_failed for attempt in attempts[:last]))

    def is_of_another(sighting: Sighting) -> bool:
        if sighting.file not in spans:
            return sighting.latest <= ended and sighting.kind not in BACKGROUND
        first, stop = spans[sighting.file]
        places_a_rank = sighting.kind == "identity" and sighting.rank is not None
        return sighting.line < first or (sighting.line >= stop and places_a_rank)

    return Others(failures, set(filter(is_of_another, sightings)) if spans else set())


def _attempts(sightings: Sequence[Sighting]) -> dict[str, list[_Attempt]]:
    """One begins when torchrun says so, or when NCCL starts after Slurm has ended the job."""
    by_file: defaultdict[str, list[_Attempt]] = defaultdict(lambda: [_Attempt()])
    ends: dict[str, Sighting] = {}
    for sighting in (s for s in sightings if not s.is_system):
        file, attempts = sighting.file, by_file[sighting.file]
        is_greeting = sighting.kind == "identity" and sighting.address
        if sighting.kind == "cancelled":
            ends[file] = sighting
        elif sighting.kind == "restart" or (is_greeting and file in ends):
            end = ends.pop(file, sighting)
            attempts.append(_Attempt(sighting.line, end.latest if end.time else -math.inf))
        elif sighting.is_failure and sighting.kind not in _OF_AN_ENDING:
            attempts[-1].has_failed = True
    return by_file
