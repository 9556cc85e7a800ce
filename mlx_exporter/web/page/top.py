"""The page's first lines: the worst finding, and banners on what the verdict does not cover."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mlx_exporter.health.folding import Folded
from mlx_exporter.health.observation import Observation, where_of
from mlx_exporter.runtime.wording import plural, span
from mlx_exporter.web.page import words
from mlx_exporter.web.page.logs import Cause, SourceRow

_MOST_AT_TOP = 3
_REPAIR_SECONDS = 86400


class Banner(NamedTuple):
    title: str
    text: str
    # Where the details are.
    anchor: str | None = None
    command: str | None = None


def headline(findings: list[Folded]) -> str:
    """Never an `info` finding, since a job's output can cause one."""
    problems = [group for group in findings if group.first.severity != "info"]
    if not problems:
        return "No check of the adapters and their ports found a problem."
    worst = problems[0].first.severity
    message, places = next(iter(problems[0].messages.items()))
    text = f"{words.first_few(places, _MOST_AT_TOP)}: {message}" if places else message
    _, *others = (own for group in problems for own in group.findings.values())
    counts = Counter(finding.severity for own in others for finding in own)
    nouns = {"critical": "critical finding", "warning": "warning"}
    rest = [plural(n, f"{'more ' * (level == worst)}{nouns[level]}") for level, n in counts.items()]
    return f"{text.removesuffix('.')} … and {' and '.join(rest)}." if rest else text


def maintenance_banner(seen: Observation) -> Iterator[Banner]:
    places: dict[tuple[float, str | None], list[str]] = defaultdict(list)
    for where, window in sorted(seen.windows(), key=lambda own: own[1].end):
        name = where.place or "this host"
        places[window.end, window.switch].append(f"{name}/{window.link}" if window.link else name)
    phrases = [
        f"{words.first_few(names, _MOST_AT_TOP)}{f' (to {switch})' if switch else ''} until "
        f"{words.time_of_day(end, seen.now)}, for {span(end - seen.now)} more"
        for (end, switch), names in places.items()
    ]
    if phrases:
        yield Banner(
            "In maintenance:",
            f"{_first_phrases(phrases, 'more window')}. What happens there pages nobody and drains "
            "nothing. What is still broken at the end is a fault. To end it early:",
            command=seen.invocation.command("maintenance", "--end"),
        )


def boot_banner(seen: Observation) -> Iterator[Banner]:
    if seen.is_booting and seen.booted_at is not None:
        end = seen.booted_at + seen.config.thresholds.boot_grace
        yield Banner(
            f"The host booted {span(seen.now - seen.booted_at)} ago:",
            f"drops and errors are ignored for {span(end - seen.now)} more, and a port or adapter "
            "that is not yet up is only a warning.",
        )


def repair_banner(seen: Observation) -> Iterator[Banner]:
    """The last `repaired`, for a day. It shows even one that had no fault to close."""
    repairs = {key: past.last_repair for key, past in seen.remembered.items() if past.last_repair}
    last = max(repairs.values(), key=lambda repair: repair.time, default=None)
    if last and seen.now - last.time < _REPAIR_SECONDS:
        places = (where_of(key, seen.remembered[key]) for key in repairs if repairs[key] == last)
        names = words.first_few([own.place or "" for own in places], _MOST_AT_TOP)
        note = f', noted as "{last.note}"' if last.note else ""
        text = f"{names} at {words.when(last.time, seen.now)}{note}."
        yield Banner("Last repair:", text, "links")


def recent_faults_banner(causes: list[Cause], within: float, now: float) -> Iterator[Banner]:
    """`within` is how long an event stays a finding, so each such finding is covered here."""
    if recent := [cause for cause in causes if cause.last > now - within]:
        phrases = [
            f"{cause.title} on {cause.last_place_name}, {span(now - cause.last)} ago"
            for cause in recent
        ]
        yield Banner(
            f"Logs show errors or events in the last {span(within)}:",
            f"{_first_phrases(phrases, 'more cause')}. What a job can print is no part of the "
            "verdict.",
            "logged",
        )


def unread_logs_banner(sources: list[SourceRow]) -> Iterator[Banner]:
    blind = [f"{source.name} is {source.state}" for source in sources if source.tone != "ok"]
    if blind or not sources:
        names = words.first_few(blind, _MOST_AT_TOP)
        text = f"log source {names}." if blind else "no log source is configured."
        yield Banner("Errors may go unseen:", text, "sources")


def _first_phrases(phrases: list[str], noun: str) -> str:
    rest = len(phrases) - _MOST_AT_TOP
    return "; ".join(phrases[:_MOST_AT_TOP]) + (f"; and {plural(rest, noun)}" if rest > 0 else "")
