"""Which driver stack is loaded: the distribution's own (inbox), or MLNX_OFED or DOCA-OFED."""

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
    """With no device in sight, all may be in containers, or the driver may not be loaded."""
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
