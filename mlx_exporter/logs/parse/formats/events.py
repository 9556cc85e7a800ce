"""NIC events: the faults that the kernel logs, and the asynchronous events of verbs."""

import re
from functools import partial

from mlx_exporter.logs.parse.formats.syntax import any_of, event, wording
from mlx_exporter.logs.parse.messages import START_TOPIC, PendingEvent

_PCI = r"%pci"
# `mlx5_core 0000:3b:00.0 eth2: `, or `mlx4_en: eth2: `.
_NETDEV = r"(?:mlx5_core\S*+ (?:%pci|\S++):?|mlx4_en:?(?: %pci:?)?) %netdev: $"
_MLX5 = r"mlx5_core\S*+(?: %pci)?"
_MLX4 = r"mlx4_core %pci: "


# The bits of AER's register of corrected errors. The top four of them are also used in the register
# of uncorrected errors.
_CORRECTED_BITS = 0xF1C1
_GHES = r"\[Hardware Error\]: "


def _of_any_driver(fault: PendingEvent, _match: re.Match[str], before: str) -> PendingEvent:
    fault.any_vendor = "mlx5_core" not in before and "mlx4_core" not in before
    return fault


def _by_status_bits(fault: PendingEvent, match: re.Match[str], before: str) -> PendingEvent:
    if int(match["bits"], 16) & ~_CORRECTED_BITS:
        fault.code = "pcie_error"
    return _of_any_driver(fault, match, before)


def _at_short_address(fault: PendingEvent, match: re.Match[str], before: str) -> PendingEvent:
    """An IOMMU leaves the PCI domain out of an address if it is 0000."""
    if match["short"]:
        fault.pci_address = f"0000:{match['short'].lower()}"
    return _of_any_driver(fault, match, before)


def _by_countdown(fault: PendingEvent, match: re.Match[str], _before: str) -> PendingEvent:
    """Each step of the countdown has its own wording, so that they merge into one event."""
    fault.wordings = (wording(match[0]),)
    return fault


def _unless_unsupported(
    fault: PendingEvent, match: re.Match[str], before: str
) -> PendingEvent | None:
    """Monitors read registers that some healthy ports lack, such as an HGX board's own."""
    return None if match["unsupported"] and "ACCESS_REG(" in before[-24:] else fault


_kernel = partial(event, is_kernel=True)
_pcie = partial(_kernel, before=_PCI, needs_before=True, refine=_of_any_driver)
# The firmware, the PCI core and the driver may each log the same PCIe error, so they share a topic.
_aer = partial(_pcie, topic="aer")
_ghes = partial(_kernel, topic="aer", any_vendor=True)
# The driver waits for the firmware, gives up, and then each of its callers says that it failed.
_start = partial(_kernel, topic=START_TOPIC, before=_MLX5, needs_before=True)
_ADDRESS = r"(?:%pci|(?P<short>[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\.[0-7]))"

_KERNEL_EVENTS = (
    # The health block has many lines. Only its `synd` is counted, and not its `ext_synd`.
    _kernel("high_temperature", "synd 0x", r"synd(?<!\wsynd) 0x10: ", before=_PCI),
    _kernel("firmware_error", "synd 0x", r"synd(?<!\wsynd) 0x[0-9a-f]{1,2}: \w", before=_PCI),
    _kernel("firmware_stalled", "health compromised", r"device's health compromised", before=_PCI),
    _kernel(
        "device_fatal", "Fatal error ", r"Fatal error \d detected", before=_MLX5, needs_before=True
    ),
    _kernel(
        "device_fatal",
        "PCI slot is unavailable",
        r"PCI slot is unavailable",
        before=_MLX5,
        needs_before=True,
    ),
    _kernel(
        "recovery_failed",
        "health recovery",
        r"health recovery (?:failed|flow aborted)",
        before=_PCI,
    ),
    _start(
        "firmware_slow",
        "Waiting for FW ",
        r"Waiting for FW [\w-]++, timeout abort in \d++",
        refine=_by_countdown,
    ),
    _start("firmware_stalled", "Firmware over ", r"Firmware over \d++ MS in [\w-]++ state"),
    _start("probe_failed", "Failed to create EQs", r"Failed to create EQs"),
    _start(
        "probe_failed",
        ("_one failed with error", "mlx5_pci_init failed"),
        r"mlx5_(?:init_one|load_one|pci_init) failed with error code",
    ),
    _kernel(
        "probe_failed",
        ("mlx4_core: probe of", "mlx5_core: probe of", "probe with driver mlx"),
        r"(?:mlx[45]_core: probe of %pci|probe with driver mlx[45]_core) failed with error",
        before=_PCI,
        topic=START_TOPIC,
    ),
    _kernel(
        "command_failed",
        "op_mod(",
        r"op_mod\(\w++\) failed, status(?P<unsupported> bad (?:operation|parameter))?",
        before=_PCI,
        refine=_unless_unsupported,
    ),
    # Every slot is held by a command that the firmware has not answered.
    _kernel(
        "command_timeout",
        "to allocate command entry",
        r"failed to allocate command entry",
        before=_MLX5,
        needs_before=True,
    ),
    _kernel(
        "command_timeout",
        ("Will cause a leak", "out of queue timeout", "waiting for command semaphore"),
        r"timeout\. Will cause a leak|out of queue timeout\.|timeout while waiting for command",
        before=_PCI,
    ),
    _kernel("tx_timeout", "TX timeout", r"TX timeout detected", before=_NETDEV, needs_before=True),
    _kernel(
        "tx_timeout",
        "TX timeout",
        r"TX timeout on queue: \d++, QP",
        before=_NETDEV,
        needs_before=True,
    ),
    _kernel(
        "rx_timeout", "RX timeout", r"RX timeout on channel", before=_NETDEV, needs_before=True
    ),
    _kernel("link_down", "Link down", r"Link down", before=_NETDEV, needs_before=True),
    _kernel("link_down", "Link Down", r"Link Down", before=_NETDEV, needs_before=True),
    _kernel("port_down", "Link DOWN", r"Port: \d++ Link DOWN", before=r"%device: $"),
    _kernel(
        "cable_unplugged",
        "Cable unplugged",
        r"module event: module \d++, Cable unplugged",
        before=_PCI,
    ),
    _kernel("cable_error", "module event[error]", r"module event\[error\]", before=_PCI),
    _kernel(
        "high_temperature",
        "High temperature on sensors",
        r"High temperature on sensors with bit set",
        before=_PCI,
    ),
    _kernel(
        "pcie_power", "insufficient power", r"insufficient power on the PCIe slot", before=_PCI
    ),
    _pcie("pcie_bandwidth", "PCIe bandwidth, limited", r"available PCIe bandwidth, limited by"),
    _pcie("pcie_corrected_error", "PCIe Bus Error", r"PCIe Bus Error: severity=Correct"),
    _aer("pcie_error", "PCIe Bus Error", r"PCIe Bus Error: severity=Uncorrect"),
    _aer(
        "pcie_corrected_error",
        "aer_status:",
        r"aer_status: 0x(?P<bits>[0-9a-f]{8})",
        refine=_by_status_bits,
    ),
    _aer("pcie_error", "aer_uncor_severity:", r"aer_uncor_severity: 0x"),
    _aer(
        "pcie_error", "_pci_err_detected", r"mlx[45]_pci_err_detected (?:was called|.{0,90}?Enter)"
    ),
    _aer("pcie_error", "_pci_err_detected", r"mlx5_pci_err_detected .{0,90}?Exit"),
    _ghes("pcie_corrected_error", ", type: corrected", _GHES + r"Error \d++, type: corrected"),
    _ghes(
        "pcie_error", (", type: recoverable", ", type: fatal"), _GHES + r"Error \d++, type: [rf]"
    ),
    _ghes("pcie_corrected_error", "  device_id: ", _GHES + r"device_id: %pci"),
    _ghes(
        "pcie_corrected_error", "vendor_id: 0x15b3", _GHES + r"vendor_id: 0x15b3", any_vendor=False
    ),
    _kernel(
        "iommu_fault",
        "IO_PAGE_FAULT",
        rf"Event logged \[IO_PAGE_FAULT (?:device={_ADDRESS})?",
        before=_PCI,
        refine=_at_short_address,
    ),
    _kernel(
        "iommu_fault",
        "Request device [",
        rf"\[DMA [^\]]{{1,30}}\] Request device \[{_ADDRESS}\]",
        refine=_at_short_address,
    ),
    # The second line follows the first, and stands alone if the table is full.
    _kernel(
        "gid_missing",
        "GID add failed",
        r"add_roce_gid GID add failed",
        before=r"%device: $",
        topic="gid",
    ),
    _kernel("gid_missing", "unable to add gid", r"gid_add: unable to add gid \w", topic="gid"),
    _kernel("cq_error", "CQ error on CQN", r"CQ error on CQN", before=_PCI),
    # The driver looks this line's text up in the wrong table, so it is not read as a completion.
    _kernel("qp_error", ": QP ", r"%device/\d++: QP \d++ error: [^()]{0,60}+\(0x"),
    _kernel(
        "device_fatal", "Internal error detected", _MLX4 + r"(?:\w++: )?Internal error detected"
    ),
    _kernel("device_reset", "device is going to be reset", _MLX4 + r"device is going to be reset"),
    _kernel("cq_error", "on CQN", _MLX4 + r"CQ (?:overrun|access violation) on CQN"),
    _kernel(
        "high_temperature", "Temperature Threshold", _MLX4 + r"Temperature Threshold was reached"
    ),
    _kernel("cable_error", "cable detected", _MLX4 + r"(?:Bad|Unsupported) cable detected"),
    _kernel("peer_timeout", "Timed out RDMA with", r"Timed out RDMA with %peer_address@o2ib"),
)


# Asynchronous events, as NCCL, UCX, Open MPI, SPDK, Mooncake and GPFS log them. They are told apart
# by their text, since NCCL's words around it differ between versions. Each has its name in `enum
# ibv_event_type`, then its text in libibverbs and in the kernel.
_ASYNC_EVENTS = {
    "cq_error": ("CQ_ERR", "CQ error"),
    "qp_error": ("QP_FATAL", "local work queue catastrophic error", "QP fatal error"),
    "qp_request_error": (
        "QP_REQ_ERR",
        "invalid request local work queue error",
        "QP request error",
    ),
    "qp_access_error": (
        "QP_ACCESS_ERR",
        "local access violation work queue error",
        "QP access error",
    ),
    "path_migration_error": (
        "PATH_MIG_ERR",
        "path migration request error",
        "path migration error",
    ),
    "device_fatal": ("DEVICE_FATAL", "local catastrophic error", "device fatal error"),
    "port_error": ("PORT_ERR", "port error"),
    "srq_error": ("SRQ_ERR", "SRQ catastrophic error", "SRQ error"),
    "wq_error": ("WQ_FATAL", "WQ fatal"),
    "gid_change": ("GID_CHANGE", "GID table change", "GID table changed", "GID changed"),
}
_BY_TEXT = {text.lower(): name for name, texts in _ASYNC_EVENTS.items() for text in texts}
_TEXT = rf"(?:IBV_EVENT_)?(?P<text>{any_of(list(_BY_TEXT))})\b"


def _named(fault: PendingEvent, match: re.Match[str], _before: str) -> PendingEvent:
    fault.code = _BY_TEXT[" ".join(match["text"].lower().split())]
    return fault


_verbs_event = partial(event, "", refine=_named)
_NCCL = r"NET/IB\w*+\s*+: %device:\d++ "

_VERBS_EVENTS = (
    _verbs_event("async event", rf"Async event on %device: {_TEXT}"),
    _verbs_event("async event", rf"async event {_TEXT} (?:on|for context) %device"),
    _verbs_event("async event", rf"[aA]sync event\s*+: {_TEXT}", before=_NCCL),
    _verbs_event("async error event", rf"async error event\s*+: {_TEXT}", before=_NCCL),
    _verbs_event(
        "async fatal event",
        rf"async fatal event(?: on (?>(?:[^:]++|:(?!\s))+))?: {_TEXT}",
        before=_NCCL,
    ),
    _verbs_event("(IBV_EVENT_", rf"Error number: \d++ \({_TEXT}"),
    # The number is the port's place in one connection, and names no device.
    event(
        "failover",
        "marked as failed. Init",
        r"Device \d++ marked as failed\. Initiating recovery",
        before="NET/IB",
        needs_before=True,
    ),
    event(
        "gid_change",
        "GID table changed",
        r"GID table changed",
        before=f"{_NCCL}$",
        needs_before=True,
    ),
)

FORMATS = (*_KERNEL_EVENTS, *_VERBS_EVENTS)
