"""Whenever a host's hardware pages, `doctor --url`, its page and the fleet dashboard are red."""

import json
import re
from contextlib import ExitStack

from mlx_exporter.catalogue.check_columns import Alert
from mlx_exporter.catalogue.checks import CHECKS
from tests.e2e.with_pauses import Pausing
from tests.health.machine import Machine
from tests.host.trees import add_adapter, hanging
from tests.support.exporter import MLX_EXPORTER
from tests.support.paths import ROOT
from tests.support.tools import run_forked
from tests.support.waiting import wait_for, wait_until_equal


def vanish(machine, _stack):
    machine.hide(1)
    (machine.sysfs / "bus/pci/devices/0000:11:00.0").unlink()


def storm(machine, _stack):
    (machine.sysfs / "pauses").write_text(json.dumps({"tx_pause_storm_error_events": 1}))


# By alert: the fault, and how the reason to drain begins.
FAULTS = {
    "MlxPortDown": (lambda m, _: m.write(1, "state", "1: DOWN"), "mlx5_1 port_down"),
    "MlxPortsMissing": (lambda m, _: None, "rdma expected_ports"),
    "MlxLinkFlapping": (lambda m, _: m.grow(1, "link_downed", 3), "mlx5_1 link_flapping"),
    "MlxLinkDamaged": (lambda m, _: m.grow(1, "symbol_error", 500), "mlx5_1 link_damaged"),
    "MlxPauseStorm": (storm, "mlx5_0 pause_storm"),
    "MlxAdapterVanished": (vanish, "mlx5_1 adapter_vanished"),
    "MlxAdapterWithoutDevice": (
        lambda m, _: add_adapter(m.sysfs, "0000:77:00.0", 0x1021, driver=None),
        "0000:77:00.0 adapter_without_device",
    ),
    "MlxAdapterUnresponsive": (
        lambda m, stack: stack.enter_context(hanging(m.folder(1) / "ports/1/state")),
        "mlx5_1 unresponsive_device",
    ),
}
EXPECTED_PORTS = {"MlxPortsMissing": 3}


def test_every_page_about_one_hosts_hardware_is_here():
    alerts = {alert for check in CHECKS.values() for alert in check.alerts}
    pages = {a.name for a in alerts if isinstance(a, Alert) and a.severity == "critical"}

    assert pages == FAULTS.keys()


def test_each_fault_is_red_everywhere(tmp_path, start_server, start_prometheus):
    machines, exporters = {alert: Machine(tmp_path / alert) for alert in FAULTS}, {}
    for alert, machine in machines.items():
        config = {"thresholds": {"port_down_for": "1s", "device_lost_for": "1s"}}
        exporters[alert] = start_server(Pausing, config, machine, tx_pause_storm_error_events=0)
    prometheus = start_prometheus(exporters.values())
    prometheus.wait_for_series(f"count(mlx_eth_read_success == 1) == {len(FAULTS)}")
    assert [value for _, value in prometheus.query(critical_hosts(".+"))] == [0]
    assert {on_page(exporter) for exporter in exporters.values()} == {"ok"}

    with ExitStack() as stack:
        for alert, (fault, _) in FAULTS.items():
            fault(machines[alert], stack)
        for alert, ports in EXPECTED_PORTS.items():
            exporters[alert].config["expect"] = [{"active_ports": ports}]
            exporters[alert].reload()

        for alert, exporter in exporters.items():
            query = critical_hosts(exporter.address)
            wait_for(lambda query=query: prometheus.query(f"({query}) == 1"), alert)
            wait_until_equal(lambda exporter=exporter: on_page(exporter), "critical", alert)
            flags = "--url", exporter.url, "--format", "line"
            assert run_forked(MLX_EXPORTER, "doctor", *flags, status=1).stdout.startswith(
                FAULTS[alert][1]
            )


def on_page(exporter):
    line = exporter.get("/").text.partition('id="verdict"')[2]
    return re.search(r"\b(ok|warning|critical)\b", line, re.IGNORECASE)[1].lower()


def critical_hosts(instance):
    panels = json.loads((ROOT / "grafana" / "dashboards" / "fleet.json").read_text())["panels"]
    (panel,) = (panel for panel in panels if panel["title"] == "Critical hosts")
    query = re.sub(r"\$job|\$workload\w*", ".+", panel["targets"][0]["expr"])
    return query.replace("$instance", instance)
