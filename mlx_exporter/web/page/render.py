"""Puts the page together."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import cache, partial
from hashlib import sha256
from typing import Any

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
from mlx_exporter.web.page.host import finding_row, job_rows, probe_row
from mlx_exporter.web.page.links import link_rows
from mlx_exporter.web.page.logs import causes_of, group_by_kind, source_row

_REFRESH_SECONDS = 30
_MOST_FAULTS = 15
_MOST_JOBS = 20
_MOST_ENDINGS = 4
# A banner says all that the findings of these checks do.
_IN_BANNERS = ("maintenance", "logged_errors")
# "none" and "unknown" would not be understood on a badge.
_OWNER_BADGES = {"none": "consequence", "unknown": "owner unknown"}


def render(
    config: Config,
    host: str,
    health: Health,
    checkpointer: Checkpointer,
    faults: Sequence[Mapping[str, Any]],
    probes: Sequence[ProbeStatus],
    *,
    is_live: bool,
) -> str:
    """Only the live page refreshes. Its links lead to the paused one, where details stay open."""
    seen, published, thresholds = health.seen, checkpointer.published, config.thresholds
    findings = fold(finding for finding in health.findings if finding.check not in _IN_BANNERS)
    now, causes = seen.now, causes_of(published, seen)
    sources = [
        source_row(source, published.counts, show_paths=config.web.show_paths)
        for source in checkpointer.pipelines.sources
    ]
    unread_logs = list(top.unread_logs_banner(sources))
    return _template().render(
        host=host,
        notice=config.web.notice,
        refresh=_REFRESH_SECONDS if is_live else None,
        as_of=words.utc(now),
        when=partial(words.when, now=now),
        verdict=health.verdict,
        with_paths=partial(words.with_paths, invocation=seen.invocation),
        headline=top.headline(findings),
        banners=[
            *top.maintenance_banner(seen),
            *top.boot_banner(seen),
            *top.recent_faults_banner(causes, thresholds.remember_event_for, now),
            *unread_logs,
        ],
        repairs=list(top.repair_banner(seen)),
        findings=[finding_row(group, now) for group in findings],
        not_checked=health.not_checked,
        most_endings=_MOST_ENDINGS,
        links=link_rows(health),
        jobs=job_rows(seen.usage),
        most_jobs=_MOST_JOBS,
        unseen_jobs=[BLIND_SPOTS[problem] for problem in sorted(seen.usage.problems)],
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


@cache
def content_policy() -> str:
    """No outside asset, and no script but the page's own, whatever should get past the escaping."""
    script = _template().environment.get_template("keyboard.js").render()
    digest = b64encode(sha256(script.encode()).digest()).decode()
    return f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"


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
