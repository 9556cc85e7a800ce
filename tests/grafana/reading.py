"""What a committed panel shows, given a live Prometheus."""

import re
import time
from collections import Counter

from tests.grafana.committed import (
    DASHBOARDS,
    colour_of,
    in_order,
    interpolate,
    panel_of,
    panels_of,
    queries_of,
)


def table(server, name, title, at=None, index=0, **variables):
    """The rows of one of a panel's queries, in the order in which it shows them."""
    panel = panel_of(name, title)
    query = interpolate(queries_of(panel)[index], **variables)
    result = server.api("query", query=query, time=at or time.time())["result"]
    return in_order(panel, [s["metric"] | {"Value": float(s["value"][1])} for s in result])


def read(server, name, title, *labels, **variables):
    """The same, as values by `labels`."""
    rows = table(server, name, title, **variables)
    return {tuple(row.get(label) for label in labels): row["Value"] for row in rows}


def cells(server, name, title, *labels, **variables):
    """The same, as a count of rows by `labels`, so that one that is doubled shows."""
    rows = table(server, name, title, **variables)
    return Counter(tuple(row.get(label) for label in labels) for row in rows)


def headlines(server, name, **variables):
    return {
        panel["title"]: read(server, name, panel["title"], **variables).get(())
        for panel in panels_of(DASHBOARDS[name])
        if panel["type"] == "stat"
    }


def colours(server, name, **variables):
    values = headlines(server, name, **variables)
    return {title: colour_of(panel_of(name, title), value) for title, value in values.items()}


def ask(server, target, instance):
    query, now = interpolate(target["expr"], instance=instance), time.time()
    if target.get("instant"):
        return server.api("query", query=query)["result"]
    return server.api("query_range", query=query, start=now - 60, end=now, step=1)["result"]


def offered(server, variable, **variables):
    """The choices of a query variable."""
    query = interpolate(variable["query"], **variables)
    if found := re.fullmatch(r"label_values\((.*), (\w+)\)", query):
        return set(server.api(f"label/{found[2]}/values", **{"match[]": found[1]}))
    result = server.query(re.fullmatch(r"query_result\((.*)\)", query)[1])
    rows = (f'{name}="{value}"' for labels, _ in result for name, value in labels.items())
    return {found[1] for row in rows if (found := re.search(variable["regex"][1:-1], row))}
