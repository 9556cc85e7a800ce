"""Deliver a first page: the demo, Prometheus, Alertmanager and a receiver that prints.

`make first-page` runs this. The rules and the routing are the shipped files, with only their
addresses changed: everything listens on free ports of 127.0.0.1, and writes to a temporary folder.
"""

import argparse
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
MLX_EXPORTER = Path(sys.executable).with_name("mlx-exporter")
FLAPPING_DEVICE = "mlx5_2"
START_SECONDS = 60

say = partial(print, flush=True)


class Receiver(BaseHTTPRequestHandler):
    """Stands where a site has its pager and its chat channels."""

    def do_POST(self) -> None:
        notification = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
        receiver = notification["receiver"]
        kind = "PAGE" if receiver.endswith("-pager") else "notice"
        for alert in notification["alerts"]:
            name, words = alert["labels"]["alertname"], alert["annotations"]
            status = "" if alert["status"] == "firing" else ", resolved"
            lines = [f"{time.strftime('%T')} {kind} for {receiver}: {name}{status}"]
            lines.append(words["summary"])
            if kind == "PAGE" and not status:
                lines += [words["description"], f"Runbook: mlx-exporter explain {name}"]
            say("\n         ".join(lines))

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server:
    """A child process that serves HTTP, and is stopped with `stack`."""

    def __init__(self, name: str, folder: Path, stack: ExitStack) -> None:
        self.name = name
        self._folder = folder
        self._stack = stack
        self._log = folder / f"{name}.log"
        # The socket keeps the port from the other servers until this one starts.
        self._reservation = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.address = f"127.0.0.1:{self._reservation.getsockname()[1]}"

    def start(self, *command: str | Path) -> None:
        self._reservation.close()
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*command, f"--web.listen-address={self.address}"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=os.environ | {"TMPDIR": str(self._folder)},
            )
        self._stack.callback(self._process.wait)
        self._stack.callback(self._process.kill)  # Its files are about to be deleted anyway.

    def answers(self, path: str, text: bytes) -> bool:
        connection = HTTPConnection(self.address, timeout=10)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status == 200 and text in response.read()
        except OSError:
            return False
        finally:
            connection.close()

    def wait_for(self, path: str, text: bytes = b"") -> None:
        deadline = time.monotonic() + START_SECONDS
        while not self.answers(path, text):
            self.check()
            if time.monotonic() > deadline:
                sys.exit(f"{self.name} does not answer on {self.address}.\n{self._last_words()}")
            time.sleep(0.1)

    def check(self) -> None:
        if self._process.poll() is not None:
            sys.exit(f"{self.name}, on {self.address}, has stopped.\n{self._last_words()}")

    def _last_words(self) -> str:
        return "\n".join(self._log.read_text(errors="replace").splitlines()[-5:])


def find(*names: str) -> str:
    path = os.pathsep.join([str(ROOT / ".tools" / "bin"), *os.get_exec_path()])
    for name in names:
        if program := shutil.which(name, path=path):
            return program
    sys.exit(f"{names[0]} was not found. Run `make tools`, or put it on PATH.")


def copy_example(name: str, folder: Path, changes: dict[str, str], hurry: bool) -> str:
    """Returns the flag that names the copy."""
    text = (ROOT / "deploy" / name).read_text()
    text = re.sub("|".join(map(re.escape, changes)), lambda old: changes[old[0]], text)
    if hurry:
        text = re.sub(r"(_interval|_wait): \d+[sm]\b", r"\1: 1s", text)
    (folder / name).write_text(text)
    return f"--config.file={folder / name}"


def flap(simulated_host: Path) -> None:
    counter = (
        simulated_host / f"sys/class/infiniband/{FLAPPING_DEVICE}/ports/1/counters/link_downed"
    )
    staged = simulated_host / "drops"
    staged.write_text("3\n")
    staged.replace(counter)


def run(stack: ExitStack, hurry: bool) -> None:
    prometheus_program = find("prometheus")
    alertmanager_program = find("prometheus-alertmanager", "alertmanager")
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="mlx-first-page-")))
    receiver = stack.enter_context(HTTPServer(("127.0.0.1", 0), Receiver))
    threading.Thread(target=receiver.serve_forever, args=[0.1], daemon=True).start()
    stack.callback(receiver.shutdown)
    servers = [Server(name, folder, stack) for name in ("The demo", "Alertmanager", "Prometheus")]
    demo, alertmanager, prometheus = servers
    changes = {
        "127.0.0.1:19683": demo.address,
        "127.0.0.1:9093": alertmanager.address,
        "127.0.0.1:5001": f"127.0.0.1:{receiver.server_port}",
        "../alerts/rules/*.yml": json.dumps(f"{ROOT}/alerts/rules/*.yml"),
    }

    demo.start(MLX_EXPORTER, "demo")
    alertmanager.start(
        alertmanager_program,
        copy_example("alertmanager.yml", folder, changes, hurry),
        "--storage.path=alertmanager",
        "--cluster.listen-address=",  # By default it would gossip on every interface.
    )
    prometheus.start(
        prometheus_program,
        copy_example("prometheus.yml", folder, changes, hurry),
        "--storage.tsdb.path=prometheus",
    )
    for server in servers:
        server.wait_for("/-/ready")
    (simulated_host,) = folder.glob("mlx-demo-*")
    # Only drops after the exporter's first reading count, and after its first scrape page at once.
    prometheus.wait_for("/api/v1/query?query=mlx_host_booting", b'"value"')
    flap(simulated_host)
    say(
        f"The simulated host's link on {FLAPPING_DEVICE} has just dropped three times.\n\n"
        f"  Status page   http://{demo.address}/\n"
        f"  Prometheus    http://{prometheus.address}/alerts\n"
        f"  Alertmanager  http://{alertmanager.address}/api/v2/alerts\n\n"
        f"The page should arrive within {'seconds' if hurry else 'two minutes'}, among notices "
        "of the demo's other\nincidents. A second page follows, for its ConnectX-3 that has no "
        "RDMA device.\nCtrl-C stops everything and removes its files.\n"
    )
    while True:
        time.sleep(1)
        for server in servers:
            server.check()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--hurry", action="store_true", help="scrape, evaluate and notify every second"
    )
    hurry = parser.parse_args().hurry
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        run(stack, hurry)


if __name__ == "__main__":
    main()
