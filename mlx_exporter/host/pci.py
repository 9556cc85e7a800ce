"""A device's PCI function: its link and the bridges above it, its errors and its sensors."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mlx_exporter.host.sysfs import list_names, read_text
from mlx_exporter.host.values import parse_integer

ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_SPEED = re.compile(r"(\d{1,3}(?:\.\d)?) GT/s", re.ASCII)
_SENSOR = re.compile(r"(temp\d+)_input")
_AER_TOTALS = {
    "correctable": "TOTAL_ERR_COR",
    "nonfatal": "TOTAL_ERR_NONFATAL",
    "fatal": "TOTAL_ERR_FATAL",
}


@dataclass(frozen=True, slots=True)
class PcieLink:
    pci_address: str
    transfers_per_second: float
    width: int

    @property
    def bytes_per_second(self) -> float:
        """After line coding (8b/10b, then 128b/130b), and before packet overhead."""
        coding = 0.8 if self.transfers_per_second < 8e9 else 128 / 130
        return self.transfers_per_second * self.width * coding / 8

    def __str__(self) -> str:
        return f"{self.transfers_per_second / 1e9:g} GT/s x{self.width}"


@dataclass(frozen=True, slots=True)
class PciHealth:
    link: PcieLink | None
    # The fastest link that the card supports, whatever its slot.
    best_link: PcieLink | None
    # The slowest link between the card and the CPU.
    slowest_link: PcieLink | None
    # AER error counts, by severity.
    errors: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Temperature:
    sensor: str
    celsius: float
    critical_celsius: float | None


def function_of(device: str) -> str | None:
    """The folder of an RDMA device's PCI function. For a subfunction, that of its parent."""
    if not os.path.lexists(link := f"{device}/device"):
        return None
    path = os.path.realpath(link)
    candidates = (path, os.path.dirname(path))
    return next((p for p in candidates if ADDRESS.fullmatch(os.path.basename(p))), path)


def slot_of(sysfs: Path, function: str) -> str | None:
    """The label of the slot that holds the function, or else of the nearest bridge's slot."""
    folder = f"{sysfs}/bus/pci/slots"
    slots = {read_text(f"{folder}/{name}/address"): name for name in list_names(folder)}
    # A slot's address has no function number.
    above = (part.rpartition(".")[0] for part in reversed(function.split("/")))
    return next((slots[address] for address in above if address in slots), None)


def read_health(function: str, *, is_virtual: bool) -> PciHealth:
    errors = {
        severity: count
        for severity, total in _AER_TOTALS.items()
        if (count := _aer_total(read_text(f"{function}/aer_dev_{severity}"), total)) is not None
    }
    if is_virtual:  # A virtual function's link values are absent or made up.
        return PciHealth(None, None, None, errors)
    links = [link := _read_link(function, "current")]
    bridge = function
    while ADDRESS.fullmatch(os.path.basename(bridge := os.path.dirname(bridge))):
        links.append(_read_link(bridge, "current"))
    slowest = min(filter(None, links), key=lambda link: link.bytes_per_second, default=None)
    return PciHealth(link, _read_link(function, "max"), slowest, errors)


def read_temperatures(function: str) -> tuple[Temperature, ...]:
    """Each reading is a firmware command."""
    found = {}
    for monitor in sorted(list_names(f"{function}/hwmon")):
        folder = f"{function}/hwmon/{monitor}"
        for sensor in filter(None, map(_SENSOR.fullmatch, sorted(list_names(folder)))):
            stem = f"{folder}/{sensor[1]}"
            if (value := parse_integer(read_text(f"{stem}_input"))) is not None:
                critical = parse_integer(read_text(f"{stem}_crit"))
                label = read_text(f"{stem}_label")
                name = label if label and label not in found else sensor[1]
                found[name] = Temperature(name, value / 1000, critical / 1000 if critical else None)
    return tuple(found.values())


def _read_link(function: str, which: str) -> PcieLink | None:
    speed = _SPEED.match(read_text(f"{function}/{which}_link_speed") or "")
    width = parse_integer(read_text(f"{function}/{which}_link_width"))
    # A function that has left the bus reads as all ones.
    if not speed or not float(speed[1]) or not width or not 0 < width <= 32:
        return None
    return PcieLink(os.path.basename(function), float(speed[1]) * 1e9, width)


def _aer_total(text: str | None, total: str) -> int | None:
    counts = dict(line.rpartition(" ")[::2] for line in (text or "").splitlines())
    return parse_integer(counts.get(total))
