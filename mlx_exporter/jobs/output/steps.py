"""Finds the Slurm jobs whose batch host this is, without asking Slurm.

A batch step has a cgroup on the batch host alone, in one of these places:

    v2   system.slice/slurmstepd.scope/job_7002/step_batch
    v1   freezer/slurm/uid_1000/job_7002/step_batch

inotify reports each new folder, even one that is gone again by the next look, but only if its
parent was watched in time. `uid_1000` comes and goes with its user's jobs. So each new folder is
watched at once, even while the costlier `look` has to wait.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from asyncinotify import Inotify, Mask, Watch

from mlx_exporter.host.sysfs import list_names, read_text
from mlx_exporter.jobs import names, owners

_BATCH = "step_batch"
_leads_to_a_job = re.compile(
    r"freezer|cpuset|memory|unified|(?!user\.|kube).*\.slice|slurm[^.]*|.*slurmstepd\.scope"
    rf"|uid_\d+|job_\d+|{names.SLUID}|{_BATCH}"
).fullmatch
_CHANGES = Mask.CREATE | Mask.DELETE | Mask.MOVE | Mask.ONLYDIR


class Found(NamedTuple):
    """Job ids."""

    # True if its batch step's cgroup was not there at the first look.
    running: dict[str, bool]
    # Came and went since the last look. False if it went too soon to show its steps.
    brief: dict[str, bool]
    # The brief jobs began at this time or later.
    brief_since: float
    # A running step's cgroup does not give its job's id, and its process has yet to appear.
    is_incomplete: bool


class BatchSteps:
    def __init__(self, sysfs: Path) -> None:
        self._root = f"{sysfs}/fs/cgroup"
        self._inotify: Inotify | None = None
        with suppress(OSError):  # Then each look lists every folder.
            self._inotify = Inotify(sync_timeout=0, cache_size=64)
        self._watches: dict[str, Watch] = {}
        # The subfolders of each watched folder that has not changed since it was listed.
        self._children: dict[str, list[str]] = {}
        # The folders that were made since the last look, and when the first of them was.
        self._created: set[str] = set()
        self._created_at = 0.0
        # The job of each batch step's folder.
        self._jobs: dict[str, str] = {}
        # The batch steps' folders that have been there since the first look.
        self._old: set[str] | None = None
        # For jobs that have no cgroup: the process of the batch step, if it is on this host.
        self._daemons: dict[str, int | None] = {}

    @property
    def descriptor(self) -> int | None:
        return self._inotify.fd if self._inotify else None

    def read_changes(self, now: float) -> set[str]:
        """Forget the listings that changed, and return the new folders. Does not block."""
        created = set()
        for event in self._inotify or ():
            if Mask.Q_OVERFLOW in event.mask:
                self._children.clear()
            elif event.watch and event.name and _leads_to_a_job(event.name.name):
                folder = f"{event.watch.path}/{event.name}"
                self._children.pop(str(event.watch.path), None)
                self._unwatch(folder)  # It may be another folder of the same name by now.
                if Mask.CREATE in event.mask:
                    created.add(folder)
        if not self._created:
            self._created_at = now
        self._created |= created
        return created

    def watch(self, new: Collection[str]) -> None:
        """Watch new folders and their subfolders. Blocks."""
        self._created |= {own for folder in new for own in self._walk(folder)}

    def look(self, on_adapters: Collection[str]) -> Found:
        """The jobs as of the last `read_changes`. Blocks.

        `on_adapters` has the jobs that hold an adapter, which shows those without a cgroup.
        """
        created, self._created = self._created, set()
        folders = set(self._walk(self._root))
        for folder in self._watches.keys() - folders:
            self._unwatch(folder)
        steps = {folder for folder in folders if folder.endswith(_BATCH)}
        self._old = old = steps if self._old is None else self._old & steps
        jobs = ((step, self._jobs.get(step) or _job_of(step)) for step in steps)
        self._jobs = {step: job for step, job in jobs if job}
        running = dict.fromkeys(self._without_cgroups(on_adapters), False)
        running |= {job: step not in old for step, job in self._jobs.items()}
        brief: dict[str, bool] = {}
        for folder in sorted(created - folders):  # A step follows its job.
            if (job := _job_of(folder)) and job not in running:
                brief[job] = brief.get(job) or folder.endswith(_BATCH)
        return Found(running, brief, self._created_at, len(self._jobs) < len(steps))

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()

    def _walk(self, folder: str) -> Iterator[str]:
        yield folder
        if not folder.endswith(_BATCH):
            children = self._children.get(folder)
            for child in self._list(folder) if children is None else children:
                yield from self._walk(child)

    def _list(self, folder: str) -> list[str]:
        """The watch comes first, or a folder that is made between the two would be missed."""
        if self._inotify and folder not in self._watches:
            with suppress(OSError):
                self._watches[folder] = self._inotify.add_watch(folder, _CHANGES)
        children = [f"{folder}/{name}" for name in list_names(folder) if _leads_to_a_job(name)]
        if folder in self._watches:
            self._children[folder] = children
        return children

    def _unwatch(self, folder: str) -> None:
        for child in self._children.pop(folder, ()):
            self._unwatch(child)
        if self._inotify and (watch := self._watches.pop(folder, None)):
            with suppress(OSError):  # The folder's removal has ended it.
                self._inotify.rm_watch(watch)

    def _without_cgroups(self, on_adapters: Collection[str]) -> list[str]:
        alive = {j: pid for j, pid in self._daemons.items() if pid and owners.batch_job(pid) == j}
        new = {*on_adapters} - {*self._daemons, *self._jobs.values()}
        found = owners.batch_daemons() if new else {}
        self._daemons = {**dict.fromkeys(on_adapters), **alive}
        self._daemons |= {job: found[job] for job in new & found.keys()}
        return [job for job, pid in self._daemons.items() if pid]


def _job_of(folder: str) -> str | None:
    job = names.of_cgroup(folder).batch_job
    if not job or job.hpc_job.isdecimal():
        return job.hpc_job if job else None
    pids = (read_text(os.path.join(folder, "slurm", "cgroup.procs")) or "").split()
    return next(filter(None, (owners.batch_job(int(pid)) for pid in pids)), None)
