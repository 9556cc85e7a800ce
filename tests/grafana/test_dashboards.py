"""The committed dashboards match their source and keep to Grafana's conventions."""

import re
from itertools import product

import promql_parser
import pytest
import yaml

from grafana.generate import generate
from tests.grafana.committed import (
    DASHBOARDS,
    FILES,
    interpolate,
    panel_of,
    panels_of,
    queries_of,
    rows_and_panels_of,
    variable_of,
)
from tests.support.paths import ROOT, RULE_FILES

# These say what is known of other hosts than the chosen ones, such as whose an address is.
LOOKUPS = {
    *("mlx_exporter_build_info", "mlx_host_address_info", "ALERTS_FOR_STATE"),
    *("mlx:rail_member:info", "mlx:cqe_suspect:hosts", "mlx:cqe_victim:info"),
    "mlx:device_neighbor:info",
}


@pytest.fixture(params=DASHBOARDS)
def dashboard(request):
    return DASHBOARDS[request.param]


@pytest.fixture
def panels(dashboard):
    return panels_of(dashboard)


def selectors(expr):
    found = []

    def visit(node):
        if isinstance(node, promql_parser.MatrixSelector):
            found.append(node.vector_selector)
        elif isinstance(node, promql_parser.VectorSelector):
            found.append(node)

    plain = interpolate(expr, job="$job", instance="$instance", workload="$workload")
    promql_parser.walk(promql_parser.parse(plain), pre_visit=visit)
    return found


def test_committed_files_match_their_source():
    committed = {path.name: path.read_text() for path in FILES}

    assert committed == generate(), "run `make dashboards`"


def test_panels_have_their_own_id_and_place(dashboard):
    ids = [panel["id"] for panel in rows_and_panels_of(dashboard)]
    cells = [
        cell
        for box in (panel["gridPos"] for panel in rows_and_panels_of(dashboard))
        for cell in product(
            range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"])
        )
    ]

    assert len(set(ids)) == len(ids)
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) < 24


def test_panels_explain_themselves_and_use_the_chosen_data_source(panels):
    for panel in panels:
        assert panel["title"]
        assert panel["description"], panel["title"]
        assert panel["fieldConfig"]["defaults"]["unit"], panel["title"]
        assert panel["datasource"]["uid"] == "${datasource}", panel["title"]


def test_queries_are_valid_and_follow_the_job_and_instance_variables(panels):
    for expr in (expr for panel in panels for expr in queries_of(panel)):
        found = selectors(expr)
        assert found, expr
        for selector in found:
            matchers = {(matcher.name, matcher.value) for matcher in selector.matchers.matchers}
            follows_instance = ("instance", "$instance") in matchers
            # Alerts and recorded series may have no instance, and would match this.
            is_scraped = selector.name == "up" or selector.name.startswith("mlx_")
            follows_instance |= is_scraped and ("instance", "$instance|") in matchers
            is_of_no_host = selector.name == "ALERTS" and ("instance", "") in matchers
            assert matchers & {("job", "$job"), ("job", "$job|")}, expr
            # A batch host's faults are chosen by the host that they name.
            follows_instance |= bool(
                matchers & {("origin_host", ""), ("named_instance", "$instance")}
            )
            assert follows_instance or is_of_no_host or selector.name in LOOKUPS, expr


@pytest.mark.parametrize("name", ["fleet", "cqe"])
def test_whatever_follows_the_chosen_instances_follows_the_chosen_jobs_and_pods(name):
    for expr in (expr for panel in panels_of(DASHBOARDS[name]) for expr in queries_of(panel)):
        for matchers in (selector.matchers.matchers for selector in selectors(expr)):
            by_instance = {m.name for m in matchers if m.value.startswith("$instance")}
            assert {m.name for m in matchers if "$workload|" in m.value} == by_instance, expr


@pytest.mark.parametrize(
    ("name", "pattern"), [("instance", ".+"), ("workload", ".*"), ("workload_hosts", None)]
)
def test_all_is_chosen_at_first_and_means_what_the_queries_expect(name, pattern):
    variable = variable_of("fleet", name)

    assert (variable["current"]["value"], variable.get("allValue")) == ("$__all", pattern)


def test_the_node_dashboard_opens_on_two_screens_at_most():
    boxes = [panel["gridPos"] for panel in DASHBOARDS["node"]["panels"] if panel["type"] != "row"]

    assert max(box["y"] + box["h"] for box in boxes) <= 40


def test_recorded_series_are_ones_that_the_shipped_rules_record(panels):
    names = {s.name for panel in panels for expr in queries_of(panel) for s in selectors(expr)}
    recorded = re.findall(r"- record: (\S+)", "".join(path.read_text() for path in RULE_FILES))

    assert {name for name in names if ":" in name} <= set(recorded)


def test_grafana_12_shows_the_links_and_does_not_put_them_in_a_menu(dashboard):
    assert [link.get("placement") for link in dashboard["links"]] == [None, None]


def test_each_dashboard_links_to_the_others(dashboard):
    linked = {re.match(r"/d/([\w-]+)\?", link["url"])[1] for link in dashboard["links"]}

    assert linked == {other["uid"] for other in DASHBOARDS.values()} - {dashboard["uid"]}


def test_provisioning_offers_a_data_source_that_the_dashboards_can_choose(dashboard):
    path = ROOT / "grafana" / "provisioning" / "datasources" / "prometheus.yml"
    (source,) = yaml.safe_load(path.read_text())["datasources"]
    variable = dashboard["templating"]["list"][0]

    assert (variable["name"], variable["query"]) == ("datasource", source["type"])


def settings_by_column(panel):
    return {
        override["matcher"]["options"]: {setting["id"] for setting in override["properties"]}
        for override in panel["fieldConfig"].get("overrides", ())
    }


def test_names_that_anyone_can_choose_reach_no_link_or_markdown(panels):
    columns = [pair for panel in panels for pair in settings_by_column(panel).items()]

    assert {heading for heading, settings in columns if "links" in settings} <= {"Host", "Suspect"}
    assert {panel["type"] for panel in panels} <= {"stat", "table", "timeseries"}


def test_only_plain_names_of_jobs_and_pods_reach_a_variable():
    pattern = variable_of("fleet", "workload")["regex"][1:-1]
    names = "job 7002", "pod research/train-0.a", r"job 1\"} or up{a=\"", "pod a/$b", "pod a|b"

    assert [name for name in names if re.search(pattern, f'{{holder="{name}"}} 1 0')] == [
        *names[:2]
    ]


def test_errors_before_fec_are_not_coloured():
    settings = settings_by_column(panel_of("node", "Bit error ratios"))["Before FEC"]

    assert not settings & {"thresholds", "mappings", "custom.cellOptions"}


def test_a_probe_is_named_with_its_device(panels):
    legends = [target.get("legendFormat", "") for panel in panels for target in panel["targets"]]

    assert [text for text in legends if "{{probe}}" in text and "{{device}}" not in text] == []
