"""Real processes in real cgroups, seen over the kernel's netlink by an exporter without root."""

import json
import subprocess
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from tests.lab.service import Service
from tests.logs.parse.samples import echo, lines, nccl
from tests.support.exporter import append, following
from tests.support.netlink import POD_UID, pod, slurm
from tests.support.paths import ROOT
from tests.support.tools import run, tool
from tests.support.waiting import wait_for

CGROUPS = Path("/sys/fs/cgroup")
ERRORS = "mlx_cqe_errors_total"
JOBS, STUCK = "mlx_job_info", "mlx_queue_pairs_in_error"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    program = tmp_path_factory.mktemp("built") / "holder"
    run(tool("gcc"), "-o", program, Path(__file__).with_name("holder.c"), "-libverbs")
    return program


@pytest.fixture
def hold(program):
    """`hold(cgroup)` starts a process there, which has both devices open when this returns."""
    run("mount", "-t", "cgroup2", "none", CGROUPS)
    with ExitStack() as stack:
        stack.callback(run, "umount", CGROUPS)

        def hold(cgroup, *launcher):
            (folder := CGROUPS / cgroup.removeprefix("0::/")).mkdir(parents=True)
            enter = "sh", "-c", f'echo $$ >{folder}/cgroup.procs && exec "$0"', program
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            process = stack.enter_context(subprocess.Popen([*launcher, *enter], **pipes))
            assert process.stdout.readline() == b"ready\n"
            return process

        yield hold


def test_jobs_are_named_even_once_killed_and_a_queue_pair_in_err_is_seen(
    tmp_path, log, hold, start_server
):
    (tmp_path / "pods" / f"research_train-0_{POD_UID}").mkdir(parents=True)
    config = following(log) | {
        "jobs": {"interval": "1s", "pod_directory": str(tmp_path / "pods")},
        "queue_pairs": {"enabled": True},
    }
    batch, in_pod = hold(slurm(7002)), hold(pod())
    as_step_daemon = "bash", "-c", """exec -a 'slurmstepd: [7003.0]' sh -c '"$@"; :' sh "$@" """, ""
    hold(slurm("s8FA2C0D9RT400"), *as_step_daemon)
    hold(slurm(7004), "env", "ONLY_RXE0=1")
    exporter = start_server(Service, config, sysfs="/sys")
    named = {
        (device, *job): 1
        for device in ("rxe0", "rxe1")
        for job in [("7002", None, None), ("7003", None, None), (None, "research", "train-0")]
    } | {("rxe0", "7004", None, None): 1}

    scrape = exporter.wait_for_total(JOBS, 7)
    assert scrape.sum_by(JOBS, "device", "hpc_job", "namespace", "pod") == named
    assert scrape.names.isdisjoint({"mlx_job_lookup_problem", "mlx_queue_pair_listings_total"})

    batch.stdin.write(b"\n")
    scrape = exporter.wait_for_total(STUCK, 1)
    assert scrape.sum_by(STUCK, "device", "hpc_job") == {("rxe0", "7002"): 1}

    own = f"node:{batch.pid}:{batch.pid} [0] NCCL{nccl(hca='rxe0').partition(' NCCL')[2]}"
    batch.kill()
    in_pod.kill()
    append(log, lines(own))
    exporter.wait_for_total(ERRORS, 1)
    (error,) = json.loads(exporter.get("/api/v1/errors").text)["errors"]
    assert (error["hpc_job"], error["job_basis"]) == ("7002", "process")
    scrape = wait_for(
        lambda: len((s := exporter.scrape()).samples("mlx_job_end_timestamp_seconds")) == 4 and s
    )
    assert scrape.sum_by(JOBS, "device", "hpc_job", "namespace", "pod") == named


def test_a_pods_error_counts_once_with_the_charts_defaults_and_with_a_jobs_source(
    hold, start_server
):
    def fail(status):
        prefix = f"{datetime.fromtimestamp(time.time(), UTC):%Y-%m-%dT%H:%M:%S.%f}Z stderr F "
        append(folder / "0.log", lines(echo(status=status), prefix=prefix))

    chart = yaml.safe_load((ROOT / "deploy/helm/mlx-exporter/files/config.yml").read_text())
    Path("/var/log/pods").mkdir()
    exporter = start_server(Service, chart, sysfs="/sys")
    uid = POD_UID.replace("0", "e")  # The other test's cgroups remain.
    (folder := Path(f"/var/log/pods/research_train-0_{uid}/main")).mkdir(parents=True)
    hold(pod(uid))
    fail(12)
    exporter.wait_for_total(ERRORS, 1, source="pods")

    exporter.config["logs"] = [{"name": "jobs", "type": "jobs", "poll_interval": "1s"}]
    exporter.config["jobs"] = {"interval": "1s"}
    exporter.reload()
    fail(10)
    exporter.wait_for_total(ERRORS, 1, source="jobs", status="rem_access_err")

    errors = json.loads(exporter.get("/api/v1/errors").text)["errors"]
    assert sorted((own["source"], own["pod"]) for own in errors if own["source"] != "kernel") == [
        ("jobs", "train-0"),
        ("pods", "train-0"),
    ]
