"""User-space storage and RPC stacks: SPDK, Ceph, 3FS, brpc, libfabric, and DAOS's Mercury."""

from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.formats.syntax import STATUS_TEXT, completion, setup

FORMATS = (
    completion(
        "spdk",
        roles.APPLICATION,
        "status: (",
        r"status: \(%status\):",
        before=r"(?:WC error|Error on CQ)(?:.*\btype %operation, $)?",
        needs_before=True,
    ),
    completion(
        "ceph",
        roles.APPLICATION,
        "returned error for buffer",
        r"returned error for buffer\(\w++\) status\(%status",
    ),
    completion(
        "ceph",
        roles.APPLICATION,
        "WCE status(",
        r"WCE status\(%status\): \S++ WCE QP number %qp_dec",
    ),
    completion(
        "spdk",
        roles.APPLICATION,
        "CQ error on",
        r"CQ error on (?:CQ|Queue Pair|Connection) [^()]{0,120}+\(%status\):",
    ),
    # `err` is an errno. The provider's number is a status only over verbs, as its text shows.
    completion(
        "libfabric",
        roles.LIBFABRIC,
        "cq_readerr",
        rf"cq_readerr: err: [^:]{{0,60}}prov_err: {STATUS_TEXT}\s*+\(%status\)",
    ),
    completion(
        "mercury",
        roles.LIBFABRIC_USER,
        "cq_readerr",
        rf"cq_readerr(?:\(\))? got err: [^:]{{0,60}}prov_errno: %status\s*+\({STATUS_TEXT}\)",
    ),
    # The vendor syndrome is decimal. The device and the queue pair are the peer's.
    completion(
        "3fs",
        roles.APPLICATION,
        "get failed WC",
        r"get failed WC \{WR: .{0,200}?\berror: %status_text(?:, vendor_error: %vendor_dec)?",
        before=r"RDMA://%peer_name/\S++ $",
    ),
    # The socket and its listener each say that an accepted connection carried no first message.
    *(
        setup(
            "3fs",
            "connect_rejected",
            words,
            rf"IBSocket RDMA://%peer_name/\S++ {words}",
            operation="accept",
            errno="ETIMEDOUT",
        )
        for words in ("accept timeout", "still in ACCEPTED state")
    ),
    completion(
        "brpc",
        roles.APPLICATION,
        "Fail to handle RDMA",
        r"Fail to handle RDMA completion, error status\(%status\)",
    ),
    # brpc repeats the error above to any number of callers, so this line merges by its wording.
    completion(
        "brpc", roles.UNKNOWN, "RDMA completion error(", r"RDMA completion error\(%status\)"
    ),
)
