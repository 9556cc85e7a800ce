"""MPI libraries and their transports: UCX, GASNet, and DAPL, which Intel MPI used.

`syntax.py`, in this folder, explains how a format is written. `../roles.py` explains the roles, by
which several lines about one failed completion are counted once.

UCX's fatal errors can quote its own source, format strings included. So a pattern for UCX must
demand something that only a printed message has, such as digits where the source has `%x`.
"""

import re
from functools import partial

from mlx_exporter.catalogue.naming import RDMA_DEVICE
from mlx_exporter.catalogue.status import UNANSWERED
from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.formats.syntax import VERBS, Format, after, completion, event, setup
from mlx_exporter.logs.parse.messages import Detail, PendingEvent

_PEER_GID = re.compile(r"\bdgid[= ]([0-9a-f:.]{3,45})")
_PEER_LID = re.compile(r"\b[rd]lid[= ]([1-9]\d{0,4})\b")
# A value from here up is no peer's LID. On InfiniBand it is a multicast address, and on RoCE UCX
# prints a UDP port of this range in the same field.
_FIRST_MULTICAST_LID = 0xC000


def _with_peer(detail: Detail, match: re.Match[str], _before: str) -> Detail:
    rest = after(match).partition("(synd")[0]
    if (gid := _PEER_GID.search(rest)) and gid[1].strip(":"):
        detail.peer = gid[1]
    elif (lid := _PEER_LID.search(rest)) and int(lid[1]) < _FIRST_MULTICAST_LID:
        detail.peer = f"lid:{lid[1]}"
    return detail


def _naming_the_limit(failure: PendingEvent, match: re.Match[str], _before: str) -> PendingEvent:
    """UCX's advice on the locked-memory limit follows on the same line."""
    if "ulimit -l" in after(match):
        failure.code = "memlock_limit"
    return failure


# Below these levels UCX logs what it tries, and expects some of that to fail.
_ERROR = r"UCX (?:ERROR|WARN|FATAL) (?:%device: )?(?:iface=\w++: )?$"
_failed = partial(setup, "ucx", "", before=_ERROR, needs_before=True, refine=_naming_the_limit)

_UCX = (
    # UCX's mlx5 transports. Up to UCX 1.5, the QP's number precedes the syndrome on the same line.
    # Later releases print it on a separate line, which the next format reads.
    completion(
        "ucx",
        roles.APPLICATION,
        "synd 0x",
        r"\(synd %syndrome_hex(?: vend %vendor_hex)?[^()%]{0,24}+\)(?: opcode %operation)?",
        before=r"on (?:%device:\d++/\w++ $|(?:%device:\d++ )?QP %qp_hex wqe\[)",
    ),
    Format(
        "wqe[",
        r"QP %qp_hex wqe\[\d++\](?:: %operation)?",
        partial(Detail, "ucx"),
        before=r"\b(?:RC|DCI|UD|SRQ) $",
        needs_before=True,
        refine=_with_peer,
    ),
    # UCX's verbs transports. Their `syndrome` is the vendor's, and 1.11 to 1.15 omit a space.
    completion(
        "ucx",
        roles.APPLICATION,
        "send compl",
        r"[Ss]end completion(?:\[\d++\]| \(wr_id=\w++\)?)? with error(?: on qp %qp_hex)?: "
        r"%status_text(?:,? \[?qpn %qp_hex wrid 0x[0-9a-f]++\s*+vendor_err %vendor_hex"
        r"| syndrome %vendor_hex)?",
    ),
    # The line after a failed send has its peer.
    Format(
        "[rqpn 0x",
        r"\[rqpn 0x",
        partial(Detail, "ucx"),
        before=r"verbs_iface\.c:\d++ (?:UCX [A-Z]++ )?$",
        needs_before=True,
        refine=_with_peer,
    ),
    completion(
        "ucx",
        roles.APPLICATION,
        "receive compl",
        r"[Rr]eceive completion(?:\[\d++\])? with error(?: on %device/\w++)?: %status_text"
        r"(?:, vendor_err %vendor_hex)?",
        operation="recv",
    ),
    _failed(
        VERBS,
        r"%verb(?:\((?:[^()]{0,200}?dgid=%peer_gid)?[^()]{0,300}+\))?(?: for .{1,60}?)?"
        r"(?: on %device)? failed(?: on %device)?(?:: %errno_text)?",
    ),
    _failed(
        "QP TX wr:",
        r"failed to create \w++ QP TX wr:.{0,120}?: %errno_text",
        operation="create_qp",
    ),
    # This line follows the verb's, and names the device. Its error text is UCX's own, not an
    # errno's.
    _failed(
        ("failed to register add", "failed to register 0x"),
        rf"failed to register (?:address )?0x.{{0,120}}? on md\[\d++\]=(?={RDMA_DEVICE})%device",
        operation="reg_mr",
    ),
    # UCX goes on after this warning, if it has any other device or transport.
    setup(
        "ucx",
        "no_device",
        ("network device '", "network devices '"),
        rf"network device(?: '(?={RDMA_DEVICE})%device:\d++' is|s '{RDMA_DEVICE}\S++ are)"
        r" not available",
    ),
    # After this it stops, with the status `No such device`.
    setup(
        "ucx",
        "no_device",
        "no usable transports/devices",
        rf"no usable transports/devices \(asked [^()]{{0,200}}?"
        rf"\b(?:(?:rc|ud|dc|ib)(?![a-z\d])|{RDMA_DEVICE})",
        before=_ERROR,
        needs_before=True,
        errno="ENODEV",
    ),
    event(
        "command_failed",
        "mlx5dv_devx",
        r"mlx5dv_devx\w++\(.{0,40}?\) failed(?: on %device)?, syndrome (?>(?:0x)?)"
        r"(?:0*+[1-9a-f]|0++: (?:Connection timed out|Operation canceled))",
    ),
)


_MPI = (
    # The vendor syndrome is decimal.
    completion(
        "openmpi",
        roles.APPLICATION,
        "status number",
        r"status number %status for wr_id \w++(?: opcode -?\d++)?(?: vendor error %vendor_dec)?",
        before=r"to: %peer_name error polling",
    ),
    completion(
        "mvapich", roles.MVAPICH_PRELUDE, "wc.status=", r"Msg from \d++: wc\.status=%status"
    ),
    # Begins like NCCL's message, but the vendor syndrome is hex.
    completion(
        "mvapich",
        roles.MVAPICH,
        "Got compl",
        r"Got completion with error %status, vendor code=%vendor_hex",
    ),
    completion(
        "dapl",
        roles.APPLICATION,
        "completion ERR",
        r"completion ERR: status %status, op (?:OP_%operation|[^,]{0,40}+),"
        r" vendor_err %vendor_hex(?: - (?!0\.)%peer_address)?",
    ),
    completion(
        "mpich",
        roles.LIBFABRIC_USER,
        "OFI poll failed",
        r"OFI poll failed \([^()]{0,200}? - %status_text",
    ),
    completion(
        "gasnet",
        roles.APPLICATION,
        ("snd stat", "rcv comp-"),
        r"@ \d++> (?:snd |rcv comp->)status=(?:%status|TIMEOUT)",
        status=UNANSWERED.code,  # For `TIMEOUT`, which has no number.
    ),
    setup(
        "mpich",
        "",
        "OFI endpoint open failed",
        r"OFI endpoint open failed \([^()\s]{0,200}:(?:%errno_text)?",
        operation="create_qp",
    ),
    # These are fields of Open MPI's help texts, which it sets in columns.
    setup("openmpi", "", VERBS, r"Function:\s{2,}+%verb\(\)"),
    setup("openmpi", "memlock_limit", "Memlock limit:", r"Memlock limit: \d"),
)

FORMATS = (*_UCX, *_MPI)
