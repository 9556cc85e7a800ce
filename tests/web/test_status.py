import json
import os
from html.parser import HTMLParser

import pytest

from tests.host.trees import add_card, add_device
from tests.parse.samples import case, lines, nccl
from tests.sources.logs import ERRORS, logrotate
from tests.support.browser import chromium
from tests.support.exporter import append, following
from tests.support.waiting import wait_for

HOSTILE = "<img src=x onerror=alert(1)>\"'{{7*7}}`<script>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self._texts = set(), set(), []
        self.feed(html)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links |= {value for name, value in attributes if name in ("src", "href")}

    def handle_data(self, data):
        self._texts.append(data)


@pytest.fixture
def log(folder):
    return folder / "private-job.log"


def listed(exporter):
    return json.loads(exporter.get("/api/v1/errors").body)["errors"]


def test_a_browser_shows_everything_and_hostile_names_as_text(tmp_path, log, start_exporter):
    add_card(tmp_path / "sys", 0, {"ports/1/counters/link_downed": 255})
    add_device(tmp_path / "sys", HOSTILE, {"fw_ver": HOSTILE})
    config = {
        **following(log.with_name("*.log")),
        "web": {"show_paths": True},
        "probes": [{"name": "rail0", "device": "mlx5_0", "interval": "1s"}],
    }
    exporter = start_exporter(config, sysfs=tmp_path / "sys", env={"PATH": str(tmp_path)})
    hostile_log = log.with_name(HOSTILE + os.fsdecode(b"\xff.log"))
    append(
        hostile_log, case("rdmacore-01") + case("negative-02") + lines(nccl(12, 129, hca=HOSTILE))
    )
    exporter.wait_for_total(ERRORS, 2)
    wait_for(lambda: exporter.scrape().total("mlx_perftest_failures_total"))

    page = Page(chromium(tmp_path / "profile", "--dump-dom", exporter.url))

    assert not page.tags & {"img", "script"}
    assert page.links == {"metrics", "api/v1/faults"}
    for words in (
        "stuck at their ceiling",
        "mlx5_0/1 active 400 Gb/s",
        f"{HOSTILE}/1 active",
        "application 1 × remote access error",  # noqa: RUF001
        "did it restart or free memory?",
        f"jobs: {log.parent}/{HOSTILE}\\udcff.log, byte 0",
        "firmware_stalled",
        "perftest_missing: ib_write_bw is not on PATH",
        "jobs reading",
    ):
        assert words in page.text


def test_neither_log_text_nor_paths_are_served_by_default(log, start_exporter):
    exporter = start_exporter(following(log))
    append(log, lines(f"password=hunter2 {nccl()} token=hunter2"))
    exporter.wait_for_total(ERRORS, 1)

    (error,) = listed(exporter)

    assert (error["status"], error["peer"], error["source"]) == (
        "rem_access_err",
        "192.0.2.8",
        "jobs",
    )
    served = "".join(exporter.get(path).text for path in ("/", "/api/v1/errors", "/metrics"))
    assert ("hunter2" in served, "private-job" in served) == (False, False)


def test_errors_are_newest_first_with_their_offset_and_flushes_bury_none(log, start_exporter):
    exporter = start_exporter(following(log))
    append(log, lines(nccl(4)))
    exporter.wait_for_total(ERRORS, 1)
    logrotate(log, "create")
    append(log, lines("123456789", nccl(12), [nccl(5)] * 500))
    exporter.wait_for_total(ERRORS, 502)

    found = [(error["status"], error["offset"]) for error in listed(exporter)]

    assert found[10:] == [("retry_exc_err", 10), ("loc_prot_err", 0)]


def test_the_pages_can_be_switched_off(start_exporter):
    exporter = start_exporter({"web": {"status_page": False}})

    assert exporter.get("/").text == "mlx-exporter. The metrics are at /metrics.\n"
    assert exporter.get("/api/v1/errors").status == 404
