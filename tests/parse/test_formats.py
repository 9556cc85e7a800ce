"""One line for each wording of each producer, and what it must be read as."""

import pytest

from mlx_exporter.cqe.events import EVENTS
from mlx_exporter.parse.formats import FORMATS
from mlx_exporter.parse.prefilter import ANCHORS
from mlx_exporter.parse.scanner import Scanner
from tests.parse.samples import CASE_NAMES, answer, case, decoded, errors, faults
from tests.support.paths import FIXTURES, ROOT


def table(name):
    """Blocks of log lines, each followed by `=> field=value ...` or `=> nothing`."""
    text, rows = "", []
    for line in (FIXTURES / "formats" / name).read_text().splitlines():
        if line.startswith("=> "):
            fields = dict(pair.split("=") for pair in line.split() if "=" in pair[2:])
            rows.append(pytest.param(text, fields, id=text[:50].strip()))
            text = ""
        elif line and not line.startswith("## "):
            text += line + "\n"
    return rows


def shown(record, names):
    values = {name: getattr(record, name) for name in names}
    return {
        name: f"{value:#x}" if isinstance(value, int) else str(value)
        for name, value in values.items()
    }


@pytest.mark.parametrize("name", CASE_NAMES)
def test_a_report_gives_its_answer(name):
    assert decoded(case(name)) == answer(name)


@pytest.mark.parametrize(("text", "fields"), table("completions.txt"))
def test_a_completion(text, fields):
    assert [shown(error, fields) for error in errors(text)] == ([fields] if fields else [])
    assert faults(text, "event") == []


@pytest.mark.parametrize(("text", "fields"), table("events.txt"))
def test_an_event(text, fields):
    assert [shown(e, fields) for e in faults(text, "event")] == ([fields] if fields else [])
    assert errors(text) == []


def test_every_format_has_a_sample(monkeypatch):
    used, read = set(), type(FORMATS[0]).read

    def noting(entry, *args):
        if record := read(entry, *args):
            used.add(entry.pattern)
        return record

    monkeypatch.setattr(type(FORMATS[0]), "read", noting)
    for path in [*FIXTURES.glob("formats/*.txt"), *FIXTURES.glob("cases/*.log")]:
        Scanner().feed(path.read_bytes())

    assert [entry.pattern for entry in FORMATS if entry.pattern not in used] == []


def test_the_events_found_are_those_that_have_a_meaning():
    samples = (FIXTURES / "formats" / "events.txt").read_text()

    assert {event.code for event in faults(samples, "event")} == set(EVENTS)


def test_every_producer_and_event_is_documented():
    samples = (FIXTURES / "formats" / "completions.txt").read_text()
    names = {report.producer for report in faults(samples, "completion")} | set(EVENTS)
    manual = (ROOT / "docs" / "log-formats.md").read_text()

    assert sorted(name for name in names if f"`{name}`" not in manual) == []


def test_the_prefilter_stays_on_its_fast_path():
    assert len(ANCHORS) <= 64
    assert min(map(len, ANCHORS)) >= 4
