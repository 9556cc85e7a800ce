"""/dev/kmsg of a real kernel. The tests share it, so each counts a device name of its own."""

import os
import time
from pathlib import Path

import pytest

from mlx_exporter.logs.sources.claims import current_boot_id
from mlx_exporter.logs.sources.kmsg import parse_record
from mlx_exporter.logs.sources.positions import KmsgPosition
from tests.lab.link import restore_link
from tests.logs.sources.journal_files import Journal
from tests.support.state import edited, loaded
from tests.support.tools import run

ERRORS = "mlx_cqe_errors_total"
KERNEL = {"name": "kernel", "type": "kmsg"}


def message(device):
    return f"infiniband {device}: dump_cqe:273:(pid 0): WC error: 10, Message: remote access error"


def printk(text, priority=7):
    Path("/dev/kmsg").write_text(f"<{priority}>{text}\n")


def log_error(device):
    """Returns the record's time since boot."""
    descriptor = os.open("/dev/kmsg", os.O_RDONLY)
    os.lseek(descriptor, 0, os.SEEK_END)
    printk(message(device))
    while device.encode() not in (record := parse_record(os.read(descriptor, 8192))).line:
        pass
    os.close(descriptor)
    return record.microseconds


def test_errors_since_boot_keep_their_time_and_a_restart_resumes(start_exporter):
    log_error("early0")
    logged = time.time()
    time.sleep(3)
    exporter = start_exporter({"logs": [KERNEL]})
    scrape = exporter.wait_for_total(ERRORS, 1, device="early0")
    last = scrape.value("mlx_cqe_last_error_timestamp_seconds", device="early0")
    assert last == pytest.approx(logged, abs=2)

    exporter.kill()
    log_error("down0")
    assert (
        exporter.start().wait_for_total(ERRORS, 1, device="down0").total(ERRORS, device="early0")
        == 1
    )

    # After a reboot the sequence numbers start again.
    exporter.stop()
    with edited(exporter.state_dir) as state:
        state.positions["kernel", "kmsg"] = KmsgPosition("0" * 32, 10**9)
        state.kernel = {"0" * 32: state.kernel[current_boot_id()]}
    exporter.start().wait_for_total(ERRORS, 2, device="down0")


def test_one_message_is_never_counted_through_both_kmsg_and_the_journal(tmp_path, start_exporter):
    journal = Journal(tmp_path, current_boot_id())
    journal.write("the start")

    def log_to_both(device):
        since_boot = log_error(device)
        journal.write(message(device), _TRANSPORT="kernel", _SOURCE_MONOTONIC_TIMESTAMP=since_boot)

    # The journal stands in while /dev/kmsg cannot be read.
    exporter = start_exporter({"logs": [{**KERNEL, "path": "/absent"}, journal.source()]})
    log_to_both("both0")
    exporter.wait_for_total(ERRORS, 1, device="both0", source="services")

    exporter.config["logs"][0] = KERNEL
    exporter.restart()
    log_to_both("both1")
    journal.write(message("both2"), _TRANSPORT="stdout")

    exporter.wait_for_total(ERRORS, 1, device="both2")
    assert exporter.wait_for_total(ERRORS, 3).sum_by(ERRORS, "device", "source") == {
        ("both0", "services"): 1,
        ("both1", "kernel"): 1,
        ("both2", "services"): 1,
    }


def test_real_nvme_errors_while_down_and_then_overwritten_records(start_exporter):
    exporter = start_exporter({"logs": [KERNEL]})
    exporter.kill()
    try:
        printed = run(Path(__file__).with_name("nvme-failed-cqe.sh")).stdout.count("for CQE")
    finally:
        restore_link()
        Path("/sys/class/nvme/nvme0/delete_controller").write_text("1")

    assert printed > 0
    exporter.start().wait_for_total(ERRORS, printed, producer="nvme")

    exporter.stop()
    read = loaded(exporter.state_dir).positions["kernel", "kmsg"]
    for _ in range(400):
        printk("x" * 900)
    log_error("late0")
    with open("/dev/kmsg", "rb", buffering=0) as kmsg:
        lost = parse_record(kmsg.read(8192)).sequence - read.sequence - 1

    scrape = exporter.start().wait_for_total(ERRORS, 1, device="late0")
    assert scrape.value("mlx_log_dropped_total", reason="overwritten") == lost > 0
    assert scrape.total(ERRORS, producer="nvme") == printed
