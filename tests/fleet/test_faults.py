"""Outages, returning hardware, and the hosts that wait."""

import pytest
from msgspec.structs import replace

from mlx_exporter.fleet.hosts import Host
from mlx_exporter.health.report import AccusationReport
from mlx_exporter.jobs.slurm_records import NodeState
from tests.fleet.reports import (
    DAY,
    NOW,
    answer,
    changed,
    finding,
    host,
    on_rails,
    screen,
    with_card,
    with_episode,
    without_cards,
)
from tests.health.simulation import Host as Simulated
from tests.health.simulation import SetClock
from tests.logs.parse.samples import lines, nccl

RESTARTS = 600, 1800, 3000


def fleet(size=32, leaves=on_rails):
    """Their clocks are up to half an hour apart."""
    return [host(number, leaves=leaves, time=NOW + 60 * number) for number in range(size)]


def test_a_leafs_restarts_are_one_line_that_leaves_out_a_bad_cable():
    hosts = fleet(64)
    hosts[1:32] = [with_episode(own, 2, "link_flapping", *RESTARTS) for own in hosts[1:32]]
    hosts[0] = with_episode(hosts[0], 2, "link_flapping", 9000, 8000, *RESTARTS)

    assert screen(hosts) == [
        "64 hosts: 32 critical, 32 ok.",
        "Unwell",
        "gpu[001-031] critical outage of switch leaf0-2: 31 links fell together. Change no cable. "
        "It is back, and this clears the hosts:",
        "$ clush -w 'gpu[001-031]' sudo mlx-exporter repaired --outage --switch=id-leaf0-2",
        "gpu000 critical link_flapping, mlx5_2: It has link_flapping.",
    ]


@pytest.mark.parametrize(
    ("leaves", "ages", "outages"),
    [
        (on_rails, [100, 130, 190], [("leaf0-2", None)]),
        (on_rails, [100, 130], []),
        (on_rails, [100, 1000, 2000, 3000], []),
        (None, [100, 130, 190], [(None, "mlx5_2")]),
        (lambda number, _: f"leaf{number}", [100] * 5, []),
        (lambda number, _: f"leaf{number}", [100] * 6, [(None, "mlx5_2")]),
    ],
)
def test_dead_ports_are_an_outage_only_if_enough_fell_together(leaves, ages, outages):
    hosts = fleet(leaves=leaves)
    for number, age in enumerate(ages):
        own = with_episode(hosts[number], 2, "port_down", age)
        hosts[number] = changed(own, findings=(finding("expected_ports", link=None),))

    assert [(own["switch"], own["device"]) for own in answer(hosts)["outages"]] == outages
    assert ("expected_ports" in "".join(screen(hosts))) == (not outages)
    assert "Different" not in screen(hosts)


def test_a_link_that_keeps_dying_is_returning_and_those_of_a_bad_switch_are_not():
    hosts = fleet()
    for days in 3, 10, 20:
        hosts[:8] = [with_episode(own, 2, "port_down", days * DAY, lasted=900) for own in hosts[:8]]
        hosts[8] = with_episode(hosts[8], 3, "port_down", days * DAY, lasted=900)
        hosts[9] = with_episode(hosts[9], 3, "port_down", 2 * days * DAY, lasted=900)
    hosts[10] = with_episode(hosts[10], 4, "link_flapping", 5 * DAY, lasted=DAY)
    for check in "link_damaged", "port_down":  # All of one fault.
        hosts[10] = with_episode(hosts[10], 4, check, 4.5 * DAY, lasted=900)

    assert answer(hosts)["returning"] == [{"host": "gpu008", "device": "mlx5_3", "episodes": 3}]


@pytest.mark.parametrize("by_address", [False, True])
def test_the_host_that_failed_jobs_name_is_told_from_the_neighbours_that_it_names(by_address):
    def naming(own, peer, jobs):
        said = (AccusationReport(f"10.0.0.{peer}", NOW - job * DAY, None, str(job)) for job in jobs)
        return changed(own, accusations=(*own.report.accusations, *said))

    hosts = [changed(own, host=own.report.addresses[0]) if by_address else own for own in fleet()]
    hosts[4], hosts[6] = naming(hosts[4], 5, [1, 2, 3]), naming(hosts[6], 5, [1, 2, 3, 40])
    hosts[5] = naming(hosts[5], 6, [1, 2, 3])
    hosts[10], hosts[12] = naming(hosts[10], 11, [4, 5]), naming(hosts[12], 11, [4, 5])

    assert answer(hosts)["named_by_jobs"] == [{"host": "gpu005", "jobs": 3}]


def test_an_exporter_remembers_the_first_peers_of_each_failure(tmp_path):
    (clock := SetClock()).now = NOW
    node = Simulated(tmp_path, clock)
    for _ in range(200):
        node.log(lines([nccl(12).replace("2.8<", f"2.{peer}<") for peer in (7, 8, 9)]))
        clock.now += 7200

    accusations = node.health().seen.accusations
    node.close()
    assert (len(accusations), {own.peer for own in accusations}) == (
        256,
        {"192.0.2.7", "192.0.2.8"},
    )


def test_slurm_says_who_is_ready_to_resume():
    hosts = fleet(4)
    hosts[1] = with_episode(hosts[1], 0, "port_down", 900)
    hosts[2] = with_episode(hosts[2], 0, "link_flapping", 9000, lasted=3600)
    drained = NodeState("drained", "port_down [mlx-exporter 0a]")
    states = {"gpu000": drained, "gpu001": drained, "gpu002": NodeState("idle", "none")}

    assert answer(hosts, states=states)["waiting"]["ready"] == ["gpu000"]
    assert answer(hosts)["waiting"]["ready"] == ["gpu002"]


def test_hosts_in_maintenance_are_not_counted_as_unwell():
    def in_window(own, verdict, *findings):
        window = finding("maintenance", "info", in_maintenance=True)
        return changed(own, verdict=verdict, findings=(window, *findings))

    hosts, pulled = fleet(8), finding("adapter_vanished", "warning", in_maintenance=True)
    hosts[0] = in_window(hosts[0], "ok")
    hosts[1] = in_window(without_cards(hosts[1], 2), "warning", pulled)
    assert screen(hosts) == [
        "8 hosts: 2 in maintenance, 6 ok.",
        "Waiting",
        "gpu[000-001] in maintenance",
    ]

    # One has a fault outside its window, and one a fault from before it.
    hosts[2] = in_window(hosts[2], "critical", pulled, finding("port_down"))
    hosts[3] = in_window(hosts[3], "critical", finding("port_down", in_maintenance=True))
    assert screen(hosts)[0] == "8 hosts: 1 critical, 3 in maintenance (1 still critical), 4 ok."


def test_many_causes_fit_a_screen():
    hosts = [changed(host(n), findings=(finding(f"check{n}"),)) for n in range(100)]
    assert (len(screen(hosts)), screen(hosts)[-1]) == (13, "and 90 more; --all prints them")


def test_a_command_holds_nothing_that_a_host_made_up():
    hosts = fleet(4, leaves=lambda *_: "x; reboot")
    hosts = [with_episode(own, 2, "link_flapping", *RESTARTS) for own in hosts]
    hosts[0] = Host("a", "$(reboot)", hosts[0].report)
    assert screen(hosts)[-1] == "$ clush -w HOSTS sudo mlx-exporter repaired --outage --switch=NAME"


def test_an_outage_does_not_explain_a_host_that_was_short_of_ports_before():
    hosts = [with_episode(host(n), 2, "port_down", 100) for n in range(4)]
    for number, ago in (0, 9000), (1, 100):
        own, card = hosts[number], hosts[number].report.adapters[2]
        own = with_card(own, 2, findings=(replace(card.findings[0], since=NOW - 100),))
        hosts[number] = changed(own, findings=(finding("expected_ports", since=NOW - ago),))
    assert screen(hosts)[-1] == "gpu000 critical expected_ports: It has expected_ports."
