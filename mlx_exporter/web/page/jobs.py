"""A row for each job that uses a device, or did so a short while ago."""

from collections import defaultdict
from typing import NamedTuple

from mlx_exporter.host.usage import Job, Stay, Usage


class JobRow(NamedTuple):
    job: Job
    devices: list[str]
    # When it had let go of them all.
    end: float | None


def rows_of(usage: Usage) -> list[JobRow]:
    """Running ones first."""
    stays: dict[Job, dict[str, Stay]] = defaultdict(dict)
    for device, own in usage.stays.items():
        for stay in own:
            stays[stay.job][device] = stay
    rows = []
    for job, held in stays.items():
        ends = [stay.end for stay in held.values() if stay.end]
        rows.append(JobRow(job, list(held), max(ends) if len(ends) == len(held) else None))
    return sorted(rows, key=lambda row: (row.end is not None, -(row.end or 0), row.job))
