"""Runs a sweep: a roll call, a ring on each rail, retests, repeats, and a last roll call."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.probes import Probe
from mlx_exporter.config.values import ConfigError
from mlx_exporter.host.values import BYTES_PER_GIGABIT
from mlx_exporter.probes.result import Failure, Measurement, ProbeResult, Skip
from mlx_exporter.probes.sweep.evidence import Mark
from mlx_exporter.probes.sweep.pairing import RING_ROUNDS, most_rounds, repeats, retests, ring
from mlx_exporter.probes.sweep.rails import Pair, Rail
from mlx_exporter.probes.sweep.record import Record, Trial
from mlx_exporter.probes.sweep.responders import Responders
from mlx_exporter.runtime.hostlists import fold

# In a row. A host's own probe can account for two.
_MOST_REFUSALS = 3
_RATE_LIMITED = "its responder.max_runs_per_hour is reached"


@dataclass(frozen=True, slots=True)
class Plan:
    hosts: list[str]
    globs: Sequence[str]
    # What each pair runs, but for its hosts and device.
    probe: Probe
    # None, one for all rails, or one for each.
    gpus: Sequence[int] = ()


class Conductor:
    def __init__(self, plan: Plan, responders: Responders, say: Callable[[str], None]) -> None:
        # It holds what is known so far, if the sweep is interrupted.
        self.record = Record(plan.hosts)
        self._plan = plan
        self._responders = responders
        self._say = say
        self._probes: dict[Rail, Probe] = {}
        self._names: dict[str, str] = {}
        self._seen: set[Rail] = set()
        self._rate_limited: set[str] = set()
        self._refusals: Counter[str] = Counter()

    async def run(self) -> None:
        record = self.record
        self._say(f"Asking {len(record.hosts):,} hosts for their devices.")
        await self._call_roll(record.hosts)
        self._require_matches()
        rails = record.rails()
        self._probes = {rail: self._probe_for(rail, rails) for rail in rails}
        for index, rail in enumerate(rails):
            adapters = [adapter for adapter in record.testable() if adapter.rail == rail]
            for step, pairs in enumerate(ring(adapters, index), RING_ROUNDS * index + 1):
                await self._play(f"[{step}/{RING_ROUNDS * len(rails)}] {rail}", pairs)
        for step in range(1, most_rounds(len(rails)) - record.rounds + 1):
            adapters = [adapter for adapter in record.testable() if adapter.rail in self._probes]
            evidence = record.evidence()
            if pairs := retests(record.hosts, adapters, evidence):
                await self._play(f"[retest {step}]", pairs)
            elif pairs := repeats(record.unexplained(evidence), adapters):
                await self._play(f"[retest {step}]", pairs, is_repeat=True)
            else:
                break
        # A host or link that has failed since its last test is not accepted.
        await self._call_roll(record.hosts)
        record.is_complete = True

    def _require_matches(self) -> None:
        """A slip in one glob would have a rack accepted with a rail untested."""
        for glob in self._plan.globs if self._seen else ():
            if not any(rail.matches([glob]) for rail in self._seen):
                names = fold(map(str, self._seen))
                raise ConfigError(
                    f"--devices: no host has a device like {glob!r}; they have {names}"
                )

    def _probe_for(self, rail: Rail, rails: list[Rail]) -> Probe:
        probe, gpus = self._plan.probe, self._plan.gpus
        if len(gpus) not in (0, 1, len(rails)):
            names = ", ".join(map(str, rails))
            raise ConfigError(f"--cuda-device: give one GPU, or one for each of {names}")
        gpu = gpus[rails.index(rail) % len(gpus)] if gpus else None
        # A probe is held to its slower end, which would pass a link that has trained too low.
        due = self.record.due_bytes_per_second(rail) * (2 if probe.bidirectional else 1)
        least = max(
            due / BYTES_PER_GIGABIT * probe.min_line_rate_ratio, probe.min_bandwidth_gbps or 0
        )
        return replace(
            probe,
            device=rail.device,
            port=rail.port,
            cuda_device=gpu,
            min_bandwidth_gbps=None if probe.workload.is_latency else least or None,
        )

    async def _play(self, title: str, pairs: list[Pair], *, is_repeat: bool = False) -> None:
        record = self.record
        pairs = [p for p in pairs if record.dropped.keys().isdisjoint(end.host for end in p)]
        if not pairs:
            return
        record.rounds += 1
        async with asyncio.TaskGroup() as tasks:
            tests = [tasks.create_task(self._test(pair)) for pair in pairs]
        trials = [
            Trial(record.rounds, pair, *test.result(), is_repeat)
            for pair, test in zip(pairs, tests, strict=True)
        ]
        record.trials += trials
        counts = Counter(trial.mark for trial in trials)
        words = {Mark.PASSED: "passed", Mark.FAILED: "failed or slow", Mark.VOID: "not run"}
        told = ", ".join(f"{counts[mark]:,} {word}" for mark, word in words.items() if counts[mark])
        self._say(f"{title} pairs: {told}")
        if self._count_refusals(trials):
            await self._responders.pause(self._plan.probe.workload.seconds)

    async def _test(self, pair: Pair) -> tuple[Probe, ProbeResult]:
        hosts = client, server = pair.client.host, pair.server.host
        probe = replace(self._probes[pair.client.rail], peer=server)
        result = await self._responders.test(client, probe)
        if not isinstance(result.outcome, Measurement):
            # A host that dies fails its partner's test, which is no adapter's fault.
            await self._call_roll(hosts)
            if gone := [host for host in hosts if host in self.record.dropped]:
                failure = Failure(Reason.PEER_UNREACHABLE, f"{gone[0]} left the sweep")
                result = ProbeResult(failure, result.near, result.far)
        return probe, result

    def _count_refusals(self, trials: list[Trial]) -> bool:
        """Drops the hosts that stay busy, and tells whether another may soon be free."""
        is_worth_waiting = False
        for trial in trials:
            client, server = (end.host for end in trial.pair)
            if not isinstance(skip := trial.result.outcome, Skip):
                self._refusals[client] = self._refusals[server] = 0
                continue
            busy = server if skip is Skip.PEER_BUSY else client
            self._refusals[busy] += 1
            if busy in self._rate_limited:
                self._drop(busy, _RATE_LIMITED)
            elif self._refusals[busy] >= _MOST_REFUSALS:
                self._drop(busy, "it is busy, with work on its CPUs or ports or with another test")
            else:
                is_worth_waiting = True
        return is_worth_waiting

    async def _call_roll(self, hosts: Iterable[str]) -> None:
        record, plan = self.record, self._plan
        asked = [host for host in hosts if host not in record.dropped]
        answers = await asyncio.gather(*(self._responders.describe(h, plan.probe) for h in asked))
        for host, answer in zip(asked, answers, strict=True):
            if isinstance(answer, str):
                self._drop(host, f"during the sweep, {answer}" if host in record.offers else answer)
            elif (name := self._names.setdefault(answer.exporter, host)) != host:
                self._drop(host, f"it is the same exporter as {name}")
            else:
                rails = {Rail(offer.end.device, offer.end.port): offer for offer in answer.offers}
                self._seen.update(rails)
                record.offers[host] = {r: o for r, o in rails.items() if r.matches(plan.globs)}
                if answer.is_rate_limited:
                    self._rate_limited.add(host)

    def _drop(self, host: str, why: str) -> None:
        self.record.dropped[host] = why
        self._say(f"{host} is left out: {why}.")
