"""What the page says of the host: its verdict, findings, links and probes."""

import asyncio
import re
import shutil
import time
from calendar import timegm

import pytest

from mlx_exporter.probes.schedule import _host_lock
from tests.host.trees import hanging, write_files
from tests.support.exporter import following
from tests.web.incident import change, health, wait_for_probe

GREEN, AMBER, RED = "rgb(21, 128, 61)", "rgb(180, 83, 9)", "rgb(200, 30, 30)"
FILL = "getComputedStyle(e).backgroundColor"
WHEN = r"[\d :-]+ \(\d+s ago\)"


@pytest.fixture
def exporter(sysfs, cards, log, start_exporter):
    log.touch()
    return start_exporter(following(log), sysfs=sysfs)


@pytest.mark.parametrize(
    ("drops", "verdict", "colour", "words"),
    [
        (0, "ok", GREEN, "No check of the adapters and their ports found a problem."),
        (1, "warning", AMBER, "mlx5_1: The link of port 1 went down"),
        (4, "critical", RED, "mlx5_1: The link of port 1 went down 4 times in 12h."),
    ],
)
def test_the_top_line_is_the_verdict(exporter, cards, browser, drops, verdict, colour, words):
    before = int(time.time())  # The page may share the change's last reading.
    change(exporter, cards[1], {"counters/link_downed": drops})

    browser.open(exporter.url)

    assert browser.text("#verdict") == health(exporter)["verdict"] == verdict
    assert browser.text().startswith(f"{verdict} {words}")
    assert browser.each("#verdict", FILL) == [colour]
    assert browser.texts(".caveat") == []
    as_of = re.search(r"as of (.*) UTC", browser.text("header"))[1]
    assert before <= timegm(time.strptime(as_of, "%Y-%m-%d %H:%M:%S")) <= time.time()


def test_findings_are_worst_first_fold_and_say_whose_problem_they_are(exporter, cards, browser):
    write_files(cards[0] / "device", {"hwmon/hwmon0/temp1_input": 100_000})
    for card in cards[1:]:
        change(exporter, card, {"counters/link_downed": 3})

    flapping, hot = browser.open(exporter.url).texts("#findings article")

    assert browser.text("h1").startswith("critical mlx5_1, mlx5_2: The link")
    assert flapping.startswith("link_flapping critical mlx5_1, mlx5_2: The link")
    assert flapping.endswith("Whose problem: the network path, or the peer at its end.")
    assert hot.endswith("Whose problem: a host's drivers, firmware or PCIe set-up.")


def test_a_link_shows_its_history_and_is_not_green_while_it_is_bad(exporter, cards, browser):
    change(exporter, cards[2], {"counters/link_downed": 3, "counters/symbol_error": 5000})

    bad, *good = browser.open(exporter.url).texts("#links article")

    assert bad.startswith("mlx5_2/1 active link_")
    assert re.search(r"Down at [\d :-]+ \(3 times\)", bad)
    assert re.search(rf"symbol_error grew by 5,000 in 1h, last seen at {WHEN}", bad)
    assert [text.endswith(":00.0") for text in good] == [True, True]
    assert browser.each("#links h3 .badge:first-child", f"{FILL} == '{GREEN}'") == [0, 1, 1]
    right = "{0}.getBoundingClientRect().right"
    from_now = f"Math.round({right.format('e.parentNode')} - {right.format('e')})"
    assert browser.each(".timeline i", f"[e.offsetWidth > 0, {from_now}]") == [[True, 0]]


def test_three_counters_of_a_link_are_one_entry(sysfs, cards, start_exporter, browser):
    counters = "symbol_error", "local_link_integrity_errors", "excessive_buffer_overrun_errors"
    write_files(cards[2], {f"ports/1/counters/{name}": 0 for name in counters})
    exporter = start_exporter(sysfs=sysfs)
    change(
        exporter,
        cards[2],
        dict(zip((f"counters/{c}" for c in counters), (5000, 3, 2), strict=True)),
    )

    (entry,) = browser.open(exporter.url).texts("#findings article")

    assert [entry.count(text) for text in (*counters, "mlxlink")] == [1, 1, 1, 1]
    assert browser.text("h1").endswith(" … and 2 more critical findings.")
    assert browser.texts("#links h3")[0] == "mlx5_2/1 active link_damaged"


def test_a_finding_marks_only_its_own_port(sysfs, cards, start_exporter, browser):
    shutil.copytree(cards[0] / "ports/1", cards[0] / "ports/2")
    exporter = start_exporter(sysfs=sysfs)
    change(exporter, cards[0], {"counters/symbol_error": 5000})

    rows = browser.open(exporter.url).texts("#links h3")

    assert rows[:2] == ["mlx5_0/1 active link_damaged", "mlx5_0/2 active"]


def test_down_is_never_grey(sysfs, cards, start_exporter, browser):
    write_files(cards[0], {"ports/1/state": "1: DOWN"})
    exporter = start_exporter(sysfs=sysfs)
    change(exporter, cards[1], {"state": "1: DOWN"})

    browser.open(exporter.url)

    assert browser.texts("#links h3") == ["mlx5_1/1 down", "mlx5_0/1 down", "mlx5_2/1 active"]
    assert re.search(rf"Not active since {WHEN}", browser.texts("#links article")[0])
    lost, empty, _ = browser.each("#links .badge", f"[{FILL}, getComputedStyle(e).color]")
    assert (lost[0], empty[1]) == (AMBER, "rgb(146, 64, 14)")


def test_devices_that_hang_or_have_gone_keep_a_row(exporter, sysfs, cards, browser):
    exporter.get("/")
    shutil.rmtree(cards[2])
    (sysfs / "bus/pci/devices/0000:12:00.0").unlink()

    with hanging(cards[1] / "ports/1/state"):
        rows = browser.open(exporter.url).texts("#links article")

    assert re.fullmatch(rf"mlx5_1 unresponsive 0000:11:00.0 Since {WHEN}\.", rows[0])
    assert re.fullmatch(rf"mlx5_2 gone 0000:12:00.0 Since {WHEN}\.", rows[1])


def test_a_probe_that_is_always_skipped_says_why(sysfs, cards, start_exporter, browser):
    entry = {"name": "rail0", "device": "mlx5_0", "interval": "1s", "timeout": "1s"}

    async def while_another_has_the_turn():
        async with _host_lock(sysfs, 0):
            exporter = start_exporter({"probes": [entry]}, sysfs=sysfs)
            wait_for_probe(exporter, "mlx_perftest_skips_total")
            return [
                browser.open(exporter.url).text("#probes article"),
                browser.open(exporter.restart().url).text("#probes article"),
            ]

    for probe in asyncio.run(while_another_has_the_turn()):
        assert probe.startswith("rail0 skipped")
        assert re.search(rf"Skipped at {WHEN}, as another probe was running", probe)
