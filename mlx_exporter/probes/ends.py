"""Checks one end of a run beforehand: its port, its GID, and whether it is busy.

GID indexes can change, so this is repeated for every run. These calls block.
"""

import ipaddress
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.host import Devices
from mlx_exporter.config.probes import Busy, Endpoint
from mlx_exporter.host.addresses import GidSlot, format_gid, parse_gid, read_gids
from mlx_exporter.host.facts import read_port_facts
from mlx_exporter.host.roles import data_ports, is_management
from mlx_exporter.host.snapshot import PORT_ACTIVE
from mlx_exporter.host.sysfs import class_folder, read_text
from mlx_exporter.host.values import parse_integer, parse_rate, parse_state
from mlx_exporter.probes.result import End, RunAbortedError, Skip, failed

_CPU_RANGE = re.compile(r"(\d{1,5})(?:-(\d{1,5}))?", re.ASCII)

_SAMPLE_SECONDS = 1


class PreparedEnd(NamedTuple):
    # The configured endpoint, with its port and GID index filled in.
    endpoint: Endpoint
    end: End
    # The CPUs on the adapter's NUMA node. Empty if that is unknown.
    cpus: frozenset[int]


def is_never_probed(sysfs: Path, name: str, selection: Devices) -> bool:
    return not selection.management_functions and is_management(f"{class_folder(sysfs)}/{name}")


def require_probeable(sysfs: Path, name: str, selection: Devices) -> None:
    if is_never_probed(sysfs, name, selection):
        raise failed(Reason.MANAGEMENT_FUNCTION, f"{name} manages NVSwitches, so it is not probed")


def default_ports(sysfs: Path, name: str) -> list[int]:
    """The ports of a probe that names none: port 1 if it carries data, or else all that do.

    An ordinary card's second port often has no cable, so it is tested only on request.
    """
    numbers = sorted(data_ports(f"{class_folder(sysfs)}/{name}"))
    return numbers if numbers and 1 not in numbers else [1]


def prepare(
    sysfs: Path,
    selection: Devices,
    endpoint: Endpoint,
    *,
    subnet: str | None = None,
    towards: str | None = None,
) -> PreparedEnd:
    """Check the port and choose its GID. Unlike perftest's errors, these name the faulty end."""
    name = endpoint.device
    require_probeable(sysfs, name, selection)
    number = endpoint.port or default_ports(sysfs, name)[0]
    endpoint = replace(endpoint, port=number)
    device = f"{class_folder(sysfs)}/{name}"
    port = f"{device}/ports/{number}"
    if not os.path.isdir(port):
        what = f"port {number} of {name}" if os.path.isdir(device) else f"RDMA device {name}"
        raise failed(Reason.NO_SUCH_DEVICE, f"there is no {what}")
    if parse_state(read_text(f"{port}/state")) not in (PORT_ACTIVE, None):
        raise failed(Reason.PORT_DOWN, f"port {number} of {name} is not active")

    facts = read_port_facts(sysfs, device, number, data_ports(device).get(number))
    rate = parse_rate(read_text(f"{port}/rate"))
    is_ethernet = facts.link_layer == "Ethernet"
    slots = list(read_gids(Path(port)))
    slot = next((slot for slot in slots if slot.index == endpoint.gid_index), None)
    if endpoint.gid_index is None and is_ethernet and any(slot.kind for slot in slots):
        slot = _choose_gid(slots, endpoint, subnet, parse_gid(towards or ""))
        endpoint = replace(endpoint, gid_index=slot.index)
    netdev = (slot and slot.netdev) or facts.netdev
    end = End(
        name,
        number,
        endpoint.gid_index,
        format_gid(slot.gid) if slot else None,
        slot.kind if slot else None,
        facts.lid,
        netdev,
        parse_integer(read_text(f"{sysfs}/class/net/{netdev}/mtu")) if netdev else None,
        (rate and rate.data_bytes_per_second(is_ethernet=is_ethernet)) or None,
    )
    return PreparedEnd(endpoint, end, _local_cpus(sysfs, device))


def _choose_gid(
    slots: list[GidSlot], endpoint: Endpoint, subnet: str | None, towards: bytes | None
) -> GidSlot:
    """The GID most like the other end's, if that is known. Otherwise prefer routable, then IPv4."""
    network = ipaddress.ip_network(subnet, strict=False) if subnet else None
    family = GidSlot(0, towards, None, None).is_ipv4 if towards else None
    usable = [
        slot
        for slot in slots
        if (slot.kind or "").endswith(endpoint.gid_type)
        and family in (None, slot.is_ipv4)
        and (not network or ipaddress.ip_address(format_gid(slot.gid)) in network)
    ]
    if not usable:
        where = f" in {subnet}" if subnet else " of the other end's family" if towards else ""
        what = f"port {endpoint.port} of {endpoint.device} has no RoCE {endpoint.gid_type} GID"
        raise failed(Reason.NO_USABLE_GID, what + where)
    if towards:
        other = int.from_bytes(towards)
        return min(usable, key=lambda slot: (int.from_bytes(slot.gid) ^ other).bit_length())
    return min(usable, key=lambda slot: (slot.is_link_local, not slot.is_ipv4))


def _local_cpus(sysfs: Path, device: str) -> frozenset[int]:
    node = parse_integer(read_text(f"{device}/device/numa_node"))
    if node is None or node < 0:
        return frozenset()
    text = read_text(f"{device}/device/local_cpulist")
    text = text or read_text(f"{sysfs}/devices/system/node/node{node}/cpulist") or ""
    ranges = (range(int(first), int(last or first) + 1) for first, last in _CPU_RANGE.findall(text))
    return frozenset(cpu for cpus in ranges for cpu in cpus)


def require_idle(sysfs: Path, ends: Sequence[End], limits: Busy) -> None:
    """Skip the run if the CPUs or ports are busy. Blocks for a second.

    The ports are watched too, because a GPU job can leave the CPUs idle.
    """
    before, started = [_traffic(sysfs, end) for end in ends], time.monotonic()
    if psutil.cpu_percent(interval=_SAMPLE_SECONDS) / 100 > limits.cpu_ratio:
        raise RunAbortedError(Skip.CPU_BUSY)
    for end, earlier in zip(ends, before, strict=True):
        later = _traffic(sysfs, end)
        moved = max((later[key] - earlier[key] for key in later.keys() & earlier), default=0)
        capacity = (end.data_bytes_per_second or 0) * (time.monotonic() - started)
        if capacity and moved / capacity > limits.port_ratio:
            raise RunAbortedError(Skip.PORT_BUSY)


def _traffic(sysfs: Path, end: End) -> dict[str, int]:
    """Byte counters by path. Both kinds are needed: the port's miss TCP, the netdev's miss RDMA."""
    port = f"{class_folder(sysfs)}/{end.device}/ports/{end.port}"
    scales = {
        path: 4
        for name in ("port_xmit_data", "port_rcv_data")
        for path in (f"{port}/counters/{name}", f"{port}/counters_ext/{name}_64")
    }
    if end.netdev:
        scales |= {f"{sysfs}/class/net/{end.netdev}/statistics/{d}_bytes": 1 for d in ("rx", "tx")}
    values = {path: parse_integer(read_text(path)) for path in scales}
    return {path: value * scales[path] for path, value in values.items() if value is not None}
