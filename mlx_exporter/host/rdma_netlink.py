"""RDMA netlink, read-only and unprivileged. The numbers are those of `rdma/rdma_netlink.h`."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mlx_exporter.host import netlink
from mlx_exporter.host.netlink import (
    DUMP,
    REQUEST,
    Fields,
    NetlinkError,
    as_name,
    as_number,
    attributes,
    fields,
)

_NLDEV = 5 << 10
_GET, _PORT_GET, _RES_GET, _QP_GET, _PD_GET, _CTX_GET = 1, 5, 9, 10, 14, 22

_INDEX, _NAME, _PORT, _SUMMARY, _KIND, _AMOUNT = 1, 2, 3, 15, 17, 18
_QPS, _QP_NUMBER, _STATE, _PID, _KERNEL_NAME = 19, 21, 27, 28, 29
_PDS, _NETDEV_NAME, _CONTEXT_NUMBER, _CONTEXTS = 46, 51, 64, 86
_STATE_ERR = 6


class Holder(NamedTuple):
    """What holds a device open: a verbs context, or a protection domain within one."""

    context: int | None
    # The thread that created it. None if that thread has ended, or is outside our pid namespace.
    thread: int | None


class QueuePair(NamedTuple):
    port: int
    number: int
    thread: int | None


class Netlink:
    """One netlink socket. A device's index is valid only until the device is registered again."""

    def __init__(self) -> None:
        self._socket = netlink.open_socket(netlink.RDMA)

    def close(self) -> None:
        self._socket.close()

    def devices(self) -> dict[str, int]:
        listed = map(fields, self._ask(_GET, DUMP, {}))
        return {as_name(own[_NAME]): as_number(own[_INDEX]) for own in listed}

    def port_netdevs(self, index: int) -> dict[int, str]:
        """On mlx5, every port costs firmware commands."""
        ports = map(fields, self._ask(_PORT_GET, DUMP, {_INDEX: index}))
        return {as_number(p[_PORT]): as_name(p[_NETDEV_NAME]) for p in ports if _NETDEV_NAME in p}

    def contexts(self, index: int) -> tuple[bytes, ...]:
        """The raw list of contexts, for `holders` to parse. It takes no firmware command."""
        return tuple(self._ask(_CTX_GET, DUMP, {_INDEX: index}))

    def domains(self, index: int) -> tuple[bytes, ...]:
        """The same for protection domains."""
        return tuple(self._ask(_PD_GET, DUMP, {_INDEX: index}))

    def count_queue_pairs(self, index: int) -> int:
        entries = _entries(self._ask(_RES_GET, REQUEST, {_INDEX: index}), _SUMMARY)
        return sum(as_number(entry[_AMOUNT]) for entry in entries if entry[_KIND] == b"qp\0")

    def failed_queue_pairs(self, index: int) -> set[QueuePair]:
        """User programs' queue pairs in ERR. On mlx5, every queue pair costs a firmware command."""
        return {
            QueuePair(as_number(entry[_PORT]), as_number(entry[_QP_NUMBER]), _optional(entry, _PID))
            for entry in _entries(self._ask(_QP_GET, DUMP, {_INDEX: index}), _QPS)
            if _has_failed(entry) and _PORT in entry and _KERNEL_NAME not in entry
        }

    def is_still_failed(self, index: int, queue_pair: QueuePair) -> bool:
        key = {_INDEX: index, _PORT: queue_pair.port, _QP_NUMBER: queue_pair.number}
        try:
            (entry,) = map(fields, self._ask(_QP_GET, REQUEST, key))
        except NetlinkError:  # The queue pair has been destroyed.
            return False
        # Queue pair numbers are reused, so the owner must match too.
        return _has_failed(entry) and _optional(entry, _PID) in (queue_pair.thread, None)

    def _ask(self, command: int, flags: int, numbers: dict[int, int]) -> Iterator[bytes]:
        body = (netlink.attribute(kind, struct.pack("=I", own)) for kind, own in numbers.items())
        return netlink.ask(self._socket, _NLDEV | command, flags, b"".join(body))


def holders(reply: Iterable[bytes]) -> list[Holder]:
    """Parse a list of contexts or protection domains, and leave out those of the kernel itself."""
    return [
        Holder(_optional(entry, _CONTEXT_NUMBER), _optional(entry, _PID) or None)
        for entry in _entries(reply, _CONTEXTS, _PDS)
        if _KERNEL_NAME not in entry
    ]


def _has_failed(entry: Fields) -> bool:
    return _optional(entry, _STATE) == _STATE_ERR


def _entries(messages: Iterable[bytes], *tables: int) -> Iterator[Fields]:
    for message in messages:
        for kind, table in attributes(message):
            if kind in tables:
                # Type 0 is padding.
                yield from (fields(row) for own, row in attributes(table) if own)


def _optional(entry: Fields, kind: int) -> int | None:
    return as_number(entry[kind]) if kind in entry else None
