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
# So many nodes share a job, and a leaf for each device. One of mlx5_3's has just failed.
_RACK = 32
_STEPS_DOWN = 4
_FROM_LOGS = ("mlx_cqe_errors_total", "mlx_cqe_last", "mlx_cqe_peer", "mlx_nic_")
_GROWING = re.compile(r"mlx_cqe_errors_total|_(bytes|packets|requests)_total")
_ETHTOOL = """
    rx_prio3_pause tx_prio3_pause rx_prio3_pause_duration tx_prio3_pause_duration rx_discards_phy
    tx_pause_storm_warning_events tx_pause_storm_error_events link_down_events_phy
    rx_corrected_bits_phy rx_pcs_symbol_err_phy rx_crc_errors_phy rx_symbol_err_phy
""".split()


def scrape_of_one_node(folder: Path, profile: str = "full") -> list[str]:
    sysfs, rng = folder / "sys", random.Random(1)
    errors = {"aer_dev_correctable": "TOTAL_ERR_COR 0", "aer_dev_fatal": "TOTAL_ERR_FATAL 0"}
    for number in range(_DEVICES):
        files = device_files(number, rng)
        files |= {name: 0 for name in files if "err" in name}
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
        text = exporter.wait_for_total("mlx_cqe_errors_total", 2).text
    readings = [(f"mlx5_{n}", f"ib{n}", dict.fromkeys(_ETHTOOL, 0)) for n in range(_DEVICES)]
    ethtool = Scrape({"ethtool": EthtoolCollector(SimpleNamespace(readings=readings))}, profile)
    text += "".join(re.findall(r"(?m)^mlx_eth_.*\n", generate_latest(ethtool).decode()))
    return [line for line in text.splitlines() if not line.startswith("#")]


def write_fleet(out: TextIO, samples: list[str], nodes: int, end: float) -> int:
    """Write OpenMetrics text for promtool, and return the number of series."""
    times = [int(end) - STEP_SECONDS * step for step in reversed(range(STEPS))]
    count = 0
    for series, values in _series(samples, nodes, times):
        out.write(
            "".join(f"{series} {value} {at}\n" for value, at in zip(values, times, strict=True))
        )
        count += 1
    out.write("# EOF\n")
    return count


def _series(samples: list[str], nodes: int, times: list[int]) -> Iterator[tuple[str, list[object]]]:
    for sample in [*samples, "up 1"]:
        series, _, value = sample.rpartition(" ")
        name, _, labels = series.removesuffix("}").partition("{")
        values: list[object] = [value] * STEPS
        if name.endswith("timestamp_seconds"):
            values = [min(at, time.time()) for at in times]
        elif _GROWING.search(name):
            values = [float(value) + 100 * step for step in range(STEPS)]
        for node in range(nodes):
            if name.startswith(_FROM_LOGS) and node % _VICTIM_EVERY:
                continue
            own, seen = labels, values
            if name in ("mlx_port_neighbor_info", "mlx_job_info"):
                own = re.sub(r'(leaf|switch_id="|hpc_job=")', rf"\g<1>{node // _RACK}-", labels)
            if name == "mlx_port_state_id" and "mlx5_3" in labels and node // _RACK == 1:
                seen = values[:-_STEPS_DOWN] + [1] * _STEPS_DOWN
            if name == "mlx_host_address_info":  # The victims blame node 1.
                is_blamed = node == 1 and "lid:2" in labels
                own = 'address="192.0.2.59"' if is_blamed else f'{labels[:-1]}-{node}"'
            target = f'job="mlx",instance="n{node}"'
            yield f"{name}{{{','.join(filter(None, (own, target)))}}}", seen
