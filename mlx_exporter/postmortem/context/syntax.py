"""How a context pattern is written: an anchor, a regular expression, and what a match means.

A space in the expression matches any run of white space. An anchor in lower case matches in any
case. Every line that holds an anchor is parsed, so choose one that healthy logs lack.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from mlx_exporter.postmortem.evidence import Kind

# Keyword arguments for `Evidence`.
Fields = dict[str, Any]
Reader = Callable[[re.Match[str]], Iterable[Fields]]

HOST = r"(?P<host>[A-Za-z0-9][\w.-]{0,252}+)"
NUMBER = r"\d{1,9}+"
# A signal as srun and strsignal name it, such as `Segmentation fault`.
SIGNAL = r"(?P<code>[A-Z][a-z]{2,15}+(?:\s[a-z]{2,15}+){0,2})"
# What launchers and log collectors put before a program's own text.
WRAPPERS = (
    r"(?>(?:(?:"
    r"<6>1(?:\s\S++){5}\s(?:-|\[[^\]]*+\](?!:))"  # What `unwrap` leaves of CRI and JSON.
    r"|\[[^\]]{1,300}+\](?:<std\w{3}>)?:?"
    r"|\([^()]{0,100}?pid=[^()]{1,100}+\)"
    r"|\d{4}-\d\d-\d\d[T\s]\d\d:\S++(?:\sstd(?:out|err)\s[PF])?"
    r"|\s{0,8}+(?=[\w.]{0,60}?[\d-])[\w.-]{1,253}+:(?=\s)"
    r")\s?){0,8})"
)


@dataclass(frozen=True, eq=False)
class Pattern:
    anchors: tuple[str, ...]
    regex: re.Pattern[str]
    # Gives the fields of each item of evidence. Named groups also fill the fields of those names.
    read: Reader


def line(anchor: str | tuple[str, ...], regex: str, read: Reader) -> Pattern:
    anchors = (anchor,) if isinstance(anchor, str) else anchor
    return Pattern(anchors, re.compile(regex.replace(" ", r"\s++"), re.ASCII), read)


def means(kind: Kind, code: str = "", **fields: object) -> Reader:
    result = [{"kind": kind, **({"code": code} if code else {}), **fields}]
    return lambda _match: result


def before(match: re.Match[str]) -> str:
    return match.string[: match.start()]
