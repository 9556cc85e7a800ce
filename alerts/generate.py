"""Puts the rules into their files, and their tables into the manual."""

from pathlib import Path

from alerts import (
    batch_hosts,
    completions,
    differences,
    exporter,
    facts,
    findings,
    flaps,
    manual,
    outages,
    pauses,
    probes,
    setup,
    suspects,
)
from alerts.config_tables import config_tables
from alerts.model import AlertRule, Group, to_yaml

_ROOT = Path(__file__).parents[1]


def groups() -> list[Group]:
    # An alert that can be held back must come after the rules that decide that, in their group.
    own = list(findings.alert_rules())
    held = [rule for alert, rule in own if alert.held_back_by]
    others = [rule for alert, rule in own if not alert.held_back_by]
    of_findings = "Each alert is a finding of the exporter, and so follows its thresholds."
    return [
        # In one group, so that a victim's blame is never read later than its error.
        Group(
            "cqe",
            f"{batch_hosts.__doc__}\n{suspects.__doc__}\n{completions.__doc__}",
            [*batch_hosts.RECORDS, *suspects.RULES, *completions.RULES],
        ),
        Group("setup", str(setup.__doc__), setup.RULES),
        Group(
            "links",
            f"{outages.__doc__}\n{flaps.__doc__}",
            [
                *findings.RECORDS,
                *outages.LOST_LINKS,
                *facts.RECORDS,
                *outages.OUTAGES,
                *held,
                findings.PAGE_HELD_BACK,
                *probes.OF_LINKS,
            ],
        ),
        Group(
            "traffic",
            f"Links that are up, and carry traffic badly. {of_findings}\n\n{pauses.__doc__}",
            [*pauses.RULES, *(rule for rule in others if rule.owner == "fabric")],
        ),
        Group(
            "adapters",
            f"Adapters, their firmware and their slots. {of_findings}\n\n{differences.__doc__}",
            [*(rule for rule in others if rule.owner != "fabric"), *differences.RULES],
        ),
        Group("probes", str(probes.__doc__), probes.RULES),
        Group("exporter", str(exporter.__doc__), exporter.RULES),
    ]


def generated_files() -> dict[Path, str]:
    alerts = [rule for group in groups() for rule in group.rules if isinstance(rule, AlertRule)]
    config_parts, host_parts = config_tables()
    pages = {
        "alerts/runbooks.md": {"errors": manual.errors()},
        "docs/alerts.md": {"alerts": manual.alerts_table(alerts)},
        "docs/configuration.md": config_parts,
        "docs/host.md": {"checks": manual.checks_tables(), "thresholds": manual.thresholds_table()}
        | host_parts,
    }
    return {
        _ROOT / "alerts" / "rules" / f"{group.name}.yml": to_yaml(group) for group in groups()
    } | {
        _ROOT / name: manual.with_parts((_ROOT / name).read_text("utf-8"), **parts)
        for name, parts in pages.items()
    }
