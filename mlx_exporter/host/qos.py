"""A netdev's priority flow control and trust, over netlink. The numbers are those of `dcbnl.h`."""

import os
from contextlib import suppress
from typing import NamedTuple

from mlx_exporter.host import netlink

_GET_DCB, _IEEE_GET = 78, 21
_NETDEV_NAME, _IEEE, _PFC, _APPLICATIONS = 1, 13, 2, 3
_HEADER = bytes([0, _IEEE_GET, 0, 0])
_BY_DSCP = bytes([5])


class Qos(NamedTuple):
    trust: str | None = None
    # The priorities that have PFC.
    pfc: tuple[int, ...] | None = None


def read_qos(netdev: str) -> Qos:
    """This holds the kernel's global network lock while the driver asks its firmware."""
    request = _HEADER + netlink.attribute(_NETDEV_NAME, os.fsencode(netdev) + b"\0")
    with suppress(OSError, ValueError), netlink.open_socket(netlink.ROUTE) as link:
        (answer,) = netlink.ask(link, _GET_DCB, netlink.REQUEST, request)
        ieee = netlink.fields(netlink.fields(answer[len(_HEADER) :]).get(_IEEE, b""))
        if mask := ieee.get(_PFC, b"")[1:2]:
            entries = netlink.attributes(ieee.get(_APPLICATIONS, b""))
            trust = "dscp" if any(entry.startswith(_BY_DSCP) for _, entry in entries) else "pcp"
            return Qos(trust, tuple(priority for priority in range(8) if mask[0] >> priority & 1))
    return Qos()
