"""Single reads from sysfs, where any file may be absent, unreadable or junk."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PAGE_BYTES = 4096
NO_PROCFS = "sysfs is a copy, and --path.procfs names no procfs to go with it"
_is_plane_manager = re.compile(r"smi\d+").fullmatch


class Roots(NamedTuple):
    """Where a host is read."""

    sysfs: Path
    # None if sysfs is a copy and no procfs was named, since /proc is then another host's.
    procfs: Path | None

    @classmethod
    def of(cls, sysfs: Path, procfs: Path | None) -> "Roots":
        return cls(sysfs, procfs or (Path("/proc") if is_live(sysfs) else None))


def is_live(sysfs: Path) -> bool:
    """Whether it is this kernel's and no copy, so that netlink tells of the same devices."""
    return os.path.ismount(sysfs)


def read_text(path: Path | str, most_bytes: int = PAGE_BYTES) -> str | None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, most_bytes).decode(errors="replace").strip()
        finally:
            os.close(descriptor)
    except OSError:
        return None


def link_name(path: str) -> str | None:
    try:
        return os.path.basename(os.readlink(path))
    except OSError:
        return None


def list_names(folder: Path | str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def list_numbers(folder: Path | str) -> list[int]:
    """The numbered entries of a folder, such as ports or GID slots, in order."""
    return sorted({int(name) for name in list_names(folder) if name.isdecimal()})


def class_folder(sysfs: Path) -> Path:
    """Where RDMA devices of every link layer are listed. Exists only while ib_core is loaded."""
    return sysfs / "class" / "infiniband"


def device_names(folder: Path | str) -> list[str]:
    """The device names in a folder, sorted.

    An XDR adapter's `smiN` is left out: it only manages the planes, and repeats their traffic.
    """
    return sorted(name for name in list_names(folder) if not _is_plane_manager(name))


def device_inodes(sysfs: Path) -> dict[str, int]:
    """The inode of each RDMA device's folder, sorted by device name."""
    folder, inodes = class_folder(sysfs), {}
    for name in device_names(folder):
        with suppress(OSError):
            if stat.S_ISDIR((status := os.stat(f"{folder}/{name}")).st_mode):
                inodes[name] = status.st_ino
    return inodes


def list_devices(sysfs: Path) -> list[str]:
    return list(device_inodes(sysfs))
