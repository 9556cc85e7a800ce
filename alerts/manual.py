"""The parts of the runbooks and of the manual that come from the catalogue and the rules."""

from collections.abc import Iterable, Iterator

from alerts.model import AlertRule
from mlx_exporter.catalogue.advice import BY_PAIR, BY_STATUS
from mlx_exporter.catalogue.checks import CHECK_OF_THRESHOLD, CHECKS, THRESHOLDS, alert_names
from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.setup import BY_ERRNO, BY_FAILURE
from mlx_exporter.catalogue.status import STATUSES, Status, hex_code
from mlx_exporter.catalogue.terms import OWNERS, Advice
from mlx_exporter.runtime.wording import span


def with_parts(page: str, **parts: str) -> str:
    """Replaces what stands between each part's two markers."""
    for name, text in parts.items():
        start = f"<!-- begin {name}: `make generated` writes this -->\n"
        before, rest = page.split(start)
        page = f"{before}{start}\n{text}\n\n{rest[rest.index(f'<!-- end {name} -->') :]}"
    return page


def alerts_table(rules: Iterable[AlertRule]) -> str:
    return _table(
        ("Alert", "Severity", "Owner", "Waits", "When"),
        *(
            (
                _link(rule.name),
                rule.severity,
                rule.owner or "by cause",
                rule.wait,
                " ".join(rule.when.split()),
            )
            for rule in rules
        ),
    )


def checks_table() -> str:
    return _table(
        ("Check", "Finds", "Severity", "Keeps a drained node out", "Alert"),
        *(
            (
                f"`{name}`",
                check.meaning,
                check.levels,
                "yes" if check.keeps_node_out else "no",
                ", ".join(map(_link, alert_names(check))),
            )
            for name, check in CHECKS.items()
        ),
    )


def thresholds_table() -> str:
    return _table(
        ("Key", "Default", "Unit", "Check"),
        *(
            (
                f"`{key}`",
                f"`{{above: {row.above}, within: {span(row.within_seconds)}}}`",
                row.unit,
                f"`{CHECK_OF_THRESHOLD[key]}`",
            )
            for key, row in THRESHOLDS.items()
        ),
    )


def _link(alert: str) -> str:
    return f"[{alert}](../alerts/runbooks.md#{alert.lower()})"


def advice() -> str:
    return "\n\n".join([*_statuses(), *_failures(), *_events()])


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
