"""The adapters' own drivers and providers, in the kernel, rdma-core and DPDK."""

from functools import partial

from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.formats.syntax import Format, completion
from mlx_exporter.logs.parse.records import Dump

# `infiniband mlx5_0: dump_cqe:272:(pid 0): `, which older kernels write without the first word.
MLX5_IB = r"%device:\s*+\w++:\d++:\(pid \d++\):\s*+$"
_MLX4_EN = r"mlx4_en:? (?:\S++ )?%netdev: $"
_LOCAL_QP_OPERATION = 2
_kernel_completion = partial(completion, is_kernel=True)

FORMATS = (
    # The name after `mlx5:` is the host's, not a device's.
    Format("got completion with error:", r"got completion with error:", partial(Dump, "libmlx5")),
    Format("dump error cqe", r"dump error cqe", partial(Dump, "mlx5_ib"), MLX5_IB, is_kernel=True),
    Format("Error CQE", r"Error CQE: at", partial(Dump, "dpdk")),
    _kernel_completion(
        "mlx5_ib",
        roles.KERNEL_STATUS,
        "WC error",
        r"WC error: %status,",
        before=MLX5_IB,
        rows="mlx5_ib",
    ),
    _kernel_completion(
        "mlx5_ib",
        roles.KERNEL_DEBUG,
        "vendor syndrome",
        r"syndrome %syndrome_hex, vendor syndrome %vendor_hex",
        before=MLX5_IB,
    ),
    _kernel_completion(
        "mlx5_ib",
        roles.KERNEL_CONSUMER,
        "reg umr failed",
        r"reg umr failed \(%status\)",
        before=MLX5_IB,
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
