"""Runs the checks of the catalogue.

A check is the function in this package that has its row's name, or else its row's thresholds.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import ModuleType

from mlx_exporter.catalogue.checks import CHECKS
from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.health.checks import adapters, cables, devices, events, growth, ports
from mlx_exporter.health.observation import USUAL_ADVICE, Observation, Problem

Functions = dict[str, Callable[[Observation], Iterable[Problem]]]


def functions_in(*modules: ModuleType) -> Functions:
    return {name: own for module in modules for name, own in vars(module).items() if name in CHECKS}


HOST_CHECKS = functions_in(adapters, cables, devices, events, growth, ports) | {
    name: partial(growth.over_thresholds, name) for name, row in CHECKS.items() if row.thresholds
}


def run_checks(seen: Observation, functions: Functions = HOST_CHECKS) -> Iterator[Finding]:
    for name in CHECKS:
        for problem in functions[name](seen) if name in functions else ():
            yield _finding(name, problem)


def _finding(check: str, problem: Problem) -> Finding:
    where, details = problem.where, problem.details
    place = details.get("netdev", where.port)
    usual = CHECKS[check].advice.format_map({**where._asdict(), **details, "place": place})
    advice = (problem.advice or USUAL_ADVICE).replace(USUAL_ADVICE, usual)
    return Finding(
        check,
        problem.severity,
        problem.message,
        advice,
        *where,
        since=problem.since,
        details=details,
    )
