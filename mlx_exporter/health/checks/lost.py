"""Devices that hang, or have gone."""

from collections.abc import Iterator

from mlx_exporter.catalogue.finding import Finding, Severity
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.health.checks.adapters import harmless_reason
from mlx_exporter.health.history import History
from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.runtime.wording import span


def check(snapshot: Snapshot, thresholds: Thresholds, history: History) -> Iterator[Finding]:
    def severity(since: float | None) -> Severity:
        is_lasting = since and history.now - since >= thresholds.device_lost_for
        return "critical" if is_lasting else "warning"

    for name in snapshot.unresponsive:
        since = history.devices[name].unresponsive_since if name in history.devices else None
        yield Finding(
            "unresponsive_device",
            severity(since),
            "It did not answer in time, so it was not checked. Its firmware may be stuck.",
            "Look for command timeouts: `sudo dmesg -T | grep -E 'mlx[45]'`.",
            name,
        )
    for name, since in _vanished(snapshot, history):
        yield Finding(
            "adapter_vanished",
            severity(since),
            f"It has been gone for {span(history.now - since)}.",
            "See if its adapter is still on the bus: `lspci -d 15b3:`.",
            name,
            history.devices[name].pci_address,
        )


def _vanished(snapshot: Snapshot, history: History) -> Iterator[tuple[str, float]]:
    """Without those that a bond, a guest or a container has taken."""
    missing = {name: own for name, own in history.devices.items() if own.missing_since}
    if not missing:
        return
    accounted = {device.facts.pci_address for device in snapshot.devices} | {
        adapter.pci_address
        for adapter in snapshot.adapters
        if adapter.devices or harmless_reason(adapter, snapshot)
    }
    for name, own in missing.items():
        # With no list of adapters, nothing tells a borrowed device from a lost one.
        may_be_lent = snapshot.can_lend and not (snapshot.adapters and own.pci_address)
        is_accounted = own.pci_address and own.pci_address in accounted
        if own.missing_since and not is_accounted and not may_be_lent:
            yield name, own.missing_since
