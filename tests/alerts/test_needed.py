"""A scenario keeps each rule that could fire in it, or a quiet scenario would prove nothing."""

import pytest

from tests.alerts.needed import needed_rules

INPUTS = [{"__name__": "given", "check": "a"}]
RECORDS = [
    {"record": "later", "expr": "relabelled"},
    {"record": "relabelled", "expr": 'label_replace(given, "owner", "host", "", "")'},
    {"record": "copied", "expr": 'label_replace(given, "peer", "$1", "check", "(.*)")'},
    {"record": "labelled", "expr": "given", "labels": {"level": "info"}},
    {"record": "remembering", "expr": "missing or remembering"},
]


def is_kept(expr):
    alert = {"alert": "A", "expr": expr}
    return alert in needed_rules([*RECORDS, alert], INPUTS)


@pytest.mark.parametrize(
    "expr",
    [
        'given{check="a", device=""} > 1',
        'given{check=~"a|b", check!="b", check!~"c|d"}',
        "missing or given",
        "given unless missing",
        "absent(missing)",
        "absent_over_time(missing[5m])",
        "vector(time()) > scalar(missing)",
        "-sum(max_over_time((given)[5m:1m]))",
        'later{owner="host"}',
        'copied{peer="a"}',
        'labelled{level="info"}',
    ],
)
def test_an_alert_that_can_fire_is_kept(expr):
    assert is_kept(expr)


@pytest.mark.parametrize(
    "expr",
    ['given{check="b"}', "given and missing", "missing unless given", "count(remembering) > 0"],
)
def test_an_alert_that_cannot_fire_is_left_out(expr):
    assert not is_kept(expr)
