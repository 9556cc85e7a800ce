"""A whole scrape. Names and labels are public: a change to the file is a decision.

Run with UPDATE_GOLDEN=1 to write it anew.
"""

import os
import random
import re

from benchmarks.make_sysfs import device_files
from mlx_exporter.host.addresses import interface_addresses
from tests.host.trees import add_adapter, add_card, load_modules, write_files
from tests.logs.parse.samples import case, lines, undated
from tests.support.exporter import append, following
from tests.support.netlink import Kernel, slurm
from tests.support.paths import FIXTURES
from tests.support.surveys import link, save
from tests.support.tools import run, tool

GOLDEN = FIXTURES / "scrape.txt"
VARYING = re.compile(r"^(\w+_(?:timestamp|collector_duration)_seconds(?:\{.*\})?) .*", re.MULTILINE)


def build_host(sysfs):
    errors = {"aer_dev_correctable": "RxErr 2\nBad TLP 1\nTOTAL_ERR_COR 3", "net/ib0/dev_port": 0}
    add_card(sysfs, 0, device_files(0, random.Random(1)), pci_files=errors)
    down = {"ports/1/state": "1: DOWN", "ports/1/counters/link_downed": 255}
    add_card(sysfs, 1, down | {"hw_counters/out_of_buffer": 7})
    add_adapter(sysfs, "0000:81:00.0", 0x1007, driver="mlx4_core")
    load_modules(sysfs, mlx5_core="5.8-3.0.7")
    write_files(sysfs / "class/net/ib0", {"operstate": "up", "carrier_changes": 4})


def test_the_scrape_is_as_reviewed(tmp_path, start_exporter):
    build_host(tmp_path / "sys")
    config = {
        **following(tmp_path / "*.log"),
        "hostname": "node1",
        "expect": [{"devices": "mlx5_[01]", "active_ports": 2, "rate_gbps": 400}],
        "collectors": {"process": False, "ethtool": False},
        **save(tmp_path / "survey.json", link(0)),
    }
    kernel = Kernel(tmp_path / "kernel", ["mlx5_0", "mlx5_1"])
    kernel.start(100, slurm(7002), "mlx5_0")
    exporter = start_exporter(config, sysfs=tmp_path / "sys", program=kernel.program)
    link_down = "mlx5_core 0000:11:00.0 ib1: Link down"
    append(tmp_path / "job.log", undated(case("rdmacore-01") + case("nccl-14")) + lines(link_down))
    append(tmp_path / "job.log", case("modifyqp-01"))
    exporter.wait_for_total("mlx_setup_failures_total", 1)

    text = exporter.wait_for_total("mlx_cqe_errors_total", 3).text

    assert run(tool("promtool"), "check", "metrics", input=text).stderr == ""
    steady = re.sub(r'python_version="[^"]*",version="[^"]*"', "", VARYING.sub(r"\1 1.0", text))
    # Those of the machine that runs the test.
    steady = steady.replace(f'value="{os.uname().release}"', 'value="6.1.0"')
    own = {f'mlx_host_address_info{{address="{address}"}} 1.0' for address in interface_addresses()}
    steady = "".join(f"{line}\n" for line in steady.splitlines() if line not in own)
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text(steady)
    assert steady == GOLDEN.read_text()
