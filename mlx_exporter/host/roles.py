"""Which ports carry the jobs' data, and through which netdevs.

Two other kinds of port look like them. A device in switchdev mode has one for each of its virtual
ports. An HGX B200 or B300 board has ConnectX-7 functions that only manage its NVSwitches.
"""

import math
import os
import re
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path

from mlx_exporter.host.pci import function_of
from mlx_exporter.host.rdma_netlink import Netlink
from mlx_exporter.host.sysfs import (
    device_names,
    is_live,
    link_name,
    list_names,
    list_numbers,
    read_text,
)
from mlx_exporter.host.values import parse_integer

_CONNECTX_7 = 0x1021
_MANAGEMENT_BOARD, _MANAGEMENT_MARK = "NVD0000000079", "SMDL=SW_MNG"
_MANAGEMENT_FUNCTIONS, _MANAGEMENT_RATE = 4, "100 Gb/sec (2X HDR)"
_PLANES = {("NVD0000000072", 12): 4}  # By board id and number of ports.
_UPLINK = re.compile(r"p(\d+)(?:s\d+)?")
# Old kernels name a representor by its bare number.
_REPRESENTOR = re.compile(r"(c\d+)?pf\d+.*|\d+")

# By folder and inode. A function that is known to manage NVSwitches is not asked again.
_management: set[tuple[str, int]] = set()


def is_management(device: str) -> bool:
    """On a ConnectX-7 that shares its slot with others, this can wait for the firmware."""
    with suppress(OSError):
        key = device, os.stat(device).st_ino
        if key in _management or _manages_nvswitches(device):
            _management.add(key)
            return True
    return False


def _manages_nvswitches(device: str) -> bool:
    if read_text(f"{device}/board_id") == _MANAGEMENT_BOARD:
        return True
    slot = [f for f in _slot(device) if parse_integer(read_text(f"{f}/device")) == _CONNECTX_7]
    if len(slot) < 2 or read_text(f"{device}/ports/1/link_layer") != "InfiniBand":
        return False
    # Only some of the slot's functions carry the mark, and only root can read it.
    marks = [_has_mark(function, os.stat(function).st_ino) for function in slot]
    if any(marks) or None not in marks:
        return any(marks)
    rates = (read_text(f"{d}/ports/1/rate") for d in _devices(device) if function_of(d) in slot)
    return len(slot) == _MANAGEMENT_FUNCTIONS and _MANAGEMENT_RATE in rates


@lru_cache(maxsize=256)
def _has_mark(function: str, _inode: int) -> bool | None:
    """The vital product data is slow to read, and never changes."""
    data = read_text(f"{function}/vpd")
    return _MANAGEMENT_MARK in data if data else None


def data_ports(device: str) -> dict[int, str | None]:
    """Each port that can have a cable, with its own netdev: never a VLAN or bond on top of that.

    On a device in switchdev mode, this costs firmware commands for every virtual port.
    """
    numbers = list_numbers(f"{device}/ports")
    if not is_switchdev(device):
        by_port = {_dev_port(device, name): name for name in reversed(own_netdevs(device))}
        return {number: by_port.get(number, by_port.get(None)) for number in numbers}
    uplinks = _uplinks(device)
    if tied := {port: name for port, name in _port_netdevs(device).items() if name in uplinks}:
        return dict(tied)
    # The driver lists each function's own virtual port, then those of its virtual functions, and
    # then its uplink. In a bond, the last function's uplink is left out.
    planes = _PLANES.get((read_text(f"{device}/board_id") or "", len(numbers)))
    step = math.ceil(len(numbers) / (planes or len(uplinks) or 1))
    names = iter(uplinks if planes in (None, len(uplinks)) else ())
    return {number: next(names, None) for number in numbers[step - 1 :: step]}


def is_switchdev(device: str) -> bool:
    numbers = list_numbers(f"{device}/ports")
    is_mlx5 = (link_name(f"{function_of(device)}/driver") or "").startswith("mlx5")
    if len(numbers) < 2 or not is_mlx5:
        return False
    if read_text(f"{device}/ports/{numbers[0]}/link_layer") != "Ethernet":
        return False
    # Two ports can also be a RoCE device that spans a card's two functions.
    return (
        len(numbers) > 2
        or os.path.isdir(f"{device}/hw_counters")
        or len(own_netdevs(device)) < len(list_names(f"{device}/device/net"))
        or (len(_uplinks(device)) == 1 and not _served_functions(device))
    )


def own_netdevs(device: str) -> list[str]:
    # Software devices have no PCI function and name their netdev in `parent`.
    return _netdevs_at(f"{device}/device") or list(filter(None, [read_text(f"{device}/parent")]))


def netdevs_of(sysfs: Path, device: str) -> tuple[str, ...]:
    """The netdevs whose cables carry the device's traffic, and their bonds.

    A card that bonds its functions has one device, which stays active when it has lost a member.
    A member on another card, or with a device of its own, carries none of this device's traffic.
    """
    names = _uplinks(device) if is_switchdev(device) else own_netdevs(device)
    for name in list(names):
        master = link_name(f"{sysfs}/class/net/{name}/master") or name
        if members := read_text(f"{sysfs}/class/net/{master}/bonding/slaves"):
            taken = {own for other in _devices(device) for own in own_netdevs(other)}
            cards = "", _card(device)
            names.append(master)
            names += (
                member
                for member in members.split()
                if member not in taken and _card(f"{sysfs}/class/net/{member}") in cards
            )
    return tuple(sorted(set(names)))


def _uplinks(device: str) -> list[str]:
    """In the order of the card's ports."""
    found = {}
    for function in (f"{device}/device", *_served_functions(device)):
        for name in _netdevs_at(function):
            port = _UPLINK.fullmatch(read_text(f"{function}/net/{name}/phys_port_name") or "")
            found[name] = int(port[1]) if port else 0
    return sorted(found, key=found.__getitem__)


def _port_netdevs(device: str) -> dict[int, str]:
    if is_live(Path(device).parents[2]):
        with suppress(OSError, KeyError), closing(Netlink()) as link:
            return link.port_netdevs(link.devices()[os.path.basename(device)])
    return {}


def _netdevs_at(function: str) -> list[str]:
    folder = f"{function}/net"
    return [
        name
        for name in sorted(list_names(folder))
        if not _REPRESENTOR.fullmatch(read_text(f"{folder}/{name}/phys_port_name") or "")
    ]


def _dev_port(device: str, netdev: str) -> int | None:
    """The file counts from 0."""
    number = parse_integer(read_text(f"{device}/device/net/{netdev}/dev_port"))
    return None if number is None else number + 1


def _served_functions(device: str) -> list[str]:
    """The card's other functions that have no RDMA device, since this one serves them."""
    others = [f for f in _slot(device) if f != function_of(device)]
    taken = set(map(function_of, _devices(device))) if others else set()
    return [f for f in others if f not in taken and not list_names(f"{f}/infiniband")]


def _slot(device: str) -> list[str]:
    """The physical functions of the device's card."""
    folder, card = os.path.dirname(function_of(device) or ""), _card(device)
    names = (name for name in list_names(folder) if card and name.startswith(f"{card}."))
    return [f"{folder}/{n}" for n in sorted(names) if not os.path.lexists(f"{folder}/{n}/physfn")]


def _card(device_or_netdev: str) -> str:
    """Its PCI address without the function. Empty if it has none."""
    return os.path.basename(function_of(device_or_netdev) or "").rpartition(".")[0]


def _devices(device: str) -> list[str]:
    """The folders of all the host's devices."""
    folder = os.path.dirname(device)
    return [f"{folder}/{name}" for name in device_names(folder)]
