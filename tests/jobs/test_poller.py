import shutil

import pytest

from mlx_exporter.host import netlink
from mlx_exporter.jobs.usage import Job
from tests.host.trees import add_card, add_device
from tests.support.netlink import CTX_GET, GET, PD_GET, POD_UID, SERVICE, pod, slurm

SLUID = "s8FA2C0D9RT400"
STEPD = {"uid": 0, "title": "slurmstepd: [3385.0]"}


def names(usage):
    return {
        device: [str(interval.job) for interval in own] for device, own in usage.intervals.items()
    }


def test_jobs_are_named_by_device_and_kept_for_ten_minutes(kernel, poll):
    kernel.start(100, slurm(7002), "mlx5_0", "mlx5_1")
    kernel.start(101, slurm(7002), "mlx5_0")
    kernel.start(102, pod(), "mlx5_1")
    kernel.start(103, SERVICE, "mlx5_0")
    both = {"mlx5_0": ["job 7002"], "mlx5_1": ["pod research/train-0", "job 7002"]}
    assert (names(poll()), poll().problems) == (both, set())

    kernel.kill(100)
    kernel.kill(101)

    assert poll().intervals["mlx5_0"][0].end
    assert names(poll(590)) == both
    assert (names(usage := poll()), set(usage.processes)) == (
        {"mlx5_1": ["pod research/train-0"]},
        {102, 103},
    )
    assert {command for command, _ in kernel.asked} == {GET, PD_GET}


def test_a_job_is_named_only_where_it_has_a_protection_domain(kernel, poll):
    kernel.start(100, slurm(1), "mlx5_0")
    kernel.open(100, "mlx5_1", domains=0)
    kernel.open(None, "mlx5_1", domains=0)

    assert (names(usage := poll()), usage.problems) == ({"mlx5_0": ["job 1"]}, set())


@pytest.mark.parametrize("threads", [(100, None), (None, None, 100)], ids=["context", "domain"])
def test_a_domain_whose_thread_has_ended_goes_by_another_of_its_context(kernel, poll, threads):
    kernel.start(100, slurm(1), "mlx5_0")
    kernel.contexts["mlx5_0"][0][1:] = threads
    kernel.save()

    assert (names(usage := poll()), usage.problems) == ({"mlx5_0": ["job 1"]}, set())


def test_a_process_that_is_moved_into_a_job_follows(kernel, poll):
    kernel.start(100, SERVICE, "mlx5_0")
    assert names(poll()) == {}

    kernel.add_process(100, slurm(1))

    assert names(poll()) == {"mlx5_0": ["job 1"]}
    poll()
    kernel.add_process(100, slurm(2))  # Once all is steady, that takes up to two minutes.
    assert [len(poll().intervals["mlx5_0"]) for _ in range(8)] == [1] * 7 + [2]


def test_slurm_in_a_pod_has_both_names(kernel, poll):
    kernel.start(100, pod() + slurm(42).removeprefix("0::"), "mlx5_0")

    assert poll().intervals["mlx5_0"][0].job == Job("slurm", "42", "research", "train-0")


@pytest.mark.parametrize(
    ("cgroup", "parent", "daemon", "named"),
    [
        (slurm(SLUID), 50, STEPD, ["job 3385"]),
        (slurm(SLUID), 1, STEPD, ["job 3385"]),
        (slurm(SLUID), 50, STEPD | {"uid": 1000}, [f"job {SLUID}"]),
        ("0::/system.slice/slurmd.service", 50, STEPD, ["job 3385"]),
        ("0::/system.slice/slurmd.service", 50, STEPD | {"uid": 1000}, None),
    ],
    ids=["SLUID", "SLUID, orphan", "SLUID, forged", "no cgroup plugin", "no plugin, forged"],
)
def test_a_job_id_that_no_cgroup_has_comes_from_roots_step_daemon(
    kernel, poll, cgroup, parent, daemon, named
):
    kernel.add_process(40, slurm("s8FA2C0D9RT401"), uid=0, title="slurmstepd: [1.0]")
    kernel.add_process(50, cgroup.replace("user/task_0", "slurm"), **daemon)
    kernel.add_process(60, cgroup, parent=parent)
    kernel.start(100, cgroup, "mlx5_0", parent=60)

    assert names(poll()).get("mlx5_0") == named


def test_a_context_outlives_the_thread_that_opened_it(kernel, poll):
    kernel.start(101, slurm(1), "mlx5_0", pid=100)
    assert list(poll().processes) == [100]
    kernel.contexts["mlx5_0"][0][1:] = None, None
    # This one's has ended before any poll, as NCCL's does. Another made its protection domain.
    kernel.start(201, slurm(2), "mlx5_1")
    kernel.contexts["mlx5_1"][0][1] = None
    kernel.save()

    usage = poll()

    assert (names(usage), usage.problems) == ({"mlx5_0": ["job 1"], "mlx5_1": ["job 2"]}, set())
    assert [interval.end for own in usage.intervals.values() for interval in own] == [None, None]


def test_a_kernel_that_lists_no_contexts_still_has_protection_domains(kernel, poll):
    kernel.refused.append(CTX_GET)
    kernel.start(100, slurm(1), "mlx5_0")
    assert (names(poll()), poll().problems) == ({"mlx5_0": ["job 1"]}, set())

    kernel.open(None, "mlx5_1")
    assert poll().problems == {"unknown_owner"}

    kernel.refused.append(PD_GET)
    kernel.save()

    assert poll().problems == {"no_netlink"}


def test_a_pod_on_a_virtual_function_is_named_on_the_physical_one(sysfs, kernel, poll):
    parent = (sysfs / "class/infiniband/mlx5_1/device").resolve()
    (parent / "infiniband" / "mlx5_1").mkdir(parents=True)
    (add_card(sysfs, 9) / "device" / "physfn").symlink_to(parent)
    kernel.start(100, pod(), "mlx5_9")

    assert names(poll()) == {"mlx5_1": ["pod research/train-0"]}


def in_own_pid_namespace(kernel, **_):
    (kernel.proc / "self/ns/pid").unlink()
    (kernel.proc / "self/ns/pid").symlink_to("pid:[4026532999]")
    kernel.open(None, "mlx5_0")


def with_hidepid(kernel, **_):
    shutil.rmtree(kernel.proc / "1")
    kernel.open(100, "mlx5_0")


def without_netlink(monkeypatch, **_):
    def refuse(_family):
        raise OSError(93, "Protocol not supported")

    monkeypatch.setattr(netlink, "open_socket", refuse)


@pytest.mark.parametrize(
    ("cause", "problem"),
    [
        (in_own_pid_namespace, "pid_namespace"),
        (with_hidepid, "hidden_processes"),
        (without_netlink, "no_netlink"),
        (lambda kernel, **_: kernel.open(None, "mlx5_0"), "unknown_owner"),
        (lambda sysfs, **_: add_device(sysfs, "mlx5_5"), "device_unlisted"),
    ],
)
def test_a_lookup_problem_is_reported_and_logged_once(
    kernel, sysfs, poll, monkeypatch, caplog, cause, problem
):
    cause(kernel=kernel, sysfs=sysfs, monkeypatch=monkeypatch)

    assert [poll().problems, poll().problems] == [{problem}] * 2
    assert len(caplog.messages) == 1


def test_a_pod_goes_by_its_uid_until_its_folder_can_be_read(kernel, pods, poll):
    pods.rename(hidden := pods.with_name("hidden"))
    (pods / f"ml_<script>_{POD_UID}").mkdir(parents=True)
    kernel.start(100, pod(), "mlx5_0")
    usage = poll()
    assert (names(usage), usage.problems) == ({"mlx5_0": [f"pod {POD_UID}"]}, {"no_pod_names"})

    shutil.copytree(hidden, pods, dirs_exist_ok=True)

    assert (names(usage := poll()), usage.problems) == ({"mlx5_0": ["pod research/train-0"]}, set())


def test_without_a_device_no_socket_is_opened_which_would_load_a_module(sysfs, kernel, poll):
    shutil.rmtree(sysfs / "class" / "infiniband")

    assert (poll().problems, kernel.asked) == (set(), {})
