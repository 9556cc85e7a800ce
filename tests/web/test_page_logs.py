"""What the page says of the logs: their errors, and whether they are being read."""

import json
import re
import time

import pytest

from tests.host.trees import write_files
from tests.logs.parse.samples import case, lines, nccl
from tests.logs.sources.logs import ERRORS
from tests.support.exporter import append, following
from tests.support.waiting import wait_for
from tests.web.incident import FIRMWARE_STALLED, change, health

EVENTS = "mlx_nic_events_total"
TIMED_OUT = ["req_cqe_error", "req_transport_retries_exceeded"]


@pytest.fixture
def exporter(sysfs, cards, log, start_exporter):
    log.touch()
    return start_exporter(following(log), sysfs=sysfs)


def dated(seconds_ago, line):
    return f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(time.time() - seconds_ago))} {line}"


def number(text):
    return int(re.search(r"\d[\d,]*", text)[0].replace(",", ""))


def test_a_stalled_firmware_in_a_jobs_log_does_not_look_healthy(exporter, log, browser):
    assert browser.open(exporter.url).each("header", "e.className") == ["ok"]
    append(log, FIRMWARE_STALLED)
    exporter.wait_for_total(EVENTS, 1)

    browser.open(exporter.url)

    assert browser.text("#verdict") == health(exporter)["verdict"] == "ok"
    assert browser.text("h1") == "ok No check of the adapters and their ports found a problem."
    assert browser.each("header", "e.className") == ["info"]
    assert browser.text("header + .caveat").startswith(
        "Logs show errors or events in the last 1h: firmware_stalled on mlx5_1"
    )


def test_the_events_of_a_firmware_crash_are_one_entry(exporter, log, browser):
    crash = [
        "print_health_info:431:(pid 0): synd 0x1: firmware internal error",
        "poll_health:795:(pid 0): Fatal error 1 detected",
        "wait_func:1:(pid 1): DESTROY_QP(0x501) timeout. Will cause a leak of a command resource",
        "mlx5_health_try_recover:340:(pid 9): health recovery flow aborted, "
        "PCI reads still not working",
    ]
    append(log, FIRMWARE_STALLED + lines([f"mlx5_core 0000:11:00.0: {line}" for line in crash]))
    exporter.wait_for_total(EVENTS, 5)

    (entry,) = browser.open(exporter.url).texts("#findings article")

    assert (entry.count("mlx5_1:"), entry.count("dmesg")) == (5, 1)


def test_only_recent_errors_are_shown_at_the_top(sysfs, cards, log, start_exporter, browser):
    append(log, lines(dated(7200, nccl(10)), dated(600, nccl(12, 129, hca="mlx5_2"))))
    exporter = start_exporter(following(log, start_at="beginning"), sysfs=sysfs)
    exporter.wait_for_total(ERRORS, 2)

    (caveat,) = browser.open(exporter.url).texts(".caveat")

    assert re.search(r"1h: transport retry counter exceeded on mlx5_2, 1\dm ago\. What", caveat)


def test_a_cause_has_its_devices_count_and_time_and_the_newest_is_open(
    sysfs, cards, log, start_exporter, browser
):
    errors = [
        *(dated(7200, nccl(10, port=port, hca="mlx5_0")) for port in range(5)),
        *(dated(7200, nccl(12, 129, port=port, hca="mlx5_1")) for port in range(2)),
        dated(600, nccl(12, 129, hca="mlx5_2")),
        *(dated(599, nccl(5, 249, port=port, hca="mlx5_2")) for port in range(24)),
    ]
    append(log, lines(errors))
    exporter = start_exporter(following(log, start_at="beginning"), sysfs=sysfs)
    exporter.wait_for_total(ERRORS, 32)

    newest, flushes, oldest = browser.open(exporter.url).texts("#completion article")

    assert re.search(r"3 times on mlx5_1 \(2\), mlx5_2 \(1\), last at .*? \(1\dm ago\)", newest)
    assert re.search(r"5 times on mlx5_0, last at .*? \(2h ago\)", oldest)
    assert flushes.startswith("work request flushed error consequence 24 times on mlx5_2")
    assert ["Check next" in text for text in (newest, flushes, oldest)] == [True, False, False]


def test_totals_are_those_of_the_metrics_and_what_is_cut_is_announced(exporter, log, browser):
    append(log, lines([nccl(10, n % 50 + 1, port=n, hca=f"mlx5_{n // 25}") for n in range(400)]))
    append(log, case("modifyqp-01") + FIRMWARE_STALLED * 2)
    exporter.wait_for_total(ERRORS, 400)
    exporter.wait_for_total("mlx_setup_failures_total", 1)
    scrape = exporter.wait_for_total(EVENTS, 2)

    browser.open(exporter.url)

    metrics = {"completion": ERRORS, "setup": "mlx_setup_failures_total", "event": EVENTS}
    for kind, metric in metrics.items():
        parts = browser.texts(f"#{kind} .count, #{kind} .cut")
        assert sum(map(number, parts)) == number(browser.text(f"#{kind} h2"))
        assert number(browser.text(f"#{kind} h2")) == scrape.total(metric)
    assert "240 more, of 30 other causes" in browser.text("#completion .cut")
    assert "(1) and 2 more (2), last at" in browser.texts("#completion article")[0]
    assert "latest 15 of the 103" in browser.text("#latest .cut")
    assert "and 49 more causes" in browser.text(".caveat")


@pytest.mark.parametrize(
    ("line", "clue"),
    [
        (FIRMWARE_STALLED.replace("0000:11", "0000:af"), "0000:af:00.0"),
        ("mlx4_en: ens9f0: Link Down\n", "ens9f0"),
    ],
    ids=["address", "netdev"],
)
def test_a_device_without_a_name_is_shown_by_what_the_log_has(exporter, log, browser, line, clue):
    append(log, line)
    exporter.wait_for_total(EVENTS, 1, device="unknown")

    browser.open(exporter.url)

    assert f"1 time on an unnamed device, logged as {clue}," in browser.text("#event")
    assert f" on {clue}" in browser.text("#latest")


@pytest.mark.parametrize(
    ("status", "counted", "scope", "place"),
    [
        (10, {1: ["req_cqe_error"]}, "local", "mlx5_1 (probably)"),
        (10, {1: ["resp_cqe_error"], 2: TIMED_OUT}, "local", "mlx5_1 (probably)"),
        (12, {1: ["resp_cqe_error"], 2: TIMED_OUT}, "local", "mlx5_2 (probably)"),
        (10, {1: ["req_cqe_error"], 2: ["req_cqe_error"]}, "local", "an unnamed device"),
        (5, {1: ["req_cqe_error"]}, "local", "an unnamed device"),
        (10, {1: ["req_cqe_error"]}, "central", "an unnamed device"),
    ],
    ids=["one", "another kind", "timeout", "two", "flush", "another host"],
)
def test_the_only_adapter_that_counted_an_error_is_its_probable_device(
    sysfs, cards, log, start_exporter, browser, status, counted, scope, place
):
    counters = *TIMED_OUT, "resp_cqe_error", "req_cqe_flush_error", "resp_cqe_flush_error"
    for card in cards:
        write_files(card / "ports/1/hw_counters", dict.fromkeys(counters, 0))
    exporter = start_exporter(following(log, scope=scope), sysfs=sysfs)
    health(exporter)
    for number, names in counted.items():
        write_files(cards[number] / "ports/1/hw_counters", dict.fromkeys(names, 1))
    append(log, lines(nccl(status)))
    wait_for(lambda: json.loads(exporter.get("/api/v1/faults").body)["faults"], "the fault")

    browser.open(exporter.url)

    for part in ".caveat", "#completion", "#latest":
        assert f" on {place}" in browser.text(part)
    assert exporter.scrape().total(ERRORS, device="unknown") == 1


def test_an_error_from_before_a_counter_grew_has_no_probable_device(
    sysfs, cards, log, start_exporter, browser
):
    write_files(cards[1] / "ports/1/hw_counters", {"req_cqe_error": 0, "req_cqe_flush_error": 0})
    append(log, lines(dated(60, nccl(10))))
    exporter = start_exporter(following(log, start_at="beginning"), sysfs=sysfs)
    exporter.wait_for_total(ERRORS, 1)
    change(exporter, cards[1], {"hw_counters/req_cqe_error": 1})

    assert "1 time on an unnamed device," in browser.open(exporter.url).text("#completion")


def test_a_central_source_names_the_other_host(log, start_exporter, browser):
    exporter = start_exporter(following(log, scope="central"))
    append(log, lines(nccl(host="gpu037", hca="mlx5_3")))
    exporter.wait_for_total(ERRORS, 1)

    assert "on mlx5_3 of host gpu037," in browser.open(exporter.url).text("#completion")


@pytest.mark.parametrize(
    ("paths", "state", "reason"),
    [
        (["absent.log"], "blind", "Its path does not exist."),
        (["."], "blind", "Its path is a folder; name its files"),
        (["*.out"], "waiting for a file", "Its path matches no file yet."),
        (["app.log", "absent.log"], "partly blind", "Path 2 of 2 does not exist."),
        ([".", "app.log", "b"], "partly blind", "*.log. Path 3 of 3 does not exist."),
    ],
)
def test_a_blind_source_says_why_and_nothing_claims_that_logs_are_clean(
    log, start_exporter, browser, paths, state, reason
):
    log.touch()
    exporter = start_exporter(following(*(log.parent / path for path in paths)))

    browser.open(exporter.url)

    assert f"Errors may go unseen: log source jobs is {state}." in browser.text("header + .caveat")
    assert browser.texts("#sources h3") == [f"jobs {state}"]
    assert reason in browser.text("#sources")
    assert "None has been logged" not in browser.text()


def test_the_path_at_fault_is_named_where_paths_may_be_shown(log, start_exporter, browser):
    log.touch()
    absent = log.with_name("absent.log")
    exporter = start_exporter({**following(log, absent), "web": {"show_paths": True}})

    assert f"Path 2 of 2, {absent}, does not exist." in browser.open(exporter.url).text("#sources")


def test_no_source_or_no_kernel_log_is_blind_too(tmp_path, start_exporter, browser):
    exporter = start_exporter()
    assert "no log source is configured" in browser.open(exporter.url).text(".caveat")
    exporter.config["logs"] = [{"name": "kernel", "type": "kmsg", "path": str(tmp_path / "absent")}]

    browser.open(exporter.restart().url)

    assert "kernel blind The kernel log's device does not exist" in browser.text("#sources")


def test_logs_that_are_read_and_clean_are_said_to_be(exporter, browser):
    assert "None has been logged" in browser.open(exporter.url).text("#logged")
