"""Takes the logs through each step, and chooses between reported faults and failed paths."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.postmortem import advice, causes, inference, notes, runs
from mlx_exporter.postmortem.case import Case
from mlx_exporter.postmortem.clocks import on_one_clock
from mlx_exporter.postmortem.evidence import HOST_FAULTS, Evidence
from mlx_exporter.postmortem.failure import OF_PROGRAM
from mlx_exporter.postmortem.gather import MAX_EVIDENCE, JobLogs
from mlx_exporter.postmortem.names import HostNames, HostsEntry
from mlx_exporter.postmortem.paths import FailedPaths
from mlx_exporter.postmortem.scope import case_of, recorded_faults
from mlx_exporter.postmortem.verdict import JobVerdict, Mention, hosts_of, what, who
from mlx_exporter.postmortem.weighing import Belief, Candidate, weigh
from mlx_exporter.runtime.hostlists import is_name

_APPLICATION_EVENTS = {name for name, event in EVENTS.items() if event.owner == "application"}
_JOBS_NAMED = 5


def judge(
    logs: JobLogs,
    hosts: Iterable[HostsEntry] = (),
    since: float = -math.inf,
    until: float = math.inf,
) -> JobVerdict:
    verdict = _judge(logs, [*hosts, *logs.hosts], since, until)
    if verdict.kind == "none" and logs.omissions:
        reason = "what was read shows no failure, but some input was not read"
        verdict = replace(verdict, kind="unsure", reason=reason)
    return replace(verdict, omissions=[*logs.omissions])


def _judge(logs: JobLogs, hosts: list[HostsEntry], since: float, until: float) -> JobVerdict:
    if not (logs.files or logs.evidence):
        return JobVerdict("unsure", "there are no logs here")
    if logs.is_partial:
        reason = f"these logs have over {MAX_EVIDENCE:,} different lines that could matter"
        return JobVerdict("unsure", reason, next=["Give the logs of one job."])
    case = _case(logs, hosts, since, until)
    if len(case.jobs) > 1:
        jobs = ", ".join(case.jobs[:_JOBS_NAMED]) + (", ..." if case.jobs[_JOBS_NAMED:] else "")
        step = "Give the logs of one. Where one log holds several, use `--since` and `--until`."
        reason = f"these are the logs of {len(case.jobs):,} jobs ({jobs})"
        return JobVerdict("unsure", reason, next=[step])
    paths = FailedPaths(case.of("unreachable"))
    candidates = weigh(case, paths)
    return _completed(_decided(candidates, case, paths), candidates, case, paths)


def _case(logs: JobLogs, hosts: list[HostsEntry], since: float, until: float) -> Case:
    def within_bounds(evidence: list[Evidence]) -> list[Evidence]:
        return [e for e in evidence if e.latest >= since and e.earliest <= until]

    survived = runs.survived(logs.evidence)
    evidence = _without(survived, logs.evidence)
    jobs = runs.jobs_in(within_bounds(evidence), logs.job)
    files = [file for file in logs.files if file not in jobs.files_of_others]
    evidence, job_offset = on_one_clock([e for e in evidence if e.file not in jobs.files_of_others])
    chosen = within_bounds(evidence)
    earlier_failures, was_restarted, others = runs.other_attempts(chosen)
    # Names come from all the evidence: a job logs its addresses and ranks only when it starts,
    # which may be days before `since`.
    names = HostNames(_without(others, evidence), hosts, files, logs.job.nodes if logs.job else ())
    joined = [names.joined(item) for item in _without(others, chosen)]
    case = case_of(
        joined, names, jobs.failed, logs.job, is_bounded=since > -math.inf or until < math.inf
    )
    case.recorded_faults = recorded_faults(chosen, names)
    case.earlier_failures += earlier_failures
    case.was_restarted = was_restarted
    case.job_offset, case.other_jobs = job_offset, jobs.others
    case.survived = sorted((e for e in survived if e.file in files), key=lambda e: e.order)
    case.answered = set(map(names.canonical, logs.answered))
    return case


def _without(unwanted: set[Evidence], evidence: list[Evidence]) -> list[Evidence]:
    return [e for e in evidence if e not in unwanted] if unwanted else evidence


def _decided(candidates: Sequence[Candidate], case: Case, paths: FailedPaths) -> JobVerdict:
    """Where a fault is in doubt, the failed paths outrank it, unless the job reported it."""
    standing = [c for c in candidates if c.doubt.belief > Belief.RULED_OUT]
    inferred = inference.infer(case, paths)
    if not standing:
        return inferred or inference.undecided(case, paths)
    top = max(c.rank for c in standing)
    best = [c for c in standing if c.rank == top]
    belief, is_the_jobs = best[0].doubt.belief, not best[0].fault.is_system
    verdict = causes.verdict_on(best, candidates, case, paths) if belief > Belief.POSSIBLE else None
    if verdict and belief == Belief.CERTAIN:
        return verdict
    if inferred and not is_the_jobs and belief < Belief.CERTAIN:
        suspects = {suspect.host for suspect in inferred.suspects}
        agrees = verdict and (
            inferred.kind == "unsure"
            or suspects == {*hosts_of(verdict.evidence)}
            or not all(map(is_name, suspects))
        )
        verdict = verdict if agrees else inferred
    if not verdict:
        is_open = is_the_jobs or belief > Belief.POSSIBLE or not case.has_failed
        verdict = _rivalry(best, case) if is_open else inference.undecided(case, paths)
    return verdict if verdict.kind == "shared" else _with_rivals(verdict, standing)


def _with_rivals(verdict: JobVerdict, standing: Sequence[Candidate]) -> JobVerdict:
    """Of each host's faults of one kind the most believed is a rival, unless it is a suspect's."""
    named = {(suspect.host, e.kind) for suspect in verdict.suspects for e in suspect.evidence}
    best: dict[tuple[str | None, str], Candidate] = {}
    for candidate in sorted(standing, key=lambda c: c.rank, reverse=True):
        best.setdefault((candidate.fault.host, candidate.fault.kind), candidate)
    rivals = [candidate for key, candidate in best.items() if key not in named]
    steps = [step for rival in rivals[:1] for step in rival.doubt.steps]
    return replace(
        verdict,
        rivals=[Mention(c.fault, c.doubt.why) for c in rivals],
        next=list(dict.fromkeys([*verdict.next, *steps])),
    )


def _rivalry(best: Sequence[Candidate], case: Case) -> JobVerdict:
    faults, doubt = [c.fault for c in best], best[0].doubt
    hosts = hosts_of(faults)
    if hosts[1:]:
        reason = (
            f"{who(faults)} each had a fault, and these logs do not show which of them mattered"
        )
    else:
        reason = f"{what(faults[0])}{inference.on_where(faults)}, but {doubt.why}"
    steps = [*doubt.steps, *advice.kernel_log(case, hosts)] or [
        "Check each: `mlx-exporter doctor --url HOST`."
    ]
    return JobVerdict("unsure", reason, faults, steps)


def _completed(
    verdict: JobVerdict, candidates: Sequence[Candidate], case: Case, paths: FailedPaths
) -> JobVerdict:
    """Add the victims, the errors that followed from the cause, and the notes."""
    suspects = {suspect.host for suspect in verdict.suspects}
    of_suspects = [paths.lines[path] for host in suspects for path in paths.touching(host)]
    followed = of_suspects or case.of("unreachable")
    for kind in "timeout", "cancelled":
        followed += case.of(kind)[:1]
    hit = {*hosts_of(case.of("unreachable", "flush", "peer_left"))}
    # A host with a fault of its own is no victim, even if another host's fault came first.
    faulty = {e.host for e in case.of(*HOST_FAULTS) if e.code not in _APPLICATION_EVENTS}
    origins = {e.host for e in verdict.evidence if e.kind in OF_PROGRAM}
    is_cleared = verdict.kind in ("host", "shared", "application")
    victims = hit - suspects - origins - (set() if verdict.kind == "shared" else faulty)
    consequences: Counter[str] = Counter()
    for item in case.evidence:
        consequences[item.kind] += item.count
    verdict = replace(
        verdict,
        evidence=[*verdict.evidence, *followed],
        victims=sorted(filter(is_name, victims)) if is_cleared else [],
        consequences=consequences,
        other_faults=notes.other_faults(verdict, case, candidates),
        addresses={host: case.addresses[host] for host in suspects & case.addresses.keys()},
        pods=frozenset(filter(case.is_pod, suspects)),
    )
    return replace(verdict, notes=list(notes.notes(verdict, case, paths)))
