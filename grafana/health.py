"""Panels that say what is wrong and where: the verdict, alerts, suspects, findings and bad links.

A rail is the devices of one name on all hosts.
"""

from dataclasses import replace

from alerts.findings import one_of
from grafana import roles
from grafana.columns import (
    CHECK,
    DEVICE,
    FACTS,
    HOST,
    LEVEL,
    NARROW_DEVICE,
    ORIGIN,
    PORT,
    PORT_STATE,
    ROLE,
    SINCE,
    Column,
    host_columns,
)
from grafana.facts import with_facts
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
    labelled,
    or_zero,
    select,
)
from mlx_exporter.catalogue.checks import CHECKS, LINK_COUNTER_CHECKS
from mlx_exporter.catalogue.finding import SEVERITIES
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
# An alert comes before the outage, since the rules hold back those that the outage explains.
_FAULTS = (
    ("critical", DEVICE_ALERTS),
    ("shared outage", RAIL_MEMBERS),
    ("critical", findings(["critical"], NAMED_DEVICE)),
    ("down", DROPPED),
    ("warning", findings(["warning"], NAMED_DEVICE)),
)
_FAULTY = " or ".join(
    f"{_RANKS[state]} * group by (instance, device) ({expr})" for state, expr in _FAULTS
)
_ACTIVE = f"max by (instance, device) ({PORT_STATES} >= bool {PORT_ACTIVE})"

# A host that sends no findings gets this row in the tables of findings, so that it is not missed.
_NOT_JUDGED_ROW = labelled(
    f"0 * group by (instance) ({NOT_JUDGED})", level="warning", check="not_judged"
)
# Its cells hold "level/check".
_CHECK_MEANING = Column(
    "Meaning",
    names={"warning/not_judged": "The exporter is too old, or its host collector fails."}
    | {
        f"info/{name}": "The count since boot is high, but too little of it is recent."
        for name, check in CHECKS.items()
        if any(threshold.judges_total for threshold in check.thresholds)
    },
    names_by_pattern={f"^.*/{name}$": check.meaning for name, check in CHECKS.items()},
)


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
        | {"device": NARROW_DEVICE, "switch_id": Column("Switch ID", width=170)}
        | {"owner": Column("Owner", width=100)}
    )
    by = ", ".join(labels)
    firing = all_alerts(ABOVE_INFO, one_host=not with_host)
    began = 'ALERTS_FOR_STATE{job=~"$job|", alertname=~"Mlx.*"}'
    since = f"min by ({by}) ({began} and ignoring (alertstate) {firing})"
    return listing(
        "Firing alerts",
        "The 50 latest of each level, even if Alertmanager silences them or holds them back. One "
        "with a device and no host is about that whole rail, and one with a switch ID about "
        f"that switch. {_NEEDS_RULES}",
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


def bad_links(*, with_host: bool, width: int) -> Panel:
    labels = (
        {"level": LEVEL}
        | ({"instance": HOST} if with_host else {})
        | {
            "device": NARROW_DEVICE,
            "check": replace(CHECK, width=120),
            "counter": Column("Counter"),
        }
    )
    of_links = one_of("check", LINK_COUNTER_CHECKS)
    found, same_check = findings(ABOVE_INFO, of_links), "on (instance, device, check)"
    # The findings choose the rows. If `collectors.findings` is off, -1 stands in for the growth.
    growth = " or ".join(
        labelled(
            f"{select('mlx_link_over_threshold')} and {same_check} {findings([level], of_links)}",
            level=level,
        )
        for level in ABOVE_INFO
    )
    growth += f" or {same_check} 0 * {found} - 1"
    rows = f"max by (instance, level, device, check, counter) ({growth})"
    placed = with_facts(roles.devices_with_role(rows), found)
    links = f"max by ({', '.join(labels | FACTS)}, role) ({placed})"
    return listing(
        "Bad links",
        "Findings about a link's counters, the 20 worst of each kind, with their growth in the "
        "threshold's time. Drops and errors point at the cable or a transceiver. Pauses that the "
        "host sent, which are in seconds, and lost packets point at congestion.",
        labels | FACTS | {"role": ROLE},
        {
            f"topk by (level, check, counter, role) (20, {links})": Column(
                "Growth", "locale", 110, names={"0": "at ceiling", "-1": "not exported"}
            )
        },
        first_by="level",
        sort="Growth",
        width=width,
    )


def pauses(width: int) -> Panel:
    parts = {
        "pause_storm": "source: stalled, drain it",
        "congestion": "sends pauses: may be the target of many senders",
        "paused": "victim: leave it in service",
    }
    labels = {
        "level": LEVEL,
        "instance": HOST,
        "device": NARROW_DEVICE,
        "netdev": Column("Netdev"),
        "check": Column("Role", names=parts),
    }
    found = findings(ABOVE_INFO, one_of("check", list(parts)))
    began = f"1000 * min by ({', '.join(labels)}) ({found})"
    return listing(
        "Pauses: sources and victims",
        "The first 20 links of each role. If there are only victims, the source is a switch or a "
        "host with no exporter.",
        labels,
        {f"bottomk by (check) (20, {began})": Column("Since", "dateTimeFromNow")},
        first_by="level",
        sort="Role",
        descending=False,
        width=width,
    )


def dropped_ports(width: int) -> Panel:
    ports = (
        f"max by (instance, device, port) ({PORT_STATES} and on (instance, device, port) {DROPPED})"
    )
    worst = f"topk by (role) (50, {roles.devices_with_role(ports)})"
    return listing(
        "Dropped ports",
        "Up to 50 ports that should be active and are not, and as many of each outage of a "
        "rail or switch. Down points at the cable or the switch, init at the subnet manager.",
        {"instance": HOST, "device": NARROW_DEVICE, "port": PORT, **FACTS, "role": ROLE},
        {with_facts(worst, DROPPED): replace(PORT_STATE, width=100)},
        width=width,
    )


def fleet_findings(width: int) -> Panel:
    labels = {"level": LEVEL, "instance": HOST, "device": NARROW_DEVICE, "check": CHECK}
    problems = findings(ABOVE_INFO)
    began = f"(1000 * min by ({', '.join(labels)}) ({problems}))"
    latest = f"topk by (level, check, role) (20, {roles.devices_with_role(began)})"
    return listing(
        "Findings",
        "The 20 latest of each kind. Run `mlx-exporter doctor --url HOST` for the remedy. A host "
        "is not_judged if its exporter is too old to send findings, or its host collector fails.",
        labels | FACTS | {"role": ROLE},
        {f"{with_facts(latest, problems)} or topk(20, {_NOT_JUDGED_ROW})": SINCE},
        width=width,
    )


def host_findings(width: int) -> Panel:
    labels = {
        "level": LEVEL,
        "check": CHECK,
        "device": NARROW_DEVICE,
        "port": PORT,
        "pci_address": Column("PCI address", width=120),
        "detail": Column("Detail", width=220),
    }
    ranked = " or ".join(
        labelled(
            findings([level]) + (f" or {_NOT_JUDGED_ROW}" if level == "warning" else ""),
            rank=str(rank),
        )
        for rank, level in enumerate(reversed(SEVERITIES))
    )
    began = f"1000 * min by (rank, {', '.join(labels)}) ({_with_detail(ranked)})"
    return listing(
        "Findings",
        "Run `mlx-exporter doctor --url` on the host, or open its status page, for the remedy. "
        "Those at the level info do not change the verdict.",
        labels | {"meaning": _CHECK_MEANING, "rank": None},
        {f'label_join({began}, "meaning", "/", "level", "check")': SINCE},
        first_by="rank",
        sort=SINCE.heading,
        width=width,
        height=8,
    )


def _with_detail(series: str) -> str:
    """Joins the labels that only some checks have, such as the counter or event, into `detail`."""
    names = dict.fromkeys(name for check in CHECKS.values() for name in check.details)
    quoted = ", ".join(f'"{name}"' for name in names if name != "needed")
    joined = f'label_join({series}, "detail", " ", {quoted})'
    # Each label that a finding lacks leaves a space. This drops those around its first three words.
    words = " *([^ ]*)(?: *( [^ ]+))?(?: *( .*[^ ]))? *"
    return f'label_replace({joined}, "detail", "$1$2$3", "detail", "{words}")'
