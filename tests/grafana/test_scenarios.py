"""Committed queries under promtool, for what the live incident lacks."""

import pytest
import yaml

from alerts.findings import SCRAPED
from grafana.queries import labelled
from tests.grafana.committed import interpolate, panel_of, queries_of
from tests.support.paths import RULE_FILES
from tests.support.tools import run, tool


@pytest.fixture
def check(tmp_path):
    def check(inputs, expr, rows, group="links"):
        samples = [{"labels": f"{{{labels}}}", "value": value} for labels, value in rows.items()]
        scenario = {
            "interval": "1m",
            "input_series": [{"series": s, "values": values} for s, values in inputs.items()],
            "promql_expr_test": [{"expr": expr, "eval_time": "3m", "exp_samples": samples}],
        }
        rules = [str(path) for path in RULE_FILES if path.stem == group]
        path = tmp_path / "scenario.yml"
        path.write_text(yaml.safe_dump({"rule_files": rules, "tests": [scenario]}))
        run(tool("promtool"), "test", "rules", path)

    return check


def query(name, title, **variables):
    return interpolate(queries_of(panel_of(name, title))[0], **variables)


def outages():
    """Hosts 1 to 3 lose switch a, and 4 to 6 switch b. Host 7 is sound."""
    inputs = {}
    for number, switch in enumerate("aaabbbc", 1):
        host = f'job="rdma", instance="n{number}"'
        port = f'{host}, device="mlx5_0", port="1"'
        neighbor = f'switch="MF0;{switch}:MCS8500/L05/U1", switch_id="{switch}"'
        inputs |= {
            f"mlx_exporter_build_info{{{host}}}": "1x3",
            f"mlx_devices{{{host}}}": "1x3",
            f"mlx_host_booting{{{host}}}": "0x3",
            f"mlx_port_neighbor_info{{{port}, {neighbor}}}": "1x3",
        }
        if switch != "c":
            down = 'check="port_down", level="warning", needed="true"'
            inputs[f"{SCRAPED}{{{port}, {down}}}"] = "_ 60x2"
    return inputs


@pytest.mark.parametrize(
    ("name", "host", "verdict"), [("node", "n1", 2), ("node", "n7", 0), ("fleet", "n7", 2)]
)
def test_a_switch_turns_the_fleet_and_its_own_hosts_red(check, name, host, verdict):
    check(outages(), query(name, "Verdict", instance=host), {"": verdict})


@pytest.mark.parametrize(
    ("name", "host", "switches"), [("node", "n1", "a"), ("node", "n7", ""), ("fleet", ".+", "ab")]
)
def test_each_switch_has_its_own_row_among_the_alerts(check, name, host, switches):
    alert = 'alertname="MlxSwitchDown", severity="critical", owner="fabric"'
    rows = {
        f'{alert}, switch_id="{switch}", switch_name="{switch}/L05"': 60_000 for switch in switches
    }

    check(outages(), query(name, "Firing alerts", instance=host), rows)


def test_the_hosts_of_a_switch_are_victims(check):
    rows = {f'instance="n{n}", role="victim of outage on mlx5_0"': 1 for n in range(1, 7)}

    check(outages(), query("fleet", "Victims"), rows)


def test_a_director_goes_by_its_name_and_slot(check):
    rows = {f'switch="{switch}/L05", switch_id="{switch}"': 3 for switch in "ab"}

    check(outages(), query("fleet", "Faulty links by switch"), rows)


HOST = 'job="rdma", instance="n1"'
TOO_OLD = {f"mlx_exporter_build_info{{{HOST}}}": "1x3", f"mlx_devices{{{HOST}}}": "1x3"}
SOUND = TOO_OLD | {f"mlx_host_booting{{{HOST}}}": "0x3"}


@pytest.mark.parametrize(
    ("name", "title", "too_old", "sound"),
    [
        ("fleet", "Verdict", {"": 1}, {"": 0}),
        ("node", "Verdict", {"": 1}, {"": 0}),
        ("fleet", "Critical hosts", {}, {"": 0}),
        ("node", "Problems found", {}, {"": 0}),
        ("fleet", "Other findings", {'instance="n1", level="warning", check="not_judged"': 0}, {}),
        (
            "node",
            "Findings",
            {'level="warning", check="not_judged", meaning="warning/not_judged", rank="1"': 0},
            {},
        ),
    ],
)
def test_a_host_whose_exporter_is_too_old_does_not_look_healthy(check, name, title, too_old, sound):
    check(TOO_OLD, query(name, title, instance="n1"), too_old)
    check(SOUND, query(name, title, instance="n1"), sound)


def finding(name, level, labels):
    return {
        f'{SCRAPED}{{{HOST}, device="mlx5_0", check="{name}", level="{level}", {labels}}}': "7x3"
    }


CONGESTION = finding("congestion", "warning", 'netdev="eth0", priority="3", direction="tx"')


@pytest.mark.parametrize(
    ("inputs", "details"),
    [
        (CONGESTION, ["eth0 3 tx"]),
        (finding("pcie_errors", "warning", 'kind="fatal"'), ["fatal"]),
        (finding("link_errors", "warning", 'counter="effective_errors"'), ["effective_errors"]),
        (finding("failed_completions", "info", 'counter="hw_req_cqe_error"'), ["hw_req_cqe_error"]),
        (
            finding("queue_event", "info", 'event="a"')
            | finding("queue_event", "info", 'event="b"'),
            ["a", "b"],
        ),
    ],
)
def test_a_node_has_a_row_for_each_counter_or_event_with_its_time(check, inputs, details):
    rows = f"sum by (detail) ({query('node', 'Findings', instance='n1')})"

    check(SOUND | inputs, rows, {f'detail="{detail}"': 7000 for detail in details})


FLAPS = 'port="1", counter="link_downed"'
QUIET = finding("link_flapping", "warning", FLAPS)
FLAPPING = finding("link_flapping", "critical", FLAPS)
DOWN = finding("port_down", "warning", 'port="1"')
DROPPED = finding("link_dropped", "warning", 'port="1"')
ON_TRIAL = finding("repair_on_trial", "warning", 'port="1"')
THIRD_TIME = {
    f'mlx_link_fault_repeats{{{HOST}, device="mlx5_0", check="{name}", same="cable"}}': times
    for name, times in (("link_flapping", "3x3"), ("link_damaged", "2x3"))
}
PAUSED = finding("paused", "warning", 'netdev="eth0"')
STORM = finding("pause_storm", "critical", 'netdev="eth0"')
UNREPAIRED, PAUSES = "Unrepaired and returning", "Congestion: causes and victims"


@pytest.mark.parametrize(
    ("inputs", "title", "shown", "history"),
    [
        (DROPPED | DOWN, "Bad links", "port_down", ""),
        (DROPPED | DOWN | FLAPPING, "Bad links", "link_flapping", ""),
        (QUIET, UNREPAIRED, "link_flapping", "quiet, not repaired"),
        (QUIET | DOWN, UNREPAIRED, "port_down", "quiet, not repaired"),
        (FLAPPING | DROPPED | THIRD_TIME, UNREPAIRED, "link_flapping", "3 times on this cable"),
        (ON_TRIAL, UNREPAIRED, "repair_on_trial", "new part on trial"),
        (PAUSED, PAUSES, "paused", ""),
        (PAUSED | CONGESTION, PAUSES, "congestion", ""),
        (PAUSED | CONGESTION | STORM, PAUSES, "pause_storm", ""),
    ],
)
def test_a_link_has_one_row_in_one_table(check, inputs, title, shown, history):
    tables = " or ".join(
        labelled(f"count by (check, history) ({query('fleet', own)})", table=own)
        for own in ("Bad links", UNREPAIRED, PAUSES, "Other findings")
    )
    row = f'table="{title}", check="{shown}"' + (history and f', history="{history}"')

    check(inputs, tables, {row: 1})


@pytest.mark.parametrize("title", ["Hosts by rail", "Faulty links by switch"])
def test_a_paused_link_is_not_faulty(check, title):
    cabled = {f'mlx_port_neighbor_info{{{HOST}, device="mlx5_0", switch_id="a"}}': "1x3"}
    rows = f"count({query('fleet', title)})"

    check(cabled | PAUSED, rows, {})
    check(cabled | STORM, rows, {"": 1})


@pytest.mark.parametrize(("growth", "text"), [(20, "+20"), (0, "at ceiling")])
def test_a_bad_link_has_its_counters_growth(check, growth, text):
    over = f'mlx_link_over_threshold{{{HOST}, device="mlx5_0", check="link_flapping", {FLAPS}}}'
    rows = f"count by (detail) ({query('fleet', 'Bad links')})"

    check(FLAPPING | {over: f"{growth}x3"}, rows, {f'detail="link_downed {text}"': 1})


def test_a_full_wait_counter_is_unknown_and_not_calm(check):
    inputs = {}
    for device, waits, is_full in ("full", f"{2**32 - 1}x3", 1), ("calm", "7x3", 0):
        port = f'{HOST}, device="{device}", port="1"'
        inputs[f"mlx_port_xmit_wait_total{{{port}}}"] = waits
        inputs[f"mlx_port_xmit_bytes_total{{{port}}}"] = "0+1000x3"
        inputs[f'mlx_port_saturated{{{port}, counter="port_xmit_wait"}}'] = f"{is_full}x3"

    for title, rows in {
        "Waiting to send (InfiniBand)": {'device="calm"': 0},
        "Waits for each megabyte sent (InfiniBand)": {'device="calm"': 0},
        "Ports whose waits are unknown": {'device="full"': 1},
    }.items():
        expr = query("node", title, instance="n1").replace("[1m]", "[4m]")
        check(inputs, f"sum by (device) ({expr})", rows)


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("fleet", "Failing probes"),
        ("fleet", "Slowest probes"),
        ("node", "Last runs"),
        ("node", "Why probes failed"),
    ],
)
def test_probes_of_one_name_have_a_row_for_each_device(check, name, title):
    metrics = "info success within_limits line_rate_ratio last_run_timestamp_seconds failure_info"
    probes = [f'probe="all", device="mlx5_{n}"' for n in (0, 1)]
    inputs = {
        f'mlx_perftest_{metric}{{job="rdma", instance="n1", {probe}}}': "1x3"
        for metric in metrics.split()
        for probe in probes
    }

    for expr in queries_of(panel_of(name, title)):
        rows = f"count by (probe, device) ({interpolate(expr, instance='n1')})"
        check(inputs, rows, dict.fromkeys(probes, 1))


def counted_by_batch_hosts():
    """gpu1 counts 1 error itself. gpu2 and gpu3 count 2 and 3 for it, and gpu2 counts 4 for x."""
    inputs = {}
    for number in 1, 2, 3:
        name = f'job="rdma", instance="n{number}", short_name="gpu{number}", central="false"'
        inputs[f"mlx_host_name_info{{{name}}}"] = "1x3"
    for number, origin, count in (1, "", 1), (2, "gpu1", 2), (3, "gpu1", 3), (2, "x", 4):
        labels = f'job="rdma", instance="n{number}", status="retry_exc_err"'
        labels += origin and f', origin_host="{origin}"'
        inputs[f"mlx_cqe_errors_total{{{labels}}}"] = f"_ {count}x2"
        inputs[f"mlx_cqe_last_error_timestamp_seconds{{{labels}}}"] = "_ 50x2"
    return inputs


@pytest.mark.parametrize(
    ("name", "title", "host", "rules", "rows"),
    [
        ("node", "Logged errors", "n1", "cqe", {"": 6}),
        ("node", "Logged errors", "n2", "cqe", {"": 4}),
        ("node", "Logged errors", "n2", "site", {"": 6}),
        ("node", "Errors in logs, by status", "n1", "cqe", {'status="retry_exc_err"': 6 / 300}),
        ("fleet", "Logged errors", ".+", "cqe", {"": 10}),
        ("fleet", "Hosts with errors", ".+", "cqe", {"": 2}),
    ],
)
def test_a_batch_hosts_errors_show_once_on_the_host_they_name(
    check, name, title, host, rules, rows
):
    check(counted_by_batch_hosts(), query(name, title, instance=host), rows, rules)
