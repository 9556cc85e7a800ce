"""A server in a child process, on a loopback port that the kernel picks."""

import re
import signal
import socket
import subprocess
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection, HTTPSConnection

import pytest

from tests.support.waiting import PATIENCE_SECONDS, wait_for

ANY_LOOPBACK_PORT = "127.0.0.1:0"


@dataclass(frozen=True)
class Response:
    status: int
    headers: Message
    body: bytes

    @property
    def text(self):
        return self.body.decode()


def reserve_port():
    """A socket that is bound and never listens. It keeps its port from other connections, and a
    server can still take it."""
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind(("127.0.0.1", 0))
    return reserved


class Server:
    """Subclasses give `command()` and the log line in which the server names its address."""

    listening = re.compile(r"(?i)listening on.*?(127\.0\.0\.1:[1-9]\d*)\D")

    tls = None  # The client's context, for a server that uses TLS.

    def __init__(self, directory, *, env=None):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.env = env
        self.address = None
        self.process = None
        self._log_path = directory / "output.txt"

    def command(self):
        raise NotImplementedError

    @property
    def url(self):
        return f"http://{self.address}"

    @property
    def log(self):
        """All that the latest process wrote to stdout and stderr."""
        return self._log_path.read_text(errors="replace")

    def start(self):
        self._log_path.write_bytes(b"")
        self.process = self.spawn(self._log_path)
        self.wait_until_ready()
        return self

    def spawn(self, log_path):
        with log_path.open("ab") as output:
            return subprocess.Popen(
                [str(word) for word in self.command()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.directory,
                env=self.env,
            )

    def wait_until_ready(self):
        self.address = self._wait_while_alive(lambda: self.listening.search(self.log))[1]
        self._wait_while_alive(lambda: self.get("/-/ready").status == 200)

    def stop(self, signal_number=signal.SIGTERM):
        """Send the signal, wait for the process to end and return its exit status."""
        self.process.send_signal(signal_number)
        try:
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()
            self.process.wait()

    def kill(self):
        return self.stop(signal.SIGKILL)

    def restart(self):
        """Stop the server if it runs, and start it again on the same port and files."""
        self.stop()
        return self.start()

    def get(self, path, headers=None):
        connection = HTTPConnection(self.address, timeout=PATIENCE_SECONDS)
        if self.tls:
            connection = HTTPSConnection(self.address, timeout=PATIENCE_SECONDS, context=self.tls)
        try:
            connection.request("GET", path, headers=headers or {})
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())
        finally:
            connection.close()

    def close(self):
        """End the process and print its log, which pytest shows beside a failure."""
        if self.process is not None:
            self.stop()
            print(f"--- {type(self).__name__} at {self.address} ---\n{self.log}")

    def _wait_while_alive(self, condition):
        def check():
            if (status := self.process.poll()) is not None:
                pytest.fail(f"{type(self).__name__} exited with {status}:\n{self.log}")
            return condition()

        return wait_for(check, f"{type(self).__name__} to start")
