"""Runs the checks of the catalogue.

A check is the function in this package that has its row's name, or else its row's thresholds.
"""

from collections.abc import Callable, Iterable
from functools import partial
from types import ModuleType
from typing import NamedTuple

from mlx_exporter.catalogue.checks import CHECKS
from mlx_exporter.catalogue.finding import Finding, NotChecked
from mlx_exporter.health.checks import (
    adapters,
    cables,
    devices,
    events,
    gpudirect,
    growth,
    job_settings,
    ports,
    repairs,
)
from mlx_exporter.health.context import with_context
from mlx_exporter.health.observation import (
    USUAL_ADVICE,
    Observation,
    Problem,
    Unknown,
    Where,
    link_of,
)
from mlx_exporter.store.health import ADAPTER

Functions = dict[str, Callable[[Observation], Iterable[Problem | Unknown]]]


def functions_in(*modules: ModuleType) -> Functions:
    return {name: own for module in modules for name, own in vars(module).items() if name in CHECKS}


HOST_CHECKS = functions_in(
    adapters, cables, devices, events, gpudirect, growth, job_settings, ports, repairs
) | {name: partial(growth.over_thresholds, name) for name, row in CHECKS.items() if row.thresholds}


class Results(NamedTuple):
    findings: list[Finding]
    not_checked: list[NotChecked]


def run_checks(seen: Observation, functions: Functions = HOST_CHECKS) -> Results:
    findings, not_checked = [], []
    for name in CHECKS:
        for found in functions[name](seen) if name in functions else ():
            if isinstance(found, Unknown):
                not_checked.append(NotChecked(name, found.because))
            else:
                findings.append(with_context(_finding(name, found, seen), found, seen))
    return Results(findings, list(dict.fromkeys(not_checked)))


def _finding(check: str, problem: Problem, seen: Observation) -> Finding:
    row, where, details = CHECKS[check], problem.where, problem.details
    in_maintenance = _is_in_maintenance(check, problem, seen)
    if in_maintenance:
        problem = problem.as_warning("It is in a maintenance window.")
    fields = {
        "device": where.place,
        "address": _function_of_port(where, seen) or where.pci_address or where.place,
        "place": details.get("netdev", where.port),
        "flags": seen.invocation.flags,
    }
    usual = row.advice.format_map(where._asdict() | fields | details)
    as_warning = row.keeps_node_out if problem.keeps_node_out is None else problem.keeps_node_out
    return Finding(
        check,
        problem.severity,
        problem.message,
        (problem.advice or USUAL_ADVICE).replace(USUAL_ADVICE, usual),
        *where,
        since=problem.since,
        details=details,
        brief=problem.brief,
        until=problem.until,
        keeps_node_out=as_warning if problem.severity == "warning" else problem.severity != "info",
        in_maintenance=in_maintenance,
    )


def _function_of_port(where: Where, seen: Observation) -> str | None:
    ports = seen.snapshot.ports() if where.port else ()
    return next(
        (p.facts.pci_address for d, p in ports if (d.name, p.number) == (where.device, where.port)),
        None,
    )


def _is_in_maintenance(check: str, problem: Problem, seen: Observation) -> bool:
    """A window over some links covers their faults, and none of the adapter's own."""
    past, is_of_link = seen.past_at(problem.where), CHECKS[check].owner == "fabric"
    link = link_of(problem, past) if is_of_link else ADAPTER
    # An event names no port.
    is_any_link = is_of_link and link == ADAPTER and bool(past.windows)
    return problem.is_planned or is_any_link or bool(seen.window_over(past, link))
