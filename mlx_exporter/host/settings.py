"""The host's settings, which are read every few minutes and apart from the scrape."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from mlx_exporter.host.boot import read_boot_id
from mlx_exporter.host.gpus import Function, GpuDirect, find_functions, read_gpudirect
from mlx_exporter.host.job_settings import JobSettings, read_job_settings
from mlx_exporter.host.pci import function_of
from mlx_exporter.host.pci_config import PciConfig, read_config
from mlx_exporter.host.platform import Platform, read_platform
from mlx_exporter.host.qos import Qos, read_qos
from mlx_exporter.host.snapshot import Device, Port, Snapshot
from mlx_exporter.host.sysfs import Roots, class_folder, is_live, read_text
from mlx_exporter.host.values import parse_integer
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import Periodic

SETTINGS_SECONDS = 180


class PortSettings(NamedTuple):
    # Each is None if it cannot be read, or does not apply to the port's link layer.
    pkey: int | None = None
    # The class that MLNX_OFED forces on all of the port's traffic: a number, or "unset".
    traffic_class: int | str | None = None
    qos: Qos = Qos()


class Topology(NamedTuple):
    # By PCI address.
    adapters: Mapping[str, Function]
    gpus: Sequence[Function]
    data_direct: Sequence[Function]
    # Of the adapters, and of the bridges between a GPU and whatever shares a switch with it.
    configs: Mapping[str, PciConfig]


@dataclass(frozen=True, slots=True)
class HostSettings:
    boot_id: str
    platform: Platform
    topology: Topology
    gpudirect: GpuDirect
    # By device and port.
    ports: Mapping[tuple[str, int], PortSettings]
    of_jobs: JobSettings = field(default_factory=JobSettings)


def read_settings(roots: Roots, snapshot: Snapshot) -> HostSettings:
    """Blocks."""
    return HostSettings(
        read_boot_id(roots.procfs),
        read_platform(roots),
        read_topology(roots, snapshot),
        read_gpudirect(roots),
        {(d.name, p.number): _read_port(roots, d, p) for d, p in snapshot.ports()},
        read_job_settings(roots, snapshot),
    )


def read_topology(roots: Roots, snapshot: Snapshot) -> Topology:
    devices = (d for d in snapshot.devices if d.facts.pci_address and not d.facts.has_parent)
    folders = (function_of(f"{class_folder(roots.sysfs)}/{device.name}") for device in devices)
    adapters = {own.address: own for own in map(Function.at, filter(None, folders))}
    gpus, data_direct = find_functions(roots) if adapters else ([], [])
    wanted = {own.folder for own in adapters.values()}
    for own in (*adapters.values(), *data_direct):
        for gpu in filter(own.shared_bridges, gpus):
            wanted.update(own.bridge_folders(), gpu.bridge_folders())
    configs = {os.path.basename(folder): read_config(folder) for folder in sorted(wanted)}
    return Topology(adapters, gpus, data_direct, configs)


def _read_port(roots: Roots, device: Device, port: Port) -> PortSettings:
    folder = f"{class_folder(roots.sysfs)}/{device.name}"
    if port.facts.link_layer != "Ethernet":
        # NCCL uses the first entry. It is 0 until a subnet manager has set the port up.
        return PortSettings(
            parse_integer(read_text(f"{folder}/ports/{port.number}/pkeys/0")) or None
        )
    traffic_class: int | str | None = None
    if (text := read_text(f"{folder}/tc/{port.number}/traffic_class")) is not None:
        forced = re.search(r"Global tclass=([0-9]{1,3})\b", text)
        traffic_class = int(forced[1]) if forced else "unset"
    netdev = port.facts.own_netdev
    # A virtual function has no QoS of its own.
    if netdev and is_live(roots.sysfs) and not device.facts.is_virtual:
        return PortSettings(None, traffic_class, read_qos(netdev))
    return PortSettings(None, traffic_class)


class SettingsReader:
    def __init__(self, roots: Roots, clock: Clock) -> None:
        self._roots = roots
        self._readings = Periodic[HostSettings]("settings", SETTINGS_SECONDS, clock)

    def read(self, snapshot: Snapshot) -> HostSettings | None:
        """None if a reading hangs."""
        return self._readings.latest(partial(read_settings, self._roots, snapshot))

    def close(self) -> None:
        self._readings.close()
