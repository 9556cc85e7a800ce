"""A post-mortem's verdict on one screen, whatever the size of the job."""

import math
import os
from collections.abc import Sequence
from datetime import datetime

from rich.console import Console

from mlx_exporter.cli.inputs import shown
from mlx_exporter.cli.terminal import prose
from mlx_exporter.postmortem.evidence import Evidence
from mlx_exporter.postmortem.verdict import JobVerdict, description, who
from mlx_exporter.runtime.hostlists import fold
from mlx_exporter.runtime.wording import printable

_STEPS_SHOWN = 7
_MOST_NAMED = 3
_INDENT = " " * len("Next: ")
_HOSTS_WIDTH = 24
_STYLES = {"host": "bold red", "none": "bold green"}


def print_report(output: Console, verdict: JobVerdict, paths: Sequence[str]) -> None:
    """Lines are never wrapped, so that a file name or a command can be copied."""
    # If the user named one folder, file names are shown relative to it.
    folder = os.path.join(paths[0], "") if len(paths) == 1 and os.path.isdir(paths[0]) else ""

    def say(text: str, style: str = "") -> None:
        output.print(prose(printable(text)), style=style, soft_wrap=True)

    say(verdict.headline, _STYLES.get(verdict.kind, "bold yellow"))
    steps = verdict.timeline
    # The cause can be logged after many of its effects, and must be among the steps shown.
    cause = {item for suspect in verdict.suspects for item in suspect.evidence}
    kept = sorted(steps, key=cause.isdisjoint)[:_STEPS_SHOWN]
    rows = [_row(step, folder) for step in sorted(kept, key=steps.index)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        output.print(f"  {'  '.join(cells).rstrip()}", soft_wrap=True)
    if more := len(steps) - len(rows):
        say(f"  and {more:,} more, which `--format json` lists")
    for fault, why in verdict.rivals[:_MOST_NAMED]:
        doubt = f", but {why}" if why else ""
        subject = who([fault]) or "an unnamed host"
        say(f"Rival: {subject}, {description(fault)} ({fault.source.removeprefix(folder)}){doubt}")
    if more := len(verdict.rivals[_MOST_NAMED:]):
        say(f"  and {more:,} more, which `--format json` lists")
    for name, why in verdict.omissions[:_MOST_NAMED]:
        say(f"Not read: {shown(name.removeprefix(folder))} {why}", "yellow")
    if more := len(verdict.omissions[_MOST_NAMED:]):
        say(f"  and {more:,} more, which `--format json` lists")
    if verdict.victims:
        say(f"Victims, leave in service: {fold(verdict.victims)}")
    if consequences := verdict.consequences_in_words:
        say(f"Consequences: {consequences}")
    for note in verdict.notes:
        say(note.replace(f", {folder}", ", ").replace(f"({folder}", "("), "dim")
    for number, step in enumerate(verdict.next):
        text = prose(printable(step), indent=_INDENT)
        output.print(_INDENT if number else "Next: ", text, sep="", soft_wrap=True)


def _row(step: list[Evidence], folder: str) -> tuple[str, ...]:
    first = step[0]
    return (
        f"{datetime.fromtimestamp(first.latest):%H:%M:%S}"
        if first.time and math.isfinite(first.latest)
        else "",
        who(step, _HOSTS_WIDTH),
        description(first),
        shown(first.file.removeprefix(folder)) + first.source.removeprefix(first.file),
    )
