"""Probes that run real perftest. Most run in this process, since starting Python is slow here."""

import asyncio
import json
from pathlib import Path

import psutil
import pytest

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.schema import Config
from mlx_exporter.config.values import Duration
from mlx_exporter.probes.result import Measurement
from mlx_exporter.probes.schedule import Scheduler
from tests.lab.link import MESSAGE_BYTES, link_down, packets_dropped
from tests.probes.rig import probe
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run, run_forked, tool
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def _no_process_is_left():
    yield
    names = (process.info["cmdline"] for process in psutil.process_iter(["cmdline"]))
    assert [words for words in names if words and "/ib_" in words[0]] == []


def run_probe(test="write_bw", **options):
    length = (
        {"iterations": 50} if "lat" in test else {"duration": Duration(2), "size": MESSAGE_BYTES}
    )
    chosen = probe(device="rxe0", test=test, **{"peer_device": "rxe1", **length, **options})
    return asyncio.run(Scheduler(Config(probes=(chosen,)), Path("/sys")).run_once(chosen))


@pytest.mark.parametrize(
    ("test", "options"),
    [("write_bw", {"peer_device": None}), ("read_bw", {"bidirectional": True}), ("send_bw", {})],
    ids=["write in loopback", "read both ways", "send"],
)
def test_bandwidth(test, options):
    measured = run_probe(test, **options).outcome
    # An emulator that is short of CPU can move nothing during the second that perftest measures.
    if not isinstance(measured, Measurement):
        measured = run_probe(test, **options).outcome

    assert isinstance(measured, Measurement), measured
    expected = measured.messages_per_second * MESSAGE_BYTES
    assert measured.bandwidth_bytes_per_second == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("test", ["write_lat", "read_lat", "send_lat"])
def test_latency(test):
    result = run_probe(test)

    assert 0 < result.outcome.latency_median_seconds <= result.outcome.latency_p99_seconds < 10
    assert (result.near.gid, result.far.gid) == ("192.0.2.1", "192.0.2.2")


def test_both_ends_send_in_the_traffic_class():
    with packets_dropped("ip dscp != 26"):
        result = run_probe("write_lat", traffic_class=106, service_level=3)
        assert isinstance(result.outcome, Measurement), result
        assert run_probe("write_lat", timeout=3).outcome.reason is Reason.TIMEOUT


def test_status_12_from_dropped_packets(tmp_path, monkeypatch):
    library = tmp_path / "finite_retry.so"
    run(tool("gcc"), "-shared", "-fPIC", "-o", library, Path(__file__).with_name("finite_retry.c"))
    monkeypatch.setenv("LD_PRELOAD", str(library))
    flags = "--device=rxe0", "--peer-device=rxe1", "--queue-pairs=2", "--format=json"

    with packets_dropped():
        result = json.loads(run_forked(MLX_EXPORTER, "probe", *flags, status=1).stdout)

    assert (result["reason"], result["status"]) == ("completion_error", "retry_exc_err")
    assert "none of 256 writes was acknowledged" in result["explanation"]
    assert (result["far"]["netdev"], result["far"]["mtu"]) == ("veth1", 1500)
    assert result["bandwidth_bytes_per_second"] is None


def test_a_dead_fabric_a_hang_a_port_that_is_down_and_recovery():
    with packets_dropped():
        assert run_probe().outcome.reason is Reason.NO_TRAFFIC
        assert run_probe("read_lat", timeout=5).outcome.reason is Reason.TIMEOUT
    with link_down():
        assert run_probe().outcome.reason is Reason.PORT_DOWN

    assert isinstance(run_probe().outcome, Measurement)


def test_one_exporter_probes_another(tmp_path, start_exporter):
    (tmp_path / "secret").write_text("a secret of good length")
    peers = {"secret_file": str(tmp_path / "secret")}
    responder = {"enabled": True, "skip_when_busy": False}
    peer = start_exporter({"peers": peers, "responder": responder})
    keys = {"name": "rail0", "device": "rxe0", "peer": peer.address, "peer_device": "rxe1"}
    keys |= {"interval": "6s", "duration": "2s", "size": MESSAGE_BYTES, "skip_when_busy": False}
    exporter = start_exporter({"peers": peers, "probes": [keys]})

    def scrape_after_a_run():
        scrape = exporter.scrape()
        return scrape.value("mlx_perftest_last_run_timestamp_seconds") and scrape

    scrape = wait_for(scrape_after_a_run, "the probe's first run")

    assert scrape.value("mlx_perftest_success", probe="rail0", device="rxe0") == 1
    assert 0 < scrape.value("mlx_perftest_line_rate_ratio") < 0.9
    assert scrape.value("mlx_perftest_within_limits") == 0
    assert peer.scrape().value("mlx_responder_requests_total", code="200") >= 2
    assert (exporter.stop(), peer.stop()) == (0, 0)
