"""Which of several entries counts, in `fleet` and `postmortem`, when they lead to one exporter."""

import pytest

from mlx_exporter.cli.host_lists import each_host_once, targets_of
from mlx_exporter.cli.remote import Reply
from tests.fleet.reports import host


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("entries", "nodes", "kept"),
    [
        ("192.0.2.1 localhost n1", [], ["n1"]),
        ("n1 alias", [], ["alias"]),
        ("n1 alias 192.0.2.1", ["n1"], ["n1"]),
        ("{node} alias", ["n1", "n2"], ["n1", "n2"]),
        ("{node}:1 {node}:2", ["n1"], ["n1"]),
    ],
)
def test_entries_of_one_exporter(entries, nodes, kept, order):
    report = host(1, exporter_id="e1").report
    targets = targets_of(entries.split()[::order], nodes, "--hosts")

    replies = each_host_once(targets, nodes, lambda urls: (Reply(u, report, 0, 0) for u in urls))

    assert [target.host for target, _ in replies] == kept
