"""Tells a program's report of a failure from other text that has the same words.

Each test errs towards silence: a missed line of an unknown program costs less than a false alarm.
"""

import re
from collections.abc import Callable
from functools import cache

from mlx_exporter.catalogue.naming import RDMA_DEVICE
from mlx_exporter.logs.parse.formats.syntax import wording


def lazily(pattern: str, flags: int = 0) -> Callable[[str], re.Match[str] | None]:
    """A search that is compiled when first used, which on a healthy node is never."""
    compiled = cache(lambda: re.compile(pattern, flags | re.ASCII))
    return lambda text: compiled().search(text)


def _words(alternatives: str) -> Callable[[str], re.Match[str] | None]:
    """Also as parts of names, such as `poll_cq`."""
    return lazily(rf"(?<![a-z])(?:{alternatives})(?![a-z])", re.IGNORECASE)


names_rdma = _words(
    r"\w*rdma\w*|ibv?|(?:lib)?(?:ib)?verbs|infiniband|roce|mlx[45]|hca|wc|cqe?|qpn?|wr_?id|[rl]key"
    r"|work.(?:completion|request)|completion.(?:status|error|failed|with)|vendor.?(?:err|syn)\w*"
)
says_failure = _words(
    r"fail(?:ed|s|ure)?|(?<!vendor.)(?<!(?-i:[A-Z])_)err(?:or|no)?|[a-z]+error|\w*exception"
    r"|bad|unexpected|fatal|panic(?:ked)?|unable|cannot|can't|could ?n[o']t|what(?=\(\))"
)
# Disks, accelerators and other adapters have queues too, and GitLab has MRs.
_names_something_else = _words(
    r"tcp|udp|https?|grpc|ssh|vpn|rdp|cxi|gni|psm[23]|efa|nvme|pcie|scsi|lpfc|qla2xxx|ena|gve|uring"
    r"|crypto\w*|qat|opencl|vulkan|gitlab|[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
)
_is_surely_rdma = _words(r"\w*rdma\w*|ibv|verbs|infiniband|roce|mlx[45]")
_before_is_code = lazily(
    r"\$\d+ = |\((?:gdb|lldb)\)|(?:^|\s)#\d+\s+(?:0x|\w+ \()|Breakpoint \d|(?:^|\s)(?://|/\*)"
    r"|printf\s*\(|perror\(|\b(?:raise|throw) [\w:.]+\(|\b(?:if|while) \(|\bcase \w*$|#\s*define"
    r"|\breturn \W$|\] = \W$|[=!]= ?$|^\s*(?:\||[-*] )|^#+ |`$|, \"$|<< \""
    r"|\b[ez]?grep\b|\becho\b|eq_read"
)
_after_is_code = lazily(r"%[sdmux]|\);\s*$|\{\w*\}|^\W*[=!]=")
_is_prose = lazily(
    r"\bI(?:'|\s[a-z]+\s)|\b(?:[Ww]e|[Yy]ou|[Mm]y|[Oo]ur|[Yy]our|[Ii]f|[Ww]hy|[Hh]ow|[Ss]ee|means?"
    r"|such as|e\.g\.|[Ff]or example|like|seeing|getting|usually|typically|often|may|might|should"
    r"|would|will|[Ff]ix(?:e[sd])?)[ ,]"
    r"|\b(?:[Ee]xpect(?:ed|ing)|[Ii]nject\w*|[Ss]imulat\w*)\W+(?:\w+\W+)?$"
)
_SMALL_WORDS = frozenset("the a an is are was that this and of when which it but or".split())
_OPERATIONS = frozenset("send recv receive read write tx rx".split())
_find_device = lazily(
    r"(?<!peer.)(?<!remote.)\b(?:dev|device|hca|nic|on)[=: ]+'?"
    rf"(?P<device>{RDMA_DEVICE}\w{{0,40}})\b"
)


def is_a_report(before: str, after: str) -> bool:
    """Whether the text around a message is a log's, and about RDMA or nothing in particular."""
    return not (
        _before_is_code(before)
        or _after_is_code(after)
        or _is_prose(before)
        or sum(word in _SMALL_WORDS for word in before.lower().split()) > 2
        or (_names_something_else(before) and not _is_surely_rdma(f"{before} {after}"))
    )


def wording_of(before: str, message: str) -> tuple[int]:
    """What one program's lines have in common, whichever request or rank they are about."""
    words = (word for word in re.findall(r"\w+", before[-80:]) if not re.search(r"\d", word))
    return (wording(" ".join([w for w in words if w.lower() not in _OPERATIONS][-3:]) + message),)


def device_in(text: str) -> str | None:
    """Only one that is introduced as such: a bare name may be the peer's."""
    match = _find_device(text)
    return match and match["device"]
