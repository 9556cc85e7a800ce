"""What the page and its JSON serve, and keep back."""

import json
import os
import unicodedata

import pytest

from tests.host.trees import add_device
from tests.logs.parse.samples import lines, nccl
from tests.logs.sources.logs import ERRORS, logrotate
from tests.support.exporter import append, following

HOSTILE = "<img src=x onerror=alert(1)>\"'{{7*7}}`<script>"


@pytest.fixture
def log(folder):
    return folder / "private-job.log"


def listed(exporter):
    return json.loads(exporter.get("/api/v1/errors").body)["errors"]


def test_odd_names_are_shown_as_text(tmp_path, log, start_exporter, browser):
    add_device(tmp_path / "sys", HOSTILE, {"fw_ver": f"1\x1b{HOSTILE}", "ports/1/state": "1: DOWN"})
    config = {**following(log.with_name("*.log")), "web": {"show_paths": True}}
    exporter = start_exporter(config, sysfs=tmp_path / "sys")
    name = HOSTILE + "\x1b[2J\x9b\u202e" + os.fsdecode(b"\xff.log")
    append(log.with_name(name), lines(nccl(12, 129, hca=HOSTILE)))
    exporter.wait_for_total(ERRORS, 1)

    browser.open(exporter.url)

    assert browser.each("img, script", "e.parentNode.tagName") == ["BODY"]  # The page's own.
    assert browser.text("#links h3").startswith(f"{HOSTILE}/1 down")
    shown = rf"{log.parent}/{HOSTILE}\x1b[2J\x9b\u202e\udcff.log, byte 0"
    assert shown in browser.text("#latest")
    for path in "/", "/paused":
        page = exporter.get(path)
        assert {c for c in page.text if unicodedata.category(c).startswith("C")} == {"\n"}
        assert page.headers["Content-Security-Policy"].startswith("default-src 'none';")
    added = "document.head.appendChild(document.createElement('script')).append('ran = true')"
    assert browser.evaluate(f"{added}; typeof ran") == "undefined"


def test_neither_log_text_nor_paths_are_served_by_default(log, start_exporter):
    exporter = start_exporter(following(log, log.with_name("private-job.absent")))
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
    assert {exporter.get(path).status for path in ("/paused", "/api/v1/errors")} == {404}
