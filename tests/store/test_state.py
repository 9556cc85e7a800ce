"""The state file of the running exporter, on good disks and bad."""

import os
import resource
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.logs.sources.logs import ERRORS, each_once, record
from tests.support.exporter import MLX_EXPORTER, Exporter, append, following
from tests.support.tools import run

LAST = "mlx_cqe_last_error_timestamp_seconds"


@pytest.fixture
def exporter(log, start_server):
    """It has counted one error."""
    # Not forked, so that one process shares nothing with the next but the saved state.
    exporter = start_server(Exporter, following(log))
    append(log, record(0))
    exporter.wait_for_total(ERRORS, 1)
    return exporter


def test_what_a_scrape_showed_is_there_at_once_after_a_kill(exporter):
    before = exporter.scrape()

    exporter.kill()
    after = exporter.start().scrape()

    for name in ERRORS, LAST, "mlx_cqe_errors_by_status_total":
        assert after.samples(name) == before.samples(name)


def test_an_error_that_was_still_waiting_at_shutdown_is_counted_after_it(exporter, log):
    append(log, record(1))
    exporter.wait_for_total("mlx_log_read_bytes_total", log.stat().st_size)

    assert exporter.stop() == 0
    log.unlink()

    assert exporter.start().wait_for_total(ERRORS, 2).sum_by(ERRORS, "device") == each_once(2)


def test_the_state_is_private(exporter):
    assert {path.stat().st_mode & 0o077 for path in exporter.state_dir.iterdir()} == {0}


def sql(statement):
    def spoil(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute(statement)

    return spoil


def rewritten(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        pytest.param(rewritten(lambda data: data[:-5000]), "is damaged", id="cut"),
        pytest.param(rewritten(lambda data: b""), "is damaged", id="empty"),
        pytest.param(rewritten(lambda data: b"\xff" * 9000), "is damaged", id="junk"),
        pytest.param(rewritten(lambda d: d.replace(b'nt":1', b'nt":3')), "checksum", id="count"),
        pytest.param(sql("DELETE FROM entries WHERE section = 'positions'"), "checksum", id="row"),
        pytest.param(sql("PRAGMA user_version = 3"), "has format 3", id="newer"),
    ],
)
def test_a_state_that_cannot_be_used_is_set_aside_whole(exporter, log, spoil, why):
    exporter.stop()
    spoil(state := exporter.state_dir / "state.db")
    spoiled = state.read_bytes()

    exporter.start()
    append(log, record(1))

    scrape = exporter.wait_for_total(ERRORS, 1, device="d1")
    assert (scrape.total(ERRORS), scrape.value("mlx_state_set_aside")) == (1, 1)
    assert [path.read_bytes() for path in exporter.state_dir.glob("*.set-aside-*")] == [spoiled]
    assert why in exporter.log


def test_a_full_disk_leaves_it_counting_and_it_catches_up(exporter, log):
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    # Room for the log line that says so, and not for these counts.
    resource.prlimit(exporter.process.pid, resource.RLIMIT_FSIZE, (4000, unlimited[1]))

    append(log, b"".join(map(record, range(1, 100))))

    assert exporter.wait_for_total(ERRORS, 100).value("mlx_state_save_success") == 0
    assert exporter.log.count("cannot save") == 1

    resource.prlimit(exporter.process.pid, resource.RLIMIT_FSIZE, unlimited)
    append(log, record(100))
    exporter.wait_for_total(ERRORS, 101)
    exporter.wait_for_total("mlx_state_save_success", 1)
    exporter.kill()
    assert exporter.start().scrape().sum_by(ERRORS, "device") == each_once(101)


def test_a_state_directory_that_is_deleted_comes_back_whole(exporter, log):
    shutil.rmtree(exporter.state_dir)
    append(log, record(1))
    exporter.wait_for_total(ERRORS, 2)

    assert exporter.restart().scrape().sum_by(ERRORS, "device") == each_once(2)


def test_a_state_directory_that_cannot_be_made_leaves_it_counting(log, start_exporter):
    exporter = start_exporter({**following(log), "state_dir": f"{os.devnull}/state"})

    append(log, record(0))

    assert exporter.wait_for_total(ERRORS, 1).value("mlx_state_save_success") == 0


def test_a_second_exporter_on_the_same_state_refuses_to_start(exporter):
    flags = "--config.file", exporter.directory / "config.yml", "--web.listen-address=127.0.0.1:0"

    assert "another mlx-exporter is using" in run(MLX_EXPORTER, *flags, status=2).stderr
