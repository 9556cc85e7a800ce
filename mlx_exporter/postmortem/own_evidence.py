"""Rules about what a host's own hardware reported. `judge` ranks them."""

from collections.abc import Sequence

from mlx_exporter.postmortem.hostlists import fold, is_name
from mlx_exporter.postmortem.paths import Paths
from mlx_exporter.postmortem.scope import Case
from mlx_exporter.postmortem.sighting import Sighting
from mlx_exporter.postmortem.steps import drain, kernel_log, name_the_ranks, on_host
from mlx_exporter.postmortem.verdict import Suspect, Verdict, hosts_of, what, who

# More hosts than this do not fail at once by chance.
_MAX_CULPRITS = 2
_TOGETHER_SECONDS = 60
# Enough for `NCCL_IB_TIMEOUT=23`.
_RETRY_SECONDS = 300
_LAST_BOOT = (
    "Read why it stopped in its BMC's event log, and in its last boot's: `journalctl -k -b -1`."
)
_SWITCH = "Find the switch that these ports lead to, and read its log and the subnet manager's."


def node_failure(case: Case, _paths: Paths) -> Verdict | None:
    return _own_fault(case, case.of("node_failure"), "Slurm lost it", _LAST_BOOT)


def gpu_fault(case: Case, _paths: Paths) -> Verdict | None:
    found = case.of("gpu_fault")
    check = "Collect the GPU's state on it before a reset: `sudo nvidia-bug-report.sh`."
    return _own_fault(case, found, "its GPU failed", check)


def adapter_fault(case: Case, _paths: Paths) -> Verdict | None:
    check = "Read the driver's messages on it: `sudo dmesg -T | grep -E 'mlx[45]'`."
    return _own_fault(case, case.of("adapter_fault"), "its adapter failed", check)


def port_down(case: Case, paths: Paths) -> Verdict | None:
    downs = [down for down in case.of("port_down") if _may_have_mattered(down, case, paths)]
    # A switch takes its ports down together, and the job may have failed on only one of them.
    firsts, mattered = {down.device: down for down in reversed(downs)}, set(downs)
    downs = [
        down
        for down in case.of("port_down")
        if down in mattered or (down.device in firsts and _is_with(down, firsts[down.device]))
    ]
    hosts, rails = hosts_of(downs), {down.device for down in downs if _is_rdma(down.device)}
    if len(hosts) == 1 and (rivals := _rivals(downs, case, paths)):
        reason = f"a port of {hosts[0]} went down, but the failed paths meet at {fold(rivals)}"
        return Verdict("unsure", reason, downs, [kernel_log([*rivals, *hosts])])
    if len(hosts) == 1 and len(others := paths.beside(hosts[0])) > _MAX_CULPRITS:
        reason = f"a port of {hosts[0]} went down as paths failed between other hosts too"
        return Verdict("shared", reason, downs, [_SWITCH, kernel_log(sorted(others))])
    if len(hosts) > 1:
        if len(hosts) == _MAX_CULPRITS and len(rails) > 1:
            return Verdict(
                "unsure", f"different ports went down on {fold(hosts)}", downs, [kernel_log(hosts)]
            )
        rail = next(iter(rails)) if len(rails) == 1 else "ports"
        reason = (
            f"{rail} went down on {len(hosts):,} hosts, which points to a switch that they share"
        )
        return Verdict("shared", reason, downs, [_SWITCH])
    check = (
        "Check its cable and switch port, and look at the port's counters: `mlx-exporter doctor`."
    )
    # A port that the job did not use can go down beside a failure that has another cause.
    is_sure = bool(case.of("unreachable", "flush")) or (
        case.has_failed and not all(down.is_system for down in downs)
    )
    if not is_sure and case.of("out_of_memory", "exception"):
        return None
    reason = "its port went down first" if is_sure else "its port went down, but no request failed"
    return _own_fault(case, downs, reason, check, is_sure=is_sure)


def gpu_peer_fault(case: Case, _paths: Paths) -> Verdict | None:
    """It also follows the death of a process on the same host, so it ranks below those."""
    found = case.of("gpu_peer_fault")
    if len(hosts_of(found)) > 1:
        reason = f"CUDA reports NVLink errors on {who(found)}, as it also does when a peer has died"
        return Verdict("unsure", reason, found, [kernel_log(hosts_of(found))])
    check = "Look for the Xid on it: `sudo dmesg -T | grep Xid`."
    is_sure = not any(first.code == "Killed" for first in case.of("exit")[:1])
    reason = "its GPU reported an NVLink or hardware error"
    reason += "" if is_sure else ", as it also does when a task is killed"
    return _own_fault(case, found, reason, check, is_sure=is_sure)


def daemon_lost(case: Case, _paths: Paths) -> Verdict | None:
    found, check = case.of("daemon_lost"), "See whether it rebooted or ran out of memory then."
    return _own_fault(case, found, "mpirun lost contact with it", check, is_sure=False)


def rebooted(case: Case, paths: Paths) -> Verdict | None:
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
    return _own_fault(
        case, found, "its peers lost it, and then it booted", _LAST_BOOT, is_sure=False
    )


def undated_fault(case: Case, paths: Paths) -> Verdict | None:
    """Plain `dmesg` has no dates, so its events count only where the job points to their host."""
    pointed_at = {*paths.candidates(), *hosts_of(case.of("gpu_unclear"))}
    kinds = "gpu_fault", "adapter_fault", "port_down"
    found = [s for s in case.undated if s.kind in kinds and s.host in pointed_at]
    if len(hosts_of(found)) != 1:
        return None
    if found[-1].time:
        check, doubt = "See whether the job failed then: `sacct -o end -j JOB`.", "they are undated"
    else:
        check, doubt = "See whether that was at the failure: `sudo dmesg -T`.", "that is undated"
    reason = f"the job's errors point to it, and it logged {what(found[-1])}, but {doubt}"
    return _own_fault(case, found[-1:], reason, check, is_sure=False)


def _own_fault(
    case: Case, found: Sequence[Sighting], reason: str, check: str, *, is_sure: bool = True
) -> Verdict | None:
    if not found:
        return None
    hosts = hosts_of(found)
    if not hosts:
        where = who(found) or "a host that the log does not name"
        return Verdict("unsure", f"{what(found[0])}, on {where}", found, [name_the_ranks(found)])
    if len(hosts) > _MAX_CULPRITS:
        reason = (
            f"{what(found[0])} on {len(hosts):,} hosts at once, which points to what they share"
        )
        check = "Look at their rack's power, cooling and switches, and at what was last changed."
        return Verdict("shared", reason, found, [check])
    if case.of("folded") and not any(sighting.is_system for sighting in found):
        reason = f"{what(found[0])} on {fold(hosts)}, but Ray hid other workers' copies of it"
        check = "Add each worker's own log, or run it again with `RAY_DEDUP_LOGS=0`."
        return Verdict("unsure", reason, found, [check])
    suspects = [_suspect(host, [s for s in found if s.host == host], is_sure) for host in hosts]
    steps = [*(drain(hosts, suspects[0].cause) if is_sure else ()), on_host(hosts, check)]
    return Verdict("host", reason, found, steps, suspects)


def _suspect(host: str, own: list[Sighting], is_sure: bool) -> Suspect:
    # A program names the RDMA device, where the kernel may give a netdev or an address.
    lead = min(own, key=lambda s: (not _is_rdma(s.device), s.is_system, s.order))
    return Suspect(host, lead.device, lead.code, is_sure, own)


def _is_with(one: Sighting, other: Sighting) -> bool:
    return max(one.earliest - other.latest, other.earliest - one.latest) <= _TOGETHER_SECONDS


def _is_rdma(device: str | None) -> bool:
    return bool(device and device.startswith(("mlx4_", "mlx5_", "roce", "ibp", "rxe")))


def _rivals(downs: list[Sighting], case: Case, paths: Paths) -> list[str]:
    """Silent hosts that explain every failed path, where the host of these ports does not.

    They may be its victims, with their logs missing. That is unlikely if nobody names it, and its
    ports came back.
    """
    host, candidates = downs[0].host, paths.candidates()
    if not host or host in candidates or host in paths.peers:
        return []
    if not all(_return_of(down, case) for down in downs):
        return []
    return [other for other in candidates if is_name(other) and other not in paths.reporters]


def _return_of(down: Sighting, case: Case) -> Sighting | None:
    backs = (s for s in case.of("port_active") if s.host == down.host and s.is_after(down))
    return next(backs, None)


def _was_outlived(back: Sighting, case: Case) -> bool:
    """Requests that a port has lost fail within their retries, or never."""
    return all(
        sign.earliest - sign.waited > back.latest + _RETRY_SECONDS
        for sign in case.of("unreachable", "flush", "timeout", "abort")
    )


def _may_have_mattered(down: Sighting, case: Case, paths: Paths) -> bool:
    back = _return_of(down, case)
    if not case.has_failed:
        return not (down.is_system or back)
    if back and _was_outlived(back, case):
        return False
    if not paths.lines or down.host is None:
        return True
    # An address whose host is not known may be this one's.
    unnamed = (peer for peer in paths.peers if not is_name(peer))
    touched = [path for end in (down.host, *unnamed) for path in paths.touching(end)]
    own = {path.device for path in touched if path.reporter == down.host}
    is_another_port = _is_rdma(down.device) and own and not own & {None, down.device}
    return bool(touched) and not (is_another_port and down.host not in paths.peers)
