"""How a job ends where it logs no RDMA error: requeued, cancelled, crashed or well."""

import pytest

from tests.postmortem.logs import at, cancelled, gist, kernel, started, verdict_on, watchdog, xid

LOST = "NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS"
RAISED = ["[rank1]: Traceback (most recent call last):", "[rank1]: KeyError: 'labels'"]


def steps(*times):
    return [f"[{at(time):%F %T}] step {number} loss 2.3" for number, time in enumerate(times)]


@pytest.mark.parametrize(
    ("job", "time", "expected"), [(77, 300, "drain n2"), (70, -7200, "unsure")]
)
def test_the_controllers_log_names_the_node_that_was_lost(job, time, expected):
    files = {
        "slurm-77.out": [*started(1, 2), *steps(-9000, 0), cancelled(LOST, 300)],
        "slurmctld.log": [f"[{at(time):%FT%T}.001] Killing JobId={job} on failed node n2"],
    }
    assert gist(verdict_on(files)) == expected


@pytest.mark.parametrize("why", ["PREEMPTION", LOST])
@pytest.mark.parametrize("pause", [1000, 3600, 9000])
def test_the_error_of_the_attempt_after_a_requeue_is_judged(why, pause):
    lost = ["srun: error: Node failure on n3"] if why == LOST else []
    job = [*steps(-100), *lost, cancelled(why, 0), *steps(pause, pause + 60), *RAISED]
    verdict = verdict_on(job)
    assert (gist(verdict), "KeyError" in verdict.reason) == ("application", True)


def test_a_later_attempt_that_did_not_fail_is_mentioned():
    first = [*started(1, 2), "srun: error: Node failure on n2", cancelled(LOST, 0)]
    verdict = verdict_on([*first, *started(1, 3), *steps(900), "Training finished"])
    assert gist(verdict) == "drain n2"
    assert any("started again" in note for note in verdict.notes)
    assert not any("started again" in note for note in verdict_on(first).notes)


@pytest.mark.parametrize("why", ["", "TIME LIMIT"])
@pytest.mark.parametrize(("last_step", "expected"), [(-2, "suspect n2"), (1400, "none")])
def test_a_gpu_that_fails_as_the_job_falls_silent_is_a_suspect(why, last_step, expected):
    job = [*started(1, 2), *steps(-600, last_step), cancelled(why, 1500)]
    assert gist(verdict_on(job, n2=[kernel(xid(79))])) == expected


@pytest.mark.parametrize(("host", "expected"), [("n1", "drain n1"), ("n44", "suspect n44")])
def test_a_host_is_drained_only_if_the_job_is_seen_to_have_run_there(host, expected):
    job = [watchdog(0), watchdog(1), "srun: error: n1: task 0: Aborted"]
    assert gist(verdict_on(job, **{host: [kernel(xid(79))]})) == expected


@pytest.mark.parametrize(
    "error",
    [
        "Segmentation fault (core dumped)",
        "run.sh: line 3: trian: command not found",
        "forrtl: severe (174): SIGSEGV, segmentation fault occurred",
        "Loss is nan, stopping training",
    ],
)
def test_an_error_that_is_all_of_standard_error_is_a_failure(error):
    files = {"slurm-77.out": [*steps(0), "Job finished"], "slurm-77.err": [error]}
    assert "the job failed" in verdict_on(files).reason


def test_a_clean_up_that_fails_is_no_failure():
    job = [*steps(0), "Training finished", "rm: cannot remove '/tmp/x': No such file or directory"]
    assert gist(verdict_on(job)) == "none"


@pytest.mark.parametrize(("later", "expected"), [((60, 3000), "none"), ((), "application")])
def test_a_job_can_catch_running_out_of_memory(later, expected):
    error = "[rank0]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
    assert gist(verdict_on([*steps(0), RAISED[0], error, *steps(*later), "Done"])) == expected


def test_the_hosts_of_a_job_that_ended_well_are_not_those_of_the_one_that_failed():
    files = {
        "slurm-77.out": [*started(1, 2), watchdog(0), watchdog(1)],
        "slurm-78.out": [*started(3, 4), "Training finished"],
        "messages": [f"{at(0):%FT%T} n3 kernel: {xid(79)}"],
    }
    assert gist(verdict_on(files)) == "unsure"


def test_a_cancellation_for_a_tasks_failure_is_a_failure_and_hides_no_other_error():
    end = cancelled("TASK FAILURE")
    assert gist(verdict_on([*steps(0), end])) == "unsure"
    assert "the job hung" in verdict_on([watchdog(0), watchdog(1), end]).reason
