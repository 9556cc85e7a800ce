"""The small language in which log formats are written.

A format is a regular expression in which a space matches any run of white space, and `%name`
matches and converts one field (see `_FIELDS`). Its anchor is a phrase of the message, or a tuple of
them, that the prefilter looks for. Choose one that healthy logs lack. Hyperscan first looks for an
anchor's last eight characters, so those should be rare too: `Got compl` is found faster than
`Got completion`. An anchor in lower case matches in any case. `before` describes text that precedes
the message. It is kept apart so that the main pattern can begin with a literal, which `re` finds
quickly.
"""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

from mlx_exporter.catalogue import errnos
from mlx_exporter.catalogue.layout import OPERATIONS
from mlx_exporter.catalogue.setup import FAILURE_BY_VERB, VERB_BY_CALL
from mlx_exporter.catalogue.status import BY_CODE, BY_SPELLING, BY_SYNDROME, GENERAL
from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.limits import REACH_AFTER, REACH_BEFORE
from mlx_exporter.logs.parse.messages import (
    Dump,
    DumpKind,
    Message,
    PendingCompletion,
    PendingEvent,
)

Converter = Callable[[str], object]
Anchors = str | tuple[str, ...]

_DECIMAL = r"\d{1,10}+(?!\d)"
_HEX = r"(?:0[xX])?[0-9a-fA-F]{1,8}+(?![0-9a-fA-FxX])"
_NAME = r"(?<![\w.-])[A-Za-z][\w.-]{0,62}+(?![\w.-])"
_ADDRESS = r"[0-9a-fA-F:.]{2,45}+"
_OPERATION_SPELLINGS = {"receive": "recv", "receiving": "recv", "sending": "send"}
# These verbs are common words, so they are known only by the whole names in `VERB_BY_CALL`.
_COMMON = ("getaddrinfo", "connect", "accept")
_VERBS = [verb for verb in FAILURE_BY_VERB if verb not in _COMMON]
# The anchors of `%verb`.
VERBS = (*_VERBS, *VERB_BY_CALL)
_VERB = (
    rf"\b(?:(?:ibv_exp|ibv|ib|rdma|mlx5dv)_(?:{'|'.join(_VERBS)})|{'|'.join(VERB_BY_CALL)})"
    r"(?:_ex|_iova2?|_locked|attr|v)?\b"
)


def _from_hex(text: str) -> int:
    return int(text, 16)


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
    return _name(text) if text.strip("xX.") else None  # Someone may have blanked the name.


def _address(text: str) -> str | None:
    """None if someone has blanked part of the address."""
    is_cut = ".." in text or text[-1] == "." or (text[-1] == ":" and text[-2] != ":")
    return None if is_cut else text.lower()


def _verb(text: str) -> str:
    name = next(name for name in VERBS if name in text)
    return VERB_BY_CALL.get(name, name)


def errno_from_text(text: str) -> str:
    return errnos.BY_TEXT[" ".join(text.lower().split())]


def any_of(texts: list[str]) -> str:
    """A pattern for any one of some plain phrases, in any letter case."""
    return "(?i:" + "|".join(sorted(texts, key=len, reverse=True)) + ")"


STATUS_TEXT = any_of(list(BY_SPELLING))
ERRNO_TEXT = rf"\b{any_of(list(errnos.BY_TEXT))}\b"

# placeholder: (attribute, pattern, converter)
_FIELDS: dict[str, tuple[str, str, Converter]] = {
    "status": ("status", _DECIMAL, int),
    "status_hex": ("status", _HEX, _from_hex),
    "status_text": ("status", STATUS_TEXT, _status_from_text),
    "syndrome_dec": ("syndrome", _DECIMAL, int),
    "syndrome_hex": ("syndrome", _HEX, _from_hex),
    "vendor_dec": ("vendor_syndrome", _DECIMAL, int),
    "vendor_hex": ("vendor_syndrome", _HEX, _from_hex),
    "qp_dec": ("qp_number", _DECIMAL, int),
    "qp_hex": ("qp_number", _HEX, _from_hex),
    "operation": ("operation", r"[A-Za-z_]{3,20}(?: (?:READ|WRITE))?", _operation),
    "cqe_opcode": ("operation", r"\w++", {"1e": "recv"}.get),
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


class _Pattern:
    def __init__(self, source: str) -> None:
        placeholders: list[str] = []

        def expand(placeholder: re.Match[str]) -> str:
            placeholders.append(placeholder[1])
            return f"(?P<_{len(placeholders) - 1}>{_FIELDS[placeholder[1]][1]})"

        source = re.sub(r"%([a-z_]+)", expand, source).replace(" ", r"\s++")
        self.regex = re.compile(source, re.ASCII)
        # Each field's group, attribute and converter.
        self._fields = [
            (self.regex.groupindex[f"_{number}"], _FIELDS[name][0], _FIELDS[name][2])
            for number, name in enumerate(placeholders)
        ]

    def fill(self, message: Message, match: re.Match[str]) -> None:
        for group, attribute, convert in self._fields:
            if text := match[group]:
                setattr(message, attribute, convert(text))


@dataclass(eq=False)
class Format:
    anchor: Anchors
    pattern: str
    make: Callable[[], Message]
    before: str | None = None
    # Require `before` to match, because other programs print the same message.
    needs_before: bool = False
    # Checks or adds what a pattern cannot. It gets the message, the match and the text before it,
    # and returns None to reject the line.
    refine: Callable[[Any, re.Match[str], str], Message | None] | None = None
    # The kind of dump whose rows may follow this completion.
    rows: DumpKind | None = None
    # The `producer` label of its faults. Events and context lines have none.
    producer: str | None = None
    # Only the kernel prints this message.
    is_kernel: bool = False

    @property
    def anchors(self) -> tuple[str, ...]:
        return (self.anchor,) if isinstance(self.anchor, str) else self.anchor

    # Compiled when first used: a healthy node never needs most formats.
    @cached_property
    def main(self) -> _Pattern:
        return _Pattern(self.pattern)

    @cached_property
    def lead(self) -> _Pattern | None:
        """The pattern `before`, made to find the match that is nearest to the message."""
        return _Pattern(f".*(?:{self.before})") if self.before else None

    @cached_property
    def _adjoining(self) -> _Pattern | None:
        return _Pattern(f".*({self.before})") if self.before else None

    def span(self, text: str, at: int, consumed: int) -> tuple[int, int] | None:
        """The start and end of the message around `at`, including `before` if that adjoins it."""
        earliest = max(at - REACH_BEFORE, consumed)
        match = self.main.regex.search(text, earliest, at + REACH_AFTER)
        if not match or (start := match.start()) > at:
            return None
        context = self._adjoining and self._adjoining.regex.match(text, earliest, start)
        return context.start(1) if context and context.end() == start else start, match.end()

    def read(self, match: re.Match[str], before: str) -> Message | None:
        message = self.make()
        self.main.fill(message, match)
        if lead := self.lead:
            if context := lead.regex.match(before):
                lead.fill(message, context)
            elif self.needs_before:
                return None
        if type(message) is PendingCompletion:
            if message.syndrome:
                message.status = BY_SYNDROME.get(message.syndrome, GENERAL).code
            elif status := BY_CODE.get(message.status):
                message.syndrome = status.syndrome
            else:
                return None  # Success, or a number that is no status.
            if self.rows:
                return Dump(self.rows, message, device=message.device)
        elif type(message) is PendingEvent and not message.code and message.operation:
            message.code = message.topic = FAILURE_BY_VERB[message.operation]
        return self.refine(message, match, before) if self.refine else message


def completion(
    producer: str,
    role: int,
    anchor: Anchors,
    pattern: str,
    *,
    before: str | None = None,
    needs_before: bool = False,
    refine: Callable[[PendingCompletion, re.Match[str], str], Message | None] | None = None,
    rows: DumpKind | None = None,
    is_kernel: bool = False,
    **known: Any,
) -> Format:
    """A message that reports a failed completion. `known` holds what its wording implies."""
    make = partial(PendingCompletion, producer, role, roles.partners(role), **known)
    return Format(anchor, pattern, make, before, needs_before, refine, rows, producer, is_kernel)


def event(
    name: str,
    anchor: Anchors,
    pattern: str,
    *,
    before: str | None = None,
    needs_before: bool = False,
    refine: Callable[[PendingEvent, re.Match[str], str], Message | None] | None = None,
    is_kernel: bool = False,
    **known: Any,
) -> Format:
    """A message that reports a NIC event. Those with one `topic` can be lines of one event."""
    make = partial(PendingEvent, "event", name, wordings=(wording(pattern),), **known)
    return Format(anchor, pattern, make, before, needs_before, refine, is_kernel=is_kernel)


def setup(
    producer: str,
    failure: str,
    anchor: Anchors,
    pattern: str,
    *,
    before: str | None = None,
    needs_before: bool = False,
    refine: Callable[[PendingEvent, re.Match[str], str], Message | None] | None = None,
    is_kernel: bool = False,
    **known: Any,
) -> Format:
    """A message that reports a set-up failure. If `failure` is empty, the operation decides it."""
    known = {"topic": failure, "wordings": (wording(pattern),), **known}
    make = partial(PendingEvent, "setup", failure, producer, **known)
    return Format(anchor, pattern, make, before, needs_before, refine, None, producer, is_kernel)


def wording(text: str) -> int:
    return zlib.crc32(text.encode())


def after(match: re.Match[str]) -> str:
    """The text that follows a message, up to `REACH_AFTER` from its anchor."""
    return match.string[match.end() : match.endpos]
