"""Which pages come when links fall together. `alerts/tests/facts.yml` checks their words."""

from dataclasses import dataclass

import pytest

from tests.alerts.scenarios import drops, lost_port, promtool, selector
from tests.support.paths import RULE_FILES
from tests.support.tools import run

RAIL = 'alertname="MlxRailDown", device="mlx5_0"'


@dataclass
class Link:
    """Times are in steps of 30 s."""

    host: int
    device: int = 0
    switch: str | None = None
    falls: int = 2
    returns: int = 99

    @property
    def at(self):
        return {"job": "rdma", "instance": f"n{self.host}", "device": f"mlx5_{self.device}"}

    def series(self):
        return self.port_down() | (self.neighbor(self.switch, port=1) if self.switch else {})

    def port_down(self):
        return lost_port(self.falls, self.returns, step_seconds=30, port=1, **self.at)

    def netdev_drop(self):
        return drops(self.falls, step_seconds=30, netdev="eth0", **self.at)

    def neighbor(self, switch, **place):
        return {selector("mlx_port_neighbor_info", switch_id=switch, **self.at, **place): "1x99"}


class BondMember(Link):
    """The bond stays up through its other member, on switch z."""

    def series(self):
        other = self.neighbor("z", port=1, netdev="eth1")
        return self.netdev_drop() | self.neighbor(self.switch, port=1, netdev="eth0") | other


class WholeBond(Link):
    """Without ethtool's statistics. Its other member has no known switch."""

    def series(self):
        netdev = {selector("mlx_netdev_up", netdev="eth0", **self.at): f"1x{self.falls - 1} 0x99"}
        return self.port_down() | netdev | self.neighbor(self.switch, netdev="eth0")


class Bounce(Link):
    """An Ethernet link that is back before the next scrape."""

    def series(self):
        return self.netdev_drop() | self.neighbor(self.switch, port=1)


class FirstPort(Link):
    """The device's second port stays up, on switch z."""

    def series(self):
        return super().series() | self.neighbor("z", port=2)


def switch(name):
    return f'alertname="MlxSwitchDown", switch_id="{name}"'


def port(host, device=0):
    return f'alertname="MlxPortDown", instance="n{host}", device="mlx5_{device}"'


def on(name, hosts, devices=(0,), **times):
    return [Link(host, device, name, **times) for host in hosts for device in devices]


# The links, every page that ever fires, and the minutes to watch.
CASES = {
    "two hosts with four rails": (on("a", (1, 2), range(4)), [switch("a")], 6),
    "three hosts and three names": ([Link(n, n, "a") for n in (1, 2, 3)], [switch("a")], 6),
    "one host and a stranger": (
        on("a", [1], range(3)) + on("a", [2]),
        [port(1, 0), port(1, 1), port(1, 2), port(2)],
        6,
    ),
    "minutes apart": (on("a", (1, 2)) + on("a", [3], falls=8), [port(1), port(2)], 6),
    "three switches": ([Link(n, 0, f"s{n}") for n in (1, 2, 3)], [port(1), port(2), port(3)], 6),
    "six switches": ([Link(n, 0, f"s{n}") for n in range(6)], [RAIL], 6),
    "a stranger on another switch": (
        on("a", (1, 2, 3)) + on("b", [4]),
        [switch("a"), port(4)],
        6,
    ),
    "half surveyed": (on("a", (1, 2, 3)) + on(None, (4, 5, 6)), [switch("a")], 6),
    "one surveyed": (on("a", [1]) + on(None, (2, 3)), [RAIL], 6),
    "the surveyed fall a scrape later": (
        on(None, (4, 5, 6)) + on("a", (1, 2, 3), falls=3),
        [switch("a")],
        6,
    ),
    "the surveyed fall after the rail's page": (
        on(None, (4, 5, 6)) + on("a", (1, 2, 3), falls=5),
        [RAIL],
        7,
    ),
    "the others fall after the switch's page": (
        on("a", (1, 2, 3)) + on(None, (4, 5, 6), falls=5),
        [switch("a")],
        7,
    ),
    "a second outage on the rail": (
        on("a", (1, 2, 3)) + on(None, (4, 5, 6), falls=10),
        [switch("a"), RAIL],
        7,
    ),
    "the others return later, and one never": (
        on("a", (1, 2, 3), returns=6) + on(None, (4, 5, 6), returns=10) + on("a", [7]),
        [switch("a"), port(7)],
        20,
    ),
    "a member of each bond": ([BondMember(n, 0, "a", 11) for n in (1, 2, 3)], [switch("a")], 7),
    "whole bonds": ([WholeBond(n, 0, "a") for n in (1, 2, 3)], [switch("a")], 3),
    "a bounce on RoCE": ([Bounce(n, 0, "a", 11) for n in (1, 2, 3)], [switch("a")], 7),
    "a port stays down on each of three switches": (
        [Link(n, 0, f"s{n % 3}", returns=6 if n > 2 else 99) for n in range(9)],
        [*(switch(f"s{n}") for n in range(3)), port(0), port(1), port(2)],
        18,
    ),
    "one of two ports": ([FirstPort(n, 0, "a") for n in (1, 2, 3)], [switch("a")], 3),
}


@pytest.mark.parametrize(("links", "pages", "minutes"), CASES.values(), ids=CASES)
def test_links_that_fall_give_these_pages(tmp_path, links, pages, minutes):
    fired = f'max_over_time(ALERTS{{alertstate="firing", severity="critical"}}[{minutes}m])'
    check = {
        "expr": f"group by (alertname, instance, device, switch_id) ({fired})",
        "eval_time": f"{minutes}m",
        "exp_samples": [{"labels": f"{{{page}}}", "value": 1} for page in pages],
    }
    inputs = {name: values for link in links for name, values in link.series().items()}
    rules = [path for path in RULE_FILES if path.stem == "links"]

    run(*promtool(tmp_path, inputs, rules, step_seconds=30, promql_expr_test=[check]))
