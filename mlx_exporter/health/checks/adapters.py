"""Adapters that are of no use: unsupported, without a device, hung, or gone."""

from collections.abc import Iterator

from mlx_exporter.catalogue.terms import Severity
from mlx_exporter.health.observation import USUAL_ADVICE, Observation, Problem, Where
from mlx_exporter.host.inventory import Adapter
from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.host.support import SupportLimit, broken_limit
from mlx_exporter.runtime.wording import span


def unsupported_adapter(seen: Observation) -> Iterator[Problem]:
    snapshot = seen.snapshot
    for adapter in snapshot.adapters:
        if limit := unsupported_by(adapter, snapshot):
            effect = "It works for now." if adapter.devices else "It has no RDMA device."
            yield Problem(
                "warning" if adapter.devices else "critical",
                f"This {adapter.model} is not supported by the loaded OFED "
                f"{snapshot.stack.version}: {limit.reason}. {effect}",
                Where(next(iter(adapter.devices), None), adapter.pci_address),
                {"model": adapter.model},
                advice=limit.remedy,
            )


def unsupported_by(adapter: Adapter, snapshot: Snapshot) -> SupportLimit | None:
    """A guest brings its own driver."""
    return None if adapter.is_given_to_guest else broken_limit(adapter.device_id, snapshot.stack)


def adapter_without_device(seen: Observation) -> Iterator[Problem]:
    snapshot = seen.snapshot
    for adapter in snapshot.adapters:
        if adapter.devices or unsupported_by(adapter, snapshot):
            continue
        severity: Severity
        address, advice = adapter.pci_address, None
        if reason := _harmless_reason(adapter, snapshot):
            severity, advice = "info", "Nothing to do."
        elif not adapter.driver:
            severity, reason = "critical", "no driver is bound to it"
        elif adapter.is_ethernet and snapshot.has_devices:
            severity, reason = "warning", "RoCE may be switched off on it"
            advice = f"If that is intended, add {address} to devices.exclude. {USUAL_ADVICE}"
        else:
            severity, reason = "critical", f"{adapter.driver} is bound, and made none"
        message = f"This {adapter.model} has no RDMA device: {reason}."
        yield Problem(severity, message, Where(None, address), advice=advice)


def _harmless_reason(adapter: Adapter, snapshot: Snapshot) -> str | None:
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


def no_adapter(seen: Observation) -> Iterator[Problem]:
    snapshot = seen.snapshot
    if snapshot.unselected and not snapshot.names():
        names = ", ".join(snapshot.unselected[:8])
        message = f"The configuration leaves out every device: {names}."
        yield Problem("warning", message, advice="Check `devices` in the configuration.")
    if not snapshot.has_devices and not snapshot.adapters:
        message = "No RDMA device, and no Mellanox adapter on the PCI bus."
        if snapshot.may_have_no_adapter:
            yield Problem("info", message, advice="Nothing to do: devices.optional is set.")
        else:
            yield Problem("warning", message)


def unresponsive_device(seen: Observation) -> Iterator[Problem]:
    for name in seen.snapshot.unresponsive:
        since = seen.past_of(name).unresponsive_since
        message = "It did not answer in time, so it was not checked. Its firmware may be stuck."
        yield Problem(_severity_of_loss(seen, since), message, Where(name), since=since)


def adapter_vanished(seen: Observation) -> Iterator[Problem]:
    """Leaves out the devices that a bond, a guest or a container has taken."""
    snapshot = seen.snapshot
    for name, past in seen.remembered.items():
        if not (since := past.missing_since):
            continue
        address = past.pci_address
        # With no list of adapters, nothing tells a device in a container from a lost one.
        may_be_lent = snapshot.can_lend and not (snapshot.adapters and address)
        if not may_be_lent and not (address and _is_accounted_for(address, snapshot)):
            message = f"It has been gone for {span(seen.now - since)}."
            problem = Problem(
                _severity_of_loss(seen, since), message, Where(name, address), since=since
            )
            yield problem.excused_by_boot(seen)


def _is_accounted_for(address: str, snapshot: Snapshot) -> bool:
    return any(device.facts.pci_address == address for device in snapshot.devices) or any(
        adapter.devices or _harmless_reason(adapter, snapshot)
        for adapter in snapshot.adapters
        if adapter.pci_address == address
    )


def _severity_of_loss(seen: Observation, since: float | None) -> Severity:
    is_lasting = since and seen.now - since >= seen.config.thresholds.device_lost_for
    return "critical" if is_lasting else "warning"
