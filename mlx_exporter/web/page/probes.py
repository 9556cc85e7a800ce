"""Each probe's last result, and why it has not run since."""

from typing import NamedTuple

from mlx_exporter.probes import report
from mlx_exporter.probes.report import verdict_on
from mlx_exporter.probes.result import Skip
from mlx_exporter.probes.schedule import ProbeStatus
from mlx_exporter.web.page.words import when

_SKIPS = {
    Skip.CPU_BUSY: "the CPUs were busy",
    Skip.PORT_BUSY: "the port was busy",
    Skip.ANOTHER_PROBE: "another probe was running",
    Skip.PEER_BUSY: "the peer was busy",
}
# As the judge's finding, which is a warning since the fault may be at the other end.
_TONES = {"ok": "ok", "slow": "warning", "failed": "warning"}


class Trial(NamedTuple):
    name: str
    state: str
    tone: str
    path: str
    lines: list[str]
    checks: tuple[str, ...]


def trial_of(status: ProbeStatus, now: float) -> Trial:
    probe, result = status.probe, status.result
    state, lines = "skipped" if status.skipped else "not run yet", []
    checks = verdict_on(probe, result).checks if result else ()
    if result and status.ran_at:
        state = report.grade(probe, result)
        if state == "failed":
            lines.append(f"{report.measured(probe, result)}.")
        else:
            lines.append(f"{report.measured(probe, result)}; {report.expected(probe, result)}.")
        lines.append(f"Ran at {when(status.ran_at, now)}.")
        ends = ("From", result.near), ("To", result.far)
        lines += (f"{word} {end}." for word, end in ends if end and checks)
    if status.skipped:
        skip, at = status.skipped
        lines.append(f"Skipped at {when(at, now)}, as {_SKIPS[skip]} ({skip}).")
    path = f"{probe.test}, {report.path(probe)}"
    return Trial(probe.name, state, _TONES.get(state, "info"), path, lines, checks)
