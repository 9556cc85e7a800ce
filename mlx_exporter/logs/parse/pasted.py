"""Reads what a person has pasted: lines that were wrapped, and dumps without their header.

A terminal, a mail program or a person may have wrapped the lines. A line break is removed only
where a known message runs across it.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from mlx_exporter.catalogue.layout import DecodeError, decode_cqe
from mlx_exporter.catalogue.status import BY_SYNDROME
from mlx_exporter.logs.parse.dumps import search_rows
from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.prefilter import FALLBACKS_BY_ANCHOR, FORMATS_BY_ANCHOR, find_anchors
from mlx_exporter.logs.parse.times import find_stamp
from mlx_exporter.logs.parse.unwrap import Unwrapper, without_noise

_WIDTHS = range(40, 251)
_USUAL_WIDTHS = (72, 80, 100, 120, 132)
_UPTIME = re.compile(r"\s*+(?:<\d>)?\[\s*+\d++\.\d++\]").match
_AWAITS_ITS_MESSAGE = re.compile(r"(?:NCCL WARN|NET/IB ?:|UCX +ERROR)$").search


# A word processor's single quotes, double quotes and dashes, in UTF-8.
_PUNCTUATION = {"\u2018\u2019": b"'", "\u201c\u201d": b'"', "\u2013\u2014": b"-"}


def with_plain_punctuation(data: bytes) -> bytes:
    """Each mark is padded with NULs, which the scanner ignores, so that offsets stay the same."""
    for marks, plain in _PUNCTUATION.items():
        for mark in map(str.encode, marks):
            data = data.replace(mark, plain.ljust(len(mark), b"\0"))
    return data


class Line(NamedTuple):
    text: str
    # The line number and offset at which it began in the paste.
    number: int
    offset: int


def rejoined(data: bytes) -> list[Line] | None:
    """The lines with their wrapping undone, or None if no line was wrapped."""
    paste = without_noise(data.decode("latin-1"))
    words = paste.replace("\\", " ").replace(">", " ").split()
    if not find_anchors(" ".join(words).encode() + paste.encode().translate(None, b"\r\n")):
        return None
    offsets = accumulate((len(line) + 1 for line in data.split(b"\n")), initial=0)
    lines = [
        Line(text, number, offset)
        for number, (line, offset) in enumerate(zip(paste.split("\n"), offsets, strict=False), 1)
        for text in line.removesuffix("\r").split("\r")
    ]
    best = _joined_at_spaces(lines)
    lengths = Counter(len(line.text) for line in lines if len(line.text) in _WIDTHS)
    for width in sorted({max(lengths), lengths.most_common(1)[0][0]}) if lengths else ():
        if unfolded := _unfolded(lines, width):
            other = _joined_at_spaces(unfolded)
            gain = _understood(other) - _understood(best)
            if gain > 0 or (gain == 0 and (lengths[width] > 1 or width in _USUAL_WIDTHS)):
                best = other
    return best if len(best) < len(lines) else None


def _unfolded(lines: list[Line], width: int) -> list[Line] | None:
    """Undo a terminal's breaks at `width`, which can fall inside a word.

    Returns None if no known message runs across such a break.
    """
    groups = [[lines[0]]]
    for last, line in pairwise(lines):
        if len(last.text) != width or len(line.text) > width or _begins_a_record(line.text):
            groups.append([])
        groups[-1].append(line)
    texts = ["".join(line.text for line in group) for group in groups]
    if any(_is_folded(t, width) for t, group in zip(texts, groups, strict=True) if len(group) > 1):
        return [group[0]._replace(text=text) for group, text in zip(groups, texts, strict=True)]
    return None


def _is_folded(text: str, width: int) -> bool:
    """Whether a known message runs across a break, by more than the word next to that break."""
    return any(
        " " in text[seam:end] and (" " in text[start:seam] or not any(_spans(text[seam:end])))
        for start, end in _spans(text)
        for seam in range((start // width + 1) * width, end, width)
    )


def _understood(lines: list[Line]) -> int:
    """How many letters and digits are part of a known message."""
    messages = (line.text[start:end] for line in lines for start, end in _spans(line.text))
    return sum(sum(map(str.isalnum, message)) for message in messages)


def _joined_at_spaces(lines: list[Line]) -> list[Line]:
    return [line for run in _runs(lines) for line in _joined(run)]


def _runs(lines: list[Line]) -> Iterator[list[Line]]:
    """Group each line with the lines after it that could be its continuations."""
    records = accumulate(_begins_a_record(line.text) for line in lines)
    for _, run in groupby(zip(records, lines, strict=True), key=lambda pair: pair[0]):
        yield [line for _, line in run]


def _joined(run: list[Line]) -> Iterator[Line]:
    # Strip the characters that mark a continuation or a quotation.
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
    for anchor, at in find_anchors(text.encode()):
        for entry in (*FORMATS_BY_ANCHOR[anchor], *FALLBACKS_BY_ANCHOR[anchor]):
            if at >= reached and (span := entry.span(text, at, reached)):
                reached = span[1]
                yield span


def _begins_a_record(text: str) -> bool:
    return bool(find_stamp(text) or _UPTIME(text))


_UNSPACED = re.compile(r"\s*+(?:[0-9a-fA-F]{2}\s?){16,}\s*", re.ASCII)
_ROW_BYTES = 16


def read_bare_dumps(data: bytes) -> list[Fault]:
    """The errors in an input that is nothing but whole dumps, or one last row.

    In any other input, hex rows without a header are not taken for a CQE.
    """
    raw = b""
    unwrapper = Unwrapper({})
    for line in data.decode("latin-1").split("\n"):
        for text in filter(str.strip, unwrapper.lines(line, 0)):
            rows = [digits for _, digits, _, _ in search_rows(text)]
            if not rows and not _UNSPACED.fullmatch(text):
                return []
            raw += bytes.fromhex("".join(rows) or text)
    size = 4 * _ROW_BYTES
    if len(raw) > size and len(raw) % size:
        return []
    faults = (_fault(raw[start : start + size]) for start in range(0, len(raw), size))
    return [fault for fault in faults if fault]


def _fault(raw: bytes) -> Fault | None:
    with suppress(DecodeError):
        cqe = decode_cqe(raw.rjust(64, b"\0") if len(raw) == _ROW_BYTES else raw)
        if status := BY_SYNDROME.get(cqe.syndrome):
            return Fault(
                "completion",
                status.name,
                "unknown",
                syndrome=cqe.syndrome,
                vendor_syndrome=cqe.vendor_syndrome,
                qp_number=cqe.qp_number,
                operation=cqe.operation,
                cqe=raw,
            )
    return None
