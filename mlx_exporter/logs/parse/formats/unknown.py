"""Failed completions and set-up failures from programs that have no format.

A completion is recognised by libibverbs' text or name for its status, and a set-up failure by a
verb's name or by plain words. Prose, source code and other transports use the same words, so the
text around them is checked. Each check prefers a missed line to a false alarm.
"""

import re
from collections.abc import Callable
from functools import cache

from mlx_exporter.catalogue import errnos
from mlx_exporter.catalogue.advice import BY_PAIR
from mlx_exporter.catalogue.naming import RDMA_DEVICE
from mlx_exporter.catalogue.setup import FAILURE_BY_VERB
from mlx_exporter.catalogue.status import BY_CODE, BY_NAME
from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.formats.drivers import CM_ANCHORS, CM_EVENT, by_cm_event
from mlx_exporter.logs.parse.formats.syntax import (
    ERRNO_TEXT,
    VERBS,
    after,
    any_of,
    completion,
    errno_from_text,
    setup,
    wording,
)
from mlx_exporter.logs.parse.messages import PendingCompletion, PendingEvent


def _lazily(pattern: str, flags: int = 0) -> Callable[[str], re.Match[str] | None]:
    """A search that is compiled when first used, which on a healthy node is never."""
    compiled = cache(lambda: re.compile(pattern, flags | re.ASCII))
    return lambda text: compiled().search(text)


def _words(alternatives: str) -> Callable[[str], re.Match[str] | None]:
    """A search for whole words, which also finds them inside names such as `poll_cq`."""
    return _lazily(rf"(?<![a-z])(?:{alternatives})(?![a-z])", re.IGNORECASE)


_names_rdma = _words(
    r"\w*rdma\w*|ibv?|(?:lib)?(?:ib)?verbs|infiniband|roce|mlx[45]|hca|wc|cqe?|qpn?|wr_?id|[rl]key"
    r"|work.(?:completion|request)|completion.(?:status|error|failed|with)|vendor.?(?:err|syn)\w*"
)
_says_failure = _words(
    r"fail(?:ed|s|ure)?|(?<!vendor.)(?<!(?-i:[A-Z])_)err(?:or|no)?|[a-z]+error|\w*exception"
    r"|bad|unexpected|fatal|panic(?:ked)?|unable|cannot|can't|could ?n[o']t|what(?=\(\))"
)
# Disks, accelerators and other adapters have queues too, and GitLab has MRs.
_names_something_else = _words(
    r"tcp|udp|https?|grpc|ssh|vpn|rdp|cxi|gni|psm[23]|efa|nvme|pcie|scsi|lpfc|qla2xxx|ena|gve|uring"
    r"|crypto\w*|qat|opencl|vulkan|gitlab|[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
)
_is_surely_rdma = _words(r"\w*rdma\w*|ibv|verbs|infiniband|roce|mlx[45]")
_before_is_code = _lazily(
    r"\$\d+ = |\((?:gdb|lldb)\)|(?:^|\s)#\d+\s+(?:0x|\w+ \()|Breakpoint \d|(?:^|\s)(?://|/\*)"
    r"|printf\s*\(|perror\(|\b(?:raise|throw) [\w:.]+\(|\b(?:if|while) \(|\bcase \w*$|#\s*define"
    r"|\breturn \W$|\] = \W$|[=!]= ?$|^\s*(?:\||[-*] )|^#+ |`$|, \"$|<< \""
    r"|\b[ez]?grep\b|\becho\b|eq_read"
)
_after_is_code = _lazily(r"%[sdmux]|\);\s*$|\{\w*\}|^\W*[=!]=")
_is_prose = _lazily(
    r"\bI(?:'|\s[a-z]+\s)|\b(?:[Ww]e|[Yy]ou|[Mm]y|[Oo]ur|[Yy]our|[Ii]f|[Ww]hy|[Hh]ow|[Ss]ee|means?"
    r"|such as|e\.g\.|[Ff]or example|like|seeing|getting|usually|typically|often|may|might|should"
    r"|would|will|[Ff]ix(?:e[sd])?)[ ,]"
    r"|\b(?:[Ee]xpect(?:ed|ing)|[Ii]nject\w*|[Ss]imulat\w*)\W+(?:\w+\W+)?$"
)
_SMALL_WORDS = frozenset("the a an is are was that this and of when which it but or".split())
_OPERATIONS = frozenset("send recv receive read write tx rx".split())
_find_device = _lazily(
    r"(?<!peer.)(?<!remote.)\b(?:dev|device|hca|nic|on)[=: ]+'?"
    rf"(?P<device>{RDMA_DEVICE}\w{{0,40}})\b"
)
# A device that stands directly before a message, as in `mlx5_0: ibv_create_cq() failed`.
_find_label = _lazily(rf"(?<!\S)(?P<device>{RDMA_DEVICE}\w{{0,40}}): $")


def _is_a_report(before: str, after: str) -> bool:
    """Whether the text around a message is a log's, and about RDMA or nothing in particular."""
    return not (
        _before_is_code(before)
        or _after_is_code(after)
        or _is_prose(before)
        or sum(word in _SMALL_WORDS for word in before.lower().split()) > 2
        or (_names_something_else(before) and not _is_surely_rdma(f"{before} {after}"))
    )


def _wording_of(before: str, message: str) -> tuple[int]:
    """A digest of one program's message that does not depend on the request or the rank."""
    words = (word for word in re.findall(r"\w+", before[-80:]) if not re.search(r"\d", word))
    return (wording(" ".join([w for w in words if w.lower() not in _OPERATIONS][-3:]) + message),)


def _device_in(text: str) -> str | None:
    """The device after a word such as `dev` or `hca`. A name without one may be the peer's."""
    match = _find_device(text)
    return match and match["device"]


# Only RDMA uses these status texts.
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
# These texts count only if the line mentions RDMA, or gives the status's number.
_ORDINARY = (
    "remote access error",
    "remote operation error",
    "local access error",
    "bad response error",
    "memory management operation error",
    "memory bind operation error",
    "memory window bind error",
)
# These texts count only if the line does both.
_EVERYDAY = (
    "invalid request error",
    "operation aborted",
    "aborted error",
    "response timeout error",
    "general error",
    "fatal error",
)
_TEXTS = [text.lower() for text in (*_UNMISTAKABLE, *_ORDINARY, *_EVERYDAY)]

# A status is a value only after punctuation, a number or a word that announces it.
_is_announced = _lazily(
    r"(?:^|[-:=,;.!|>()\[\]\d]|(?i:status|err(?:or)?|fail(?:ed|ure)|with|completion|code|reason"
    r"|wc|cqe?|success|(?:failed|error) due to|is|got|warn(?:ing)?|fatal))[\s\"'\\<{]*$"
)
# A status is not a value if a sentence continues after it.
_continues_as_prose = _lazily(
    r"^[\"'\\)\]]*(?:\s*\(\w+\))?[\"'\\)\]]*\s+"
    r"(?!(?:for|on|at|in|from|to|while|when|during|with|after|vendor|wr|qp|op|status|code|err|peer)"
    r"(?![a-z]{5}))[a-z]+(?![\w=:]|\s+(?:\d|=))"
)
_is_counter = _lazily(r"^\W*(?:count(?:er)?\s*)?[:= ]\s*(?P<count>\d+)(?![\d.x])")
_is_defined = _lazily(r"^\W{0,3}[-.:]\s+[A-Z][a-z]*\s")
_says_status = _lazily(r"(?i:status)\W*(?:\w+\W+)?$")
_find_vendor = _lazily(
    r"vendor[ _-]?(?:err(?:or)?|syndrome)(?:[ _]code)?[\"']?\s*[=:(]?\s*"
    r"(?P<value>(?:0x)?[0-9a-f]{1,8})\b",
    re.IGNORECASE,
)


def _from_text(
    error: PendingCompletion, match: re.Match[str], before: str
) -> PendingCompletion | None:
    text, rest, code = " ".join(match[0].split()), after(match), error.status
    numbers = re.findall(r"\w+", before[-12:])[-1:] + re.findall(r"^\W{0,4}(\w+)", rest)
    has_number = str(code) in numbers or f"{code:#x}" in numbers
    is_rdma = bool(_names_rdma(f"{before} {rest}"))
    is_failure, is_status = bool(_says_failure(before)), bool(_says_status(before))
    if (
        (counter := _is_counter(rest))
        and (counter["count"] == "0" or not is_failure)
        and not has_number
    ):
        return None
    if _is_defined(rest) and not is_failure:
        return None
    if text.lower() in _EVERYDAY:
        is_sure = has_number and is_rdma
    elif text in _UNMISTAKABLE or (text[0].lower() + text[1:]) in _UNMISTAKABLE:
        is_sure = is_failure or is_rdma or has_number or is_status
    elif text in _ORDINARY:
        is_sure = is_rdma or (has_number and (is_failure or is_status))
    else:  # The letter case is not libibverbs', so this may be a heading.
        is_sure = is_failure and (is_rdma or text.lower() not in _ORDINARY)
    return _checked_completion(error, match, before) if is_sure else None


def _from_name(
    error: PendingCompletion, match: re.Match[str], before: str
) -> PendingCompletion | None:
    """Accept a status's name only beside a word of failure: debuggers and source have it too."""
    status = BY_NAME.get(match["name"].lower())
    if not status or not (_says_failure(before) or before.endswith("with status ")):
        return None
    error.status, error.syndrome = status.code, status.syndrome
    return _checked_completion(error, match, before)


def _checked_completion(
    error: PendingCompletion, match: re.Match[str], before: str
) -> PendingCompletion | None:
    rest = after(match)
    if (
        not _is_announced(before[-24:])
        or _continues_as_prose(rest)
        or not _is_a_report(before, rest)
    ):
        return None
    line = f"{before} {rest}"
    if vendor := _find_vendor(line):
        error.vendor_syndrome = _vendor_syndrome(vendor["value"].lower(), error.status)
    error.device, error.wordings = _device_in(line), _wording_of(before, "")
    return error


def _vendor_syndrome(digits: str, status: int) -> int | None:
    """With no `0x`, two digits can be read in either base. Only a known pair settles that."""
    if not digits.isdecimal():
        return int(digits, 16)
    if len(digits) != 2:
        return int(digits)
    known = [n for n in (int(digits), int(digits, 16)) if (BY_CODE[status].name, n) in BY_PAIR]
    return known[0] if len(known) == 1 else None


_COMPLETIONS = (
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


# By operation: the words in which a program says what it could not do, abbreviated and in full.
_ACTIONS = {
    "reg_mr": ("register mr", "create mr", "allocate mr", "register memory"),
    "create_cq": ("create cq", "create completion queue"),
    "create_qp": ("create qp", "create queue pair"),
    "create_srq": ("create srq", "create shared receive queue"),
    "modify_qp": ("modify qp", "modify queue pair"),
    "create_ah": ("create ah", "create address handle"),
}
_OPERATION_BY_ACTION = {
    action.replace(" ", article, 1): operation
    for operation, actions in _ACTIONS.items()
    for action in actions
    for article in (" ", " a ", " the ")
}
_COULD_NOT = r"(?:failed to|fail to|unable to|could not|couldn't|cannot|can't)"
_ACTION = rf"(?P<action>{'|'.join(_OPERATION_BY_ACTION)})"

_find_errno_text = _lazily(ERRNO_TEXT)
_find_errno_number = _lazily(
    r"(?:\b(?i:errno|os error)\W{1,3}|(?:^\W*fail\w*(?: with)?|\b(?:ret|rc))\W{0,3}-(?!1\b))"
    r"(?P<number>\d{1,3})\b"
)
_failure_follows = _lazily(
    r"^(?:\([^()]*\))?\W*(?:call |has )?(?i:fail(?!ing)|error|returned null)"
)
_failure_precedes = _lazily(rf"(?i:{_COULD_NOT}|(?:fail\w*|error)(?: (?:in|on|at|calling))?)\W*$")
# A failure that a program logs at a low level, or recovers from, is only a probe of what works.
_has_low_level = _lazily(
    r"\b(?:DEBUG|TRACE|INFO|DIAG|DBG|VERBOSE|Debug|Trace|Info)\b|[<\[:=](?:debug|trace|info)\b"
    r"|\b(?:debug|trace|info):|(?:^|\s)[IDV]\d{4,8} |: I \w"
)
_says_it_recovers = _lazily(
    r"\b(?:retry(?:ing)?\b(?![ _]c)|trying|fall(?:ing|s)?.?back|prob(?:e|ing)|ignor|skipping"
    r"|as expected|symbol|undefined|dlv?sym|deprecated)",
    re.IGNORECASE,
)
_explains_the_verb = _lazily(r"^(?:\(\))?\s+(?:fails|returns|is|can|may|will|and|or)\b")
# Statistics: `errors=3`, `failed: 0`, `error_count 0`, `0 failures`, or a bare `=0`.
_is_tally = _lazily(
    r"^(?:\(\))?\W*(?:\w+[=:] ?\d+\W+)*"
    r"(?:(?:errors|failures|fails|\w+[_ ](?:count|total|rate))\W+\d"
    r"|(?:fail\w*|err(?:or)?)\W+(?:0(?![\w.])|none\b|false\b)|\d+ (?:errors|failures)\b)"
    r"|^\W*[=:] ?0\W*$",
    re.IGNORECASE,
)
_says_received = _lazily(r"(?:received|got|event)\W*$", re.IGNORECASE)
_names_the_limit = _lazily(r"ulimit -l|memlock|locked memory", re.IGNORECASE)


def _from_verb(failure: PendingEvent, match: re.Match[str], before: str) -> PendingEvent | None:
    rest = after(match)
    failure.errno = _errno(before, rest)
    # Programs find out whether the kernel supports DMA-BUF by trying it.
    if failure.operation == "reg_dmabuf_mr" and failure.errno in ("EOPNOTSUPP", "EPROTONOSUPPORT"):
        return None
    has_failed = failure.errno or _failure_follows(rest) or _failure_precedes(before[-40:])
    return (
        _checked_failure(failure, match, before)
        if has_failed and not _explains_the_verb(rest)
        else None
    )


def _from_action(failure: PendingEvent, match: re.Match[str], before: str) -> PendingEvent | None:
    action = " ".join(match["action"].lower().split())
    # Disks and GPUs have queues and register memory too.
    if len(action.rpartition(" ")[2]) > 3 and not _names_rdma(f"{before} {after(match)}"):
        return None
    failure.operation = _OPERATION_BY_ACTION[action]
    failure.code = failure.topic = FAILURE_BY_VERB[failure.operation]
    return _with_errno(failure, match, before)


def _from_failed_action(
    failure: PendingEvent, match: re.Match[str], before: str
) -> PendingEvent | None:
    """`create MR failed` can be a step or a test of anything, so it needs an errno."""
    return _from_action(failure, match, before) if _errno(before, after(match)) else None


def _from_cm_event(failure: PendingEvent, match: re.Match[str], before: str) -> PendingEvent | None:
    if not (_says_failure(before) or _says_received(before[-20:])):
        return None
    return _with_errno(by_cm_event(failure, match, before), match, before)


def _with_errno(failure: PendingEvent, match: re.Match[str], before: str) -> PendingEvent | None:
    failure.errno = _errno(before, after(match))
    return _checked_failure(failure, match, before)


def _checked_failure(
    failure: PendingEvent, match: re.Match[str], before: str
) -> PendingEvent | None:
    rest = after(match)
    line = f"{before} {rest}"
    if (
        _is_tally(rest)
        or _has_low_level(before)
        or _says_it_recovers(line)
        or not _is_a_report(before, rest)
    ):
        return None
    if failure.errno in (None, "ENOMEM", "EPERM") and _names_the_limit(rest):
        failure.code = "memlock_limit"
    label = _find_label(before)
    failure.device = label["device"] if label else _device_in(line)
    failure.wordings = _wording_of(before, match[0])
    return failure


def _errno(before: str, rest: str) -> str | None:
    for text in rest, before:
        if found := _find_errno_text(text):
            return errno_from_text(found[0])
        if found := _find_errno_number(text):
            return errnos.BY_NUMBER.get(int(found["number"]))
    return None


_SETUP_FAILURES = (
    setup("other", "", VERBS, r"%verb", refine=_from_verb),
    setup(
        "other",
        "",
        tuple(_OPERATION_BY_ACTION),
        rf"(?i:{_COULD_NOT} {_ACTION})\b",
        refine=_from_action,
    ),
    setup(
        "other",
        "",
        tuple(_OPERATION_BY_ACTION),
        rf"(?i:\b{_ACTION}(?: state)?(?: to [A-Z]{{3,5}})? failed)\b",
        refine=_from_failed_action,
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

FALLBACKS = (*_COMPLETIONS, *_SETUP_FAILURES)
