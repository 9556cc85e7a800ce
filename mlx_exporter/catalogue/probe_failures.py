"""Why a probe can fail, and whether that points to a host's set-up or to the fabric."""

from enum import StrEnum
from typing import Literal


class Reason(StrEnum):
    """The values of the `reason` label."""

    COMPLETION_ERROR = "completion_error"
    NO_TRAFFIC = "no_traffic"
    TIMEOUT = "timeout"
    CONNECTION_LOST = "connection_lost"
    PEER_UNREACHABLE = "peer_unreachable"
    REFUSED_BY_PEER = "refused_by_peer"
    PORT_DOWN = "port_down"
    NO_SUCH_DEVICE = "no_such_device"
    MANAGEMENT_FUNCTION = "management_function"
    NO_USABLE_GID = "no_usable_gid"
    MEMLOCK = "memlock"
    PERFTEST_MISSING = "perftest_missing"
    PERFTEST_ERROR = "perftest_error"
    UNREADABLE_OUTPUT = "unreadable_output"


# "either" is a failure of perftest that we do not recognise. A probe reports it as failed, so that
# someone looks at the link. A sweep treats it like set-up, so that it blames no adapter wrongly.
AT_FAULT: dict[Reason, Literal["setup", "fabric", "either"]] = {
    Reason.COMPLETION_ERROR: "fabric",
    Reason.NO_TRAFFIC: "fabric",
    Reason.TIMEOUT: "fabric",
    Reason.CONNECTION_LOST: "fabric",
    Reason.PEER_UNREACHABLE: "fabric",
    Reason.REFUSED_BY_PEER: "setup",
    Reason.PORT_DOWN: "fabric",
    Reason.NO_SUCH_DEVICE: "setup",
    Reason.MANAGEMENT_FUNCTION: "setup",
    Reason.NO_USABLE_GID: "fabric",
    Reason.MEMLOCK: "setup",
    Reason.PERFTEST_MISSING: "setup",
    Reason.PERFTEST_ERROR: "either",
    Reason.UNREADABLE_OUTPUT: "either",
}
