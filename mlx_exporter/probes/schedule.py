"""When probes run, and what is remembered of them, also across a restart."""

import asyncio
import logging
import os
import random
import socket
import time
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Set
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.host import Devices
from mlx_exporter.config.probes import Probe
from mlx_exporter.config.schema import Config
from mlx_exporter.config.values import is_glob
from mlx_exporter.host.facts import locate
from mlx_exporter.host.sysfs import class_folder, device_names
from mlx_exporter.probes.client import Peer
from mlx_exporter.probes.perftest import find_program, program_name
from mlx_exporter.probes.protocol import Credentials, Ended
from mlx_exporter.probes.result import Failure, ProbeResult, RunAbortedError, Skip
from mlx_exporter.probes.run import Run, RunWorkers
from mlx_exporter.runtime.worker import Worker
from mlx_exporter.store.state import Changes

log = logging.getLogger(__name__)

_FIRST_RUN_WITHIN_SECONDS = 300
_MATCH_SECONDS = 60

_POLL_SECONDS = 0.25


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
    # Whether the probe comes from a device glob, so that other probes share its name.
    is_matched: bool = False

    @property
    def key(self) -> str:
        return f"{self.probe.name}/{self.probe.device}" if self.is_matched else self.probe.name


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
    ) -> None:
        """`earlier` is the scheduler from before a reload. Unchanged probes keep their results."""
        self.run_lock: asyncio.Lock = earlier.run_lock if earlier else asyncio.Lock()
        self._config = config
        self._sysfs = sysfs
        self._credentials = credentials
        self._on_attempt = on_attempt
        self._statuses: dict[Probe, ProbeStatus] = {}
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
        async with asyncio.TaskGroup() as tasks:
            while self._statuses:
                for probe in self._statuses.keys() - repeating:
                    repeating[probe] = tasks.create_task(self._repeat(probe))
                await asyncio.sleep(_MATCH_SECONDS)
                async with self.run_lock:
                    self._match_devices(self._statuses)
                    for probe in repeating.keys() - self._statuses:
                        repeating.pop(probe).cancel()

    def close(self) -> None:
        self._finder.shutdown()
        self._workers.close()

    async def run_once(self, probe: Probe) -> ProbeResult:
        """Run one of this scheduler's probes as soon as no other runs, and record the result."""
        peer = Peer(probe, self._credentials) if probe.peer and self._credentials else None
        try:
            async with self.run_lock, _host_lock(self._sysfs, probe.timeout):
                await self._look_for_programs()
                worker = self._workers.for_run_on((probe.device, probe.far.device))
                result = await Run(probe, self._sysfs, worker, self._config.busy, peer).result()
        except RunAbortedError as ending:
            result = ProbeResult(ending.outcome)
        self._record(probe, result)
        return result

    def _match_devices(self, kept: Mapping[Probe, ProbeStatus]) -> None:
        """Expand the globs. A device that has vanished keeps its probe, which then fails."""
        known = {status.probe.device for status in self.statuses if status.is_matched}
        self._statuses = {
            probe: kept.get(probe) or ProbeStatus(probe, time.time(), is_matched=probe != entry)
            for entry in self._config.probes
            for probe in _expand_glob(entry, self._sysfs, self._config.devices, known)
        }

    async def _repeat(self, probe: Probe) -> None:
        await asyncio.sleep(first_delay_seconds(probe))
        # The first runs of a fleet fall within minutes. This spreads the rest over the interval.
        due = time.monotonic() + probe.interval * random.uniform(-0.5, 0.5)
        pause = probe.interval / 2
        while True:
            result = await self.run_once(probe)
            if result.outcome in (Skip.PEER_BUSY, Skip.ANOTHER_PROBE):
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

    def _record(self, probe: Probe, result: ProbeResult) -> None:
        before, outcome, now = self._statuses[probe], result.outcome, time.time()
        status = replace(before, attempted_at=now)
        if isinstance(outcome, Skip):
            status = replace(status, skipped=(outcome, now))
        else:
            status = replace(status, result=result, ran_at=now, skipped=None)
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


def _expand_glob(entry: Probe, sysfs: Path, selection: Devices, known: Set[str]) -> list[Probe]:
    """One probe for each device that the entry's glob matches, including vanished ones in `known`.

    A glob that matches nothing is returned as it is, and fails with `no_such_device`. This reads no
    device's own files, so it cannot hang.
    """
    if not is_glob(entry.device):
        return [entry]
    present = (
        name
        for name in device_names(class_folder(sysfs))
        if locate(sysfs, name, selection).is_selected
    )
    names = sorted(name for name in {*present, *known} if fnmatchcase(name, entry.device))
    return [msgspec.structs.replace(entry, device=name) for name in names] or [entry]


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


class _SavedResult(Ended, kw_only=True):
    # Every setting of the probe: under other settings, the result would mean something else.
    probe: str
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
        if old.probe != repr(status.probe):
            return status
        return replace(
            status,
            result=old.result if old.measurement or old.failure else None,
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
        probe=repr(status.probe),
        ran_at=status.ran_at,
        succeeded_at=status.succeeded_at,
        skipped=status.skipped,
    )
    return msgspec.json.encode(saved)
