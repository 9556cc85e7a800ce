"""Logs that were saved with `journalctl -o export`."""

import struct
import subprocess
from datetime import UTC, datetime

from msgspec.structs import replace

from mlx_exporter import scan, scan_all
from mlx_exporter.logs.parse.limits import MAX_EXPORT_ENTRY_BYTES
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.postmortem.gather import JobLogs
from tests.logs.parse.samples import dump, errors, faults, kernel_dump, lines, nccl, nvme
from tests.logs.sources.journal_files import Journal
from tests.support.tools import tool

TIME = datetime(2026, 1, 5, 10, 0, 0, 123456, UTC)


def entry(*fields):
    head = f"__CURSOR=s={'5' * 32};i=1;b={'b' * 32}", "__REALTIME_TIMESTAMP=1767607200123456"
    return lines(head, fields, "").encode("latin-1")


def binary(name, value):
    return f"{name}\n{struct.pack('<Q', len(value)).decode('latin-1')}{value}"


def test_a_real_export_gives_the_same_faults_as_json(tmp_path):
    journal = Journal(tmp_path)
    journal.write(nvme(), *kernel_dump(), _HOSTNAME="gpu07", age=86400)
    journal.write(*kernel_dump(), _HOSTNAME="gpu08", age=86400)
    journal.write(lines(dump()), "\x1b[31m" + nccl(12, 129), _HOSTNAME="gpu09", _PID=77)

    def saved_as(output):
        command = [tool("journalctl"), "--directory", tmp_path, "--output", output]
        log = subprocess.run(command, check=True, capture_output=True).stdout
        return [replace(f, writer=f.origin, offset=0, line=0) for f in faults(log)]

    exported = saved_as("export")

    assert [fault.origin.name for fault in exported] == ["gpu07", "gpu08", "gpu09", "gpu09"]
    assert exported == saved_as("json")


def test_a_message_has_the_host_and_time_of_its_own_entry_wherever_the_chunks_end():
    message = f"MESSAGE={nvme()}"
    log = entry("_HOSTNAME=n1", message) + entry(message, "_HOSTNAME=n2") + entry(message)

    for chunks in [log], (log[at : at + 1] for at in range(len(log))):
        found = [(fault.host, fault.time) for fault in scan_all(chunks)]
        assert found == [("n1", TIME), ("n2", TIME), (None, TIME)]


def test_a_fault_points_at_its_place_in_the_export():
    # A size of 10 is a line feed.
    log = entry(binary("MESSAGE", "ten\nbytes."), "_HOSTNAME=n1") + entry(f"MESSAGE={nvme()}")
    log += entry(binary("MESSAGE", nccl(12, 129) + "\n"))
    offsets = [log.rindex(b"\n", 0, log.index(text)) + 1 for text in (b"nvme", b"node1:41")]

    assert [(error.offset, error.line) for error in errors(log)] == [
        (offset, log.count(b"\n", 0, offset) + 1) for offset in offsets
    ]


def test_a_message_that_another_field_repeats_counts_once():
    log = entry(binary("SYSLOG_RAW", f"<3>app: {nvme()}\n"), f"MESSAGE={nvme()}", "_HOSTNAME=n1")

    assert [error.host for error in errors(log)] == ["n1"]


def test_text_after_an_export_and_a_last_entry_that_was_cut_are_read():
    whole = entry("_HOSTNAME=n1", f"MESSAGE={nvme()}")

    assert [error.host for error in errors(whole + f"n2: {nvme()}\n".encode())] == ["n1", "n2"]
    assert [error.host for error in errors(whole + whole.rstrip())] == ["n1", "n1"]


def test_an_overlong_entry_is_not_held_until_it_ends():
    rows = ("x" * 99 + "\n") * (3 * MAX_EXPORT_ENTRY_BYTES // 100)
    log = entry("_HOSTNAME=n1", binary("MESSAGE", f"{nvme()}\n{rows}{nvme()}"))
    log += entry("_HOSTNAME=n2", f"MESSAGE={nvme()}")

    found = scan(log[at : at + 65536] for at in range(0, len(log), 65536))

    assert [error.host for error in found] == ["n1", None, "n2"]


def test_a_postmortem_gets_the_host_and_time():
    logs = JobLogs()
    message = "MESSAGE=mlx5_core 0000:3b:00.0 ens1np0: Link down"

    logs.read("saved.export", [entry(message, "_HOSTNAME=gpu07")], WriteTime())

    assert [(e.code, e.wrapper, e.time) for e in logs.evidence] == [("link_down", "gpu07", TIME)]
