"""Ordinary variations of the input, each of which could get an innocent host drained."""

import json
from datetime import timedelta

import pytest

from mlx_exporter.postmortem.evidence import Evidence
from mlx_exporter.postmortem.gather import JobLogs, Omission
from mlx_exporter.postmortem.judge import judge
from tests.postmortem.logs import (
    LINK_DOWN,
    address,
    at,
    cancelled,
    completion,
    gist,
    info,
    kernel,
    port_event,
    read,
    started,
    timed_out,
    torch,
    verdict_on,
    warning,
    watchdog,
    xid,
)

JOB = started(*range(1, 9))
# n2's port drops. It accuses n1, its neighbours accuse it, and later n4 accuses n1.
PATHS = [
    timed_out(2, 1),
    timed_out(1, 2, time=31),
    timed_out(3, 2, time=32),
    timed_out(4, 1, time=80),
]
FLAP = [*JOB, port_event(2), *PATHS]
ACCUSED = [*JOB, timed_out(1, 2), timed_out(3, 2)]
FIRMWARE = (
    "mlx5_core 0000:9a:00.0: print_health_info:429:(pid 0): synd 0x1: firmware internal error"
)
ECC = "[rank9]: RuntimeError: CUDA error: uncorrectable ECC error encountered"
NVLINK = warning(2, "Cuda failure 'Invalid access of peer GPU memory over nvlink'", 5)


def bounce(time, port="0000:29:00.0 ens1f0np0"):
    return [
        kernel(f"mlx5_core {port}: Link {state}", time + n) for n, state in ((0, "down"), (4, "up"))
    ]


NOISE = {
    "a bystander's firmware, 13 minutes earlier": {"n7": [kernel(FIRMWARE, -780)]},
    "a bystander's firmware, at the time": {"n7": [kernel(FIRMWARE)]},
    "a victim's firmware, a minute earlier": {"n1": [kernel(FIRMWARE, -60)]},
    "a victim's Xid, 99 seconds later": {"n1": [kernel(xid(109), 99)]},
    "a victim's management Ethernet": {"n1": bounce(-120)},
    "a victim's idle port": {"n1": [kernel(LINK_DOWN.replace("mlx5_3", "mlx5_7"), -5)]},
}


@pytest.mark.parametrize("logs", NOISE.values(), ids=NOISE)
def test_another_hosts_event_changes_nothing_and_is_mentioned(logs):
    (host,) = logs
    verdict = verdict_on(FLAP, **logs)

    assert gist(verdict) == "drain n2"
    assert [fault["host"] for fault in verdict.as_json()["other_faults"]] == [host]
    assert f"{host}.dmesg:1" in " ".join(verdict.notes)
    assert gist(verdict_on(ACCUSED, **logs)) == "suspect n2"


def test_two_faults_that_explain_a_hang_equally_are_rivals():
    verdict = verdict_on([*JOB, watchdog(0)], n2=[kernel(xid(79))], n5=[kernel(FIRMWARE, -20)])

    assert gist(verdict) == "unsure"
    assert sorted(rival["host"] for rival in verdict.as_json()["rivals"]) == ["n2", "n5"]
    assert verdict.next


def test_a_fault_at_one_end_is_in_doubt_until_the_other_ends_log_is_read():
    logs = {"n1": [kernel(FIRMWARE, -20)]}

    verdict = verdict_on([*JOB, *PATHS], **logs)

    assert (gist(verdict), "kernel log of n2" in verdict.next[0]) == ("suspect n1", True)
    assert gist(verdict_on([*JOB, *PATHS], n2=["[1.0] nothing"], **logs)) == "drain n1"


@pytest.mark.parametrize("hours", [1, -8, 5.5])
def test_slurms_line_shows_the_hosts_time_zone(hours):
    offset = hours * 3600
    job = [*JOB, watchdog(0), cancelled(time=610 + offset)]

    verdict = verdict_on(job, n2=[kernel(xid(79), offset)], n1=[kernel(xid(79))])

    assert gist(verdict) == "drain n2"
    assert f"{abs(hours):g}h" in verdict.notes[0]


def test_a_victims_link_an_hour_before_is_no_cause_in_another_zone():
    bounced = [kernel(LINK_DOWN), kernel(LINK_DOWN.replace("DOWN", "ACTIVE"), 40)]
    job = [*JOB, *PATHS, cancelled(time=3600 + 90)]

    assert gist(verdict_on(job, n1=bounced, n2=[kernel(LINK_DOWN, 3600)])) == "drain n2"


def test_with_no_sign_of_the_zone_a_fault_a_whole_hour_off_leaves_a_doubt():
    job, logs = [*JOB, watchdog(0)], {"n1": [kernel(xid(79))]}

    assert gist(verdict_on(job, n2=[kernel(xid(79), 3600)], **logs)) == "suspect n1"
    assert gist(verdict_on(job, n2=[kernel(xid(79), 5000)], **logs)) == "drain n1"


def test_an_hours_silence_before_a_time_limit_is_no_zone():
    job = [*JOB, watchdog(0), cancelled("TIME LIMIT", time=600 + 3600)]

    assert gist(verdict_on(job, n2=[kernel(xid(79))], n1=[kernel(xid(79), 3000)])) == "drain n2"


def test_a_kernel_log_with_a_zone_gives_that_of_slurms_times():
    line = f"{at(0) + timedelta(hours=9):%FT%T}+09:00 n2 kernel: {xid(79)}"
    job = [*JOB, watchdog(0), cancelled(time=9 * 3600 + 610)]

    assert gist(verdict_on({"job.out": job, "syslog": [line]})) == "drain n2"


def placed(host):
    """A run that has rank 9 on that host."""
    done = "comm 0x5 rank {} nranks 16 cudaDev 0 - Init COMPLETE"
    return [*started(1, host), info(1, done.format(0)), info(host, done.format(9))]


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("slurm-700_1.out", "slurm-700_2.out"),
        ("llama-7002.out", "bert-7001.out"),
        ("train.o7002", "train.o7001"),
        ("a.log", "b.log"),
    ],
)
def test_another_runs_ranks_are_not_this_ones(own, other):
    assert gist(verdict_on({own: [ECC], other: placed(5)})) == "unsure"
    assert gist(verdict_on({own: [*placed(4), ECC], other: placed(5)})) == "drain n4"


@pytest.mark.parametrize(
    ("own", "other"),
    [("train-7.err", "train-7.out"), ("errors.err", "output.out"), ("pod/stderr", "pod/stdout")],
)
def test_one_runs_two_streams_belong_together(own, other):
    assert gist(verdict_on({own: [ECC], other: placed(5)})) == "drain n5"


@pytest.mark.parametrize("why", ["JOB REQUEUE", "PREEMPTION", "NODE FAILURE"])
def test_a_requeued_job_without_info_lines_has_its_ranks_anew(why):
    first = ["srun: error: n5: tasks 8-15: Killed", cancelled(why, -900)]

    assert gist(verdict_on([*first, ECC])) == "unsure"
    assert gist(verdict_on([ECC, *first[::-1]])) == "unsure"
    assert gist(verdict_on([*first, ECC, "srun: error: n6: tasks 8-15: Killed"])) == "drain n6"


def test_the_job_that_failed_is_judged_among_healthy_ones():
    verdict = verdict_on({"slurm-1.out": FLAP, "slurm-2.out": [*started(11, 12), cancelled(job=2)]})

    assert gist(verdict) == "drain n2"
    assert "other jobs were left out: 2" in verdict.notes[0]


@pytest.mark.parametrize(
    "end",
    [
        "srun: error: n2: task 9: Exited with exit code 137",
        "srun: error: n2: task 9: Bus error (core dumped)",
        "srun: error: n2: task 9: Exited with exit code 1",
        "srun: error: n2: task 9: Terminated",
        "ValueError: bad batch",
        "RuntimeError: DataLoader worker (pid 4411) is killed by signal: Killed.",
        cancelled(time=0),
    ],
)
def test_an_nvlink_error_after_a_neighbours_end_drains_nobody(end):
    traceback = ["Traceback (most recent call last):", '  File "train.py", line 9, in <module>']

    assert gist(verdict_on([*JOB, NVLINK])) == "drain n2"
    assert not verdict_on([*JOB, *traceback * ("Error:" in end), end, NVLINK]).suspects


def test_a_peer_that_then_refuses_a_connection_was_up():
    refusal = f"socketPollConnect: connect to {address(2)}<4011> failed : Connection refused"

    verdict = verdict_on([*JOB, timed_out(1, 2), warning(1, refusal, 40)])

    assert (gist(verdict), "died on n2" in verdict.headline) == ("application", True)


def test_a_stalled_firmware_in_plain_dmesg_may_explain_a_time_limit():
    stall = [
        "[88542.853543] mlx5_core 0000:3b:00.0: device's health compromised - reached miss count"
    ]

    assert gist(verdict_on([*JOB, cancelled("TIME LIMIT")], n2=stall)) == "suspect n2"


def test_the_host_of_the_jobs_own_error_is_no_victim():
    verdict = verdict_on([*JOB, completion(1, 2, 10, 136), completion(1, 2, 5, 249)])

    assert (gist(verdict), verdict.victims) == ("application", [])


@pytest.mark.parametrize(("seconds", "expected"), [(60, "suspect n1"), (1800, "drain n2")])
def test_an_adapters_error_long_after_the_timeouts_did_not_cause_them(seconds, expected):
    protection_error = completion(1, 2, 4, 81, time=seconds)
    job = [*JOB, timed_out(1, 2, "mlx5_0"), timed_out(2, 1, "mlx5_0"), protection_error]
    drop = "mlx5_core 0000:5e:00.0 ens1np0: Link down"

    assert gist(verdict_on(job, n2=[kernel(drop)])) == expected


RUN_STOP = (
    ':::MLLOG {"event_type": "INTERVAL_END", "key": "run_stop", "metadata": {"status": "success"}}'
)
FAILED_STEP = "srun: error: n2: task 1: Exited with exit code 1"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([FAILED_STEP, *JOB, RUN_STOP], "none"),
        ([*JOB, RUN_STOP, FAILED_STEP], "none"),
        ([FAILED_STEP, *placed(2), "step 9 | loss 2.3"], "none"),
        ([FAILED_STEP, *(f"{at(n):%F %T} step {n} loss 2.3" for n in (0, 900))], "none"),
        ([*JOB, FAILED_STEP, "Done"], "unsure"),
        ([*JOB, RUN_STOP, *placed(2), FAILED_STEP], "unsure"),
        (["hello"], "unsure"),
        ([""], "unsure"),
    ],
)
def test_no_failure_takes_a_sign_that_the_job_ran_well(lines, expected):
    assert gist(verdict_on(lines)) == expected


def test_no_failure_takes_all_of_the_input():
    logs = read({"job.out": JOB})
    assert judge(logs).kind == "none"
    logs.omissions.append(Omission("logs.tgz", "is cut short"))

    result = judge(logs).as_json()

    assert result["verdict"] == "unsure"
    assert result["omissions"] == [{"name": "logs.tgz", "why": "is cut short"}]
    assert judge(JobLogs()).kind == "unsure"


def steps(job, **logs):
    return " ".join(verdict_on(job, **logs).next)


def test_a_pod_is_no_node():
    job = [line.replace("n2:", "llama-worker-7:") for line in FLAP]

    assert "the node of pod llama-worker-7" in verdict_on(job).headline
    assert "kubectl get pod -o wide llama-worker-7" in steps(job)
    assert "scontrol" not in steps(job)
    assert "scontrol update nodename=llama-worker-7" in steps([*job, cancelled()])


def test_advice_asks_only_for_what_the_logs_lack():
    labelled = [f"{n}: {line}" for n in (1, 2) for line in started(n)]
    mpi = ["mpirun noticed that process rank 3 with PID 9 on node n2 exited on signal 6"]

    assert "`NCCL_DEBUG=INFO` and `srun --label`" in steps([watchdog(0)])
    assert "Run it again" not in steps([*labelled, watchdog(0)])
    assert "kernel log" not in steps([*labelled, watchdog(0)], n1=["[1.0] a"], n2=["[1.0] a"])
    assert "--tag-output" in steps(mpi)
    assert "NCCL" not in steps(mpi)
    assert "srun" not in steps(mpi)


def test_rails_with_no_route_get_the_cure_that_decode_knows():
    failure = "Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_5:1"
    advice = steps([*JOB, warning(1, failure)])

    assert "NCCL_CROSS_NIC=0" in advice
    assert "sinfo" not in advice


@pytest.mark.parametrize("end", [[], [torch(1, "CUDA out of memory")]], ids=["ran", "failed"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Using network Socket", "uses sockets"),
        ("NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'", "GPUDirect RDMA is off"),
        ("NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/RoCE [RO]; OOB eth0:192.0.2.1<0>", "mixes"),
    ],
)
def test_what_slows_a_job_is_a_note_unless_it_has_one_node(text, words, end):
    def report(*hosts):
        return verdict_on([*(info(host, text) for host in hosts), *end])

    assert report(1, 2).kind == ("application" if end else "none")
    assert words in " ".join(report(1, 2).notes)
    assert words not in json.dumps(report(1).as_json())


@pytest.mark.parametrize(("time", "expected"), [(-7200, "none"), (5, "unsure")])
def test_output_that_just_stops_as_a_gpu_fails_is_no_sign_of_health(time, expected):
    job = [*JOB, f"{at(0):%F %T} step 12 | loss 2.3"]

    assert gist(verdict_on(job, n2=[kernel(xid(79), time)])) == expected


def test_a_list_too_long_to_read_does_not_blame_the_host_that_logged_it():
    line = f"[{at(0):%FT%T}.121] Nodes n[1-30000] not responding, setting DOWN"

    assert not verdict_on({"job.out": [*JOB, watchdog(0)], "n1.slurmctld.log": [line]}).suspects


def test_a_silent_exporter_tells_which_end_of_a_path_failed_unless_its_host_is_up():
    def verdict(code):
        logs = read({"job.out": [*JOB, timed_out(1, 2)]})
        logs.evidence.append(Evidence("silent", code, "n2", is_system=True, file="http://n2:19683"))
        logs.answered.add("n1")
        return gist(judge(logs))

    assert (verdict("timeout"), verdict("refused")) == ("suspect n2", "unsure")
