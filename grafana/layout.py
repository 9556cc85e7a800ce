"""What all dashboards share: variables, settings, rows of panels, and the links between them."""

from collections.abc import Mapping, Sequence
from itertools import count

from grafana_foundation_sdk.builders import dashboard, stat, table, timeseries
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import DataSourceRef

Panel = stat.Panel | table.Panel | timeseries.Panel

DATASOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
FLEET, NODE, CQE = "mlx-fleet", "mlx-node", "mlx-cqe"
_TITLES = {FLEET: "Fleet", NODE: "Node", CQE: "CQE errors"}

_VARIABLES_IN_URL = "${datasource:queryparam}&${job:queryparam}"
# For a table cell that holds an instance.
LINK_TO_HOST = {
    "title": "Open this node",
    "url": f"/d/{NODE}?{_VARIABLES_IN_URL}"
    "&var-instance=${__value.raw:percentencode}&${__url_time_range}",
}


def build_dashboard(
    uid: str, description: str, rows: Mapping[str, Sequence[Panel]], *, one_host: bool = False
) -> model.Dashboard:
    instance = _label_variable("instance", 'mlx_exporter_build_info{job=~"$job"}')
    board = (
        dashboard.Dashboard(f"RDMA / {_TITLES[uid]}")
        .uid(uid)
        .description(description)
        .tags(["mlx-exporter", "rdma"])
        .readonly()
        .time("now-6h" if one_host else "now-1h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .links([_link(uid, other) for other in _TITLES if other != uid])
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(_with_all(_label_variable("job", "mlx_exporter_build_info")))
        .with_variable(instance if one_host else _with_all(instance))
    )
    ids = count(1)
    for heading, panels in rows.items():
        board.with_row(dashboard.Row(heading).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)))
    return board.build()


def _link(source: str, target: str) -> dashboard.DashboardLink:
    # The chosen hosts are not passed to the node dashboard, which cannot take "All", nor from it
    # to the fleet dashboard, which would then show only that host.
    hosts = "&${instance:queryparam}" if target == CQE or (source, target) == (CQE, FLEET) else ""
    return (
        dashboard.DashboardLink(_TITLES[target])
        .type(model.DashboardLinkType.LINK)
        .icon("dashboard")
        .url(f"/d/{target}?{_VARIABLES_IN_URL}{hosts}")
        .keep_time(True)
        # The SDK's default makes Grafana 12 hide the link in a menu. None leaves the key out.
        .placement(None)  # type: ignore[arg-type]
    )


def _label_variable(label: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(DATASOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def _with_all(variable: dashboard.QueryVariable) -> dashboard.QueryVariable:
    return (
        variable.multi(True)
        .include_all(True)
        .all_value(".+")
        .current(model.VariableOption(selected=True, text="All", value="$__all"))
    )
