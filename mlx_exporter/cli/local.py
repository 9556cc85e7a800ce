"""This host with its exporter's saved history, for the commands that work whether or not it runs.

They judge the host as the exporter would: the saved history, then the actions that it has not yet
applied, then a reading of their own.
"""

import os
import re
import sys
import time
import uuid
from argparse import Namespace
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from mlx_exporter.cables.survey_file import SurveyFile
from mlx_exporter.catalogue.finding import Finding, worst_first
from mlx_exporter.cli.settings import device_list, read_config, read_host
from mlx_exporter.config.device_lists import is_glob, is_listed
from mlx_exporter.config.schema import PACKAGED_CONFIG, PACKAGED_STATE, Config
from mlx_exporter.config.values import ConfigError, split_list
from mlx_exporter.health.checks import run_checks
from mlx_exporter.health.counters import values_of
from mlx_exporter.health.history import History, Reading
from mlx_exporter.health.judge import Health
from mlx_exporter.health.observation import Invocation, Observation, link_of
from mlx_exporter.host.boot import Boot
from mlx_exporter.jobs.usage import Usage
from mlx_exporter.probes.schedule import SavedResults, Scheduler
from mlx_exporter.runtime.wording import printable
from mlx_exporter.store import actions
from mlx_exporter.store.actions import Action, Kind, Target, UnusableActionsError
from mlx_exporter.store.folder import FILE, folder_for, read_copy
from mlx_exporter.store.health import ADAPTER, DeviceHistory
from mlx_exporter.store.state import State

K = TypeVar("K")

# By the key of an adapter's history: the chosen links, or none for the adapter with all its links.
Chosen = dict[str, tuple[str, ...]]


def exporter_config(config_file: Path | None) -> Config:
    return read_config(config_file or (PACKAGED_CONFIG if PACKAGED_CONFIG.exists() else None))


class LocalHost:
    def __init__(self, args: Namespace, *, needs_state: bool = True) -> None:
        self.config = exporter_config(args.config_file)
        self.sysfs: Path = args.sysfs
        self._invocation = Invocation(args.config_file, self.sysfs, "SUDO_USER" in os.environ)
        self._waiting: Sequence[Action] = ()
        self._flaw: str | None = None
        self._saved = State()
        # If this is set, the host is judged by one reading, as `doctor` does.
        self.why_no_history: str | None = None
        try:
            self._read_state()
            if not (needs_state or self._saved.watch):
                self.why_no_history = f"the exporter has saved none in {self._folder}"
        except ConfigError as error:
            if needs_state:
                raise
            self.why_no_history = str(error)
        self._history = History.of(self._saved)
        self._applied = self._history.watch.applied
        self.last_read_at = self._history.watch.read_at

    def _read_state(self) -> None:
        self._folder = _state_folder(self.config)
        # Before the history, or an action could leave the file after the history was read.
        try:
            self._waiting = actions.read_actions(self._folder / actions.FILE)
        except UnusableActionsError as error:
            self._flaw = str(error)
        self._saved = read_copy(self._folder)

    def judge(self) -> Health:
        """Reads the host anew."""
        snapshot, now, config = read_host(self.sysfs, self.config), time.time(), self.config
        with closing(SurveyFile(config)) as survey:
            cabling = survey.cabling(snapshot, now)
        reading = Reading(
            snapshot, cabling, now, Boot("", None), config, Usage(), self._waiting, True
        )
        self._history = history = self._history.after(reading)
        results = SavedResults(self._saved.probes)
        seen = Observation(
            snapshot,
            config,
            now,
            None if self.why_no_history else history,
            history.watch.booted_at,
            cabling,
            probes=[results.restored(own) for own in Scheduler(config, self.sysfs, None).statuses],
            kernel_events=self._saved.kernel_events,
            actions_flaw=None if self.why_no_history else self._flaw,
            invocation=self._invocation,
        )
        return Health(seen, worst_first(run_checks(seen).findings))

    def record(self, kind: Kind, chosen: Chosen, seen: Observation, **fields: object) -> Health:
        """Leaves an action for the exporter, and returns the health that follows from it."""
        targets = tuple(_target(key, links, seen) for key, links in chosen.items())
        action = replace(Action(uuid.uuid4().hex, kind, seen.now, targets), **fields)
        try:
            set_aside = actions.add_action(self._folder, action, self._applied)
        except OSError as error:
            why = f"{error.strerror}; nothing was changed"
            raise ConfigError(f"cannot write the state in {self._folder}: {why}") from None
        if set_aside:
            what = f"{self._folder / actions.FILE} {self._flaw or 'is damaged'}"
            print(f"warning: {what}. It is kept as {set_aside}, and not applied.", file=sys.stderr)
        self._waiting, self._flaw = (*self._waiting, action), None
        return self.judge()


def _state_folder(config: Config) -> Path:
    """Without `state_dir`, the folder in which an exporter has saved. None is ever created."""
    if config.state_dir or os.environ.get("STATE_DIRECTORY"):
        folders = [folder_for(config.state_dir)]
    else:
        folders = [PACKAGED_STATE, folder_for(None)]
    for folder in folders:
        try:
            os.stat(folder / ("." if config.state_dir else FILE))
            if folder.is_dir():
                return folder
        except PermissionError:
            raise ConfigError(f"cannot read the state in {folder}; run this with sudo") from None
        except OSError:
            continue
    raise ConfigError(
        f"no exporter's state is in {' or '.join(map(str, folders))}; start the exporter once, "
        "or name its configuration with --config.file"
    )


def _target(key: str, links: tuple[str, ...], seen: Observation) -> Target:
    past = seen.remembered[key]
    read = (values_of(device, ()) for device in seen.snapshot.devices if device.name == key)
    return Target(past.name, past.pci_address, past.guid, links, next(read, {}))


def choose(seen: Observation, devices: Sequence[str], switch: str | None = None) -> Chosen:
    """What DEVICE and --switch name. With neither, every adapter."""
    known = {
        key: KnownDevice(label_of(key, own), own.pci_address, bool(own.missing_since), own.links())
        for key, own in seen.remembered.items()
    }
    chosen: Chosen = find_devices(devices, known) if devices else dict.fromkeys(known, ())
    return chosen if switch is None else _leading_to(switch, chosen, seen)


class KnownDevice(NamedTuple):
    label: str
    pci_address: str | None
    is_lost: bool
    links: Collection[str]


def find_devices(words: Sequence[str], known: Mapping[K, KnownDevice]) -> dict[K, tuple[str, ...]]:
    """The keys of the adapters that are listed, each with its ports, or none for all of it."""
    found: dict[K, tuple[str, ...]] = {}
    for item in split_list(device_list("DEVICE", words)):
        for key, ports in _matches(item, known).items():
            is_whole = not ports or found.get(key) == ()
            found[key] = () if is_whole else tuple(dict.fromkeys((*found.get(key, ()), *ports)))
    return found


def _matches(item: str, known: Mapping[K, KnownDevice]) -> dict[K, list[str]]:
    name, _, port = item.partition("/")
    keys = [
        k for k, own in known.items() if is_listed(name.lower(), own.label.lower(), own.pci_address)
    ]
    if not keys:
        labels = ", ".join(own.label for own in known.values()) or "none"
        raise ConfigError(printable(f"this host has no device {name!r}; it has: {labels}"))
    if not is_glob(name):
        # A lost adapter comes first, since another can have its address after a reboot.
        keys = [min(keys, key=lambda key: not known[key].is_lost)]
    if not port:
        return {key: [] for key in keys}
    found = {
        key: ports
        for key in keys
        if (ports := [n for n in known[key].links if n.isdigit() and fnmatchcase(n, port)])
    }
    if not found:
        raise ConfigError(printable(f"{name} has no port {port!r}"))
    return found


def _leading_to(switch: str, chosen: Chosen, seen: Observation) -> Chosen:
    found: Chosen = {}
    for key, links in chosen.items():
        for link, ends in seen.remembered[key].ends.items():
            names = [ends.switch, ends.switch_id, *_descriptions(key, link, seen)]
            if _plain(switch) in map(_plain, filter(None, names)) and link in (links or [link]):
                # A bond's port goes down with its members.
                found[key] = (*found.get(key, ()), link, *([] if link.isdigit() else ["1"]))
    if found:
        return {key: tuple(dict.fromkeys(links)) for key, links in found.items()}
    every = (ends.switch for key in chosen for ends in seen.remembered[key].ends.values())
    switches = ", ".join(sorted(set(filter(None, every))))
    hint = f"they lead to {switches}" if switches else "run `mlx-exporter survey`, or name devices"
    raise ConfigError(printable(f"no link of this host is known to lead to {switch!r}; {hint}"))


def _descriptions(device: str, place: str, seen: Observation) -> Iterator[str | None]:
    links = seen.cabling.links.get(device, ())
    return (own.neighbor.description for own in links if own.place == place and own.neighbor)


def _plain(name: str) -> str:
    """As the alerts write a switch's id into a command."""
    return re.sub(r"[^\w.:-]", "_", name.strip().lower(), flags=re.ASCII)


def label_of(key: str, past: DeviceHistory) -> str:
    """How a command names the adapter."""
    return key if key == past.name else past.pci_address or key


def concerns(finding: Finding, chosen: Chosen, seen: Observation) -> bool:
    for key, links in chosen.items():
        past = seen.remembered[key]
        is_of_link = not links or link_of(finding, past) in (ADAPTER, *links)
        if is_of_link and finding.place in (label_of(key, past), past.pci_address):
            return True
    return False


def say(text: str) -> None:
    print(printable(text))


def say_findings(findings: Sequence[Finding]) -> None:
    for finding in findings:
        say(f"  {finding.place or 'this host'} {finding.check}: {finding.description}")
        if finding.until:
            say(f"    {finding.until}")
