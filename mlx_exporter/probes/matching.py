"""Turns an entry of `probes` into one probe for each device that its glob matches."""

from collections.abc import Set
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from mlx_exporter.config.host import Devices
from mlx_exporter.config.probes import Probe
from mlx_exporter.config.values import is_glob
from mlx_exporter.host.selection import locate
from mlx_exporter.host.sysfs import class_folder, device_names


def matches(entry: Probe, sysfs: Path, selection: Devices, known: Set[str]) -> list[Probe]:
    """`known` devices count even if they are gone. No device's own file is read, so none can hang.

    A glob that matches nothing stays as it is, and fails for want of a device.
    """
    if not is_glob(entry.device):
        return [entry]
    present = (
        name
        for name in device_names(class_folder(sysfs))
        if locate(sysfs, name, selection).is_selected
    )
    names = sorted(name for name in {*present, *known} if fnmatchcase(name, entry.device))
    return [replace(entry, device=name) for name in names] or [entry]
