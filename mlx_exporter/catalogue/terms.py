"""The fields that all advice has, whatever the kind of fault."""

from dataclasses import dataclass, replace
from typing import Literal

Owner = Literal["application", "host", "fabric", "none", "unknown"]
Severity = Literal["info", "warning", "critical"]
Confidence = Literal["high", "medium", "low"]

OWNERS: dict[Owner, str] = {
    "application": "the program that made the request, or its library",
    "host": "a host's drivers, firmware or PCIe set-up",
    "fabric": "the network path, or the peer at its end",
    "none": "nobody: this is a consequence of something else",
    "unknown": "not known from this error alone",
}
_PROGRAMS = ("NCCL", "NVSHMEM", "UCX", "perftest")


@dataclass(frozen=True, slots=True)
class Advice:
    meaning: str
    owner: Owner
    confidence: Confidence
    evidence: str
    causes: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()

    def led_by(self, check: str) -> "Advice":
        return replace(self, checks=tuple(dict.fromkeys((check, *self.checks))))

    def fitted(self, *producers: str | None) -> "Advice":
        """The advice for these programs: drop sentences for others, such as "NCCL: ..."."""
        others = tuple(f"{name}: " for name in _PROGRAMS if name.lower() not in producers)

        def fitting(sentences: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(sentence for sentence in sentences if not sentence.startswith(others))

        return replace(self, causes=fitting(self.causes), checks=fitting(self.checks))
