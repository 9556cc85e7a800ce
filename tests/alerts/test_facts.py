"""Which jobs and names a summary ends with. Times are in minutes, and faults come at 16."""

import re

import pytest
import yaml

from tests.support.paths import RULE_FILES
from tests.support.tools import run, tool


def at(host=1):
    return f'job="rdma", instance="n{host}", device="mlx5_0"'


def drop(host=1):
    return {f'mlx_port_state_id{{{at(host)}, port="1"}}': "4x15 1x20"}


def neighbor(name, host=1, seen=0):
    port = f'{at(host)}, port="1"'
    far_end = f'switch="{name}", switch_id="a", switch_port="7"'
    return {
        f"mlx_port_neighbor_info{{{port}, {far_end}}}": "1x30",
        f"mlx_port_neighbor_timestamp_seconds{{{port}}}": f"{seen}x30",
    }


def job(name, end=None, host=1):
    """An ended one stays for ten minutes, as in the exporter."""
    labels = f'{{{at(host)}, hpc_job="{name}"}}'
    if end is None:
        return {f"mlx_job_info{labels}": "1x30"}
    scraped = int(end) + 1
    return {
        f"mlx_job_info{labels}": f"1x{scraped + 9} stale",
        f"mlx_job_end_timestamp_seconds{labels}": f"_x{scraped} {end * 60}x9 stale",
    }


@pytest.fixture
def facts(tmp_path):
    def facts(inputs, alert="MlxPortDown", minute=20):
        """promtool shows an alert only if it was not expected."""
        check = {"alertname": alert, "eval_time": f"{minute}m", "exp_alerts": []}
        scenario = {
            "interval": "1m",
            "input_series": [{"series": s, "values": values} for s, values in inputs.items()],
            "alert_rule_test": [check],
        }
        rules = [str(path) for path in RULE_FILES if path.stem in {"links", "adapters"}]
        path = tmp_path / "scenario.yml"
        path.write_text(yaml.safe_dump({"rule_files": rules, "tests": [scenario]}))
        done = run(tool("promtool"), "test", "rules", path, status=1)
        (summary,) = re.findall(r'summary="(.*?)"', done.stdout + done.stderr)
        return summary.split(", ")[1:]

    return facts


WARNED = {f'mlx_link_over_threshold{{{at()}, check="link_errors"}}': "1x30"}
JOBS = {
    "four ended before": (
        job(1, 12) | job(2, 12) | job(3, 12) | job(4, 12) | job(5),
        ["job 5"],
    ),
    "the port was idle": (job(1, 8), []),
    "it ended two minutes before": (job(1, 14), []),
    "it ended just before the scrape": (job(1, 14.75), ["job 1"]),
    "the fault killed it": (job(1, 12) | job(2, 16), ["job 2"]),
    "an old warning stands": (WARNED | job(1, 12) | job(2, 16), ["job 2"]),
    "errors killed it before the drop": (
        {f'mlx_link_over_threshold{{{at()}, check="link_errors"}}': "_x12 1x18"} | job(1, 12),
        ["job 1"],
    ),
    "it came back": (
        job(1) | {f'mlx_job_end_timestamp_seconds{{{at()}, hpc_job="1"}}': "_x12 720x6 stale"},
        ["job 1"],
    ),
    "a restart forgot it": (
        {f'mlx_job_info{{{at()}, hpc_job="1"}}': "1x18 stale"},
        ["job 1"],
    ),
    "too many": (
        job(1, 15) | job(2, 16) | job(3, 17) | job(4, 18) | job(5),
        ["job 3 exposed", "job 4 exposed", "job 5 exposed", "and more"],
    ),
}


@pytest.mark.parametrize(("jobs", "named"), JOBS.values(), ids=JOBS)
def test_a_ports_page_names_the_jobs_that_met_the_fault(facts, jobs, named):
    assert facts(drop() | jobs) == named


def test_the_trouble_dates_from_the_scrape_that_showed_it(facts):
    late = {'up{job="rdma", instance="n1"}': "1x15 _ 1x10"}

    assert facts(drop() | late | job(1, 14)) == ["job 1"]


def test_flapping_names_the_job_that_the_first_drop_killed(facts):
    flaps = {f'mlx_port_link_downed_total{{{at()}, port="1"}}': "0x15 1x2 2x2 3x5"}
    judged = {f'mlx_link_over_threshold{{{at()}, check="link_flapping"}}': "_x22 3x5"}

    assert facts(flaps | judged | job(1, 13.5) | job(2, 16), "MlxLinkFlapping", 22) == ["job 2"]


def test_an_alert_that_waits_names_the_jobs_of_its_start(facts):
    gone = {f'mlx_finding_info{{{at()}, check="adapter_vanished", level="critical"}}': "_x16 1x9"}

    assert facts(gone | job(1, 13) | job(2, 15), "MlxAdapterVanished", 21) == ["job 2"]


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
    faults = drop() | {
        f'mlx_link_over_threshold{{{at()}, check="{check}"}}': "_x16 3x9"
        for check in ("link_flapping", "link_damaged")
    }
    named = facts(faults | neighbor("leaf", seen=seen) | job(1), alert)

    assert named == [f"leaf port 7{hedge}", "job 1"]
