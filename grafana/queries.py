"""PromQL that more than one panel uses.

Whether a host or a link is bad is never decided here. It comes from the exporters' findings and
from the alerts that fire.
"""

from collections.abc import Callable, Sequence

from alerts.findings import SCRAPED, one_of
from alerts.outages import PORT_CHECKS
from mlx_exporter.catalogue.status import FLUSH
from mlx_exporter.catalogue.terms import Severity

NO_FLUSH = f'status!="{FLUSH.name}"'
ABOVE_INFO: tuple[Severity, ...] = ("critical", "warning")
LAST_ERROR = "mlx_cqe_last_error_timestamp_seconds"

_CHOSEN, _NAMED_CHOSEN = 'instance=~"$instance"', 'named_instance=~"$instance"'
_ORIGIN = "job, instance, origin_host"
# `select`, or another function that makes a selector of a metric and matchers.
Select = Callable[..., str]


def select(metric: str, *matchers: str) -> str:
    """The metric on the jobs and instances that the dashboard's variables choose."""
    return metric + "{" + ", ".join(('job=~"$job"', _CHOSEN, *matchers)) + "}"


def rate(counter: str, *matchers: str) -> str:
    return f"rate({select(counter, *matchers)}[$__rate_interval])"


def polled_rate(counter: str) -> str:
    """ethtool is polled once a minute, so a shorter window alternates zeros and spikes."""
    return f"rate({select(counter)}[5m])"


def growth(counter: str) -> str:
    """Growth in the time range, or since a reset in it. Unlike increase(), it is a whole number."""
    samples = f"{select(counter)}[$__range]"
    return f"(last_over_time({samples}) - min_over_time({samples}))"


def _origins(matcher: str, window: str) -> str:
    """The target that each batch host means by each name. Without the rules there is none."""
    origins = f'mlx:origin_target:info{{job=~"$job", {matcher}}}'
    return f"topk by ({_ORIGIN}) (1, last_over_time({origins}[{window}]))"


def on_own_hosts(query: Callable[[Select], str], window: str = "$__range") -> str:
    """A query of faults in logs, with those that a batch host counted under the host they name.

    One host can then have several series of a fault, so the result must be aggregated.
    """

    def of_any_host(metric: str, *matchers: str) -> str:
        return metric + "{" + ", ".join(('job=~"$job"', 'origin_host!=""', *matchers)) + "}"

    moved = (
        f"{query(of_any_host)} * on ({_ORIGIN}) group_left (named_instance) "
        f"{_origins(_NAMED_CHOSEN, window)}"
    )
    for label, source in ("batch_host", "instance"), ("instance", "named_instance"):
        moved = f'label_replace({moved}, "{label}", "$1", "{source}", "(.+)")'
    return (
        f"({query(select)} unless on ({_ORIGIN}) {_origins(_CHOSEN, window)} "
        f"or max without (origin_host) ({moved}))"
    )


def _in_range(series: str) -> str:
    return f"(last_over_time({series}[$__range]) > time() - $__range_s)"


def in_range(timestamp: str, *matchers: str) -> str:
    """The timestamps that fall in the time range, even if their host has died since."""
    return on_own_hosts(lambda chosen: _in_range(chosen(timestamp, *matchers)))


def last_errors(*matchers: str) -> str:
    return in_range(LAST_ERROR, *matchers)


def logged(*matchers: str) -> str:
    """Errors logged in the time range. A series that is new in it counts in full."""

    def query(chosen: Select) -> str:
        errors = chosen("mlx_cqe_errors_total", *matchers)
        now = f"last_over_time({errors}[$__range])"
        before = f"last_over_time({errors}[1h] offset $__range)"
        return f"(({now} - {before} >= 0 or {now}) and {_in_range(chosen(LAST_ERROR, *matchers))})"

    return on_own_hosts(query)


def or_zero(expr: str, while_present: str) -> str:
    """An empty result becomes zero, but only while `while_present` shows that there is data."""
    return f"{expr} or 0 * count({while_present})"


def count_hosts(expr: str) -> str:
    return f"count(group by (instance, origin_host) ({expr}))"


def labelled(expr: str, **labels: str) -> str:
    for name, value in labels.items():
        expr = f'label_replace({expr}, "{name}", "{value}", "", "")'
    return expr


def relabelled(expr: str, label: str, text: str, source: str, pattern: str) -> str:
    return f'label_replace({expr}, "{label}", "{text}", "{source}", "{pattern}")'


def findings(levels: Sequence[Severity], *matchers: str) -> str:
    """The value is when each began. No setting of the exporter switches this series off."""
    return select(SCRAPED, one_of("level", levels), *matchers)


def host_alerts(severities: Sequence[Severity], *matchers: str) -> str:
    return select("ALERTS", _firing(severities), *matchers)


def all_alerts(severities: Sequence[Severity], *, one_host: bool = False) -> str:
    """Includes those about a switch, rail or address, which have no instance and may have no job.

    With `one_host`, only the switches and rails that this host has lost are included.
    """
    without_host = f'ALERTS{{job=~"$job|", instance="", {_firing(severities)}}}'
    if one_host:
        switches = f"group by (job, switch_id) ({select('mlx:switch_link:info')})"
        without_host += (
            f" and on (job, device, switch_id) ({select('mlx:rail_link:info')} or {switches})"
        )
    return f"({host_alerts(severities)} or {without_host})"


def _firing(severities: Sequence[Severity]) -> str:
    return f'alertname=~"Mlx.*", alertstate="firing", {one_of("severity", severities)}'


EXPORTERS = select("mlx_exporter_build_info")
# With every job chosen, `up` alone would include other kinds of exporter.
_OUR_JOBS = 'last_over_time(mlx_exporter_build_info{job=~"$job"}[$__range])'
UP = f"({select('up')} and on (job) {_OUR_JOBS})"

# This series is exported together with the findings, so it tells "no findings" from "no data".
JUDGED = select("mlx_host_booting")
# The exporter answers, but it is too old or its host collector fails. That counts as a warning.
NOT_JUDGED = f"({EXPORTERS} unless on (job, instance) {JUDGED})"
CRITICAL_HOSTS = f"({findings(['critical'])} or {host_alerts(['critical'])})"
WARNED_HOSTS = f"({findings(['warning'])} or {host_alerts(['warning'])} or {NOT_JUDGED})"

NAMED_DEVICE = 'device!~"|unknown|other"'
DEVICE_ALERTS = host_alerts(["critical"], NAMED_DEVICE, 'origin_host=""')
FAULTY_DEVICES = f"({findings(ABOVE_INFO, NAMED_DEVICE)} or {DEVICE_ALERTS})"

PORT_STATES = select("mlx_port_state_id")
# An uncabled port is down by design, so only the ports that the exporter calls needed count.
DROPPED = findings(ABOVE_INFO, one_of("check", PORT_CHECKS), 'needed="true"')
RAIL_MEMBERS = select("mlx:rail_member:info")

# The chosen hosts that count faults for others, or whose faults another counts.
SHARING_FAULTS = (
    f'(mlx:origin_target:info{{job=~"$job", {_CHOSEN}}} or {select("mlx:named_fault:timestamp")})'
)

LOG_SOURCES = select("mlx_log_source_up")
BLIND = f"({LOG_SOURCES} == 0 or {EXPORTERS} unless on (instance) {LOG_SOURCES})"
