"""A repair and an upgrade, through real exporters, Prometheus and Alertmanager."""

import json
import time

import pytest

from tests.e2e.three_incidents import pages
from tests.health.machine import Machine
from tests.support.alertmanager import Alertmanager, example_config
from tests.support.exporter import MLX_EXPORTER
from tests.support.paths import RULE_FILES
from tests.support.surveys import link, save
from tests.support.tools import run_forked
from tests.support.waiting import wait_for, wait_until_equal


class Node(Machine):
    """mlx5_0 leads to leaf12. A port is critical after a second."""

    def __init__(self, folder, number, start_exporter):
        super().__init__(folder, number)
        self.survey_file = folder / "survey.json"
        config = self.plug(f"SN{number}") | {"thresholds": {"port_down_for": "1s"}}
        self.exporter = start_exporter(config | {"jobs": {"enabled": False}}, sysfs=self.sysfs)

    def plug(self, cable):
        return save(self.survey_file, link(0, serial=cable))

    def run(self, *words):
        flags = "--config.file", self.exporter.directory / "config.yml", "--path.sysfs", self.sysfs
        return run_forked(MLX_EXPORTER, *words, *flags).stdout

    def verdict(self):
        return json.loads(self.exporter.get("/api/v1/health").text)["verdict"]


@pytest.fixture
def watch(tmp_path, start_prometheus, start_server, webhook):
    def watch(nodes):
        for file in RULE_FILES:
            (tmp_path / file.name).write_text(file.read_text().replace("for: 1m", "for: 1s"))
        prometheus = start_prometheus(
            [node.exporter for node in nodes],
            rule_files=[tmp_path / file.name for file in RULE_FILES],
            alertmanager=start_server(Alertmanager, example_config(webhook, seconds=1)),
        )
        prometheus.wait_for_series(f"count(mlx:exporter:up == 1) == {len(nodes)}")
        return prometheus

    return watch


def paged(webhook):
    """Every alert that a pager was sent, in order, without the repeats of one state."""
    alerts = (
        a for own in webhook.notifications if "pager" in own["receiver"] for a in own["alerts"]
    )
    sent = dict.fromkeys((a["labels"]["alertname"], a["status"], a["startsAt"]) for a in alerts)
    return [(name, status) for name, status, _ in sent]


def test_a_flap_pages_once_and_a_new_cable_resolves_it(tmp_path, start_exporter, watch, webhook):
    node = Node(tmp_path / "node", 1, start_exporter)
    prometheus = watch([node])
    node.grow(0, "link_downed", 3)
    wait_until_equal(lambda: paged(webhook), [("MlxLinkFlapping", "firing")])

    node.drop(0)
    prometheus.wait_for_series('ALERTS{alertname="MlxPortDown"}')
    node.recover(0)
    prometheus.wait_for_series('absent(ALERTS{alertname="MlxPortDown"})')
    node.plug("NEW")

    resolved = [("MlxLinkFlapping", "firing"), ("MlxLinkFlapping", "resolved")]
    wait_until_equal(lambda: paged(webhook), resolved)
    wait_for(lambda: "MlxRepairOnTrial" in {a["labels"]["alertname"] for a in webhook.firing()})
    assert "It is NEW now" in node.run("repaired", "mlx5_0")
    prometheus.wait_for_series("absent(ALERTS)")
    assert (paged(webhook), node.verdict()) == (resolved, "ok")
    assert "NEW" not in str(webhook.notifications)


def test_an_announced_upgrade_with_three_reboots_pages_nobody_and_drains_nothing(
    tmp_path, start_exporter, watch, webhook
):
    nodes = [Node(tmp_path / f"node{number}", number, start_exporter) for number in (1, 2, 3)]
    prometheus = watch(nodes)
    for node in nodes:
        node.run("maintenance", "--for", "1h", "--switch", "leaf12")

    for _ in range(3):
        for node in nodes:
            node.drop(0)
        lasting = 'time() - mlx_finding_since_timestamp_seconds{check="port_down"} > 3'
        prometheus.wait_for_series(f"count({lasting}) == 3")
        assert {node.verdict() for node in nodes} == {"warning"}
        for node in nodes:
            node.recover(0)
        prometheus.wait_for_series("sum(mlx_health_status) == 0 and sum(up) == 3")
    for node in nodes:
        assert "Everything has come back." in node.run("maintenance", "--end")
    ended = time.time()

    prometheus.wait_for_series(f"min(timestamp(mlx:exporter:up)) > {ended + 3}")
    assert prometheus.query("last_over_time(ALERTS[1h])") == []
    assert pages(webhook) == []
    assert {node.verdict() for node in nodes} == {"ok"}
