"""The shipped rules, as data."""

from functools import cache

import promql_parser
import pytest
import yaml

from mlx_exporter.catalogue.check_columns import Alert
from mlx_exporter.catalogue.checks import CHECKS
from tests.support.paths import RULE_FILES


class _Loader(yaml.CSafeLoader):
    """To promtool, `0x10` is a series of zeros, and no hexadecimal number."""


_Loader.add_constructor(
    "tag:yaml.org,2002:int", lambda _, node: node.value if "x" in node.value else int(node.value)
)


def read_all(paths, key):
    return [own for path in paths for own in yaml.load(path.read_text(), _Loader)[key]]


@cache
def groups_in(path):
    return read_all([path], "groups")


@cache
def nodes(expr):
    """Of its syntax tree, with the root first."""
    found = []
    promql_parser.walk(promql_parser.parse(expr), pre_visit=found.append)
    return found


@cache
def selectors(expr):
    inner = (getattr(node, "vector_selector", node) for node in nodes(expr))
    return [node for node in inner if isinstance(node, promql_parser.VectorSelector)]


RULES = [rule for path in RULE_FILES for group in groups_in(path) for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
# The alerts that are generated from the catalogue, each with the names of its checks.
CHECKS_OF_ALERT = {
    alert.name: [name for name, other in CHECKS.items() if alert in other.alerts]
    for check in CHECKS.values()
    for alert in check.alerts
    if isinstance(alert, Alert)
}
each_alert = pytest.mark.parametrize("alert", ALERTS.values(), ids=ALERTS)
