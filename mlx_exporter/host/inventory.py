"""The adapters on the PCI bus. An adapter that its driver has dropped is visible only there."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mlx_exporter.config.host import Devices
from mlx_exporter.host.support import is_virtual, model_name
from mlx_exporter.host.sysfs import device_names, link_name, list_names, read_text
from mlx_exporter.host.values import parse_integer

MELLANOX = 0x15B3
# A function through which an adapter reaches a GPU on Grace. It has no port.
DATA_DIRECT = 0x2100
_NETWORK_CLASS = 0x02
_ETHERNET_CLASS = 0x0200
GUEST_DRIVERS = ("vfio-pci", "mlx5_vfio_pci", "nvgrace_gpu_vfio_pci", "pci-stub", "pciback")


@dataclass(frozen=True, slots=True)
class Adapter:
    """One PCI function."""

    pci_address: str
    device_id: int
    driver: str | None
    devices: tuple[str, ...]
    is_ethernet: bool
    # Whether it is a virtual function whose physical function is on this host too.
    has_parent: bool
    is_bonded: bool

    @property
    def model(self) -> str:
        return model_name(self.device_id) or f"unknown ({self.device_id:#06x})"

    @property
    def is_virtual(self) -> bool:
        return self.has_parent or is_virtual(self.device_id)

    @property
    def is_given_to_guest(self) -> bool:
        return self.driver in GUEST_DRIVERS


class Inventory:
    """Lists the adapters. It reads only what the kernel holds in memory."""

    def __init__(self, sysfs: Path, selection: Devices) -> None:
        self._bus = f"{sysfs}/bus/pci/devices"
        self._selection = selection
        # Other vendors' functions, by address and inode. A large host has hundreds, so each one's
        # vendor is read only once.
        self._foreign: set[tuple[str, int]] = set()

    def sees_bus(self) -> bool:
        return os.access(self._bus, os.R_OK | os.X_OK)

    def read(self, addresses: Mapping[str, str | None]) -> tuple[Adapter, ...]:
        """`addresses` has the PCI address of each RDMA device."""
        try:
            with os.scandir(self._bus) as entries:
                functions = {(entry.name, entry.inode()) for entry in entries}
        except OSError:
            return ()
        self._foreign &= functions
        adapters = []
        for function in sorted(functions - self._foreign):
            vendor = parse_integer(read_text(f"{self._bus}/{function[0]}/vendor"))
            if vendor == MELLANOX:
                adapters.append(self._read_adapter(function[0], addresses))
            elif vendor is not None:
                self._foreign.add(function)
        return tuple(filter(None, adapters))

    def _read_adapter(self, address: str, addresses: Mapping[str, str | None]) -> Adapter | None:
        folder = f"{self._bus}/{address}"
        has_parent = os.path.lexists(f"{folder}/physfn")
        if (has_parent and not self._selection.virtual_functions) or self._selection.excludes(
            None, address
        ):
            return None
        device_id = parse_integer(read_text(f"{folder}/device"))
        kind = parse_integer(read_text(f"{folder}/class")) or 0
        # Mellanox's PCIe bridges and management functions share its vendor ID.
        is_network = kind >> 16 == _NETWORK_CLASS and device_id != DATA_DIRECT
        if device_id is None or not (model_name(device_id) or is_network):
            return None
        devices = {name for name, at in addresses.items() if at == address}
        devices.update(device_names(f"{folder}/infiniband"))
        netdevs = () if devices else list_names(f"{folder}/net")
        return Adapter(
            pci_address=address,
            device_id=device_id,
            driver=link_name(f"{folder}/driver"),
            devices=tuple(sorted(devices)),
            is_ethernet=kind >> 8 == _ETHERNET_CLASS,
            has_parent=has_parent,
            is_bonded=any(os.path.lexists(f"{folder}/net/{name}/master") for name in netdevs),
        )
