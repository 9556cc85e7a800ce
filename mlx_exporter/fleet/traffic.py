"""Tells the cause of a slow job from its victims, by comparing each rail across the job's hosts.

A collective moves in step, so a slow rail carries as many bytes as the others. Unequal bytes show
an adapter that is not used. Unequal pauses, waits or retransmissions for each byte show a slow one.

The counters' meanings are from Linux's mlx5/counters.rst. Their roles and floors are our judgement.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import median, median_high, median_low
from typing import Literal, NamedTuple

from mlx_exporter.fleet.hosts import Host, label_of
from mlx_exporter.fleet.kinds import Kind
from mlx_exporter.health.pauses import PAUSE_DURATION
from mlx_exporter.health.report import AdapterReport, HostReport, PortReport

Role = Literal["cause", "victim", "idle"]


class _Sign(NamedTuple):
    # `sender`: the cause if nothing else is, and else its victim.
    role: Literal["cause", "sender", "victim"]
    counters: str
    # Growth in a second below which it is noise.
    floor: float
    what: str


_SIGNS = (
    _Sign("cause", f"tx_{PAUSE_DURATION}", 10_000, "pauses the network"),
    _Sign("cause", r"rx_discards_phy", 10, "discards packets (rx_discards_phy)"),
    _Sign("cause", r"out_of_sequence", 10, "misses packets (out_of_sequence)"),
    _Sign("cause", r"out_of_buffer", 10, "runs out of posted receives (out_of_buffer)"),
    _Sign("cause", r"np_ecn_marked_roce_packets", 1000, "gets packets marked by ECN"),
    _Sign("sender", r"roce_adp_retrans|local_ack_timeout_err|packet_seq_err", 10, "retransmits"),
    _Sign("victim", f"rx_{PAUSE_DURATION}", 10_000, "is paused by the network"),
    _Sign("victim", r"port_xmit_wait", 1_000_000, "waits to send (port_xmit_wait)"),
)
_MATCHERS = [(sign, re.compile(sign.counters).fullmatch) for sign in _SIGNS]
_DATA, _WORD_BYTES = ("port_xmit_data", "port_rcv_data"), 4
is_of_traffic = re.compile("|".join([*_DATA, *(sign.counters for sign in _SIGNS)])).fullmatch
# A counter that stops here, as sysfs's narrow ones do, says nothing of its growth.
_FULL = 2**32 - 1
_BUSY_BYTES_PER_SECOND = 10e6
# A port stands out at this many times the median of its rail, or below that share of it.
_TIMES = 10


class Standout(NamedTuple):
    host: Host
    where: str
    role: Role
    what: str


class Traffic(NamedTuple):
    standouts: list[Standout]
    # Whether any rail carried enough to compare.
    is_busy: bool
    # The rails that no host used, though their cards are like those of a busy one.
    unused: list[str]
    # The rails that stand out as a whole from the others, each with what it does.
    slow: list[tuple[str, str]]


class _Port(NamedTuple):
    host: Host
    where: str
    # In a second.
    bytes: float
    growth: dict[_Sign, float]

    def per_byte(self, sign: _Sign) -> float:
        return self.growth.get(sign, 0) / max(self.bytes, _BUSY_BYTES_PER_SECOND)


def compare_traffic(kinds: list[Kind], earlier: Mapping[Host, HostReport]) -> Traffic:
    """`earlier` has each host's report of some seconds before."""
    busy: list[list[_Port]] = []
    unused = []
    for kind in kinds:
        rails = _rails(kind, earlier)
        used = {
            r for r, own in rails.items() if max(p.bytes for p in own) >= _BUSY_BYTES_PER_SECOND
        }
        boards = {kind.cards[position].board for position, _ in used}
        idle = (position for position, _ in rails.keys() - used)
        unused += [kind.names[own] for own in idle if kind.cards[own].board in boards]
        busy += [rails[rail] for rail in sorted(used)]
    found = [(port, sign) for ports in busy for port, sign in _outliers(ports)]
    roles = {sign.role for _, sign in found}
    blamed = "cause" if "cause" in roles else "sender"
    causes = [(port, sign) for port, sign in found if sign.role == blamed]
    if causes:  # A cause can hold up every other host, so that no victim stands out.
        found = [
            (port, sign)
            for ports in busy
            for port in ports
            for sign, growth in port.growth.items()
            if sign.role not in ("cause", blamed) and growth >= sign.floor
        ]
    guilty = {port.host for port, _ in causes}
    standouts = [
        *(Standout(port.host, port.where, "cause", sign.what) for port, sign in causes),
        *(own for ports in busy for own in _idle(ports) if own.host not in guilty),
        *(Standout(p.host, p.where, "victim", s.what) for p, s in found if p.host not in guilty),
    ]
    slow = [] if causes else list(_slow_rails(busy))
    return Traffic(standouts, bool(busy), sorted(set(unused)), slow)


def _slow_rails(rails: list[list[_Port]]) -> Iterator[tuple[str, str]]:
    """A bad switch slows half of a rail or more, so that no one port stands out."""
    for sign in _SIGNS if len(rails) > 1 else ():
        medians = [median_high(port.per_byte(sign) for port in ports) for ports in rails]
        for ports, own in zip(rails, medians, strict=True):
            is_loud = median_high(port.growth.get(sign, 0) for port in ports) >= sign.floor
            if len(ports) > 1 and is_loud and own > _TIMES * median_low(medians):
                yield ports[0].where, sign.what


def _rails(kind: Kind, earlier: Mapping[Host, HostReport]) -> dict[tuple[int, int], list[_Port]]:
    rails = defaultdict(list)
    for host, adapters in kind.members:
        if not (before := earlier.get(host)) or (seconds := host.age(before.time)) <= 0:
            continue
        ports = {(a.label, port.number): port for a in before.adapters for port in a.ports}
        for position, adapter in adapters.items():
            for port in adapter.ports:
                old = ports.get((adapter.label, port.number))
                if old and (own := _measured(host, adapter, old, port, seconds)):
                    rails[position, port.number].append(own)
    return rails


def _measured(
    host: Host, adapter: AdapterReport, old: PortReport, new: PortReport, seconds: float
) -> _Port | None:
    """None if the port has no link, or its traffic cannot be known."""
    before, now = ({**port.counters, **port.hw_counters} for port in (old, new))
    grown = {name: (value - before.get(name, value)) / seconds for name, value in now.items()}
    if new.state != "active" or any(grown.get(n, -1) < 0 or now[n] == _FULL for n in _DATA):
        return None
    for netdev, rates in adapter.netdev_rates.items():
        if len(adapter.ports) == 1 or netdev == new.netdev:
            grown |= {name: grown.get(name, 0) + rate for name, rate in rates.items()}
    growth: dict[_Sign, float] = defaultdict(float)
    for name, rate in grown.items():
        for sign in (sign for sign, matches in _MATCHERS if rate > 0 and matches(name)):
            growth[sign] += rate
    sent = _WORD_BYTES * sum(grown[name] for name in _DATA)
    return _Port(host, label_of(adapter, str(new.number)), sent, dict(growth))


def _outliers(ports: list[_Port]) -> Iterator[tuple[_Port, _Sign]]:
    """With an even number of hosts the lower middle value is the usual one, so that two will do."""
    for sign in _SIGNS if len(ports) > 1 else ():
        usual = median_low(port.per_byte(sign) for port in ports)
        standing_out = [
            port
            for port in ports
            if port.growth.get(sign, 0) >= sign.floor and port.per_byte(sign) > _TIMES * usual
        ]
        if len(standing_out) == 1 or 2 * len(standing_out) < len(ports):
            yield from ((port, sign) for port in standing_out)


def _idle(ports: list[_Port]) -> Iterator[Standout]:
    usual = median(port.bytes for port in ports)
    idle = [port for port in ports if port.bytes * _TIMES < usual]
    if usual >= _BUSY_BYTES_PER_SECOND and (len(idle) == 1 or 2 * len(idle) < len(ports)):
        what = "carries almost nothing, while that rail is busy on the other hosts"
        yield from (Standout(port.host, port.where, "idle", what) for port in idle)
