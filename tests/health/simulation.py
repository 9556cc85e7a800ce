"""The real judge and collectors on a stepped clock, and promtool to run the rules over them."""

from collections import defaultdict
from contextlib import closing, redirect_stderr, redirect_stdout
from functools import partial
from importlib import import_module
from io import StringIO
from types import SimpleNamespace
from unittest.mock import patch

from msgspec.structs import replace

from mlx_exporter.cables.survey_file import SurveyFile
from mlx_exporter.cli.arguments import parse
from mlx_exporter.config.schema import Config
from mlx_exporter.config.values import ConfigError
from mlx_exporter.counting.checkpointer import Published
from mlx_exporter.counting.recorder import FaultRecorder, ThisHost
from mlx_exporter.health.judge import Inputs, Judge
from mlx_exporter.host.boot import BootReader
from mlx_exporter.host.device_index import read_device_index
from mlx_exporter.host.reader import HostReader
from mlx_exporter.jobs.output.output import Output
from mlx_exporter.jobs.usage import Usage
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.logs.sources.positions import KMSG
from mlx_exporter.metrics.ethtool import EthtoolCollector
from mlx_exporter.metrics.host import HostCollector
from mlx_exporter.metrics.logs import LogCollector
from mlx_exporter.metrics.scrape import PROFILES, Scrape
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.store.folder import Folder
from mlx_exporter.store.state import Changes, State
from tests.alerts.scenarios import promtool, selector, unexpected
from tests.health.machine import Machine
from tests.host.trees import write_files
from tests.logs.parse.samples import found
from tests.support.paths import RULE_FILES
from tests.support.tools import run


class SetClock(Clock):
    """promtool's series begin in 1970, so this does too."""

    now = 1.0

    def time(self):
        return self.now

    monotonic = time


class Host(Machine):
    deadline_seconds = 60
    # Whether Prometheus runs, and has it as a target.
    is_scraped = True
    probes = ()
    usage = Usage()

    def __init__(self, folder, clock, number=1, devices=2, config=None):
        super().__init__(folder, number, devices)
        self.is_up, self.clock, self.config = True, clock, config or Config()
        # mlx5_0's netdev's.
        self.statistics = {}
        self.procfs, self.state_dir = folder / "proc", folder / "state"
        self.state_dir.mkdir()
        self._boots = 0
        self._start_kernel(uptime=30 * 86400)
        self._this = ThisHost(self.sysfs, clock)
        self._this.device_index = read_device_index(self.sysfs)
        self._recorder = FaultRecorder(State(), self._this, clock)
        self._recorder.counters.max_series = 100
        self._checkpointer = SimpleNamespace(
            has_state=True,
            store=SimpleNamespace(can_save=True, folder=SimpleNamespace(was_set_aside=False)),
            pipelines=SimpleNamespace(sources=[], blind_spots=frozenset()),
        )
        self._reader = self._judge = self._survey = None
        self.settings = None
        self.log("")
        self.restart(State())

    def restart(self, saved=None):
        """Of the exporter."""
        saved = saved or self._collected().written
        self.close()
        self._reader = HostReader(
            self.sysfs,
            self.config.devices,
            needs_file=PROFILES[self.config.collectors.profile].needs_file,
            deadline_seconds=self.deadline_seconds,
        )
        self._survey = SurveyFile(self.config) if self.config.survey_file else None
        self._judge = Judge(self.clock, BootReader(self.procfs, self.sysfs), self.state_dir)
        self._judge.restore(saved, lambda: None, was_lost=False)

    def _collected(self):
        self._judge.collect(changes := Changes(is_whole=True), self.usage)
        return changes

    def _start_kernel(self, uptime):
        self._booted_at = self.clock.now - uptime
        write_files(
            self.procfs,
            {"sys/kernel/random/boot_id": f"boot{self._boots}", "uptime": f"{uptime} 0"},
        )

    def step_clock(self, seconds):
        """The wall clock alone."""
        self.clock.now += seconds
        self._booted_at += seconds

    def save(self):
        """Returns the size of the state."""
        with closing(Folder(self.state_dir)) as folder:
            folder.save(self._collected())
        return folder.file.stat().st_size

    def command(self, *words):
        """Runs it beside the exporter. Returns its exit status and its output."""
        self.save()
        config = replace(self.config, state_dir=str(self.state_dir))
        args, output = parse([*words, "--path.sysfs", str(self.sysfs)]), StringIO()
        with (
            patch("mlx_exporter.cli.local.exporter_config", lambda _: config),
            patch("mlx_exporter.cli.local.time", self.clock),
            patch("logging.disable"),
            redirect_stdout(output),
            redirect_stderr(output),
        ):
            try:
                status = import_module(f"mlx_exporter.cli.{args.command}").run(args)
            except ConfigError as error:
                return 2, str(error)
        return status, output.getvalue()

    def close(self):
        for part in filter(None, (self._reader, self._survey, self._judge)):
            part.close()

    def boot(self, saved=None):
        self.is_up, self._boots = True, self._boots + 1
        self._start_kernel(uptime=0)
        self.reset_counters()
        self.restart(saved)

    def boot_without_state(self):
        """As a diskless node does."""
        self.boot(State())

    def log(self, text, stream="/job.log", scope="local", source="logs"):
        recorder = self._recorder
        recorder.record(found(text, WriteTime(self.clock.now, None)), source, scope, stream)
        recorder.counters.collect(Changes())
        recorder.history.collect(Changes())
        kept = recorder.history
        self._checkpointer.published = Published(
            recorder.counters.collected,
            kept.faults,
            kept.peers,
            kept.kernel_events,
            kept.accusations,
        )

    def log_as_batch_host(self, text, nodes):
        output = Output(None, 0, frozenset(node.name for node in nodes))
        self._this.short_name, self._recorder.output_of = self.name, lambda _: output
        self.log(text, scope=None)

    def kernel_logs(self, device, text):
        self.log(f"mlx5_core 0000:{0x10 + device:02x}:00.0: {text}\n", KMSG)

    def health(self):
        return self._judge.judge(self._inputs())

    def watch(self):
        """As when nobody scrapes."""
        self._judge.watch(self._inputs())

    def _inputs(self):
        with (self.procfs / "uptime").open("r+") as file:  # Truncating it would write to the disk.
            file.write(f"{self.clock.now - self._booted_at} 0".ljust(40))
        scheduler = SimpleNamespace(statuses=self.probes)
        parts = self._reader, self._poller(), self._checkpointer, scheduler, self._survey
        return Inputs(
            self.config, *parts, SimpleNamespace(usage=self.usage), settings=self.settings
        )

    def problems(self):
        return {(f.check, f.severity) for f in self.health().findings if f.severity != "info"}

    def samples(self):
        return [sample for family in self.families() for sample in family.samples]

    def families(self):
        collectors = {
            "host": HostCollector(
                self.health, self.config.collectors, self.config.expect, self.name
            ),
            "logs": LogCollector(self._checkpointer, self.clock, self.name, self.config.logs),
            "ethtool": EthtoolCollector(self._poller()),
        }
        return list(Scrape(collectors, self.config.collectors.profile).collect())

    def fail_job(self, line, source="jobs"):
        """mlx5_0 counts a timeout, and the output of Slurm's job 7002 has the line."""
        self._this.short_name, self._this.jobs = self.name, SimpleNamespace(usage=self.usage)
        for count in 0, 1:
            write_files(self.folder(0), {"ports/1/hw_counters/retry_exceeded_err": count})
            self.restart()
            self.health()
        self.log(f"{line}\n", "/slurm-7002.out", source=source)

    def _poller(self):
        return SimpleNamespace(readings=[("mlx5_0", "eth0", self.statistics)], rates={})


class Fleet:
    """Events are planned with `at`. `fired` then lets the time pass, and scrapes every step."""

    def __init__(self, folder, size, step=15, devices=2, config=None):
        self.clock, self._folder, self._step = SetClock(), folder, step
        self.hosts = [
            Host(folder / str(number), self.clock, number, devices, config)
            for number in range(1, size + 1)
        ]
        self._plan = defaultdict(list)
        self._series = defaultdict(dict)
        self._steps = 0

    def close(self):
        for host in self.hosts:
            host.close()

    def at(self, seconds, action, *arguments):
        self._plan[seconds // self._step].append(partial(action, *arguments))

    def stop_at(self, seconds, host):
        self.at(seconds, setattr, host, "is_up", False)

    def miss(self, start, end, *hosts):
        """Prometheus scrapes none of these, or of all, from `start` until `end`."""
        for host in hosts or self.hosts:
            self.at(start, setattr, host, "is_scraped", False)
            self.at(end, setattr, host, "is_scraped", True)

    def run(self, seconds):
        for step in range(self._steps, seconds // self._step + 1):
            self.clock.now = max(step * self._step, 1)
            for action in self._plan.pop(step, ()):
                action()
            for host in self.hosts:
                if not host.is_scraped:
                    host.watch()
                    continue
                self._series["up", host.name, ()][step] = int(host.is_up)
                for name, labels, value, *_ in host.samples() if host.is_up else ():
                    self._series[name, host.name, tuple(labels.items())][step] = float(value)
            self._steps = step + 1

    def assert_fired(self, expected, severity="critical", *, at_end=False):
        """Exactly these (alert, instance, device) fired, at any time so far or at the end."""
        end = f"{(self._steps - 1) * self._step}s"
        alerts = f'ALERTS{{alertstate="firing", severity=~"{severity}"}}'
        alerts = alerts if at_end else f"max_over_time({alerts}[{end}])"
        samples = [
            {
                "labels": selector(
                    "", **dict(zip(("alertname", "instance", "device"), alert, strict=True))
                ),
                "value": 1,
            }
            for alert in expected
        ]
        check = {"expr": f"group by (alertname, instance, device) ({alerts})", "eval_time": end}
        run(*self._promtool(promql_expr_test=[{**check, "exp_samples": samples}]))

    def descriptions(self, alert):
        """Of those with that name that fire at the end."""
        end = f"{(self._steps - 1) * self._step}s"
        check = {"alertname": alert, "eval_time": end, "exp_alerts": []}
        done = run(*self._promtool(alert_rule_test=[check]), status=1)
        return [f"{own.summary}. {own.description}" for own in unexpected(done)]

    def answers(self, queries):
        """For each that finds something at the end, promtool's complaint, which lists it."""
        end = f"{(self._steps - 1) * self._step}s"
        checks = [{"expr": query, "eval_time": end, "exp_samples": []} for query in queries]
        done = run(*self._promtool(promql_expr_test=checks), status=1)
        return (done.stdout + done.stderr).split(" expr: ")[1:]

    def _promtool(self, **checks):
        series = {
            selector(name, job="rdma", instance=host, **dict(labels)): values
            for (name, host, labels), values in self._series.items()
        }
        return promtool_on_scrapes(self._folder, series, self._step, self._steps, **checks)


def promtool_on_scrapes(folder, series, step_seconds, steps, **checks):
    """The command that runs the shipped rules over the series, whose values are by step."""

    def words(values):
        for step in range(steps):
            yield str(values[step]) if step in values else "stale" if step - 1 in values else "_"

    inputs = {name: " ".join(words(own)) for name, own in series.items()}
    return promtool(folder, inputs, RULE_FILES, step_seconds, **checks)
