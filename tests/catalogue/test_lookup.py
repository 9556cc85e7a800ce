import pytest

from mlx_exporter.catalogue.advice import BY_PAIR, BY_STATUS, advise
from mlx_exporter.catalogue.lookup import readings
from mlx_exporter.catalogue.status import BY_NAME

RETRY, ACCESS = "retry_exc_err", "rem_access_err"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("12", [(RETRY, None), ("rem_inv_req_err", None)]),
        ("13", [("rnr_retry_exc_err", None), (ACCESS, None)]),
        ("4", [("loc_prot_err", None)]),
        ("81", [("loc_prot_err", 0x51), (RETRY, 0x81)]),
        ("129", [(RETRY, 0x81)]),
        ("f9", [("wr_flush_err", 0xF9)]),
        ("0X13", [(ACCESS, None)]),
        ("0x68", [("loc_len_err", 0x68), ("loc_qp_op_err", 0x68)]),
        ("0xee", [(None, 0xEE)]),
        ("vendor err 129", [(RETRY, 0x81)]),
        ("12 129", [(RETRY, 0x81)]),
        ("0x13/0x88", [(ACCESS, 0x88)]),
        ("IBV_WC_RETRY_EXC_ERR(12)", [(RETRY, None)]),
        ("retry_exc_err 0x81", [(RETRY, 0x81)]),
        ("Remote  Access Error", [(ACCESS, None)]),
        ("remote access", [(ACCESS, None)]),
        ("local", []),
        ("-12", []),
        ("12.5", []),
    ],
)
def test_readings(query, expected):
    assert [(r.status and r.status.name, r.vendor_syndrome) for r in readings(query)] == expected


def test_every_status_and_pair_has_something_to_check():
    assert set(BY_STATUS) == set(BY_NAME) >= {status for status, _ in BY_PAIR}
    assert all(advice.checks for advice in (*BY_STATUS.values(), *BY_PAIR.values()))


def test_the_vendor_syndrome_decides_whose_protection_error_it_is():
    owners = [advise("loc_prot_err", vendor).owner for vendor in (0x51, 0x52, 0xEE, None)]

    assert owners == ["host", "application", "unknown", "unknown"]
