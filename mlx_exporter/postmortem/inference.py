"""What the job's errors suggest where no log reports a cause. That is never enough to drain."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from mlx_exporter.catalogue.blame import ACCUSERS, OUTAGE_HOSTS_BY_TIMEOUTS
from mlx_exporter.postmortem import advice
from mlx_exporter.postmortem.case import Case
from mlx_exporter.postmortem.evidence import HARDWARE, SOCKET, Evidence
from mlx_exporter.postmortem.paths import FailedPaths
from mlx_exporter.postmortem.verdict import JobVerdict, Suspect, hosts_of, what, who
from mlx_exporter.runtime.hostlists import fold, is_name

_LEAST_WAITERS = 3
_RANKS_ON_A_HOST = 8
_MOST_NAMED = 3
_SETTINGS = "Check what the job sets, such as `NCCL_IB_GID_INDEX` and `NCCL_IB_HCA`."


def infer(case: Case, paths: FailedPaths) -> JobVerdict | None:
    patterns = _lone_sockets, _accused, _vanished, _many_paths, _straggler
    return next(filter(None, (pattern(case, paths) for pattern in patterns)), None)


def _lone_sockets(case: Case, _paths: FailedPaths) -> JobVerdict | None:
    """One host without RDMA slows a whole job down, or keeps it from starting."""
    found = without_rdma(case)
    hosts = hosts_of(found)
    with_rdma = {e.host for e in case.of("network") if e.code != "Socket"} - {*hosts, None}
    if not hosts or not with_rdma:
        return None
    check = "See that it has active ports, and that the job may use them: `mlx-exporter doctor`."
    if len(hosts) > min(len(with_rdma), OUTAGE_HOSTS_BY_TIMEOUTS):
        reason = f"{len(hosts):,} hosts use sockets, while {len(with_rdma):,} use RDMA"
        return JobVerdict("shared", reason, found, [advice.on_host(hosts, check)])
    suspects = [
        Suspect(host, None, "no_device", False, [e for e in found if e.host == host])
        for host in hosts
    ]
    reason = f"NCCL uses sockets there, and RDMA on {len(with_rdma):,} other hosts"
    return JobVerdict("host", reason, found, [advice.on_host(hosts, check)], suspects)


def _accused(case: Case, paths: FailedPaths) -> JobVerdict | None:
    """One host explains every failed path. Each adapter that fails counts as an accuser."""
    candidates = paths.candidates()
    if len(candidates) != 1 or len(touching := paths.touching(host := candidates[0])) < ACCUSERS:
        return None
    if host.startswith("lid:"):
        step = f"Find the host that has this LID: `smpquery nodedesc {host[4:]}`."
        reason = f"all failed paths lead to LID {host[4:]}"
        return JobVerdict("unsure", reason, [paths.lines[path] for path in touching], [step])
    lines = [paths.lines[path] for path in touching]
    settle = ["Read the end of its output.", *advice.kernel_log(case, [host])]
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
        *([] if is_name(host) else [advice.NAME_THE_ADDRESSES]),
        *(["Read its own output first: a process that dies looks the same."] if inward else []),
        *advice.kernel_log(case, [host]),
        advice.probe(host),
    ]
    return suspecting(host, [*lines, *left], reason, next_steps)


def _vanished(case: Case, _paths: FailedPaths) -> JobVerdict | None:
    """One host's timeouts make its peer a suspect if srun has also lost touch with one task."""
    found = case.of("unreachable")
    silent = {e.peer for e in found if e.peer} - {*hosts_of([*found, *case.of("exit")])}
    if case.silent_task is None or len(silent) != 1 or not is_name(host := silent.pop()):
        return None
    reason = (
        f"requests to it time out, and srun reports the end of all tasks but {case.silent_task}"
    )
    next_steps = [*advice.node_states(case), *advice.kernel_log(case, [host])]
    return suspecting(host, [e for e in found if e.peer == host], reason, next_steps)


def _many_paths(case: Case, paths: FailedPaths) -> JobVerdict | None:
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
        return JobVerdict("application", reason, found, [_SETTINGS, *advice.cure(case, found[0])])
    return None


def _straggler(case: Case, paths: FailedPaths) -> JobVerdict | None:
    """Most ranks wait in one collective, which the ranks of one host never began."""
    late = late_ranks(case)
    if not late or paths.lines:
        return None
    reason = "never began the collective that the others wait in"
    step = "See what it was doing: its own output, its data loader, and its kernel log."
    numbers = [e.rank or 0 for e in late]
    is_one_host = all(e.host for e in late) or max(numbers) - min(numbers) < _RANKS_ON_A_HOST
    # Rank 0 is often late for a good reason, such as writing a checkpoint.
    if len(hosts := hosts_of(late)) != 1 or not is_one_host or {e.rank for e in late} == {0}:
        subject = who([replace(e, host=None) for e in late]) or "a rank"
        return JobVerdict("unsure", f"{subject} {reason}", late, [step, *advice.log_more(case)])
    return JobVerdict(
        "host", f"it {reason}", late, [step], [Suspect(hosts[0], None, "straggler", False, late)]
    )


def late_ranks(case: Case) -> list[Evidence]:
    """A rank's CPU queues work ahead of its GPU, so only one that never queued it is late."""
    groups: defaultdict[str, list[Evidence]] = defaultdict(list)
    for item in case.of("progress"):
        groups[item.code].append(item)
    late: list[Evidence] = []
    for group in groups.values():
        waits = Counter(number for _, number in {(e.rank, e.waits_in) for e in group} if number)
        for stuck, waiters in waits.most_common(1):
            queued = {e.rank for e in group if (e.number or 0) >= stuck}
            behind = [e for e in group if e.rank not in queued]
            if waiters >= max(_LEAST_WAITERS, len({e.rank for e in behind}) + 1):
                late += behind
    return late


def without_rdma(case: Case) -> list[Evidence]:
    """The evidence that hosts lack RDMA, except for hosts on which any process does use it."""
    has_it = {e.host for e in case.of("network") if e.code != "Socket"}
    found = [e for e in case.of("no_rdma", "network") if e.kind == "no_rdma" or e.code == "Socket"]
    return [item for item in found if item.host not in has_it]


def suspecting(
    host: str, found: Sequence[Evidence], reason: str, next_steps: list[str]
) -> JobVerdict:
    """Name the host as a suspect only: a job's RDMA errors are never enough to drain it."""
    places = {e.place for e in found if e.host == host and e.kind != "exit"}
    device = places.pop() if len(places) == 1 else None
    return JobVerdict(
        "host", reason, found, next_steps, [Suspect(host, device, found[0].code, False, found)]
    )


def on_where(found: Sequence[Evidence]) -> str:
    return f" on {where}" if (where := who(found, 40)) else ""


def undecided(case: Case, paths: FailedPaths) -> JobVerdict:
    """The verdict when nothing names a cause: what is known, and what would settle it."""
    if not case.has_failed:
        return _no_failure(case)
    if found := case.of("gpu_unclear"):
        hosts, where = hosts_of(found), who(found) or "an unnamed host"
        error = "an Xid" if found[0].is_system else "a CUDA error"
        reason = f"{error} on {where} may be the GPU's fault or the program's"
        steps = advice.kernel_log(case, hosts) if hosts else advice.name_the_host(case, found)
        found += case.of("exception")[:1]
        return JobVerdict("unsure", reason, found, steps or ["Test its GPUs: `dcgmi diag -r 3`."])
    if found := case.of("queue_error"):
        causes = "the program, a setting such as the MTU, or the link"
        steps = [*advice.cure(case, found[0]), *advice.kernel_log(case, hosts_of(found))]
        return JobVerdict(
            "unsure", f"{what(found[0])}{on_where(found)}, which {causes} can cause", found, steps
        )
    if case.of("unreachable"):
        return _unanswered(case, paths)
    if ends := [e for e in case.of("cancelled") if e.is_failure]:
        return _ended_for_a_failure(case, ends[0])
    exits = [e for e in case.of("exit") if not e.is_system]
    if closed := case.of("peer_left"):
        left = {e.peer for e in closed if e.peer and e.peer != e.host} - {*hosts_of(closed)}
        where = f" on {fold(left)}" if len(left) == 1 else ""
        reason = f"a process left{where}, and these logs do not say why"
        steps = [
            "Read the end of that process's own output.",
            *advice.kernel_log(case, sorted(left)),
        ]
        return JobVerdict("unsure", reason, closed + exits, steps)
    if timeouts := case.of("timeout"):
        reason = "the job hung, and a watchdog timeout names only the ranks that waited"
        steps = [
            *advice.flight_recorder(case),
            *advice.log_more(case),
            *advice.kernel_log(case, []),
        ]
        return JobVerdict("unsure", reason, timeouts, steps or ["Read what each rank logged last."])
    if flushes := case.of("flush"):
        reason = "there are only flushes, which follow an error that is not in these logs"
        return JobVerdict(
            "unsure", reason, flushes, ["Add the other ranks' output.", *advice.log_more(case)]
        )
    reason = "the job failed, and these logs show no RDMA error or fault of a host that explains it"
    steps = ["Read the output of the first task that ended.", *advice.log_more(case)]
    return JobVerdict("unsure", reason, exits or case.of("abort"), steps)


def _ended_for_a_failure(case: Case, end: Evidence) -> JobVerdict:
    reason = f"Slurm ended the job for a {end.code}, and these logs do not say where"
    return JobVerdict("unsure", reason, [end], ["Add slurmctld's log.", *advice.node_states(case)])


def _no_failure(case: Case) -> JobVerdict:
    if ends := case.of("cancelled"):
        why = ends[0].code
        if "failure" in why:
            return _ended_for_a_failure(case, ends[0])
        reason = f"Slurm ended the job ({why or 'cancelled'}), with no error before that"
        steps = [
            "If it had stopped making progress by then, it hung without a word.",
            *advice.flight_recorder(case),
        ]
        return JobVerdict("none", reason, ends[:1], steps if why == "time limit" else [])
    if not case.has_job and (events := [e for e in case.undated if e.kind in HARDWARE]):
        reason = "there are hardware events, but no job's log to say which of them mattered"
        return JobVerdict("unsure", reason, events, [advice.ADD_THE_JOB])
    if finished := case.of("finished"):
        return JobVerdict("none", "the job finished", finished[-1:])
    if case.of("running") or case.has_nccl_info or (case.has_record and not case.of("abort")):
        return JobVerdict(
            "none",
            "these logs show the job running, and no error up to their end",
            case.of("running")[-1:],
        )
    if case.is_bounded:
        return JobVerdict("none", "these logs show no error between those times")
    step = "Add the job's standard error, or ask Slurm how it ended: `--job ID`."
    return JobVerdict(
        "unsure", "nothing here shows a failure, or that the job ended well", next=[step]
    )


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
    found = case.of("unreachable")
    # A connection that could never be made has other causes than one that broke.
    is_of_setup = found[0].code in ("modify_qp_failed", "address_unresolved")
    next_steps = [
        *(advice.cure(case, found[0]) if is_of_setup else advice.node_states(case)),
        *([advice.NAME_THE_ADDRESSES] if has_addresses else []),
        *_silent_task(case),
        *advice.kernel_log(case, ends),
    ]
    return JobVerdict("unsure", reason, found, next_steps or advice.cure(case, found[0]))


def _silent_task(case: Case) -> list[str]:
    if (missing := case.silent_task) is None:
        return []
    return [f"See which node ran task {missing}: srun reports the end of every other."]
