"""Alerts are the same whether each host counts its own lines, or a batch host counts them all."""

import re

import pytest

from alerts.batch_hosts import MOST_WITH_TARGET_LABELS
from tests.alerts.rules import read_all
from tests.alerts.scenarios import (
    between,
    drops,
    finding,
    firing,
    labels_of,
    lost_port,
    promtool,
    run_each,
    selector,
)
from tests.support.paths import ROOT, RULE_FILES
from tests.support.tools import run

MINUTES = 25
NAME = "mlx_host_name_info"
OF_LOGS = "mlx_cqe_", "mlx_setup_", "mlx_nic_"
TIMEOUT = {"status": "retry_exc_err", "owner": "fabric", "producer": "nccl", "source": "jobs"}


def target(number, **labels):
    """An instance is not its host's name, and each host has a rack of its own."""
    return {"job": "rdma", "instance": f"192.0.2.{number}:19683", "rack": f"r{number}"} | labels


def host(number, *, name=None, dies=99, central="false", **labels):
    at = target(number, **labels)
    present = {
        "mlx_exporter_build_info": {},
        NAME: {"short_name": name or f"n{number}", "central": central},
        "mlx_host_address_info": {"address": f"198.18.0.{number}"},
    }
    return {
        selector("up", **at): f"1x{dies - 1} 0x99",
        selector("mlx_host_booting", **at): between(0, dies, 0),
        selector("mlx_port_state_id", **at, device="mlx5_0", port=1): between(0, dies, 4),
        **{selector(n, **at, **own): between(0, dies, 1) for n, own in present.items()},
    }


def errors(at, *, count=1, blames=None, minute=10, end=99, **labels):
    kind, last = at | TIMEOUT | {"device": "mlx5_0"} | labels, between(minute, end, minute * 60 - 5)
    series = {
        selector("mlx_cqe_errors_total", **kind): between(minute, end, count),
        selector("mlx_cqe_last_error_timestamp_seconds", **kind): last,
    }
    if blames:
        peer = f"198.18.0.{blames}"
        series[selector("mlx_cqe_peer_last_error_timestamp_seconds", **at, peer=peer)] = last
    return series


def setup_failure(at, failure):
    kind = {"failure": failure, "owner": "host", "producer": "nccl", "source": "jobs"}
    metric = "mlx_setup_last_failure_timestamp_seconds"
    return {selector(metric, **at, **kind): between(10, 99, 595)}


def counted_by_adapter(number):
    port = target(number, device="mlx5_0", port=1)
    return finding("failed_completions", "info", 10, 15, counter="hw_req_cqe_error", **port)


def window(number):
    metric = "mlx_maintenance_end_timestamp_seconds"
    return {selector(metric, **target(number)): between(5, 99, 7200)}


def rail_down(*numbers):
    return joined(lost_port(9, **target(n, device="mlx5_0", port=1)) for n in numbers)


def joined(parts):
    return {series: values for part in parts for series, values in part.items()}


def hosts(*numbers):
    return joined(map(host, numbers))


def alerts_of(folder, inputs):
    """For how many minutes each alert fired, by its labels. promtool prints them as unexpected."""
    fired = f'count_over_time(ALERTS{{alertstate="firing"}}[{MINUTES}m])'
    check = {"expr": f"{fired} or vector(0)", "eval_time": f"{MINUTES}m", "exp_samples": []}
    done = run(*promtool(folder, inputs, RULE_FILES, promql_expr_test=[check]), status=1)
    got = (done.stdout + done.stderr).split("got:")[1]
    found = re.findall(r"(\{.+?\}) ([\d.E+]+)", got.replace("{} 0E+00", ""))
    return {frozenset(labels_of(text).items()): float(minutes) for text, minutes in found}


def named(alerts, *labels):
    found = (dict(own) for own in alerts)
    return sorted(tuple(own.get(name, "") for name in ("alertname", *labels)) for own in found)


def by_batch_host(number, batch=9):
    return target(batch, origin_host=f"n{number}")


# Each is given the labels under which host N's lines are counted. The alerts are by rack.
INCIDENTS = {
    "a dead host": (
        lambda at: (
            hosts(2, 3)
            | host(1, dies=9)
            | joined(errors(at(n), count=50, blames=1) | counted_by_adapter(n) for n in (2, 3))
        ),
        [("MlxCqePeerDown", "r1"), ("MlxExporterDown", "r1")],
    ),
    "a host that blames a sound one, and dies": (
        lambda at: (
            hosts(2, 3)
            | host(1, dies=10)
            | errors(at(1), blames=3, minute=9, end=99 if "origin_host" in at(1) else 10)
            | errors(at(2), blames=3)
        ),
        [("MlxCqeError", "r1"), ("MlxCqeError", "r2"), ("MlxExporterDown", "r1")],
    ),
    "a victim that its own peers blame": (
        lambda at: (
            hosts(2, 3, 4)
            | host(1, dies=11)
            | errors(at(2), blames=1, minute=11)
            | joined(errors(at(n), blames=2, minute=11) for n in (3, 4))
        ),
        [("MlxCqePeerDown", "r1")],
    ),
    "a rail": (
        lambda at: (
            hosts(1, 2, 3, 4)
            | rail_down(1, 2, 3)
            | joined(errors(at(n), count=50) for n in (1, 2, 3))
            | errors(at(4), blames=1)
        ),
        [("MlxRailDown", "")],
    ),
    "maintenance": (
        lambda at: hosts(1, 2) | window(1) | errors(at(1)) | errors(at(2), blames=1),
        [],
    ),
    "a host that names itself": (
        lambda at: hosts(1, 2) | errors(at(1), blames=1) | errors(at(2), blames=1),
        [("MlxCqeError", "r1"), ("MlxCqeError", "r2")],
    ),
    "a spike on a bad link": (
        lambda at: (
            host(1)
            | drops(4, **target(1, device="mlx5_0", port=1))
            | errors(at(1), count=6)
            | errors(at(1), count=6, producer="ucx")
        ),
        [
            *[("MlxCqeError", "r1")] * 2,
            ("MlxCqeErrorSpike", "r1"),
            ("MlxCqeErrorSpikeOnBadLink", "r1"),
        ],
    ),
    "set-up failures": (
        lambda at: (
            hosts(1, 2)
            | setup_failure(at(1), "reg_mr_failed")
            | setup_failure(at(1), "gpudirect_unavailable")
            | setup_failure(at(2), "no_device")
        ),
        [("MlxGpuDirectUnavailable", "r1"), ("MlxSetupFailure", "r1"), ("MlxSocketFallback", "r2")],
    ),
    "errors that the adapters counted too": (
        lambda at: hosts(1, 2) | errors(at(1)) | counted_by_adapter(1) | counted_by_adapter(2),
        [("MlxCqeError", "r1"), ("MlxCqeUnloggedErrors", "r2")],
    ),
}


@pytest.mark.parametrize(("incident", "expected"), INCIDENTS.values(), ids=INCIDENTS)
def test_an_incident_gives_the_same_alerts_for_as_long(tmp_path, incident, expected):
    own = alerts_of(tmp_path, incident(target) | host(9))

    assert named(own, "rack") == expected
    assert alerts_of(tmp_path, incident(by_batch_host) | host(9)) == own


def test_events_are_held_back_as_a_hosts_own_findings_are(tmp_path):
    def as_finding(number):
        at = target(number, device="mlx5_0", event="port_error")
        return finding("link_event", "info", 10, 15, **at, maintenance="true" * (number == 5))

    def as_event(number):
        at = by_batch_host(number) | {"device": "mlx5_0", "event": "port_error"}
        return {selector("mlx_nic_last_event_timestamp_seconds", **at): between(10, 99, 595)}

    fleet = hosts(1, 2, 3, 4, 5, 9) | rail_down(1, 2, 3) | window(5)
    own = alerts_of(tmp_path, fleet | joined(map(as_finding, range(1, 6))))

    assert named(own, "rack") == [("MlxLinkEvent", "r4"), ("MlxRailDown", "")]
    assert alerts_of(tmp_path, fleet | joined(map(as_event, range(1, 6)))) == own


def test_several_batch_hosts_and_the_host_itself_add_up_to_one_accuser(tmp_path):
    counters = by_batch_host(1, 8), by_batch_host(1, 9), target(1)
    fleet = hosts(1, 2, 8, 9)

    for peer in 2, 77:
        thirds = joined(errors(at, count=4, blames=peer) for at in counters)
        whole = alerts_of(tmp_path, fleet | errors(target(1), count=12, blames=peer))

        assert named(whole) == [("MlxCqeError",), ("MlxCqeErrorSpike",)]
        assert alerts_of(tmp_path, fleet | thirds) == whole


def test_an_error_outlasts_its_batch_host(tmp_path):
    fleet = host(1) | host(9, dies=11) | counted_by_adapter(1)

    assert alerts_of(tmp_path, fleet | errors(by_batch_host(1), end=11)) == alerts_of(
        tmp_path, fleet | errors(target(1))
    )


@pytest.mark.parametrize(
    ("batch_host", "namesakes", "expected"),
    [
        ({}, [{}, {"job": "other"}], ("192.0.2.1:19683", "")),
        ({"job": "other"}, [{}, {"job": "other"}], ("192.0.2.2:19683", "")),
        ({"rack": "b"}, [{"rack": "a"}, {"rack": "b"}], ("192.0.2.2:19683", "")),
        ({}, [{"job": "other"}], ("192.0.2.1:19683", "")),
        ({}, [{}, {}], ("192.0.2.9:19683", "n1")),
        ({}, [{"dies": 9}, {}], ("192.0.2.9:19683", "n1")),
        ({}, [], ("192.0.2.9:19683", "n1")),
    ],
    ids=["own job", "other job", "own labels", "only one", "two", "one of two is dead", "none"],
)
def test_a_name_means_the_nearest_target_that_has_it(tmp_path, batch_host, namesakes, expected):
    fleet = joined(host(n, name="n1", **labels) for n, labels in enumerate(namesakes, 1))
    inputs = fleet | host(9, **batch_host) | errors(by_batch_host(1) | batch_host)

    found = named(alerts_of(tmp_path, inputs), "instance", "origin_host")

    assert [own[1:] for own in found if own[0] == "MlxCqeError"] == [expected]


def test_a_namesake_in_another_cluster_still_has_unlogged_errors(tmp_path):
    address = {selector("mlx_host_address_info", **target(2), address="n1"): "1x99"}
    other = {"job": "other"}
    fleet = host(1, **other) | host(9, **other) | host(2, name="n1") | address
    inputs = fleet | errors(by_batch_host(1) | other) | counted_by_adapter(2)

    found = named(alerts_of(tmp_path, inputs), "rack")

    assert found == [("MlxCqeError", "r1"), ("MlxCqeUnloggedErrors", "r2")]


def test_a_line_that_names_no_host_explains_the_counters_of_its_jobs_hosts(tmp_path):
    def job(number, name):
        return {
            selector("mlx_job_info", **target(number), device="mlx5_0", hpc_job=name): "1x10 stale"
        }

    logged = selector("mlx_job_last_error_timestamp_seconds", **target(9), hpc_job="7")
    inputs = hosts(1, 2, 9) | errors(target(9)) | {logged: between(10, 99, 595)}
    ended = selector("mlx_job_end_timestamp_seconds", **target(1), device="mlx5_0", hpc_job="7")
    inputs |= job(1, "7") | {ended: between(11, 99, 620)} | job(2, "8")

    found = named(
        alerts_of(tmp_path, inputs | counted_by_adapter(1) | counted_by_adapter(2)), "rack"
    )

    assert found == [("MlxCqeError", "r9"), ("MlxCqeUnloggedErrors", "r2")]


@pytest.mark.parametrize(
    ("counted", "words"),
    [
        (
            [("mlx5_1", "retry_exc_err", 600), ("mlx5_2", "rem_access_err", 600)],
            ", probably mlx5_1",
        ),
        ([("mlx5_1", "retry_exc_err", 600), ("mlx5_2", "retry_exc_err", 400)], ", probably mlx5_1"),
        ([("mlx5_1", "retry_exc_err", 600), ("mlx5_2", "retry_exc_err", 585)], ""),
        ([("mlx5_1", "retry_exc_err", 600), ("mlx5_2", "unknown", 600)], ""),
        ([("mlx5_1", "retry_exc_err", 780)], ""),
    ],
    ids=["one", "one was earlier", "two", "one of no known kind", "too late"],
)
def test_the_alert_names_the_probable_device_of_a_batch_hosts_error(tmp_path, counted, words):
    inputs = hosts(1, 9) | errors(by_batch_host(1), device="unknown")
    for device, status, time in counted:
        port = target(1, device=device, port=1, status=status)
        series = selector("mlx_port_failed_completion_timestamp_seconds", **port)
        inputs[series] = between(-(-time // 60), time // 60 + 5, time)

    (alert,) = firing(tmp_path, inputs, ["MlxCqeError"], 14)

    assert f"device unknown{words})" in alert.description
    assert alert.labels["device"] == "unknown"


def test_a_central_source_keeps_its_alerts(tmp_path):
    inputs = host(1) | host(9, central="true") | errors(by_batch_host(1))

    assert named(alerts_of(tmp_path, inputs), "rack", "origin_host") == [
        ("MlxCqeError", "r9", "n1")
    ]


@pytest.mark.parametrize(("peer", "alert"), [(3, "MlxCqePeerSuspect"), (77, "MlxCqeUnknownPeer")])
def test_a_host_is_one_accuser_however_many_exporters_read_its_log(tmp_path, peer, alert):
    def blaming(*counters):
        fleet = hosts(1, 2, 3) | host(8, central="true") | host(9, central="true")
        inputs = fleet | joined(errors(at, blames=peer) for at in counters)
        return {name for (name,) in named(alerts_of(tmp_path, inputs))}

    assert blaming(target(1), by_batch_host(1)) == {"MlxCqeError"}
    assert blaming(by_batch_host(1, 8), by_batch_host(1)) == {"MlxCqeError"}
    assert alert in blaming(target(1), by_batch_host(1), by_batch_host(2))


def test_faults_beyond_the_limit_lose_only_the_sites_labels(tmp_path):
    devices = [f"mlx5_{n}" for n in range(MOST_WITH_TARGET_LABELS + 2)]
    inputs = hosts(1, 9) | joined(errors(by_batch_host(1), device=name) for name in devices)

    found = named(alerts_of(tmp_path, inputs), "instance", "rack")

    assert found.count(("MlxCqeError", "192.0.2.1:19683", "r1")) == MOST_WITH_TARGET_LABELS
    assert found.count(("MlxCqeError", "192.0.2.1:19683", "")) == 2


def is_of_own_log(given):
    return given["series"].startswith(OF_LOGS) and "origin_host" not in given["series"]


def with_batch_host(scenario):
    """Each host's faults are counted by a batch host, and each host says its name."""
    batch = {"job": "rdma", "instance": "batch", "rack": "r0"}
    series = {selector(NAME, **batch, short_name="batch", central="false"): "1x999"}
    for given in scenario["input_series"]:
        if is_of_own_log(given):
            labels = labels_of(given["series"])
            own = {key: labels.pop(key) for key in batch if key in labels}
            name, metric = f"host-{own['instance']}", given["series"].partition("{")[0]
            series[selector(NAME, **own, short_name=name, central="false")] = "1x999"
            series[selector(metric, **batch, **labels, origin_host=name)] = given["values"]
        else:
            series[given["series"]] = given["values"]
    return scenario | {"input_series": [{"series": s, "values": v} for s, v in series.items()]}


@pytest.mark.parametrize("name", ["suspects", "spikes", "setup"])
def test_the_shipped_scenarios_pass_with_a_batch_host(tmp_path, name):
    path = ROOT / "alerts" / "tests" / f"{name}.yml"
    own = [s for s in read_all([path], "tests") if any(map(is_of_own_log, s["input_series"]))]

    run_each(tmp_path, path, list(map(with_batch_host, own)))
