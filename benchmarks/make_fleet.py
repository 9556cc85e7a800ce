"""An hour of a fleet's samples, multiplied from one real scrape of a synthetic node."""

import random
import re
import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import TextIO

from prometheus_client import generate_latest

from benchmarks.make_sysfs import device_files
from benchmarks.measure import running
from mlx_exporter.metrics.ethtool import EthtoolCollector
from mlx_exporter.metrics.scrape import Scrape
from tests.host.trees import add_card, load_modules, write_files
from tests.logs.parse.samples import case
from tests.support.exporter import Exporter, append, following
from tests.support.netlink import Kernel, slurm
from tests.support.surveys import link, save

STEP_SECONDS = 15
STEPS = 240
_DEVICES = 8
# One node in this many is a victim of the same dead peer, and keeps logging errors.
_VICTIM_EVERY = 10
# This many nodes share a job, and a leaf for each device. The second rack's leaf for mlx5_3 has
# just failed.
RACK = 32
_STEPS_DOWN = 4
# Of each ten racks, one runs pods and one is idle. The others run a Slurm job each.
_POD_RACK, _IDLE_RACK = 8, 9
# One node in this many has old firmware, and the next runs at half the rate.
ODD_EVERY = 100
_OLD_FIRMWARE, _HALF_RATE = 7, 8
_FINDING = 'mlx_finding_since_timestamp_seconds{device="mlx5_1",'
_FLAPS = 'check="link_flapping",port="1"'
_BAD_CABLES = [*range(105, 1000, 100), *range(106, 1000, 300)]
# Series that only these nodes have. A stalled adapter pauses its rack, and some cables are bad.
_FAULTS = {
    _FINDING + 'check="pause_storm",level="critical",netdev="ib1"}': [2 * RACK],
    _FINDING + 'check="paused",level="warning",netdev="ib1"}': range(2 * RACK + 1, 3 * RACK),
    _FINDING + _FLAPS + ',level="warning",counter="link_downed"}': range(105, 1000, 100),
    _FINDING + _FLAPS + ',level="critical",counter="link_downed"}': range(106, 1000, 300),
    'mlx_link_fault_repeats{device="mlx5_1",' + _FLAPS + ',same="cable"}': range(106, 1000, 300),
    'mlx_link_remembered_drops{device="mlx5_1",port="1"}': _BAD_CABLES,
    'mlx_link_drop_timestamp_seconds{device="mlx5_1",port="1",drop="first"}': _BAD_CABLES,
    'mlx_link_drop_timestamp_seconds{device="mlx5_1",port="1",drop="last"}': _BAD_CABLES,
}
_CHANGED_BY_OUTAGE = ("mlx_port_state_id", "mlx_port_link_downed_total", "mlx_health_status")
_FROM_LOGS = ("mlx_cqe_errors_total", "mlx_cqe_last", "mlx_cqe_peer", "mlx_nic_")
_GROWING = re.compile(r"mlx_cqe_errors_total|_(bytes|packets|requests|wait)_total")
_ETHTOOL = """
    rx_prio3_pause tx_prio3_pause rx_prio3_pause_duration tx_prio3_pause_duration rx_discards_phy
    tx_pause_storm_warning_events tx_pause_storm_error_events link_down_events_phy
    rx_corrected_bits_phy rx_pcs_symbol_err_phy rx_crc_errors_phy rx_symbol_err_phy
""".split()


def scrape_of_one_node(folder: Path, profile: str = "full", *, is_down: bool = False) -> list[str]:
    """With `is_down`, mlx5_3 loses its link while the exporter runs."""
    sysfs, rng = folder / "sys", random.Random(1)
    errors = {"aer_dev_correctable": "TOTAL_ERR_COR 0", "aer_dev_fatal": "TOTAL_ERR_FATAL 0"}
    for number in range(_DEVICES):
        files = device_files(number, rng)
        files |= {name: 0 for name in files if "err" in name or "link_downed" in name}
        add_card(sysfs, number, files, pci_files=errors | {f"net/ib{number}/dev_port": 0})
        write_files(sysfs / f"class/net/ib{number}", {"operstate": "up", "carrier_changes": 2})
    load_modules(sysfs, mlx5_core="24.10-1.1.4")
    config = {
        **following(folder / "*.log"),
        "expect": [{"active_ports": _DEVICES, "rate_gbps": 400}],
        "collectors": {"ethtool": False, "profile": profile},
        **save(folder / "survey.json", *(link(n, switch=n) for n in range(_DEVICES))),
    }
    devices = [f"mlx5_{number}" for number in range(_DEVICES)]
    (kernel := Kernel(folder / "kernel", devices)).start(100, slurm(7002), *devices)
    exporter = Exporter(folder / "exporter", config, sysfs=sysfs, program=kernel.program)
    with running(exporter):
        exporter.wait_for_total("mlx_job_info", _DEVICES)
        append(folder / "job.log", case("nccl-05") + case("negative-01"))
        if is_down:
            port = sysfs / "class/infiniband/mlx5_3/ports/1"
            (port / "state").write_text("1: DOWN\n")
            (port / "counters/link_downed").write_text("1\n")
        text = exporter.wait_for_total("mlx_cqe_errors_total", 2).text
    readings = [(f"mlx5_{n}", f"ib{n}", dict.fromkeys(_ETHTOOL, 0)) for n in range(_DEVICES)]
    ethtool = Scrape({"ethtool": EthtoolCollector(SimpleNamespace(readings=readings))}, profile)
    text += "".join(re.findall(r"(?m)^mlx_eth_.*\n", generate_latest(ethtool).decode()))
    return [line for line in text.splitlines() if not line.startswith("#")]


def write_fleet(out: TextIO, healthy: list[str], down: list[str], nodes: int, end: float) -> int:
    """Write OpenMetrics text for promtool, and return the number of series."""
    times = [int(end) - STEP_SECONDS * step for step in reversed(range(STEPS))]
    count = 0
    for series, values in _series(_parsed([*healthy, "up 1"]), _parsed(down), nodes, times):
        own = zip(values, times[-len(values) :], strict=True)
        out.write("".join(f"{series} {value} {at}\n" for value, at in own))
        count += 1
    out.write("# EOF\n")
    return count


def _parsed(samples: list[str]) -> dict[str, str]:
    return dict(sample.rsplit(" ", 1) for sample in samples)


def _series(
    healthy: dict[str, str], down: dict[str, str], nodes: int, times: list[int]
) -> Iterator[tuple[str, list[object]]]:
    """The values of each series are those of the last steps, so a new one has fewer."""
    for series in healthy | down:
        name, _, labels = series.removesuffix("}").partition("{")
        values = in_outage = _values(name, healthy[series], times) if series in healthy else []
        if name == "mlx_finding_since_timestamp_seconds" and not values:
            in_outage = [times[-_STEPS_DOWN]] * _STEPS_DOWN
        elif not values or (name in _CHANGED_BY_OUTAGE and series in down):
            in_outage = values[:-_STEPS_DOWN] + [down[series]] * _STEPS_DOWN
        for node in range(nodes):
            seen = in_outage if node // RACK == 1 else values
            if not seen or (name.startswith(_FROM_LOGS) and node % _VICTIM_EVERY):
                continue
            if name != "mlx_job_info" or node // RACK % 10 != _IDLE_RACK:
                yield _on_node(name, _own_labels(name, labels, node), node), seen
    for series, faulty in _FAULTS.items():
        name, _, labels = series.removesuffix("}").partition("{")
        for node in (node for node in faulty if node < nodes):
            # Each cable has its own times, or they would be an outage.
            began = times[0] - 300 * node * ("drop=" in labels)
            value = began if name.endswith("timestamp_seconds") else 3
            yield _on_node(name, labels, node), [value] * STEPS


def _on_node(name: str, labels: str, node: int) -> str:
    target = f'job="mlx",instance="n{node}"'
    return f"{name}{{{','.join(filter(None, (labels, target)))}}}"


def _own_labels(name: str, labels: str, node: int) -> str:
    if name == "mlx_job_info" and node // RACK % 10 == _POD_RACK:
        pod = f'manager="kubernetes",namespace="research",pod="train-{node}"'
        return re.sub(r'hpc_job="\d+",manager="slurm"', pod, labels)
    if name in ("mlx_port_neighbor_info", "mlx_job_info"):
        return re.sub(r'(leaf|switch_id="|hpc_job=")', rf"\g<1>{node // RACK}-", labels)
    if name == "mlx_host_address_info":  # The victims blame node 1.
        is_blamed = node == 1 and "lid:2" in labels
        return 'address="192.0.2.59"' if is_blamed else f'{labels[:-1]}-{node}"'
    if node % ODD_EVERY == _OLD_FIRMWARE:
        return re.sub(r'(firmware_version|value)="28\.39\.1002"', r'\1="28.36.1010"', labels)
    if node % ODD_EVERY == _HALF_RATE:
        return labels.replace('value="400 Gb/s"', 'value="200 Gb/s"')
    return labels


def _values(name: str, value: str, times: list[int]) -> list[object]:
    if name.endswith("timestamp_seconds"):
        return [min(at, time.time()) for at in times]
    if _GROWING.search(name):
        return [float(value) + 100 * step for step in range(STEPS)]
    return [value] * STEPS
