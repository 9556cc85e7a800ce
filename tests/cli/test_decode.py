import gzip
import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from mlx_exporter import scan, scan_all
from tests.logs.parse.samples import case, dump, lines, nccl, says
from tests.support.exporter import MLX_EXPORTER
from tests.support.paths import CASES
from tests.support.tools import run, run_forked
from tests.support.waiting import wait_for


def decode(*args, text=None, status=0):
    return run_forked(MLX_EXPORTER, "decode", *args, input=text or "", status=status)


def objects(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_json_has_the_documented_fields():
    path = CASES / "perftest-01.log"

    (error,) = objects(decode("--format", "json", path))

    assert (
        error.items()
        >= {
            "status": "rem_access_err",
            "syndrome": "0x13",
            "vendor_syndrome": "0x88",
            "device": None,
            "host": "node11",
            "peer": None,
            "qp_number": 0x123,
            "operation": "rdma_read",
            "producer": "perftest",
            "owner": "application",
            "file": str(path),
            "line": 2,
        }.items()
    )


@pytest.mark.parametrize("first_line", [0, 1], ids=["with header", "rows alone"])
def test_a_pasted_dump_is_explained(first_line):
    shown = decode(text=lines(case("rdmacore-01").splitlines()[first_line:])).stdout

    for words in "Remote access error", "application:", "Check next", "0x96cd", "8751", "849":
        assert words in shown


def test_the_first_error_that_is_no_flush_is_on_top():
    flushes = [nccl(5, 249, host=f"n{number}") for number in range(40)]

    shown = decode(text=lines(flushes, [nccl(12, 129, host="n7", hca="mlx5_3")] * 2)).stdout

    assert shown.startswith("42 failed completions. The first that is not a flush:\n\nTransport")
    assert "2 n7 mlx5_3 retry_exc_err 0x81 fabric standard input, line 41" in " ".join(
        shown.split()
    )
    assert "And 16 more" in shown


def test_silence_is_explained_and_nic_events_are_shown():
    shown = decode(CASES / "negative-02.log").stdout

    for words in "No RDMA completion errors", "firmware_stalled", "NCCL_DEBUG", "MLX5_DEBUG_FILE":
        assert words in shown


NEW_YEAR_2025 = 1_735_693_200
MIXED = case("qpevent-03") + case("modifyqp-01") + lines(nccl())


def test_plain_json_and_scan_give_completions_only_and_all_gives_every_kind():
    every = objects(decode("--all", "--format", "json", text=MIXED))

    assert [(f["kind"], f["code"], f["errno"], f["owner"], f["line"]) for f in every] == [
        ("event", "qp_access_error", None, "application", 1),
        ("setup", "modify_qp_failed", "ENODATA", "host", 2),
        ("completion", "rem_access_err", None, "application", 3),
    ]
    assert objects(decode("--format", "json", text=MIXED)) == every[2:]
    assert [error.status for error in scan([MIXED.encode()])] == ["rem_access_err"]
    for fault, shown in zip(scan_all([MIXED.encode()]), every, strict=True):
        assert (fault.code, fault.errno, fault.device) == (
            shown["code"],
            shown["errno"],
            shown["device"],
        )
        assert {name for name in shown if not hasattr(fault, name)} == {"file"}


def test_text_hides_no_kind_and_no_code_behind_a_flood():
    flood = [nccl(host=f"n{number}") for number in range(2000)]

    shown = decode(text=lines(flood, nccl(4, 81, host="last")) + MIXED).stdout

    for words in "loc_prot_err 0x51", "modify_qp_failed ENODATA", "qp_access_error", "2026-12-25":
        assert words in shown


def test_the_earliest_fault_is_first_whatever_the_order_of_the_arguments(tmp_path):
    logs = {
        "a": lines(nccl(host="undated")),
        "b": lines(f"2026-01-05T10:00:09Z {nccl(host='victim')}"),
        "c": lines(f"2026-01-05T11:00:01+01:00 {says('WARN Call to ibv_reg_mr failed')}"),
        "d": lines(f"2026-01-05T10:00:05Z {nccl(host='cause')}", nccl(host="then")),
    }
    for name, text in logs.items():
        (tmp_path / name).write_text(text)
    paths = sorted(tmp_path.iterdir())

    every = objects(decode("--all", "--format", "json", *paths))
    shown = decode(*paths).stdout

    assert [f["host"] for f in every] == ["node0", "cause", "then", "victim", "undated"]
    assert shown.index("reg_mr_failed") < shown.index("10:00:05") < shown.index("victim")
    assert shown == decode(*reversed(paths)).stdout == decode(tmp_path).stdout


@pytest.mark.parametrize(
    ("times", "order"),
    [
        (["2026-01-05 10:00:00", "2026-01-04 10:00:00"], [2, 1]),
        (["2026-01-05 10:00:00.9", "2026-01-05 10:00:00"], [1, 2]),
        (["2026-01-05 10:00:00Z", "2026-01-04 10:00:00"], [1, 2]),
    ],
    ids=["joined the wrong way round", "rounded", "zone unknown"],
)
def test_within_a_log_times_overrule_the_lines_only_where_they_can_be_compared(times, order):
    text = lines([f"[{time}] {nccl()}" for time in times])

    assert [f["line"] for f in objects(decode("--all", "--format", "json", text=text))] == order


def test_a_date_with_no_year_takes_it_from_its_file_or_member(tmp_path):
    (log := tmp_path / "syslog").write_text(f"Dec 31 23:59:58 n1 app: {nccl()}")
    os.utime(log, (NEW_YEAR_2025, NEW_YEAR_2025))
    run("tar", "-czf", tmp_path / "bundle.tgz", "-C", tmp_path, "syslog")

    times = [fault["time"] for fault in objects(decode("--format", "json", tmp_path))]

    assert times == ["2024-12-31T23:59:58"] * 2


def test_advice_fits_the_producer_and_the_errno():
    def advice(text):
        return decode(text=text).stdout

    assert "NCCL" not in advice(case("rdmacore-01")) + advice(lines(dump(codes="5104")))
    assert "NCCL_NET_GDR_LEVEL" in advice(lines(nccl(4, 81)))
    assert "NCCL_DEBUG" not in advice(case("regmr-01")) + advice(case("negative-04"))
    no_gid, no_path = advice(case("modifyqp-01")), advice(case("modifyqp-03"))
    assert ("NCCL_IB_GID_INDEX" in no_gid, "ping" in no_gid) == (True, False)
    assert ("NCCL_IB_GID_INDEX" in no_path, "ping" in no_path) == (False, True)


def test_what_was_skipped_is_said_and_is_no_failure(tmp_path):
    (tmp_path / "job.log").write_text(case("nccl-02"))
    (tmp_path / "core").write_bytes(bytes(range(256)))

    assert f"Skipped {tmp_path}/core, which is not text." in decode(tmp_path).stdout
    assert "Skipped" in decode("--format", "json", tmp_path).stderr


def test_a_cut_off_dump_is_called_incomplete():
    text = lines("start", dump()[:4])

    assert "incomplete dump at standard input, line 2" in decode(text=text).stdout
    as_json = decode("--format", "json", text=text)
    assert (as_json.stdout, "incomplete" in as_json.stderr) == ("", True)


def test_files_are_read_past_one_that_fails(tmp_path):
    packed = gzip.compress(case("nccl-02").encode() + os.urandom(100_000))
    (tmp_path / "whole.gz").write_bytes(packed)
    (tmp_path / "cut.gz").write_bytes(packed[:-5000])
    names = [tmp_path / name for name in ("absent", "cut.gz", "whole.gz")]

    done = decode("--format", "json", *names, status=2)

    assert [error["file"] for error in objects(done)] == [str(names[1]), str(names[2])]
    assert len(done.stderr.splitlines()) == 2


@pytest.mark.parametrize(
    ("pack", "hint"),
    [(lambda t: t.encode("utf-16"), "iconv"), (lambda t: b"PK\3\4" + t.encode(), "unzip")],
)
def test_a_file_that_would_only_seem_clean_is_refused(tmp_path, pack, hint):
    (tmp_path / "log").write_bytes(pack(case("nccl-02")))

    assert hint in decode(tmp_path / "log", status=2).stderr


def test_neither_a_log_nor_its_name_can_steer_the_terminal(tmp_path):
    path = tmp_path / os.fsdecode(b"[red]\x1b]0;title\x07\xff.log")
    path.write_text("\x1b]0;title\x07" + nccl(host="n\x1b[2J1", hca="mlx5_\x1b[2J1") + "\x9b\n")

    shown = decode(path, path).stdout

    assert "mlx5_1" in shown
    assert "[red]\\x1b]0;title" in shown.replace("\n", "").replace(" ", "")
    assert shown.replace("\n", "").isprintable()


def test_a_slow_input_shows_progress_on_a_terminal():
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": terminal}
    env = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen([MLX_EXPORTER, "decode"], **pipes, env=env) as process:

        def shows_progress():
            process.stdin.write(b"step done\n" * 200_000)
            with suppress(BlockingIOError):
                return b"Reading" in os.read(screen, 65536)

        wait_for(shows_progress)


def test_a_reader_that_stops_early_causes_no_traceback(tmp_path):
    (tmp_path / "log").write_text(lines([nccl()] * 5000))

    done = run(
        "sh", "-c", '"$0" decode --format json "$1" | head -1', MLX_EXPORTER, tmp_path / "log"
    )

    assert (len(objects(done)), done.stderr) == (1, "")


@pytest.mark.parametrize("lines_between", [0, 30_000])
def test_a_pcie_error_counts_however_late_the_log_shows_the_adapter(lines_between):
    error = "pci 0000:{}:00.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer"
    between = ["usb 1-1: new high-speed USB device number 2 using xhci_hcd"] * lines_between
    driver = "mlx5_core 0000:10:00.0: firmware version: 28.39.1002"
    log = "\n".join([error.format(10), error.format(20), *between, driver]).encode()

    found = [(own.code, own.pci_address) for own in scan_all([log])]

    assert found == [("pcie_error", "0000:10:00.0")]
