"""The kernel's lines that the fault parser does not read: GPUs, memory, boots, and ports."""

import re

from mlx_exporter.postmortem.context.syntax import Fields, line, means

# NVIDIA's catalogue prescribes a GPU reset or a reboot for the hardware Xids, and a restart of the
# program for the application's. Xids that are not listed here are harmless, or follow one that is.
_HARDWARE_XIDS = {46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158}
_APPLICATION_XIDS = {13, 31, 32, 69}
_UNCLEAR_XIDS = {8, 94}
# The lines of these say `Fatal` or `Nonfatal`. Some are taken as fatal if they say neither.
_NVLINK_XIDS = range(144, 151)
_USUALLY_FATAL_XIDS = {144, 145, 149}
# This one reports what the driver now asks for, which can be nothing.
_RECOVERY_XID = 154
_asks_for_reset = re.compile(r"\bto\s\w++\s\([^)]{0,30}?(?:reset|reboot)").search

_PCI = r"(?P<pci_address>[0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])"
_DEVICE = r"(?<![\w.-])(?P<device>[A-Za-z][\w.-]{0,62}+)"
_NETDEV = r"(?P<netdev>[A-Za-z][\w.-]{0,62}+)"
_PORT_IS_BACK = means("port_active", is_system=True)


def _is_hardware(xid: int, text: str) -> bool:
    if re.search(r"non-?fatal", text):
        return False
    if xid == _RECOVERY_XID:
        return bool(_asks_for_reset(text))
    if xid in _NVLINK_XIDS:
        return xid in _USUALLY_FATAL_XIDS or bool(re.search(r"\bfatal\b", text))
    return xid in _HARDWARE_XIDS


def _xid(match: re.Match[str]) -> list[Fields]:
    xid = int(match["xid"])
    kinds = {
        "gpu_fault": _is_hardware(xid, match.string[match.end() : match.endpos].lower()),
        "exception": xid in _APPLICATION_XIDS,
        "gpu_unclear": xid in _UNCLEAR_XIDS,
    }
    return [
        {"kind": k, "code": f"xid_{xid}", "is_system": True} for k, is_so in kinds.items() if is_so
    ]


def _fatal_sxid(match: re.Match[str]) -> list[Fields]:
    return [{"kind": "gpu_fault", "code": f"sxid_{int(match['xid'])}", "is_system": True}]


PATTERNS = (
    line("NVRM: Xid", r"NVRM: Xid \([^)]{1,40}\): (?P<xid>\d{1,4}),", _xid),
    line(
        "SXid (",
        r"(?:nvidia-nvswitch\d++:? )?SXid \([^)]{1,40}\): (?P<xid>\d{1,5}), Fatal\b",
        _fatal_sxid,
    ),
    line(
        "fallen off the bus",
        r"NVRM: (?:GPU \S{1,40} )?(?:GPU has )?fallen off the bus",
        means("gpu_fault", "gpu_off_the_bus", is_system=True),
    ),
    line(
        ": Killed process",
        r"[Oo]ut of memory: Killed process",
        means("out_of_memory", "oom_kill", is_system=True),
    ),
    line(
        ": link up",
        rf"mlx(?:5_core|4_en)\S*+ (?:{_PCI}:? )?{_NETDEV}: Link [Uu]p",
        _PORT_IS_BACK,
    ),
    line(
        " Link ACTIVE",
        rf"(?:(?:{_PCI}:? )?{_DEVICE}: )?Port: \d++ Link ACTIVE",
        _PORT_IS_BACK,
    ),
    # Soft-RoCE
    line(": set active", rf"infiniband {_DEVICE}: set active", _PORT_IS_BACK),
    line(
        ": set down",
        rf"infiniband {_DEVICE}: set down",
        means("port_down", "port_down", is_system=True),
    ),
    line("Linux version ", r"Linux version \d", means("boot", "kernel", is_system=True)),
    line(": firmware version: ", r"mlx5_core \S++ firmware version", means("boot", is_system=True)),
)
