"""The first lines: the worst finding, and what the verdict leaves out."""

from collections.abc import Iterator
from typing import NamedTuple

from mlx_exporter.health.folding import Folded
from mlx_exporter.runtime.wording import plural, span
from mlx_exporter.web.page.causes import Cause
from mlx_exporter.web.page.sources import Sight
from mlx_exporter.web.page.words import some

_MOST = 3


class Caveat(NamedTuple):
    title: str
    text: str
    anchor: str


def headline(findings: list[Folded]) -> str:
    if not findings:
        return "No check of the adapters and their ports found a problem."
    message, places = next(iter(findings[0].messages.items()))
    return f"{some(places, _MOST)}: {message}" if places else message


def of_logs(causes: list[Cause], within: float, now: float) -> Iterator[Caveat]:
    """The judge remembers an event for as long, so each of its findings from a log is covered."""
    if recent := [cause for cause in causes if cause.last > now - within]:
        told = [
            f"{cause.title} on {cause.named(cause.last_place)}, {span(now - cause.last)} ago"
            for cause in recent[:_MOST]
        ]
        if rest := len(recent) - len(told):
            told.append(f"and {plural(rest, 'more cause')}")
        yield Caveat(
            f"Logs show errors or events in the last {span(within)}:",
            f"{'; '.join(told)}. What a job can print is no part of the verdict.",
            "logged",
        )


def of_sources(sights: list[Sight]) -> Iterator[Caveat]:
    blind = [f"{sight.name} is {sight.state}" for sight in sights if sight.tone != "ok"]
    if blind or not sights:
        text = f"log source {some(blind, _MOST)}." if blind else "no log source is configured."
        yield Caveat("Errors may go unseen:", text, "sources")
