"""Adapters that are on the bus and of no use."""

from collections.abc import Iterator

from mlx_exporter.catalogue.finding import Finding, Severity
from mlx_exporter.host.inventory import Adapter
from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.host.support import SupportLimit, broken_limit


def unsupported_by(adapter: Adapter, snapshot: Snapshot) -> SupportLimit | None:
    """A guest brings its own driver."""
    return None if adapter.is_given_to_guest else broken_limit(adapter.device_id, snapshot.stack)


def check(snapshot: Snapshot) -> Iterator[Finding]:
    for adapter in snapshot.adapters:
        if limit := unsupported_by(adapter, snapshot):
            yield _unsupported(adapter, limit, snapshot)
        elif not adapter.devices:
            yield _without_device(adapter, snapshot)
    if snapshot.unselected and not snapshot.names():
        message = (
            f"The configuration leaves out every device: {', '.join(snapshot.unselected[:8])}."
        )
        yield Finding("no_adapter", "warning", message, "Check `devices` in the configuration.")
    if not snapshot.has_devices and not snapshot.adapters:
        yield _no_adapter(snapshot)


def _no_adapter(snapshot: Snapshot) -> Finding:
    message = "No RDMA device, and no Mellanox adapter on the PCI bus."
    if snapshot.may_have_no_adapter:
        return Finding("no_adapter", "info", message, "Nothing to do: devices.optional is set.")
    advice = "In a container, mount the host's whole /sys. Otherwise: `lspci -d 15b3:`."
    return Finding("no_adapter", "warning", message, advice)


def _unsupported(adapter: Adapter, limit: SupportLimit, snapshot: Snapshot) -> Finding:
    effect = "It works for now." if adapter.devices else "It has no RDMA device."
    return Finding(
        "unsupported_adapter",
        "warning" if adapter.devices else "critical",
        f"This {adapter.model} is not supported by the loaded OFED {snapshot.stack.version}: "
        f"{limit.reason}. {effect}",
        limit.remedy,
        next(iter(adapter.devices), None),
        adapter.pci_address,
    )


def _without_device(adapter: Adapter, snapshot: Snapshot) -> Finding:
    severity: Severity
    advice = (
        "Load the driver (`modprobe mlx5_ib`, or `mlx4_ib`), and see why it failed: "
        f"`sudo dmesg -T | grep {adapter.pci_address}`."
    )
    if reason := harmless_reason(adapter, snapshot):
        severity, advice = "info", "Nothing to do."
    elif not adapter.driver:
        severity, reason = "critical", "no driver is bound to it"
    elif adapter.is_ethernet and snapshot.has_devices:
        severity, reason = "warning", "RoCE may be switched off on it"
        advice = f"If that is intended, add {adapter.pci_address} to devices.exclude. {advice}"
    else:
        severity, reason = "critical", f"{adapter.driver} is bound, and made none"
    message = f"This {adapter.model} has no RDMA device: {reason}."
    return Finding("adapter_without_device", severity, message, advice, None, adapter.pci_address)


def harmless_reason(adapter: Adapter, snapshot: Snapshot) -> str | None:
    if adapter.is_given_to_guest:
        return f"it is given to a guest ({adapter.driver})"
    if adapter in snapshot.lent:
        return "RDMA namespaces are exclusive, so a container may have it"
    if adapter.has_parent:
        return "it is a virtual function, unused or moved to a container"
    card = adapter.pci_address.rpartition(".")[0]
    siblings = [
        name
        for other in snapshot.adapters
        if other.pci_address.startswith(card)
        for name in other.devices
    ]
    if siblings and (adapter.is_bonded or any("bond" in name for name in siblings)):
        return f"it is part of the bond {siblings[0]}"
    return None
