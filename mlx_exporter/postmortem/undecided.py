"""What is said when no rule names a cause: what is known, and what would settle it."""

from collections import Counter

from mlx_exporter.postmortem import steps
from mlx_exporter.postmortem.paths import Paths
from mlx_exporter.postmortem.scope import Case
from mlx_exporter.postmortem.sighting import HARDWARE, Sighting
from mlx_exporter.postmortem.verdict import Verdict, hosts_of, who
from mlx_exporter.runtime.hostlists import fold, is_name

_RECORDER = (
    "To learn which rank never arrived, set `TORCH_NCCL_TRACE_BUFFER_SIZE=2000` and "
    "`TORCH_NCCL_DUMP_ON_TIMEOUT=1`."
)
_MOST_NAMED = 3
_LONGEST_HANG_SECONDS = 86_400


def undecided(case: Case, paths: Paths) -> Verdict:
    if not case.has_failed:
        return _no_failure(case)
    if found := case.of("gpu_unclear"):
        where = who(found) or "an unnamed host"
        reason = f"a CUDA error on {where} may be the GPU's fault or the program's"
        step = steps.kernel_log(hosts_of(found)) if hosts_of(found) else steps.name_the_ranks(found)
        return Verdict("unsure", reason, found, [f"An Xid would tell. {step}"])
    if case.of("unreachable"):
        return _unanswered(case, paths)
    exits = [s for s in case.of("exit") if not s.is_system]
    if closed := case.of("peer_left"):
        left = {s.peer for s in closed if s.peer and s.peer != s.host} - {*hosts_of(closed)}
        where = f" on {fold(left)}" if len(left) == 1 else ""
        reason = f"a process left{where}, and these logs do not say why"
        step = "Read the end of that process's own output."
        return Verdict("unsure", reason, closed + exits, [step, steps.kernel_log(sorted(left))])
    if timeouts := case.of("timeout"):
        reason = "the job hung, and a watchdog timeout names only the ranks that waited"
        return Verdict(
            "unsure", reason, timeouts, [_RECORDER, steps.LOG_MORE, steps.kernel_log([])]
        )
    if flushes := case.of("flush"):
        reason = "there are only flushes, which follow an error that is not in these logs"
        return Verdict("unsure", reason, flushes, ["Add the other ranks' output.", steps.LOG_MORE])
    reason = "the job failed, with no RDMA error and no fault of a host in these logs"
    step = "Read the output of the first task that ended."
    return Verdict("unsure", reason, exits or case.of("abort"), [step, steps.LOG_MORE])


def _no_failure(case: Case) -> Verdict:
    if ends := case.of("cancelled"):
        why = ends[0].code
        if "failure" in why:
            reason = f"Slurm ended the job for a {why}, and these logs do not say where"
            return Verdict("unsure", reason, ends[:1], ["Add slurmctld's log.", steps.NODE_STATES])
        if why == "time limit" and (faults := _faults_before(ends[0], case)):
            reason = f"the job ran out of time, and may have hung since a fault on {who(faults)}"
            return Verdict("unsure", reason, faults, ["See whether it made progress after that."])
        reason = f"Slurm ended the job ({why or 'cancelled'}), with no error before that"
        step = "If it had stopped making progress by then, it hung without a word. " + _RECORDER
        return Verdict("none", reason, ends[:1], [step] if why == "time limit" else [])
    if not case.members and (events := [s for s in case.undated if s.kind in HARDWARE]):
        reason = "there are hardware events, but no job's log to say which of them mattered"
        step = "Add the job's output, or give the time of the failure with `--since` and `--until`."
        return Verdict("unsure", reason, events, [step])
    return Verdict("none", "these logs show no failed job", next=[])


def _faults_before(end: Sighting, case: Case) -> list[Sighting]:
    return [
        fault
        for fault, _ in case.set_aside
        if fault.kind in ("gpu_fault", "adapter_fault")
        and fault.host in case.members
        and 0 < end.latest - fault.latest < _LONGEST_HANG_SECONDS
    ]


def _unanswered(case: Case, paths: Paths) -> Verdict:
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
        *([steps.NAME_THE_ADDRESSES] if has_addresses else []),
        *_silent_task(case),
        steps.NODE_STATES,
        steps.kernel_log(ends),
    ]
    return Verdict("unsure", reason, case.of("unreachable"), next_steps)


def _silent_task(case: Case) -> list[str]:
    if (missing := case.silent_task) is None:
        return []
    return [f"See which node ran task {missing}: srun reports the end of every other."]
