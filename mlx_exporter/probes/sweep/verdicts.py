"""From the record of a sweep to a verdict on each adapter."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mlx_exporter.cables.cabling import Neighbor
from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.probes.protocol import PortInfo
from mlx_exporter.probes.result import Failure
from mlx_exporter.probes.sweep.evidence import FAILURES_TO_BLAME, Evidence, Mark
from mlx_exporter.probes.sweep.rails import ROLE_NAMES, ROLES, Adapter, Pair, Rail
from mlx_exporter.probes.sweep.record import Record, Trial
from mlx_exporter.runtime.hostlists import fold

Verdict = Literal["good", "bad", "untested"]

# These can be the host's set-up. They tell of an adapter only if another of that host's passes.
_OF_SETUP = (
    Reason.MEMLOCK,
    Reason.NO_SUCH_DEVICE,
    Reason.PERFTEST_ERROR,
    Reason.UNREADABLE_OUTPUT,
)
_HOSTS_FOR_A_SWITCH = 3


@dataclass(frozen=True, slots=True)
class Judgement:
    host: str
    # None for a host of which no adapter is known.
    rail: Rail | None
    verdict: Verdict
    explanation: str | None = None
    offer: PortInfo | None = None
    trials: Sequence[Trial] = ()
    # The test that shows best what is wrong.
    example: Trial | None = None

    @property
    def fault(self) -> Failure | None:
        return self.offer.fault if self.offer else None

    @property
    def neighbors(self) -> list[Neighbor]:
        return [link.neighbor for link in self.offer.links if link.neighbor] if self.offer else []


@dataclass(frozen=True, slots=True)
class Outage:
    """Adapters that fail together, so that none of them is blamed."""

    kind: Literal["rail", "switch", "path"]
    name: str
    members: Sequence[Judgement]

    @property
    def told(self) -> str:
        return f"{'the' if self.kind == 'path' else 'all of'} {self.kind} {self.name} fails"


@dataclass(frozen=True, slots=True)
class Conclusion:
    judgements: list[Judgement]
    outages: list[Outage]

    @property
    def is_all_good(self) -> bool:
        return all(judgement.verdict == "good" for judgement in self.judgements)


def conclude(record: Record) -> Conclusion:
    evidence = record.evidence()
    judged = list(_Judge(record, evidence).judgements())
    outages = list(_dead_rails(judged, evidence))
    judged = _excused(judged, outages)
    outages += [*_dead_switches(judged), *_dead_paths(judged, record.unexplained(evidence))]
    return Conclusion(_excused(judged, outages), outages)


class _Judge:
    def __init__(self, record: Record, evidence: Evidence) -> None:
        self._record = record
        self._evidence = evidence
        self._trials: dict[Adapter, list[Trial]] = defaultdict(list)
        for trial in record.trials:
            for adapter in trial.pair:
                self._trials[adapter].append(trial)

    def judgements(self) -> Iterator[Judgement]:
        record = self._record
        rails = record.rails()
        for host in record.hosts:
            offers = record.offers.get(host, {})
            yield from (self._judge(Adapter(host, rail), offers) for rail in rails)
            if not rails:
                nothing = "it has no RDMA device" if host in record.offers else "it was not asked"
                yield Judgement(host, None, "untested", record.dropped.get(host, nothing))

    def _judge(self, adapter: Adapter, offers: Mapping[Rail, PortInfo]) -> Judgement:
        record, evidence = self._record, self._evidence
        offer, trials = offers.get(adapter.rail), self._trials.get(adapter, [])
        accusers = {partner for role in ROLES for partner in evidence.accusers(adapter, role)}
        failed = [trial for trial in trials if trial.mark is Mark.FAILED]
        counted = [trial for trial in failed if accusers.intersection(trial.pair)]
        unpassed = counted or failed or [trial for trial in trials if trial.mark is Mark.VOID]

        def found(verdict: Verdict, why: str, *, shows_test: bool = False) -> Judgement:
            example = unpassed[-1] if unpassed and shows_test else None
            return Judgement(adapter.host, adapter.rail, verdict, why, offer, trials, example)

        if offer and offer.fault:
            return found("bad", offer.fault.explanation)
        if adapter in evidence.blamed:
            is_setup = all(trial.failure and trial.failure.reason in _OF_SETUP for trial in counted)
            if is_setup and not any(evidence.is_good(Adapter(adapter.host, r)) for r in offers):
                return found("untested", "the host cannot run the test", shows_test=True)
            what = "failed" if any(trial.failure for trial in counted) else "was slow"
            partners = fold(partner.host for partner in accusers)
            sound = [
                f"; as {ROLE_NAMES[r]} it passed" for r in ROLES if evidence.is_cleared(adapter, r)
            ]
            why = f"it {what} with {partners}, which pass with others{''.join(sound)}"
            return found("bad", why, shows_test=True)
        if adapter.host in record.dropped:
            return found("untested", record.dropped[adapter.host])
        if not offer and adapter.host in record.offers:
            return found("untested", "it is missing, or left out by the host's `devices`")
        if evidence.is_good(adapter):
            return Judgement(adapter.host, adapter.rail, "good", None, offer, trials)
        if not record.is_complete:
            why = "the sweep was interrupted" + " before its failure was retested" * bool(failed)
            return found("untested", why, shows_test=bool(failed))
        if failed:
            why = "it failed, with too few sound partners to tell which end is at fault"
            return found("untested", why, shows_test=True)
        if unpassed:
            return found("untested", "its tests gave no usable result", shows_test=True)
        return found("untested", "it had no partner, or came up too late")


def _dead_rails(judged: list[Judgement], evidence: Evidence) -> Iterator[Outage]:
    rails: dict[Rail, list[Judgement]] = defaultdict(list)
    for judgement in judged:
        if judgement.rail and judgement.offer and judgement.rail not in evidence.working_rails:
            rails[judgement.rail].append(judgement)
    for rail, members in rails.items():
        failed = [m for m in members if m.example and evidence.has_failed(Adapter(m.host, rail))]
        if len(failed) >= 2 or (len(members) >= 2 and all(m.fault for m in members)):
            yield Outage("rail", str(rail), [m for m in members if m.fault or m.example])


def _dead_switches(judged: list[Judgement]) -> Iterator[Outage]:
    switches: dict[str, list[tuple[Neighbor, Judgement]]] = defaultdict(list)
    for judgement in judged:
        for neighbor in judgement.neighbors:
            switches[neighbor.switch_id].append((neighbor, judgement))
    for links in switches.values():
        bad = [judgement for _, judgement in links if judgement.verdict == "bad"]
        is_alive = any(judgement.verdict == "good" for _, judgement in links)
        if not is_alive and len({judgement.host for judgement in bad}) >= _HOSTS_FOR_A_SWITCH:
            yield Outage("switch", links[0][0].name, bad)


def _dead_paths(judged: list[Judgement], failures: Mapping[Pair, list[Trial]]) -> Iterator[Outage]:
    good = {(j.host, j.rail): j for j in judged if j.verdict == "good"}
    for pair, trials in failures.items():
        if len(trials) >= FAILURES_TO_BLAME and all(end in good for end in pair):
            name = f"{pair.client.host} to {pair.server.host} on {pair.client.rail}"
            yield Outage("path", name, [replace(good[end], example=trials[-1]) for end in pair])


def _excused(judged: list[Judgement], outages: list[Outage]) -> list[Judgement]:
    excuses = {
        (member.host, member.rail): outage.told for outage in outages for member in outage.members
    }
    return [
        replace(j, verdict="untested", explanation=excuse)
        if (excuse := excuses.get((j.host, j.rail)))
        else j
        for j in judged
    ]
