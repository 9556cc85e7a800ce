"""What all dashboards share: variables, settings, rows of panels, and the links between them."""

from collections.abc import Mapping, Sequence
from itertools import count

from grafana_foundation_sdk.builders import dashboard, stat, table, timeseries
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import DataSourceRef

from grafana.facts import with_holder
from grafana.queries import labelled, relabelled

Panel = stat.Panel | table.Panel | timeseries.Panel
Rows = Mapping[str, Sequence[Panel]]

DATASOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
FLEET, NODE, CQE = "mlx-fleet", "mlx-node", "mlx-cqe"
_TITLES = {FLEET: "Fleet", NODE: "Node", CQE: "CQE errors"}

# A pattern for the hosts of the chosen Slurm jobs and pods.
IN_WORKLOAD = "$workload|$workload_hosts"

_VARIABLES_IN_URL = "${datasource:queryparam}&${job:queryparam}"
# For a table cell that holds an instance.
LINK_TO_HOST = {
    "title": "Open this node",
    "url": f"/d/{NODE}?{_VARIABLES_IN_URL}"
    "&var-instance=${__value.raw:percentencode}&${__url_time_range}",
}


def build_dashboard(
    uid: str, description: str, rows: Rows, *, collapsed: Rows | None = None, one_host: bool = False
) -> model.Dashboard:
    """The `collapsed` rows come last. Grafana runs their queries only once they are opened."""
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
    )
    for variable in _variables(one_host):
        board.with_variable(variable)
    ids = count(1)
    for heading, panels in rows.items():
        board.with_row(dashboard.Row(heading).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)))
    for heading, panels in (collapsed or {}).items():
        row = dashboard.Row(heading).id(next(ids))
        for panel in panels:
            row.with_panel(panel.id(next(ids)))
        board.with_row(row)
    return board.build()


def _link(source: str, target: str) -> dashboard.DashboardLink:
    # The chosen hosts are not passed to the node dashboard, which cannot take "All", nor from it
    # to the fleet dashboard, which would then show only that host.
    hosts = "&${instance:queryparam}" if target == CQE or (source, target) == (CQE, FLEET) else ""
    if NODE not in (source, target):
        hosts += "&${workload:queryparam}"
    return (
        dashboard.DashboardLink(_TITLES[target])
        .type(model.DashboardLinkType.LINK)
        .icon("dashboard")
        .url(f"/d/{target}?{_VARIABLES_IN_URL}{hosts}")
        .keep_time(True)
        # The SDK's default makes Grafana 12 hide the link in a menu. None leaves the key out.
        .placement(None)  # type: ignore[arg-type]
    )


def _variables(one_host: bool) -> list[dashboard.QueryVariable]:
    exporters = "mlx_exporter_build_info"
    job = _with_all(
        _variable("job", "Scrape configuration", f"label_values({exporters}, job)"), ".+"
    )
    matchers = 'job=~"$job"' if one_host else f'job=~"$job", instance=~"{IN_WORKLOAD}"'
    instance = _variable(
        "instance", "Instance", f"label_values({exporters}{{{matchers}}}, instance)"
    )
    return [job, instance] if one_host else [job, *_workload_variables(), _with_all(instance, ".+")]


def _workload_variables() -> list[dashboard.QueryVariable]:
    """The Slurm jobs and pods of the time range, and a hidden list of the chosen ones' hosts.

    Queries match `instance` against both. With All, the first is `.*`, which matches every host
    whether or not it has a job, and the second finds none. Otherwise the first is such as
    `job 7002`, which matches no host, and the second names the hosts.
    """

    def held(by: str, matchers: str) -> str:
        names = "hpc_job, manager, namespace, pod, exported_namespace, exported_pod"
        series = f"last_over_time(mlx_job_info{{{matchers}}}[$__range])"
        return with_holder(f"group by ({by}{names}) ({series})")

    offered = f"""group by (holder) ({held("", 'job=~"$job"')})"""
    on_hosts = held("instance, ", 'job=~"$job", instance!~"$workload"')
    hosts = (
        f"group by (instance) ({relabelled(on_hosts, 'chosen', 'yes', 'holder', '$workload')} "
        f"and on (chosen) {labelled('vector(1)', chosen='yes')}) "
        # So that Grafana never has to write an empty list into a query.
        f"or on () {labelled('vector(1)', instance='no host')}"
    )
    workload = _variable("workload", "Slurm job or pod", f"query_result({offered})")
    its_hosts = _variable("workload_hosts", "Its hosts", f"query_result({hosts})")
    return [
        # Users choose these names, and they end up in queries, so only plain ones are offered.
        _with_all(workload.regex(r'/holder="([\w .\/-]+)"/'), ".*"),
        _with_all(its_hosts.regex('/instance="([^"]+)"/'), None).hide(
            model.VariableHide.HIDE_VARIABLE
        ),
    ]


def _variable(name: str, label: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(DATASOURCE)
        .query(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def _with_all(variable: dashboard.QueryVariable, pattern: str | None) -> dashboard.QueryVariable:
    """Without a pattern, All stands for the list of the variable's values."""
    chosen = model.VariableOption(selected=True, text="All", value="$__all")
    variable.multi(True).include_all(True).current(chosen)
    return variable.all_value(pattern) if pattern else variable
