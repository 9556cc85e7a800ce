"""Polls which jobs use each device, apart from the scrape, and remembers those that ended."""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from mlx_exporter.config.attribution import Jobs
from mlx_exporter.config.host import Devices
from mlx_exporter.host import rdma_netlink
from mlx_exporter.host.facts import locate
from mlx_exporter.host.netlink import NetlinkError
from mlx_exporter.host.sysfs import class_folder, device_names
from mlx_exporter.jobs.owners import Owner, Owners, blind_spots, lacks_pod_name
from mlx_exporter.jobs.usage import BLIND_SPOTS, Job, JobInterval, Usage
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.worker import Worker

log = logging.getLogger(__name__)

# A device's name and index.
_Registered = tuple[str, int]
_Held = list[tuple[str, int, list[rdma_netlink.Holder]]]

# While the kernel's list of holders is unchanged, up to this many polls in a row skip /proc. That
# is safe because a process gets its cgroup before it opens a device.
_POLLS_WITHOUT_PROC = 7

# The least time between polls that logged errors ask for. It is shorter than the time that an error
# waits before it is counted.
_MIN_POLL_SECONDS = 0.5
_STALLED_SECONDS = 30


@dataclass(slots=True)
class DeviceUsers:
    jobs: dict[str, set[Job]] = field(default_factory=lambda: defaultdict(set))
    processes: dict[int, Job | None] = field(default_factory=dict)
    unsure: set[str] = field(default_factory=set)
    problems: set[str] = field(default_factory=set)


class DeviceUserReader:
    """Finds who uses each device. It blocks, but takes no firmware command."""

    def __init__(self, sysfs: Path, selection: Devices, pod_directory: str) -> None:
        self._sysfs = sysfs
        self._selection = selection
        self._owners = Owners(pod_directory)
        # These caches keep only the entries that the last poll used.
        self._shown_as: dict[_Registered, str | None] = {}
        self._parsed: dict[tuple[bytes, ...], list[rdma_netlink.Holder]] = {}
        self._parsed_before = self._parsed
        # The kernel forgets who made a context or a domain once that thread has ended.
        self._by_context: dict[tuple[int, int | None], Owner] = {}
        self._last: tuple[_Held, DeviceUsers] = [], DeviceUsers()
        self._polls_to_skip = 0

    def read(self) -> DeviceUsers:
        users = DeviceUsers()
        if not (names := device_names(class_folder(self._sysfs))):
            return users
        self._parsed_before, self._parsed = self._parsed, {}
        try:
            with closing(rdma_netlink.Netlink()) as link:
                held = [
                    (device, index, self._holders(link, index))
                    for device, index in self._devices(link, names, users)
                ]
        except OSError:
            users.problems.add("no_netlink")
            return users
        if held == self._last[0] and self._polls_to_skip and not users.problems:
            self._polls_to_skip -= 1
            return self._last[1]
        users.problems.update(blind_spots())
        self._add_owners(held, users)
        is_steady = (held, users) == self._last and not users.problems
        self._last, self._polls_to_skip = (held, users), _POLLS_WITHOUT_PROC if is_steady else 0
        return users

    def _devices(
        self, link: rdma_netlink.Netlink, names: list[str], users: DeviceUsers
    ) -> Iterator[_Registered]:
        indexes = link.devices()
        known, self._shown_as = self._shown_as, {}
        for name in names:
            key = name, indexes.get(name, -1)
            self._shown_as[key] = device = known[key] if key in known else self._show_as(name)
            if device and name in indexes:
                yield device, indexes[name]
            elif device:
                users.problems.add("device_unlisted")

    def _show_as(self, name: str) -> str | None:
        """The device on which to report this one's users.

        A virtual function that is not selected is reported as its physical function, since they
        share a link.
        """
        folder = locate(self._sysfs, name, self._selection).folder
        candidates = name, *device_names(f"{folder}/device/physfn/infiniband")
        selected = (n for n in candidates if locate(self._sysfs, n, self._selection).is_selected)
        return next(selected, None)

    def _holders(self, link: rdma_netlink.Netlink, index: int) -> list[rdma_netlink.Holder]:
        """The contexts that have a protection domain, without which nothing can be sent.

        A context alone shows no use: NCCL opens every active device, and then picks some.
        """
        domains = self._parse(link.domains(index))
        if all(own.thread or (index, own.context) in self._by_context for own in domains):
            return domains
        # The thread that made a domain has ended. Another of the same context may be alive.
        others = domains
        with suppress(NetlinkError):  # Older kernels list domains, but no contexts.
            others = [*domains, *self._parse(link.contexts(index))]
        threads = {context: thread for context, thread in others if thread and context is not None}
        return [
            own if own.context is None else own._replace(thread=threads.get(own.context))
            for own in domains
        ]

    def _parse(self, reply: tuple[bytes, ...]) -> list[rdma_netlink.Holder]:
        """Parsing is costly and a reply stays the same while a job runs, so it is cached."""
        self._parsed[reply] = self._parsed_before.get(reply) or rdma_netlink.holders(reply)
        return self._parsed[reply]

    def _add_owners(self, held: _Held, users: DeviceUsers) -> None:
        owners = self._owners.of({thread for *_, own in held for _, thread in own if thread})
        known, self._by_context = self._by_context, {}
        for device, index, holders in held:
            for context, thread in holders:
                if owner := owners.get(thread or 0) or known.get((index, context)):
                    if context is not None:
                        self._by_context[index, context] = owner
                    users.processes[owner.pid] = owner.job
                    if owner.job:
                        users.jobs[device].add(owner.job)
                else:
                    users.unsure.add(device)
        if users.unsure and not users.problems & {"pid_namespace", "hidden_processes"}:
            users.problems.add("unknown_owner")
        if any(map(lacks_pod_name, users.processes.values())):
            users.problems.add("no_pod_names")


class JobPoller:
    def __init__(self, sysfs: Path, selection: Devices, config: Jobs, clock: Clock) -> None:
        self._config = config
        self._clock = clock
        self._reader = DeviceUserReader(sysfs, selection, config.pod_directory)
        self._worker = Worker("jobs")
        self._usage = Usage()
        self._polled_at = clock.time() - config.interval
        self._seen_at: dict[int, float] = {}
        self._logged: set[str] = set()
        self._is_wanted = asyncio.Event()

    @property
    def usage(self) -> Usage:
        """Safe to read from any thread: it is replaced whole."""
        if self._worker.busy_seconds > _STALLED_SECONDS:
            return replace(self._usage, problems=self._usage.problems | {"stalled"})
        return self._usage

    def restore(self, saved: Mapping[str, Sequence[JobInterval]], saved_at: float) -> None:
        """Adds the jobs that were known before a restart. One that has gone ended at `saved_at`."""

        def merge() -> None:
            intervals = dict(self._usage.intervals)
            for device, old in saved.items():
                ended = {own.job: own._replace(end=own.end or saved_at) for own in old}
                known = (
                    own._replace(start=ended.pop(own.job, own).start)
                    for own in intervals.get(device, ())
                )
                oldest = self._clock.time() - self._config.keep_for
                intervals[device] = [*known, *(o for o in ended.values() if (o.end or 0) > oldest)]
            self._usage = replace(self._usage, intervals={d: o for d, o in intervals.items() if o})

        self._worker.submit(merge)

    def look_soon(self) -> None:
        """Poll early, since a job that has just logged an error may be new and about to exit."""
        self._is_wanted.set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._is_wanted.clear()
            started = loop.time()
            await self._worker.call(self.poll)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(started + self._config.interval):
                    await self._is_wanted.wait()
                    await asyncio.sleep(started + _MIN_POLL_SECONDS - loop.time())

    def close(self) -> None:
        self._worker.shutdown()

    def poll(self) -> None:
        """Blocks."""
        users, now, before = self._reader.read(), self._clock.time(), self._usage
        oldest = now - self._config.keep_for
        # Once a pod's name is known, drop the entry that had only its UID, or the pod would be
        # listed twice.
        earlier = ((before.processes.get(pid), job) for pid, job in users.processes.items())
        renamed = {old for old, job in earlier if lacks_pod_name(old) and job != old}
        intervals = {
            device: own
            for device in sorted({*before.intervals, *users.jobs})
            if (own := self._intervals(device, users, renamed, now))
        }
        problems = frozenset(users.problems)
        if sum(map(len, intervals.values())) > self._config.max_series:
            problems |= {"too_many_jobs"}
        seen_at = self._seen_at | dict.fromkeys(users.processes, now)
        self._seen_at = {pid: at for pid, at in seen_at.items() if at > oldest}
        jobs = {**before.processes, **users.processes}
        processes = {pid: jobs[pid] for pid in self._seen_at}
        self._usage = Usage(intervals, processes, frozenset(users.unsure), problems)
        self._polled_at = now
        for problem in sorted(problems - self._logged):
            log.warning("%s", BLIND_SPOTS[problem])
        self._logged |= problems

    def _intervals(
        self, device: str, users: DeviceUsers, renamed: set[Job | None], now: float
    ) -> list[JobInterval]:
        intervals: dict[Job, JobInterval] = {
            interval.job: interval._replace(end=interval.end or now)
            for interval in self._usage.intervals.get(device, ())
            if (interval.end or now) > now - self._config.keep_for and interval.job not in renamed
        }
        for job in users.jobs.get(device, ()):
            intervals[job] = JobInterval(
                job, intervals[job].start if job in intervals else self._polled_at
            )
        return sorted(
            intervals.values(), key=lambda interval: (-(interval.end or math.inf), interval.job)
        )
