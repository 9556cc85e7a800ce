"""The fourteen ways to lose a record, against the running exporter and real logrotate."""

import mmap
import os
import signal
import time
from contextlib import contextmanager

import pytest

from tests.logs.sources.logs import ERRORS, Writer, each_once, logrotate, record
from tests.support.exporter import Exporter, append, following


@pytest.fixture
def writer(request, folder):
    writer = Writer(folder / "app.log", append=getattr(request, "param", True))
    yield writer
    writer.close()


@pytest.fixture
def exporter(folder, writer, start_exporter):
    return start_exporter(following(folder / "*.log"))


def assert_each_counted_once(exporter, writer):
    """A last record, in a new file, makes sure that the folder has been looked at again."""
    append(writer.path.with_name("last.log"), record(writer.count))
    exporter.wait_for_total(ERRORS, 1, device=f"d{writer.count}")
    scrape = exporter.wait_for_total(ERRORS, writer.count + 1)
    assert scrape.sum_by(ERRORS, "device") == each_once(writer.count + 1)


@contextmanager
def between_two_looks(exporter):
    exporter.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        exporter.process.send_signal(signal.SIGCONT)


def trickle(writer, records=40):
    for _ in range(records):
        writer.write(1)
        time.sleep(0.005)


def test_plain_append(exporter, writer):
    trickle(writer, 200)

    assert_each_counted_once(exporter, writer)


def test_create_with_a_prompt_reopen(exporter, writer):
    for _ in range(5):
        trickle(writer)
        logrotate(writer.path, "create")
        writer.reopen()

    assert_each_counted_once(exporter, writer)


def test_create_with_a_late_reopen(exporter, writer):
    for _ in range(5):
        trickle(writer, 10)
        logrotate(writer.path, "create")
        trickle(writer, 60)
        writer.reopen()

    assert_each_counted_once(exporter, writer)


@pytest.mark.parametrize("pause", [0, 0.3], ids=["at once", "later"])
def test_delete_and_create_again(exporter, writer, pause):
    for _ in range(5):
        # A file that comes and goes between two looks cannot be read by anyone.
        writer.write(1)
        exporter.wait_for_total(ERRORS, writer.count)
        trickle(writer)
        writer.path.unlink()
        time.sleep(pause)
        writer.reopen()

    assert_each_counted_once(exporter, writer)


def test_runs_of_nul(exporter, writer):
    for _ in range(5):
        writer.write_raw(bytes(1 << 20))
        writer.write()

    assert_each_counted_once(exporter, writer)


def test_a_line_of_100_mb(exporter, writer):
    writer.write()
    for _ in range(100):
        writer.write_raw(b"x" * 1_000_000)
    writer.write()

    assert_each_counted_once(exporter, writer)
    assert exporter.scrape().value("mlx_log_dropped_total", reason="long_line") == 1
    writer.path.unlink()


@pytest.mark.parametrize("writer", [True, False], ids=["O_APPEND", "holes"], indirect=True)
def test_copytruncate(exporter, writer):
    for _ in range(5):
        trickle(writer)
        logrotate(writer.path, "copytruncate")

    assert_each_counted_once(exporter, writer)


def test_copytruncate_and_the_file_outgrows_the_old_offset(exporter, writer):
    writer.write()
    exporter.wait_for_total(ERRORS, 20)

    with between_two_looks(exporter):
        writer.write()
        logrotate(writer.path, "copytruncate")
        writer.write(100)

    assert_each_counted_once(exporter, writer)


def test_rotation_every_20_records(exporter, writer):
    def rotate(times):
        for _ in range(times):
            writer.write()
            logrotate(writer.path, "create")
            writer.reopen()

    rotate(30)
    with between_two_looks(exporter):
        rotate(10)

    assert_each_counted_once(exporter, writer)


def test_killed_and_down_for_400_records(exporter, writer):
    trickle(writer, 300)
    shown = exporter.scrape().total(ERRORS)

    exporter.kill()
    writer.write(400)
    exporter.start()

    assert exporter.scrape().total(ERRORS) >= shown
    assert_each_counted_once(exporter, writer)


def test_new_files_that_already_hold_errors(exporter, writer, folder):
    for number in range(20):
        writer.path = folder / "staged"
        writer.reopen()
        writer.write()
        writer.path.rename(folder / f"job{number}.log")

    assert_each_counted_once(exporter, writer)


def test_invalid_utf8(exporter, writer):
    writer.write(50)
    writer.write_raw(b"caf\xe9\n\xff\xfe ")
    writer.write(50)

    assert_each_counted_once(exporter, writer)


@pytest.mark.parametrize(
    "directives",
    [["create"], ["copytruncate"], ["create", "dateext", "dateformat -%Y%m%d%s"]],
    ids=" ".join,
)
def test_rotation_while_the_exporter_is_down(start_server, folder, writer, directives):
    # Not forked, so that the two processes share nothing but the saved state.
    exporter = start_server(Exporter, following(folder / "*.log"))
    writer.write()
    exporter.wait_for_total(ERRORS, 20)

    exporter.kill()
    for _ in range(1 if "dateext" in directives else 3):
        writer.write()
        logrotate(writer.path, *directives)
        writer.reopen()
    writer.write()
    exporter.start()

    assert_each_counted_once(exporter, writer)


def test_a_log_that_is_compressed_at_once_is_read_to_its_end(exporter, writer):
    with between_two_looks(exporter):
        writer.write()
        logrotate(writer.path, "create", "compress")
        writer.reopen()
        writer.write()

    assert_each_counted_once(exporter, writer)


def test_writes_that_inotify_cannot_see_are_found_by_polling(folder, start_exporter):
    """Like another host's on NFS, a write through a mapping raises no event."""
    log = folder / "app.log"
    log.touch()
    exporter = start_exporter(following(log, poll_interval="200ms"))
    append(log, record(0) + b" " * len(record(1)))
    exporter.wait_for_total(ERRORS, 1)

    with log.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        os.fsync(file.fileno())
        mapping[len(record(0)) :] = record(1)

    exporter.wait_for_total(ERRORS, 2)
