"""The fleet dashboard: is anything wrong, where, and since when. Panels only sum or rank."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana import cables_and_jobs, findings, health, shared
from grafana.columns import DEVICE, HOST, NARROW_DEVICE, PORT, Column, host_columns
from grafana.layout import FLEET, Panel, build_dashboard
from grafana.panels import graph, listing, number
from grafana.queries import (
    BLIND,
    CRITICAL_HOSTS,
    DROPPED,
    EXPORTERS,
    JUDGED,
    LAST_ERROR,
    NO_FLUSH,
    PORT_STATES,
    UP,
    WARNED_HOSTS,
    all_alerts,
    count_hosts,
    on_own_hosts,
    or_zero,
    rate,
    select,
)

_PROBE_FAILURES = select("mlx_perftest_failure_info")


def fleet_dashboard() -> Dashboard:
    return build_dashboard(
        FLEET,
        "Whether anything is wrong with the RDMA fleet, where, and since when.",
        {
            "Is anything wrong?": _headlines(),
            "Where?": _places(),
            "Why is a job slow?": _slowness(),
            "Since when?": _history(),
            "What do logs and probes say?": _reports(),
            "Hardware": _hardware(),
        },
    )


def _headlines() -> list[Panel]:
    return [
        health.fleet_verdict(),
        health.critical_alerts(),
        health.critical_hosts(),
        number(
            "Hosts down",
            "Exporters that did not answer: the host or the exporter is down.",
            f"sum(1 - {UP})",
        ),
        number(
            "Ports dropped",
            "Ports that should be active and are not. Uncabled ones are left out.",
            or_zero(f"count({DROPPED})", f"{PORT_STATES} and on (job, instance) {JUDGED}"),
        ),
        shared.blind_hosts(),
        number("Hosts up", "Exporters that answered their last scrape.", f"sum({UP})", alarm=None),
        health.firing_alerts(with_host=True, width=17),
        health.suspects(7),
    ]


def _places() -> list[Panel]:
    down = f"max by (instance) ({UP}) == 0"
    answered = f"max_over_time(timestamp({select('up')} == 1)[$__range:$__interval])"
    return [
        health.hosts_by_rail(17),
        health.rails(7),
        cables_and_jobs.faults_by_switch(9),
        health.victims(9),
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
            width=6,
        ),
        findings.bad_links(24).height(10),
        findings.unrepaired(24),
        findings.other_findings(24),
        cables_and_jobs.faulty_cables(15),
        cables_and_jobs.exposed_jobs(9),
    ]


def _slowness() -> list[Panel]:
    waits, sent = (rate(f"mlx_port_xmit_{name}_total") for name in ("wait", "bytes"))
    most = f"topk(20, 1e6 * ({waits} > 0) / ({sent} > 0))"
    return [
        health.odd_ones_out(with_host=True, width=15),
        listing(
            "Ports that wait most (InfiniBand)",
            "The 20 with most ticks without credit for each megabyte sent. They are victims: the "
            "cause is on their path, or a slow receiver. A port whose counter is full is missing.",
            {"instance": HOST, "device": NARROW_DEVICE, "port": PORT},
            {f"max by (instance, device, port) ({most})": Column("Ticks per MB", "short", 130)},
            sort="Ticks per MB",
            absent="None counted",
            width=9,
        ),
        findings.congestion(24),
    ]


def _reports() -> list[Panel]:
    return [
        shared.logged_errors(8),
        shared.hosts_with_errors(8),
        shared.probes_failing(8),
        shared.most_errors(
            "Hosts with most errors",
            "Look at the suspects first.",
            host_columns(with_host=True),
            12,
        ),
        shared.blamed_hosts(12),
        shared.nic_events(with_host=True, width=10),
        listing(
            "Failing probes",
            "Up to 50 probes whose last run measured nothing.",
            {
                "instance": HOST,
                "probe": Column("Probe"),
                "device": DEVICE,
                "reason": Column("Reason"),
            },
            {f"topk(50, max by (instance, probe, device, reason) ({_PROBE_FAILURES}))": None},
            width=8,
        ),
        listing(
            "Blind spots",
            "Up to 50 sources that cannot be read, and hosts with no source at all. Errors there "
            "go uncounted.",
            {"instance": HOST, "source": Column("Source")},
            {f"topk(50, max by (instance, source) ({BLIND}))": None},
            width=6,
        ),
        shared.setup_failures(with_host=True),
    ]


def _history() -> list[Panel]:
    recent = on_own_hosts(lambda chosen: f"({chosen(LAST_ERROR, NO_FLUSH)} > time() - 300)", "5m")
    reporters = f"group by (status, instance, origin_host) ({recent})"
    return [
        graph(
            "Hosts in trouble",
            "Hosts in each state, and the critical alerts if the rules are loaded. A step "
            "shows when a fault began.",
            {
                "down": f"sum(1 - {select('up')} and on (job) "
                'last_over_time(mlx_exporter_build_info{job=~"$job"}[1h]))',
                "critical": or_zero(count_hosts(CRITICAL_HOSTS), JUDGED),
                "warning": or_zero(count_hosts(WARNED_HOSTS), EXPORTERS),
                "blind": or_zero(count_hosts(BLIND), EXPORTERS),
                "critical alerts": f"count({all_alerts(['critical'])})",
            },
            colours={"down": "purple", "critical": "red", "warning": "yellow", "blind": "blue"}
            | {"critical alerts": "dark-orange"},
            unit="none",
        ),
        graph(
            "Hosts with an error in the last 5 minutes",
            "By status, without flushes. Many hosts at once share a cause.",
            {"{{status}}": f"count by (status) ({reporters})"},
            unit="none",
            absent="None logged",
        ),
        graph(
            "Ports dropped over time",
            "Ports that should be active and are not. A step of many is a switch or a rail.",
            {"ports": or_zero(f"count({DROPPED})", JUDGED)},
            colours={"ports": "red"},
            unit="none",
        ),
    ]


def _hardware() -> list[Panel]:
    devices = select("mlx_device_info")
    return [
        graph(
            "Fleet traffic",
            "Data sent by all ports. A sudden fall means that a large job has stopped.",
            {"sent": f"sum({rate('mlx_port_xmit_bytes_total')}) * 8"},
            unit="bps",
        ),
        listing(
            "Slowest probes",
            "The 20 lowest shares of line rate. A low share points at the link or the PCIe slot; a "
            "loopback probe does not use the link.",
            {"instance": HOST, "probe": Column("Probe"), "device": DEVICE},
            {
                "bottomk(20, min by (instance, probe, device) "
                f"({select('mlx_perftest_line_rate_ratio')}))": Column(
                    "Of line rate", "percentunit"
                )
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
                f"count by (model, board_id, firmware_version) ({devices})": Column(
                    "Devices", "locale", 90
                )
            },
            sort="Devices",
            width=8,
        ),
    ]
