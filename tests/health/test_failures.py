"""The adapters' counters name the kind of an unlogged error, and the device of a logged one."""

import json
from collections import Counter
from contextlib import closing
from unittest.mock import patch

import pytest
from msgspec import msgpack

from mlx_exporter.catalogue.advice import BY_STATUS
from mlx_exporter.config.host import Collectors
from mlx_exporter.config.schema import Config
from mlx_exporter.host.reader import HostReader
from mlx_exporter.store.state import State
from tests.health.steps import DAY, HOUR, MINUTE
from tests.host.trees import write_files
from tests.logs.parse.samples import nccl, perftest
from tests.web.simulated import ServedHost

OLD_MLX5 = """req_cqe_error resp_cqe_error req_cqe_flush_error resp_cqe_flush_error
    req_remote_access_errors req_remote_invalid_request resp_remote_access_errors
    resp_local_length_error""".split()
MLX5 = [*OLD_MLX5, "req_transport_retries_exceeded", "req_rnr_retries_exceeded"]
RXE = ["retry_exceeded_err", "retry_rnr_exceeded_err"]
TIMEOUT = ["req_cqe_error", "req_transport_retries_exceeded"]
REFUSED = ["req_cqe_error", "req_remote_access_errors"]


def give_counters(host, names):
    for device in 0, 1:
        write_files(host.folder(device) / "ports/1/hw_counters", dict.fromkeys(names, 0))
    host.restart()


def count(host, device, names):
    for name, amount in Counter(names).items():
        path = host.folder(device) / "ports/1/hw_counters" / name
        host.write(device, f"hw_counters/{name}", int(path.read_text()) + amount)


@pytest.fixture
def make_served(tmp_path):
    with closing(ServedHost(tmp_path)) as host:

        def make_served(names=MLX5):
            give_counters(host, names)
            host.wait(MINUTE)
            host.wait(MINUTE)
            return host

        yield make_served


def fail(host, status, counted, **options):
    host.clock.now += 5
    for device, names in counted.items():
        count(host, device, names)
    host.log(f"{nccl(status)}\n", **options)
    host.clock.now += 5


def probable(host, path="/api/v1/errors"):
    """Of the oldest error."""
    (faults,) = json.loads(host.response(path).body).values()
    assert faults[-1]["device"] is None
    return faults[-1]["probable_device"]


def mentions(host, check="logged_errors"):
    return [own.message for own in host.health().findings if own.check == check]


@pytest.mark.parametrize(
    ("names", "status", "counted", "expected"),
    [
        (MLX5, 12, {1: TIMEOUT}, "mlx5_1"),
        (MLX5, 10, {0: REFUSED, 1: TIMEOUT}, "mlx5_0"),
        (MLX5, 9, {0: REFUSED}, None),
        (MLX5, 12, {0: TIMEOUT, 1: TIMEOUT}, None),
        (MLX5, 12, {0: ["req_cqe_error"]}, None),
        (MLX5, 4, {0: ["req_cqe_error"], 1: TIMEOUT}, "mlx5_0"),
        (MLX5, 4, {0: ["req_cqe_error"], 1: [*TIMEOUT, "req_cqe_error"]}, None),
        (MLX5, 12, {0: ["req_cqe_flush_error"], 1: TIMEOUT}, "mlx5_1"),
        (MLX5, 5, {0: ["req_cqe_error"]}, None),
        (OLD_MLX5, 12, {0: REFUSED, 1: ["req_cqe_error"]}, "mlx5_1"),
        (RXE, 12, {0: ["retry_rnr_exceeded_err"], 1: ["retry_exceeded_err"]}, "mlx5_1"),
    ],
)
def test_only_one_matching_adapter_is_probable(make_served, names, status, counted, expected):
    host = make_served(names)

    fail(host, status, counted)

    assert probable(host) == probable(host, "/api/v1/faults") == expected
    for shown in host.response("/").body.decode(), " ".join(mentions(host)):
        assert ("(probably)" in shown) == (f"{expected} (probably)" in shown) == bool(expected)


def test_another_hosts_error_has_no_probable_device(make_served):
    host = make_served()

    fail(host, 12, {1: TIMEOUT}, scope="central")

    assert probable(host) is None
    assert "retry_exc_err on host node1," in mentions(host)[0]


def test_two_adapters_on_either_side_of_a_reading_are_two(make_served):
    host = make_served()
    count(host, 0, TIMEOUT)
    host.wait(15)

    fail(host, 12, {1: TIMEOUT})

    assert probable(host) is None


@pytest.mark.parametrize("mishap", ["hide", "reset"])
def test_an_adapter_that_may_have_counted_it_unseen_leaves_it_open(make_served, mishap):
    host = make_served()
    count(host, 0, TIMEOUT)
    host.wait(HOUR)
    host.wait(MINUTE)

    fail(host, 12, {1: TIMEOUT})
    if mishap == "hide":
        host.hide(0)
    else:
        host.write(0, "hw_counters/req_transport_retries_exceeded", 0)

    assert probable(host) is None


@pytest.mark.parametrize(("counted", "expected"), [([1], "mlx5_1"), ([0, 1], None)])
def test_the_answer_outlasts_a_day_of_other_errors_and_a_restart(make_served, counted, expected):
    host = make_served()
    fail(host, 12, dict.fromkeys(counted, TIMEOUT))

    for _ in range(140):
        host.wait(DAY / 280)
        assert probable(host) == expected
        count(host, 0, TIMEOUT)
        host.watch()
        host.clock.now += DAY / 280
    host.restart(msgpack.decode(msgpack.encode(host._collected().written), type=State))

    assert host.health().seen.failures.dropped_until
    assert probable(host) == expected


def test_an_error_while_the_exporter_was_stopped_has_its_device(make_served):
    host = make_served()
    fail(host, 12, {1: TIMEOUT})
    host.clock.now += DAY

    host.restart()

    assert probable(host) == "mlx5_1"


def test_asking_for_old_errors_reads_no_adapter(make_served):
    host = make_served()
    fail(host, 12, {1: TIMEOUT})
    host.wait(MINUTE)

    with patch.object(HostReader, "_read_devices", side_effect=AssertionError):
        assert probable(host) == "mlx5_1"


@pytest.mark.parametrize(
    ("names", "counted", "status"),
    [
        (MLX5, TIMEOUT, "retry_exc_err"),
        (MLX5, REFUSED, "rem_access_err"),
        (MLX5, ["resp_cqe_error", "resp_local_length_error"], "loc_len_err"),
        (MLX5, ["req_cqe_error"], None),
        (RXE, ["retry_exceeded_err"], "retry_exc_err"),
    ],
)
def test_an_unlogged_error_is_named_by_its_counter(make_fleet, names, counted, status):
    fleet = make_fleet(1, step=MINUTE, config=Config(collectors=Collectors(profile="lean")))
    (host,) = fleet.hosts
    give_counters(host, names)
    fleet.at(2 * MINUTE, count, host, 1, counted)

    fleet.run(5 * MINUTE)

    (alert,) = fleet.descriptions("MlxCqeUnloggedErrors")
    assert (f"no log showed, {status}." in alert) == bool(status)
    for text in alert, " ".join(mentions(host, "failed_completions")):
        assert text.count("It counted") == bool(status)
        if status:
            advice = BY_STATUS[status]
            assert (
                f"It counted {status}. {advice.meaning} Owner of that error: {advice.owner}."
                in text
            )
            assert advice.fitted().checks[0] in text


@pytest.mark.parametrize(
    ("line", "source", "jobs"),
    [
        (perftest(12), "jobs", ["7002"]),
        (perftest(12), "local-files", []),
        (nccl(12, host="node1"), "jobs", []),
        (perftest(5), "jobs", []),
    ],
)
def test_a_jobs_error_that_names_no_host_may_be_of_any(make_host, line, source, jobs):
    host = make_host()

    host.fail_job(line, source)

    own = (s for s in host.samples() if s.name == "mlx_job_last_error_timestamp_seconds")
    assert [sample.labels["hpc_job"] for sample in own] == jobs


def test_a_logged_error_is_mentioned_for_an_hour_and_its_flushes_are_not(make_host):
    host = make_host()
    host.log(f"{nccl(12)}\n{nccl(5)}\n")

    host.clock.now += HOUR - MINUTE
    assert [text.partition(",")[0] for text in mentions(host)] == ["A log has retry_exc_err"]
    host.clock.now += 2 * MINUTE
    assert mentions(host) == []
