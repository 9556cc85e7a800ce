"""The fleet dashboard: is anything wrong, where, and since when. Panels only sum or rank."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana import shared
from grafana.columns import DEVICE, HOST, LEVEL, PORT_STATE, Column
from grafana.layout import build_dashboard
from grafana.links import FLEET
from grafana.panels import Panel, graph, listing, number
from grafana.queries import BLIND, NO_FLUSH, UP, hosts, logged, of, or_zero, rate

_STATE = of("mlx_port_state_id")
# An uncabled port is down by design, so only one that has been active counts.
_DROPPED = f"({_STATE} < 4 and max_over_time({_STATE}[$__range]) >= 4)"
_CRITICAL = of("mlx_finding_info", 'level="critical"')
_WARNING = of("mlx_finding_info", 'level="warning"')
_PROBE_FAILURES = of("mlx_perftest_failure_info")


def fleet_dashboard() -> Dashboard:
    return build_dashboard(
        FLEET,
        "Whether anything is wrong with the RDMA fleet, where, and since when.",
        {
            "Is anything wrong?": _headlines(),
            "Where?": _places(),
            "Since when?": _history(),
            "Hardware": _hardware(),
        },
    )


def _headlines() -> list[Panel]:
    return [
        number("Hosts up", "Exporters that answered their last scrape.", f"sum({UP})", alarm=None),
        number(
            "Hosts down",
            "Exporters that did not answer: the host or the exporter is down.",
            f"sum(1 - {UP})",
        ),
        number(
            "Critical hosts",
            "Hosts on which `mlx-exporter doctor` would report a critical finding now.",
            or_zero(hosts(_CRITICAL)),
        ),
        number(
            "Ports dropped",
            "Ports that were active in the time range and are not now. Uncabled ones are left out.",
            or_zero(f"count({_DROPPED})", "mlx_port_state_id"),
        ),
        shared.logged_errors(),
        shared.hosts_with_errors(),
        shared.probes_failing(),
        shared.blind_hosts(),
    ]


def _places() -> list[Panel]:
    down = f"max by (instance) ({UP}) == 0"
    answered = f"max_over_time(timestamp({of('up')} == 1)[$__range:$__interval])"
    found = f"count by (level, instance, check) ({_CRITICAL} or {_WARNING})"
    return [
        shared.suspects(8),
        listing(
            "Hosts that do not answer",
            "Up to 50, latest first. Several that went together share a rack, switch or rollout.",
            {"instance": HOST},
            {
                f"topk(50, (max by (instance) ({answered}) * 1000 and {down}) or {down})": Column(
                    "Last answer", "dateTimeFromNow", names={"0": "before this time range"}
                )
            },
            sort="Last answer",
            width=8,
        ),
        listing(
            "Hosts with most errors",
            "The 20 hosts that logged most in the time range, without flushes. They may be "
            "victims: look at the suspects first.",
            {"instance": HOST},
            {f"topk(20, sum by (instance) ({logged(NO_FLUSH)}))": Column("Errors", "locale")},
            sort="Errors",
            width=8,
        ),
        listing(
            "Findings",
            "Up to 50 of each level. Run `mlx-exporter doctor` on the host for the remedy.",
            {"level": LEVEL, "instance": HOST, "check": Column("Check")},
            {f"topk by (level) (50, {found})": None},
            width=8,
        ),
        listing(
            "Dropped ports",
            "Up to 50 ports that were active in the time range. Down points at the cable or the "
            "switch, init at the subnet manager.",
            {"instance": HOST, "device": DEVICE, "port": Column("Port", width=60)},
            {f"topk(50, max by (instance, device, port) ({_DROPPED}))": PORT_STATE},
            width=8,
        ),
        shared.nic_events(with_host=True, width=8),
        listing(
            "Failing probes",
            "Up to 50 probes whose last run measured nothing.",
            {"instance": HOST, "probe": Column("Probe"), "reason": Column("Reason")},
            {f"topk(50, max by (instance, probe, reason) ({_PROBE_FAILURES}))": None},
        ),
        listing(
            "Blind spots",
            "Up to 50 sources that cannot be read, and hosts with no source at all. Errors there "
            "go uncounted.",
            {"instance": HOST, "source": Column("Source")},
            {f"topk(50, max by (instance, source) ({BLIND}))": None},
        ),
        shared.setup_failures(with_host=True),
    ]


def _history() -> list[Panel]:
    recent = f"{of('mlx_cqe_last_error_timestamp_seconds', NO_FLUSH)} > time() - 300"
    return [
        graph(
            "Hosts in trouble",
            "Hosts in each state. A step shows when a fault began.",
            {
                "down": f"sum(1 - {of('up')} and on (job) "
                'last_over_time(mlx_exporter_build_info{job=~"$job"}[1h]))',
                "critical": or_zero(hosts(_CRITICAL)),
                "warning": or_zero(hosts(_WARNING)),
                "blind": or_zero(hosts(BLIND)),
            },
            colours={"down": "purple", "critical": "red", "warning": "yellow", "blind": "blue"},
            unit="none",
        ),
        graph(
            "Hosts with an error in the last 5 minutes",
            "By status, without flushes. Many hosts at once share a cause.",
            {"{{status}}": f"count by (status) (group by (status, instance) ({recent}))"},
            unit="none",
            absent="None logged",
        ),
        graph(
            "Ports not active",
            "Includes uncabled ports, so look for steps and not at the level.",
            {"ports": f"sum({_STATE} < bool 4)"},
            unit="none",
        ),
    ]


def _hardware() -> list[Panel]:
    return [
        graph(
            "Fleet traffic",
            "Data sent by all ports. A sudden fall means that a large job has stopped.",
            {"sent": f"sum({rate('mlx_port_xmit_bytes_total')}) * 8"},
            unit="bps",
        ),
        listing(
            "Slowest probes",
            "The 20 lowest shares of line rate. Under 90% points at the link or the PCIe slot; a "
            "loopback probe does not use the link.",
            {"instance": HOST, "probe": Column("Probe")},
            {
                "bottomk(20, min by (instance, probe) "
                f"({of('mlx_perftest_line_rate_ratio')}))": Column("Of line rate", "percentunit")
            },
            sort="Of line rate",
            descending=False,
            absent="No probes",
            width=8,
        ),
        listing(
            "Firmware",
            "Devices on each version. Two versions for one board mean an unfinished upgrade.",
            {
                "model": Column("Model"),
                "board_id": Column("Board", width=150),
                "firmware_version": Column("Firmware"),
            },
            {
                f"count by (model, board_id, firmware_version) ({of('mlx_device_info')})": Column(
                    "Devices", "locale", 90
                )
            },
            sort="Devices",
            width=8,
        ),
    ]
