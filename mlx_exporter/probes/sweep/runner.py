"""Runs a sweep.

It asks every host for its ports, tests each rail in a ring, retests the adapters and paths that are
still undecided, and finally asks every host for its ports again.
"""

import asyncio
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.device_lists import is_listed
from mlx_exporter.config.probes import Probe, split_address
from mlx_exporter.config.values import ConfigError
from mlx_exporter.host.values import BYTES_PER_GIGABIT
from mlx_exporter.probes.client import PeerRefusedError, ResponderClient, UnreachableError
from mlx_exporter.probes.protocol import (
    Connect,
    Credentials,
    Describe,
    Ended,
    Finish,
    HostPorts,
    PortInfo,
)
from mlx_exporter.probes.result import Failure, Measurement, ProbeResult, Skip
from mlx_exporter.probes.sweep.evidence import Pair, PairOutcome, PairTest, Rail, SweepResults
from mlx_exporter.probes.sweep.pairing import RING_ROUNDS, most_rounds, path_tests, retests, ring
from mlx_exporter.runtime.hostlists import fold, is_named

# A host is left out after it was busy this many times in a row. One of its own probes can account
# for two.
_MOST_REFUSALS = 3
_RATE_LIMITED = "its responder.max_runs_per_hour is reached"

_DESCRIBE_SECONDS = 15
_FINISH_SECONDS = 4
# Added to a test's timeout, for checking that the host is idle and for fetching the server's error.
_GRACE_SECONDS = 15


@dataclass(frozen=True, slots=True)
class SweepPlan:
    hosts: list[str]
    # The items of a list of devices.
    devices: Sequence[str]
    # The probe that every pair runs. Its hosts and device are filled in for each test.
    probe: Probe
    # No GPU, one for all rails, or one for each device or rail.
    gpus: Sequence[int] = ()


class SweepClient:
    """Sends a sweep's requests to the hosts' responders."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials

    async def describe(self, host: str, probe: Probe) -> HostPorts | str:
        """The host's ports, or why it takes no part."""
        request = Describe(probe.workload, probe.cuda_device is not None)
        try:
            return (await self._responder(host).ask(request, HostPorts, _DESCRIBE_SECONDS))[0]
        except UnreachableError as error:
            return f"it cannot be reached: {error}"
        except PeerRefusedError as error:
            return f"it refused: {error}"

    async def test(self, host: str, probe: Probe) -> ProbeResult:
        """Has `host` run `probe`. Both ends are free when this returns or is cancelled."""
        assert probe.peer
        run, result = os.urandom(16).hex(), None
        timeout = float(probe.timeout)
        request = Connect(run, probe.peer, probe.workload, probe.near, timeout, probe.gid_subnet)
        try:
            result = await self._connect(host, request)
            return result
        finally:
            # Finish the run on both hosts, since a client that has died cannot stop its server.
            if not (result and isinstance(result.outcome, Measurement)):
                ends = map(self._responder, (host, probe.peer))
                await asyncio.gather(*(end.tell(Finish(run), _FINISH_SECONDS) for end in ends))

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _connect(self, host: str, request: Connect) -> ProbeResult:
        try:
            seconds = request.timeout + _GRACE_SECONDS
            return (await self._responder(host).ask(request, Ended, seconds))[0].result
        except UnreachableError as error:
            return ProbeResult(Failure(Reason.PEER_UNREACHABLE, f"cannot reach {host}: {error}"))
        except PeerRefusedError as error:
            if error.is_busy:
                said = (skip for skip in Skip if str(error) == f"busy: {skip}")
                return ProbeResult(next(said, Skip.ANOTHER_PROBE))
            return ProbeResult(Failure(Reason.REFUSED_BY_PEER, f"{host} refused: {error}"))

    def _responder(self, host: str) -> ResponderClient:
        return ResponderClient(host, self._credentials)


class SweepRunner:
    def __init__(self, plan: SweepPlan, client: SweepClient, say: Callable[[str], None]) -> None:
        # Kept up to date, so that an interrupted sweep can still report.
        self.results = SweepResults(list(plan.hosts))
        self._plan = plan
        self._client = client
        self._say = say
        self._probes: dict[Rail, Probe] = {}
        self._names: dict[str, str] = {}
        # The rails that hosts have, each with the PCI addresses of its devices.
        self._seen: dict[Rail, set[str | None]] = defaultdict(set)
        self._rate_limited: set[str] = set()
        self._refusals: Counter[str] = Counter()

    async def run(self) -> None:
        results = self.results
        self._say(f"Asking {len(results.hosts):,} hosts for their devices.")
        await self._ask_for_ports(results.hosts)
        self._require_matches()
        rails = results.rails()
        self._probes = {rail: self._probe_for(rail, rails) for rail in rails}
        for index, rail in enumerate(rails):
            adapters = [adapter for adapter in results.testable() if adapter.rail == rail]
            for step, pairs in enumerate(ring(adapters, index), RING_ROUNDS * index + 1):
                await self._run_round(f"[{step}/{RING_ROUNDS * len(rails)}] {rail}", pairs)
        steps = most_rounds(len(rails)) - results.rounds
        for step in range(1, steps + 1):
            adapters = [adapter for adapter in results.testable() if adapter.rail in self._probes]
            evidence = results.evidence()
            pairs = retests(results.hosts, adapters, evidence)
            # Paths come last, but are not left out when the rounds run short.
            is_turn_of_paths = not pairs or steps - step < len(rails)
            if is_turn_of_paths and (paths := path_tests(results, adapters, evidence)):
                await self._run_round(f"[retest {step}]", paths, is_of_path=True)
            elif pairs:
                await self._run_round(f"[retest {step}]", pairs)
            else:
                break
        # A host or link that has failed since its last test is not accepted.
        await self._ask_for_ports(results.hosts)
        results.is_complete = True

    def _require_matches(self) -> None:
        """Refuse an item that matches nothing, or a typo would leave a rail untested."""
        known = [(rail, address) for rail, own in self._seen.items() for address in own]
        for item in self._plan.devices if known else ():
            if not any(is_listed(item, rail.device, at, rail.port) for rail, at in known):
                names = fold(map(str, self._seen))
                raise ConfigError(
                    f"--devices: no host has a device like {item!r}; they have {names}"
                )

    def _probe_for(self, rail: Rail, rails: list[Rail]) -> Probe:
        probe, gpus = self._plan.probe, self._plan.gpus
        devices = list(dict.fromkeys(own.device for own in rails))
        if len(gpus) not in (0, 1, len(devices), len(rails)):
            names = ", ".join(devices)
            raise ConfigError(f"--cuda-device: give one GPU, or one for each of {names}")
        index = rails.index(rail) if len(gpus) == len(rails) else devices.index(rail.device)
        gpu = gpus[index % len(gpus)] if gpus else None
        # A probe's own limit follows its slower end, which would pass a link that trained at too
        # low a rate. So the limit comes from the rail's best rate.
        due = self.results.due_bytes_per_second(rail) * (2 if probe.bidirectional else 1)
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

    async def _run_round(self, title: str, pairs: list[Pair], *, is_of_path: bool = False) -> None:
        results = self.results
        pairs = [p for p in pairs if results.dropped.keys().isdisjoint(end.host for end in p)]
        if not pairs:
            return
        results.rounds += 1
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(self._test(pair)) for pair in pairs]
        tests = [
            PairTest(results.rounds, pair, *task.result(), is_of_path)
            for pair, task in zip(pairs, running, strict=True)
        ]
        results.tests += tests
        counts = Counter(test.outcome for test in tests)
        words = {
            PairOutcome.PASSED: "passed",
            PairOutcome.FAILED: "failed or slow",
            PairOutcome.NOT_RUN: "not run",
        }
        description = ", ".join(
            f"{counts[outcome]:,} {word}" for outcome, word in words.items() if counts[outcome]
        )
        self._say(f"{title} pairs: {description}")
        if self._count_refusals(tests):
            await self._client.pause(self._plan.probe.workload.seconds)

    async def _test(self, pair: Pair) -> tuple[Probe, ProbeResult]:
        hosts = client, server = pair.client.host, pair.server.host
        probe = replace(self._probes[pair.client.rail], peer=server)
        result = await self._client.test(client, probe)
        if not isinstance(result.outcome, Measurement):
            # A host that dies fails its partner's test, which is no adapter's fault.
            await self._ask_for_ports(hosts)
            if gone := [host for host in hosts if host in self.results.dropped]:
                failure = Failure(Reason.PEER_UNREACHABLE, f"{gone[0]} left the sweep")
                result = ProbeResult(failure, result.near, result.far)
        return probe, result

    def _count_refusals(self, tests: list[PairTest]) -> bool:
        """Leave out the hosts that stay busy. Return whether a busy host is worth waiting for."""
        is_worth_waiting = False
        for test in tests:
            client, server = (end.host for end in test.pair)
            if not isinstance(skip := test.result.outcome, Skip):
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

    async def _ask_for_ports(self, hosts: Iterable[str]) -> None:
        results, plan = self.results, self._plan
        asked = [host for host in hosts if host not in results.dropped]
        answers = await asyncio.gather(*(self._client.describe(h, plan.probe) for h in asked))
        answered = {}
        for host, answer in zip(asked, answers, strict=True):
            if isinstance(answer, str):
                self._drop(host, f"during the sweep, {answer}" if host in results.ports else answer)
            elif (name := self._names.setdefault(answer.exporter, host)) != host:
                self._leave_out_twin(host, name)
            else:
                answered[host] = answer.offers
                if answer.is_rate_limited:
                    self._rate_limited.add(host)
        offers = [offer for own in answered.values() for offer in own]
        for offer in sorted(offers, key=_is_unresponsive):
            for rail in self._rails_of(offer):
                self._seen[rail].add(offer.pci_address)
        devices = ",".join(plan.devices)
        for host, own in answered.items():
            results.ports[host] = {
                rail: offer
                for offer in own
                for rail in self._rails_of(offer)
                for address in ([offer.pci_address] if offer.pci_address else self._seen[rail])
                if is_listed(devices, rail.device, address, rail.port)
            }

    def _rails_of(self, offer: PortInfo) -> list[Rail]:
        """A host cannot list the ports of a device that hangs, so those of its namesakes count."""
        end = offer.end
        alike = [r for r in self._seen if r.device == end.device] if _is_unresponsive(offer) else []
        return alike or [Rail(end.device, end.port)]

    def _leave_out_twin(self, host: str, first: str) -> None:
        """Two entries lead to one exporter. Of two names, one may be meant for another host."""
        why = f"it is the same exporter as {first}"
        if host in self.results.ports or all(is_named(split_address(h)[0]) for h in (host, first)):
            self._drop(host, why)
        else:
            self.results.hosts.remove(host)
            self._say(f"{host} is not tested again: {why}.")

    def _drop(self, host: str, why: str) -> None:
        self.results.dropped[host] = why
        self._say(f"{host} is left out: {why}.")


def _is_unresponsive(offer: PortInfo) -> bool:
    return offer.fault is not None and offer.fault.reason is Reason.TIMEOUT
