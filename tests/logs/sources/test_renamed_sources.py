"""A file source gets another name, and each error counts once."""

import pytest

from tests.logs.parse.samples import echo, lines, nccl
from tests.logs.sources.logs import each_once, logrotate, record
from tests.support.exporter import append


@pytest.fixture
def rig(follow, folder):
    return follow({"name": "a", "paths": [folder / "*.log"]})


@pytest.fixture(params=["reload", "restart"])
def change(request, rig, folder):
    """Leaves sources of these names, which all follow `*.log`."""

    def change(*names, **keys):
        rig.clock.step(1)
        rig.logs = [{"name": name, "paths": [folder / "*.log"], **keys} for name in names]
        if request.param == "restart":
            rig.stop()
            rig.start()
        else:
            rig.reload()
        rig.look()

    return change


def test_what_is_written_during_the_change_is_counted(rig, change, folder, log):
    append(log, record(0))
    rig.counts()
    append(log, record(1))
    logrotate(log, "create", "compress")
    append(log, record(2))
    append(folder / "new.log", record(3))

    change("b")
    rig.counts()
    rig.restart()

    assert (rig.counts(), rig.dropped()) == (each_once(4), {})
    assert rig.counts("source") == {"a": 1, "b": 3}


def test_an_error_that_is_printed_again_after_the_change_is_one_error(rig, change, log):
    append(log, lines(nccl()))
    rig.counts()
    change("b")
    append(log, lines(echo()))
    assert rig.counts("source") == {"a": 1}


@pytest.mark.parametrize("overlap", [False, True])
def test_a_source_that_gets_its_name_back_reads_nothing_again(rig, change, folder, overlap):
    for number, name in enumerate("aba"):
        if overlap and name == "b":
            change("a", "b")
        change(name)
        append(folder / "job.log", record(number))
        append(folder / f"{number}.log", record(number))
        rig.counts()
    rig.restart()

    assert (rig.counts("source"), rig.dropped()) == ({"a": 4, "b": 2}, {})


def test_a_source_that_comes_in_a_later_change_is_new(rig, change, log):
    change("other", paths=[log.with_suffix(".txt")])
    append(log, record(0))
    change("b")
    append(log, record(1))
    assert rig.counts() == {"d1": 1}


def test_a_source_with_other_globs_is_new_and_the_removed_one_can_come_back(rig, change, log):
    append(log, record(0))
    change("other", paths=[log.with_suffix(".txt")])
    change("a")
    assert rig.counts() == each_once(1)


def test_a_source_that_is_told_to_start_at_the_beginning_is_new(rig, change, log):
    append(log, record(0))
    rig.counts()
    change("b", start_at="beginning")
    assert rig.counts("source") == {"a": 1, "b": 1}


def test_one_source_becomes_two(rig, change, log):
    append(log, record(0))
    rig.counts()
    append(log, record(1))
    change("b", "c")
    assert rig.counts("source") == {"a": 1, "b": 1}
