"""What `explain` says of checks, settings, counters, alerts and NCCL's results."""

from collections.abc import Iterator
from typing import NamedTuple

from mlx_exporter.catalogue import nccl
from mlx_exporter.catalogue.checks import CHECKS, THRESHOLDS, alert_names
from mlx_exporter.catalogue.settings import COMPARED, JUDGED, SETTINGS
from mlx_exporter.cli import terminal
from mlx_exporter.cli.explain import runbooks
from mlx_exporter.cli.explain.counters import COUNTERS, Counter
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.runtime.wording import span

_OF_FINDINGS = {name for check in CHECKS.values() for name in alert_names(check)}
_DEFAULTS = "Where `thresholds` has a key for a limit or time, this gives its default."


class Entry(NamedTuple):
    as_json: dict[str, object]
    rows: list[terminal.Row]


def names() -> list[str]:
    counters = (name for counter in COUNTERS for name in counter.names)
    settings = (word for name, row in SETTINGS.items() for word in (name, *row.aliases))
    return [
        *CHECKS,
        *settings,
        *counters,
        *runbooks.entries(),
        *(result.name for result in nccl.RESULTS),
    ]


def look_up(query: str) -> Iterator[Entry]:
    word = query.lower()
    if word in CHECKS:
        yield _check(word)
    spelt = word.replace("-", "_").replace(" ", "_")
    yield from (_setting(name) for name, row in SETTINGS.items() if spelt in (name, *row.aliases))
    yield from (_counter(counter, word) for counter in COUNTERS if counter.is_called(word))
    for alert, parts in runbooks.entries().items():
        if alert.lower() == word:
            yield _alert(alert, parts)
    yield from map(_result, nccl.results(query))


def _check(name: str) -> Entry:
    check = CHECKS[name]
    keys = [threshold.key for threshold in check.thresholds]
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
            ("Severity", terminal.prose(check.levels)),
            ("Alerts", ", ".join(alert_names(check)) or None),
            ("Default thresholds", terminal.items([_threshold(key) for key in keys])),
        ],
    )


def _setting(name: str) -> Entry:
    row, is_compared = SETTINGS[name], name in COMPARED
    check = name if name in JUDGED else "expected_setting" if is_compared else None
    facts = {"meaning": row.meaning, "wrong": row.wrong, "symptom": row.symptom, "cure": row.cure}
    return Entry(
        {"taken_as": "a setting", "setting": name, **facts, "check": check},
        [
            ("Setting", row.aliases[0] if name in JUDGED else name),
            ("What it is", terminal.prose(row.meaning)),
            ("When it is wrong", terminal.prose(row.wrong)),
            ("Symptom", terminal.prose(row.symptom)),
            ("Cure", terminal.prose(row.cure)),
            ("Judged by", f"{check}, if `expect` pins {name}" if is_compared else check),
            ("Metric", f'mlx_setting_info{{setting="{name}"}}' if is_compared else None),
        ],
    )


def _counter(counter: Counter, word: str) -> Entry:
    key = word if word in counter.thresholds else next(iter(counter.thresholds), None)
    ceiling = CEILINGS.get(counter.name)
    check = counter.check(key) if key else None
    return Entry(
        {
            "taken_as": "a counter",
            "counter": counter.name,
            "metric": counter.metric,
            "meaning": counter.meaning,
            "ceiling": ceiling,
            "check": check,
            "threshold": _threshold_as_json(key) if key else None,
        },
        [
            ("Counter", counter.name),
            ("What it counts", counter.meaning),
            ("Read from", terminal.prose(counter.source)),
            ("Metric", counter.metric),
            ("Stops at", f"{ceiling:,}" if ceiling else None),
            ("Judged by", check and f"{check}: {CHECKS[check].meaning}"),
            ("Default threshold", _threshold(key) if key else "none: no check judges its growth"),
        ],
    )


def _alert(name: str, parts: dict[str, str]) -> Entry:
    return Entry(
        {"taken_as": "an alert", "alert": name, **{p.lower(): text for p, text in parts.items()}},
        [
            ("Alert", name),
            *((part, terminal.prose(text)) for part, text in parts.items()),
            ("Note", terminal.prose(_DEFAULTS) if name in _OF_FINDINGS else None),
        ],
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
    row = THRESHOLDS[key]
    growth = f"growth of more than {row.above:,}" if row.above else "any growth"
    unit = "" if row.unit == "events" else f" {row.unit}"
    return f"{growth}{unit} within {span(row.within_seconds)} (thresholds.{key})"


def _threshold_as_json(key: str) -> dict[str, object]:
    row = THRESHOLDS[key]
    return {"name": key, "above": row.above, "within_seconds": float(row.within_seconds)}
