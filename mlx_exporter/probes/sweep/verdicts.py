"""Turns the results of a sweep into a verdict on each adapter."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mlx_exporter.cables.cabling import Neighbor
from mlx_exporter.catalogue.blame import FAILURES_IN_SWEEP, OUTAGE_HOSTS, RAIL_OUTAGE_HOSTS_IN_SWEEP
from mlx_exporter.catalogue.probe_failures import AT_FAULT
from mlx_exporter.probes.protocol import PortInfo
from mlx_exporter.probes.result import Failure
from mlx_exporter.probes.sweep.evidence import (
    ROLE_NAMES,
    ROLES,
    Pair,
    PairOutcome,
    PairTest,
    Rail,
    SweepEvidence,
    SweepResults,
    SweptAdapter,
)
from mlx_exporter.probes.sweep.partitions import Group, Partitions
from mlx_exporter.runtime.hostlists import fold

AdapterVerdict = Literal["good", "bad", "untested"]


@dataclass(frozen=True, slots=True)
class Judgement:
    host: str
    # None for a host of which no adapter is known.
    rail: Rail | None
    verdict: AdapterVerdict
    explanation: str | None = None
    port_info: PortInfo | None = None
    tests: Sequence[PairTest] = ()
    # The test that shows best what is wrong.
    example: PairTest | None = None

    @property
    def fault(self) -> Failure | None:
        return self.port_info.fault if self.port_info else None

    @property
    def neighbors(self) -> list[Neighbor]:
        return (
            [link.neighbor for link in self.port_info.links if link.neighbor]
            if self.port_info
            else []
        )


@dataclass(frozen=True, slots=True)
class Outage:
    """Adapters that fail together, so that none of them is blamed."""

    kind: Literal["rail", "switch", "path", "partition"]
    name: str
    members: Sequence[Judgement]

    @property
    def description(self) -> str:
        if self.kind == "partition":
            return f"the partition {self.name} is cut off from the other hosts"
        return f"{'the' if self.kind == 'path' else 'all of'} {self.kind} {self.name} fails"


@dataclass(frozen=True, slots=True)
class Conclusion:
    judgements: list[Judgement]
    outages: list[Outage]

    @property
    def is_all_good(self) -> bool:
        return all(judgement.verdict == "good" for judgement in self.judgements)


def conclude(results: SweepResults) -> Conclusion:
    evidence = results.evidence()
    partitions = Partitions(results, evidence)
    judged = list(_AdapterJudge(results, evidence, partitions.unsettled()).judgements())
    outages = [*_dead_rails(judged, evidence), *_partitions(judged, partitions.found)]
    judged = _without_blame(judged, outages)
    outages += _dead_switches(judged)
    outages += _dead_paths(judged, results.unexplained(evidence), partitions)
    return Conclusion(_without_blame(judged, outages), outages)


class _AdapterJudge:
    def __init__(
        self, results: SweepResults, evidence: SweepEvidence, unsettled: set[SweptAdapter]
    ) -> None:
        self._unsettled = unsettled
        self._results = results
        self._evidence = evidence
        self._tests: dict[SweptAdapter, list[PairTest]] = defaultdict(list)
        for test in results.tests:
            for adapter in test.pair:
                self._tests[adapter].append(test)

    def judgements(self) -> Iterator[Judgement]:
        results = self._results
        rails = results.rails()
        for host in results.hosts:
            ports = results.ports.get(host, {})
            yield from (self._judge(SweptAdapter(host, rail), ports) for rail in rails)
            if not rails:
                nothing = "it has no RDMA device" if host in results.ports else "it was not asked"
                yield Judgement(host, None, "untested", results.dropped.get(host, nothing))

    def _judge(self, adapter: SweptAdapter, ports: Mapping[Rail, PortInfo]) -> Judgement:
        results, evidence = self._results, self._evidence
        port_info, tests = ports.get(adapter.rail), self._tests.get(adapter, [])
        accusers = {partner for role in ROLES for partner in evidence.accusers(adapter, role)}
        failed = [test for test in tests if test.outcome is PairOutcome.FAILED]
        counted = [test for test in failed if accusers.intersection(test.pair)]
        unpassed = (
            counted or failed or [test for test in tests if test.outcome is PairOutcome.NOT_RUN]
        )

        def found(verdict: AdapterVerdict, why: str, *, shows_test: bool = False) -> Judgement:
            example = unpassed[-1] if unpassed and shows_test else None
            return Judgement(adapter.host, adapter.rail, verdict, why, port_info, tests, example)

        if port_info and port_info.fault:
            return found("bad", port_info.fault.explanation)
        if adapter in self._unsettled:
            why = "it may be cut off, as another rail of its host is; sweep this rail alone to tell"
            return found("untested", why)
        if adapter in evidence.blamed:
            # A failure that may be the host's set-up counts against an adapter only if another
            # adapter of that host passes.
            is_setup = all(t.failure and AT_FAULT[t.failure.reason] != "fabric" for t in counted)
            if is_setup and not any(evidence.is_good(SweptAdapter(adapter.host, r)) for r in ports):
                return found("untested", "the host cannot run the test", shows_test=True)
            what = "failed" if any(test.failure for test in counted) else "was slow"
            partners = fold(partner.host for partner in accusers)
            sound = [
                f"; as {ROLE_NAMES[r]} it passed" for r in ROLES if evidence.is_cleared(adapter, r)
            ]
            why = f"it {what} with {partners}, which pass with others{''.join(sound)}"
            return found("bad", why, shows_test=True)
        if adapter.host in results.dropped:
            return found("untested", results.dropped[adapter.host])
        if not port_info and adapter.host in results.ports:
            return found("untested", "it is missing, or left out by the host's `devices`")
        if evidence.is_good(adapter):
            return Judgement(adapter.host, adapter.rail, "good", None, port_info, tests)
        if not results.is_complete:
            why = "the sweep was interrupted" + " before its failure was retested" * bool(failed)
            return found("untested", why, shows_test=bool(failed))
        if failed:
            why = "it failed, with too few sound partners to tell which end is at fault"
            return found("untested", why, shows_test=True)
        if unpassed:
            return found("untested", "its tests gave no usable result", shows_test=True)
        return found("untested", "it had no partner, or came up too late")


def _dead_rails(judged: list[Judgement], evidence: SweepEvidence) -> Iterator[Outage]:
    rails: dict[Rail, list[Judgement]] = defaultdict(list)
    for judgement in judged:
        if judgement.rail and judgement.port_info and judgement.rail not in evidence.working_rails:
            rails[judgement.rail].append(judgement)
    for rail, members in rails.items():
        failed = [
            m for m in members if m.example and evidence.has_failed(SweptAdapter(m.host, rail))
        ]
        down = members if all(m.fault for m in members) else []
        if max(len(failed), len(down)) >= RAIL_OUTAGE_HOSTS_IN_SWEEP:
            yield Outage("rail", str(rail), [m for m in members if m.fault or m.example])


def _partitions(judged: list[Judgement], groups: list[Group]) -> Iterator[Outage]:
    for group in groups:
        own = [j for j in judged if (j.host, j.rail) in group]
        # A port that has gone down since is bad all the same.
        if members := [j for j in own if j.verdict != "good" and not j.fault]:
            yield Outage("partition", f"{fold(j.host for j in own)} on {own[0].rail}", members)


def _dead_switches(judged: list[Judgement]) -> Iterator[Outage]:
    switches: dict[str, list[tuple[Neighbor, Judgement]]] = defaultdict(list)
    for judgement in judged:
        for neighbor in judgement.neighbors:
            switches[neighbor.switch_id].append((neighbor, judgement))
    for links in switches.values():
        bad = [judgement for _, judgement in links if judgement.verdict == "bad"]
        is_alive = any(judgement.verdict == "good" for _, judgement in links)
        if not is_alive and len({judgement.host for judgement in bad}) >= OUTAGE_HOSTS:
            yield Outage("switch", links[0][0].name, bad)


def _dead_paths(
    judged: list[Judgement], failures: Mapping[Pair, list[PairTest]], partitions: Partitions
) -> Iterator[Outage]:
    good = {(j.host, j.rail): j for j in judged if j.verdict == "good"}
    for pair, tests in failures.items():
        # The rounds can run out before a pair is repeated. Other pairs then stand in for it.
        count = max(len(tests), partitions.failures_across(pair))
        if count >= FAILURES_IN_SWEEP and all(end in good for end in pair):
            name = f"{pair.client.host} to {pair.server.host} on {pair.client.rail}"
            yield Outage("path", name, [replace(good[end], example=tests[-1]) for end in pair])


def _without_blame(judged: list[Judgement], outages: list[Outage]) -> list[Judgement]:
    outage_of = {
        (member.host, member.rail): outage.description
        for outage in outages
        for member in outage.members
    }
    return [
        replace(j, verdict="untested", explanation=outage)
        if (outage := outage_of.get((j.host, j.rail)))
        else j
        for j in judged
    ]
