"""The results of a sweep's tests, and what they show about each adapter.

A test has two ends, so one failure does not show which end is at fault. The sweep has to find the
bad adapter without blaming its partners, although sound pairs also fail now and then.

For example, gpu03 fails as the server of gpu02. Both are tested again. gpu02 passes as the client
of gpu01, so its failure with gpu03 counts against gpu03. When gpu03 has also failed with gpu01 and
gpu04, which pass with others, it is blamed.

Client and server are judged apart, because a fault can be in one direction only. A failure counts
against an adapter if the partner has passed a test in the role that it had, and is no suspect.
An adapter is in one of these states:

- Undecided: it needs more tests in at least one role.
- Good: in both roles, it has more passes than failures that count.
- Suspect: in the roles in which it is not cleared, FAILURES_IN_SWEEP failures count against it,
  from at least ACCUSERS partners.
- Blamed: a suspect whose failures are with FAILURES_IN_SWEEP different partners, or with as many
  as its rail has sound adapters.

Sound adapters that are cut off from the others fail with them just as bad ones do. So the blamed
are also tested with each other, as `partitions.py` describes.

These always hold:

- The states are worked out afresh from all the tests, so the order of the tests does not matter.
- A test that did not run counts neither for nor against an adapter.
- Nobody is blamed on a rail on which no test has passed.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from mlx_exporter.catalogue.blame import ACCUSERS, FAILURES_IN_SWEEP
from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.probes import Probe
from mlx_exporter.probes.protocol import PortInfo
from mlx_exporter.probes.report import grade, verdict_on
from mlx_exporter.probes.result import Failure, ProbeResult

_NEVER_BEGAN = (Reason.PEER_UNREACHABLE, Reason.REFUSED_BY_PEER, Reason.PERFTEST_MISSING)


class Rail(NamedTuple):
    """The ports that have one name on all hosts."""

    device: str
    port: int = 1

    def __str__(self) -> str:
        return self.device if self.port == 1 else f"{self.device}/{self.port}"

    @property
    def order(self) -> tuple[str, int]:
        """mlx5_10 comes after mlx5_9."""
        return re.sub(r"\d+", lambda number: number[0].zfill(9), self.device), self.port


class SweptAdapter(NamedTuple):
    host: str
    rail: Rail


class Pair(NamedTuple):
    """The two ends of a test. They are indexed by role: CLIENT or SERVER."""

    client: SweptAdapter
    server: SweptAdapter


ROLES = CLIENT, SERVER = 0, 1
ROLE_NAMES = Pair._fields


class PairOutcome(Enum):
    PASSED = "passed"
    FAILED = "failed"
    # The test did not take place, so it counts for nothing.
    NOT_RUN = "not_run"


class PartnerOutcome(NamedTuple):
    partner: SweptAdapter
    outcome: PairOutcome


class SweepEvidence:
    """The state of each adapter, worked out from the outcomes of all tests so far."""

    def __init__(self, outcomes: Iterable[tuple[Pair, PairOutcome]]) -> None:
        self._outcomes: dict[tuple[SweptAdapter, int], list[PartnerOutcome]] = defaultdict(list)
        self._passed: set[tuple[SweptAdapter, int]] = set()
        self._failed: set[SweptAdapter] = set()
        for pair, outcome in outcomes:
            for role in ROLES:
                self._outcomes[pair[role], role].append(PartnerOutcome(pair[1 - role], outcome))
                if outcome is PairOutcome.PASSED:
                    self._passed.add((pair[role], role))
                elif outcome is PairOutcome.FAILED:
                    self._failed.add(pair[role])
        self.working_rails: set[Rail] = {adapter.rail for adapter, _ in self._passed}
        # An adapter that fails intermittently has passed too, but its failures must not count
        # against its partners. Suspects are found while this set is still empty.
        self.suspects: set[SweptAdapter] = set()
        self.suspects = {a for a in self._failed if self._fails_with_several(a, ACCUSERS)}
        sound = Counter(a.rail for a in {a for a, _ in self._passed} - self.suspects)
        self.blamed = {
            adapter
            for adapter in self.suspects
            if self._fails_with_several(adapter, min(sound[adapter.rail], FAILURES_IN_SWEEP))
        }

    def outcomes(self, adapter: SweptAdapter, role: int) -> list[PartnerOutcome]:
        return self._outcomes.get((adapter, role), [])

    def count(self, adapter: SweptAdapter, role: int, outcome: PairOutcome) -> int:
        return sum(past.outcome is outcome for past in self.outcomes(adapter, role))

    def has_failed(self, adapter: SweptAdapter) -> bool:
        return adapter in self._failed

    def accusers(self, adapter: SweptAdapter, role: int) -> list[SweptAdapter]:
        """The partner in each failure that counts against the adapter in that role."""
        return [
            partner
            for partner, outcome in self.outcomes(adapter, role)
            if outcome is PairOutcome.FAILED
            and (partner, 1 - role) in self._passed
            and partner not in self.suspects
        ]

    def is_cleared(self, adapter: SweptAdapter, role: int) -> bool:
        """Whether the adapter has more passes in that role than failures that count against it."""
        if adapter not in self._failed:
            return (adapter, role) in self._passed
        return self.count(adapter, role, PairOutcome.PASSED) > len(self.accusers(adapter, role))

    def is_good(self, adapter: SweptAdapter) -> bool:
        return all(self.is_cleared(adapter, role) for role in ROLES)

    def _fails_with_several(self, adapter: SweptAdapter, partners: int) -> bool:
        """Whether enough failures count against the adapter, from at least so many partners."""
        open_roles = (role for role in ROLES if not self.is_cleared(adapter, role))
        accusers = [partner for role in open_roles for partner in self.accusers(adapter, role)]
        is_spread = len(set(accusers)) >= max(partners, ACCUSERS)
        return is_spread and len(accusers) >= FAILURES_IN_SWEEP


@dataclass(frozen=True)
class PairTest:
    round: int
    pair: Pair
    probe: Probe
    result: ProbeResult
    # Whether the test is evidence about the path, and not about the adapters: it repeats a pair
    # that failed although both ends are good, or it looks for a partition.
    is_of_path: bool = False

    @property
    def failure(self) -> Failure | None:
        return self.result.outcome if isinstance(self.result.outcome, Failure) else None

    @cached_property
    def outcome(self) -> PairOutcome:
        word = grade(self.probe, self.result)
        never_began = word == "skipped" or (self.failure and self.failure.reason in _NEVER_BEGAN)
        if never_began or verdict_on(self.probe, self.result).is_over_line_rate:
            return PairOutcome.NOT_RUN
        return PairOutcome.PASSED if word == "ok" else PairOutcome.FAILED


@dataclass(slots=True)
class SweepResults:
    hosts: list[str]
    # The ports of each host that has answered, as of its last answer.
    ports: dict[str, dict[Rail, PortInfo]] = field(default_factory=dict)
    # Why a host takes no further part.
    dropped: dict[str, str] = field(default_factory=dict)
    tests: list[PairTest] = field(default_factory=list)
    rounds: int = 0
    is_complete: bool = False

    def rails(self) -> list[Rail]:
        found = {rail for ports in self.ports.values() for rail in ports}
        return sorted(found, key=lambda rail: rail.order)

    def due_bytes_per_second(self, rail: Rail) -> float:
        """The best rate on the rail. The commonest could be that of a wrong batch of cables."""
        ports = (own[rail] for own in self.ports.values() if rail in own)
        return max((port_info.due_bytes_per_second for port_info in ports), default=0)

    def testable(self) -> list[SweptAdapter]:
        """The adapters that can still be tested, in the order of the host list."""
        return [
            SweptAdapter(host, rail)
            for host in self.hosts
            if host not in self.dropped
            for rail, port_info in self.ports.get(host, {}).items()
            if not port_info.fault
        ]

    def evidence(self) -> SweepEvidence:
        return SweepEvidence(
            (test.pair, test.outcome) for test in self.tests if not test.is_of_path
        )

    def unexplained(self, evidence: SweepEvidence) -> dict[Pair, list[PairTest]]:
        """The pairs that have failed and never passed, although both ends are good."""
        tests: dict[Pair, list[PairTest]] = defaultdict(list)
        for test in self.tests:
            tests[test.pair].append(test)
        return {
            pair: failed
            for pair, own in tests.items()
            if (failed := [test for test in own if test.outcome is PairOutcome.FAILED])
            and not any(test.outcome is PairOutcome.PASSED for test in own)
            and all(map(evidence.is_good, pair))
        }
