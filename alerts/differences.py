"""Hosts that differ from the others of their kind, which no host can know of itself.

Each exporter gives one series for each setting, and says in `kind` which hosts should have the same
value. Only hosts with one `job` label are compared. The shares are those of `mlx-exporter fleet`.
"""

from alerts.findings import HOST_WINDOWS
from alerts.model import AlertRule, Record
from alerts.templates import FLEET_DASHBOARD
from mlx_exporter.catalogue.blame import (
    ALIKE_BY_DESIGN,
    BY_DESIGN_SHARE,
    MISSING_SHARE,
    NEARLY_FULL_BY_DESIGN_SHARE,
    ODD_SHARE,
    STRAGGLER_SHARE,
    STRAGGLERS,
    USUAL_SHARE,
)
from mlx_exporter.catalogue.settings import VERSIONS

_ON_SETTING = "on (job, kind, setting) group_left ()"
_ALL_HOSTS = "sum by (job, kind, setting) (mlx:setting:hosts)"
_WIDESPREAD = f"""mlx:setting:hosts{{setting=~"{"|".join(VERSIONS)}"}} > {_ON_SETTING}
                  clamp_min({STRAGGLER_SHARE} * {_ALL_HOSTS}, {STRAGGLERS})"""
_ON_KIND = "on (job, kind) group_left ()"
_USUAL_ADAPTERS = "quantile by (job, kind) (0.5, mlx_host_adapters)"
_FAR_FEWER = f"""< {_ON_KIND} {_USUAL_ADAPTERS}
                  - clamp_min({MISSING_SHARE} * {_USUAL_ADAPTERS}, 1)"""


def _alike(share: float) -> str:
    """A clause that keeps a host if this share of its kind fills the same slots."""
    return f"""and on (job, kind, slots)
                  count by (job, kind, slots) (mlx_host_adapters) >= {_ON_KIND}
                  clamp_min(floor({share} * count by (job, kind) (mlx_host_adapters)), {ALIKE_BY_DESIGN})"""


RULES: list[Record | AlertRule] = [
    Record(
        "mlx:setting:hosts", expr="count by (job, kind, setting, value) (mlx_host_setting_info)"
    ),
    Record(
        "mlx:odd_setting:hosts",
        comment="""
            The values that few hosts have, where a clear majority has the one in `usual`. One host
            alone is no majority. Two versions that are each on more than a few hosts of a kind are
            an upgrade under way, which may only just have reached another kind.
        """,
        expr=f"""
            (
              mlx:setting:hosts <= {_ON_SETTING} clamp_min({ODD_SHARE} * {_ALL_HOSTS}, 1)
              unless on (job, setting, value) (
                {_WIDESPREAD}
                and on (job, kind, setting) count by (job, kind, setting) (
                {_WIDESPREAD}
                ) > 1
              )
            )
            * on (job, kind, setting) group_left (usual) label_replace(
              sgn(mlx:setting:hosts > 1 >= {_ON_SETTING} ({USUAL_SHARE} * {_ALL_HOSTS})),
              "usual", "$1", "value", "(.*)"
            )
        """,
    ),
    Record(
        "mlx:setting_differs:info",
        comment="""
            One series for each host and setting. Another number of adapters is another model, and
            no difference, if the host has more than is usual, or many hosts fill the same slots. If it
            has far fewer, it takes only several such hosts, and none if it does not tell its model.
        """,
        expr=f"""
            group without (kind) (
              mlx_host_setting_info * on (job, kind, setting, value) group_left (usual) mlx:odd_setting:hosts
            )
            unless on (job, instance, setting) (
              mlx_host_setting_info{{setting="adapters"}} and on (job, instance) (
                mlx_host_adapters > {_ON_KIND} {_USUAL_ADAPTERS}
                or mlx_host_adapters {_alike(NEARLY_FULL_BY_DESIGN_SHARE)}
                or mlx_host_adapters {_FAR_FEWER} {_alike(BY_DESIGN_SHARE)}
                or mlx_host_adapters{{machine_model="unknown"}} {_FAR_FEWER}
              )
            )
        """,
    ),
    AlertRule(
        "MlxSettingDiffers",
        "info",
        "host",
        expr=f"mlx:setting_differs:info unless on (job, instance) {HOST_WINDOWS}",
        wait="1h",
        summary="{instance} differs in {setting}: {value}, where like hosts have {usual}",
        description="""
            It can look healthy alone, and still slow or fail the jobs that it joins.
            `mlx-exporter fleet` names the adapters and ports.
        """,
        dashboard=FLEET_DASHBOARD,
    ),
    Record("mlx:firmware:devices", expr="count by (board_id, firmware_version) (mlx_device_info)"),
    AlertRule(
        "MlxFirmwareDrift",
        "info",
        "host",
        comment="For what the notice above leaves out, such as an upgrade that stopped halfway.",
        expr="""
            group without (device, driver, model, numa_node, pci_address) (
              mlx_device_info{board_id!="", firmware_version!=""}
              and on (board_id, firmware_version) (
                2 * mlx:firmware:devices <= on (board_id) group_left () sum by (board_id) (mlx:firmware:devices)
              )
            )
            unless on (job, instance) mlx:setting_differs:info{setting="firmware"}
        """,
        wait="24h",
        summary="{instance} runs unusual firmware on {board_id}",
        description="""
            For a day it has run {firmware_version}, which at most half of such boards do. Compare
            with the query `count by (board_id, firmware_version) (mlx_device_info)`.
        """,
    ),
]
