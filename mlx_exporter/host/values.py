"""The formats of sysfs files (drivers/infiniband/core/sysfs.c)."""

import re
from collections.abc import Mapping
from typing import NamedTuple

BYTES_PER_GIGABIT = 125_000_000

_STATE = re.compile(r"(\d{1,3}):", re.ASCII)
_RATE = re.compile(r"(\d{1,6}(?:\.\d+)?) Gb/sec(?: \((\d{1,2})X ?(\w*)\))?", re.ASCII)
_INTEGER = re.compile(r"-?\d{1,20}|0x[0-9a-fA-F]{1,16}", re.ASCII)
# The share of the nominal rate that carries data. Later speeds are named by their data rate.
_DATA_SHARE = {"": 0.8, "SDR": 0.8, "DDR": 0.8, "QDR": 0.8, "FDR": 64 / 66}

# These counters stop at their maximum value, and do not wrap.
NARROW_COUNTER_BITS = {
    "symbol_error": 16,
    "link_error_recovery": 8,
    "link_downed": 8,
    "port_rcv_errors": 16,
    "port_rcv_remote_physical_errors": 16,
    "port_rcv_switch_relay_errors": 16,
    "port_xmit_discards": 16,
    "port_xmit_constraint_errors": 8,
    "port_rcv_constraint_errors": 8,
    "local_link_integrity_errors": 4,
    "excessive_buffer_overrun_errors": 4,
    "VL15_dropped": 16,
    "port_xmit_wait": 32,
}
CEILINGS = {name: 2**bits - 1 for name, bits in NARROW_COUNTER_BITS.items()}
# These are 32 bits wide on devices without extended counters. No file says which devices those are.
TRAFFIC_COUNTERS = ("port_xmit_data", "port_rcv_data", "port_xmit_packets", "port_rcv_packets")


class Rate(NamedTuple):
    bytes_per_second: float
    lanes: int | None = None
    speed: str | None = None

    def data_bytes_per_second(self, *, is_ethernet: bool) -> float:
        """The rate after line coding. RoCE has InfiniBand's speed names, but gives a data rate."""
        share = 1.0 if is_ethernet or self.speed is None else _DATA_SHARE.get(self.speed, 1.0)
        return self.bytes_per_second * share


def parse_counter(raw: bytes) -> int | None:
    """Older kernels print `N/A (no PMA)` in place of a number when the query fails."""
    digits = raw.strip()
    return int(digits) if digits.isdigit() and len(digits) <= 20 else None


def parse_integer(text: str | None) -> int | None:
    if not text or not _INTEGER.fullmatch(text):
        return None
    return int(text, 16 if text.startswith("0x") else 10)


def parse_state(text: str | None) -> int | None:
    """The number in `4: ACTIVE` or `5: LinkUp`."""
    match = _STATE.match(text or "")
    return int(match[1]) if match else None


def parse_rate(text: str | None) -> Rate | None:
    """Parse a rate such as `400 Gb/sec (4X NDR)`."""
    if not (match := _RATE.match(text or "")):
        return None
    return Rate(float(match[1]) * BYTES_PER_GIGABIT, parse_integer(match[2]), match[3])


def saturation(counters: Mapping[str, int]) -> dict[str, bool]:
    """For each counter that can stop at its ceiling, whether it has."""
    flags = {name: counters[name] == top for name, top in CEILINGS.items() if name in counters}
    flags.update((name, True) for name in TRAFFIC_COUNTERS if counters.get(name) == 2**32 - 1)
    return flags


def gigabits(bytes_per_second: float) -> str:
    return f"{bytes_per_second / BYTES_PER_GIGABIT:.4g} Gb/s"
