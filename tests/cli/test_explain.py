import json
import os
import re

import pytest

from mlx_exporter.catalogue.checks import CHECK_OF_THRESHOLD, CHECKS, THRESHOLDS
from mlx_exporter.cli import main
from mlx_exporter.metrics.counter_names import HELP
from mlx_exporter.metrics.ethtool import STATISTICS
from tests.alerts.rules import ALERTS
from tests.support.exporter import MLX_EXPORTER, Exporter
from tests.support.paths import ROOT
from tests.support.tools import run_forked


def explain(*words, status=0):
    return run_forked(MLX_EXPORTER, "explain", *words, status=status)


@pytest.fixture
def answers(capsys):
    """The JSON for a word, without a process for each of hundreds."""

    def answers(word):
        assert main(["explain", "--format", "json", word]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return answers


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
    listed = set(re.findall(r"\w+", explain().stdout))

    assert {"retry_exc_err", "tm_err", "tx_timeout", "ncclRemoteError", *CHECKS, *ALERTS} <= listed


def test_a_nic_event():
    assert "heartbeat" in explain("firmware_stalled").stdout


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        ("retry_exec_err", "retry_exc_err"),
        ("symbol_errors", "symbol_error"),
        ("link_flaping", "link_flapping"),
        ("MlxLinkFlaping", "MlxLinkFlapping"),
        ("ncclRemoteErr", "ncclRemoteError"),
    ],
)
def test_a_misspelt_name_gets_a_suggestion(word, meant):
    assert f"did you mean {meant}?" in explain(word, status=2).stderr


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
    printed = run_forked(MLX_EXPORTER, "explain", "--format", "json", *query.split()).stdout

    assert [(r["failure"], r["errno"]) for r in map(json.loads, printed.splitlines())] == pairs
    assert "Confidence" in run_forked(MLX_EXPORTER, "explain", query).stdout


@pytest.mark.parametrize(
    ("word", "phrases"),
    [
        ("symbol_error", ["physical lanes", "65,535", "link_damaged", "more than 120 within 1h"]),
        ("link_flapping", ["fabric", "more than 2 within 12h (thresholds.link_downed)"]),
        ("MLXLINKFLAPPING", ["MlxLinkFlapping", "Remedy"]),
        ("MlxCqeUnknownPeer", ["`mlx-exporter explain MlxCqePeerSuspect`"]),
        ("ncclRemoteError", ["6 ncclRemoteError", "mlx-exporter postmortem"]),
        ("NCCL error: unhandled system error", ["2 ncclSystemError"]),
    ],
)
def test_counters_checks_alerts_and_nccl_results(word, phrases):
    shown = " ".join(explain(word).stdout.split())

    assert [phrase for phrase in phrases if phrase not in shown] == []


def test_a_word_with_two_readings_shows_both_and_the_fault_first(answers):
    event, check = answers("port_down")

    assert (event["event"], check["check"]) == ("port_down", "port_down")
    assert re.match(r"NIC event .*\n\nHealth check ", explain("port_down").stdout, re.DOTALL)


@pytest.mark.parametrize(
    ("word", "counter", "check"),
    [
        ("mlx_port_symbol_error_total", "symbol_error", "link_damaged"),
        ("mlx_port_rcv_bytes", "port_rcv_data", None),
        ("vl15_dropped", "VL15_dropped", None),
        ("local_ack_timeout_err", "local_ack_timeout_err", "packet_loss"),
        ("mlx_hw_link_downed_total", "link_downed", "link_flapping"),
        ("mlx_device_hw_num_cqovf_total", "num_cqovf", None),
        ("link_down_events_phy", "link_down_events_phy", "link_flapping"),
        ("rx_prio3_pause", "rx_pause", None),
        ("rx_prio3_pause_duration", "rx_pause_duration_seconds", "paused"),
        ("tx_global_pause_duration", "tx_pause_duration_seconds", "pause_storm"),
        ("rx_corrected_bits_phy", "rx_fec_corrected_phy", None),
    ],
)
def test_a_counter_by_any_of_its_names(answers, word, counter, check):
    assert [(answer["counter"], answer["check"]) for answer in answers(word)] == [(counter, check)]


def test_every_counter_has_an_answer(answers):
    for file, meaning in HELP.items():
        assert meaning in [answer["meaning"] for answer in answers(file)]
    for entry in STATISTICS:
        assert [a["meaning"] for a in answers(f"mlx_eth_{entry.name}_total")] == [entry.help]


def test_a_counter_names_the_metric_that_is_exported(answers):
    manual = (ROOT / "docs" / "metrics.md").read_text()
    files = dict(
        re.findall(r"^\| `(mlx_\w+)` .* the port's \w*counters/(\w+)", manual, re.MULTILINE)
    )
    known = {metric: file for metric, file in files.items() if file in HELP}

    assert len(known) > 30
    for metric, file in known.items():
        assert file == "link_downed" or metric in [a.get("metric") for a in answers(file)]


def test_every_threshold_leads_to_its_counters_and_check(answers):
    for key, check in CHECK_OF_THRESHOLD.items():
        checks = [check, "paused"] if THRESHOLDS[key].unit == "paused seconds" else [check]
        found = {(a["threshold"]["name"], a["check"]) for a in answers(key)}
        assert found == {(key, name) for name in checks}


def test_every_check_has_an_answer(answers):
    for name, check in CHECKS.items():
        assert check.meaning in [answer["meaning"] for answer in answers(name)]


def test_every_alert_has_its_whole_runbook_entry(answers):
    for name in ALERTS:
        [answer] = answers(name)
        assert answer["alert"] == name
        for part in "meaning", "impact", "diagnose", "remedy":
            assert answer[part].endswith("."), (name, part)
            assert "](" not in answer[part]


def test_the_daemon_imports_none_of_it(start_server):
    exporter = start_server(Exporter, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    exporter.scrape()
    exporter.get("/")

    imported = set(re.findall(r"\| +mlx_exporter\.([\w.]+)$", exporter.log, re.MULTILINE))
    assert "daemon.wiring" in imported
    assert not imported & {"cli.explain", "catalogue.nccl"}
