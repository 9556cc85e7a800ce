"""The real `mlx-exporter serve`, in a child process."""

import os
import signal
import sys
from pathlib import Path

import yaml

from tests.support.forked import Forked
from tests.support.scrape import Scrape
from tests.support.server import ANY_LOOPBACK_PORT, Server
from tests.support.waiting import wait_for, wait_until_equal

MLX_EXPORTER = Path(sys.executable).with_name("mlx-exporter")


def following(*paths, name="jobs", **keys):
    """A configuration with one file source."""
    return {"logs": [{"name": name, "type": "file", "paths": [str(p) for p in paths], **keys}]}


def append(path, data):
    with path.open("ab") as file:
        file.write(data.encode() if isinstance(data, str) else data)


class Exporter(Server):
    """Sees nothing of this host unless told to: no logs, and an empty sysfs.

    Changes to `config` and `args` take effect at the next start, and those to `config` also at
    a reload.
    """

    def __init__(
        self, directory, config=None, *, sysfs=None, args=(), env=None, program=MLX_EXPORTER
    ):
        super().__init__(directory, env=env)
        self.state_dir = directory / "state"
        self.config = {"state_dir": str(self.state_dir), "logs": [], **(config or {})}
        self.args = list(args)
        self.program = program
        self.sysfs = sysfs or directory / "sys"
        if sysfs is None:
            self.sysfs.mkdir(exist_ok=True)

    def command(self):
        config_file = self.directory / "config.yml"
        config_file.write_text(yaml.safe_dump(self.config))
        return [
            *(self.program, "serve"),
            *("--config.file", config_file),
            *("--path.sysfs", self.sysfs),
            *("--web.listen-address", self.address or ANY_LOOPBACK_PORT),
            *self.args,
        ]

    def reload(self):
        self.command()
        done = self.log.count("reloaded")
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.log.count("reloaded") > done, "the reload")
        return self

    def scrape(self):
        response = self.get("/metrics")
        assert response.status == 200, response.text
        return Scrape(response.text)

    def wait_for_total(self, name, expected, /, **labels):
        """Scrape until the matching samples add up to `expected`, and return that scrape."""
        scrape = None

        def total():
            nonlocal scrape
            scrape = self.scrape()
            return scrape.total(name, **labels)

        wait_until_equal(total, expected, f"{name}{labels or ''}")
        return scrape


class ForkedExporter(Exporter):
    """Starts sooner. `forked.py` says how it differs."""

    def spawn(self, log_path):
        return Forked(self.command(), os.devnull, log_path, log_path, self.directory, self.env)
