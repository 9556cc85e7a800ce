"""Settings in a PCI function's config space. The numbers are those of Linux's `pci_regs.h`.

Without CAP_SYS_ADMIN, the kernel silently ends the file after 64 bytes.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated

import msgspec

_CAPABILITIES, _EXTENDED_CAPABILITIES = 0x34, 0x100
_EXPRESS, _ACS, _ATS = 0x10, 0x0D, 0x0F
_ALL_ONES = 0xFFFFFFFF
# A damaged list can run in a circle. No sound one is longer than this.
_MOST_CAPABILITIES = 480

_U16 = Annotated[int, msgspec.Meta(ge=0, le=0xFFFF)]
_Read = Callable[[int], int]

# In ACS's control word: request redirect and completion redirect.
ACS_REDIRECTS = 0x0C


class PciConfig(msgspec.Struct, frozen=True, omit_defaults=True):
    """None is unknown. The survey file holds these too."""

    # The ACS control word. A function without ACS redirects nothing, and has 0.
    acs: _U16 | None = None
    has_ats: bool | None = None
    max_read_request: _U16 | None = None


class _UnreadableError(Exception):
    """The config space ends early, or is damaged."""


def read_config(function: str) -> PciConfig:
    """Reads only the words that it needs: some devices fail when other parts are read."""
    acs = has_ats = max_read_request = None
    with suppress(OSError, _UnreadableError), open(f"{function}/config", "rb", buffering=0) as file:
        read = partial(_read_dword, file.fileno())
        if express := _capability(read, _EXPRESS):
            # Bits 14:12 of Device Control give the size, as 128 << n bytes.
            max_read_request = 128 << (read(express + 8) >> 12 & 7)
        extended = _extended_capabilities(read)
        acs = read(extended[_ACS] + 4) >> 16 if _ACS in extended else 0
        has_ats = _ATS in extended
    return PciConfig(acs, has_ats, max_read_request)


def _read_dword(descriptor: int, offset: int) -> int:
    """A function that has left the bus reads as all ones."""
    data = os.pread(descriptor, 4, offset)
    if len(data) < 4 or (word := int.from_bytes(data, "little")) == _ALL_ONES:
        raise _UnreadableError
    return word


def _capability(read: _Read, wanted: int) -> int | None:
    offset = read(_CAPABILITIES) & 0xFC
    for _ in range(_MOST_CAPABILITIES):
        if not offset or (header := read(offset)) & 0xFF == wanted:
            return offset or None
        offset = header >> 8 & 0xFC
    raise _UnreadableError


def _extended_capabilities(read: _Read) -> dict[int, int]:
    """The offset of each, by its id."""
    offsets: dict[int, int] = {}
    offset = _EXTENDED_CAPABILITIES
    for _ in range(_MOST_CAPABILITIES):
        if offset < _EXTENDED_CAPABILITIES:
            return offsets
        header = read(offset)
        offsets[header & 0xFFFF], offset = offset, header >> 20 & 0xFFC
    raise _UnreadableError
