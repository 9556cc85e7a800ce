"""The node dashboard: everything about one host."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana import cables_and_jobs, health, shared
from grafana.columns import DEVICE, PHYSICAL_STATE, PORT_STATE, STATUS, Column, yes_or_no
from grafana.findings import host_findings
from grafana.layout import NODE, Panel, build_dashboard
from grafana.panels import graph, listing, number
from grafana.queries import (
    ABOVE_INFO,
    EXPORTERS,
    JUDGED,
    LOG_SOURCES,
    PORT_STATES,
    UP,
    findings,
    or_zero,
    polled_rate,
    rate,
    select,
)
from mlx_exporter.host.snapshot import PORT_ACTIVE

_PORT = "{{device}}/{{port}}"
_NO_ETHTOOL = "No ethtool counters"
_NO_WAITS = "Unknown"


def node_dashboard() -> Dashboard:
    return build_dashboard(
        NODE,
        "Cables, jobs, traffic, errors, congestion, PCIe, probes and exporter health of one host.",
        {"Health": _health(), "Ports, cables and jobs": _ports()},
        collapsed={
            "Errors": _errors(),
            "Congestion": _congestion(),
            "Signal and light": _signal(),
            "Adapters and PCIe": _adapters(),
            "Probes": _probes(),
            "Exporter": _exporter(),
        },
        one_host=True,
    )


def _max_by(labels: str, metric: str) -> str:
    return f"max by ({labels}) ({select(metric)})"


def _nonzero_by_device(rates: dict[str, str]) -> dict[str, str]:
    """Leaves out rates of zero, whose many flat lines would hide the one that matters."""
    return {f"{{{{device}}}} {name}": f"sum by (device) ({r}) > 0" for name, r in rates.items()}


def _health() -> list[Panel]:
    return [
        health.host_verdict(),
        number(
            "Exporter down",
            "1 if the last scrape failed. Current values on this page are then missing.",
            f"max(1 - {UP})",
        ),
        number(
            "Problems found",
            "Warnings and critical findings that `mlx-exporter doctor --url` would report now.",
            or_zero(f"count({findings(ABOVE_INFO)})", JUDGED),
        ),
        number(
            "Active ports",
            "Ports that can carry traffic. Fewer than are cabled means that a link is down.",
            f"sum({PORT_STATES} >= bool {PORT_ACTIVE})",
            alarm=None,
        ),
        shared.logged_errors(),
        shared.probes_failing(),
        number(
            "Log sources down",
            "Sources that cannot be read. While any is down, errors may go uncounted.",
            f"sum(1 - {LOG_SOURCES})",
            alarm="orange",
            absent="No logs",
        ),
        host_findings(24),
        health.firing_alerts(with_host=False, width=10).height(6),
        health.own_role(6).height(6),
        health.odd_ones_out(with_host=False, width=8).height(6),
    ]


def _signal() -> list[Panel]:
    return [
        cables_and_jobs.errors_after_fec(7),
        cables_and_jobs.light(11),
        cables_and_jobs.error_ratios(6),
    ]


def _ports() -> list[Panel]:
    port = "device, port"
    return [
        listing(
            "Ports",
            "Down points at the cable or the switch, and init at the subnet manager. A rate below "
            "that of the other ports means that the link trained badly.",
            {"device": DEVICE, "port": Column("Port"), "link_layer": Column("Link layer")},
            {
                _max_by(f"{port}, link_layer", "mlx_port_info"): None,
                _max_by(port, "mlx_port_state_id"): PORT_STATE,
                _max_by(port, "mlx_port_physical_state_id"): PHYSICAL_STATE,
                f"{_max_by(port, 'mlx_port_rate_bytes_per_second')} * 8": Column("Rate", "bps"),
                _max_by(port, "mlx_port_link_downed_total"): Column("Times down", "locale"),
            },
            absent="-",
            width=14,
            height=10,
        ),
        graph(
            "Traffic",
            "A port far below its neighbours during a job holds the job back.",
            {
                f"{_PORT} {name}": f"{rate(f'mlx_port_{side}_bytes_total')} * 8"
                for name, side in (("sent", "xmit"), ("received", "rcv"))
            },
            unit="bps",
            width=10,
        ).height(10),
        cables_and_jobs.host_cables(16),
        cables_and_jobs.host_jobs(8),
    ]


def _errors() -> list[Panel]:
    return [
        shared.errors_by_status(12),
        shared.errors_by_adapters(12),
        shared.latest_errors(with_host=False),
        shared.setup_failures(with_host=False),
        shared.nic_events(with_host=False, width=12),
        cables_and_jobs.stuck_queue_pairs(12).height(7),
        graph(
            "Physical errors",
            "Only counters that move are drawn. Steady growth points at a cable or transceiver.",
            _nonzero_by_device(
                {
                    "symbol errors": rate("mlx_port_symbol_error_total"),
                    "damaged packets": rate("mlx_port_rcv_errors_total"),
                    "link retrained": rate("mlx_port_link_error_recovery_total"),
                    "link lost": rate("mlx_port_link_downed_total"),
                    "errors after FEC": polled_rate("mlx_eth_rx_pcs_symbol_err_phy_total"),
                    "bad checksums": polled_rate("mlx_eth_rx_crc_errors_phy_total"),
                }
            ),
            unit="cps",
            absent="None counted",
            points=True,
            width=12,
        ),
        graph(
            "Retries",
            "Only counters that move are drawn. Timeouts and sequence errors mean lost packets; "
            "a receiver that is not ready is a slow application.",
            _nonzero_by_device(
                {
                    "timeouts": rate("mlx_hw_local_ack_timeout_err_total"),
                    "sequence errors": rate("mlx_hw_packet_seq_err_total"),
                    "receiver not ready": rate("mlx_hw_rnr_nak_retry_err_total"),
                }
            ),
            unit="cps",
            absent="None counted",
            points=True,
            width=12,
        ),
    ]


def _congestion() -> list[Panel]:
    full = select("mlx_port_saturated", 'counter="port_xmit_wait"') + " == 1"
    waits = f"({rate('mlx_port_xmit_wait_total')} unless on (job, instance, device, port) {full})"
    return [
        graph(
            "Waiting to send (InfiniBand)",
            "Ticks a second with data queued and no credit to send it. The port is a victim: a "
            "slow receiver shows at its own switch port. The length of a tick is not known. A "
            "port has no line while its counter is full.",
            {_PORT: waits},
            unit="short",
            absent=_NO_WAITS,
        ),
        graph(
            "Waits for each megabyte sent (InfiniBand)",
            "Collectives move the same bytes on every rail, so the port with the most ticks has "
            "the slowest path. A port has no line while its counter is full.",
            {_PORT: f"1e6 * {waits} / ({rate('mlx_port_xmit_bytes_total')} > 0)"},
            unit="short",
            absent=_NO_WAITS,
        ),
        listing(
            "Ports whose waits are unknown",
            "Their counter has stopped at 32 bits, so they may be congested or calm. To count "
            "again, run `sudo perfquery -R -C DEVICE -P PORT`, which also clears the error counts.",
            {"device": DEVICE, "port": Column("Port")},
            {f"max by (device, port) ({full})": Column("Counter", names={"1": "full"})},
            width=8,
        ),
        graph(
            "Congestion notices (RoCE)",
            "Handled notices slow this sender; sent ones mean that traffic to this host is marked.",
            _nonzero_by_device(
                {
                    "handled": rate("mlx_hw_rp_cnp_handled_total"),
                    "sent": rate("mlx_hw_np_cnp_sent_total"),
                }
            ),
            unit="pps",
            absent="None counted",
            points=True,
        ),
        graph(
            "Pausing the network (RoCE)",
            "Share of five minutes for the priority that this host pauses most. It is the source "
            "of a storm if it has a `pause_storm` finding. The target of many senders pauses too.",
            _paused_share("tx"),
            unit="percentunit",
            absent=_NO_ETHTOOL,
        ),
        graph(
            "Paused by the network (RoCE)",
            "Share of five minutes for the priority that the switch pauses most. The cause is "
            "elsewhere, so this is no reason to drain the host.",
            _paused_share("rx"),
            unit="percentunit",
            absent=_NO_ETHTOOL,
        ),
    ]


def _paused_share(side: str) -> dict[str, str]:
    share = polled_rate(f"mlx_eth_{side}_pause_duration_seconds_total")
    return {"{{netdev}}": f"max by (netdev) ({share})"}


def _adapters() -> list[Panel]:
    identity = {
        "device": DEVICE,
        "model": Column("Model"),
        "firmware_version": Column("Firmware"),
        "pci_address": Column("PCI address"),
    }
    gigatransfers = "suffix: GT/s"
    return [
        listing(
            "Adapters",
            "A PCIe path that carries less than the port needs caps its bandwidth. Fewer lanes "
            "than the card has point at the slot or a badly seated card.",
            identity,
            {_max_by(", ".join(identity), "mlx_device_info"): None}
            | {
                _max_by("device", f"mlx_pcie_{name}") + scale: Column(heading, unit)
                for name, scale, heading, unit in (
                    ("link_transfers_per_second", " / 1e9", "PCIe speed", gigatransfers),
                    ("link_max_transfers_per_second", " / 1e9", "Card's speed", gigatransfers),
                    ("link_lanes", "", "Lanes", "none"),
                    ("link_max_lanes", "", "Card's lanes", "none"),
                    ("path_bytes_per_second", " * 8", "Path carries", "bps"),
                    ("needed_bytes_per_second", " * 8", "Port needs", "bps"),
                )
            },
            absent="-",
            width=24,
            height=10,
        ),
        graph(
            "PCIe errors",
            "Only counters that move are drawn. Growth points at the slot or the riser. Some "
            "platforms hide these errors from the kernel.",
            {"{{device}} {{kind}}": f"{rate('mlx_pcie_errors_total')} > 0"},
            unit="cps",
            absent="None counted",
            points=True,
            width=12,
        ),
        graph(
            "Temperature",
            "The hottest sensor of each device. An adapter shuts down at its limit.",
            {
                "{{device}}": _max_by("device", "mlx_temperature_celsius"),
                "lowest limit": f"min({select('mlx_temperature_critical_celsius')})",
            },
            unit="celsius",
            absent="No sensors",
            colours={"lowest limit": "red"},
            width=12,
        ),
    ]


def _probes() -> list[Panel]:
    # A probe whose `device` is a glob runs on each match under one name, so rows need the device.
    probe = {"probe": Column("Probe"), "device": DEVICE}
    identity, each = probe | {"test": Column("Test")}, ", ".join(probe)
    ran = f"{_max_by(each, 'mlx_perftest_last_run_timestamp_seconds')} * 1000"
    return [
        listing(
            "Last runs",
            "A probe outside its limits measured too little bandwidth or too much latency. A "
            "loopback probe is not held to the line rate.",
            identity,
            {
                _max_by(", ".join(identity), "mlx_perftest_info"): None,
                _max_by(each, "mlx_perftest_success"): yes_or_no("Measured"),
                _max_by(each, "mlx_perftest_within_limits"): yes_or_no("Within limits"),
                _max_by(each, "mlx_perftest_line_rate_ratio"): Column(
                    "Of line rate", "percentunit"
                ),
                ran: Column("Ended", "dateTimeFromNow", 150),
            },
            absent="-",
            width=15,
        ),
        listing(
            "Why probes failed",
            "The reason for each probe whose last run measured nothing. The host's status page "
            "has the details.",
            probe | {"reason": Column("Reason"), "status": STATUS},
            {_max_by(f"{each}, reason, status", "mlx_perftest_failure_info"): None},
            width=9,
        ),
        graph(
            "Probe bandwidth",
            "A gap is a failed run. A drop points at the link or the PCIe slot.",
            {"{{probe}} {{device}}": f"{select('mlx_perftest_bandwidth_bytes_per_second')} * 8"},
            unit="bps",
            absent="No measurements",
            width=12,
        ),
        graph(
            "Probe latency",
            "A 99th percentile far above the median points at congestion or a busy CPU.",
            {
                "{{probe}} {{device}} median": select("mlx_perftest_latency_median_seconds"),
                "{{probe}} {{device}} 99th percentile": select("mlx_perftest_latency_p99_seconds"),
            },
            unit="s",
            absent="No measurements",
            width=12,
        ),
    ]


def _exporter() -> list[Panel]:
    # Other exporters on the host use the same names for their own processes.
    ours = f"and on (job, instance) {EXPORTERS}"
    return [
        graph(
            "Log read",
            "A source that reads nothing while jobs run may follow the wrong files.",
            {"{{source}}": rate("mlx_log_read_bytes_total")},
            unit="Bps",
            absent="No logs",
            width=12,
        ),
        shared.log_problems(with_host=False, width=12),
        cables_and_jobs.lookup_problems(20),
        cables_and_jobs.survey_age(4),
        graph(
            "Time to collect",
            "A slow host collector means that an adapter's firmware is slow to answer.",
            {"{{collector}}": select("mlx_scrape_collector_duration_seconds")},
            unit="s",
        ),
        graph(
            "CPU",
            "The exporter's share of one core. It rises with the amount of log to read.",
            {"exporter": f"{rate('process_cpu_seconds_total')} {ours}"},
            unit="percentunit",
        ),
        graph(
            "Memory",
            "The exporter's resident memory, which should stay level.",
            {"exporter": f"{select('process_resident_memory_bytes')} {ours}"},
            unit="bytes",
        ),
    ]
