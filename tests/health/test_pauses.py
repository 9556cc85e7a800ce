"""Who is blamed for pauses. Rates are by the second, and the ports run at 400 Gb/s."""

from collections import Counter
from types import SimpleNamespace

import pytest

from mlx_exporter.config.host import Collectors
from mlx_exporter.config.load import load
from mlx_exporter.config.schema import Config
from tests.health.steps import keeps_out, worst
from tests.host.trees import write_files

LINE_RATE, MOSTLY = 50 * 10**9, 900_000
SENDS, RECEIVES = {"tx_prio3_pause_duration": MOSTLY}, {"rx_prio3_pause_duration": MOSTLY}
IDLE, BUSY = {"rx_bytes_phy": 0}, {"rx_bytes_phy": LINE_RATE // 10}
STORM = {("pause_storm", "critical")}
CONGESTION, PAUSED = {("congestion", "warning")}, {("paused", "warning")}


@pytest.fixture
def host(make_host):
    return make_host(devices=1)


def run(host, rates, polls=5, each_scrape=lambda: None):
    """ethtool is polled at every fourth scrape. Returns the problems at each."""
    host.statistics = Counter(dict.fromkeys(rates, 0) | host.statistics)
    found = [host.problems()]
    for scrape in range(1, 4 * polls + 1):
        host.clock.now += 15
        each_scrape()
        if scrape % 4 == 0:
            host.statistics.update({name: int(60 * rate) for name, rate in rates.items()})
        found.append(host.problems())
    return found


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        (SENDS | IDLE, STORM),
        (SENDS | {"rx_bytes_phy": LINE_RATE // 100}, STORM),
        (SENDS | RECEIVES | IDLE, STORM),
        ({"tx_global_pause_duration": MOSTLY} | IDLE, STORM),
        ({"tx_pause_duration_prio_3": MOSTLY} | IDLE, STORM),
        (SENDS | BUSY | {"tx_pause_storm_warning_events": 0.1}, STORM),
        (SENDS | BUSY | {"outbound_pci_stalled_wr_events": 1}, STORM),
        (SENDS | {"outbound_pci_stalled_rd_events": 1}, STORM),
        ({"tx_pause_storm_error_events": 0.1}, STORM),
        (SENDS | BUSY, CONGESTION),
        (SENDS | BUSY | {"outbound_pci_stalled_wr_events": 0.1}, CONGESTION),
        (SENDS | {"rx_bytes_phy": 2 * 10**8, "rx_packets_phy": 2 * 10**6}, CONGESTION),
        (SENDS, CONGESTION),
        ({"tx_prio3_pause_duration": 100_000} | IDLE, CONGESTION),
        (SENDS | RECEIVES | BUSY, CONGESTION | PAUSED),
        (RECEIVES | IDLE | {"tx_prio3_pause_duration": 0}, PAUSED),
        (RECEIVES | {"outbound_pci_stalled_rd_events": 1}, PAUSED),
        ({"rx_global_pause_duration": 100_000}, PAUSED),
        (IDLE | {"tx_prio3_pause_duration": 0, "outbound_pci_stalled_wr_events": 1}, set()),
    ],
)
def test_only_a_stalled_sender_is_critical_and_kept_out(host, rates, expected):
    assert run(host, rates)[-1] == expected
    assert keeps_out(host) == (["pause_storm"] if expected == STORM else [])


def test_a_victim_is_not_to_be_drained(host):
    run(host, RECEIVES, polls=1)

    assert "do not drain" in worst(host).message


def test_traffic_before_a_stall_does_not_hide_it(host):
    run(host, BUSY | {"tx_prio3_pause_duration": 0})

    assert run(host, SENDS, polls=4)[-1] == STORM
    assert "received under 5% of its rate" in worst(host).message


def test_a_target_of_many_senders_is_no_storm_when_its_job_begins_or_ends(host):
    found = run(host, IDLE | {"tx_prio3_pause_duration": 0})
    found += run(host, SENDS | BUSY) + run(host, IDLE)

    assert set().union(*found) == CONGESTION


def test_a_storm_outlasts_a_restart_and_ends_by_itself(host):
    run(host, SENDS | IDLE)
    statistics, host.statistics = host.statistics, {}
    host.restart()
    assert host.problems() == STORM

    host.statistics = statistics
    assert run(host, IDLE)[-1] == set()


def test_traffic_without_pauses_leaves_nothing_new_to_save(host):
    run(host, BUSY | {"tx_prio3_pause_duration": 0}, polls=1)
    before = host.health().seen.remembered

    run(host, BUSY, polls=1)

    assert host.health().seen.remembered == before


@pytest.mark.parametrize("profile", ["full", "lean"])
@pytest.mark.parametrize(
    ("first", "words", "expected"),
    [(0, 0, STORM), (0, 15 * LINE_RATE // 40, CONGESTION), (2**32 - 1, 0, CONGESTION)],
    ids=["stalled", "busy", "full"],
)
def test_without_ethtools_bytes_the_ports_count(make_host, profile, first, words, expected):
    host = make_host(devices=1, config=Config(collectors=Collectors(profile=profile)))
    write_files(host.folder(0), {"ports/1/counters/port_rcv_data": first})
    host.restart()

    assert (
        run(host, SENDS, each_scrape=lambda: host.grow(0, "port_rcv_data", words))[-1] == expected
    )


@pytest.mark.parametrize(
    ("rates", "expected"), [(IDLE, STORM), (BUSY, CONGESTION), ({}, CONGESTION)]
)
def test_each_netdev_of_a_device_goes_by_its_own_bytes(host, rates, expected):
    """As in a bond, or on four planes, the port's count is not that netdev's."""
    write_files(host.folder(0), {"ports/1/counters/port_rcv_data": 0})
    host.restart()
    other = "mlx5_0", "eth1", IDLE
    host._poller = lambda: SimpleNamespace(
        readings=[("mlx5_0", "eth0", host.statistics), other], rates={}
    )

    assert run(host, SENDS | rates)[-1] == expected
    assert worst(host).details["netdev"] == "eth0"


def configured(tmp_path, limit):
    (file := tmp_path / "config.yml").write_text(f"thresholds: {{eth_pause_seconds: {limit}}}")
    return load(file, Config)


def test_a_short_window_is_reached_and_holds_between_polls(tmp_path, make_host):
    host = make_host(devices=1, config=configured(tmp_path, "{within: 30s}"))

    assert all(found == STORM for found in run(host, SENDS | IDLE)[8:])


@pytest.mark.parametrize(
    ("limit", "above"),
    [("{within: 1m}", 30), ("{within: 10m}", 150), ("{above: 999, within: 1m}", 999)],
)
def test_only_a_default_that_is_out_of_reach_shrinks(tmp_path, limit, above):
    assert configured(tmp_path, limit).thresholds.eth_pause_seconds.above == above


def test_a_low_limit_for_storms_also_finds_their_victims(tmp_path, make_host):
    host = make_host(devices=1, config=configured(tmp_path, "{above: 5}"))

    assert run(host, {"rx_prio3_pause_duration": 30_000})[-1] == PAUSED
