"""Who is tested with whom. No host is in two pairs of a round, as it runs one test at a time.

Partners are near each other in the host list. They then mostly share a leaf, and the pairs of a
round do not slow each other on the links between switches.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from mlx_exporter.sweep.evidence import Evidence, Mark, Meeting
from mlx_exporter.sweep.rails import CLIENT, ROLES, Adapter, Pair, Rail

RING_ROUNDS = 2

# In one role, before an adapter is given up as undecided.
_MOST_FAILURES = 6
_MOST_FAILURES_ON_A_DEAD_RAIL = 2
_MOST_VOIDS = 4
# Failures with one partner.
_MOST_REPEATS = 2
# On each side.
_NEIGHBORS = 4


def most_rounds(rails: int) -> int:
    """However many hosts there are, and whatever fails."""
    return 6 * rails + 8


def ring(adapters: Sequence[Adapter], shift: int) -> list[list[Pair]]:
    """Two rounds, in which each adapter of a rail is client of the next and server of the last.

    An odd ring leaves one pair to the retests. With a `shift` for each rail, those fit together.
    """
    start = 2 * shift % max(len(adapters), 1)
    turned = [*adapters[start:], *adapters[:start]]
    pairs = [Pair(*ends) for ends in zip(turned, [*turned[1:], *turned[:1]], strict=True)]
    del pairs[len(pairs) - len(pairs) % 2 :]
    return [pairs[first::RING_ROUNDS] for first in range(RING_ROUNDS)]


def retests(hosts: Sequence[str], adapters: Sequence[Adapter], evidence: Evidence) -> list[Pair]:
    """One round for those that are undecided, across all rails. `adapters` are in hosts' order."""
    places = {host: n for n, host in enumerate(hosts)}
    unblamed = [adapter for adapter in adapters if adapter not in evidence.blamed]
    needs = [(a, role) for a in unblamed for role in ROLES if _needs_test(a, role, evidence)]
    pools = _Pools(unblamed, evidence, places)
    load = Counter(adapter.host for adapter, _ in needs)
    # Those that failed least go first, since they are the likeliest to become partners. Then the
    # host that has most to do, which decides how many rounds remain.
    needs.sort(
        key=lambda need: (evidence.count(need[0], need[1], Mark.FAILED), -load[need[0].host])
    )
    pairs = []
    for adapter, role in needs:
        if adapter.host in pools.taken:
            continue
        if partner := _best(adapter, role, pools.near(adapter, 1 - role), evidence, places):
            pools.taken |= {adapter.host, partner.host}
            pairs.append(Pair(adapter, partner) if role == CLIENT else Pair(partner, adapter))
    return pairs


def _best(
    adapter: Adapter,
    role: int,
    others: Iterable[Adapter],
    evidence: Evidence,
    places: Mapping[str, int],
) -> Adapter | None:
    """A fault between two switches must not follow an adapter that is next to them in the list.

    So the best partner is one that it has passed with, and the next best is away from its failures.
    """
    met = [meeting for own in ROLES for meeting in evidence.meetings(adapter, own)]
    passed = {partner for partner, mark in met if mark is Mark.PASSED}
    unpassed = [partner for partner, mark in met if mark is not Mark.PASSED]

    def offset(other: Adapter) -> int:
        return places[other.host] - places[adapter.host]

    def rank(other: Adapter) -> tuple[int, ...]:
        on_its_side = sum(offset(partner) * offset(other) > 0 for partner in unpassed)
        return unpassed.count(other), other not in passed, on_its_side, abs(offset(other))

    again = evidence.meetings(adapter, role).count
    useful = (other for other in others if again(Meeting(other, Mark.FAILED)) < _MOST_REPEATS)
    return min(useful, key=rank, default=None)


def _needs_test(adapter: Adapter, role: int, evidence: Evidence) -> bool:
    is_working = adapter.rail in evidence.working_rails
    most = _MOST_FAILURES if is_working else _MOST_FAILURES_ON_A_DEAD_RAIL
    return (
        not evidence.is_cleared(adapter, role)
        and evidence.count(adapter, role, Mark.FAILED) < most
        and evidence.count(adapter, role, Mark.VOID) < _MOST_VOIDS
    )


class _Pools:
    """The partners on offer in one round."""

    def __init__(
        self, adapters: Sequence[Adapter], evidence: Evidence, places: Mapping[str, int]
    ) -> None:
        self.taken: set[str] = set()
        self._places = places
        self._all: dict[Rail, list[Adapter]] = defaultdict(list)
        self._cleared: dict[tuple[Rail, int], list[Adapter]] = defaultdict(list)
        for adapter in adapters:
            self._all[adapter.rail].append(adapter)
            for role in ROLES:
                if evidence.is_cleared(adapter, role):
                    self._cleared[adapter.rail, role].append(adapter)
        # It takes two to bear a fault out. With fewer, the undecided try each other.
        self._trusted = {key for key, pool in self._cleared.items() if len(pool) >= 2}

    def near(self, adapter: Adapter, role: int) -> Iterator[Adapter]:
        """Free partners for `role`."""
        key = adapter.rail, role
        pool = self._cleared[key] if key in self._trusted else self._all[adapter.rail]
        while True:
            at = bisect_left(pool, self._places[adapter.host], key=lambda a: self._places[a.host])
            window = slice(max(at - _NEIGHBORS, 0), at + _NEIGHBORS + 1)
            free = [other for other in pool[window] if other.host not in self.taken]
            if len(free) == len(pool[window]):
                return (other for other in free if other != adapter)
            pool[window] = free
