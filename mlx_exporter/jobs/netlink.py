"""RDMA netlink, read-only and unprivileged. The numbers are those of `rdma/rdma_netlink.h`."""

import os
import socket
import struct
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_NETLINK_RDMA, _NLDEV = 20, 5 << 10
_REQUEST, _DUMP = 0x001, 0x301
_ERROR, _DONE = 2, 3
_GET, _RES_GET, _QP_GET, _PD_GET, _CTX_GET = 1, 9, 10, 14, 22

_INDEX, _NAME, _PORT, _SUMMARY, _KIND, _AMOUNT = 1, 2, 3, 15, 17, 18
_QPS, _QP_NUMBER, _STATE, _PID, _KERNEL_NAME = 19, 21, 27, 28, 29
_PDS, _CONTEXT_NUMBER, _CONTEXTS = 46, 64, 86
_STATE_ERR = 6

_HEADER, _ATTRIBUTE = struct.Struct("=IHHII"), struct.Struct("=HH")
# The largest datagram that the kernel sends.
_DATAGRAM_BYTES = 32768
_TIMEOUT_SECONDS = 10

Fields = dict[int, bytes]


class NetlinkError(OSError):
    """The kernel answered with an errno. The socket can still take another request."""


class Holder(NamedTuple):
    """What holds a device open: a verbs context, or a protection domain within one."""

    context: int | None
    # The thread that created it. None if that thread has ended, or is outside our pid namespace.
    thread: int | None


class QueuePair(NamedTuple):
    port: int
    number: int
    thread: int | None


def open_socket() -> socket.socket:
    """Opening this socket loads ib_core, so check first that sysfs lists an RDMA device."""
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_RDMA)
    link.settimeout(_TIMEOUT_SECONDS)
    return link


class Netlink:
    """One netlink socket. A device's index is valid only until the device is registered again."""

    def __init__(self) -> None:
        self._socket = open_socket()

    def close(self) -> None:
        self._socket.close()

    def devices(self) -> dict[str, int]:
        listed = map(_fields, self._ask(_GET, _DUMP, {}))
        return {os.fsdecode(own[_NAME].rstrip(b"\0")): _number(own[_INDEX]) for own in listed}

    def contexts(self, index: int) -> tuple[bytes, ...]:
        """The raw list of contexts, for `holders` to parse. It takes no firmware command."""
        return tuple(self._ask(_CTX_GET, _DUMP, {_INDEX: index}))

    def domains(self, index: int) -> tuple[bytes, ...]:
        """The same for protection domains."""
        return tuple(self._ask(_PD_GET, _DUMP, {_INDEX: index}))

    def count_queue_pairs(self, index: int) -> int:
        entries = _entries(self._ask(_RES_GET, _REQUEST, {_INDEX: index}), _SUMMARY)
        return sum(_number(entry[_AMOUNT]) for entry in entries if entry[_KIND] == b"qp\0")

    def failed_queue_pairs(self, index: int) -> set[QueuePair]:
        """User programs' queue pairs in ERR. On mlx5, every queue pair costs a firmware command."""
        return {
            QueuePair(_number(entry[_PORT]), _number(entry[_QP_NUMBER]), _optional(entry, _PID))
            for entry in _entries(self._ask(_QP_GET, _DUMP, {_INDEX: index}), _QPS)
            if _has_failed(entry) and _PORT in entry and _KERNEL_NAME not in entry
        }

    def is_still_failed(self, index: int, queue_pair: QueuePair) -> bool:
        key = {_INDEX: index, _PORT: queue_pair.port, _QP_NUMBER: queue_pair.number}
        try:
            (entry,) = map(_fields, self._ask(_QP_GET, _REQUEST, key))
        except NetlinkError:  # The queue pair has been destroyed.
            return False
        # Queue pair numbers are reused, so the owner must match too.
        return _has_failed(entry) and _optional(entry, _PID) in (queue_pair.thread, None)

    def _ask(self, command: int, flags: int, numbers: dict[int, int]) -> Iterator[bytes]:
        body = b"".join(struct.pack("=HHI", 8, *attribute) for attribute in numbers.items())
        header = _HEADER.pack(_HEADER.size + len(body), _NLDEV | command, flags, 1, 0)
        self._socket.send(header + body)
        while True:
            for kind, message in _parts(self._socket.recv(_DATAGRAM_BYTES), _HEADER):
                if kind in (_ERROR, _DONE):  # A dump reports its errno in its DONE message.
                    if code := -int.from_bytes(message[:4], sys.byteorder, signed=True):
                        raise NetlinkError(code, os.strerror(code))
                    return
                yield message
                if flags == _REQUEST:
                    return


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
        for kind, table in _parts(message, _ATTRIBUTE):
            if kind in tables:
                # Type 0 is padding.
                yield from (_fields(row) for own, row in _parts(table, _ATTRIBUTE) if own)


def _fields(data: bytes) -> Fields:
    return dict(_parts(data, _ATTRIBUTE))


def _parts(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes both start with a length and a type, and are padded to 4 bytes."""
    start = 0
    while start + header.size <= len(data):
        length, kind = header.unpack_from(data, start)[:2]
        if not header.size <= length <= len(data) - start:
            raise OSError("a netlink message is cut short")
        yield kind & 0x3FFF, data[start + header.size : start + length]
        start += (length + 3) & ~3


def _optional(entry: Fields, kind: int) -> int | None:
    return _number(entry[kind]) if kind in entry else None


def _number(value: bytes) -> int:
    return int.from_bytes(value, sys.byteorder)
