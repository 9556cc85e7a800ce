"""The time in a line, and when its fault is judged to have happened."""

import json
from datetime import UTC, datetime

import pytest

from mlx_exporter.logs.parse.times import WriteTime
from tests.logs.parse.samples import dump, faults, lines, nccl, nvme

HOUR = 3600
NOW = datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()
NAIVE, IN_UTC = "2026-01-05T10:00:00", "2026-01-05T10:00:00+00:00"


def only(text, written=None):
    (fault,) = faults(text, written=written or WriteTime(NOW))
    return fault


def at(seconds):
    return f"[{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}] {nccl()}"


@pytest.mark.parametrize(
    ("prefix", "time"),
    [
        ("Jan  5 10:00:00 node17 kernel: [ 8640.123456] ", NAIVE),
        ("JAN 05 10:00:00 node17 app: ", NAIVE),
        ("Dec 31 23:59:59 node17 app: ", "2025-12-31T23:59:59"),
        ("Feb 29 10:00:00 node17 app: ", "2024-02-29T10:00:00"),
        ("node17: 2026-01-05T11:00:00.25+01:00 node17 app: ", "2026-01-05T11:00:00.250000+01:00"),
        ("<4>1 2026-01-05T10:00:00Z node17 app - - - ", IN_UTC),
        ("2026-01-05T10:00:00+0000 node17 kernel: ", IN_UTC),
        ("2026-01-05 10:00:00.000 +0000 UTC ", IN_UTC),
        ("[2026-01-05 15:30:00 +05:30] ", "2026-01-05T15:30:00+05:30"),
        ("2026-01-05 10:00:00 -1234 ", NAIVE),
        ("Mon 2026-01-05 10:00:00 UTC node17 kernel: ", IN_UTC),
        ("1767607200.000000 node17 kernel: ", IN_UTC),
        ("2026-01-05T10:00:00.000000000Z stderr F [2026-01-05 19:00:00] ", IN_UTC),
        ("kern  :warn  : [Sun Jan  5 10:00:00 2025] ", "2025-01-05T10:00:00"),
        ("2026-01-05T10:00:00,000000+00:00 ", IN_UTC),
        ("[2026-01-05 10:00:00] ", NAIVE),
        ("[1767607200.000000] [node7:11884:0] ", IN_UTC),
        ("E0105 10:00:00.500000  8274 worker.cpp:654] ", f"{NAIVE}.500000"),
        ("F20260105 10:00:00.000000 61230 io.cc:811] ", NAIVE),
        ("[rank3]:[E105 10:00:00.939894207 ProcessGroupNCCL.cpp:616] ", NAIVE),
        ("[2026-01-05 10:00:00.973118] nvme_rdma.c:1064: ", f"{NAIVE}.973118"),
        ("01/05-10:00:00.00 node17 DAOS[7] ", NAIVE),
        ("\x1b[32m[Mon Jan  5 10:00:00 2026] \x1b[0m", NAIVE),
        ("Jan  5 10:00:00 node17 app: first#012", NAIVE),
        ("[ 8640.123456] mlx5_core 0000:18:00.0: ", None),
        ("[2026-13-45 10:00:00] ", None),
        ("[0000-01-01 99:00:00] ", None),
        (" 42%| 21/500 [01:10:00<02:00:00] ", None),
    ],
)
def test_the_time_as_logged(prefix, time):
    fault = only(prefix + nvme())

    assert (fault.time and fault.time.isoformat()) == time
    assert time or fault.timestamp == NOW


@pytest.mark.parametrize(
    "entry",
    [
        {"log": nvme() + "\n", "stream": "stderr", "time": "2026-01-05T10:00:00Z"},
        {"MESSAGE": nvme(), "__REALTIME_TIMESTAMP": "1767607200000000"},
    ],
)
def test_the_time_of_a_json_wrapper(entry):
    assert only(json.dumps(entry)).time.isoformat() == IN_UTC


def test_a_dump_takes_the_time_of_its_partner():
    assert only(lines(dump(), at(NOW - 48 * HOUR))).timestamp == NOW - 48 * HOUR


@pytest.mark.parametrize("age", [1.3 * HOUR, 7.3 * HOUR, 24 * HOUR, 720 * HOUR])
@pytest.mark.parametrize("zone", [0, -8 * HOUR])
def test_an_old_error_in_a_fresh_file_keeps_its_age(age, zone):
    assert only(at(NOW - age + zone), WriteTime(NOW, NOW - 1, zone)).timestamp in (
        NOW - age,
        NOW - age + zone,
    )
    assert only(at(NOW - age), WriteTime(NOW, NOW - 1)).timestamp == NOW - age


@pytest.mark.parametrize("own", [-8, 0, 9])
@pytest.mark.parametrize("writers", [-12, -8, -3.5, 0, 1, 5.75, 9, 14])
def test_no_zone_hides_a_live_error(own, writers):
    fault = only(at(NOW - 20 + writers * HOUR), WriteTime(NOW, 0, own * HOUR))

    assert fault.timestamp == NOW - 20


@pytest.mark.parametrize("writers", [-8, 0, 9])
def test_no_zone_hides_an_error_that_was_logged_while_the_exporter_was_stopped(writers):
    fault = only(at(NOW - 1200 + writers * HOUR), WriteTime(NOW, NOW - 1500, 2 * HOUR))

    assert NOW - 1200 <= fault.timestamp <= NOW


@pytest.mark.parametrize(
    "prefix", ["[2026-03-01 12:01:00] ", "[9999-12-31 23:59:59] ", "9999-12-31T23:59:59-12:00 "]
)
def test_no_line_lies_in_the_future(prefix):
    assert only(prefix + nvme()).timestamp == NOW


def test_a_source_that_knows_the_time_is_believed():
    assert only(at(NOW - 48 * HOUR), WriteTime(NOW, None)).timestamp == NOW


def test_a_line_that_begins_as_the_last_did_keeps_its_own_zone():
    text = lines([f"[2026-01-05 10:00:00{zone}] {nvme()}" for zone in ("", " +01:00", "", "Z")])

    assert [f.time.isoformat()[19:] for f in faults(text)] == ["", "+01:00", "", "+00:00"]


ZONES = [-12, -8, -3.5, 0, 1, 5.75, 9, 14]
AGES = range(12 * HOUR, 599, -600)


def stamp(seconds, layout="%F %T,000"):
    return datetime.fromtimestamp(seconds, UTC).strftime(layout)


def ages(text, zone=0):
    return [NOW - f.timestamp for f in faults(text, written=WriteTime(NOW, NOW - 1, zone * HOUR))]


@pytest.mark.parametrize("own", [-8, 0, 9])
@pytest.mark.parametrize("writers", ZONES)
@pytest.mark.parametrize("order", [1, -1])
def test_no_error_of_a_backlog_is_new(own, writers, order):
    found = ages(lines([at(NOW - age + writers * HOUR) for age in AGES[::order]]), own)

    assert min(found) >= 600
    assert len({age - true for age, true in zip(found, AGES[::order], strict=True)}) == 1


@pytest.mark.parametrize("writers", ZONES)
@pytest.mark.parametrize(
    "last", ["{} INFO step 7", "[rank3]: INFO {} step 7", "node1: [{}] step 7\n" + "frame\n" * 999]
)
def test_an_ordinary_line_shows_how_old_an_error_is(writers, last):
    now = NOW + writers * HOUR

    assert ages(lines(at(now - 3 * HOUR), last.format(stamp(now)))) == [3 * HOUR]


@pytest.mark.parametrize("writers", ZONES)
def test_a_new_error_after_a_backlog_is_new(writers):
    text = lines([at(NOW - age + writers * HOUR) for age in (*AGES, 0)])

    assert ages(text) == [*AGES, 0]


@pytest.mark.parametrize(
    "layout",
    [
        "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT %FT%T ***",
        "[%FT%T.123] error: *** STEP 7.0 ON n1 CANCELLED ***",
        "%a %b %e %T CET %Y",
        "END TIME: %F %T",
        "step 7/500, ETA %F %T",
        "%FT%T+01:00 done",
        "[2099-01-01 %T] done",
    ],
)
@pytest.mark.parametrize("writers", [-8, 0])
def test_a_time_from_elsewhere_does_not_make_a_new_error_old(layout, writers):
    assert ages(lines(at(NOW + writers * HOUR), stamp(NOW + HOUR, layout)), 1) == [0]


def test_a_batch_script_may_have_another_zone_than_its_container():
    before, after = stamp(NOW + HOUR - 900), stamp(NOW + HOUR)

    assert ages(lines(f"{before} starting", at(NOW)), 1) == [0]
    assert ages(lines(at(NOW), f"{after} ended"), 1) == [0]


def test_the_hosts_of_a_central_log_may_have_different_zones():
    west, east = (stamp(NOW + hours * HOUR, "%b %e %T") for hours in (-8, 1))

    assert ages(lines(f"{west} n1 kernel: {nvme()}", f"{east} n2 cron[7]: ran")) == [0]
    assert ages(lines(f"{west} n1 kernel: {nvme()}", f"{east} n1 cron[7]: ran")) == [9 * HOUR]
