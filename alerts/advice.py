"""The end of the runbooks, from the tables that the decoder itself uses."""

from collections.abc import Iterator
from pathlib import Path

from mlx_exporter.catalogue.advice import BY_PAIR, BY_STATUS
from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.setup import BY_ERRNO, BY_FAILURE
from mlx_exporter.catalogue.status import STATUSES, Status, hex_code
from mlx_exporter.catalogue.terms import OWNERS, Advice

RUNBOOKS = Path(__file__).with_name("runbooks.md")
MARKER = "<!-- `python -m alerts` writes the rest from the catalogue. Do not edit it here. -->"


def with_current_advice(runbooks: str) -> str:
    written = runbooks[: runbooks.index(MARKER)]
    return written + "\n\n".join([MARKER, *_statuses(), *_failures(), *_events()]) + "\n"


def _statuses() -> Iterator[str]:
    yield "## Completion statuses"
    yield _table(("Owner", "Who that is"), *((f"`{name}`", who) for name, who in OWNERS.items()))
    for status in STATUSES:
        yield from _status(status)


def _status(status: Status) -> Iterator[str]:
    advice = BY_STATUS[status.name]
    syndrome = "" if status.syndrome is None else f", syndrome {hex_code(status.syndrome)}"
    yield f"### {status.name}"
    yield f"Status {status.code}{syndrome}: {status.text}. {advice.meaning}"
    yield from _in_full(advice)
    rows = [
        (
            f"{hex_code(vendor)}",
            "As above." if pair.meaning == advice.meaning else pair.meaning,
            f"`{pair.owner}`",
            "As above." if pair.checks == advice.checks else " ".join(pair.checks),
            _confidence(pair),
        )
        for (name, vendor), pair in sorted(BY_PAIR.items())
        if name == status.name
    ]
    if rows:
        yield _table(("Vendor syndrome", "Meaning", "Owner", "Check", "Confidence"), *rows)


def _failures() -> Iterator[str]:
    yield "## Set-up failures"
    for failure, advice in BY_FAILURE.items():
        yield f"### {failure}"
        yield advice.meaning
        yield from _in_full(advice)
        errnos: dict[Advice, list[str]] = {}
        for (name, errno), pair in BY_ERRNO.items():
            if name == failure:
                errnos.setdefault(pair, []).append(errno)
        for pair, names in errnos.items():
            yield f"#### {failure} with {' or '.join(names)}"
            yield pair.meaning
            yield from _in_full(pair)


def _in_full(advice: Advice) -> Iterator[str]:
    yield f"Owner: `{advice.owner}`. Confidence: {_confidence(advice)}."
    for title, items in ("Usual causes:", advice.causes), ("Check, in this order:", advice.checks):
        if items:
            yield title
            yield "\n".join(f"- {item}" for item in items)


def _confidence(advice: Advice) -> str:
    return f"{advice.confidence} ({advice.evidence})"


def _events() -> Iterator[str]:
    yield "## NIC events"
    yield _table(
        ("Event", "Meaning", "Owner", "Check"),
        *((f"`{name}`", e.meaning, f"`{e.owner}`", e.advice) for name, e in EVENTS.items()),
    )


def _table(head: tuple[str, ...], *rows: tuple[str, ...]) -> str:
    # A pipe ends a cell even inside backticks.
    lines = (head, ("---",) * len(head), *rows)
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )
