"""Machine-learning transports other than NCCL."""

import re
from functools import partial

from mlx_exporter.catalogue.naming import RDMA_DEVICE
from mlx_exporter.catalogue.status import STATUSES
from mlx_exporter.logs.parse.formats.syntax import completion, event, setup
from mlx_exporter.logs.parse.messages import PendingCompletion, PendingEvent
from mlx_exporter.logs.parse.roles import APPLICATION


def _credit_to_nccl(
    error: PendingCompletion, _match: re.Match[str], before: str
) -> PendingCompletion:
    """NCCL's GPU-side code prints NVSHMEM's two lines as one."""
    if "completion with err" in before:
        error.producer = "nccl"
    return error


def _drop_false_errno(failure: PendingEvent, _match: re.Match[str], _before: str) -> PendingEvent:
    """Only `ibv_modify_qp` returns an errno. NVSHMEM's internal error 7 is not E2BIG."""
    if failure.operation != "modify_qp" or failure.errno == "E2BIG":
        failure.errno = None
    return failure


_nvshmem = partial(setup, "nvshmem")
# NVSHMEM prints a line's start and its message apart, so another rank's output can come between.
_nvshmem_step = partial(
    _nvshmem, before=r"non-zero status: \d++ $|NULL value $|^\s*+$", needs_before=True
)

_UCCL_FIELDS = (
    r"wr_id=\w++,? status=%status\s*+\([^()]{0,60}+\)"
    r"(?:,? opcode=-?\d++,? byte_len=\d++,? vendor_err=%vendor_hex,? qp_num=%qp_hex)?"
)

FORMATS = (
    completion(
        "mooncake",
        APPLICATION,
        "for slice",
        r"failed for slice \((?:[^()]{0,200}?local_nic: %device,"
        r"(?: peer_nic: %peer_name)?)?[^()]{0,300}+\): %status_text",
    ),
    completion(
        "mooncake",
        APPLICATION,
        "for slice",
        r"error WQE for slice \w++ \((?:[^()]{0,200}?local_nic: %device)?"
        r"[^()]{0,200}+\): %status_text",
    ),
    setup(
        "mooncake",
        "",
        "Failed to register memory",
        r"Failed to register memory 0x\w++: [^:\[]{1,60}+\[%errno\]",
        operation="reg_mr",
    ),
    setup(
        "mooncake",
        "",
        "Failed to modify QP",
        r"Failed to modify QP to RTR, check mtu, gid, peer lid, peer qp num"
        r"(?:(?:: local=.{0,500}?)?: %errno_text)?",
        operation="modify_qp",
    ),
    setup(
        "mooncake",
        "",
        "Failed to open device",
        rf"Failed to open device (?={RDMA_DEVICE})%device on port",
        operation="open_device",
    ),
    setup("mooncake", "no_device", "No available RNIC", r"No available RNIC"),
    _nvshmem(
        "",
        ("non-zero status:", "NULL value ibv_"),
        r"(?:non-zero status: %errno|NULL value) %verb(?: for \w++)? failed",
        refine=_drop_false_errno,
    ),
    _nvshmem_step(
        "",
        ("mem registration failed", "mem registration for"),
        r"mem registration (?:for internal buffer )?failed(?:\. Reason: %errno_text)?",
        operation="reg_mr",
    ),
    _nvshmem_step("", "Unable to create ah.", r"Unable to create ah\.", operation="create_ah"),
    _nvshmem_step(
        "create_queue_failed",
        (" cq buf.", " buf for qpair", "Unable to allocate SRQ"),
        r"cannot (?:allocate|register) (?:cq buf\.|\w++ buf for qpair)|Unable to allocate SRQ for",
        operation="create_qp",
    ),
    # A UAR is the page that holds a queue's doorbell. The lines below can follow this one.
    _nvshmem(
        "create_queue_failed",
        "allocate mlx5dv_devx_uar",
        r"cannot allocate mlx5dv_devx_uar",
        operation="map_uar",
        topic="gpudirect_unavailable",
    ),
    # The warnings before this one are followed by a fallback that may work.
    _nvshmem(
        "gpudirect_unavailable",
        "GPU cannot map UAR",
        r"GPU cannot map UAR of device %device Skipping",
        operation="map_uar",
    ),
    _nvshmem(
        "gpudirect_unavailable",
        "on the specified memory type",
        r"device %device cannot allocate buffer on the specified memory type",
    ),
    _nvshmem(
        "gpudirect_unavailable",
        "neither nv_peer_mem",
        r"neither nv_peer_mem,? or nvidia_peermem detected",
    ),
    _nvshmem(
        "gpudirect_unavailable",
        "init failed for transport: IBGDA",
        r"init failed for transport: IBGDA",
        before=r":\d++: $|^\s*+$",
        needs_before=True,
    ),
    _nvshmem(
        "verbs_library_missing",
        "Unable to dlopen libibverbs",
        r"Unable to dlopen libibverbs\. Skipping",
    ),
    _nvshmem(
        "no_device",
        ("NULL value get_device_list", "no IB devices found"),
        r"NULL value get_device_list failed|non-zero status: \d++ no IB devices found",
    ),
    event(
        "command_failed",
        "Error in mlx5dv_devx",
        r"Error in mlx5dv_devx\w++ for .{1,60}? with syndrome \w",
    ),
    completion(
        "nvshmem", APPLICATION, "ibv_poll_cq failed", r"ibv_poll_cq failed, status: %status"
    ),
    completion(
        "nvshmem",
        APPLICATION,
        "ibdevx compl",
        r"ibdevx completion with error\. hws: \w++ ves: %vendor_hex, syn: %syndrome_hex",
    ),
    completion(
        "nvshmem",
        APPLICATION,
        "vendor_err_synd",
        r"syndrome=%syndrome_hex, vendor_err_synd=%vendor_hex",
        refine=_credit_to_nccl,
    ),
    completion("gloo", APPLICATION, "== IBV_WC_SUCCESS", r"== IBV_WC_SUCCESS\. %status vs 0"),
    completion("uccl", APPLICATION, "cqe error", rf"CQE (?:ERROR|error,) {_UCCL_FIELDS}"),
    completion(
        "uccl",
        APPLICATION,
        "WR_FLUSH_ERR, qp_num",
        r"channel_id: \d++, WR_FLUSH_ERR, qp_num=%qp_hex",
        status=5,
    ),
    # UCCL prints a length after the status. It is not a vendor syndrome.
    completion(
        "uccl", APPLICATION, "CQ state error", r"CQ state error: %status(?: from QP:%qp_dec)?"
    ),
    completion(
        "mscclpp",
        APPLICATION,
        "work item failed",
        r"(?:a|an IB) work item failed(?: in progressFlush)?: (?:status %status|%status_text)",
    ),
    completion(
        "tensorpipe",
        APPLICATION,
        "this error originated at",
        r"\(this error originated at \S*?tensorpipe/(?:transport/ibv|channel/cuda_gdr)/",
        before=r": %status_text $",
        needs_before=True,
    ),
)

# TensorFlow's format is a fallback, because its anchors are in many other messages and its pattern
# is slow to reject them.
FALLBACKS = (
    # Its message ends on a line of its own: the text, the status, the request, the vendor syndrome.
    completion(
        "tensorflow",
        APPLICATION,
        tuple(status.text.lower() for status in STATUSES if status.syndrome),
        "(?:" + "|".join(f"(?i:{s.text}) (?={s.code} )" for s in STATUSES if s.syndrome) + ")"
        r"%status -?\d++ %vendor_dec\s*+$",
    ),
)
