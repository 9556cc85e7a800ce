"""Decides which host and device a fault belongs to, and adds it to the counts and the history."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, get_args

from msgspec.structs import astuple, replace

from mlx_exporter.config.attribution import Jobs
from mlx_exporter.config.host import Devices
from mlx_exporter.config.logs import Scope
from mlx_exporter.config.schema import Config
from mlx_exporter.counting.counters import UNKNOWN, FaultCounters
from mlx_exporter.counting.history import Counted, FaultHistory
from mlx_exporter.host.device_index import DeviceIndex, read_device_index
from mlx_exporter.host.sysfs import list_devices
from mlx_exporter.jobs.involvement import involved_in
from mlx_exporter.jobs.output.output import Output
from mlx_exporter.jobs.poller import JobPoller
from mlx_exporter.jobs.usage import Involved, Job, Usage
from mlx_exporter.logs.parse.fault import Found, Gap, GapReason
from mlx_exporter.logs.parse.origin import Origin, short_name
from mlx_exporter.logs.sources.base import Loss
from mlx_exporter.logs.sources.positions import restored
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import Worker
from mlx_exporter.store.state import DropLabels, State

_REFRESH_SECONDS = 10
_HOT_PLUG_SECONDS = 30
_READ_SECONDS = 2


class ThisHost:
    """This host's name, and its devices and jobs as last read. A look-up never waits."""

    def __init__(self, sysfs: Path, clock: Clock) -> None:
        self.sysfs = sysfs
        self.short_name = ""
        self.pod_directory = Jobs().pod_directory
        self.device_index = DeviceIndex()
        self.jobs: JobPoller | None = None
        self._selection = Devices()
        self._clock = clock
        self._worker = Worker("device-index")
        self._read_at = 0.0
        self._is_wanted = asyncio.Event()

    def configure(self, name: str, config: Config, jobs: JobPoller | None = None) -> None:
        self.short_name, self._selection, self.jobs = short_name(name), config.devices, jobs
        self.pod_directory = config.jobs.pod_directory
        self._is_wanted.set()

    @property
    def jobs_on_adapters(self) -> set[Job]:
        """Those that hold one now, or did a short while ago."""
        by_device = self.jobs.usage.intervals.values() if self.jobs else ()
        return {interval.job for intervals in by_device for interval in intervals}

    def expect_lookups(self) -> None:
        """Read addresses and jobs again soon, so that they are fresh when an error is counted."""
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
                        read_device_index, self.sysfs, self._selection
                    )

    async def run(self) -> None:
        """Keep up with hot-plug and renames."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_HOT_PLUG_SECONDS):
                    await self._is_wanted.wait()
            names = await self._worker.call(list_devices, self.sysfs)
            if self._is_wanted.is_set() or self.device_index.devices != set(names):
                await self.refresh()


DROP_REASONS = sorted({"no_host", *get_args(GapReason), *get_args(Loss)})


class _Writer(NamedTuple):
    # The host under which to count its faults: empty for this one, and None if not at all.
    host: str | None
    # False if any of a job's nodes may have written the line. It then gets no device from sysfs.
    is_certain: bool = True


_THIS_HOST = _Writer("")


def _writer_of(own: str, scope: Scope | None, output: Output | None, origin: Origin) -> _Writer:
    """Whose a line is, in a log that several hosts may write. `own` is this host's name."""
    if scope == "central":
        return _Writer(origin.short_name or UNKNOWN)
    if not (output and output.nodes):
        return _THIS_HOST if origin.is_of(own) else _Writer(None)
    host = output.host_of(origin, own)
    # With a `shared` source, the host that a line names reads it too.
    if host and scope == "shared":
        return _Writer(None)
    return _Writer(host, output.is_surely_from(own, origin))


class FaultRecorder:
    """Records the faults of all sources."""

    def __init__(self, saved: State, host: ThisHost, clock: Clock) -> None:
        self.counters = FaultCounters(saved.counts)
        self.history = FaultHistory(saved, self._involved_in)
        self.host = host
        # The symlinks that lead to each file, by source and file.
        self.links: dict[str, Mapping[str, Collection[str]]] = {}
        # What the `jobs` source knows of the job that writes a stream.
        self.output_of: Callable[[str], Output | None] = lambda _: None
        self._clock = clock

    def record(self, found: list[Found], source: str, scope: Scope | None, stream: str) -> bool:
        """Returns whether any count changed. A `jobs` source has no scope."""
        now, device_index, has_counted = self._clock.time(), self.host.device_index, False
        output = self.output_of(stream)
        job, is_central = output.job if output else None, scope == "central"
        if scope in ("local", "central"):  # These scopes say themselves whose each error is.
            output = None
        # A batch has few writers and few devices, so each is looked up once.
        writer_of = cache(partial(_writer_of, self.host.short_name, scope, output))
        device_of = cache(device_index.device_of)
        needs_origin = scope in ("central", "shared") or bool(output and output.nodes)
        for fault in found:
            if isinstance(fault, Gap):
                self.drop(source, fault.reason, 1)
                has_counted = True
                continue
            if output and output.is_earlier(fault):
                continue
            host, is_certain = writer_of(fault.origin) if needs_origin else _THIS_HOST
            if host is None:
                if not fault.origin.short_name:  # Otherwise another exporter counts it.
                    self.drop(source, "no_host", fault.count)
                    has_counted = True
                continue
            if fault.any_vendor and (host or not device_index.is_mellanox(fault.pci_address or "")):
                continue
            device = fault.device
            if is_certain and not (host or device):
                device = device_of(fault.pci_address, fault.netdev, fault.local_gid)
                fault = replace(fault, device=device) if device else fault
            is_known = not host and (not device or device in device_index.devices)
            self.counters.count(fault, source, host, now, is_known=is_known, is_central=is_central)
            self.history.add(Counted(fault, source, host, stream, job), now)
            has_counted = True
        return has_counted

    def drop(self, source: str, reason: str, count: int) -> None:
        self.counters.add(DropLabels(source, reason), count, self._clock.time())

    def _involved_in(self, counted: Counted) -> Involved | None:
        fault, source, host, stream, job = astuple(counted)
        if not self.host.jobs:
            return None
        if job:
            return Involved(job, "path")
        path = restored(stream)
        paths = path, *self.links.get(source, {}).get(path, ())
        # This host's jobs say nothing of another's fault.
        involved = involved_in(fault, paths, Usage() if host else self.host.jobs.usage)
        return involved if involved.job or involved.exposed else None
