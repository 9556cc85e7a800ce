"""Adapters that are of no use: unsupported, without a device, hung, or gone."""

from collections.abc import Iterator

from mlx_exporter.catalogue.terms import Severity
from mlx_exporter.health.observation import USUAL_ADVICE, Observation, Problem, Where, where_of
from mlx_exporter.host.inventory import Adapter
from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.host.support import SupportLimit, broken_limit
from mlx_exporter.runtime.wording import span
from mlx_exporter.store.health import ADAPTER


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
                brief=f"{adapter.model} on OFED {snapshot.stack.version}",
                is_established=True,
            )


def unsupported_by(adapter: Adapter, snapshot: Snapshot) -> SupportLimit | None:
    """The limit of the loaded OFED that rules this adapter out, or None if it is supported.

    An adapter that is given to a guest is not judged, because the guest has its own driver.
    """
    return None if adapter.is_given_to_guest else broken_limit(adapter.device_id, snapshot.stack)


def adapter_without_device(seen: Observation) -> Iterator[Problem]:
    snapshot = seen.snapshot
    for adapter in snapshot.adapters:
        # While the PCI bus does not answer, `adapter.devices` is stale, and `addresses` is not.
        has_device = adapter.devices or adapter.pci_address in snapshot.addresses.values()
        if has_device or unsupported_by(adapter, snapshot):
            continue
        where = Where(None, adapter.pci_address)
        lacks = f"This {adapter.model} has no RDMA device"
        # It is normal to have none when a bond, a guest or a container has the adapter's port.
        if reason := snapshot.harmless_reason(adapter):
            yield Problem("info", f"{lacks}: {reason}.", where, advice="Nothing to do.")
        elif adapter.driver and adapter.is_ethernet and snapshot.has_devices:
            yield Problem(
                "warning",
                f"{lacks}: RoCE may be switched off on it.",
                where,
                advice=f"If that is intended, add {adapter.pci_address} to devices.exclude. "
                + USUAL_ADVICE,
                keeps_node_out=False,
            )
        else:
            driver = adapter.driver
            reason = f"{driver} is bound, and made none" if driver else "no driver is bound to it"
            # A reset of the firmware takes the device away for a moment, so a loss begins as a
            # warning. The history already includes this reading: no `since` means that the adapter
            # is not known ever to have had a device.
            since = seen.past_at(where).missing_since
            severity = _severity_of_loss(seen, since) if since else "critical"
            problem = Problem(severity, f"{lacks}: {reason}.", where, brief="no RDMA device")
            # Just after a boot, this lowers a critical problem to a warning.
            yield problem.excused_by_boot(seen)


def no_adapter(seen: Observation) -> Iterator[Problem]:
    snapshot = seen.snapshot
    if snapshot.unselected and not snapshot.names():
        names = ", ".join(snapshot.unselected[:8])
        message = f"The configuration leaves out every device: {names}."
        yield Problem("warning", message, advice="Check `devices` in the configuration.")
    managing = {snapshot.addresses.get(name) for name in snapshot.management}
    are_all_managing = all(adapter.pci_address in managing for adapter in snapshot.adapters)
    if not snapshot.has_devices and are_all_managing:
        besides = ", besides those that manage NVSwitches" if managing else ""
        message = f"No RDMA device, and no Mellanox adapter on the PCI bus{besides}."
        if snapshot.may_have_no_adapter:
            yield Problem("info", message, advice="Nothing to do: devices.optional is set.")
        else:
            yield Problem("warning", message)


def unresponsive_device(seen: Observation) -> Iterator[Problem]:
    snapshot = seen.snapshot
    hung = "It did not answer in time, so it was not checked."
    faults = dict.fromkeys(snapshot.unresponsive, (hung, "no answer"))
    if seen.config.collectors.ports:
        for device in snapshot.devices:
            if device.is_unreadable(seen.past_of(device.name).down_since):
                faults[device.name] = "The state of its port cannot be read.", "unreadable"
    for name, (message, brief) in faults.items():
        past = seen.past_of(name)
        since = past.unresponsive_since
        yield (
            Problem(
                _severity_of_loss(seen, since),
                f"{message} Its firmware may be stuck.",
                Where(name),
                since=since,
                brief=f"{brief} for {span(seen.now - since)}" if since else brief,
                until="It ends when the adapter answers again.",
            )
            .of_episode(past.open_episode("unresponsive_device", ADAPTER))
            .excused_by_boot(seen)
        )


def adapter_vanished(seen: Observation) -> Iterator[Problem]:
    for key, past in seen.remembered.items():
        if not (since := past.missing_since):
            continue
        where, gone_for = where_of(key, past), span(seen.now - since)
        message = f"The adapter has been gone for {gone_for}."
        if not where.device:
            message += f" It was {past.name}, which is another card's name now."
        retire = seen.repaired_command(where, "--retire")
        yield (
            Problem(
                _severity_of_loss(seen, since),
                message,
                where,
                since=since,
                brief=f"gone for {gone_for}",
                until="It ends when the adapter is back, or a new one is in its place. "
                f"If it was removed on purpose: `{retire}`.",
            )
            .of_episode(past.open_episode("adapter_vanished", ADAPTER))
            .excused_by_boot(seen)
        )


def _severity_of_loss(seen: Observation, since: float | None) -> Severity:
    is_lasting = since and seen.now - since >= seen.config.thresholds.device_lost_for
    return "critical" if is_lasting else "warning"
