"""The one judge of this host's health. Scrapes, the status page and `doctor --url` all ask it."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace as replace_field

from mlx_exporter.cables.cabling import Cabling
from mlx_exporter.cables.survey_file import SurveyFile
from mlx_exporter.catalogue.finding import Finding, NotChecked, Verdict, verdict_of, worst_first
from mlx_exporter.config.schema import Config
from mlx_exporter.counting.checkpointer import Checkpointer
from mlx_exporter.health.checks import run_checks
from mlx_exporter.health.history import WATCH_KEY, History, Reading
from mlx_exporter.health.observation import Invocation, Observation
from mlx_exporter.host.boot import BootReader
from mlx_exporter.host.ethtool import EthtoolPoller
from mlx_exporter.host.reader import HostReader
from mlx_exporter.host.settings import SettingsReader
from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.jobs.poller import JobPoller
from mlx_exporter.jobs.queue_pairs import QueuePairWatch
from mlx_exporter.jobs.usage import Usage
from mlx_exporter.probes.schedule import Scheduler
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import SlowFile
from mlx_exporter.store.actions import FILE, Action, UnusableActionsError, read_actions
from mlx_exporter.store.health import Watch
from mlx_exporter.store.state import Changes, EventLabels, State

_SHARED_SECONDS = 1


class Inputs(NamedTuple):
    config: Config
    reader: HostReader
    poller: EthtoolPoller | None
    checkpointer: Checkpointer
    scheduler: Scheduler
    survey: SurveyFile | None = None
    jobs: JobPoller | None = None
    queue_pairs: QueuePairWatch | None = None
    invocation: Invocation = Invocation()
    settings: SettingsReader | None = None


@dataclass(frozen=True, slots=True)
class Health:
    seen: Observation
    # Worst first.
    findings: list[Finding]
    not_checked: Sequence[NotChecked] = ()

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.findings)

    def as_json(self) -> dict[str, object]:
        return {
            "verdict": self.verdict,
            "findings": [finding.as_json() for finding in self.findings],
            "not_checked": [own.as_json() for own in self.not_checked],
            "job_problems": sorted(self.seen.usage.problems),
        }


class Judge:
    """Keeps the history, which outlives reloads. It judges on the scrape's thread."""

    def __init__(self, clock: Clock, boot: BootReader, state_dir: Path) -> None:
        self._clock = clock
        self._boot = boot
        self._actions = SlowFile("repairs", partial(_actions_in, state_dir))
        self._history = self._saved = History()
        self._is_first = True
        self._on_change: Callable[[], object] = lambda: None
        self._read_at = clock.monotonic()
        # It is never held during I/O, so the event loop may take it.
        self._lock = threading.Lock()

    @property
    def idle_seconds(self) -> float:
        return self._clock.monotonic() - self._read_at

    def last_watch(self) -> Watch:
        """As of the last reading. It reads nothing."""
        return self._history.watch

    def is_retired(self, device: str, port: int) -> bool:
        """As of the last reading."""
        past = self._history.devices.get(device)
        return past is not None and port in past.retired_ports

    def close(self) -> None:
        self._actions.close()

    def restore(self, saved: State, on_change: Callable[[], object], *, was_lost: bool) -> Watch:
        """`on_change` is called, on the judging thread, when there is something to save."""
        with self._lock:
            self._history = self._saved = History.of(saved)
            if was_lost:
                watch = replace_field(self._history.watch, lost_at=self._clock.time())
                self._history = replace(self._history, watch=watch)
            self._on_change, self._is_first = on_change, True
            return self._history.watch

    def collect(self, changes: Changes, usage: Usage) -> None:
        history = self._history
        changes.add_difference("links", self._saved.devices, history.devices)
        if history.devices or history.watch.applied:
            jobs = {device: tuple(own) for device, own in usage.intervals.items()}
            changes.written.watch[WATCH_KEY] = replace_field(history.watch, jobs=jobs)
        self._saved = history

    def watch(self, inputs: Inputs) -> None:
        """Updates the history and runs no checks, which reads less. Blocks as `judge` does."""
        self._observe(inputs, inputs.reader.read_ports)

    def judge(self, inputs: Inputs) -> Health:
        """Blocks while the devices are read."""
        seen = self._observe(inputs, inputs.reader.read)
        if inputs.settings:
            seen = replace(seen, settings=inputs.settings.read(seen.snapshot))
        findings, not_checked = run_checks(seen)
        if inputs.settings and not seen.settings:
            not_checked.append(NotChecked("settings", "their reading has not finished"))
        with self._lock:
            self._history, findings = self._history.dating(findings, seen.now)
        return Health(seen, worst_first(findings), not_checked)

    def _observe(self, inputs: Inputs, read: Callable[[], Snapshot]) -> Observation:
        self._read_at = self._clock.monotonic()
        config, checkpointer = inputs.config, inputs.checkpointer
        # First, so that the counters are no older than those of any action.
        actions, flaw = self._actions.read() or ((), "is on a disk that does not answer")
        snapshot = _with_statistics(read(), inputs.poller)
        if inputs.queue_pairs:
            inputs.queue_pairs.note(snapshot)
        now, published = self._clock.time(), checkpointer.published
        cabling = inputs.survey.cabling(snapshot, now) if inputs.survey else Cabling()
        boot, usage = self._boot.read(now), inputs.jobs.usage if inputs.jobs else Usage()
        usage = replace(usage, problems=usage.problems | checkpointer.pipelines.blind_spots)
        faults = published.faults.values()
        with self._lock:
            before = self._history
            reading = Reading(
                snapshot, cabling, now, boot, config, usage, actions, self._is_first, faults
            )
            self._history = history = before.after(reading)
            self._is_first = False
        if (history.devices, history.watch.applied) != (before.devices, before.watch.applied):
            self._on_change()
        return Observation(
            snapshot,
            config,
            now,
            history,
            history.watch.booted_at,
            cabling,
            usage,
            stuck=inputs.queue_pairs.stuck if inputs.queue_pairs else (),
            probes=inputs.scheduler.statuses,
            # A central source's events have an origin host, and are not this host's.
            logged_events={
                (labels.device, labels.event): series
                for labels, series in published.counts.items()
                if isinstance(labels, EventLabels) and not labels.origin_host
            },
            kernel_events=published.kernel_events,
            accusations=published.accusations,
            faults=faults,
            has_state=checkpointer.has_state,
            actions_flaw=flaw,
            invocation=inputs.invocation,
        )


class SharedHealth:
    """Lets different requests that come together cost the adapters one reading.

    Whoever asks twice gets a new one: two scrapes of one reading would show no traffic.
    Only the scrape's thread may use it.
    """

    def __init__(self, judge: Callable[[], Health], clock: Clock) -> None:
        self._judge = judge
        self._clock = clock
        self._last: Health | None = None
        self._read_at = 0.0
        self._given_to: set[str] = set()

    def given_to(self, asker: str) -> Health:
        now = self._clock.time()
        is_recent = abs(now - self._read_at) < _SHARED_SECONDS
        if not self._last or not is_recent or asker in self._given_to:
            self._last, self._read_at, self._given_to = self._judge(), now, set()
        self._given_to.add(asker)
        return self._last


def _actions_in(state_dir: Path) -> tuple[tuple[Action, ...], str | None]:
    """Also gives what is wrong with the file."""
    try:
        return read_actions(state_dir / FILE), None
    except UnusableActionsError as error:
        return (), str(error)


def _with_statistics(snapshot: Snapshot, poller: EthtoolPoller | None) -> Snapshot:
    if not poller:
        return snapshot
    polled: dict[str, dict[str, dict[str, int]]] = {}
    for name, netdev, statistics in poller.readings:
        if statistics:
            polled.setdefault(name, {})[netdev] = dict(statistics)
    rates = poller.rates
    devices = (
        replace(device, statistics=own, rates={n: rates[n] for n in own if n in rates})
        if (own := polled.get(device.name))
        else device
        for device in snapshot.devices
    )
    return replace(snapshot, devices=tuple(devices))
