"""The ranked table of evidence. docs/postmortem.md lists the same rows, in the same order."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from mlx_exporter.postmortem import job_evidence, own_evidence, port_evidence
from mlx_exporter.postmortem.attempts import other_attempts
from mlx_exporter.postmortem.gather import MAX_SIGHTINGS, Gathering
from mlx_exporter.postmortem.names import HostsEntry, Names
from mlx_exporter.postmortem.paths import Paths
from mlx_exporter.postmortem.scope import LONG_BEFORE, Case, case_of
from mlx_exporter.postmortem.sighting import HARDWARE, Sighting
from mlx_exporter.postmortem.undecided import undecided
from mlx_exporter.postmortem.verdict import Verdict, hosts_of, told
from mlx_exporter.runtime.hostlists import fold, is_name

# The first that has something to say decides.
RULES = (
    own_evidence.node_failure,
    own_evidence.gpu_fault,
    own_evidence.adapter_fault,
    port_evidence.port_down,
    job_evidence.own_doing,
    own_evidence.gpu_peer_fault,
    own_evidence.daemon_lost,
    job_evidence.local_failure,
    job_evidence.lone_sockets,
    own_evidence.rebooted,
    own_evidence.undated_fault,
    job_evidence.accused,
    job_evidence.vanished,
    job_evidence.many_paths,
    job_evidence.straggler,
    job_evidence.all_sockets,
)
_JOBS_NAMED = 5


def judge(
    logs: Gathering,
    hosts: Iterable[HostsEntry] = (),
    since: float = -math.inf,
    until: float = math.inf,
) -> Verdict:
    if not logs.files:
        return Verdict("unsure", "there are no logs here")
    if logs.is_partial:
        reason = f"these logs have over {MAX_SIGHTINGS:,} different lines that could matter"
        return Verdict("unsure", reason, next=["Give the logs of one job."])
    chosen = [s for s in logs.sightings if s.latest >= since and s.earliest <= until]
    earlier_failures, others = other_attempts(chosen)
    # Who is who is said once, at the start, which may be days before the time that is asked for.
    names = Names(_without(others, logs.sightings), hosts, logs.files)
    chosen = [names.joined(sighting) for sighting in _without(others, chosen)]
    case = case_of(chosen, names, is_bounded=since > -math.inf)
    case.earlier_failures += earlier_failures
    if len(case.jobs) > 1:
        jobs = ", ".join(case.jobs[:_JOBS_NAMED]) + (", ..." if case.jobs[_JOBS_NAMED:] else "")
        step = "Give the logs of one. Where one log holds several, use `--since` and `--until`."
        return Verdict(
            "unsure", f"these are the logs of {len(case.jobs):,} jobs ({jobs})", next=[step]
        )
    paths = Paths(case.of("unreachable"))
    verdict = next(filter(None, (rule(case, paths) for rule in RULES)), None)
    return _completed(verdict or undecided(case, paths), case, paths, names)


def _without(unwanted: set[Sighting], sightings: list[Sighting]) -> list[Sighting]:
    return [s for s in sightings if s not in unwanted] if unwanted else sightings


def _completed(verdict: Verdict, case: Case, paths: Paths, names: Names) -> Verdict:
    """With what followed from the cause."""
    suspects = {suspect.host for suspect in verdict.suspects}
    first_hand = [paths.lines[path] for host in suspects for path in paths.touching(host)]
    followed = first_hand or case.of("unreachable")
    for kind in "timeout", "cancelled":
        followed += case.of(kind)[:1]
    hit = {*hosts_of(case.of("unreachable", "flush", "peer_left"))}
    # A host with a fault of its own is not cleared, even if another's came first.
    faulty = {*hosts_of(case.of(*HARDWARE, "gpu_peer_fault", "gpu_unclear"))}
    is_cleared = verdict.word in ("host", "shared", "application")
    victims = hit - suspects - (set() if verdict.word == "shared" else faulty)
    consequences: Counter[str] = Counter()
    for sighting in case.sightings:
        consequences[sighting.kind] += sighting.count
    return replace(
        verdict,
        evidence=[*verdict.evidence, *followed],
        victims=sorted(filter(is_name, victims)) if is_cleared else [],
        consequences=consequences,
        notes=[*_unexplained(suspects, paths), *_notes(verdict, case)],
        addresses={host: names.addresses[host] for host in suspects & names.addresses.keys()},
    )


def _unexplained(suspects: set[str], paths: Paths) -> list[str]:
    """Whoever is accused and silent may have failed as well."""
    silent = paths.peers - paths.reporters - suspects
    accusers = {path.reporter for path in paths.lines if path.peer in silent}
    if not suspects or accusers <= suspects or not all(map(is_name, silent)):
        return []
    return [f"Requests also failed towards {fold(silent)}, which logged no such error."]


def _notes(verdict: Verdict, case: Case) -> list[str]:
    notes = []
    if case.earlier_failures:
        failures = case.earlier_failures + 1
        notes.append(
            f"This is the last of {failures:,} failures. `--until` chooses an earlier one."
        )
    unused = [
        *case.set_aside,
        *((s, "with no time to compare") for s in case.undated if s.kind in HARDWARE),
        *((s, "beside the failure") for s in case.of(*HARDWARE)),
    ]
    cited = set(verdict.evidence)
    by_reason = {why: s for s, why in unused if s not in cited}
    counts = Counter(why for s, why in unused if s not in cited)
    for why, last in by_reason.items():
        # Back then, the rank may have been on another host.
        has_moved = why == LONG_BEFORE and last.rank is not None
        subject = f"rank {last.rank}" if has_moved else last.host
        where = f"{subject + ': ' if subject else ''}{told(last)}, {last.file}:{last.line}"
        events = "1 hardware event" if counts[why] == 1 else f"{counts[why]:,} hardware events"
        notes.append(f"Not counted: {events} {why} ({where}).")
    return notes
