"""The whole configuration file."""

from pathlib import Path
from typing import Annotated

import msgspec

from mlx_exporter.config.attribution import SURVEY_FILE, Jobs, QueuePairs, Surveying
from mlx_exporter.config.host import Collectors, Devices, Expectation
from mlx_exporter.config.logs import JobsLog, KmsgLog, Log
from mlx_exporter.config.probes import Busy, Peers, Probe, ResponderConfig
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.config.values import PathText, Section, Text, require_unique

# Where the packages put the configuration and the state.
PACKAGED_CONFIG, PACKAGED_STATE = Path("/etc/mlx-exporter.yml"), Path("/var/lib/mlx-exporter")


class Web(Section, frozen=True):
    status_page: bool = True
    show_paths: bool = False
    notice: Text | None = None


class Config(Section, frozen=True):
    state_dir: PathText | None = None
    hostname: Text | None = None
    logs: tuple[Log, ...] = (KmsgLog("kernel"), JobsLog("jobs"))
    max_error_series: Annotated[int, msgspec.Meta(ge=1)] = 2000
    devices: Devices = Devices()
    collectors: Collectors = Collectors()
    expect: tuple[Expectation, ...] = ()
    thresholds: Thresholds = Thresholds()
    jobs: Jobs = Jobs()
    queue_pairs: QueuePairs = QueuePairs()
    survey_file: PathText | None = None
    survey: Surveying = Surveying()
    probes: tuple[Probe, ...] = ()
    busy: Busy = Busy()
    peers: Peers = Peers()
    responder: ResponderConfig = ResponderConfig()
    web: Web = Web()

    def __post_init__(self) -> None:
        require_unique("logs", (log.name for log in self.logs))
        require_unique("probes", (probe.name for probe in self.probes))
        require_unique("expect", (entry.devices for entry in self.expect), "devices")
        if self.expect and not self.collectors.ports:
            raise ValueError("expect needs the ports' states; remove collectors.ports: false")
        if self.queue_pairs.enabled and not self.collectors.hw_counters:
            raise ValueError("queue_pairs needs the error counters; remove collectors.hw_counters")
        if not self.peers.secret_file and (
            self.responder.enabled or any(p.peer for p in self.probes)
        ):
            raise ValueError(
                "the responder and probes of peers need a secret; set peers.secret_file"
            )
        for name, kind in ("kmsg", KmsgLog), ("jobs", JobsLog):
            if sum(isinstance(log, kind) for log in self.logs) > 1:
                raise ValueError(
                    f"two {name} entries in logs would count everything twice; remove one"
                )

    @property
    def survey_path(self) -> str:
        return self.survey_file or SURVEY_FILE
