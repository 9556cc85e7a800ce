"""Pause, drop and physical-layer counters of the netdevs. Meanings: mlx5's `counters.rst`."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from prometheus_client.core import Metric

from mlx_exporter.health.pauses import PAUSE_DURATION
from mlx_exporter.host.ethtool import EthtoolPoller
from mlx_exporter.metrics.families import Labels, family, printable


class _Statistic(NamedTuple):
    pattern: str  # A group in it is the priority.
    name: str
    help: str
    divisor: int = 1


def _pauses(side: str, who: str) -> tuple[_Statistic, ...]:
    return (
        _Statistic(
            rf"{side}_(?:prio(\d)_pause|pause_prio_(\d)|global_pause)",  # mlx5, mlx4, link-wide.
            f"{side}_pause",
            f"Pause frames with which {who}.",
        ),
        _Statistic(
            f"{side}_{PAUSE_DURATION}",
            f"{side}_pause_duration_seconds",
            f"Time for which {who}.",
            1_000_000,
        ),
    )


def _plain(name: str, help_text: str) -> _Statistic:
    return _Statistic(name, name, help_text)


STATISTICS = (
    *_pauses("rx", "the network paused this host"),
    *_pauses("tx", "this host paused the network"),
    _plain("tx_pause_storm_warning_events", "Times the adapter stalled and paused for long."),
    _plain("tx_pause_storm_error_events", "Times it paused so long that the adapter gave up."),
    _plain("rx_bytes_phy", "Bytes that the physical port received, of every kind of traffic."),
    _plain("rx_packets_phy", "Packets that the physical port received."),
    _plain("rx_bytes", "Bytes that the netdev received. On mlx5, without RDMA traffic."),
    _plain("rx_discards_phy", "Packets dropped for lack of buffer."),
    _Statistic(r"rx_prio(\d)_discards", "rx_prio_discards", "Packets dropped, by priority."),
    _plain("link_down_events_phy", "Times the physical link went down."),
    _plain("module_unplug", "Times the transceiver was unplugged."),
    _plain("module_high_temp", "Times the transceiver was too hot."),
    # Renamed because promtool takes `bits` for a unit that should be bytes.
    _Statistic(
        "rx_corrected_bits_phy",
        "rx_fec_corrected_phy",
        "Bits that FEC repaired (rx_corrected_bits_phy). Growth is normal on PAM4 links.",
    ),
    _plain("rx_pcs_symbol_err_phy", "Symbol errors that FEC did not repair."),
    _plain("rx_symbol_err_phy", "Packets dropped for symbol errors."),
    _plain("rx_crc_errors_phy", "Packets dropped for a bad checksum."),
    _plain("rx_pci_signal_integrity", "PCIe physical-layer errors, inbound."),
    _plain("tx_pci_signal_integrity", "PCIe physical-layer errors, outbound."),
    _plain("outbound_pci_stalled_rd_events", "Seconds in which PCIe reads stalled over 30%."),
    _plain("outbound_pci_stalled_wr_events", "Seconds in which PCIe writes stalled over 30%."),
)

is_exported = re.compile("|".join(entry.pattern for entry in STATISTICS)).fullmatch


class EthtoolCollector:
    def __init__(self, poller: EthtoolPoller) -> None:
        self._poller = poller

    def collect(self) -> Iterator[Metric]:
        readings = [
            ({"device": printable(device), "netdev": printable(netdev)}, statistics)
            for device, netdev, statistics in self._poller.readings
        ]
        if not readings:
            return
        yield family(
            "mlx_eth_read_success",
            "Whether the netdev's ethtool statistics could be read at the last poll.",
            ((labels, statistics is not None) for labels, statistics in readings),
        )
        samples: dict[_Statistic, list[tuple[Labels, float]]] = {e: [] for e in STATISTICS}
        for labels, statistics in readings:
            for name, value in (statistics or {}).items():
                entry, priority = _classify(name)
                samples[entry].append(({**labels, **priority}, value / entry.divisor))
        for entry, found in samples.items():
            yield family(f"mlx_eth_{entry.name}_total", f"{entry.help} Polled from ethtool.", found)


@lru_cache(maxsize=256)
def _classify(name: str) -> tuple[_Statistic, Labels]:
    entry, match = next((e, m) for e in STATISTICS if (m := re.fullmatch(e.pattern, name)))
    priority = next(filter(None, match.groups()), "global")
    return entry, {"priority": priority} if match.re.groups else {}
