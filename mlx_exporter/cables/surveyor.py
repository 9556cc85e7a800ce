"""Surveys every port once. What a tool cannot report this time is kept from the last survey."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from mlx_exporter.cables import mlxlink
from mlx_exporter.cables.cabling import Link, Neighbor, Refusal, Silence, Survey, Tool
from mlx_exporter.cables.neighbors import ask_lldpctl, ask_smpquery, key_of
from mlx_exporter.cables.survey_file import names_now
from mlx_exporter.cables.tools import LocalToolError, MissingToolError, ToolError, as_line
from mlx_exporter.host.facts import address_of
from mlx_exporter.host.snapshot import PORT_DOWN, Device, Port, Snapshot
from mlx_exporter.host.sysfs import list_names

T = TypeVar("T")

_REMEMBER_SECONDS = 30 * 86400
# A switch that wants an M_Key stays silent, and may report each query to the subnet manager.
_SILENT_TIMES = 3
_SILENT_RETRY_SECONDS = 6 * 3600


class PhysicalPort(NamedTuple):
    """A place where a cable plugs in: an RDMA port, or one member of the port's bond."""

    device: Device
    port: Port
    netdev: str | None = None
    # The PCI address of the netdev, if that is not the RDMA device's own function.
    other_function: str | None = None
    is_member: bool = False
    # Its number on its function. A switchdev device counts its virtual ports too.
    number: int = 1


def physical_ports_of(sysfs: Path, snapshot: Snapshot) -> Iterator[PhysicalPort]:
    for device in snapshot.devices:
        functions: Counter[str | None] = Counter()
        for port in device.ports:
            is_ethernet = port.facts.link_layer == "Ethernet"
            netdev = (port.facts.own_netdev or port.facts.netdev) if is_ethernet else None
            siblings = dict(_served_siblings(sysfs, device)) if is_ethernet else {}
            members = siblings if len(device.ports) == 1 else {}
            function = siblings.get(netdev or "")
            functions[function] += 1
            yield PhysicalPort(device, port, netdev, function, bool(members), functions[function])
            yield from (PhysicalPort(device, port, *member, True) for member in members.items())


def _served_siblings(sysfs: Path, device: Device) -> Iterator[tuple[str, str]]:
    """The netdev and PCI address of the card's other functions that this device serves.

    When a card bonds its functions or joins them as planes, only the first keeps an RDMA device.
    """
    own = device.facts.pci_address or ""
    for netdev in device.facts.netdevs:
        function = os.path.realpath(f"{sysfs}/class/net/{netdev}/device")
        address = address_of(function) or ""
        is_sibling = address != own and address.rpartition(".")[0] == own.rpartition(".")[0]
        if is_sibling and not list_names(f"{function}/infiniband"):
            yield netdev, address


class Surveyor:
    def __init__(self, names: Mapping[int | None, str], seconds: float, now: float) -> None:
        """`seconds` is the time that each run of a tool may take."""
        self._names = names
        self._seconds = seconds
        self._now = now
        self._tools: dict[Tool, None] = {}
        self._refusals: dict[Refusal, None] = {}

    def survey(
        self, snapshot: Snapshot, ports: Iterable[PhysicalPort], before: Sequence[Link]
    ) -> Survey:
        known = {
            (name, link.port, link.member): replace(link, device=name, signal=None)
            for name, link in names_now(before, snapshot)
        }
        links = []
        for physical in ports:
            name, number = as_line(physical.device.name) or "?", physical.port.number
            member = as_line(physical.netdev) if physical.is_member else None
            facts = physical.device.facts
            link = known.pop((name, number, member), Link(name, number, member=member))
            link = replace(link, pci_address=facts.pci_address, guid=as_line(facts.guid))
            links.append(self._with_cable(physical, self._with_neighbor(physical, link)))
        # Keep the links of devices that hang or have vanished. Those are the cables that someone
        # will look for.
        asked = {link.device for link in links}
        lost = (self._refreshed(link) for link in known.values() if link.device not in asked)
        links = [
            *map(self._refreshed, links),
            *(link for link in lost if link.neighbor or link.cable),
        ]
        return Survey(1, self._now, tuple(links), tuple(self._tools), tuple(self._refusals))

    def _with_neighbor(self, physical: PhysicalPort, link: Link) -> Link:
        if physical.port.state == PORT_DOWN:
            return replace(link, silence=None)
        if physical.port.facts.link_layer != "Ethernet":
            return self._with_switch(physical, link)
        if not (netdev := physical.netdev):
            return link
        heard = self._ask("lldpctl", link, lambda: ask_lldpctl(netdev, self._seconds, self._now))
        return replace(link, neighbor=heard or link.neighbor)

    def _with_switch(self, physical: PhysicalPort, link: Link) -> Link:
        drops = physical.port.counters.get("link_downed")
        silence = link.silence if link.silence and link.silence.link_downed == drops else None
        times = silence.times if silence else 0
        is_backing_off = (
            silence
            and times >= _SILENT_TIMES
            and 0 <= self._now - silence.asked_at < _SILENT_RETRY_SECONDS
        )

        def ask() -> Neighbor:
            nonlocal link
            if is_backing_off:
                when = "it is asked every 6 hours, or with --retry"
                raise ToolError(f"the switch was silent {times} times; {when}")
            try:
                return ask_smpquery(physical.device.name, link.port, self._seconds, self._now)
            except ToolError as error:
                if not isinstance(error, LocalToolError):
                    link = replace(link, silence=Silence(times + 1, self._now, drops))
                raise

        if found := self._ask("smpquery", link, ask):
            old = link.neighbor
            if old and old.switch_id == found.switch_id and not found.description:
                found = replace(found, description=old.description)
            return replace(link, neighbor=found, silence=None)
        return link

    def _with_cable(self, physical: PhysicalPort, link: Link) -> Link:
        device = physical.device
        # mstlink takes a device's name only if it has the form of mlx5_0.
        target = physical.other_function or device.facts.pci_address or device.name
        found = self._ask(
            "mlxlink",
            link,
            lambda: mlxlink.ask_link(target, physical.number, self._seconds, self._now),
        )
        if not found:
            return link
        cable, signal, complaint = found
        if complaint:
            self._refusals[Refusal("mlxlink", complaint, link.device)] = None
        is_new = cable and link.cable and cable.serial_number != link.cable.serial_number
        # The cable was replaced, so the remembered neighbour may be wrong.
        if is_new and link.neighbor and link.neighbor.seen_at < self._now:
            link = replace(link, neighbor=None)
        return replace(link, cable=cable or link.cable, signal=signal)

    def _refreshed(self, link: Link) -> Link:
        """Apply the current name map, and forget a neighbour or cable last seen long ago."""
        oldest = self._now - _REMEMBER_SECONDS
        cable = link.cable if link.cable and link.cable.seen_at > oldest else None
        if not link.neighbor or link.neighbor.seen_at <= oldest:
            return replace(link, neighbor=None, cable=cable)
        alias = self._names.get(key_of(link.neighbor.switch_id))
        return replace(link, neighbor=replace(link.neighbor, alias=alias), cable=cable)

    def _ask(self, tool: Tool, link: Link, question: Callable[[], T]) -> T | None:
        self._tools[tool] = None
        try:
            return question()
        except ToolError as error:
            device = None if isinstance(error, MissingToolError) else link.device
            self._refusals[Refusal(tool, as_line(str(error)) or "it failed", device)] = None
            return None
