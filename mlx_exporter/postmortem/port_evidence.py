"""The rule about ports that went down, which often do so beside a failure and not as its cause."""

from mlx_exporter.postmortem.own_evidence import MAX_CULPRITS, is_rdma, own_fault
from mlx_exporter.postmortem.paths import Paths
from mlx_exporter.postmortem.scope import Case
from mlx_exporter.postmortem.sighting import Sighting
from mlx_exporter.postmortem.steps import kernel_log
from mlx_exporter.postmortem.verdict import Verdict, hosts_of, who
from mlx_exporter.runtime.hostlists import fold, is_name

_TOGETHER_SECONDS = 60
# Enough for `NCCL_IB_TIMEOUT=23`.
_RETRY_SECONDS = 300
_CABLE = "Check its cable and switch port, and look at the port's counters: `mlx-exporter doctor`."
_SWITCH = "Find the switch that these ports lead to, and read its log and the subnet manager's."


def port_down(case: Case, paths: Paths) -> Verdict | None:
    downs = [down for down in case.of("port_down") if _may_have_mattered(down, case, paths)]
    # A switch takes its ports down together, and the job may have failed on only one of them.
    firsts, mattered = {down.device: down for down in reversed(downs)}, set(downs)
    downs = [
        down
        for down in case.of("port_down")
        if down in mattered or (down.device in firsts and _is_with(down, firsts[down.device]))
    ]
    hosts, rails = hosts_of(downs), {down.device for down in downs if is_rdma(down.device)}
    if len(hosts) == 1 and (rivals := _rivals(downs, case, paths)):
        reason = f"a port of {hosts[0]} went down, but the failed paths meet at {fold(rivals)}"
        return Verdict("unsure", reason, downs, [kernel_log([*rivals, *hosts])])
    if len(hosts) == 1 and len(others := paths.beside(hosts[0])) > MAX_CULPRITS:
        reason = f"a port of {hosts[0]} went down as paths failed between other hosts too"
        return Verdict("shared", reason, downs, [_SWITCH, kernel_log(sorted(others))])
    if len(hosts) > 1:
        if len(hosts) == MAX_CULPRITS and len(rails) > 1:
            return Verdict(
                "unsure", f"different ports went down on {fold(hosts)}", downs, [kernel_log(hosts)]
            )
        rail = next(iter(rails)) if len(rails) == 1 else "ports"
        reason = (
            f"{rail} went down on {len(hosts):,} hosts, which points to a switch that they share"
        )
        return Verdict("shared", reason, downs, [_SWITCH])
    if downs and not case.of("unreachable", "flush"):
        return _unfelt(case, downs)
    return own_fault(case, downs, "its port went down first", _CABLE)


def _unfelt(case: Case, downs: list[Sighting]) -> Verdict | None:
    """A port can go down beside a failure that has another cause: unused, or long before."""
    is_back = all(_return_of(down, case) for down in downs)
    by_job = [down for down in downs if not down.is_system]
    if case.of("out_of_memory", "exception") and (is_back or not by_job):
        return None
    if case.has_failed and any(down.time or not is_back for down in by_job):
        return own_fault(case, downs, "its port went down first", _CABLE)
    if is_back:
        reason = (
            f"a port of {who(downs) or 'a host'} went down and came back, and no request failed"
        )
        return Verdict("unsure", reason, downs, ["See whether the job made progress after that."])
    reason = "its port went down, but no request failed"
    return own_fault(case, downs, reason, _CABLE, is_sure=False)


def _is_with(one: Sighting, other: Sighting) -> bool:
    return max(one.earliest - other.latest, other.earliest - one.latest) <= _TOGETHER_SECONDS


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
    is_another_port = is_rdma(down.device) and own and not own & {None, down.device}
    return bool(touched) and not (is_another_port and down.host not in paths.peers)
