"""Panels that place a fault in the fabric: on a link, a host or a rail, which is a device name."""

from dataclasses import replace

from grafana.columns import (
    DEVICE,
    HOST,
    LEVEL,
    NARROW_DEVICE,
    PORT_STATE,
    ROLE,
    WHEREABOUTS,
    Column,
)
from grafana.levels import DEVICE_ALERTS, NAMED_DEVICE, findings
from grafana.panels import Panel, grid, listing
from grafana.queries import DROPPED, PORT_STATES, RAIL_MEMBERS, labelled, of
from grafana.roles import devices_with_role
from grafana.whereabouts import with_whereabouts
from mlx_exporter.catalogue.checks import CRITICAL_COUNTER_CHECKS

_RANKS = {"unused": 0, "ok": 1, "warning": 2, "shared outage": 3, "down": 4, "critical": 5}
_COLOURS = {
    "unused": "transparent",
    "ok": "dark-green",
    "warning": "orange",
    "shared outage": "purple",
    "down": "dark-red",
    "critical": "red",
}
# The first that fits a device is its state. A rail explains its members' findings, but the rules
# raise a member's own alert only for a fault that the rail does not explain.
_FAULTS = (
    ("critical", DEVICE_ALERTS),
    ("shared outage", RAIL_MEMBERS),
    ("critical", findings("critical", NAMED_DEVICE)),
    ("down", DROPPED),
    ("warning", findings("warning", NAMED_DEVICE)),
)
_FAULTY = " or ".join(
    f"{_RANKS[state]} * group by (instance, device) ({expr})" for state, expr in _FAULTS
)
_ACTIVE = f"max by (instance, device) ({PORT_STATES} >= bool 4)"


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
        "All hosts that answer, by device name. Faulty ones have a finding, a critical alert or a "
        "dropped port. Many on one rail point at its switch.",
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
        | {"device": NARROW_DEVICE, "counter": Column("Counter")}
    )
    critical = "|".join(CRITICAL_COUNTER_CHECKS)
    over = [
        labelled(of("mlx_link_over_threshold", f'check{operator}"{critical}"'), level=level)
        for level, operator in (("critical", "=~"), ("warning", "!~"))
    ]
    judged = devices_with_role(f"({' or '.join(over)})")
    by = f"{', '.join(labels)}, role"
    placed = with_whereabouts(judged, of("mlx_link_over_threshold"))
    links = f"max by ({by}, {', '.join(WHEREABOUTS)}) ({placed} or {_unjudged()})"
    return listing(
        "Bad links",
        "Counters over their threshold, the 20 worst of each kind, with their growth in the "
        "threshold's time. Check the cable and transceivers. An older exporter judges none, so its "
        "drops and symbol errors in the time range are shown.",
        labels | WHEREABOUTS | {"role": ROLE},
        {
            f"topk by (level, counter, role) (20, {links})": Column(
                "Growth", "locale", 90, names={"0": "at ceiling"}
            )
        },
        first_by="level",
        sort="Growth",
        width=width,
    )


def _unjudged() -> str:
    counters = {name: of(f"mlx_port_{name}_total") for name in ("link_downed", "symbol_error")}
    grown = " or ".join(
        labelled(f"{series} - min_over_time({series}[$__range]) > 0", counter=name)
        for name, series in counters.items()
    )
    older = f"({grown}) unless on (job, instance) {of('mlx_health_status')}"
    return labelled(f"{older} unless on (job, instance, device) {RAIL_MEMBERS}", level="unjudged")


def dropped_ports(width: int) -> Panel:
    ports = f"max by (instance, device, port) ({DROPPED})"
    worst = f"topk by (role) (50, {devices_with_role(ports)})"
    return listing(
        "Dropped ports",
        "Up to 50 ports that were active in the time range, and as many of each outage of a "
        "rail or switch. Down points at the cable or the switch, init at the subnet manager.",
        {
            "instance": HOST,
            "device": NARROW_DEVICE,
            "port": Column("Port", width=60),
            **WHEREABOUTS,
            "role": ROLE,
        },
        {with_whereabouts(worst, f"{PORT_STATES} < 4"): replace(PORT_STATE, width=100)},
        width=width,
    )


def fleet_findings(width: int) -> Panel:
    labels = {
        "level": LEVEL,
        "instance": HOST,
        "device": NARROW_DEVICE,
        "check": Column("Check"),
    }
    problems = findings("critical|warning")
    found = f"group by ({', '.join(labels)}) ({problems})"
    worst = f"topk by (level, check, role) (20, {devices_with_role(found)})"
    return listing(
        "Findings",
        "Up to 20 of each kind. Run `mlx-exporter doctor --url HOST` for the remedy.",
        labels | WHEREABOUTS | {"role": ROLE},
        {with_whereabouts(worst, problems): None},
        width=width,
    )
