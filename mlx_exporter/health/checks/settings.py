"""Firmware, link layers and MTUs that are not what `expect` pins."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.config.host import Expectation
from mlx_exporter.health.checks.about import about
from mlx_exporter.host.snapshot import Device, Snapshot


def check(snapshot: Snapshot, expect: Sequence[Expectation]) -> Iterator[Finding]:
    for device in snapshot.devices if expect else ():
        own = [expectation for expectation in expect if expectation.covers(device.name)]
        for name, message, advice in _differences(device, own):
            yield about(device, name, "warning", message, advice)


def _differences(device: Device, own: list[Expectation]) -> Iterator[tuple[str, str, str]]:
    """For each setting, the first entry that pins it counts. What is unknown is not wrong."""
    firmware = next((e.firmware for e in own if e.firmware), None)
    link_layer = next((e.link_layer for e in own if e.link_layer), None)
    mtu = next((e.mtu for e in own if e.mtu), None)
    if firmware and device.facts.firmware and not fnmatchcase(device.facts.firmware, firmware):
        message = f"It has firmware {device.facts.firmware}, and {firmware} is expected."
        yield "expected_firmware", message, "Install that version, and restart the host."
    for port in device.ports:
        facts = port.facts
        if link_layer and facts.link_layer and facts.link_layer.lower() != link_layer.lower():
            yield (
                "expected_link_layer",
                f"Port {port.number} is set to {facts.link_layer}, and {link_layer} is expected.",
                f"See its setting: `sudo mlxconfig -d {device.name} query | grep LINK_TYPE`.",
            )
        if mtu and facts.mtu and facts.mtu != mtu:
            message = f"{facts.netdev} has an MTU of {facts.mtu}, and {mtu} is expected."
            yield "expected_mtu", message, "Set it in the host's network configuration."
