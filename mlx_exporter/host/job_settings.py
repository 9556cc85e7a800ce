"""What the host gives a job: device files, locked memory, and answers to ARP."""

from typing import NamedTuple

from mlx_exporter.host.arp import Arp, read_arp
from mlx_exporter.host.memlock import Launchers, read_launchers
from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.host.sysfs import Roots
from mlx_exporter.host.verbs import Verbs, read_verbs


class JobSettings(NamedTuple):
    verbs: Verbs = Verbs()
    launchers: Launchers = Launchers()
    arp: Arp = Arp()


def read_job_settings(roots: Roots, snapshot: Snapshot) -> JobSettings:
    """None of them matters on a host without RDMA devices."""
    if not (devices := snapshot.names()):
        return JobSettings()
    verbs = read_verbs(roots.sysfs, devices)
    return JobSettings(verbs, read_launchers(roots.procfs), read_arp(roots, snapshot))
