"""What is written about the alerts agrees with the rules and with the decoder."""

import re

from alerts.generate import generated_files
from mlx_exporter.catalogue.checks import CHECKS
from mlx_exporter.catalogue.events import EVENTS
from tests.alerts.rules import ALERTS, each_alert
from tests.support.paths import ROOT

RUNBOOKS = ROOT / "alerts" / "runbooks.md"
TEXT = RUNBOOKS.read_text()
ENTRIES = dict(re.findall(r"^### (Mlx\w+)\n(.*?)(?=^#)", TEXT, re.MULTILINE | re.DOTALL))


def test_the_generated_files_are_current():
    stale = [path.name for path, text in generated_files().items() if path.read_text() != text]

    assert stale == [], "run `make generated`"


@each_alert
def test_alert_points_at_a_whole_entry(alert):
    name = alert["alert"]

    assert alert["annotations"]["runbook"] == f"{RUNBOOKS.relative_to(ROOT)}#{name.lower()}"
    assert re.findall(r"\*\*(\w+):", ENTRIES[name]) == ["Meaning", "Impact", "Diagnose", "Remedy"]


def test_no_entry_outlives_its_alert():
    assert ENTRIES.keys() == ALERTS.keys()


def test_an_event_has_the_owner_of_its_check():
    checked = [event for event in EVENTS.values() if event.check]

    assert [event.owner for event in checked] == [CHECKS[event.check].owner for event in checked]
