"""Who is tested with whom. No host is in two pairs of a round, as it runs one test at a time.

Partners are near each other in the host list. They then mostly share a leaf, and the pairs of a
round do not slow each other on the links between switches.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence

from mlx_exporter.catalogue.blame import ACCUSERS, FAILURES_IN_SWEEP
from mlx_exporter.probes.sweep.evidence import (
    CLIENT,
    ROLES,
    Pair,
    PairOutcome,
    PartnerOutcome,
    Rail,
    SweepEvidence,
    SweepResults,
    SweptAdapter,
)
from mlx_exporter.probes.sweep.partitions import Partitions

RING_ROUNDS = 2

# After this many failures or tests that did not run, in one role, an adapter is left undecided.
_MOST_FAILURES = 8
_MOST_FAILURES_ON_A_DEAD_RAIL = 2
_MOST_NOT_RUN = 4
# A partner is not chosen again after this many failures with it.
_MOST_REPEATS = 2
# How many candidates on each side in the host list are considered as partners.
_NEIGHBORS = 4


def most_rounds(rails: int) -> int:
    """The limit on a sweep's rounds, however many hosts there are and whatever fails."""
    return 6 * rails + 8


def ring(adapters: Sequence[SweptAdapter], shift: int) -> list[list[Pair]]:
    """Two rounds, in which each adapter is the client of the next and server of the previous.

    With an odd number of adapters, one pair is left for the retests. Each rail has another `shift`,
    so that those pairs are on different hosts and fit into one round.
    """
    start = 2 * shift % max(len(adapters), 1)
    rotated = [*adapters[start:], *adapters[:start]]
    pairs = [Pair(*ends) for ends in zip(rotated, [*rotated[1:], *rotated[:1]], strict=True)]
    del pairs[len(pairs) - len(pairs) % 2 :]
    return [pairs[first::RING_ROUNDS] for first in range(RING_ROUNDS)]


def retests(
    hosts: Sequence[str], adapters: Sequence[SweptAdapter], evidence: SweepEvidence
) -> list[Pair]:
    """One round of tests for the undecided adapters of all rails. `adapters` is in host order."""
    unblamed = [adapter for adapter in adapters if adapter not in evidence.blamed]
    needs = [(a, role) for a in unblamed for role in ROLES if _needs_test(a, role, evidence)]
    load = Counter(adapter.host for adapter, _ in needs)
    # Adapters with the fewest failures go first, since they are the likeliest to pass and become
    # partners for others. Among those, the host with the most tests to run goes first, since it
    # decides how many rounds remain.
    needs.sort(
        key=lambda need: (evidence.count(need[0], need[1], PairOutcome.FAILED), -load[need[0].host])
    )
    unsuspected = [adapter for adapter in adapters if adapter not in evidence.suspects]
    partners, pairs = _Partners(hosts, unsuspected, evidence), []
    for adapter, role in needs:
        if partner := partners.take(adapter, role):
            pairs.append(Pair(adapter, partner) if role == CLIENT else Pair(partner, adapter))
    return pairs


def path_tests(
    results: SweepResults, adapters: Sequence[SweptAdapter], evidence: SweepEvidence
) -> list[Pair]:
    """One round that tells bad paths from chance, and partitions from bad adapters."""
    failures, taken, chosen = results.unexplained(evidence), set[str](), []
    testable = set(adapters)
    # Pairs with the most failures go first, since they need the fewest further rounds.
    repeats = sorted(failures, key=lambda pair: -len(failures[pair]))
    for pair in (
        *Partitions(results, evidence).next_pairs(),
        *(pair for pair in repeats if len(failures[pair]) < FAILURES_IN_SWEEP),
    ):
        if testable.issuperset(pair) and taken.isdisjoint(hosts := {end.host for end in pair}):
            taken |= hosts
            chosen.append(pair)
    return chosen


def _needs_test(adapter: SweptAdapter, role: int, evidence: SweepEvidence) -> bool:
    is_working = adapter.rail in evidence.working_rails
    most = _MOST_FAILURES if is_working else _MOST_FAILURES_ON_A_DEAD_RAIL
    return (
        not evidence.is_cleared(adapter, role)
        and evidence.count(adapter, role, PairOutcome.FAILED) < most
        and evidence.count(adapter, role, PairOutcome.NOT_RUN) < _MOST_NOT_RUN
    )


class _Partners:
    """Chooses the partners for one round."""

    def __init__(
        self, hosts: Sequence[str], adapters: Sequence[SweptAdapter], evidence: SweepEvidence
    ) -> None:
        self._hosts = hosts
        self._places = {host: place for place, host in enumerate(hosts)}
        self._adapters = set(adapters)
        self._evidence = evidence
        self._taken: set[str] = set()
        everyone: dict[Rail, list[SweptAdapter]] = defaultdict(list)
        for adapter in adapters:
            everyone[adapter.rail].append(adapter)
        self._pools: dict[tuple[Rail, int], list[SweptAdapter]] = {}
        for rail, members in everyone.items():
            for role in ROLES:
                cleared = [member for member in members if evidence.is_cleared(member, role)]
                # Blame needs ACCUSERS cleared partners. With fewer, undecided adapters are tested
                # with each other.
                self._pools[rail, role] = cleared if len(cleared) >= ACCUSERS else list(members)

    def take(self, adapter: SweptAdapter, role: int) -> SweptAdapter | None:
        if adapter.host in self._taken:
            return None
        evidence, place = self._evidence, self._places[adapter.host]
        history = [past for own in ROLES for past in evidence.outcomes(adapter, own)]
        unpassed = Counter(
            partner for partner, outcome in history if outcome is not PairOutcome.PASSED
        )
        # An adapter whose neighbour in the host list is on another switch must not be blamed for a
        # fault between the switches. So it waits for a partner that it has passed with, or for its
        # other neighbour.
        beside = (
            SweptAdapter(host, adapter.rail) for host in self._hosts[max(place - 1, 0) : place + 2]
        )
        passed = (partner for partner, outcome in history if outcome is PairOutcome.PASSED)
        closest = [
            *(other for other in passed if unpassed[other] < _MOST_REPEATS),
            *(other for other in beside if other != adapter and not unpassed[other]),
        ]
        others = [o for o in closest if o in self._adapters] or self._near(adapter, 1 - role)
        again = evidence.outcomes(adapter, role).count
        partner = min(
            (
                other
                for other in others
                if other.host not in self._taken
                and again(PartnerOutcome(other, PairOutcome.FAILED)) < _MOST_REPEATS
            ),
            key=lambda other: (unpassed[other], abs(self._places[other.host] - place)),
            default=None,
        )
        if partner:
            self._taken |= {adapter.host, partner.host}
        return partner

    def _near(self, adapter: SweptAdapter, role: int) -> list[SweptAdapter]:
        """The nearest free partners for `role`."""
        pool = self._pools.get((adapter.rail, role), [])
        while True:
            at = bisect_left(pool, self._places[adapter.host], key=lambda a: self._places[a.host])
            window = slice(max(at - _NEIGHBORS, 0), at + _NEIGHBORS + 1)
            free = [other for other in pool[window] if other.host not in self._taken]
            if len(free) == len(pool[window]):
                return [other for other in free if other != adapter]
            pool[window] = free
