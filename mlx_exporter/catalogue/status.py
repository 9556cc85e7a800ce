"""`enum ibv_wc_status`, the hardware syndrome behind each value, and its spellings.

From rdma-core's `enum_strs.c` and providers' `cq.c`, and Linux's `infiniband/core/verbs.c`.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Status:
    code: int
    name: str
    syndrome: int | None
    text: str
    other_spellings: tuple[str, ...] = ()


STATUSES = (
    Status(1, "loc_len_err", 0x01, "local length error"),
    Status(2, "loc_qp_op_err", 0x02, "local QP operation error"),
    Status(3, "loc_eec_op_err", None, "local EE context operation error"),
    Status(4, "loc_prot_err", 0x04, "local protection error", ("local protocol error",)),
    Status(5, "wr_flush_err", 0x05, "work request flushed error", ("WR flushed",)),
    Status(
        6,
        "mw_bind_err",
        0x06,
        "memory bind operation error",
        ("memory management operation error", "memory window bind error"),
    ),
    Status(7, "bad_resp_err", 0x10, "bad response error"),
    Status(8, "loc_access_err", 0x11, "local access error"),
    Status(9, "rem_inv_req_err", 0x12, "remote invalid request error", ("invalid request error",)),
    Status(10, "rem_access_err", 0x13, "remote access error"),
    Status(11, "rem_op_err", 0x14, "remote operation error", ("remote QP", "remote OP")),
    Status(
        12,
        "retry_exc_err",
        0x15,
        "transport retry counter exceeded",
        ("transport retry count exceeded", "retry exceeded error"),
    ),
    Status(
        13,
        "rnr_retry_exc_err",
        0x16,
        "RNR retry counter exceeded",
        ("receive-no-ready retry count exceeded", "receiver not ready retry exceeded error"),
    ),
    Status(14, "loc_rdd_viol_err", None, "local RDD violation error"),
    Status(15, "rem_inv_rd_req_err", None, "remote invalid RD request"),
    Status(
        16,
        "rem_abort_err",
        0x22,
        "operation aborted",
        ("aborted error", "remote side aborted", "remote abort error"),
    ),
    Status(17, "inv_eecn_err", None, "invalid EE context number"),
    Status(18, "inv_eec_state_err", None, "invalid EE context state"),
    Status(19, "fatal_err", None, "fatal error"),
    Status(20, "resp_timeout_err", None, "response timeout error"),
    Status(21, "general_err", None, "general error"),
    Status(22, "tm_err", None, "TM error"),
    Status(23, "tm_rndv_incomplete", None, "TM software rendezvous"),
)

BY_CODE = {status.code: status for status in STATUSES}
BY_NAME = {status.name: status for status in STATUSES}
BY_SYNDROME = {status.syndrome: status for status in STATUSES if status.syndrome is not None}
BY_SPELLING = {
    spelling.lower(): status
    for status in STATUSES
    for spelling in (status.text, *status.other_spellings)
}

FLUSH = BY_NAME["wr_flush_err"]
# The peer did not answer. This is the only status that counts as an accusation of the peer.
UNANSWERED = BY_NAME["retry_exc_err"]
GENERAL = BY_NAME["general_err"]

# The files of a port's `hw_counters` that each count one status: mlx5's, then Soft-RoCE's. The
# pairing follows from their names in the drivers.
STATUS_OF_COUNTER = {
    "req_transport_retries_exceeded": "retry_exc_err",
    "req_rnr_retries_exceeded": "rnr_retry_exc_err",
    "req_remote_access_errors": "rem_access_err",
    "req_remote_invalid_request": "rem_inv_req_err",
    "resp_remote_access_errors": "rem_access_err",
    "resp_local_length_error": "loc_len_err",
    "retry_exceeded_err": "retry_exc_err",
    "retry_rnr_exceeded_err": "rnr_retry_exc_err",
}


def status_of(syndrome: int) -> Status:
    """The status that the drivers report for a hardware syndrome."""
    return BY_SYNDROME.get(syndrome, GENERAL)


def hex_code(value: int | None) -> str | None:
    """The one spelling of syndromes in labels and JSON."""
    return None if value is None else f"0x{value:02x}"
