"""What release 0.2.0 promised of its alerts. Routes, silences and inhibitions rest on it.

A new alert needs no entry here.
"""

import re
import sys
from contextlib import closing
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from mlx_exporter.catalogue.checks import CHECKS
from mlx_exporter.config.host import Collectors
from mlx_exporter.config.schema import Config
from tests.alerts.rules import ALERTS, CHECKS_OF_ALERT
from tests.alerts.scenarios import finding, firing, selector
from tests.health.simulation import Host, SetClock
from tests.support.paths import ROOT, RULE_FILES
from tests.support.tools import run

# The names, without `Mlx`, by severity and owner. None is an owner that comes with the series.
ROUTES = {
    ("critical", "fabric"): """CqeErrorSpikeOnBadLink CqePeerDown CqePeerFailing LinkDamaged
        LinkFlapping PauseStorm PortDown PortsMissing RailDown SwitchDown""",
    ("critical", "host"): "AdapterUnresponsive AdapterVanished AdapterWithoutDevice",
    ("critical", None): "CqeErrorSpikePersistent",
    ("warning", "fabric"): """Congestion CqePeerSuspect CqeUnknownPeer LaneLight LinkDropped
        LinkErrors LinkEvent LinkSlow PacketLoss ProbeFailing ProbeSlow""",
    ("warning", "host"): """AdapterUnsupported CollectorFailing ConfigReloadFailed ExporterDown
        FirmwareEvent HardwareHidden LogSourceBlind NicEvent PcieErrors PcieSlow ProbeCannotRun
        ProbeStale StateNotSaved SurveyUnusable TemperatureHigh UnexpectedSetting""",
    ("warning", "application"): "QueueEvent",
    ("warning", "unknown"): "CqeUnloggedErrors QueuePairsStuck",
    ("warning", None): "CqeError CqeErrorSpike PortUnusable SetupFailure SocketFallback",
    ("info", "fabric"): "CounterSaturated",
    ("info", "host"): "FirmwareDrift JobsHidden LogsDropped",
    ("info", None): "GpuDirectUnavailable",
}
# The labels of the catalogue's alerts, beside the target's, `severity` and `owner`. A counter has
# a port or a netdev, and its alert has whichever the finding has.
LABELS = {
    "MlxAdapterUnresponsive": "device",
    "MlxAdapterUnsupported": "model pci_address",
    "MlxAdapterVanished": "device pci_address",
    "MlxAdapterWithoutDevice": "check device level pci_address",
    "MlxCongestion": "device direction netdev priority",
    "MlxCounterSaturated": "counter device port",
    "MlxCqeUnloggedErrors": "device port",
    "MlxFirmwareEvent": "device event",
    "MlxHardwareHidden": "check device level pci_address",
    "MlxLaneLight": "check device level pci_address",
    "MlxLinkDamaged": "counter device netdev port",
    "MlxLinkDropped": "device",
    "MlxLinkErrors": "counter device netdev port",
    "MlxLinkEvent": "device event",
    "MlxLinkFlapping": "device",
    "MlxLinkSlow": "check device level pci_address",
    "MlxNicEvent": "device event",
    "MlxPacketLoss": "counter device netdev port",
    "MlxPauseStorm": "device netdev",
    "MlxPcieErrors": "device kind",
    "MlxPcieSlow": "check device level pci_address",
    "MlxPortDown": "device port",
    "MlxPortUnusable": "check device level pci_address",
    "MlxPortsMissing": "devices",
    "MlxQueueEvent": "device event",
    "MlxSurveyUnusable": "problem",
    "MlxTemperatureHigh": "device sensor",
    "MlxUnexpectedSetting": "check device level pci_address",
}
# The generator builds its rules when it is imported, so this needs a process of its own.
GENERATE_WITH_NEW_LABEL = """
import sys
from pathlib import Path
from mlx_exporter.catalogue.checks import CHECKS

for name, check in CHECKS.items():
    CHECKS[name] = check._replace(details=(*check.details, "novel"))

from alerts.generate import groups, to_yaml

for group in groups():
    Path(sys.argv[1], f"{group.name}.yml").write_text(to_yaml(group))
"""


def test_every_released_alert_has_its_severity_and_owner():
    released = {f"Mlx{name}": route for route, names in ROUTES.items() for name in names.split()}
    labels = {name: ALERTS[name]["labels"] for name in released}

    assert {name: (own["severity"], own.get("owner")) for name, own in labels.items()} == released
    assert released.keys() & CHECKS_OF_ALERT == LABELS.keys()


def fire_each(folder, rule_files=RULE_FILES, new_labels=()):
    """Each alert of each check on a host of its own, from a finding with every label it can have.

    The host has the name of the alert, and the job that of the check, so no two are an outage.
    """
    inputs = {}
    for alert in LABELS:
        level = "critical" if ALERTS[alert]["labels"]["severity"] == "critical" else "warning"
        for check in CHECKS_OF_ALERT[alert]:
            own = "device", "pci_address", "port", *CHECKS[check].details, *new_labels
            labels = {name: "true" if name == "needed" else f"<{name}>" for name in own}
            inputs |= finding(check, level, 0, job=check, instance=alert, rack="r1", **labels)
    fired = firing(folder, inputs, LABELS, 30, rule_files)
    own = [alert for alert in fired if alert.labels["instance"] == alert.labels["alertname"]]
    assert len(own) == len(inputs)
    return {(alert.labels["alertname"], alert.labels["job"]): alert for alert in own}


@pytest.fixture(scope="module")
def fired(tmp_path_factory):
    return fire_each(tmp_path_factory.mktemp("fired"))


@pytest.mark.parametrize("name", LABELS)
def test_alert_has_its_released_labels_and_whole_words(fired, name):
    always = {"alertname", "severity", "owner", "job", "instance", "rack"}
    templates = ALERTS[name]["annotations"]
    fields = re.findall(r"\$labels\.(\w+)", templates["summary"] + templates["description"])

    for check in CHECKS_OF_ALERT[name]:
        alert = fired[name, check]
        assert alert.labels.keys() == always | set(LABELS[name].split())
        assert alert.labels["owner"] == CHECKS[check].owner
        assert set(fields) - {"origin_host"} <= alert.labels.keys()
        assert name in alert.summary
        for text in alert.summary, alert.description:
            assert not re.search(
                r"error expanding|no value|%!|[{}]|  | [,.](?!\w)|\(\)|^ | $", text
            )


def test_a_new_label_of_a_finding_changes_no_alert(fired, tmp_path):
    (rules := tmp_path / "rules").mkdir()
    run(sys.executable, "-c", GENERATE_WITH_NEW_LABEL, rules, cwd=ROOT)

    assert fire_each(tmp_path, sorted(rules.iterdir()), ["novel"]) == fired


def test_only_the_released_exporter_is_too_old(tmp_path):
    text = Path(__file__).with_name("scrape-0.2.0.txt").read_text()
    scrapes = {"old": [s for own in text_string_to_metric_families(text) for s in own.samples]}
    switches = [
        name for name in Collectors.__struct_fields__ if getattr(Collectors(), name) is True
    ]
    least = Collectors(profile="lean", **dict.fromkeys(switches, False))
    for name, collectors in ("full", Collectors()), ("least", least), ("failing", Collectors()):
        with closing(
            Host(tmp_path / name, SetClock(), config=Config(collectors=collectors))
        ) as host:
            if name == "failing":
                host.health = lambda: 1 / 0
            scrapes[name] = host.samples()
    inputs = {
        selector(metric, job="rdma", instance=name, **labels): f"{float(value):f}x10"
        for name, samples in scrapes.items()
        for metric, labels, value, *_ in samples
    }

    fired = firing(tmp_path, inputs, ["MlxExporterTooOld"], 10)

    assert [alert.labels["instance"] for alert in fired] == ["old"]
