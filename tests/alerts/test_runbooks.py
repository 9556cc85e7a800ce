"""What is written about the alerts agrees with the rules and with the decoder."""

import re

from alerts.advice import RUNBOOKS, with_current_advice

from mlx_exporter.catalogue.advice import BY_STATUS
from mlx_exporter.catalogue.events import EVENTS
from tests.alerts.rules import ALERTS, each_alert
from tests.support.paths import ROOT

TEXT = RUNBOOKS.read_text()
ENTRIES = dict(re.findall(r"^### (Mlx\w+)\n(.*?)(?=^#)", TEXT, re.MULTILINE | re.DOTALL))


def test_the_advice_is_the_decoders():
    assert with_current_advice(TEXT) == TEXT, "run `python -m alerts`"


@each_alert
def test_alert_points_at_a_whole_entry(alert):
    name = alert["alert"]

    assert alert["annotations"]["runbook"] == f"{RUNBOOKS.relative_to(ROOT)}#{name.lower()}"
    assert re.findall(r"\*\*(\w+):", ENTRIES[name]) == ["Meaning", "Impact", "Diagnose", "Remedy"]


def test_no_entry_outlives_its_alert():
    assert ENTRIES.keys() == ALERTS.keys()


def test_the_manual_lists_each_alert_as_it_is():
    manual = (ROOT / "docs" / "alerts.md").read_text()
    rows = re.findall(r"^\| \[(\w+)\]\S+ \| (\w+) \| ([\w ]+) \| (\w*) \|", manual, re.MULTILINE)

    assert sorted(rows) == sorted(
        (name, a["labels"]["severity"], a["labels"].get("owner", "by cause"), a.get("for", ""))
        for name, a in ALERTS.items()
    )


def test_the_first_error_is_described_in_the_decoders_words():
    description = ALERTS["MlxCqeError"]["annotations"]["description"]
    meanings = dict(re.findall(r'status "(\w+)" -}} (.*?) {{', description))

    assert "retry_exc_err" in meanings
    assert meanings == {status: BY_STATUS[status].meaning for status in meanings}


def test_each_event_goes_to_its_owner_unless_it_is_routine():
    routine = {"link_down", "command_failed", "pcie_corrected_error", "pcie_bandwidth"}
    routine |= {"gid_change", "peer_timeout"}
    owners = {
        event: alert["labels"]["owner"]
        for alert in ALERTS.values()
        for events in re.findall(r'event=~"(.*?)"', alert["expr"])
        for event in events.split("|")
    }

    assert owners == {name: event.owner for name, event in EVENTS.items() if name not in routine}
