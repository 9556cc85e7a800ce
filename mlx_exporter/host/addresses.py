"""GIDs, and the other addresses by which a peer's log can refer to this host."""

import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.host.sysfs import list_numbers, read_text

_IPV4_PREFIX = bytes(10) + b"\xff\xff"

# A GID table has up to 1,024 slots, and the kernel fills the lowest free one. After this many empty
# slots in a row, we assume that the rest are empty too.
_LONGEST_GAP = 64

MAX_ADDRESSES = 128
# Prefixes of the interfaces that a host has for its containers. No peer's log names their
# addresses.
_CONTAINER_LINKS = ("veth", "cali", "lxc", "docker", "kube-ipvs")


@dataclass(frozen=True, slots=True)
class GidSlot:
    index: int
    gid: bytes
    netdev: str | None
    kind: str | None  # `RoCE v2` or `IB/RoCE v1`.

    @property
    def is_ipv4(self) -> bool:
        return self.gid.startswith(_IPV4_PREFIX)

    @property
    def is_routable(self) -> bool:
        return self.kind == "RoCE v2" and not self.is_link_local

    @property
    def preference(self) -> tuple[bool, bool, bool, int]:
        """Lowest for the slot that a job would best use."""
        return not self.is_routable, self.kind != "RoCE v2", not self.is_ipv4, self.index

    @property
    def is_link_local(self) -> bool:
        return self.gid.startswith((b"\xfe\x80", _IPV4_PREFIX + bytes([169, 254])))


def format_gid(gid: bytes) -> str:
    """The one spelling that we use for a GID. An IPv4-mapped GID is written as IPv4."""
    if gid.startswith(_IPV4_PREFIX):
        return socket.inet_ntop(socket.AF_INET, gid[12:])
    return socket.inet_ntop(socket.AF_INET6, gid)


def parse_gid(text: str) -> bytes | None:
    """Read IPv6 or IPv4 notation, 32 hex digits, or 16 bytes joined by colons."""
    text = text.strip().partition("%")[0]
    try:
        match text.count(":"):
            case 0 if "." in text:
                gid = _IPV4_PREFIX + socket.inet_pton(socket.AF_INET, text)
            case 0:
                gid = bytes.fromhex(text.removeprefix("0x"))
            case 15:
                # perftest prints the bytes in decimal, other tools in hex.
                parts = text.split(":")
                is_hex = all(len(part) == 2 for part in parts)
                gid = bytes(int(part, 16 if is_hex else 10) for part in parts)
            case _:
                gid = socket.inet_pton(socket.AF_INET6, text)
    except (OSError, ValueError):
        return None
    return gid if len(gid) == 16 else None


def read_gids(port: Path, longest_gap: int | None = _LONGEST_GAP) -> Iterator[GidSlot]:
    """The GID slots in use. The kernel answers from its cache, without asking the firmware."""
    gap = 0
    for index in list_numbers(port / "gids"):
        gid = parse_gid(read_text(f"{port}/gids/{index}") or "")
        # An empty InfiniBand slot may still show the subnet prefix.
        if gid and any(gid[8:]):
            gap = 0
            netdev, kind = (read_text(f"{port}/gid_attrs/{a}/{index}") for a in ("ndevs", "types"))
            yield GidSlot(index, gid, netdev or None, kind or None)
        elif (gap := gap + 1) == longest_gap:
            return


def canonical(address: str) -> str:
    """Normalise an IP address or GID as `format_gid` does, and shorten a host name.

    A LID, written as `lid:N`, is returned unchanged.
    """
    is_numeric = ":" in address or address.replace(".", "").isdigit()
    if is_numeric and (gid := parse_gid(address)):
        return format_gid(gid)
    return address if is_numeric else address.partition(".")[0].lower()


def interface_addresses() -> list[str]:
    """This host's IP addresses. NCCL names a peer by one, which may be off the RDMA network."""
    addresses = (
        canonical(entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
        and not name.startswith(_CONTAINER_LINKS)
    )
    return [address for address in addresses if not address.startswith("127.") and address != "::1"]


def host_addresses(name: str, snapshot: Snapshot, interfaces: list[str]) -> list[str]:
    ports = [port.facts for _, port in snapshot.ports()]
    addresses = [
        canonical(name),
        *(f"lid:{port.lid}" for port in ports if port.lid),
        *(format_gid(gid) for port in ports for gid in port.gids),
        *interfaces,
    ]
    # Logs rarely name link-local addresses, so those are the first to be cut off.
    return sorted(dict.fromkeys(addresses), key=lambda a: a.startswith("fe80:"))[:MAX_ADDRESSES]
