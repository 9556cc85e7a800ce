"""Settings of the host that make a job fail to start."""

import shlex
from collections.abc import Iterator
from math import inf

from mlx_exporter.catalogue.job_checks import LOW_MEMLOCK_BYTES
from mlx_exporter.health.observation import USUAL_ADVICE, Observation, Problem, Unknown, Where, at
from mlx_exporter.host.arp import Member, SharedSubnet
from mlx_exporter.host.job_settings import JobSettings
from mlx_exporter.host.memlock import Launcher, Limit, in_words

# Values of arp_ignore. With the first, a netdev answers only for its own addresses.
_ONLY_OWN, _NEVER = (1, 2), 8
_STRICT = 1  # Of rp_filter.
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
    # Of several with one name, the lowest counts.
    by_limit = sorted(launchers.found, key=lambda own: (own.limit or Limit(inf, inf))[::-1])
    lowest = {own.name: own for own in reversed(by_limit)}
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
        # A netdev that never answers has been set up for static neighbours.
        members = [own for own in subnet.members if own.filters.arp_ignore != _NEVER]
        for owner in members:
            others = (
                own for own in members if (own.device, own.port) != (owner.device, owner.port)
            )
            answers = {own.netdev: _answers(own, owner) for own in (owner, *others)}
            answering = [netdev for netdev, does in answers.items() if does]
            if answers[owner.netdev] is False or set(answering) - {owner.netdev}:
                # One finding for each port, however many subnets it is in.
                if where := places.pop((owner.device, owner.port), None):
                    yield _wrong_answers(subnet, owner, answering, where)
            elif None in answers.values():
                yield Unknown(_NO_ROUTE.format(subnet.network))


def _answers(member: Member, owner: Member) -> bool | None:
    """Whether `member` answers a peer's request for the address of `owner`."""
    filters = member.filters
    if filters.arp_ignore in _ONLY_OWN and member != owner:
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
        {"sysctls": shlex.join(_cure(subnet))},
        brief=f"wrong ARP answers in {subnet.network}",
    )


def _cure(subnet: SharedSubnet) -> list[str]:
    """With these, each netdev answers for itself alone, whatever the routes are."""
    values = {("all", "arp_ignore"): 1, ("all", "arp_announce"): 2}
    for member in subnet.members:
        if member.filters.arp_ignore > max(_ONLY_OWN):
            values[member.netdev, "arp_ignore"] = 1
        if member.filters.arp_filter:
            values["all", "arp_filter"] = values[member.netdev, "arp_filter"] = 0
        if member.filters.rp_filter == _STRICT:
            values[member.netdev, "rp_filter"] = 2
    # sysctl writes the dot of a VLAN's name as a slash.
    return [
        f"net.ipv4.conf.{netdev.replace('.', '/')}.{key}={value}"
        for (netdev, key), value in values.items()
    ]
