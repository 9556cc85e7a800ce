"""NVIDIA's GPUs: where they are on the PCI bus, and whether an adapter can reach their memory."""

import os
from collections.abc import Sequence
from typing import Literal, NamedTuple

from mlx_exporter.host.inventory import DATA_DIRECT, GUEST_DRIVERS, MELLANOX
from mlx_exporter.host.pci import ADDRESS
from mlx_exporter.host.sysfs import Roots, link_name, list_names, read_text
from mlx_exporter.host.values import parse_integer

NVIDIA = 0x10DE
# Data-centre GPUs are 3D controllers. A VGA controller may be any desktop card.
_3D_CONTROLLER = 0x0302
_PEER_MEMORY = (
    "module/nvidia_peermem/version",
    "kernel/mm/memory_peers/nv_mem/version",
    "kernel/mm/memory_peers/nv_mem_nc/version",
)

# As `nvidia-smi topo` has them: through one switch, several, the CPU's root, or another socket.
Distance = Literal["PIX", "PXB", "PHB", "SYS"]


class Function(NamedTuple):
    """A PCI function, and its place in the tree."""

    address: str
    folder: str
    # From the root port down.
    bridges: tuple[str, ...]
    root: str
    numa_node: int | None
    driver: str | None
    # The type of its IOMMU group. None without an IOMMU, and empty if the type cannot be read.
    iommu: str | None

    @classmethod
    def at(cls, folder: str) -> "Function":
        *above, address = (folder := os.path.realpath(folder)).split("/")
        bridges = tuple(name for name in above if ADDRESS.fullmatch(name))
        root = next((name for name in reversed(above) if name.startswith("pci")), "")
        node = parse_integer(read_text(f"{folder}/numa_node"))
        group, driver = f"{folder}/iommu_group", link_name(f"{folder}/driver")
        iommu = read_text(f"{group}/type") or ("" if os.path.lexists(group) else None)
        return cls(address, folder, bridges, root, None if node == -1 else node, driver, iommu)

    @property
    def is_given_to_guest(self) -> bool:
        return self.driver in GUEST_DRIVERS

    def bridge_folders(self) -> list[str]:
        return [self.folder.partition(f"/{own}/")[0] + f"/{own}" for own in self.bridges]

    def shared_bridges(self, other: "Function") -> int:
        return len(set(self.bridges) & set(other.bridges))

    def switch_ports(self, other: "Function") -> tuple[str, ...]:
        """The two ports of the PCIe switch at which their paths part. Empty if they share none."""
        shared = self.shared_bridges(other)
        if not 0 < shared < min(len(self.bridges), len(other.bridges)):
            return ()
        return self.bridges[shared], other.bridges[shared]

    def distance(self, other: "Function") -> Distance | None:
        """None in a flat tree with no NUMA nodes, as many guests have."""
        if shared := self.shared_bridges(other):
            return "PIX" if max(len(self.bridges), len(other.bridges)) <= shared + 1 else "PXB"
        if self.numa_node is None or other.numa_node is None:
            return None
        return "PHB" if self.numa_node == other.numa_node else "SYS"

    def nearest(self, others: Sequence["Function"]) -> list["Function"]:
        """All that are equally near, by address."""
        ranks = {
            own: (self.shared_bridges(own), own.numa_node == self.numa_node, own.root == self.root)
            for own in others
        }
        return sorted(own for own, rank in ranks.items() if rank == max(ranks.values()))


def find_functions(roots: Roots) -> tuple[list[Function], list[Function]]:
    """The GPUs, and the Data Direct functions through which some adapters reach them."""
    bus, gpus, data_direct = f"{roots.sysfs}/bus/pci/devices", [], []
    for address in sorted(list_names(bus)):
        folder = f"{bus}/{address}"
        vendor = parse_integer(read_text(f"{folder}/vendor"))
        if vendor == NVIDIA:
            if (parse_integer(read_text(f"{folder}/class")) or 0) >> 8 == _3D_CONTROLLER:
                gpus.append(Function.at(folder))
        elif vendor == MELLANOX and parse_integer(read_text(f"{folder}/device")) == DATA_DIRECT:
            data_direct.append(Function.at(folder))
    return gpus, data_direct


class GpuDirect(NamedTuple):
    # How an adapter can register a GPU's memory. None if that is not known.
    way: Literal["peermem", "dma-buf", "none"] | None
    unknown_because: str = ""


def read_gpudirect(roots: Roots) -> GpuDirect:
    """Any kernel may have dma-buf backported, so only the closed driver rules it out."""
    if any(os.path.exists(roots.sysfs / path) for path in _PEER_MEMORY):
        return GpuDirect("peermem")
    driver = roots.procfs and read_text(roots.procfs / "driver/nvidia/version")
    if driver and "Open Kernel Module" in driver:
        return GpuDirect("dma-buf")
    if not driver or "Kernel Module" not in driver:
        return GpuDirect(None, "procfs has no version of NVIDIA's driver, which may not be loaded")
    if not os.path.isdir(roots.sysfs / "module"):
        return GpuDirect(None, "sysfs lists no modules")
    return GpuDirect("none")
