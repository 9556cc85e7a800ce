"""The points of `doctor --process`. A critical one means that this process cannot use RDMA.

A job is often given only some of a host's devices, so one usable device is enough for each point.
"""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mlx_exporter.catalogue.job_checks import LOW_MEMLOCK_BYTES
from mlx_exporter.health.observation import Problem, Unknown
from mlx_exporter.host.access import LIBRARY, Access, ActivePort, DeviceFile
from mlx_exporter.host.memlock import in_words
from mlx_exporter.host.values import parse_integer

_NO_DEVICE = Unknown("no device can be opened")
_CURE_BY_ERRNO = {
    errno.EPERM: "A cgroup's device rules forbid it, so mounting the file is not enough. Docker: "
    "`--device /dev/infiniband`. Kubernetes: request the resource of an RDMA device plugin. "
    "Slurm: request the device's GRES. systemd: DeviceAllow= in the unit.",
    errno.EACCES: "Let this user read and write the file. The usual mode is 0666: "
    "`ls -l /dev/infiniband`.",
}


class Passed(NamedTuple):
    message: str


Outcome = Passed | Problem | Unknown


def process_devices(access: Access) -> Iterator[Outcome]:
    listed = access.snapshot.names()
    if access.opened:
        yield Passed(f"It can open {', '.join(access.opened)}, of {len(listed)} that it sees.")
        if access.rdma_cm.error:
            why = f"{_refusal(access.rdma_cm)} Programs that connect with librdmacm will fail."
            yield Problem("warning", why, advice=_cure(access.rdma_cm), brief="no rdma_cm")
    elif not listed:
        yield Problem("critical", "It sees no RDMA device in sysfs.")
    elif access.files_unknown_because:
        yield Unknown(access.files_unknown_because)
    elif files := [access.files[name] for name in listed if name in access.files]:
        # A file that is there and refused says more than those of other pods, which are absent.
        file = min(files, key=lambda own: isinstance(own.error, FileNotFoundError))
        message = f"It can open no device. {_refusal(file)}"
        yield Problem("critical", message, advice=_cure(file))
    else:
        yield Problem(
            "critical",
            "It can open no device. The kernel lists no verbs device for any of them.",
            advice="On the host, load the module: `sudo modprobe ib_uverbs`.",
        )


def _refusal(file: DeviceFile) -> str:
    if isinstance(file.error, FileNotFoundError):
        return f"{file.path} does not exist here."
    return f"{file.path} cannot be opened ({file.error and file.error.strerror})."


def _cure(file: DeviceFile) -> str | None:
    return _CURE_BY_ERRNO.get(file.error.errno or 0) if file.error else None


def process_provider(access: Access) -> Iterator[Outcome]:
    if access.library_error:
        yield Problem("critical", f"{LIBRARY} cannot be loaded. {access.library_error}.")
    elif not access.opened:
        yield _NO_DEVICE
    elif access.provided is None:
        yield Unknown("sysfs is a copy, and libibverbs lists only this kernel's devices")
    elif lacking := [name for name in access.opened if name not in access.provided]:
        message = f"libibverbs has no provider for {', '.join(lacking)}."
        yield Problem("critical" if lacking == access.opened else "warning", message)
    else:
        yield Passed("libibverbs has a provider for each device that can be opened.")


def process_gids(access: Access) -> Iterator[Outcome]:
    if not access.opened:
        yield _NO_DEVICE
    elif not access.ports:
        yield Problem(
            "critical",
            "No port of its devices is active.",
            advice="On the host, see why: `mlx-exporter doctor`.",
        )
    elif usable := [port for port in access.ports if _has_address(port)]:
        yield Passed(f"These ports are active and have a GID: {_named(usable)}.")
    elif any(port.gids is None for port in access.ports):
        yield Unknown("sysfs has no GID table for its ports")
    elif any(port.gids for port in access.ports):
        message = "Its ports have only link-local or RoCE v1 GIDs, which no router forwards."
        yield Problem("warning", message)
    else:
        yield Problem("critical", "None of its active ports has a GID here.")


def _has_address(port: ActivePort) -> bool:
    return not port.is_roce or any(slot.is_routable for slot in port.gids or ())


def _named(ports: Iterable[ActivePort]) -> str:
    return ", ".join(f"{port.device}/{port.number}" for port in ports)


def process_variables(access: Access) -> Iterator[Outcome]:
    hca = os.environ.get("NCCL_IB_HCA", "")
    indexes = {
        name: index
        for name in ("NCCL_IB_GID_INDEX", "UCX_IB_GID_INDEX")
        # Both -1 and `auto` leave the choice to the library.
        if (index := parse_integer(os.environ.get(name))) is not None and index >= 0
    }
    if not (hca or indexes):
        yield Passed("NCCL_IB_HCA is not set, and no GID index is forced.")
    elif not access.ports:
        yield Unknown("no device with an active port can be opened")
    else:
        chosen = [port for port in access.ports if _nccl_selects(hca, port.device, port.number)]
        found = [*_wrong_devices(access, hca, chosen)] if hca else []
        for name, index in indexes.items():
            found += _empty_index(name, index, chosen if name.startswith("NCCL") else access.ports)
        yield from found or [Passed("The devices and GID indexes that are forced all exist.")]


def _nccl_selects(hca: str, device: str, port: int) -> bool:
    """NCCL takes each name for a prefix. `^` before the list negates it, and `=` makes it exact."""
    items = hca.removeprefix("^")
    is_exact = items.startswith("=")
    if not (wanted := [own.split(":") for own in items.removeprefix("=").split(",") if own]):
        return not hca.startswith("^")
    is_listed = any(
        (device == name if is_exact else device.startswith(name))
        and parse_integer(next(iter(rest), None)) in (None, -1, port)
        for name, *rest in wanted
    )
    return is_listed != hca.startswith("^")


def _wrong_devices(access: Access, hca: str, chosen: list[ActivePort]) -> Iterator[Outcome]:
    exact = ",".join(f"{port.device}:{port.number}" for port in access.ports)
    advice = f"Choose among these ports: NCCL_IB_HCA=={exact}"
    if not chosen:
        message = f"NCCL_IB_HCA matches no active port that it can open. It is {hca!r:.200}."
        yield Problem("critical", message, advice=advice)
    elif management := [
        name
        for name, file in access.files.items()
        if name in access.snapshot.management and not file.error and _nccl_selects(hca, name, 1)
    ]:
        message = f"NCCL_IB_HCA matches {', '.join(management)}, which only manage NVSwitches."
        yield Problem("warning", message, advice=advice)


def _empty_index(name: str, index: int, ports: list[ActivePort]) -> Iterator[Outcome]:
    roce = [port for port in ports if port.is_roce]
    if any(port.gids is None for port in roce):
        yield Unknown("sysfs has no GID table for its ports")
    elif empty := [p for p in roce if all(slot.index != index for slot in p.gids or ())]:
        message = f"{name} is {index}, and that GID is empty on {_named(empty)}."
        yield Problem("critical" if empty == ports else "warning", message)


def process_memlock(access: Access) -> Iterator[Outcome]:
    soft, hard = access.memlock
    if access.has_ipc_lock:
        yield Passed("It has CAP_IPC_LOCK, so no limit applies.")
    elif soft == float("inf"):
        yield Passed("It has no limit.")
    elif soft > LOW_MEMLOCK_BYTES:
        yield Passed(f"It may lock {in_words(soft)}, which must cover all that it registers.")
    elif hard > LOW_MEMLOCK_BYTES:
        yield Problem(
            "warning",
            f"It may lock only {in_words(soft)} of memory, unless it raises its soft limit.",
            advice="Raise it before the program starts: `ulimit -l hard`.",
        )
    else:
        yield Problem("critical", f"It may lock only {in_words(soft)} of memory.")


def process_gpudirect(access: Access) -> Iterator[Outcome]:
    if not (gpudirect := access.gpudirect):
        yield Passed("It is not needed, since sysfs lists no data-centre GPU of NVIDIA's.")
    elif not gpudirect.way:
        yield Unknown(gpudirect.unknown_because)
    elif gpudirect.way == "none":
        message = "GPU memory cannot be registered. The GPU driver has neither peermem nor dma-buf."
        yield Problem("warning", message)
    else:
        yield Passed(f"The GPU driver offers it through {gpudirect.way}.")


class Point(NamedTuple):
    title: str
    judge: Callable[[Access], Iterator[Outcome]]
    # Whether the answer is unknown while this point is.
    is_essential: bool


POINTS = {
    "process_devices": Point("Device files", process_devices, is_essential=True),
    "process_provider": Point("Provider library", process_provider, is_essential=True),
    "process_gids": Point("Ports and GIDs", process_gids, is_essential=True),
    "process_variables": Point("Variables", process_variables, is_essential=True),
    "process_memlock": Point("Locked memory", process_memlock, is_essential=True),
    "process_gpudirect": Point("GPUDirect", process_gpudirect, is_essential=False),
}
