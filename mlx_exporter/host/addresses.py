"""The names by which a peer's log can refer to a host, each in one spelling."""

from mlx_exporter.host.gids import format_gid, parse_gid
from mlx_exporter.host.interfaces import ip_addresses
from mlx_exporter.host.snapshot import Snapshot

MAX_ADDRESSES = 128
# Each container of a host has one of these, and no peer ever names it.
_CONTAINER_LINKS = ("veth", "cali", "lxc", "docker", "kube-ipvs")


def canonical(address: str) -> str:
    """An IP address or GID as `format_gid` gives it, a LID as `lid:N`, or a short host name."""
    is_numeric = ":" in address or address.replace(".", "").isdigit()
    if is_numeric and (gid := parse_gid(address)):
        return format_gid(gid)
    return address if is_numeric else address.partition(".")[0].lower()


def interface_addresses() -> list[str]:
    """NCCL names a peer by its socket address, which need not be on the RDMA network."""
    return [
        canonical(address)
        for name, address in ip_addresses()
        if not (name.startswith(_CONTAINER_LINKS) or address.startswith("127.") or address == "::1")
    ]


def host_addresses(name: str, snapshot: Snapshot, interfaces: list[str]) -> list[str]:
    ports = [port.facts for _, port in snapshot.ports()]
    addresses = [
        canonical(name),
        *(f"lid:{port.lid}" for port in ports if port.lid),
        *(format_gid(gid) for port in ports for gid in port.gids),
        *interfaces,
    ]
    # Link-local addresses are the least likely to be named, so they make way first.
    return sorted(dict.fromkeys(addresses), key=lambda a: a.startswith("fe80:"))[:MAX_ADDRESSES]
