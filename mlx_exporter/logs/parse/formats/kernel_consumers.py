"""Kernel users of RDMA. They print the status in decimal, and none names the RDMA device."""

from typing import Any

from mlx_exporter.logs.parse.formats.syntax import Anchors, Format, completion
from mlx_exporter.logs.parse.roles import KERNEL_CONSUMER

# Where the number is printed too, the text is not needed, and it differs between kernels.
_TEXT = r"[^()]{0,60}+"


def _completion(producer: str, anchor: Anchors, pattern: str, **options: Any) -> Format:
    return completion(producer, KERNEL_CONSUMER, anchor, pattern, is_kernel=True, **options)


FORMATS = (
    _completion(
        "nvme",
        "for CQE",
        rf"for CQE (?:\S++ )?failed with status {_TEXT}\(%status\)",
        before=r": %operation $",
    ),
    # `vend_err` is hex, with or without `0x`.
    _completion(
        "ipoib",
        "vend_err",
        r"\(status=%status, wrid=\d++ vend_err %vendor_hex\)",
        before=r"(?!ipoib_)%netdev: (?:ipoib_\w++: )?(?:failed )?(?:cm )?%operation \w++ $",
    ),
    _completion(
        "iser",
        "vend_err",
        r"(?:\(%status\)|status %status) vend_err %vendor_hex",
        before=r"\b%operation failure:",
    ),
    _completion(
        "srp",
        "ib_srp",
        rf"ib_srp: failed (?:%operation|[A-Z]++ [A-Z]++) status (?:%status|{_TEXT}\(%status\))",
    ),
    _completion(
        "srp", "ib_srp", r"ib_srpt\b:?(?: %operation)?.{0,80}?failed.{0,60}?with status %status"
    ),
    # RDS uses NCCL's words for the vendor syndrome, but prints it in hex.
    _completion(
        "rds",
        "had status",
        r"completion on (?:<[^,>]++,\s*+%peer_address[^>]{0,20}+>|\S++) had status %status"
        rf"(?: \({_TEXT}\))?(?:, vendor err %vendor_hex)?",
        before=r"RDS/IB: %operation $",
        needs_before=True,
    ),
    _completion(
        "nfs", ("rpcrdma:", "svcrdma:"), rf"(?:rp|sv)crdma: {_TEXT}\(%status/%vendor_hex\)"
    ),
    _completion("nfs", "rpcrdma_", r"rpcrdma_\w++: frmr \w++ \(stale\): %status_text"),
    _completion(
        "lustre",
        "Tx -> ",
        r"Tx -> %peer_address@o2ib\d*+ cookie \w++ sending \d++ waiting \d++: failed %status",
    ),
    _completion(
        "lustre", "Rx from ", r"Rx from %peer_address@o2ib\d*+ failed: %status", operation="recv"
    ),
    _completion("lustre", "RDMA (tx: ", r"RDMA \(tx: \S{1,40} failed: %status"),
    _completion("lustre", "FastReg failed", r"FastReg failed: %status"),
    _completion(
        "ksmbd",
        "smb_direct: ",
        r"smb_direct: (?:%operation|read/write) error\. (?:opcode = -?\d++, )?"
        rf"status\s*+={_TEXT}\(%status\)",
    ),
    _completion("beegfs", "(wc_status", r"error\.? \(wc_status: %status"),
)
