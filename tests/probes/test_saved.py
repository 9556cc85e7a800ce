"""Probes' results, through a restart."""

import asyncio
import json

import pytest

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.probes.result import Measurement, Skip
from mlx_exporter.probes.schedule import ProbeStatus, SavedResults
from mlx_exporter.store.state import Changes
from tests.probes.rig import probe
from tests.support.state import edited
from tests.support.waiting import wait_for

FAILING = "4.5-0.17/fail-read_bw-size-mismatch"


def saved_after_a_run(rig):
    scheduler, changes = rig.scheduler(probe()), Changes()
    asyncio.run(scheduler.run_once(probe()))
    SavedResults({}).collect(scheduler.statuses, changes)
    return scheduler.statuses[0], changes.written.probes


def restarted(rig, saved, *probes):
    scheduler = rig.scheduler(*probes)
    scheduler.restore(SavedResults(saved).restored)
    return scheduler.statuses[0]


@pytest.mark.parametrize("fails", [False, True])
def test_a_result_comes_back_whole(rig, fails):
    rig.play(FAILING, client={"exit": 1}) if fails else rig.play()
    before, saved = saved_after_a_run(rig)

    after = restarted(rig, saved, probe())

    assert isinstance(after.result.outcome, Measurement) != fails
    for name in "result", "ran_at", "succeeded_at":
        assert getattr(after, name) == getattr(before, name)
    assert after.attempted_at > before.attempted_at


def test_a_result_in_the_released_form_is_read_and_written_alike(rig):
    released = {
        "probe": (
            "Probe(name='rail0', device='mlx5_0', test='write_bw', port=1, peer=None, "
            "peer_device=None, peer_port=None, size=None, queue_pairs=None, duration=None, "
            "iterations=None, bidirectional=False, gid_type='v2', gid_subnet=None, gid_index=None, "
            "peer_gid_index=None, cuda_device=None, peer_cuda_device=None, cuda_dmabuf=False, "
            "interval=3600.0, timeout=60.0, skip_when_busy=False, min_line_rate_ratio=0.9, "
            "min_bandwidth_gbps=None, max_latency_us=None)"
        ),
        "failure": {
            "reason": "timeout",
            "explanation": "x",
            "status": None,
            "vendor_syndrome": None,
        },
        "ran_at": 5,
    }
    changes = Changes()

    status = restarted(rig, {"rail0": json.dumps(released).encode()}, probe())
    SavedResults({}).collect([status], changes)

    assert json.loads(changes.written.probes["rail0"]) == released


def test_a_skip_comes_back_and_the_next_run_clears_it(rig):
    changes, scheduler = Changes(), rig.scheduler(probe())
    SavedResults({}).collect([ProbeStatus(probe(), 1, skipped=(Skip.PORT_BUSY, 5))], changes)

    scheduler.restore(SavedResults(changes.written.probes).restored)

    assert scheduler.statuses[0].skipped == (Skip.PORT_BUSY, 5)
    asyncio.run(scheduler.run_once(probe()))
    assert scheduler.statuses[0].skipped is None


def test_the_result_of_a_probe_that_has_changed_is_forgotten(rig):
    _, saved = saved_after_a_run(rig)
    changes = Changes()

    status = restarted(rig, saved, probe(device="mlx5_1"))
    SavedResults(saved).collect([status], changes)

    assert (status.result, changes.removed) == (None, [("probes", "rail0")])


@pytest.mark.parametrize("word", [b"{", b"completion_error", b"rem_access_err"])
def test_a_result_that_cannot_be_decoded_is_forgotten(rig, word):
    rig.play(FAILING, client={"exit": 1})
    _, saved = saved_after_a_run(rig)

    assert restarted(rig, {"rail0": saved["rail0"].replace(word, b"new")}, probe()).result is None


def test_a_state_that_is_read_late_does_not_replace_a_newer_result(rig):
    _, saved = saved_after_a_run(rig)
    assert restarted(rig, saved, probe()).result.outcome.reason is Reason.PERFTEST_MISSING
    rig.play()
    scheduler = rig.scheduler(probe())
    asyncio.run(scheduler.run_once(probe()))

    scheduler.restore(SavedResults(saved).restored)

    assert isinstance(scheduler.statuses[0].result.outcome, Measurement)


def test_the_exporter_keeps_a_result_and_loses_nothing_else_to_a_bad_one(rig, start_exporter):
    """Once restarted, the probe can only hang, so any result is the old one."""
    rig.play()
    entry = {"name": "rail0", "device": "mlx5_0", "interval": "1s", "skip_when_busy": False}
    exporter = start_exporter({"probes": [entry]}, sysfs=rig.sysfs, env=rig.env)
    bandwidth = "mlx_perftest_bandwidth_bytes_per_second"
    measured = wait_for(lambda: exporter.scrape().value(bandwidth))
    exporter.stop()
    rig.program.write_text("#!/bin/sh\nexec /bin/sleep 600\n")

    assert exporter.start().scrape().value(bandwidth) == measured

    exporter.stop()
    with edited(exporter.state_dir) as state:
        state.probes["rail0"] = b"\xff"
    scrape = exporter.start().scrape()
    assert (scrape.value(bandwidth), scrape.value("mlx_state_set_aside")) == (None, 0)


def test_each_device_of_a_glob_keeps_its_own_result(rig, start_exporter):
    rig.play()
    (rig.sysfs / "class/infiniband/mlx5_1/ports/1/state").write_text("1: DOWN\n")
    entry = {"name": "all", "device": "mlx5_*", "interval": "1s", "skip_when_busy": False}
    exporter = start_exporter({"probes": [entry]}, sysfs=rig.sysfs, env=rig.env)
    expected = {"mlx5_0": 1, "mlx5_1": 0}
    wait_for(lambda: exporter.scrape().sum_by("mlx_perftest_success", "device") == expected)
    exporter.stop()
    rig.program.write_text("#!/bin/sh\nexec /bin/sleep 600\n")

    assert exporter.start().scrape().sum_by("mlx_perftest_success", "device") == expected
