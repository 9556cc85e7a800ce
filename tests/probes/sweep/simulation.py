"""The real sweep runner and verdicts, over simulated responders and a simulated clock."""

import asyncio
import io
import random
from collections import Counter

from rich.console import Console

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.cli.sweep import report as sweep_report
from mlx_exporter.config.probes import Probe, ResponderConfig
from mlx_exporter.config.values import Duration
from mlx_exporter.probes.protocol import HostPorts, PortInfo
from mlx_exporter.probes.result import End, Failure, Measurement, ProbeResult, Skip
from mlx_exporter.probes.sweep.runner import SweepPlan, SweepRunner
from mlx_exporter.probes.sweep.verdicts import conclude

RATE = 50e9
PROBE = Probe("sweep", "any", timeout=Duration(30))
# Both hosts watch their load for a second, and perftest takes two to start and end.
SECONDS_AROUND_A_TEST = 4
DEAD = Failure(Reason.COMPLETION_ERROR, "no write was acknowledged", "retry_exc_err")
SLOW = Measurement(RATE / 2, 1)


def port_info(device, rate=RATE):
    return PortInfo(End(device, 1, data_bytes_per_second=rate), due_bytes_per_second=rate)


class Cluster:
    """`faults` maps (host, device) to a function of its role that gives an outcome, or None."""

    def __init__(self, hosts, rails, *, noise=0, seed=0):
        self.hosts = [f"gpu{number:02}" for number in range(hosts)]
        self.devices = [f"mlx5_{number}" for number in range(rails)]
        self.adapters = [(host, device) for host in self.hosts for device in self.devices]
        self.ports = {(host, device): port_info(device) for host, device in self.adapters}
        self.faults = {}
        self.broken_paths = lambda _client, _server: False
        # By host: how many more times it says so.
        self.busy = Counter()
        self.gone = set()
        self.random = random.Random(seed)
        self.runs = Counter()
        self.probes = []
        self._noise = noise
        self._running = set()
        self._paused_seconds = 0

    def break_down(self, adapters, outcome=DEAD, roles=("client", "server"), share=1):
        def fault(role):
            return outcome if role in roles and self.random.random() < share else None

        self.faults |= dict.fromkeys(adapters, fault)

    def sweep(self, globs=("*",), gpus=()):
        runner = SweepRunner(SweepPlan(self.hosts, globs, PROBE, gpus), self, lambda _text: None)
        asyncio.run(runner.run())
        self.results, self.conclusion = runner.results, conclude(runner.results)
        assert (
            max(self.runs.values(), default=0)
            < ResponderConfig(True, allow_sweep=True).runs_per_hour
        )
        return self

    @property
    def seconds(self):
        each = PROBE.workload.seconds + SECONDS_AROUND_A_TEST
        return self.results.rounds * each + self._paused_seconds

    def judged(self, verdict):
        found = (j for j in self.conclusion.judgements if j.verdict == verdict)
        return {(j.host, j.rail and j.rail.device): j.explanation for j in found}

    def report(self):
        output = Console(file=io.StringIO(), markup=False, width=120)
        sweep_report.show(output, PROBE, self.results, self.conclusion)
        return " ".join(output.file.getvalue().split())

    async def describe(self, host, _probe):
        ports = (self.ports.get((host, device)) for device in self.devices)
        is_gone = host in self.gone
        return "it cannot be reached" if is_gone else HostPorts(host, tuple(filter(None, ports)))

    async def test(self, host, probe):
        hosts = {host, probe.peer}
        assert len(hosts) == 2
        assert not hosts & self._running, "a host runs one test at a time"
        self.probes.append(probe)
        self._running |= hosts
        await asyncio.sleep(0)
        self._running -= hosts
        ends = [self.ports[name, probe.device].end for name in (host, probe.peer)]
        return ProbeResult(self._outcome(host, probe, ends), *ends)

    async def pause(self, seconds):
        self._paused_seconds += seconds

    def _outcome(self, host, probe, ends):
        for name, skip in (host, Skip.CPU_BUSY), (probe.peer, Skip.PEER_BUSY):
            if self.busy[name]:
                self.busy[name] -= 1
                return skip
        self.runs.update((host, probe.peer))
        for name, role in (host, "client"), (probe.peer, "server"):
            if (fault := self.faults.get((name, probe.device))) and (outcome := fault(role)):
                return outcome
        if self.broken_paths(host, probe.peer) or self.random.random() < self._noise:
            return DEAD
        return Measurement(0.98 * min(end.data_bytes_per_second for end in ends), 1)
