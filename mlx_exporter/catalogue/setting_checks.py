"""The rows of the table of checks that are about an adapter's settings and its path to a GPU."""

from mlx_exporter.catalogue.check_columns import ABOVE_INFO, CHECK_AND_DEVICE, Alert, Check
from mlx_exporter.catalogue.settings import JUDGED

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
_GPUDIRECT_IMPAIRED = Alert(
    "MlxGpuDirectImpaired",
    "warning",
    levels=ABOVE_INFO,
    # NVIDIA's modules can be loaded some minutes after a boot.
    wait="15m",
    labels=("check",),
    held_back_by=(),
    summary="A setting of {instance} hinders GPUDirect ({check})",
    description="Jobs there are slow, or fail. Run {doctor} for the cure.",
)

SETTING_CHECKS = {
    "acs_redirect": Check(
        "host",
        "ACS between a GPU and its adapter is wrong for this platform.",
        levels="A warning. It needs root, or the survey.",
        advice="See each bridge's setting: `sudo lspci -vvv | grep ACSCtl`.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(_GPUDIRECT_IMPAIRED,),
    ),
    "gpudirect_missing": Check(
        "host",
        "An adapter can reach a GPU's memory neither through peermem nor through dma-buf.",
        levels="A warning.",
        advice=JUDGED["gpudirect_missing"].cure,
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(_GPUDIRECT_IMPAIRED,),
    ),
    "iommu_translating": Check(
        "host",
        "The IOMMU translates the addresses of GPUs or their adapters, on bare-metal x86.",
        levels="A warning.",
        advice=JUDGED["iommu_translating"].cure,
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(_GPUDIRECT_IMPAIRED,),
    ),
    "expected_firmware": Check(
        "host",
        "A device's firmware differs from `expect`.",
        levels="A warning.",
        advice="Install that version, and restart the host.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(_UNEXPECTED_SETTING,),
    ),
    "expected_link_layer": Check(
        "host",
        "A port's link layer differs from `expect`.",
        levels="A warning.",
        advice="See its setting: `sudo mlxconfig -d {address} query | grep LINK_TYPE`.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(_UNEXPECTED_SETTING,),
    ),
    "expected_mtu": Check(
        "host",
        "The MTU of a port's netdev differs from `expect`.",
        levels="A warning.",
        advice="Set it in the host's network configuration.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(_UNEXPECTED_SETTING,),
    ),
    "expected_setting": Check(
        "host",
        "Another pinned setting differs from `expect`.",
        levels="A warning.",
        advice="See how to set it: `mlx-exporter explain {setting}`.",
        thresholds=(),
        details=("setting",),
        keeps_node_out=False,
        alerts=(_UNEXPECTED_SETTING,),
    ),
}
