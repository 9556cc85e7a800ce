"""Which job a logged fault hit or, if that cannot be known, which jobs were exposed to it."""

import math
from collections.abc import Iterable

from mlx_exporter.jobs.names import of_log
from mlx_exporter.jobs.usage import Involved, Job, Usage
from mlx_exporter.logs.parse.fault import Fault

_MOST_EXPOSED = 16
# Logs give times in whole seconds, so a fault can seem to precede its job by this much.
_EARLY_SECONDS = 1
# A fault can seem to follow its job's end by this much: a line without a time is dated by its
# file's mtime, and a launcher may keep writing to the file.
_LATE_SECONDS = 60


def involved_in(fault: Fault, paths: Iterable[str], usage: Usage) -> Involved:
    """`paths` has the path of the log, and those of any links to it."""
    named = set(filter(None, map(of_log, paths)))
    # An array task's file is named like `7000_3`, but its cgroup has the raw job id. The raw id is
    # preferred, because the metrics have it too.
    tasks = {job for job in named if job.manager == "slurm" and "_" in job.hpc_job}
    if len(others := named - tasks) == 1:
        return Involved(others.pop(), "path")
    pids = (int(pid) for pid in (fault.origin.pid, fault.origin.own_pid) if pid and pid.isdecimal())
    pid = next((pid for pid in pids if pid in usage.processes), None)
    devices = [fault.device] if fault.device else list(usage.intervals)
    present = _present(usage, devices, fault.timestamp, 0)
    lately = _present(usage, devices, fault.timestamp, _LATE_SECONDS)
    # The pid in an old line may have been reused, so its job must have been on the device at the
    # time.
    if pid and (job := usage.processes[pid]) in lately:
        return Involved(job, "process")
    if len(named) == 1:
        return Involved(named.pop(), "path")
    jobs = present or lately
    is_a_service = pid and not usage.processes[pid]
    if len(jobs) == 1 and not is_a_service and usage.unsure.isdisjoint(devices):
        return Involved(jobs[0], "only_job")
    return Involved(exposed=tuple(jobs[:_MOST_EXPOSED]))


def _present(usage: Usage, devices: list[str], time: float, grace: float) -> list[Job]:
    intervals = (interval for device in devices for interval in usage.intervals.get(device, ()))
    then = (s for s in intervals if s.start - _EARLY_SECONDS <= time <= (s.end or math.inf) + grace)
    return sorted({interval.job for interval in then})
