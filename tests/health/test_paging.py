"""What the rules make of a simulated fleet."""

import pytest

from mlx_exporter.config.host import Expectation
from mlx_exporter.config.schema import Config
from mlx_exporter.config.thresholds import Limit, Thresholds
from mlx_exporter.config.values import Duration
from tests.health.machine import timeouts
from tests.host.trees import write_files

MINUTE, HOUR = 60, 3600
UNPLUGGED = "Port module event: module 0, Cable unplugged"
FLUSHED = timeouts(type("Peer", (), {"ip": "192.0.2.99"}), 0).replace("=12", "=5")


def flap(fleet, host, device, times, seconds_down=30):
    for time in times:
        fleet.at(time, host.drop, device)
        fleet.at(time + seconds_down, host.recover, device)


@pytest.mark.parametrize("period", [120, 45])
def test_three_incidents_at_once_are_three_pages(make_fleet, period):
    fleet = make_fleet(12)
    flapping, left, right, *rack, outsider, dead, accuser = fleet.hosts
    flap(fleet, flapping, 0, range(600, 600 + 4 * period, period))
    fleet.at(630, flapping.log, timeouts(left, 0))
    for host in left, right:
        fleet.at(630, host.log, timeouts(flapping, 0))
    for number, host in enumerate(rack):
        flap(fleet, host, 1, [600 + 15 * (number % 2)], 120)
        for peer in rack[number - 1], rack[number - 2]:
            fleet.at(645, host.log, timeouts(peer, 1))
    fleet.at(645, outsider.log, timeouts(rack[0], 1))
    fleet.stop_at(600, dead)
    fleet.at(630, accuser.log, timeouts(dead, 0))
    pages = [
        ("MlxLinkFlapping", flapping.name, "mlx5_0"),
        ("MlxRailDown", None, "mlx5_1"),
        ("MlxCqePeerDown", dead.name, None),
    ]

    fleet.run(600 + 2 * period + MINUTE)
    fleet.assert_fired(pages)
    fleet.run(35 * MINUTE)
    fleet.assert_fired(pages)


def test_a_batch_host_counts_for_victims_and_for_a_host_that_fails_alone(make_fleet):
    fleet = make_fleet(5, step=MINUTE)
    batch_host, *victims, dead, alone = fleet.hosts
    fleet.stop_at(2 * MINUTE, dead)
    for host in *victims, alone:
        counter = "hw_counters/retry_exceeded_err"
        write_files(host.folder(0) / "ports/1", {counter: 0})
        fleet.at(3 * MINUTE, host.write, 0, counter, 1)
        text = timeouts(batch_host if host is alone else dead, 0, 1).replace("node", host.name)
        fleet.at(3 * MINUTE, batch_host.log_as_batch_host, text, fleet.hosts)

    fleet.run(7 * MINUTE)

    alerts = [("MlxCqePeerDown", dead.name, None), ("MlxCqeError", alone.name, "mlx5_0")]
    fleet.assert_fired(alerts, "warning|critical")


def test_a_switch_that_keeps_restarting_is_not_held_against_its_links(make_fleet):
    fleet = make_fleet(4, step=MINUTE)
    for host in fleet.hosts:
        flap(fleet, host, 1, range(10 * MINUTE, 70 * MINUTE, 20 * MINUTE), MINUTE)
    rail = ("MlxRailDown", None, "mlx5_1")

    fleet.run(80 * MINUTE)
    fleet.assert_fired([rail, ("MlxOutageKeepsHostsOut", None, "mlx5_1")], "warning|critical")

    flap(fleet, fleet.hosts[0], 1, [85 * MINUTE], MINUTE)
    fleet.run(90 * MINUTE)
    fleet.assert_fired([rail, ("MlxLinkFlapping", "node1", "mlx5_1")])


def test_a_link_that_flaps_on_a_rail_that_is_down_elsewhere_has_its_own_page(make_fleet):
    fleet = make_fleet(4)
    flapping, *rack = fleet.hosts
    flap(fleet, flapping, 1, range(600, 780, 45))
    for host in rack:
        flap(fleet, host, 1, [600], 120)

    fleet.run(25 * MINUTE)

    pages = [("MlxLinkFlapping", "node1", "mlx5_1"), ("MlxRailDown", None, "mlx5_1")]
    fleet.assert_fired(pages)


def test_one_drop_that_kills_a_job_pages_once_it_is_no_flap(make_fleet):
    fleet = make_fleet(3)
    culprit, *peers = fleet.hosts
    flap(fleet, culprit, 0, [600])
    for host in peers:
        fleet.at(630, host.log, timeouts(culprit, 0))

    fleet.run(14 * MINUTE)
    fleet.assert_fired([])
    fleet.run(16 * MINUTE)
    fleet.assert_fired([("MlxCqePeerFailing", "node1", None)])


def test_a_damaged_cable_that_kills_a_job_is_one_page_through_a_restart(make_fleet):
    fleet = make_fleet(3)
    culprit, *peers = fleet.hosts
    fleet.at(600, culprit.grow, 0, "symbol_error", 5000)
    for host, peer in (culprit, peers[0]), *((host, culprit) for host in peers):
        fleet.at(630, host.log, timeouts(peer, 0))
    page = [("MlxLinkDamaged", "node1", "mlx5_0")]

    fleet.run(22 * MINUTE)
    fleet.assert_fired(page)
    fleet.stop_at(23 * MINUTE, culprit)
    fleet.run(24 * MINUTE)
    fleet.assert_fired(page, at_end=True)


@pytest.mark.parametrize(
    ("counter", "alert"),
    [("symbol_error", "MlxLinkDamaged"), ("port_xmit_discards", "MlxPacketLoss")],
)
def test_a_counter_that_runs_into_its_ceiling_alerts_until_it_is_reset(make_fleet, counter, alert):
    fleet = make_fleet(1, step=2 * MINUTE)
    (host,) = fleet.hosts
    fleet.at(2 * MINUTE, host.grow, 0, counter, 60_000)
    fleet.at(4 * MINUTE, host.grow, 0, counter, 5535)
    check = {"severity": "warning|critical", "at_end": True}

    fleet.run(80 * MINUTE)
    fleet.assert_fired([(alert, "node1", "mlx5_0")], **check)
    host.reset_counters()
    fleet.run(82 * MINUTE)
    unrepaired = [("MlxLinkUnrepaired", "node1", "mlx5_0")] * (counter == "symbol_error")
    fleet.assert_fired(unrepaired, **check)


def test_any_counter_at_its_ceiling_is_mentioned(make_fleet):
    fleet = make_fleet(1, step=MINUTE)
    fleet.hosts[0].grow(1, "link_downed", 255)

    fleet.run(15 * MINUTE)

    fleet.assert_fired([("MlxCounterSaturated", "node1", "mlx5_1")], ".+")


def restart(fleet, host, time):
    """Of its exporter, which misses two scrapes."""
    fleet.stop_at(time, host)
    fleet.at(time + 30, setattr, host, "is_up", True)
    fleet.at(time + 30, host.restart)


def test_upgrading_the_exporters_neither_hides_nor_repeats_nor_invents_a_page(make_fleet):
    fleet = make_fleet(3, devices=3)
    for number, host in enumerate(fleet.hosts):
        fleet.at((1 + 3 * number) * MINUTE, host.drop, 0)
        for time in 9 * MINUTE, 13 * MINUTE, 17 * MINUTE:
            restart(fleet, host, time)
        fleet.at(14 * MINUTE, host.drop, 1)
    pages = [("MlxPortDown", host.name, "mlx5_0") for host in fleet.hosts]

    fleet.run(13 * MINUTE + 15)
    fleet.assert_fired(pages, at_end=True)
    pages.append(("MlxRailDown", None, "mlx5_1"))
    fleet.run(17 * MINUTE + 15)
    fleet.assert_fired(pages, at_end=True)
    fleet.run(25 * MINUTE)
    fleet.assert_fired(pages)


def test_a_rail_stays_one_page_through_a_members_reboot_and_its_links_errors(make_fleet):
    fleet = make_fleet(3, step=30)
    for host in fleet.hosts:
        fleet.at(5 * MINUTE, host.drop, 1)
        fleet.at(5 * MINUTE, host.grow, 1, "symbol_error", 300)
    fleet.stop_at(10 * MINUTE, fleet.hosts[0])
    fleet.at(16 * MINUTE, fleet.hosts[0].boot)

    fleet.run(35 * MINUTE)

    fleet.assert_fired([("MlxRailDown", None, "mlx5_1")])


def test_ports_that_wait_a_moment_for_the_subnet_manager_are_no_outage(make_fleet):
    fleet = make_fleet(3)
    for host in fleet.hosts:
        fleet.at(120, host.write, 1, "state", "2: INIT")
        fleet.at(150, host.recover, 1)

    fleet.run(6 * MINUTE)

    fleet.assert_fired([])


def test_a_port_that_is_dead_after_a_long_repair_pages(make_fleet):
    fleet = make_fleet(1, step=MINUTE)
    (host,) = fleet.hosts
    fleet.stop_at(5 * MINUTE, host)
    fleet.at(90 * MINUTE, host.write, 1, "state", "1: DOWN")
    fleet.at(90 * MINUTE, host.boot)

    fleet.run(106 * MINUTE)

    fleet.assert_fired([("MlxPortDown", "node1", "mlx5_1")])


@pytest.mark.parametrize("minutes", [5, 30])
def test_the_page_for_a_port_that_is_dead_after_a_boot_follows_boot_grace(make_fleet, minutes):
    config = Config(thresholds=Thresholds(boot_grace=Duration(minutes * MINUTE)))
    fleet = make_fleet(1, step=MINUTE, config=config)
    (host,) = fleet.hosts
    fleet.stop_at(2 * MINUTE, host)
    fleet.at(5 * MINUTE, host.write, 1, "state", "1: DOWN")
    fleet.at(5 * MINUTE, host.boot)

    fleet.run((4 + minutes) * MINUTE)
    fleet.assert_fired([])
    assert host.health().verdict == "warning"
    fleet.run((8 + minutes) * MINUTE)
    fleet.assert_fired([("MlxPortDown", "node1", "mlx5_1")])


@pytest.mark.parametrize(("minutes_down", "pages"), [(6, []), (60, ["mlx5_0", "mlx5_1"])])
def test_diskless_hosts_that_boot_without_a_subnet_manager_are_not_paged_one_by_one(
    make_fleet, minutes_down, pages
):
    fleet = make_fleet(4, step=30)
    for number, host in enumerate(fleet.hosts):
        fleet.stop_at(MINUTE, host)
        for device in 0, 1:
            fleet.at(3 * MINUTE, host.write, device, "state", "2: INIT")
            fleet.at((5 + minutes_down) * MINUTE, host.recover, device)
        fleet.at(5 * MINUTE + 30 * number, host.boot_without_state)

    fleet.run(25 * MINUTE)

    fleet.assert_fired([("MlxRailDown", None, device) for device in pages])


def test_a_host_that_is_rebooted_after_its_job_crashed_is_not_dead(make_fleet):
    fleet = make_fleet(3, step=MINUTE)
    crashed, *peers = fleet.hosts
    for host in peers:
        fleet.at(5 * MINUTE, host.log, timeouts(crashed, 0))
    fleet.stop_at(8 * MINUTE, crashed)
    fleet.at(11 * MINUTE, crashed.write, 0, "state", "2: INIT")
    fleet.at(11 * MINUTE, crashed.boot)
    fleet.at(14 * MINUTE, crashed.recover, 0)

    fleet.run(20 * MINUTE)

    fleet.assert_fired([])


def test_a_port_that_is_down_for_a_while_under_a_job_is_one_page(make_fleet):
    fleet = make_fleet(3)
    culprit, *peers = fleet.hosts
    flap(fleet, culprit, 0, [600], 150)
    for host in peers:
        fleet.at(630, host.log, timeouts(culprit, 0))

    fleet.run(25 * MINUTE)

    fleet.assert_fired([("MlxCqePeerDown", "node1", None)])


def test_a_healthy_day_raises_nothing_above_info(make_fleet):
    """Fourteen hours outlast the rules' longest window."""
    fleet = make_fleet(5, step=MINUTE)
    plain, caged, lending, switchdev, xdr = fleet.hosts
    caged.write(1, "state", "1: DOWN")
    lending.make_namespaces_exclusive()
    switchdev.make_switchdev(1, vports=4)
    xdr.add_plane_manager(0)
    optics = {"temp2_input": 62_000, "temp2_crit": 70_000, "temp2_label": "Module0"}
    write_files(xdr.folder(0) / "device" / "hwmon" / "hwmon0", optics)
    fleet.at(0, caged.kernel_logs, 1, UNPLUGGED)
    for hour in range(1, 14, 2):
        fleet.at(hour * HOUR, lending.hide, 1)
        fleet.at(hour * HOUR + 40 * MINUTE, lending.unhide, 1)
        for state, minute in ("1: DOWN", 0), ("4: ACTIVE", 30):
            files = {"ports/3/state": state}
            fleet.at(hour * HOUR + minute * MINUTE, write_files, switchdev.folder(1), files)
        for host in fleet.hosts:
            fleet.at(hour * HOUR, host.log, FLUSHED)
            fleet.at(hour * HOUR, host.grow, 0, "symbol_error", 3)
    for hour in 4, 8, 12:
        for host in fleet.hosts:
            reboot(fleet, host, hour * HOUR)
        fleet.at(hour * HOUR + 6 * MINUTE, caged.kernel_logs, 1, UNPLUGGED)
        power = "Detected insufficient power on the PCIe slot (27W)."
        fleet.at(hour * HOUR + 6 * MINUTE, plain.kernel_logs, 0, power)

    fleet.run(14 * HOUR)

    fleet.assert_fired([], "warning|critical")
    assert {host.health().verdict for host in fleet.hosts} == {"ok"}


def reboot(fleet, host, time):
    """The port goes down first. It then waits for the subnet manager, and bounces once."""
    fleet.at(time, host.write, 0, "state", "1: DOWN")
    fleet.stop_at(time + MINUTE, host)
    fleet.at(time + 6 * MINUTE, host.boot)
    fleet.at(time + 7 * MINUTE, host.drop, 0)
    fleet.at(time + 8 * MINUTE, host.write, 0, "state", "2: INIT")
    fleet.at(time + 12 * MINUTE, host.recover, 0)


def test_the_command_in_a_switchs_alert_clears_its_hosts_and_no_other_fault(make_fleet):
    fleet = make_fleet(4, step=MINUTE)
    own, *sound = fleet.hosts
    flap(fleet, own, 1, range(2 * MINUTE, 8 * MINUTE, 2 * MINUTE), MINUTE)
    for host in fleet.hosts:
        flap(fleet, host, 1, range(20 * MINUTE, 50 * MINUTE, 10 * MINUTE), 2 * MINUTE)
    command = "`clush -w node2,node3,node4 sudo mlx-exporter repaired --outage mlx5_1`"
    left = [("MlxLinkFlapping", "node1", "mlx5_1"), ("MlxOutageKeepsHostsOut", None, "mlx5_1")]

    fleet.run(45 * MINUTE)
    assert command in fleet.descriptions("MlxRailDown")[0]
    fleet.run(65 * MINUTE)
    fleet.assert_fired(left, ".+", at_end=True)
    assert command in fleet.descriptions("MlxOutageKeepsHostsOut")[0]

    for host in sound:
        assert host.command("repaired", "--outage", "mlx5_1")[0] == 0
    fleet.run(66 * MINUTE)
    fleet.assert_fired(left[:1], ".+", at_end=True)
    assert [host.health().verdict for host in fleet.hosts] == ["critical", "ok", "ok", "ok"]


def test_a_switchs_restarts_blame_no_cable_once_they_have_gone_quiet(make_fleet):
    config = Config(thresholds=Thresholds(link_downed=Limit(2, Duration(HOUR))))
    fleet = make_fleet(3, step=MINUTE, config=config)
    for host in fleet.hosts:
        flap(fleet, host, 1, range(5 * MINUTE, 35 * MINUTE, 10 * MINUTE), 2 * MINUTE)

    fleet.run(75 * MINUTE)

    assert {host.health().verdict for host in fleet.hosts} == {"warning"}
    outage = [("MlxRailDown", None, "mlx5_1"), ("MlxOutageKeepsHostsOut", None, "mlx5_1")]
    fleet.assert_fired(outage, ".+")
    fleet.assert_fired(outage[1:], ".+", at_end=True)


def test_a_link_that_goes_quiet_warns_and_its_second_page_says_so(make_fleet):
    config = Config(thresholds=Thresholds(link_downed=Limit(2, Duration(10 * MINUTE))))
    fleet = make_fleet(1, step=MINUTE, config=config)
    for start in MINUTE, 20 * MINUTE:
        fleet.at(start, fleet.hosts[0].grow, 0, "link_downed", 3)

    fleet.run(19 * MINUTE)
    fleet.assert_fired([("MlxLinkUnrepaired", "node1", "mlx5_0")], ".+", at_end=True)
    fleet.run(40 * MINUTE)

    (page,) = fleet.descriptions("MlxLinkFlapping")
    assert page.startswith("The link of mlx5_0 on node1 is flapping again (second time, same port)")


def test_a_lost_card_has_an_alert_through_its_reboot_and_pages_by_its_address(make_fleet):
    fleet = make_fleet(1, step=MINUTE, devices=3)
    (host,) = fleet.hosts
    fleet.at(MINUTE, host.pull, 1)
    fleet.at(10 * MINUTE, host.enumerate_cards, {0: 0, 2: 2})
    fleet.at(10 * MINUTE, host.boot)

    fleet.run(12 * MINUTE)
    fleet.assert_fired([("MlxPageHeldBack", "node1", None)], ".+", at_end=True)
    fleet.run(25 * MINUTE)

    (page,) = fleet.descriptions("MlxAdapterVanished")
    assert page.startswith("The adapter at 0000:11:00.0 has vanished from node1. ")


def test_an_announced_upgrade_under_a_job_raises_nothing_but_a_port_that_stays_dead(make_fleet):
    fleet = make_fleet(5, step=30, config=Config(expect=(Expectation(active_ports=2),)))
    *rack, outsider = fleet.hosts
    for number, host in enumerate(rack):
        fleet.at(MINUTE, host.command, "maintenance", "--for", "40m", "mlx5_1")
        flap(fleet, host, 1, range(2 * MINUTE, 23 * MINUTE, 7 * MINUTE), 6 * MINUTE)
        fleet.at(3 * MINUTE, host.grow, 1, "symbol_error", 900)
        fleet.at(3 * MINUTE, host.kernel_logs, 1, UNPLUGGED)
        fleet.at(3 * MINUTE, host.log, timeouts(rack[number - 1], 1))
    fleet.at(3 * MINUTE, outsider.log, timeouts(rack[0], 1))
    fleet.at(23 * MINUTE, rack[0].drop, 1)

    fleet.run(40 * MINUTE)
    fleet.assert_fired([], ".+")
    fleet.run(43 * MINUTE)

    fleet.assert_fired([("MlxPortDown", "node1", "mlx5_1"), ("MlxPortsMissing", "node1", None)])
    assert [host.health().verdict for host in fleet.hosts] == ["critical", *["ok"] * 4]


def test_a_host_that_is_off_in_its_window_raises_nothing_until_the_window_ends(make_fleet):
    fleet = make_fleet(3, step=MINUTE)
    host, *peers = fleet.hosts
    fleet.at(MINUTE, host.command, "maintenance", "--for", "30m")
    fleet.stop_at(3 * MINUTE, host)
    for peer in peers:
        fleet.at(3 * MINUTE, peer.log, timeouts(host, 0))

    fleet.run(30 * MINUTE)
    fleet.assert_fired([], ".+")
    fleet.run(47 * MINUTE)

    fleet.assert_fired(
        [("MlxCqePeerDown", "node1", None), ("MlxExporterDown", "node1", None)], ".+"
    )


def test_a_cable_that_is_pulled_warns_beside_an_empty_cage(make_fleet):
    fleet = make_fleet(1, step=MINUTE, devices=3)
    (host,) = fleet.hosts
    host.write(2, "state", "1: DOWN")
    fleet.at(10 * MINUTE, host.kernel_logs, 2, UNPLUGGED)
    fleet.at(20 * MINUTE, host.kernel_logs, 1, UNPLUGGED)
    fleet.at(20 * MINUTE, host.write, 1, "state", "1: DOWN")

    fleet.run(21 * MINUTE)

    fleet.assert_fired([("MlxLinkEvent", "node1", "mlx5_1")], "warning")
