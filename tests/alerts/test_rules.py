"""The shipped rules, checked by promtool."""

import re

import pytest
import yaml

from mlx_exporter.catalogue.terms import OWNERS
from tests.alerts.rules import ALERTS, each_alert, read_all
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
def test_scenarios_pass(path):
    assert "SUCCESS" in run(tool("promtool"), "test", "rules", path).stdout


@each_alert
def test_alert_has_a_firing_and_a_quiet_scenario(alert):
    outcomes = {bool(c["exp_alerts"]) for c in CHECKS if c["alertname"] == alert["alert"]}

    assert outcomes == {True, False}


def test_scenarios_name_real_alerts():
    """promtool finds a misspelled alert quiet."""
    assert {check["alertname"] for check in CHECKS} == ALERTS.keys()


@each_alert
def test_alert_can_be_routed_and_read(alert):
    fired = [e for c in CHECKS if c["alertname"] == alert["alert"] for e in c["exp_alerts"]]

    assert alert["alert"].startswith("Mlx")
    assert alert["labels"]["severity"] in {"info", "warning", "critical"}
    assert {expected["exp_labels"]["owner"] for expected in fired} <= OWNERS.keys() - {"none"}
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
    """YAML cannot share a part of a text, so each alert has a copy."""
    summary = alert["annotations"]["summary"]
    untrusted = r"\{\{ [^{}]*(?:\.fact|\.switch_\w+|\.hpc_job|\.pod|\$name)\b([^{}]*)"

    if "labels.device" in summary and alert["alert"] not in {"MlxRailDown", "MlxCounterSaturated"}:
        assert "mlx:device_fact:info{instance=%q,device=%q" in summary
    for action in re.finditer(untrusted, " ".join(alert["annotations"].values())):
        assert ":=" in action[0] or action[1] == FILTER


def test_inhibitions_name_real_alerts():
    config = yaml.safe_load((ROOT / "deploy" / "alertmanager.yml").read_text())
    patterns = set(re.findall(r"Mlx[\w.*]+", str(config["inhibit_rules"])))

    assert {p for p in patterns if any(re.fullmatch(p, name) for name in ALERTS)} == patterns
