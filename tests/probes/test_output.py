import pytest

from mlx_exporter import scan
from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.probes.output import judge, parse_table
from mlx_exporter.runtime.processes import Transcript
from tests.probes.rig import CAPTURES, GOOD_RUN

GOOD_BANDWIDTH = sorted(str(path.relative_to(CAPTURES)) for path in CAPTURES.glob("*/ok-*_bw-*"))
HEADING = b" #bytes  #iterations  BW peak[Gb/sec]  BW average[Gb/sec]  MsgRate[Mpps]\n"


def captured(case, role, exit_status):
    paths = (CAPTURES / case / f"{role}.{stream}" for stream in ("stdout", "stderr"))
    return Transcript(*(path.read_bytes() if path.exists() else b"" for path in paths), exit_status)


def outcome_of(case, client_status=0, server_status=0):
    return judge(captured(case, "client", client_status), captured(case, "server", server_status))


@pytest.mark.parametrize("case", GOOD_BANDWIDTH)
def test_bandwidth_agrees_with_the_message_rate_in_every_unit(case):
    measured = outcome_of(case)

    # perftest prints both, and the messages were 64 KiB. MB for MiB would be 5% off.
    expected = measured.messages_per_second * 65536
    assert measured.bandwidth_bytes_per_second == pytest.approx(expected, rel=0.03)


def test_a_warning_between_heading_and_row_is_skipped():
    measured = parse_table(HEADING + b"a warning\n 65536 900 0.00 392.00 \t 0.747681\n")

    assert measured.bandwidth_bytes_per_second == 49e9


@pytest.mark.parametrize(
    ("case", "status", "reason"),
    [
        ("4.5-0.17/fail-read_bw-size-mismatch", 1, Reason.COMPLETION_ERROR),
        ("26.04.17/fail-status12-preload-drop-from-start", 1, Reason.COMPLETION_ERROR),
        ("4.5-0.17/fail-write_bw-drop-from-start", 0, Reason.NO_TRAFFIC),
        ("4.5-0.17/fail-status12-preload-drop-from-start", 1, Reason.COMPLETION_ERROR),
        ("4.5-0.17/fail-status12-preload-drop-mid-run", 1, Reason.COMPLETION_ERROR),
        ("4.5-0.17/fail-send_bw-size-mismatch", 17, Reason.COMPLETION_ERROR),
        ("26.04.17/fail-write_bw-drop-from-start", 0, Reason.NO_TRAFFIC),
        ("4.5-0.17/fail-write_lat-duration-drop-from-start", 0, Reason.NO_TRAFFIC),
        ("4.5-0.17/fail-write_bw-server-killed", 1, Reason.CONNECTION_LOST),
        ("4.5-0.17/fail-write_bw-use_cuda", 1, Reason.PERFTEST_ERROR),
        ("4.5-0.17/fail-write_bw-memlock", 1, Reason.MEMLOCK),
        ("26.04.17/fail-write_bw-memlock", 1, Reason.MEMLOCK),
        ("4.5-0.17/fail-write_bw-port-down", 1, Reason.PORT_DOWN),
        ("4.5-0.17/fail-write_bw-unknown-device", 1, Reason.NO_SUCH_DEVICE),
        ("4.5-0.17/fail-write_bw-bad-gid-index", 1, Reason.NO_USABLE_GID),
        ("4.5-0.17/fail-write_bw-no-server", 1, Reason.PEER_UNREACHABLE),
        ("26.04.17/fail-read_bw-size-mismatch", 1, Reason.PERFTEST_ERROR),
    ],
)
def test_a_failure_has_its_reason_and_is_safe_to_log(case, status, reason):
    failure = outcome_of(case, status, status)

    assert failure.reason is reason
    assert list(scan([failure.explanation.encode(), b"\n"])) == []


def test_a_completion_error_explains_the_hang_that_follows_it():
    failure = outcome_of("26.04.17/fail-status12-preload-drop-from-start", None, None)

    assert failure.status == "retry_exc_err"
    assert "none of 256 writes was acknowledged: transport retry" in failure.explanation


def test_only_the_client_must_have_ended():
    assert outcome_of(GOOD_RUN, None, 0).reason is Reason.TIMEOUT
    assert outcome_of(GOOD_RUN, 0, None).bandwidth_bytes_per_second > 0


@pytest.mark.parametrize(("client", "server"), [(1, 0), (0, 1), (-9, None)])
def test_a_table_does_not_excuse_a_bad_exit(client, server):
    assert outcome_of(GOOD_RUN, client, server).reason is Reason.PERFTEST_ERROR


@pytest.mark.parametrize("row", [b"65536 0 0 1 1", b"65536 9 0 inf 1", b"65536 9 0 nan 1"])
def test_impossible_figures_are_no_measurement(row):
    assert parse_table(HEADING + row).reason is Reason.NO_TRAFFIC


@pytest.mark.parametrize("stdout", [b"", b"\xff\0junk", HEADING, HEADING + b"65536 900"])
def test_output_without_a_result_is_unreadable(stdout):
    assert parse_table(stdout).reason is Reason.UNREADABLE_OUTPUT


def test_latency_is_in_seconds():
    measured = outcome_of("26.04.17/ok-write_lat-iters")

    times = (
        measured.latency_median_seconds,
        measured.latency_mean_seconds,
        measured.latency_p99_seconds,
    )
    assert times == pytest.approx((37.59e-6, 122.17e-6, 3125.51e-6))


@pytest.mark.parametrize("path", sorted(CAPTURES.glob("*/ok-*_lat-*")), ids=lambda path: path.name)
def test_every_versions_latency_table_is_read(path):
    measured = outcome_of(path)

    assert 1e-5 < measured.latency_mean_seconds < 1e-2
    assert (measured.latency_median_seconds is None) == ("duration" in path.name)
