"""Set-up failures from programs that have no format, known by a verb's name or by plain words."""

import re

from mlx_exporter.catalogue import errnos
from mlx_exporter.catalogue.setup import FAILURE_BY_VERB
from mlx_exporter.logs.parse.formats import words
from mlx_exporter.logs.parse.formats.syntax import (
    ERRNO_TEXT,
    VERBS,
    after,
    errno_from_text,
    setup,
)
from mlx_exporter.logs.parse.formats.verbs_stack import CM_ANCHORS, CM_EVENT, by_cm_event
from mlx_exporter.logs.parse.records import Notice

# By operation: what a program says it could not do, in the abbreviation and in full.
_DEEDS = {
    "reg_mr": ("register mr", "create mr", "allocate mr", "register memory"),
    "create_cq": ("create cq", "create completion queue"),
    "create_qp": ("create qp", "create queue pair"),
    "create_srq": ("create srq", "create shared receive queue"),
    "modify_qp": ("modify qp", "modify queue pair"),
    "create_ah": ("create ah", "create address handle"),
}
_OPERATIONS = {
    deed.replace(" ", article, 1): operation
    for operation, deeds in _DEEDS.items()
    for deed in deeds
    for article in (" ", " a ", " the ")
}
_COULD_NOT = r"(?:failed to|fail to|unable to|could not|couldn't|cannot|can't)"

_find_errno_text = words.lazily(ERRNO_TEXT)
_find_errno_number = words.lazily(
    r"(?:\b(?i:errno|os error)\W{1,3}|^\W*fail\w*(?: with)?\W{0,3}-(?!1\b))(?P<number>\d{1,3})\b"
)
_says_it_failed = words.lazily(
    r"^(?:\([^()]*\))?\W*(?:call |has )?(?i:fail(?!ing)|error|returned null)"
)
_said_it_fails = words.lazily(rf"(?i:{_COULD_NOT}|(?:fail\w*|error)(?: (?:in|on|at|calling))?)\W*$")
# What a program logs at a low level, or gets round, is part of finding out what works.
_has_low_level = words.lazily(
    r"\b(?:DEBUG|TRACE|INFO|DIAG|DBG|VERBOSE|Debug|Trace|Info)\b|[<\[:=](?:debug|trace|info)\b"
    r"|\b(?:debug|trace|info):|(?:^|\s)[IDV]\d{4,8} |: I \w"
)
_gets_round_it = words.lazily(
    r"\b(?:retry(?:ing)?\b(?![ _]c)|trying|fall(?:ing|s)?.?back|prob(?:e|ing)|ignor|skipping"
    r"|as expected|symbol|undefined|dlv?sym|deprecated)",
    re.IGNORECASE,
)
_goes_on = words.lazily(r"^(?:\(\))?\s+(?:fails|returns|is|can|may|will|and|or)\b")
_says_it_came = words.lazily(r"(?:received|got|event)\W*$", re.IGNORECASE)
_names_the_limit = words.lazily(r"ulimit -l|memlock|locked memory", re.IGNORECASE)


def _from_verb(failure: Notice, match: re.Match[str], before: str) -> Notice | None:
    rest = after(match)
    failure.errno = _errno(before, rest)
    # Whether a kernel has DMA-BUF is found out by trying.
    if failure.operation == "reg_dmabuf_mr" and failure.errno in ("EOPNOTSUPP", "EPROTONOSUPPORT"):
        return None
    has_failed = failure.errno or _says_it_failed(rest) or _said_it_fails(before[-40:])
    return _complete(failure, match, before) if has_failed and not _goes_on(rest) else None


def _from_deed(failure: Notice, match: re.Match[str], before: str) -> Notice | None:
    deed = " ".join(match["deed"].lower().split())
    # Disks and GPUs have queues and register memory too.
    if len(deed.rpartition(" ")[2]) > 3 and not words.names_rdma(f"{before} {after(match)}"):
        return None
    failure.operation = _OPERATIONS[deed]
    failure.code = failure.topic = FAILURE_BY_VERB[failure.operation]
    return _with_errno(failure, match, before)


def _from_cm_event(failure: Notice, match: re.Match[str], before: str) -> Notice | None:
    if not (words.says_failure(before) or _says_it_came(before[-20:])):
        return None
    return _with_errno(by_cm_event(failure, match, before), match, before)


def _with_errno(failure: Notice, match: re.Match[str], before: str) -> Notice | None:
    failure.errno = _errno(before, after(match))
    return _complete(failure, match, before)


def _complete(failure: Notice, match: re.Match[str], before: str) -> Notice | None:
    rest = after(match)
    line = f"{before} {rest}"
    if _has_low_level(before) or _gets_round_it(line) or not words.is_a_report(before, rest):
        return None
    if failure.errno in (None, "ENOMEM", "EPERM") and _names_the_limit(rest):
        failure.code = "memlock_limit"
    failure.device, failure.wordings = words.device_in(line), words.wording_of(before, match[0])
    return failure


def _errno(before: str, rest: str) -> str | None:
    for text in rest, before:
        if found := _find_errno_text(text):
            return errno_from_text(found[0])
        if found := _find_errno_number(text):
            return errnos.BY_NUMBER.get(int(found["number"]))
    return None


FORMATS = (
    setup("other", "", VERBS, r"%verb", refine=_from_verb),
    setup(
        "other",
        "",
        tuple(_OPERATIONS),
        rf"(?i:{_COULD_NOT} (?P<deed>{'|'.join(_OPERATIONS)}))\b",
        refine=_from_deed,
    ),
    setup("other", "", CM_ANCHORS, CM_EVENT, refine=_from_cm_event),
    setup(
        "other",
        "no_device",
        ("no ib device", "no rdma device", "no infiniband device", "ib devices list"),
        r"(?i:no (?:IB|RDMA|InfiniBand) devices? (?:found|available)"
        r"|failed to get IB devices list)",
        refine=_with_errno,
    ),
)
