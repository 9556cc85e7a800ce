"""The layers below the application: drivers, providers, libibverbs and the connection manager."""

import re
from functools import partial

from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.formats.syntax import VERBS, Format, completion, setup
from mlx_exporter.logs.parse.messages import Dump, PendingEvent

# `infiniband mlx5_0: dump_cqe:272:(pid 0): `, which older kernels write without the first word.
_MLX5_IB = r"%device:\s*+\w++:\d++:\(pid \d++\):\s*+$"
_MLX4_EN = r"mlx4_en:? (?:\S++ )?%netdev: $"
_LOCAL_QP_OPERATION = 2
_kernel_completion = partial(completion, is_kernel=True)

_COMPLETIONS = (
    # The name after `mlx5:` is the host's, not a device's.
    Format("got completion with error:", r"got completion with error:", partial(Dump, "libmlx5")),
    Format("dump error cqe", r"dump error cqe", partial(Dump, "mlx5_ib"), _MLX5_IB, is_kernel=True),
    Format("Error CQE", r"Error CQE: at", partial(Dump, "dpdk")),
    _kernel_completion(
        "mlx5_ib",
        roles.KERNEL_STATUS,
        "WC error",
        r"WC error: %status,",
        before=_MLX5_IB,
        rows="mlx5_ib",
    ),
    _kernel_completion(
        "mlx5_ib",
        roles.KERNEL_DEBUG,
        "vendor syndrome",
        r"syndrome %syndrome_hex, vendor syndrome %vendor_hex",
        before=_MLX5_IB,
    ),
    _kernel_completion(
        "mlx5_ib",
        roles.KERNEL_CONSUMER,
        "reg umr failed",
        r"reg umr failed \(%status\)",
        before=_MLX5_IB,
    ),
    _kernel_completion(
        "mlx5_eth",
        roles.ALONE,
        "Error cqe on cqn",
        r"Error cqe on cqn \w++, ci \w++, s?qn %qp_hex,(?: opcode \w++,)?"
        r" syndrome %syndrome_hex, vendor syndrome %vendor_hex",
        before=r"mlx5_core\S*+ (?:%pci|\S++):?(?: %netdev:)? $",
        rows="mlx5_eth",
    ),
    # mlx4_en puts the vendor syndrome first, and prints a receive's in decimal.
    _kernel_completion(
        "mlx4_eth",
        roles.ALONE,
        "vendor syndrome",
        r"CQE error - (?:cqn \w++, ci \w++, )?vendor syndrome: %vendor_hex syndrome: %syndrome_hex",
        before=_MLX4_EN,
    ),
    _kernel_completion(
        "mlx4_eth",
        roles.ALONE,
        "vendor syndrome",
        r"CQE completed in error - vendor syndrome:\s*+%vendor_dec syndrome:\s*+%syndrome_dec",
        before=_MLX4_EN,
    ),
    completion(
        "mlx4",
        roles.ANY_DRIVER,
        "local QP operation err (",
        r"local QP operation err \(QPN %qp_hex, WQE index \w++,"
        r" vendor syndrome %vendor_hex, opcode = %cqe_opcode",
        status=_LOCAL_QP_OPERATION,
    ),
    completion(
        "mthca",
        roles.ANY_DRIVER,
        "local QP operation err (",
        r"local QP operation err \(QPN %qp_hex, WQE @",
        rows="mthca",
        status=_LOCAL_QP_OPERATION,
    ),
    _kernel_completion(
        "rxe",
        roles.ANY_DRIVER,
        "non-flush error",
        r"non-flush error status = %status",
        before=r"%device: qp#%qp_dec \w++: $",
    ),
    completion(
        "dpdk",
        roles.APPLICATION,
        "CQE error syndrome",
        r"CQE error syndrome %syndrome_hex(?: CQN = \d++ [SR]QN = %qp_dec)?",
    ),
)


_BY_EVENT = {
    "REJECTED": ("connect_rejected", "connect"),
    "ADDR_ERROR": ("address_unresolved", "resolve_addr"),
    "ROUTE_ERROR": ("address_unresolved", "resolve_route"),
    "UNREACHABLE": ("address_unresolved", "connect"),
    "CONNECT_ERROR": ("connect_rejected", "connect"),
}
CM_EVENT = rf"RDMA_CM_EVENT_(?P<event>{'|'.join(_BY_EVENT)})\b"
CM_ANCHORS = tuple(f"RDMA_CM_EVENT_{event}" for event in _BY_EVENT)


def by_cm_event(failure: PendingEvent, match: re.Match[str], _before: str) -> PendingEvent:
    failure.code, failure.operation = _BY_EVENT[match["event"]]
    failure.topic = failure.code
    return failure


_SETUP_FAILURES = (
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
    setup("rping", "", "_buf reg_mr failed", r"_buf reg_mr failed\s*+$", operation="reg_mr"),
    # This line follows the one above, with its errno.
    setup(
        "rping",
        "",
        "rping_setup_buffers failed",
        r"\brping_setup_buffers failed: %errno",
        operation="reg_mr",
    ),
    # libfabric's own tools. Other programs call `fi_getinfo` to learn what there is, and go on.
    setup(
        "libfabric",
        "no_device",
        "fi_getinfo(): ",
        r"fi_getinfo\(\): \S++ ret=-%errno",
    ),
    setup(
        "nvme",
        "",
        VERBS,
        r"%verb failed \(-%errno\)",
        before=r"\bnvme\d++: $",
        needs_before=True,
        is_kernel=True,
    ),
    # A rejection gives -104, after the next format's line.
    setup(
        "nvme",
        "connect_rejected",
        "rdma connection establishment failed",
        r"rdma connection establishment failed \(-(?!104)%errno\)",
        operation="connect",
        is_kernel=True,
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
        before=_MLX5_IB,
        needs_before=True,
        operation="reg_mr",
        is_kernel=True,
    ),
    setup(
        "mlx5_ib",
        "",
        "async reg mr failed",
        r"async reg mr failed\. status -%errno",
        before=_MLX5_IB,
        operation="reg_mr",
        is_kernel=True,
    ),
    # EINTR and ERESTARTSYS only mean that the process was killed meanwhile.
    setup(
        "rxe",
        "",
        "Unable to pin memory region",
        r"Unable to pin memory region err = -(?!(?:4|512)\b)%errno",
        before=r"\brxe_mr_init_user: $",
        needs_before=True,
        operation="reg_mr",
        is_kernel=True,
    ),
    # The number is the queue pair's type.
    setup(
        "mlx5_ib",
        "",
        "Create QP type",
        r"Create QP type \d++ failed",
        before=_MLX5_IB,
        operation="create_qp",
        is_kernel=True,
    ),
    setup(
        "modprobe",
        "gpudirect_unavailable",
        ("insert 'nvidia_peermem'", "insert 'nv_peer_mem'"),
        r"could not insert '\w++'(?:: %errno_text)?",
    ),
)

FORMATS = (*_COMPLETIONS, *_SETUP_FAILURES)
