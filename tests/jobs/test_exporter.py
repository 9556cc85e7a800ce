"""Jobs in a running exporter's metrics, history, page and findings."""

import json

from tests.health.machine import Machine
from tests.logs.parse.samples import lines, nccl
from tests.logs.sources.logs import ERRORS
from tests.support.exporter import MLX_EXPORTER, append, following
from tests.support.netlink import POD_UID, Kernel, pod, slurm
from tests.support.surveys import link, save
from tests.support.tools import run_forked
from tests.support.waiting import wait_for

JOBS = "mlx_job_info"
ONLY_WHEN_ASKED = {"interval": "1h"}


def errors(exporter):
    listed = json.loads(exporter.get("/api/v1/errors").text)["errors"]
    return {(e["device"], e["hpc_job"], e["namespace"], e["pod"], e["jobs"]) for e in listed}


def test_an_error_gets_its_job_and_keeps_it_unless_names_are_switched_off(
    tmp_path, sysfs, pods, log, start_exporter
):
    kernel = Kernel(tmp_path / "kernel", ["mlx5_0", "mlx5_1"])
    config = following(log, pods / "*/*/*.log") | {"jobs": ONLY_WHEN_ASKED}
    exporter = start_exporter(config, sysfs=sysfs, program=kernel.program)
    # No poll is due, so only the error can make the exporter poll.
    kernel.start(100, slurm(7002), "mlx5_0", "mlx5_1")
    kernel.start(200, slurm(7003), "mlx5_1")
    append(log, lines(nccl(hca="mlx5_0")))
    exporter.wait_for_total(JOBS, 3)
    exporter.wait_for_total(ERRORS, 1)
    append(log, lines(nccl(hca="mlx5_1")))
    append(pods / f"research_train-0_{POD_UID}/main/0.log", lines(nccl(hca="mlx5_1")))
    exporter.wait_for_total(ERRORS, 3)
    expected = {
        ("mlx5_0", "7002", None, None, "job 7002"),
        ("mlx5_1", None, None, None, "exposed: job 7002, job 7003"),
        ("mlx5_1", None, "research", "train-0", "pod research/train-0"),
    }

    assert errors(exporter) == expected
    assert "exposed: job 7002, job 7003" in exporter.get("/").text
    kernel.kill(100)
    exporter.kill()
    assert errors(exporter.start()) == expected

    exporter.config["jobs"] = {"enabled": False}
    exporter.reload()
    served = [exporter.get(path).text for path in ("/metrics", "/", "/api/v1/faults")]
    assert [
        text for text in served if "job 700" in text or '"700' in text or "train-" in text
    ] == []


def test_a_dead_port_is_reported_with_its_switch_port_cable_and_job(tmp_path, pods, start_exporter):
    host, kernel = Machine(tmp_path), Kernel(tmp_path / "kernel", ["mlx5_0", "mlx5_1"])
    kernel.start(100, slurm(7002), "mlx5_0")
    kernel.start(200, pod(), "mlx5_1")
    config = save(tmp_path / "survey.json", link(0), link(1, switch_port=18, serial="SN124"))
    config["jobs"] = {"interval": "100ms", "pod_directory": str(pods)}
    exporter = start_exporter(config, sysfs=host.sysfs, program=kernel.program)
    scrape = exporter.wait_for_total(JOBS, 2)
    assert [sample.labels for sample in scrape.samples(JOBS)] == [
        {"device": "mlx5_0", "manager": "slurm", "hpc_job": "7002"},
        {"device": "mlx5_1", "manager": "kubernetes", "namespace": "research", "pod": "train-0"},
    ]

    host.drop(0)
    kernel.kill(100)
    wait_for(lambda: exporter.scrape().samples("mlx_job_end_timestamp_seconds"), "the job's end")

    def doctor(*flags):
        return " ".join(
            run_forked(MLX_EXPORTER, "doctor", "--url", exporter.url, *flags).stdout.split()
        )

    expected = "leaf12 port 17, cable SN123, job 7002 (gone for "
    # A request can share the reading of the last scrape, which may be from before the job's end.
    wait_for(lambda: expected in doctor() and expected in exporter.get("/").text, "the job's name")
    assert "(leaf12 port 17)" in doctor("--format=line")
    assert "leaf12 port 18, cable SN124" in exporter.get("/").text
    assert exporter.scrape().total(JOBS) == 2


def test_past_the_cap_running_jobs_are_kept_and_that_is_reported(tmp_path, sysfs, start_exporter):
    kernel = Kernel(tmp_path / "kernel", ["mlx5_0", "mlx5_1"])
    for number in range(1, 1201):
        kernel.add_process(number + 1, slurm(number))
        kernel.contexts["mlx5_0"].append([number, number + 1, None])
    kernel.save()
    exporter = start_exporter({"jobs": {"interval": "200ms"}}, sysfs=sysfs, program=kernel.program)
    exporter.wait_for_total(JOBS, 1000)

    kernel.contexts["mlx5_0"].clear()
    kernel.start(5000, slurm(9999), "mlx5_1")

    scrape = exporter.wait_for_total(JOBS, 1, hpc_job="9999")
    assert scrape.total(JOBS) == 1000
    assert scrape.sum_by("mlx_job_lookup_problem", "problem") == {"too_many_jobs": 1}
    assert "jobs.max_series" in exporter.get("/").text


def test_a_job_that_ended_just_before_a_restart_is_still_named(tmp_path, start_exporter):
    machine, kernel = Machine(tmp_path), Kernel(tmp_path / "kernel", ["mlx5_0", "mlx5_1"])
    kernel.start(100, slurm(7002), "mlx5_0")
    config = {"jobs": {"interval": "100ms"}}
    exporter = start_exporter(config, sysfs=machine.sysfs, program=kernel.program)
    exporter.wait_for_total(JOBS, 1)
    exporter.stop()
    kernel.kill(100)
    machine.grow(0, "link_downed", 3)

    exporter.start()

    (ended,) = wait_for(lambda: exporter.scrape().samples("mlx_job_end_timestamp_seconds"))
    assert ended.labels["hpc_job"] == "7002"
    (finding,) = json.loads(exporter.get("/api/v1/health").text)["findings"]
    assert finding["jobs"].startswith("job 7002 (gone")
