"""Lines as they really come: glued, folded, endless."""

import json

import pytest

from mlx_exporter.logs.parse.limits import MAX_LINE_BYTES, MAX_REPEATS
from mlx_exporter.logs.parse.reader import LineReader
from mlx_exporter.logs.parse.scanner import Scanner
from tests.logs.parse.samples import dump, errors, faults, gaps, lines, nccl, nvme, perftest

SYSLOG = "Jan  5 10:00:00 node17 "


def test_messages_glued_on_one_line():
    text = nccl(12, 129, host="a1", hca="mlx5_1") + " " + nccl(5, 249, host="b1") + perftest(4)

    assert [(e.status, e.device) for e in errors(text)] == [
        ("retry_exc_err", "mlx5_1"),
        ("wr_flush_err", None),
        ("loc_prot_err", None),
    ]
    assert [error.host for error in errors(text)][:2] == ["a1", "b1"]


@pytest.mark.parametrize("times", [1, 3, 5000])
def test_syslogs_folded_repeats_are_counted(times):
    first = f"{SYSLOG}kernel: {nvme()}"
    inline = f"{SYSLOG}kernel: message repeated {times} times: [ {nvme()}]"
    classic = f"{SYSLOG}last message repeated {times} times"

    assert len(errors(lines(first, inline))) == 1 + times
    assert len(errors(lines(first, "", classic, "", classic))) == 1 + 2 * times
    assert len(errors(lines(first, classic, classic))) == 1 + 2 * times
    assert len(errors(lines(first, f"{SYSLOG}cron: ran", classic))) == 1


def test_a_claim_of_endless_repeats_is_capped():
    reports = faults(f"message repeated 9999999999 times: [ {nvme()}]", "completion")

    assert sum(report.count for report in reports) == MAX_REPEATS
    assert len(reports) < 100
    assert len(gaps(f"message repeated 100001 times: [ {nvme()}]", "too_many_repeats")) == 1


def test_repeats_of_nothing_are_not_read(monkeypatch):
    monkeypatch.setattr(LineReader, "read", None)

    assert errors(lines(["message repeated 999 times: ["] * 100)) == []


def test_rays_folded_line_is_one_error_since_the_others_may_differ():
    (error,) = errors(f"(Worker pid=8, ip=192.0.2.7) {nccl()} [repeated 7x across cluster]")

    assert error.host == "192.0.2.7"


def test_an_exception_quoted_in_a_json_log():
    assert len(errors(json.dumps({"level": "error", "text": lines(dump(), nccl())}))) == 1


def test_lines_are_numbered_from_one():
    text = lines(["noise"] * 20_000, nvme(), "x" * (3 * MAX_LINE_BYTES), "a\rb", nvme())

    assert [error.line for error in errors(text)] == [20_001, 20_004]


@pytest.mark.parametrize("gap", [400, 997, MAX_LINE_BYTES - 1500, MAX_LINE_BYTES - 20, 100_000])
def test_an_endless_line_loses_no_error(gap):
    text = ("." * gap + perftest(12, "0x81") + " ") * (400_000 // (gap + 40) + 1)

    assert [e.vendor_syndrome for e in errors(text)] == [0x81] * text.count("Failed")
    assert len(gaps(text, "long_line")) == 1


def test_an_endless_line_of_escaped_lines_loses_no_error():
    assert len(errors("#012".join([perftest()] * 10_000))) == 10_000


@pytest.mark.parametrize("filler", [b"x", b"\0", b"42%\r"])
def test_an_endless_line_is_not_kept(filler):
    scanner = Scanner()

    scanner.feed(filler * 2_000_000)

    assert scanner.size_bytes <= 2 * MAX_LINE_BYTES


def test_a_hole_in_the_middle_of_a_line_is_no_part_of_it():
    line = nvme().encode()

    assert len(errors(line[:22] + bytes(300_000) + line[22:])) == 1
