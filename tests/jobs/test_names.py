import json

import pytest

from mlx_exporter.jobs.names import of_cgroup, of_log
from mlx_exporter.jobs.usage import Job
from tests.support.netlink import POD_UID
from tests.support.paths import FIXTURES

CASES = json.loads((FIXTURES / "attribution" / "sample-cgroups.json").read_text())["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_cgroups(case):
    job, uid = of_cgroup(case["cgroup"] + "\n")

    assert ([job.manager, job.hpc_job] if job else uid and ["kubernetes", uid]) == case["job"]


@pytest.mark.parametrize(
    ("path", "job_id"),
    [
        ("/pbs_jobs.service/jobs/9025.1/1", "9025"),
        ("/pbs_jobs.service/jobs/9025.12", "9025"),
        ("/pbs_jobs.service/jobs/9025", "9025"),
        ("/pbs_jobs.service/jobs/9025.head01/1", "9025.head01"),
        ("/pbs_jobs.service/jobs/9025[3].1/1", "9025[3]"),
        ("/pbspro.service/jobid/9025.1st-head", "9025.1st-head"),
    ],
)
def test_pbs_under_either_version_of_cgroups(path, job_id):
    assert of_cgroup(f"0::{path}\n") == (Job("pbs", job_id), None)


@pytest.mark.parametrize("runtime", ["cri-containerd", "crio", "docker"])
@pytest.mark.parametrize(
    "parent", ["/system.slice/containerd.service/kubepods-burstable", "/kubelet-kubepods"]
)
def test_a_pods_slice_with_its_container_after_colons(parent, runtime):
    path = f"{parent}-pod{POD_UID.replace('-', '_')}.slice:{runtime}:{'ab' * 32}"

    assert of_cgroup(f"4:memory:{path}\n0::/\n") == (None, POD_UID)


@pytest.mark.parametrize(
    "path",
    [
        "/user.slice/user-7.slice/user@7.service/slurmstepd.scope/job_42/step_0",
        f"/user.slice/user-7.slice/user@7.service/kubepods/pod{POD_UID}/x",
        '/pbs_jobs.service/jobid/1."<b>',
        "/system.slice/slurmstepd.scope/job_4x",
        "/system.slice/slurmstepd.scope/job_" + "9" * 500,
    ],
)
def test_a_cgroup_that_a_user_made_up_names_nothing(path):
    assert of_cgroup(f"0::{path}\n") == (None, None)


def test_a_job_cannot_pass_for_another_by_nesting():
    job, _ = of_cgroup("0::/system.slice/slurmstepd.scope/job_1/step_0/slurmstepd.scope/job_2\n")

    assert job.hpc_job == "1"


@pytest.mark.parametrize(
    ("path", "job"),
    [
        ("/home/a/slurm-7002.out", Job("slurm", "7002")),
        ("/home/a/slurm-5_7.err", Job("slurm", "5_7")),
        ("/var/spool/pbs/spool/1234[7].head01.OU", Job("pbs", "1234[7].head01")),
        (f"/var/log/pods/ml_train-0_{POD_UID}/main/0.log", Job("kubernetes", "", "ml", "train-0")),
        (f"/var/log/containers/a.b_ml_main-{'ab' * 32}.log", Job("kubernetes", "", "ml", "a.b")),
        ("/home/a/slurm-7002.out/notes.txt", None),
        ("/home/a/rank-7002.out", None),
        (f"/var/log/pods/ml_<b>_{POD_UID}/main/0.log", None),
    ],
)
def test_logs(path, job):
    assert of_log(path) == job
