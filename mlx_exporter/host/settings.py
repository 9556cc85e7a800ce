"""The host's settings, which are read every few minutes and apart from the scrape."""

from dataclasses import dataclass, field
from functools import partial

from mlx_exporter.host.job_settings import JobSettings, read_job_settings
from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.host.sysfs import Roots
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import Periodic

SETTINGS_SECONDS = 180


@dataclass(frozen=True, slots=True)
class HostSettings:
    of_jobs: JobSettings = field(default_factory=JobSettings)


def read_settings(roots: Roots, snapshot: Snapshot) -> HostSettings:
    return HostSettings(read_job_settings(roots, snapshot))


class SettingsReader:
    def __init__(self, roots: Roots, clock: Clock) -> None:
        self._roots = roots
        self._readings = Periodic[HostSettings]("settings", SETTINGS_SECONDS, clock)

    def read(self, snapshot: Snapshot) -> HostSettings | None:
        return self._readings.latest(partial(read_settings, self._roots, snapshot))

    def close(self) -> None:
        self._readings.close()
