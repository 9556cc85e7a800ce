"""Polls the statistics that only ethtool has: slowly, off the scrape, on physical functions."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from mlx_exporter.config.host import Devices
from mlx_exporter.host.ethtool import read_statistics
from mlx_exporter.host.facts import is_virtual_function, netdevs_of
from mlx_exporter.host.selection import locate
from mlx_exporter.host.sysfs import list_devices
from mlx_exporter.runtime.worker import Worker

log = logging.getLogger(__name__)

_STALE_AFTER_POLLS = 3


class NetdevStatistics(NamedTuple):
    device: str
    netdev: str
    statistics: Mapping[str, int] | None  # None if they cannot be read.


class EthtoolPoller:
    """Holds the latest readings, which a scrape takes without waiting for the driver."""

    def __init__(
        self, sysfs: Path, selection: Devices, interval: float, keeps: Callable[[str], object]
    ) -> None:
        """`keeps` picks the statistics worth the memory: mlx5 has thousands."""
        self._sysfs = sysfs
        self._selection = selection
        self._interval = interval
        self._keeps = keeps
        self._worker = Worker("ethtool")
        self._readings: list[NetdevStatistics] = []
        self._polled_at = time.monotonic()
        self._failing: set[str] = set()

    @property
    def readings(self) -> list[NetdevStatistics]:
        """Without their values while a poll hangs, since frozen counters would look calm."""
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
            # On a busy virtual function the call has been seen to block for good.
            if is_selected and not is_virtual_function(folder, function):
                for netdev in netdevs_of(self._sysfs, folder):
                    owners.setdefault(netdev, name)
        self._readings = [
            NetdevStatistics(name, netdev, self._read(netdev)) for netdev, name in owners.items()
        ]
        self._polled_at = time.monotonic()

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
