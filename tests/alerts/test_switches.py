"""Which pages come when links fall together. `alerts/tests/facts.yml` checks their words."""

from dataclasses import dataclass

import pytest
import yaml

from tests.support.paths import RULE_FILES
from tests.support.tools import run, tool

RAIL = 'alertname="MlxRailDown", device="mlx5_0"'


@dataclass
class Link:
    """Times are in steps of 30 s."""

    host: int
    device: int = 0
    switch: str | None = None
    falls: int = 2
    returns: int = 99

    def series(self):
        at = f'job="rdma", instance="n{self.host}", device="mlx5_{self.device}", port="1"'
        yield f"mlx_port_state_id{{{at}}}", self.values(4, 1, 4)
        if self.switch:
            yield f'mlx_port_neighbor_info{{{at}, switch_id="{self.switch}"}}', "1x99"

    def values(self, before, during, after):
        return f"{before}x{self.falls - 1} {during}x{self.returns - self.falls - 1} {after}x99"


class BondMember(Link):
    """The bond stays up through its other member, on switch z."""

    def series(self):
        at = f'job="rdma", instance="n{self.host}", device="mlx5_{self.device}"'
        yield f'mlx_eth_link_down_events_phy_total{{{at}, netdev="eth0"}}', self.values(0, 1, 1)
        for netdev, switch in ("eth0", self.switch), ("eth1", "z"):
            member = f'port="1", netdev="{netdev}", switch_id="{switch}"'
            yield f"mlx_port_neighbor_info{{{at}, {member}}}", "1x99"


class WholeBond(Link):
    """Without ethtool's statistics. Its other member has no known switch."""

    def series(self):
        at = f'job="rdma", instance="n{self.host}", device="mlx5_{self.device}"'
        yield f'mlx_port_state_id{{{at}, port="1"}}', self.values(4, 1, 4)
        yield f'mlx_netdev_up{{{at}, netdev="eth0"}}', self.values(1, 0, 1)
        yield f'mlx_port_neighbor_info{{{at}, netdev="eth0", switch_id="{self.switch}"}}', "1x99"


class Bounce(Link):
    """An Ethernet link that is back before the next scrape."""

    def series(self):
        at = f'job="rdma", instance="n{self.host}", device="mlx5_{self.device}"'
        yield f'mlx_eth_link_down_events_phy_total{{{at}, netdev="eth0"}}', self.values(0, 1, 1)
        yield f'mlx_port_neighbor_info{{{at}, port="1", switch_id="{self.switch}"}}', "1x99"


class FirstPort(Link):
    """The device's second port stays up, on switch z."""

    def series(self):
        yield from super().series()
        at = f'job="rdma", instance="n{self.host}", device="mlx5_{self.device}", port="2"'
        yield f'mlx_port_neighbor_info{{{at}, switch_id="z"}}', "1x99"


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
    inputs = [{"series": s, "values": v} for link in links for s, v in link.series()]
    tests = {
        "rule_files": [str(path) for path in RULE_FILES if path.stem == "links"],
        "evaluation_interval": "30s",
        "tests": [{"interval": "30s", "input_series": inputs, "promql_expr_test": [check]}],
    }
    (path := tmp_path / "scenario.yml").write_text(yaml.safe_dump(tests))

    run(tool("promtool"), "test", "rules", path)
