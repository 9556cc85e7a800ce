"""A real exporter on a synthetic host whose health a test can change."""

import json

from tests.health.machine import Machine
from tests.support.exporter import MLX_EXPORTER
from tests.support.surveys import link, save
from tests.support.tools import run_forked
from tests.support.waiting import wait_for


class RdmaHost(Machine):
    def __init__(self, start_exporter, folder, config=None):
        super().__init__(folder)
        self._survey = folder / "survey.json"
        config = {"survey_file": str(self._survey), **(config or {})}
        self.exporter = start_exporter(config=config, sysfs=self.sysfs)
        self.exporter.scrape()  # Growth counts from the first reading.

    def drop_link(self, card, times):
        """Once is a warning, and three times is critical."""
        self.grow(card, "link_downed", times)
        self.read_anew()

    def read_anew(self):
        """A request can share a reading from before a change, and the second of a kind cannot."""
        self.exporter.scrape()
        self.exporter.scrape()

    def let_drops_age(self):
        """As after 12 hours: the counter is under its threshold, and nobody has repaired it."""
        self.wait_for_finding("link_flapping", "critical")
        self.exporter.config["thresholds"] = {"link_downed": {"within": "1ms"}}
        self.exporter.reload()
        self.wait_for_finding("link_flapping", "warning")

    def plug_in(self, serial):
        """The first card's cable, to port 17 of leaf12."""
        save(self._survey, link(0, serial=serial))
        wait_for(lambda: serial in self.exporter.get("/metrics").text, "the survey")

    def command(self, *words):
        config_file = self.exporter.directory / "config.yml"
        run_forked(MLX_EXPORTER, *words, "--config.file", config_file, "--path.sysfs", self.sysfs)

    def repair(self):
        self.command("repaired")
        wait_for(lambda: not any(f["keeps_node_out"] for f in self.findings()), "the repair")

    def findings(self):
        return json.loads(self.exporter.get("/api/v1/health").body)["findings"]

    def wait_for_finding(self, check, severity):
        def found():
            return (check, severity) in ((f["check"], f["severity"]) for f in self.findings())

        wait_for(found, f"{check} to be {severity}")
