"""Puts every line on one clock.

A time with no zone is first read in this machine's. But the kernel and Slurm write in their host's
zone, and a job in its container's, and all three can differ. Slurm writes into the job's output, so
the lines on either side of its message show how far the job's clock is from the host's.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from mlx_exporter.postmortem.evidence import Evidence

HOUR = 3600
_HALF_HOURS = 3.5, 4.5, 5.5, 6.5, 9.5, 10.5
_OFFSETS = [hours * HOUR for hours in (*range(-14, 15), *_HALF_HOURS, *(-h for h in _HALF_HOURS))]
# Slurm ends a failed job within this time.
_ADJACENT_SECONDS = 300


class Clocks(NamedTuple):
    evidence: list[Evidence]
    # What was added to the job's times, in seconds. None if nothing shows how its clock stands.
    job_offset: float | None


def on_one_clock(evidence: list[Evidence]) -> Clocks:
    """The evidence of each file must be in the order of its lines."""
    evidence = _shifted(evidence, _of_hosts, _hosts_offset(evidence))
    if not any(map(_of_job, evidence)):
        return Clocks(evidence, 0)
    offset = min(_job_offsets(evidence), key=abs, default=None)
    return Clocks(_shifted(evidence, _of_job, offset or 0), offset)


def _of_hosts(item: Evidence) -> bool:
    return bool(item.time and not item.time.tzinfo and (item.is_system or item.is_slurms))


def _of_job(item: Evidence) -> bool:
    return bool(item.time and not item.time.tzinfo and not (item.is_system or item.is_slurms))


def _hosts_offset(evidence: Iterable[Evidence]) -> float:
    """A kernel log's zone is the hosts'. UTC may only be what `journalctl` was asked for."""
    times = (e.time for e in evidence if e.is_system and e.time and not e.is_of_exporter)
    offsets = {
        time.timestamp() - time.replace(tzinfo=None).timestamp()
        for time in times
        if time.utcoffset()
    }
    return offsets.pop() if len(offsets) == 1 else 0


def _job_offsets(evidence: Sequence[Evidence]) -> Iterator[float]:
    """Each offset that makes a line of the job adjacent to its neighbour on another clock."""
    files = defaultdict(list)
    for item in evidence:
        if item.time and not item.is_system and not item.is_of_record:
            files[item.file].append(item)
    pairs = [pair for own in files.values() for pair in pairwise(own)]
    if last := max((own[-1] for own in files.values()), key=lambda e: e.latest, default=None):
        pairs += [(last, end) for end in evidence if end.is_of_record and end.time]
    for first, second in pairs:
        if _of_job(first) == _of_job(second):
            continue
        gap = second.latest - first.latest
        offset = min(_OFFSETS, key=lambda own: abs(gap - own))
        # A job can also just be silent for whole hours, above all until its time limit.
        is_ending = first.is_failure and not first.may_requeue and second.code != "time limit"
        may_be_silence = offset > 0 and not is_ending
        if abs(gap - offset) <= _ADJACENT_SECONDS and not may_be_silence:
            yield offset if _of_job(first) else -offset


def _shifted(
    evidence: list[Evidence], is_moved: Callable[[Evidence], bool], seconds: float
) -> list[Evidence]:
    if not seconds:
        return evidence
    files = defaultdict(list)
    for item in evidence:
        files[item.file].append(item)
    shifted = []
    for own in files.values():
        times = [e.latest + seconds * is_moved(e) if e.time else None for e in own]
        shifted += with_bounds(own, times) if any(map(is_moved, own)) else own
    return shifted


def with_bounds(items: Sequence[Evidence], times: Sequence[float | None]) -> list[Evidence]:
    """Gives each line of a file its time, or else those of the dated lines on either side of it."""

    def carried(own: Iterable[float | None], initial: float) -> list[float]:
        return list(accumulate(own, lambda last, time: time or last, initial=initial))[1:]

    bounds = zip(carried(times, -math.inf), carried(times[::-1], math.inf)[::-1], strict=True)
    return [replace(e, earliest=min(b), latest=max(b)) for e, b in zip(items, bounds, strict=True)]
