"""The closed set of NIC events: faults that logs report and that are not completions."""

from typing import Literal, NamedTuple

from mlx_exporter.catalogue.terms import Owner

_Weight = Literal[
    "adapter_fault", "port_down", "gid_change", "bad_request", "queue_error", "warning"
]


class Event(NamedTuple):
    meaning: str
    owner: Owner
    advice: str
    # The row of `CHECKS` that reports it, and so names its alert. None if it is only counted.
    check: str | None
    # The kind of evidence that it is in a post-mortem. A "warning" is mentioned but never decides
    # the verdict, because jobs often survive it or cause it. None if it is not even mentioned.
    weight: _Weight | None
    # When healthy hosts log it too, so that it is no finding.
    routine: tuple[Literal["at_boot", "empty_cage"], ...]


_KERNEL_LOG = "Read the driver's messages around it: `sudo dmesg -T | grep -E 'mlx[45]'`."
_DOCTOR = "See the state of the ports and slots: `mlx-exporter doctor`."
_PCIE = "Look at the slot's link and error bits: `sudo lspci -vvv -d 15b3:`."
_JOB = "Read the log of the job that ran then, here and on its peers."
_MTU = "The two ends may disagree on the path MTU, so compare both: `ibv_devinfo | grep mtu`."

EVENTS = {
    "firmware_error": Event(
        "The firmware reported a health fault.",
        "host",
        _KERNEL_LOG,
        check="firmware_event",
        weight="adapter_fault",
        routine=(),
    ),
    "firmware_stalled": Event(
        "The firmware's heartbeat stopped, or the firmware never started.",
        "host",
        "Read the kernel log around it. If the firmware never started, cycle the power, and then "
        "flash it again. On a BlueField, look at its Arm side first.",
        check="firmware_event",
        weight="adapter_fault",
        routine=(),
    ),
    "firmware_slow": Event(
        "The driver is still waiting for the firmware to start.",
        "host",
        _KERNEL_LOG,
        check=None,
        weight=None,
        routine=(),
    ),
    "probe_failed": Event(
        "The driver could not start the adapter, or one of its virtual functions.",
        "host",
        _KERNEL_LOG,
        check="firmware_event",
        weight="warning",
        routine=(),
    ),
    "device_fatal": Event(
        "The adapter failed or left the PCI bus.",
        "host",
        _KERNEL_LOG,
        check="firmware_event",
        weight="adapter_fault",
        routine=(),
    ),
    "device_reset": Event(
        "The driver reset the adapter after a fault.",
        "host",
        _KERNEL_LOG,
        check="firmware_event",
        weight="adapter_fault",
        routine=(),
    ),
    "recovery_failed": Event(
        "The driver could not recover the adapter.",
        "host",
        _KERNEL_LOG,
        check="firmware_event",
        weight="adapter_fault",
        routine=(),
    ),
    "command_failed": Event(
        "A firmware command failed, such as one to create a queue. Its syndrome is not a CQE's.",
        "unknown",
        "See which command and status: `sudo dmesg -T | grep op_mod`.",
        check=None,
        weight=None,
        routine=(),
    ),
    "command_timeout": Event(
        "The firmware did not answer a command.",
        "host",
        _KERNEL_LOG,
        check="firmware_event",
        weight="warning",
        routine=(),
    ),
    "tx_timeout": Event(
        "A netdev's transmit queue stopped.",
        "host",
        _KERNEL_LOG,
        check="nic_event",
        weight="warning",
        routine=(),
    ),
    "rx_timeout": Event(
        "A netdev's receive queue stopped.",
        "host",
        _KERNEL_LOG,
        check="nic_event",
        weight="warning",
        routine=(),
    ),
    "high_temperature": Event(
        "The adapter is too hot.",
        "host",
        "Check the fans and airflow: `mlx-exporter doctor`.",
        check="nic_event",
        weight="warning",
        routine=(),
    ),
    "pcie_power": Event(
        "The PCIe slot gives the adapter too little power.",
        "host",
        _PCIE,
        check="nic_event",
        weight="warning",
        routine=("at_boot",),
    ),
    "pcie_bandwidth": Event(
        "The PCIe link is slower than the adapter can use.",
        "host",
        _PCIE,
        check=None,
        weight=None,
        routine=(),
    ),
    "pcie_error": Event(
        "The PCIe link had an error that was not corrected.",
        "host",
        _PCIE,
        check="nic_event",
        weight="adapter_fault",
        routine=(),
    ),
    "pcie_corrected_error": Event(
        "The PCIe link corrected an error.", "host", _PCIE, check=None, weight=None, routine=()
    ),
    "iommu_fault": Event(
        "The IOMMU blocked the adapter's access to memory.",
        "host",
        "See the address, and what failed just after: `sudo dmesg -T | grep -A3 -E 'DMAR|AMD-Vi'`.",
        check="nic_event",
        weight="warning",
        routine=(),
    ),
    "gid_change": Event(
        "A port's GID table changed, as it does with each address. A fixed index may now be wrong.",
        "host",
        "See whether a GID has moved: `grep . /sys/class/infiniband/*/ports/*/gids/*`.",
        check=None,
        weight="gid_change",
        routine=(),
    ),
    "gid_missing": Event(
        "The kernel could not add a GID, so RoCE cannot use that address.",
        "host",
        "See that the netdev has a valid MAC address, and the port's GID table a free slot: "
        "`grep . /sys/class/infiniband/*/ports/*/gids/*`.",
        check=None,
        weight=None,
        routine=(),
    ),
    "failover": Event(
        "NCCL gave up one port of a connection, and goes on with the others. Either end may be "
        "at fault.",
        "fabric",
        "See the state of the ports, here and on the peer: `mlx-exporter doctor`.",
        check=None,
        weight=None,
        routine=(),
    ),
    "peer_timeout": Event(
        "Lustre gave up waiting for a peer. On a client that is a server or a router.",
        "fabric",
        "See whether the peer answers: `lnetctl ping ADDRESS@o2ib`.",
        check=None,
        weight=None,
        routine=(),
    ),
    "link_down": Event(
        "A netdev has no link, as is usual while it comes up.",
        "fabric",
        _DOCTOR,
        check=None,
        weight="port_down",
        routine=(),
    ),
    "port_down": Event(
        "An RDMA port went down.",
        "fabric",
        _DOCTOR,
        check="link_event",
        weight="port_down",
        routine=("at_boot",),
    ),
    "port_error": Event(
        "A process was told that its port went down.",
        "fabric",
        "Check its cable and switch port, and look at its counters: `mlx-exporter doctor`.",
        check="link_event",
        weight="port_down",
        routine=(),
    ),
    "cable_unplugged": Event(
        "A cable was unplugged.",
        "fabric",
        _DOCTOR,
        check="link_event",
        weight="port_down",
        routine=("at_boot", "empty_cage"),
    ),
    "cable_error": Event(
        "A cable or transceiver is faulty, too hot or not accepted.",
        "fabric",
        "See the reason: `sudo dmesg -T | grep -i cable`.",
        check="link_event",
        weight="port_down",
        routine=(),
    ),
    "path_migration_error": Event(
        "A move to the alternate path failed.",
        "fabric",
        _DOCTOR,
        check="link_event",
        weight="warning",
        routine=(),
    ),
    "cq_error": Event(
        "A completion queue overran or could not be written.",
        "application",
        _JOB,
        check="queue_event",
        weight="bad_request",
        routine=(),
    ),
    "qp_error": Event(
        "A queue pair failed without a completion to say so.",
        "application",
        _JOB,
        check="queue_event",
        weight="warning",
        routine=(),
    ),
    "qp_access_error": Event(
        "A peer's request broke local access rights.",
        "application",
        f"{_MTU} Or the peer used a wrong key or range, or memory that was freed. {_JOB}",
        check="queue_event",
        weight="queue_error",
        routine=(),
    ),
    "qp_request_error": Event(
        "A peer sent a request that was invalid.",
        "application",
        f"{_MTU} Or the queue pair forbids the operation, or the message is too long. {_JOB}",
        check="queue_event",
        weight="queue_error",
        routine=(),
    ),
    "srq_error": Event(
        "A shared receive queue failed.",
        "application",
        _JOB,
        check="queue_event",
        weight="warning",
        routine=(),
    ),
    "wq_error": Event(
        "A work queue failed.",
        "application",
        _JOB,
        check="queue_event",
        weight="warning",
        routine=(),
    ),
}
