"""Which of a device's counters are judged, and under which names."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from mlx_exporter.cables.cabling import Link
from mlx_exporter.catalogue.check_columns import Threshold
from mlx_exporter.catalogue.checks import DROPS, THRESHOLDS
from mlx_exporter.host.snapshot import Device, Port
from mlx_exporter.store.health import ADAPTER

# By place, which is a port's number, a netdev or `ADAPTER`, and then by counter.
Values = dict[str, dict[str, int]]

# The one counter that the survey reads.
SURVEYED = "effective_errors"
# An ethtool statistic, as mlx5 and mlx4 name it. Without a priority, it is the whole link's.
PAUSE = re.compile(r"(?P<direction>[rt]x)_(?:prio(\d)_|global_)?pause_duration(?:_prio_(\d))?")

_HW_FILES = {key.removeprefix("hw_"): key for key in THRESHOLDS if key.startswith("hw_")}
# The error counters seem to include flushes, which only follow from other errors.
_FLUSH_FILES = {
    file: file.replace("_error", "_flush_error")
    for file, key in _HW_FILES.items()
    if THRESHOLDS[key].unit == "besides flushes"
}
JUDGED_FILES = frozenset((*THRESHOLDS, *_HW_FILES, *_FLUSH_FILES.values()))


def values_of(device: Device, links: Sequence[Link]) -> Values:
    values = {str(port.number): _of_port(port) for port in device.ports}
    values |= {netdev: _of_netdev(own) for netdev, own in device.statistics.items()}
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
    if PAUSE.fullmatch(counter):
        return tuple(row for row in THRESHOLDS.values() if row.unit == "paused seconds")
    return (THRESHOLDS[counter],) if counter in THRESHOLDS else ()


def amount_in_words(amount: int, threshold: Threshold) -> str:
    unit = {"paused seconds": " seconds", "besides flushes": " besides flushes"}
    return f"{amount:,}{unit.get(threshold.unit, '')}"


def _of_port(port: Port) -> dict[str, int]:
    values = {name: value for name, value in port.counters.items() if name in THRESHOLDS}
    files = port.hw_counters
    for file, key in _HW_FILES.items():
        flushes = files.get(_FLUSH_FILES[file]) if file in _FLUSH_FILES else 0
        if file in files and flushes is not None:
            values[key] = files[file] - flushes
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
        elif PAUSE.fullmatch(name):
            values[name] = value // 1_000_000
    return values
