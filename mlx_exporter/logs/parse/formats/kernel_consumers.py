"""Kernel users of RDMA. They print the status in decimal, and none names the RDMA device."""

from mlx_exporter.logs.parse.formats.syntax import completion
from mlx_exporter.logs.parse.roles import KERNEL_CONSUMER

# Where the number is printed too, the text is not needed, and it differs between kernels.
_TEXT = r"[^()]{0,60}+"

FORMATS = (
    completion(
        "nvme",
        KERNEL_CONSUMER,
        "for CQE",
        rf"for CQE (?:\S++ )?failed with status {_TEXT}\(%status\)",
        before=r": %operation $",
    ),
    # `vend_err` is hex, with or without `0x`.
    completion(
        "ipoib",
        KERNEL_CONSUMER,
        "vend_err",
        r"\(status=%status, wrid=\d++ vend_err %vendor_hex\)",
        before=r"(?!ipoib_)%netdev: (?:ipoib_\w++: )?(?:failed )?(?:cm )?%operation \w++ $",
    ),
    completion(
        "iser",
        KERNEL_CONSUMER,
        "vend_err",
        r"(?:\(%status\)|status %status) vend_err %vendor_hex",
        before=r"\b%operation failure:",
    ),
    completion(
        "srp",
        KERNEL_CONSUMER,
        "ib_srp",
        rf"ib_srp: failed (?:%operation|[A-Z]++ [A-Z]++) status (?:%status|{_TEXT}\(%status\))",
    ),
    completion(
        "srp",
        KERNEL_CONSUMER,
        "ib_srp",
        r"ib_srpt\b:?(?: %operation)?.{0,80}?failed.{0,60}?with status %status",
    ),
    # The same words as NCCL, but in hex.
    completion(
        "rds",
        KERNEL_CONSUMER,
        "had status",
        r"completion on (?:<[^,>]++,\s*+%peer_address[^>]{0,20}+>|\S++) had status %status"
        rf"(?: \({_TEXT}\))?(?:, vendor err %vendor_hex)?",
        before=r"RDS/IB: %operation $",
        needs_before=True,
    ),
    completion(
        "nfs",
        KERNEL_CONSUMER,
        ("rpcrdma:", "svcrdma:"),
        rf"(?:rp|sv)crdma: {_TEXT}\(%status/%vendor_hex\)",
    ),
    completion(
        "nfs", KERNEL_CONSUMER, "rpcrdma_", r"rpcrdma_\w++: frmr \w++ \(stale\): %status_text"
    ),
    completion(
        "lustre",
        KERNEL_CONSUMER,
        "Tx -> ",
        r"Tx -> %peer_address@o2ib\d*+ cookie \w++ sending \d++ waiting \d++: failed %status",
    ),
    completion(
        "lustre",
        KERNEL_CONSUMER,
        "Rx from ",
        r"Rx from %peer_address@o2ib\d*+ failed: %status",
        operation="recv",
    ),
    completion("lustre", KERNEL_CONSUMER, "RDMA (tx: ", r"RDMA \(tx: \S{1,40} failed: %status"),
    completion("lustre", KERNEL_CONSUMER, "FastReg failed", r"FastReg failed: %status"),
    completion(
        "ksmbd",
        KERNEL_CONSUMER,
        "smb_direct: ",
        r"smb_direct: (?:%operation|read/write) error\. (?:opcode = -?\d++, )?"
        rf"status\s*+={_TEXT}\(%status\)",
    ),
    completion("beegfs", KERNEL_CONSUMER, "(wc_status", r"error\.? \(wc_status: %status"),
)
