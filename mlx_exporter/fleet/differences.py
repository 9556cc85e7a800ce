"""The settings in which a host departs from a clear majority of its kind."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mlx_exporter.catalogue.blame import is_odd, is_rolling_upgrade
from mlx_exporter.catalogue.settings import COMPARED, NOT_BETWEEN_HOSTS, VERSIONS
from mlx_exporter.fleet.hosts import Host
from mlx_exporter.fleet.kinds import Kind, Member, boards_of, ranked
from mlx_exporter.health.report import AdapterReport, PortReport


class Difference(NamedTuple):
    host: Host
    setting: str
    # None for a setting of the whole host.
    device: str | None
    port: str | None
    value: str
    usual: str


class Split(NamedTuple):
    """A setting on which a kind's hosts differ too evenly to accuse any."""

    setting: str
    # One of the devices on which they do. None for a setting of the whole host.
    device: str | None
    # The commonest value comes first.
    hosts_by_value: dict[str, list[Host]]


class Slot(NamedTuple):
    """Where a setting is on every host of a kind. Position and port are -1 where it has none."""

    position: int
    port: int
    setting: str


def compare(kind: Kind) -> tuple[list[Difference], list[Split]]:
    counts = tally(kind.members)
    differences = [own for member in kind.members for own in _missing_cards(kind, member)]
    split_slots: dict[str, Slot] = {}
    odd: dict[tuple[Slot, str], str] = {}
    for slot, values in sorted(counts.items()):
        (usual, most), *others = ranked(values)
        for value, count in others:
            is_upgrade = slot.setting in VERSIONS and is_rolling_upgrade(count, values.total())
            if is_odd(count, most, values.total()) and not is_upgrade:
                odd[slot, value] = usual
            else:
                split_slots.setdefault(slot.setting, slot)
    for member in kind.members if odd else ():
        for slot, value in settings_of(member):
            is_spare_port_in_use = (slot.setting, value) == ("ports", "active")
            if (usual := odd.get((slot, value), "")) and not is_spare_port_in_use:
                adapter = member.adapters.get(slot.position)
                port = str(slot.port) if slot.port >= 0 else None
                where = adapter.label if adapter else None, port
                differences.append(Difference(member.host, slot.setting, *where, value, usual))
    return differences, [_split(kind, slot, counts[slot]) for slot in split_slots.values()]


def tally(members: list[Member]) -> dict[Slot, Counter[str]]:
    counts: dict[Slot, Counter[str]] = defaultdict(Counter)
    for member in members:
        for slot, value in settings_of(member):
            counts[slot][value] += 1
    return counts


def settings_of(member: Member) -> Iterator[tuple[Slot, str]]:
    report = member.host.report
    found: list[tuple[int, int, dict[str, str | None]]] = [
        (-1, -1, {"driver": report.versions.driver_stack, "kernel": report.versions.kernel})
    ]
    for position, adapter in member.adapters.items():
        found.append((position, -1, _of_adapter(adapter)))
        found += ((position, port.number, _of_port(port)) for port in adapter.ports)
    for position, port, values in found:
        yield from ((Slot(position, port, name), own) for name, own in values.items() if own)


def _of_adapter(adapter: AdapterReport) -> dict[str, str | None]:
    pcie = adapter.pcie.link if adapter.pcie else None
    return {"firmware": adapter.firmware, "pcie": pcie, **_compared(adapter.settings)}


def _of_port(port: PortReport) -> dict[str, str | None]:
    """A port with no link has no true rate, and can lose its GIDs and its partition."""
    is_active = port.state == "active"
    # A host that knows that its port was active has a finding of its own.
    state = port.state and ("active" if is_active or port.down_since else "not active")
    always = {"ports": state, "link_layer": port.link_layer}
    if not is_active:
        return always
    rate = f"{port.rate_gbps:g} Gb/s" if port.rate_gbps else None
    mtu = str(port.mtu) if port.mtu else None
    return {**always, "rate": rate, "mtu": mtu, **_compared(port.settings)}


def _compared(settings: dict[str, str]) -> dict[str, str]:
    return {k: own for k, own in settings.items() if k in COMPARED and k not in NOT_BETWEEN_HOSTS}


def _missing_cards(kind: Kind, member: Member) -> Iterator[Difference]:
    if len(member.adapters) == len(kind.cards):
        return
    host, boards = member.host, boards_of(member.host)
    if not boards.keys() <= {card.where for card in kind.cards}:
        # Its addresses are unlike the others', so which card it lacks is not known.
        yield Difference(host, "adapters", None, None, str(len(boards)), str(len(kind.cards)))
        return
    for position, (board, where) in enumerate(kind.cards):
        name = kind.names[position]
        if where not in boards:
            there = "a card" if where == name else f"a card at {where}"
            yield Difference(host, "adapters", name, None, "missing", there)
        elif boards[where] != board:
            yield Difference(host, "adapters", name, None, f"board {boards[where]}", board)


def _split(kind: Kind, slot: Slot, values: Counter[str]) -> Split:
    hosts: dict[str, list[Host]] = {value: [] for value, _ in ranked(values)}
    for member in kind.members:
        if value := dict(settings_of(member)).get(slot):
            hosts[value].append(member.host)
    return Split(slot.setting, kind.names[slot.position] if slot.position >= 0 else None, hosts)
