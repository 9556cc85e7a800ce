"""Rules about what the job's processes reported. `judge` ranks them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from mlx_exporter.catalogue.blame import ACCUSERS, OUTAGE_HOSTS_BY_TIMEOUTS
from mlx_exporter.postmortem.evidence import SOCKET, Evidence
from mlx_exporter.postmortem.paths import FailedPaths
from mlx_exporter.postmortem.scope import Case
from mlx_exporter.postmortem.verdict import (
    LOG_MORE,
    NAME_THE_ADDRESSES,
    NODE_STATES,
    JobVerdict,
    Suspect,
    VerdictKind,
    hosts_of,
    kernel_log,
    on_host,
    probe,
    what,
    who,
)
from mlx_exporter.runtime.hostlists import is_name

_LEAST_WAITERS = 3
_RANKS_ON_A_HOST = 8
_SETTINGS = "Check what the job sets, such as `NCCL_IB_GID_INDEX` and `NCCL_IB_HCA`."


def application_error(case: Case, paths: FailedPaths) -> JobVerdict | None:
    """The job's own error, if it came before any path failed.

    A process that dies leaves its peers with the same timeouts as a dead port does.
    """
    first_path = next(iter(paths.lines.values()), None)
    is_named = all(map(is_name, paths.peers))

    def may_be_the_cause(item: Evidence) -> bool:
        if not first_path:
            return case.has_failed
        if item.host and is_named and item.host not in paths.peers:
            return False
        return item.kind == "out_of_memory" or not item.is_after(first_path)

    if found := list(filter(may_be_the_cause, case.of("out_of_memory"))):
        reason = f"the job ran out of memory{_on(found)}"
        return JobVerdict(
            "application", reason, found, ["Give it more memory, or make it use less."]
        )
    found = list(filter(may_be_the_cause, case.of("exception", "bad_request")))
    # A failing GPU can cause any exception. So an unclear CUDA error leaves the cause in doubt,
    # unless an Xid on the same host blames the program.
    by_xid = {e.host for e in found if e.code.startswith("xid_")}
    doubts = [
        *(e for e in case.of("gpu_unclear") if e.host not in by_xid),
        *(e for e in case.of("gpu_peer_fault") if not (found and e.is_after(found[0]))),
        *case.of("local_failure"),
    ]
    if not found or doubts:
        return None
    first = [item for item in found if item.code == found[0].code]
    step = _explain(first[0]) if first[0].kind == "bad_request" else "Read the log at that line."
    reason = f"the job's own error came first{_on(first)}: {what(first[0])}"
    return JobVerdict("application", reason, first, [step])


def local_failure(case: Case, _paths: FailedPaths) -> JobVerdict | None:
    if not (found := case.of("local_failure")):
        return None
    hosts, failure = hosts_of(found), what(found[0])
    if len(hosts) > 1:
        reason = f"{len(hosts):,} hosts fail alike, so look at the job or what all hosts share"
        return JobVerdict("application", f"{reason}: {failure}", found, [_explain(found[0])])
    # Compare only with hosts whose own output is here. Any other may have failed in the same way.
    others = {e.host for e in case.evidence if e.host and not e.is_system} - {*hosts}
    if not (hosts and others & case.members):
        gap = "no log shows whether other hosts do too" if hosts else "the lines name no host"
        reason = f"{failure}{_on(found)}, and {gap}"
        return JobVerdict(
            "unsure", reason, found, [_explain(found[0]), "Add the other hosts' output."]
        )
    return _suspecting(hosts[0], found, f"it alone fails this way: {failure}", [_explain(found[0])])


def lone_sockets(case: Case, _paths: FailedPaths) -> JobVerdict | None:
    """One host without RDMA slows a whole job down, or keeps it from starting."""
    found = _without_rdma(case)
    hosts = hosts_of(found)
    with_rdma = {e.host for e in case.of("network") if e.code != "Socket"} - {*hosts, None}
    if not hosts or not with_rdma:
        return None
    check = "See that it has active ports, and that the job may use them: `mlx-exporter doctor`."
    if len(hosts) > min(len(with_rdma), OUTAGE_HOSTS_BY_TIMEOUTS):
        reason = f"{len(hosts):,} hosts use sockets, while {len(with_rdma):,} use RDMA"
        return JobVerdict("shared", reason, found, [on_host(hosts, check)])
    suspects = [
        Suspect(host, None, "no_device", False, [e for e in found if e.host == host])
        for host in hosts
    ]
    reason = f"NCCL uses sockets there, and RDMA on {len(with_rdma):,} other hosts"
    return JobVerdict("host", reason, found, [on_host(hosts, check)], suspects)


def accused(case: Case, paths: FailedPaths) -> JobVerdict | None:
    """One host explains every failed path. Each adapter that fails counts as an accuser."""
    candidates = paths.candidates()
    if len(candidates) != 1 or len(touching := paths.touching(host := candidates[0])) < ACCUSERS:
        return None
    if host.startswith("lid:"):
        step = f"Find the host that has this LID: `smpquery nodedesc {host[4:]}`."
        reason = f"all failed paths lead to LID {host[4:]}"
        return JobVerdict("unsure", reason, [paths.lines[path] for path in touching], [step])
    lines = [paths.lines[path] for path in touching]
    settle = ["Read the end of its output.", kernel_log([host])]
    exits = [e for e in case.of("exit") if e.host == host or (e.is_sudden_end and not e.host)]
    if ended := [e for e in exits if lines[0].is_after(e)][:1]:
        reason = f"a task ended before peers timed out on {host}, and these logs do not say why"
        return JobVerdict("unsure", reason, ended, settle)
    # Output is buffered, so the exception that ended a process can appear after its peers' errors.
    if raised := [e for e in case.of("exception") if e.host == host and host in paths.peers][:1]:
        reason = f"peers timed out on {host}, where the job also raised {what(raised[0])}"
        return JobVerdict("unsure", reason, raised, settle)
    inward = [path for path in touching if path.peer == host]
    if inward:
        reason = f"{len(touching):,} failed paths meet at it"
        if not case.faults_of(host):
            reason += ", and it has no fault of its own on record"
    else:
        reason = f"it fails towards {len({p.peer for p in touching}):,} peers, and nobody names it"
    left = [e for e in case.of("gpu_unclear", "exit") if e.host == host][:1]
    next_steps = [
        *([] if is_name(host) else [NAME_THE_ADDRESSES]),
        *(["Read its own output first: a process that dies looks the same."] if inward else []),
        kernel_log([host]),
        probe(host),
    ]
    return _suspecting(host, [*lines, *left], reason, next_steps)


def vanished(case: Case, _paths: FailedPaths) -> JobVerdict | None:
    """One host's timeouts make its peer a suspect if srun has also lost touch with one task."""
    found = case.of("unreachable")
    silent = {e.peer for e in found if e.peer} - {*hosts_of([*found, *case.of("exit")])}
    if case.silent_task is None or len(silent) != 1 or not is_name(host := silent.pop()):
        return None
    reason = (
        f"requests to it time out, and srun reports the end of all tasks but {case.silent_task}"
    )
    next_steps = [NODE_STATES, kernel_log([host])]
    return _suspecting(host, [e for e in found if e.peer == host], reason, next_steps)


def many_paths(case: Case, paths: FailedPaths) -> JobVerdict | None:
    found = case.of("unreachable")
    # If paths fail all around a ring, every host is a candidate, which is as good as none.
    has_candidates = 0 < len(paths.candidates()) < OUTAGE_HOSTS_BY_TIMEOUTS
    if has_candidates or min(len(paths.reporters), len(paths.peers)) < OUTAGE_HOSTS_BY_TIMEOUTS:
        return None
    rails = {path.device for path in paths.lines}
    if len(rails) == 1 and not rails & {None, SOCKET}:
        reason = (
            f"{rails.pop()} fails between {len(paths.reporters):,} hosts, which points to its rail"
        )
        step = "Read the logs of that rail's switches and of the subnet manager."
        return JobVerdict("shared", reason, found, [step, f"If the job never ran: {_SETTINGS}"])
    if paths.reporters >= set(filter(is_name, case.members)):
        reason = "every host fails alike, which points to the job's settings or the whole fabric"
        return JobVerdict("application", reason, found, [_SETTINGS, _explain(found[0])])
    return None


def straggler(case: Case, paths: FailedPaths) -> JobVerdict | None:
    """Most ranks wait in one collective, which the ranks of one host never began."""
    groups: defaultdict[str, list[Evidence]] = defaultdict(list)
    for item in case.of("progress"):
        groups[item.code].append(item)
    late: list[Evidence] = []
    for group in groups.values():
        ranks = Counter(number for _, number in {(e.rank, e.number or 0) for e in group})
        ahead = max(ranks)
        if ranks[ahead] >= max(_LEAST_WAITERS, ranks.total() - ranks[ahead] + 1):
            waiters = {e.rank for e in group if e.number == ahead}
            late += [e for e in group if e.rank not in waiters]
    if not late or paths.lines:
        return None
    reason = "never began the collective that the others wait in"
    step = "See what it was doing: its own output, its data loader, and its kernel log."
    numbers = [e.rank or 0 for e in late]
    is_one_host = all(e.host for e in late) or max(numbers) - min(numbers) < _RANKS_ON_A_HOST
    # Rank 0 is often late for a good reason, such as writing a checkpoint.
    if len(hosts := hosts_of(late)) != 1 or not is_one_host or {e.rank for e in late} == {0}:
        subject = who([replace(e, host=None) for e in late]) or "a rank"
        return JobVerdict("unsure", f"{subject} {reason}", late, [step, LOG_MORE])
    return JobVerdict(
        "host", f"it {reason}", late, [step], [Suspect(hosts[0], None, "straggler", False, late)]
    )


def all_sockets(case: Case, _paths: FailedPaths) -> JobVerdict | None:
    """The job looked for RDMA and found none. Using sockets is not enough: many clusters must."""
    found = case.of("no_rdma")
    if not found or case.has_failed:
        return None
    reason = f"no host is seen to use RDMA: {what(found[0])}"
    kind: VerdictKind = "application" if len(hosts_of(found)) > 1 else "unsure"
    return JobVerdict(kind, reason + _on(found), found, [_explain(found[0]), LOG_MORE])


def _without_rdma(case: Case) -> list[Evidence]:
    """The evidence that hosts lack RDMA, except for hosts on which any process does use it."""
    has_it = {e.host for e in case.of("network") if e.code != "Socket"}
    found = [e for e in case.of("no_rdma", "network") if e.kind == "no_rdma" or e.code == "Socket"]
    return [item for item in found if item.host not in has_it]


def _suspecting(
    host: str, found: Sequence[Evidence], reason: str, next_steps: list[str]
) -> JobVerdict:
    """Name the host as a suspect only: a job's RDMA errors are never enough to drain it."""
    places = {e.place for e in found if e.host == host and e.kind != "exit"}
    device = places.pop() if len(places) == 1 else None
    return JobVerdict(
        "host", reason, found, next_steps, [Suspect(host, device, found[0].code, False, found)]
    )


def _on(found: Sequence[Evidence]) -> str:
    return f" on {where}" if (where := who(found, 40)) else ""


def _explain(item: Evidence) -> str:
    words = " ".join(filter(None, [item.code, item.errno]))
    return f"See the likely causes: `mlx-exporter explain {words}`."
