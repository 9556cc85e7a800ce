"""Asks the kernel over netlink. Every request here only reads, and needs no privilege."""

import os
import socket
import struct
import sys
from collections.abc import Iterator

ROUTE, RDMA = 0, 20
REQUEST, DUMP = 0x001, 0x301
_ERROR, _DONE = 2, 3

_HEADER, _ATTRIBUTE = struct.Struct("=IHHII"), struct.Struct("=HH")
# The largest datagram that the kernel sends.
_DATAGRAM_BYTES = 32768
_TIMEOUT_SECONDS = 10

Fields = dict[int, bytes]


class NetlinkError(OSError):
    """The kernel answered with an errno. The socket can still take another request."""


def open_socket(family: int) -> socket.socket:
    """Opening `RDMA` loads ib_core, so check first that sysfs lists an RDMA device."""
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, family)
    link.settimeout(_TIMEOUT_SECONDS)
    return link


def ask(link: socket.socket, kind: int, flags: int, body: bytes) -> Iterator[bytes]:
    """The messages of the answer, without their headers."""
    link.send(_HEADER.pack(_HEADER.size + len(body), kind, flags, 1, 0) + body)
    while True:
        for own, message in _parts(link.recv(_DATAGRAM_BYTES), _HEADER):
            if own in (_ERROR, _DONE):  # A dump reports its errno in its DONE message.
                if code := -int.from_bytes(message[:4], sys.byteorder, signed=True):
                    raise NetlinkError(code, os.strerror(code))
                return
            yield message
            if flags == REQUEST:
                return


def attribute(kind: int, value: bytes) -> bytes:
    return _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind) + value + bytes(-len(value) % 4)


def attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    return _parts(data, _ATTRIBUTE)


def fields(data: bytes) -> Fields:
    return dict(attributes(data))


def as_number(value: bytes) -> int:
    return int.from_bytes(value, sys.byteorder)


def as_name(value: bytes) -> str:
    return os.fsdecode(value.rstrip(b"\0"))


def _parts(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes both start with a length and a type, and are padded to 4 bytes."""
    start = 0
    while start + header.size <= len(data):
        length, kind = header.unpack_from(data, start)[:2]
        if not header.size <= length <= len(data) - start:
            raise OSError("a netlink message is cut short")
        yield kind & 0x3FFF, data[start + header.size : start + length]
        start += (length + 3) & ~3
