"""NCCL, RCCL and the IBext and SHARP plugins. Every number is decimal."""

import re
import zlib
from functools import partial

from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.formats.syntax import VERBS, Format, after, completion, setup
from mlx_exporter.logs.parse.messages import ContextLine, Message, PendingCompletion, PendingEvent

# What people leave in place of the fields that they delete.
_CUT = r"(?>(?:\s*+(?:\.{2,}+|\*++|[\[<(][^\s\]>)]{1,12}+[\]>)]))*)"
# The same for a GID, which may also be gone or partly blanked.
_LOCAL_GID = r"(?: (?!remote|hca\b)(?:%local_gid)?[^\s,]*+)?"
_PEER_GID = r"(?:\s*+(?!hca\b)(?:%peer_gid)?[^\s,]*+)?"


def _for_echoes(message: Message, text: str, before: str) -> Message:
    message.digest = zlib.crc32("".join(text.split()).encode())
    message.is_original = "NCCL WARN" in before
    return message


def _completion(error: PendingCompletion, match: re.Match[str], before: str) -> Message | None:
    # With so few of NCCL's words left, the line could be any program's.
    if error.vendor_syndrome is None and "peer" not in match[0] and "NET/IB" not in before:
        return None
    return _for_echoes(error, match["echoed"], before)


def _failure(failure: PendingEvent, match: re.Match[str], before: str) -> Message | None:
    """Ignore an attempt that NCCL will retry, which it logs in the same words at a lower level."""
    if "NCCL INFO" in before or "NCCL TRACE" in before or ", retrying" in after(match):
        return None
    failure.is_provisional = failure.code == "open_device_failed"
    return _for_echoes(failure, match[0], before)


# NCCL tries each device and each plugin in turn, and may be configured to use none.
_provisional = partial(setup, "nccl", is_provisional=True)

FORMATS = (
    # `opcode` and `len` are stale memory in a failed completion, and `(Send)` is NCCL's own
    # request type, so none of them gives the operation.
    completion(
        "nccl",
        roles.APPLICATION,
        "Got compl",
        r"Got completion (?P<echoed>"
        r"(?:from peer (?:%peer_address(?=[<%\s])|%peer_name(?=<))?"
        r"(?>(?:(?!with\b)\S*+ ){0,3})|\.++ )?"
        r"with (?:error |status=(?:[A-Z_]++\()?)%status(?!,? vendor code)[,)]?"
        rf"(?>(?:{_CUT} (?:opcode|len|reqSize)(?:=| )\S++){{0,3}})"
        rf"(?:{_CUT} vendor(?: err|_err=)(?:\s*+(?:(?=0x)%vendor_hex|%vendor_dec|[xX?]++))?)?)"
        r"(?: \(\w++\)| req_type=\w++)?"
        rf"(?:{_CUT} localGid{_LOCAL_GID})?(?:{_CUT} remoteGids?{_PEER_GID})?"
        rf"(?:{_CUT} hca %device)?",
        refine=_completion,
    ),
    # With resiliency on, the error goes to the failover handler instead.
    completion(
        "nccl",
        roles.APPLICATION,
        "Got compl",
        r"Got completion with error \(devIndex=\d++, wc->status=\(\w++\)%status",
    ),
    Format("Last error:", r"Last error:", partial(ContextLine, "echo")),
    setup(
        "nccl",
        "",
        VERBS,
        r"Call to %verb(?:\(\))? failed"
        r"(?: with(?: error| %errno)?(?: %errno_text)?(?: errno %errno)?)?"
        r"(?:[^,]{0,40}+, on dev %device:\d++"
        r"(?>(?:, (?:(?:curr|next) state|local GID index) \w++)*)"
        rf"(?:, local GID{_LOCAL_GID})?(?:, remote GID{_PEER_GID})?)?",
        refine=_failure,
    ),
    # Older releases try to connect such ports, and `ibv_modify_qp` fails with this errno.
    setup(
        "nccl",
        "",
        ("connect incompatible devices", "device is incompatible with the local"),
        r"NET/IB\s*+: (?:Attempted to connect incompatible devices:"
        r"|Remote \w++ device is incompatible with the local) \[\d++\]%device",
        refine=_failure,
        operation="modify_qp",
        errno="EINVAL",
    ),
    # NCCL reads each GID's type from sysfs to choose an index.
    setup(
        "nccl",
        "",
        "in ncclIbRoceGetVersionNum",
        r"NET/IB\s*+: (?:open|read) failed in ncclIbRoceGetVersionNum(?:: %errno_text)?",
        refine=_failure,
        operation="query_gid",
    ),
    _provisional(
        "open_device_failed",
        "Unable to open device",
        r"NET/IB\s*+: Unable to open device %device",
        refine=_failure,
        operation="open_device",
    ),
    _provisional("no_device", "No device found", r"NET/IB\s*+: No device found"),
    _provisional(
        "verbs_library_missing",
        "Failed to open libibverbs",
        r"Failed to open libibverbs\.so\[\.1\]",
    ),
    # NCCL prints this for each library name that it tries, and this name is the last. The typo is
    # NCCL's.
    _provisional(
        "verbs_library_missing",
        "not open libibverbs",
        r"Cou(?:nt|ld) not open libibverbs\.so\.1\b",
        before="NCCL INFO $",
        needs_before=True,
    ),
    setup(
        "nccl",
        "gpudirect_unavailable",
        "GPU Direct RDMA Disabled for HCA",
        r"NET/IB\w*+\s*+: GPU Direct RDMA Disabled for HCA \d++(?: '%device)?",
    ),
    Format(
        ("NCCL_IB_DISABLE set", "NCCL_NET set"),
        r"NCCL_(?:IB_DISABLE|NET) set by environment to (?:[1-9]|(?i:socket))",
        partial(ContextLine, "rdma_off"),
    ),
)
