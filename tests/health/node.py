"""A host whose real exporter is scraped once for each minute of a stepped clock."""

import json
import os
import sys
import time
from collections import Counter, defaultdict

from msgspec.structs import replace

from mlx_exporter.cables.cabling import Survey
from mlx_exporter.cables.survey_file import write_survey
from mlx_exporter.catalogue.check_columns import Alert
from mlx_exporter.catalogue.checks import CHECKS, THRESHOLDS
from mlx_exporter.catalogue.finding import HEALTH_PATH, SEVERITIES
from mlx_exporter.config.values import Duration
from tests.alerts.scenarios import selector
from tests.health.machine import Machine
from tests.health.simulation import promtool_on_scrapes
from tests.host.trees import write_files
from tests.probes.rig import Rig
from tests.support.exporter import ForkedExporter, append, following
from tests.support.netlink import Kernel
from tests.support.surveys import link
from tests.support.tools import run
from tests.support.waiting import wait_for

# Counters of mlx5_0's netdev, by their thresholds' keys.
STATISTICS = {key: key.removeprefix("eth_") for key in THRESHOLDS if key.startswith("eth_")} | {
    key: "tx_prio3_pause_duration"
    for key, threshold in THRESHOLDS.items()
    if threshold.unit == "paused seconds"
}
STATISTICS |= {name: name for name in ("rx_prio3_pause_duration", "rx_bytes_phy")}
FLUSHES = ["hw_req_cqe_flush_error", "hw_resp_cqe_flush_error"]


class Stepped(ForkedExporter):
    def command(self):
        program = sys.executable, "-m", "tests.health.stepped_exporter"
        return [*program, *super().command()[1:]]


class Node(Machine):
    """A healthy host with two cards and a survey. Its exporter has been scraped at minute 0."""

    def __init__(self, folder, start_server, monkeypatch, stack):
        super().__init__(folder)
        self.home, self.stack, self.log_file = folder, stack, folder / "job.log"
        self.log_file.touch()
        self.kernel = Kernel(folder / "kernel", ["mlx5_0", "mlx5_1"])
        self.perftest = Rig(folder / "perftest", monkeypatch)
        monkeypatch.undo()
        self.counts = Counter()
        self.link, self.refusals = link(0), ()
        self.began, self.minute = int(time.time()), 0
        self.series, self.findings = defaultdict(dict), []
        self.write_state()
        config = following(self.log_file) | {"survey_file": str(folder / "survey.json")}
        env = {"STEPPED": str(folder), **self.perftest.env}
        self.procfs = folder / "proc"
        self.procfs.mkdir()
        options = {"args": ["--path.procfs", self.procfs], "env": os.environ | env}
        self.exporter = start_server(Stepped, config, sysfs=self.sysfs, **options)
        self._scrape()

    def configure(self, **keys):
        self.exporter.config |= keys
        self.exporter.reload()
        # A reload reads the host soon after. This waits for that, or it could see the next fault.
        self.exporter.get(HEALTH_PATH)

    def set(self, device, files):
        write_files(self.folder(device), files)

    def set_fact(self, device, files):
        """Facts are read once a minute of real time, and by a reload that changes `devices`."""
        self.set(device, files)
        self.configure(devices={"exclude": ["none"]})

    def log(self, text):
        """A line of mlx5_0's driver."""
        append(self.log_file, f"mlx5_core 0000:10:00.0: {text}\n")
        self.exporter.wait_for_total("mlx_nic_events_total", 1)

    def probe(self, **keys):
        probe = {"name": "self", "device": "mlx5_0", "skip_when_busy": False}
        self.configure(probes=[probe | keys])
        wait_for(lambda: self.exporter.scrape().samples("mlx_perftest_success"), "the probe")

    def wait(self, minutes):
        for _ in range(minutes):
            self.minute += 1
            self.write_state()
            self._scrape()

    def level_of(self, check):
        levels = [level for name, level in self.findings[-1] if name == check]
        return max(levels, key=SEVERITIES.index, default=None)

    def write_state(self):
        now, counts = self.began + 60 * self.minute, self.counts
        statistics = Counter()
        for key, name in STATISTICS.items():
            statistics[name] += counts[key] * (1_000_000 if "pause_duration" in name else 1)
        (self.home / "new.json").write_text(json.dumps({"time": now, "statistics": statistics}))
        os.replace(self.home / "new.json", self.home / "now.json")
        for key in {*THRESHOLDS, *FLUSHES} - {*STATISTICS, "effective_errors"}:
            if self.minute == 0 or counts[key]:
                self.set(0, _file_of(key, counts[key]))
        signal = replace(self.link.signal, effective_errors=counts["effective_errors"])
        links = (replace(self.link, signal=signal),)
        write_survey(self.home / "survey.json", Survey(1, now, links, (), self.refusals))

    def _scrape(self):
        health, scrape = json.loads(self.exporter.get(HEALTH_PATH).text), self.exporter.scrape()
        self.findings.append({(f["check"], f["severity"]) for f in health["findings"]})
        self.series["up", ()][self.minute] = 1
        for name in scrape.names:
            for _, labels, value, *_ in scrape.samples(name):
                value -= self.began if name.endswith("_timestamp_seconds") else 0
                self.series[name, tuple(labels.items())][self.minute] = value

    def expected_alerts(self, minute):
        for name, check in CHECKS.items():
            for alert in check.alerts:
                if isinstance(alert, Alert):
                    first = minute - minutes_of(alert.wait)
                    wanted = {(name, level) for level in alert.levels}
                    if first >= 0 and all(
                        wanted & own for own in self.findings[first : minute + 1]
                    ):
                        yield alert.name

    def assert_alerts_agree(self, also=()):
        """`also` are alerts with rules of their own. They must fire at the end."""
        firing = f'ALERTS{{alertstate="firing", rack="r1", alertname!~"{"|".join(also)}"}}'
        checks = [
            _exactly(firing, minute, set(self.expected_alerts(minute)))
            for minute in range(self.minute + 1)
        ]
        # An alert about several hosts has no instance, and none of a target's labels.
        others = f'ALERTS{{alertstate="firing", alertname=~"{"|".join(also)}"}}'
        others = f'{others} unless ALERTS{{instance!="", rack=""}}'
        checks.append(_exactly(others, self.minute, also))
        target = {"job": "rdma", "instance": "n1", "rack": "r1"}
        series = {
            selector(name, **target, **dict(own)): v for (name, own), v in self.series.items()
        }
        run(*promtool_on_scrapes(self.home, series, 60, self.minute + 1, promql_expr_test=checks))


def _file_of(key, count):
    if key.startswith("aer_dev_"):
        return {f"device/{key}": f"TOTAL_ERR_{key.removeprefix('aer_dev_').upper()} {count}"}
    if key.startswith("hw_"):
        return {f"ports/1/hw_counters/{key.removeprefix('hw_')}": count}
    return {f"ports/1/counters/{key}": count}


def _exactly(alerts, minute, names):
    samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names]
    expr = f"group by (alertname) ({alerts})"
    return {"expr": expr, "eval_time": f"{minute}m", "exp_samples": samples}


def minutes_of(wait):
    return int(Duration.parse(wait)) // 60 if wait else 0
