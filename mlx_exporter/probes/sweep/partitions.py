"""Tells sound adapters that are cut off together from bad ones.

Say that gpu02, gpu07 and gpu11 share a leaf whose uplinks are cut. Each fails with its neighbours
in the host list, which pass with others, so each is blamed. Only a test between two of them shows
that they are sound.

Adapters that are linked by passed tests form a group. A group is a partition if a blamed member
has passed both ways with another, and none of the failures that count against it is in the group.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from mlx_exporter.probes.sweep.evidence import (
    ROLES,
    Pair,
    PairOutcome,
    Rail,
    SweepEvidence,
    SweepResults,
    SweptAdapter,
)

# After this many tests that did not pass, a blamed adapter is tried only with likely partners,
# and after twice as many with none.
_MOST_TRIES = 4
# How many partners are proposed for an adapter in one round, since some will be taken.
_CHOICES = 8

Group = frozenset[SweptAdapter]


class Partitions:
    def __init__(self, results: SweepResults, evidence: SweepEvidence) -> None:
        self._results = results
        self._evidence = evidence
        self._passed: set[Pair] = set()
        self._reached: dict[SweptAdapter, set[SweptAdapter]] = defaultdict(set)
        self._failed: dict[SweptAdapter, set[SweptAdapter]] = defaultdict(set)
        self._tries: Counter[SweptAdapter] = Counter()
        for test in results.tests:
            if test.outcome is PairOutcome.PASSED:
                self._passed.add(test.pair)
            elif test.is_of_path:
                self._tries.update(test.pair)
            if test.outcome is not PairOutcome.NOT_RUN:
                partners = self._reached if test.outcome is PairOutcome.PASSED else self._failed
                partners[test.pair.client].add(test.pair.server)
                partners[test.pair.server].add(test.pair.client)
        self._testable = set(results.testable())
        self._groups: dict[SweptAdapter, Group] = {}
        cut_off = filter(self._is_cut_off, sorted(evidence.blamed))
        self.found: list[Group] = list(dict.fromkeys(map(self._group, cut_off)))
        self._members = {member for group in self.found for member in group}

    def next_pairs(self) -> list[Pair]:
        """The tests that could show a blamed adapter to be in a partition, the likeliest first.

        Its partners are the others that failed and are not good, and the ends of paths that fail.
        """
        results, evidence = self._results, self._evidence
        ends = {end for pair in results.unexplained(evidence) for end in pair}
        partners: dict[Rail, set[SweptAdapter]] = defaultdict(set)
        for adapter in self._testable:
            if adapter in ends or (evidence.has_failed(adapter) and not evidence.is_good(adapter)):
                partners[adapter.rail].add(adapter)
        places = {host: place for place, host in enumerate(results.hosts)}
        switches = {adapter: self._switches(adapter) for adapter in self._testable}
        ranked = []
        for adapter in self._unexplained():
            options, fellows = [], self._fellows(adapter)
            for other, pair in self._untried(adapter, partners[adapter.rail] | fellows):
                has_passed = other in self._reached[adapter]
                shares_switch = not switches[other].isdisjoint(switches[adapter])
                is_likely = (
                    has_passed or shares_switch or other in self._members or other in fellows
                )
                if self._tries[adapter] < _MOST_TRIES * (2 if is_likely else 1):
                    distance = abs(places[adapter.host] - places[other.host])
                    # A host that is in no partition so far has the most to gain.
                    rank = not has_passed, not shares_switch, bool(fellows), not is_likely, distance
                    options.append((rank, pair))
            ranked += sorted(options)[:_CHOICES]
        return [pair for _, pair in sorted(ranked)]

    def unsettled(self) -> set[SweptAdapter]:
        """Blamed adapters that are yet to be tried with hosts of their partition on another rail.

        A host runs one test a round, so the rounds can run out when all its rails are cut off.
        """
        return {a for a in self._unexplained() if any(self._untried(a, self._fellows(a)))}

    def failures_across(self, pair: Pair) -> int:
        """How many pairs have failed between the groups of its two ends, if those differ."""
        near, far = map(self._group, pair)
        return 0 if near == far else sum(len(self._failed[member] & far) for member in near)

    def _fellows(self, adapter: SweptAdapter) -> set[SweptAdapter]:
        """Its namesakes on the hosts with which its host is in a partition."""
        hosts = ({member.host for member in group} for group in self.found)
        others = (host for own in hosts if adapter.host in own for host in own)
        return {SweptAdapter(host, adapter.rail) for host in others} & self._testable

    def _unexplained(self) -> Iterator[SweptAdapter]:
        """The blamed that are in no partition. One that works in one role is not cut off."""
        for adapter in self._evidence.blamed & self._testable - self._members:
            if not any(self._evidence.is_cleared(adapter, role) for role in ROLES):
                yield adapter

    def _untried(
        self, adapter: SweptAdapter, others: set[SweptAdapter]
    ) -> Iterator[tuple[SweptAdapter, Pair]]:
        """Each partner with its next test. One failure with a group stands for all its members."""
        out_of_reach = set(map(self._group, self._failed[adapter]))
        for other in others - {adapter}:
            pairs = [
                p for p in (Pair(adapter, other), Pair(other, adapter)) if p not in self._passed
            ]
            if pairs and self._group(other) not in out_of_reach:
                yield other, pairs[0]

    def _is_cut_off(self, adapter: SweptAdapter) -> bool:
        # Two adapters that fail now and then can pass once by chance, so both ways must pass.
        both_ways = ({(adapter, other), (other, adapter)} for other in self._reached[adapter])
        accusers = (other for role in ROLES for other in self._evidence.accusers(adapter, role))
        return any(map(self._passed.issuperset, both_ways)) and self._group(adapter).isdisjoint(
            accusers
        )

    def _group(self, adapter: SweptAdapter) -> Group:
        if adapter not in self._groups:
            members, new = set[SweptAdapter](), {adapter}
            while new:
                members |= new
                new = {other for member in new for other in self._reached[member]} - members
            self._groups |= dict.fromkeys(members, frozenset(members))
        return self._groups[adapter]

    def _switches(self, adapter: SweptAdapter) -> set[str]:
        port_info = self._results.ports[adapter.host].get(adapter.rail)
        links = port_info.links if port_info else ()
        return {link.neighbor.switch_id for link in links if link.neighbor}
