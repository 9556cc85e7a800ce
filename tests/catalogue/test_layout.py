import pytest

from mlx_exporter import DecodeError, ErrorCqe, decode_cqe


def mlx5(last_row, word8="00000000"):
    return bytes(32) + bytes.fromhex(word8) + bytes(12) + bytes.fromhex(last_row)


def test_every_field_of_a_remote_access_error():
    assert decode_cqe(mlx5("00000000 00008813 080096cd 0351fad2", "0000222f")) == ErrorCqe(
        layout="mlx5",
        syndrome=0x13,
        vendor_syndrome=0x88,
        queue="send",
        operation="rdma_write",
        qp_number=0x96CD,
        wqe_index=849,
        wqe_opcode=0x08,
        hw_syndrome=0,
        hw_syndrome_type=0,
        user_index=8751,
        signature=0xFA,
        op_own=0xD2,
    )


def test_a_failed_receive_is_not_a_nop():
    cqe = decode_cqe(mlx5("00000000 a9005604 000001e9 0054e8e2"))

    assert (cqe.status, cqe.operation, cqe.hw_syndrome) == ("loc_prot_err", "recv", 0xA9)


def test_a_syndrome_without_a_name_is_a_general_error():
    assert decode_cqe(mlx5("00000000 00000077 0a000001 000000d0")).status == "general_err"


def test_mlx4():
    raw = bytes.fromhex("0000004a") + bytes(20) + bytes.fromhex("0003 6f 02 000000 5e")

    assert decode_cqe(raw) == ErrorCqe("mlx4", 0x02, 0x6F, "send", None, 0x4A, 3)


@pytest.mark.parametrize(
    ("raw", "why"),
    [
        (bytes(48), "not 48"),
        (bytes(64), "opcode 0x0"),
        (bytes(32), "opcode 0x0"),
        (mlx5("00000000 00000000 0a000001 000000d0"), "syndrome 0"),
    ],
)
def test_other_bytes_are_refused(raw, why):
    with pytest.raises(DecodeError, match=why):
        decode_cqe(raw)
