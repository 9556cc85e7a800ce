"""The one judge of this host's health. Scrapes, the status page and `doctor --url` all ask it."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from mlx_exporter.cables.cabling import Cabling
from mlx_exporter.cables.survey_file import SurveyFile
from mlx_exporter.catalogue.finding import Finding, Verdict, verdict_of, worst_first
from mlx_exporter.config.schema import Config
from mlx_exporter.counting.checkpointer import Checkpointer
from mlx_exporter.health.checks import check_host, events, links
from mlx_exporter.health.context import with_context
from mlx_exporter.health.history import History
from mlx_exporter.host.ethtool import EthtoolPoller
from mlx_exporter.host.reader import HostReader
from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.jobs.poller import JobPoller
from mlx_exporter.jobs.queue_pairs import QueuePairWatch
from mlx_exporter.probes import report
from mlx_exporter.probes.result import Failure
from mlx_exporter.probes.schedule import Scheduler
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.store.health import Watch
from mlx_exporter.store.state import Changes, EventLabels, State

_WATCH_KEY = "last"
_OF_SETUP = ("perftest_missing", "memlock", "no_such_device", "refused_by_peer")


class Inputs(NamedTuple):
    config: Config
    reader: HostReader
    poller: EthtoolPoller | None
    checkpointer: Checkpointer
    scheduler: Scheduler
    survey: SurveyFile | None = None
    jobs: JobPoller | None = None
    queue_pairs: QueuePairWatch | None = None


@dataclass(frozen=True, slots=True)
class Health:
    snapshot: Snapshot
    history: History
    # Worst first.
    findings: list[Finding]
    excesses: list[links.Excess]

    @property
    def cabling(self) -> Cabling:
        return self.snapshot.cabling

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.findings)

    def as_json(self) -> dict[str, object]:
        return {
            "verdict": self.verdict,
            "findings": [finding.as_json() for finding in self.findings],
            "job_problems": sorted(self.snapshot.usage.problems),
        }


class Judge:
    """Keeps the history, which outlives reloads. It judges on the scrape's thread."""

    def __init__(self, clock: Clock, boot_id: str) -> None:
        self._clock = clock
        self._boot_id = boot_id
        self._history = self._saved = History()
        self._on_change: Callable[[], object] = lambda: None
        self._read_at = clock.monotonic()
        # Held for no I/O, so the event loop may take it.
        self._lock = threading.Lock()

    @property
    def idle_seconds(self) -> float:
        return self._clock.monotonic() - self._read_at

    def restore(self, saved: State, on_change: Callable[[], object]) -> None:
        """`on_change` is called, on the judging thread, when there is something to save."""
        with self._lock:
            self._history = self._saved = History(saved.watch.get(_WATCH_KEY, Watch()), saved.links)
            self._on_change = on_change

    def collect(self, changes: Changes) -> None:
        history = self._history
        changes.add_difference("links", self._saved.devices, history.devices)
        if history.devices:
            changes.written.watch[_WATCH_KEY] = history.watch
        self._saved = history

    def watch(self, inputs: Inputs) -> None:
        """Keeps the history up, for less than a judgement costs. Blocks as `judge` does."""
        self._remember(inputs, inputs.reader.read_ports)

    def judge(self, inputs: Inputs) -> Health:
        """Blocks while the devices are read."""
        config, thresholds = inputs.config, inputs.config.thresholds
        snapshot, history = self._remember(inputs, inputs.reader.read)
        now = history.now
        snapshot = _with_cables_and_jobs(snapshot, inputs, now)
        published = inputs.checkpointer.published
        logged = {
            (labels.device, labels.event): series.last
            for labels, series in published.counts.items()
            if isinstance(labels, EventLabels) and not labels.origin_host
        }
        findings = [
            *check_host(snapshot, config.expect, thresholds, history),
            *events.check(snapshot, published.kernel_events, logged, thresholds, now),
            *_of_probes(inputs.scheduler),
        ]
        findings = [with_context(finding, snapshot, now) for finding in findings]
        excesses = links.excesses(snapshot, thresholds, history)
        return Health(snapshot, history, worst_first(findings), excesses)

    def _remember(self, inputs: Inputs, read: Callable[[], Snapshot]) -> tuple[Snapshot, History]:
        self._read_at = self._clock.monotonic()
        snapshot = _with_statistics(read(), inputs.poller)
        if inputs.queue_pairs:
            inputs.queue_pairs.note(snapshot)
        with self._lock:
            before, now, thresholds = self._history, self._clock.time(), inputs.config.thresholds
            self._history = history = before.after(snapshot, now, self._boot_id, thresholds)
        if history.devices != before.devices:
            self._on_change()
        return snapshot, history


def _with_statistics(snapshot: Snapshot, poller: EthtoolPoller | None) -> Snapshot:
    polled: dict[str, dict[str, dict[str, int]]] = {}
    for device, netdev, statistics in poller.readings if poller else ():
        if statistics:
            polled.setdefault(device, {})[netdev] = dict(statistics)
    devices = (
        replace(device, statistics=polled[device.name]) if device.name in polled else device
        for device in snapshot.devices
    )
    return replace(snapshot, devices=tuple(devices))


def _with_cables_and_jobs(snapshot: Snapshot, inputs: Inputs, now: float) -> Snapshot:
    return replace(
        snapshot,
        cabling=inputs.survey.cabling(snapshot, now) if inputs.survey else snapshot.cabling,
        usage=inputs.jobs.usage if inputs.jobs else snapshot.usage,
        stuck=inputs.queue_pairs.stuck if inputs.queue_pairs else (),
    )


def _of_probes(scheduler: Scheduler) -> Iterator[Finding]:
    """Only warnings: the fault may be at the other end."""
    for status in scheduler.statuses:
        probe, result = status.probe, status.result
        if result and (grade := report.grade(probe, result)) in ("failed", "slow"):
            what = "failed" if grade == "failed" else "was slow"
            measured = report.measured(probe, result)
            is_setup = isinstance(result.outcome, Failure) and result.outcome.reason in _OF_SETUP
            yield Finding(
                "probe_cannot_run" if is_setup else "probe_failed",
                "warning",
                f"Probe {probe.name}, {report.path(probe)}, {what}: {measured}.",
                f"Run it for a diagnosis: `mlx-exporter probe --config.file FILE {probe.name}`.",
                probe.device,
            )
