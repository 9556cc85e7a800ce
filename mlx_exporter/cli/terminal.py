"""Terminal output. Text from logs and file names is never markup or an escape sequence."""

import re
from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from mlx_exporter.catalogue.advice import BY_PAIR
from mlx_exporter.catalogue.errnos import text_of
from mlx_exporter.catalogue.terms import OWNERS, Advice, Owner

Row = tuple[str, RenderableType | None]

_FILE_WIDTH = 120


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which our commands use for a bad verdict.


def console(*, stderr: bool = False) -> Console:
    output = _Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not output.is_terminal:
        output.width = max(output.width, _FILE_WIDTH)
    return output


def prose(text: str, indent: str = "") -> Text:
    """Style one of our own sentences, in which `backticks` enclose commands."""
    # A command that ends the sentence gets a line of its own, so that it is easy to copy.
    styled = Text(re.sub(r": `([^`]+)`\.$", rf":\n{indent}$ \1", text))
    styled.highlight_regex(r"`[^`]+`|(?<=\n) *\$ .*", "cyan")
    return styled


def facts(rows: Iterable[Row]) -> Table:
    """Labels and values, without the rows whose value is None."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows:
        if value is not None:
            grid.add_row(label, value)
    return grid


def items(sentences: Sequence[str], *, numbered: bool = False) -> Table | None:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for number, sentence in enumerate(sentences, 1):
        grid.add_row(f"{number}." if numbered else "-", prose(sentence))
    return grid if sentences else None


def table(*headings: str) -> Table:
    result = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        result.add_column(
            heading, overflow="fold", justify="right" if heading == "Count" else "left"
        )
    return result


def whose(owner: Owner) -> Row:
    return "Whose problem", Text.assemble((owner, "yellow"), f": {OWNERS[owner]}")


def advice_rows(advice: Advice) -> list[Row]:
    return [
        ("What happened", prose(advice.meaning)),
        whose(advice.owner),
        ("Likely causes", items(advice.causes)),
        ("Check next", items(advice.checks, numbered=True)),
        ("Confidence", f"{advice.confidence}, from {advice.evidence}"),
    ]


def vendor_syndrome(status: str, value: int | None) -> str | None:
    if value is None:
        return None
    note = "" if (status, value) in BY_PAIR else "; no meaning is known for it with this status"
    return f"{value:#04x} ({value} in decimal){note}"


def errno(name: str | None) -> str | None:
    return f"{name} ({text})" if name and (text := text_of(name)) else name
