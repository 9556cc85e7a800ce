"""The counts by label, and the wait before an error is counted."""

import os

from mlx_exporter.counting.pipelines import WAIT_SECONDS
from mlx_exporter.store.state import EventLabels, ExpiredLabels
from tests.logs.parse.samples import dump, lines, nccl, nvme
from tests.logs.sources.logs import each_once, record
from tests.support.clock import StillClock
from tests.support.exporter import append

DAY = 86400


def test_an_error_waits_for_the_line_that_names_its_device_and_no_longer(follow, log):
    rig = follow(log, clock=StillClock())

    def counts_after(seconds):
        rig.look()
        rig.clock.step(seconds)
        rig.release(rig.clock.monotonic())
        rig.checkpoint()
        return rig.totals()

    append(log, lines(dump()))
    assert counts_after(WAIT_SECONDS * 0.6) == {}
    append(log, lines(nccl(hca="mlx5_3"), nvme()))
    assert counts_after(WAIT_SECONDS * 0.6) == {"mlx5_3": 1}
    assert counts_after(WAIT_SECONDS * 0.6) == {"mlx5_3": 1, "unknown": 1}


def test_an_old_error_is_dated_by_its_line_and_sets_no_time_back(follow, log):
    rig = follow(log)
    old = b"2023-11-14T22:13:20Z stderr F "
    append(log, old + record(0) + record(1) + old + record(1))
    os.utime(log, (0, 1_750_000_000))

    rig.counts()

    last = {labels.device: series.last for labels, series in rig.published().items()}
    assert last == {"d0": 1_700_000_000, "d1": 1_750_000_000}


def test_a_silent_series_expires_into_its_status_and_can_start_again(follow, log):
    rig = follow(log, max_error_series=2)
    append(log, record(0) * 2)
    rig.counts()

    rig.clock.step(29 * DAY)
    assert rig.counts() == {"d0": 2}
    rig.clock.step(2 * DAY)
    assert rig.counts() == {}
    append(log, record(0) + record(1))
    assert rig.counts() == each_once(2)

    rig.restart()
    assert rig.totals("status", ExpiredLabels) == {"retry_exc_err": 2}


def test_events_are_capped_too(follow, log):
    rig = follow(log, max_error_series=8)
    append(log, lines([f"Async event on d{number}: port error" for number in range(100)]))

    rig.counts()

    assert rig.totals(kind=EventLabels) == each_once(6) | {"other": 94}


def test_a_central_source_can_use_every_series(follow, log):
    rig = follow({"paths": [log], "scope": "central"}, max_error_series=20_000)
    for host in range(5000):
        append(log, b"".join(b"n%d: %b" % (host, record(device)) for device in range(4)))

    assert rig.counts() == {f"d{device}": 5000 for device in range(4)}
