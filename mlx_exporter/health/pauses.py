"""Whether an adapter that pauses the network is itself stalled.

A stalled adapter sends pauses, the switches pass them on, and other hosts are paused. But a sound
adapter sends pauses too, when many hosts send to it at once. So the time for which it paused the
network counts towards a storm only if other counters of the same poll show a stall.

Where those counters are unknown, there is no stall.
"""

import re
from collections.abc import Mapping

from mlx_exporter.host.snapshot import Device, Port
from mlx_exporter.store.health import Stall

# What follows `rx_` or `tx_` in ethtool's name, on mlx5 and mlx4. Each group is the priority, and
# a name without one is the whole link's.
PAUSE_DURATION = r"(?:(?:prio(\d)|global)_pause_duration|pause_duration_prio_(\d))"
_PAUSE = re.compile(rf"([rt]x)_{PAUSE_DURATION}")

_BYTES, _PACKETS = "rx_bytes_phy", "rx_packets_phy"
_STORM_EVENTS = "tx_pause_storm_warning_events"
_PCIE_STALLS = "outbound_pci_stalled_rd_events", "outbound_pci_stalled_wr_events"
# An adapter receives little below this share of its rate.
LITTLE = 0.05
# A job can keep an adapter busy with small packets, so each counts as one of RoCE's largest.
_PACKET_BYTES = 4096


def pause_of(counter: str) -> dict[str, str]:
    """Its direction and priority. Empty unless it counts paused time."""
    match = _PAUSE.fullmatch(counter)
    return {"direction": match[1], "priority": match[2] or match[3] or "global"} if match else {}


def is_sent_pause(counter: str) -> bool:
    return pause_of(counter).get("direction") == "tx"


def stall_counters(device: Device, netdev: str) -> dict[str, int]:
    """Those that `stall_in` reads."""
    statistics = device.statistics[netdev]
    if not any(map(is_sent_pause, statistics)):
        return {}
    names = _BYTES, _PACKETS, _STORM_EVENTS, *_PCIE_STALLS
    values = {name: statistics[name] for name in names if name in statistics}
    port = _port_of(device, netdev)
    words = port.counters.get("port_rcv_data") if port else None
    # mlx4 does not count the physical port's bytes. Its port's counter can stop at 32 bits.
    if _BYTES not in values and words is not None and words != 2**32 - 1:
        values[_BYTES] = 4 * words + statistics.get("rx_bytes", 0)
    return values


def without_unpaused_traffic(new: dict[str, int], old: Mapping[str, int]) -> dict[str, int]:
    """Traffic is noted only when the sent pauses grow, so that both cover the same time.

    A busy host that sends no pauses then has no new state to save.
    """
    if any(is_sent_pause(name) and value != old.get(name) for name, value in new.items()):
        return new
    return {name: n for name, n in new.items() if name not in (_BYTES, _PACKETS) or name not in old}


def stall_in(
    grown: Mapping[str, int], paused_seconds: int, device: Device | None, netdev: str
) -> Stall | None:
    """`grown` is how each of the netdev's known counters changed while it paused for that long."""
    if grown.get(_STORM_EVENTS, 0) > 0:
        return "storm_events"
    # These count seconds. A few come with any burst of traffic.
    if any(2 * grown.get(name, 0) >= paused_seconds for name in _PCIE_STALLS):
        return "pcie"
    rate = _rate_of(device, netdev) if device else None
    if not rate or grown.get(_BYTES, -1) < 0:
        return None
    received = max(grown[_BYTES], grown.get(_PACKETS, 0) * _PACKET_BYTES)
    return "receives_little" if received < LITTLE * rate * paused_seconds else None


def _port_of(device: Device, netdev: str) -> Port | None:
    """None for a member of a bond, whose port counts for all the members."""
    if len(device.ports) == 1:
        is_alone = len({*device.statistics, *device.facts.netdevs}) == 1
        return device.ports[0] if is_alone else None
    return next((port for port in device.ports if port.facts.netdev == netdev), None)


def _rate_of(device: Device, netdev: str) -> float | None:
    port = _port_of(device, netdev)
    rates = (own.data_bytes_per_second for own in ([port] if port else device.ports))
    return min(filter(None, rates), default=None)
