"""When the errors of a followed file happened."""

import os
from datetime import UTC, datetime

import pytest

from tests.logs.parse.samples import lines, nccl
from tests.support.exporter import append


@pytest.mark.parametrize("hours", [0, 9, -8])
def test_a_backlog_that_takes_many_reads_is_old_and_the_next_error_is_new(follow, log, hours):
    rig = follow(log)
    now = int(rig.clock.time())

    def write(ages):
        times = (datetime.fromtimestamp(now - age + hours * 3600, UTC) for age in ages)
        append(log, lines([f"[{time:%F %T}] {nccl()}\n{'.' * 500}" for time in times]))
        os.utime(log, (now, now))
        rig.counts()
        (series,) = rig.published().values()
        return series.count, now - series.last

    count, age = write(range(12 * 3600, 599, -10))
    assert (count, age >= 600) == (4261, True)
    assert write([0]) == (4262, 0)
