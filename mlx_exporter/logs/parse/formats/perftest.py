"""perftest (`ib_write_bw` and the like), rdma-core's examples, and a much-copied verbs example."""

from functools import partial

from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.formats.syntax import Format, completion, setup
from mlx_exporter.logs.parse.messages import ContextLine

_failure = partial(completion, "perftest", roles.APPLICATION, awaits_banner=True)
_setup = partial(setup, "perftest")

FORMATS = (
    # Its `syndrom` is the vendor syndrome. 25.10 adds the QP number, and 26.01 the status's text.
    _failure(
        "Failed status",
        r"Failed status(?: %status|-[^()]{0,60}+\(%status\)):"
        r"(?: qp_num %qp_dec)? wr_id \S++ syndrom %vendor_hex",
    ),
    completion(
        "pingpong",
        roles.APPLICATION,
        "Failed status",
        r"Failed status [^()]{0,60}+\(%status\) for wr_id",
    ),
    _failure("CQ error stat", r"CQ error status=%status qp %qp_dec"),
    _failure("Bad wc status", r"Bad wc status %status"),
    Format("Dual-port", r"Dual-port\s*+: \w++ Device\s*+: %device", partial(ContextLine, "banner")),
    Format("#bytes", r"#bytes #iterations", partial(ContextLine, "heading")),
    completion(
        "rping", roles.APPLICATION, "cq completion failed", r"cq completion failed status %status"
    ),
    # The hex number here is the status, although it looks like a syndrome.
    completion(
        "verbs_example",
        roles.APPLICATION,
        "bad compl",
        r"bad completion with status:? (?:(?=0x)%status_hex|%status)"
        r"(?:, vendor syndrome:? (?=0x)%vendor_hex)?",
    ),
    _setup(
        "",
        "Couldn't allocate MR",
        r"Couldn't allocate MR\b(?: with error=%errno)?",
        operation="reg_mr",
    ),
    _setup("", "Couldn't create CQ", r"Couldn't create CQ\s*+$", operation="create_cq"),
    _setup("", "Unable to create QP.", r"Unable to create QP\.\s*+$", operation="create_qp"),
    # The number is the queue pair's.
    _setup("", "Failed to modify QP", r"Failed to modify QP \d++ to RT[RS]", operation="modify_qp"),
    _setup("", "Couldn't allocate PD", r"Couldn't allocate PD\s*+$", operation="alloc_pd"),
    _setup("no_device", " state is Down", r"Port number \d++ state is Down\s*+$"),
    # Both ends print this if only one of their GIDs is an IPv4 address. An empty GID is none.
    _setup("", "issue with GID types", r"issue with GID types\.\s*+$", operation="query_gid"),
    _setup("no_device", "IB device ", r"\bIB device %device not found"),
    _setup("no_device", "Did not detect devices", r"Did not detect devices\s*+$"),
)
