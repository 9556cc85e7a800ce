"""Decides whose fault it is: which host's, and which device's."""

import asyncio
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from mlx_exporter.config.host import Devices
from mlx_exporter.host.device_index import DeviceIndex, read_device_index
from mlx_exporter.host.sysfs import list_devices
from mlx_exporter.jobs.poller import JobPoller
from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.origin import short_name
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import Worker

_REFRESH_SECONDS = 10
_HOT_PLUG_SECONDS = 30
_READ_SECONDS = 2


class ThisHost:
    """This host's name, and its devices and jobs as last read. A look-up never waits."""

    def __init__(self, sysfs: Path, clock: Clock) -> None:
        self.short_name = ""
        self.device_index = DeviceIndex()
        self.jobs: JobPoller | None = None
        self._selection = Devices()
        self._sysfs = sysfs
        self._clock = clock
        self._worker = Worker("directory")
        self._read_at = 0.0
        self._is_wanted = asyncio.Event()

    def configure(self, name: str, selection: Devices, jobs: JobPoller | None = None) -> None:
        self.short_name, self._selection, self.jobs = short_name(name), selection, jobs
        self._is_wanted.set()

    def with_device(self, fault: Fault) -> Fault:
        """Give a fault of this host that names no device one, where that takes no guess."""
        device_index = self.device_index
        if not device_index.devices:
            return fault
        address, netdev, gid = fault.pci_address, fault.netdev, fault.local_gid
        device = device_index.find(pci_address=address, netdev=netdev, gid=gid)
        # An address that is not the only device's is that of a function with none.
        if not device and not (address and device_index.by_pci_address):
            device = device_index.only_device
        return replace(fault, device=device) if device else fault

    def expect_lookups(self) -> None:
        """Addresses and jobs change, and an error waits long enough for them to be read again."""
        if self.jobs:
            self.jobs.look_soon()
        if self._clock.monotonic() - self._read_at > _REFRESH_SECONDS:
            self._is_wanted.set()

    async def refresh(self) -> None:
        self._read_at = self._clock.monotonic()
        self._is_wanted.clear()
        if not self._worker.busy_seconds:
            with suppress(TimeoutError):
                async with asyncio.timeout(_READ_SECONDS):
                    self.device_index = await self._worker.call(
                        read_device_index, self._sysfs, self._selection
                    )

    async def run(self) -> None:
        """Keep up with hot-plug and renames."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_HOT_PLUG_SECONDS):
                    await self._is_wanted.wait()
            names = await self._worker.call(list_devices, self._sysfs)
            if self._is_wanted.is_set() or self.device_index.devices != set(names):
                await self.refresh()
