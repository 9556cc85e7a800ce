"""What following Slurm jobs costs while 64 start and end each minute."""

import os
import time
from collections import deque
from pathlib import Path

from benchmarks.measure import Targets, cpu_seconds, memory_mib, running
from benchmarks.peers import Mtail
from tests.jobs.cluster import Slurm, end_job, start_step
from tests.logs.parse.samples import lines, nccl
from tests.logs.sources.logs import ERRORS
from tests.support.exporter import Exporter, append
from tests.support.waiting import wait_for

_JOBS_A_MINUTE = 64
# The exporter keeps the positions of the last 1,000 outputs, which it has after 17 minutes.
# To see its memory from then on, set MINUTES=36.
_MINUTES = int(os.environ.get("MINUTES", "6"))
_SETTLED_AFTER_MINUTES = _MINUTES // 2
_FAILING_ONE_IN = 16


def run(folder: Path, targets: Targets) -> None:
    slurm, sysfs, logs = Slurm(folder / "slurm"), folder / "sys", folder / "logs"
    logs.mkdir()
    sysfs.mkdir()
    config = {"logs": [{"name": "jobs", "type": "jobs"}], "hostname": "n1"}
    env = {"PATH": f"{slurm.folder}:{os.environ['PATH']}"}
    with (
        running(Exporter(folder / "exporter", config, sysfs=sysfs, env=env)) as exporter,
        running(Mtail(folder / "mtail", logs / "*.out")) as mtail,
    ):
        jobs: deque[int] = deque()
        failed, readings, started = 0, [], time.monotonic()
        for job in range(1, _MINUTES * _JOBS_A_MINUTE + 1):
            slurm.know(job, logs / f"{job}.out")
            start_step(sysfs, job)
            jobs.append(job)
            for own in jobs:  # Each job runs for a minute, and prints a line a second.
                append(logs / f"{own}.out", f"step {job}: loss 0.1234, 5,678 tokens/s\n")
            time.sleep(30 / _JOBS_A_MINUTE)
            if len(jobs) > _JOBS_A_MINUTE:
                if (ended := jobs.popleft()) % _FAILING_ONE_IN == 0:
                    append(logs / f"{ended}.out", lines(nccl(host="n2")))
                    failed += 1
                end_job(sysfs, ended)
            time.sleep(max(started + job * 60 / _JOBS_A_MINUTE - time.monotonic(), 0))
            if job % _JOBS_A_MINUTE == 0:
                readings.append((cpu_seconds(exporter), cpu_seconds(mtail), memory_mib(exporter)))
        exporter.wait_for_total(ERRORS, failed)
        wait_for(lambda: f"show job {jobs[-1]}" in slurm.calls)
    first, last = readings[_SETTLED_AFTER_MINUTES - 1], readings[-1]
    seconds = 60 * (_MINUTES - _SETTLED_AFTER_MINUTES)
    ours, theirs = ((last[own] - first[own]) / seconds * 100 for own in (0, 1))
    print(
        f"% of a core: mlx-exporter {ours:.2f} without scontrol, mtail on the folder {theirs:.2f}"
    )
    print("MiB after each minute:", " ".join(f"{own[2]:.1f}" for own in readings))
    targets.exactly("calls of scontrol", len(slurm.calls), _MINUTES * _JOBS_A_MINUTE)
    targets.at_most("% of a core", ours, 1)
    targets.at_most("MiB of growth in the second half", last[2] - first[2], 0.5)
