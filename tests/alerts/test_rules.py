"""The shipped rules, checked by promtool."""

import re

import pytest
import yaml

from alerts.generate import generated_files, groups
from alerts.model import Record
from mlx_exporter.catalogue.checks import THRESHOLDS
from mlx_exporter.catalogue.terms import OWNERS
from tests.alerts.rules import ALERTS, CHECKS_OF_ALERT, RULES, each_alert, read_all, selectors
from tests.alerts.scenarios import run_each
from tests.support.paths import ROOT, RULE_FILES
from tests.support.tools import run, tool

SCENARIO_FILES = sorted((ROOT / "alerts" / "tests").glob("*.yml"))
CHECKS = [c for s in read_all(SCENARIO_FILES, "tests") for c in s.get("alert_rule_test", ())]
# Stray brackets go first, since dropping one can bring two slashes together.
FILTER = r' | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" '


def test_promtool_accepts_the_rules():
    done = run(tool("promtool"), "check", "rules", "--lint-fatal", *RULE_FILES)

    assert done.stdout.count("SUCCESS") == len(RULE_FILES)


@pytest.mark.parametrize("path", SCENARIO_FILES, ids=lambda path: path.stem)
def test_scenarios_pass(tmp_path, path):
    run_each(tmp_path, path, read_all([path], "tests"))


def test_promtool_takes_a_scenario_file_and_all_rules_as_they_are():
    path = ROOT / "alerts" / "tests" / "repairs.yml"

    assert "SUCCESS" in run(tool("promtool"), "test", "rules", path).stdout


@pytest.mark.parametrize("name", sorted(ALERTS.keys() - CHECKS_OF_ALERT))
def test_alert_that_is_no_finding_has_a_firing_and_a_quiet_scenario(name):
    """`tests/health/test_agreement.py` shows that for the catalogue's alerts."""
    outcomes = {bool(c["exp_alerts"]) for c in CHECKS if c["alertname"] == name}

    assert outcomes == {True, False}


def test_scenarios_name_real_alerts():
    """promtool finds a misspelled alert quiet."""
    assert {check["alertname"] for check in CHECKS} <= ALERTS.keys()


@each_alert
def test_alert_can_be_routed_and_read(alert):
    fired = [e for c in CHECKS if c["alertname"] == alert["alert"] for e in c["exp_alerts"]]
    labels = [alert["labels"], *(expected["exp_labels"] for expected in fired)]
    owners = {own["owner"] for own in labels if "owner" in own}

    assert alert["alert"].startswith("Mlx")
    assert alert["labels"]["severity"] in {"info", "warning", "critical"}
    assert owners
    assert owners <= OWNERS.keys() - {"none"}
    assert alert["annotations"].keys() == {
        "summary",
        "description",
        "runbook",
        "runbook_url",
        "dashboard_url",
    }
    assert alert["annotations"]["runbook_url"].endswith(f"#{alert['alert'].lower()}")
    assert "`" in alert["annotations"]["description"], "it should say what to run"


@each_alert
def test_summary_gives_a_devices_facts_and_filters_them(alert):
    summary = alert["annotations"]["summary"]
    untrusted = r"\{\{ [^{}]*(?:\.fact|\.switch_\w+|\.hpc_job|\.pod|\$name)\b([^{}]*)"
    of_no_cable = "MlxRailDown MlxOutageKeepsHostsOut MlxCounterSaturated MlxRepairOnTrial".split()

    if "labels.device" in summary and alert["alert"] not in of_no_cable:
        assert "mlx:device_fact:info{" in summary
        assert "instance=%q,device=%q" in summary
    for action in re.finditer(untrusted, " ".join(alert["annotations"].values())):
        assert ":=" in action[0] or action[1] == FILTER


def test_every_rule_file_but_the_sites_own_is_generated():
    assert [path.name for path in RULE_FILES if path not in generated_files()] == ["site.yml"]


def metrics_of(expr):
    return {selector.name for selector in selectors(expr)}


def test_few_rules_read_their_own_output_and_each_lists_its_states():
    records = [rule for group in groups() for rule in group.rules if isinstance(rule, Record)]
    remembering = [rule for rule in records if rule.name in metrics_of(rule.expr)]

    assert 0 < len(remembering) <= 8
    for rule in remembering:
        assert "reads itself" in " ".join(rule.comment.split()), rule.name
        assert len(re.findall(r"(?m)^ *- ", rule.comment)) >= 2, rule.name


def test_no_rule_reads_alerts():
    """That would tie it to the order in which groups run, and to what alerts are called."""
    read = {name for rule in RULES for name in metrics_of(rule["expr"])}

    assert read.isdisjoint({"ALERTS", "ALERTS_FOR_STATE"})


def test_no_rule_judges_a_counter_that_the_exporter_judges():
    """A threshold has the name of its counter, apart from those that are listed here."""
    others = "link_down_events_phy", "pause_duration", "pcie_errors", "cqe_flush_error"
    counters = [*(key.removeprefix("eth_") for key in THRESHOLDS), *others]
    read = {name for rule in RULES for name in metrics_of(rule["expr"])}

    assert [name for name in read for counter in counters if counter in name] == []


def test_inhibitions_name_real_alerts():
    config = yaml.safe_load((ROOT / "deploy" / "alertmanager.yml").read_text())
    patterns = set(re.findall(r"Mlx[\w.*]+", str(config["inhibit_rules"])))

    assert {p for p in patterns if any(re.fullmatch(p, name) for name in ALERTS)} == patterns


def test_an_alert_that_fires_at_once_on_a_scrape_comes_after_its_facts():
    """Groups run in any order, so from another group its first notification could lack them."""
    (links,) = (group for group in read_all(RULE_FILES, "groups") if group["name"] == "mlx-links")
    names = [rule.get("alert") or rule["record"] for rule in links["rules"]]
    at_once = {
        name
        for name, alert in ALERTS.items()
        if alert["expr"].startswith("mlx_")
        and "for" not in alert
        and "mlx:device_fact:info" in alert["annotations"]["summary"]
    }

    assert at_once
    assert at_once <= set(names[names.index("mlx:device_fact:info") :])
