"""The evidence that lines give, whatever a verdict then makes of it."""

import io
import json
import tarfile
from datetime import datetime

import pytest

from mlx_exporter.cli import main
from mlx_exporter.cli.inputs import InputFiles
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.postmortem.evidence import SOCKET
from mlx_exporter.postmortem.file_names import kernel_hosts, known_host
from mlx_exporter.postmortem.gather import JobLogs
from tests.postmortem.logs import (
    LINK_DOWN,
    at,
    cancelled,
    completion,
    info,
    kernel,
    port_event,
    started,
    timed_out,
    torch,
    warning,
    xid,
)

ENDINGS = ("finished", "running")


def read(*lines, file="job.out", size=None):
    data, logs = "".join(f"{line}\n" for line in lines).encode(), JobLogs()
    size = size or len(data)
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    logs.read(file, chunks, WriteTime(at(3600).timestamp()))
    return logs.evidence


def of(evidence, *kinds):
    return [item for item in evidence if item.kind in kinds]


def failures(*lines):
    """What the patterns find. A line of progress follows, so that the log's ending adds nothing."""
    return [(e.kind, e.code, e.host) for e in read(*lines, "step 2") if e.is_failure]


def ending(*lines, **options):
    ends = [e for e in read(*lines, **options) if e.kind in ENDINGS or e.code == "unrecognised"]
    return [(e.code if e.kind == "abort" else e.kind, e.line) for e in ends]


ABORTS = [
    "MPI_ABORT was invoked on rank 3 in communicator MPI_COMM_WORLD",
    "MPI_ABORT was invoked on rank 0 in communicator MPI COMMUNICATOR 3 DUP FROM 0",
    "mpirun detected that one or more processes exited with non-zero status, thus causing",
    "prterun has exited due to process rank 1 with PID 0 on",
    "Primary job  terminated normally, but 1 process returned",
    "[mpiexec@n1] HYDT_bscu_wait_for_completion (bscu_wait.c:75): one of the processes"
    " terminated badly; aborting",
    "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES",
    "application called MPI_Abort(MPI_COMM_WORLD, 1) - process 3",
    "Fatal error in PMPI_Bcast: Other MPI error, error stack:",
    "*** An error occurred in MPI_Allreduce",
    "Exited with exit code 1.",
    "# Out of bounds values : 12 FAILED",
    "  what():  [../gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 1800000ms for recv",
    "[ERROR] [launch.py:321:sigkill_handler] ['python', 'train.py'] exits with return code = 1",
]


@pytest.mark.parametrize("line", ABORTS)
def test_a_launchers_or_librarys_last_word_is_a_failure_of_no_host(line):
    assert failures(line) == [("abort", "", None)]


def test_nccl_tests_name_their_host():
    line = "n7: Test NCCL failure common.cu:958 'unhandled system error'"

    assert failures(line) == [("abort", "", "n7")]


@pytest.mark.parametrize(
    ("line", "signal", "host"),
    [
        ("srun: error: n2: task 1: Exited with exit code 137", "Killed", "n2"),
        ("srun: error: n2: task 1: Exited with exit code 139", "Segmentation fault", "n2"),
        ("srun: error: n2: task 1: Exited with exit code 135", "Bus error", "n2"),
        ("Exited with exit code 137.", "Killed", None),
        ("Exited with signal termination: Killed.", "Killed", None),
        ("failed (exitcode: -7) local_rank: 0 (pid: 7) of binary: python", "Bus error", None),
        ("DataLoader worker (pid 7) is killed by signal: Bus error. It is", "Bus error", None),
        ("Fatal Python error: Segmentation fault", "Segmentation fault", None),
        ("[n2:00165] Signal: Bus error (7)", "Bus error", "n2"),
        ("[n2:7 :0:7] Caught signal 11 (Segmentation fault: address", "Segmentation fault", "n2"),
        (
            "[n2:mpi_rank_1][error_sighandler] Caught error: Segmentation fault (signal 11)",
            "Segmentation fault",
            "n2",
        ),
        (
            "mpirun noticed that process rank 1 with PID 0 on node n2 exited on signal 9 (Killed).",
            "Killed",
            "n2",
        ),
    ],
)
def test_a_fatal_signal_has_sruns_name(line, signal, host):
    (end,) = of(read(line), "exit")

    assert (end.code, end.host, end.is_sudden_end) == (signal, host, True)


def test_a_low_exit_code_is_no_signal():
    assert not of(read("srun: error: n2: task 1: Exited with exit code 9"), "exit")[0].is_sudden_end


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        " 12: ",
        "[rank3]: ",
        "[default0]:",
        "[1,3]<stderr>:",
        "gpu03: ",
        "(Trainer pid=7, ip=192.0.2.1) ",
        "[pod/llama-0/main] 2026-12-24T03:02:11.000000001Z ",
        "2026-12-24T03:02:11.000000001Z stderr F ",
    ],
)
@pytest.mark.parametrize(
    ("text", "kind", "code"),
    [
        ("KeyError: 'labels'", "exception", "KeyError"),
        ("AssertionError", "exception", "AssertionError"),
        ("Exception: no data", "exception", "Exception"),
        ("yaml.scanner.ScannerError: while scanning", "exception", "ScannerError"),
        ("RuntimeError: NCCL Error 2: unhandled system error", "abort", "RuntimeError"),
        ("subprocess.CalledProcessError: Command 'x' died", "abort", "CalledProcessError"),
    ],
)
def test_a_tracebacks_last_line(prefix, text, kind, code):
    assert failures(prefix + text) == [(kind, code, None)]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("KeyError: 'TORCH_COMPILE'", "exception"),
        ("ValueError: TORCH_COMPILE must be 0 or 1", "exception"),
        ("ValueError: no column named MEMBERSHIP", "exception"),
        ("ValueError: no class named igloo", "exception"),
        ("KeyError: 'CUDA_VISIBLE_DEVICES'", "exception"),
        ("AttributeError: 'Batch' object has no attribute 'signal'", "exception"),
        ("ModuleNotFoundError: No module named 'websocket'", "exception"),
        ("RuntimeError: MPI_ERR_PROC_FAILED", "abort"),
        ("RuntimeError: Fatal error in PMPI_Allreduce", "abort"),
        ("RuntimeError: OpenMPI has shut down", "abort"),
        ("RuntimeError: ProcessGroupGloo was aborted", "abort"),
    ],
)
def test_a_librarys_name_in_a_programs_own_words_does_not_make_its_exception_secondary(text, kind):
    assert [found for found, _, _ in failures(text)] == [kind]


@pytest.mark.parametrize(
    "lines",
    [
        ["x.py:3: UserWarning: Failed to load image extension: OSError: libjpeg.so"],
        ["WARNING: ValueError: bad sample, skipped"],
        ["[rank0]: UserWarning: ValueError: bad sample"],
        ["[rank0]:[W1224 03:02:11.1 init.cpp:7] ValueError: bad sample"],
        ["2026-12-24 03:02:11 INFO [worker 1]: KeyError: 3"],
        ["    ValueError: if the shapes differ"],
        ["MeanSquaredError: 0.02"],
        ["x.py:3: UserWarning: no plugin: Traceback (most recent call last):", "ImportError: a"],
        ["Exception ignored in: <function>", "Traceback (most recent call last):", "OSError: a"],
    ],
)
def test_an_exception_that_is_quoted_or_ignored_is_no_failure(lines):
    assert not [item for item in read("step 1", *lines) if item.is_failure]


def test_an_ignored_exception_hides_no_other():
    lines = "Exception ignored in: <function>", "[rank1]: KeyError: 1", "OSError: a", "TypeError: b"

    assert [code for _, code, _ in failures(*lines)] == ["KeyError", "TypeError"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (
            "NET/IB : req 0/1 tag 0 peer 192.0.2.6<5> collective mismatch error",
            "collective_mismatch",
        ),
        ("Duplicate GPU detected : rank 0 and rank 8 both on CUDA device 1000", "duplicate_gpu"),
    ],
)
def test_nccl_reports_the_jobs_own_mistakes(text, code):
    assert failures(warning(1, text)) == [("exception", code, "n1")]


GLOO = "[../third_party/gloo/gloo/transport/tcp/pair.cc:598]"
CONNECT = "socketPollConnect: connect to 192.0.2.3<41337> returned"
ABORT, REFUSED = ("abort", None), ("refused", "192.0.2.3")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (warning(1, "socketStartConnect: connect to 192.0.2.3<4> failed : Software"), [ABORT]),
        (warning(1, f"{CONNECT} Connection refused, exceeded error retry"), [REFUSED, ABORT]),
        (warning(1, "Net : Connect to 192.0.2.3<4> failed : Connection refused"), [REFUSED, ABORT]),
        (warning(1, "socketPollConnect: connect returned Connection refused, exceeded"), [ABORT]),
        (warning(1, f"{CONNECT} No route to host, exceeded"), [("unreachable", "192.0.2.3")]),
        (info(1, f"{CONNECT} No route to host, retrying (1/34) after sleep for 100 msec"), []),
        (info(1, f"{CONNECT} Connection refused, retrying (1/34)"), []),
        (f"{GLOO} connect [192.0.2.3]:2226: Connection refused", [REFUSED, ABORT]),
        (f"{GLOO} connect [127.0.1.1]:2226: Connection refused", [ABORT]),
        (
            f"{GLOO} timed out connecting: SO_ERROR: Connection refused, remote=[192.0.2.3]:2",
            [REFUSED, ABORT],
        ),
        (f"{GLOO} ERROR failed to connect, willRetry=1, remote=[192.0.2.3]:2: refused", []),
        (f"{GLOO} Connection closed by peer [192.0.2.3]:7873", [("peer_left", "192.0.2.3")]),
        ("SocketHandShakePlugin: connect()192.0.2.3:16001: Connection refused [111]", [REFUSED]),
    ],
)
def test_connections(line, expected):
    found = of(read(line, "step 2"), "abort", "refused", "unreachable", "peer_left")

    assert [(item.kind, item.peer) for item in found] == expected
    assert all(item.device == SOCKET for item in of(found, "refused", "unreachable"))


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("srun: error: Node failure on n[1-30000]", "node_failure"),
        ("srun: error: n[1-30000]: tasks 0-29999: Killed", "exit"),
        (
            "Dec 24 03:02:11 ctl slurmctld[1]: Killing JobId=7 on failed node n[1-30000]",
            "node_failure",
        ),
    ],
)
def test_a_list_too_long_to_unfold_is_evidence_of_no_host(line, kind):
    assert [(e.host, e.wrapper) for e in of(read(line), kind)] == [(None, None)]


def test_a_long_list_is_read_to_its_end():
    hosts = [f"node{number:04}" for number in range(1000)]
    found = read(f"srun: error: {','.join(hosts)}: tasks 0-999: Killed")

    assert [item.host for item in of(found, "exit")] == hosts


RUN_STOP = ':::MLLOG {{"key": "run_stop", "value": null, "metadata": {{"status": "{}"}}}}'


@pytest.mark.parametrize(
    "line",
    [
        RUN_STOP.format("success"),
        " 0: ENDING TIMING RUN AT 2026-12-24 03:02:11 AM",
        "Successfully completed.",
        "# Avg bus bandwidth    : 182.3",
    ],
)
def test_some_lines_mean_finished_anywhere(line):
    assert ending("step 1", line, *["copying results"] * 1000) == [("finished", 2)]
    assert ending(line, file="n1.syslog") == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("2026-12-24 03:02:11 Training finished", "finished"),
        ("Finished training at step 1000", "finished"),
        ("Done", "finished"),
        (" 3: [2026-12-24 03:02:11] INFO: All done!", "finished"),
        ("Job finished at Thu Dec 24", "finished"),
        ("Epoch 3: training complete", "running"),
        ("iteration      812/ 1000 | lm loss: 2.1E+00", "running"),
        ("epoch 3 val error: 0.2", "running"),
        (" 45%|####      | 45/100 [00:12<00:15,  3.6it/s]", "running"),
        (info(1, "Connected all rings"), "running"),
        (info(1, "comm 0x1 rank 0 nranks 8 cudaDev 0 busId 1 - Abort COMPLETE"), "running"),
        ("run.sh: line 3:  4242 Segmentation fault      (core dumped) ./a.out", "unrecognised"),
        ("run.sh: line 3:  4242 Killed                  python train.py", "unrecognised"),
        ("FATAL: container creation failed", "unrecognised"),
        ("Couldn't read/write remote address", "unrecognised"),
        ("[Trainer] step 7 got SomethingError: no data", "unrecognised"),
        ("srun: error: Unable to create step for job 7", "unrecognised"),
        ("Job finished with exit code 1", "unrecognised"),
        ("Loading data... done", None),
        ("val error: 0.2", None),
        ("Validation ERROR = 1.5e-3", None),
        ("12 passed, 0 FAILED", None),
        ("WARNING: Couldn't set the affinity: Permission denied", None),
        (warning(1, "[Service thread] Accept failed: Resource busy"), None),
        (RUN_STOP.format("aborted"), None),
        ('echo "ENDING TIMING RUN AT $end"', None),
        (cancelled("TIME LIMIT"), None),
        ("srun: Terminating job step 77.0", None),
    ],
)
def test_how_a_log_ends(line, expected):
    assert ending("hello", line, "") == ([(expected, 2)] if expected else [])


TEARDOWN = info(1, "comm 0x1 rank 0 nranks 8 cudaDev 0 busId 1 - Destroy COMPLETE")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["FATAL: no data", "step 2"], [("running", 2)]),
        (["step 1", "Training finished", TEARDOWN], [("finished", 2)]),
        (["step 1", "FATAL: no data", TEARDOWN], [("unrecognised", 2)]),
        (["step 1", "Done"], [("finished", 2)]),
        (["step 1", "Segmentation fault", "Done"], [("unrecognised", 2)]),
        (["step 1", "Segmentation fault", "Training finished"], [("unrecognised", 2)]),
        (["step 1", "KeyError: 3", "Done"], [("running", 1)]),
        (["Done", "Traceback (most recent call last):", "KeyError: 3"], []),
        (["Training finished", "srun: error: n1: task 0: Killed"], [("finished", 1)]),
        ([timed_out(1, 2), info(1, "proxy.cc:874 -> 6 [Progress Thread]")], []),
        ([f"10%|#\r20%|##{cancelled()}"], [("running", 1)]),
        (["step 1", *["hello"] * 2000], []),
        (["Exited with exit code 1.", "The output (if any) follows:", "Training finished"], []),
        (["#!/bin/sh", "for i in 1 2; do", "done"], []),
        ([kernel("nvme0: ERROR at step 3")], []),
        ([xid(79), "NVRM: FATAL"], []),
    ],
)
def test_the_last_line_that_decides_is_the_ending(lines, expected):
    assert ending(*lines) == expected


@pytest.mark.parametrize("size", [1000, 70_000, None])
def test_an_ending_has_its_line_and_time_however_the_log_is_cut(size):
    (end,) = read(*["hello " * 10] * 5000, f"{at(5):%F %T} Training finished", "bye", size=size)

    assert (end.kind, end.line, end.time) == ("finished", 5001, at(5))


def test_a_system_log_has_no_ending():
    assert ending("backup: Training finished", file="n1.syslog") == []


def test_times_are_noted_after_an_undated_exit():
    lines = "srun: error: n1: task 0: Exited with exit code 1", f"{at(0)} a", f"{at(900)} b"

    assert [item.time for item in of(read(*lines), "clock")] == [at(0), at(900)]


def gpu(number, text):
    return f"NVRM: Xid (PCI:0000:5d:00): {number}, {text}"


RECOVERY = "GPU recovery action changed from"
SXID = "nvidia-nvswitch1: SXid (PCI:0000:06:00.0): 20034,"


@pytest.mark.parametrize(
    ("line", "code"),
    [
        *((xid(number), f"xid_{number}") for number in (46, 136, 155, 156, 158)),
        *((gpu(n, "TLW_RX Fatal XC0 i0 Link 01"), f"xid_{n}") for n in range(146, 151)),
        *((gpu(n, "TLW_RX Nonfatal XC0 i0 Link 01"), None) for n in range(144, 151)),
        (xid(146), None),
        (gpu(154, f"{RECOVERY} 0x0 (None) to 0x2 (Node Reboot Required)"), "xid_154"),
        (gpu(154, f"{RECOVERY} 0x0 (None) to 0x4 (Drain and Reset)"), "xid_154"),
        (gpu(154, f"{RECOVERY} 0x1 (GPU Reset Required) to 0x0 (None)"), None),
        (f"{SXID} Fatal, Link 48 LTSSM Fault Up", "sxid_20034"),
        (f"{SXID} Non-fatal, Link 28 RX Short Error Rate", None),
    ],
)
def test_gpu_faults(line, code):
    found = [(e.kind, e.code, e.wrapper) for e in read(line, file="n1.dmesg")]

    assert found == ([("gpu_fault", code, None)] if code else [])


DUMP = "Received a dump signal due to a collective timeout. Last enqueued NCCL work: 9, last"


@pytest.mark.parametrize(
    ("text", "waits_in"),
    [
        ("at work sequence id: 7 PG status: last enqueued work: 9, last completed work: 5", 7),
        ("at work: 7, last enqueued NCCL work: 9, last completed NCCL work: 5.", 7),
        (f"{DUMP} completed NCCL work: 5.", 6),
        (f"{DUMP} completed NCCL work: -1.", 1),
        (f"{DUMP} completed NCCL work: 9.", None),
    ],
)
def test_where_a_rank_waits(text, waits_in):
    (item,) = of(read(torch(3, f"[PG ID 0 PG GUID 0(default_pg) Rank 3] {text}")), "progress")

    assert (item.rank, item.number, item.waits_in) == (3, 9, waits_in)


@pytest.mark.parametrize("before", ["", " 45%|####  | 45/100"])
def test_slurms_time_is_no_host(before):
    line = "[2026-12-24T03:02:11.123] error: Detected 1 oom_kill event in StepId=7006.0. Some"

    (item,) = of(read(before + line), "out_of_memory")

    assert (item.host, item.wrapper, item.number, item.is_slurms) == (None, None, 7006, True)
    assert item.time == datetime(2026, 12, 24, 3, 2, 11, 123_000)


def test_only_slurms_times_are_marked():
    lines = timed_out(1, 2), cancelled(), "[2026-12-24T03:30:00.123] error: Unable to unlink"

    assert [e.line for e in read(*lines) if e.is_slurms] == [2, 3]


def test_a_cancellation_gives_its_signal():
    line = cancelled().removesuffix("***") + "DUE to SIGNAL Terminated ***"

    assert [(e.code, e.number) for e in of(read(line), "cancelled")] == [("signal terminated", 77)]


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        *((completion(1, 2, status, 0), "queue_error") for status in (2, 8, 9)),
        (completion(1, 2, 10, 136), "bad_request"),
        (port_event(1, "local access violation work queue error"), "queue_error"),
        (port_event(1, "invalid request local work queue error"), "queue_error"),
        ("IB Async event on rxe0: GID table change on port 1", "gid_change"),
        (info(1, "NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'"), "slow"),
    ],
)
def test_the_kind_of_a_fault(line, kind):
    assert [item.is_system for item in of(read(line), kind)] == [False]


@pytest.mark.parametrize("event", ["qp_access_error", "qp_request_error"])
def test_the_mtu_is_among_the_causes_of_a_queue_event(capsys, event):
    main(["explain", event, "--format", "json"])

    assert "MTU" in json.loads(capsys.readouterr().out)["check"]


PCI = "0000:5e:00.0"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (kernel("infiniband rxe0: set down"), ("port_down", "rxe0", None, None)),
        (kernel("infiniband rxe0: set active"), ("port_active", "rxe0", None, None)),
        (kernel(LINK_DOWN.replace("DOWN", "ACTIVE")), ("port_active", "mlx5_3", None, PCI)),
        (kernel(f"mlx5_core {PCI} eth3: Link up"), ("port_active", None, "eth3", PCI)),
        (kernel("mlx4_en: eth3: Link Up"), ("port_active", None, "eth3", None)),
        (port_event(1, "port active"), ("port_active", "mlx5_3", None, None)),
        ("IB Async event on rxe0: port active on port 1", ("port_active", "rxe0", None, None)),
    ],
)
def test_a_ports_change_names_the_port(line, expected):
    (item,) = of(read(line), "port_down", "port_active")

    assert (item.kind, item.device, item.netdev, item.pci_address) == expected


@pytest.mark.parametrize(("second", "hosts"), [("RoCE", ["n1"]), ("IB", [])])
def test_mixed_link_layers(second, hosts):
    line = info(1, f"NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/{second} [RO]; OOB ib0:192.0.2.1<0>")
    found = read(line)

    assert [e.host for e in of(found, "slow") if e.code == "mixed_link_layers"] == hosts
    assert [(e.code, e.address) for e in of(found, "identity")] == [("nccl_info", "192.0.2.1")]


def test_only_nccls_info_lines_are_marked_as_such():
    found = of(read(*started(1), timed_out(1, 2)), "identity")

    assert [(e.line, e.code) for e in found] == [(1, "nccl_info"), (3, "")]


@pytest.mark.parametrize(
    ("file", "line", "launcher"),
    [
        ("job.out", "srun: error: n{0}: task {0}: Killed", "slurm"),
        ("slurm-7_1.out", "hello", "slurm"),
        ("job.out", "Exited with exit code 1.", "lsf"),
        ("job.out", ABORTS[0], "mpi"),
        ("job.out", "[1,{0}]<stdout>:hello", "mpi"),
        ("job.out", "Got completion with error 12, vendor code=0x81, dest rank={0}", "mpi"),
        ("job.out", "2026-12-24T03:02:11.1Z stdout F hello", "pod"),
        ("job.out", "2026-12-24T03:02:11.000000001Z hello", "pod"),
        ("job.out", "[pod/llama-{0}/main] hello", "pod"),
        ("copy/var/log/pods/ml_llama-0_1/main/0.log", "hello", "pod"),
        ("job.out", "2026-12-24T03:02:11Z hello", None),
    ],
)
def test_what_ran_the_job(file, line, launcher):
    found = of(read(*map(line.format, range(50)), file=file), "launcher")

    assert {item.code for item in found} == {launcher} - {None}
    assert len(found) <= 2


def heading(hosts):
    return "-" * 16, hosts, "-" * 16


@pytest.mark.parametrize("size", [1, 7, 5000, None])
@pytest.mark.parametrize("blank", ["", "\n"])
def test_dshbaks_headings_name_the_hosts(size, blank):
    quiet = [kernel("audit: type=1400")] * 100
    lines = [
        *(*heading("gpu[001-003]"), *quiet, kernel(xid(79))),
        *heading("gpu004"),
        *(*heading("gpu007"), kernel(LINK_DOWN), *quiet),
        *(*heading("gpu[1-30000]"), kernel(xid(48))),
    ]

    found = read(*(line + blank for line in lines), file="gpu001-016.dmesg", size=size)

    assert [(e.wrapper, e.code, e.is_system) for e in found] == [
        *((f"gpu00{number}", "xid_79", True) for number in (1, 2, 3)),
        ("gpu007", "port_down", True),
        (None, "xid_48", True),
    ]


def test_a_title_between_rules_is_no_host():
    assert read("-" * 40, "Kernel", "-" * 40, kernel(xid(79)))[0].wrapper is None


@pytest.mark.parametrize(
    "name", ["gpu001-016", "gpu[001-016]", "gpu001-gpu016", "gpu001..016", "gpu001,gpu002"]
)
@pytest.mark.parametrize("form", ["{}.dmesg", "dmesg-{}.txt", "{}/dmesg"])
@pytest.mark.parametrize("known", [(), ("gpu001",)])
def test_a_name_with_a_range_names_nobody(name, form, known):
    file = form.format(name)

    assert file not in kernel_hosts([file, "other/dmesg"], known)
    assert known_host(file, known) is None


@pytest.mark.parametrize(
    ("hosts", "known"),
    [(["c201-014"], ()), (["ip-10-20-3-5"], ()), (["r1-2"], ["r1-2"]), (["r1-2", "r1-3"], ())],
)
def test_a_hosts_name_can_look_like_a_range(hosts, known):
    expected = {f"{host}.dmesg": host for host in hosts}

    assert kernel_hosts(expected, known) == expected


SOSREPORT = "sosreport-gpu03-2026-12-24-abcdefg"
SNAPSHOT = "sysinfo-snapshot-v3.7.9.9-gpu03-20261224-031000"
BUG_REPORT = "_" * 44, "", "Start of NVIDIA bug report log file.", "", "uname: Linux gpu03 5.15.0"


@pytest.mark.parametrize(
    ("file", "header"),
    [
        (f"{SOSREPORT}.tar.xz/{SOSREPORT}/sos_commands/logs/boot0", ()),
        (f"case.tgz/{SNAPSHOT}/commands_txt_output/log.out", ()),
        ("nvidia-bug-report.log.gz", BUG_REPORT),
        ("renamed.txt", BUG_REPORT),
    ],
)
def test_all_of_a_bundle_is_its_hosts_system_log(file, header):
    found = read(*header, kernel(xid(79)), "KeyError: 3", timed_out(3, 1), "FATAL", file=file)

    assert {(e.wrapper, e.is_system) for e in found} == {("gpu03", True)}
    assert {e.kind for e in found} == {"gpu_fault", "identity", "unreachable"}


@pytest.mark.parametrize(("folder", "skips"), [(SOSREPORT, 0), (SNAPSHOT, 0), ("logs", 1)])
def test_a_bundles_binary_files_are_not_mentioned(tmp_path, folder, skips):
    data, problems = bytes(range(256)) * 4, []
    member = tarfile.TarInfo(f"{folder}/firmware.bin")
    member.size = len(data)
    with tarfile.open(tmp_path / "case.tar", "w") as archive:
        archive.addfile(member, io.BytesIO(data))

    assert not list(InputFiles(problems.append, lambda _size: None).logs(str(tmp_path)))
    assert len(problems) == skips
