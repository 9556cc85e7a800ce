"""What does not count as evidence: other times, other hosts and other jobs."""

import json

import pytest

from mlx_exporter.postmortem import gather
from tests.postmortem.logs import (
    DAY,
    LINK_DOWN,
    at,
    cancelled,
    gist,
    info,
    kernel,
    port_event,
    started,
    timed_out,
    torch,
    verdict_on,
    warning,
    watchdog,
    xid,
)

HUNG = [*started(1, 2, 3), watchdog(0)]


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (-7 * DAY, "unsure"),
        (-3600, "unsure"),
        (-800, "unsure"),
        (0, "drain n2"),
        (400, "suspect n2"),
        (660, "unsure"),
        (3000, "unsure"),
    ],
)
def test_a_kernel_event_counts_only_near_the_failure(time, expected):
    verdict = verdict_on(HUNG, n2=[kernel(xid(79), time)])

    assert gist(verdict) == expected
    assert '"file": "n2.dmesg"' in json.dumps(verdict.as_json())


def test_what_a_port_says_at_boot_is_no_evidence():
    job = [*started(1, 2), timed_out(1, 2)]
    down = kernel(LINK_DOWN, -100)

    assert gist(verdict_on(job, n2=[down])) == "drain n2"
    assert gist(verdict_on(job, n2=[kernel("Linux version 5.15.0", -120), down])) == "unsure"


def test_an_undated_event_needs_the_job_to_point_at_its_host_and_never_drains():
    undated = [f"[81234.000001] {xid(79)}"]

    assert gist(verdict_on(HUNG, n2=undated)) == "unsure"
    assert gist(verdict_on([*HUNG, timed_out(1, 2)], n2=undated)) == "suspect n2"


@pytest.mark.parametrize(("host", "expected"), [("n2", "drain n2"), ("n40", "unsure")])
def test_a_clusters_log_has_hosts_of_other_jobs(host, expected):
    syslog = [f"{at(0):%b %e %T} {host} kernel: {xid(79)}"]

    assert gist(verdict_on({"job.out": HUNG, "syslog": syslog})) == expected


@pytest.mark.parametrize(("job", "expected"), [(77, "drain n9"), (76, "unsure")])
def test_slurms_log_counts_for_a_job_that_names_no_host_only_by_its_number(job, expected):
    log = [f"[{at(0):%FT%T}.121] Killing JobId={job} on failed node n9"]

    assert gist(verdict_on({"slurm-77.out": [watchdog(0)], "slurmctld.log": log})) == expected


def test_a_fault_from_before_the_boot_that_ran_the_job_is_no_evidence():
    job = [*started(1, 2, 3), timed_out(1, 2), timed_out(3, 2)]
    job.append(warning(2, "Cuda failure 'unspecified launch failure'", 1))
    log = [kernel(xid(79), -250), kernel("Linux version 5.15.0", -200)]

    assert gist(verdict_on(job, n2=log[:1])) == "drain n2"
    assert gist(verdict_on(job, n2=log)) == "suspect n2"


def test_the_kernel_tells_when_a_port_came_back():
    job = [*started(1, 2, 3), timed_out(1, 2), timed_out(3, 2)]
    log = [kernel(LINK_DOWN, -250), kernel(LINK_DOWN.replace("DOWN", "ACTIVE"), -247)]

    assert gist(verdict_on(job, n2=log[:1])) == "drain n2"
    assert gist(verdict_on(job, n2=log)) == "suspect n2"


def test_hardware_events_with_no_job_need_a_time():
    log = [kernel(xid(79))]

    assert gist(verdict_on(n2=log)) == "suspect n2"
    assert gist(verdict_on(n2=log, bounds=(-60, 60))) == "drain n2"
    assert gist(verdict_on(n2=log, bounds=(60, 120))) == "none"


def test_of_two_failures_in_one_log_the_last_is_judged_unless_another_is_chosen():
    earlier = [port_event(1, time=-DAY), timed_out(2, 1, time=30 - DAY)]
    job = [*started(1, 2, 3), *earlier, port_event(3), timed_out(2, 3)]

    assert gist(verdict_on(job)) == "drain n3"
    assert "last of 2 failures" in verdict_on(job).notes[0]
    assert gist(verdict_on(job, bounds=(-2 * DAY, -3600))) == "drain n1"


@pytest.mark.parametrize(
    "files",
    [
        {"slurm-1.out": [timed_out(1, 2)], "slurm-2.out": [timed_out(3, 2)]},
        {"a": [timed_out(1, 2), cancelled(job=1)], "b": [timed_out(3, 2), cancelled(job=2)]},
        {"a": [timed_out(1, 2, time=-DAY)], "b": [timed_out(3, 2)]},
    ],
    ids=["file names", "Slurm's messages", "days apart"],
)
def test_several_jobs_get_no_guess(files):
    verdict = verdict_on(files)

    assert (gist(verdict), "logs of 2 jobs" in verdict.headline) == ("unsure", True)


def test_past_the_limit_there_is_no_verdict(monkeypatch):
    job = [port_event(2), timed_out(1, 2), *map(watchdog, range(100))]
    assert gist(verdict_on(job)) == "drain n2"

    monkeypatch.setattr(gather, "MAX_EVIDENCE", 50)

    assert gist(verdict_on(job)) == "unsure"


def torchrun_report(time):
    return ["Root Cause (first observed failure):", "[0]:", f"  time      : {at(time):%F_%T}"]


def undated(line):
    return line.partition("] ")[2]


@pytest.mark.parametrize(("time", "expected"), [(0, "drain n2"), (-7200, "unsure")])
def test_torchruns_report_dates_a_job_that_prints_no_other_time(time, expected):
    job = [*started(1, 2), *torchrun_report(20)]

    assert gist(verdict_on(job, n2=[kernel(xid(79), time)])) == expected


def test_an_undated_watchdog_still_says_how_long_the_job_had_hung():
    hang = "[rank0]:[E ProcessGroupNCCL.cpp:577]" + watchdog(0).partition("629]")[2]
    job = [*started(1, 2), hang, *torchrun_report(1200)]

    assert gist(verdict_on(job, n2=[kernel(xid(79))])) == "drain n2"


@pytest.mark.parametrize(
    ("prefix", "time", "expected"),
    [
        ("2: ", 0, "drain n2"),
        ("2: ", 90, "application"),
        ("1: ", 0, "application"),
        ("", 0, "unsure"),
    ],
)
def test_a_gpus_fault_explains_only_an_exception_on_its_host_at_that_time(prefix, time, expected):
    job = [
        *(f"{n}: {started(n)[0]}" for n in (1, 2)),
        f"{prefix}[rank0]: KeyError: 'labels'",
        *torchrun_report(5),
    ]

    assert gist(verdict_on(job, n2=[kernel(xid(119), time)])) == expected


@pytest.mark.parametrize(("seconds", "expected"), [(60, "drain n1"), (7200, "unsure")])
def test_dated_progress_shows_that_an_undated_job_outlived_a_flap(seconds, expected):
    flap = [undated(port_event(1)), undated(port_event(1, "port active"))]
    steps = [f"{at(time):%F %T} step {time}" for time in range(0, seconds, 30)]

    assert gist(verdict_on([*started(1, 2), *flap, *steps, undated(timed_out(2, 1))])) == expected


def attempt(*numbers):
    done = "comm 0x5 rank {} nranks {} cudaDev 0 - Init COMPLETE"
    ranks = (info(n, done.format(rank, len(numbers))) for rank, n in enumerate(numbers))
    return [*started(*numbers), *ranks]


LOST = [*attempt(1, 2, 3), "srun: error: Node failure on n2", cancelled("NODE FAILURE", 0)]
ECC = "[rank1]: RuntimeError: CUDA error: uncorrectable ECC error encountered"


def test_a_requeued_job_is_judged_by_its_last_attempt_and_that_attempts_ranks():
    controller = [f"[{at(-5):%FT%T}.121] requeue job JobId=77 due to failure of node n2"]
    job = [*LOST, *attempt(1, 4, 3), ECC, *torchrun_report(300)]

    verdict = verdict_on({"job.out": job, "slurmctld.log": controller})

    assert gist(verdict) == "drain n4"
    assert "last of 2" in verdict.notes[0]


@pytest.mark.parametrize(
    "sequel",
    [attempt(1, 4, 3), [*started(3), "srun: error: n3: task 2: Killed"]],
    ids=["a healthy attempt", "a rank that was still starting"],
)
def test_an_attempt_stands_unless_a_later_one_failed(sequel):
    assert gist(verdict_on([*LOST, *sequel])) == "drain n2"


def reported(host, rank, local_rank):
    return [f"  host      : {host}", f"  rank      : {rank} (local_rank: {local_rank})"]


def test_a_later_attempts_report_does_not_place_the_rank_of_an_earlier_fault():
    restart = "I1224 00:29:50.223 40 api.py:889] 1/1 attempts left; will restart worker group"

    assert gist(verdict_on([ECC, *reported("n7", 1, 1)])) == "drain n7"
    assert gist(verdict_on([ECC, restart, *reported("n7", 1, 1)])) == "unsure"
    assert gist(verdict_on([ECC, restart, watchdog(1), *reported("n7", 1, 1)])) == "unsure"


def test_a_note_on_an_old_fault_names_its_rank_and_not_that_ranks_present_host():
    old = torch(1, "CUDA error: uncorrectable ECC error encountered", -3 * 3600)

    notes = " ".join(verdict_on([old, watchdog(1), *reported("n7", 1, 1)]).notes)

    assert "rank 1: uncorrectable" in notes
    assert "n7" not in notes


@pytest.mark.parametrize(("time", "expected"), [(-7200, "suspect n2"), (20, "application")])
def test_an_exception_that_the_job_outlived_is_no_cause(time, expected):
    raised = ["[rank0]: OSError: [Errno 16] Device or resource busy", f"{at(time):%F %T} step 9"]
    job = [*started(1, 2, 3), *raised, timed_out(1, 2), timed_out(3, 2)]

    assert gist(verdict_on(job)) == expected


def test_an_exception_still_counts_if_the_job_then_hung_until_its_time_limit():
    raised = ["[rank0]: KeyError: 'labels'", f"{at(-7200):%F %T} waiting"]

    assert gist(verdict_on([*raised, cancelled("TIME LIMIT")])) == "application"
