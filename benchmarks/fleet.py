"""The rules and the fleet dashboard, in a real Prometheus with an hour of 100 and 1,000 nodes."""

import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.make_fleet import (
    ODD_EVERY,
    RACK,
    STEP_SECONDS,
    STEPS,
    scrape_of_one_node,
    write_fleet,
)
from benchmarks.measure import Targets, running
from tests.alerts.rules import RULES
from tests.grafana.committed import interpolate, panels_of
from tests.grafana.reading import offered
from tests.support.paths import ROOT, RULE_FILES
from tests.support.prometheus import Prometheus
from tests.support.tools import run as run_tool
from tests.support.tools import tool
from tests.support.waiting import wait_for

_NODES = 1000
# The time to load one series of 1,000 nodes, so that the samples end as the rules begin.
_LOADING_SECONDS = 1.1
_TIME_VARIABLES = {"__rate_interval": "4m", "__interval": "1m"}


def run(folder: Path, targets: Targets) -> None:
    dashboard = (ROOT / "grafana" / "dashboards" / "fleet.json").read_text()
    used = set(re.findall(r"mlx_\w+", dashboard + " ".join(rule["expr"] for rule in RULES)))
    samples, down = scrape_of_one_node(folder), scrape_of_one_node(folder / "down", is_down=True)
    # Series that no query selects cost a query nothing, and would triple the loading time.
    loaded, down = ([s for s in own if re.split("[{ ]", s)[0] in used] for own in (samples, down))
    print(f"a node with 8 devices has {len(samples)} series, of which queries use {len(loaded)}")
    lean = scrape_of_one_node(folder / "lean", "lean")
    targets.at_most(f"lean profile's {len(lean)} series, of all", len(lean) / len(samples), 0.5)

    usual, large = (
        _measure(folder / f"fleet{nodes}", nodes, loaded, down, json.loads(dashboard), targets)
        for nodes in (_NODES // 10, _NODES)
    )
    targets.at_most("seconds for all rule groups", large[0], 3)
    targets.at_most("seconds for the dashboard's queries, in turn", large[1], 5)
    targets.tenfold("the rules' time", large[0] / usual[0])
    targets.tenfold("the dashboard's time", large[1] / usual[1])


def _measure(
    folder: Path, nodes: int, loaded: list[str], down: list[str], dashboard: dict, targets: Targets
) -> tuple[float, float]:
    """The seconds that the rules take, and those that the dashboard takes."""
    folder.mkdir()
    prometheus, end = Prometheus(folder / "prometheus", [], rule_files=RULE_FILES), time.time()
    end += _LOADING_SECONDS * len(loaded) * nodes / _NODES
    with (folder / "fleet.txt").open("w") as file:
        series = write_fleet(file, loaded, down, nodes, end)
    load = "tsdb", "create-blocks-from", "openmetrics", file.name, prometheus.directory / "data"
    run_tool(tool("promtool"), *load, timeout=1200)
    os.unlink(file.name)  # Or writing its gigabytes to disk would compete with the rules.
    time.sleep(max(0, end + 1 - time.time()))
    print(f"{nodes} nodes, {series:,} series of {STEPS} samples")

    # Older samples would leave the rules' ranges partly empty.
    targets.at_most("seconds by which loading was late", time.time() - end, 30)

    prometheus.config["global"]["evaluation_interval"] = "15s"
    with running(prometheus):
        seconds = _rules(prometheus, nodes, targets), _dashboard(prometheus, dashboard)
    print(f"{nodes} nodes: rules {seconds[0]:.2f} s, dashboard {seconds[1]:.2f} s")
    return seconds


def _rules(prometheus: Prometheus, nodes: int, targets: Targets) -> float:
    def evaluated_since(moment: str) -> list[dict] | None:
        groups = prometheus.api("rules")["groups"]
        return groups if all(group["lastEvaluation"] > moment for group in groups) else None

    rounds = []
    for _ in range(4):
        now = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime())
        groups = wait_for(lambda now=now: time.sleep(1) or evaluated_since(now), timeout=400)
        rounds.append(sum(group["evaluationTime"] for group in groups))
    # Only the later rounds have the recording rules' results to work on.
    print(f"rounds of {', '.join(f'{seconds:.2f}' for seconds in rounds)} s; the first is left out")
    rules = [rule for group in groups for rule in group["rules"]]
    alerts = sum(len(rule.get("alerts", ())) for rule in rules)
    print(f"{len(rules)} rules give {alerts} alerts; the slowest are:")
    for rule in sorted(rules, key=lambda rule: -rule["evaluationTime"])[:8]:
        print(f"  {rule['evaluationTime']:.2f} s {rule['name']}")
    outages = [
        value for _, value in prometheus.query("count by (switch_id) (mlx:switch_link:info)")
    ]
    targets.exactly("failed switches", len(outages), 1)
    targets.exactly("links of the failed switch", sum(outages), RACK)
    odd = prometheus.query("group by (instance) (mlx:setting_differs:info)")
    targets.exactly("odd hosts", len(odd), 2 * nodes // ODD_EVERY)
    targets.exactly("rules that fail", sum(rule["health"] != "ok" for rule in rules), 0)
    return median(rounds[1:])


def _dashboard(prometheus: Prometheus, dashboard: dict) -> float:
    # The present, since the rules have recorded nothing for earlier times.
    end = time.time()
    rounds = [list(_seconds_of_queries(prometheus, dashboard, end)) for _ in range(5)]
    print(f"the fleet dashboard has {len(rounds[0])} queries over an hour; the slowest are for:")
    for seconds, title in sorted(rounds[-1], reverse=True)[:8]:
        print(f"  {seconds:.2f} s {title}")
    return median(sum(seconds for seconds, _ in times) for times in rounds)


def _seconds_of_queries(
    prometheus: Prometheus, dashboard: dict, end: float
) -> Iterator[tuple[float, str]]:
    """Of each variable, and of each panel whether or not its row is collapsed, with All chosen."""
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            started = time.monotonic()
            offered(prometheus, variable, **_TIME_VARIABLES)
            yield time.monotonic() - started, variable["label"]
    for panel in panels_of(dashboard):
        for target in panel["targets"]:
            query, started = interpolate(target["expr"], **_TIME_VARIABLES), time.monotonic()
            if target.get("instant"):
                prometheus.api("query", query=query, time=end)
            else:
                span = {"start": end - STEPS * STEP_SECONDS, "end": end, "step": STEP_SECONDS}
                prometheus.api("query_range", query=query, **span)
            yield time.monotonic() - started, panel["title"]
