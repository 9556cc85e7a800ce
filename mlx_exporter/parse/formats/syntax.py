"""The small language in which log formats are written.

A format is a regular expression in which a space matches any run of white space, and `%name`
matches and converts one field (see `_FIELDS`). Its anchor is a phrase of the message, or a tuple of
them, that the prefilter looks for. Choose one that healthy logs lack; in lower case it matches in
any. `before` describes text that precedes the message; keeping it apart lets the main pattern begin
with a literal, which `re` finds quickly.
"""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from mlx_exporter.cqe import errnos
from mlx_exporter.cqe.layout import OPERATIONS
from mlx_exporter.cqe.setup import FAILURE_BY_VERB
from mlx_exporter.cqe.status import BY_CODE, BY_SPELLING, BY_SYNDROME, GENERAL
from mlx_exporter.parse import roles
from mlx_exporter.parse.limits import REACH_AFTER, REACH_BEFORE
from mlx_exporter.parse.records import Notice, Record, Report

# A number's base, or a function.
Converter = int | Callable[[str], object]
Anchors = str | tuple[str, ...]

_DECIMAL = r"\d{1,10}+(?!\d)"
_HEX = r"(?:0[xX])?[0-9a-fA-F]{1,8}+(?![0-9a-fA-FxX])"
_NAME = r"(?<![\w.-])[A-Za-z][\w.-]{0,62}+(?![\w.-])"
_ADDRESS = r"[0-9a-fA-F:.]{2,45}+"
_OPERATION_SPELLINGS = {"receive": "recv", "receiving": "recv", "sending": "send"}
# How the names of RDMA devices begin, where a field can hold other names too.
RDMA_DEVICE = r"(?:mlx[45]_|ib[pso]\d|ibP\d|roce|rxe|siw|bnxt_re|irdma|erdma|hfi1_)"
_VERBS = (*FAILURE_BY_VERB, "create_dct")
# As anchors. One of them is also the name of a call that many logs mention.
VERBS = tuple(verb.replace("getaddrinfo", "rdma_getaddrinfo") for verb in _VERBS)
_VERB = rf"\b(?:ibv_exp|ibv|ib|rdma|mlx5dv)_(?:{'|'.join(_VERBS)})(?:_ex|_iova2?)?\b"


def _status_from_text(text: str) -> int:
    return BY_SPELLING[" ".join(text.lower().split())].code


@lru_cache(maxsize=64)
def _operation(text: str) -> str | None:
    name = "_".join(text.lower().split())
    name = _OPERATION_SPELLINGS.get(name, name)
    return name if name in OPERATIONS else None


def _name(text: str) -> str:
    return text.rstrip(".")  # The full stop of a sentence.


def _peer_name(text: str) -> str | None:
    return _name(text) if text.strip("xX.") else None  # Unless someone blanked it.


def _address(text: str) -> str | None:
    """None for what is left of one that someone blanked."""
    is_cut = ".." in text or text[-1] == "." or (text[-1] == ":" and text[-2] != ":")
    return None if is_cut else text.lower()


def _verb(text: str) -> str:
    return next(verb for verb in _VERBS if verb in text).replace("dct", "qp")


def errno_from_text(text: str) -> str:
    return errnos.BY_TEXT[" ".join(text.lower().split())]


def any_of(texts: list[str]) -> str:
    """A pattern for any one of some plain phrases, in any letter case."""
    return "(?i:" + "|".join(sorted(texts, key=len, reverse=True)) + ")"


STATUS_TEXT = any_of(list(BY_SPELLING))
ERRNO_TEXT = rf"\b{any_of(list(errnos.BY_TEXT))}\b"

# placeholder: (attribute, pattern, converter)
_FIELDS: dict[str, tuple[str, str, Converter]] = {
    "status": ("status", _DECIMAL, 10),
    "status_hex": ("status", _HEX, 16),
    "status_text": ("status", STATUS_TEXT, _status_from_text),
    "syndrome_dec": ("syndrome", _DECIMAL, 10),
    "syndrome_hex": ("syndrome", _HEX, 16),
    "vendor_dec": ("vendor_syndrome", _DECIMAL, 10),
    "vendor_hex": ("vendor_syndrome", _HEX, 16),
    "qp_dec": ("qp_number", _DECIMAL, 10),
    "qp_hex": ("qp_number", _HEX, 16),
    "operation": ("operation", r"[A-Za-z_]{3,20}(?: (?:READ|WRITE))?", _operation),
    "verb": ("operation", _VERB, _verb),
    "errno": ("errno", _DECIMAL, lambda text: errnos.BY_NUMBER.get(int(text))),
    "errno_text": ("errno", ERRNO_TEXT, errno_from_text),
    "device": ("device", _NAME, _name),
    "netdev": ("netdev", _NAME, _name),
    "pci": ("pci_address", r"\b[0-9a-fA-F]{4,5}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\.[0-7]", str.lower),
    "peer_address": ("peer", _ADDRESS, _address),
    "peer_name": ("peer", rf"{_NAME}|\d{{1,3}}(?:\.\d{{1,3}}){{3}}", _peer_name),
    "peer_gid": ("peer_gid", _ADDRESS, _address),
    "local_gid": ("local_gid", _ADDRESS, _address),
}


@dataclass(slots=True)
class _Pattern:
    regex: re.Pattern[str]
    # Each field's group, its attribute, and its base or converter.
    numbers: list[tuple[int, str, int]]
    texts: list[tuple[int, str, Callable[[str], object]]]


def _compile(source: str) -> _Pattern:
    placeholders: list[str] = []

    def expand(placeholder: re.Match[str]) -> str:
        placeholders.append(placeholder[1])
        return f"(?P<_{len(placeholders) - 1}>{_FIELDS[placeholder[1]][1]})"

    regex = re.compile(re.sub(r"%([a-z_]+)", expand, source).replace(" ", r"\s++"), re.ASCII)
    fields = [
        (regex.groupindex[f"_{number}"], _FIELDS[name][0], _FIELDS[name][2])
        for number, name in enumerate(placeholders)
    ]
    return _Pattern(
        regex,
        [(group, name, how) for group, name, how in fields if isinstance(how, int)],
        [(group, name, how) for group, name, how in fields if callable(how)],
    )


def _fill(record: Record, pattern: _Pattern, match: re.Match[str]) -> None:
    for group, attribute, base in pattern.numbers:
        if text := match[group]:
            setattr(record, attribute, int(text, base))
    for group, attribute, convert in pattern.texts:
        if text := match[group]:
            setattr(record, attribute, convert(text))


@dataclass(slots=True)
class Format:
    anchor: Anchors
    pattern: str
    make: Callable[[], Record]
    before: str | None = None
    # For a message that other programs print too.
    needs_before: bool = False
    # For what a pattern cannot say. Gets the record, the match and the text before it.
    refine: Callable[[Any, re.Match[str], str], Record | None] | None = None
    search: Callable[[str, int, int], re.Match[str] | None] = field(init=False)
    _main: _Pattern = field(init=False)
    _before: _Pattern | None = field(init=False)

    def __post_init__(self) -> None:
        self.search = self._compile_and_search  # A healthy node never needs most formats.

    @property
    def anchors(self) -> tuple[str, ...]:
        return (self.anchor,) if isinstance(self.anchor, str) else self.anchor

    def _compile_and_search(self, text: str, start: int, end: int) -> re.Match[str] | None:
        self._main = _compile(self.pattern)
        # Greedy, so that it finds the nearest.
        self._before = _compile(f".*({self.before})") if self.before else None
        self.search = self._main.regex.search
        return self.search(text, start, end)

    def span(self, text: str, at: int, consumed: int) -> tuple[int, int] | None:
        """Where the message with an anchor at `at` lies, with what it needs straight before it."""
        match = self.search(text, earliest := max(at - REACH_BEFORE, consumed), at + REACH_AFTER)
        if not match or (start := match.start()) > at:
            return None
        context = self._before and self._before.regex.match(text, earliest, start)
        return context.start(1) if context and context.end() == start else start, match.end()

    def read(self, match: re.Match[str], before: str) -> Record | None:
        record = self.make()
        _fill(record, self._main, match)
        if self._before:
            if context := self._before.regex.match(before):
                _fill(record, self._before, context)
            elif self.needs_before:
                return None
        if type(record) is Report:
            if record.syndrome:
                record.status = BY_SYNDROME.get(record.syndrome, GENERAL).code
            elif status := BY_CODE.get(record.status):
                record.syndrome = status.syndrome
            else:
                return None  # Success, or a number that is no status.
        elif type(record) is Notice and not record.code and record.operation:
            record.code = record.topic = FAILURE_BY_VERB[record.operation]
        return self.refine(record, match, before) if self.refine else record


def completion(
    producer: str,
    role: int,
    anchor: Anchors,
    pattern: str,
    *,
    before: str | None = None,
    needs_before: bool = False,
    refine: Callable[[Report, re.Match[str], str], Record | None] | None = None,
    **known: Any,
) -> Format:
    """A message that reports a failed completion. `known` holds what its wording implies."""
    make = partial(Report, producer, role, roles.partners(role), **known)
    return Format(anchor, pattern, make, before, needs_before, refine)


def event(
    name: str,
    anchor: Anchors,
    pattern: str,
    *,
    before: str | None = None,
    needs_before: bool = False,
    refine: Callable[[Notice, re.Match[str], str], Record | None] | None = None,
    **known: Any,
) -> Format:
    """A message that reports a NIC event. Those with one `topic` can be lines of one event."""
    make = partial(Notice, "event", name, wordings=(wording(pattern),), **known)
    return Format(anchor, pattern, make, before, needs_before, refine)


def setup(
    producer: str,
    failure: str,
    anchor: Anchors,
    pattern: str,
    *,
    before: str | None = None,
    needs_before: bool = False,
    refine: Callable[[Notice, re.Match[str], str], Record | None] | None = None,
    **known: Any,
) -> Format:
    """A message that reports a set-up failure. If `failure` is empty, the operation decides it."""
    make = partial(
        Notice, "setup", failure, producer, topic=failure, wordings=(wording(pattern),), **known
    )
    return Format(anchor, pattern, make, before, needs_before, refine)


def wording(text: str) -> int:
    return zlib.crc32(text.encode())


def after(match: re.Match[str]) -> str:
    """The text that follows a message, as far as one can reach."""
    return match.string[match.end() : match.endpos]
