"""Set-up failures in a log that is followed."""

import json

from mlx_exporter.counting.pipelines import PROVISIONAL_SECONDS, WAIT_SECONDS
from mlx_exporter.store.state import OverflowLabels, SetupLabels
from tests.logs.parse.samples import case, lines, says
from tests.support.exporter import append, following

NO_DEVICE = lines(says("INFO NET/IB : No device found."))


def after(rig, seconds):
    rig.look()
    rig.release(rig.clock.monotonic() + seconds)
    rig.checkpoint()
    return rig.totals("failure", SetupLabels)


def test_nccl_has_some_seconds_to_find_another_device(follow, folder):
    rig = follow(folder / "*.log")
    for name in "finds", "silent", "sockets":
        append(folder / f"{name}.log", NO_DEVICE)
    assert after(rig, WAIT_SECONDS + 1) == {}

    append(folder / "finds.log", lines(says("INFO NET/IB : Using [0]mlx5_1:1/IB")))
    append(folder / "sockets.log", lines(says("INFO comm 0x1 rank 0 nRanks 16 nNodes 2")))

    assert after(rig, WAIT_SECONDS) == {"no_device": 1}
    assert after(rig, WAIT_SECONDS + PROVISIONAL_SECONDS) == {"no_device": 2}


def test_a_job_of_one_node_that_is_slow_to_start_has_not_failed(follow, folder):
    rig = follow(folder / "*.log")
    append(folder / "job.log", NO_DEVICE + lines(says("INFO Using network Socket")))
    assert after(rig, 20) == {}

    append(folder / "job.log", lines(says("INFO comm 0x1 rank 0 nRanks 8 nNodes 1 localRanks 8")))

    assert after(rig, 600) == {}


def test_a_provisional_failure_outlasts_a_restart(follow, folder):
    rig = follow(folder / "*.log")
    append(folder / "job.log", NO_DEVICE)
    rig.look()

    rig.stop()
    rig.start()

    assert [after(rig, WAIT_SECONDS), after(rig, 60)] == [{}, {"no_device": 1}]


def test_invented_devices_are_capped_and_keep_their_failure(follow, folder):
    rig = follow(folder / "*.log", max_error_series=100)

    append(folder / "job.log", lines([f"IB device d{n} not found" for n in range(5000)]))

    assert after(rig, 60) == {"no_device": 5000}
    assert len(rig.published(SetupLabels)) < 100
    assert rig.published(OverflowLabels)


def test_the_metrics_the_api_and_the_page_show_it_through_a_restart(folder, start_exporter):
    exporter = start_exporter(following(folder / "*.log"))
    append(folder / "job.log", case("modifyqp-01"))
    exporter.wait_for_total("mlx_setup_failures_total", 1)

    exporter.kill()
    exporter.start()

    labels = "failure", "errno", "device", "producer", "owner", "source"
    assert exporter.scrape().sum_by("mlx_setup_failures_total", *labels) == {
        ("modify_qp_failed", "ENODATA", "roceP2p1s0f0", "nccl", "host", "jobs"): 1
    }
    (fault,) = json.loads(exporter.get("/api/v1/faults").text)["faults"]
    assert (fault["kind"], fault["errno"], fault["local_gid"]) == ("setup", "ENODATA", "::")
    assert json.loads(exporter.get("/api/v1/errors").text) == {"errors": []}
    assert "NCCL_IB_GID_INDEX" in exporter.get("/").text
