"""The simulated host's last days: a link that flapped and was repaired, and one that was not.

The exporter's own history is given readings with past times, and is saved as its state.
"""

from contextlib import closing
from pathlib import Path

from mlx_exporter.cables.survey_file import SurveyFile
from mlx_exporter.config.schema import Config
from mlx_exporter.demo.host import SimulatedSysfs
from mlx_exporter.health.history import WATCH_KEY, History, Reading
from mlx_exporter.host.boot import Boot
from mlx_exporter.host.reader import HostReader
from mlx_exporter.jobs.usage import Usage
from mlx_exporter.store.actions import Action, Target
from mlx_exporter.store.folder import Folder
from mlx_exporter.store.state import Changes, State

REPAIRED, UNREPAIRED = "mlx5_0", "mlx5_1"
_HOUR = 3600
# After the first.
_DROP_SECONDS = 0, 1130, 2870
_SCRAPE_SECONDS = 15


def write_past(sysfs: SimulatedSysfs, config: Config, state_dir: Path, now: float) -> None:
    history = History()

    def read(at: float, *actions: Action) -> None:
        nonlocal history
        sysfs.survey(at)
        snapshot = reader.read_ports()
        cabling = survey.cabling(snapshot, at)
        reading = Reading(snapshot, cabling, at, Boot("", None), config, Usage(), actions, False)
        history = history.after(reading)

    def flap(device: str, start: float) -> None:
        for seconds in _DROP_SECONDS:
            read(start + seconds)
            sysfs.count(device, "counters/link_downed", 1)
            read(start + seconds + _SCRAPE_SECONDS)

    with (
        closing(HostReader(sysfs.root, deadline_seconds=60)) as reader,
        closing(SurveyFile(config)) as survey,
    ):
        flap(UNREPAIRED, now - 40.3 * _HOUR)
        flap(REPAIRED, now - 22.6 * _HOUR)
        sysfs.swap_cable(REPAIRED)
        card, at = history.devices[REPAIRED], now - 19.2 * _HOUR
        target = Target(REPAIRED, card.pci_address, card.guid)
        read(at, Action("demo", "repair", at, (target,), note="the cable was kinked"))
        read(now)
    state = State(links=dict(history.devices), watch={WATCH_KEY: history.watch})
    with closing(Folder(state_dir)) as folder:
        folder.save(Changes(state, is_whole=True))
