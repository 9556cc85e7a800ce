"""Which job a logged fault hit. Where that would be a guess, which jobs were exposed to it."""

import math
from collections.abc import Iterable

from mlx_exporter.jobs.names import of_log
from mlx_exporter.jobs.usage import Involved, Job, Usage
from mlx_exporter.logs.parse.fault import Fault

_MOST_EXPOSED = 16
# A log gives whole seconds.
_EARLY_SECONDS = 1
# A line with no time of its own is dated by its file, which a launcher may write for a while yet.
_LATE_SECONDS = 60


def involved_in(fault: Fault, paths: Iterable[str], usage: Usage) -> Involved:
    """`paths` are the log's own and those of the links to it."""
    named = set(filter(None, map(of_log, paths)))
    # An array task's file has `7000_3`, and its cgroup a raw id. That one joins with the metrics.
    tasks = {job for job in named if job.manager == "slurm" and "_" in job.hpc_job}
    if len(others := named - tasks) == 1:
        return Involved(others.pop(), "path")
    pids = (int(pid) for pid in (fault.origin.pid, fault.origin.own_pid) if pid and pid.isdecimal())
    pid = next((pid for pid in pids if pid in usage.processes), None)
    devices = [fault.device] if fault.device else list(usage.intervals)
    present = _present(usage, devices, fault.timestamp, 0)
    lately = _present(usage, devices, fault.timestamp, _LATE_SECONDS)
    # An old line's pid may be someone else's by now.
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
