"""Which part of a job's output belongs to the job, and which host each error in it belongs to."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise

import msgspec

from mlx_exporter.jobs.slurm_records import SlurmJob
from mlx_exporter.jobs.usage import Job
from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.origin import Origin, short_name
from mlx_exporter.logs.parse.times import Dates, WriteTime
from mlx_exporter.logs.sources.files.content import OpenFile, signature_of
from mlx_exporter.logs.sources.positions import Cursor, RunRecord, Writers, stored

# How far the clocks of a job's nodes and of its file server may be behind the controller's.
_SKEW_SECONDS = 5
# Slurm writes this when it cancels or requeues a job.
_CANCELLED = re.compile(rb"\*\*\* JOB \d+ ON \S+ CANCELLED AT ([\dT:-]{19})[^\n]*\n")
_SEARCHED_BYTES = 1024 * 1024
_LONGEST_CANCELLED_BYTES = 512
# How much of a file's end is searched for the first lines of a run that has just begun.
_DATED_BYTES = 64 * 1024


class Output(msgspec.Struct, frozen=True, gc=False):
    """What is known of the job that writes a log."""

    job: Job | None
    start: float
    # Short names. Empty where all errors are this host's, whatever names they give.
    nodes: frozenset[str] = frozenset()
    writers: Writers = "own"

    def had_started(self, time: float) -> bool:
        return time >= self.start - _SKEW_SECONDS

    def is_earlier(self, fault: Fault) -> bool:
        """Whether the fault's line is dated before this run, which then only appended to it."""
        return fault.time is not None and not self.had_started(fault.timestamp)

    def is_surely_from(self, host: str, origin: Origin) -> bool:
        return len(self.nodes) < 2 or origin.is_of(host)

    def host_of(self, origin: Origin, own: str) -> str | None:
        """The host of a line: empty for this one, None if it is not to count.

        A name from outside the job is a container's, or made up. Or it is a node of another job,
        which uses the same file and has a batch host of its own. And where Slurm does not know this
        host by its name, it knows no other by theirs, and the names are taken as they come.
        """
        if origin.is_of(own):
            return ""
        name, is_spread = origin.short_name, len(self.nodes) > 1
        for given in name, origin.short_host, origin.short_own_host:
            if given in self.nodes and is_spread:
                return "" if given == own else given
        if self.writers == "shared":
            return None
        if name and own not in self.nodes and is_spread:
            return name
        is_a_node = name and _without_numbers(name) == _without_numbers(own)
        return None if is_a_node and self.writers == "unsure" and own in self.nodes else ""


def _without_numbers(name: str) -> str:
    return re.sub(r"[0-9]+", "0", name)


def record_of(job: SlurmJob, owner: int, start: float) -> RunRecord:
    outputs = tuple((stored(path), _writers_of(path, job)) for path in job.outputs)
    return RunRecord(owner, start, frozenset(map(short_name, job.nodes)), outputs, job.restarts)


def output_of(job_id: str, record: RunRecord, writers: Writers) -> Output:
    return Output(Job("slurm", job_id), record.start, record.nodes, writers)


def _writers_of(path: str, job: SlurmJob) -> Writers:
    """An array's last task has the array's id, which may stand in every task's path."""
    numbers = [int(own) for own in re.findall(r"[0-9]{1,10}", "/".join(path.split("/")[-2:]))]
    if not job.task_id:
        return "own" if job.id in numbers else "unsure"
    array, index = map(int, job.task_id.split("_"))
    if (job.id != array and job.id in numbers) or (array, index) in pairwise(numbers):
        return "own"
    return "unsure" if index in numbers else "shared"


def start_of_run(
    file: OpenFile,
    status: os.stat_result,
    output: Output,
    record: RunRecord,
    earlier: Cursor | None,
) -> int:
    """The offset before which a file holds only what was read, or earlier runs' text."""
    if not output.had_started(status.st_mtime):
        return status.st_size
    offset = 0
    if earlier and file.is_intact(status, earlier):
        # A file that changed and did not grow was truncated, and got the same text again.
        is_rewritten = status.st_size == earlier.offset and signature_of(status) != earlier.seen
        offset = 0 if is_rewritten else earlier.offset
    # Few other files have such a line, which is not worth reading all of them twice.
    first = offset if record.restarts else max(offset, status.st_size - _SEARCHED_BYTES)
    ends = (end for at, end in _cancellations(file, first, status.st_size) if at < output.start)
    return next(ends, offset)


def start_of_dated_lines(file: OpenFile, first: int, last: int, output: Output, now: float) -> int:
    """The offset from which all dated lines are dated within the run, or else `last`.

    A time with no zone is read as UTC or as local. Some other zone would fit many an old line.
    """
    earliest = datetime.fromtimestamp(output.start - _SKEW_SECONDS, UTC)
    latest = datetime.fromtimestamp(now + _SKEW_SECONDS, UTC)
    zones, dates = (UTC, latest.astimezone().tzinfo), Dates(WriteTime(now, None))
    first = max(first, last - _DATED_BYTES)
    lines = file.read(first, last - first).splitlines(keepends=True)
    start, offset = last, first + sum(map(len, lines))
    for line in reversed(lines):
        offset -= len(line)
        if time := dates.of(line.decode("latin-1"))[0]:
            if not any(earliest <= time.replace(tzinfo=time.tzinfo or z) <= latest for z in zones):
                break
            start = offset
    return start


def _cancellations(file: OpenFile, first: int, last: int) -> Iterator[tuple[float, int]]:
    """The time and the end of each of Slurm's lines between two offsets, the latest first."""
    for end in range(last, first, -_SEARCHED_BYTES):
        start = max(end - _SEARCHED_BYTES - _LONGEST_CANCELLED_BYTES, first)
        for line in reversed([*_CANCELLED.finditer(file.read(start, end - start))]):
            with suppress(ValueError, OverflowError):
                yield datetime.fromisoformat(line[1].decode()).timestamp(), start + line.end()
