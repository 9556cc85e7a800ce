"""The Epilog that writes a post-mortem, with a stand-in for scontrol."""

import os
import pwd
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.postmortem.logs import port_event, started, timed_out
from tests.support.exporter import MLX_EXPORTER
from tests.support.paths import ROOT
from tests.support.tools import run, unavailable

FAILED = "\n".join([*started(1, 2), port_event(2), timed_out(1, 2), ""])


class Node:
    def __init__(self, folder):
        self.folder, self.output = folder, folder / "my job; $(id).out"
        self.report = Path(f"{self.output}.postmortem")
        self.program(
            "scontrol",
            f"echo \"$@\" >>{folder}/calls\ncat <<'END'\nJobId=7\n   BatchHost=n1\n"
            f"   StdErr={self.output}\n   StdOut={self.output}\nEND",
        )

    def program(self, name, text):
        (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / name).chmod(0o755)

    def end_job(self, node="n1", user="root"):
        account = pwd.getpwnam(user)
        env = {
            "MLX_PATH": f"{self.folder}:{Path(MLX_EXPORTER).parent}:/usr/bin:/bin",
            "SLURM_JOB_ID": "7",
            "SLURM_JOB_UID": str(account.pw_uid),
            "SLURM_JOB_GID": str(account.pw_gid),
            "SLURMD_NODENAME": node,
        }
        run(ROOT / "deploy" / "slurm" / "epilog-postmortem", env=env)


@pytest.fixture
def node():
    if os.geteuid():
        unavailable("an Epilog runs as root")
    # pytest's own folders are closed to other users.
    with TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Node(Path(folder))


def test_only_the_batch_host_writes_the_report_and_nothing_is_drained(node):
    node.output.write_text(FAILED)

    node.end_job("n2")
    assert not node.report.exists()
    node.end_job("n1")

    assert node.report.read_text().startswith("Drain n2")
    assert set((node.folder / "calls").read_text().splitlines()) == {"show job 7"}


def test_a_healthy_job_gets_no_report(node):
    node.output.write_text("\n".join(started(1, 2)))

    node.end_job()

    assert not node.report.exists()


def test_it_writes_as_the_jobs_user(node):
    node.output.write_text(FAILED)
    node.program("mlx-exporter", "id -un")
    node.end_job(user="nobody")
    assert (node.report.owner(), node.report.read_text()) == ("nobody", "nobody\n")

    (precious := node.folder / "precious").write_text("root's")
    node.report.unlink()
    node.report.symlink_to(precious)
    node.end_job(user="nobody")
    assert precious.read_text() == "root's"


@pytest.mark.parametrize("broken", ["scontrol", "mlx-exporter"])
def test_it_never_fails(node, broken):
    node.output.write_text(FAILED)
    node.program(broken, "exit 1")

    node.end_job()

    assert not node.report.exists()
