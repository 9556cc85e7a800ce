"""Every selector of the shipped rules and dashboards, and what is asked of it."""

import re
from typing import NamedTuple

import promql_parser as promql

from tests.alerts.rules import ALERTS, RULES
from tests.grafana.committed import DASHBOARDS, interpolate


def _expressions(node):
    """At any depth, so that a collapsed row's panels and a dashboard's annotations count."""
    if isinstance(node, dict):
        yield from [node["expr"]] if "expr" in node else ()
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _expressions(child)


PANEL_QUERIES = sorted({interpolate(expr) for expr in _expressions(DASHBOARDS)})
# The templates of alerts and the variables of dashboards hold pieces of queries.
_PIECES = [a["annotations"] for a in ALERTS.values()] + [
    d["templating"] for d in DASHBOARDS.values()
]


class Use(NamedTuple):
    selector: promql.VectorSelector
    # The number that it is compared with, if nothing else is asked of it.
    equals: float | None = None

    def reads(self, name, labels, value):
        """A label that the sample lacks may be added by Prometheus, so it counts as a match."""
        labels = {**labels, "__name__": name}
        return (
            self.equals in (None, value)
            and self.selector.name in (None, name)
            and all(
                _matches(m, labels[m.name])
                for m in self.selector.matchers.matchers
                if m.name in labels
            )
        )


def shipped_uses():
    named = set(re.findall(r"\bmlx_\w+", str(_PIECES).replace("\\n", " ")))
    queries = [*(rule["expr"] for rule in RULES), *PANEL_QUERIES, *named]
    return [use for query in queries for use in uses_in(promql.parse(query))]


def uses_in(node):
    if isinstance(node, promql.VectorSelector):
        yield Use(node)
    elif isinstance(node, promql.BinaryExpr):
        is_equality = str(node.op) == "==" and not (node.modifier and node.modifier.return_bool)
        kinds = type(node.lhs), type(node.rhs)
        if is_equality and kinds == (promql.VectorSelector, promql.NumberLiteral):
            yield Use(node.lhs, node.rhs.val)
        else:
            yield from uses_in(node.lhs)
            yield from uses_in(node.rhs)
    else:
        children = [getattr(node, name, None) for name in ("expr", "param", "vector_selector")]
        for child in filter(None, [*children, *getattr(node, "args", ())]):
            yield from uses_in(child)


def _matches(matcher, value):
    is_regex = matcher.op in (promql.MatchOp.Re, promql.MatchOp.NotRe)
    is_same = bool(re.fullmatch(matcher.value, value)) if is_regex else matcher.value == value
    return is_same == (matcher.op in (promql.MatchOp.Re, promql.MatchOp.Equal))
