"""Polls the netdev statistics that only `ethtool -S` has, apart from the scrape.

The ioctl is defined in Linux's `net/ethtool/ioctl.c`.
"""

import asyncio
import ctypes
import errno
import fcntl
import logging
import mmap
import os
import socket
import struct
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from mlx_exporter.config.host import Devices
from mlx_exporter.host.facts import is_virtual_function, locate
from mlx_exporter.host.roles import is_management, netdevs_of
from mlx_exporter.host.sysfs import list_devices
from mlx_exporter.runtime.worker import Worker

log = logging.getLogger(__name__)

_STALE_AFTER_POLLS = 3

_SIOCETHTOOL = 0x8946
_GET_COUNT, _GET_NAMES, _GET_VALUES = 0x37, 0x1B, 0x1D
_STATISTICS_SET = 1
_NAME_BYTES = 32
# Older kernels ignore the count in the request, and write as many entries as the driver has at that
# moment. The buffer therefore has far more room than any driver needs. Pages that are never touched
# cost no memory.
_SPARE_ENTRIES = 1 << 18
_ATTEMPTS = 3


class NetdevStatistics(NamedTuple):
    device: str
    netdev: str
    statistics: Mapping[str, int] | None  # None if they cannot be read.


class EthtoolPoller:
    """Holds the latest readings, which a scrape takes without waiting for the driver."""

    def __init__(
        self, sysfs: Path, selection: Devices, interval: float, keeps: Callable[[str], object]
    ) -> None:
        """`keeps` selects by name the statistics to keep, since mlx5 has thousands."""
        self._sysfs = sysfs
        self._selection = selection
        self._interval = interval
        self._keeps = keeps
        self._worker = Worker("ethtool")
        self._readings: list[NetdevStatistics] = []
        self._polled_at = time.monotonic()
        # By netdev: the growth in a second of each statistic that grew since the poll before.
        self.rates: Mapping[str, Mapping[str, float]] = {}
        self._failing: set[str] = set()

    @property
    def readings(self) -> list[NetdevStatistics]:
        """The last readings. While a poll hangs they have no values, since stale ones look idle."""
        if time.monotonic() - self._polled_at > _STALE_AFTER_POLLS * self._interval:
            return [reading._replace(statistics=None) for reading in self._readings]
        return self._readings

    async def run(self) -> None:
        while True:
            await self._worker.call(self.poll)
            await asyncio.sleep(self._interval)

    def close(self) -> None:
        self._worker.shutdown()

    def poll(self) -> None:
        owners: dict[str, str] = {}
        for name in list_devices(self._sysfs):
            folder, function, is_selected = locate(self._sysfs, name, self._selection)
            # Virtual functions are skipped: on a busy one, the ioctl can block for ever.
            if not is_selected or is_virtual_function(folder, function):
                continue
            if self._selection.management_functions or not is_management(folder):
                for netdev in netdevs_of(self._sysfs, folder):
                    owners.setdefault(netdev, name)
        before = {own.netdev: own.statistics or {} for own in self._readings}
        self._readings = [
            NetdevStatistics(name, netdev, self._read(netdev)) for netdev, name in owners.items()
        ]
        seconds, self._polled_at = time.monotonic() - self._polled_at, time.monotonic()
        self.rates = {
            netdev: {
                name: (n - old[name]) / seconds for name, n in new.items() if n > old.get(name, n)
            }
            for _, netdev, new in self._readings
            if new and (old := before.get(netdev))
        }

    def _read(self, netdev: str) -> dict[str, int] | None:
        try:
            statistics = read_statistics(netdev)
        except OSError as error:
            if netdev not in self._failing:
                hint = "in a container they need the host's network"
                log.info("no ethtool statistics for %r: %s; %s", netdev, error.strerror, hint)
            self._failing.add(netdev)
            return None
        self._failing.discard(netdev)
        return {name: value for name, value in statistics.items() if self._keeps(name)}


def read_statistics(netdev: str) -> dict[str, int]:
    """This holds the kernel's global network lock while the driver asks its firmware."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as channel:
        for _ in range(_ATTEMPTS):
            if (statistics := _read_once(channel, netdev)) is not None:
                return statistics
    raise OSError(errno.EAGAIN, "its list of statistics keeps changing")


def _read_once(channel: socket.socket, netdev: str) -> dict[str, int] | None:
    """None if the list of statistics changed during the read, as channel or PFC settings can do."""
    request = struct.pack("=IIQI", _GET_COUNT, 0, 1 << _STATISTICS_SET, 0)
    *_, has_set, count = struct.unpack("=IIQI", _call(channel, netdev, request, 0, 0))
    if not has_set:
        return {}
    # The names are read every time: moving PFC to another priority changes them, but not their
    # count.
    request = struct.pack("=III", _GET_NAMES, _STATISTICS_SET, count)
    names = _call(channel, netdev, request, count, _NAME_BYTES)
    values = _call(channel, netdev, struct.pack("=II", _GET_VALUES, count), count, 8)
    if struct.unpack_from("=8xI", names) != (count,) or struct.unpack_from("=4xI", values) != (
        count,
    ):
        return None
    pairs = zip(
        struct.iter_unpack(f"{_NAME_BYTES}s", names[len(request) :]),
        struct.unpack_from(f"=8x{count}Q", values),
        strict=True,
    )
    return {name.partition(b"\0")[0].decode(errors="replace"): value for (name,), value in pairs}


def _call(channel: socket.socket, netdev: str, request: bytes, count: int, size: int) -> bytes:
    with mmap.mmap(-1, len(request) + (count + _SPARE_ENTRIES) * size, mmap.MAP_PRIVATE) as buffer:
        buffer.write(request)
        address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
        fcntl.ioctl(channel, _SIOCETHTOOL, struct.pack("16sP16x", os.fsencode(netdev), address))
        return buffer[: len(request) + count * size]
