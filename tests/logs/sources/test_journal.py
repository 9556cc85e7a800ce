import time

import psutil
import pytest

from mlx_exporter.logs.sources.claims import KernelMark
from mlx_exporter.logs.sources.journal import MAX_ENTRY_BYTES
from tests.logs.parse.samples import dump, kernel_dump, lines, nccl, nvme
from tests.logs.sources.journal_files import Journal
from tests.logs.sources.logs import ERRORS, each_once, record
from tests.probes.rig import is_alive
from tests.support.state import edited
from tests.support.waiting import wait_for


@pytest.fixture
def journal(folder):
    journal = Journal(folder)
    journal.write(record(999), age=7200)
    return journal


def devices(exporter, total):
    return exporter.wait_for_total(ERRORS, total).sum_by(ERRORS, "device")


def test_it_starts_at_the_end_and_resumes_by_cursor(journal, start_exporter):
    exporter = start_exporter({"logs": [journal.source()]})
    journal.write(record(0))
    assert devices(exporter, 1) == each_once(1)

    exporter.kill()
    journal.write(*map(record, range(1, 30)))
    exporter.start()

    assert devices(exporter, 30) == each_once(30)
    assert exporter.scrape().total("mlx_log_dropped_total") == 0


def test_a_backlog_takes_the_entrys_time(journal, start_exporter):
    exporter = start_exporter({"logs": [journal.source(start_at="beginning")]})

    last = exporter.wait_for_total(ERRORS, 1).value("mlx_cqe_last_error_timestamp_seconds")

    assert last == pytest.approx(time.time() - 7200, abs=120)


def test_journalctl_is_restarted_and_never_outlives_the_exporter(journal, start_exporter):
    exporter = start_exporter({"logs": [journal.source()]})
    children = psutil.Process(exporter.process.pid).children
    children()[0].kill()
    journal.write(record(0))

    assert devices(exporter, 1) == each_once(1)
    exporter.wait_for_total("mlx_log_source_up", 1)

    (child,) = children()
    exporter.kill()
    wait_for(lambda: not is_alive(child.pid))


def test_entries_of_every_shape(journal, start_exporter):
    exporter = start_exporter({"logs": [journal.source(scope="central")]})

    journal.write(*dump(), nccl(), _HOSTNAME="rows", _PID=7)
    journal.write(lines(dump()), _HOSTNAME="one-entry")
    journal.write(b"\x1b[31m\xff" + record(0), _HOSTNAME="binary")
    journal.write(b"x" * 2 * MAX_ENTRY_BYTES, b"x" * 9000 + b" " + record(0), _HOSTNAME="long")
    journal.write(nvme(), _HOSTNAME="kernel-only", _TRANSPORT="kernel")

    scrape = exporter.wait_for_total(ERRORS, 5)
    hosts = "rows", "one-entry", "binary", "long", "kernel-only"
    assert scrape.sum_by(ERRORS, "origin_host") == dict.fromkeys(hosts, 1)
    assert scrape.value("mlx_log_dropped_total", reason="long_line") == 1


def test_matches_select_entries(journal, start_exporter):
    exporter = start_exporter({"logs": [journal.source(matches=["_SYSTEMD_UNIT=a.service"])]})

    journal.write(record(5), _SYSTEMD_UNIT="b.service")
    journal.write(record(0), _SYSTEMD_UNIT="a.service")

    assert devices(exporter, 1) == each_once(1)


def test_a_vacuumed_cursor_loses_no_entry_that_is_left(journal, start_exporter):
    exporter = start_exporter({"logs": [journal.source()]})
    exporter.stop()
    (journal.folder / "test.journal").unlink()
    journal.write(record(0), record(1))

    assert devices(exporter.start(), 2) == each_once(2)
    assert exporter.scrape().value("mlx_log_dropped_total", reason="overwritten") == 1


def test_without_journalctl_the_source_is_down_and_says_so_once(journal, start_exporter):
    exporter = start_exporter({"logs": [journal.source()]}, env={"PATH": str(journal.folder)})

    assert exporter.scrape().value("mlx_log_source_up") == 0
    assert exporter.log.count("journalctl is not running") == 1


def test_a_folder_that_several_hosts_write_to(journal, start_exporter):
    exporter = start_exporter({"logs": [journal.source(scope="central")]})

    for number in range(3):
        host = Journal(journal.folder, f"{number + 1:032x}", name=f"remote-n{number}")
        host.write(record(0), _HOSTNAME=f"n{number}", _MACHINE_ID=host.boot_id)

    scrape = exporter.wait_for_total(ERRORS, 3)
    assert scrape.sum_by(ERRORS, "origin_host") == {"n0": 1, "n1": 1, "n2": 1}


def test_what_the_last_boot_left_unread(journal, start_exporter):
    exporter = start_exporter({"logs": [journal.source()]})
    exporter.stop()
    with edited(exporter.state_dir) as state:
        state.kernel[journal.boot_id] = KernelMark(1000, "kernel")
    for number, since_boot in (9, 1000), (0, 1001):
        journal.write(record(number), _TRANSPORT="kernel", _SOURCE_MONOTONIC_TIMESTAMP=since_boot)
    journal.write(record(1), record(2))
    Journal(journal.folder, "cd" * 16, name="next-boot").write(record(3), record(4))

    assert devices(exporter.start(), 5) == each_once(5)
    assert exporter.scrape().total("mlx_log_dropped_total") == 0


def test_a_dump_and_an_error_weeks_later_are_two(journal, start_exporter):
    (journal.folder / "test.journal").unlink()
    journal.write(*kernel_dump(), age=20 * 86400)
    journal.write(nvme())

    exporter = start_exporter({"logs": [journal.source(start_at="beginning")]})

    assert devices(exporter, 2) == {"mlx5_0": 1, "unknown": 1}
