"""Which RDMA device a PCI address, netdev or GID belongs to."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from mlx_exporter.config.host import Devices
from mlx_exporter.host.addresses import parse_gid, read_gids
from mlx_exporter.host.inventory import MELLANOX
from mlx_exporter.host.pci import ADDRESS
from mlx_exporter.host.sysfs import class_folder, list_devices, list_names, list_numbers, read_text
from mlx_exporter.host.values import parse_integer

K = TypeVar("K")


@dataclass(frozen=True, slots=True)
class DeviceIndex:
    devices: frozenset[str] = frozenset()
    by_pci_address: Mapping[str, frozenset[str]] = field(default_factory=dict)
    by_netdev: Mapping[str, frozenset[str]] = field(default_factory=dict)
    by_gid: Mapping[bytes, frozenset[str]] = field(default_factory=dict)
    mellanox_addresses: frozenset[str] = frozenset()

    @property
    def only_device(self) -> str | None:
        return _sole(self.devices)

    def find(
        self, *, pci_address: str | None = None, netdev: str | None = None, gid: str | None = None
    ) -> str | None:
        """The device that matches every argument known to this host. None if none or several do."""
        matches = (
            self.by_pci_address.get(_full_address(pci_address)) if pci_address else None,
            self.by_netdev.get(netdev) if netdev else None,
            self.by_gid.get(parse_gid(gid) or b"") if gid else None,
        )
        known = [devices for devices in matches if devices]
        return _sole(frozenset.intersection(*known)) if known else None

    def device_of(self, pci_address: str | None, netdev: str | None, gid: str | None) -> str | None:
        """The device of a fault that names none, where that takes no guess."""
        device = self.find(pci_address=pci_address, netdev=netdev, gid=gid)
        # Fall back on the host's only device, unless the fault names another PCI function.
        return device if device or (pci_address and self.by_pci_address) else self.only_device

    def is_mellanox(self, pci_address: str) -> bool:
        """Whether Mellanox made that PCI function, with or without an RDMA device on it."""
        return _full_address(pci_address) in self.mellanox_addresses


def read_device_index(sysfs: Path, selection: Devices | None = None) -> DeviceIndex:
    """Blocks, but reads only what the kernel holds in memory, and never queries the firmware."""
    devices = list_devices(sysfs)
    addresses: list[tuple[str, str]] = []
    netdevs: list[tuple[str, str]] = []
    gids: list[tuple[bytes, str]] = []
    bus = sysfs / "bus" / "pci" / "devices"
    functions = {address: bus / address for address in list_names(bus)}

    for name in devices:
        folder = class_folder(sysfs) / name
        function = Path(os.path.realpath(folder / "device"))
        if ADDRESS.fullmatch(function.name):
            addresses.append((function.name, name))
            functions.setdefault(function.name, function)
        if selection and not selection.selects(name, function.name):
            continue
        slots = [
            slot
            for port in list_numbers(folder / "ports")
            for slot in read_gids(folder / "ports" / str(port))
        ]
        gids += [(slot.gid, name) for slot in slots]
        # Software devices have no PCI function and name their netdev in `parent`.
        own = [*list_names(function / "net"), read_text(folder / "parent")]
        own += [slot.netdev for slot in slots]
        netdevs += [(netdev, name) for netdev in _with_uppers(sysfs, filter(None, own))]

    return DeviceIndex(
        devices=frozenset(devices),
        by_pci_address=_index(addresses),
        by_netdev=_index(netdevs),
        by_gid=_index(gids),
        mellanox_addresses=frozenset(
            address
            for address, function in functions.items()
            if parse_integer(read_text(function / "vendor")) == MELLANOX
        ),
    )


def _with_uppers(sysfs: Path, netdevs: Iterable[str]) -> set[str]:
    """Add the VLANs and bonds stacked on these netdevs, which may have no GID of their own."""
    found = set(netdevs)
    pending = list(found)
    while pending:
        for entry in list_names(sysfs / "class" / "net" / pending.pop()):
            if entry.startswith("upper_") and (upper := entry.removeprefix("upper_")) not in found:
                found.add(upper)
                pending.append(upper)
    return found


def _index(pairs: Iterable[tuple[K, str]]) -> dict[K, frozenset[str]]:
    index: dict[K, frozenset[str]] = {}
    for key, device in pairs:
        index[key] = index.get(key, frozenset()) | {device}
    return index


def _full_address(pci_address: str) -> str:
    """lspci leaves the domain out when it is zero."""
    address = pci_address.lower()
    return f"0000:{address}" if address.count(":") == 1 else address


def _sole(devices: frozenset[str]) -> str | None:
    return next(iter(devices)) if len(devices) == 1 else None
