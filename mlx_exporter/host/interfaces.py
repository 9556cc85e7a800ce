"""The IP addresses of this host's interfaces, from getifaddrs(3).

psutil makes the same call, but importing it would cost the daemon 0.9 MiB.
"""

import ctypes
import os
import socket
from collections.abc import Iterator

# Where the address lies in a sockaddr_in and a sockaddr_in6: its offset and its length.
_ADDRESS_AT: dict[int, tuple[int, int]] = {socket.AF_INET: (4, 4), socket.AF_INET6: (8, 16)}
_LIBC = ctypes.CDLL(None, use_errno=True)


class _Entry(ctypes.Structure):
    """The start of a `struct ifaddrs`."""

    _fields_ = (
        ("next", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("flags", ctypes.c_uint),
        ("sockaddr", ctypes.c_void_p),
    )


def ip_addresses() -> list[tuple[str, str]]:
    """Each with the name of its interface before it."""
    first = ctypes.c_void_p()
    if _LIBC.getifaddrs(ctypes.byref(first)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    try:
        return list(_walk(first.value))
    finally:
        _LIBC.freeifaddrs(first)


def _walk(pointer: int | None) -> Iterator[tuple[str, str]]:
    while pointer:
        entry = _Entry.from_address(pointer)
        family = ctypes.c_ushort.from_address(entry.sockaddr).value if entry.sockaddr else 0
        if family in _ADDRESS_AT:
            offset, length = _ADDRESS_AT[family]
            packed = ctypes.string_at(entry.sockaddr + offset, length)
            yield os.fsdecode(entry.name), socket.inet_ntop(family, packed)
        pointer = entry.next
