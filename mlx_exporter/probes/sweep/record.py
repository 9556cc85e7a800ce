"""All that a sweep has learnt."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.probes import Probe
from mlx_exporter.probes.protocol import PortInfo
from mlx_exporter.probes.report import grade, verdict_on
from mlx_exporter.probes.result import Failure, ProbeResult
from mlx_exporter.probes.sweep.evidence import Evidence, Mark
from mlx_exporter.probes.sweep.rails import Adapter, Pair, Rail

_NEVER_BEGAN = (Reason.PEER_UNREACHABLE, Reason.REFUSED_BY_PEER, Reason.PERFTEST_MISSING)


@dataclass(frozen=True)
class Trial:
    round: int
    pair: Pair
    probe: Probe
    result: ProbeResult
    # Of a pair that failed although its ends are good. It tells of the path, and not of them.
    is_repeat: bool = False

    @property
    def failure(self) -> Failure | None:
        return self.result.outcome if isinstance(self.result.outcome, Failure) else None

    @cached_property
    def mark(self) -> Mark:
        word = grade(self.probe, self.result)
        never_began = word == "skipped" or (self.failure and self.failure.reason in _NEVER_BEGAN)
        if never_began or verdict_on(self.probe, self.result).is_over_line_rate:
            return Mark.VOID
        return Mark.PASSED if word == "ok" else Mark.FAILED


@dataclass(slots=True)
class Record:
    hosts: list[str]
    # Of each host that ever answered, as it last did.
    offers: dict[str, dict[Rail, PortInfo]] = field(default_factory=dict)
    # Why a host takes no further part.
    dropped: dict[str, str] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    rounds: int = 0
    is_complete: bool = False

    def rails(self) -> list[Rail]:
        found = {rail for offers in self.offers.values() for rail in offers}
        return sorted(found, key=lambda rail: rail.order)

    def due_bytes_per_second(self, rail: Rail) -> float:
        """Not the commonest rate, since a wrong batch of cables can be in most of a new rack."""
        offers = (own[rail] for own in self.offers.values() if rail in own)
        return max((offer.due_bytes_per_second for offer in offers), default=0)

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
        return Evidence((trial.pair, trial.mark) for trial in self.trials if not trial.is_repeat)

    def unexplained(self, evidence: Evidence) -> dict[Pair, list[Trial]]:
        """The pairs that have failed and never passed, although both ends are good."""
        trials: dict[Pair, list[Trial]] = defaultdict(list)
        for trial in self.trials:
            trials[trial.pair].append(trial)
        return {
            pair: failed
            for pair, own in trials.items()
            if (failed := [trial for trial in own if trial.mark is Mark.FAILED])
            and not any(trial.mark is Mark.PASSED for trial in own)
            and all(map(evidence.is_good, pair))
        }
