from types import SimpleNamespace

from prometheus_client import generate_latest

from mlx_exporter.metrics.ethtool import EthtoolCollector, is_exported
from tests.support.scrape import Scrape
from tests.support.tools import run, tool


def test_priorities_become_labels_and_microseconds_seconds():
    mlx5 = {"rx_prio3_pause_duration": 2_500_000, "tx_global_pause": 4, "rx_corrected_bits_phy": 9}
    readings = [
        ("mlx5_0", "eth0", mlx5),
        ("mlx4_0", "eth1", {"rx_pause_prio_0": 7, "rx_pause_duration_prio_0": 1_000_000}),
        ("a", "b", None),
    ]

    scrape = Scrape(generate_latest(EthtoolCollector(SimpleNamespace(readings=readings))).decode())

    assert scrape.value("mlx_eth_rx_pause_duration_seconds_total", priority="3") == 2.5
    assert scrape.value("mlx_eth_tx_pause_total", priority="global") == 4
    assert scrape.value("mlx_eth_rx_pause_total", netdev="eth1", priority="0") == 7
    assert scrape.value("mlx_eth_rx_pause_duration_seconds_total", priority="0") == 1
    assert scrape.sum_by("mlx_eth_read_success", "netdev") == {"eth0": 1, "eth1": 1, "b": 0}
    run(tool("promtool"), "check", "metrics", input=scrape.text)


def test_per_channel_statistics_are_left_out():
    assert not any(map(is_exported, ["rx12_packets", "rx_prio3_pause_transition", "ch0_events"]))
