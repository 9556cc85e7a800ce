"""Rules as values, and the YAML that Prometheus loads."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import dedent, fill, indent

from alerts import templates
from mlx_exporter.catalogue.terms import Owner, Severity

_WIDTH = 98


@dataclass(frozen=True)
class Record:
    name: str
    expr: str
    comment: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class AlertRule:
    name: str
    severity: Severity
    # None if the series has an `owner` label of its own.
    owner: Owner | None
    expr: str
    # These two can hold the `{fields}` of `templates.expand`.
    summary: str
    description: str
    wait: str = ""
    dashboard: str = templates.NODE_DASHBOARD
    comment: str = ""


@dataclass(frozen=True)
class Group:
    """One file. Prometheus evaluates its rules in order, and different groups at any time."""

    name: str
    comment: str
    rules: Sequence[Record | AlertRule]


def to_yaml(group: Group) -> str:
    head = _comment(
        f"{dedent(group.comment)}\n\n`make generated` writes this file. Do not edit it."
    )
    rules = "\n\n".join("\n".join(_lines(rule)) for rule in group.rules)
    return f"{head}\ngroups:\n  - name: mlx-{group.name}\n    rules:\n{indent(rules, ' ' * 6)}\n"


def _lines(rule: Record | AlertRule) -> Iterator[str]:
    if rule.comment:
        yield _comment(rule.comment)
    yield f"- {'record' if isinstance(rule, Record) else 'alert'}: {rule.name}"
    yield "  expr: |"
    yield indent(dedent(rule.expr).strip(), " " * 4)
    if isinstance(rule, Record):
        if rule.labels:
            yield f"  labels: {json.dumps(rule.labels)}"
        return
    if rule.wait:
        yield f"  for: {rule.wait}"
    owner = f", owner: {rule.owner}" if rule.owner else ""
    yield f"  labels: {{severity: {rule.severity}{owner}}}"
    yield "  annotations:"
    yield f"    runbook: alerts/runbooks.md#{rule.name.lower()}"
    annotations = {
        "summary": templates.expand(rule.summary),
        "description": templates.expand(rule.description),
        "runbook_url": f"{templates.site('runbooks')}#{rule.name.lower()}",
        "dashboard_url": templates.site("grafana") + rule.dashboard,
    }
    for name, text in annotations.items():
        yield f"    {name}: >-"
        yield indent(_folded(text), " " * 6)


def _comment(text: str) -> str:
    """A blank line separates paragraphs, and a line that begins with `- ` starts a list item."""
    paragraphs = (re.split(r"\n(?=- )", own) for own in dedent(text).strip().split("\n\n"))
    return "\n#\n".join(
        "\n".join(indent(_wrapped(item, "  " * item.startswith("- ")), "# ") for item in items)
        for items in paragraphs
    )


def _folded(template: str) -> str:
    """Breaks only at spaces, which YAML's folded style puts back, and not inside short actions."""
    text = re.sub(r"\{\{.{,70}?\}\}", lambda m: m[0].replace(" ", "\0"), " ".join(template.split()))
    return "\n".join(map(_wrapped, re.split(r" (?=\{\{-)", text))).replace("\0", " ")


def _wrapped(text: str, hanging: str = "") -> str:
    words = " ".join(text.split())
    return fill(
        words, _WIDTH, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )
