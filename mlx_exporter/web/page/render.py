"""Puts the page together."""

from collections.abc import Sequence
from functools import cache, partial

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from mlx_exporter.catalogue.checks import DROPS
from mlx_exporter.catalogue.terms import OWNERS
from mlx_exporter.config.schema import Config
from mlx_exporter.counting.checkpointer import Checkpointer
from mlx_exporter.health.folding import fold
from mlx_exporter.health.judge import Health
from mlx_exporter.jobs.usage import BLIND_SPOTS
from mlx_exporter.probes.schedule import ProbeStatus
from mlx_exporter.runtime.wording import plural, printable, span
from mlx_exporter.version import __version__
from mlx_exporter.web.page import top, words
from mlx_exporter.web.page.causes import causes_of, grouped
from mlx_exporter.web.page.jobs import rows_of
from mlx_exporter.web.page.links import links_of
from mlx_exporter.web.page.probes import trial_of
from mlx_exporter.web.page.sources import sight_of

_REFRESH_SECONDS = 30
_MOST_FAULTS = 15
_MOST_JOBS = 20
# "none" and "unknown" would not be understood on a badge.
_OWNER_BADGES = {"none": "consequence", "unknown": "owner unknown"}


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
    """A refresh would close whatever the reader had opened, so opening leads to the paused page."""
    now, published, thresholds = health.seen.now, checkpointer.published, config.thresholds
    findings, causes = fold(health.findings), causes_of(published)
    sights = [
        sight_of(source, published.counts, show_paths=config.web.show_paths)
        for source in checkpointer.pipelines.sources
    ]
    blind_spots = list(top.of_sources(sights))
    return _template().render(
        host=host,
        notice=config.web.notice,
        refresh=_REFRESH_SECONDS if is_live else None,
        as_of=words.utc(now),
        when=partial(words.when, now=now),
        verdict=health.verdict,
        headline=top.headline(findings),
        caveats=[*top.of_logs(causes, thresholds.remember_event_for, now), *blind_spots],
        findings=findings,
        links=links_of(health, thresholds),
        jobs=rows_of(health.seen.usage),
        most_jobs=_MOST_JOBS,
        unseen_jobs=[BLIND_SPOTS[problem] for problem in sorted(health.seen.usage.problems)],
        window=span(thresholds.limit(DROPS).within),
        probes=[trial_of(status, now) for status in probes],
        groups=grouped(causes),
        newest=causes[0] if causes else None,
        is_blind=bool(blind_spots),
        faults=faults[:_MOST_FAULTS],
        faults_kept=len(faults),
        sources=sights,
        has_state=checkpointer.has_state,
        store=checkpointer.store,
    )


def _shown(value: object) -> object:
    """Every value passes through here. What a macro has made of other values is markup."""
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
        finalize=_shown,
    )
    environment.filters.update(plural=plural, commas="{:,}".format)
    environment.globals.update(OWNERS=OWNERS, OWNER_BADGES=_OWNER_BADGES, VERSION=__version__)
    return environment.get_template("status.html")
