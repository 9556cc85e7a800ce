"""Every committed query, against a real Prometheus that watched an incident."""

import re
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial

import pytest

from alerts.findings import SCRAPED
from grafana.findings import LINK_CHECKS
from tests.grafana.cabling import HOSTILE, UNMANAGED, UNNAMED_POD, switch_id
from tests.grafana.committed import (
    DASHBOARDS,
    panel_of,
    panels_of,
    steps_of,
    variable_of,
)
from tests.grafana.incident import FIRMWARE, OLD_FIRMWARE, SHARED_ADDRESS, Site
from tests.grafana.reading import ask, cells, colours, headlines, offered, read, table
from tests.support.waiting import wait_for, wait_until_equal

# On one worker, so that the incident is played once.
pytestmark = pytest.mark.xdist_group("live dashboards")

CRITICAL_ALERTS = 'ALERTS{severity="critical", alertstate="firing"}'
HOST_AND_ROLE = "instance", "origin_host", "role"
FACTS = "switch", "switch_port", "serial_number", "holder"
# test_scenarios.py has a switch's alert, and links with a history.
NOT_IN_THIS_INCIDENT = {"Other findings": {"role"}, "Firing alerts": {"switch_name"}}
EMPTY_IN_THIS_INCIDENT = {"Unrepaired and returning"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:

        def start(harness, *args, **options):
            server = harness(tmp_path_factory.mktemp(harness.__name__.lower()), *args, **options)
            stack.callback(server.close)
            return server.start()

        site = Site(start)
        site.have_incident()
        yield site


def choices(site, name):
    hosts = site.first, site.second, site.flapping, site.rail[0], site.central
    return [host.address for host in hosts] if name == "node" else [".+"]


def panels_with_data(name):
    return [p for p in panels_of(DASHBOARDS[name]) if p["title"] not in EMPTY_IN_THIS_INCIDENT]


def wait_for_colours(server, name, expected, **variables):
    """On a busy machine a scrape can time out, so the present state is waited for."""

    def shown():
        found = colours(server, name, **variables)
        return {title: found[title] for title in expected}

    wait_until_equal(shown, expected)


def labels_shown(panel):
    legends = "".join(target.get("legendFormat", "") for target in panel["targets"])
    columns = [name for step in steps_of(panel, "organize") for name in step["renameByName"]]
    if steps_of(panel, "groupingToMatrix"):
        columns = ["instance", "device", "rank"]
    names = re.findall(r"\{\{(\w+)\}\}", legends) + columns
    return {name for name in names if not name.startswith("Value")}


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_query_gives_data_with_the_labels_that_its_panel_shows(site, name):
    def faults(panel):
        results = {
            target["expr"]: [
                s for host in choices(site, name) for s in ask(site.prometheus, target, host)
            ]
            for target in panel["targets"]
        }
        found = {label for result in results.values() for s in result for label in s["metric"]}
        missing = labels_shown(panel) - found - NOT_IN_THIS_INCIDENT.get(panel["title"], set())
        hidden = {
            name for step in steps_of(panel, "organize") for name in step.get("excludeByName", ())
        }
        stray = found - labels_shown(panel) - hidden if panel["type"] == "table" else set()
        return [expr for expr, result in results.items() if not result] + sorted(missing | stray)

    waiting = panels_with_data(name)

    def still_faulty():
        faulty = [(panel, what) for panel in waiting if (what := faults(panel))]
        waiting[:] = [panel for panel, _ in faulty]
        return {panel["title"]: what for panel, what in faulty}

    wait_until_equal(still_faulty, {}, "the panels' faults")


@pytest.mark.parametrize("name", DASHBOARDS)
def test_only_panels_that_say_so_are_empty_without_rules_survey_and_jobs(site, name):
    def has_data(panel):
        return any(ask(site.bare, panel["targets"][0], host) for host in choices(site, name))

    panels = panels_with_data(name)
    warned = {p["title"] for p in panels if "Needs " in p["description"]}

    wait_until_equal(lambda: {p["title"] for p in panels if not has_data(p)}, warned)


@pytest.mark.parametrize("name", DASHBOARDS)
def test_variables_offer_the_job_and_every_host(site, name):
    hosts = {host.address for host in site.hosts}

    assert offered(site.prometheus, variable_of(name, "job")) == {"mlx-exporter"}
    assert offered(site.prometheus, variable_of(name, "instance")) == hosts


def test_every_slurm_job_and_pod_is_offered_but_not_the_exporters_own_pod(site):
    jobs = {f"job {number}" for number in range(7001, 7006)}
    pods = {"pod research/train-0", f"pod {UNNAMED_POD}"}

    assert offered(site.prometheus, variable_of("fleet", "workload")) == jobs | pods


@pytest.mark.parametrize(
    ("workload", "numbers"),
    [
        (".*", range(1, 9)),
        ("job 7002", [4]),
        ("job 7004", [5]),
        ("(job 7001|pod research/train-0)", [1, 2, 4]),
        ("job 700", []),
    ],
    ids=["All, with hosts that have no job", "running", "ended", "several", "unknown"],
)
def test_a_job_or_pod_narrows_the_panels_to_its_hosts(site, workload, numbers):
    hosts = offered(site.prometheus, variable_of("fleet", "workload_hosts"), workload=workload)
    chosen = {"workload": workload, "workload_hosts": "|".join(hosts)}
    expected = {site.hosts[number - 1].address for number in numbers}
    shown = headlines(site.prometheus, "fleet", at=site.calm_time, **chosen)

    assert offered(site.prometheus, variable_of("fleet", "instance"), **chosen) == expected
    assert shown["Hosts up"] == (len(expected) or None)
    # Or each selector would hold a list of the whole fleet.
    assert workload != ".*" or hosts == {"no host"}


def test_the_host_with_old_firmware_is_the_odd_one_out(site):
    row, host = ("firmware", OLD_FIRMWARE, FIRMWARE), site.central.address
    labels = "setting", "value", "usual"

    wait_for_rows(site, "fleet", "Odd ones out", ("instance", *labels), [(host, *row)])
    wait_for_rows(site, "node", "Differences from other hosts", labels, [row], instance=host)


def test_fleet_headlines(site):
    expected = {
        "Verdict": 2,
        "Critical hosts": 3,  # One by its alert, one by its finding, and one by both.
        "Hosts up": 7,
        "Hosts down": 1,
        "Ports dropped": 4,
        "Logged errors": 29,
        "Hosts with errors": 7,
        "Probes failing": 1,
        "Blind hosts": 1,
    }

    def shown():
        found = headlines(site.prometheus, "fleet")
        return {title: found[title] for title in expected}

    wait_until_equal(shown, expected)


def test_sound_hosts_were_green_before_the_incident_whatever_their_info_findings(site):
    sound = "|".join(host.address for host in site.hosts[2:])
    shown = colours(site.prometheus, "fleet", at=site.calm_time, instance=sound)

    assert {title for title, colour in shown.items() if colour != "green"} == {
        "Hosts up",
        "Probes failing",
    }


@pytest.mark.parametrize("name", ["fleet", "node"])
def test_the_verdict_is_red_for_each_host_that_an_alert_or_a_finding_calls_critical(site, name):
    for host in (site.doomed, site.flapping, site.second, *site.rail):
        wait_for_colours(site.prometheus, name, {"Verdict": "red"}, instance=host.address)


def test_a_rail_turns_the_fleet_red_whichever_hosts_are_chosen_but_not_a_node_outside_it(site):
    red = {"Verdict": "red", "Critical alerts": "red"}

    wait_for_colours(site.prometheus, "fleet", red, instance=site.first.address)
    wait_for_colours(site.prometheus, "node", {"Verdict": "orange"}, instance=site.first.address)


def test_without_rules_findings_turn_the_fleet_red_and_what_is_unknown_is_not_green(site):
    expected = {"Verdict": "red", "Critical hosts": "red", "Critical alerts": "text"}

    wait_for_colours(site.bare, "fleet", expected)
    wait_for_colours(site.bare, "fleet", {"Verdict": "orange"}, instance=site.doomed.address)
    wait_for_colours(site.bare, "node", {"Verdict": "gray"}, instance=site.doomed.address)


def test_critical_alerts_are_counted_and_lead_the_others(site):
    now = site.paged_time
    firing = site.prometheus.api("query", query=CRITICAL_ALERTS, time=now)["result"]
    columns = "alertname", "instance", "device"
    rows = read(site.prometheus, "fleet", "Firing alerts", *columns, at=now)

    assert read(site.prometheus, "fleet", "Critical alerts", at=now) == {(): len(firing)}
    assert set(list(rows)[: len(firing)]) >= {
        ("MlxCqePeerDown", site.doomed.address, None),
        ("MlxLinkFlapping", site.flapping.address, "mlx5_1"),
        ("MlxRailDown", None, "mlx5_0"),
    }


def test_the_suspects_are_the_dead_and_the_flapping_host_and_no_member_of_the_rail(site):
    expected = {(site.flapping.address,): 2, (site.doomed.address,): 1}

    wait_until_equal(lambda: read(site.prometheus, "fleet", "Suspects", "instance"), expected)


def victims(site):
    rail, cable = "victim of outage on mlx5_0", f"victim of {site.flapping.address}"
    return {
        (site.first.address, None, f"victim of {site.doomed.address}"): 9,
        (site.second.address, None, cable): 4,
        (site.central.address, "node9", cable): 5,
        (site.rail[0].address, None, rail): 4,
        (site.central.address, "node10", rail): 2,
    }


def test_victims_are_listed_with_their_cause(site):
    members = {(host.address, None, "victim of outage on mlx5_0") for host in site.rail}

    wait_until_equal(
        lambda: set(read(site.prometheus, "fleet", "Victims", *HOST_AND_ROLE)),
        members | set(victims(site)),
    )


@pytest.mark.parametrize(
    ("name", "title"),
    [("fleet", "Hosts with most errors"), ("cqe", "Devices with most errors in logs")],
)
@pytest.mark.parametrize("later", [0, 1800], ids=["now", "after the rules' series have ended"])
def test_victims_have_most_errors_yet_are_marked_and_come_last(site, name, title, later):
    def shown():
        return read(site.prometheus, name, title, *HOST_AND_ROLE, at=time.time() + later)

    # A victim's remote access error is its own.
    own = {(site.flapping.address, None, "suspect"): 1, (site.first.address, None, "unknown"): 1}
    by_name = {(site.central.address, "node7", "victim of outage on mlx5_0"): 3}

    wait_until_equal(shown, own | victims(site) | by_name)
    assert list(shown())[:2] == list(own)


def test_a_link_with_several_findings_has_one_row_and_its_node_has_them_all(site):
    host = site.flapping.address
    grown = {"link_damaged": "symbol_error +5000", "link_flapping": "link_downed +4"}
    where = "leaf12", "17", "SN123", "job 7002"

    def details(name, title, server=site.prometheus):
        rows = table(server, name, title, instance=host)
        return [(row["check"], row["detail"]) for row in rows if row["level"] == "critical"]

    wait_until_equal(lambda: sorted(details("node", "Findings")), [*grown.items()])
    wait_for_rows(
        site, "fleet", "Bad links", ("device", *FACTS), [("mlx5_1", *where)], instance=host
    )
    assert wait_for(lambda: details("fleet", "Bad links"))[0] in grown.items()
    # Without the findings collector there is no growth.
    ((check, detail),) = wait_for(lambda: details("fleet", "Bad links", site.bare))
    assert detail == grown[check].split()[0]


def test_a_node_without_the_findings_collector_shows_its_findings_worst_first(site):
    host = site.rail[2].address
    columns = "level", "check", "device", "port"
    rows = wait_for(lambda: read(site.bare, "node", "Findings", *columns, instance=host))
    first, *others = rows

    assert first == ("warning", "port_down", "mlx5_0", "1")
    assert ("info", "port_down", "mlx5_2", "1") in others
    assert site.calm_time - 1 < rows[first] / 1000 < time.time()
    wait_for_colours(site.bare, "node", {"Verdict": "orange"}, instance=host)


def test_the_grid_has_only_faulty_hosts_worst_first_and_tells_a_rail_from_a_cable(site):
    overrides = panel_of("fleet", "Hosts by rail")["fieldConfig"]["overrides"]
    (states,) = next(
        p["value"] for o in overrides for p in o["properties"] if p["id"] == "mappings"
    )

    def shown():
        grid = {}
        for cell in table(site.prometheus, "fleet", "Hosts by rail"):
            state = states["options"][f"{cell['Value']:g}"]["text"]
            grid.setdefault(cell["instance"], []).append(state)
        grid.pop(site.first.address, None)  # A warning, once its failing probe has run.
        return list(grid.items())

    expected = [
        (site.flapping.address, ["ok", "critical", "unused"]),
        (site.second.address, ["ok", "down", "unused"]),
        *sorted((host.address, ["shared outage", "ok", "unused"]) for host in site.rail),
    ]
    wait_until_equal(shown, expected)


def test_cqe_headlines(site):
    expected = {
        "Logged errors": 29,
        "Counted by adapters": 8,
        "Hosts with errors": 7,
        "Logged flushes": 4,
        "Blind hosts": 1,
    }

    wait_until_equal(lambda: headlines(site.prometheus, "cqe"), expected)


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        (
            "first",
            {"Exporter down": 0, "Active ports": 2, "Logged errors": 10, "Probes failing": 1},
        ),
        ("second", {"Problems found": 2, "Active ports": 1, "Log sources down": 1}),
        ("doomed", {"Exporter down": 1, "Problems found": None, "Logged errors": None}),
    ],
)
def test_node_headlines_are_of_the_chosen_host(site, host, expected):
    def shown():
        found = headlines(site.prometheus, "node", instance=getattr(site, host).address)
        return {title: found[title] for title in expected}

    wait_until_equal(shown, expected)


def test_blame_is_counted_without_rules_and_a_shared_address_blames_nobody(site):
    blamed = {(site.doomed.address,): 1, (site.flapping.address,): 2, (site.rail[1].address,): 2}

    wait_for(
        lambda: (SHARED_ADDRESS,) in read(site.bare, "cqe", "Addresses blamed, last hour", "peer")
    )
    wait_until_equal(
        lambda: read(site.bare, "fleet", "Hosts blamed, last hour", "instance"), blamed
    )


def test_a_first_burst_counts_in_full(site):
    wait_until_equal(
        lambda: read(site.prometheus, "cqe", "By cause", "status", "syndrome", "owner"),
        {("retry_exc_err", "0x15", "fabric"): 28, ("rem_access_err", "0x13", "application"): 1},
    )


def test_a_setup_failure_shows_with_its_host_and_cause(site):
    wait_until_equal(
        lambda: set(
            read(site.prometheus, "fleet", "Set-up failures", "instance", "origin_host", "cause")
        ),
        {
            (site.second.address, None, "modify_qp_failed/ETIMEDOUT"),
            (site.central.address, "gpu-3", "modify_qp_failed/ETIMEDOUT"),
        },
    )


def test_errors_from_before_the_time_range_are_left_out(site):
    wait_for(lambda: site.prometheus.query("count(mlx_cqe_errors_total offset 3s) == 9"))

    last_seconds = {"__range": "3s", "__range_s": "3"}
    assert read(site.prometheus, "fleet", "Logged errors", **last_seconds) == {(): 0}
    assert read(site.prometheus, "fleet", "Hosts with errors", **last_seconds) == {(): 0}


def wait_for_rows(site, name, title, labels, rows, **variables):
    wait_until_equal(
        lambda: cells(site.prometheus, name, title, *labels, **variables), Counter(rows)
    )


def test_each_dropped_port_has_one_row_whatever_is_known_of_it(site):
    several = "several links"
    rows = [
        (site.second.address, several, None, several, "exposed: 2 jobs"),
        (site.rail[0].address, switch_id(21), "5", HOSTILE, "job 7004 (ended)"),
        (site.rail[1].address, several, None, None, f"pod {UNNAMED_POD}"),
        (site.rail[2].address, None, None, None, None),
    ]
    hosts = "|".join(host for host, *_ in rows)

    wait_for_rows(site, "fleet", "Bad links", ("instance", *FACTS), rows, instance=hosts)


def test_the_links_of_an_outage_come_after_those_that_need_a_repair(site):
    def last_rows():
        rows = table(site.prometheus, "fleet", "Bad links")
        return {(row["instance"], row.get("role")) for row in rows[-len(site.rail) :]}

    wait_until_equal(last_rows, {(own.address, "victim of outage on mlx5_0") for own in site.rail})


def test_findings_are_placed_and_none_is_lost_or_doubled(site):
    labels = "instance", "device", "check"
    dim = site.first.address, "mlx5_1", "lane_light"
    where = "leaf12", "1", "SN101", "pod research/train-0"
    wait_for(
        lambda: (*dim, *where) in cells(site.prometheus, "fleet", "Bad links", *labels, *FACTS)
    )

    def settled_findings():
        then = time.time() - 2
        found = site.prometheus.api("query", query=f'{SCRAPED}{{level!="info"}}', time=then)
        rows = {tuple(s["metric"].get(label) for label in labels) for s in found["result"]}
        return (site.second.address, None, "expected_ports") in rows and (then, rows)

    then, rows = wait_for(settled_findings)
    shown = partial(cells, site.prometheus, "fleet", at=then)
    of_links = {row for row in rows if row[2] in LINK_CHECKS}
    paused = shown("Congestion: causes and victims", *labels)

    assert shown("Bad links", *labels[:2]) == Counter({row[:2] for row in of_links})
    assert shown("Other findings", *labels) + paused == Counter(rows - of_links)


def test_faulty_links_are_counted_by_switch_and_switches_of_one_name_are_kept_apart(site):
    expected = {
        ("leaf12", switch_id(12)): 3,
        (UNMANAGED, switch_id(21)): 2,
        (UNMANAGED, switch_id(22)): 1,
    }

    wait_until_equal(
        lambda: read(site.prometheus, "fleet", "Faulty links by switch", "switch", "switch_id"),
        expected,
    )


def test_what_one_row_cannot_name_is_listed_beside_it_for_faulty_devices_only(site):
    hosts = "|".join(host.address for host in (site.second, site.flapping, site.rail[1]))
    cables = [
        ("mlx5_1", "eth0", "2", "SN201"),
        ("mlx5_1", "eth1", None, "SN202"),
        ("mlx5_0", None, "6", None),
        ("mlx5_0", None, "7", None),
    ]
    jobs = [("job 7003",), ("pod research/train-0",), ("job 7002",), (f"pod {UNNAMED_POD}",)]
    labels = "device", "netdev", "switch_port", "serial_number"

    wait_for_rows(
        site, "fleet", "Faulty devices with several links", labels, cables, instance=hosts
    )
    wait_for_rows(site, "fleet", "Jobs exposed", ["holder"], jobs, instance=hosts)


def test_a_node_lists_every_cable_and_each_member_of_a_bond(site):
    rows = [
        ("mlx5_0", None, "leaf11", "2", "SN200"),
        ("mlx5_1", "eth0", "leaf12", "2", "SN201"),
        ("mlx5_1", "eth1", None, None, "SN202"),
    ]
    labels = "device", "netdev", "switch", "switch_port", "serial_number"

    wait_for_rows(site, "node", "Cables", labels, rows, instance=site.second.address)


def test_an_ended_job_has_its_time_and_follows_those_that_run(site):
    def shown(name, title):
        rows = read(site.prometheus, name, title, "holder", instance=site.rail[0].address)
        return [(job, site.calm_time < end / 1000 < time.time()) for (job,), end in rows.items()]

    wait_until_equal(lambda: shown("node", "Jobs"), [("job 7005", False), ("job 7004", True)])
    wait_until_equal(lambda: shown("fleet", "Jobs exposed"), [("job 7004", True)])


def test_errors_after_fec_show_their_growth_and_not_their_count(site):
    title, host = "Errors after FEC, last 30 minutes", site.flapping.address

    wait_until_equal(
        lambda: read(site.prometheus, "node", title, "link", instance=host),
        {("mlx5_0/1",): 0, ("mlx5_1/1",): 40},
    )


def test_a_lane_has_the_limits_of_its_direction_and_a_margin_to_the_nearer(site):
    labels, host = ("device", "direction", "lane"), site.first.address
    light = partial(read, site.prometheus, "node", "Light", *labels, instance=host)
    columns = [wait_for(partial(light, index=index)) for index in range(4)]
    rows = {lane: [round(column[lane], 1) for column in columns] for lane in columns[0]}

    assert len(rows) == 16
    assert rows["mlx5_1", "rx", "1"] == [-10.9, -8.9, 6.5, -2]
    assert rows["mlx5_1", "rx", "2"] == [0, -8.9, 6.5, 6.5]
    assert rows["mlx5_1", "rx", "3"] == [7, -8.9, 6.5, -0.5]
    assert rows["mlx5_1", "tx", "1"] == [1.1, -5.9, 6.5, 5.4]


def test_stuck_queue_pairs_go_to_their_pod_and_never_to_that_of_the_exporter(site):
    title, host = "Queue pairs stuck in ERR", site.first.address

    wait_until_equal(
        lambda: read(site.prometheus, "node", title, "holder", instance=host),
        {("pod research/train-0",): 2, (None,): 1},
    )


def test_a_stale_survey_and_a_blind_lookup_are_shown(site):
    for host, rows in (
        (site.rail[0], [("survey", "stale")]),
        (site.central, [("job lookup", "no_netlink")]),
        (site.flapping, []),
    ):
        title = "Why jobs or cables may be missing"
        wait_for_rows(site, "node", title, ("source", "problem"), rows, instance=host.address)
    host = site.rail[0].address
    age = wait_for(lambda: headlines(site.prometheus, "node", instance=host)["Age of survey"])

    assert 7200 < age < 9000
