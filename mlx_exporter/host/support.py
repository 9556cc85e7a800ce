"""Mellanox's adapters, the loaded driver stack, and whether that stack supports each adapter.

The stack is the distribution's own (inbox), or MLNX_OFED or DOCA-OFED. PCI IDs are from Linux's
mlx4 and mlx5 drivers, and the limits from the release notes of MLNX_OFED 5.3 and DOCA 2.9. The
distributions' own drivers support every adapter here.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mlx_exporter.host.sysfs import read_text

Release = tuple[int, int]

# On a ConnectX-3 host, OFED's empty `mlx4_ib` may be the only one of its modules that is loaded.
_MODULES = ("mlx5_core", "mlx5_ib", "mlx4_ib", "mlx4_core", "mlx_compat")
# OFED has three numbers after the dash. `5.0-0` is the kernel's own driver, not OFED 5.0.
_OFED = re.compile(r"(\d{1,2})\.(\d{1,2})-\d+\.\d+\.\d+", re.ASCII)
_INBOX = re.compile(r"\d\.\d-\d", re.ASCII)


@dataclass(frozen=True, slots=True)
class Stack:
    kind: Literal["inbox", "ofed", "unknown", "none"] = "none"
    version: str | None = None
    ofed_release: Release | None = None

    def __str__(self) -> str:
        names = {
            "inbox": "the distribution's driver",
            "ofed": "MLNX_OFED or DOCA-OFED",
            "unknown": "an unknown driver",
            "none": "no Mellanox driver",
        }
        return " ".join(filter(None, (names[self.kind], self.version)))


def can_lend_devices(sysfs: Path, *, has_devices: bool) -> bool:
    """Whether containers can take RDMA devices out of this host's view.

    That needs exclusive RDMA namespaces and a loaded driver. If no device is visible, only the
    driver's module tells a host that has lent them all from one without a driver.
    """
    return read_text(f"{sysfs}/module/ib_core/parameters/netns_mode") == "N" and (
        has_devices or any(os.path.isdir(f"{sysfs}/module/mlx{n}_ib") for n in (4, 5))
    )


def read_stack(sysfs: Path) -> Stack:
    loaded = [name for name in _MODULES if os.path.isdir(f"{sysfs}/module/{name}")]
    versions = [
        text[:40] for name in loaded if (text := read_text(f"{sysfs}/module/{name}/version"))
    ]
    for version in versions:
        if ofed := _OFED.match(version):
            return Stack("ofed", version, (int(ofed[1]), int(ofed[2])))
    if "mlx_compat" in loaded:
        return Stack("ofed")
    if not loaded:
        return Stack()
    kind: Literal["inbox", "unknown"] = (
        "inbox" if all(map(_INBOX.fullmatch, versions)) else "unknown"
    )
    return Stack(kind, versions[0] if versions else None)


@dataclass(frozen=True, slots=True)
class SupportLimit:
    reason: str
    remedy: str
    last: Release | None = None
    first: Release | None = None


@dataclass(frozen=True, slots=True)
class Model:
    name: str
    physical_ids: tuple[int, ...]
    virtual_id: int | None = None
    limit: SupportLimit | None = None
    # The name for its virtual function, if several models share that PCI ID.
    virtual_name: str | None = None
    # With a PCIe switch in the adapter, a GPU's traffic does not take the path to the CPU.
    has_pcie_switch: bool = False


_DROPPED_IN_5_1 = SupportLimit(
    "MLNX_OFED dropped it in 5.1",
    "Install MLNX_OFED 4.9 LTS, or remove MLNX_OFED and use the distribution's own driver.",
    last=(5, 0),
)
_DROPPED_AFTER_24_10 = SupportLimit(
    "DOCA 2.9 LTS (OFED 24.10) is the last release to support it",
    "Install DOCA 2.9 LTS, or use the distribution's own driver.",
    last=(24, 10),
)
_NEEDS_25 = SupportLimit(
    "it needs a DOCA release after 2.9 (OFED 24.10)",
    "Install a newer DOCA-OFED, or use a recent distribution's own driver.",
    first=(25, 1),
)
_EARLY_IDS = (0x6340, 0x634A, 0x6354, 0x6368, 0x6372, 0x6732, 0x673C, 0x6746, 0x6750, 0x675A)

MODELS = (
    Model("ConnectX or ConnectX-2", (*_EARLY_IDS, 0x6764, 0x676E), 0x1002, _DROPPED_IN_5_1),
    Model("ConnectX-3", (0x1003,), 0x1004, _DROPPED_IN_5_1, "ConnectX-3 or ConnectX-3 Pro"),
    Model("ConnectX-3 Pro", (0x1007,), None, _DROPPED_IN_5_1),
    Model("mlx4 adapter", (0x1005, 0x1006, *range(0x1008, 0x1011)), None, _DROPPED_IN_5_1),
    Model("Connect-IB", (0x1011,), 0x1012, _DROPPED_IN_5_1),
    Model("ConnectX-4", (0x1013,), 0x1014, _DROPPED_AFTER_24_10),
    Model("ConnectX-4 Lx", (0x1015,), 0x1016),
    Model("ConnectX-5", (0x1017,), 0x1018),
    Model("ConnectX-5 Ex", (0x1019,), 0x101A),
    Model("ConnectX-6", (0x101B,), 0x101C),
    Model("ConnectX-6 Dx", (0x101D,), 0x101E, virtual_name="ConnectX-6 Dx or later"),
    Model("ConnectX-6 Lx", (0x101F,)),
    Model("ConnectX-7", (0x1021,)),
    Model("ConnectX-8", (0x1023,), None, _NEEDS_25, has_pcie_switch=True),
    Model("ConnectX-9", (0x1025,), has_pcie_switch=True),
    Model("ConnectX-10", (0x1027, 0x2101)),
    Model("BlueField", (0xA2D2,), 0xA2D3),
    Model("BlueField-2", (0xA2D6,)),
    Model("BlueField-3", (0xA2DC,)),
    Model("BlueField-4", (0xA2DF,)),
)
_BY_ID = {id_: m for m in MODELS for id_ in (*m.physical_ids, m.virtual_id) if id_ is not None}


def is_virtual(device_id: int | None) -> bool:
    """Whether the PCI ID is that of a virtual function. Inside a guest, nothing else shows it."""
    return any(model.virtual_id == device_id for model in MODELS if model.virtual_id)


def has_pcie_switch(device_id: int | None) -> bool:
    return bool((model := _BY_ID.get(device_id or 0)) and model.has_pcie_switch)


def model_name(device_id: int | None) -> str | None:
    if not (model := _BY_ID.get(device_id or 0)):
        return None
    return f"{model.virtual_name or model.name} VF" if is_virtual(device_id) else model.name


def broken_limit(device_id: int | None, stack: Stack) -> SupportLimit | None:
    """Why the stack does not support the adapter. None if it does, or if either is unknown."""
    model = _BY_ID.get(device_id or 0)
    if not model or not (limit := model.limit) or not (release := stack.ofed_release):
        return None
    is_outside = (limit.last and release > limit.last) or (limit.first and release < limit.first)
    return limit if is_outside else None
