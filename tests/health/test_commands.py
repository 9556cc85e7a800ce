"""What `repaired` and `maintenance` do to a host's history, on a stepped clock."""

import pytest

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.probes import Probe
from mlx_exporter.probes.result import Failure, ProbeResult
from mlx_exporter.probes.schedule import ProbeStatus
from mlx_exporter.store.state import State
from tests.health.steps import (
    DAY,
    FATAL,
    FLAPPING,
    HOUR,
    MINUTE,
    QUIET,
    episodes,
    flap,
    keeps_out,
    later,
    reboot,
    survey,
    worst,
)
from tests.host.trees import add_adapter, load_modules


@pytest.fixture
def host(surveyed_host):
    return surveyed_host


def succeeds(host, *words):
    status, output = host.command(*words)
    assert status == 0, output
    return output


def refused(host, *words):
    status, output = host.command(*words)
    assert status == 1, output
    return output


def test_a_repair_says_what_changed_and_keeps_the_old_cable_on_record(host):
    flap(host)
    survey(host, "NEW", "SN1")

    output = succeeds(host, "repaired", "0000:10:00.0", "--note", "new\ncable \x1b[31m")

    assert "the cable was replaced (it was SN0). It is NEW now." in output
    assert "Checked: " in output
    assert "The node is fit" in output
    assert host.problems() == set()
    (episode,) = episodes(host)
    assert (episode.ends.serial_number, episode.ending) == ("SN0", "repaired")
    assert episode.note == "new cable \\x1b[31m"


def test_a_cable_that_the_survey_sees_after_the_repair_is_still_recorded(host):
    flap(host)
    succeeds(host, "repaired")
    later(host, 10 * MINUTE)

    assert survey(host, "NEW", "SN1") == set()
    assert [own.changed for own in episodes(host)] == ["cable"]


def test_a_repair_leaves_other_devices_alone_and_says_that_the_node_is_not_fit(host):
    flap(host, 0)
    flap(host, 1)

    output = succeeds(host, "repaired", "mlx5_0")

    assert "not yet fit for jobs:\n  mlx5_1 link_flapping" in output
    assert [finding.device for finding in host.health().findings] == ["mlx5_1"]


def test_unplugging_that_the_exporter_has_not_read_is_no_drop_and_later_drops_are(host):
    flap(host)
    host.grow(0, "link_downed", 3)
    succeeds(host, "repaired")
    host.grow(0, "link_downed", 2)

    assert later(host, 10 * MINUTE) == set()
    assert flap(host, times=1) == {FLAPPING}


def test_unplugging_that_ethtool_shows_late_is_no_drop(host):
    for drops in 0, 3:
        host.statistics = {"link_down_events_phy": drops}
        later(host, MINUTE)
    succeeds(host, "repaired")
    later(host, 30)

    host.statistics = {"link_down_events_phy": 4}

    assert later(host, 30) == set()


def test_a_repair_is_applied_once(host):
    flap(host)
    succeeds(host, "repaired")
    old = (host.state_dir / "repairs.json").read_bytes()
    flap(host)
    succeeds(host, "maintenance", "--for", "1s")

    (host.state_dir / "repairs.json").write_bytes(old)
    host.restart()

    assert later(host, HOUR) == {FLAPPING}


def test_it_refuses_until_errors_have_stopped_for_five_minutes(host):
    host.grow(0, "symbol_error", 500)
    later(host, 4 * MINUTE)

    assert "symbol_error of port 1 grew by 500" in refused(host, "repaired", "mlx5_0")
    assert not (host.state_dir / "repairs.json").exists()
    succeeds(host, "repaired", "mlx5_1")
    assert later(host, MINUTE) == {("link_damaged", "critical")}
    succeeds(host, "repaired", "mlx5_0")
    assert host.problems() == set()


def test_errors_from_while_the_exporter_is_stopped_refuse_only_for_five_minutes(host):
    host.clock.now += DAY
    host.grow(0, "symbol_error", 500)
    refused(host, "repaired")

    host.clock.now += 6 * MINUTE

    succeeds(host, "repaired")


def test_it_refuses_while_a_counter_at_its_ceiling_hides_errors(host):
    host.grow(0, "symbol_error", 65_535)
    later(host, HOUR)

    assert "perfquery -R -C mlx5_0" in refused(host, "repaired")


def test_it_refuses_a_port_that_was_never_active_only_if_that_is_named(make_host):
    host = make_host()
    host.write(1, "state", "1: DOWN")
    host.boot_without_state()
    later(host, HOUR)

    refused(host, "repaired", "mlx5_1")
    succeeds(host, "repaired")


def test_a_repair_ends_the_events_and_the_failed_probe_from_before_it(host):
    host.kernel_logs(0, FATAL)
    failed = ProbeResult(Failure(Reason.PORT_DOWN, ""))
    host.probes = [ProbeStatus(Probe("self", "mlx5_0"), 0, result=failed, ran_at=host.clock.now)]
    later(host, MINUTE)
    assert keeps_out(host) == ["firmware_event", "probe_failed"]

    succeeds(host, "repaired", "mlx5_0")

    assert host.problems() == set()


def test_a_retired_port_is_no_fault_until_it_has_been_active_again(host):
    for device in 0, 1:
        host.drop(device)
    later(host, HOUR)

    succeeds(host, "repaired", "--retire")

    assert host.problems() == set()
    host.recover(0)
    host.health()
    host.write(0, "state", "1: DOWN")
    assert later(host, HOUR) == {("port_down", "critical")}


def test_hardware_that_is_in_use_cannot_be_retired(host):
    flap(host)

    refused(host, "repaired", "--retire", "mlx5_0")
    refused(host, "repaired", "--retire")

    assert host.problems() == {FLAPPING}


def test_an_outage_counts_against_no_cable_and_clears_only_its_switch(host):
    flap(host, 0)
    flap(host, 1)

    output = succeeds(host, "repaired", "--outage", "--switch=0x000000000020000C")

    assert "put down to its switch" in output
    assert [finding.device for finding in host.health().findings] == ["mlx5_1"]
    flap(host, 0)
    assert episodes(host)[-1].number == 1


def test_an_outage_does_not_clear_the_fault_that_the_link_had_before(host):
    flap(host)
    later(host, DAY)
    flap(host)

    succeeds(host, "repaired", "--outage")

    assert host.problems() == {QUIET}
    assert "went down 3 times. It has been quiet for 24h" in worst(host).message


def test_an_outage_clears_the_errors_that_came_with_it_and_no_older_ones(host):
    host.grow(0, "symbol_error", 9000)
    later(host, 3 * DAY)
    host.grow(1, "symbol_error", 9000)
    for device in 0, 1:
        host.grow(device, "link_downed", 3)
    later(host, 10 * MINUTE)

    succeeds(host, "repaired", "--outage")

    assert host.problems() == {("link_damaged", "warning")}
    assert [f.device for f in host.health().findings if f.keeps_node_out] == ["mlx5_0"]


@pytest.mark.parametrize("excuse", ["window", "ended window", "boot"])
def test_errors_that_start_no_episode_still_refuse_a_repair(host, excuse):
    flap(host)
    host.boot() if excuse == "boot" else succeeds(host, "maintenance", "--for", "2h")
    host.health()
    host.grow(0, "symbol_error", 5000)
    later(host, 30)
    if excuse == "ended window":
        succeeds(host, "maintenance", "--end")

    refused(host, "repaired")

    later(host, 5 * MINUTE)
    assert ("window is open" in succeeds(host, "repaired")) == (excuse == "window")


def test_retiring_a_port_does_not_repair_its_cable(host):
    flap(host)
    host.drop(0)
    later(host, HOUR)
    succeeds(host, "repaired", "--retire", "mlx5_0")
    assert host.problems() == set()

    host.recover(0)

    assert host.problems() == {QUIET}


def test_a_history_that_begins_anew_does_not_apply_an_old_retirement(host):
    host.drop(0)
    later(host, HOUR)
    succeeds(host, "repaired", "--retire", "mlx5_0")
    succeeds(host, "maintenance", "--for", "1h", "mlx5_1")

    host.restart(State())

    assert host.problems() == {("port_down", "warning")}
    assert list(host.health().seen.windows())


@pytest.mark.parametrize("scope", [(), ("mlx5_0",), ("--switch", "LEAF12")])
def test_a_leafs_upgrade_in_a_window_leaves_nothing(host, scope):
    succeeds(host, "maintenance", "--for", "2h", *scope)

    for _ in range(3):
        host.drop(0)
        host.grow(0, "symbol_error", 900)
        assert later(host, 10 * MINUTE) == {("port_down", "warning")}
        host.recover(0)
        host.restart()
        assert later(host, MINUTE) == set()

    assert "Everything has come back." in succeeds(host, "maintenance", "--end")
    assert (host.health().findings, episodes(host)) == ([], ())


@pytest.mark.parametrize("scope", [("mlx5_0",), ("--switch", "leaf12")])
def test_a_window_hides_nothing_outside_it(host, scope):
    succeeds(host, "maintenance", "--for", "2h", *scope)

    assert flap(host, 1) == {FLAPPING}
    assert not worst(host).in_maintenance


def test_a_window_for_a_switch_does_not_hide_the_loss_of_the_adapter(host):
    succeeds(host, "maintenance", "--for", "2h", "--switch", "leaf12")

    host.pull(0)

    assert later(host, 10 * MINUTE) == {("adapter_vanished", "critical")}


def test_a_window_follows_its_card_through_a_reboot(make_host):
    host = make_host(devices=3)
    succeeds(host, "maintenance", "--for", "2h", "mlx5_1")

    reboot(host, {0: 0, 2: 2})

    assert later(host, HOUR) == {("adapter_vanished", "warning")}
    assert FLAPPING in flap(host, 1)


@pytest.mark.parametrize("is_ended", [False, True])
def test_what_is_still_broken_at_the_end_is_a_fault(host, is_ended):
    succeeds(host, "maintenance", "--for", "2h")
    host.drop(0)
    host.pull(1)
    later(host, HOUR)
    assert host.health().verdict == "warning"

    if is_ended:
        missing = succeeds(host, "maintenance", "--end").partition("has not come back")[2]
        assert "mlx5_0 port_down" in missing
        assert "mlx5_1 adapter_vanished" in missing
    else:
        host.clock.now += HOUR

    assert host.problems() == {("port_down", "critical"), ("adapter_vanished", "critical")}


def test_a_window_does_not_hide_an_older_fault_or_the_drops_on_either_side_of_it(host):
    host.grow(0, "link_downed", 3)
    host.grow(1, "link_downed", 2)
    assert "older than the window" in succeeds(host, "maintenance", "--for", "1h")
    host.grow(1, "link_downed", 5)
    succeeds(host, "maintenance", "--end")
    host.grow(1, "link_downed", 1)

    assert [finding.brief for finding in host.health().findings] == ["down 3 times in 12h"] * 2


def test_a_window_that_passed_while_the_exporter_was_stopped_still_counts(host):
    succeeds(host, "maintenance", "--for", "1h")
    host.grow(0, "link_downed", 9)
    host.clock.now += 2 * HOUR

    host.restart()

    assert host.problems() == set()


def test_a_drop_before_a_window_is_not_taken_for_a_link_that_stayed_down(host):
    host.grow(0, "link_downed", 1)
    succeeds(host, "maintenance", "--for", "1h")

    assert "Everything has come back." in succeeds(host, "maintenance", "--end")
    assert host.problems() == {("link_dropped", "warning")}


def test_a_repair_offers_to_end_only_the_window_of_its_device(host):
    succeeds(host, "maintenance", "--for", "1h", "mlx5_1")
    assert "--end" not in succeeds(host, "repaired", "mlx5_0")

    succeeds(host, "maintenance", "--for", "1h", "mlx5_0")
    assert "--end mlx5_0`" in succeeds(host, "repaired", "mlx5_0")


def test_a_window_does_not_excuse_an_adapter_that_the_driver_dropped(host):
    add_adapter(host.sysfs, "0000:81:00.0", 0x1007, driver=None)
    load_modules(host.sysfs, mlx5_core="5.8-3.0.7")
    host.restart()
    succeeds(host, "maintenance", "--for", "1h")

    assert host.problems() == {("unsupported_adapter", "critical")}


def test_one_window_can_end_while_another_stays(host):
    succeeds(host, "maintenance", "--for", "1h", "mlx5_0", "mlx5_1")

    assert "Still open:\n  mlx5_1" in succeeds(host, "maintenance", "--end", "mlx5_0")

    flap(host, 0)
    flap(host, 1)
    assert [f.device for f in host.health().findings if f.severity == "critical"] == ["mlx5_0"]
