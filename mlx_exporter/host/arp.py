"""What decides which netdev answers an ARP request, where RDMA netdevs share a subnet.

A request is broadcast, so each of them gets it. Linux answers on any netdev for any of its
addresses, unless `arp_ignore`, `arp_filter` or `rp_filter` forbids that (net/ipv4/arp.c). The last
two depend on the route back to the peer. We ask the kernel for that route, so that rules and
tables count exactly as they do for a real request.
"""

import os
import re
import socket
import struct
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import NamedTuple

from mlx_exporter.host import netlink
from mlx_exporter.host.addresses import read_gids
from mlx_exporter.host.snapshot import PORT_ACTIVE, Snapshot
from mlx_exporter.host.sysfs import (
    NO_PROCFS,
    Roots,
    class_folder,
    is_live,
    link_name,
    list_names,
    read_text,
)
from mlx_exporter.host.values import parse_integer

# From rtnetlink.h, if_addr.h and if_link.h.
_GET_LINK, _GET_ADDRESS, _GET_ROUTE = 18, 22, 26
_LINK, _ADDRESS, _ROUTE = struct.Struct("=4xi8x"), struct.Struct("=BB2xi"), struct.Struct("=3B5xI")
_IFLA_LINKINFO, _INFO_KIND, _INFO_DATA, _VLAN_ID = 18, 1, 2, 1
_IFA_LOCAL = 2
_RTA_DST, _RTA_SRC, _RTA_OIF = 1, 2, 4
# The answer is the whole route, which has no `_RTA_OIF` if it has several next hops.
_FIB_MATCH = 0x2000

# The kernel has this setting only in the host's own network namespace.
_ONLY_ON_HOST = "sys/net/core/netdev_max_backlog"
_VLAN_NAME = re.compile(r"(?:.*\.|vlan)(\d{1,4})", re.ASCII)
_ROUTES_BYTES = 2**24
# A longer prefix has no room for two netdevs and a peer.
_LONGEST_PREFIX = 29


class Filters(NamedTuple):
    """Named as the sysctls are."""

    arp_ignore: int
    arp_filter: int
    rp_filter: int


class Member(NamedTuple):
    """A netdev in a shared subnet."""

    netdev: str
    device: str
    port: int
    # In effect: for each, the larger of `all` and the netdev's own.
    filters: Filters
    # The netdev by which this one's address reaches a peer. None if that is not known.
    route_back: str | None


class SharedSubnet(NamedTuple):
    network: IPv4Network
    members: tuple[Member, ...]
    is_ipoib: bool


class Arp(NamedTuple):
    subnets: tuple[SharedSubnet, ...] = ()
    unknown_because: str = ""


class _Netdev(NamedTuple):
    name: str
    device: str
    port: int
    vrf: str | None
    # For RoCE, the addresses that are GIDs. For IPoIB, the partition.
    gids: frozenset[IPv4Address] = frozenset()
    pkey: int | None = None


class _UnreadableError(Exception):
    """Its text is a clause that says why."""


def read_arp(roots: Roots, snapshot: Snapshot) -> Arp:
    procfs, active = roots.procfs, sum(port.state == PORT_ACTIVE for _, port in snapshot.ports())
    if active < 2:
        return Arp()
    if procfs and is_live(roots.sysfs) and _is_in_container(procfs):
        return Arp((), "this process is in a network namespace of its own")
    up = _rdma_netdevs(roots.sysfs, snapshot)
    netdevs = [own for own in up if _has_several_ports(o for o in up if o.vrf == own.vrf)]
    if not netdevs:
        return Arp()
    if not procfs:
        return Arp((), NO_PROCFS)
    try:
        # A real procfs and netlink both describe the namespace of whoever reads them.
        with closing(_Kernel() if is_live(procfs) else _Copy(procfs)) as source:
            return Arp(tuple(_shared_subnets(netdevs, source, procfs)))
    except _UnreadableError as error:
        return Arp((), str(error))
    except OSError as error:
        return Arp((), f"the kernel did not give its addresses and routes ({error})")


def _has_several_ports(netdevs: Iterable[_Netdev]) -> bool:
    return len({(own.device, own.port) for own in netdevs}) > 1


def _is_in_container(procfs: Path) -> bool:
    return is_live(procfs) and not os.path.exists(procfs / _ONLY_ON_HOST)


def _rdma_netdevs(sysfs: Path, snapshot: Snapshot) -> list[_Netdev]:
    """Those that are up. A GID names the bond or VLAN that has its address."""
    found: dict[str, _Netdev] = {}
    for device, port in snapshot.ports():
        if port.state != PORT_ACTIVE:
            continue
        folder, where = class_folder(sysfs) / device.name, (device.name, port.number)
        gids = defaultdict(set)
        for slot in read_gids(folder / "ports" / str(port.number)):
            if slot.netdev and slot.is_ipv4 and not slot.is_link_local:
                gids[slot.netdev].add(IPv4Address(slot.gid[12:]))
        for name, addresses in gids.items():
            vrf = link_name(f"{sysfs}/class/net/{name}/master")
            found.setdefault(name, _Netdev(name, *where, vrf, frozenset(addresses)))
        for name in sorted(list_names(folder / "device/net")):
            net = f"{sysfs}/class/net/{name}"
            pkey = parse_integer(read_text(f"{net}/pkey"))
            if pkey and read_text(f"{net}/dev_port") in (None, str(port.number - 1)):
                vrf = link_name(f"{net}/master")
                found.setdefault(name, _Netdev(name, *where, vrf, pkey=pkey & 0x7FFF))
    return [
        own
        for name, own in found.items()
        if read_text(f"{sysfs}/class/net/{name}/operstate") in (None, "up", "unknown")
    ]


def _shared_subnets(
    netdevs: list[_Netdev], source: "_Kernel | _Copy", procfs: Path
) -> Iterator[SharedSubnet]:
    """Netdevs in different VRFs, VLANs or partitions do not answer for each other."""
    segments = defaultdict[tuple[IPv4Network, object], list[_Netdev]](list)
    for netdev in netdevs:
        for network in source.networks(netdev):
            if network.prefixlen <= _LONGEST_PREFIX:
                segments[network, (netdev.vrf, netdev.pkey, source.vlan(netdev))].append(netdev)
    for (network, _), sharing in segments.items():
        if _has_several_ports(sharing):
            members = (
                Member(*own[:3], _filters(procfs, own.name), source.route_back(own, network))
                for own in sharing
            )
            yield SharedSubnet(network, tuple(members), sharing[0].pkey is not None)


def _filters(procfs: Path, netdev: str) -> Filters:
    def read(name: str) -> int:
        if (value := parse_integer(read_text(f"{procfs}/sys/net/ipv4/conf/{name}"))) is None:
            raise _UnreadableError(f"sys/net/ipv4/conf/{name} cannot be read in procfs")
        return value

    return Filters(*(max(read(f"all/{key}"), read(f"{netdev}/{key}")) for key in Filters._fields))


class _Kernel:
    def __init__(self) -> None:
        self._link = netlink.open_socket(netlink.ROUTE)
        self._addresses: dict[int, dict[IPv4Network, IPv4Address]] = defaultdict(dict)
        self._local: set[IPv4Address] = set()

    def close(self) -> None:
        self._link.close()

    def networks(self, netdev: _Netdev) -> list[IPv4Network]:
        """A GID can be that of a pod's netdev, whose name is absent here or is another's."""
        if not self._local:
            self._read_addresses()
        own = self._addresses[_index(netdev.name)]
        return [net for net, address in own.items() if netdev.pkey or address in netdev.gids]

    def vlan(self, netdev: _Netdev) -> int | None:
        link = self._ask(_GET_LINK, _LINK.pack(_index(netdev.name)), _LINK.size)
        kind = netlink.fields(link.get(_IFLA_LINKINFO, b""))
        if netlink.as_name(kind.get(_INFO_KIND, b"")) != "vlan":
            return None
        return netlink.as_number(netlink.fields(kind[_INFO_DATA])[_VLAN_ID])

    def route_back(self, netdev: _Netdev, network: IPv4Network) -> str | None:
        """As `ip route get PEER from ADDRESS`, which sends no packet."""
        # From the middle, since a gateway at either end may have a route of its own.
        upper_half = range(network.num_addresses // 2, network.num_addresses - 1)
        if not (peer := next((network[n] for n in upper_half if network[n] not in self._local), 0)):
            return None
        source = self._addresses[_index(netdev.name)][network]
        request = _ROUTE.pack(socket.AF_INET, 32, 32, _FIB_MATCH)
        for kind, address in (_RTA_DST, peer), (_RTA_SRC, source):
            request += netlink.attribute(kind, int(address).to_bytes(4))
        if netdev.vrf:
            request += netlink.attribute(_RTA_OIF, _index(netdev.vrf).to_bytes(4, sys.byteorder))
        with suppress(netlink.NetlinkError):
            if index := self._ask(_GET_ROUTE, request, _ROUTE.size).get(_RTA_OIF):
                return socket.if_indextoname(netlink.as_number(index))
        return None

    def _read_addresses(self) -> None:
        request = _ADDRESS.pack(socket.AF_INET, 0, 0)
        for message in netlink.ask(self._link, _GET_ADDRESS, netlink.DUMP, request):
            _, prefix, index = _ADDRESS.unpack_from(message)
            if packed := netlink.fields(message[_ADDRESS.size :]).get(_IFA_LOCAL):
                self._local.add(address := IPv4Address(packed))
                network = IPv4Network((packed, prefix), strict=False)
                self._addresses[index].setdefault(network, address)

    def _ask(self, kind: int, request: bytes, header_bytes: int) -> netlink.Fields:
        answer = b"".join(netlink.ask(self._link, kind, netlink.REQUEST, request))
        return netlink.fields(answer[header_bytes:])


def _index(netdev: str) -> int:
    """0 if this namespace has no such netdev."""
    try:
        return socket.if_nametoindex(netdev)
    except OSError:
        return 0


class _Copy:
    """A copy of procfs has the main table of routes, and no rules."""

    def __init__(self, procfs: Path) -> None:
        if not (table := read_text(procfs / "net/route", _ROUTES_BYTES)):
            raise _UnreadableError("net/route cannot be read in procfs")
        self._on_link: dict[str, set[IPv4Network]] = defaultdict(set)
        for line in table.splitlines():
            with suppress(ValueError, OverflowError):
                name, destination, gateway, _, _, _, _, mask, *_ = line.split()
                if int(mask, 16) and not int(gateway, 16):
                    start = int(destination, 16).to_bytes(4, sys.byteorder)
                    self._on_link[name].add(IPv4Network((start, int(mask, 16).bit_count())))

    def close(self) -> None:
        pass

    def networks(self, netdev: _Netdev) -> list[IPv4Network]:
        routes = sorted(self._on_link[netdev.name], key=lambda network: -network.prefixlen)
        if netdev.pkey:
            return routes
        found = {next((net for net in routes if gid in net), None) for gid in netdev.gids}
        if found == {None}:
            raise _UnreadableError(f"net/route in procfs does not give the subnet of {netdev.name}")
        return sorted(filter(None, found))

    def vlan(self, netdev: _Netdev) -> int | None:
        named = _VLAN_NAME.fullmatch(netdev.name)
        return int(named[1]) if named else None

    def route_back(self, _netdev: _Netdev, _network: IPv4Network) -> None:
        return None
