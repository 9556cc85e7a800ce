"""The kinds of panel, with the settings that the SDK leaves out. A dashboard is 24 units wide."""

from collections.abc import Mapping
from dataclasses import replace
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana.columns import EMPTY_CELL, HOST, Column
from grafana.layout import DATASOURCE, Panel

# By unit. Without this, Grafana draws a line of zeros on an axis that runs to 100, or to 10,000%.
_SHORTEST_AXIS = {"percentunit": 0.01, "s": 1e-6, "none": 4, "cps": 0.1}
_FILLED = {"type": "color-background", "mode": "basic"}


def number(
    title: str,
    description: str,
    expr: str,
    *,
    alarm: str | None = "red",
    absent: str = "No data",
    width: int = 3,
) -> Panel:
    """One current count: green at zero, and the colour `alarm` above it."""
    # The base colour is also that of `absent`, which must not look healthy.
    steps = [model.Threshold(color="text")]
    if alarm:
        steps += [model.Threshold(value=0, color="green"), model.Threshold(value=1, color=alarm)]
    panel = _current_value(expr, absent).thresholds(_thresholds(steps)).decimals(0)
    return _described(panel, title, description).unit("locale").span(width).height(3)


def verdict(description: str, expr: str, *, absent: str) -> Panel:
    """OK, Warning or Critical on a coloured background, for a query that gives 0, 1 or 2."""
    states = {"0": ("OK", "green"), "1": ("Warning", "orange"), "2": ("Critical", "red")}
    results = {
        value: model.ValueMappingResult(text=text, color=colour)
        for value, (text, colour) in states.items()
    }
    panel = (
        _current_value(expr, absent)
        .color_mode(options.BigValueColorMode.BACKGROUND_SOLID)
        .thresholds(_thresholds([model.Threshold(color="gray")]))
        .mappings([model.ValueMap(options=results)])
    )
    return _described(panel, "Verdict", description).unit("none").span(6).height(3)


def graph(
    title: str,
    description: str,
    exprs: Mapping[str, str],
    *,
    unit: str,
    absent: str = "No data",
    colours: Mapping[str, str] | None = None,
    points: bool = False,
    width: int = 8,
) -> Panel:
    """Values over time; `exprs` maps each legend to its query. The unit "none" is for counts."""
    panel = (
        timeseries.Panel()
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
        .show_points(options.VisibilityMode.ALWAYS if points else options.VisibilityMode.NEVER)
        .point_size(4)
        .fill_opacity(8)
        .no_value(absent)
        .min(0)
        .axis_soft_max(_SHORTEST_AXIS.get(unit, 1))
    )
    if unit == "none":
        panel.decimals(0).line_interpolation(options.LineInterpolation.STEP_AFTER)
    for legend, colour in (colours or {}).items():
        fixed = model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})
        panel.override_by_name(legend, [fixed])
    for index, (legend, expr) in enumerate(exprs.items()):
        panel.with_target(_query(expr, index).range().legend_format(legend))
    return _described(panel, title, description).unit(unit).span(width).height(7)


def listing(
    title: str,
    description: str,
    labels: Mapping[str, Column | None],
    values: Mapping[str, Column | None],
    *,
    first_by: str | None = None,
    sort: str | None = None,
    descending: bool = True,
    absent: str = "None",
    width: int = 12,
    height: int = 7,
) -> Panel:
    """A table with a row for each set of `labels`, and a column for each query in `values`.

    A label or query whose column is None is hidden. Rows are sorted by the label `first_by`, and
    then by `sort`, which is a heading or the name of a hidden field.
    """
    panel = table.Panel().min_width(60).no_value(absent)
    panel.thresholds(_thresholds([model.Threshold(color="text")]))
    fields: dict[str, Column | None] = {"Time": None, **labels}
    for index, (expr, column) in enumerate(values.items()):
        panel.with_target(_query(expr, index).instant().format(PromQueryFormat.TABLE))
        fields["Value" if len(values) == 1 else f"Value #{ascii_uppercase[index]}"] = column
    shown = {name: column for name, column in fields.items() if column}
    if len(values) > 1:
        panel.with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
    fields_by_heading = {column.heading: name for name, column in shown.items()}
    then_by = fields_by_heading.get(sort, sort) if sort else next(iter(shown))
    panel.with_transformation(_sorted(then_by, descending=bool(sort) and descending))
    if first_by:
        panel.with_transformation(_sorted(first_by))
    organize = {
        "excludeByName": {name: True for name in fields if name not in shown},
        "indexByName": {name: index for index, name in enumerate(shown)},
        "renameByName": {name: column.heading for name, column in shown.items()},
    }
    panel.with_transformation(model.DataTransformerConfig(id_val="organize", options=organize))
    for column in shown.values():
        panel.override_by_name(column.heading, column.properties())
    return _described(panel, title, description).unit("string").span(width).height(height)


def grid(
    title: str, description: str, expr: str, cell: Column, *, absent: str, width: int
) -> Panel:
    """A row for each instance, highest label `rank` first, and a column for each device."""
    matrix = {"rowField": "instance", "columnField": "device", "valueField": "Value"}
    rename = {"renameByName": {"instance\\device": HOST.heading}}
    panel = (
        table.Panel()
        .min_width(80)
        .with_target(_query(expr).instant().format(PromQueryFormat.TABLE))
        .thresholds(_thresholds([model.Threshold(color="transparent")]))
        .no_value(absent)
        .with_transformation(_sorted("device"))
        .with_transformation(_sorted("instance"))
        .with_transformation(_sorted("rank", descending=True))
        .with_transformation(model.DataTransformerConfig(id_val="groupingToMatrix", options=matrix))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=rename))
        .override_by_name(HOST.heading, replace(HOST, width=190).properties())
        .override_by_regexp(
            f"/^(?!{HOST.heading}$)/",
            [
                model.DynamicConfigValue("mappings", cell.mappings()),
                model.DynamicConfigValue("noValue", EMPTY_CELL),
                model.DynamicConfigValue("custom.cellOptions", _FILLED),
                model.DynamicConfigValue("custom.align", "center"),
            ],
        )
    )
    return _described(panel, title, description).unit("string").span(width).height(10)


def _current_value(expr: str, absent: str) -> stat.Panel:
    return (
        stat.Panel()
        .with_target(_query(expr).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(options.BigValueGraphMode.NONE)
        .no_value(absent)
    )


def _sorted(field: str, *, descending: bool = False) -> model.DataTransformerConfig:
    """Grafana sorts by one field at a time, and keeps the order of equal rows."""
    order = {"sort": [{"field": field, "desc": descending}]}
    return model.DataTransformerConfig(id_val="sortBy", options=order)


def _thresholds(steps: list[model.Threshold]) -> dashboard.ThresholdsConfig:
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def _query(expr: str, index: int = 0) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).expr(expr).ref_id(ascii_uppercase[index])


def _described(panel: Panel, title: str, description: str) -> Panel:
    return panel.title(title).description(description).datasource(DATASOURCE)
