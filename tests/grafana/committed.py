"""Reading the committed dashboards as Grafana would."""

import json
import re

from grafana.generate import OUTPUT_DIRECTORY

FILES = sorted(OUTPUT_DIRECTORY.glob("*.json"))
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in FILES}

_VARIABLES = {
    "job": ".+",
    "instance": ".+",
    "workload": ".*",
    "workload_hosts": "no host",
    "__range": "1h",
    "__range_s": "3600",
    "__interval": "1s",
    "__rate_interval": "1m",
}


def panels_of(dashboard):
    return [panel for panel in rows_and_panels_of(dashboard) if panel["type"] != "row"]


def rows_and_panels_of(dashboard):
    """A collapsed row holds its panels."""
    return [panel for top in dashboard["panels"] for panel in (top, *top.get("panels", ()))]


def queries_of(panel):
    return [target["expr"] for target in panel["targets"]]


def interpolate(expr, **variables):
    values = _VARIABLES | variables
    return re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], expr)


def panel_of(name, title):
    (panel,) = (panel for panel in panels_of(DASHBOARDS[name]) if panel["title"] == title)
    return panel


def variable_of(name, variable):
    (found,) = (own for own in DASHBOARDS[name]["templating"]["list"] if own["name"] == variable)
    return found


def steps_of(panel, kind):
    return [step["options"] for step in panel.get("transformations", ()) if step["id"] == kind]


def in_order(panel, rows):
    """Rows of labels and a "Value", as the panel's transformations sort them."""
    for step in steps_of(panel, "sortBy"):
        (by,) = step["sort"]
        rows = sorted(rows, key=lambda row, by=by: row.get(by["field"], ""), reverse=by["desc"])
    return rows


def colour_of(stat, value):
    settings = stat["fieldConfig"]["defaults"]
    base, *steps = settings["thresholds"]["steps"]
    if value is None:
        return base["color"]
    for mapping in settings.get("mappings", ()):
        if result := mapping["options"].get(f"{value:g}"):
            return result["color"]
    return [base, *(step for step in steps if value >= step["value"])][-1]["color"]
