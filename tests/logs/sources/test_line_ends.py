"""Followed files in which carriage returns end lines, or redraw a progress bar."""

import pytest

from mlx_exporter.logs.parse.limits import MAX_LINE_BYTES
from tests.logs.parse.samples import dump, lines, nccl, nvme, perftest
from tests.logs.sources.logs import each_once, record
from tests.support.exporter import append

BAR = b"\r 42%|####      | 21/500 [00:10<03:50,  2.08it/s]"


def with_returns(text):
    return (text if isinstance(text, bytes) else text.encode()).replace(b"\n", b"\r")


@pytest.mark.parametrize("records", [1, 3, 5000])
def test_carriage_returns_end_lines(follow, log, records):
    rig = follow(log)
    append(log, with_returns(b"".join(record(number % 3) for number in range(records))))

    assert sum(rig.counts().values()) == records
    assert rig.dropped() == {}


def test_each_line_counts_once_wherever_the_writer_and_the_exporter_stop(follow, log):
    text = lines(dump(), nccl(hca="mlx5_1"), nvme(), "last message repeated 2 times")
    rig, data = follow(log), with_returns(text)
    for start in range(0, len(data), 97):
        append(log, data[start : start + 97])
        rig.look()
        rig.checkpoint()
        rig.restart()

    assert rig.counts("producer") == {"nccl": 1, "nvme": 3}


def test_a_line_feed_may_come_after_its_carriage_return_was_read(follow, log):
    rig = follow(log)
    append(log, with_returns(record(0)))
    assert rig.counts() == each_once(1)

    append(log, b"\n" + record(1))
    assert rig.counts() == each_once(2)


@pytest.mark.parametrize("drawings", [1, MAX_LINE_BYTES // 10])
def test_an_error_counts_once_a_progress_bar_is_drawn_over_it(follow, log, drawings):
    rig = follow(log)
    append(log, BAR * drawings + record(0)[:35])
    assert rig.counts() == {}

    append(log, record(0)[35:-1] + BAR)
    assert rig.counts() == each_once(1)

    append(log, BAR + record(1))
    assert rig.counts() == each_once(2)


@pytest.mark.parametrize("end", [b"\n", BAR])
@pytest.mark.parametrize("label", ["", "resnet50: "])
def test_a_progress_bar_keeps_its_prefix_while_it_is_drawn(follow, log, label, end):
    rig = follow({"paths": [log], "scope": "central"})
    for text in b"gpu07: ", BAR, BAR, f"\r{label}{perftest()}", end:
        append(log, text)
        rig.look()

    assert rig.counts("origin_host") == {"gpu07": 1}


def test_a_line_after_another_hosts_progress_bar_keeps_its_own_host(follow, log):
    rig = follow({"paths": [log], "scope": "central"})
    append(log, b"gpu07: " + BAR + f"\rgpu08: {perftest()}\r".encode())

    assert rig.counts("origin_host") == {"gpu08": 1}
