"""The systemd unit's user, capabilities and limits suffice. Its sandbox is not applied here."""

from pathlib import Path

from tests.lab.link import MESSAGE_BYTES
from tests.lab.service import USER, Service
from tests.support.exporter import append, following
from tests.support.waiting import wait_for

ERRORS = "mlx_cqe_errors_total"
CAP_DAC_READ_SEARCH, CAP_SYSLOG = 1 << 2, 1 << 34


def error(device):
    return (
        f"infiniband {device}: dump_cqe:273:(pid 0): WC error: 10, Message: remote access error\n"
    )


def test_logs_are_read_and_a_probe_runs_without_root(tmp_path, start_server):
    assert Path("/proc/sys/kernel/dmesg_restrict").read_text() == "1\n"
    private = tmp_path / "job" / "out.log"
    private.parent.mkdir(mode=0o700)
    private.touch(mode=0o600)
    logs = [{"name": "kernel", "type": "kmsg"}, *following(tmp_path / "*" / "*.log")["logs"]]
    probe = {"name": "rail0", "device": "rxe0", "peer_device": "rxe1", "size": MESSAGE_BYTES}
    probe |= {"interval": "3s", "duration": "2s", "skip_when_busy": False}

    service = start_server(Service, {"logs": logs, "probes": [probe]}, sysfs="/sys")
    Path("/dev/kmsg").write_text(error("unit0"))
    append(private, error("unit1"))

    lines = Path(f"/proc/{service.process.pid}/status").read_text().splitlines()
    status = {key: value.split() for key, _, value in (line.partition(":") for line in lines)}
    assert status["Uid"] == [str(USER)] * 4
    assert int(status["CapEff"][0], 16) == CAP_DAC_READ_SEARCH | CAP_SYSLOG
    assert status["CapBnd"] == status["CapEff"]
    service.wait_for_total(ERRORS, 1, device="unit0", source="kernel")
    service.wait_for_total(ERRORS, 1, device="unit1", source="jobs")
    wait_for(lambda: service.scrape().value("mlx_perftest_last_run_timestamp_seconds"), "a run")
    scrape = service.scrape()
    assert scrape.value("mlx_perftest_success", probe="rail0") == 1
    assert scrape.value("mlx_state_save_success") == 1
    assert scrape.total("mlx_log_source_problem") == 0
    assert service.stop() == 0
