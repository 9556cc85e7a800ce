"""Puts the page together, and writes its first lines: the worst finding and the banners."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from mlx_exporter.catalogue.checks import DROPS
from mlx_exporter.catalogue.terms import OWNERS
from mlx_exporter.config.schema import Config
from mlx_exporter.counting.checkpointer import Checkpointer
from mlx_exporter.health.folding import Folded, fold
from mlx_exporter.health.judge import Health
from mlx_exporter.jobs.usage import BLIND_SPOTS
from mlx_exporter.probes.schedule import ProbeStatus
from mlx_exporter.runtime.wording import plural, printable, span
from mlx_exporter.version import __version__
from mlx_exporter.web.page import words
from mlx_exporter.web.page.host import job_rows, link_rows, probe_row
from mlx_exporter.web.page.logs import Cause, SourceRow, causes_of, group_by_kind, source_row

_REFRESH_SECONDS = 30
_MOST_FAULTS = 15
_MOST_JOBS = 20
_MOST_AT_TOP = 3
# "none" and "unknown" would not be understood on a badge.
_OWNER_BADGES = {"none": "consequence", "unknown": "owner unknown"}


class Banner(NamedTuple):
    """A line under the verdict, about something that the verdict does not cover."""

    title: str
    text: str
    anchor: str


def render(
    config: Config,
    host: str,
    health: Health,
    checkpointer: Checkpointer,
    faults: Sequence[object],
    probes: Sequence[ProbeStatus],
    *,
    is_live: bool,
) -> str:
    """Only the live page refreshes. Its links lead to the paused one, where details stay open."""
    now, published, thresholds = health.seen.now, checkpointer.published, config.thresholds
    findings, causes = fold(health.findings), causes_of(published)
    sources = [
        source_row(source, published.counts, show_paths=config.web.show_paths)
        for source in checkpointer.pipelines.sources
    ]
    unread_logs = list(_unread_logs_banner(sources))
    return _template().render(
        host=host,
        notice=config.web.notice,
        refresh=_REFRESH_SECONDS if is_live else None,
        as_of=words.utc(now),
        when=partial(words.when, now=now),
        verdict=health.verdict,
        headline=_headline(findings),
        banners=[*_recent_faults_banner(causes, thresholds.remember_event_for, now), *unread_logs],
        findings=findings,
        links=link_rows(health, thresholds),
        jobs=job_rows(health.seen.usage),
        most_jobs=_MOST_JOBS,
        unseen_jobs=[BLIND_SPOTS[problem] for problem in sorted(health.seen.usage.problems)],
        window=span(thresholds.limit(DROPS).within),
        probes=[probe_row(status, now) for status in probes],
        groups=group_by_kind(causes),
        newest=causes[0] if causes else None,
        is_blind=bool(unread_logs),
        faults=faults[:_MOST_FAULTS],
        faults_kept=len(faults),
        sources=sources,
        has_state=checkpointer.has_state,
        store=checkpointer.store,
    )


def _headline(findings: list[Folded]) -> str:
    if not findings:
        return "No check of the adapters and their ports found a problem."
    (message, places), *others = findings[0].messages.items()
    text = f"{words.first_few(places, _MOST_AT_TOP)}: {message}" if places else message
    return f"{text} See {plural(len(others), 'similar finding')} below." if others else text


def _recent_faults_banner(causes: list[Cause], within: float, now: float) -> Iterator[Banner]:
    """`within` is how long an event stays a finding, so each such finding is covered here."""
    if recent := [cause for cause in causes if cause.last > now - within]:
        phrases = [
            f"{cause.title} on {cause.place_name(cause.last_place)}, {span(now - cause.last)} ago"
            for cause in recent[:_MOST_AT_TOP]
        ]
        if rest := len(recent) - len(phrases):
            phrases.append(f"and {plural(rest, 'more cause')}")
        yield Banner(
            f"Logs show errors or events in the last {span(within)}:",
            f"{'; '.join(phrases)}. What a job can print is no part of the verdict.",
            "logged",
        )


def _unread_logs_banner(sources: list[SourceRow]) -> Iterator[Banner]:
    blind = [f"{source.name} is {source.state}" for source in sources if source.tone != "ok"]
    if blind or not sources:
        names = words.first_few(blind, _MOST_AT_TOP)
        text = f"log source {names}." if blind else "no log source is configured."
        yield Banner("Errors may go unseen:", text, "sources")


def _printable_value(value: object) -> object:
    """Jinja passes every value through here. A macro's output is markup, and is left alone."""
    if hasattr(value, "__html__"):
        return value
    return "" if value is None else printable(str(value))


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("mlx_exporter.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable_value,
    )
    environment.filters.update(plural=plural, commas="{:,}".format)
    environment.globals.update(OWNERS=OWNERS, OWNER_BADGES=_OWNER_BADGES, VERSION=__version__)
    return environment.get_template("status.html")
