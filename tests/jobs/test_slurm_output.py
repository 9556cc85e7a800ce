"""The `jobs` source under Slurm."""

import asyncio
import os
import random
import shutil
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from functools import partial

import psutil
import pytest
from msgspec.structs import replace

from mlx_exporter.host.device_index import read_device_index
from mlx_exporter.jobs import slurm
from mlx_exporter.jobs.output import following, output, runs, source
from mlx_exporter.jobs.usage import Job
from mlx_exporter.store.state import ErrorLabels
from tests.host.trees import add_card
from tests.jobs.cluster import V2, end_job, start_step
from tests.logs.parse.samples import echo, lines, nccl, perftest
from tests.support.exporter import append
from tests.support.tools import unavailable
from tests.support.waiting import wait_for

ERROR = lines(nccl(host="n1"))


def stamp(ago):
    return datetime.fromtimestamp(time.time() - ago).isoformat(timespec="seconds")


@pytest.fixture
def run_job(node, controller, log):
    def run_job(job, text="", out=log, **keys):
        controller.know(job, out, **keys)
        start_step(node.sysfs, job)
        append(out, text) if text else None

    return run_job


def test_only_the_batch_host_asks_and_reads_and_each_error_has_its_host(
    start_node, controller, log
):
    nodes = [start_node(f"n{number}") for number in (1, 2, 3, 4)]
    controller.know(7, log)
    start_step(nodes[0].sysfs, 7)
    for node in nodes:
        start_step(node.sysfs, 7, step=0)
    named = [nccl(host=host, port=n) for n, host in enumerate(["n1", "N3.example", "n3", "n4"])]

    append(log, lines(named, echo(status=12, port=9)))

    assert [node.by_host() for node in nodes] == [{"n1": 2, "n3": 2, "n4": 1}, {}, {}, {}]
    assert controller.calls == ["show job 7"]
    assert [node.jobs.read_bytes for node in nodes] == [log.stat().st_size, 0, 0, 0]
    assert nodes[0].named_jobs() == ["job 7"] * 5
    assert not any(node.dropped() or node.jobs.problems or node.jobs.blind_spots for node in nodes)


@pytest.mark.parametrize(
    ("nodes", "named", "host"),
    [
        ("n[1-4]", "n9", "n1"),  # A job cannot accuse a host that it does not have.
        ("n[1-4]", "5f3a9c01d2e4", "n1"),
        ("n1", "n2", "n1"),
        ("queue-[1-4]", "n2", "n2"),  # Slurm's names are not the hosts'.
        ("queue-1", "5f3a9c01d2e4", "n1"),
    ],
)
def test_a_name_from_outside_the_job(node, run_job, folder, nodes, named, host):
    run_job(7, lines(nccl(host=named)), out=folder / "slurm-7.out", nodes=nodes)
    assert node.by_host() == {host: 1}


@pytest.mark.parametrize(("nodes", "device"), [("n1", "mlx5_0"), ("n[1-2]", "unknown")])
def test_the_only_device_is_not_blamed_for_what_another_node_may_have_logged(
    node, run_job, nodes, device
):
    add_card(node.sysfs, 0)
    node.host.device_index = read_device_index(node.sysfs)
    run_job(7, lines(perftest()), nodes=nodes)
    assert node.counts() == {device: 1}


@pytest.mark.parametrize(
    "layout",
    [
        V2,
        "system.slice/n1_slurmstepd.scope/job_{}",
        "hpc.slice/slurmstepd.scope/job_{}",
        "freezer/slurm/uid_1000/job_{}",
        "cpuset/slurm_n1/uid_1000/job_{}",
    ],
)
def test_a_job_that_comes_and_goes_between_two_looks(node, controller, log, layout):
    start_step(node.sysfs, 6, step=0, layout=layout)
    node.look()
    controller.know(7, log, state="FAILED Reason=NonZeroExitCode")
    controller.know(8, log.with_name("other"), batch_host="n2")
    for job, out in (7, log), (8, log.with_name("other")):
        start_step(node.sysfs, job, layout=layout)
        append(out, ERROR)
        end_job(node.sysfs, job, layout)

    assert (node.by_host(), node.named_jobs()) == ({"n1": 1}, ["job 7"])


@pytest.fixture
def while_running(node, monkeypatch):
    """Calls a function while the source runs. Neither a poll nor the end of a pause comes."""
    monkeypatch.setattr(source, "_PAUSE_SECONDS", 3600)
    monkeypatch.setattr(node.jobs, "_config", replace(node.jobs._config, poll_interval=3600))

    async def watch(function):
        running = asyncio.create_task(node.jobs.run())
        try:
            await asyncio.to_thread(function)
        finally:
            running.cancel()
            await asyncio.wait([running])
            node.jobs._tasks = None  # The test steps the followers from here on.

    return lambda function: node.run(watch(function))


@pytest.mark.parametrize("is_requeued", [False, True])
def test_a_job_that_dies_at_once_on_a_host_whose_jobs_keep_changing(
    node, controller, log, monkeypatch, while_running, is_requeued
):
    """The user's folder goes too. Slurm gives no batch host or start for a job that is pending."""
    layout = "freezer/slurm/uid_1000/job_{}"
    monkeypatch.setattr(source, "_SAVED_LOOKS", 0)
    controller.know(6, "/dev/null")
    controller.know(7, log, **{"state": "PENDING", "restarts": 1} if is_requeued else {})
    users_folder = start_step(node.sysfs, 6, layout=layout).parent.parent

    def run_jobs():
        wait_for(lambda: controller.calls)
        shutil.rmtree(users_folder)
        wait_for(lambda: all(run.ended for run in list(node.jobs.runs.by_key.values())))
        step = start_step(node.sysfs, 7, layout=layout)
        wait_for(lambda: str(step) in node.jobs._steps._created, "the step to be noticed")
        append(log, ERROR + lines(f"error: *** JOB 7 ON n1 CANCELLED AT {stamp(-2)} ***"))
        shutil.rmtree(users_folder)

    while_running(run_jobs)
    node.clock.step(4)

    assert (node.by_host(), node.named_jobs()) == ({"n1": 1}, ["job 7"])


def test_a_quiet_host_sees_each_of_a_few_jobs_at_once(node, controller, run_job, while_running):
    def run_jobs():
        for job in 6, 7, 8:
            run_job(job, out="/dev/null")
            wait_for(lambda job=job: f"show job {job}" in controller.calls)

    while_running(run_jobs)

    assert len(controller.calls) == 3


def test_a_user_cannot_make_up_a_job(node, controller):
    start_step(node.sysfs, 7, layout="user.slice/slurmstepd.scope/job_{}")
    node.look()
    assert controller.calls == []


def test_a_cgroup_without_the_jobs_id(node, controller, kernel, log):
    controller.know(7, log)
    step = start_step(node.sysfs, "s8FA2C0D9RT400", layout="system.slice/slurmstepd.scope/{}")
    append(log, ERROR)
    assert node.by_host() == {}

    kernel.add_process(50, "", uid=0, title="slurmstepd: [7.batch]")
    (step / "slurm").mkdir()
    (step / "slurm" / "cgroup.procs").write_text("50\n")

    assert node.by_host() == {"n1": 1}


def test_without_cgroups_a_job_is_found_by_its_adapter(node, controller, kernel, log, monkeypatch):
    kernel.add_process(50, "", uid=0, title="slurmstepd: [7.batch]")
    kernel.add_process(51, "", uid=0, title="slurmstepd: [8.0]")
    kernel.add_process(52, "", uid=1000, title="slurmstepd: [8.batch]")
    controller.know(7, log)
    append(log, ERROR)
    monkeypatch.setattr(type(node.host), "jobs_on_adapters", {Job("slurm", j) for j in "78"})

    assert (node.by_host(), controller.calls) == ({"n1": 1}, ["show job 7"])
    kernel.kill(50)
    node.wait(100)
    assert node.jobs.runs.by_key == {}


def test_patterns_and_a_separate_standard_error(node, run_job, folder):
    run_job(7, out=f"{folder}/%x-%u-%N-%4j.out", err=f"{folder}/%J %%.err")
    append(folder / "train-alice-n1-0007.out", ERROR)
    append(folder / "7 %.err", lines(perftest(12)))
    assert node.by_host() == {"n1": 2}


def test_a_name_that_is_not_utf8_outlasts_a_restart(node, run_job, folder):
    run_job(7, ERROR, out=(out := folder / os.fsdecode(b"caf\xe9 [1]*.out")))
    node.counts()
    node.restart()
    append(out, lines(perftest(12)))
    assert node.by_host() == {"n1": 2}


def test_late_lines_are_read_and_then_the_job_is_forgotten(node, run_job, log):
    run_job(7, "started\n")
    node.look()
    end_job(node.sysfs, 7)
    ended = time.time()
    node.wait(20)
    append(log, ERROR.rstrip())  # It was killed before it could end the line.
    os.utime(log, (0, ended))
    node.wait(30)
    assert node.by_host() == {"n1": 1}

    node.wait(30)
    append(log, lines(perftest(12)))

    assert node.by_host() == {"n1": 1}
    assert (node.jobs.files, node.jobs.runs.by_key, node.jobs.followers) == (0, {}, {})


def test_a_file_server_whose_clock_is_ahead_loses_no_last_line(node, run_job, log):
    run_job(7, "started\n")
    node.look()
    append(log, ERROR)
    os.utime(log, (0, time.time() + 300))
    end_job(node.sysfs, 7)
    assert node.by_host() == {"n1": 1}


def test_an_output_that_the_job_moves_is_read_to_its_end(node, run_job, log):
    run_job(7, "started\n")
    node.look()
    append(log, ERROR)
    log.rename(log.with_name("done"))
    node.wait(30)
    assert (node.by_host(), node.jobs.blind_spots) == ({"n1": 1}, set())


def test_a_job_that_ends_while_the_exporter_is_down_and_slurm_forgets(
    node, run_job, controller, log
):
    run_job(7, ERROR)
    node.counts()
    node.crash()
    append(log, lines(nccl(12, host="n2")))
    end_job(node.sysfs, 7)
    (controller.folder / "7").unlink()
    node.clock.step(86400)

    node.start()

    assert (node.by_host(), controller.calls) == ({"n1": 1, "n2": 1}, ["show job 7"])


@pytest.mark.parametrize("mode", ["a", "w"])
def test_a_batch_host_that_crashed_leaves_the_requeued_run_to_its_new_host(
    node, run_job, log, monkeypatch, mode
):
    run_job(7, ERROR)
    node.counts()
    node.crash()
    end_job(node.sysfs, 7)
    node.clock.step(600)
    monkeypatch.setattr(psutil, "boot_time", lambda: node.clock.time() - 60)
    with log.open(mode) as file:
        file.write(lines(perftest(12)))
    os.utime(log, (0, node.clock.time()))

    node.start()

    assert node.counts("status") == {"rem_access_err": 1}


@pytest.mark.parametrize("has_rebooted", [True, False])
def test_a_run_that_replaced_the_output_and_ended_meanwhile_is_left_to_its_own_host(
    node, run_job, log, monkeypatch, has_rebooted
):
    run_job(7, ERROR)
    node.counts()
    node.crash()
    end_job(node.sysfs, 7)
    log.write_text(lines(perftest(12)))
    node.clock.step(86400)
    if has_rebooted:
        monkeypatch.setattr(psutil, "boot_time", lambda: node.clock.time() - 60)

    node.start()

    assert node.counts("status") == {"rem_access_err": 1}


def test_the_last_lines_before_a_reboot_are_read_however_late_the_exporter_starts(
    node, run_job, log, monkeypatch
):
    run_job(7, "started\n")
    node.counts()
    node.crash()
    append(log, ERROR)
    end_job(node.sysfs, 7)
    node.clock.step(86400)
    monkeypatch.setattr(psutil, "boot_time", lambda: node.clock.time() - 7200)

    node.start()

    assert node.by_host() == {"n1": 1}


def test_a_job_that_truncates_its_file_and_dies_before_the_next_look(node, run_job, log):
    run_job(7, "started\n")
    node.look()
    log.write_text(ERROR)
    end_job(node.sysfs, 7)
    assert node.by_host() == {"n1": 1}


def test_only_the_first_component_of_a_heterogeneous_job_has_an_output(start_node, controller, log):
    """Each component has a job's cgroup and a batch host, but only the first has a batch step."""
    nodes = [start_node("n1"), start_node("n2")]
    for job, node in zip((7, 8), nodes, strict=True):
        start_step(node.sysfs, 6, step=0)
        node.look()
        controller.know(job, log, leader=7, nodes=f"n{job - 6}", batch_host=f"n{job - 6}")
        start_step(node.sysfs, job, step="batch" if job == 7 else 0)
        end_job(node.sysfs, job)
    append(log, lines(perftest()))

    assert [node.by_host() for node in nodes] == [{"n1": 1}, {}]


def test_a_job_whose_id_has_come_round_again(node, run_job, folder):
    for text in lines(perftest(12)), lines(perftest(13)):
        (out := folder / "slurm-7.out").write_text(text)
        run_job(7, out=out)
        node.look()
        end_job(node.sysfs, 7)
        node.wait(100)
    assert node.counts("status") == {"retry_exc_err": 1, "rnr_retry_exc_err": 1}


def test_an_error_that_is_held_through_a_restart_keeps_its_host(node, run_job, log):
    run_job(7, lines(nccl(host="n3")))
    node.look()
    node.stop()
    log.unlink()
    node.start()
    assert (node.by_host(), node.named_jobs()) == ({"n3": 1}, ["job 7"])


@pytest.mark.parametrize("pause", [1, 600])
@pytest.mark.parametrize("mode", ["a", "w"])
def test_the_next_job_prints_the_same_into_the_same_file(node, run_job, log, mode, pause):
    run_job(7, ERROR)
    node.look()
    end_job(node.sysfs, 7)
    node.wait(pause)
    node.counts()
    node.restart()

    run_job(8)
    with log.open(mode) as file:
        file.write(ERROR)
    os.utime(log, (0, time.time() + 1))

    assert (node.by_host(), node.named_jobs()) == ({"n1": 2}, ["job 7", "job 8"])
    assert node.dropped() == {}


@pytest.mark.parametrize("sign", ["untouched", "cancelled", "dated"])
def test_what_an_earlier_run_on_another_batch_host_wrote_is_not_counted(node, run_job, log, sign):
    cancelled = (
        f"slurmstepd: error: *** JOB 7 ON n2 CANCELLED AT {stamp(200)} DUE TO PREEMPTION ***"
    )
    earlier = {"untouched": ERROR, "cancelled": ERROR + lines(cancelled)}
    append(log, earlier.get(sign) or f"[{stamp(7 * 86400)}] {ERROR}")
    if sign == "untouched":
        os.utime(log, (0, time.time() - 200))
    run_job(7)
    assert node.by_host() == {}

    append(log, lines(perftest(12)))
    assert node.counts("status") == {"retry_exc_err": 1}


def test_a_requeue_is_found_however_much_follows_it(node, run_job, log, monkeypatch):
    monkeypatch.setattr(output, "_SEARCHED_BYTES", 300)
    cancelled = f"error: *** JOB 7 ON n2 CANCELLED AT {stamp(200)} DUE TO JOB REQUEUE ***"
    earlier = ERROR + lines(cancelled)
    for more in range(0, 300, 50):  # So that the line lies across the end of a block too.
        text = earlier + lines("." * (1000 + more), perftest(12))
        run_job(7 + more, text, out=log.with_name(f"{more}.out"), restarts=1)
    node.stop()  # So that their first moments tell nothing.
    node.start()
    assert node.counts("status") == {"retry_exc_err": 6}


@pytest.fixture
def rerun(run_job):
    return partial(run_job, restarts=1)


def test_runs_that_crash_and_append_on_one_batch_host_after_another(
    start_node, controller, log, folder
):
    nodes = [start_node("n1"), start_node("n2")]
    for number, node in enumerate(nodes * 2):
        controller.know(7, log, restarts=number, ago=-600 * number)
        start_step(node.sysfs, 7)
        append(log, "starting\n")
        os.utime(log, (0, node.clock.time()))
        node.look()
        append(log, lines(echo(port=number)))
        os.utime(log, (0, node.clock.time()))
        node.wait(20)
        end_job(node.sysfs, 7)
        for own in nodes:
            own.wait(580 if own is node else 600)

    assert [node.by_host() for node in nodes] == [{"n1": 2}, {"n2": 2}]


def test_a_run_that_goes_on_did_not_write_the_errors_that_its_file_began_with(node, rerun, log):
    append(log, ERROR)
    rerun(7, "starting\n")
    assert node.counts() == {}
    append(log, lines(perftest(12)))
    node.wait(15)
    assert node.counts("status") == {"retry_exc_err": 1}


@pytest.mark.parametrize("zone", [None, UTC])
@pytest.mark.parametrize(("hours", "is_its_own"), [(0, True), (-1, False), (1, False)])
def test_a_dated_line_shows_where_a_requeued_run_has_begun(
    node, rerun, log, zone, hours, is_its_own
):
    """A line that is whole hours off may be an earlier run's, whatever zone could explain it."""
    dated = f"{datetime.fromtimestamp(time.time() + hours * 3600, zone):%F %T%z} starting"
    append(log, ERROR)
    rerun(7, lines(dated, perftest(12)))
    node.wait(15)
    assert node.counts("status") == ({"retry_exc_err": 1} if is_its_own else {})


def test_an_earlier_runs_line_that_reads_as_now_begins_nothing(node, rerun, log):
    """That run logged in a zone further east, and went on."""
    append(log, f"{stamp(0)} step 1\n{ERROR}{stamp(-1800)} step 2\n")
    rerun(7, "starting\n")
    node.wait(15)
    assert node.counts() == {}


@pytest.mark.parametrize(
    ("job", "restarts", "mode", "counted"),
    [(7, 1, "a", 2), (7, 3, "w", 2), (7, 3, "a", 1), (8, 1, "a", 1)],
)
def test_a_requeued_run_keeps_its_first_error_where_no_other_host_can_have_written_it(
    node, run_job, log, job, restarts, mode, counted
):
    run_job(7, ERROR)
    node.look()
    end_job(node.sysfs, 7)
    node.wait(200)
    node.counts()
    node.restart()
    node.look()

    run_job(job, restarts=restarts, ago=-200)
    with log.open(mode) as file:
        file.write(lines(perftest(12)))
    os.utime(log, (0, node.clock.time()))
    node.wait(15)

    assert node.by_host() == {"n1": counted}


@pytest.mark.parametrize("how", ["dies at once", "is seen late", "began unseen", "truncates"])
def test_a_run_in_an_older_file_keeps_the_errors_that_may_be_its_own(node, rerun, log, how):
    if how == "began unseen":
        node.stop()
    rerun(7, "an earlier run\n" if how == "truncates" else ERROR)
    if how == "began unseen":
        node.start()
    elif how == "is seen late":
        node.run(node.jobs.look_at_steps())
        node.clock.step(60)
    node.look()
    if how == "dies at once":
        end_job(node.sysfs, 7)
    elif how == "truncates":
        log.write_text(ERROR)
    node.wait(15)
    assert node.by_host() == {"n1": 1}


def test_a_job_that_reuses_a_name_and_outlives_its_first_error(node, run_job, folder):
    run_job(7, ERROR)
    os.utime(folder, (0, time.time() - 600))
    node.wait(15)
    assert node.by_host() == {"n1": 1}


def test_a_run_that_follows_this_hosts_last_one_is_read_from_where_that_ended(node, run_job, rerun):
    run_job(6, ERROR)
    node.look()
    end_job(node.sysfs, 6)
    node.look()
    rerun(7, lines(perftest(12)))
    node.wait(15)
    assert node.by_host() == {"n1": 2}


def test_at_a_first_start_a_job_that_has_long_hung_is_read_and_its_error_stays_old(
    node, run_job, log
):
    node.stop()
    (node.state_dir / "state.db").unlink()
    run_job(7, ERROR, ago=86400)
    os.utime(log, (0, hung_at := int(time.time()) - 7200))

    node.start()

    assert node.by_host() == {"n1": 1}
    assert [series.last for series in node.published(ErrorLabels).values()] == [hung_at]


def test_a_job_that_began_while_the_exporter_was_down_is_read(node, run_job):
    node.stop()
    run_job(7, ERROR)
    node.clock.step(86400)
    node.start()
    assert node.by_host() == {"n1": 1}


def test_a_runs_own_cancellation_hides_nothing(node, run_job):
    cancelled = f"slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT {stamp(1)} ***"
    run_job(7, ERROR + lines(cancelled), ago=50)
    assert node.by_host() == {"n1": 1}


def test_tasks_of_an_array_that_share_a_file(start_node, controller, folder):
    nodes, out = [start_node(f"n{number}") for number in (1, 2, 3)], folder / "slurm-70.out"
    for index, node in enumerate(nodes, 1):
        job = 70 + index % 3  # The last has the array's own id.
        controller.know(job, out, task=f"70_{index}", nodes=f"n{index}")
        start_step(node.sysfs, job)

    append(out, lines([nccl(host=f"n{n}", port=n) for n in (1, 2, 3)], perftest(12)))

    assert [node.by_host() for node in nodes] == [{"n1": 1}, {"n2": 1}, {"n3": 1}]
    assert nodes[0].dropped() == {"no_host": 1}


@pytest.mark.parametrize(("name", "task"), [("train.log", ""), ("llama-1-70.out", "70_{}")])
def test_jobs_on_two_hosts_that_write_one_file(start_node, controller, folder, name, task):
    nodes = [start_node(f"n{number}") for number in (1, 2)]
    for number, node in enumerate(nodes, 1):
        controller.know(70 + number, folder / name, task=task.format(number), nodes=f"n{number}")
        start_step(node.sysfs, 70 + number)
    append(folder / name, lines(nccl(host="n1"), nccl(host="n2", port=2)))

    assert [node.by_host() for node in nodes] == [{"n1": 1}, {"n2": 1}]
    assert [node.named_jobs() for node in nodes] == [["job 71"], ["job 72"]]


@pytest.mark.parametrize(("mode", "seconds"), [("w", 2), ("a", 20)])
def test_what_the_next_job_writes_from_another_host_is_left_alone(
    node, run_job, log, mode, seconds
):
    run_job(7, "started\n")
    node.look()
    end_job(node.sysfs, 7)
    node.look()
    with log.open(mode) as file:
        file.write(lines(perftest()))
    node.clock.step(seconds)
    os.utime(log, (0, node.clock.time()))
    assert node.by_host() == {}


def test_a_link_that_leads_elsewhere_for_the_next_job(node, run_job, folder):
    for job in 7, 8:
        (folder / f"run{job}").mkdir()
        (folder / "latest").unlink(missing_ok=True)
        (folder / "latest").symlink_to(f"run{job}")
        run_job(job, ERROR, out=folder / "latest/train.log")
        node.counts()
        end_job(node.sysfs, job)
    assert (node.named_jobs(), node.jobs.files) == (["job 7", "job 8"], 1)


def test_a_rerun_that_is_polled_before_it_is_known(node, run_job, log):
    run_job(7, ERROR)
    node.look()
    end_job(node.sysfs, 7)
    node.look()
    log.write_text(ERROR)
    os.utime(log, (0, time.time() + 1))
    node.look()
    run_job(8, ago=60)
    assert node.by_host() == {"n1": 2}


def test_a_shared_source_that_comes_to_a_new_file_first(start_node, controller, log):
    node = start_node("n1", {"paths": [log], "scope": "shared"})
    controller.know(7, log)
    start_step(node.sysfs, 7)
    node.look()
    append(log, lines(nccl(host="5f3a9c01d2e4"), perftest(12)))
    node.run(node.source.rescan())
    node.run(node.source.read_some())
    node.release()
    assert node.by_host() == {"n1": 2}


def test_a_task_with_a_file_of_its_own(node, run_job, folder):
    run_job(71, lines(perftest()), out=folder / "slurm-70_003.out", task="70_3", nodes="n1")
    assert (node.by_host(), node.named_jobs()) == ({"n1": 1}, ["job 71"])


@pytest.mark.parametrize("is_linked", [True, False])
def test_a_shared_source_beside_it_doubles_nothing(start_node, controller, folder, log, is_linked):
    """The links are those that a Prolog makes, some seconds into the job."""
    names = "n1", "n2", "n3"
    globs = {name: folder / name / "*" if is_linked else folder / "*.log" for name in names}
    nodes = [start_node(name, {"paths": [globs[name]], "scope": "shared"}) for name in names]
    controller.know(7, log)
    start_step(nodes[0].sysfs, 7)
    append(log, lines([nccl(host=name, port=n) for n, name in enumerate(names)], perftest(12)))
    if is_linked:
        nodes[0].wait(10)
        for name in names:
            (folder / name).mkdir()
            (folder / name / "slurm-7.out").symlink_to(log)
    for node in nodes:
        node.wait(40)

    assert [node.by_host() for node in nodes] == [{"n1": 2}, {"n2": 1}, {"n3": 1}]


@pytest.mark.parametrize("is_reload", [True, False])
def test_a_source_that_is_renamed_carries_on(node, run_job, controller, log, is_reload):
    def rename(name):
        node.jobs_name = name
        if is_reload:
            node.reload()
        else:
            node.stop()
            node.start()

    run_job(7, lines(nccl(12, host="n1")))
    node.counts()
    rename("slurm")
    append(log, lines(echo(status=12), nccl(13, host="n2")))  # PyTorch repeats the first error.
    node.look()
    rename("third")
    assert node.counts("source") == {"jobs": 1, "third": 1}

    node.restart()
    rename("jobs")
    append(log, lines(perftest(4)))
    node.counts()
    node.restart()

    assert node.counts("source") == {"jobs": 2, "third": 1}
    assert (node.by_host(), controller.calls) == ({"n1": 2, "n2": 1}, ["show job 7"])


def test_only_regular_files_of_the_jobs_user_are_read(node, run_job, folder, caplog):
    if os.geteuid():
        unavailable("it takes root to own another user's files")
    (secret := folder / "secret").write_text(ERROR)
    (folder / "link").symlink_to(secret)
    os.lchown(folder / "link", 1000, 1000)
    os.mkfifo(folder / "fifo")
    (own := folder / "own").touch()
    for path in own, folder / "fifo":
        os.chown(path, 1000, 1000)
    for job, out in enumerate([secret, folder / "link", folder / "fifo", "/dev/zero", own], 1):
        run_job(job, out=out, uid=1000)
    node.look()
    own.unlink()
    own.symlink_to(secret)

    assert (node.by_host(), node.jobs.read_bytes) == ({}, 0)
    assert node.jobs.blind_spots == {"output_not_owned"}
    assert caplog.text.count("does not belong to the job's user") == 1


@pytest.mark.parametrize("problem", ["no_scontrol", "job_hidden", "output_missing"])
def test_it_says_once_what_it_cannot_read_with_the_cure(
    node, controller, log, caplog, monkeypatch, problem
):
    if problem == "no_scontrol":
        monkeypatch.setenv("PATH", str(log.parent))
    for job in 7, 8:
        start_step(node.sysfs, job)
        if problem == "output_missing":
            controller.know(job, log)
    node.wait(30)

    assert (node.jobs.blind_spots, node.jobs.problems) == ({problem}, set())
    assert caplog.text.count("epilog-postmortem") == 1
    assert len(controller.calls) <= 2

    for job in 7, 8:
        end_job(node.sysfs, job)
    node.wait(100)
    node.wait(86400)
    assert node.jobs.blind_spots == set()


@pytest.mark.parametrize("goes_on", [lambda node: node.wait(3601), lambda node: node.restart()])
def test_a_cure_reaches_a_job_that_is_still_running(node, controller, log, goes_on):
    start_step(node.sysfs, 7)
    append(log, ERROR)
    node.look()
    controller.know(7, log)
    node.wait(3000)
    assert (node.by_host(), len(controller.calls)) == ({}, 1)

    goes_on(node)
    node.wait(7200)

    assert (node.by_host(), len(controller.calls)) == ({"n1": 1}, 2)


@pytest.mark.parametrize("between", [lambda _: None, lambda n: n.wait(60), lambda n: n.restart()])
def test_pytorchs_echo_in_stderr_is_the_error_in_stdout(node, run_job, folder, between):
    for job in range(1, 9):
        out, err = folder / f"{job}.out", folder / f"{job}.err"
        append(err, "starting\n")
        run_job(job, "starting\n", out=out, err=err)
        node.look()
        append(out, lines(nccl(host="n3")))
        between(node)
        append(err, lines(echo(), echo(port=9)))

    assert node.by_host() == {"n3": 8, "n1": 8}


@pytest.mark.parametrize("err", ["7.out", "7.err"])
def test_an_echo_that_is_read_first_is_not_the_batch_hosts(node, run_job, folder, err):
    out, err = folder / "7.out", folder / err
    append(err, lines(echo(port=1), echo(port=2), echo(port=3)))
    run_job(7, "starting\n", out=out, err=err)
    node.look()

    append(out, lines(nccl(host="n3", port=2), nccl(host="n4", port=1)))

    assert node.by_host() == {"n4": 1, "n3": 1, "n1": 1}


def test_a_controller_that_denies_access_is_not_taken_for_silent(node, run_job, controller):
    controller.answer_with("echo 'slurm_load_jobs error: Access/permission denied' >&2; exit 1")
    run_job(7, ERROR)
    node.wait(30)
    assert (node.jobs.blind_spots, node.jobs.runs.waiting) == ({"job_hidden"}, [])


def test_output_that_is_thrown_away_or_that_slurm_cannot_create_is_no_problem(node, run_job):
    run_job(7, out="/dev/null")
    node.look()
    run_job(8, out="/no/such/folder/job.out")
    end_job(node.sysfs, 8)
    node.wait(30)
    assert node.jobs.blind_spots == set()


def test_a_host_with_no_scheduler_raises_nothing(node, controller, caplog):
    node.wait(86400)
    assert (node.jobs.is_up, node.jobs.problems, node.jobs.blind_spots) == (True, set(), set())
    assert (controller.calls, caplog.text) == ([], "")


def test_a_controller_in_trouble_is_asked_ever_more_rarely(node, run_job, controller):
    controller.answer_with("echo 'Unable to contact slurm controller' >&2; exit 1")
    for job in 7, 8:
        run_job(job, lines(nccl(host="n1", port=job)))
    node.run(node.jobs.look_at_steps())

    pauses = [node.run(node.jobs.ask_next()) for _ in range(7)]
    controller.answer_with(controller.script)
    node.spool.mkdir()  # The Epilog needs the controller too.
    node.run(node.jobs.look_at_spool())

    assert node.jobs.blind_spots == {"no_controller"}
    assert pauses == [4, 8, 16, 32, 64, 120, 120]
    assert [node.run(node.jobs.ask_next()) for _ in range(3)] == [0.5, 0.5, None]
    assert (node.by_host(), node.jobs.blind_spots) == ({"n1": 2}, set())


def test_a_hung_mount_and_a_hung_controller_hold_up_nothing_else(
    start_node, controller, folder, monkeypatch
):
    mount_returns, real_stat = threading.Event(), os.stat

    def stat(path, **options):
        if str(path).startswith("/hung/"):
            mount_returns.wait()
        return real_stat(path, **options)

    monkeypatch.setattr(following.os, "stat", stat)
    monkeypatch.setattr(source, "_mount_of", lambda path: path.split("/")[1])
    monkeypatch.setattr(runs, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(slurm, "_SECONDS", 600)
    node = start_node("n1")
    controller.know(6, "/hung/job.out")
    controller.know(7, out := folder / "job.out")
    controller.answer_with(f"({controller.script}) || exec sleep 600")
    for job in 6, 7, 8:
        start_step(node.sysfs, job)
    append(out, "started\n")

    async def watch():
        running = asyncio.create_task(node.jobs.run())
        await asyncio.to_thread(
            wait_for, lambda: node.jobs.read_bytes and len(controller.calls) == 3
        )
        append(out, ERROR)
        end_job(node.sysfs, 7)
        await asyncio.to_thread(wait_for, lambda: node.jobs.read_bytes == out.stat().st_size)
        running.cancel()
        await asyncio.wait([running])

    try:
        node.run(watch())
        monkeypatch.setattr(source, "STALLED_SECONDS", 0)
        assert node.jobs.problems == {"stalled"}
    finally:
        mount_returns.set()


def test_a_mount_is_told_by_name():
    assert [source._mount_of(path) for path in ("/proc/1/x", "/process")] == ["/proc", "/"]


def test_the_total_is_exact_through_crashes_and_nothing_piles_up(
    start_node, controller, folder, monkeypatch
):
    monkeypatch.setattr(following, "_MOST_FINISHED", 5)
    rng, names = random.Random(1), ["n1", "n2", "n3"]
    nodes, running, written = {name: start_node(name) for name in names}, {}, Counter()
    for step in range(1, 150):
        node = nodes[name := rng.choice(names)]
        action = rng.choice(["start", "write", "write", "end", "crash", "look"])
        if action == "start":
            controller.know(step, folder / f"{step}.out", batch_host=name)
            start_step(node.sysfs, step)
            running[step] = name
            node.counts()
        elif action == "write" and running:
            job, is_named = rng.choice(list(running)), rng.random() < 0.7
            text = nccl(host=name, port=step) if is_named else echo(port=step)
            append(folder / f"{job}.out", lines(text))
            written[name if is_named else running[job]] += 1
        elif action == "end" and running:
            job = rng.choice(list(running))
            end_job(nodes[running.pop(job)].sysfs, job)
        elif action == "crash":
            node.look()
            node.restart()
        else:
            node.wait(rng.choice([1, 40]))
    for job, name in running.items():
        end_job(nodes[name].sysfs, job)
    for node in nodes.values():
        node.wait(100)

    assert sum((node.by_host() for node in nodes.values()), Counter()) == written
    for node in nodes.values():
        node.stop()
        node.start()
        assert len(node.jobs.positions()) <= 5 + 2
        assert len(node.jobs._steps._watches) <= 3
