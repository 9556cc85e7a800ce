"""Rules about what a host's own hardware reported. `judge` ranks them."""

from collections.abc import Sequence

from mlx_exporter.catalogue.blame import (
    OUTAGE_HOSTS,
    OUTAGE_HOSTS_WITH_SEVERAL_LINKS,
    TOGETHER_SECONDS_IN_LOGS,
)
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

_NO_DEDUPLICATION = (
    "Run it again with `RAY_DEDUP_LOGS=0`, or `mpirun --mca orte_base_help_aggregate 0`."
)
_LAST_BOOT = (
    "Read why it stopped in its BMC's event log, and in its last boot's: `journalctl -k -b -1`."
)
# How long an adapter may retry a request. This is enough for `NCCL_IB_TIMEOUT=23`.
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
    """CUDA also reports NVLink errors when a local process dies, so the job's errors rank first."""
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
    """The host is only a suspect, since someone may have rebooted it because of the failure."""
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
    """The verdict on hosts with these faults. It advises draining them only if `is_sure`."""
    if not found:
        return None
    hosts = hosts_of(found)
    if not hosts:
        where = who(found) or "a host that the log does not name"
        return JobVerdict("unsure", f"{what(found[0])}, on {where}", found, [name_the_ranks(found)])
    if len(hosts) >= OUTAGE_HOSTS:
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
    # Prefer a line that names the RDMA device to one that gives only a netdev or a PCI address.
    lead = min(own, key=lambda e: (not e.device, e.is_system, e.order))
    return Suspect(host, lead.place, lead.code, is_sure, own)


def port_down(case: Case, paths: FailedPaths) -> JobVerdict | None:
    """Ports often go down without harming the job, so each is compared with the failed paths."""
    if not (downs := _relevant_downs(case, paths)):
        return None
    hosts = hosts_of(downs)
    if len(hosts) >= OUTAGE_HOSTS or _have_lost_several_links(downs, case):
        rails = {down.device for down in downs if down.device}
        rail = rails.pop() if len(rails) == 1 and len(hosts) >= OUTAGE_HOSTS else "ports"
        reason = (
            f"{rail} went down on {len(hosts):,} hosts, which points to a switch that they share"
        )
        return JobVerdict("shared", reason, downs, [_SWITCH])
    ports = f"{'ports' if hosts[1:] else 'a port'} of {fold(hosts)}"
    if rivals := _other_candidates(downs, case, paths):
        reason = f"{ports} went down, but the failed paths meet at {fold(rivals)}"
        return JobVerdict("unsure", reason, downs, [kernel_log([*rivals, *hosts])])
    if len(others := paths.reporters_elsewhere(hosts)) >= OUTAGE_HOSTS:
        reason = f"{ports} went down as paths failed between other hosts too"
        return JobVerdict("shared", reason, downs, [_SWITCH, kernel_log(sorted(others))])
    if len(hosts) > 1 and not _is_each_at_fault(downs, case, paths):
        reason = f"{ports} went down, and these logs do not show which of them mattered"
        return JobVerdict("unsure", reason, downs, [kernel_log(hosts)])
    if not case.of("unreachable", "flush"):
        return _port_down_without_errors(case, downs)
    return own_fault(case, downs, "its port went down first", _CABLE)


def _relevant_downs(case: Case, paths: FailedPaths) -> list[Evidence]:
    """The ports that may have mattered to the job, and those of the same name that fell with them.

    A switch takes its ports down together, and the job may have failed on only one of them.
    """
    downs = case.of("port_down")
    mattered = {down for down in downs if _may_have_mattered(down, case, paths)}
    firsts = {down.place: down for down in reversed(downs) if down in mattered}
    return [
        down
        for down in downs
        if down in mattered or (down.place in firsts and _fell_together(down, firsts[down.place]))
    ]


def _have_lost_several_links(downs: list[Evidence], case: Case) -> bool:
    """Whether enough of these hosts lost several links at once, used or not, to be an outage."""

    def links_lost(host: str) -> int:
        own = [e for e in case.of("port_down") if e.host == host and _fell_together(e, downs[0])]
        # One link can be logged under each of its three names, so each sort is counted apart.
        names = {e.device for e in own}, {e.netdev for e in own}, {e.pci_address for e in own}
        return max(len(of_one_sort - {None}) for of_one_sort in names)

    return sum(links_lost(host) > 1 for host in hosts_of(downs)) >= OUTAGE_HOSTS_WITH_SEVERAL_LINKS


def _is_each_at_fault(downs: list[Evidence], case: Case, paths: FailedPaths) -> bool:
    """Whether these hosts' ports fell together, either on one rail or each on a rail that failed.

    Otherwise one host may be a victim of the other, with an unrelated port that went down.
    """
    # An undated port that came back may have done so hours before the others fell.
    recent = [e for e in downs if e.time or not _recovery_of(e, case)]
    together = [e for e in recent if _fell_together(e, recent[-1])]
    lost = {h: {e.place for e in together if e.host == h and e.place} for h in hosts_of(downs)}
    return bool(set.intersection(*lost.values())) or all(
        any(path.device in places for path in paths.touching(host)) for host, places in lost.items()
    )


def _port_down_without_errors(case: Case, downs: list[Evidence]) -> JobVerdict | None:
    """No request failed, so the port may have been unused, or the job may have survived it."""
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
    seconds_apart = max(one.earliest - other.latest, other.earliest - one.latest)
    return seconds_apart <= TOGETHER_SECONDS_IN_LOGS


def _other_candidates(downs: list[Evidence], case: Case, paths: FailedPaths) -> list[str]:
    """The hosts that logged no error and explain every failed path, if these ports' hosts do not.

    Such a host could be a victim whose log is missing. It is more likely the culprit if these ports
    came back and no request towards their hosts failed, so only then is it returned.
    """
    hosts, candidates = hosts_of(downs), paths.candidates()
    if not hosts or {*hosts} & {*candidates, *paths.peers}:
        return []
    if not all(_recovery_of(down, case) for down in downs):
        return []
    return [other for other in candidates if is_name(other) and other not in paths.reporters]


def _recovery_of(down: Evidence, case: Case) -> Evidence | None:
    backs = (e for e in case.of("port_active") if e.host == down.host and e.is_after(down))
    return next(backs, None)


def _was_survived(back: Evidence, case: Case) -> bool:
    """Whether the job failed only after any request that the port lost had run out of retries."""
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
    # The host's own requests failed only on other devices, and no request towards it failed.
    is_unused = (
        down.device and own and not own & {None, down.device} and down.host not in paths.peers
    )
    return bool(touched) and not is_unused
