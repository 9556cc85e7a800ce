"""The hook that has only a job's own nodes follow its output, with a stand-in for scontrol."""

import os
import signal
import subprocess

import pytest
import yaml

from mlx_exporter.config.attribution import Jobs
from mlx_exporter.config.host import Devices
from mlx_exporter.jobs.poller import JobPoller
from mlx_exporter.logs.sources.positions import GLOBS
from tests.logs.parse.samples import lines, nccl
from tests.support.exporter import append
from tests.support.paths import ROOT
from tests.support.waiting import wait_for, wait_until_equal

HOOK = ROOT / "deploy" / "slurm" / "follow-output"
EXAMPLE = yaml.safe_load((ROOT / "deploy" / "examples" / "slurm.yml").read_text())
(SOURCE,) = (source for source in EXAMPLE["logs"] if source["name"] == "jobs")


class Node:
    def __init__(self, folder):
        self.folder, self.links = folder, folder / "links"
        (folder / "home").mkdir()
        self.links.mkdir()

    def scontrol(self, script):
        (self.folder / "scontrol").write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "scontrol").chmod(0o755)

    def shows(self, *jobs):
        """Each is an id, and the paths of its output and errors."""
        records = (
            f"JobId={n} JobName=a\n   StdErr={err}\n   StdOut={out}\n" for n, out, err in jobs
        )
        self.scontrol(f"cat <<'END'\n{chr(10).join(records)}\nEND")

    def hook(self, context, job, linger=0):
        """As slurmd does, it reads the output to its end, and then kills the process group."""
        env = {
            "MLX_PATH": f"{self.folder}:/usr/bin:/bin",
            "MLX_LINKS": str(self.links),
            "MLX_SPREAD_SECONDS": "0",
            "MLX_LINGER_SECONDS": str(linger),
            "SLURM_JOB_ID": str(job),
            "SLURM_SCRIPT_CONTEXT": f"{context}_slurmd",
        }
        with subprocess.Popen([HOOK], env=env, stdout=subprocess.PIPE, process_group=0) as hook:
            assert (hook.communicate(timeout=20)[0], hook.returncode) == (b"", 0)
        with pytest.raises(ProcessLookupError):
            os.killpg(hook.pid, signal.SIGKILL)

    def linked(self):
        return sorted((link.name, str(link.readlink())) for link in self.links.glob("*/*"))


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def error(host, device):
    return lines(f"{host}:1:1 [0] NCCL{nccl(hca=device).partition(' NCCL')[2]}")


def test_a_node_reads_its_own_jobs_output_while_it_runs_and_then_forgets_it(node, follow):
    own, other = node.folder / "home" / "my job; $(id).txt", node.folder / "home" / "slurm-8.out"
    paths = [path.replace("/run/mlx-exporter-jobs", str(node.links)) for path in SOURCE["paths"]]
    keys = {key: SOURCE[key] for key in ("scope", "forget_after")}
    rig = follow({"paths": paths, **keys})
    rig.host.jobs = JobPoller(node.folder, Devices(), Jobs(), rig.clock)
    append(other, error("node1", "other"))
    node.shows((7002, own, own))

    node.hook("prolog", 7002)
    wait_for(node.linked)
    assert (rig.counts(), rig.source.problems) == ({}, {"no_match"})  # Slurm has yet to make it.
    append(own, error("node1", "mine") + error("node2", "theirs"))

    assert rig.counts() == {"mine": 1}
    (logged,) = rig.checkpointer.published.faults.values()
    assert (str(logged.jobs), logged.jobs.basis) == ("job 7002", "path")

    node.hook("epilog", 7002)
    wait_until_equal(lambda: list(node.links.iterdir()), [])
    rig.look()
    rig.clock.step(3 * 3600)
    rig.look()
    rig.look()
    append(own, error("node1", "late"))
    assert (rig.counts(), rig.dropped()) == ({"mine": 1}, {})
    assert list(rig.source.positions()) == [GLOBS]


def test_a_requeued_jobs_links_outlast_the_removal_of_its_last_runs(node):
    node.shows((5, "/a/5.out", "/a/5.err"), (6, "/a/6.out", "/a/6.err"))
    both = [("slurm-5.err", "/a/5.err"), ("slurm-5.out", "/a/5.out")]
    node.hook("prolog", 5)
    wait_until_equal(node.linked, both)
    (first,) = node.links.iterdir()

    node.hook("epilog", 5, linger=1)
    assert first.exists()
    node.hook("prolog", 5)

    wait_for(lambda: not first.exists())
    wait_until_equal(node.linked, both)


def test_a_controller_that_hangs_holds_up_no_job(node):
    os.mkfifo(answer := node.folder / "answer")
    node.scontrol(f"cat {answer}")

    node.hook("prolog", 7)

    answer.write_text("JobId=7 JobName=a\n   StdOut=/a/7.out\n")
    wait_until_equal(node.linked, [("slurm-7.out", "/a/7.out")])


@pytest.mark.parametrize("job", ["", "../7", "7 8"])
def test_without_a_jobs_id_it_does_nothing(node, job):
    (kept := node.links / ".7").mkdir()

    node.hook("epilog", job)
    node.hook("prolog", job)

    assert list(node.links.iterdir()) == [kept]
