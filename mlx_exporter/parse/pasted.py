"""Puts back together the lines that a terminal, a mail program or a person has wrapped.

Nothing is joined on looks alone: a break is taken out where a known message runs across it.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from mlx_exporter.parse.prefilter import FALLBACKS_BY_ANCHOR, FORMATS_BY_ANCHOR, find_anchors
from mlx_exporter.parse.times import find_stamp

_WIDTHS = range(40, 251)
_UPTIME = re.compile(r"\s*+(?:<\d>)?\[\s*+\d++\.\d++\]").match
_AWAITS_ITS_MESSAGE = re.compile(r"(?:NCCL WARN|NET/IB ?:|UCX +ERROR)$").search


class Line(NamedTuple):
    text: str
    # Where it began in the paste.
    number: int
    offset: int


def rejoined(data: bytes) -> list[Line] | None:
    """None if no line was wrapped."""
    if not find_anchors(b" ".join(data.split()) + data.translate(None, b"\r\n")):
        return None
    parts = data.decode("latin-1").split("\n")
    offsets = accumulate((len(part) + 1 for part in parts), initial=0)
    lines = [
        Line(part.removesuffix("\r").replace("\xc2\xa0", " "), number, offset)
        for number, (part, offset) in enumerate(zip(parts, offsets, strict=False), 1)
    ]
    joined = [line for run in _runs(_unfolded(lines)) for line in _joined_at_spaces(run)]
    return joined if len(joined) < len(lines) else None


def _unfolded(lines: list[Line]) -> list[Line]:
    """A terminal breaks every line at its width, even inside a word."""
    lengths = Counter(len(line.text) for line in lines if len(line.text) in _WIDTHS)
    for width in {max(lengths), lengths.most_common(1)[0][0]} if lengths else ():
        groups = [[lines[0]]]
        for last, line in pairwise(lines):
            if len(last.text) != width or len(line.text) > width or _begins_a_record(line.text):
                groups.append([])
            groups[-1].append(line)
        texts = ["".join(line.text for line in group) for group in groups]
        if any(_is_folded(text, width) for text in texts if len(text) > width):
            return [group[0]._replace(text=t) for group, t in zip(groups, texts, strict=True)]
    return lines


def _is_folded(text: str, width: int) -> bool:
    """A message that only runs into the next line's first word proves nothing."""
    return any(" " in text[(start // width + 1) * width : end] for start, end in _spans(text))


def _runs(lines: list[Line]) -> Iterator[list[Line]]:
    """Each line with those that could be its continuations."""
    records = accumulate(_begins_a_record(line.text) for line in lines)
    for _, run in groupby(zip(records, lines, strict=True), key=lambda pair: pair[0]):
        yield [line for _, line in run]


def _joined_at_spaces(run: list[Line]) -> Iterator[Line]:
    # Without what marks a continuation or a quotation.
    texts = [line.text.strip(" \t\\").lstrip("> ") for line in run]
    starts = list(accumulate((len(text) + 1 if text else 0 for text in texts), initial=0))
    continues = {number + 1 for number, text in enumerate(texts) if _AWAITS_ITS_MESSAGE(text[-20:])}
    if len(run) > 1:
        for start, end in _spans(" ".join(filter(None, texts))):
            continues.update(range(bisect_right(starts, start), bisect_left(starts, end)))
    firsts = [number for number in range(len(run)) if number not in continues]
    for first, stop in pairwise([*firsts, len(run)]):
        text = " ".join(filter(None, texts[first:stop]))
        yield run[first] if stop == first + 1 else run[first]._replace(text=text)


def _spans(text: str) -> Iterator[tuple[int, int]]:
    reached = 0
    for anchor, at, _ in find_anchors(text.encode("latin-1")):
        for entry in (*FORMATS_BY_ANCHOR[anchor], *FALLBACKS_BY_ANCHOR[anchor]):
            if at >= reached and (span := entry.span(text, at, reached)):
                reached = span[1]
                yield span


def _begins_a_record(text: str) -> bool:
    return bool(find_stamp(text) or _UPTIME(text))
