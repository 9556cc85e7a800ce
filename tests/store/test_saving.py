"""What is saved when, with a disk that the test controls."""

import asyncio
import errno
import gc
import logging
import os
import random
import socket
import sqlite3
import threading
from pathlib import Path

import pytest

from mlx_exporter.config.logs import FileLog
from mlx_exporter.config.schema import Config
from mlx_exporter.daemon import wiring
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.tasks import Tasks
from mlx_exporter.store import store
from mlx_exporter.store.database import Database
from mlx_exporter.store.folder import Folder
from mlx_exporter.store.state import Changes
from tests.logs.parse.samples import dump, lines, nccl
from tests.logs.sources.logs import ERRORS, each_once, record
from tests.support.exporter import Exporter, append
from tests.support.state import edited, loaded
from tests.support.waiting import wait_for


@pytest.fixture
def disk(monkeypatch):
    """Clear it to hang the disk."""
    is_answering = threading.Event()
    is_answering.set()
    for name in "load", "save":
        call = getattr(Folder, name)
        monkeypatch.setattr(Folder, name, lambda *a, c=call: (is_answering.wait(), c(*a))[1])
    yield is_answering
    is_answering.set()


@pytest.fixture
def saves(monkeypatch):
    made, save = [], Folder.save
    monkeypatch.setattr(
        Folder, "save", lambda self, changes: made.append(changes) or save(self, changes)
    )
    return made


def test_a_count_shows_only_once_it_is_saved(follow, log, monkeypatch):
    rig = follow(log)
    shown, save = [], Folder.save
    monkeypatch.setattr(Folder, "save", lambda *args: shown.append(rig.totals()) or save(*args))
    append(log, record(0))

    assert rig.counts() == each_once(1)
    assert shown == [{}]


def test_a_hung_disk_holds_one_save_and_hides_no_count(follow, log, disk, monkeypatch):
    rig = follow(log)
    disk.clear()
    with monkeypatch.context() as impatient:
        impatient.setattr(store, "DISK_TIMEOUT_SECONDS", 0.01)
        for number in range(50):
            append(log, record(number))
            assert rig.counts() == each_once(number + 1)
        gc.collect()
        assert sum(isinstance(thing, Changes) for thing in gc.get_objects()) == 1
        assert not rig.store.can_save

    disk.set()
    wait_for(lambda: rig.checkpoint() or rig.store.can_save)
    log.unlink()
    rig.restart()
    assert rig.totals() == each_once(50)


def test_a_disk_that_hangs_at_the_start_costs_no_scrape(tmp_path, log, disk, monkeypatch):
    monkeypatch.setattr(wiring, "DISK_TIMEOUT_SECONDS", 0.01)
    config = Config(f"{tmp_path}/state", logs=(FileLog("jobs", (str(log),), "beginning"),))
    append(log, record(0))
    client = Exporter(tmp_path / "client")
    disk.clear()

    def check():
        scrape = client.scrape()
        assert (scrape.value("mlx_state_save_success"), scrape.value("mlx_devices")) == (0, 0)
        assert "mlx_cqe_errors_by_status_total" not in scrape.names
        disk.set()
        assert client.wait_for_total(ERRORS, 1).value("mlx_state_save_success") == 1

    async def main(listener):
        tasks = Tasks()
        exporter = wiring.Exporter(wiring.Settings(config), listener, tmp_path, tasks, Clock())
        await exporter.start()
        await asyncio.to_thread(check)
        await tasks.close()
        await exporter.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        client.address = f"127.0.0.1:{listener.getsockname()[1]}"
        asyncio.run(main(listener))


def test_an_error_writes_its_own_rows_among_thousands_of_busy_logs(follow, folder, saves):
    paths = [folder / f"{number}.log" for number in range(5000)]
    for path in paths:
        append(path, "started\n")
    rig = follow(folder / "*.log")
    for path in paths:
        append(path, "step done\n")
    append(paths[7], record(0))

    assert rig.counts() == each_once(1)

    written = saves[-1].written
    assert (list(written.positions), len(written.counts)) == ([("s0", str(paths[7]))], 1)
    rig.checkpoint(is_routine=True)
    assert 0 < len(saves[-1].written.positions) <= 500


def test_another_hosts_error_is_not_worth_a_save(follow, log):
    rig = follow({"paths": [log], "scope": "shared"})
    append(log, lines(nccl(host="node2")))
    rig.look()
    rig.checkpoint()

    rig.release()

    assert not rig.checkpointer.pipelines.is_urgent.is_set()


def test_pods_that_came_and_went_leave_nothing(follow, folder):
    rig = follow(folder / "*" / "*.log")
    empty = (rig.state_dir / "state.db").stat().st_size
    for number in range(5000):
        (folder / f"pod{number}").mkdir()
        append(folder / f"pod{number}" / "0.log", lines(nccl()))
    assert rig.counts() == {"unknown": 5000}

    for number in range(5000):
        (folder / f"pod{number}" / "0.log").unlink()
        (folder / f"pod{number}").rmdir()
    rig.look()
    rig.clock.step(700)
    rig.counts()

    assert (rig.state_dir / "state.db").stat().st_size < empty + 100_000
    assert rig.dropped() == {}


def test_no_flipped_bit_changes_what_is_read(follow, log, tmp_path, caplog):
    rig = follow(log)
    append(log, lines(nccl(12, 129), dump()[:2]))
    rig.counts()
    rig.stop()
    whole, data = loaded(rig.state_dir), (rig.state_dir / "state.db").read_bytes()
    in_use = [at for at, byte in enumerate(data) if byte]
    caplog.set_level(logging.ERROR)
    seeded, caught = random.Random(1), 0

    for at in [*range(100), *seeded.sample(in_use, 500)]:
        (folder := Folder(tmp_path / f"{at}-{caught}")).path.mkdir(exist_ok=True)
        folder.file.write_bytes(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        state, _ = folder.load(0)
        folder.close()
        assert state.counts == {} if folder.was_set_aside else state == whole, at
        caught += folder.was_set_aside

    assert caught > 400
    rig.start()


@pytest.fixture
def stopped(follow, log, monkeypatch):
    """A rig that has saved one error and stopped, with a second error waiting in its log."""
    monkeypatch.setattr(store, "_LOAD_AGAIN_SECONDS", 0)
    rig = follow(log)
    append(log, record(0))
    rig.counts()
    rig.stop()
    append(log, record(1))
    return rig


def test_a_database_that_another_program_has_locked_is_waited_for(stopped, monkeypatch, caplog):
    other = sqlite3.connect(stopped.state_dir / "state.db", check_same_thread=False)
    other.execute("BEGIN EXCLUSIVE")
    load = Folder.load

    def load_then_unlock(*args):
        try:
            return load(*args)
        finally:
            other.close()

    monkeypatch.setattr(Folder, "load", load_then_unlock)
    stopped.start()

    assert (stopped.counts(), stopped.store.folder.was_set_aside) == (each_once(2), False)
    assert "database is locked" in caplog.text


def sqlite_error(code):
    error = sqlite3.DatabaseError(code)
    error.sqlite_errorcode = getattr(sqlite3, f"SQLITE_{code}")
    return error


def os_error(name):
    return OSError(getattr(errno, name), name)


def fail(monkeypatch, owner, name, error, times, when=lambda first: True):
    """Make a function raise for its next calls. The list that is returned empties as it does."""
    real, errors = getattr(owner, name), [error] * times

    def failing(first, *args, **options):
        if errors and when(first):
            raise errors.pop()
        return real(first, *args, **options)

    monkeypatch.setattr(owner, name, failing)
    return errors


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        *(
            (Database, "_read", sqlite_error(code))
            for code in ("LOCKED", "IOERR_READ", "FULL", "PROTOCOL", "PERM", "READONLY_ROLLBACK")
        ),
        (Database, "_read", MemoryError()),
        (sqlite3, "connect", sqlite_error("CANTOPEN")),
        (Folder, "_take_lock", os_error("EMFILE")),
        (Folder, "_take_lock", os_error("ENOLCK")),
    ],
    ids=lambda value: repr(value) if isinstance(value, Exception) else "",
)
def test_a_passing_error_costs_no_state(stopped, monkeypatch, caplog, owner, name, error):
    left = fail(monkeypatch, owner, name, error, times=5)

    stopped.start()

    assert (stopped.counts(), stopped.store.folder.was_set_aside) == (each_once(2), False)
    assert (left, caplog.text.count("cannot read the state")) == ([], 1)


def test_a_folder_that_does_not_answer_is_not_taken_for_an_empty_one(stopped, monkeypatch):
    def is_state(path):
        return str(path).endswith("state.db")

    for name in "stat", "lstat":
        fail(monkeypatch, os, name, os_error("ESTALE"), times=4, when=is_state)

    stopped.start()

    assert stopped.counts() == each_once(2)


@pytest.mark.parametrize("failed_reads", [0, 3])
def test_a_failed_read_that_sqlite_takes_for_damage_is_none(stopped, monkeypatch, failed_reads):
    fail(monkeypatch, Database, "_read", sqlite_error("CORRUPT"), times=failed_reads + 1)
    fail(monkeypatch, Path, "read_bytes", os_error("EIO"), times=failed_reads)

    stopped.start()

    assert (stopped.counts(), stopped.store.folder.was_set_aside) == (each_once(2), False)


def test_a_state_that_cannot_be_written_is_still_read(follow, log):
    rig = follow(log)
    append(log, record(0))
    rig.counts()
    rig.stop()
    with pytest.MonkeyPatch.context() as read_only:
        read_only.setattr(
            "sqlite3.connect",
            lambda name, connect=sqlite3.connect, **options: connect(
                name.replace("mode=rw", "mode=ro"), **options
            ),
        )
        rig.start()
        append(log, record(1))

        assert (rig.counts(), rig.store.can_save) == (each_once(2), False)
        assert not rig.store.folder.was_set_aside


def test_a_scanners_state_from_another_release_costs_no_count(follow, log):
    rig = follow(log)
    append(log, record(0))
    rig.counts()
    rig.stop()
    with edited(rig.state_dir) as state:
        state.memories["s0", str(log)] = b"\x63\0who knows"

    rig.start()
    append(log, record(1))

    assert (rig.counts(), rig.dropped()) == (each_once(2), {"forgotten": 1})


@pytest.mark.parametrize(("days", "count"), [(29, 1), (31, 2)])
def test_a_source_that_is_taken_out_keeps_its_place_as_long_as_its_counts(follow, log, days, count):
    source = {"paths": [log], "start_at": "beginning"}
    append(log, record(0))
    rig = follow(source)
    rig.counts()

    rig.logs = []
    rig.clock.step(days * 86400)
    rig.restart()
    rig.logs = [source]
    rig.restart()

    assert rig.counts() == {"d0": 1}
    assert sum(series.count for series in rig.checkpointer.published.counts.values()) == count
