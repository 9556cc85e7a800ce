"""A card's slot, its heat, and its settings."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from mlx_exporter.catalogue.checks import MARGIN_CELSIUS, MODULE_MARGIN_CELSIUS
from mlx_exporter.catalogue.settings import COMPARED
from mlx_exporter.health.compared import as_text, values_of
from mlx_exporter.health.observation import Observation, Problem, Unknown, at
from mlx_exporter.host.snapshot import Device, pinned
from mlx_exporter.host.values import gigabits


def pcie_bottleneck(seen: Observation) -> Iterator[Problem]:
    for device in seen.snapshot.devices:
        needed, pci = device.needed_bytes_per_second, device.pci
        if not (needed and pci and (link := pci.slowest_link) and link.bytes_per_second < needed):
            continue
        is_own = link.pci_address == device.facts.pci_address
        which = "Its PCIe link" if is_own else f"The PCIe bridge {link.pci_address} above it"
        note = f" The card can do {pci.best_link}." if pci.best_link else ""
        # On a GB300 the GPU is on the adapter's own PCIe switch. The link to the CPU is one PCIe
        # generation slower, and the GPU's traffic does not cross it.
        is_by_design = (
            device.facts.has_pcie_switch
            and link.bytes_per_second >= needed / 2
            and bool(pci.link and pci.link.bytes_per_second >= needed)
        )
        if is_by_design:
            note = " A GPU on the adapter's own PCIe switch does not use that link."
        elif _is_socket_direct(device, seen.snapshot.devices):
            is_by_design = link.bytes_per_second >= needed / 2
            note = f" It is one of the two links of a Socket Direct card.{note}"
        yield Problem(
            "info" if is_by_design else "warning",
            f"{which} runs at {link}, or {gigabits(link.bytes_per_second)}, and its port needs "
            f"{gigabits(needed)}.{note}",
            at(device),
            {"link": link.pci_address},
        )


def _is_socket_direct(device: Device, devices: Iterable[Device]) -> bool:
    """Whether its card has two PCIe links. Addresses on one link differ only in the function.

    Separate cards can share a system GUID, so more than two links do not count.
    """
    card = device.facts.system_guid, device.facts.board
    links = {
        own.pci_address.rpartition(".")[0]
        for own in (other.facts for other in devices)
        if (own.system_guid, own.board) == card and own.pci_address and not own.is_virtual
    }
    return bool(device.facts.system_guid) and len(links) == 2


def temperature(seen: Observation) -> Iterator[Problem]:
    for device in seen.snapshot.devices:
        for reading in device.temperatures:
            sensor, limit = reading.sensor, reading.critical_celsius
            margin = MODULE_MARGIN_CELSIUS if sensor.startswith("Module") else MARGIN_CELSIUS
            if limit and reading.celsius >= limit - margin:
                message = (
                    f"Sensor {sensor} is at {reading.celsius:g} C, and {limit:g} C is critical."
                )
                yield Problem("warning", message, at(device), {"sensor": sensor})


def mixed_firmware(seen: Observation) -> Iterator[Problem]:
    """Versions are comparable only within one kind of board."""
    boards = defaultdict(list)
    for device in seen.snapshot.devices:
        if device.facts.board and _version(device):
            boards[device.facts.board].append(device)
    for board, devices in boards.items():
        newest = max(devices, key=_version)
        for device in devices:
            if _version(device) < _version(newest):
                message = (
                    f"It has firmware {device.facts.firmware}, and {newest.name}, also a {board}, "
                    f"has {newest.facts.firmware}."
                )
                yield Problem("warning", message, at(device))


def _version(device: Device) -> list[int]:
    return [int(part) for part in re.findall(r"[0-9]{1,9}", device.facts.firmware or "")]


def expected_firmware(seen: Observation) -> Iterator[Problem]:
    for device in seen.snapshot.devices:
        found, wanted = device.facts.firmware, pinned(seen.config.expect, "firmware", device, None)
        if wanted and found and not fnmatchcase(found, wanted):
            message = f"It has firmware {found}, and {wanted} is expected."
            yield Problem("warning", message, at(device))


def expected_link_layer(seen: Observation) -> Iterator[Problem]:
    for device, port in seen.snapshot.ports():
        found = port.facts.link_layer
        wanted = pinned(seen.config.expect, "link_layer", device, port)
        if wanted and found and found.lower() != wanted.lower():
            message = f"Port {port.number} is set to {found}, and {wanted} is expected."
            yield Problem("warning", message, at(device, port))


def expected_mtu(seen: Observation) -> Iterator[Problem | Unknown]:
    for device, port in seen.snapshot.ports():
        found, wanted = port.facts.mtu, pinned(seen.config.expect, "mtu", device, port)
        if wanted and not found:
            yield Unknown("a port has no netdev with an MTU")
        elif wanted and found != wanted:
            message = f"{port.facts.netdev} has an MTU of {found}, and {wanted} is expected."
            yield Problem("warning", message, at(device, port))


def expected_setting(seen: Observation) -> Iterator[Problem | Unknown]:
    for device in seen.snapshot.devices if seen.config.expect else ():
        for port, name, found in values_of(seen, device):
            wanted = as_text(name, pinned(seen.config.expect, name, device, port))
            if wanted and not found:
                yield Unknown(f"{name} is unknown: {COMPARED[name].unknown_because}")
            elif wanted and found != wanted:
                whose = f"Port {port.number} has" if port else "It has"
                message = f"{whose} {name} {found}, and {wanted} is expected."
                yield Problem("warning", message, at(device, port), {"setting": name})
