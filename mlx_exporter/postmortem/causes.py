"""The verdict on the faults that were weighed highest."""

from collections.abc import Sequence

from mlx_exporter.catalogue.blame import (
    OUTAGE_HOSTS,
    OUTAGE_HOSTS_WITH_SEVERAL_LINKS,
    TOGETHER_SECONDS_IN_LOGS,
)
from mlx_exporter.postmortem import advice
from mlx_exporter.postmortem.case import Case
from mlx_exporter.postmortem.evidence import HARDWARE, Evidence
from mlx_exporter.postmortem.failure import OF_PROGRAM
from mlx_exporter.postmortem.inference import on_where, suspecting
from mlx_exporter.postmortem.paths import FailedPaths
from mlx_exporter.postmortem.verdict import JobVerdict, Suspect, hosts_of, what, who
from mlx_exporter.postmortem.weighing import Belief, Candidate
from mlx_exporter.runtime.hostlists import fold

_LAST_BOOT = (
    "Read why it stopped in its BMC's event log, and in its last boot's: `journalctl -k -b -1`."
)
_SWITCH = "Find the switch that these ports lead to, and read its log and the subnet manager's."
# For each kind of fault: what to say of its host, and what to do there.
_WORDS = {
    "node_failure": ("Slurm lost it", _LAST_BOOT),
    "gpu_fault": (
        "its GPU failed",
        "Collect the GPU's state before a reset: `sudo nvidia-bug-report.sh`.",
    ),
    "gpu_peer_fault": (
        "its GPU reported an NVLink or hardware error",
        "Look for the Xid: `sudo dmesg -T | grep Xid`.",
    ),
    "adapter_fault": (
        "its adapter failed",
        "Read the driver's messages: `sudo dmesg -T | grep -E 'mlx[45]'`.",
    ),
    "port_down": (
        "its port went down",
        "Check its cable and switch port, and look at the port's counters: `mlx-exporter doctor`.",
    ),
    "gid_change": (
        "its port's addresses changed just before its request failed",
        "See what changed its addresses then, such as DHCP or a network manager: `journalctl`.",
    ),
    "daemon_lost": (
        "mpirun lost contact with it",
        "See whether it rebooted or ran out of memory then.",
    ),
    "boot": ("its peers lost it, and then it booted", _LAST_BOOT),
    "silent": ("a host was lost, and this one's exporter does not answer", "See whether it is up."),
}


def verdict_on(
    best: Sequence[Candidate], every: Sequence[Candidate], case: Case, paths: FailedPaths
) -> JobVerdict | None:
    """`best` are equally believed. None if they are rivals, of which any may be the cause."""
    faults = [candidate.fault for candidate in best]
    if faults[0].kind in OF_PROGRAM:
        return _of_program(faults, case)
    if outage := _outage(faults, every, case, paths):
        return outage
    lead, doubt = faults[0], best[0].doubt
    if not (hosts := hosts_of(faults)):
        where = who(faults) or "a host that the log does not name"
        return JobVerdict(
            "unsure", f"{what(lead)}, on {where}", faults, advice.name_the_host(case, faults)
        )
    if hosts[1:] and not (best[0].is_confirmed and _is_each_at_fault(faults, case, paths)):
        return None
    is_sure = doubt.belief == Belief.CERTAIN
    # Two ports of one rail that fell together are both to blame, whichever the job failed on first.
    others = (c.fault for c in every if c.is_confirmed and not c.fault.is_system)
    if lead.kind == "port_down" and lead.time:
        hosts = hosts_of(
            [*faults, *(own for own in others if own.device and _fell_with(own, lead))]
        )
    kinds = {own.kind for own in faults}
    found = [c.fault for c in every if c.fault.host in hosts and c.fault.kind in kinds]
    likely = {c.fault for c in every if c.doubt.belief >= doubt.belief}
    found = [own for own in found if own in likely or _fell_with(own, lead)]
    suspects = [
        _suspect(host, [e for e in found if e.host == host], case, is_sure) for host in hosts
    ]
    reason, check = _WORDS[lead.kind]
    if doubt.why:
        reason += f", but {doubt.why}"
    elif lead.kind == "port_down":
        reason += " first"
    steps = [
        *(advice.drain(case, hosts, suspects[0].cause) if is_sure else doubt.steps),
        advice.on_host(hosts, check),
    ]
    return JobVerdict("host", reason, found, steps, suspects)


def _suspect(host: str, own: list[Evidence], case: Case, is_sure: bool) -> Suspect:
    # Prefer a line that names the RDMA device to one that gives only a netdev or a PCI address.
    lead = min(own, key=lambda e: (not e.device, e.is_system, e.order))
    device = case.device_of(lead) or lead.place
    cablings = (e.cabling for e in own if e.cabling and case.device_of(e) == device)
    return Suspect(host, device, lead.code, is_sure, own, next(cablings, None))


def _outage(
    faults: list[Evidence], every: Sequence[Candidate], case: Case, paths: FailedPaths
) -> JobVerdict | None:
    """A switch takes its ports down together, and the job may have failed on only one of them."""
    if (lead := faults[0]).kind not in HARDWARE:
        return None
    alike = [c.fault for c in every if c.fault.kind == lead.kind and c.fault not in case.undated]
    together = list(dict.fromkeys([*faults, *(own for own in alike if _fell_with(own, lead))]))
    hosts = hosts_of(together)
    if lead.kind != "port_down":
        if len(hosts) < OUTAGE_HOSTS or len({own.kind for own in together}) > 1:
            return None
        reason = f"{what(lead)} on {len(hosts):,} hosts at once, which points to what they share"
        check = "Look at their rack's power, cooling and switches, and at what was last changed."
        return JobVerdict("shared", reason, together, [check])
    several = sum(_links_lost(host, alike, lead) > 1 for host in hosts)
    if len(hosts) >= OUTAGE_HOSTS or several >= OUTAGE_HOSTS_WITH_SEVERAL_LINKS:
        rails = {own.device for own in together if own.device}
        rail = rails.pop() if len(rails) == 1 and len(hosts) >= OUTAGE_HOSTS else "ports"
        reason = (
            f"{rail} went down on {len(hosts):,} hosts, which points to a switch that they share"
        )
        return JobVerdict("shared", reason, together, [_SWITCH])
    if len(others := paths.reporters_elsewhere(hosts)) >= OUTAGE_HOSTS:
        ports = f"{'ports' if hosts[1:] else 'a port'} of {fold(hosts)}"
        reason = f"{ports} went down as paths failed between other hosts too"
        return JobVerdict(
            "shared", reason, together, [_SWITCH, *advice.kernel_log(case, sorted(others))]
        )
    return None


def _links_lost(host: str, downs: list[Evidence], lead: Evidence) -> int:
    own = [e for e in downs if e.host == host and _is_at_once(e, lead)]
    # One link can be logged under each of its three names, so each sort is counted apart.
    names = {e.device for e in own}, {e.netdev for e in own}, {e.pci_address for e in own}
    return max(len(of_one_sort - {None}) for of_one_sort in names)


def _fell_with(one: Evidence, other: Evidence) -> bool:
    is_alike = one.place == other.place if one.kind == "port_down" else one.code == other.code
    return one.kind == other.kind and is_alike and _is_at_once(one, other)


def _is_at_once(one: Evidence, other: Evidence) -> bool:
    return max(one.earliest - other.latest, other.earliest - one.latest) <= TOGETHER_SECONDS_IN_LOGS


def _is_each_at_fault(faults: list[Evidence], case: Case, paths: FailedPaths) -> bool:
    """Ports must have fallen together, either on one rail or each on a rail that failed.

    Otherwise one host may be a victim of the other, with an unrelated port that went down.
    """
    if not (downs := [own for own in faults if own.kind == "port_down"]):
        return True
    # An undated port that came back may have done so hours before the others fell.
    recent = [e for e in downs if e.time or not case.recovery_of(e)]
    together = [e for e in recent if _is_at_once(e, recent[-1])]
    lost = {h: {e.place for e in together if e.host == h and e.place} for h in hosts_of(downs)}
    return bool(set.intersection(*lost.values())) or all(
        any(path.device in places for path in paths.touching(host)) for host, places in lost.items()
    )


def _of_program(errors: list[Evidence], case: Case) -> JobVerdict:
    kind = min((error.kind for error in errors), key=OF_PROGRAM.index)
    found = [error for error in errors if error.kind == kind]
    if kind == "out_of_memory":
        reason = f"the job ran out of memory{on_where(found)}"
        return JobVerdict(
            "application", reason, found, ["Give it more memory, or make it use less."]
        )
    if kind == "refused":
        reason = f"a process had died{on_where(found)}: that host was up, and refused a connection"
        return JobVerdict(
            "application", reason, found, ["Read the end of that process's own output."]
        )
    if kind == "local_failure":
        return _local_failure(found, case)
    first = [error for error in found if error.code == found[0].code]
    steps = advice.cure(case, first[0]) if kind == "bad_request" else ["Read the log at that line."]
    reason = f"the job's own error came first{on_where(first)}: {what(first[0])}"
    return JobVerdict("application", reason, first, steps)


def _local_failure(found: list[Evidence], case: Case) -> JobVerdict:
    hosts, failure, cure = hosts_of(found), what(found[0]), advice.cure(case, found[0])
    if len(hosts) > 1:
        reason = f"{len(hosts):,} hosts fail alike, so look at the job or what all hosts share"
        return JobVerdict("application", f"{reason}: {failure}", found, cure)
    # Compare only with hosts whose own output is here. Any other may have failed in the same way.
    others = {e.host for e in case.evidence if e.host and not e.is_system} - {*hosts}
    if not (hosts and others & case.members):
        gap = "no log shows whether other hosts do too" if hosts else "the lines name no host"
        reason = f"{failure}{on_where(found)}, and {gap}"
        return JobVerdict("unsure", reason, found, [*cure, "Add the other hosts' output."])
    return suspecting(hosts[0], found, f"it alone fails this way: {failure}", cure)
