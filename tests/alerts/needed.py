"""The rules that can give a series in one scenario.

promtool parses every rule again at every step, which takes most of its time. So a scenario goes
without the rules that need a metric or a label's value that it never has. In doubt, a rule stays.
"""

import re
from collections import defaultdict

import promql_parser as promql

from tests.alerts.rules import nodes

_NEED_NO_SERIES = {"absent", "absent_over_time", "scalar"}


def needed_rules(rules, inputs):
    """`inputs` has the labels of each series, with `__name__`."""
    values = defaultdict(lambda: {""})
    for labels in inputs:
        for name, value in labels.items():
            values[name].add(value)
    for rule in rules:
        for name, value in _labels_written(rule):
            values[name].add(value)

    def has_output(rule):
        return _can_give_series(nodes(rule["expr"])[0], values)

    silent = [rule for rule in rules if "record" in rule]
    while names := {rule["record"] for rule in silent if has_output(rule)}:
        values["__name__"] |= names
        silent = [rule for rule in silent if rule["record"] not in names]
    return list(filter(has_output, rules))


def _labels_written(rule):
    """As (name, value). The value is None if it is computed."""
    if "record" in rule:
        yield from rule.get("labels", {}).items()
    for node in nodes(rule["expr"]):
        if isinstance(node, promql.Call) and node.func.name in {"label_replace", "label_join"}:
            name, value = (argument.val for argument in node.args[1:3])
            yield name, None if node.func.name == "label_join" or "$" in value else value
        elif isinstance(node, promql.AggregateExpr) and str(node.op) == "count_values":
            yield node.param.val, None


def _can_give_series(node, values):
    def can(operand):
        return _can_give_series(operand, values)

    match node:
        case promql.VectorSelector():
            is_known = node.name is None or node.name in values["__name__"]
            return is_known and all(_can_match(m, values[m.name]) for m in node.matchers.matchers)
        case promql.MatrixSelector():
            return can(node.vector_selector)
        case promql.BinaryExpr() if str(node.op) == "or":
            return can(node.lhs) or can(node.rhs)
        case promql.BinaryExpr():
            return can(node.lhs) and (str(node.op) == "unless" or can(node.rhs))
        case promql.Call():
            return node.func.name in _NEED_NO_SERIES or all(map(can, node.args))
        case promql.AggregateExpr() | promql.ParenExpr() | promql.SubqueryExpr():
            return can(node.expr)
    return True


def _can_match(matcher, values):
    if None in values:
        return True
    if matcher.op in (promql.MatchOp.Equal, promql.MatchOp.NotEqual):
        matches = {value == matcher.value for value in values}
    else:
        matches = {bool(re.fullmatch(matcher.value, value)) for value in values}
    return (matcher.op in (promql.MatchOp.Equal, promql.MatchOp.Re)) in matches
