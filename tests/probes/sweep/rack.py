"""Real exporters, each on a synthetic host of its own with the stand-in for perftest."""

import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.host.trees import add_card
from tests.probes.rig import CAPTURES, Calls
from tests.support.exporter import MLX_EXPORTER, Exporter
from tests.support.server import reserve_port
from tests.support.tools import run


class Host(Calls):
    def __init__(self, folder, secret_file, rails):
        super().__init__(folder)
        self.sysfs = folder / "sys"
        self.devices = [add_card(self.sysfs, number) for number in range(rails)]
        self.set_conditions()
        script = Path(__file__).with_name("perftest.py")
        words = sys.executable, "-S", script, folder, CAPTURES / "4.5-0.17"
        for program in folder / "ib_write_bw", folder / "ib_read_lat":
            program.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
            program.chmod(0o755)
        self._port = reserve_port()
        self.responder = {"enabled": True, "allow_sweep": True, "skip_when_busy": False}
        self.responder |= dict.fromkeys(("first_port", "last_port"), self._port.getsockname()[1])
        config = {"peers": {"secret_file": str(secret_file)}, "responder": self.responder}
        self.exporter = Exporter(folder, config, sysfs=self.sysfs, env={"PATH": str(folder)})

    @property
    def name(self):
        return self.exporter.address

    def set_conditions(self, **conditions):
        """By device: dead, slow or hung."""
        (self.folder / "conditions.json").write_text(json.dumps(conditions))

    def close(self):
        self.exporter.close()
        self._port.close()


class Rack:
    def __init__(self, folder):
        self._folder = folder
        self.secret_file = folder / "secret"
        self.secret_file.write_text("a secret of good length\n")
        self.hosts = []

    def build(self, hosts, rails=1):
        self.hosts = [Host(self._folder / f"h{n}", self.secret_file, rails) for n in range(hosts)]
        return self.hosts

    def start(self):
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda host: host.exporter.start(), self.hosts))

    def command(self, *flags):
        hosts = ",".join(host.name for host in self.hosts)
        secret = "--secret-file", self.secret_file
        return [MLX_EXPORTER, "sweep", *secret, "--hosts", hosts, "--duration=1s", *flags]

    def sweep(self, *flags, status=1):
        return json.loads(run(*self.command("--format=json", *flags), status=status).stdout)

    def report(self, *flags, status=1):
        return " ".join(run(*self.command(*flags), status=status).stdout.split())

    def begin(self, *flags):
        return subprocess.Popen(self.command("--format=json", *flags), stdout=subprocess.PIPE)

    @property
    def survivors(self):
        return [pid for host in self.hosts for pid in host.survivors]

    def close(self):
        with ThreadPoolExecutor() as pool:
            list(pool.map(Host.close, self.hosts))


def not_good(sweep, field="verdict"):
    return {
        (adapter["host"], adapter["device"]): adapter[field]
        for adapter in sweep["adapters"]
        if adapter["verdict"] != "good"
    }
