"""Several real exporters, and one job's output that all of them can read."""

import json
import os

from tests.jobs.cluster import Slurm, end_job, start_step
from tests.logs.parse.samples import echo, lines, nccl
from tests.logs.sources.logs import ERRORS
from tests.support.exporter import MLX_EXPORTER, append
from tests.support.tools import run_forked
from tests.support.waiting import wait_for


def test_the_total_is_exact_through_a_crash_of_the_batch_hosts_exporter(
    tmp_path, log, start_exporter
):
    slurm = Slurm(tmp_path / "slurm")
    env = {"PATH": f"{slurm.folder}:{os.environ['PATH']}"}
    source = {"name": "jobs", "type": "jobs", "poll_interval": "200ms"}
    nodes = [start_exporter({"logs": [source], "hostname": f"n{n}"}, env=env) for n in (1, 2, 3)]
    batch_host = nodes[0]
    slurm.know(7, log, nodes="n[1-3]")
    start_step(batch_host.sysfs, 7)
    for node in nodes:
        start_step(node.sysfs, 7, step=0)

    append(log, lines([nccl(12, host=f"n{1 + n % 3}", port=n) for n in range(30)]))
    batch_host.wait_for_total(ERRORS, 30)
    batch_host.kill()
    append(log, lines(echo(status=12, port=99)))
    for node in nodes:
        end_job(node.sysfs, 7)
    scrape = batch_host.start().wait_for_total(ERRORS, 31)

    assert scrape.sum_by(ERRORS, "origin_host") == {None: 11, "n2": 10, "n3": 10}
    assert [node.scrape().total("mlx_log_read_bytes_total") for node in nodes[1:]] == [0, 0]
    assert slurm.calls == ["show job 7"]
    errors = json.loads(batch_host.get("/api/v1/errors").text)["errors"]
    assert {error["hpc_job"] for error in errors} == {"7"}

    start_step(batch_host.sysfs, 8)
    wait_for(lambda: batch_host.scrape().total("mlx_job_lookup_problem", problem="job_hidden"))
    answer = run_forked(MLX_EXPORTER, "doctor", "--url", batch_host.address)
    assert "PrivateData=jobs" in answer.stdout
    assert "PrivateData=jobs" in batch_host.get("/").text
