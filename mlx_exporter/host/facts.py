"""Where a device is in sysfs, and the facts about it that change rarely enough to be cached."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from mlx_exporter.config.host import Devices
from mlx_exporter.host.addresses import read_gids
from mlx_exporter.host.pci import ADDRESS, function_of, slot_of
from mlx_exporter.host.roles import is_switchdev, netdevs_of
from mlx_exporter.host.snapshot import DeviceFacts, PortFacts
from mlx_exporter.host.support import has_pcie_switch, is_virtual, model_name
from mlx_exporter.host.sysfs import class_folder, link_name, read_text
from mlx_exporter.host.values import parse_integer

_HCA_TYPE = re.compile(r"MT(\d{4,5})", re.ASCII)  # The PCI ID in decimal.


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
    numa_node = parse_integer(read_text(f"{function}/numa_node")) if function else None
    return DeviceFacts(
        model=model_name(device_id) or hca_type,
        firmware=read_text(f"{device}/fw_ver"),
        board=read_text(f"{device}/board_id"),
        driver=link_name(f"{function}/driver") if function else None,
        pci_address=address,
        guid=_read_guid(f"{device}/node_guid"),
        system_guid=_read_guid(f"{device}/sys_image_guid"),
        slot=slot_of(sysfs, function) if function else None,
        numa_node=None if numa_node == -1 else numa_node,
        is_virtual=is_virtual_function(device, function),
        has_parent=has_parent_function(device),
        is_iwarp="RNIC" in (read_text(f"{device}/node_type") or ""),
        has_pcie_switch=has_pcie_switch(device_id),
        is_switchdev=is_switchdev(device),
        netdevs=netdevs_of(sysfs, device),
    )


def _read_guid(path: str) -> str | None:
    """A virtual function's is all zeros until someone sets it."""
    guid = (read_text(path) or "").lower()
    return guid if guid.strip("0:") else None


def read_port_facts(sysfs: Path, device: str, number: int, own_netdev: str | None) -> PortFacts:
    port = f"{device}/ports/{number}"
    link_layer = read_text(f"{port}/link_layer")
    slots = list(read_gids(Path(port)))
    is_roce = link_layer == "Ethernet" and any(slot.kind for slot in slots)
    lid = parse_integer(read_text(f"{port}/lid")) if link_layer == "InfiniBand" else None
    netdev = next((s.netdev for s in slots if s.netdev), None) or own_netdev
    own = f"{sysfs}/class/net/{own_netdev}"
    usual = min(slots, key=lambda slot: slot.preference) if is_roce else None
    return PortFacts(
        link_layer=link_layer,
        netdev=netdev,
        own_netdev=own_netdev,
        pci_address=address_of(function_of(own)) if own_netdev else None,
        has_master=bool(own_netdev) and os.path.lexists(f"{own}/master"),
        mtu=parse_integer(read_text(f"{sysfs}/class/net/{netdev}/mtu")) if netdev else None,
        lid=lid if lid and lid != 0xFFFF else None,
        gids=tuple(dict.fromkeys(slot.gid for slot in slots)),
        gid_index=usual.index if usual else None,
        gid_type=usual.kind if usual else None,
        has_routable_gid=usual.is_routable if usual else None,
        has_counters=any(os.path.isdir(f"{port}/{name}") for name in ("counters", "hw_counters")),
    )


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
