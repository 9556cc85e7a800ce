"""Rules about what the job's processes reported. `judge` ranks them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from mlx_exporter.postmortem import steps
from mlx_exporter.postmortem.paths import Paths
from mlx_exporter.postmortem.scope import Case
from mlx_exporter.postmortem.sighting import Sighting
from mlx_exporter.postmortem.verdict import Suspect, Verdict, Word, hosts_of, what, who
from mlx_exporter.runtime.hostlists import is_name

# The victims of one host and their own victims can reach three on a side.
_MANY_HOSTS = 4
_LEAST_WAITERS = 3
_RANKS_ON_A_HOST = 8
_SETTINGS = "Check what the job sets, such as `NCCL_IB_GID_INDEX` and `NCCL_IB_HCA`."


def own_doing(case: Case, paths: Paths) -> Verdict | None:
    """A process that dies leaves its peers with the same errors as a dead port does."""
    first_path = next(iter(paths.lines.values()), None)
    is_named = all(map(is_name, paths.peers))

    def may_be_the_cause(sighting: Sighting) -> bool:
        if not first_path:
            return case.has_failed
        if sighting.host and is_named and sighting.host not in paths.peers:
            return False
        return sighting.kind == "out_of_memory" or not sighting.is_after(first_path)

    if found := list(filter(may_be_the_cause, case.of("out_of_memory"))):
        reason = f"the job ran out of memory{_on(found)}"
        return Verdict("application", reason, found, ["Give it more memory, or make it use less."])
    found = list(filter(may_be_the_cause, case.of("exception", "bad_request")))
    # A GPU that fails can show as any error, unless an Xid says that it was the program's.
    by_xid = {s.host for s in found if s.code.startswith("xid_")}
    doubts = [
        *(s for s in case.of("gpu_unclear") if s.host not in by_xid),
        *(s for s in case.of("gpu_peer_fault") if not (found and s.is_after(found[0]))),
        *case.of("local_failure"),
    ]
    if not found or doubts:
        return None
    first = [sighting for sighting in found if sighting.code == found[0].code]
    step = _explain(first[0]) if first[0].kind == "bad_request" else "Read the log at that line."
    reason = f"the job's own error came first{_on(first)}: {what(first[0])}"
    return Verdict("application", reason, first, [step])


def local_failure(case: Case, _paths: Paths) -> Verdict | None:
    if not (found := case.of("local_failure")):
        return None
    hosts, failure = hosts_of(found), what(found[0])
    if len(hosts) > 1:
        reason = f"{len(hosts):,} hosts fail alike, so look at the job or what all hosts share"
        return Verdict("application", f"{reason}: {failure}", found, [_explain(found[0])])
    # A host that only a peer's line names may have the same failure, in a log that is not here.
    others = {s.host for s in case.sightings if s.host and not s.is_system} - {*hosts}
    if not (hosts and others & case.members):
        gap = "no log shows whether other hosts do too" if hosts else "the lines name no host"
        reason = f"{failure}{_on(found)}, and {gap}"
        return Verdict(
            "unsure", reason, found, [_explain(found[0]), "Add the other hosts' output."]
        )
    return _suspecting(hosts[0], found, f"it alone fails this way: {failure}", [_explain(found[0])])


def lone_sockets(case: Case, _paths: Paths) -> Verdict | None:
    """One host without RDMA slows a whole job down, or keeps it from starting."""
    found = _without_rdma(case)
    hosts = hosts_of(found)
    with_rdma = {s.host for s in case.of("network") if s.code != "Socket"} - {*hosts, None}
    if not hosts or not with_rdma:
        return None
    check = "See that it has active ports, and that the job may use them: `mlx-exporter doctor`."
    if len(hosts) > min(len(with_rdma), _MANY_HOSTS):
        reason = f"{len(hosts):,} hosts use sockets, while {len(with_rdma):,} use RDMA"
        return Verdict("shared", reason, found, [steps.on_host(hosts, check)])
    suspects = [
        Suspect(host, None, "no_device", False, [s for s in found if s.host == host])
        for host in hosts
    ]
    reason = f"NCCL uses sockets there, and RDMA on {len(with_rdma):,} other hosts"
    return Verdict("host", reason, found, [steps.on_host(hosts, check)], suspects)


def accused(case: Case, paths: Paths) -> Verdict | None:
    candidates = paths.candidates()
    if len(candidates) != 1 or len(touching := paths.touching(host := candidates[0])) < 2:
        return None
    if host.startswith("lid:"):
        step = f"Find the host that has this LID: `smpquery nodedesc {host[4:]}`."
        reason = f"all failed paths lead to LID {host[4:]}"
        return Verdict("unsure", reason, [paths.lines[path] for path in touching], [step])
    lines = [paths.lines[path] for path in touching]
    settle = ["Read the end of its output.", steps.kernel_log([host])]
    exits = [s for s in case.of("exit") if s.host == host or (s.is_sudden_end and not s.host)]
    if ended := [s for s in exits if lines[0].is_after(s)][:1]:
        reason = f"a task ended before peers timed out on {host}, and these logs do not say why"
        return Verdict("unsure", reason, ended, settle)
    # Output is buffered, so a dying process's last words can follow its peers'.
    if raised := [s for s in case.of("exception") if s.host == host and host in paths.peers][:1]:
        reason = f"peers timed out on {host}, where the job also raised {what(raised[0])}"
        return Verdict("unsure", reason, raised, settle)
    inward = [path for path in touching if path.peer == host]
    if inward:
        reason = (
            f"{len(touching):,} failed paths meet at it, and it has no fault of its own on record"
        )
    else:
        reason = f"it fails towards {len({p.peer for p in touching}):,} peers, and nobody names it"
    left = [s for s in case.of("gpu_unclear", "exit") if s.host == host][:1]
    next_steps = [
        *([] if is_name(host) else [steps.NAME_THE_ADDRESSES]),
        *(["Read its own output first: a process that dies looks the same."] if inward else []),
        steps.kernel_log([host]),
        steps.probe(host),
    ]
    return _suspecting(host, [*lines, *left], reason, next_steps)


def vanished(case: Case, _paths: Paths) -> Verdict | None:
    """One accuser is enough for a host that srun no longer hears from."""
    found = case.of("unreachable")
    silent = {s.peer for s in found if s.peer} - {*hosts_of([*found, *case.of("exit")])}
    if case.silent_task is None or len(silent) != 1 or not is_name(host := silent.pop()):
        return None
    reason = (
        f"requests to it time out, and srun reports the end of all tasks but {case.silent_task}"
    )
    next_steps = [steps.NODE_STATES, steps.kernel_log([host])]
    return _suspecting(host, [s for s in found if s.peer == host], reason, next_steps)


def many_paths(case: Case, paths: Paths) -> Verdict | None:
    found = case.of("unreachable")
    # Around a ring, any host explains it all.
    has_candidates = 0 < len(paths.candidates()) < _MANY_HOSTS
    if has_candidates or min(len(paths.reporters), len(paths.peers)) < _MANY_HOSTS:
        return None
    rails = {path.device for path in paths.lines}
    if len(rails) == 1 and not rails & {None, "socket"}:
        reason = (
            f"{rails.pop()} fails between {len(paths.reporters):,} hosts, which points to its rail"
        )
        step = "Read the logs of that rail's switches and of the subnet manager."
        return Verdict("shared", reason, found, [step, f"If the job never ran: {_SETTINGS}"])
    if paths.reporters >= set(filter(is_name, case.members)):
        reason = "every host fails alike, which points to the job's settings or the whole fabric"
        return Verdict("application", reason, found, [_SETTINGS, _explain(found[0])])
    return None


def straggler(case: Case, paths: Paths) -> Verdict | None:
    """All wait in one collective, except a rank that never began it."""
    groups: defaultdict[str, list[Sighting]] = defaultdict(list)
    for sighting in case.of("progress"):
        groups[sighting.code].append(sighting)
    late: list[Sighting] = []
    for group in groups.values():
        ranks = Counter(number for _, number in {(s.rank, s.number or 0) for s in group})
        ahead = max(ranks)
        if ranks[ahead] >= max(_LEAST_WAITERS, ranks.total() - ranks[ahead] + 1):
            waiters = {s.rank for s in group if s.number == ahead}
            late += [s for s in group if s.rank not in waiters]
    if not late or paths.lines:
        return None
    reason = "never began the collective that the others wait in"
    step = "See what it was doing: its own output, its data loader, and its kernel log."
    numbers = [s.rank or 0 for s in late]
    is_one_host = all(s.host for s in late) or max(numbers) - min(numbers) < _RANKS_ON_A_HOST
    # Rank 0 often works alone, as on a checkpoint.
    if len(hosts := hosts_of(late)) != 1 or not is_one_host or {s.rank for s in late} == {0}:
        subject = who([replace(s, host=None) for s in late]) or "a rank"
        return Verdict("unsure", f"{subject} {reason}", late, [step, steps.LOG_MORE])
    return Verdict(
        "host", f"it {reason}", late, [step], [Suspect(hosts[0], None, "straggler", False, late)]
    )


def all_sockets(case: Case, _paths: Paths) -> Verdict | None:
    """Sockets alone are no fault: many clusters have nothing else."""
    found = case.of("no_rdma")
    if not found or case.has_failed:
        return None
    reason = f"no host is seen to use RDMA: {what(found[0])}"
    word: Word = "application" if len(hosts_of(found)) > 1 else "unsure"
    return Verdict(word, reason + _on(found), found, [_explain(found[0]), steps.LOG_MORE])


def _without_rdma(case: Case) -> list[Sighting]:
    """A host that some process reaches RDMA from has it, whatever another process found."""
    has_it = {s.host for s in case.of("network") if s.code != "Socket"}
    found = [s for s in case.of("no_rdma", "network") if s.kind == "no_rdma" or s.code == "Socket"]
    return [sighting for sighting in found if sighting.host not in has_it]


def _suspecting(
    host: str, found: Sequence[Sighting], reason: str, next_steps: list[str]
) -> Verdict:
    """What a job prints about RDMA is never enough to drain on."""
    devices = {s.device for s in found if s.host == host and s.kind != "exit"}
    device = devices.pop() if len(devices) == 1 and "socket" not in devices else None
    return Verdict(
        "host", reason, found, next_steps, [Suspect(host, device, found[0].code, False, found)]
    )


def _on(found: Sequence[Sighting]) -> str:
    return f" on {where}" if (where := who(found, 40)) else ""


def _explain(sighting: Sighting) -> str:
    words = " ".join(filter(None, [sighting.code, sighting.errno]))
    return f"See the likely causes: `mlx-exporter explain {words}`."
