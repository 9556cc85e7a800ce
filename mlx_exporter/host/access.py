"""What this very process can reach of RDMA, which a container or a job's cgroup may restrict."""

import ctypes
import os
from pathlib import Path
from typing import NamedTuple

from mlx_exporter.host.addresses import GidSlot, read_gids
from mlx_exporter.host.gpus import GpuDirect, find_functions, read_gpudirect
from mlx_exporter.host.memlock import Limit, has_ipc_lock, own_limit
from mlx_exporter.host.snapshot import PORT_ACTIVE, Snapshot
from mlx_exporter.host.sysfs import Roots, class_folder, is_live, list_names
from mlx_exporter.host.verbs import verbs_names

DEVICE_FILES = Path("/dev/infiniband")
LIBRARY = "libibverbs.so.1"


class DeviceFile(NamedTuple):
    path: Path
    # From opening it.
    error: OSError | None


class ActivePort(NamedTuple):
    device: str
    number: int
    is_roce: bool
    # None if sysfs has no GID table for it.
    gids: list[GidSlot] | None


class Access(NamedTuple):
    snapshot: Snapshot
    # By RDMA device. One that has no verbs device is absent.
    files: dict[str, DeviceFile]
    # Set if a file that this process can open may belong to a device that is absent from `files`.
    files_unknown_because: str
    rdma_cm: DeviceFile
    # The devices whose files can be opened, without NVSwitch management functions.
    opened: list[str]
    ports: list[ActivePort]
    # The loader's error, if libibverbs cannot be loaded.
    library_error: str | None
    # The devices that libibverbs has a provider for. None if it was not asked.
    provided: list[str] | None
    memlock: Limit
    has_ipc_lock: bool
    # None on a host without NVIDIA's GPUs.
    gpudirect: GpuDirect | None


def read_access(roots: Roots, snapshot: Snapshot) -> Access:
    names = verbs_names(roots.sysfs)
    files = {
        device: _try_to_open(names.by_device[device])
        for device in (*snapshot.names(), *snapshot.management)
        if device in names.by_device
    }
    has_files = any(name.startswith("uverbs") for name in list_names(DEVICE_FILES))
    opened = [name for name in snapshot.names() if name in files and not files[name].error]
    library_error = provided = None
    try:
        library = ctypes.CDLL(LIBRARY)
    except OSError as error:
        library_error = str(error)
    else:
        # Asking with no device open could make the kernel load modules.
        provided = _list_devices(library) if opened and is_live(roots.sysfs) else None
    return Access(
        snapshot,
        files,
        names.unknown_because if has_files else "",
        _try_to_open("rdma_cm"),
        opened,
        _active_ports(roots.sysfs, snapshot, opened),
        library_error,
        provided,
        own_limit(),
        has_ipc_lock(),
        read_gpudirect(roots) if find_functions(roots)[0] else None,
    )


def _try_to_open(name: str) -> DeviceFile:
    """Only opening shows a cgroup's device rules. It creates nothing on the adapter."""
    path = DEVICE_FILES / name
    try:
        os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))
    except OSError as error:
        return DeviceFile(path, error)
    return DeviceFile(path, None)


def _list_devices(library: ctypes.CDLL) -> list[str]:
    """The library finds its providers in ways that depend on how it was built, so we ask it."""
    library.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
    library.ibv_get_device_name.restype = ctypes.c_char_p
    library.ibv_get_device_name.argtypes = [ctypes.c_void_p]
    count = ctypes.c_int()
    if not (devices := library.ibv_get_device_list(ctypes.byref(count))):
        return []
    names = [os.fsdecode(library.ibv_get_device_name(own)) for own in devices[: count.value]]
    library.ibv_free_device_list(devices)
    return names


def _active_ports(sysfs: Path, snapshot: Snapshot, opened: list[str]) -> list[ActivePort]:
    ports = []
    for device, port in snapshot.ports():
        if device.name in opened and port.state == PORT_ACTIVE:
            folder = class_folder(sysfs) / device.name / "ports" / str(port.number)
            # A container's own slots can follow many that are hidden from it.
            gids = (
                list(read_gids(folder, longest_gap=None)) if list_names(folder / "gids") else None
            )
            is_roce = port.facts.link_layer == "Ethernet" and not device.facts.is_iwarp
            ports.append(ActivePort(device.name, port.number, is_roce, gids))
    return ports
