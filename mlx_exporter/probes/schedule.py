"""When probes run, and what is remembered of them, also across a restart."""

import asyncio
import logging
import os
import random
import socket
import time
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.device_lists import DeviceList
from mlx_exporter.config.probes import Probe
from mlx_exporter.config.schema import Config
from mlx_exporter.probes.client import Peer
from mlx_exporter.probes.perftest import find_program, program_name
from mlx_exporter.probes.protocol import Credentials, Ended
from mlx_exporter.probes.report import grade
from mlx_exporter.probes.result import Failure, ProbeResult, RunAbortedError, Skip, failed
from mlx_exporter.probes.run import Run, RunWorkers
from mlx_exporter.probes.targets import ListedDevices, local_ends, probes_by_port
from mlx_exporter.runtime.worker import Worker
from mlx_exporter.store.state import Changes

log = logging.getLogger(__name__)

_FIRST_RUN_WITHIN_SECONDS = 300
_MATCH_SECONDS = 60
_ROLE_SECONDS = 5

_POLL_SECONDS = 0.25
_WORST_FIRST = "failed", "slow", "skipped", "ok"


class PortResult(NamedTuple):
    port: int
    # The probe as it ran on that port.
    probe: Probe
    result: ProbeResult


@dataclass(frozen=True, slots=True)
class ProbeStatus:
    probe: Probe
    # A skip counts as an attempt, and so does the exporter's start.
    attempted_at: float
    installed: bool | None = None
    # The result of the last run that was not skipped.
    result: ProbeResult | None = None
    ran_at: float | None = None
    succeeded_at: float | None = None
    # Why and when the last attempt was skipped, if it was.
    skipped: tuple[Skip, float] | None = None
    counts: Mapping[Reason | Skip, int] = field(default_factory=dict)
    # The list of devices that the probe comes from, if it does. Other probes then share its name.
    listed_in: DeviceList | None = None
    # The port that `result` is of.
    port: int = 1

    @property
    def key(self) -> str:
        return f"{self.probe.name}/{self.probe.device}" if self.listed_in else self.probe.name

    @property
    def tested(self) -> Probe:
        """The probe, with the port that `result` is of."""
        return msgspec.structs.replace(self.probe, port=self.probe.port or self.port)

    def without_result(self) -> "ProbeStatus":
        return replace(self, result=None, ran_at=None)


def first_delay_seconds(probe: Probe) -> float:
    """A random delay, so that a fleet that restarts together does not probe together."""
    # Half of the window is left for waiting behind other probes.
    return random.uniform(0, min(probe.interval, _FIRST_RUN_WITHIN_SECONDS) / 2)


class Scheduler:
    """Runs each probe at its interval, one at a time, and keeps its latest status."""

    def __init__(
        self,
        config: Config,
        sysfs: Path,
        credentials: Credentials | None = None,
        earlier: "Scheduler | None" = None,
        on_attempt: Callable[[], object] = lambda: None,
        is_retired: Callable[[str, int], bool] = lambda *_: False,
    ) -> None:
        """`earlier` is the scheduler from before a reload. Unchanged probes keep their results.

        `is_retired` takes a device and a port. A retired port is not probed.
        """
        self.run_lock: asyncio.Lock = earlier.run_lock if earlier else asyncio.Lock()
        self._config = config
        self._sysfs = sysfs
        self._credentials = credentials
        self._on_attempt = on_attempt
        self._is_retired = is_retired
        self._statuses: dict[Probe, ProbeStatus] = {}
        self._devices = ListedDevices(sysfs, config.devices)
        self._match_devices(earlier._statuses if earlier else {})
        self._workers = RunWorkers("probe")
        self._finder = Worker("probe-path")

    @property
    def statuses(self) -> tuple[ProbeStatus, ...]:
        """Safe to read from any thread: a status is replaced whole, never changed."""
        return tuple(self._statuses.values())

    def restore(self, restored: Callable[[ProbeStatus], ProbeStatus]) -> None:
        """Take over the saved results. On a slow disk they arrive late, so a newer result wins."""
        for probe, status in self._statuses.items():
            if not status.result:
                self._statuses[probe] = restored(status)

    async def run(self) -> None:
        """Run every probe at its interval, until cancelled."""
        repeating: dict[Probe, asyncio.Task[None]] = {}
        await self._look_for_programs()
        await self.find_devices()
        async with asyncio.TaskGroup() as tasks:
            while self._statuses:
                for probe in self._statuses.keys() - repeating:
                    repeating[probe] = tasks.create_task(self._repeat(probe))
                absent = self._lacking_a_device()
                await asyncio.sleep(_MATCH_SECONDS)
                await self.find_devices()
                # A probe whose device is back starts anew, so that its failure does not stand for
                # the rest of its interval.
                back = absent - self._lacking_a_device()
                for probe in back | (repeating.keys() - self._statuses):
                    repeating.pop(probe).cancel()

    async def find_devices(self) -> None:
        """Match the lists of devices afresh, without the functions that manage NVSwitches."""
        async with self.run_lock:
            self._devices.refresh()
            for name in self._devices.globbed(self._config.probes):
                worker = self._workers.for_run_on((name, name))
                # A device that hangs stays listed, and its probe fails.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_ROLE_SECONDS):
                        await worker.call(self._devices.examine, name)
            self._match_devices(self._statuses)

    def close(self) -> None:
        self._finder.shutdown()
        self._workers.close()

    async def run_once(self, probe: Probe) -> ProbeResult | None:
        """Run one of this scheduler's probes on each of its ports, and record the worst result.

        None if all of those ports are retired.
        """
        if not (results := await self.run_ports(probe)):
            status = self._statuses[probe]
            self._statuses[probe] = replace(status.without_result(), attempted_at=time.time())
            return None
        worst = min(results, key=lambda own: _WORST_FIRST.index(grade(own.probe, own.result)))
        self._record(probe, worst.port, worst.result)
        return worst.result

    async def run_ports(
        self, probe: Probe, is_wanted: Callable[[Probe, int], bool] = lambda *_: True
    ) -> list[PortResult]:
        """Run one of this scheduler's probes on each of its ports, as soon as no other runs."""
        try:
            async with self.run_lock, _host_lock(self._sysfs, probe.timeout):
                await self._look_for_programs()
                return [
                    PortResult(port, own, await self._run(own))
                    for port, own in (await self._by_port(probe)).items()
                    if is_wanted(own, port) and not self._uses_retired_port(own, port)
                ]
        except RunAbortedError as ending:
            return [PortResult(probe.port or 1, probe, ProbeResult(ending.outcome))]

    async def _by_port(self, probe: Probe) -> dict[int, Probe]:
        worker = self._workers.for_run_on((probe.device, probe.far.device))
        devices = self._statuses[probe].listed_in or probe.device
        try:
            async with asyncio.timeout(probe.timeout):
                return await worker.call(
                    probes_by_port, self._sysfs, self._config.devices, probe, devices
                )
        except TimeoutError:
            raise failed(Reason.TIMEOUT, f"{probe.device} does not answer its host") from None

    async def _run(self, probe: Probe) -> ProbeResult:
        peer = Peer(probe, self._credentials) if probe.peer and self._credentials else None
        worker = self._workers.for_run_on((probe.device, probe.far.device))
        return await Run(probe, self._sysfs, worker, self._config, peer).result()

    def _match_devices(self, kept: Mapping[Probe, ProbeStatus]) -> None:
        """Make one probe for each device that an entry lists."""
        statuses = {}
        for entry in self._config.probes:
            for name in self._devices.matching(entry.device):
                probe = msgspec.structs.replace(entry, device=name)
                new = ProbeStatus(
                    probe, time.time(), listed_in=entry.device if probe != entry else None
                )
                old = kept.get(probe, new)
                if self._uses_retired_port(probe, old.port):
                    old = old.without_result()
                is_same = _settings(old) == _settings(new)
                statuses[probe] = replace(old, listed_in=new.listed_in) if is_same else new
        self._statuses = statuses

    def _uses_retired_port(self, probe: Probe, port: int) -> bool:
        return any(self._is_retired(*end) for end in local_ends(probe, port))

    def _lacking_a_device(self) -> set[Probe]:
        return {
            probe
            for probe, status in self._statuses.items()
            if any(name not in self._devices for name, _ in local_ends(probe, status.port))
        }

    async def _repeat(self, probe: Probe) -> None:
        await asyncio.sleep(first_delay_seconds(probe))
        # The first runs of a fleet fall within minutes. This spreads the rest over the interval.
        due = time.monotonic() + probe.interval * random.uniform(-0.5, 0.5)
        pause = probe.interval / 2
        while True:
            result = await self.run_once(probe)
            if result and result.outcome in (Skip.PEER_BUSY, Skip.ANOTHER_PROBE):
                # Shift the schedule, or two hosts that probe each other at the same moment would
                # collide every time.
                due += probe.interval * random.uniform(0, 0.25)
            # Runs that were missed are not made up, or a slow probe would never leave the link
            # idle.
            due += probe.interval * ((time.monotonic() + pause - due) // probe.interval + 1)
            await asyncio.sleep(due - time.monotonic())

    async def _look_for_programs(self) -> None:
        """Report in one line the programs that have gone missing."""
        tests, missing = {probe.test for probe in self._config.probes}, set()
        found = {test: bool(await self._finder.call(find_program, test)) for test in tests}
        for probe, status in self._statuses.items():
            if not found[probe.test] and status.installed is not False:
                missing.add(program_name(probe.test))
            self._statuses[probe] = replace(status, installed=found[probe.test])
        if missing:
            log.warning(
                "probes cannot run without %s on PATH; install the perftest package",
                " and ".join(sorted(missing)),
            )

    def _record(self, probe: Probe, port: int, result: ProbeResult) -> None:
        before, outcome, now = self._statuses[probe], result.outcome, time.time()
        status = replace(before, attempted_at=now)
        if isinstance(outcome, Skip):
            status = replace(status, skipped=(outcome, now))
        else:
            status = replace(status, result=result, port=port, ran_at=now, skipped=None)
            _log_change(before, result)
        if isinstance(outcome, Skip | Failure):
            key = outcome.reason if isinstance(outcome, Failure) else outcome
            status = replace(status, counts={**before.counts, key: before.counts.get(key, 0) + 1})
        else:
            status = replace(status, succeeded_at=now)
        self._statuses[probe] = status
        self._on_attempt()


def _log_change(before: ProbeStatus, result: ProbeResult) -> None:
    name, outcome = before.key, result.outcome
    earlier = before.result.outcome if before.result else None
    if not isinstance(outcome, Failure):
        if isinstance(earlier, Failure):
            log.info("probe %s works again", name)
    # If the program is missing on this host, `_look_for_programs` has logged that already.
    elif before.installed and not (
        isinstance(earlier, Failure) and earlier.reason is outcome.reason
    ):
        ends = "".join(f"; {end}" for end in (result.near, result.far) if end)
        log.warning("probe %s failed (%s): %s%s", name, outcome.reason, outcome.explanation, ends)


@asynccontextmanager
async def _host_lock(sysfs: Path, wait_seconds: float) -> AsyncIterator[None]:
    """Allow one probe at a time on a host, whether the exporter or `mlx-exporter probe` runs it.

    The lock is the name of an abstract socket. It needs no file, and is released when its holder
    dies.
    """
    name = f"\0mlx-exporter-probe-{zlib.crc32(os.fsencode(sysfs)):08x}"
    deadline = time.monotonic() + wait_seconds
    with socket.socket(socket.AF_UNIX) as lock:
        while True:
            with suppress(OSError):
                lock.bind(name)
                break
            if time.monotonic() > deadline:
                raise RunAbortedError(Skip.ANOTHER_PROBE)
            await asyncio.sleep(_POLL_SECONDS)
        yield


def _settings(status: ProbeStatus) -> str:
    """The text by which a result is known to be this probe's. Saved results depend on its form."""
    probe = msgspec.structs.replace(status.probe, port=status.probe.port or 1)
    text = repr(probe).replace(", traffic_class=0, service_level=0", "")
    return f"{text} of {status.listed_in}" if "/" in (status.listed_in or "") else text


class _SavedResult(Ended, kw_only=True):
    # Every setting of the probe: under other settings, the result would mean something else.
    probe: str
    port: int = 1
    ran_at: float | None = None
    succeeded_at: float | None = None
    skipped: tuple[Skip, float] | None = None


class SavedResults:
    """Saves and restores each probe's last result, in the `probes` section of the state."""

    def __init__(self, saved: Mapping[str, bytes]) -> None:
        self._saved = saved

    def restored(self, status: ProbeStatus) -> ProbeStatus:
        """The status with its saved result.

        `attempted_at` stays at the exporter's start, or the probes of a host that was switched off
        would look stale.
        """
        try:
            old = msgspec.json.decode(self._saved[status.key], type=_SavedResult)
        except (KeyError, ValueError, msgspec.DecodeError):
            return status
        if old.probe != _settings(status):
            return status
        return replace(
            status,
            result=old.result if old.measurement or old.failure else None,
            port=old.port,
            ran_at=old.ran_at,
            succeeded_at=old.succeeded_at,
            skipped=status.skipped or old.skipped,
        )

    def collect(self, statuses: Iterable[ProbeStatus], changes: Changes) -> None:
        saved = {s.key: _encoded(s) for s in statuses if s.result or s.skipped}
        changes.add_difference("probes", self._saved, saved)
        self._saved = saved


def _encoded(status: ProbeStatus) -> bytes:
    ended = Ended.of(status.result) if status.result else Ended()
    saved = _SavedResult(
        **msgspec.structs.asdict(ended),
        probe=_settings(status),
        port=status.port,
        ran_at=status.ran_at,
        succeeded_at=status.succeeded_at,
        skipped=status.skipped,
    )
    return msgspec.json.encode(saved)
