"""perftest (`ib_write_bw` and its kin), and rdma-core's `ibv_rc_pingpong`."""

from functools import partial

from mlx_exporter.parse import roles
from mlx_exporter.parse.formats.syntax import Format, completion
from mlx_exporter.parse.records import Mark

_failure = partial(completion, "perftest", roles.APPLICATION, awaits_banner=True)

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
    _failure("CQ error", r"CQ error status=%status qp %qp_dec"),
    _failure(" wc status", r"Bad wc status %status"),
    Format("l-port", r"Dual-port\s*+: \w++ Device\s*+: %device", partial(Mark, "banner")),
    Format("#bytes", r"#bytes #iterations", partial(Mark, "heading")),
)
