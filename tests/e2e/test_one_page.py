"""The quick form of the `paging` benchmark, in which the waits are a fifteenth as long."""

import time

from tests.e2e.three_incidents import Incidents, pages
from tests.support.alertmanager import Alertmanager, example_config
from tests.support.paths import RULE_FILES
from tests.support.waiting import wait_until_equal


def test_three_incidents_are_three_pages(
    tmp_path, start_exporter, start_prometheus, start_server, webhook
):
    for file in RULE_FILES:
        text = file.read_text().replace("for: 1m", "for: 4s")
        (tmp_path / file.name).write_text(text.replace("localhost:3000", "127.0.0.1:3999"))
    alertmanager = start_server(Alertmanager, example_config(webhook, seconds=3))
    incidents = Incidents(tmp_path, start_exporter)
    rules = [tmp_path / file.name for file in RULE_FILES]
    prometheus = start_prometheus(incidents.exporters, rule_files=rules, alertmanager=alertmanager)
    prometheus.wait_for_series("count(mlx:exporter:up == 1) == 12")

    incidents.play(tick=1.5)

    wait_until_equal(lambda: pages(webhook), sorted(incidents.expected().items()))
    prometheus.wait_for_series("absent(mlx:port_dropped:timestamp)")
    time.sleep(5)  # For whatever the recovery sets free to be delivered.
    assert pages(webhook) == sorted(incidents.expected().items())
    paged = [n for n in webhook.notifications if "pager" in n["receiver"]]
    assert {len(notification["alerts"]) for notification in paged} == {1}
    first = {n["alerts"][0]["labels"]["alertname"]: n["alerts"][0] for n in reversed(paged)}
    assert first["MlxLinkFlapping"]["annotations"]["summary"].endswith("SN123, job 7002")
    for alert in webhook.firing("fabric-pager"):
        assert alert["annotations"]["dashboard_url"].startswith("http://127.0.0.1:3999/d/mlx-")
