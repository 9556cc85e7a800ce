"""The parts of the runbooks and of the manual that come from the catalogue and the rules.

They are tables to look a name up in. `mlx-exporter explain NAME` prints the rest of its row.
"""

from collections.abc import Iterable, Sequence

from alerts.model import AlertRule
from mlx_exporter.catalogue.advice import BY_PAIR, BY_STATUS
from mlx_exporter.catalogue.check_columns import Alert
from mlx_exporter.catalogue.checks import CHECK_OF_THRESHOLD, CHECKS, THRESHOLDS, alert_names
from mlx_exporter.catalogue.job_checks import PROCESS_CHECKS
from mlx_exporter.catalogue.setup import BY_FAILURE
from mlx_exporter.catalogue.status import STATUSES, hex_code
from mlx_exporter.runtime.wording import span

_CRITICAL = "These checks can make the host critical:"
_KEEPS_OUT = "A warning from these checks drains no node, but keeps a drained node out of service:"
_HARMLESS = "These checks neither drain a node nor keep it out of service:"
_LOCAL = "Only `doctor` without `--url` makes these checks, and they have no alerts:"


def with_parts(page: str, **parts: str) -> str:
    """Replaces what stands between each part's two markers."""
    for name, text in parts.items():
        start = f"<!-- begin {name}: `make generated` writes this -->\n"
        before, rest = page.split(start)
        page = f"{before}{start}\n{text}\n\n{rest[rest.index(f'<!-- end {name} -->') :]}"
    return page


def alerts_table(rules: Sequence[AlertRule]) -> str:
    """A row for each severity and owner, since those two decide who is told."""
    rows = []
    for severity in "critical", "warning", "info":
        by_owner: dict[str, list[str]] = {}
        for rule in rules:
            if rule.severity == severity:
                wait = f" ({rule.wait})" if rule.wait else ""
                by_owner.setdefault(rule.owner or "by cause", []).append(_link(rule.name) + wait)
        rows += [(severity, owner, ", ".join(links)) for owner, links in sorted(by_owner.items())]
    return table(("Severity", "Owner", "Alerts"), rows)


def checks_tables() -> str:
    names: dict[str, list[str]] = {_CRITICAL: [], _KEEPS_OUT: [], _HARMLESS: [], _LOCAL: []}
    for name in CHECKS:
        names[_effect(name)].append(name)
    return "\n\n".join(
        f"{effect}\n\n{_checks_table(own, with_severity=effect == _CRITICAL)}"
        for effect, own in names.items()
    )


def _effect(name: str) -> str:
    check = CHECKS[name]
    if name in PROCESS_CHECKS:
        return _LOCAL
    if any(isinstance(alert, Alert) and alert.severity == "critical" for alert in check.alerts):
        return _CRITICAL
    return _KEEPS_OUT if check.keeps_node_out else _HARMLESS


def _checks_table(names: Iterable[str], *, with_severity: bool) -> str:
    rows = []
    for name in names:
        check = CHECKS[name]
        alerts = ", ".join(map(_link, alert_names(check)))
        row = f"`{name}`", f"{check.meaning} ({alerts})" if alerts else check.meaning
        rows.append((*row, check.levels) if with_severity else row)
    return table(("Check", "Finds", "Severity") if with_severity else ("Check", "Finds"), rows)


def thresholds_table() -> str:
    return table(
        ("Key", "Default", "Unit", "Check"),
        (
            (
                f"`{key}`",
                f"`{{above: {row.above}, within: {span(row.within_seconds)}}}`",
                row.unit,
                f"`{CHECK_OF_THRESHOLD[key]}`",
            )
            for key, row in THRESHOLDS.items()
        ),
    )


def _link(alert: str) -> str:
    return f"[{alert}](../alerts/runbooks.md#{alert.lower()})"


def errors() -> str:
    statuses = (
        (
            f"{status.code} `{status.name}`",
            BY_STATUS[status.name].meaning,
            BY_STATUS[status.name].owner,
            ", ".join(f"{hex_code(code)}" for name, code in sorted(BY_PAIR) if name == status.name),
        )
        for status in STATUSES
        if status.syndrome is not None
    )
    failures = ((f"`{name}`", row.meaning, row.owner) for name, row in BY_FAILURE.items())
    return "\n\n".join(
        [
            table(("Status", "Meaning", "Owner", "Known vendor syndromes"), statuses),
            table(("Set-up failure", "Meaning", "Owner"), failures),
        ]
    )


def table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    # A pipe ends a cell even inside backticks.
    lines = (head, ("---",) * len(head), *rows)
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )
