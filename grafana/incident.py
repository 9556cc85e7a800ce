"""Panels that say what the pager says: the verdict, the alerts, the suspects and their victims."""

from dataclasses import replace

from grafana import levels, roles
from grafana.columns import HOST, LEVEL, NARROW_DEVICE, ORIGIN, ROLE, Column, host_columns
from grafana.panels import Panel, listing, number, verdict
from grafana.queries import UP, hosts, or_zero

_NEEDS_RULES = "Needs the alert rules."
_NONE = "None, or no rules"


def fleet_verdict() -> Panel:
    return verdict(
        "The worst of the hosts' own verdicts and the alerts that fire. A host that does not "
        "answer is at least a warning.",
        levels.worst(f"{UP} == 0"),
        absent="No data",
    )


def host_verdict() -> Panel:
    return verdict(
        "The worse of the verdict of `mlx-exporter doctor --url` and the alerts that fire for "
        "this host, or for a switch or rail that it has lost.",
        levels.worst(one_host=True),
        absent="No answer",
    )


def critical_alerts() -> Panel:
    return number(
        "Critical alerts",
        f"Those that fire now, even if Alertmanager silences them. {_NEEDS_RULES}",
        or_zero(f"count({levels.alerts('critical')})", "mlx:exporter:up"),
        absent="No rules",
    )


def critical_hosts() -> Panel:
    return number(
        "Critical hosts",
        "Hosts with a critical finding or a firing critical alert. The alert of a switch or rail "
        "names no host.",
        or_zero(hosts(levels.CRITICAL_HOSTS)),
    )


def firing_alerts(*, with_host: bool, width: int) -> Panel:
    labels = (
        {"severity": LEVEL, "alertname": Column("Alert")}
        | host_columns(with_host)
        | {"device": NARROW_DEVICE, "switch_id": Column("Switch ID", width=170)}
        | {"owner": Column("Owner", width=100)}
    )
    by = ", ".join(labels)
    firing = levels.alerts("critical|warning", one_host=not with_host)
    began = 'ALERTS_FOR_STATE{job=~"$job|", alertname=~"Mlx.*"}'
    since = f"min by ({by}) ({began} and ignoring (alertstate) {firing})"
    return listing(
        "Firing alerts",
        "The 50 latest of each level, even if Alertmanager silences them or holds them back. One "
        "with a device and no host is about that whole rail, and one with a switch ID about "
        f"that switch. {_NEEDS_RULES}",
        labels,
        {f"topk by (severity) (50, {since}) * 1000": Column("Since", "dateTimeFromNow", 145)},
        first_by="severity",
        sort="Since",
        absent=_NONE,
        width=width,
        height=8,
    )


def suspects(width: int) -> Panel:
    return listing(
        "Suspects",
        "Hosts that others' timeouts point at now. One accuser is enough for a dead host. A host "
        f"caught in the outage of a switch or rail is no suspect. {_NEEDS_RULES}",
        {"instance": replace(HOST, heading="Suspect")},
        {f"topk(20, {roles.SUSPECTS})": Column("Accusers", "locale", 90)},
        sort="Accusers",
        absent=_NONE,
        width=width,
        height=8,
    )


def victims(width: int) -> Panel:
    return listing(
        "Victims",
        "Up to 20 for each cause: hosts that time out on a suspect, or have lost a port with the "
        f"rest of its rail or switch. Mend the cause, and leave them in service. {_NEEDS_RULES}",
        {"instance": HOST, "origin_host": ORIGIN, "role": ROLE},
        {f"topk by (role) (20, {roles.VICTIMS})": None},
        first_by="role",
        absent=_NONE,
        width=width,
    )


def own_role(width: int) -> Panel:
    return listing(
        "Suspect or victim",
        "What the rules made of this host in the time range, and of those whose logs it reads. "
        f"A victim can stay in service. {_NEEDS_RULES}",
        {"role": ROLE, "origin_host": ORIGIN},
        {f"topk(50, max by (role, origin_host) ({roles.CHOSEN_ROLES}))": None},
        absent="Neither, or no rules",
        width=width,
    )
