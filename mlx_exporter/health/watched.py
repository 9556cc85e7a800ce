"""The counters whose growth is judged, each by the name of its threshold."""

import re
from collections.abc import Mapping

from mlx_exporter.config.thresholds import Limit, Thresholds
from mlx_exporter.host.snapshot import Device, Port

DROPS = "link_downed"
_PAUSE = "eth_pause_seconds"
CHECK_OF = {
    DROPS: "link_flapping",
    "symbol_error": "link_damaged",
    "local_link_integrity_errors": "link_damaged",
    "excessive_buffer_overrun_errors": "link_damaged",
    "link_error_recovery": "link_errors",
    "port_rcv_errors": "link_errors",
    "hw_rx_icrc_encapsulated": "link_errors",
    "eth_rx_crc_errors_phy": "link_errors",
    "port_xmit_discards": "packet_loss",
    "hw_local_ack_timeout_err": "packet_loss",
    "hw_roce_slow_restart": "packet_loss",
    _PAUSE: "pause_storm",
    "eth_tx_pause_storm_error_events": "pause_storm",
}
CRITICAL = ("link_flapping", "link_damaged", "pause_storm")
_PLAIN = [name for name in CHECK_OF if not name.startswith(("hw_", "eth_"))]
WATCHED_HW_FILES = {name.removeprefix("hw_"): name for name in CHECK_OF if name.startswith("hw_")}
_is_pause = re.compile(r"[rt]x_\w*pause_duration(?:_prio_\d)?").fullmatch


def values_of(device: Device) -> dict[str, dict[str, int]]:
    """By place, which is a port's number or a netdev, and then by counter."""
    values = {str(port.number): _of_port(port) for port in device.ports}
    return values | {netdev: _of_netdev(own) for netdev, own in device.statistics.items()}


def threshold_of(counter: str) -> str:
    """Each priority and direction has its own count of pauses."""
    return counter if counter in CHECK_OF else _PAUSE


def limit_of(counter: str, thresholds: Thresholds) -> Limit:
    limit: Limit = getattr(thresholds, threshold_of(counter))
    return limit


def _of_port(port: Port) -> dict[str, int]:
    counters, hw_counters = port.counters, port.hw_counters
    values = {name: counters[name] for name in _PLAIN if name in counters}
    values.update(
        (name, hw_counters[file]) for file, name in WATCHED_HW_FILES.items() if file in hw_counters
    )
    if DROPS in hw_counters:  # Soft-RoCE keeps it there.
        values.setdefault(DROPS, hw_counters[DROPS])
    return values


def _of_netdev(statistics: Mapping[str, int]) -> dict[str, int]:
    values = {}
    for name, value in statistics.items():
        if name == "link_down_events_phy":
            values[DROPS] = value
        elif f"eth_{name}" in CHECK_OF:
            values[f"eth_{name}"] = value
        elif _is_pause(name):
            values[name] = value // 1_000_000
    return values
