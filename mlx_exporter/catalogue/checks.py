"""Every check of a host: what it means, when it is over its limit, and which alerts it raises.

The exporter, the alert rules, the dashboards, `explain` and the manual all read this table.
A row without thresholds needs a function of the same name in `health/checks/`.
Only what makes jobs fail is critical, because sites drain nodes on that.
"""

from mlx_exporter.catalogue.check_columns import (
    ABOVE_INFO,
    ANY_LEVEL,
    CHECK_AND_DEVICE,
    Alert,
    Check,
    Threshold,
)
from mlx_exporter.catalogue.job_checks import JOB_CHECKS, PROCESS_CHECKS
from mlx_exporter.catalogue.setting_checks import SETTING_CHECKS

_5M, _10M, _1H = 300, 600, 3600
# How near a sensor may come to its limit. Optics run close to theirs by design.
MARGIN_CELSIUS, MODULE_MARGIN_CELSIUS = 10, 3
# For this long a drop is recent, and so is an event that is no part of the verdict.
RECENT_SECONDS = _5M
# A program can print an error this long after its adapter counted it.
LOG_DELAY_SECONDS = 30
# A netdev's `link_down_events_phy` goes by this name too.
DROPS = "link_downed"
# The faults of these checks can go quiet without being mended, so they last until a repair.
HELD_CHECKS = ("link_flapping", "link_damaged")
# A fault that has been quiet for this long is over, and one that returns within it is the same.
HOLD_SECONDS = 30 * 24 * _1H
# A new cable or adapter is a repair once its link has been clean for this long.
TRIAL_SECONDS = _1H

COMMON_LABELS = ("check", "level", "device", "pci_address", "port", "maintenance")

_COUNTER = ("device", "port", "netdev", "counter")
_EVENT = ("device", "event")
_CABLE = "Check the cable and transceivers: `sudo mlxlink -d {device} -m -c`."
# mstlink refuses a name such as ibp16s0. A finding has the PCI address, which these alerts lack.
_CABLE_AT_ADDRESS = _CABLE.replace("{device}", "{address}")
_AFTER_REPAIR = "After the repair, run `sudo mlx-exporter repaired {device}` on the host."
_KERNEL_LOG = "`sudo dmesg -T | grep -E 'mlx[45]'`"
_PAUSES = "`ethtool -S {place} | grep -E 'pause|stalled'`"
_PROBE = "Run it for a diagnosis: `mlx-exporter probe{flags} {probe}`."
_OF_THE_EVENT = "See what it means, and what to check: `mlx-exporter explain {event}`."

# These alerts serve several checks.
_WITHOUT_DEVICE = Alert(
    "MlxAdapterWithoutDevice",
    "critical",
    levels=("critical",),
    wait="2m",
    labels=CHECK_AND_DEVICE,
    held_back_by=(),
    summary="The adapter at {pci_address} on {instance} has no RDMA device",
    description="It is on the PCI bus and of no use for RDMA ({check}). Run {doctor}.",
)
_HARDWARE_HIDDEN = Alert(
    "MlxHardwareHidden",
    "warning",
    levels=ABOVE_INFO,
    wait="15m",
    labels=CHECK_AND_DEVICE,
    held_back_by=(),
    summary="The exporter on {instance} cannot see the hardware",
    description="It finds no adapter, or no counters ({check}), as in a container without the "
    "host's /sys. Run {doctor}.",
)
_PORT_DOWN = Alert(
    "MlxPortDown",
    "critical",
    levels=("critical",),
    wait="",
    labels=("device", "port"),
    held_back_by=("outage", "boot"),
    summary="Port {port} of {device} on {instance} is down{facts}",
    description="The port has no link or no subnet manager, so jobs that use it fail. Drain the "
    "host, and run {doctor}.",
)
_PORT_UNUSABLE = Alert(
    "MlxPortUnusable",
    "warning",
    levels=("warning",),
    wait="15m",
    labels=CHECK_AND_DEVICE,
    held_back_by=("outage",),
    summary="{device} on {instance} has a link and is not configured{facts}",
    description="The port lacks a subnet manager or a routable GID ({check}). Run {doctor}.",
)
_UNREPAIRED = Alert(
    "MlxLinkUnrepaired",
    "warning",
    levels=("warning",),
    wait="",
    labels=("device",),
    held_back_by=("outage_drops",),
    summary="The link of {device} on {instance} went quiet, and was not repaired{facts}",
    description="It flapped or corrupted data, and a drained node stays out. Get the facts with "
    "`mlx-exporter ticket --url {instance} {device}`. " + _AFTER_REPAIR,
)

# Among findings of one severity, those of earlier rows are shown first.
CHECKS = {
    "unsupported_adapter": Check(
        "host",
        "The loaded OFED does not support an adapter.",
        levels="Critical, or a warning if the adapter still has a device.",
        advice="Install a driver stack that supports it.",
        thresholds=(),
        details=("model",),
        keeps_node_out=False,
        alerts=(
            _WITHOUT_DEVICE,
            Alert(
                "MlxAdapterUnsupported",
                "warning",
                levels=ABOVE_INFO,
                wait="10m",
                labels=("model", "pci_address"),
                held_back_by=(),
                summary="The driver stack on {instance} does not support its {model}",
                description="The loaded OFED does not support the adapter at {pci_address}. "
                "Run {doctor} for a stack that does.",
            ),
        ),
    ),
    "adapter_without_device": Check(
        "host",
        "An adapter is on the PCI bus with no RDMA device.",
        levels="Critical, but a warning for as long as its `adapter_vanished` is a warning. An "
        "Ethernet function beside working ones may have RoCE off, so it is a warning that keeps no "
        "node out. Info if a guest or a bond has the function, or a container may have it.",
        advice="Load the driver (`modprobe mlx5_ib`, or `mlx4_ib`), and see why it failed: "
        "`sudo dmesg -T | grep {pci_address}`.",
        thresholds=(),
        details=(),
        keeps_node_out=True,
        alerts=(_WITHOUT_DEVICE,),
    ),
    "no_adapter": Check(
        "host",
        "There is no adapter or RDMA device to check.",
        levels="A warning, or info with `devices.optional`.",
        advice="In a container, mount the host's whole /sys. Otherwise: `lspci -d 15b3:`.",
        thresholds=(),
        details=(),
        keeps_node_out=True,
        alerts=(_HARDWARE_HIDDEN,),
    ),
    "unresponsive_device": Check(
        "host",
        "Reads of a device hang or fail, so its firmware may be stuck.",
        levels="A warning, and critical after `device_lost_for`.",
        advice=f"Look for command timeouts: {_KERNEL_LOG}.",
        thresholds=(),
        details=(),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxAdapterUnresponsive",
                "critical",
                levels=("critical",),
                wait="",
                labels=("device",),
                held_back_by=("boot",),
                summary="{device} on {instance} does not answer{facts}",
                description="Reads of its sysfs files hang or fail, so its firmware may be stuck. "
                f"Read the driver's messages: {_KERNEL_LOG}.",
            ),
        ),
    ),
    "adapter_vanished": Check(
        "host",
        "An RDMA device that the exporter has seen is gone.",
        levels="A warning, and critical after `device_lost_for`, until it is back, replaced or "
        "retired.",
        advice="See if its adapter is still on the bus: `lspci -d 15b3:`.",
        thresholds=(),
        details=(),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxAdapterVanished",
                "critical",
                levels=("critical",),
                wait="",
                labels=("device", "pci_address"),
                held_back_by=("boot",),
                summary="{device_or_address} has vanished from {instance}{facts}",
                description="No guest or container has it. See if the adapter is still on the "
                "bus: `lspci -d 15b3:`.",
            ),
        ),
    ),
    "link_flapping": Check(
        "fabric",
        "A link keeps going down.",
        levels="Critical. Once the link is quiet, a warning until a repair. A second fault within "
        "30 days stays critical until a repair.",
        advice=f"{_CABLE_AT_ADDRESS} If other hosts' links dropped too, `mlx-exporter fleet` shows "
        "whether their switch was the cause.",
        thresholds=(Threshold(DROPS, 2, "events", 12 * _1H, "critical", True),),
        details=("counter", "netdev"),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxLinkFlapping",
                "critical",
                levels=("critical",),
                wait="",
                labels=("device",),
                held_back_by=("outage_drops",),
                summary="The link of {device} on {instance} is flapping{again}{facts}",
                description="The link dropped {drops} lately. Drain the host, and check its cable "
                f"and transceivers: `sudo mlxlink -d {{device}} -m -c`. {_AFTER_REPAIR}",
            ),
            _UNREPAIRED,
        ),
    ),
    "link_damaged": Check(
        "fabric",
        "A link corrupts data, or overruns its buffers.",
        levels="As for `link_flapping`.",
        advice=_CABLE_AT_ADDRESS,
        thresholds=(
            Threshold("symbol_error", 120, "events", _1H, "critical", True),
            Threshold("local_link_integrity_errors", 0, "events", _10M, "critical", True),
            Threshold("excessive_buffer_overrun_errors", 0, "events", _10M, "critical", True),
        ),
        details=("counter", "netdev"),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxLinkDamaged",
                "critical",
                levels=("critical",),
                wait="2m",
                labels=_COUNTER,
                held_back_by=("recent_outage",),
                summary="The link of {device} on {instance} corrupts or overruns{again}{facts}",
                description=f"{{counter}} grew by more than a sound link allows. {_CABLE} "
                + _AFTER_REPAIR,
            ),
            _UNREPAIRED,
        ),
    ),
    "repair_on_trial": Check(
        "host",
        "A faulty link has a new cable or adapter, and has not yet been clean for an hour.",
        levels="A warning.",
        advice="Nothing to do: it ends by itself.",
        thresholds=(),
        details=("netdev",),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxRepairOnTrial",
                "info",
                levels=ABOVE_INFO,
                wait="",
                labels=("device",),
                held_back_by=(),
                summary="{device} on {instance} has a new cable or adapter, which is on trial",
                description="A drained node returns after an hour with no drop. To return it "
                "now, run `sudo mlx-exporter repaired {device}` on the host.",
            ),
        ),
    ),
    "pause_storm": Check(
        "fabric",
        "A stalled adapter pauses the network, and with it other hosts.",
        levels="Critical. Sent pauses count only while the adapter counts storm events, its PCIe "
        "link is stalled, or it receives little.",
        advice=f"See what stalls: {_PAUSES}. Check the slot, ACS and the driver's messages, and "
        "reset the adapter if it goes on.",
        thresholds=(
            Threshold("eth_pause_seconds", 150, "paused seconds", _5M, "critical", False),
            Threshold("eth_tx_pause_storm_error_events", 0, "events", _10M, "critical", False),
        ),
        details=("counter", "netdev"),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxPauseStorm",
                "critical",
                levels=("critical",),
                wait="2m",
                labels=("device", "netdev"),
                held_back_by=(),
                summary="PFC pause storm from {netdev} ({device}) of {instance}{facts}",
                description="This adapter is stalled, and pauses the network.{victims} Drain this "
                "host, and see what stalls: `ethtool -S {netdev} | grep -E 'pause|stalled'`.",
            ),
        ),
    ),
    "link_errors": Check(
        "fabric",
        "A link retrains, receives damaged packets, or has errors that FEC cannot repair.",
        levels="A warning.",
        advice=_CABLE_AT_ADDRESS,
        thresholds=(
            Threshold("link_error_recovery", 25, "events", _5M, "warning", True),
            Threshold("port_rcv_errors", 3000, "events", _5M, "warning", True),
            Threshold("hw_rx_icrc_encapsulated", 0, "events", _5M, "warning", True),
            Threshold("eth_rx_crc_errors_phy", 3000, "events", _5M, "warning", True),
            # Errors after FEC. The second comes from the survey, which runs every ten minutes.
            Threshold("eth_rx_pcs_symbol_err_phy", 1, "per terabit", _5M, "warning", False),
            Threshold("effective_errors", 1, "per terabit", _1H, "warning", False),
        ),
        details=("counter", "netdev"),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxLinkErrors",
                "warning",
                levels=ABOVE_INFO,
                wait="2m",
                labels=_COUNTER,
                held_back_by=("recent_outage",),
                summary="Physical errors on {device} of {instance}{facts}",
                description="{counter} shows that the link retrains or receives damaged data. "
                + _CABLE,
            ),
        ),
    ),
    "packet_loss": Check(
        "fabric",
        "A port discards packets, or has to send them again.",
        levels="A warning.",
        advice="Watch the counters: `rdma statistic show link {device}/{place}`.",
        thresholds=(
            Threshold("port_xmit_discards", 30_000, "events", _5M, "warning", False),
            Threshold("hw_local_ack_timeout_err", 300, "events", _5M, "warning", False),
            Threshold("hw_roce_slow_restart", 3000, "events", _5M, "warning", False),
        ),
        details=("counter", "netdev"),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxPacketLoss",
                "warning",
                levels=ABOVE_INFO,
                wait="5m",
                labels=_COUNTER,
                held_back_by=("outage",),
                summary="{device} on {instance} loses packets{facts}",
                description="{counter} shows steady discards or retransmissions. Watch it: "
                "`rdma statistic show link {device}/{port}`.",
            ),
        ),
    ),
    "link_dropped": Check(
        "fabric",
        "A link went down in the last five minutes, and may be back.",
        levels="A warning.",
        advice=f"See why: {_KERNEL_LOG}.",
        thresholds=(),
        details=("netdev",),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxLinkDropped",
                "warning",
                levels=ABOVE_INFO,
                wait="",
                labels=("device",),
                held_back_by=("outage", "boot"),
                summary="The link of {device} on {instance} went down{facts}",
                description="The link dropped in the last five minutes, and may be back. "
                f"See why: {_KERNEL_LOG}.",
            ),
        ),
    ),
    "port_down": Check(
        "fabric",
        "A port has no link.",
        levels="Info if the port has never been up, since it may have no cable, and otherwise a "
        "warning. Critical once a port that the exporter saw active has been down for "
        "`port_down_for`. Also critical on a host that has never had an active port, unless "
        "`expect` gives `active_ports`.",
        advice="Check the cable and the switch port: `sudo mlxlink -d {address} -m`.",
        thresholds=(),
        details=("needed",),
        keeps_node_out=True,
        alerts=(_PORT_DOWN,),
    ),
    "no_subnet_manager": Check(
        "fabric",
        "A port has a link, and waits for a subnet manager.",
        levels="A warning. It turns critical as `port_down` does.",
        advice="See that one runs on this fabric: `sminfo`.",
        thresholds=(),
        details=("needed",),
        keeps_node_out=True,
        alerts=(_PORT_DOWN, _PORT_UNUSABLE),
    ),
    "expected_ports": Check(
        "fabric",
        "Fewer ports are active than `expect` says.",
        levels="Critical. A warning while the missing ports have not been down for "
        "`port_down_for`. An entry that matches none of the host's devices is taken for a mistake: "
        "a warning that keeps no node out.",
        advice="If a port was retired, correct `expect`. Otherwise see which is missing: "
        "`rdma link`.",
        thresholds=(),
        details=("devices",),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxPortsMissing",
                "critical",
                levels=("critical",),
                wait="1m",
                labels=("devices",),
                held_back_by=("host_in_outage", "boot"),
                summary="{instance} has fewer active ports than expected",
                description="Fewer ports of {devices} are active than `expect` asks for. "
                "See which is missing: `rdma link`.",
            ),
            Alert(
                "MlxExpectUnmet",
                "warning",
                levels=("warning",),
                # Longer than a boot's grace.
                wait="15m",
                labels=("devices",),
                held_back_by=("host_in_outage",),
                summary="{instance} does not have the ports that `expect` describes",
                description="No device may be called {devices}. Compare that with `rdma link`.",
            ),
        ),
    ),
    "slow_link": Check(
        "fabric",
        "A port runs below `expect`, below similar ports of its host, on one lane, or without a "
        "member of its bond.",
        levels="A warning. Ports are compared with others on the same kind of board, and only if "
        "`expect` gives no rate.",
        advice="Check the cable and the switch port. If this is intended, give its rate_gbps "
        "under `expect`.",
        thresholds=(),
        details=(),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxLinkSlow",
                "warning",
                levels=ABOVE_INFO,
                wait="10m",
                labels=CHECK_AND_DEVICE,
                held_back_by=(),
                summary="The link of {device} on {instance} is slower than it should be{facts}",
                description="It runs below the configured rate, below similar ports of this host, "
                "on one lane, or without a member of its bond. Run {doctor}.",
            ),
        ),
    ),
    "saturated_counter": Check(
        "fabric",
        "An error counter is stuck at its maximum, and hides new errors.",
        levels="A warning.",
        advice="Find the cause, then reset the counters.",
        thresholds=(),
        details=("counter",),
        keeps_node_out=False,
        alerts=(
            Alert(
                "MlxCounterSaturated",
                "info",
                levels=ABOVE_INFO,
                wait="15m",
                labels=("device", "port", "counter"),
                held_back_by=(),
                summary="{counter} of {device} on {instance} is stuck at its ceiling",
                description="The counter hides new errors. Find their cause, then reset it: "
                "`sudo perfquery -R -C {device} -P {port}`.",
            ),
        ),
    ),
    "no_routable_gid": Check(
        "host",
        "An active RoCE port has no routable RoCE v2 GID.",
        levels="A warning. A link-local GID is not routable.",
        advice="Give its netdev an IP address, if it is meant for RDMA.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(_PORT_UNUSABLE,),
    ),
    "counters_hidden": Check(
        "host",
        "A port shows no counters, as in a container.",
        levels="A warning.",
        advice="Mount the host's whole /sys, and name it with --path.sysfs.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(_HARDWARE_HIDDEN,),
    ),
    **SETTING_CHECKS,
    **JOB_CHECKS,
    "pcie_bottleneck": Check(
        "host",
        "A PCIe link between card and CPU is slower than the port.",
        levels="A warning. Info if the link carries half, and is one of a Socket Direct card's two "
        "or is above an adapter with its own PCIe switch.",
        advice="Reseat the card or move it to a faster slot. Compare LnkCap with LnkSta: "
        "`sudo lspci -vv -s {link}`.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(
            Alert(
                "MlxPcieSlow",
                "warning",
                levels=ABOVE_INFO,
                wait="10m",
                labels=CHECK_AND_DEVICE,
                held_back_by=(),
                summary="PCIe limits {device} on {instance}{facts}",
                description="A PCIe link between card and CPU carries less than the port does. "
                "Run {doctor} to see which.",
            ),
        ),
    ),
    "pcie_errors": Check(
        "host",
        "A card's PCIe link had errors that were not corrected.",
        levels="A warning.",
        advice="Read them: `sudo dmesg -T | grep AER`. If they recur, reseat the card.",
        thresholds=(
            Threshold("aer_dev_nonfatal", 0, "events", _10M, "warning", False),
            Threshold("aer_dev_fatal", 0, "events", _10M, "warning", False),
        ),
        details=("kind",),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxPcieErrors",
                "warning",
                levels=ABOVE_INFO,
                wait="",
                labels=("device", "kind"),
                held_back_by=(),
                summary="Uncorrected PCIe errors on {device} of {instance}{facts}",
                description="The slot had {kind} errors. Read them: `sudo dmesg -T | grep AER`.",
            ),
        ),
    ),
    "temperature": Check(
        "host",
        "A sensor is close to its limit.",
        levels=f"A warning within {MARGIN_CELSIUS} °C of the limit, or {MODULE_MARGIN_CELSIUS} °C "
        "for an optical module.",
        advice="Check the fans and the airflow.",
        thresholds=(),
        details=("sensor",),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxTemperatureHigh",
                "warning",
                levels=ABOVE_INFO,
                wait="5m",
                labels=("device", "sensor"),
                held_back_by=(),
                summary="{device} on {instance} is too hot{facts}",
                description="Sensor {sensor} {reads} close to its limit. Run {doctor}, and check "
                "fans and airflow.",
            ),
        ),
    ),
    "mixed_firmware": Check(
        "host",
        "A card has older firmware than another of its kind.",
        levels="A warning. Cards are of one kind if they have the same board id.",
        advice="Bring them to one version.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(
            Alert(
                "MlxFirmwareMixed",
                "warning",
                levels=ABOVE_INFO,
                wait="1h",
                labels=("device", "pci_address"),
                held_back_by=(),
                summary="{device} on {instance} has older firmware than another card{facts}",
                description="Both are the same kind of board. Run {doctor} for the versions.",
            ),
        ),
    ),
    "lane_light": Check(
        "fabric",
        "A lane's light is outside the limits of its module.",
        levels="A warning, or info if the link is too narrow to need that lane.",
        advice="Clean and reseat both ends of the fibre. If that does not help, swap the "
        "transceiver that sends that lane. Then read it again: `sudo mlx-exporter survey`.",
        thresholds=(),
        details=("netdev",),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxLaneLight",
                "warning",
                levels=ABOVE_INFO,
                # Two surveys, so that a reading taken while the link was down does not count.
                wait="15m",
                labels=CHECK_AND_DEVICE,
                held_back_by=("outage",),
                summary="The light of {device} on {instance} is outside its limits{lanes}{facts}",
                description="Weak rx light points at the fibre or the far end, and bad tx light "
                "at this module. Read the module: `sudo mlxlink -d {device} -m`.",
            ),
        ),
    ),
    "firmware_event": Check(
        "host",
        "The driver logged a firmware fault, a timeout or a reset.",
        levels="A warning for `remember_event_for`. Info if the line came from a file, which a "
        "job may write.",
        advice=_OF_THE_EVENT,
        thresholds=(),
        details=("event",),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxFirmwareEvent",
                "warning",
                levels=ANY_LEVEL,
                wait="",
                labels=_EVENT,
                held_back_by=(),
                summary="Firmware fault {event} on {host}{facts}",
                description="The driver reported that {device} failed, stalled or was reset. "
                f"Read its messages: {_KERNEL_LOG}.",
            ),
        ),
    ),
    "nic_event": Check(
        "host",
        "The driver logged a stuck queue, heat, too little power, or a PCIe or IOMMU fault.",
        levels="As for `firmware_event`. Some boards complain of their power at each boot, which "
        "does not count.",
        advice=_OF_THE_EVENT,
        thresholds=(),
        details=("event",),
        keeps_node_out=True,
        alerts=(
            Alert(
                "MlxNicEvent",
                "warning",
                levels=ANY_LEVEL,
                wait="",
                labels=_EVENT,
                held_back_by=(),
                summary="NIC event {event} on {host}{facts}",
                description="The driver reported a stuck queue, heat or a PCIe fault on {device}. "
                f"Read its messages: {_KERNEL_LOG}.",
            ),
        ),
    ),
    "congestion": Check(
        "fabric",
        "A netdev often pauses the network, and is not known to be stalled.",
        levels="A warning, since the target of many senders does so too.",
        advice=f"See whether many hosts send to this one, and watch {_PAUSES}.",
        thresholds=(
            Threshold("eth_congestion_seconds", 15, "paused seconds", _5M, "warning", False),
        ),
        details=("netdev", "priority", "direction"),
        # It comes and goes with the jobs' traffic.
        keeps_node_out=False,
        alerts=(
            Alert(
                "MlxCongestion",
                "warning",
                levels=ABOVE_INFO,
                wait="10m",
                labels=("device", "netdev", "priority", "direction"),
                held_back_by=(),
                summary="{netdev} on {instance} often pauses the network{facts}",
                description="Priority {priority} gets more than this host takes, as when many "
                "send to it. Run `ethtool -S {netdev} | grep -E 'pause|stalled'`.",
            ),
        ),
    ),
    "paused": Check(
        "fabric",
        "The network often pauses a netdev. The host is a victim: do not drain it.",
        levels="A warning, once received pauses are over `eth_congestion_seconds` or "
        "`eth_pause_seconds`.",
        advice="Look for a host with `pause_storm` or `congestion`. If there is none, follow the "
        "pauses from this link's switch port.",
        thresholds=(),
        details=("netdev", "priority"),
        keeps_node_out=False,
        alerts=("MlxHostsPaused",),
    ),
    "probe_failed": Check(
        "fabric",
        "A probe's last run measured nothing, or missed its limit.",
        levels="A warning, since the fault may be at the other end.",
        advice=_PROBE,
        thresholds=(),
        details=("probe",),
        keeps_node_out=True,
        alerts=("MlxProbeFailing", "MlxProbeSlow"),
    ),
    "probe_cannot_run": Check(
        "host",
        "One end of a probe is not set up for it.",
        levels="A warning.",
        advice=_PROBE,
        thresholds=(),
        details=("probe",),
        keeps_node_out=False,
        alerts=("MlxProbeCannotRun",),
    ),
    "link_event": Check(
        "fabric",
        "A log reported a fault of a port or cable.",
        levels="Info for five minutes: the port's state says whether it matters. An empty cage "
        "does not count, nor does a port that goes down at a boot.",
        advice=_OF_THE_EVENT,
        thresholds=(),
        details=("event",),
        keeps_node_out=False,
        alerts=(
            Alert(
                "MlxLinkEvent",
                "warning",
                levels=ANY_LEVEL,
                wait="",
                labels=_EVENT,
                held_back_by=("host_in_outage",),
                summary="Link event {event} on {host}{facts}",
                description="A log reported a fault of the port or cable of {device}. "
                "Run {doctor}.",
            ),
        ),
    ),
    "queue_event": Check(
        "application",
        "A queue failed with an asynchronous event instead of a completion.",
        levels="Info for five minutes, since a job can cause it.",
        advice=_OF_THE_EVENT,
        thresholds=(),
        details=("event",),
        keeps_node_out=False,
        alerts=(
            Alert(
                "MlxQueueEvent",
                "warning",
                levels=ANY_LEVEL,
                wait="",
                labels=_EVENT,
                held_back_by=(),
                summary="RDMA queue event {event} on {host}",
                description="A queue on {device} failed without a completion to say so. Run "
                "`mlx-exporter decode` on the log of the job that ran then.",
            ),
        ),
    ),
    "failed_completions": Check(
        "unknown",
        "The adapter counted failed completions other than flushes.",
        levels="Info, since a job can cause them. A few beside many flushes count only if the "
        "counter of a cause grew too.",
        advice="See which kind: `rdma statistic show link {device}/{place}`.",
        thresholds=(
            Threshold("hw_req_cqe_error", 0, "besides flushes", _5M, "info", False),
            Threshold("hw_resp_cqe_error", 0, "besides flushes", _5M, "info", False),
            Threshold("hw_req_transport_retries_exceeded", 0, "events", _5M, "info", False),
            # Soft-RoCE has no totals.
            Threshold("hw_retry_exceeded_err", 0, "events", _5M, "info", False),
            Threshold("hw_retry_rnr_exceeded_err", 0, "events", _5M, "info", False),
        ),
        details=("counter",),
        keeps_node_out=False,
        alerts=(
            Alert(
                "MlxCqeUnloggedErrors",
                "warning",
                levels=ANY_LEVEL,
                # Time for a log to arrive.
                wait="2m",
                labels=("device", "port"),
                held_back_by=("host_in_outage", "logged"),
                summary="{device} on {instance} counted failed completions that no log showed"
                "{counted_statuses}{facts}",
                description="The adapter counted errors other than flushes, and no followed log "
                "or probe reported one.{first_steps} See its counters: "
                "`rdma statistic show link {device}/{port}`.",
            ),
        ),
    ),
    "logged_errors": Check(
        "unknown",
        "A log has shown a failed completion or a set-up failure.",
        levels="Info for `remember_event_for`, since any job can print one. Their alerts are "
        "made from the counts.",
        advice="See what it means, and what to check: `mlx-exporter explain {code}`.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(),
    ),
    "stuck_queue_pairs": Check(
        "unknown",
        "A program's queue pairs stay in ERR, so it may hang.",
        levels="Info, since a job can put its own there.",
        advice="See whose they are: `rdma resource show qp link {device} state ERR`.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=("MlxQueuePairsStuck",),
    ),
    "maintenance": Check(
        "host",
        "The host, a device or a link is in a maintenance window.",
        levels="Info.",
        advice="To end it early: `sudo mlx-exporter maintenance --end`.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(),
    ),
    "history_unusable": Check(
        "host",
        "The record of repairs is damaged, or the saved state was damaged or does not answer.",
        levels="A warning. Without the state it keeps a node out, since a fault may have been on "
        "record there.",
        advice="Run the last `repaired` or `maintenance` command again, or delete that file.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(
            Alert(
                "MlxHistoryUnusable",
                "warning",
                levels=ABOVE_INFO,
                wait="5m",
                labels=(),
                held_back_by=(),
                summary="The exporter on {instance} cannot use its record of faults or repairs",
                description="A repair or a maintenance window may have gone unnoticed. "
                "Run {doctor}.",
            ),
        ),
    ),
    "survey_unusable": Check(
        "host",
        "The survey file is missing, unreadable, damaged or stale.",
        levels="Info.",
        advice="See why its timer does not write it: `systemctl status mlx-exporter-survey`.",
        thresholds=(),
        details=("problem",),
        keeps_node_out=False,
        alerts=(
            Alert(
                "MlxSurveyUnusable",
                "warning",
                levels=ANY_LEVEL,
                # A boot and two runs of the survey.
                wait="30m",
                labels=("problem",),
                held_back_by=(),
                summary="The survey on {instance} is {problem}",
                description="Alerts may name no switch port or cable, or an old one, and the "
                "light goes unchecked. Run `systemctl status mlx-exporter-survey`.",
            ),
        ),
    ),
    "survey_incomplete": Check(
        "host",
        "A tool of the survey failed on a device.",
        levels="Info.",
        advice="Ask again: `sudo mlx-exporter survey --retry`.",
        thresholds=(),
        details=(),
        keeps_node_out=False,
        alerts=(),
    ),
    **PROCESS_CHECKS,
}

THRESHOLDS = {row.key: row for check in CHECKS.values() for row in check.thresholds}
CHECK_OF_THRESHOLD = {row.key: name for name, check in CHECKS.items() for row in check.thresholds}
LINK_COUNTER_CHECKS = [
    name for name, check in CHECKS.items() if check.thresholds and check.owner == "fabric"
]
CRITICAL_COUNTER_CHECKS = [
    name
    for name, check in CHECKS.items()
    if any(row.severity == "critical" for row in check.thresholds)
]


def alert_names(check: Check) -> list[str]:
    return [alert if isinstance(alert, str) else alert.name for alert in check.alerts]
