"""One reading of the host. None, or a missing key, means the value could not be read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlx_exporter.config.host import Expectation
from mlx_exporter.host.inventory import Adapter
from mlx_exporter.host.pci import PciHealth, Temperature
from mlx_exporter.host.support import Stack
from mlx_exporter.host.values import BYTES_PER_GIGABIT, Rate

PORT_DOWN, PORT_INIT, PORT_ARMED, PORT_ACTIVE = 1, 2, 3, 4  # enum ib_port_state


@dataclass(frozen=True, slots=True)
class PortFacts:
    link_layer: str | None = None
    # That of its GIDs, which can be a VLAN or bond on top of its own.
    netdev: str | None = None
    own_netdev: str | None = None
    # Of its own netdev's function. Each plane has another.
    pci_address: str | None = None
    # Whether its own netdev is a member of another, such as a bond.
    has_master: bool = False
    lid: int | None = None
    gids: tuple[bytes, ...] = ()
    # These three are None unless the port speaks RoCE and its GID table can be read.
    gid_index: int | None = None
    gid_type: str | None = None
    has_routable_gid: bool | None = None
    has_counters: bool = True
    # The netdev's.
    mtu: int | None = None


@dataclass(frozen=True, slots=True)
class Port:
    number: int
    state: int | None
    physical_state: int | None
    # None unless the port is active.
    rate: Rate | None
    # Keyed by file name, in the kernel's units.
    counters: Mapping[str, int]
    hw_counters: Mapping[str, int]
    facts: PortFacts = PortFacts()

    @property
    def data_bytes_per_second(self) -> float | None:
        if self.rate is None:
            return None
        return self.rate.data_bytes_per_second(is_ethernet=self.facts.link_layer == "Ethernet")


@dataclass(frozen=True, slots=True)
class DeviceFacts:
    model: str | None = None
    firmware: str | None = None
    board: str | None = None
    driver: str | None = None
    pci_address: str | None = None
    guid: str | None = None
    # All functions of a card have the same.
    system_guid: str | None = None
    # The physical slot, as the platform labels it.
    slot: str | None = None
    numa_node: int | None = None
    is_virtual: bool = False
    # Whether it is a virtual function or subfunction of an adapter of this host.
    has_parent: bool = False
    is_iwarp: bool = False
    has_pcie_switch: bool = False
    is_switchdev: bool = False
    is_management: bool = False
    # The netdevs whose cables carry its traffic, and their bonds.
    netdevs: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Carrier:
    netdev: str
    is_up: bool | None
    changes: int | None


@dataclass(frozen=True, slots=True)
class Device:
    name: str
    ports: tuple[Port, ...]
    hw_counters: Mapping[str, int] = field(default_factory=dict)
    facts: DeviceFacts = DeviceFacts()
    pci: PciHealth | None = None
    temperatures: tuple[Temperature, ...] = ()
    carriers: tuple[Carrier, ...] = ()
    # ethtool's, by netdev, as of the last poll.
    statistics: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    # How fast those grew between the last two polls.
    rates: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    @property
    def needed_bytes_per_second(self) -> float | None:
        """Its fastest port's data rate, or half of its planes' sum if that is more.

        Few cards are built to fill all their ports at once.
        """
        rates = list(filter(None, (port.data_bytes_per_second for port in self.ports)))
        return max(*rates, sum(rates) / 2) if rates else None

    def is_unreadable(self, needed_ports: Collection[int]) -> bool:
        """After a fatal error of the firmware, every read of a port's state fails."""
        readable = {port.number for port in self.ports if port.state is not None}
        return not readable.issuperset(needed_ports) or bool(self.ports and not readable)


@dataclass(frozen=True, slots=True)
class Snapshot:
    devices: tuple[Device, ...] = ()
    # Devices that missed their deadline. They are not among `devices`.
    unresponsive: tuple[str, ...] = ()
    # Devices that the configuration leaves out.
    unselected: tuple[str, ...] = ()
    # Functions that only manage NVSwitches, and are not read.
    management: tuple[str, ...] = ()
    # By name, for these three kinds as well.
    addresses: Mapping[str, str | None] = field(default_factory=dict)
    adapters: tuple[Adapter, ...] = ()
    stack: Stack = field(default_factory=Stack)
    # RDMA namespaces are exclusive, and the driver makes devices.
    can_lend: bool = False
    # `devices.optional` is set, and the PCI bus is in sight, so that an adapter would show.
    may_have_no_adapter: bool = False

    @property
    def left_out(self) -> tuple[str, ...]:
        return self.unselected + self.management

    @property
    def lent(self) -> list[Adapter]:
        """The adapters whose devices may be out of sight, in a container's namespace."""
        return [
            adapter
            for adapter in self.adapters
            if adapter.driver
            and not adapter.devices
            and not adapter.is_given_to_guest
            and self.can_lend
        ]

    def harmless_reason(self, adapter: Adapter) -> str | None:
        """Why it can be normal for this adapter to have no RDMA device. None if it cannot."""
        if adapter.is_given_to_guest:
            return f"it is given to a guest ({adapter.driver})"
        if adapter in self.lent:
            return "RDMA namespaces are exclusive, so a container may have it"
        if adapter.has_parent:
            return "it is a virtual function, unused or moved to a container"
        card = adapter.pci_address.rpartition(".")[0]
        on_card = (other for other in self.adapters if other.pci_address.startswith(card))
        siblings = [name for other in on_card for name in other.devices]
        if siblings and (adapter.is_bonded or any("bond" in name for name in siblings)):
            return f"it is part of the bond {siblings[0]}"
        if unread := [name for name in siblings if name in (*self.unselected, *self.unresponsive)]:
            return f"its port may be one of {unread[0]}'s, which is not read"
        for device in self.devices:
            if device.name in siblings and len(device.ports) > 1:
                return f"its port is one of {device.name}'s"
        return None

    def may_be_lent(self, pci_address: str | None) -> bool:
        """Whether a bond, a guest or a container may have the device that was at this address."""
        if not (self.adapters and pci_address):
            return self.can_lend  # Nothing then tells a device in a container from a lost one.
        there = (own for own in self.adapters if own.pci_address == pci_address)
        return any(not own.devices and self.harmless_reason(own) for own in there)

    @property
    def has_devices(self) -> bool:
        """Whether sysfs lists any, read or not, besides those that manage NVSwitches."""
        return bool(self.devices or self.unresponsive or self.unselected)

    def needs_no_gid(self, device: Device, port: Port) -> bool:
        """Whether its addresses belong elsewhere: to a switchdev uplink's virtual functions, to a
        bond's active member, or to the netdev that a cloud pairs with a guest's virtual function.
        """
        facts = device.facts
        if facts.is_switchdev or (facts.is_virtual and port.facts.has_master):
            return True
        served = (
            d.facts.netdevs for d, p in self.ports() if p.facts.has_routable_gid and d is not device
        )
        return port.facts.has_master and any(set(facts.netdevs) & set(own) for own in served)

    def names(self) -> list[str]:
        return [*(device.name for device in self.devices), *self.unresponsive]

    def ports(self) -> Iterator[tuple[Device, Port]]:
        return ((device, port) for device in self.devices for port in device.ports)


def pinned(expect: Sequence[Expectation], key: str, device: Device, port: Port | None) -> Any:
    """The value of the first entry that covers the port and has that key, or else None."""
    where = device.name, device.facts.pci_address, port.number if port else None
    values = (getattr(entry, key) for entry in expect if entry.covers(*where))
    return next((value for value in values if value is not None), None)


def expected_rate(device: Device, port: Port, expect: Sequence[Expectation]) -> float | None:
    gigabits: float | None = pinned(expect, "rate_gbps", device, port)
    return gigabits and gigabits * BYTES_PER_GIGABIT
