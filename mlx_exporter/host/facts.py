"""Where a device is in sysfs, and the facts about it that change rarely enough to be cached."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from mlx_exporter.config.host import Devices
from mlx_exporter.host.addresses import read_gids
from mlx_exporter.host.pci import ADDRESS, function_of, slot_of
from mlx_exporter.host.snapshot import DeviceFacts, PortFacts
from mlx_exporter.host.support import has_pcie_switch, is_virtual, model_name
from mlx_exporter.host.sysfs import class_folder, link_name, list_names, read_text
from mlx_exporter.host.values import parse_integer

_HCA_TYPE = re.compile(r"MT(\d{4,5})", re.ASCII)  # The PCI ID in decimal.
_REPRESENTOR = re.compile(r"(c\d+)?pf\d+.*")


class Location(NamedTuple):
    folder: str
    function: str | None
    is_selected: bool


def locate(sysfs: Path, name: str, selection: Devices) -> Location:
    """Find a device, and decide whether the configuration selects it.

    This reads only links and names, so it cannot hang on the device.
    """
    folder = f"{class_folder(sysfs)}/{name}"
    function = function_of(folder)
    is_selected = selection.selects(name, address_of(function)) and (
        selection.virtual_functions or not has_parent_function(folder)
    )
    return Location(folder, function, is_selected)


def read_device_facts(sysfs: Path, device: str, function: str | None) -> DeviceFacts:
    hca_type = read_text(f"{device}/hca_type")
    known = _HCA_TYPE.fullmatch(hca_type or "")
    device_id = int(known[1]) if known else None
    address = address_of(function)
    guid = (read_text(f"{device}/node_guid") or "").lower()
    numa_node = parse_integer(read_text(f"{function}/numa_node")) if function else None
    return DeviceFacts(
        model=model_name(device_id) or hca_type,
        firmware=read_text(f"{device}/fw_ver"),
        board=read_text(f"{device}/board_id"),
        driver=link_name(f"{function}/driver") if function else None,
        pci_address=address,
        # A virtual function's is all zeros until someone sets it.
        guid=guid if guid.strip("0:") else None,
        slot=slot_of(sysfs, function) if function else None,
        numa_node=None if numa_node == -1 else numa_node,
        is_virtual=is_virtual_function(device, function),
        has_parent=has_parent_function(device),
        is_iwarp="RNIC" in (read_text(f"{device}/node_type") or ""),
        has_pcie_switch=has_pcie_switch(device_id),
        netdevs=netdevs_of(sysfs, device),
    )


def read_port_facts(sysfs: Path, device: str, number: int) -> PortFacts:
    port = f"{device}/ports/{number}"
    link_layer = read_text(f"{port}/link_layer")
    slots = list(read_gids(Path(port)))
    is_roce = link_layer == "Ethernet" and any(slot.kind for slot in slots)
    lid = parse_integer(read_text(f"{port}/lid")) if link_layer == "InfiniBand" else None
    netdev = next((s.netdev for s in slots if s.netdev), None) or physical_netdev(device, number)
    return PortFacts(
        link_layer=link_layer,
        netdev=netdev,
        mtu=parse_integer(read_text(f"{sysfs}/class/net/{netdev}/mtu")) if netdev else None,
        lid=lid if lid and lid != 0xFFFF else None,
        gids=tuple(dict.fromkeys(slot.gid for slot in slots)),
        has_routable_gid=any(slot.is_routable for slot in slots) if is_roce else None,
        has_counters=any(os.path.isdir(f"{port}/{name}") for name in ("counters", "hw_counters")),
    )


def physical_netdev(device: str, number: int) -> str | None:
    """The port's own netdev, and not a VLAN or bond on top of it."""
    # `dev_port` counts from 0.
    own = (
        name
        for name in _physical_netdevs(device)
        if read_text(f"{device}/device/net/{name}/dev_port") in (None, str(number - 1))
    )
    return next(own, None)


def physical_ports(device: str, numbers: list[int], facts: DeviceFacts) -> list[int]:
    """Leave out switchdev's ports for vports, which repeat the counters of the uplink."""
    if len(numbers) < 2 or not (facts.driver or "").startswith("mlx5"):
        return numbers
    # Two ports can also be a RoCE device that spans a card's two functions.
    is_switch = (
        len(numbers) > 2
        or os.path.isdir(f"{device}/hw_counters")
        or len(_physical_netdevs(device)) < len(list_names(f"{device}/device/net"))
    )
    is_ethernet = read_text(f"{device}/ports/{numbers[0]}/link_layer") == "Ethernet"
    return numbers[:1] if is_switch and is_ethernet else numbers


def address_of(function: str | None) -> str | None:
    name = os.path.basename(function or "")
    return name if ADDRESS.fullmatch(name) else None


def has_parent_function(device: str) -> bool:
    """Whether the device is a virtual function or subfunction whose parent is on this host."""
    return os.path.lexists(f"{device}/device/physfn") or os.path.lexists(f"{device}/device/sfnum")


def is_virtual_function(device: str, function: str | None) -> bool:
    known = _HCA_TYPE.fullmatch(read_text(f"{device}/hca_type") or "")
    pci_id = parse_integer(read_text(f"{function}/device")) if function else None
    return has_parent_function(device) or is_virtual(int(known[1]) if known else pci_id)


def netdevs_of(sysfs: Path, device: str) -> tuple[str, ...]:
    """The device's netdevs, their bonds, and all members of those bonds.

    The members are needed because a bond stays active after it has lost one.
    """
    names = _physical_netdevs(device)
    for name in list(names):
        master = link_name(f"{sysfs}/class/net/{name}/master") or name
        if members := read_text(f"{sysfs}/class/net/{master}/bonding/slaves"):
            names += [master, *members.split()]
    return tuple(sorted(set(names)))


def _physical_netdevs(device: str) -> list[str]:
    folder = f"{device}/device/net"
    names = [
        name
        for name in sorted(list_names(folder))
        if not _REPRESENTOR.fullmatch(read_text(f"{folder}/{name}/phys_port_name") or "")
    ]
    # Software devices have no PCI function and name their netdev in `parent`.
    return names or list(filter(None, [read_text(f"{device}/parent")]))
