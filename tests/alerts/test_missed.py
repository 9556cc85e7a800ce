"""Alerts about what happened while Prometheus did not scrape, from the real judge."""

import shutil
from contextlib import closing

import pytest

from mlx_exporter.config.host import Collectors
from mlx_exporter.config.schema import Config
from mlx_exporter.config.thresholds import Limit, Thresholds
from mlx_exporter.config.values import Duration
from tests.health.machine import timeouts
from tests.health.simulation import Fleet
from tests.host.trees import write_files
from tests.support.surveys import link, save

MINUTE = 60
RESTARTS = 1, 5, 9
FLAPPING = ("MlxLinkFlapping", "node1", "mlx5_0")
KEPT_OUT = ("MlxOutageKeepsHostsOut", None, "mlx5_0")


@pytest.fixture
def fleet(request, tmp_path):
    """Of four hosts, unless the test gives a size."""
    lean = Config(collectors=Collectors(profile="lean"))
    with closing(Fleet(tmp_path, getattr(request, "param", 4), MINUTE, config=lean)) as fleet:
        yield fleet


def bounce(fleet, hosts, minutes, device=0):
    for host in hosts:
        for minute in minutes:
            fleet.at(minute * MINUTE, host.grow, device, "link_downed", 1)


def survey(fleet, switches):
    """Both links of each host lead to its switch, or to none that is known."""
    for host, switch in zip(fleet.hosts, switches, strict=True):
        links = [link(n, switch, serial=f"SN{n}", seen_at=1) for n in (0, 1)] if switch else []
        host.config = Config(**save(host.state_dir / "survey.json", *links, at=1))
        host.restart()


def test_restarts_before_the_first_scrapes_blame_no_link_whichever_host_is_first(fleet):
    first, *others = fleet.hosts
    for late, host in enumerate(fleet.hosts):
        bounce(fleet, [host], [minute + late % 3 for minute in RESTARTS])
    fleet.miss(0, 18 * MINUTE, first)
    fleet.miss(0, 19 * MINUTE, *others)

    fleet.run(21 * MINUTE)

    fleet.assert_fired([KEPT_OUT], ".+")


def test_missed_restarts_blame_no_link_once_they_are_quiet_or_the_others_are_cleared(fleet):
    for host in fleet.hosts:
        host.config = Config(thresholds=Thresholds(link_downed=Limit(2, Duration(10 * MINUTE))))
    bounce(fleet, fleet.hosts, RESTARTS)
    fleet.miss(MINUTE, 20 * MINUTE)
    for host in fleet.hosts[1:]:
        fleet.at(22 * MINUTE, host.command, "repaired", "--outage", "mlx5_0")

    fleet.run(24 * MINUTE)

    assert [host.health().verdict for host in fleet.hosts] == ["warning", "ok", "ok", "ok"]
    fleet.assert_fired([KEPT_OUT], ".+")


@pytest.mark.parametrize(
    "own",
    [(1, 2, 5, 6, 9), (1, 5, 13), (5, 7, 9)],
    ids=["more often", "last alone", "first alone"],
)
def test_a_link_that_also_flapped_by_itself_still_pages(fleet, own):
    bounce(fleet, fleet.hosts[:1], own)
    bounce(fleet, fleet.hosts[1:], RESTARTS)
    fleet.miss(MINUTE, 20 * MINUTE)

    fleet.run(22 * MINUTE)

    fleet.assert_fired([FLAPPING, KEPT_OUT], ".+")


@pytest.mark.parametrize(
    ("fleet", "switches", "devices", "paged"),
    [
        (4, [2, 1, 1, 1], [0], ["node1"]),
        (2, [1, 1], [0, 1], []),
        (2, [1, 1], [0], ["node1", "node2"]),
        (3, [1, 2, 3], [0], ["node1", "node2", "node3"]),
        (3, [1, None, None], [0], []),
        (6, [1, 2, 3, 4, 5, 6], [0], []),
    ],
    ids=["a stranger", "several links", "two", "three switches", "one surveyed", "six switches"],
    indirect=["fleet"],
)
def test_a_missed_outage_takes_as_many_links_as_one_that_was_seen(fleet, switches, devices, paged):
    survey(fleet, switches)
    for device in devices:
        bounce(fleet, fleet.hosts, (1, 2, 3), device)
    fleet.miss(0, 9 * MINUTE)

    fleet.run(11 * MINUTE)

    fleet.assert_fired([("MlxLinkFlapping", host, "mlx5_0") for host in paged])


def test_one_port_does_not_excuse_the_other_port_of_its_device(fleet):
    host = fleet.hosts[0]
    shutil.copytree(host.folder(0) / "ports/1", host.folder(0) / "ports/2")
    bounce(fleet, fleet.hosts, RESTARTS)
    fleet.at(13 * MINUTE, write_files, host.folder(0), {"ports/2/counters/link_downed": 3})
    fleet.miss(MINUTE, 20 * MINUTE)

    fleet.run(22 * MINUTE)

    fleet.assert_fired([FLAPPING, KEPT_OUT], ".+")


def test_the_host_that_first_shows_a_third_restart_does_not_page(fleet):
    bounce(fleet, fleet.hosts[:1], (1, 2, 19))
    bounce(fleet, fleet.hosts[1:], (1, 2, 20))

    fleet.run(21 * MINUTE)

    fleet.assert_fired([("MlxRailDown", None, "mlx5_0")])


@pytest.mark.parametrize("fleet", [1], indirect=True)
def test_a_link_that_begins_to_flap_after_its_first_scrape_pages_at_once(fleet):
    bounce(fleet, fleet.hosts, (1, 1, 1))

    fleet.run(MINUTE)

    fleet.assert_fired([FLAPPING])


@pytest.mark.parametrize("is_missed", [False, True], ids=["host dies", "Prometheus is down"])
def test_an_excused_link_pages_for_a_drop_of_its_own(fleet, is_missed):
    bounce(fleet, fleet.hosts, (1, 2, 3))
    bounce(fleet, fleet.hosts[:1], [12])
    fleet.miss(0, 9 * MINUTE)
    if is_missed:
        fleet.miss(12 * MINUTE, 18 * MINUTE)
    else:
        fleet.stop_at(13 * MINUTE, fleet.hosts[0])

    fleet.run(20 * MINUTE)

    fleet.assert_fired([FLAPPING], at_end=True)


@pytest.mark.parametrize("fleet", [3], indirect=True)
def test_a_new_targets_saved_count_is_no_spike_but_what_follows_its_first_scrape_is(fleet):
    saved, growing, first = fleet.hosts
    for host, peer in (saved, growing), (growing, first):
        fleet.at(MINUTE, host.log, timeouts(peer, 0, 50))
        fleet.at(9 * MINUTE, host.log, timeouts(peer, 0, 1))
    fleet.miss(0, 10 * MINUTE)
    fleet.at(11 * MINUTE, growing.log, timeouts(first, 0, 10))
    fleet.at(11 * MINUTE, first.log, timeouts(saved, 0, 10))

    fleet.run(17 * MINUTE)

    errors = [("MlxCqeError", host.name, "mlx5_0") for host in fleet.hosts]
    spikes = [("MlxCqeErrorSpike", host.name, None) for host in (growing, first)]
    fleet.assert_fired(errors + spikes, ".+")
