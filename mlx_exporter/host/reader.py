"""Reading every device, so that one which hangs holds up neither the others nor the caller."""

import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path

from mlx_exporter.config.host import Collectors, Devices
from mlx_exporter.host.descriptors import DescriptorBudget
from mlx_exporter.host.device import DeviceReader
from mlx_exporter.host.facts import Location, address_of, locate
from mlx_exporter.host.inventory import Adapter, Inventory
from mlx_exporter.host.snapshot import Device, Snapshot
from mlx_exporter.host.support import can_lend_devices, read_stack
from mlx_exporter.host.sysfs import class_folder, device_inodes
from mlx_exporter.runtime.worker import Worker

log = logging.getLogger(__name__)

_Read = Callable[[DeviceReader], Device]

_ALL_DEVICES = Devices()
_EVERYTHING = Collectors()


class HostReader:
    """Reads the devices one after another on one worker thread.

    A thread for each device would triple the CPU time. When a device misses its deadline, its
    worker stays blocked and a new one takes over. That device is not read again until the blocked
    read returns.
    """

    def __init__(
        self,
        sysfs: Path,
        selection: Devices = _ALL_DEVICES,
        wanted: Collectors = _EVERYTHING,
        *,
        needs_file: Callable[[str], bool] = lambda _: True,
        deadline_seconds: float = 2.0,
        max_descriptors: int | None = None,
    ) -> None:
        """`needs_file` picks, by name, the ports' counters to read."""
        self._needs_file = needs_file
        self._sysfs = sysfs
        self._selection = selection
        self._wanted = wanted
        self._inventory = Inventory(sysfs, selection)
        # Keyed by device name. The inode shows when a new device has taken over that name.
        self._locations: dict[str, tuple[int, Location]] = {}
        self._deadline_seconds = deadline_seconds
        self._budget = DescriptorBudget(max_descriptors)
        self._worker = Worker("sysfs")
        self._bus_worker = Worker("pci")
        self._bus_job: Future[tuple[Adapter, ...]] = Future()
        self._bus_job.set_result(())
        self._adapters: tuple[Adapter, ...] = ()
        self._lock = threading.Lock()
        self._readers: dict[str, DeviceReader] = {}
        self._overdue: dict[str, Future[Device]] = {}
        self._was_empty = False
        self._was_unresponsive: set[str] = set()

    def read(self) -> Snapshot:
        """Blocks while the devices are read: at most two deadlines, however many hang."""
        with self._lock:
            return replace(
                self._read_devices(DeviceReader.read),
                stack=read_stack(self._sysfs),
                may_have_no_adapter=self._selection.optional and self._inventory.sees_bus(),
            )

    def read_ports(self) -> Snapshot:
        """Like `read`, but only what the history needs, which is not enough for checks."""
        with self._lock:
            return self._read_devices(DeviceReader.read_ports)

    def close(self) -> None:
        """Give up the open files and the worker. The reader is of no use afterwards."""
        with self._lock:
            self._track({})
            self._worker.shutdown()
            self._bus_worker.shutdown()

    def _read_devices(self, read: _Read) -> Snapshot:
        self._overdue = {name: job for name, job in self._overdue.items() if not job.done()}
        inodes = device_inodes(self._sysfs)
        # An empty listing can also mean that we have run out of descriptors. This raises in that
        # case, so that the devices are not reported as lost.
        if not inodes:
            os.close(os.open("/", os.O_PATH))
        names = self._track(inodes)
        devices = self._read_in_sequence(
            read, [name for name in names if name not in self._overdue]
        )
        # One fault can hang several devices. After the first that hangs, the rest are read in
        # parallel, or their deadlines would add up.
        devices |= self._read_in_parallel(
            read, [name for name in names if name not in devices and name not in self._overdue]
        )
        addresses = {name: address_of(at.function) for name, (_, at) in self._locations.items()}
        management = tuple(n for n in names if n in devices and devices[n].facts.is_management)
        snapshot = Snapshot(
            devices=tuple(devices[n] for n in names if n in devices and n not in management),
            management=management,
            unresponsive=tuple(name for name in names if name not in devices),
            unselected=tuple(name for name in inodes if name not in self._readers),
            addresses=addresses,
            adapters=self._read_adapters(addresses),
            can_lend=can_lend_devices(self._sysfs, has_devices=bool(inodes)),
        )
        self._log_changes(snapshot)
        return snapshot

    def _track(self, inodes: dict[str, int]) -> list[str]:
        """Keep a reader for each selected device, and return their names."""
        for name, (inode, _) in list(self._locations.items()):
            # An overdue read still uses its descriptors, so they stay open until it returns.
            if inodes.get(name) != inode and name not in self._overdue:
                del self._locations[name]
                if reader := self._readers.pop(name, None):
                    reader.close()
        for name in inodes.keys() - self._locations.keys():
            location = locate(self._sysfs, name, self._selection)
            self._locations[name] = inodes[name], location
            if location.is_selected:
                self._readers[name] = DeviceReader(
                    self._sysfs,
                    location,
                    self._wanted,
                    self._needs_file,
                    self._budget,
                    reads_management=self._selection.management_functions,
                )
        return [name for name in inodes if name in self._readers]

    def _read_adapters(self, addresses: dict[str, str | None]) -> tuple[Adapter, ...]:
        """The adapters on the PCI bus, or the last known ones if the bus does not answer."""
        if self._wanted.adapters and self._bus_job.done():
            self._bus_job = self._bus_worker.submit(self._inventory.read, addresses)
            if wait([self._bus_job], timeout=self._deadline_seconds).done:
                self._adapters = self._bus_job.result()
            else:
                log.warning("the PCI bus did not answer; the list of adapters stands until it does")
        return self._adapters

    def _read_in_parallel(self, read: _Read, names: list[str]) -> dict[str, Device]:
        jobs = {}
        for name in names:
            worker = Worker("sysfs")
            jobs[name] = worker.submit(read, self._readers[name])
            worker.shutdown()
        done = wait(jobs.values(), timeout=self._deadline_seconds).done
        self._overdue |= {name: job for name, job in jobs.items() if job not in done}
        return {name: job.result() for name, job in jobs.items() if job in done}

    def _read_in_sequence(self, read: _Read, names: list[str]) -> dict[str, Device]:
        """Read the devices one after another, and stop at the first that hangs."""
        if not names:
            return {}
        jobs = {name: self._worker.submit(read, self._readers[name]) for name in names}
        last = jobs[names[-1]]
        while not last.done() and (left := self._deadline_seconds - self._worker.busy_seconds) > 0:
            wait([last], timeout=left)

        devices = {}
        # Backwards, so that the worker cannot run ahead into a job that is being cancelled.
        for name, job in reversed(jobs.items()):
            if job.cancel():
                continue
            if job.done():
                devices[name] = job.result()
            else:
                self._overdue[name] = job
                self._worker.shutdown()
                self._worker = Worker("sysfs")
        return devices

    def _log_changes(self, snapshot: Snapshot) -> None:
        empty = not snapshot.has_devices
        if empty and not self._was_empty:
            log.warning(
                "no RDMA device in %s; is the adapter's driver loaded?", class_folder(self._sysfs)
            )
        elif self._was_empty and not empty:
            log.info("an RDMA device has appeared in %s", class_folder(self._sysfs))
        self._was_empty = empty

        for name in snapshot.unresponsive:
            if name not in self._was_unresponsive:
                log.warning(
                    "%s did not answer within %g s; its values are left out until it does",
                    name,
                    self._deadline_seconds,
                )
        for device in snapshot.devices:
            if device.name in self._was_unresponsive:
                log.info("%s answers again", device.name)
        self._was_unresponsive = set(snapshot.unresponsive)
