"""Which of a device's counters are judged, and under which names."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from mlx_exporter.cables.cabling import Link
from mlx_exporter.catalogue.check_columns import Threshold
from mlx_exporter.catalogue.checks import CHECK_OF_THRESHOLD, DROPS, THRESHOLDS
from mlx_exporter.catalogue.status import STATUS_OF_COUNTER
from mlx_exporter.health.pauses import pause_of, stall_counters
from mlx_exporter.host.snapshot import Device, Port
from mlx_exporter.store.health import ADAPTER

# By place, which is a port's number, a netdev or `ADAPTER`, and then by counter.
Values = dict[str, dict[str, int]]

# The one counter that the survey reads.
SURVEYED = "effective_errors"

_HW_FILES = {key.removeprefix("hw_"): key for key in THRESHOLDS if key.startswith("hw_")}
# The error counters seem to include flushes, which only follow from other errors.
_FLUSH_FILES = {
    key: file.replace("_error", "_flush_error")
    for file, key in _HW_FILES.items()
    if THRESHOLDS[key].unit == "besides flushes"
}
_RETRIES_EXCEEDED = "req_transport_retries_exceeded"
# The files that each count one cause of those errors.
CAUSE_FILES = {
    "hw_req_cqe_error": (
        "req_remote_invalid_request",
        "req_remote_access_errors",
        "req_rnr_retries_exceeded",
        _RETRIES_EXCEEDED,
    ),
    "hw_resp_cqe_error": ("resp_local_length_error", "resp_remote_access_errors"),
}
_FLUSH_AND_CAUSE_FILES = (*_FLUSH_FILES.values(), *STATUS_OF_COUNTER)
JUDGED_FILES = frozenset((*THRESHOLDS, *_HW_FILES, *_FLUSH_AND_CAUSE_FILES))


def values_of(device: Device, links: Sequence[Link]) -> Values:
    """The counters that have thresholds, and those that say what their growth means."""
    values = {str(port.number): _of_port(port) for port in device.ports}
    for netdev, statistics in device.statistics.items():
        values[netdev] = _of_netdev(statistics) | stall_counters(device, netdev)
    if device.pci:
        errors = {f"aer_dev_{kind}": count for kind, count in device.pci.errors.items()}
        values[ADAPTER] = {name: count for name, count in errors.items() if name in THRESHOLDS}
    for link in links:
        if link.signal and link.signal.effective_errors is not None:
            values.setdefault(link.place, {})[SURVEYED] = link.signal.effective_errors
    return values


def port_at(device: Device, place: str) -> Port | None:
    return next((port for port in device.ports if str(port.number) == place), None)


@lru_cache(maxsize=256)
def thresholds_of(counter: str) -> tuple[Threshold, ...]:
    """The most severe first."""
    if pause_of(counter):
        return tuple(row for row in THRESHOLDS.values() if row.unit == "paused seconds")
    return (THRESHOLDS[counter],) if counter in THRESHOLDS else ()


def check_of(counter: str, key: str) -> str:
    """The check that holds a counter to a threshold. Received pauses have one of their own."""
    return "paused" if pause_of(counter).get("direction") == "rx" else CHECK_OF_THRESHOLD[key]


def is_only_flushes(counter: str, grown: Mapping[str, int]) -> bool:
    """Whether an error counter's growth beyond its flushes is too small to mean a failure.

    Sound hosts count about 1% more errors than flushes. One real failure flushes a whole queue and
    looks the same, but for the counter of its cause. `grown` has each known counter of the port.
    """
    if counter not in _FLUSH_FILES:
        return False
    causes = CAUSE_FILES[counter]
    if _RETRIES_EXCEEDED in causes and _RETRIES_EXCEEDED not in grown:  # Older drivers lack it.
        causes = (*causes, "hw_local_ack_timeout_err")
    has_cause = any(grown.get(cause, 0) > 0 for cause in causes)
    return not has_cause and 10 * grown[counter] <= grown.get(_FLUSH_FILES[counter], 0)


def amount_in_words(amount: int, threshold: Threshold) -> str:
    unit = {"paused seconds": " seconds", "besides flushes": " (not counting flushes)"}
    return f"{amount:,}{unit.get(threshold.unit, '')}"


def _of_port(port: Port) -> dict[str, int]:
    values = {name: value for name, value in port.counters.items() if name in THRESHOLDS}
    files = port.hw_counters
    for file, key in _HW_FILES.items():
        flushes = files.get(_FLUSH_FILES[key]) if key in _FLUSH_FILES else 0
        if file in files and flushes is not None:
            values[key] = files[file] - flushes
    values |= {file: files[file] for file in _FLUSH_AND_CAUSE_FILES if file in files}
    if DROPS in files:  # Soft-RoCE keeps it there.
        values.setdefault(DROPS, files[DROPS])
    return values


def _of_netdev(statistics: Mapping[str, int]) -> dict[str, int]:
    values = {}
    for name, value in statistics.items():
        if name == "link_down_events_phy":
            values[DROPS] = value
        elif f"eth_{name}" in THRESHOLDS:
            values[f"eth_{name}"] = value
        elif pause_of(name):
            values[name] = value // 1_000_000
    return values
