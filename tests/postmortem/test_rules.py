"""Each kind of evidence, and the innocent hosts that it could be led to name."""

import pytest

from tests.postmortem.logs import (
    LINK_DOWN,
    address,
    cancelled,
    completion,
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

JOB = started(*range(1, 9))
ACCUSED = [timed_out(1, 2), timed_out(3, 2)]
NO_MEMORY = "Call to ibv_reg_mr failed with error Cannot allocate memory"
SOCKETS = "NET/IB : No device found.", "Using network Socket"
FIRMWARE = "mlx5_core 0000:5e:00.0: poll_health:819:(pid 0): device's health compromised - reached miss count"  # noqa: E501


def of_task(number, *texts):
    """Under `srun --label`, with a line that tells whose task it is."""
    return [f"{number}: {text}" for text in (*started(number), *texts)]


def progress(number, enqueued, completed=8):
    text = f"[PG ID 0 PG GUID 0(default_pg) Rank {number}] failure detected by watchdog"
    status = f"PG status: last enqueued work: {enqueued}, last completed work: {completed}"
    return of_task(number, torch(number, f"{text} {status}"))


CASES = {
    "rank 0 alone is late, as when it writes a checkpoint": (
        [*progress(1, 9), *progress(2, 9), *progress(3, 9), *progress(0, 8), watchdog(1)],
        "unsure",
    ),
    "a node that Slurm lost": ([*ACCUSED, "srun: error: Node failure on n2"], "drain n2"),
    "Slurm's word outranks the peers'": ([*ACCUSED, "srun: error: Node failure on n5"], "drain n5"),
    "two lost nodes": (["srun: error: Node failure on n[2,5]"], "drain n2, drain n5"),
    "a lost rack": (["srun: error: Node failure on n[1-4]"], "shared"),
    "the host that only printed a node failure": (
        [cancelled("NODE FAILURE, SEE SLURMCTLD LOG")],
        "unsure",
    ),
    "an ECC error": (
        of_task(2, "RuntimeError: CUDA error: uncorrectable ECC error encountered"),
        "drain n2",
    ),
    "an ECC error on no known host": (["CUDA error: uncorrectable ECC error"], "unsure"),
    "a CUDA error of any cause": (of_task(2, "CUDA error: unspecified launch failure"), "unsure"),
    "an NVLink error": (of_task(2, "CUDA error: Invalid access of peer GPU memory"), "drain n2"),
    "an NVLink error after a neighbour was killed": (
        [
            "srun: error: n2: task 9: Out Of Memory",
            *of_task(2, "CUDA error: Invalid access of peer GPU memory"),
        ],
        "application",
    ),
    "the culprit complains first": ([port_event(2), timed_out(2, 1), timed_out(3, 2)], "drain n2"),
    "a flap that the job outlived": ([port_event(2), port_event(2, "port active", time=2)], "none"),
    "a flap away from the failed paths": ([port_event(7), *ACCUSED], "suspect n2"),
    "an earlier flap on the same rail": (
        [port_event(7, time=-300), port_event(2), *ACCUSED],
        "drain n2",
    ),
    "one rail drops on a rack": ([*map(port_event, (1, 2, 3)), timed_out(4, 1)], "shared"),
    "a flap long before the failure": (
        [port_event(1, time=-700), port_event(1, "port active", time=-698), *ACCUSED],
        "suspect n2",
    ),
    "a flap before an exception": (
        [port_event(1), port_event(1, "port active", time=2), "[rank2]: KeyError: 'x'"],
        "application",
    ),
    "a flap, and then a hang": (
        [port_event(1), port_event(1, "port active", time=2), watchdog(0)],
        "drain n1",
    ),
    "one port of a switch is on record": (
        [port_event(1), *(timed_out(n + 4, n) for n in range(1, 5))],
        "shared",
    ),
    "an NVLink error as a task is killed": (
        [
            *of_task(2, "CUDA error: Invalid access of peer GPU memory"),
            "srun: error: n3: task 3: Killed",
        ],
        "unsure",
    ),
    "the accused had crashed": (
        ["srun: error: n2: task 2: Segmentation fault", *ACCUSED],
        "unsure",
    ),
    "two unrelated ports": (
        [port_event(1), port_event(2, device="mlx5_0"), watchdog(0)],
        "unsure",
    ),
    "a host ran out of memory": (
        ["srun: error: n2: task 1: Out Of Memory", *ACCUSED],
        "application",
    ),
    "a rank raised an exception": (
        [*of_task(2, "[rank2]: ValueError: bad batch"), *ACCUSED],
        "application",
    ),
    "a victim's exception comes later": (
        [*ACCUSED, *of_task(1, "[rank1]: KeyError: 'loss'")],
        "suspect n2",
    ),
    "a bad request": ([completion(1, 2, 10, 136)], "application"),
    "mpirun lost a daemon": (["  Remote daemon: [[1,0],2] on node n2"], "suspect n2"),
    "one host cannot register": ([warning(2, NO_MEMORY)], "suspect n2"),
    "all hosts cannot register": ([warning(n, NO_MEMORY) for n in range(1, 9)], "application"),
    "local errors on several hosts": (
        [completion(n, n + 1, 4, 81) for n in (1, 3, 5)],
        "application",
    ),
    "one host uses sockets": ([info(9, text) for text in SOCKETS], "suspect n9"),
    "two accusers": (ACCUSED, "suspect n2"),
    "one accuser, two adapters": ([timed_out(1, 2), timed_out(1, 2, "mlx5_0")], "suspect n2"),
    "one path, on many lines": ([timed_out(1, 2, time=t) for t in range(50)], "unsure"),
    "two hosts accuse each other": ([timed_out(1, 2), timed_out(2, 1)], "unsure"),
    "the reporter fails towards all": ([timed_out(1, 2), timed_out(1, 3)], "suspect n1"),
    "a victim has more accusers than the culprit": (
        [*ACCUSED, *(timed_out(n, 1, time=80) for n in (4, 5, 6))],
        "suspect n2",
    ),
    "unrelated paths": ([timed_out(1, 2), timed_out(3, 4)], "unsure"),
    "one rail fails everywhere": ([timed_out(n, n + 4) for n in range(1, 5)], "shared"),
    "all hosts fail alike": (
        [timed_out(n, n % 8 + 1, f"mlx5_{n % 2}") for n in range(1, 9)],
        "application",
    ),
    "a straggler": (
        [*progress(1, 9), *progress(2, 8), *progress(3, 9), *progress(4, 9), watchdog(1)],
        "suspect n2",
    ),
    "a rank that is ahead": (
        [*progress(1, 8), *progress(2, 9), *progress(3, 8), *progress(4, 8), watchdog(2)],
        "unsure",
    ),
    "a rank whose CPU has queued less behind the same collective": (
        [*progress(1, 40), *progress(2, 9), *progress(3, 40), *progress(4, 40), watchdog(2)],
        "unsure",
    ),
    "a host whose watchdog fired": (of_task(2, watchdog(2)), "unsure"),
    "a peer that closed": (
        [warning(n, "socketProgress: Connection closed by remote peer n2<4011>") for n in (1, 3)],
        "unsure",
    ),
    "the first task to end": (["srun: error: n2: task 1: Aborted (core dumped)"], "unsure"),
    "only flushes": ([completion(1, 2, 5, 249), completion(3, 2, 5, 249)], "unsure"),
    "a healthy job": ([], "none"),
    "a time limit": ([cancelled("TIME LIMIT")], "none"),
    "errors while the job is being cancelled": ([cancelled(time=10), *ACCUSED], "none"),
}


@pytest.mark.parametrize(("lines", "expected"), CASES.values(), ids=CASES)
def test_the_jobs_output(lines, expected):
    verdict = verdict_on(JOB + lines)

    assert gist(verdict) == expected
    assert verdict.next or expected == "none"
    assert not {suspect.host for suspect in verdict.suspects} & set(verdict.victims)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((xid(number), "drain n2") for number in (48, 79, 119)),
        *((xid(number), "suspect n2") for number in (43, 45, 63)),
        (xid(31), "application"),
        (xid(145) + " Nonfatal", "suspect n2"),
        (LINK_DOWN, "drain n2"),
        (FIRMWARE, "drain n2"),
        ("Memory cgroup out of memory: Killed process 41 (python) total-vm:9kB", "application"),
    ],
)
def test_the_accused_hosts_kernel_log(text, expected):
    assert gist(verdict_on(JOB + ACCUSED, n2=[kernel(text)])) == expected


def test_a_gpu_fault_away_from_the_failed_paths_is_only_a_rival():
    verdict = verdict_on(JOB + ACCUSED, n5=[kernel(xid(79))])

    assert (gist(verdict), verdict.victims) == ("suspect n2", ["n1", "n3"])
    assert [rival.fault.host for rival in verdict.rivals] == ["n5"]


def test_an_xid_can_show_that_a_cuda_error_was_the_programs():
    job = JOB + of_task(2, "CUDA error: an illegal memory access was encountered") + ACCUSED

    assert gist(verdict_on(job, n2=[kernel(xid(31))])) == "application"


def test_a_boot_tells_which_end_of_one_path_failed():
    boot = [kernel("Linux version 5.15.0", 300)]

    assert gist(verdict_on([*JOB, timed_out(1, 2)], n2=boot)) == "suspect n2"
    assert gist(verdict_on([*JOB, timed_out(1, 2)], n1=boot)) == "unsure"


def test_other_hosts_that_fell_silent_are_mentioned():
    verdict = verdict_on([*JOB, *ACCUSED, timed_out(4, 5), "srun: error: Node failure on n2"])

    assert verdict.notes == ["Requests also failed towards n5, which logged no such error."]


def test_a_time_limit_can_end_a_hang():
    job = [*JOB, cancelled("TIME LIMIT", time=20_000)]

    assert gist(verdict_on(job, n2=[kernel(xid(79))])) == "unsure"
    assert gist(verdict_on(job, n2=[kernel(xid(79), -500_000)])) == "none"


def test_an_idle_port_that_drops_beside_a_hang_is_no_reason_to_drain():
    assert gist(verdict_on([*JOB, watchdog(0)], n2=[kernel(LINK_DOWN)])) == "suspect n2"


def test_a_job_with_no_rdma_anywhere_names_no_host():
    lines = [info(number, text) for number in (1, 2, 3) for text in SOCKETS]

    verdict = verdict_on(lines)

    assert gist(verdict) == "none"
    assert "uses sockets between hosts" in verdict.notes[0]


def test_what_is_unsure_says_what_would_settle_it():
    steps = " ".join(verdict_on([timed_out(1, 2)]).next)

    assert "--hosts" in steps
    assert f"kernel log of n1,{address(2)}" in steps
    assert "TORCH_NCCL_TRACE_BUFFER_SIZE" in " ".join(verdict_on([watchdog(0)]).next)


def test_a_flap_that_failed_no_request_does_not_outrank_the_host_at_which_all_paths_meet():
    down, back = port_event(1, time=-60), port_event(1, "port active", time=-57)

    assert gist(verdict_on([*JOB, down, back, *ACCUSED])) == "unsure"
    assert gist(verdict_on([*JOB, down, *ACCUSED])) == "drain n1"
    assert gist(verdict_on([*JOB, down, back, timed_out(2, 1), *ACCUSED])) == "drain n1"


def test_a_port_that_failed_no_request_does_not_hide_the_jobs_own_error():
    job = [*JOB, torch(1, "CUDA out of memory. Tried to allocate 2.00 GiB", 0)]

    assert gist(verdict_on(job, n4=[kernel(LINK_DOWN, -30)])) == "application"


def test_an_nvlink_error_that_follows_an_exception_is_its_consequence():
    nvlink = warning(1, "Cuda failure 'Invalid access of peer GPU memory over nvlink'")
    raised = "[rank1]: KeyError: 'labels'"

    assert gist(verdict_on([*JOB, raised, nvlink])) == "application"
    assert gist(verdict_on([*JOB, nvlink, raised])) == "drain n1"


def test_a_fault_that_ray_has_deduplicated_may_be_on_many_hosts():
    line = f"(Worker pid=41, ip={address(2)}) {port_event(2)}"
    folded = f"{line} [repeated 31x across cluster]"

    assert gist(verdict_on([*JOB, line, *ACCUSED])) == "drain n2"
    assert gist(verdict_on([*JOB, folded, *ACCUSED])) == "suspect n2"
    assert gist(verdict_on([*JOB, folded, timed_out(2, 3)])) == "unsure"


def test_an_accused_host_whose_process_died_by_itself_is_no_suspect():
    crash = "[n2:41   :0:41] Caught signal 11 (Segmentation fault: address not mapped to object)"
    raised = "n2: [rank1]: ValueError: bad batch"

    assert gist(verdict_on([*JOB, *ACCUSED])) == "suspect n2"
    assert gist(verdict_on([*JOB, crash, *ACCUSED])) == "unsure"
    assert gist(verdict_on([*JOB, "failed (exitcode: -11) local_rank: 2", *ACCUSED])) == "unsure"
    assert gist(verdict_on([*JOB, *ACCUSED, raised])) == "unsure"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("salloc: error: Node failure on n2", "drain n2"),
        ("ORTE has lost communication with its daemon located on node:", "unsure"),
        (warning(1, "socketStartConnect: Connect to 192.0.2.9<43369> failed : Bad"), "unsure"),
    ],
)
def test_other_ways_in_which_a_job_fails_are_not_called_healthy(line, expected):
    assert gist(verdict_on([*JOB, line])) == expected


def test_a_gpu_can_fall_off_the_bus_without_an_xid():
    log = [kernel("NVRM: GPU 0000:5d:00.0: GPU has fallen off the bus.")]

    assert gist(verdict_on([*JOB, *ACCUSED], n2=log)) == "drain n2"


@pytest.mark.parametrize("before", ["loss 1.25", "via NET/IB/0"])
def test_a_line_that_begins_at_the_end_of_another_keeps_its_host(before):
    glued = before + port_event(2).partition("] ")[2]

    assert gist(verdict_on([*JOB, glued, *ACCUSED])) == "drain n2"


NVLINK = "Cuda failure 'Invalid access of peer GPU memory over nvlink'"


def test_an_nvlink_error_of_a_host_that_has_just_lost_its_peer_is_a_consequence():
    assert gist(verdict_on([*JOB, *ACCUSED, warning(1, NVLINK, 31)])) == "suspect n2"
    assert gist(verdict_on([*JOB, *ACCUSED, warning(2, NVLINK, 31)])) == "drain n2"


@pytest.mark.parametrize(("code", "expected"), [(-9, "unsure"), (-11, "unsure"), (1, "drain n1")])
def test_an_nvlink_error_is_in_doubt_if_torchrun_saw_a_worker_die_suddenly(code, expected):
    ended = f"E1224 03:02:15.123000 40 api.py:869] failed (exitcode: {code}) local_rank: 2 (pid: 9)"

    assert gist(verdict_on([*JOB, warning(1, NVLINK), ended])) == expected


def test_a_port_that_came_back_at_no_known_time_with_no_failed_request_names_nobody():
    flap = [port_event(2, event).partition("] ")[2] for event in ("port error", "port active")]
    full = torch(1, "CUDA out of memory. Tried to allocate 2.00 GiB")

    assert gist(verdict_on({"job.out": [*JOB, *flap], "job.err": [watchdog(0)]})) == "unsure"
    assert gist(verdict_on({"job.out": [*JOB, *flap], "job.err": [full]})) == "application"
    assert gist(verdict_on({"job.out": [*JOB, flap[0]], "job.err": [watchdog(0)]})) == "drain n2"


def test_open_mpis_help_text_reports_a_port_error():
    block = [
        "  Local host:        n2",
        "  MPI process PID:   8812",
        "  Error number:      10 (IBV_EVENT_PORT_ERR)",
    ]
    more = "[n1:77] 63 more processes have sent help message help-openib.txt / of error event"

    assert gist(verdict_on([*JOB, *block, timed_out(1, 2)])) == "drain n2"
    assert gist(verdict_on([*JOB, *block, timed_out(1, 2), more])) == "suspect n2"


@pytest.mark.parametrize(
    ("ended", "expected"),
    [((1, 3, 4, 5), "suspect n2"), ((1, 2, 4, 5), "unsure"), ((1, 4, 5), "unsure")],
)
def test_one_accuser_names_the_one_host_that_srun_no_longer_hears_from(ended, expected):
    exits = [f"srun: error: n{n}: task {n - 1}: Exited with exit code 1" for n in ended]

    assert gist(verdict_on([*JOB, timed_out(1, 2), *exits])) == expected
