"""Failed completions from programs that have no format, known by libibverbs' own words."""

import re

from mlx_exporter.catalogue.advice import BY_PAIR
from mlx_exporter.catalogue.status import BY_CODE, BY_NAME
from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.formats import words
from mlx_exporter.logs.parse.formats.syntax import after, any_of, completion
from mlx_exporter.logs.parse.records import Report

# Nothing but RDMA says these.
_UNMISTAKABLE = (
    "transport retry counter exceeded",
    "RNR retry counter exceeded",
    "Work Request Flushed Error",
    "WR flushed",
    "local length error",
    "local QP operation error",
    "local protection error",
    "remote invalid request error",
)
# These need the line to speak of RDMA, or to give the status's number.
_ORDINARY = (
    "remote access error",
    "remote operation error",
    "local access error",
    "bad response error",
    "memory management operation error",
    "memory bind operation error",
    "memory window bind error",
)
# And these need both.
_EVERYDAY = (
    "invalid request error",
    "operation aborted",
    "aborted error",
    "response timeout error",
    "general error",
    "fatal error",
)
_TEXTS = [text.lower() for text in (*_UNMISTAKABLE, *_ORDINARY, *_EVERYDAY)]

# A value follows punctuation, a number or a word that announces it.
_is_announced = words.lazily(
    r"(?:^|[-:=,;.!|>()\[\]\d]|(?i:status|err(?:or)?|fail(?:ed|ure)|with|completion|code|reason"
    r"|wc|cqe?|success|(?:failed|error) due to|is|got|warn(?:ing)?|fatal))[\s\"'\\<{]*$"
)
# And no sentence goes on from it.
_goes_on = words.lazily(
    r"^[\"'\\)\]]*(?:\s*\(\w+\))?[\"'\\)\]]*\s+"
    r"(?!(?:for|on|at|in|from|to|while|when|during|with|after|vendor|wr|qp|op|status|code|err|peer)"
    r"(?![a-z]{5}))[a-z]+(?![\w=:]|\s+(?:\d|=))"
)
_is_tally = words.lazily(r"^\W*(?:count(?:er)?\s*)?[:= ]\s*(?P<count>\d+)(?![\d.x])")
_is_defined = words.lazily(r"^\W{0,3}[-.:]\s+[A-Z][a-z]*\s")
_says_status = words.lazily(r"(?i:status)\W*(?:\w+\W+)?$")
_find_vendor = words.lazily(
    r"vendor[ _-]?(?:err(?:or)?|syndrome)(?:[ _]code)?[\"']?\s*[=:(]?\s*"
    r"(?P<value>(?:0x)?[0-9a-f]{1,8})\b",
    re.IGNORECASE,
)


def _from_text(report: Report, match: re.Match[str], before: str) -> Report | None:
    text, rest, code = " ".join(match[0].split()), after(match), report.status
    numbers = re.findall(r"\w+", before[-12:])[-1:] + re.findall(r"^\W{0,4}(\w+)", rest)
    has_number = str(code) in numbers or f"{code:#x}" in numbers
    is_rdma = bool(words.names_rdma(f"{before} {rest}"))
    is_failure, is_status = bool(words.says_failure(before)), bool(_says_status(before))
    if (tally := _is_tally(rest)) and (tally["count"] == "0" or not is_failure) and not has_number:
        return None
    if _is_defined(rest) and not is_failure:
        return None
    if text.lower() in _EVERYDAY:
        is_sure = has_number and is_rdma
    elif text in _UNMISTAKABLE or (text[0].lower() + text[1:]) in _UNMISTAKABLE:
        is_sure = is_failure or is_rdma or has_number or is_status
    elif text in _ORDINARY:
        is_sure = is_rdma or (has_number and (is_failure or is_status))
    else:  # In a letter case of its own, as a heading has too.
        is_sure = is_failure and (is_rdma or text.lower() not in _ORDINARY)
    return _complete(report, match, before) if is_sure else None


def _from_name(report: Report, match: re.Match[str], before: str) -> Report | None:
    """Debuggers and source have these names too, but do not call them a failure."""
    status = BY_NAME.get(match["name"].lower())
    if not status or not (words.says_failure(before) or before.endswith("with status ")):
        return None
    report.status, report.syndrome = status.code, status.syndrome
    return _complete(report, match, before)


def _complete(report: Report, match: re.Match[str], before: str) -> Report | None:
    rest = after(match)
    if not _is_announced(before[-24:]) or _goes_on(rest) or not words.is_a_report(before, rest):
        return None
    line = f"{before} {rest}"
    if vendor := _find_vendor(line):
        report.vendor_syndrome = _vendor_syndrome(vendor["value"].lower(), report.status)
    report.device, report.wordings = words.device_in(line), words.wording_of(before, "")
    return report


def _vendor_syndrome(digits: str, status: int) -> int | None:
    """With no `0x`, two digits can be read in either base. Only a known pair settles that."""
    if not digits.isdecimal():
        return int(digits, 16)
    if len(digits) != 2:
        return int(digits)
    known = [n for n in (int(digits), int(digits, 16)) if (BY_CODE[status].name, n) in BY_PAIR]
    return known[0] if len(known) == 1 else None


FORMATS = (
    completion(
        "other",
        roles.UNKNOWN,
        tuple(_TEXTS),
        rf"\b(?={any_of(_TEXTS)})%status_text\b",
        refine=_from_text,
    ),
    completion(
        "other",
        roles.UNKNOWN,
        ("IBV_WC_", "IB_WC_"),
        r"\bIBV?_WC_(?P<name>[A-Z_]{3,24}_ERR)\b",
        refine=_from_name,
        status=1,
    ),
)
