import pytest

from mlx_exporter.config.logs import FileLog, KmsgLog, log_warnings


@pytest.mark.parametrize(
    ("pattern", "has_warning"),
    [
        ("/var/log/kern.log", True),
        ("/var/log/*.log", True),
        ("/host/var/log/**/*.log", True),
        ("/logs/messages*", True),
        ("/var/log/daos/*.log", False),
        ("/var/log/slurmd.log", False),
    ],
)
def test_a_second_copy_of_the_kernel_log(pattern, has_warning):
    assert (
        bool(list(log_warnings([KmsgLog("kernel"), FileLog("files", (pattern,))]))) == has_warning
    )


def test_the_only_copy_and_other_hosts_logs_are_fine():
    assert not list(log_warnings([FileLog("files", ("/var/log/syslog",))]))
    assert not list(
        log_warnings([KmsgLog("k"), FileLog("f", ("/hosts/*/syslog",), scope="central")])
    )


def test_two_files_with_the_kernel_log():
    assert (
        len(list(log_warnings([FileLog("files", ("/var/log/syslog", "/var/log/kern.log"))]))) == 1
    )
