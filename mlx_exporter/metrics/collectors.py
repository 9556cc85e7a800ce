"""Every collector, under the `collector` label of its success and duration metrics."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from mlx_exporter.config.schema import Config
from mlx_exporter.health.judge import Health, Inputs
from mlx_exporter.metrics.ethtool import EthtoolCollector
from mlx_exporter.metrics.host import HostCollector
from mlx_exporter.metrics.jobs import JobCollector, QueuePairCollector
from mlx_exporter.metrics.logs import LogCollector
from mlx_exporter.metrics.probes import ProbeCollector
from mlx_exporter.metrics.process import ProcessCollector, Reloads
from mlx_exporter.metrics.scrape import Collector, Scrape
from mlx_exporter.runtime.clock import Clock


@dataclass(frozen=True, slots=True)
class Parts:
    """What collectors are made from, beside the judge's `Inputs`."""

    judge: Callable[[], Health]
    host_name: str
    clock: Clock
    started_at: float
    reloads: Reloads
    responder_statuses: Counter[int] | None


# Each row runs at the start and at every reload, and gives None if its collector is off.
COLLECTORS: dict[str, Callable[[Config, Inputs, Parts], Collector | None]] = {
    "logs": lambda c, i, p: LogCollector(i.checkpointer, p.clock, p.host_name, c.logs),
    "host": lambda c, i, p: HostCollector(p.judge, c.collectors, c.expect, p.host_name),
    "probes": lambda c, i, p: ProbeCollector(i.scheduler, p.responder_statuses),
    "config": lambda c, i, p: p.reloads,
    "ethtool": lambda c, i, p: EthtoolCollector(i.poller) if i.poller else None,
    "jobs": lambda c, i, p: (
        JobCollector(i.jobs, i.checkpointer.pipelines, c.jobs.max_series) if i.jobs else None
    ),
    "queue_pairs": lambda c, i, p: (
        QueuePairCollector(i.queue_pairs, c.jobs.max_series) if i.queue_pairs else None
    ),
    "process": lambda c, i, p: ProcessCollector(p.started_at) if c.collectors.process else None,
}


def scrape_of(inputs: Inputs, parts: Parts) -> Scrape:
    made = {name: make(inputs.config, inputs, parts) for name, make in COLLECTORS.items()}
    collectors = {name: collector for name, collector in made.items() if collector}
    return Scrape(collectors, inputs.config.collectors.profile)
