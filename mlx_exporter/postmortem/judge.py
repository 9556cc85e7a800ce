"""Tries the rules in order, and adds the victims and notes to the verdict that they give."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.postmortem import host_rules, job_rules
from mlx_exporter.postmortem.evidence import HARDWARE, HOST_FAULTS, Evidence
from mlx_exporter.postmortem.gather import MAX_EVIDENCE, JobLogs
from mlx_exporter.postmortem.names import HostNames, HostsEntry
from mlx_exporter.postmortem.paths import FailedPaths
from mlx_exporter.postmortem.scope import (
    LONG_BEFORE,
    Case,
    case_of,
    other_attempts,
    recorded_faults,
)
from mlx_exporter.postmortem.verdict import (
    LOG_MORE,
    NAME_THE_ADDRESSES,
    NODE_STATES,
    JobVerdict,
    description,
    hosts_of,
    kernel_log,
    name_the_ranks,
    who,
)
from mlx_exporter.runtime.hostlists import fold, is_name

# The first rule that returns a verdict decides. docs/postmortem.md lists them in the same order.
RULES = (
    host_rules.node_failure,
    host_rules.gpu_fault,
    host_rules.adapter_fault,
    host_rules.port_down,
    job_rules.application_error,
    host_rules.gpu_peer_fault,
    host_rules.daemon_lost,
    job_rules.local_failure,
    job_rules.lone_sockets,
    host_rules.rebooted,
    host_rules.undated_fault,
    job_rules.accused,
    job_rules.vanished,
    job_rules.many_paths,
    job_rules.straggler,
    job_rules.all_sockets,
)
_APPLICATION_EVENTS = {name for name, event in EVENTS.items() if event.owner == "application"}
_JOBS_NAMED = 5
_AT_THE_FAILURE = "at the time of the failure"
_FLIGHT_RECORDER = (
    "To learn which rank never arrived, set `TORCH_NCCL_TRACE_BUFFER_SIZE=2000` and "
    "`TORCH_NCCL_DUMP_ON_TIMEOUT=1`."
)
_MOST_NAMED = 3
_LONGEST_HANG_SECONDS = 86_400


def judge(
    logs: JobLogs,
    hosts: Iterable[HostsEntry] = (),
    since: float = -math.inf,
    until: float = math.inf,
) -> JobVerdict:
    if not logs.files:
        return JobVerdict("unsure", "there are no logs here")
    if logs.is_partial:
        reason = f"these logs have over {MAX_EVIDENCE:,} different lines that could matter"
        return JobVerdict("unsure", reason, next=["Give the logs of one job."])
    chosen = [e for e in logs.evidence if e.latest >= since and e.earliest <= until]
    earlier_failures, others = other_attempts(chosen)
    # Names come from all the evidence: a job logs its addresses and ranks only when it starts,
    # which may be days before `since`.
    names = HostNames(_without(others, logs.evidence), hosts, logs.files)
    joined = [names.joined(item) for item in _without(others, chosen)]
    case = case_of(joined, names, is_bounded=since > -math.inf)
    case.recorded_faults = recorded_faults(chosen, names)
    case.earlier_failures += earlier_failures
    if len(case.jobs) > 1:
        jobs = ", ".join(case.jobs[:_JOBS_NAMED]) + (", ..." if case.jobs[_JOBS_NAMED:] else "")
        step = "Give the logs of one. Where one log holds several, use `--since` and `--until`."
        return JobVerdict(
            "unsure", f"these are the logs of {len(case.jobs):,} jobs ({jobs})", next=[step]
        )
    paths = FailedPaths(case.of("unreachable"))
    verdict = next(filter(None, (rule(case, paths) for rule in RULES)), None)
    return _completed(verdict or undecided(case, paths), case, paths, names)


def _without(unwanted: set[Evidence], evidence: list[Evidence]) -> list[Evidence]:
    return [e for e in evidence if e not in unwanted] if unwanted else evidence


def _completed(verdict: JobVerdict, case: Case, paths: FailedPaths, names: HostNames) -> JobVerdict:
    """Add the victims, the errors that followed from the cause, and the notes."""
    suspects = {suspect.host for suspect in verdict.suspects}
    of_suspects = [paths.lines[path] for host in suspects for path in paths.touching(host)]
    followed = of_suspects or case.of("unreachable")
    for kind in "timeout", "cancelled":
        followed += case.of(kind)[:1]
    hit = {*hosts_of(case.of("unreachable", "flush", "peer_left"))}
    # A host with a fault of its own is no victim, even if another host's fault came first.
    faulty = {e.host for e in case.of(*HOST_FAULTS) if e.code not in _APPLICATION_EVENTS}
    is_cleared = verdict.kind in ("host", "shared", "application")
    victims = hit - suspects - (set() if verdict.kind == "shared" else faulty)
    consequences: Counter[str] = Counter()
    for item in case.evidence:
        consequences[item.kind] += item.count
    return replace(
        verdict,
        evidence=[*verdict.evidence, *followed],
        victims=sorted(filter(is_name, victims)) if is_cleared else [],
        consequences=consequences,
        notes=[*_unexplained(suspects, paths), *_notes(verdict, case)],
        addresses={host: names.addresses[host] for host in suspects & names.addresses.keys()},
    )


def _unexplained(suspects: set[str], paths: FailedPaths) -> list[str]:
    """A note on other hosts that did not answer and logged no timeout: they may have failed too."""
    silent = paths.peers - paths.reporters - suspects
    accusers = {path.reporter for path in paths.lines if path.peer in silent}
    if not suspects or accusers <= suspects or not all(map(is_name, silent)):
        return []
    return [f"Requests also failed towards {fold(silent)}, which logged no such error."]


def _notes(verdict: JobVerdict, case: Case) -> list[str]:
    notes = []
    if case.earlier_failures:
        failures = case.earlier_failures + 1
        notes.append(
            f"This is the last of {failures:,} failures. `--until` chooses an earlier one."
        )
    cited = set(verdict.evidence)
    # The faults that the verdict does not cite, each with a phrase that says when it happened.
    uncited = {
        fault: when
        for fault, when in (
            *case.set_aside,
            *((e, "with no time to compare") for e in case.undated),
            *((e, _AT_THE_FAILURE) for e in case.evidence if e.is_host_fault),
        )
        if fault not in cited
    }
    times = {(e.file, e.line): when for e, when in uncited.items()}
    mentioned: set[tuple[str | None, str]] = set()
    for host in (suspect.host for suspect in verdict.suspects):
        cited_codes = {e.code for e in cited if e.host == host}
        latest = {e.code: e for e in case.faults_of(host) if e.code not in cited_codes}
        mentioned |= {(host, code) for code in latest}
        if mentions := [_mention(e, times.get((e.file, e.line))) for e in latest.values()]:
            notes.append(f"{host} also logged: {'; '.join(mentions)}.")
    rest = {e: when for e, when in uncited.items() if (e.host, e.code) not in mentioned}
    return [*notes, *_not_counted(rest)]


def _mention(fault: Evidence, when: str | None) -> str:
    when = when or "not known to be part of this failure"
    return f"{description(fault)} ({when}, {fault.file}:{fault.line})"


def _not_counted(reasons: dict[Evidence, str]) -> list[str]:
    """For each reason to leave hardware events out: how many there were, and the last of them."""
    events = [
        (e, why)
        for e, why in reasons.items()
        if e.kind in HARDWARE or (e.kind == "warning" and why == _AT_THE_FAILURE)
    ]
    counts, notes = Counter(why for _, why in events), []
    for why, last in {why: e for e, why in events}.items():
        # Long before the failure, the rank may have run on another host than it does now.
        has_moved = why == LONG_BEFORE and last.rank is not None
        subject = f"rank {last.rank}" if has_moved else last.host
        where = f"{subject + ': ' if subject else ''}{description(last)}, {last.file}:{last.line}"
        number = "1 hardware event" if counts[why] == 1 else f"{counts[why]:,} hardware events"
        notes.append(f"Not counted: {number} {why} ({where}).")
    return notes


def undecided(case: Case, paths: FailedPaths) -> JobVerdict:
    """The verdict when no rule names a cause: what is known, and what would settle it."""
    if not case.has_failed:
        return _no_failure(case)
    if found := case.of("gpu_unclear"):
        where = who(found) or "an unnamed host"
        reason = f"a CUDA error on {where} may be the GPU's fault or the program's"
        step = kernel_log(hosts_of(found)) if hosts_of(found) else name_the_ranks(found)
        return JobVerdict("unsure", reason, found, [f"An Xid would tell. {step}"])
    if case.of("unreachable"):
        return _unanswered(case, paths)
    exits = [e for e in case.of("exit") if not e.is_system]
    if closed := case.of("peer_left"):
        left = {e.peer for e in closed if e.peer and e.peer != e.host} - {*hosts_of(closed)}
        where = f" on {fold(left)}" if len(left) == 1 else ""
        reason = f"a process left{where}, and these logs do not say why"
        step = "Read the end of that process's own output."
        return JobVerdict("unsure", reason, closed + exits, [step, kernel_log(sorted(left))])
    if timeouts := case.of("timeout"):
        reason = "the job hung, and a watchdog timeout names only the ranks that waited"
        return JobVerdict("unsure", reason, timeouts, [_FLIGHT_RECORDER, LOG_MORE, kernel_log([])])
    if flushes := case.of("flush"):
        reason = "there are only flushes, which follow an error that is not in these logs"
        return JobVerdict("unsure", reason, flushes, ["Add the other ranks' output.", LOG_MORE])
    reason = "the job failed, and these logs show no RDMA error or fault of a host that explains it"
    step = "Read the output of the first task that ended."
    return JobVerdict("unsure", reason, exits or case.of("abort"), [step, LOG_MORE])


def _no_failure(case: Case) -> JobVerdict:
    if ends := case.of("cancelled"):
        why = ends[0].code
        if "failure" in why:
            reason = f"Slurm ended the job for a {why}, and these logs do not say where"
            return JobVerdict("unsure", reason, ends[:1], ["Add slurmctld's log.", NODE_STATES])
        if why == "time limit" and (faults := _faults_before(ends[0], case)):
            reason = f"the job ran out of time, and may have hung since a fault on {who(faults)}"
            return JobVerdict(
                "unsure", reason, faults, ["See whether it made progress after that."]
            )
        reason = f"Slurm ended the job ({why or 'cancelled'}), with no error before that"
        step = (
            "If it had stopped making progress by then, it hung without a word. " + _FLIGHT_RECORDER
        )
        return JobVerdict("none", reason, ends[:1], [step] if why == "time limit" else [])
    if not case.members and (events := [e for e in case.undated if e.kind in HARDWARE]):
        reason = "there are hardware events, but no job's log to say which of them mattered"
        step = "Add the job's output, or give the time of the failure with `--since` and `--until`."
        return JobVerdict("unsure", reason, events, [step])
    return JobVerdict("none", "these logs show no failed job", next=[])


def _faults_before(end: Evidence, case: Case) -> list[Evidence]:
    """The faults that could have made the job hang until Slurm ended it."""
    return [
        fault
        for fault, _ in case.set_aside
        if fault.kind in ("gpu_fault", "adapter_fault")
        and fault.host in case.members
        and 0 < end.latest - fault.latest < _LONGEST_HANG_SECONDS
    ]


def _unanswered(case: Case, paths: FailedPaths) -> JobVerdict:
    ends = paths.candidates()
    if len(paths.lines) == 1:
        reason = (
            f"one path failed, and either end or the fabric between may be at fault: {fold(ends)}"
        )
    elif ends:
        reason = f"a fault on any one of {fold(ends)} would give these failed paths"
    elif paths.lines:
        reason = f"{len(paths.lines):,} paths failed, and no one host is seen to explain them"
        ends = [peer for peer, _ in Counter(p.peer for p in paths.lines).most_common(_MOST_NAMED)]
    else:
        reason = "requests went unanswered, and the lines do not name both ends"
        ends = hosts_of(case.of("unreachable"))
    has_addresses = any(not is_name(peer) and not peer.startswith("lid:") for peer in paths.peers)
    next_steps = [
        *([NAME_THE_ADDRESSES] if has_addresses else []),
        *_silent_task(case),
        NODE_STATES,
        kernel_log(ends),
    ]
    return JobVerdict("unsure", reason, case.of("unreachable"), next_steps)


def _silent_task(case: Case) -> list[str]:
    if (missing := case.silent_task) is None:
        return []
    return [f"See which node ran task {missing}: srun reports the end of every other."]
