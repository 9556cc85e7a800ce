import signal

import pytest

from tests.support.exporter import MLX_EXPORTER, append, following
from tests.support.paths import CASES
from tests.support.tools import run_forked

ERROR = (CASES / "nccl-02.log").read_bytes()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly(start_exporter, number):
    exporter = start_exporter()

    assert exporter.stop(number) == 0
    assert "Traceback" not in exporter.log


def test_a_busy_port_is_named(start_exporter):
    address = start_exporter().address

    done = run_forked(MLX_EXPORTER, "--web.listen-address", address, status=2)

    assert f"{address}: cannot listen there: Address already in use;" in done.stderr


@pytest.mark.parametrize("address", ["19683", "127.0.0.1:http", "127.0.0.1:70000"])
def test_a_malformed_address_is_explained(address):
    assert (
        "write HOST:PORT"
        in run_forked(MLX_EXPORTER, "--web.listen-address", address, status=2).stderr
    )


@pytest.mark.parametrize("command", [["check-config"], ["serve", "--config.file"]])
def test_a_wrong_configuration_exits_2(tmp_path, command):
    path = tmp_path / "mlx.yml"
    assert f"{path}: cannot read it" in run_forked(MLX_EXPORTER, *command, path, status=2).stderr

    path.write_text("prbes: []")
    assert "did you mean 'probes'?" in run_forked(MLX_EXPORTER, *command, path, status=2).stderr


@pytest.mark.parametrize(
    ("secret", "cause"), [(None, "No such file"), ("short", "has fewer than"), ("a" * 64, None)]
)
def test_check_config_warns_of_a_secret_that_serve_would_refuse(tmp_path, secret, cause):
    config, secret_file = tmp_path / "mlx.yml", tmp_path / "secret"
    config.write_text(f"peers: {{secret_file: {secret_file}}}")
    if secret:
        secret_file.write_text(secret)

    warnings = run_forked(MLX_EXPORTER, "check-config", config).stderr

    assert cause in warnings if cause else warnings == ""


def test_a_missing_log_is_said_once_and_read_when_it_comes(tmp_path, start_exporter):
    log = tmp_path / "not" / "yet" / "job.log"
    exporter = start_exporter(following(log))
    assert exporter.scrape().value("mlx_log_source_up") == 0
    assert exporter.scrape().value("mlx_log_source_problem", problem="missing") == 1

    log.parent.mkdir(parents=True)
    append(log, ERROR)

    assert exporter.wait_for_total("mlx_cqe_errors_total", 1).value("mlx_log_source_up") == 1
    assert exporter.log.count("does not exist") == 1


def test_a_host_with_no_kernel_log_device_or_perftest_is_still_served(tmp_path, start_exporter):
    config = {
        "logs": [{"name": "kernel", "type": "kmsg", "path": str(tmp_path)}],
        "probes": [{"name": "rail0", "device": "mlx5_0"}],
    }

    exporter = start_exporter(config, env={"PATH": str(tmp_path)})

    scrape = exporter.scrape()
    for name in "mlx_log_source_up", "mlx_devices", "mlx_perftest_installed":
        assert scrape.value(name) == 0, name
    assert exporter.log.count("WARNING") == 3
    assert "CAP_SYSLOG" in exporter.log


def test_follow_adds_a_source(tmp_path, start_exporter):
    exporter = start_exporter(args=["--follow", tmp_path / "*.out", "--follow", tmp_path / "*.err"])

    append(tmp_path / "a.out", ERROR)
    append(tmp_path / "a.err", ERROR)

    exporter.wait_for_total("mlx_cqe_errors_total", 2, source="follow")
