"""One line for each wording of each producer, and what it must be read as."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.setup import BY_FAILURE
from mlx_exporter.logs.parse.formats import FALLBACKS, FORMATS, KERNEL_PRODUCERS
from mlx_exporter.logs.parse.scanner import Scanner
from tests.logs.parse.samples import CASE_NAMES, answer, case, decoded, errors, faults
from tests.support.paths import CASES, FIXTURES, ROOT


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
    expected = json.loads((CASES / f"{name}.json").read_text())
    failures, events = faults(case(name), "setup"), {f.code for f in faults(case(name), "event")}
    setup = expected.get("setup", [])

    assert decoded(case(name)) == answer(name)
    assert [shown(f, want) for f, want in zip(failures, setup, strict=True)] == setup
    assert events == set(expected.get("events", events))


@pytest.mark.parametrize(("text", "fields"), table("completions.txt"))
def test_a_completion(text, fields):
    assert [shown(error, fields) for error in errors(text)] == ([fields] if fields else [])
    assert faults(text, "event") == faults(text, "setup") == []


@pytest.mark.parametrize(("text", "fields"), table("setup.txt"))
def test_a_setup_failure(text, fields):
    assert [shown(f, fields) for f in faults(text)] == ([fields] if fields else [])
    assert {fault.kind for fault in faults(text)} <= {"setup"}


@pytest.mark.parametrize("line", (FIXTURES / "formats" / "harmless.txt").read_text().splitlines())
def test_other_text_with_the_same_words_is_nothing(line):
    assert faults(line) == []


def test_nothing_that_the_project_says_of_faults_is_an_unknown_programs():
    pages = [ROOT / "alerts" / "runbooks.md", *ROOT.glob("docs/*.md")]

    found = {
        p.name: [f.line for f in faults(p.read_text()) if f.producer == "other"] for p in pages
    }

    assert {name: lines for name, lines in found.items() if lines} == {}


@pytest.mark.parametrize(("text", "fields"), table("events.txt"))
def test_an_event(text, fields):
    assert [shown(e, fields) for e in faults(text, "event")] == ([fields] if fields else [])
    assert errors(text) == faults(text, "setup") == []


def test_every_format_has_a_sample(monkeypatch):
    used, read = set(), type(FORMATS[0]).read

    def noting(entry, *args):
        if record := read(entry, *args):
            used.add(id(entry))
        return record

    monkeypatch.setattr(type(FORMATS[0]), "read", noting)
    for path in [*FIXTURES.glob("formats/*.txt"), *FIXTURES.glob("cases/*.log")]:
        Scanner().feed(path.read_bytes())

    assert [entry.pattern for entry in (*FORMATS, *FALLBACKS) if id(entry) not in used] == []


def test_the_formats_of_one_producer_agree_on_whether_it_is_the_kernel():
    in_user_space = {row.producer for row in (*FORMATS, *FALLBACKS) if not row.is_kernel}

    assert KERNEL_PRODUCERS & in_user_space == set()
    assert {"mlx5_ib", "mlx5_eth", "nvme", "lustre"} <= KERNEL_PRODUCERS
    assert in_user_space >= {"nccl", "ucx", "mlx4", "other"}


def test_the_events_found_are_those_that_have_a_meaning():
    samples = (FIXTURES / "formats" / "events.txt").read_text()

    assert {event.code for event in faults(samples, "event")} == set(EVENTS)


def test_the_setup_failures_found_are_those_that_have_advice():
    samples = [row.values[0] for row in table("setup.txt")]

    assert {failure.code for text in samples for failure in faults(text)} == set(BY_FAILURE)


def test_every_producer_and_event_is_documented():
    samples = [row.values[0] for row in table("completions.txt") + table("setup.txt")]
    samples += map(case, CASE_NAMES)
    names = {fault.producer for text in samples for fault in faults(text) if fault.producer}
    names |= {*EVENTS, *BY_FAILURE}
    manual = (ROOT / "docs" / "log-formats.md").read_text()

    assert sorted(name for name in names if f"`{name}`" not in manual) == []


def test_threads_can_scan_at_once():
    text = "step done\n" * 20_000 + case("nccl-02")

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(decoded, [text] * 200)) == [answer("nccl-02")] * 200
