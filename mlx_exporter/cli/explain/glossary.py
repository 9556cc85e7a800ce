"""What `explain` says of checks, counters, alerts and NCCL's results."""

from collections.abc import Iterator
from typing import NamedTuple

from mlx_exporter.catalogue import nccl
from mlx_exporter.catalogue.checks import CHECKS
from mlx_exporter.cli import terminal
from mlx_exporter.cli.explain import runbooks
from mlx_exporter.cli.explain.counters import COUNTERS, Counter
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.health.watched import CHECK_OF, limit_of
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.runtime.wording import span


class Entry(NamedTuple):
    as_json: dict[str, object]
    rows: list[terminal.Row]


def names() -> list[str]:
    counters = (name for counter in COUNTERS for name in counter.names)
    return [*CHECKS, *counters, *runbooks.entries(), *(result.name for result in nccl.RESULTS)]


def look_up(query: str) -> Iterator[Entry]:
    word = query.lower()
    if word in CHECKS:
        yield _check(word)
    yield from (_counter(counter) for counter in COUNTERS if counter.is_called(word))
    for alert, parts in runbooks.entries().items():
        if alert.lower() == word:
            yield _alert(alert, parts)
    yield from map(_result, nccl.results(query))


def _check(name: str) -> Entry:
    check = CHECKS[name]
    keys = [key for key, judge in CHECK_OF.items() if judge == name]
    return Entry(
        {
            "taken_as": "a check",
            "check": name,
            "meaning": check.meaning,
            "owner": check.owner,
            "thresholds": [_threshold_as_json(key) for key in keys],
        },
        [
            ("Health check", name),
            ("What it finds", terminal.prose(check.meaning)),
            terminal.whose(check.owner),
            ("Default thresholds", terminal.items([_threshold(key) for key in keys])),
        ],
    )


def _counter(counter: Counter) -> Entry:
    key, ceiling = counter.threshold, CEILINGS.get(counter.name)
    return Entry(
        {
            "taken_as": "a counter",
            "counter": counter.name,
            "metric": counter.metric,
            "meaning": counter.meaning,
            "ceiling": ceiling,
            "check": CHECK_OF[key] if key else None,
            "threshold": _threshold_as_json(key) if key else None,
        },
        [
            ("Counter", counter.name),
            ("What it counts", counter.meaning),
            ("Read from", terminal.prose(counter.source)),
            ("Metric", counter.metric),
            ("Stops at", f"{ceiling:,}" if ceiling else None),
            ("Judged by", f"{CHECK_OF[key]}: {CHECKS[CHECK_OF[key]].meaning}" if key else None),
            ("Default threshold", _threshold(key) if key else "none: no check judges its growth"),
        ],
    )


def _alert(name: str, parts: dict[str, str]) -> Entry:
    return Entry(
        {"taken_as": "an alert", "alert": name, **{p.lower(): text for p, text in parts.items()}},
        [("Alert", name), *((part, terminal.prose(text)) for part, text in parts.items())],
    )


def _result(result: nccl.Result) -> Entry:
    return Entry(
        {
            "taken_as": "an NCCL result",
            "nccl_result": result.name,
            "code": result.code,
            "meaning": result.meaning,
            "owner": result.owner,
            "checks": result.checks,
        },
        [
            ("NCCL result", f"{result.code} {result.name}"),
            ("What happened", result.meaning),
            terminal.whose(result.owner) if result.checks else ("Whose problem", None),
            ("Check next", terminal.items(result.checks, numbered=True)),
        ],
    )


def _threshold(key: str) -> str:
    limit = limit_of(key, Thresholds())
    growth = f"growth of more than {limit.above:,}" if limit.above else "any growth"
    return f"{growth} within {span(limit.within)} (thresholds.{key})"


def _threshold_as_json(key: str) -> dict[str, object]:
    limit = limit_of(key, Thresholds())
    return {"name": key, "above": limit.above, "within_seconds": limit.within}
