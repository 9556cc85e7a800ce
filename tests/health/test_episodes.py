"""A fault's life: what is still broken is remembered, and what was mended is not blamed."""

import shutil

import pytest
from msgspec.structs import replace

from mlx_exporter.config.attribution import Jobs
from mlx_exporter.config.host import Devices, Expectation
from mlx_exporter.config.schema import Config
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.config.values import Duration
from mlx_exporter.host.reader import HostReader
from mlx_exporter.jobs.usage import Job, JobInterval, Usage
from tests.health.machine import guid_of
from tests.health.steps import (
    DAY,
    FATAL,
    FLAPPING,
    HOUR,
    MINUTE,
    QUIET,
    episodes,
    flap,
    have_a_year_of_faults,
    keeps_out,
    later,
    reboot,
    survey,
    worst,
)
from tests.host.trees import add_card, write_files
from tests.support.surveys import link, save

ON_TRIAL = "repair_on_trial", "warning"


@pytest.fixture
def host(surveyed_host):
    return surveyed_host


@pytest.mark.parametrize("has_guids", [True, False])
def test_a_card_that_is_lost_is_critical_by_its_address_once_the_rest_are_renamed(
    make_host, has_guids
):
    cards = {slot: slot if has_guids else None for slot in range(8)}
    host = make_host(devices=8)
    reboot(host, cards)
    later(host, HOUR)
    del cards[3]

    reboot(host, cards)

    assert later(host, 10 * MINUTE) == {("adapter_vanished", "critical")}
    assert (worst(host).device, worst(host).pci_address) == (None, "0000:13:00.0")
    assert "repaired --retire 0000:13:00.0" in worst(host).until
    reboot(host, cards)
    assert host.problems() == {("adapter_vanished", "critical")}, "the boot's grace hid it"
    reboot(host, cards | {3: 3 if has_guids else None})
    assert host.problems() == set()


def test_the_advice_for_a_lost_card_whose_name_is_taken_gives_its_address(make_host):
    host = make_host()
    flap(host, 0)

    reboot(host, {1: 1})

    assert "mlxlink -d 0000:10:00.0 " in worst(host).advice


def test_a_lost_card_is_missed_although_another_has_its_address(make_host):
    host = make_host(devices=3)

    reboot(host, {0: 0, 1: 2})

    assert later(host, 10 * MINUTE) == {("adapter_vanished", "critical")}
    assert host.command("repaired", "--retire", "11:00.0")[0] == 0
    assert [past.guid for past in host.health().seen.remembered.values()] == [*map(guid_of, (0, 2))]


def test_a_card_that_was_left_out_does_not_pass_for_a_lost_one(make_host):
    host = make_host(devices=3, config=Config(devices=Devices(exclude="mlx5_2")))

    reboot(host, {0: 0, 2: 2})

    assert later(host, 10 * MINUTE) == {("adapter_vanished", "critical")}


@pytest.mark.parametrize("has_guids", [True, False])
def test_a_renumbered_bus_loses_no_card_and_no_fault(host, has_guids):
    first, second = (0, 1) if has_guids else (None, None)
    reboot(host, {0: first, 1: second})
    later(host, HOUR)
    flap(host, 1)

    reboot(host, {5: first, 6: second})

    assert later(host, HOUR) == {FLAPPING}
    assert (worst(host).device, worst(host).pci_address) == ("mlx5_1", "0000:16:00.0")


def test_an_old_survey_does_not_move_cables_when_the_bus_is_renumbered(host):
    with_guids = [link(n, serial=f"SN{n}", seen_at=host.clock.now, guid=guid_of(n)) for n in (0, 1)]
    save(host.sysfs.parent / "survey.json", *with_guids)
    flap(host, 0)

    reboot(host, {1: 0, 2: 1})

    assert host.problems() == {FLAPPING}
    assert "SN0" in worst(host).cabling


def test_a_cloud_host_whose_adapters_are_all_new_has_lost_none(host):
    reboot(host, {5: 50, 6: 60})

    assert later(host, HOUR) == set()


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        (lambda host: host.pull(1), "adapter_vanished"),
        (lambda host: host.write(1, "state", "1: DOWN"), "port_down"),
        (lambda host: (host.folder(1) / "ports/1/state").unlink(), "unresponsive_device"),
        (lambda host: shutil.rmtree(host.folder(1) / "ports"), "unresponsive_device"),
    ],
)
def test_what_is_still_broken_is_critical_at_any_age_and_after_a_reboot(host, fault, check):
    fault(host)
    host.kernel_logs(1, FATAL)
    host.health()

    for age in 70 * MINUTE, 3 * HOUR, 25 * HOUR, 400 * DAY:
        assert later(host, age) == {(check, "critical")}
    host.boot()
    assert host.problems() == {(check, "critical")}
    assert later(host, HOUR) == {(check, "critical")}
    assert host.command("repaired", "mlx5_1")[0] == 1


def test_the_keys_that_forget_still_do(make_host):
    limits = Thresholds(remember_port_for=Duration(DAY), remember_device_for=Duration(2 * HOUR))
    host = make_host(devices=3, config=Config(thresholds=limits))
    host.write(0, "state", "1: DOWN")
    host.pull(1)

    assert later(host, HOUR) == {("port_down", "critical"), ("adapter_vanished", "critical")}
    assert later(host, HOUR) == {("port_down", "critical")}
    assert later(host, DAY) == set()


def test_a_device_that_is_lent_for_a_month_is_not_lost(host):
    host.make_namespaces_exclusive()
    host.hide(1)
    assert later(host, 30 * DAY) == set()

    host.unhide(1)

    assert (host.problems(), episodes(host, "mlx5_1")) == (set(), ())


def test_a_virtual_function_that_is_removed_is_not_lost(make_host):
    host = make_host(config=Config(devices=Devices(virtual_functions=True)))
    add_card(host.sysfs, 2, pci_files={"physfn": ""})
    host.health()

    host.pull(2)

    assert later(host, HOUR) == set()


def test_a_device_that_is_away_for_a_reset_drains_nothing(host):
    host.hide(1)

    assert {level for _, level in host.problems()} == {"warning"}
    assert {level for _, level in later(host, 2 * MINUTE)} == {"warning"}
    assert ("adapter_without_device", "critical") in later(host, 3 * MINUTE)


def test_a_device_that_returns_while_the_bus_does_not_answer_is_not_missing(host, monkeypatch):
    host.hide(1)
    last_known = host.health().seen.snapshot.adapters
    monkeypatch.setattr(HostReader, "_read_adapters", lambda *_: last_known)

    host.unhide(1)

    assert host.problems() == set()


def test_a_flap_that_nobody_touches_keeps_the_node_out_for_thirty_clean_days(host):
    assert flap(host) == {FLAPPING}

    assert later(host, 12 * HOUR) == {QUIET}
    assert keeps_out(host) == ["link_flapping"]
    later(host, 20 * DAY)
    flap(host, times=1)
    assert later(host, 29 * DAY) == {QUIET}
    assert later(host, DAY) == set()
    assert flap(host) == {FLAPPING}
    assert "second time" not in worst(host).message


@pytest.mark.parametrize("is_repaired", [False, True])
@pytest.mark.parametrize("counter", ["link_downed", "symbol_error"])
def test_a_fault_that_comes_back_is_held_and_says_so(host, counter, is_repaired):
    def fault():
        host.grow(0, counter, 3 if counter == "link_downed" else 500)
        later(host, MINUTE)

    fault()
    later(host, DAY)
    if is_repaired:
        assert host.command("repaired", "mlx5_0")[0] == 0
        assert later(host, 20 * DAY) == set()

    fault()

    assert "second time, same cable" in worst(host).message
    host.boot()
    assert {level for _, level in later(host, 400 * DAY)} == {"critical"}
    assert host.command("repaired", "mlx5_0")[0] == 0
    assert host.problems() == set()


def test_unplugging_a_quiet_link_does_not_bring_its_fault_back(host):
    for _ in range(3):
        later(host, 5 * HOUR)
        flap(host, times=1)
    assert later(host, 3 * HOUR) == {QUIET}

    assert FLAPPING not in flap(host, times=1)


def test_a_new_cable_is_not_blamed_and_returns_the_node_after_a_clean_hour(host):
    flap(host)
    host.drop(0)
    later(host, 10 * MINUTE)
    host.recover(0)

    assert survey(host, "NEW", "SN1") == {ON_TRIAL}
    assert not any("NEW" in str(finding) for finding in host.health().findings)
    assert later(host, 59 * MINUTE) == {ON_TRIAL}
    assert later(host, MINUTE) == set()
    flaps, outage = episodes(host)
    assert (flaps.ends.serial_number, flaps.amount, flaps.ending) == ("SN0", 4, "replaced")
    assert outage.ends.serial_number == "SN0"


@pytest.mark.parametrize(("first_survey", "is_named"), [(5 * MINUTE, True), (DAY, False)])
def test_a_cable_that_is_first_seen_long_after_the_drops_is_not_named_for_them(
    make_host, tmp_path, first_survey, is_named
):
    host = make_host(config=Config(survey_file=str(tmp_path / "survey.json")))
    flap(host)
    later(host, first_survey)

    survey(host, "SN0")

    assert worst(host).cabling == "leaf12 port 17" + ", cable SN0" * is_named
    assert bool(episodes(host)[0].ends.serial_number) == is_named


def test_a_drop_of_the_new_cable_starts_its_hour_anew(host):
    flap(host)
    survey(host, "NEW", "SN1")
    later(host, 50 * MINUTE)

    flap(host, times=1)

    assert later(host, 50 * MINUTE) == {ON_TRIAL}
    assert later(host, 10 * MINUTE) == set()


def test_a_new_cable_that_flaps_too_points_at_the_port(host):
    flap(host)
    survey(host, "NEW", "SN1")

    assert flap(host) == {FLAPPING}
    assert worst(host).cabling.endswith("cable NEW")
    assert worst(host).message.startswith("The link of port 1 went down 3 times")
    assert "check the switch port" in worst(host).message
    assert later(host, DAY) == {QUIET}


def test_the_old_cable_is_no_repair_when_it_is_put_back(host):
    flap(host)
    survey(host, "NEW", "SN1")

    survey(host, "SN0", "SN1")

    assert later(host, DAY) == {QUIET}


@pytest.mark.parametrize("exchanged", ["cables", "cards"])
def test_a_bad_cable_stays_held_on_whichever_port_or_card_it_is_plugged_into(host, exchanged):
    flap(host, 0)

    if exchanged == "cards":
        reboot(host, {0: 1, 1: 0})
    else:
        survey(host, "SN1", "SN0")

    assert later(host, DAY) == {QUIET}
    assert worst(host).device == ("mlx5_0" if exchanged == "cards" else "mlx5_1")
    assert "cable SN0" in worst(host).cabling


def test_errors_that_came_with_a_short_drop_are_held(host):
    host.drop(0)
    host.grow(0, "symbol_error", 5000)
    later(host, MINUTE)
    host.recover(0)

    assert later(host, DAY) == {("link_damaged", "warning")}


def test_a_new_cable_is_not_clean_while_its_counter_is_at_its_ceiling(host):
    host.grow(0, "symbol_error", 65_535)
    later(host, HOUR)
    survey(host, "NEW", "SN1")

    assert ON_TRIAL in later(host, DAY)
    assert host.command("repaired")[0] == 1
    host.reset_counters()
    assert later(host, HOUR) == set()


def test_a_cable_takes_its_record_to_another_port(host):
    flap(host, 0)
    host.command("repaired")
    survey(host, "SN1", "SN0")
    later(host, DAY)

    flap(host, 1)

    assert (worst(host).device, worst(host).brief) == (
        "mlx5_1",
        "down 3 times in 12h, second time, same cable",
    )


def test_a_new_card_is_a_repair_and_is_not_blamed_for_the_old_ones_events(host):
    flap(host)
    host.kernel_logs(0, FATAL)
    assert ("firmware_event", "warning") in host.problems()

    reboot(host, {0: 9, 1: 1})

    assert host.problems() == {ON_TRIAL}
    assert later(host, HOUR) == set()
    assert [(own.guid, own.changed) for own in episodes(host)] == [(guid_of(0), "adapter")]


@pytest.mark.parametrize("errors", [0, 300])
def test_a_leaf_that_is_away_returns_its_nodes_however_often(host, errors):
    for _ in range(5):
        host.drop(0)
        host.grow(0, "symbol_error", errors)
        host.clock.now += 15
        assert ("port_down", "critical") in later(host, 5 * MINUTE)
        host.recover(0)
        assert later(host, HOUR if errors else 15) == set()
        later(host, DAY)

    assert [own.ending for own in episodes(host)] == ["recovered"] * 5


def test_reboots_whose_shutdown_was_seen_are_no_flap(host):
    for _ in range(4):
        host.drop(0)
        later(host, 15)
        reboot(host, {0: 0, 1: 1})
        assert later(host, HOUR) == set()


def test_a_host_with_no_state_does_not_count_the_bounces_of_its_boot(host):
    host.boot_without_state()
    host.health()

    assert flap(host) == set()
    assert later(host, HOUR) == set()


def test_what_happened_while_the_clock_was_a_year_ahead_ages(host):
    host.step_clock(365 * DAY)
    host.health()
    host.grow(0, "symbol_error", 500)
    assert host.command("maintenance", "--for", "2h", "mlx5_1")[0] == 0
    assert later(host, MINUTE) == {("link_damaged", "critical")}

    host.step_clock(-365 * DAY)

    assert host.problems() == {("link_damaged", "critical")}
    assert later(host, HOUR) == {("link_damaged", "warning")}
    assert list(host.health().seen.windows())
    assert later(host, 30 * DAY) == set()
    assert not list(host.health().seen.windows())


def test_a_clock_that_is_set_back_makes_no_fault_milder(host):
    host.write(0, "state", "1: DOWN")
    host.pull(1)
    later(host, HOUR)

    host.step_clock(-DAY)

    assert host.problems() == {("port_down", "critical"), ("adapter_vanished", "critical")}


def test_a_fault_names_the_jobs_of_its_drops_for_as_long_as_it_lasts(host):
    hit, innocent = Job("slurm", "7001"), Job("slurm", "7002")
    host.usage = Usage({"mlx5_0": [JobInterval(hit, host.clock.now)]})
    flap(host)
    later(host, HOUR)
    host.usage = Usage({"mlx5_0": [JobInterval(innocent, host.clock.now)]})

    host.restart()

    assert worst(host).jobs == "job 7001 (gone)"
    host.config, host.usage = replace(host.config, jobs=Jobs(enabled=False)), Usage()
    assert worst(host).jobs is None


def test_each_port_of_a_card_has_its_own_fault_cable_and_repair(make_host, tmp_path):
    cables = link(0, serial="SN1", seen_at=1.8e9), link(0, serial="SN2", seen_at=1.8e9)
    config = Config(**save(tmp_path / "survey.json", cables[0], replace(cables[1], port=2)))
    host = make_host(devices=1, config=config)
    shutil.copytree(host.folder(0) / "ports/1", host.folder(0) / "ports/2")
    host.health()

    write_files(host.folder(0), {"ports/2/counters/link_downed": 3})
    later(host, MINUTE)
    assert [(f.port, f.cabling[-3:]) for f in host.health().findings] == [(2, "SN2")]
    flap(host)
    assert "repaired mlx5_0/2`" in host.health().findings[0].until
    host.command("repaired", "mlx5_0/2")

    assert [(f.port, f.cabling[-3:]) for f in host.health().findings] == [(1, "SN1")]


@pytest.mark.parametrize("devices", ["mlx_[0-7]", "ib*"])
def test_a_mistake_in_expect_is_never_critical_and_keeps_no_node_out(make_host, devices):
    host = make_host(config=Config(expect=(Expectation(devices, active_ports=8),)))

    assert later(host, DAY) == {("expected_ports", "warning")}
    assert keeps_out(host) == []


def test_a_year_of_daily_episodes_on_sixteen_ports_takes_little_room(make_host, tmp_path):
    host = make_host(devices=16, config=Config(survey_file=str(tmp_path / "survey.json")))
    before = host.save()

    have_a_year_of_faults(host, 16)

    assert "365 times now, same cable" in worst(host).message
    assert host.save() - before < 2**19
