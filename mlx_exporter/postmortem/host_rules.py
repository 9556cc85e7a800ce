"""Rules about what a host's own hardware reported. `judge` ranks them."""

from collections.abc import Sequence

from mlx_exporter.postmortem.evidence import Evidence
from mlx_exporter.postmortem.paths import FailedPaths
from mlx_exporter.postmortem.scope import Case
from mlx_exporter.postmortem.verdict import (
    JobVerdict,
    Suspect,
    drain,
    hosts_of,
    kernel_log,
    name_the_ranks,
    on_host,
    what,
    who,
)
from mlx_exporter.runtime.hostlists import fold, is_name

# More hosts than this do not fail at once by chance.
MAX_CULPRITS = 2
_NO_DEDUPLICATION = (
    "Run it again with `RAY_DEDUP_LOGS=0`, or `mpirun --mca orte_base_help_aggregate 0`."
)
_LAST_BOOT = (
    "Read why it stopped in its BMC's event log, and in its last boot's: `journalctl -k -b -1`."
)

_TOGETHER_SECONDS = 60
# Enough for `NCCL_IB_TIMEOUT=23`.
_RETRY_SECONDS = 300
_CABLE = "Check its cable and switch port, and look at the port's counters: `mlx-exporter doctor`."
_SWITCH = "Find the switch that these ports lead to, and read its log and the subnet manager's."


def node_failure(case: Case, _paths: FailedPaths) -> JobVerdict | None:
    return own_fault(case, case.of("node_failure"), "Slurm lost it", _LAST_BOOT)


def gpu_fault(case: Case, _paths: FailedPaths) -> JobVerdict | None:
    found = case.of("gpu_fault")
    check = "Collect the GPU's state on it before a reset: `sudo nvidia-bug-report.sh`."
    return own_fault(case, found, "its GPU failed", check)


def adapter_fault(case: Case, _paths: FailedPaths) -> JobVerdict | None:
    check = "Read the driver's messages on it: `sudo dmesg -T | grep -E 'mlx[45]'`."
    return own_fault(case, case.of("adapter_fault"), "its adapter failed", check)


def gpu_peer_fault(case: Case, paths: FailedPaths) -> JobVerdict | None:
    """It also follows the death of a process on the same host, so it ranks below those."""
    first = next(iter(paths.lines.values()), None)
    found = [
        item
        for item in case.of("gpu_peer_fault")
        if not (first and item.is_after(first)) or item.host in paths.peers
    ]
    if len(hosts_of(found)) > 1:
        reason = f"CUDA reports NVLink errors on {who(found)}, as it also does when a peer has died"
        return JobVerdict("unsure", reason, found, [kernel_log(hosts_of(found))])
    check = "Look for the Xid on it: `sudo dmesg -T | grep Xid`."
    exits = case.of("exit")
    if found and (died := [e for e in exits if e.is_sudden_end and not e.is_after(exits[0])][:1]):
        reason = "CUDA reports an NVLink error, as it also does when a process is killed or crashes"
        return JobVerdict("unsure", reason, found + died, [kernel_log(hosts_of(found))])
    return own_fault(case, found, "its GPU reported an NVLink or hardware error", check)


def daemon_lost(case: Case, _paths: FailedPaths) -> JobVerdict | None:
    found, check = case.of("daemon_lost"), "See whether it rebooted or ran out of memory then."
    return own_fault(case, found, "mpirun lost contact with it", check, is_sure=False)


def rebooted(case: Case, paths: FailedPaths) -> JobVerdict | None:
    """Someone may also have restarted it because of the failure."""
    candidates, lines = paths.candidates(), list(paths.lines.values())
    found = [
        boot
        for boot in case.of("boot")
        if boot.code == "kernel"
        and boot.host in candidates
        and boot.host not in paths.reporters
        and not lines[0].is_after(boot)
    ]
    if len(hosts_of(found)) != 1:
        return None
    return own_fault(
        case, found, "its peers lost it, and then it booted", _LAST_BOOT, is_sure=False
    )


def undated_fault(case: Case, paths: FailedPaths) -> JobVerdict | None:
    """Plain `dmesg` has no dates, so its events count only where the job points to their host."""
    pointed_at = {*paths.candidates(), *hosts_of(case.of("gpu_unclear"))}
    kinds = "gpu_fault", "adapter_fault", "port_down"
    found = [e for e in case.undated if e.kind in kinds and e.host in pointed_at]
    if len(hosts_of(found)) != 1:
        return None
    if found[-1].time:
        check, doubt = "See whether the job failed then: `sacct -o end -j JOB`.", "they are undated"
    else:
        check, doubt = "See whether that was at the failure: `sudo dmesg -T`.", "that is undated"
    reason = f"the job's errors point to it, and it logged {what(found[-1])}, but {doubt}"
    return own_fault(case, found[-1:], reason, check, is_sure=False)


def own_fault(
    case: Case, found: Sequence[Evidence], reason: str, check: str, *, is_sure: bool = True
) -> JobVerdict | None:
    if not found:
        return None
    hosts = hosts_of(found)
    if not hosts:
        where = who(found) or "a host that the log does not name"
        return JobVerdict("unsure", f"{what(found[0])}, on {where}", found, [name_the_ranks(found)])
    if len(hosts) > MAX_CULPRITS:
        reason = (
            f"{what(found[0])} on {len(hosts):,} hosts at once, which points to what they share"
        )
        check = "Look at their rack's power, cooling and switches, and at what was last changed."
        return JobVerdict("shared", reason, found, [check])
    if case.of("deduplicated") and not any(item.is_system for item in found):
        doubt = "but the launcher hid other processes' copies of that line"
        if not {item.peer for item in case.of("unreachable")} >= {*hosts}:
            reason = f"{what(found[0])} on {fold(hosts)}, {doubt}"
            return JobVerdict("unsure", reason, found, [_NO_DEDUPLICATION])
        reason, is_sure = f"{reason}, {doubt}", False
    suspects = [_suspect(host, [e for e in found if e.host == host], is_sure) for host in hosts]
    steps = [*(drain(hosts, suspects[0].cause) if is_sure else ()), on_host(hosts, check)]
    return JobVerdict("host", reason, found, steps, suspects)


def _suspect(host: str, own: list[Evidence], is_sure: bool) -> Suspect:
    # A program names the RDMA device, where the kernel may give a netdev or an address.
    lead = min(own, key=lambda e: (not is_rdma(e.device), e.is_system, e.order))
    return Suspect(host, lead.device, lead.code, is_sure, own)


def is_rdma(device: str | None) -> bool:
    return bool(device and device.startswith(("mlx4_", "mlx5_", "roce", "ibp", "rxe")))


def port_down(case: Case, paths: FailedPaths) -> JobVerdict | None:
    downs = [down for down in case.of("port_down") if _may_have_mattered(down, case, paths)]
    # A switch takes its ports down together, and the job may have failed on only one of them.
    firsts, mattered = {down.device: down for down in reversed(downs)}, set(downs)
    downs = [
        down
        for down in case.of("port_down")
        if down in mattered or (down.device in firsts and _fell_together(down, firsts[down.device]))
    ]
    hosts, rails = hosts_of(downs), {down.device for down in downs if is_rdma(down.device)}
    if len(hosts) == 1 and (rivals := _other_candidates(downs, case, paths)):
        reason = f"a port of {hosts[0]} went down, but the failed paths meet at {fold(rivals)}"
        return JobVerdict("unsure", reason, downs, [kernel_log([*rivals, *hosts])])
    if len(hosts) == 1 and len(others := paths.beside(hosts[0])) > MAX_CULPRITS:
        reason = f"a port of {hosts[0]} went down as paths failed between other hosts too"
        return JobVerdict("shared", reason, downs, [_SWITCH, kernel_log(sorted(others))])
    if len(hosts) > 1:
        if len(hosts) == MAX_CULPRITS and len(rails) > 1:
            return JobVerdict(
                "unsure", f"different ports went down on {fold(hosts)}", downs, [kernel_log(hosts)]
            )
        rail = next(iter(rails)) if len(rails) == 1 else "ports"
        reason = (
            f"{rail} went down on {len(hosts):,} hosts, which points to a switch that they share"
        )
        return JobVerdict("shared", reason, downs, [_SWITCH])
    if downs and not case.of("unreachable", "flush"):
        return _port_down_without_errors(case, downs)
    return own_fault(case, downs, "its port went down first", _CABLE)


def _port_down_without_errors(case: Case, downs: list[Evidence]) -> JobVerdict | None:
    """A port can go down beside a failure that has another cause: unused, or long before."""
    is_back = all(_recovery_of(down, case) for down in downs)
    by_job = [down for down in downs if not down.is_system]
    if case.of("out_of_memory", "exception") and (is_back or not by_job):
        return None
    if case.has_failed and any(down.time or not is_back for down in by_job):
        return own_fault(case, downs, "its port went down first", _CABLE)
    if is_back:
        reason = (
            f"a port of {who(downs) or 'a host'} went down and came back, and no request failed"
        )
        return JobVerdict(
            "unsure", reason, downs, ["See whether the job made progress after that."]
        )
    reason = "its port went down, but no request failed"
    return own_fault(case, downs, reason, _CABLE, is_sure=False)


def _fell_together(one: Evidence, other: Evidence) -> bool:
    return max(one.earliest - other.latest, other.earliest - one.latest) <= _TOGETHER_SECONDS


def _other_candidates(downs: list[Evidence], case: Case, paths: FailedPaths) -> list[str]:
    """Silent hosts that explain every failed path, where the host of these ports does not.

    They may be its victims, with their logs missing. That is unlikely if nobody names it, and its
    ports came back.
    """
    host, candidates = downs[0].host, paths.candidates()
    if not host or host in candidates or host in paths.peers:
        return []
    if not all(_recovery_of(down, case) for down in downs):
        return []
    return [other for other in candidates if is_name(other) and other not in paths.reporters]


def _recovery_of(down: Evidence, case: Case) -> Evidence | None:
    backs = (e for e in case.of("port_active") if e.host == down.host and e.is_after(down))
    return next(backs, None)


def _was_survived(back: Evidence, case: Case) -> bool:
    """Requests that a port has lost fail within their retries, or never."""
    return all(
        sign.earliest - sign.waited > back.latest + _RETRY_SECONDS
        for sign in case.of("unreachable", "flush", "timeout", "abort")
    )


def _may_have_mattered(down: Evidence, case: Case, paths: FailedPaths) -> bool:
    back = _recovery_of(down, case)
    if not case.has_failed:
        return not (down.is_system or back)
    if back and _was_survived(back, case):
        return False
    if not paths.lines or down.host is None:
        return True
    # An address whose host is not known may be this one's.
    unnamed = (peer for peer in paths.peers if not is_name(peer))
    touched = [path for end in (down.host, *unnamed) for path in paths.touching(end)]
    own = {path.device for path in touched if path.reporter == down.host}
    is_another_port = is_rdma(down.device) and own and not own & {None, down.device}
    return bool(touched) and not (is_another_port and down.host not in paths.peers)
