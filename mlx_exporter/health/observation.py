"""What a check is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from mlx_exporter.cables.cabling import Cabling
from mlx_exporter.catalogue.checks import CHECK_OF_THRESHOLD, DROPS, RECENT_SECONDS
from mlx_exporter.catalogue.terms import Severity
from mlx_exporter.config.schema import Config
from mlx_exporter.health.excess import Excess, excesses_of
from mlx_exporter.health.history import History, is_in_boot_grace
from mlx_exporter.host.snapshot import Device, Port, Snapshot
from mlx_exporter.jobs.usage import Stuck, Usage
from mlx_exporter.probes.schedule import ProbeStatus
from mlx_exporter.store.health import DeviceHistory, Growth
from mlx_exporter.store.state import Series

# In the advice of a `Problem`, this stands for the advice of its check's row.
USUAL_ADVICE = "{usual}"
_NOTHING_KNOWN = DeviceHistory()


@dataclass(frozen=True)
class Observation:
    """All that is known of the host at one time. A check reads no file or clock itself."""

    snapshot: Snapshot
    config: Config
    now: float
    # It includes `snapshot`. None for `doctor` without `--url`, which reads the host once.
    history: History | None = None
    # The last reboot that the history saw, or else the kernel's start.
    booted_at: float | None = None
    # The rest is as of its last poll.
    cabling: Cabling = field(default_factory=Cabling)
    usage: Usage = field(default_factory=Usage)
    stuck: Sequence[Stuck] = ()
    probes: Sequence[ProbeStatus] = ()
    # This host's events, by device and event: those of any log, and when the kernel logged each.
    logged_events: Mapping[tuple[str, str], Series] = field(default_factory=dict)
    kernel_events: Mapping[tuple[str, str], float] = field(default_factory=dict)

    @property
    def is_booting(self) -> bool:
        return is_in_boot_grace(self.booted_at, self.now, self.config.thresholds)

    @property
    def remembered(self) -> Mapping[str, DeviceHistory]:
        return self.history.devices if self.history else {}

    def past_of(self, device: str) -> DeviceHistory:
        return self.remembered.get(device, _NOTHING_KNOWN)

    def excesses(self, check: str, device: Device) -> list[Excess]:
        return self._excesses.get((check, device.name), [])

    @cached_property
    def _excesses(self) -> dict[tuple[str, str], list[Excess]]:
        found: dict[tuple[str, str], list[Excess]] = {}
        for device in self.snapshot.devices:
            past = self.past_of(device.name)
            for excess in excesses_of(device, past, self.config.thresholds, self.now):
                check = CHECK_OF_THRESHOLD[excess.threshold.key]
                found.setdefault((check, device.name), []).append(excess)
        return found

    def recent_drops(self, device: str) -> list[Growth]:
        """Without those of a shutdown, or of a long time in which the exporter was stopped."""
        start = max(self.now - RECENT_SECONDS, self.booted_at or 0)
        growth = self.past_of(device).growth
        return [step for step in growth if step.counter == DROPS and round(step.since(start))]


class Where(NamedTuple):
    device: str | None = None
    pci_address: str | None = None
    port: int | None = None


def at(device: Device, port: Port | None = None) -> Where:
    return Where(device.name, device.facts.pci_address, port.number if port else None)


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

    def excused_by_boot(self, seen: Observation) -> "Problem":
        """For what is missing: ports and devices can take minutes to come up."""
        if self.severity != "critical" or not seen.is_booting:
            return self
        message = f"{self.message} The host has just booted, so this may pass."
        return replace(self, severity="warning", message=message)
