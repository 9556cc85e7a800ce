"""What the host gives a job: device files, locked memory, and answers to ARP."""

from dataclasses import dataclass

from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.host.sysfs import Roots


@dataclass(frozen=True, slots=True)
class JobSettings:
    pass


def read_job_settings(roots: Roots, snapshot: Snapshot) -> JobSettings:
    return JobSettings()
