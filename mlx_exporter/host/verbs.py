"""The character devices through which programs use RDMA, as sysfs lists them."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from mlx_exporter.host.sysfs import class_folder, read_text

# The kernel lists a new device a moment before its verbs device.
_LOOKS, _SECONDS_BETWEEN_LOOKS = 3, 0.2


class Verbs(NamedTuple):
    devices_without: tuple[str, ...] = ()
    lacks_rdma_cm: bool = False
    unknown_because: str = ""


class VerbsNames(NamedTuple):
    # Such as `uverbs0`, by RDMA device.
    by_device: dict[str, str]
    # If it is set, a device that is not among them may still have one.
    unknown_because: str = ""


def verbs_names(sysfs: Path) -> VerbsNames:
    folder = sysfs / "class/infiniband_verbs"
    try:
        names = [name for name in os.listdir(folder) if name.startswith("uverbs")]
    except OSError:
        return VerbsNames({}, "sysfs has no class/infiniband_verbs, as without ib_uverbs")
    devices = {name: read_text(folder / name / "ibdev") for name in sorted(names)}
    unread = next((name for name, device in devices.items() if not device), None)
    because = f"class/infiniband_verbs/{unread}/ibdev cannot be read" if unread else ""
    return VerbsNames({device: name for name, device in devices.items() if device}, because)


def read_verbs(sysfs: Path, devices: list[str]) -> Verbs:
    for look in range(_LOOKS):
        time.sleep(_SECONDS_BETWEEN_LOOKS if look else 0)
        verbs = _look(sysfs, devices)
        if not (verbs.devices_without or verbs.lacks_rdma_cm):
            break
    return verbs


def _look(sysfs: Path, devices: list[str]) -> Verbs:
    names, misc = verbs_names(sysfs), sysfs / "class/misc"
    if names.unknown_because and not names.by_device:
        return Verbs(unknown_because=names.unknown_because)
    # One that has gone or been renamed since the snapshot is not missing anything.
    without = tuple(
        name
        for name in devices
        if name not in names.by_device and os.path.isdir(class_folder(sysfs) / name)
    )
    if without and names.unknown_because:
        return Verbs(unknown_because=names.unknown_because)
    if not os.access(misc, os.X_OK):
        return Verbs(without, unknown_because="sysfs has no class/misc, which would list rdma_cm")
    return Verbs(without, not os.path.lexists(misc / "rdma_cm"))
