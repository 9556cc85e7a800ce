"""The Epilog's spool, from the real script to the counts."""

import os
import pwd
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from mlx_exporter.jobs.output import spool
from tests.jobs.cluster import end_job, start_step
from tests.logs.parse.samples import CASE_NAMES, case, echo, faults, lines, nccl, perftest
from tests.support.exporter import MLX_EXPORTER, append
from tests.support.paths import ROOT
from tests.support.tools import run, unavailable

FAILED = lines("my password is MARKER", nccl(host="n1"), nccl(12, host="n3"), perftest(13))


@pytest.fixture
def epilog(node, controller, tmp_path):
    if os.geteuid():
        unavailable("an Epilog runs as root")
    (tmp_path / "settings").write_text(f"SPOOL={node.spool}\nREPORT=no\nTIMEOUT=300\n")

    def epilog(job=7):
        env = {
            "MLX_PATH": f"{controller.folder}:{Path(MLX_EXPORTER).parent}:/usr/bin:/bin",
            "MLX_SETTINGS": tmp_path / "settings",
            "SLURM_JOB_ID": str(job),
            "SLURM_JOB_NODELIST": "n[1-4]",
            "SLURMD_NODENAME": "n1",
        }
        run(ROOT / "deploy/slurm/epilog-postmortem", env=env)
        return sorted(node.spool.iterdir())

    return epilog


def test_errors_arrive_once_where_the_exporter_is_told_nothing(node, controller, log, epilog):
    start_step(node.sysfs, 7)
    node.look()
    assert node.jobs.blind_spots == {"job_hidden"}
    append(log, FAILED)
    end_job(node.sysfs, 7)
    # scontrol no longer lists the nodes whose Epilog has ended.
    controller.know(7, log, nodes="n1", state="COMPLETING Reason=NonZeroExitCode")

    (file,) = epilog()
    node.wait(20)

    assert (node.by_host(), node.named_jobs()) == ({"n1": 2, "n3": 1}, ["job 7"] * 3)
    assert (node.jobs.blind_spots, "MARKER" in file.read_text()) == (set(), False)
    assert (file.stat().st_mode & 0o777, node.spool.stat().st_mode & 0o777) == (0o600, 0o755)
    assert not log.with_name(f"{log.name}.postmortem").exists()
    node.restart()
    node.wait(86400)
    assert node.by_host().total() == 3


@pytest.mark.parametrize("first", ["output", "spool", "file source"])
def test_errors_that_can_come_two_ways_count_once(node, controller, log, epilog, first):
    controller.know(7, log)
    start_step(node.sysfs, 7)
    append(log, FAILED)
    if first == "file source":
        node.logs = [{"paths": [log], "start_at": "beginning"}]
        node.reload()
    if first == "output":
        node.look()
    else:
        controller.answer_with("exit 1")
        node.look()
        controller.answer_with(controller.script)
    epilog()
    end_job(node.sysfs, 7)
    if first != "output":
        controller.answer_with("exit 1")
    node.wait(20)
    controller.answer_with(controller.script)
    node.wait(100)

    assert node.by_host().total() == 3


def test_runs_that_append_and_an_epilog_that_runs_twice(node, controller, log, epilog):
    for job, text in (7, FAILED), (8, "fine\n"), (9, lines(perftest(4))), (9, ""):
        controller.know(job, log)
        append(log, text)
        epilog(job)
    node.wait(20)
    assert (node.by_host().total(), node.named_jobs()) == (4, [*["job 7"] * 3, "job 9"])


def test_a_job_that_ran_while_the_exporter_was_down(node, controller, log, epilog):
    node.stop()
    controller.know(7, log)
    append(log, FAILED)
    epilog()
    node.clock.step(3600)
    node.start()
    assert node.by_host().total() == 3


def test_a_kernels_message_from_the_spool_is_not_the_kernels(node, controller, log, epilog):
    controller.know(7, log)
    append(log, "mlx5_core 0000:3b:00.0: print_health_info:1:(pid 0): synd 0x1: firmware error\n")
    assert len(epilog()) == 1
    node.wait(20)
    node.counts()
    published = node.checkpointer.published
    assert (len(published.faults), published.kernel_events) == (1, {})


def test_it_reads_as_the_jobs_user_and_only_that_users_files(controller, epilog):
    nobody = pwd.getpwnam("nobody").pw_uid
    with TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "closed").mkdir(0o700)
        paths = [folder / "closed/own", folder / "roots", folder / "own"]
        for job, path in enumerate(paths, 1):
            path.write_text(FAILED)
            os.chown(path, nobody if path.name == "own" else 0, -1)
            controller.know(job, path, uid=nobody)
        assert [len(epilog(job)) for job in (1, 2, 3)] == [0, 0, 1]


def test_a_healthy_job_leaves_nothing_and_old_files_go(node, controller, log, epilog):
    controller.know(7, log)
    append(log, "done\n")
    node.spool.mkdir()
    for name, size in ("1.aaaaaaaa.json", 10), ("2.aaaaaaaa.json", 40 << 20), ("notes", 10):
        (node.spool / name).write_bytes(bytes(size))
    os.link(node.spool / "2.aaaaaaaa.json", node.spool / "3.aaaaaaaa.json")
    for name in "1.aaaaaaaa.json", "notes":
        os.utime(node.spool / name, (0, 0))
    assert [path.name for path in epilog()] == ["3.aaaaaaaa.json", "notes"]


def test_only_roots_sound_files_are_taken(node, controller, log, epilog):
    controller.know(7, log)
    append(log, FAILED)
    (file,) = epilog()
    text = file.read_text()
    os.chown(file, 1000, 1000)
    (node.spool / "link.json").symlink_to(file)
    (node.spool / "cut.json").write_text(text[:-20])
    (node.spool / "newer.json").write_text(text.replace("retry_exc_err", "new_status"))
    node.wait(20)
    assert (node.counts(), node.dropped()) == ({}, {"spool": 2})


def test_folding_keeps_every_count(monkeypatch):
    found = [fault for name in CASE_NAMES for fault in faults(case(name))] * 2
    total = sum(fault.count for fault in found)
    kept, left_out = spool.folded(found)
    assert (sum(fault.count for fault in kept), left_out) == (total, 0)
    assert len(kept) <= len(found) / 2

    monkeypatch.setattr(spool, "_MOST_FAULTS", 10)
    kept, left_out = spool.folded(found)
    assert (len(kept), sum(fault.count for fault in kept) + left_out) == (10, total)


def test_pytorchs_echo_in_stderr_is_the_error_in_stdout(node, controller, log, epilog):
    append(log, lines(nccl(host="n3")))
    append(err := log.with_suffix(".err"), lines(echo(), echo(port=9)))
    controller.know(7, log, err=err)

    epilog()
    node.wait(20)

    assert node.by_host() == {"n3": 1, "n1": 1}
