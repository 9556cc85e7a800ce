"""The page during an incident, as measured in a browser."""

import re

import pytest

from tests.logs.parse.samples import case, lines, nccl
from tests.logs.sources.logs import ERRORS
from tests.support.browser import DESKTOP, PHONE
from tests.support.exporter import append, following
from tests.web.incident import FIRMWARE_STALLED, change, wait_for_probe
from tests.web.layout import LEAST_CONTRAST, MISPLACED, check_fit

HOST = "gpu037.rack12.hall-b.cluster.example.org"


@pytest.fixture
def exporter(tmp_path, sysfs, cards, folder, start_exporter):
    """With something in every section, and names that are too long for a phone."""
    log = folder / f"{'training_run_' * 8}.log"
    config = {
        **following(log, folder),
        "hostname": HOST,
        "web": {"show_paths": True},
        "probes": [{"name": "rail0", "device": "mlx5_0", "interval": "1s"}],
    }
    exporter = start_exporter(config, sysfs=sysfs, env={"PATH": str(tmp_path)})
    change(exporter, cards[1], {"counters/link_downed": 4})
    change(exporter, cards[2], {"state": "1: DOWN"})
    append(log, case("modifyqp-01") + FIRMWARE_STALLED)
    append(log, lines(nccl(12, 129, host=HOST, hca="mlx5_1"), nccl(5, 249), nccl(10)))
    exporter.wait_for_total(ERRORS, 3)
    for name in "mlx_setup_failures_total", "mlx_nic_events_total":
        exporter.wait_for_total(name, 1)
    wait_for_probe(exporter, "mlx_perftest_failures_total")
    return exporter


def check_layout(browser, size):
    check_fit(browser, size)
    columns = set(browser.each("section", "e.getBoundingClientRect().left"))
    assert len(columns) == (1 if size == PHONE else 2)
    assert f"retry_exc_err on mlx5_1, host {HOST}, peer 192.0.2.8" in browser.text("#latest")
    assert "perftest_missing: ib_write_bw is not on PATH" in browser.text("#probes")


def remembered(browser):
    parts = "h1, h2, #links article, #completion article, #latest article, #probes h3"
    return [re.sub(r"\d+[sm] ago", "", text) for text in browser.texts(parts)]


@pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_everything_fits_and_is_still_there_after_a_restart(exporter, browser, size):
    check_layout(browser.open(exporter.url, size), size)
    before = remembered(browser)
    assert browser.text(".open h3") == "remote access error application"

    check_layout(browser.open(exporter.restart().url, size), size)

    assert remembered(browser) == before
    assert browser.text("#verdict") == "critical"


def test_it_can_be_read_in_light_and_in_dark(exporter, browser):
    inks = set()
    for scheme in "light", "dark":
        assert browser.open(exporter.url, scheme=scheme).evaluate(LEAST_CONTRAST) >= 4.5
        inks.update(browser.each("body", "getComputedStyle(e).color"))
    assert len(inks) == 2


def test_a_tap_selects_a_whole_command(exporter, browser):
    browser.open(exporter.url).tap("#findings code")

    browser.wait_until("getSelection().toString()")

    assert browser.evaluate("getSelection().toString()") == "sudo mlxlink -d 0000:11:00.0 -m -c"


def test_it_refreshes_by_itself_and_keeps_the_readers_place(exporter, cards, browser):
    browser.open(exporter.url).evaluate("scrollTo(0, 200)")
    change(exporter, cards[1], {"counters/link_downed": 5})

    is_new = "document.querySelector('h1').innerText.includes('5 times')"
    browser.wait_until(f"{is_new} && scrollY == 200", step_seconds=3)


def test_commands_are_tab_stops_and_the_focus_outlasts_a_refresh(exporter, cards, browser):
    focused = "[document.activeElement.closest('[id]').id, getSelection().toString()]"
    browser.open(exporter.url, DESKTOP)
    for _ in range(len(browser.texts("#top a")) + 1):
        browser.press_tab()
    before = browser.evaluate(focused)
    assert before == ["finding-link_flapping-critical", "sudo mlxlink -d 0000:11:00.0 -m -c"]
    change(exporter, cards[1], {"counters/link_downed": 5})

    browser.wait_until("document.querySelector('h1').innerText.includes('5 times')", step_seconds=3)

    assert browser.evaluate(focused) == before
    browser.press_tab()
    assert browser.evaluate(focused)[1] == "mlx-exporter fleet"
    browser.press_tab()
    assert browser.evaluate(focused)[1].startswith("mlx-exporter repaired --config.file ")


def test_opening_a_cause_pauses_the_page_and_says_so(exporter, browser):
    flushes = "[id^=completion-wr_flush_err]"
    browser.open(exporter.url).tap(f"{flushes} a")

    browser.wait_until("location.pathname == '/paused'")

    assert "Check next" in browser.text(flushes)
    assert browser.each("meta[http-equiv]", "e.content") == []
    in_view = "e.getBoundingClientRect().top > -1 && e.getBoundingClientRect().top < innerHeight"
    assert browser.each(f"{flushes}, #paused", in_view) == [True, True]
    assert browser.evaluate(MISPLACED % PHONE[0]) == []
    browser.tap("#paused a")
    browser.wait_until("location.pathname == '/'")
