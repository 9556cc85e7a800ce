"""A simulated host, and its last days. The real judge reads its files, with the clock set back."""

import time
import uuid
from contextlib import closing
from pathlib import Path

from mlx_exporter.cables.survey_file import SurveyFile
from mlx_exporter.config.schema import Config
from mlx_exporter.counting.checkpointer import Checkpointer
from mlx_exporter.counting.recorder import ThisHost
from mlx_exporter.demo.sysfs import SimulatedSysfs
from mlx_exporter.health.judge import Health, Inputs, Judge
from mlx_exporter.health.observation import Invocation
from mlx_exporter.host.boot import BootReader
from mlx_exporter.host.reader import HostReader
from mlx_exporter.host.settings import SettingsReader
from mlx_exporter.host.sysfs import Roots
from mlx_exporter.jobs.usage import Usage
from mlx_exporter.probes.schedule import Scheduler
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.store.actions import Action, Target, add_action
from mlx_exporter.store.folder import Folder
from mlx_exporter.store.state import Changes, State
from mlx_exporter.store.store import Store

REPAIRED, UNREPAIRED = "mlx5_0", "mlx5_1"
HOUR = 3600
_FLAP_SECONDS = 0, 1130, 2870
_SCRAPE_SECONDS = 15
# From the start of a flap until the host has seen its last drop.
WHOLE_FLAP_SECONDS = _FLAP_SECONDS[-1] + _SCRAPE_SECONDS


class _SetClock(Clock):
    now = 0.0

    def time(self) -> float:
        return self.now


class SimulatedHost:
    """Its methods take Unix times, which must not go back."""

    def __init__(
        self,
        sysfs: SimulatedSysfs,
        config: Config,
        state_dir: Path,
        config_file: Path | None = None,
    ) -> None:
        state_dir.mkdir(exist_ok=True)
        self.sysfs, self._state_dir = sysfs, state_dir
        self._clock = clock = _SetClock()
        self._surveyed_at = 0.0
        self._has_traffic = self._is_saved = False
        # By device and counter: its growth in a second, once there is traffic.
        self.rates: dict[tuple[str, str], float] = {}
        self._judge = Judge(clock, BootReader(sysfs.procfs, sysfs.root), state_dir)
        self._judge.restore(State(), self._note_change, was_lost=False)
        self.last_watch = self._judge.last_watch
        self.inputs = Inputs(
            config,
            HostReader(sysfs.root, deadline_seconds=60, max_descriptors=0),
            None,
            Checkpointer(State(), Store(state_dir, clock), ThisHost(sysfs.root, clock), clock),
            Scheduler(config, sysfs.root, None),
            SurveyFile(config),
            invocation=Invocation(config_file, sysfs.root, needs_sudo=False),
            settings=SettingsReader(Roots(sysfs.root, sysfs.procfs), clock),
        )

    def close(self) -> None:
        for part in self._judge, self.inputs.reader, self.inputs.survey, self.inputs.settings:
            if part:
                part.close()

    def health(self, at: float | None = None) -> Health:
        self._move_to(at or time.time())
        return self._judge.judge(self.inputs)

    def saved_health(self) -> Health:
        """Saves the history if it has changed, as an exporter does, since commands read it."""
        health = self.health()
        if not self._is_saved:
            self.save()
        return health

    def start_traffic(self) -> None:
        self.sysfs.add_counters_and_sensors()
        self._has_traffic = True

    def watch(self, at: float) -> None:
        self._move_to(at)
        self._judge.watch(self.inputs)

    def drop(self, device: str, at: float) -> None:
        """The link goes down, and is back at the next scrape."""
        self.watch(at)
        self.sysfs.count(device, "counters/link_downed", 1)
        self.watch(at + _SCRAPE_SECONDS)

    def flap(self, device: str, at: float) -> None:
        for seconds in _FLAP_SECONDS:
            self.drop(device, at + seconds)

    def repair(self, device: str, at: float, note: str) -> None:
        """As `mlx-exporter repaired` records it."""
        card = self.health(at).seen.remembered[device]
        target = Target(device, card.pci_address, card.guid)
        add_action(self._state_dir, Action(uuid.uuid4().hex, "repair", at, (target,), note), ())
        self.watch(at)

    def save(self) -> None:
        """For an exporter or a command that is given the same state."""
        self._judge.collect(changes := Changes(is_whole=True), Usage())
        with closing(Folder(self._state_dir)) as folder:
            folder.save(changes)
        self._is_saved = self.inputs.checkpointer.store.can_save = True

    def _note_change(self) -> None:
        self._is_saved = False

    def _move_to(self, at: float) -> None:
        if self._has_traffic and self._clock.now:
            seconds = max(at - self._clock.now, 0)
            self.sysfs.carry_traffic(seconds)
            for (device, counter), rate in self.rates.items():
                self.sysfs.count(device, counter, round(rate * seconds))
        self._clock.now = at
        if at - self._surveyed_at > HOUR:
            self.sysfs.survey(at)
            self._surveyed_at = at


def write_past(sysfs: SimulatedSysfs, config: Config, state_dir: Path, now: float) -> None:
    """Of the one-host demo: a link that flapped and was repaired, and one that was not."""
    with closing(SimulatedHost(sysfs, config, state_dir)) as host:
        host.flap(UNREPAIRED, now - 40.3 * HOUR)
        host.flap(REPAIRED, now - 22.6 * HOUR)
        sysfs.cables[REPAIRED] += "-NEW"
        host.repair(REPAIRED, now - 19.2 * HOUR, "the cable was kinked")
        host.watch(now)
        host.save()
