"""The answer of `doctor --process`: its points, and the host's findings on its own devices."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from rich.console import Group
from rich.text import Text

from mlx_exporter.catalogue.finding import Finding, worst_first
from mlx_exporter.cli import terminal
from mlx_exporter.cli.doctor.process import POINTS, Outcome, Passed
from mlx_exporter.health.checks import Functions, Results, run_checks
from mlx_exporter.health.observation import Observation, Problem, Unknown
from mlx_exporter.host.access import Access
from mlx_exporter.runtime.wording import printable

# In a container these describe only its view of the host, or repeat a point.
_LEFT_OUT = ("counters_hidden", "no_routable_gid", "gpudirect_missing")
_HEADLINES = {
    True: ("This process can use RDMA.", "bold green"),
    False: ("This process cannot use RDMA.", "bold red"),
    None: ("It is not known whether this process can use RDMA.", "yellow"),
}
_STYLES = {"ok": "green", "not checked": "dim", "warning": "yellow", "critical": "bold red"}


class Answer(NamedTuple):
    of_process: Results
    # By check. A point can pass and still have a warning.
    passed: dict[str, str]
    of_devices: list[Finding]

    @property
    def can_use_rdma(self) -> bool | None:
        findings, not_checked = self.of_process
        if any(finding.severity == "critical" for finding in findings):
            return False
        return None if any(POINTS[own.check].is_essential for own in not_checked) else True

    @property
    def headline(self) -> str:
        return _HEADLINES[self.can_use_rdma][0]

    def as_json(self) -> dict[str, object]:
        passed = [{"check": check, "message": message} for check, message in self.passed.items()]
        return {"can_use_rdma": self.can_use_rdma, "passed": passed}

    def show(self) -> None:
        output, table = terminal.console(), terminal.table("Point", "Result", "Detail")
        for check, point in POINTS.items():
            for result, lines in self._results(check):
                detail = Group(*(terminal.prose(printable(line)) for line in lines))
                table.add_row(point.title, Text(result, _STYLES[result]), detail)
        output.print(self.headline, style=_HEADLINES[self.can_use_rdma][1])
        output.print()
        output.print(table)

    def _results(self, check: str) -> Iterator[tuple[str, list[str]]]:
        findings, not_checked = self.of_process
        if check in self.passed:
            yield "ok", [self.passed[check]]
        yield from ((f.severity, [f.message, f.advice]) for f in findings if f.check == check)
        yield from (
            ("not checked", [f"Because {n.because}."]) for n in not_checked if n.check == check
        )


def answer_for(access: Access, seen: Observation) -> Answer:
    outcomes = {check: list(point.judge(access)) for check, point in POINTS.items()}
    functions: Functions = {check: partial(_not_passed, own) for check, own in outcomes.items()}
    passed = {c: own.message for c in outcomes for own in outcomes[c] if isinstance(own, Passed)}
    of_devices = (
        finding
        for finding in run_checks(seen).findings
        if finding.device in access.opened
        and finding.severity != "info"
        and finding.check not in _LEFT_OUT
    )
    return Answer(run_checks(seen, functions), passed, worst_first(of_devices))


def _not_passed(outcomes: list[Outcome], _seen: Observation) -> list[Problem | Unknown]:
    return [own for own in outcomes if not isinstance(own, Passed)]
