"""What a report says beside its verdict: the faults that did not decide it, and what was slow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mlx_exporter.catalogue.nccl import SLOW
from mlx_exporter.logs.parse.nccl_paths import slow_paths
from mlx_exporter.postmortem.case import Case
from mlx_exporter.postmortem.clocks import HOUR
from mlx_exporter.postmortem.evidence import Evidence
from mlx_exporter.postmortem.inference import on_where, without_rdma
from mlx_exporter.postmortem.paths import FailedPaths
from mlx_exporter.postmortem.scope import LONG_BEFORE
from mlx_exporter.postmortem.verdict import JobVerdict, Mention, description, hosts_of
from mlx_exporter.postmortem.weighing import Candidate
from mlx_exporter.runtime.hostlists import fold, is_name
from mlx_exporter.runtime.wording import plural

_MOST_NAMED = 3
_UNDATED = "with no time to compare"
_OF_ONE_HOST = 16  # No host runs more ranks.


def other_faults(verdict: JobVerdict, case: Case, candidates: Sequence[Candidate]) -> list[Mention]:
    """Every fault of a host that was read, and that the verdict neither cites nor calls a rival."""
    weighed = {c.fault: f"because {c.doubt.why}" for c in candidates if c.doubt.why}
    reasons = [
        *((e, "from another run of the job") for e in case.recorded_faults),
        *case.set_aside,
        *((e, weighed[e] if e.time and e in weighed else _UNDATED) for e in case.undated),
        *((e, weighed.get(e, "at the time of the failure")) for e in case.evidence),
    ]
    cited = {_key(e) for e in (*verdict.evidence, *(rival.fault for rival in verdict.rivals))}
    last = {_key(e): Mention(e, why) for e, why in reasons if e.is_host_fault}
    return [mention for key, mention in last.items() if key not in cited]


def _key(fault: Evidence) -> tuple[str, int, str, str | None]:
    return fault.file, fault.line, fault.code, fault.host


def notes(verdict: JobVerdict, case: Case, paths: FailedPaths) -> Iterator[str]:
    suspects = {suspect.host for suspect in verdict.suspects}
    silent = paths.peers - paths.reporters - suspects
    accusers = {path.reporter for path in paths.lines if path.peer in silent}
    if suspects and not accusers <= suspects and all(map(is_name, silent)):
        yield f"Requests also failed towards {fold(silent)}, which logged no such error."
    if case.earlier_failures:
        failures = case.earlier_failures + 1
        yield f"This is the last of {failures:,} failures. `--until` chooses an earlier one."
    if case.was_restarted and case.has_failed:
        yield "The job was started again after this failure, and logged no other."
    if case.other_jobs:
        yield f"The logs of other jobs were left out: {_some(case.other_jobs)}."
    if case.survived:
        errors, last = plural(len(case.survived), "error"), case.survived[-1]
        yield f"The job outlived {errors} ({description(last)}, {last.source})."
    if offset := case.job_offset:
        way = f"{abs(offset) / HOUR:g}h {'behind' if offset > 0 else 'ahead of'}"
        yield f"The job's clock is {way} its hosts', so its times were moved by that."
    if unanswered := hosts_of([e for e in case.undated if e.kind == "silent"]):
        yield f"No exporter answered on {fold(unanswered)}."
    yield from _mentions(verdict)
    yield from _slow(verdict, case)


def _mentions(verdict: JobVerdict) -> Iterator[str]:
    """A suspect's latest fault of each kind, and then the others by why they did not count."""
    suspects = {suspect.host for suspect in verdict.suspects}
    cited = {(e.host, e.code) for e in verdict.evidence}
    of_suspects: dict[str, dict[str, Mention]] = defaultdict(dict)
    by_reason: dict[str, list[Evidence]] = defaultdict(list)
    for mention in sorted(verdict.other_faults, key=lambda own: own.fault.order):
        fault = mention.fault
        if fault.host not in suspects:
            by_reason[mention.why].append(fault)
        elif (fault.host, fault.code) not in cited:
            of_suspects[fault.host][fault.code] = mention
    for host, own in of_suspects.items():
        faults = (f"{description(m.fault)} ({m.why}, {m.fault.source})" for m in own.values())
        yield f"{host} also logged: {'; '.join(faults)}."
    for why, found in by_reason.items():
        latest = list({(e.host, e.code): e for e in found}.values())
        named = [_named(fault, why) for fault in latest[-_MOST_NAMED:]]
        if rest := hosts_of(latest[:-_MOST_NAMED]):
            named.append(f"more on {fold(rest)}, which `--format json` lists")
        yield f"Not counted: {plural(len(found), 'hardware event')} {why} ({'; '.join(named)})."


def _named(fault: Evidence, why: str) -> str:
    # Long before the failure, the rank may have run on another host than it does now.
    subject = f"rank {fault.rank}" if why == LONG_BEFORE and fault.rank is not None else fault.host
    return f"{subject + ': ' if subject else ''}{description(fault)}, {fault.source}"


def _slow(verdict: JobVerdict, case: Case) -> Iterator[str]:
    paths = case.of("path")
    shown_by = slow_paths({e.code for e in paths})
    # Only a path shows by itself that the job has several hosts. Within one, GPUs use no network.
    sizes = (e.number or 0 for e in case.evidence if e.code == "communicator")
    has_several = len(case.members) > 1 or max(sizes, default=0) > _OF_ONE_HOST
    for code, words in SLOW.items():
        found = [e for e in paths if e.code in shown_by.get(code, ())]
        if has_several and (said := _said(code, case)):
            found = [e for e in said if e not in verdict.evidence]
        if found:
            yield "Slow: " + words.format(f"{on_where(found)} ({found[0].source})")


def _said(code: str, case: Case) -> list[Evidence]:
    """The lines that state a cause of slowness outright, which name its hosts better than paths."""
    return (
        without_rdma(case) if code == "sockets" else [e for e in case.of("slow") if e.code == code]
    )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (", ..." if names[_MOST_NAMED:] else "")
