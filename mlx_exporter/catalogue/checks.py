"""Every check: whose problem its findings are, and when it has one."""

from typing import NamedTuple

from mlx_exporter.catalogue.terms import Owner


class Check(NamedTuple):
    owner: Owner
    meaning: str


CHECKS = {
    "adapter_vanished": Check("host", "An RDMA device that the exporter has seen is gone."),
    "adapter_without_device": Check("host", "An adapter is on the PCI bus with no RDMA device."),
    "counters_hidden": Check("host", "A port shows no counters, as in a container."),
    "expected_firmware": Check("host", "A device's firmware is not that under `expect`."),
    "expected_link_layer": Check("host", "A port's link layer is not that under `expect`."),
    "expected_mtu": Check("host", "The MTU of a port's netdev is not that under `expect`."),
    "expected_ports": Check("fabric", "Fewer ports are active than `expect` says."),
    "firmware_event": Check("host", "The driver logged a firmware fault, a timeout or a reset."),
    "kernel_log": Check("host", "The kernel log cannot be read, so its errors would be missed."),
    "lane_light": Check("fabric", "A lane's light is outside the limits of its module."),
    "link_damaged": Check("fabric", "A link corrupts data, or overruns its buffers."),
    "link_dropped": Check("fabric", "A link went down in the last five minutes, and may be back."),
    "link_errors": Check("fabric", "A link retrains, or receives damaged packets."),
    "link_flapping": Check("fabric", "A link keeps going down."),
    "memlock": Check("host", "Locked memory is limited, which can stop a probe."),
    "mixed_firmware": Check("host", "A card has older firmware than another of its kind."),
    "nic_event": Check("host", "The driver logged a stuck queue, heat, or a PCIe or IOMMU fault."),
    "no_adapter": Check("host", "There is no adapter or RDMA device to check."),
    "no_routable_gid": Check("fabric", "An active RoCE port has no routable RoCE v2 GID."),
    "no_subnet_manager": Check("fabric", "A port has a link, and waits for a subnet manager."),
    "packet_loss": Check("fabric", "A port discards packets, or has to send them again."),
    "pause_storm": Check("fabric", "Flow control pauses a netdev's traffic most of the time."),
    "pcie_bottleneck": Check("host", "A PCIe link between card and CPU is slower than the port."),
    "perftest_missing": Check("host", "perftest is not installed, so probes cannot run."),
    "port_down": Check("fabric", "A port has no link. That matters if it has been active."),
    "probe_cannot_run": Check("host", "One end of a probe is not set up for it."),
    "probe_failed": Check("fabric", "A probe's last run measured nothing, or missed its limit."),
    "saturated_counter": Check("fabric", "An error counter is at its ceiling, and hides more."),
    "slow_link": Check("fabric", "A port runs below `expect`, below its like, or on one lane."),
    "stuck_queue_pairs": Check("unknown", "A program's queue pairs stay in ERR, so it may hang."),
    "survey_incomplete": Check("host", "A tool of the survey failed on a device."),
    "survey_unusable": Check("host", "The survey file is missing, unreadable, damaged or stale."),
    "temperature": Check("host", "A sensor is close to its limit."),
    "unresponsive_device": Check("host", "Reads of a device hang, so its firmware may be stuck."),
    "unsupported_adapter": Check("host", "The loaded OFED does not support an adapter."),
}
