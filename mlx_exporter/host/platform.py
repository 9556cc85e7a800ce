"""What kind of machine this is, since a setting that is wrong on one is needed on another."""

import os
import re
from typing import NamedTuple

from mlx_exporter.host.sysfs import Roots, list_names, read_text

# How hypervisors name their machines in DMI. EC2's bare-metal types have "metal" in their names.
_HYPERVISOR = re.compile(
    r"QEMU|KVM|VMware|Xen|OpenStack|Virtual Machine|Google Compute Engine|Amazon EC2(?!.*metal)"
)
_CPU_BYTES = 16384


class Platform(NamedTuple):
    is_guest: bool = False
    is_x86: bool = True
    # Its vendor and model.
    machine: str | None = None


def read_platform(roots: Roots) -> Platform:
    sysfs = roots.sysfs
    cpu = (roots.procfs and read_text(roots.procfs / "cpuinfo", _CPU_BYTES)) or ""
    dmi = (read_text(f"{sysfs}/class/dmi/id/{name}") for name in ("sys_vendor", "product_name"))
    machine = " ".join(filter(None, dmi)) or None
    is_guest = bool(
        re.search(r"^flags.*\bhypervisor\b", cpu, re.MULTILINE)
        or _HYPERVISOR.search(machine or "")
        or read_text(f"{sysfs}/hypervisor/type")
    )
    # The host's own files come first, since they may be a copy from another machine.
    units = list_names(f"{sysfs}/class/iommu")
    if units or cpu:
        is_x86 = "vendor_id" in cpu or any(name.startswith(("dmar", "ivhd")) for name in units)
        is_arm = "CPU implementer" in cpu or any("smmu" in name for name in units)
        if is_x86 or is_arm:
            return Platform(is_guest, not is_arm, machine)
    return Platform(is_guest, os.uname().machine == "x86_64", machine)
