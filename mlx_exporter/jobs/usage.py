"""Which jobs use each device, or did so a short while ago."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

Manager = Literal["slurm", "pbs", "lsf", "kubernetes"]

# What can keep jobs from being named, and what to do about it.
_UNNAMED = {
    "no_netlink": "RDMA netlink does not answer, or the exporter may not use it.",
    "device_unlisted": "RDMA netlink lacks a device that sysfs has. Use the host's network.",
    "pid_namespace": "The exporter cannot see the host's processes. A pod needs hostPID.",
    "hidden_processes": "/proc hides other users' processes (hidepid, or ProtectProc in the unit).",
    "unknown_owner": "The kernel does not say which process holds a device open.",
    "no_pod_names": "A pod is not in jobs.pod_directory, so it goes by its UID.",
    "too_many_jobs": "There are more than jobs.max_series, so the metrics leave some out.",
    "stalled": "The last poll of the devices' users has not returned.",
}
# What can keep their output from being read.
CURED_BY_EPILOG = {
    "no_scontrol": "scontrol cannot be run. Put its folder on the exporter's PATH.",
    "job_hidden": "scontrol did not show a job, as with PrivateData=jobs.",
    "output_unreadable": "A job's output may not be read, as in a private home on NFS.",
    "output_missing": "A job's output was not found, as in /tmp or /root, which the unit hides.",
}
_BY_EPILOG = "With deploy/slurm/epilog-postmortem as Slurm's Epilog, they are counted all the same."
_UNREAD = {
    **{key: f"{why} {_BY_EPILOG}" for key, why in CURED_BY_EPILOG.items()},
    "no_controller": "scontrol gets no answer. If Slurm is up, the exporter may lack SLURM_CONF.",
    "output_not_owned": "A job's output belongs to another user. Give the job a file of its own.",
}
BLIND_SPOTS = {
    **{key: f"Jobs may go unnamed. {why}" for key, why in _UNNAMED.items()},
    **{key: f"Jobs' errors may go uncounted. {why}" for key, why in _UNREAD.items()},
}
_MOST_NAMED = 4
# How many jobs are saved with a drop or an episode.
MAX_JOBS = _MOST_NAMED + 1
# The exporter can notice that a job has ended before it notices the fault that ended it.
_NOTICED_WITHIN_SECONDS = 60


class Job(msgspec.Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    """The fields are named like DCGM exporter's labels. A Slurm job inside a pod has them all."""

    manager: Manager
    hpc_job: str = ""
    namespace: str = ""
    pod: str = ""

    def __str__(self) -> str:
        if self.hpc_job:
            return f"job {self.hpc_job}"
        return f"pod {self.namespace}/{self.pod}" if self.namespace else f"pod {self.pod}"


class JobInterval(NamedTuple):
    """A job's time on a device: from the poll before it appeared to the poll after it left."""

    job: Job
    start: float
    end: float | None = None


class Involved(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The job that a fault hit and how that is known, or else the jobs that it may have hit."""

    job: Job | None = None
    basis: Literal["path", "process", "only_job"] | None = None
    exposed: tuple[Job, ...] = ()

    def __str__(self) -> str:
        return str(self.job) if self.job else as_exposed(list(map(str, self.exposed)))


@dataclass(frozen=True, slots=True)
class Usage:
    # By device: running jobs first, then the latest to end.
    intervals: Mapping[str, Sequence[JobInterval]] = field(default_factory=dict)
    # The job of each process that has held a device lately. None for a process outside any job.
    processes: Mapping[int, Job | None] = field(default_factory=dict)
    # Devices that are held open by a process that could not be identified.
    unsure: frozenset[str] = frozenset()
    # Keys of BLIND_SPOTS.
    problems: frozenset[str] = frozenset()

    def during(self, device: str, start: float, end: float) -> list[JobInterval]:
        """The jobs that a fault of the device could have hit in that time."""
        return [
            own
            for own in self.intervals.get(device, ())
            if own.start <= end and (own.end or end) >= start - _NOTICED_WITHIN_SECONDS
        ]

    def jobs_on(self, device: str, start: float, end: float) -> tuple[Job, ...]:
        return tuple(own.job for own in self.during(device, start, end)[:MAX_JOBS])


class Stuck(NamedTuple):
    """Queue pairs that stay in ERR."""

    device: str
    job: Job | None
    queue_pairs: int


def as_exposed(names: Sequence[str]) -> str:
    rest = " and more" if names[_MOST_NAMED:] else ""
    return f"exposed: {', '.join(names[:_MOST_NAMED])}{rest}" if names else ""
