"""More files than there are descriptors or places for."""

import os
import shutil

import pytest

from mlx_exporter.logs.sources.files import admission
from mlx_exporter.logs.sources.files.content import MAX_OPEN_FILES
from tests.logs.sources.logs import each_once, record
from tests.support.exporter import append


def test_thousands_of_files_take_few_descriptors(follow, folder):
    before = len(os.listdir("/proc/self/fd"))
    rig = follow(folder / "*.log")
    for number in range(3000):
        append(folder / f"{number}.log", record(0))

    assert rig.counts() == {"d0": 3000}
    assert len(os.listdir("/proc/self/fd")) - before < MAX_OPEN_FILES + 20
    shutil.rmtree(folder)


def test_files_beyond_the_limit_are_counted_as_dropped_and_read_when_there_is_room(follow, folder):
    rig = follow({"paths": [folder / "*.log"], "max_files": 2})
    for number in range(3):
        append(folder / f"{number}.log", record(number))
        rig.look()
    assert rig.counts() == each_once(2)
    assert rig.dropped() == {"too_many_files": 1}
    assert rig.source.problems == {"too_many_files"}

    (folder / "0.log").unlink()
    rig.look()

    assert rig.counts() == each_once(3)


def test_history_that_could_not_be_taken_in_at_first_is_still_history(follow, folder):
    for number in range(3):
        append(folder / f"{number}.log", record(9))
    rig = follow({"paths": [folder / "*.log"], "max_files": 1})

    rig.logs = [folder / "*.log"]
    rig.restart()
    append(folder / "0.log", record(0))

    assert rig.counts() == each_once(1)


def make_idle(folder, count):
    for number in range(count):
        append(folder / f"old{number}.log", record(9))
        os.utime(folder / f"old{number}.log", (0, 1_700_000_000 + number))


@pytest.mark.parametrize("idle", [3, 10])
def test_idle_files_give_up_their_place_and_can_take_it_back(follow, folder, log, idle):
    make_idle(folder, idle)
    rig = follow({"paths": [folder / "*.log"], "max_files": 3})

    append(log, record(0))
    assert (rig.counts(), rig.source.files) == (each_once(1), 3)
    rig.restart()
    append(folder / "old0.log", record(1))

    assert (rig.counts(), rig.dropped(), rig.source.problems) == (each_once(2), {}, set())


def test_too_many_idle_files_show_and_still_keep_out_no_new_one(follow, folder, log, monkeypatch):
    monkeypatch.setattr(admission, "MAX_POLLED_FILES", 2)
    make_idle(folder, 5)
    rig = follow({"paths": [folder / "*.log"], "max_files": 3})

    append(log, record(0))
    rig.look()

    assert (rig.counts(), rig.dropped()) == (each_once(1), {"too_many_files": 1})
