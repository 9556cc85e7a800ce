"""What a check is given, and what it gives back."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mlx_exporter.cables.cabling import Cabling
from mlx_exporter.catalogue.checks import DROPS, HELD_CHECKS, RECENT_SECONDS
from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.catalogue.terms import Severity
from mlx_exporter.config.schema import PACKAGED_CONFIG, Config
from mlx_exporter.health.excess import Excess, excesses_of
from mlx_exporter.health.history import History, is_in_boot_grace
from mlx_exporter.health.tracking import window_over
from mlx_exporter.host.pci_config import PciConfig
from mlx_exporter.host.settings import HostSettings
from mlx_exporter.host.snapshot import Device, Port, Snapshot
from mlx_exporter.jobs.usage import Stuck, Usage
from mlx_exporter.probes.schedule import ProbeStatus
from mlx_exporter.store.health import ADAPTER, DeviceHistory, Episode, FailureRecord, Growth, Window
from mlx_exporter.store.state import Accusation, Logged, Series

# In the advice of a `Problem`, this stands for the advice of its check's row.
USUAL_ADVICE = "{usual}"
_NOTHING_KNOWN = DeviceHistory()


class Invocation(NamedTuple):
    """What a command needs in order to find this exporter's configuration, sysfs and state."""

    config_file: Path | None = None
    sysfs: Path = Path("/sys")
    needs_sudo: bool = True

    @property
    def flags(self) -> str:
        """Each follows a space."""
        sysfs = None if self.sysfs == Path("/sys") else self.sysfs
        paths = {"--config.file": self.config_file, "--path.sysfs": sysfs}
        return "".join(f" {flag} {shlex.quote(str(path))}" for flag, path in paths.items() if path)

    def command(self, name: str, *arguments: str) -> str:
        """For the commands that find the packaged configuration by themselves."""
        is_packaged = self.config_file == PACKAGED_CONFIG
        flags = self._replace(config_file=None).flags if is_packaged else self.flags
        words = f"mlx-exporter {name}{flags} {shlex.join(arguments)}".strip()
        return f"sudo {words}" if self.needs_sudo else words


@dataclass(frozen=True)
class Observation:
    """All that is known of the host at one time. A check reads no file or clock itself."""

    snapshot: Snapshot
    config: Config
    now: float
    # It includes `snapshot`. None for `doctor` without `--url`, which reads the host once.
    history: History | None = None
    booted_at: float | None = None
    # The rest is as of its last poll.
    cabling: Cabling = field(default_factory=Cabling)
    usage: Usage = field(default_factory=Usage)
    stuck: Sequence[Stuck] = ()
    probes: Sequence[ProbeStatus] = ()
    # This host's events, by device and event: those of any log, and when the kernel logged each.
    logged_events: Mapping[tuple[str, str], Series] = field(default_factory=dict)
    kernel_events: Mapping[tuple[str, str], float] = field(default_factory=dict)
    accusations: Collection[Accusation] = ()
    # The latest faults in logs, of any host.
    faults: Collection[Logged] = ()
    # Whether the saved history has been loaded, and what is wrong with the record of repairs.
    has_state: bool = True
    actions_flaw: str | None = None
    # None until they have been read.
    settings: HostSettings | None = None
    invocation: Invocation = Invocation()  # noqa: RUF009 - a tuple cannot change

    @property
    def is_booting(self) -> bool:
        return is_in_boot_grace(self.booted_at, self.now, self.config.thresholds)

    @property
    def remembered(self) -> Mapping[str, DeviceHistory]:
        return self.history.devices if self.history else {}

    @property
    def failures(self) -> FailureRecord:
        return self.history.watch.failures if self.history else FailureRecord()

    def past_of(self, device: str) -> DeviceHistory:
        return self.remembered.get(device, _NOTHING_KNOWN)

    def open_episodes(self, *checks: str) -> Iterator[tuple["Where", DeviceHistory, Episode]]:
        """Without those of retired ports."""
        for key, past in self.remembered.items():
            retired = set(map(str, past.retired_ports))
            for episode in past.episodes:
                if episode.end is None and episode.check in checks and episode.link not in retired:
                    yield where_of(key, past, episode.link), past, episode

    def past_at(self, where: "Where") -> DeviceHistory:
        """A lost adapter whose name another device has taken goes by its PCI address."""
        if where.device or not where.pci_address:
            return self.past_of(where.device or "")
        there = (own for own in self.remembered.values() if own.pci_address == where.pci_address)
        return next((own for own in there if own.missing_since), _NOTHING_KNOWN)

    def windows(self) -> Iterator[tuple["Where", Window]]:
        """All that are open."""
        yield from ((Where(), own) for own in (self.history.watch.windows if self.history else ()))
        for key, past in self.remembered.items():
            yield from ((where_of(key, past, own.link), own) for own in past.windows)

    def window_over(self, past: DeviceHistory, link: str = ADAPTER) -> Window | None:
        host = self.history.watch.windows if self.history else ()
        return window_over(link, (*host, *past.windows))

    def repaired_command(self, where: "Where", *flags: str) -> str:
        """It names the port if the card has another, which the command must leave alone."""
        name, ports = where.place or "", self.past_at(where).links()
        has_several = sum(map(str.isdigit, ports)) > 1
        target = f"{name}/{where.port}" if where.port and has_several else name
        return self.invocation.command("repaired", *flags, target)

    def pci_config(self, address: str) -> PciConfig:
        """As this process could read it, or else as root's survey of this boot did."""
        if not self.settings:
            return PciConfig()
        own, survey = self.settings.topology.configs.get(address, PciConfig()), self.cabling.survey
        if own.acs is not None or not survey or self.cabling.flaw:
            return own
        is_of_this_boot = self.settings.boot_id in ("", survey.boot_id or self.settings.boot_id)
        return survey.pci_configs.get(address, own) if is_of_this_boot else own

    def excesses(self, check: str, device: Device) -> list[Excess]:
        return self._excesses.get((check, device.name), [])

    @cached_property
    def _excesses(self) -> dict[tuple[str, str], list[Excess]]:
        found: dict[tuple[str, str], list[Excess]] = {}
        for device in self.snapshot.devices:
            past = self.past_of(device.name)
            for excess in excesses_of(device, past, self.config, self.now):
                found.setdefault((excess.check, device.name), []).append(excess)
        return found

    def recent_drops(self, device: str) -> list[Growth]:
        """Without those of a shutdown, or of a long time in which the exporter was stopped."""
        start = max(self.now - RECENT_SECONDS, self.booted_at or 0)
        growth = self.past_of(device).growth
        return [
            step for step in growth if step.counter == DROPS and round(step.amount_since(start))
        ]


class Where(NamedTuple):
    device: str | None = None
    pci_address: str | None = None
    port: int | None = None

    @property
    def place(self) -> str | None:
        """As `Finding.place`."""
        return self.device or self.pci_address


def at(device: Device, port: Port | None = None) -> Where:
    return Where(device.name, device.facts.pci_address, port.number if port else None)


def where_of(key: str, past: DeviceHistory, link: str = ADAPTER) -> Where:
    """For an entry of the history. It has no name if that is another device's now."""
    return Where(
        key if key == past.name else None, past.pci_address, int(link) if link.isdigit() else None
    )


@dataclass(frozen=True, slots=True)
class Problem:
    """It becomes a finding of the check whose function gave it."""

    severity: Severity
    message: str
    where: Where = Where()  # noqa: RUF009 - a tuple cannot change
    # Values for the row's advice, and for the labels that the row lists under `details`.
    details: dict[str, str] = field(default_factory=dict)
    # If the check knows when it began. Otherwise it dates from when it was first found.
    since: float | None = None
    # In place of the row's advice. It can include that as `USUAL_ADVICE`.
    advice: str | None = None
    # These three are as in `Finding`. The last overrides the row for a warning.
    brief: str | None = None
    until: str | None = None
    keeps_node_out: bool | None = None
    # It was a fault before any present boot or window, so neither makes it milder.
    is_established: bool = False
    # For a problem of the whole host: windows over some of its links explain it.
    is_planned: bool = False
    # If the trouble is over, when it last happened.
    last: float | None = None
    # It has the jobs and the cable of that time.
    episode: Episode | None = None

    @property
    def port(self) -> int | None:
        return self.where.port

    def of_episode(self, episode: Episode | None) -> "Problem":
        """An episode of a loss begins when it turns critical, and it stays so."""
        if not episode:
            return self
        severity = self.severity if episode.check in HELD_CHECKS else "critical"
        return replace(self, severity=severity, is_established=True, episode=episode)

    def as_warning(self, why: str) -> "Problem":
        if self.severity != "critical" or self.is_established:
            return self
        message = f"{self.message} {why}"
        return replace(self, severity="warning", message=message, keeps_node_out=True)

    def excused_by_boot(self, seen: Observation) -> "Problem":
        """A warning in place of a critical problem, while ports and devices may be coming up."""
        why = "The host has just booted, so this may pass."
        return self.as_warning(why) if seen.is_booting else self


class Unknown(NamedTuple):
    """A check gives this where its source does not tell. It becomes a `NotChecked`."""

    because: str


def link_of(found: Problem | Finding, past: DeviceHistory) -> str:
    """`ADAPTER` if it names no port and no netdev."""
    return past.link_at(found.details.get("netdev") or str(found.port or ADAPTER))
