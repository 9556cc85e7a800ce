"""Panels about logs and probes that appear on more than one dashboard."""

from grafana.columns import (
    HOST,
    LAST_SEEN,
    MEANING,
    NARROW_DEVICE,
    ROLE,
    SETUP_MEANING,
    STATUS,
    Column,
    host_columns,
)
from grafana.layout import Panel
from grafana.panels import graph, listing, number
from grafana.queries import (
    BLIND,
    EXPORTERS,
    LOG_SOURCES,
    NO_FLUSH,
    SHARING_FAULTS,
    count_hosts,
    in_range,
    last_errors,
    logged,
    or_zero,
    rate,
    select,
)
from grafana.roles import accused_with_role, errors_with_role


def logged_errors(width: int = 3) -> Panel:
    return number(
        "Logged errors",
        "Failed completions logged in the time range, without flushes. Each broke a connection.",
        or_zero(f"sum({logged(NO_FLUSH)})", LOG_SOURCES),
        absent="No logs",
        width=width,
    )


def hosts_with_errors(width: int = 3) -> Panel:
    return number(
        "Hosts with errors",
        "Hosts that logged a failed completion in the time range, without flushes. Many at once "
        "point at one peer, switch or job.",
        or_zero(count_hosts(last_errors(NO_FLUSH)), LOG_SOURCES),
        absent="No logs",
        width=width,
    )


def blind_hosts(width: int = 3) -> Panel:
    return number(
        "Blind hosts",
        "Hosts with a log source that cannot be read, or with none. Their errors may go uncounted.",
        or_zero(count_hosts(BLIND), EXPORTERS),
        alarm="orange",
        width=width,
    )


def probes_failing(width: int = 3) -> Panel:
    return number(
        "Probes failing",
        "Probes whose last run measured nothing. The node's probe table gives the reason.",
        f"sum(1 - {select('mlx_perftest_success')})",
        absent="No probes",
        width=width,
    )


def blamed_hosts(width: int) -> Panel:
    return listing(
        "Hosts blamed, last hour",
        "Hosts that others name in retry_exc_err (12) errors, even if no longer scraped. One that "
        "many blame is the likely cause, unless it is a victim; only the rules give roles. "
        "Addresses that several hosts claim are ignored.",
        {"instance": HOST, "role": ROLE},
        {f"topk by (role) (20, {accused_with_role()})": Column("Accusers", "locale", 90)},
        first_by="role",
        sort="Accusers",
        width=width,
    )


def most_errors(title: str, advice: str, labels: dict[str, Column], width: int) -> Panel:
    errors = f"sum by ({', '.join(labels)}, role) ({errors_with_role(logged(NO_FLUSH))})"
    return listing(
        title,
        "The top 20 of each role in the time range, without flushes, and victims last. Only the "
        f"rules give roles: without them, any of these may be a victim. {advice}",
        labels | {"role": ROLE},
        {f"topk by (role) (20, {errors})": Column("Errors", "locale", 80)},
        first_by="role",
        sort="Errors",
        width=width,
    )


def errors_by_status(width: int) -> Panel:
    own = (
        f"{rate('mlx_cqe_errors_by_status_total', NO_FLUSH)}"
        f" and on (status) {select('mlx_cqe_errors_total')}"
    )
    # That counter of a batch host includes other hosts' errors. Only the rules tell them apart.
    moved = f"{select('mlx:cqe_errors:increase5m')} / 300"
    return graph(
        "Errors in logs, by status",
        "Failed completions a second, without flushes. The earliest status is nearest the cause.",
        {
            "{{status}}": f"sum by (status) ({own} unless on (job, instance) {SHARING_FAULTS} "
            f"or {moved} and on (job, instance) {SHARING_FAULTS})"
        },
        unit="cps",
        absent="None logged",
        width=width,
    )


def errors_by_adapters(width: int) -> Panel:
    return graph(
        "Errors counted by adapters",
        "Failed completions a second, without flushes. They overlap with those in logs; more here "
        "means that some program's log is not followed.",
        {
            name: f"sum(clamp_min({rate(f'mlx_hw_{side}_cqe_error_total')}"
            f" - {rate(f'mlx_hw_{side}_cqe_flush_error_total')}, 0))"
            for side, name in (("req", "as requester"), ("resp", "as responder"))
        },
        unit="cps",
        width=width,
    )


def latest_errors(*, with_host: bool) -> Panel:
    labels = host_columns(with_host) | {
        "device": NARROW_DEVICE,
        "status": STATUS,
        "syndrome": Column("Syndrome", width=90),
        "vendor_syndrome": Column("Vendor code", width=110),
        "owner": Column("Likely owner", width=110),
        "producer": Column("Logged by", width=95),
    }
    by = ", ".join(labels)
    latest = f"topk(50, max by ({by}) ({last_errors(NO_FLUSH)}))"
    counts = f"sum by ({by}) ({logged(NO_FLUSH)}) and {latest}"
    return listing(
        "Latest errors",
        "The 50 kinds of error seen last in the time range, without flushes. The host's status "
        "page lists each error and says what to check.",
        labels | {"cause": MEANING},
        {
            f'label_join({counts}, "cause", "/", "status", "vendor_syndrome")': Column(
                "Errors", "locale", 70
            ),
            f"{latest} * 1000": LAST_SEEN,
        },
        sort=LAST_SEEN.heading,
        width=24,
    )


def setup_failures(*, with_host: bool) -> Panel:
    labels = host_columns(with_host) | {
        "device": NARROW_DEVICE,
        "failure": Column("Failure", width=175),
        "errno": Column("Errno", width=110),
        "owner": Column("Likely owner", width=110),
        "producer": Column("Logged by", width=95),
    }
    failures = in_range("mlx_setup_last_failure_timestamp_seconds")
    latest = f"topk(50, max by ({', '.join(labels)}) ({failures}))"
    return listing(
        "Set-up failures",
        "The 50 latest failures to open a device, register memory or connect, in the time range. "
        "The same one on many hosts points at a job's image or settings.",
        labels | {"cause": SETUP_MEANING},
        {f'label_join({latest} * 1000, "cause", "/", "failure", "errno")': LAST_SEEN},
        sort=LAST_SEEN.heading,
        width=24,
    )


def nic_events(*, with_host: bool, width: int) -> Panel:
    labels = host_columns(with_host) | {
        "device": NARROW_DEVICE,
        "event": Column("Event"),
    }
    events = in_range("mlx_nic_last_event_timestamp_seconds")
    return listing(
        "NIC events",
        "The 50 latest firmware, link, cable and queue faults logged in the time range. One just "
        "before a burst of errors is likely to be its cause.",
        labels,
        {f"topk(50, max by ({', '.join(labels)}) ({events})) * 1000": LAST_SEEN},
        sort=LAST_SEEN.heading,
        width=width,
    )


def log_problems(*, with_host: bool, width: int) -> Panel:
    labels = ({"instance": HOST} if with_host else {}) | {
        "source": Column("Source"),
        "problem": Column("Problem"),
    }
    return listing(
        "Logs that cannot be read",
        "Up to 50 reasons why a source misses all or part of its logs. No errors from such a "
        "source does not mean that there were none.",
        labels,
        {f"topk(50, max by ({', '.join(labels)}) ({select('mlx_log_source_problem')} == 1))": None},
        width=width,
    )
