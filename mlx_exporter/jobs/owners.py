"""Finds a thread's process and job from the files in /proc that any user can read. Calls block."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from mlx_exporter.host.sysfs import list_names, list_numbers, read_text
from mlx_exporter.jobs import names
from mlx_exporter.jobs.usage import Job

PROC = "/proc"

_HOSTS_PID_NAMESPACE = "pid:[4026531836]"  # PROC_PID_INIT_INO
_CGROUP_BYTES = 16384
_MOST_ANCESTORS = 64
_STEP_DAEMON = re.compile(r"slurmstepd: \[(\d{1,10})\.(batch\])?", re.ASCII)


class Owner(NamedTuple):
    cgroup: str
    pid: int
    job: Job | None


class Owners:
    """Works a job out once for each thread, and again when that thread's cgroup changes."""

    def __init__(self, pod_directory: str) -> None:
        self._pod_directory = pod_directory
        self._known: dict[int, Owner] = {}

    def of(self, threads: Iterable[int]) -> dict[int, Owner]:
        """The owner of each thread, except for threads that have ended or that /proc hides."""
        owners: dict[int, Owner] = {}
        jobs: dict[names.Cgroup, Job | None] = {}
        for thread in threads:
            if (text := _cgroup(thread)) is None:
                continue
            owner = self._known.get(thread)
            if not owner or owner.cgroup != text or lacks_pod_name(owner.job):
                cgroup = names.of_cgroup(text)
                # If the cgroup names no job, the job comes from each process's own ancestors, and
                # cannot be shared between processes.
                if not cgroup.batch_job or cgroup not in jobs:
                    jobs[cgroup] = self._job(thread, cgroup)
                owner = Owner(text, _status(thread, "Tgid") or thread, jobs[cgroup])
            owners[thread] = owner
        self._known = owners
        return owners

    def _job(self, thread: int, cgroup: names.Cgroup) -> Job | None:
        job = cgroup.batch_job
        if not job:  # Slurm without a cgroup plugin.
            job = _of_step_daemon(_ancestors(thread))
        elif job.hpc_job.startswith("s"):
            job = _of_step_daemon(chain(_ancestors(thread), _members(job.hpc_job))) or job
        if not cgroup.pod_uid:
            return job
        job = job or Job("kubernetes")
        for pod in map(names.POD_FOLDER.fullmatch, list_names(self._pod_directory)):
            if pod and pod["uid"] == cgroup.pod_uid:
                return replace(job, namespace=pod["namespace"], pod=pod["pod"])
        return replace(job, pod=cgroup.pod_uid)


def lacks_pod_name(job: Job | None) -> bool:
    return bool(job and job.pod and not job.namespace)


def blind_spots() -> Iterator[str]:
    """The keys of BLIND_SPOTS that can be detected before any job has been missed."""
    try:
        if os.readlink(f"{PROC}/self/ns/pid") != _HOSTS_PID_NAMESPACE:
            yield "pid_namespace"
    except FileNotFoundError:  # A kernel without namespaces.
        pass
    if _cgroup(1) is None:
        yield "hidden_processes"


def _of_step_daemon(pids: Iterable[int]) -> Job | None:
    return next((Job("slurm", title[1]) for title in map(_step_title, pids) if title), None)


def batch_job(pid: int) -> str | None:
    """The id of the job whose batch step this process runs."""
    title = _step_title(pid)
    return title[1] if title and title[2] else None


def batch_daemons() -> dict[str, int]:
    """The slurmstepd of each batch step on this host, by job id. This reads every process."""
    return {job: pid for pid in list_numbers(PROC) if (job := batch_job(pid))}


def _step_title(pid: int) -> re.Match[str] | None:
    """Any process can take a slurmstepd's title, so only root's count."""
    title = _STEP_DAEMON.match(read_text(f"{PROC}/{pid}/cmdline") or "")
    return title if title and _status(pid, "Uid") == 0 else None


def _ancestors(pid: int) -> Iterator[int]:
    for _ in range(_MOST_ANCESTORS):
        if not (pid := _status(pid, "PPid") or 0):
            return
        yield pid


def _members(sluid: str) -> Iterator[int]:
    """The processes in a job's cgroup, for finding the slurmstepd of a process that daemonised."""
    return (pid for pid in list_numbers(PROC) if f"/{sluid}/" in (_cgroup(pid) or ""))


def _cgroup(thread: int) -> str | None:
    return read_text(f"{PROC}/{thread}/cgroup", _CGROUP_BYTES)


def _status(thread: int, key: str) -> int | None:
    found = re.search(rf"\n{key}:\t(\d+)", read_text(f"{PROC}/{thread}/status") or "")
    return int(found[1]) if found else None
