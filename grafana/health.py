"""Panels that say what is wrong and where: the verdict, alerts, suspects, rails and odd hosts.

A rail is the devices of one name on all hosts.
"""

from dataclasses import replace

from grafana import roles
from grafana.columns import (
    DEVICE,
    HOST,
    LEVEL,
    NARROW_DEVICE,
    ORIGIN,
    ROLE,
    SINCE,
    SWITCH,
    Column,
    host_columns,
)
from grafana.layout import Panel
from grafana.panels import grid, listing, number, verdict
from grafana.queries import (
    ABOVE_INFO,
    CRITICAL_HOSTS,
    DEVICE_ALERTS,
    DROPPED,
    JUDGED,
    NAMED_DEVICE,
    NOT_JUDGED,
    PORT_STATES,
    RAIL_MEMBERS,
    UP,
    all_alerts,
    count_hosts,
    findings,
    or_zero,
    relabelled,
    select,
)
from mlx_exporter.host.snapshot import PORT_ACTIVE

_NEEDS_RULES = "Needs the alert rules."
_NONE_OR_NO_RULES = "None, or no rules"

_RANKS = {"unused": 0, "ok": 1, "warning": 2, "shared outage": 3, "down": 4, "critical": 5}
_COLOURS = {
    "unused": "transparent",
    "ok": "dark-green",
    "warning": "orange",
    "shared outage": "purple",
    "down": "dark-red",
    "critical": "red",
}
# The first that fits a device is its state. An outage comes before findings, which it explains.
# A paused device is sound. An alert comes before the outage, since the rules hold back those that
# the outage explains.
_FAULTS = (
    ("critical", DEVICE_ALERTS),
    ("shared outage", RAIL_MEMBERS),
    ("critical", findings(["critical"], NAMED_DEVICE)),
    ("down", DROPPED),
    ("warning", findings(["warning"], NAMED_DEVICE, 'check!="paused"')),
)
_FAULTY = " or ".join(
    f"{_RANKS[state]} * group by (instance, device) ({expr})" for state, expr in _FAULTS
)
_ACTIVE = f"max by (instance, device) ({PORT_STATES} >= bool {PORT_ACTIVE})"


def fleet_verdict() -> Panel:
    return verdict(
        "The worst of the hosts' own verdicts and the alerts that fire. A host that does not "
        "answer, or whose exporter is too old to send its findings, is at least a warning.",
        _worst_level(one_host=False),
        absent="No data",
    )


def host_verdict() -> Panel:
    return verdict(
        "The worse of the verdict of `mlx-exporter doctor --url` and the alerts that fire for "
        "this host, or for a switch or rail that it has lost. An exporter that is too old to send "
        "its findings is a warning.",
        _worst_level(one_host=True),
        absent="No answer",
    )


def _worst_level(*, one_host: bool) -> str:
    """2 for critical, 1 for a warning and 0 for ok. Empty if no host's hardware could be read."""
    critical = f"{findings(['critical'])} or {all_alerts(['critical'], one_host=one_host)}"
    warning = f"{findings(['warning'])} or {all_alerts(['warning'], one_host=one_host)}"
    warning += f" or {NOT_JUDGED}" if one_host else f" or {NOT_JUDGED} or {UP} == 0"
    return f"2 * group({critical}) or group({warning}) or 0 * group({select('mlx_devices')})"


def critical_alerts() -> Panel:
    return number(
        "Critical alerts",
        f"Those that fire now, even if Alertmanager silences them. {_NEEDS_RULES}",
        or_zero(f"count({all_alerts(['critical'])})", select("mlx:exporter:up")),
        absent="No rules",
    )


def critical_hosts() -> Panel:
    return number(
        "Critical hosts",
        "Hosts with a critical finding or a firing critical alert. The alert of a switch or rail "
        "names no host.",
        or_zero(count_hosts(CRITICAL_HOSTS), JUDGED),
    )


def firing_alerts(*, with_host: bool, width: int) -> Panel:
    labels = (
        {"severity": LEVEL, "alertname": Column("Alert")}
        | host_columns(with_host)
        | {"device": NARROW_DEVICE, "switch_name": SWITCH, "switch_id": None}
        | {"owner": Column("Owner", width=100)}
    )
    firing = all_alerts(ABOVE_INFO, one_host=not with_host)
    began = 'ALERTS_FOR_STATE{job=~"$job|", alertname=~"Mlx.*"}'
    alerts = f"({began} and ignoring (alertstate) {firing})"
    names = (
        'group by (switch_id, switch_name) (mlx:device_neighbor:info{job=~"$job", switch_id!=""})'
    )
    named = (
        f"{alerts} * on (switch_id) group_left (switch_name) topk by (switch_id) (1, {names}) "
        f"or ignoring (switch_name) {relabelled(alerts, 'switch_name', '$1', 'switch_id', '(.+)')}"
    )
    since = f"min by ({', '.join(labels)}) ({named})"
    return listing(
        "Firing alerts",
        "The 50 latest of each level, even if Alertmanager silences them or holds them back. One "
        "with a device and no host is about that whole rail, and one with a switch about that "
        f"switch, which goes by its ID if it has no name. {_NEEDS_RULES}",
        labels,
        {f"topk by (severity) (50, {since}) * 1000": SINCE},
        first_by="severity",
        sort=SINCE.heading,
        absent=_NONE_OR_NO_RULES,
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
        absent=_NONE_OR_NO_RULES,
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
        absent=_NONE_OR_NO_RULES,
        width=width,
    )


def own_role(width: int) -> Panel:
    return listing(
        "Suspect or victim",
        "The roles in the time range of this host, and of the hosts whose logs it reads. "
        f"A victim can stay in service. {_NEEDS_RULES}",
        {"role": ROLE, "origin_host": ORIGIN},
        {f"topk(50, max by (role, origin_host) ({roles.CHOSEN_ROLES}))": None},
        absent="Neither, or no rules",
        width=width,
    )


def hosts_by_rail(width: int) -> Panel:
    worst = f'count_values by (instance) ("rank", topk(50, max by (instance) ({_FAULTY})))'
    return grid(
        "Hosts by rail",
        "The 50 worst hosts with a fault on a device; sound and dead hosts are left out. A bad "
        "column points at a switch, a bad row at the host, and one bad cell at a cable. Only the "
        "rules tell the outage of a rail or switch, which is shown for some minutes after its end.",
        f"({_FAULTY} or {_ACTIVE}) * on (instance) group_left (rank) {worst}",
        Column(
            "State",
            names={str(rank): state for state, rank in _RANKS.items()},
            colours={str(rank): _COLOURS[state] for state, rank in _RANKS.items()},
        ),
        absent="No device has a fault",
        width=width,
    )


def rails(width: int) -> Panel:
    return listing(
        "Rails",
        "All hosts that answer, by device name. Faulty ones have a finding or a critical alert. "
        "Many on one rail point at its switch.",
        {"device": replace(DEVICE, heading="Rail")},
        {
            f"sum by (device) ({_ACTIVE})": Column("Active", "locale"),
            f"count by (device) ({_FAULTY}) or 0 * count by (device) ({PORT_STATES})": Column(
                "Faulty", "locale", alarm="red"
            ),
        },
        absent="-",
        width=width,
        height=10,
    )


def odd_ones_out(*, with_host: bool, width: int) -> Panel:
    labels = ({"instance": replace(HOST, width=160)} if with_host else {}) | {
        "setting": Column("Setting", width=140),
        "value": Column("This host"),
        "usual": Column("Usual"),
    }
    differing = f"group by ({', '.join(labels)}) ({select('mlx:setting_differs:info')})"
    return listing(
        "Odd ones out" if with_host else "Differences from other hosts",
        "Up to 50 for each setting in which a host departs from a clear majority of its own kind. "
        f"Such a host looks healthy alone, and can slow a whole job. {_NEEDS_RULES}",
        labels,
        {f"topk by (setting) (50, {differing})": None},
        absent=_NONE_OR_NO_RULES,
        width=width,
    )
