"""A storm on real exporters, Prometheus and Alertmanager, with the waits cut to seconds."""

import re

from tests.e2e.three_incidents import pages
from tests.e2e.with_pauses import Pausing
from tests.health.machine import Machine
from tests.support.alertmanager import Alertmanager, example_config
from tests.support.paths import RULE_FILES
from tests.support.waiting import wait_for

MOSTLY = 900_000
QUIET = {"rx_prio3_pause_duration": 0, "tx_prio3_pause_duration": 0, "rx_bytes_phy": 0}


def test_one_stalled_sender_and_four_receivers_are_one_page(
    tmp_path, start_prometheus, start_server, webhook
):
    rules = [tmp_path / file.name for file in RULE_FILES]
    for file, copy in zip(RULE_FILES, rules, strict=True):
        copy.write_text(file.read_text().replace("for: 2m", "for: 1s"))
    config = {"thresholds": {"eth_pause_seconds": {"above": 1}}}
    sender, *receivers = exporters = [
        start_server(Pausing, config, Machine(tmp_path / f"node{n}", n, devices=1), **QUIET)
        for n in range(1, 6)
    ]
    alertmanager = start_server(Alertmanager, example_config(webhook))
    prometheus = start_prometheus(exporters, rule_files=rules, alertmanager=alertmanager)

    for receiver in receivers:
        receiver.grow(rx_prio3_pause_duration=MOSTLY)
    prometheus.wait_for_series("count(mlx:host_paused:info) == 4")
    sender.grow(tx_prio3_pause_duration=MOSTLY, rx_prio3_pause_duration=MOSTLY)
    wait_for(lambda: pages(webhook), "the page")

    (page,) = webhook.firing("fabric-pager")
    words = page["annotations"]
    assert words["summary"] == f"PFC pause storm from eth0 (mlx5_0) of {sender.address}"
    listed = re.search(r"not to be drained: (.*)\. Drain", words["description"])[1]
    assert listed.split() == sorted(receiver.address for receiver in receivers)
    # Not even pending, so no other notification can follow.
    alerts = prometheus.query('ALERTS{owner="fabric"}')
    assert [labels["alertname"] for labels, _ in alerts] == ["MlxPauseStorm"]
    assert [e.scrape().total("mlx_health_status") for e in exporters] == [2, 1, 1, 1, 1]
