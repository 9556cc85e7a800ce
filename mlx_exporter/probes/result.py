"""The result of one run of a probe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated

import msgspec

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.values import Name


class Skip(StrEnum):
    """Why a run was not made. A skip is not a failure."""

    CPU_BUSY = "cpu_busy"
    PORT_BUSY = "port_busy"
    ANOTHER_PROBE = "another_probe"
    PEER_BUSY = "peer_busy"


class End(msgspec.Struct, frozen=True):
    """One end of a run, as it was at the time. Its fields are bounded, since a peer can send it."""

    device: Name
    port: int
    gid_index: int | None = None
    gid: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f:.]{2,45}\Z")] | None = None
    gid_type: Annotated[str, msgspec.Meta(pattern=r"^[\w /]{1,16}\Z")] | None = None
    lid: int | None = None
    netdev: Annotated[str, msgspec.Meta(pattern=r"^[!-~]{1,15}\Z")] | None = None
    mtu: int | None = None
    data_bytes_per_second: Annotated[float, msgspec.Meta(gt=0)] | None = None

    def __str__(self) -> str:
        gid = (
            self.gid
            and f"GID {self.gid} ({self.gid_type or 'type unknown'}, index {self.gid_index})"
        )
        facts = (
            f"{self.device} port {self.port}",
            gid,
            self.lid and f"LID {self.lid}",
            self.netdev and f"netdev {self.netdev}",
            self.mtu and f"MTU {self.mtu}",
        )
        return ", ".join(fact for fact in facts if fact)


@dataclass(frozen=True, slots=True)
class Measurement:
    bandwidth_bytes_per_second: float | None = None
    messages_per_second: float | None = None
    latency_median_seconds: float | None = None
    latency_mean_seconds: float | None = None
    latency_p99_seconds: float | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    reason: Reason
    # Never quotes perftest: this is logged, and the exporter may follow that log and count the
    # quoted error.
    explanation: str
    # These two are set for a failed completion.
    status: str | None = None
    vendor_syndrome: int | None = None


Outcome = Measurement | Failure | Skip


@dataclass(frozen=True, slots=True)
class ProbeResult:
    outcome: Outcome
    near: End | None = None
    far: End | None = None
    # What each side on this host printed last, if its failure was not recognised. Raw text is for
    # the terminal of whoever ran the probe: it is never served, saved or logged.
    last_words: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False)


class RunAbortedError(Exception):
    """Ends a run early, with its outcome."""

    def __init__(self, outcome: Failure | Skip) -> None:
        super().__init__(outcome)
        self.outcome = outcome


def failed(reason: Reason, explanation: str) -> RunAbortedError:
    return RunAbortedError(Failure(reason, explanation))
