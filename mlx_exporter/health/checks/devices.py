"""Trouble with a card itself: its slot, its heat, its firmware."""

import re
from collections import defaultdict
from collections.abc import Iterator

from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.health.checks.about import about
from mlx_exporter.host.snapshot import Device, Snapshot
from mlx_exporter.host.values import gigabits

MARGIN_CELSIUS = 10
# Optics run close to their limit by design.
MODULE_MARGIN_CELSIUS = 3


def check(snapshot: Snapshot) -> Iterator[Finding]:
    for device in snapshot.devices:
        yield from _bottleneck(device)
        yield from _heat(device)
    yield from _mixed_firmware(snapshot)


def _bottleneck(device: Device) -> Iterator[Finding]:
    needed, pci = device.needed_bytes_per_second, device.pci
    if needed and pci and (link := pci.slowest_link) and link.bytes_per_second < needed:
        is_own = link.pci_address == device.facts.pci_address
        where = "Its PCIe link" if is_own else f"The PCIe bridge {link.pci_address} above it"
        best = f" The card can do {pci.best_link}." if pci.best_link else ""
        # On a GB300 the GPU hangs on the adapter's own switch, and the CPU is a generation behind.
        is_by_design = (
            device.facts.has_pcie_switch
            and link.bytes_per_second >= needed / 2
            and bool(pci.link and pci.link.bytes_per_second >= needed)
        )
        if is_by_design:
            best = " A GPU on the adapter's own PCIe switch does not use that link."
        yield about(
            device,
            "pcie_bottleneck",
            "info" if is_by_design else "warning",
            f"{where} runs at {link}, or {gigabits(link.bytes_per_second)}, and its port needs "
            f"{gigabits(needed)}.{best}",
            "Reseat the card or move it to a faster slot. Compare LnkCap with LnkSta: "
            f"`sudo lspci -vv -s {link.pci_address}`.",
        )


def _heat(device: Device) -> Iterator[Finding]:
    for reading in device.temperatures:
        limit = reading.critical_celsius
        margin = MODULE_MARGIN_CELSIUS if reading.sensor.startswith("Module") else MARGIN_CELSIUS
        if limit and reading.celsius >= limit - margin:
            message = (
                f"Sensor {reading.sensor} is at {reading.celsius:g} C, and {limit:g} C is critical."
            )
            yield about(
                device, "temperature", "warning", message, "Check the fans and the airflow."
            )


def _mixed_firmware(snapshot: Snapshot) -> Iterator[Finding]:
    """Versions are comparable only within one kind of board."""
    boards = defaultdict(list)
    for device in snapshot.devices:
        if device.facts.board and _version(device):
            boards[device.facts.board].append(device)
    for board, devices in boards.items():
        newest = max(devices, key=_version)
        for device in devices:
            if _version(device) < _version(newest):
                yield about(
                    device,
                    "mixed_firmware",
                    "warning",
                    f"It has firmware {device.facts.firmware}, and {newest.name}, also a {board}, "
                    f"has {newest.facts.firmware}.",
                    "Bring them to one version.",
                )


def _version(device: Device) -> list[int]:
    return [int(part) for part in re.findall(r"[0-9]{1,9}", device.facts.firmware or "")]
