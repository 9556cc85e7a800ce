"""Which part of a job's output belongs to the job, and which host each error in it belongs to."""

import os
import re
from contextlib import suppress
from datetime import datetime

import msgspec

from mlx_exporter.jobs.slurm_records import SlurmJob
from mlx_exporter.jobs.usage import Job
from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.origin import Origin, short_name
from mlx_exporter.logs.sources.files.content import Content
from mlx_exporter.logs.sources.positions import RunRecord, stored

# How far the clocks of a job's nodes and of its file server may be behind the controller's.
_SKEW_SECONDS = 5
# Slurm writes this when it cancels or requeues a job.
_CANCELLED = re.compile(rb"\*\*\* JOB \d+ ON \S+ CANCELLED AT ([\dT:-]{19})[^\n]*\n")
_SEARCHED_BYTES = 1024 * 1024


class Output(msgspec.Struct, frozen=True, gc=False):
    """What is known of the job that writes a log."""

    job: Job | None
    start: float
    # Short names. Empty where all errors are this host's, whatever names they give.
    nodes: frozenset[str] = frozenset()
    # Other tasks of an array write here too, and their batch hosts read it.
    is_shared: bool = False

    def had_started(self, time: float) -> bool:
        return time >= self.start - _SKEW_SECONDS

    def is_earlier(self, fault: Fault) -> bool:
        """Whether the fault's line is dated before this run, which then only appended to it."""
        return fault.time is not None and not self.had_started(fault.timestamp)

    def is_surely_from(self, host: str, fault: Fault) -> bool:
        return len(self.nodes) < 2 or fault.origin.is_of(host)

    def host_of(self, origin: Origin, own: str) -> str | None:
        """The host of a line: empty for this one, None if it is not to count.

        A name from outside the job is a container's, or made up. But where Slurm does not know this
        host by its name, it knows no other by theirs, and the names are taken as they come.
        """
        if origin.is_of(own):
            return ""
        name = origin.short_name
        for given in name, origin.short_host, origin.short_own_host:
            if given in self.nodes and len(self.nodes) > 1:
                return "" if given == own else given
        if self.is_shared:
            return None
        return name if name and len(self.nodes) > 1 and own not in self.nodes else ""


def record_of(job: SlurmJob, owner: int, start: float) -> RunRecord:
    shared = tuple(stored(path) for path in job.outputs if _is_shared(path, job))
    nodes = frozenset(map(short_name, job.nodes))
    return RunRecord(owner, start, nodes, tuple(map(stored, job.outputs)), shared)


def output_of(job_id: str, record: RunRecord, path: str) -> Output:
    is_shared = path in record.shared
    job = None if is_shared else Job("slurm", job_id)
    return Output(job, record.start, record.nodes, is_shared)


def _is_shared(path: str, job: SlurmJob) -> bool:
    """Whether the path of an array's task has neither the task's index nor an id of its own.

    The last task has the array's id, which may stand in every task's path.
    """
    if not job.task_id:
        return False
    array, _, index = job.task_id.partition("_")
    own = {int(index)} | ({job.id} - {int(array)})
    file_and_folder = "/".join(path.split("/")[-2:])
    return own.isdisjoint(map(int, re.findall(r"[0-9]{1,10}", file_and_folder)))


def start_of_run(content: Content, status: os.stat_result, output: Output) -> int:
    """The offset before which a file surely holds only what earlier runs wrote."""
    if not output.had_started(status.st_mtime):
        return status.st_size
    base = offset = max(status.st_size - _SEARCHED_BYTES, 0)
    for line in _CANCELLED.finditer(content.read(base, status.st_size - base)):
        with suppress(ValueError, OverflowError):
            if datetime.fromisoformat(line[1].decode()).timestamp() < output.start:
                offset = base + line.end()
    return offset if offset > base else 0
