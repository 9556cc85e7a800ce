"""The places where a cable plugs in: one for each port, or for each member of its bond."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mlx_exporter.host.facts import address_of, physical_netdev
from mlx_exporter.host.snapshot import Device, Port, Snapshot
from mlx_exporter.host.sysfs import class_folder, list_names


class Plug(NamedTuple):
    device: Device
    port: Port
    netdev: str | None = None
    # That of the netdev, if it is not the device's own function.
    other_function: str | None = None
    is_member: bool = False


def plugs_of(sysfs: Path, snapshot: Snapshot) -> Iterator[Plug]:
    for device, port in snapshot.ports():
        if port.facts.link_layer != "Ethernet":
            yield Plug(device, port)
            continue
        own = physical_netdev(f"{class_folder(sysfs)}/{device.name}", port.number)
        others = dict(_taken_over(sysfs, device)) if len(device.ports) == 1 else {}
        yield Plug(device, port, own or port.facts.netdev, None, bool(others))
        yield from (Plug(device, port, *member, True) for member in others.items())


def _taken_over(sysfs: Path, device: Device) -> Iterator[tuple[str, str]]:
    """When a card bonds its functions, the first one's RDMA device serves them all."""
    own = device.facts.pci_address or ""
    for netdev in device.facts.netdevs:
        function = os.path.realpath(f"{sysfs}/class/net/{netdev}/device")
        address = address_of(function) or ""
        is_sibling = address != own and address.rpartition(".")[0] == own.rpartition(".")[0]
        if is_sibling and not list_names(f"{function}/infiniband"):
            yield netdev, address
