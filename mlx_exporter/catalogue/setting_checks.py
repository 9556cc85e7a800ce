"""The rows of the table of checks that are about an adapter's settings and its path to a GPU."""

from mlx_exporter.catalogue.check_columns import ABOVE_INFO, CHECK_AND_DEVICE, Alert, Check

_UNEXPECTED_SETTING = Alert(
    "MlxUnexpectedSetting",
    "warning",
    levels=ABOVE_INFO,
    wait="10m",
    labels=CHECK_AND_DEVICE,
    held_back_by=(),
    summary="{device} on {instance} is not set up as expected{facts}",
    description="It differs from what `expect` pins ({check}). Run {doctor}.",
)

SETTING_CHECKS = {
    "expected_firmware": Check(
        "host",
        "A device's firmware is not that under `expect`.",
        levels="A warning.",
        advice="Install that version, and restart the host.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(_UNEXPECTED_SETTING,),
    ),
    "expected_link_layer": Check(
        "host",
        "A port's link layer is not that under `expect`.",
        levels="A warning.",
        advice="See its setting: `sudo mlxconfig -d {device} query | grep LINK_TYPE`.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(_UNEXPECTED_SETTING,),
    ),
    "expected_mtu": Check(
        "host",
        "The MTU of a port's netdev is not that under `expect`.",
        levels="A warning.",
        advice="Set it in the host's network configuration.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(_UNEXPECTED_SETTING,),
    ),
}
