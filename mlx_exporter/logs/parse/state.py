"""A scanner's saved state, and its packed form, which has a version of its own."""

import zlib

import msgspec

from mlx_exporter.logs.parse.context import Banners, Echoes
from mlx_exporter.logs.parse.messages import Dump, PendingCompletion, PendingEvent
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.logs.parse.unwrap import Partial

# Adding a field with a default needs no new version. Any other change to what is saved does, so a
# field that is renamed keeps its saved name through `msgspec.field`.
_VERSION = 1


class UnreadText(msgspec.Struct, forbid_unknown_fields=True):
    """Log text that lies before the saved read position, but has not been parsed."""

    data: bytes
    written: WriteTime
    shift: int


class ScannerState(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """All that a scanner knows, so that another can carry on as if nothing had happened."""

    # How many bytes the scanner has been given, over all the files of its log.
    offset: int = 0
    # Add this to an offset to get the position in the current file. Rotation makes the two differ.
    shift: int = 0
    unfinished: bytes = b""
    is_cutting: bool = False
    partials: dict[str, Partial] = {}
    # The last line looked at, and where it ended, in case syslog says that it was repeated.
    last_line: str = ""
    last_line_end: int = 0
    completions: list[PendingCompletion] = msgspec.field(name="reports", default_factory=list)
    events: list[PendingEvent] = msgspec.field(name="notices", default_factory=list)
    # By process: the offset at which it logged that it is configured not to use RDMA.
    rdma_off: dict[str, int] = {}
    dumps: list[Dump] = []
    echoes: Echoes = msgspec.field(default_factory=Echoes)
    banners: Banners = msgspec.field(default_factory=Banners)
    # Only release 1a28886 writes this, in the middle of a flood. A scanner reads it on loading.
    held: list[UnreadText] = []


_decode = msgspec.json.Decoder(ScannerState).decode


def pack(state: ScannerState) -> bytes:
    is_holding = any(not message.released for message in (*state.completions, *state.events))
    return bytes([_VERSION, is_holding]) + zlib.compress(msgspec.json.encode(state), 1)


def holds_errors(packed: bytes) -> bool:
    """Whether a packed state has errors that are not counted yet. This does not unpack it."""
    return packed[1:2] == b"\1"


def unpack(packed: bytes) -> ScannerState | None:
    """None if the data is damaged, or has another version."""
    try:
        return _decode(zlib.decompress(packed[2:])) if packed[0] == _VERSION else None
    except (ValueError, IndexError, zlib.error):
        return None
