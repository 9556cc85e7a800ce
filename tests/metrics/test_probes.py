import asyncio

import psutil
import pytest
from prometheus_client import generate_latest

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.metrics.probes import ProbeCollector
from tests.host.trees import add_device
from tests.probes.rig import Rig, probe
from tests.support.scrape import Scrape
from tests.support.tools import run, tool

BANDWIDTH = "mlx_perftest_bandwidth_bytes_per_second"
FAILURES = "mlx_perftest_failures_total"


@pytest.fixture
def rig(tmp_path, monkeypatch):
    return Rig(tmp_path, monkeypatch)


@pytest.fixture
def scheduler(rig):
    return rig.scheduler(probe())


def scrape(scheduler):
    return Scrape(generate_latest(ProbeCollector(scheduler)).decode())


def scrape_after_run(scheduler):
    asyncio.run(scheduler.run_once(probe()))
    return scrape(scheduler)


def test_without_probes_there_are_no_metrics(rig):
    assert scrape(rig.scheduler()).text == ""


def test_before_the_first_run_failures_are_zero_and_a_scrape_starts_nothing(rig, scheduler):
    rig.play()

    metrics = scrape(scheduler)

    assert metrics.value("mlx_perftest_success") is None
    assert metrics.sum_by(FAILURES, "reason") == dict.fromkeys(Reason, 0)
    assert rig.calls == []


def test_a_failed_run_takes_the_measurement_away(rig, scheduler):
    rig.play()
    good = scrape_after_run(scheduler)
    rig.play("4.5-0.17/fail-write_bw-drop-from-start")
    bad = scrape_after_run(scheduler)

    assert good.value("mlx_perftest_success", probe="rail0", device="mlx5_0") == 1
    assert good.value(BANDWIDTH) == 30e6
    assert bad.value("mlx_perftest_success") == 0
    assert bad.value(BANDWIDTH) is None
    assert bad.value(FAILURES, reason="no_traffic") == bad.total(FAILURES) == 1
    last_run = "mlx_perftest_last_run_timestamp_seconds"
    assert bad.value(last_run) > good.value(last_run)


def test_missing_perftest_shows(scheduler):
    metrics = scrape_after_run(scheduler)

    assert metrics.value("mlx_perftest_installed") == 0
    assert metrics.value(FAILURES, reason="perftest_missing") == 1


def test_promtool_accepts_the_metrics(rig, scheduler, monkeypatch):
    rig.play()
    text = scrape_after_run(scheduler).text
    monkeypatch.undo()

    done = run(tool("promtool"), "check", "metrics", input=text)

    assert done.stdout + done.stderr == ""


@pytest.mark.parametrize(
    ("capture", "options", "ratio", "is_within"),
    [
        ("ok-write_bw-gbit-duration", {}, 30e6 / 50e9, 1),
        ("ok-write_bw-gbit-duration", {"min_bandwidth_gbps": 1}, 30e6 / 50e9, 0),
        ("ok-write_bw-gbit-duration", {"peer_device": "mlx5_1"}, 30e6 / 50e9, 0),
        (
            "ok-write_bw-gbit-duration",
            {"peer_device": "qdr", "min_line_rate_ratio": 0.007},
            0.0075,
            1,
        ),
        ("ok-write_bw-gbit-duration", {"peer_device": "qdr", "bidirectional": True}, 0.00375, 0),
        ("ok-write_lat-iters", {"test": "write_lat"}, None, 1),
        ("ok-write_lat-iters", {"test": "write_lat", "max_latency_us": 2.5}, None, 0),
    ],
)
def test_a_slow_run_is_a_success_outside_its_limits(rig, capture, options, ratio, is_within):
    rig.play(f"4.5-0.17/{capture}")
    add_device(rig.sysfs, "qdr", {"ports/1/rate": "40 Gb/sec (4X QDR)"})
    scheduler = rig.scheduler(chosen := probe(**options))

    asyncio.run(scheduler.run_once(chosen))

    metrics = scrape(scheduler)
    assert metrics.value("mlx_perftest_success") == 1
    assert metrics.value("mlx_perftest_line_rate_ratio") == pytest.approx(ratio)
    assert metrics.value("mlx_perftest_within_limits") == is_within


def test_a_skip_is_neither_a_failure_nor_staleness(rig, monkeypatch):
    rig.play()
    scheduler = rig.scheduler(wary := probe(skip_when_busy=True))
    monkeypatch.setattr(psutil, "cpu_percent", lambda interval: 0)
    asyncio.run(scheduler.run_once(wary))
    before = scrape(scheduler)
    monkeypatch.setattr(psutil, "cpu_percent", lambda interval: 100)

    asyncio.run(scheduler.run_once(wary))

    after, attempt = scrape(scheduler), "mlx_perftest_last_attempt_timestamp_seconds"
    assert (after.total(FAILURES), after.value(BANDWIDTH)) == (0, 30e6)
    assert after.value("mlx_perftest_skips_total", reason="cpu_busy") == 1
    assert after.value(attempt) > before.value(attempt)
