"""Which jobs and names a summary ends with. Times are in minutes, and faults come at 16."""

import pytest

from tests.alerts.scenarios import drops, finding, firing, lost_port, selector
from tests.support.paths import RULE_FILES


def at(host=1):
    return {"job": "rdma", "instance": f"n{host}", "device": "mlx5_0"}


def drop(host=1):
    return lost_port(16, port=1, **at(host))


def neighbor(name, host=1, seen=0):
    far_end = {"switch": name, "switch_id": "a", "switch_port": 7}
    return {
        selector("mlx_port_neighbor_info", port=1, **at(host), **far_end): "1x30",
        selector("mlx_port_neighbor_timestamp_seconds", port=1, **at(host)): f"{seen}x30",
    }


def job(name, end=None, host=1):
    """An ended one stays for ten minutes, as in the exporter."""
    if end is None:
        return {held(name, host): "1x30"}
    scraped = int(end) + 1
    return {
        held(name, host): f"1x{scraped + 9} stale",
        ended(name, host): f"_x{scraped} {end * 60}x9 stale",
    }


def held(name, host=1):
    return selector("mlx_job_info", hpc_job=name, **at(host))


def ended(name, host=1):
    return selector("mlx_job_end_timestamp_seconds", hpc_job=name, **at(host))


def errors(start):
    return finding("link_errors", "warning", start, port=1, counter="port_rcv_errors", **at())


@pytest.fixture
def facts(tmp_path):
    def facts(inputs, alert="MlxPortDown", minute=20):
        rules = [path for path in RULE_FILES if path.stem in {"links", "adapters", "cqe"}]
        (fired,) = firing(tmp_path, inputs, [alert], minute, rules)
        return fired.summary.split(", ")[1:]

    return facts


JOBS = {
    "four ended before": (
        job(1, 12) | job(2, 12) | job(3, 12) | job(4, 12) | job(5),
        ["job 5"],
    ),
    "the port was idle": (job(1, 8), []),
    "it ended two minutes before": (job(1, 14), []),
    "it ended just before the scrape": (job(1, 14.75), ["job 1"]),
    "the fault killed it": (job(1, 12) | job(2, 16), ["job 2"]),
    "an old warning stands": (errors(0) | job(1, 12) | job(2, 16), ["job 2"]),
    "errors killed it before the drop": (errors(12) | job(1, 12), ["job 1"]),
    "it came back": (job(1) | {ended(1): "_x12 720x6 stale"}, ["job 1"]),
    "a restart forgot it": ({held(1): "1x18 stale"}, ["job 1"]),
    "too many": (
        job(1, 15) | job(2, 16) | job(3, 17) | job(4, 18) | job(5),
        ["job 3 exposed", "job 4 exposed", "job 5 exposed", "and more"],
    ),
}


@pytest.mark.parametrize(("jobs", "named"), JOBS.values(), ids=JOBS)
def test_a_ports_page_names_the_jobs_that_met_the_fault(facts, jobs, named):
    assert facts(drop() | jobs) == named


def test_the_trouble_dates_from_when_the_exporter_saw_it(facts):
    scraped_late = finding("port_down", "critical", 19, since=15, needed="true", port=1, **at())

    assert facts(scraped_late | job(1, 14)) == ["job 1"]


def test_flapping_names_the_job_that_the_first_drop_killed(facts):
    flaps = drops(16, 19, 22, port=1, **at())
    judged = finding("link_dropped", "warning", 16, 22, port=1, **at()) | finding(
        "link_flapping", "critical", 22, since=16, port=1, counter="link_downed", **at()
    )

    assert facts(flaps | judged | job(1, 13.5) | job(2, 16), "MlxLinkFlapping", 22) == ["job 2"]


def test_an_alert_that_waits_names_the_jobs_of_its_start(facts):
    gone = finding("adapter_vanished", "warning", 16, 21, **at())
    gone |= finding("adapter_vanished", "critical", 21, since=16, **at())

    assert facts(gone | job(1, 13) | job(2, 15), "MlxAdapterVanished", 21) == ["job 2"]


def test_a_page_that_waited_for_more_drops_names_the_switch_port_and_job(facts):
    """It fires five minutes after the drop, when the exporter has no finding left."""
    inputs = drops(16, port=1, **at()) | finding("link_dropped", "warning", 16, 21, port=1, **at())
    inputs['up{job="rdma", instance="n1"}'] = "1x30"
    inputs['mlx_host_address_info{job="rdma", instance="n1", address="192.0.2.1"}'] = "1x30"
    for accuser in "n2", "n3":
        blame = {"job": "rdma", "instance": accuser, "peer": "192.0.2.1"}
        inputs[selector("mlx_cqe_peer_last_error_timestamp_seconds", **blame)] = "_x17 990x13"
    inputs |= neighbor("leaf") | job(1, 12) | job(2, 16)

    assert facts(inputs, "MlxCqePeerFailing", 21) == ["leaf port 7", "job 2"]


@pytest.mark.parametrize("alert", ["MlxSwitchDown", "MlxRailDown"])
def test_an_outage_names_running_jobs_and_then_the_latest_to_end(facts, alert):
    links = drop(1) | drop(2) | drop(3)
    if alert == "MlxSwitchDown":
        links |= neighbor("leaf", 1) | neighbor("leaf", 2) | neighbor("leaf", 3)
    many = job(2, 15) | job(3, 16, host=2) | job(5, host=3) | job(4)
    first = ["job 4 exposed", "job 5 exposed", "job 3 exposed", "and more"]

    assert facts(links | job(1, 12) | job(2, 16), alert) == ["job 2"]
    assert facts(links | many, alert) == first


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("1235[7].pbs01", "1235[7].pbs01"),
        ("[7](x.example)", "[7]-x.example-"),
        ("[mailto:x][b]", "mailto:xb"),
        ("[[7]]", "[7]"),
        ("http:/[/x", "http:-x"),
    ],
)
def test_only_brackets_around_a_number_stay(facts, name, shown):
    assert facts(drop() | job(name)) == [f"job {shown}"]


def test_a_director_goes_by_its_name_and_slot(facts):
    assert facts(drop() | neighbor("MF0;core1:MCS8500/L05/U1")) == ["core1/L05 port 7"]


@pytest.mark.parametrize("alert", ["MlxPortDown", "MlxLinkFlapping", "MlxLinkDamaged"])
@pytest.mark.parametrize(("seen", "hedge"), [(-80_000, ""), (-90_000, " as last seen")])
def test_a_switch_port_that_has_not_answered_for_a_day_is_hedged(facts, alert, seen, hedge):
    faults = drop()
    for check, counter in ("link_flapping", "link_downed"), ("link_damaged", "symbol_error"):
        faults |= finding(check, "critical", 16, port=1, counter=counter, **at())
    named = facts(faults | neighbor("leaf", seen=seen) | job(1), alert)

    assert named == [f"leaf port 7{hedge}", "job 1"]
