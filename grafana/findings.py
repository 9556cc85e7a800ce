"""Tables of the exporters' findings.

The fleet's tables share the findings out, so that a bad link has one row however many findings it
has: among the unrepaired if it has a history, and otherwise among the bad links. Pauses have a
table of their own, and the last table has the rest.
"""

from collections.abc import Mapping
from dataclasses import replace

from alerts.findings import one_of
from alerts.outages import PORT_CHECKS
from grafana import roles
from grafana.columns import (
    CABLE,
    CHECK,
    DEVICE_ROLE,
    HOLDER,
    HOST,
    LEVEL,
    NARROW_DEVICE,
    PORT,
    SINCE,
    SWITCH_AND_PORT,
    Column,
)
from grafana.facts import with_facts
from grafana.layout import Panel
from grafana.panels import listing
from grafana.queries import ABOVE_INFO, NOT_JUDGED, findings, labelled, relabelled, select
from mlx_exporter.catalogue.checks import CHECKS, HELD_CHECKS, LINK_COUNTER_CHECKS
from mlx_exporter.catalogue.finding import SEVERITIES

_PAUSE_ROLES = {
    "pause_storm": "cause: stalled, drain it",
    "congestion": "possible cause: sends pauses",
    "paused": "victim: leave it in service",
}
_OF_COUNTERS = [name for name in LINK_COUNTER_CHECKS if name not in _PAUSE_ROLES]
# Of a link's findings at one level, one of an earlier group is shown.
_LINK_GROUPS = (
    PORT_CHECKS,
    (*_OF_COUNTERS, "slow_link", "lane_light"),
    ("link_dropped", "repair_on_trial"),
)
LINK_CHECKS = [name for group in _LINK_GROUPS for name in group]
_LINK_FINDINGS = findings(ABOVE_INFO, one_of("check", LINK_CHECKS))

_DEVICE = "instance, device"
_DETAIL = Column("Detail", width=190)
_PLACE = {"level": LEVEL, "instance": HOST, "device": NARROW_DEVICE}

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


def bad_links(width: int) -> Panel:
    return _links(
        "Bad links",
        "One row for each device, with the worst finding about its link; up to 50 of each kind, "
        "and victims last. Drops, errors and a dead port point at the cable or the switch, and "
        "lost packets at congestion. A link with a history is under Unrepaired and returning.",
        f"unless on ({_DEVICE}) {_histories()}",
        {"port": PORT, "detail": _DETAIL, **CABLE, "holder": HOLDER, "role": DEVICE_ROLE},
        width,
    )


def unrepaired(width: int) -> Panel:
    return _links(
        "Unrepaired and returning",
        "Links whose flaps or bit errors went quiet with no repair, or came back within 30 days, "
        "and new cables on trial; up to 50 of each kind. They keep their nodes out. Replace a "
        "cable that returns, and after any other repair run `mlx-exporter repaired` on the host.",
        f"* on ({_DEVICE}) group_left (history) {_histories()}",
        {"history": Column("History", width=180), **CABLE, "role": DEVICE_ROLE},
        width,
    )


def _links(
    title: str, description: str, join: str, columns: Mapping[str, Column], width: int
) -> Panel:
    """`join` chooses among the worst finding of each device."""
    labels = _PLACE | {"check": replace(CHECK, width=145), **columns}
    in_order = f" or on ({_DEVICE}) ".join(
        findings([level], one_of("check", group)) for level in ABOVE_INFO for group in _LINK_GROUPS
    )
    rows = f"(bottomk by ({_DEVICE}) (1, {in_order}) {join})"
    if "detail" in columns:
        rows = _with_detail(rows)
    rows = f"topk by (level, check, role) (50, {roles.devices_with_role(rows)})"
    placed = with_facts(rows, _LINK_FINDINGS, labels)
    return listing(
        title,
        description,
        labels,
        {f"1000 * min by ({', '.join(labels)}) ({placed})": SINCE},
        first_by="role",
        sort=LEVEL.heading,
        descending=False,
        width=width,
    )


def _histories() -> str:
    """One series for each device whose link has a history, which the label `history` tells."""
    repeats = f"topk by ({_DEVICE}) (1, {select('mlx_link_fault_repeats')})"
    counted = f'count_values by ({_DEVICE}, same) ("times", {repeats})'
    quiet = findings(["warning"], one_of("check", HELD_CHECKS))
    on_trial = findings(["warning"], 'check="repair_on_trial"')
    in_order = f" or on ({_DEVICE}) ".join(
        (
            f'label_join({counted}, "history", " times on this ", "times", "same")',
            labelled(quiet, history="quiet, not repaired"),
            labelled(on_trial, history="new part on trial"),
        )
    )
    return f"group by ({_DEVICE}, history) ({in_order})"


def congestion(width: int) -> Panel:
    labels = _PLACE | {
        "netdev": Column("Netdev", width=100),
        "check": Column(
            "Role",
            width=220,
            names=_PAUSE_ROLES,
            colours={"pause_storm": "red", "congestion": "orange", "paused": "light-blue"},
        ),
    }
    in_order = f" or on ({_DEVICE}, netdev) ".join(
        findings(ABOVE_INFO, f'check="{name}"') for name in _PAUSE_ROLES
    )
    first = f"bottomk by (check) (20, 1000 * min by ({', '.join(labels)}) ({in_order}))"
    facts = SWITCH_AND_PORT | {"holder": HOLDER}
    found = findings(ABOVE_INFO, one_of("check", list(_PAUSE_ROLES)))
    return listing(
        "Congestion: causes and victims",
        "The first 20 links of each role, from Ethernet pauses. A host that sends pauses and is "
        "not stalled may only be the target of many senders. If there are only victims, the cause "
        "is a switch or a host with no exporter: see which switch they share.",
        labels | facts,
        {with_facts(first, found, facts): SINCE},
        first_by="level",
        sort="Role",
        descending=False,
        width=width,
    )


def other_findings(width: int) -> Panel:
    labels = _PLACE | {"check": CHECK}
    problems = findings(ABOVE_INFO, f'check!~"{"|".join((*LINK_CHECKS, *_PAUSE_ROLES))}"')
    began = f"(1000 * min by ({', '.join(labels)}) ({problems}))"
    latest = f"topk by (level, check, role) (20, {roles.devices_with_role(began)})"
    return listing(
        "Other findings",
        "The 20 latest of each kind that the tables of links and congestion do not have. Run "
        "`mlx-exporter doctor --url HOST` for the remedy. A host is not_judged if its exporter is "
        "too old to send findings, or its host collector fails.",
        labels | {"holder": HOLDER, "role": DEVICE_ROLE},
        {f"{with_facts(latest, problems, ['holder'])} or topk(20, {_NOT_JUDGED_ROW})": SINCE},
        width=width,
    )


def host_findings(width: int) -> Panel:
    labels = {
        "level": LEVEL,
        "check": CHECK,
        "device": NARROW_DEVICE,
        "port": PORT,
        "pci_address": Column("PCI address", width=120),
        "detail": _DETAIL,
    }
    ranked = " or ".join(
        labelled(
            findings([level]) + (f" or {_NOT_JUDGED_ROW}" if level == "warning" else ""),
            rank=str(rank),
        )
        for rank, level in enumerate(reversed(SEVERITIES))
    )
    began = f"1000 * min by (rank, {', '.join(labels)}) ({_with_detail(f'({ranked})')})"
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
    """Joins the labels that only some checks have, and a counter's growth, into `detail`."""
    counter = f"{_DEVICE}, check, counter"
    amounts = f"round(max by ({counter}) ({select('mlx_link_over_threshold')}))"
    growth = f'count_values by ({counter}) ("growth", {amounts})'
    for text, pattern in ("+$1", "([1-9].*)"), ("at ceiling", "0"):
        growth = relabelled(growth, "growth", text, "growth", pattern)
    grown = f"{series} * on ({counter}) group_left (growth) {growth} or ignoring (growth) {series}"
    names = dict.fromkeys(name for check in CHECKS.values() for name in check.details)
    quoted = ", ".join(f'"{name}"' for name in (*names, "growth") if name != "needed")
    joined = f'label_join({grown}, "detail", " ", {quoted})'
    # Each label that a finding lacks leaves a space. This drops those around its first three words.
    words = " *([^ ]*)(?: *( [^ ]+))?(?: *( .*[^ ]))? *"
    return relabelled(joined, "detail", "$1$2$3", "detail", words)
