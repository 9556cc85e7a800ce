"""What `serve` tells systemd, with a socket in systemd's place."""

import fcntl
import os
import socket
import uuid

import pytest

from tests.support.exporter import Exporter
from tests.support.server import reserve_port
from tests.support.tools import run
from tests.support.waiting import PATIENCE_SECONDS, wait_for


@pytest.fixture
def systemd():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.settimeout(PATIENCE_SECONDS)
        yield receiver


@pytest.fixture
def exporter(tmp_path, systemd):
    """It has not been started."""
    name = f"mlx-exporter-test-{uuid.uuid4()}"
    systemd.bind(f"\0{name}")
    exporter = Exporter(tmp_path, env={**os.environ, "NOTIFY_SOCKET": f"@{name}"})
    with reserve_port() as reserved:
        exporter.address = f"127.0.0.1:{reserved.getsockname()[1]}"
        yield exporter
    exporter.close()


def spawn(exporter):
    """Unlike `start`, this waits for nothing."""
    exporter.process = exporter.spawn(exporter.directory / "output.txt")


def refusal(exporter, systemd):
    """What it printed as it ended, having told systemd nothing."""
    said = run(*exporter.command(), env=exporter.env, status=2).stderr
    systemd.setblocking(False)
    with pytest.raises(BlockingIOError):
        systemd.recv(100)
    return said


def test_the_port_answers_once_it_says_that_it_is_ready(exporter, systemd):
    spawn(exporter)

    assert systemd.recv(100) == b"READY=1"
    assert exporter.scrape().value("mlx_devices") == 0


def test_the_socket_can_be_a_file(tmp_path, monkeypatch, systemd, start_exporter):
    monkeypatch.chdir(tmp_path)  # The whole path may be too long for an address.
    systemd.bind("notify")

    start_exporter(env={**os.environ, "NOTIFY_SOCKET": f"/proc/{os.getpid()}/cwd/notify"})

    assert systemd.recv(100) == b"READY=1"


def test_a_socket_that_is_gone_does_not_stop_it(exporter, systemd):
    systemd.close()

    assert "cannot tell systemd" in exporter.start().log


def test_it_is_never_ready_on_a_taken_port(exporter, systemd):
    with socket.create_server(("127.0.0.1", 0)) as other:
        exporter.address = f"127.0.0.1:{other.getsockname()[1]}"

        assert "cannot listen there" in refusal(exporter, systemd)


def test_it_is_never_ready_with_a_bad_configuration(exporter, systemd):
    exporter.config["lgos"] = []

    assert "lgos" in refusal(exporter, systemd)


def test_it_is_never_ready_on_the_state_of_another_exporter(exporter, systemd):
    exporter.state_dir.mkdir()
    lock = os.open(exporter.state_dir, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)

        assert "another mlx-exporter" in refusal(exporter, systemd)
    finally:
        os.close(lock)


def test_it_is_ready_while_its_state_does_not_answer(exporter, systemd):
    """Or systemd would kill it at the end of each start's time limit."""
    exporter.start().stop()
    systemd.recv(100)
    with (exporter.state_dir / "state.db").open("rb") as state:
        # A lease makes the next open wait, as a disk that hangs does.
        fcntl.fcntl(state, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        fcntl.fcntl(state, fcntl.F_SETOWN, 0)  # No signal is to announce that open.
        spawn(exporter)

        assert systemd.recv(100) == b"READY=1"
        assert exporter.get("/-/ready").status == 503
        assert exporter.scrape().value("mlx_devices") == 0

    wait_for(lambda: exporter.get("/-/ready").status == 200, "the state to be read")


def test_its_children_do_not_get_the_socket(tmp_path, exporter):
    seen = tmp_path / "environment"
    journalctl = tmp_path / "journalctl"
    journalctl.write_text(f"#!/bin/sh\nenv >{seen}.new\nmv {seen}.new {seen}\n")
    journalctl.chmod(0o755)
    exporter.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    exporter.config["logs"] = [{"name": "journal", "type": "journal"}]

    spawn(exporter)

    wait_for(seen.exists, "journalctl to be run")
    names = {line.partition("=")[0] for line in seen.read_text().splitlines()}
    assert names & {"PATH", "NOTIFY_SOCKET"} == {"PATH"}
