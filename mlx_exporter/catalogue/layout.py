"""The byte layouts of error CQEs, from Linux's `mlx5/device.h` and `mlx4/cq.h`."""

import struct
from dataclasses import dataclass
from typing import Literal

from mlx_exporter.catalogue.status import status_of

_MLX5 = struct.Struct(">32xI16xBBBBIHBB")
_MLX4 = struct.Struct(">I20xHBB3xB")
_LOW_24_BITS = 0xFFFFFF

MLX5_REQUESTER_ERROR = 0xD
MLX5_RESPONDER_ERROR = 0xE
_MLX4_ERROR = 0x1E
_MLX4_IS_SEND = 0x40

_WQE_OPCODES = {
    0x00: "nop",
    0x01: "send_inval",
    0x08: "rdma_write",
    0x09: "rdma_write_imm",
    0x0A: "send",
    0x0B: "send_imm",
    0x0E: "tso",
    0x10: "rdma_read",
    0x11: "atomic_cs",
    0x12: "atomic_fa",
    0x14: "atomic_masked_cs",
    0x15: "atomic_masked_fa",
    0x18: "bind_mw",
    0x19: "fmr",
    0x1B: "local_inval",
    0x1F: "config_cmd",
    0x20: "set_psv",
    0x21: "get_psv",
    0x23: "dump",
    0x25: "umr",
    0x28: "tag_matching",
    0x29: "enhanced_mpsw",
    0x2C: "flow_tbl_access",
    0x2D: "access_aso",
    0x2F: "mmo",
}
OPERATIONS = frozenset({*_WQE_OPCODES.values(), "recv"})


class DecodeError(ValueError):
    """The bytes are not an error CQE."""


@dataclass(frozen=True, slots=True)
class ErrorCqe:
    """The fields of an error CQE. Those that default to None exist on mlx5 only."""

    layout: Literal["mlx5", "mlx4"]
    syndrome: int
    vendor_syndrome: int
    queue: Literal["send", "receive"]
    operation: str | None
    qp_number: int
    wqe_index: int
    wqe_opcode: int | None = None
    hw_syndrome: int | None = None
    hw_syndrome_type: int | None = None
    user_index: int | None = None
    signature: int | None = None
    op_own: int | None = None

    @property
    def status(self) -> str:
        return status_of(self.syndrome).name


def decode_cqe(raw: bytes) -> ErrorCqe:
    """Decode an error CQE in wire order: 64 bytes for mlx5, 32 for mlx4."""
    if len(raw) == _MLX5.size:
        cqe = _decode_mlx5(raw)
    elif len(raw) == _MLX4.size:
        cqe = _decode_mlx4(raw)
    else:
        raise DecodeError(f"a CQE has 64 bytes (mlx5) or 32 (mlx4), not {len(raw)}")
    if not cqe.syndrome:
        raise DecodeError("syndrome 0 does not mark an error")
    return cqe


def mlx5_operation(cqe_opcode: int, wqe_opcode: int) -> str | None:
    # For a receive the adapter leaves the WQE opcode at zero, which would be read as NOP.
    return "recv" if cqe_opcode == MLX5_RESPONDER_ERROR else _WQE_OPCODES.get(wqe_opcode)


def _decode_mlx5(raw: bytes) -> ErrorCqe:
    user, hw, hw_type, vendor, syndrome, opcode_qp, index, signature, op_own = _MLX5.unpack(raw)
    opcode = op_own >> 4
    if opcode not in (MLX5_REQUESTER_ERROR, MLX5_RESPONDER_ERROR):
        raise DecodeError(f"CQE opcode {opcode:#x} does not mark an error")
    is_send = opcode == MLX5_REQUESTER_ERROR
    return ErrorCqe(
        layout="mlx5",
        syndrome=syndrome,
        vendor_syndrome=vendor,
        queue="send" if is_send else "receive",
        operation=mlx5_operation(opcode, opcode_qp >> 24),
        qp_number=opcode_qp & _LOW_24_BITS,
        wqe_index=index,
        wqe_opcode=opcode_qp >> 24 if is_send else None,
        hw_syndrome=hw,
        hw_syndrome_type=hw_type >> 4,
        user_index=user & _LOW_24_BITS,
        signature=signature,
        op_own=op_own,
    )


def _decode_mlx4(raw: bytes) -> ErrorCqe:
    qp, index, vendor, syndrome, flags = _MLX4.unpack(raw)
    if (opcode := flags & 0x1F) != _MLX4_ERROR:
        raise DecodeError(f"CQE opcode {opcode:#x} does not mark an error")
    if flags & _MLX4_IS_SEND:
        return ErrorCqe("mlx4", syndrome, vendor, "send", None, qp & _LOW_24_BITS, index)
    return ErrorCqe("mlx4", syndrome, vendor, "receive", "recv", qp & _LOW_24_BITS, index)
