"""The alerts about one host. Each is a finding of its exporter, as the catalogue declares it."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from alerts.batch_hosts import NAMED, NAMED_FRESH, first_seen, unless_named
from alerts.model import AlertRule, Record
from mlx_exporter.catalogue.blame import TOGETHER_SECONDS_IN_RULES
from mlx_exporter.catalogue.check_columns import Alert, HoldBack
from mlx_exporter.catalogue.checks import CHECKS, COMMON_LABELS, CRITICAL_COUNTER_CHECKS
from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.terms import Owner

SCRAPED = "mlx_finding_since_timestamp_seconds"
CARRIED = "mlx:finding:timestamp"
# Hosts that are in a maintenance window as a whole, whether or not they answer.
HOST_WINDOWS = f'{CARRIED}{{check="maintenance"}}'
NOT_IN_WINDOW = 'maintenance=""'
_ERRORS, _EVENTS = "mlx_cqe_last_error_timestamp_seconds", "mlx_nic_last_event_timestamp_seconds"
_JUST_BOOTED = f"max_over_time(mlx_host_booting[{TOGETHER_SECONDS_IN_RULES}s]) == 1"

_HELD_BACK: dict[HoldBack, str] = {
    # The link fell with others, and their switch or rail has the page.
    "outage": "unless on (job, instance, device) mlx:rail_member:info",
    # It did so in the last hour. Links count errors as their switch fails.
    "recent_outage": "unless on (job, instance, device) last_over_time(mlx:rail_member:info[1h])",
    # Any link of the host is in an outage.
    "host_in_outage": "unless on (job, instance) mlx:rail_member:info",
    # Its drops are those of its switch, or may yet turn out to be.
    "outage_drops": "unless on (job, instance, device) (mlx:flaps_excused:timestamp or mlx:flaps_undecided:info)",
    # Hosts that booted together need this long to be seen as one outage.
    "boot": f"unless on (job, instance) {_JUST_BOOTED}",
    # A log, a batch host, a probe or a central source showed a failed completion of this host, or
    # the log of a job on this device showed one and named no host.
    "logged": f"""unless on (instance) (
  {_ERRORS}{{status!="wr_flush_err", origin_host=""}} > time() - 900
  or {NAMED}{{status!="", status!="wr_flush_err"}} > time() - 900
  or mlx_perftest_last_run_timestamp_seconds > time() - 900
    and on (instance, probe) mlx_perftest_failure_info{{reason="completion_error"}}
  or mlx_host_address_info{{address!~".*[.:].*"}} and on (address) label_replace(
    {_ERRORS}{{status!="wr_flush_err", origin_host!=""}} > time() - 900
{indent(unless_named(_ERRORS), " " * 4)},
    "address", "$1", "origin_host", "([^.]+).*"
  )
)
unless on (job, instance, device) (
  mlx:device_job:timestamp
  and on (job, hpc_job) last_over_time(mlx_job_last_error_timestamp_seconds[15m]) > time() - 900
)""",
}


def findings(
    checks: Sequence[str], matcher: str, *, keep: Sequence[str], series: str = CARRIED
) -> str:
    """When these findings began. Of their own labels only `keep` is left, beside the target's."""
    own = [*COMMON_LABELS, *(label for check in checks for label in CHECKS[check].details)]
    dropped = ", ".join(dict.fromkeys(label for label in own if label not in keep))
    return f"min without ({dropped}) ({series}{{{one_of('check', checks)}, {matcher}}})"


def one_of(label: str, values: Sequence[str]) -> str:
    return f'{label}{"=~" if values[1:] else "="}"{"|".join(values)}"'


def _held_back_by(reason: HoldBack) -> str:
    """A matcher for the checks that have an alert which this holds back."""
    checks = [
        name
        for name, check in CHECKS.items()
        if any(isinstance(alert, Alert) and reason in alert.held_back_by for alert in check.alerts)
    ]
    return one_of("check", checks)


_ALERTING_AS_INFO = [
    name
    for name, check in CHECKS.items()
    if any(isinstance(alert, str) or "info" in alert.levels for alert in check.alerts)
]
_OF_EMPTY_CAGES = [name for name, event in EVENTS.items() if "empty_cage" in event.routine]


def _named_events(check: str) -> str:
    events = (name for name, event in EVENTS.items() if event.check == check)
    matcher = one_of("event", [name for name in events if name not in _OF_EMPTY_CAGES])
    return f'label_replace({NAMED_FRESH}{{{matcher}}}, "check", "{check}", "", "")'


_NAMED_EVENTS = "\n  or ".join(
    map(_named_events, dict.fromkeys(event.check for event in EVENTS.values() if event.check))
)

RECORDS = [
    Record(
        "mlx:named_event:timestamp",
        comment="""
            The events that a batch host counted for this host, as the findings that its own exporter
            would make of them.
        """,
        expr=f"(\n  {_NAMED_EVENTS}\n)\n"
        'unless on (job, instance) mlx_maintenance_end_timestamp_seconds{device=""}\n'
        "unless on (job, instance, device) mlx_maintenance_end_timestamp_seconds",
        labels={"level": "info"},
    ),
    Record(
        CARRIED,
        comment="""
            The findings that can alert, which those in a maintenance window cannot. It reads itself, so that a restart of the exporter does not
            end an alert and page again. A finding is in one of three states:
            - Its exporter answers: it is here exactly while it is scraped.
            - Its exporter has been silent for under a minute: it stays as it was, unless an outage
            held its alert back. Hosts that shut down together are an outage only until they go silent.
            - Its exporter has been silent for longer: a critical counter stays for 30 minutes,
            since no reboot mends a cable. The others end, since they may be of a shutdown.

            A window of the whole host is here too, as the check `maintenance`. Its value is the
            time at which it ends, and it stays until then while its host is silent.
        """,
        expr=f"""
            {SCRAPED}{{level!="info", {NOT_IN_WINDOW}}}
            or {SCRAPED}{{{one_of("check", _ALERTING_AS_INFO)}, {NOT_IN_WINDOW}}}
            or mlx:named_event:timestamp
            or label_replace(mlx_maintenance_end_timestamp_seconds{{device=""}}, "check", "maintenance", "", "")
            or (
              {CARRIED} unless on (job, instance) mlx:exporter_absent:info
                unless ({CARRIED}{{{_held_back_by("outage")}}}
                  and on (job, instance, device) mlx:rail_member:info)
                unless ({CARRIED}{{{_held_back_by("host_in_outage")}}}
                  and on (job, instance) mlx:rail_member:info)
              or {CARRIED}{{{one_of("check", CRITICAL_COUNTER_CHECKS)}, level="critical"}}
                unless on (job, instance) mlx:exporter_lost:timestamp < time() - 1800
              or {HOST_WINDOWS} > time()
            ) and on (job, instance) up == 0
        """,
    ),
    Record(
        "mlx:central_event:timestamp",
        comment="""
            New events in the logs of other hosts, which a central source reads. They are no findings
            of its own host, and it cannot tell an unplugged cable from an empty cage.
        """,
        expr=first_seen(_EVENTS, f'origin_host!="", event!~"{"|".join(_OF_EMPTY_CAGES)}"')
        + f"\n{unless_named(_EVENTS)}",
    ),
]


PAGE_HELD_BACK = AlertRule(
    "MlxPageHeldBack",
    "info",
    "host",
    comment="So that no host is drained with no alert that says why.",
    expr=f"""
        group by (job, instance) (
          {SCRAPED}{{level="critical", maintenance="true"}}
          or {SCRAPED}{{{_held_back_by("boot")}, level="critical"}} and on (job, instance) {_JUST_BOOTED}
        )
    """,
    summary="{instance} is critical, and is in maintenance or has just booted",
    description="It pages if the fault is still there afterwards. See which it is with {doctor}.",
)


def alert_rules() -> Iterator[tuple[Alert, AlertRule]]:
    checks_of: dict[Alert, list[str]] = {}
    for name, check in CHECKS.items():
        for alert in check.alerts:
            if isinstance(alert, Alert):
                checks_of.setdefault(alert, []).append(name)
    for alert, checks in checks_of.items():
        owner, expr = _with_owner(checks, _expression(alert, checks))
        yield (
            alert,
            AlertRule(
                alert.name,
                alert.severity,
                owner,
                expr,
                alert.summary,
                alert.description,
                alert.wait,
            ),
        )


def _with_owner(checks: list[str], expr: str) -> tuple[Owner | None, str]:
    """The checks' one owner, or else None and an expression that gives each series its own."""
    owners = {CHECKS[name].owner for name in checks}
    if len(owners) == 1:
        return owners.pop(), expr
    for name in checks:
        labels = f'"owner", "{CHECKS[name].owner}", "check", "{name}"'
        expr = f"label_replace(\n{indent(expr, '  ')},\n  {labels}\n)"
    return None, expr


def _expression(alert: Alert, checks: list[str]) -> str:
    lines = [findings(checks, one_of("level", alert.levels), keep=alert.labels)]
    lines += (_HELD_BACK[reason] for reason in alert.held_back_by)
    # `or` binds last, so an outage of the central source's own links holds back none of these.
    if events := [name for name, event in EVENTS.items() if event.check in checks]:
        lines.append(f"or mlx:central_event:timestamp{{{one_of('event', events)}}}")
    return "\n".join(lines)
