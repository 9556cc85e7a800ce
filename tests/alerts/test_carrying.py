"""Alerts through restarts of exporters, shutdowns and boots, from the real judge."""

from contextlib import closing

import pytest

from tests.alerts.scenarios import FINDING, drops, lost_port
from tests.health.simulation import Fleet

MINUTE = 60
ABOVE_INFO = "warning|critical"
CABLE_ERROR = "Port module event[error]: module 0, Cable error, Bad or shorted cable/module"


@pytest.fixture
def fleet(tmp_path):
    with closing(Fleet(tmp_path, 3)) as fleet:
        yield fleet


def test_the_scenarios_inputs_are_what_the_exporter_exports(fleet):
    host, scraped = fleet.hosts[0], []
    fleet.at(2 * MINUTE, host.drop, 1)
    fleet.at(9 * MINUTE, host.recover, 1)
    at = {"device": "mlx5_1", "port": "1"}
    made_up = lost_port(2, 9, pci_address="0000:11:00.0", **at) | drops(2, **at)

    for minute in range(10):
        fleet.run(minute * MINUTE)
        scraped += [
            (minute, name, sorted(f'{key}="{text}"' for key, text in labels.items()), value)
            for name, labels, value, *_ in host.samples()
            if name == "mlx_link_recent_drops"
            or (name, labels.get("check")) == (FINDING, "port_down")
        ]

    assert sorted(scraped) == sorted(
        (minute, series.split("{")[0], sorted(series[:-1].split("{")[1].split(", ")), float(value))
        for series, values in made_up.items()
        for minute, value in enumerate(values.split())
        if value.isdigit()
    )


def break_three_things(fleet):
    """Their alerts wait for no time, two minutes and ten minutes."""
    host = fleet.hosts[0]
    fleet.at(MINUTE, host.write, 1, "state", "1: DOWN")
    fleet.at(MINUTE, host.grow, 0, "symbol_error", 5000)
    fleet.at(MINUTE, host.write, 0, "rate", "100 Gb/sec (1X NDR)")
    return [
        ("MlxPortDown", "node1", "mlx5_1"),
        ("MlxLinkDamaged", "node1", "mlx5_0"),
        ("MlxLinkSlow", "node1", "mlx5_0"),
    ]


def test_no_alert_ends_while_the_exporter_restarts(fleet):
    alerts, host = break_three_things(fleet), fleet.hosts[0]
    fleet.stop_at(12 * MINUTE, host)
    fleet.at(12 * MINUTE + 30, setattr, host, "is_up", True)
    fleet.at(12 * MINUTE + 30, host.restart)

    for seconds in 0, 15, 30, 45:
        fleet.run(12 * MINUTE + seconds)
        fleet.assert_fired(alerts, ABOVE_INFO, at_end=True)


def test_a_page_that_follows_an_outage_lasts_through_a_restart(fleet):
    dead, *others = fleet.hosts
    for host in fleet.hosts:
        fleet.at(MINUTE, host.write, 1, "state", "1: DOWN")
    for host in others:
        fleet.at(3 * MINUTE, host.recover, 1)
    fleet.stop_at(14 * MINUTE, dead)

    fleet.run(14 * MINUTE + 15)

    fleet.assert_fired([("MlxPortDown", "node1", "mlx5_1")], at_end=True)


def test_only_a_critical_counter_outlasts_a_longer_silence(fleet):
    _, damaged, _ = break_three_things(fleet)
    fleet.stop_at(12 * MINUTE, fleet.hosts[0])

    fleet.run(13 * MINUTE)
    fleet.assert_fired([damaged], ABOVE_INFO, at_end=True)
    fleet.run(42 * MINUTE)
    fleet.assert_fired([damaged], at_end=True)
    fleet.run(43 * MINUTE)
    fleet.assert_fired([], at_end=True)


def test_hosts_that_shut_down_together_raise_nothing(fleet):
    """They are an outage until they go silent, so nothing would hold back a carried finding."""
    for host in fleet.hosts:
        for device in 0, 1:
            fleet.at(2 * MINUTE, host.drop, device)
            fleet.at(2 * MINUTE, host.kernel_logs, device, CABLE_ERROR)
        fleet.stop_at(2 * MINUTE + 45, host)

    fleet.run(2 * MINUTE + 30)
    assert {"link_dropped", "link_event"} <= {found.check for found in host.health().findings}
    fleet.run(15 * MINUTE)
    fleet.assert_fired([], ABOVE_INFO)


def boot_together(fleet, state):
    """Within 90 s of each other, with mlx5_1 in that state."""
    for number, host in enumerate(fleet.hosts):
        fleet.stop_at(MINUTE, host)
        fleet.at(2 * MINUTE, host.write, 1, "state", state)
        fleet.at(4 * MINUTE + 45 * number, host.boot)


def test_hosts_that_boot_together_with_slow_ports_raise_nothing(fleet):
    boot_together(fleet, "2: INIT")
    for host in fleet.hosts:
        fleet.at(7 * MINUTE, host.drop, 1)
        fleet.at(13 * MINUTE, host.recover, 1)

    fleet.run(22 * MINUTE)

    fleet.assert_fired([], ABOVE_INFO)


def test_hosts_that_boot_together_while_their_switch_is_dead_are_one_page(fleet):
    boot_together(fleet, "1: DOWN")

    fleet.run(25 * MINUTE)

    fleet.assert_fired([("MlxRailDown", None, "mlx5_1")], ABOVE_INFO)
