"""Verbs' asynchronous events, as NCCL, UCX, SPDK, Mooncake and GPFS log them.

They are told apart by the event's text, since NCCL's words around it changed between versions.
"""

import re
from functools import partial

from mlx_exporter.logs.parse.formats.syntax import any_of, event
from mlx_exporter.logs.parse.records import Notice

# event: its name in `enum ibv_event_type`, then its text in libibverbs and in the kernel
_FAULTS = {
    "cq_error": ("CQ_ERR", "CQ error"),
    "qp_error": ("QP_FATAL", "local work queue catastrophic error", "QP fatal error"),
    "qp_request_error": (
        "QP_REQ_ERR",
        "invalid request local work queue error",
        "QP request error",
    ),
    "qp_access_error": (
        "QP_ACCESS_ERR",
        "local access violation work queue error",
        "QP access error",
    ),
    "path_migration_error": (
        "PATH_MIG_ERR",
        "path migration request error",
        "path migration error",
    ),
    "device_fatal": ("DEVICE_FATAL", "local catastrophic error", "device fatal error"),
    "port_error": ("PORT_ERR", "port error"),
    "srq_error": ("SRQ_ERR", "SRQ catastrophic error", "SRQ error"),
    "wq_error": ("WQ_FATAL", "WQ fatal"),
    "gid_change": ("GID_CHANGE", "GID table change", "GID table changed", "GID changed"),
}
_BY_TEXT = {text.lower(): name for name, texts in _FAULTS.items() for text in texts}
_TEXT = rf"(?:IBV_EVENT_)?(?P<text>{any_of(list(_BY_TEXT))})\b"


def _named(fault: Notice, match: re.Match[str], _before: str) -> Notice:
    fault.code = _BY_TEXT[" ".join(match["text"].lower().split())]
    return fault


_event = partial(event, "", refine=_named)
_NCCL = r"NET/IB\w*+\s*+: %device:\d++ "

FORMATS = (
    _event("async event", rf"Async event on %device: {_TEXT}"),
    _event("async event", rf"async event {_TEXT} (?:on|for context) %device"),
    _event("async event", rf"[aA]sync event\s*+: {_TEXT}", before=_NCCL),
    _event("async error event", rf"async error event\s*+: {_TEXT}", before=_NCCL),
    _event(
        "async fatal event",
        rf"async fatal event(?: on (?>(?:[^:]++|:(?!\s))+))?: {_TEXT}",
        before=_NCCL,
    ),
    event(
        "gid_change",
        "GID table changed",
        r"GID table changed",
        before=f"{_NCCL}$",
        needs_before=True,
    ),
)
