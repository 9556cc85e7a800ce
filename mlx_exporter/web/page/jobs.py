"""A row for each job that uses a device, or did so a short while ago."""

from collections import defaultdict
from typing import NamedTuple

from mlx_exporter.jobs.usage import Job, JobInterval, Usage


class JobRow(NamedTuple):
    job: Job
    devices: list[str]
    # When it had let go of them all.
    end: float | None


def rows_of(usage: Usage) -> list[JobRow]:
    """Running ones first."""
    intervals: dict[Job, dict[str, JobInterval]] = defaultdict(dict)
    for device, own in usage.intervals.items():
        for interval in own:
            intervals[interval.job][device] = interval
    rows = []
    for job, held in intervals.items():
        ends = [interval.end for interval in held.values() if interval.end]
        rows.append(JobRow(job, list(held), max(ends) if len(ends) == len(held) else None))
    return sorted(rows, key=lambda row: (row.end is not None, -(row.end or 0), row.job))
