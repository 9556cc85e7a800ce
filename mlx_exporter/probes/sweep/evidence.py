"""What the tests so far say of each adapter. A failed pair alone says nothing of either end."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from mlx_exporter.probes.sweep.rails import ROLES, Adapter, Pair, Rail

# With 1% of sound pairs failing, two failures would blame an innocent in one sweep of ten.
FAILURES_TO_BLAME = 3
# A small rail may have no third.
_FEWEST_PARTNERS = 2


class Mark(Enum):
    PASSED = "passed"
    FAILED = "failed"
    # The test did not take place, so it counts for nothing.
    VOID = "void"


class Meeting(NamedTuple):
    partner: Adapter
    mark: Mark


class Evidence:
    """A failure counts against an adapter only if its partner has passed in the role it had."""

    def __init__(self, marked: Iterable[tuple[Pair, Mark]]) -> None:
        self._meetings: dict[tuple[Adapter, int], list[Meeting]] = defaultdict(list)
        self._passed: set[tuple[Adapter, int]] = set()
        self._troubled: set[Adapter] = set()
        for pair, mark in marked:
            for role in ROLES:
                self._meetings[pair[role], role].append(Meeting(pair[1 - role], mark))
                if mark is Mark.PASSED:
                    self._passed.add((pair[role], role))
                elif mark is Mark.FAILED:
                    self._troubled.add(pair[role])
        self.working_rails: set[Rail] = {adapter.rail for adapter, _ in self._passed}
        # One that fails now and then has passed too, and must not count against others.
        self.doubted: set[Adapter] = set()
        self.doubted = {a for a in self._troubled if self._is_followed(a, _FEWEST_PARTNERS)}
        sound = Counter(a.rail for a in {a for a, _ in self._passed} - self.doubted)
        self.blamed = {
            adapter
            for adapter in self.doubted
            if self._is_followed(adapter, min(sound[adapter.rail], FAILURES_TO_BLAME))
        }

    def meetings(self, adapter: Adapter, role: int) -> list[Meeting]:
        return self._meetings.get((adapter, role), [])

    def count(self, adapter: Adapter, role: int, mark: Mark) -> int:
        return sum(meeting.mark is mark for meeting in self.meetings(adapter, role))

    def has_failed(self, adapter: Adapter) -> bool:
        return adapter in self._troubled

    def accusers(self, adapter: Adapter, role: int) -> list[Adapter]:
        """One for each failure that counts."""
        return [
            partner
            for partner, mark in self.meetings(adapter, role)
            if mark is Mark.FAILED
            and (partner, 1 - role) in self._passed
            and partner not in self.doubted
        ]

    def is_cleared(self, adapter: Adapter, role: int) -> bool:
        """Each failure that counts takes one more pass to outweigh."""
        if adapter not in self._troubled:
            return (adapter, role) in self._passed
        return self.count(adapter, role, Mark.PASSED) > len(self.accusers(adapter, role))

    def is_good(self, adapter: Adapter) -> bool:
        return all(self.is_cleared(adapter, role) for role in ROLES)

    def _is_followed(self, adapter: Adapter, partners: int) -> bool:
        """By its fault, from partner to partner."""
        open_roles = (role for role in ROLES if not self.is_cleared(adapter, role))
        accusers = [partner for role in open_roles for partner in self.accusers(adapter, role)]
        is_spread = len(set(accusers)) >= max(partners, _FEWEST_PARTNERS)
        return is_spread and len(accusers) >= FAILURES_TO_BLAME
