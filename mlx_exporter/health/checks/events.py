"""Faults of an adapter that its driver has logged."""

from collections.abc import Iterator, Mapping

from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.finding import Finding, Severity
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.runtime.wording import span

_FIRMWARE = (
    "firmware_error firmware_stalled command_timeout device_fatal device_reset recovery_failed"
)
_OTHERS = "tx_timeout rx_timeout high_temperature pcie_error iommu_fault"
CHECK_OF = dict.fromkeys(_FIRMWARE.split(), "firmware_event") | dict.fromkeys(
    _OTHERS.split(), "nic_event"
)

# By device and event: when it was last logged.
Logged = Mapping[tuple[str, str], float]


def check(
    snapshot: Snapshot, by_kernel: Logged, by_anyone: Logged, thresholds: Thresholds, now: float
) -> Iterator[Finding]:
    """Any job can print the driver's words, so only the kernel's own count for the verdict."""
    oldest, devices = now - thresholds.remember_event_for, {d.name: d for d in snapshot.devices}
    told = set()
    logs: list[tuple[Logged, Severity]] = [(by_kernel, "warning"), (by_anyone, "info")]
    for logged, severity in logs:
        recent = [(at, key) for key, at in logged.items() if at > oldest and key[1] in CHECK_OF]
        for at, (name, event) in sorted(recent, reverse=True):
            is_known = name in devices or name in snapshot.unresponsive
            if (key := (name if is_known else None, CHECK_OF[event])) in told:
                continue
            told.add(key)
            who = "The kernel logged" if severity == "warning" else "A log that jobs can write has"
            yield Finding(
                CHECK_OF[event],
                severity,
                f"{who} {event}, {span(now - at)} ago. {EVENTS[event].meaning}",
                EVENTS[event].advice,
                key[0],
                devices[name].facts.pci_address if name in devices else None,
            )
