"""Reading one RDMA device. Most of these files are firmware commands, and any may block."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from mlx_exporter.config.host import Collectors
from mlx_exporter.host.descriptors import DescriptorBudget, OpenFolder
from mlx_exporter.host.facts import Location, read_device_facts, read_port_facts
from mlx_exporter.host.pci import read_health, read_temperatures
from mlx_exporter.host.roles import data_ports, is_management
from mlx_exporter.host.snapshot import PORT_ACTIVE, Carrier, Device, DeviceFacts, Port, PortFacts
from mlx_exporter.host.sysfs import list_numbers, read_text
from mlx_exporter.host.values import parse_integer, parse_rate, parse_state

# On mlx5, only a read of this file renews the kernel's cache of counters. Reading it first saves
# one firmware query for each of the other files.
_RENEWS_CACHE = "rx_write_requests"
_CACHE_SETTING = "lifespan"
FACTS_SECONDS = 60
# mlx5 reports this rate when there is no link, or when the kernel does not know the Ethernet mode.
_DEFAULT_RATE = parse_rate("40 Gb/sec (4X QDR)")


class DeviceReader:
    """Holds a device's open files. Only one thread at a time may use it."""

    def __init__(
        self,
        sysfs: Path,
        location: Location,
        wanted: Collectors,
        needs_file: Callable[[str], bool],
        budget: DescriptorBudget,
        *,
        reads_management: bool,
    ) -> None:
        self._reads_management = reads_management
        self._sysfs = sysfs
        self._path, self._function, _ = location
        self._wanted = wanted
        self._needs_file = needs_file
        self._budget = budget
        self._folders: dict[str, OpenFolder] = {}
        self._port_numbers: list[int] = []
        self._data_ports: dict[int, str | None] = {}
        # What the data ports were chosen from. On a switchdev device it is costly to choose again.
        self._layout: tuple[list[int], tuple[str, ...]] | None = None
        self._facts: DeviceFacts | None = None
        self._facts_expire = 0.0
        # Keyed by port number and state, because a port gets its addresses when it comes up.
        self._port_facts: dict[tuple[int, int | None], PortFacts] = {}

    def read(self) -> Device:
        if time.monotonic() >= self._facts_expire:
            self._facts = None
        device, wanted, function = self.read_ports(), self._wanted, self._function
        if (facts := device.facts).is_management:
            return device
        return replace(
            device,
            temperatures=read_temperatures(function) if function and wanted.temperature else (),
            carriers=tuple(map(self._read_carrier, facts.netdevs)) if wanted.carrier else (),
        )

    def read_ports(self) -> Device:
        """Read only the ports' states and counters. The device's facts are reused, however old."""
        numbers = list_numbers(f"{self._path}/ports")
        if numbers != self._port_numbers:
            self.close()
            self._port_numbers, self._facts = numbers, None
        name = self._path.rpartition("/")[2]
        if not (facts := self._facts):
            if not self._reads_management and is_management(self._path):
                self.close()
                return Device(name, (), facts=DeviceFacts(is_management=True))
            self._facts = facts = read_device_facts(self._sysfs, self._path, self._function)
            if self._layout != (layout := (numbers, facts.netdevs)):
                self._layout, self._data_ports = layout, data_ports(self._path)
            self._facts_expire = time.monotonic() + FACTS_SECONDS
            self._port_facts.clear()
        return Device(
            name=name,
            ports=tuple(self._read_port(number, facts) for number in self._data_ports),
            hw_counters=self._read_counters(f"{self._path}/hw_counters", self._wanted.hw_counters),
            facts=facts,
            pci=read_health(self._function, is_virtual=facts.is_virtual)
            if self._function and self._wanted.pcie
            else None,
        )

    def close(self) -> None:
        while self._folders:
            self._folders.popitem()[1].close()

    def _read_port(self, number: int, device: DeviceFacts) -> Port:
        path, wanted = f"{self._path}/ports/{number}", self._wanted
        state = physical_state = rate = None
        if wanted.ports:
            state = parse_state(read_text(f"{path}/state"))
            physical_state = parse_state(read_text(f"{path}/phys_state"))
        if (number, state) not in self._port_facts:
            self._port_facts[number, state] = read_port_facts(
                self._sysfs, self._path, number, self._data_ports[number]
            )
        facts = self._port_facts[number, state]
        if state == PORT_ACTIVE:
            rate = parse_rate(read_text(f"{path}/rate"))
            if rate == _DEFAULT_RATE and self._is_made_up(device, facts):
                rate = None
        if device.is_switchdev and number != min(self._data_ports):
            # Every port of such a device shows the counters of its first function.
            return Port(number, state, physical_state, rate, {}, {}, facts)
        counters = self._read_counters(f"{path}/counters", wanted.counters)
        for name, value in self._read_counters(f"{path}/counters_ext", wanted.counters).items():
            plain = _plain_name(name)
            # A 64-bit copy that stays at 0 must not hide a real count in the narrow counter.
            counters[plain] = value or counters.get(plain, 0)
        hw_counters = self._read_counters(f"{path}/hw_counters", wanted.hw_counters)
        return Port(number, state, physical_state, rate, counters, hw_counters, facts)

    def _is_made_up(self, device: DeviceFacts, port: PortFacts) -> bool:
        if port.link_layer != "Ethernet" or not (device.driver or "").startswith("mlx5"):
            return False
        speed = port.netdev and parse_integer(
            read_text(f"{self._sysfs}/class/net/{port.netdev}/speed")
        )
        # Without the netdev's speed, distrust the rate only on the adapters that are newer than
        # most kernels. Those are the ones with a PCIe switch.
        return speed != 40_000 if speed else device.has_pcie_switch

    def _read_counters(self, path: str, is_wanted: bool) -> dict[str, int]:
        if not is_wanted:
            return {}
        if path not in self._folders:
            # A health check asks whether the device has any counters of its own, so all of those
            # are read, whatever the profile.
            reads = _is_counter if path == f"{self._path}/hw_counters" else self._is_needed
            self._folders[path] = OpenFolder(path, self._budget, first=_RENEWS_CACHE, reads=reads)
        return self._folders[path].read()

    def _is_needed(self, file: str) -> bool:
        return _is_counter(file) and (file == _RENEWS_CACHE or self._needs_file(_plain_name(file)))

    def _read_carrier(self, netdev: str) -> Carrier:
        folder = f"{self._sysfs}/class/net/{netdev}"
        # Unlike `carrier`, `operstate` can be read while the netdev is administratively down.
        state = read_text(f"{folder}/operstate")
        is_up = None if state in (None, "unknown") else state == "up"
        return Carrier(netdev, is_up, parse_integer(read_text(f"{folder}/carrier_changes")))


def _is_counter(file: str) -> bool:
    return file != _CACHE_SETTING


def _plain_name(file: str) -> str:
    """Old stacks keep 64-bit copies in `counters_ext`, named like `port_rcv_data_64`."""
    return file.removeprefix("port_") if "cast_" in file else file.removesuffix("_64")
