from contextlib import closing

import pytest
from prometheus_client import generate_latest

from mlx_exporter.config.host import Collectors
from mlx_exporter.config.schema import Config
from mlx_exporter.health.judge import Health
from mlx_exporter.health.observation import Observation
from mlx_exporter.host.reader import HostReader
from mlx_exporter.metrics.host import HostCollector
from tests.host.trees import add_device, hanging
from tests.support.scrape import Scrape
from tests.support.tools import run, tool

NAMES = {
    "ports/1/counters/VL15_dropped": "mlx_port_vl15_dropped_total",
    "ports/1/counters/port_xmit_wait": "mlx_port_xmit_wait_total",
    "ports/1/counters/unicast_rcv_packets": "mlx_port_unicast_rcv_packets_total",
    "ports/1/hw_counters/req_cqe_error": "mlx_hw_req_cqe_error_total",
    "ports/1/hw_counters/ip4InOctets": "mlx_hw_ip4_in_octets_total",
    "ports/1/hw_counters/RxECNMrkd": "mlx_hw_rx_ecn_mrkd_total",
    "ports/1/hw_counters/InCNPs": "mlx_hw_in_cnps_total",
    "ports/1/hw_counters/TxFlitVL0": "mlx_hw_tx_flit_vl0_total",
    "ports/1/hw_counters/RcvOverflow,32": "mlx_hw_rcv_overflow_32_total",
    "ports/1/hw_counters/oos_drop_count": "mlx_hw_oos_drop_count_total",
    "ports/1/hw_counters/drops_total": "mlx_hw_drops_total",
    "ports/1/hw_counters/stall_ms": "mlx_hw_stallms_total",
    "ports/1/hw_counters/corrected_bits": "mlx_hw_correctedbits_total",
    "ports/1/hw_counters/retry_counter": "mlx_hw_retrycounter_total",
    "hw_counters/num_cqovf": "mlx_device_hw_num_cqovf_total",
}


def scrape(sysfs, deadline_seconds=60):
    with closing(HostReader(sysfs, deadline_seconds=deadline_seconds)) as reader:

        def unjudged():
            return Health(Observation(reader.read(), Config(), 0), [])

        return Scrape(generate_latest(HostCollector(unjudged, Collectors(), [])).decode())


@pytest.mark.parametrize(("file", "metric"), NAMES.items())
def test_a_counter_keeps_its_name_in_snake_case(tmp_path, file, metric):
    add_device(tmp_path, "mlx5_0", {file: 7})

    [sample] = scrape(tmp_path).samples(metric)

    port = {"port": "1"} if file.startswith("ports/") else {}
    assert (sample.labels, sample.value) == ({"device": "mlx5_0", **port}, 7)


def test_promtool_accepts_every_name(tmp_path):
    add_device(tmp_path, "mlx5_0", dict.fromkeys(NAMES, 1))

    done = run(tool("promtool"), "check", "metrics", input=scrape(tmp_path).text)

    assert done.stdout + done.stderr == ""


def test_state_rate_and_data_are_in_base_units(tmp_path):
    files = {
        "ports/1/rate": "2.5 Gb/sec (1X SDR)",
        "ports/1/counters/port_rcv_data": 10,
        "ports/1/counters/port_xmit_data": 25,
        "ports/2/state": "1: DOWN",
        "ports/2/rate": "40 Gb/sec (4X QDR)",
    }
    add_device(tmp_path, "mlx4_0", files)

    metrics = scrape(tmp_path)

    assert metrics.sum_by("mlx_port_state_id", "port") == {"1": 4, "2": 1}
    assert metrics.sum_by("mlx_port_physical_state_id", "port") == {"1": 5}
    assert metrics.sum_by("mlx_port_rate_bytes_per_second", "port") == {"1": 312_500_000}
    assert metrics.sum_by("mlx_port_rcv_bytes_total", "port") == {"1": 40}
    assert metrics.sum_by("mlx_port_xmit_bytes_total", "port") == {"1": 100}


def test_two_spellings_of_a_name_share_one_family_and_repeat_no_series(tmp_path):
    add_device(tmp_path, "a", {"hw_counters/RxDrops": 1, "hw_counters/rx_drops": 1})
    add_device(tmp_path, "b", {"hw_counters/rx_drops": 2})

    metrics = scrape(tmp_path)

    assert metrics.sum_by("mlx_device_hw_rx_drops_total", "device") == {"a": 1, "b": 2}
    assert metrics.text.count("# TYPE mlx_device_hw_rx_drops_total") == 1


def test_names_that_are_not_utf8_do_not_fail_the_scrape(tmp_path):
    add_device(tmp_path, "ib\udcff", {"hw_counters/drops\udcff": 1})

    assert scrape(tmp_path).sum_by("mlx_device_hw_drops_total", "device") == {r"ib\xff": 1}


def test_a_hung_device_is_named_and_still_counted(tmp_path):
    stuck = add_device(tmp_path, "mlx5_0")
    add_device(tmp_path, "mlx5_1")

    with hanging(stuck / "ports/1/state"):
        metrics = scrape(tmp_path, deadline_seconds=1)

    assert metrics.value("mlx_devices") == 2
    assert metrics.sum_by("mlx_device_responsive", "device") == {"mlx5_0": 0, "mlx5_1": 1}
    assert metrics.sum_by("mlx_port_state_id", "device") == {"mlx5_1": 4}


def test_a_host_without_devices_says_so(tmp_path):
    metrics = scrape(tmp_path)

    assert metrics.value("mlx_devices") == 0


def test_an_old_stacks_64_bit_copies_replace_its_saturated_counters(tmp_path):
    files = {
        "counters/port_rcv_data": 2**32 - 1,
        "counters/port_xmit_data": 2**32 - 1,
        "counters_ext/port_rcv_data_64": 2**40,
        "counters_ext/port_unicast_rcv_packets": 5,
    }
    add_device(tmp_path, "mlx4_0", {f"ports/1/{name}": value for name, value in files.items()})

    found = scrape(tmp_path)

    assert found.value("mlx_port_rcv_bytes_total") == 2**42
    assert found.value("mlx_port_unicast_rcv_packets_total") == 5
    assert found.sum_by("mlx_port_saturated", "counter") == {"port_xmit_data": 1}
