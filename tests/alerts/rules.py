"""The shipped rules, as data."""

from functools import cache

import promql_parser
import pytest
import yaml

from mlx_exporter.catalogue.check_columns import Alert
from mlx_exporter.catalogue.checks import CHECKS
from tests.support.paths import RULE_FILES


def read_all(paths, key):
    return [own for path in paths for own in yaml.load(path.read_text(), yaml.CSafeLoader)[key]]


@cache
def selectors(expr):
    found = []

    def visit(node):
        node = getattr(node, "vector_selector", node)
        if isinstance(node, promql_parser.VectorSelector):
            found.append(node)

    promql_parser.walk(promql_parser.parse(expr), pre_visit=visit)
    return found


RULES = [rule for group in read_all(RULE_FILES, "groups") for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
# The alerts that are generated from the catalogue, each with the names of its checks.
CHECKS_OF_ALERT = {
    alert.name: [name for name, other in CHECKS.items() if alert in other.alerts]
    for check in CHECKS.values()
    for alert in check.alerts
    if isinstance(alert, Alert)
}
each_alert = pytest.mark.parametrize("alert", ALERTS.values(), ids=ALERTS)
