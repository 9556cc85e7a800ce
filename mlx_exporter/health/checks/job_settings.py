"""Settings of the host that make a job fail to start."""

import shlex
from collections.abc import Iterator
from math import inf

from mlx_exporter.catalogue.job_checks import LOW_MEMLOCK_BYTES
from mlx_exporter.health.observation import USUAL_ADVICE, Observation, Problem, Unknown, Where, at
from mlx_exporter.host.arp import Member, SharedSubnet
from mlx_exporter.host.job_settings import JobSettings
from mlx_exporter.host.memlock import Launcher, in_words

# Values of arp_ignore: a netdev answers only for its own addresses, or it never answers.
_ANSWERS_ONLY_FOR_ITSELF = 1, 2
_NEVER_ANSWERS = 8
# Values of rp_filter. A strict netdev drops a request unless the route back leaves through it.
_STRICT, _LOOSE = 1, 2
# The value of arp_announce with which a netdev's requests carry its own address.
_ANNOUNCES_OWN_ADDRESS = 2
# Why a subnet is not checked, when the route back to a peer is unknown.
_NO_ROUTE = (
    "rp_filter or arp_filter makes the answers in {} depend on routes and rules, which a copy of "
    "procfs lacks, or which give no single way back"
)


def _settings(seen: Observation) -> JobSettings:
    return seen.settings.of_jobs if seen.settings else JobSettings()


def verbs_missing(seen: Observation) -> Iterator[Problem | Unknown]:
    verbs = _settings(seen).verbs
    for device in seen.snapshot.devices:
        if device.name in verbs.devices_without:
            message = "It has no verbs device, so no program can open it."
            yield Problem("warning", message, at(device))
    if verbs.lacks_rdma_cm:
        yield Problem(
            "warning",
            "The host has no rdma_cm device, so programs that connect with librdmacm fail.",
            advice="Load its module, and list that in /etc/modules-load.d: "
            "`sudo modprobe rdma_ucm`.",
        )
    if verbs.unknown_because:
        yield Unknown(verbs.unknown_because)


def job_memlock(seen: Observation) -> Iterator[Problem | Unknown]:
    launchers = _settings(seen).launchers
    if launchers.unknown_because:
        yield Unknown(launchers.unknown_because)
    # Of several processes with one name, the one with the lowest limit counts.
    lowest: dict[str, Launcher] = {}
    for launcher in sorted(launchers.found, key=_hard_then_soft_limit):
        lowest.setdefault(launcher.name, launcher)
    for name, launcher in sorted(lowest.items()):
        if not (limit := launcher.limit):
            yield Unknown(f"the limits of {name} (pid {launcher.pid}) cannot be read")
        elif limit.hard > LOW_MEMLOCK_BYTES:
            if limit.soft <= LOW_MEMLOCK_BYTES:
                yield _low_limit(
                    launcher, limit.soft, "That is a soft limit, which a job can raise."
                )
        elif name != "slurmd" and "slurmd" in lowest:
            yield _low_limit(launcher, limit.hard, "This host's jobs come from slurmd, though.")
        elif name == "containerd" and launchers.is_docker_host:
            yield _low_limit(launcher, limit.hard, "Docker can lift it for each container.")
        else:
            yield _low_limit(launcher, limit.hard)


def _hard_then_soft_limit(launcher: Launcher) -> tuple[float, float]:
    limit = launcher.limit
    return (limit.hard, limit.soft) if limit else (inf, inf)


def _low_limit(launcher: Launcher, limit: float, why_harmless: str = "") -> Problem:
    name, is_slurm = launcher.name, launcher.name == "slurmd"
    message = (
        f"{name} (pid {launcher.pid}) may lock only {in_words(limit)} of memory, and its "
        f"{'jobs' if is_slurm else 'containers'} inherit that limit. "
    )
    also = (
        "Slurm can put the submitting shell's limit in its place, be that higher or lower. To stop "
        "that, set PropagateResourceLimitsExcept=MEMLOCK in slurm.conf."
        if is_slurm
        else "Then start its pods again. IPC_LOCK in a pod lifts the limit only for root."
    )
    return Problem(
        "info" if why_harmless else "warning",
        message + (why_harmless or "RDMA must lock all the memory that it uses."),
        details={"launcher": name, "unit": launcher.unit},
        advice=f"{USUAL_ADVICE} {also}",
        brief=f"{name} may lock only {in_words(limit)}",
    )


def arp_flux(seen: Observation) -> Iterator[Problem | Unknown]:
    arp = _settings(seen).arp
    if arp.unknown_because:
        yield Unknown(arp.unknown_because)
    places = {
        (device.name, port.number): at(device, port) for device, port in seen.snapshot.ports()
    }
    for subnet in arp.subnets:
        members = _members_using_arp(subnet)
        for owner in members:
            port = owner.device, owner.port
            others = (member for member in members if (member.device, member.port) != port)
            answers = {member.netdev: _answers(member, owner) for member in (owner, *others)}
            answering = [netdev for netdev, does in answers.items() if does]
            if answers[owner.netdev] is False or set(answering) - {owner.netdev}:
                # One finding for each port, however many subnets it is in.
                if where := places.pop(port, None):
                    yield _wrong_answers(subnet, owner, answering, where)
            elif None in answers.values():
                yield Unknown(_NO_ROUTE.format(subnet.network))


def _members_using_arp(subnet: SharedSubnet) -> list[Member]:
    """A netdev that never answers is set up for static neighbours: neither judge nor change it."""
    return [member for member in subnet.members if member.filters.arp_ignore != _NEVER_ANSWERS]


def _answers(member: Member, owner: Member) -> bool | None:
    """Whether `member` answers a peer's request for the address of `owner`."""
    filters = member.filters
    if filters.arp_ignore in _ANSWERS_ONLY_FOR_ITSELF and member != owner:
        return False
    if filters.arp_filter or filters.rp_filter == _STRICT:
        return owner.route_back == member.netdev if owner.route_back else None
    return True


def _wrong_answers(
    subnet: SharedSubnet, owner: Member, answering: list[str], where: Where
) -> Problem:
    message = (
        f"{owner.netdev} shares {subnet.network} with another adapter, and ARP requests for its "
        f"address are answered by {', '.join(answering) or 'no netdev'}. "
    )
    if subnet.is_ipoib:
        message += "On InfiniBand that affects only IPoIB and programs that connect with rdma_cm."
    else:
        message += f"Peers {'can reach the wrong adapter' if answering else 'cannot reach it'}."
    return Problem(
        "info" if subnet.is_ipoib else "warning",
        message,
        where,
        {"sysctls": shlex.join(_advised_sysctls(subnet))},
        brief=f"wrong ARP answers in {subnet.network}",
    )


def _advised_sysctls(subnet: SharedSubnet) -> list[str]:
    """With these, each netdev answers for itself alone, whatever the routes are."""
    values = {("all", "arp_ignore"): 1, ("all", "arp_announce"): _ANNOUNCES_OWN_ADDRESS}
    for member in _members_using_arp(subnet):
        # The kernel uses the larger of the netdev's value and that of `all`.
        if member.filters.arp_ignore > max(_ANSWERS_ONLY_FOR_ITSELF):
            values[member.netdev, "arp_ignore"] = 1
        if member.filters.arp_filter:
            values["all", "arp_filter"] = values[member.netdev, "arp_filter"] = 0
        if member.filters.rp_filter == _STRICT:
            values[member.netdev, "rp_filter"] = _LOOSE
    # sysctl writes the dot of a VLAN's name as a slash.
    return [
        f"net.ipv4.conf.{netdev.replace('.', '/')}.{key}={value}"
        for (netdev, key), value in values.items()
    ]
