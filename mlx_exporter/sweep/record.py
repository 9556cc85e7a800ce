"""All that a sweep has learnt."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from mlx_exporter.config.probes import Probe
from mlx_exporter.perftest.inventory import Offer
from mlx_exporter.perftest.report import grade
from mlx_exporter.perftest.result import Failure, Reason, Result
from mlx_exporter.sweep.evidence import Evidence, Mark
from mlx_exporter.sweep.rails import Adapter, Pair, Rail

_NEVER_BEGAN = (Reason.PEER_UNREACHABLE, Reason.REFUSED_BY_PEER, Reason.PERFTEST_MISSING)


@dataclass(frozen=True)
class Trial:
    round: int
    pair: Pair
    probe: Probe
    result: Result

    @property
    def failure(self) -> Failure | None:
        return self.result.outcome if isinstance(self.result.outcome, Failure) else None

    @cached_property
    def mark(self) -> Mark:
        word = grade(self.probe, self.result)
        if word == "skipped" or (self.failure and self.failure.reason in _NEVER_BEGAN):
            return Mark.VOID
        return Mark.PASSED if word == "ok" else Mark.FAILED


@dataclass(slots=True)
class Record:
    hosts: list[str]
    # Of each host that ever answered, as it last did.
    offers: dict[str, dict[Rail, Offer]] = field(default_factory=dict)
    # Why a host takes no further part.
    dropped: dict[str, str] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    rounds: int = 0
    is_complete: bool = False

    def rails(self) -> dict[Rail, int]:
        """In order, each with the number of hosts that have it."""
        counts = Counter(rail for offers in self.offers.values() for rail in offers)
        return {rail: counts[rail] for rail in sorted(counts, key=lambda rail: rail.order)}

    def testable(self) -> list[Adapter]:
        """In the order of the hosts."""
        return [
            Adapter(host, rail)
            for host in self.hosts
            if host not in self.dropped
            for rail, offer in self.offers.get(host, {}).items()
            if not offer.fault
        ]

    def evidence(self) -> Evidence:
        return Evidence((trial.pair, trial.mark) for trial in self.trials)
