"""A host with two synthetic devices, and the stand-in for perftest on its PATH."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import psutil

from mlx_exporter.config.probes import Probe
from mlx_exporter.config.schema import Config
from mlx_exporter.config.values import Duration
from mlx_exporter.probes.schedule import Scheduler
from tests.host.trees import add_device, write_files
from tests.support.paths import FIXTURES

CAPTURES = FIXTURES / "perftest"
GOOD_RUN = "4.5-0.17/ok-write_bw-gbit-duration"


def probe(name="rail0", device="mlx5_0", *, interval=3600, timeout=60, **options):
    options.setdefault("skip_when_busy", False)
    return Probe(name, device, interval=Duration(interval), timeout=Duration(timeout), **options)


def add_uplinks(device, numbers):
    """Make those a card's data ports, with virtual ports that are down in between."""
    write_files(device, {"ports/1/link_layer": "Ethernet"})
    for number in range(2, numbers[-1] + 1):
        shutil.copytree(device / "ports/1", device / f"ports/{number}")
    down = set(range(1, numbers[-1])) - set(numbers)
    write_files(device, {f"ports/{number}/state": "1: DOWN" for number in down})
    write_files(device, {f"device/net/p{n}/phys_port_name": f"p{n}" for n in range(len(numbers))})


def write_stand_in(program, script, *arguments, version="6.06"):
    """Every run begins with `--version`, for which Python need not start."""
    command = shlex.join(map(str, [sys.executable, "-S", script, *arguments]))
    answer = f"""[ "$*" != --version ] || {{ echo 'Version: {version}'; exit 1; }}"""
    program.write_text(f'#!/bin/sh\n{answer}\nexec {command} "$@"\n')
    program.chmod(0o755)


class Calls:
    """What a stand-in for perftest has noted in `folder`."""

    def __init__(self, folder):
        self.folder = folder

    @property
    def calls(self):
        path = self.folder / "calls.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    @property
    def survivors(self):
        return [pid for call in self.calls for pid in call["pids"] if is_alive(pid)]


class Rig(Calls):
    def __init__(self, folder, monkeypatch):
        super().__init__(folder)
        self.sysfs = folder / "sys"
        self.program = folder / "ib_write_bw"
        for name in ("mlx5_0", "mlx5_1"):
            add_device(self.sysfs, name)
        self.env = {"PATH": str(folder)}
        monkeypatch.setenv("PATH", str(folder))

    def scheduler(self, *probes, **keys):
        return Scheduler(Config(probes=probes, **keys), self.sysfs)

    def play(self, capture=GOOD_RUN, version="6.06", **roles):
        """Install the stand-in. `client` and `server` say how each side behaves."""
        plan = {"capture": str(CAPTURES / capture), **roles}
        (self.folder / "plan.json").write_text(json.dumps(plan))
        replay = Path(__file__).with_name("replay.py")
        write_stand_in(self.program, replay, self.folder, version=version)
        shutil.copy(self.program, self.folder / "ib_write_lat")


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
