import json

import pytest

from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run


def explain(*words, status=0):
    return run(MLX_EXPORTER, "explain", *words, status=status)


def test_an_ambiguous_number_shows_each_reading():
    shown = explain("81").stdout

    for words in "in 2 ways", "0x51, in decimal, as NCCL", "loc_prot_err", "retry_exc_err":
        assert words in shown


def test_an_unknown_vendor_syndrome_is_given_no_meaning():
    assert "No source or public report" in explain("0xee").stdout
    assert "no meaning is known" in explain("12", "0xee").stdout


def test_json():
    reading = json.loads(explain("--format", "json", "4", "0x51").stdout)

    assert (reading["status"], reading["owner"]) == ("loc_prot_err", "host")


def test_without_words_everything_is_listed():
    assert {"retry_exc_err", "tm_err", "tx_timeout,"} <= set(explain().stdout.split())


def test_a_nic_event():
    assert "heartbeat" in explain("firmware_stalled").stdout


def test_a_misspelt_name_gets_a_suggestion():
    assert "did you mean retry_exc_err?" in explain("retry_exec_err", status=2).stderr


@pytest.mark.parametrize(
    ("query", "pairs"),
    [
        ("modify_qp_failed ENODATA", [("modify_qp_failed", "ENODATA")]),
        ("ibv_modify_qp 110", [("modify_qp_failed", "ETIMEDOUT")]),
        ("ibv_reg_mr_iova2 cannot allocate memory", [("reg_mr_failed", "ENOMEM")]),
        ("connect_rejected 8", [("connect_rejected", None)]),
        ("no_device unknown", [("no_device", None)]),
        ("create_queue_failed", [("create_queue_failed", None), ("create_queue_failed", "ENOMEM")]),
        ("enomem", [("reg_mr_failed", "ENOMEM"), ("create_queue_failed", "ENOMEM")]),
    ],
)
def test_a_setup_failure_by_its_code_verb_or_errno(query, pairs):
    printed = run(MLX_EXPORTER, "explain", "--format", "json", *query.split()).stdout

    assert [(r["failure"], r["errno"]) for r in map(json.loads, printed.splitlines())] == pairs
    assert "Confidence" in run(MLX_EXPORTER, "explain", query).stdout
