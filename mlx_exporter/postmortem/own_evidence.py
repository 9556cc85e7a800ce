"""Rules about what a host's own hardware reported. `judge` ranks them."""

from collections.abc import Sequence

from mlx_exporter.postmortem.paths import Paths
from mlx_exporter.postmortem.scope import Case
from mlx_exporter.postmortem.sighting import Sighting
from mlx_exporter.postmortem.steps import drain, kernel_log, name_the_ranks, on_host
from mlx_exporter.postmortem.verdict import Suspect, Verdict, hosts_of, what, who
from mlx_exporter.runtime.hostlists import fold

# More hosts than this do not fail at once by chance.
MAX_CULPRITS = 2
_UNFOLD = "Run it again with `RAY_DEDUP_LOGS=0`, or `mpirun --mca orte_base_help_aggregate 0`."
_LAST_BOOT = (
    "Read why it stopped in its BMC's event log, and in its last boot's: `journalctl -k -b -1`."
)


def node_failure(case: Case, _paths: Paths) -> Verdict | None:
    return own_fault(case, case.of("node_failure"), "Slurm lost it", _LAST_BOOT)


def gpu_fault(case: Case, _paths: Paths) -> Verdict | None:
    found = case.of("gpu_fault")
    check = "Collect the GPU's state on it before a reset: `sudo nvidia-bug-report.sh`."
    return own_fault(case, found, "its GPU failed", check)


def adapter_fault(case: Case, _paths: Paths) -> Verdict | None:
    check = "Read the driver's messages on it: `sudo dmesg -T | grep -E 'mlx[45]'`."
    return own_fault(case, case.of("adapter_fault"), "its adapter failed", check)


def gpu_peer_fault(case: Case, paths: Paths) -> Verdict | None:
    """It also follows the death of a process on the same host, so it ranks below those."""
    first = next(iter(paths.lines.values()), None)
    found = [
        sighting
        for sighting in case.of("gpu_peer_fault")
        if not (first and sighting.is_after(first)) or sighting.host in paths.peers
    ]
    if len(hosts_of(found)) > 1:
        reason = f"CUDA reports NVLink errors on {who(found)}, as it also does when a peer has died"
        return Verdict("unsure", reason, found, [kernel_log(hosts_of(found))])
    check = "Look for the Xid on it: `sudo dmesg -T | grep Xid`."
    exits = case.of("exit")
    if found and (died := [s for s in exits if s.is_sudden_end and not s.is_after(exits[0])][:1]):
        reason = "CUDA reports an NVLink error, as it also does when a process is killed or crashes"
        return Verdict("unsure", reason, found + died, [kernel_log(hosts_of(found))])
    return own_fault(case, found, "its GPU reported an NVLink or hardware error", check)


def daemon_lost(case: Case, _paths: Paths) -> Verdict | None:
    found, check = case.of("daemon_lost"), "See whether it rebooted or ran out of memory then."
    return own_fault(case, found, "mpirun lost contact with it", check, is_sure=False)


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
    return own_fault(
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
    return own_fault(case, found[-1:], reason, check, is_sure=False)


def own_fault(
    case: Case, found: Sequence[Sighting], reason: str, check: str, *, is_sure: bool = True
) -> Verdict | None:
    if not found:
        return None
    hosts = hosts_of(found)
    if not hosts:
        where = who(found) or "a host that the log does not name"
        return Verdict("unsure", f"{what(found[0])}, on {where}", found, [name_the_ranks(found)])
    if len(hosts) > MAX_CULPRITS:
        reason = (
            f"{what(found[0])} on {len(hosts):,} hosts at once, which points to what they share"
        )
        check = "Look at their rack's power, cooling and switches, and at what was last changed."
        return Verdict("shared", reason, found, [check])
    if case.of("folded") and not any(sighting.is_system for sighting in found):
        doubt = "but the launcher hid other processes' copies of that line"
        if not {sighting.peer for sighting in case.of("unreachable")} >= {*hosts}:
            reason = f"{what(found[0])} on {fold(hosts)}, {doubt}"
            return Verdict("unsure", reason, found, [_UNFOLD])
        reason, is_sure = f"{reason}, {doubt}", False
    suspects = [_suspect(host, [s for s in found if s.host == host], is_sure) for host in hosts]
    steps = [*(drain(hosts, suspects[0].cause) if is_sure else ()), on_host(hosts, check)]
    return Verdict("host", reason, found, steps, suspects)


def _suspect(host: str, own: list[Sighting], is_sure: bool) -> Suspect:
    # A program names the RDMA device, where the kernel may give a netdev or an address.
    lead = min(own, key=lambda s: (not is_rdma(s.device), s.is_system, s.order))
    return Suspect(host, lead.device, lead.code, is_sure, own)


def is_rdma(device: str | None) -> bool:
    return bool(device and device.startswith(("mlx4_", "mlx5_", "roce", "ibp", "rxe")))
