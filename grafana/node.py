"""The node dashboard: everything about one host."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana import shared
from grafana.columns import DEVICE, PHYSICAL_STATE, PORT_STATE, STATUS, Column, yes_or_no
from grafana.layout import build_dashboard
from grafana.links import NODE
from grafana.node_cables import cable_panels
from grafana.node_health import health_panels
from grafana.panels import Panel, graph, listing
from grafana.queries import of, polled_rate, rate

_PORT = "{{device}}/{{port}}"
_NO_ETHTOOL = "No ethtool counters"


def node_dashboard() -> Dashboard:
    return build_dashboard(
        NODE,
        "Cables, jobs, traffic, errors, congestion, PCIe, probes and exporter health of one host.",
        {
            "Health": health_panels(),
            "Cables and jobs": cable_panels(),
            "Ports and traffic": _ports(),
            "Errors": _errors(),
            "Congestion": _congestion(),
            "Adapters and PCIe": _adapters(),
            "Probes": _probes(),
            "Exporter": _exporter(),
        },
        one_host=True,
    )


def _per(labels: str, metric: str) -> str:
    return f"max by ({labels}) ({of(metric)})"


def _when_moving(rates: dict[str, str]) -> dict[str, str]:
    """Eight ports' worth of flat zeros would bury the one line that matters."""
    return {f"{{{{device}}}} {name}": f"sum by (device) ({r}) > 0" for name, r in rates.items()}


def _ports() -> list[Panel]:
    port = "device, port"
    return [
        listing(
            "Ports",
            "Down points at the cable or the switch, and init at the subnet manager. A rate below "
            "that of the other ports means that the link trained badly.",
            {"device": DEVICE, "port": Column("Port"), "link_layer": Column("Link layer")},
            {
                _per(f"{port}, link_layer", "mlx_port_info"): None,
                _per(port, "mlx_port_state_id"): PORT_STATE,
                _per(port, "mlx_port_physical_state_id"): PHYSICAL_STATE,
                f"{_per(port, 'mlx_port_rate_bytes_per_second')} * 8": Column("Rate", "bps"),
                _per(port, "mlx_port_link_downed_total"): Column("Times down", "locale"),
            },
            absent="-",
            width=24,
            height=10,
        ),
        *(
            graph(
                title,
                "A port far below its neighbours during a job holds the job back.",
                {_PORT: f"{rate(f'mlx_port_{side}_bytes_total')} * 8"},
                unit="bps",
                width=12,
            )
            for title, side in (("Sent", "xmit"), ("Received", "rcv"))
        ),
    ]


def _errors() -> list[Panel]:
    return [
        shared.errors_by_status(12),
        shared.errors_by_adapters(12),
        shared.latest_errors(with_host=False),
        shared.setup_failures(with_host=False),
        graph(
            "Physical errors",
            "Only counters that move are drawn. Steady growth points at a cable or transceiver.",
            _when_moving(
                {
                    "symbol errors": rate("mlx_port_symbol_error_total"),
                    "damaged packets": rate("mlx_port_rcv_errors_total"),
                    "link retrained": rate("mlx_port_link_error_recovery_total"),
                    "link lost": rate("mlx_port_link_downed_total"),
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
            _when_moving(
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
    return [
        graph(
            "Waiting to send (InfiniBand)",
            "Ticks a second with data queued and no credit to send it. Compare ports: the length "
            "of a tick is not known.",
            {_PORT: rate("mlx_port_xmit_wait_total")},
            unit="short",
        ),
        graph(
            "Congestion notices (RoCE)",
            "Handled notices slow this sender; sent ones mean that traffic to this host is marked.",
            _when_moving(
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
            "Time paused (RoCE)",
            "Share of five minutes for the most paused priority. A host that keeps pausing the "
            "network cannot drain its adapter, and slows its neighbours.",
            {
                f"{{{{netdev}}}} {name}": "max by (netdev) "
                f"({polled_rate(f'mlx_eth_{side}_pause_duration_seconds_total')})"
                for side, name in (("rx", "by the network"), ("tx", "by this host"))
            },
            unit="percentunit",
            absent=_NO_ETHTOOL,
        ),
    ]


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
            {_per(", ".join(identity), "mlx_device_info"): None}
            | {
                _per("device", f"mlx_pcie_{name}") + scale: Column(heading, unit)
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
                "{{device}}": _per("device", "mlx_temperature_celsius"),
                "lowest limit": f"min({of('mlx_temperature_critical_celsius')})",
            },
            unit="celsius",
            absent="No sensors",
            colours={"lowest limit": "red"},
            width=12,
        ),
    ]


def _probes() -> list[Panel]:
    # The probes that a glob makes share a name.
    probe = {"probe": Column("Probe"), "device": DEVICE}
    identity, each = probe | {"test": Column("Test")}, ", ".join(probe)
    ran = f"{_per(each, 'mlx_perftest_last_run_timestamp_seconds')} * 1000"
    return [
        listing(
            "Last runs",
            "A probe outside its limits measured too little bandwidth or too much latency. A "
            "loopback probe is not held to the line rate.",
            identity,
            {
                _per(", ".join(identity), "mlx_perftest_info"): None,
                _per(each, "mlx_perftest_success"): yes_or_no("Measured"),
                _per(each, "mlx_perftest_within_limits"): yes_or_no("Within limits"),
                _per(each, "mlx_perftest_line_rate_ratio"): Column("Of line rate", "percentunit"),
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
            {_per(f"{each}, reason, status", "mlx_perftest_failure_info"): None},
            width=9,
        ),
        graph(
            "Probe bandwidth",
            "A gap is a failed run. A drop points at the link or the PCIe slot.",
            {"{{probe}} {{device}}": f"{of('mlx_perftest_bandwidth_bytes_per_second')} * 8"},
            unit="bps",
            absent="No measurements",
            width=12,
        ),
        graph(
            "Probe latency",
            "A 99th percentile far above the median points at congestion or a busy CPU.",
            {
                "{{probe}} {{device}} median": of("mlx_perftest_latency_median_seconds"),
                "{{probe}} {{device}} 99th percentile": of("mlx_perftest_latency_p99_seconds"),
            },
            unit="s",
            absent="No measurements",
            width=12,
        ),
    ]


def _exporter() -> list[Panel]:
    # Other exporters on the host use the same names for their own processes.
    ours = f"and on (job, instance) {of('mlx_exporter_build_info')}"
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
        graph(
            "Time to collect",
            "A slow host collector means that an adapter's firmware is slow to answer.",
            {"{{collector}}": of("mlx_scrape_collector_duration_seconds")},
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
            {"exporter": f"{of('process_resident_memory_bytes')} {ours}"},
            unit="bytes",
        ),
    ]
