"""The ways from one dashboard to another."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import DashboardLinkType

FLEET, NODE, CQE = "mlx-fleet", "mlx-node", "mlx-cqe"
TITLES = {FLEET: "Fleet", NODE: "Node", CQE: "CQE errors"}

_KEPT = "${datasource:queryparam}&${job:queryparam}"

# For a table cell that holds an instance.
TO_HOST = {
    "title": "Open this node",
    "url": f"/d/{NODE}?{_KEPT}&var-instance=${{__value.raw:percentencode}}&${{__url_time_range}}",
}


def link(source: str, target: str) -> dashboard.DashboardLink:
    # The node dashboard cannot take "All", and a fleet of one node is no use.
    hosts = "&${instance:queryparam}" if target == CQE or (source, target) == (CQE, FLEET) else ""
    return (
        dashboard.DashboardLink(TITLES[target])
        .type(DashboardLinkType.LINK)
        .icon("dashboard")
        .url(f"/d/{target}?{_KEPT}{hosts}")
        .keep_time(True)
        # The SDK's default makes Grafana 12 hide the link in a menu. None leaves the key out.
        .placement(None)  # type: ignore[arg-type]
    )
