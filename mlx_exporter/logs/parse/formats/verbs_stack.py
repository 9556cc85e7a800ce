"""Set-up failures below the application: libibverbs, the connection manager and the kernel."""

import re

from mlx_exporter.logs.parse.formats.drivers import MLX5_IB
from mlx_exporter.logs.parse.formats.syntax import setup
from mlx_exporter.logs.parse.records import Notice

CM_EVENT = r"RDMA_CM_EVENT_(?P<event>REJECTED|ADDR_ERROR|ROUTE_ERROR)\b"
CM_ANCHORS = ("RDMA_CM_EVENT_REJECTED", "RDMA_CM_EVENT_ADDR_ERROR", "RDMA_CM_EVENT_ROUTE_ERROR")
_BY_EVENT = {
    "REJECTED": ("connect_rejected", "connect"),
    "ADDR_ERROR": ("address_unresolved", "resolve_addr"),
    "ROUTE_ERROR": ("address_unresolved", "resolve_route"),
}


def by_cm_event(failure: Notice, match: re.Match[str], _before: str) -> Notice:
    failure.code, failure.operation = _BY_EVENT[match["event"]]
    failure.topic = failure.code
    return failure


FORMATS = (
    setup(
        "libibverbs", "memlock_limit", "RLIMIT_MEMLOCK is", r"Warning: RLIMIT_MEMLOCK is \d++ bytes"
    ),
    setup(
        "libibverbs",
        "verbs_library_missing",
        "no userspace device-specific driver",
        r"Warning: no userspace device-specific driver found for",
    ),
    # Images often list providers that they lack, for adapters that the host lacks too.
    setup(
        "libibverbs",
        "verbs_library_missing",
        "couldn't load driver",
        r"Warning: couldn't load driver '[^']{0,200}?mlx[45]",
    ),
    # A status is an errno only where it is negative. Otherwise it is the reason for a rejection.
    setup(
        "spdk",
        "",
        CM_ANCHORS,
        rf"but received {CM_EVENT}(?: \(\d++\) from CM event channel \(status = -%errno)?",
        refine=by_cm_event,
    ),
    setup(
        "spdk",
        "",
        "RDMA address resolution error",
        r"RDMA address resolution error",
        operation="resolve_addr",
    ),
    setup(
        "spdk",
        "",
        "RDMA route resolution error",
        r"RDMA route resolution error",
        operation="resolve_route",
    ),
    setup(
        "rping", "", CM_ANCHORS, rf"cma event {CM_EVENT}(?:, error -%errno)?", refine=by_cm_event
    ),
    setup(
        "nvme",
        "connect_rejected",
        "Connect rejected: status",
        r"Connect rejected: status \d++ \(",
        operation="connect",
        is_kernel=True,
    ),
    setup(
        "mlx5_ib",
        "",
        "umem get failed",
        r"umem get failed \((?:-%errno\))?",
        before=MLX5_IB,
        needs_before=True,
        operation="reg_mr",
        is_kernel=True,
    ),
    setup(
        "modprobe",
        "gpudirect_unavailable",
        ("insert 'nvidia_peermem'", "insert 'nv_peer_mem'"),
        r"could not insert '\w++'(?:: %errno_text)?",
    ),
)
