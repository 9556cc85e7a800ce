"""Real exporters, each on a synthetic host of its own with the stand-in for perftest."""

import json
import subprocess
from pathlib import Path

from tests.host.trees import add_card
from tests.probes.rig import CAPTURES, Calls, write_stand_in
from tests.support.exporter import MLX_EXPORTER, ForkedExporter
from tests.support.server import reserve_port
from tests.support.tools import run_forked


class Host(Calls):
    def __init__(self, folder, secret_file, rails):
        super().__init__(folder)
        self.sysfs = folder / "sys"
        self.devices = [add_card(self.sysfs, number) for number in range(rails)]
        self.set_conditions()
        script = Path(__file__).with_name("perftest.py")
        for name in "ib_write_bw", "ib_read_lat":
            write_stand_in(folder / name, script, folder, CAPTURES / "4.5-0.17")
        self._port = reserve_port()
        self.responder = {"enabled": True, "allow_sweep": True, "skip_when_busy": False}
        self.responder |= dict.fromkeys(("first_port", "last_port"), self._port.getsockname()[1])
        config = {"peers": {"secret_file": str(secret_file)}, "responder": self.responder}
        self.exporter = ForkedExporter(folder, config, sysfs=self.sysfs, env={"PATH": str(folder)})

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
        for host in self.hosts:
            host.exporter.start()

    def command(self, *flags):
        hosts = ",".join(host.name for host in self.hosts)
        secret = "--secret-file", self.secret_file
        return [MLX_EXPORTER, "sweep", *secret, "--hosts", hosts, "--duration=1s", *flags]

    def sweep(self, *flags, status=1):
        return json.loads(run_forked(*self.command("--format=json", *flags), status=status).stdout)

    def report(self, *flags, status=1):
        return " ".join(run_forked(*self.command(*flags), status=status).stdout.split())

    def begin(self, *flags):
        return subprocess.Popen(self.command("--format=json", *flags), stdout=subprocess.PIPE)

    @property
    def survivors(self):
        return [pid for host in self.hosts for pid in host.survivors]

    def close(self):
        for host in self.hosts:
            host.close()


def not_good(sweep, field="verdict"):
    return {
        (adapter["host"], adapter["device"]): adapter[field]
        for adapter in sweep["adapters"]
        if adapter["verdict"] != "good"
    }
