"""Every committed query, against a real Prometheus that watched an incident."""

import re
import time
from contextlib import ExitStack

import pytest

from tests.grafana.committed import DASHBOARDS, interpolate, panels_of, queries_of
from tests.grafana.incident import SHARED_ADDRESS, Site
from tests.support.waiting import wait_for, wait_until_equal


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:

        def start(harness, *args, **options):
            server = harness(tmp_path_factory.mktemp(harness.__name__.lower()), *args, **options)
            stack.callback(server.close)
            return server.start()

        site = Site(start)
        site.suffer()
        yield site


def read(site, name, title, *labels, **variables):
    """The first query of a panel, by the values of `labels`."""
    (panel,) = (panel for panel in panels_of(DASHBOARDS[name]) if panel["title"] == title)
    result = site.prometheus.query(interpolate(queries_of(panel)[0], **variables))
    return {tuple(found.get(label) for label in labels): value for found, value in result}


def headlines(site, name, **variables):
    return {
        panel["title"]: read(site, name, panel["title"], **variables).get(())
        for panel in panels_of(DASHBOARDS[name])
        if panel["type"] == "stat"
    }


def labels_shown(panel, target):
    legend = re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", ""))
    steps = panel.get("transformations", ())
    columns = [name for step in steps for name in step["options"].get("renameByName", ())]
    return {name for name in legend + columns if not name.startswith("Value")}


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_query_gives_data_with_the_labels_that_its_panel_shows(site, name):
    choices = [site.first.address, site.second.address] if name == "node" else [".+"]

    def ask(target):
        return [series for instance in choices for series in ask_about(target, instance)]

    def ask_about(target, instance):
        query, now = interpolate(target["expr"], instance=instance), time.time()
        if target.get("instant"):
            return site.prometheus.api("query", query=query)["result"]
        span = {"start": now - 60, "end": now, "step": 1}
        return site.prometheus.api("query_range", query=query, **span)["result"]

    def lacks(panel):
        results = [ask(target) for target in panel["targets"]]
        found = {label for result in results for series in result for label in series["metric"]}
        shown = {label for target in panel["targets"] for label in labels_shown(panel, target)}
        empty = [
            t["expr"] for t, result in zip(panel["targets"], results, strict=True) if not result
        ]
        return empty + sorted(shown - found)

    waiting = panels_of(DASHBOARDS[name])

    def still_lacking():
        lacking = [(panel, what) for panel in waiting if (what := lacks(panel))]
        waiting[:] = [panel for panel, _ in lacking]
        return {panel["title"]: what for panel, what in lacking}

    wait_until_equal(still_lacking, {}, "what the panels lack")


@pytest.mark.parametrize("name", DASHBOARDS)
def test_variables_offer_the_job_and_every_host(site, name):
    offered = {}
    for variable in DASHBOARDS[name]["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            match = {"match[]": interpolate(series)}
            offered[variable["name"]] = set(site.prometheus.api(f"label/{label}/values", **match))

    hosts = {host.address for host in (site.first, site.second, site.doomed)}
    assert offered == {"job": {"mlx-exporter"}, "instance": hosts}


def test_fleet_headlines(site):
    expected = {
        "Hosts up": 2,
        "Hosts down": 1,
        "Critical hosts": 1,
        "Ports dropped": 1,
        "Logged errors": 6,
        "Hosts with errors": 2,
        "Probes failing": 1,
        "Blind hosts": 1,
    }

    wait_until_equal(lambda: headlines(site, "fleet"), expected)


def test_cqe_headlines(site):
    expected = {
        "Logged errors": 6,
        "Counted by adapters": 8,
        "Hosts with errors": 2,
        "Logged flushes": 4,
        "Blind hosts": 1,
    }

    wait_until_equal(lambda: headlines(site, "cqe"), expected)


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("first", {"Exporter down": 0, "Active ports": 2, "Logged errors": 4, "Probes failing": 1}),
        ("second", {"Problems found": 1, "Active ports": 1, "Log sources down": 1}),
        ("doomed", {"Exporter down": 1, "Problems found": None, "Logged errors": None}),
    ],
)
def test_node_headlines_are_of_the_chosen_host(site, host, expected):
    def shown():
        found = headlines(site, "node", instance=getattr(site, host).address)
        return {title: found[title] for title in expected}

    wait_until_equal(shown, expected)


def test_a_dead_host_is_the_one_suspect_and_a_shared_address_blames_nobody(site):
    assert (SHARED_ADDRESS,) in read(site, "cqe", "Addresses blamed, last hour", "peer")
    assert read(site, "fleet", "Suspects, last hour", "suspect") == {(site.doomed.address,): 2}


def test_a_first_burst_counts_in_full(site):
    assert read(site, "cqe", "By cause", "status", "syndrome", "owner") == {
        ("retry_exc_err", "0x15", "fabric"): 5,
        ("rem_access_err", "0x13", "application"): 1,
    }


def test_a_setup_failure_shows_with_its_host_and_cause(site):
    wait_until_equal(
        lambda: list(read(site, "fleet", "Set-up failures", "instance", "cause")),
        [(site.second.address, "modify_qp_failed/ETIMEDOUT")],
    )


def test_errors_from_before_the_time_range_are_left_out(site):
    wait_for(lambda: site.prometheus.query("count(mlx_cqe_errors_total offset 3s) == 4"))

    last_seconds = {"__range": "3s", "__range_s": "3"}
    assert read(site, "fleet", "Logged errors", **last_seconds) == {(): 0}
    assert read(site, "fleet", "Hosts with errors", **last_seconds) == {(): 0}
