"""Panels of what the survey found: switch ports, cables, light and errors after FEC."""

from dataclasses import replace

from grafana import whereabouts
from grafana.columns import DEVICE, HOST, SERIAL_NUMBER, SWITCH, SWITCH_ID, SWITCH_PORT, Column
from grafana.levels import FAULTY_DEVICES, MAYBE_FAULTY, findings
from grafana.panels import Panel, graph, listing, number
from grafana.queries import DROPPED, of
from mlx_exporter.catalogue.checks import CHECKS

_NEEDS_SURVEY = "Needs the survey."
_NO_SURVEY = "No survey"
_LINK = {
    "device": replace(DEVICE, width=80),
    "port": Column("Port", width=60),
    "netdev": Column("Bond member", width=115),
}
_SWITCH_PORT = {"switch": SWITCH, "switch_id": SWITCH_ID, "switch_port": SWITCH_PORT}
_OF_LINK = ", ".join(_LINK)


def faults_by_switch(width: int) -> Panel:
    of_fabric = {name for name, check in CHECKS.items() if check.owner == "fabric"}
    # A probe may not use the link at all, and a counter may have filled long ago.
    checks = "|".join(sorted(of_fabric - {"probe_failed", "saturated_counter"}))
    found = findings("critical|warning", f'check=~"{checks}"')
    ends = f"{whereabouts.neighbors(MAYBE_FAULTY)} and on (instance, device) ({found} or {DROPPED})"
    return listing(
        "Faulty links by switch",
        "The 20 switches with most links to devices that have a dropped port or a finding about "
        "their link. Many on one switch point at it. Each link of a faulty bond counts. "
        f"{_NEEDS_SURVEY}",
        {"switch": SWITCH, "switch_id": SWITCH_ID},
        {f"topk(20, count by (switch, switch_id) ({ends}))": Column("Links", "locale", 70)},
        sort="Links",
        absent="None, or no survey",
        width=width,
    )


def of_faulty_devices(width: int) -> Panel:
    labels = {"instance": HOST} | _LINK | _SWITCH_PORT | {"serial_number": SERIAL_NUMBER}
    links = f"{whereabouts.links(MAYBE_FAULTY)} and on (instance, device) {FAULTY_DEVICES}"
    return listing(
        "Cables of faulty devices",
        "Up to 200 links of devices with a finding, a critical alert or a dropped port, as last "
        f"seen. A bond has a row for each member, sound or not. {_NEEDS_SURVEY}",
        labels,
        {f"topk(200, group by ({', '.join(labels)}) ({links}))": None},
        absent="None, or no survey",
        width=width,
    )


def of_host(width: int) -> Panel:
    cable = {
        "serial_number": SERIAL_NUMBER,
        "vendor": Column("Vendor", width=100),
        "part_number": Column("Part number", width=130),
    }
    labels = _LINK | _SWITCH_PORT | cable
    return listing(
        "Cables",
        "What each port was last seen plugged into, even if its link is down now. Unmanaged "
        f"switches share a name, so go by the ID. {_NEEDS_SURVEY}",
        labels,
        {f"group by ({', '.join(labels)}) ({whereabouts.links()})": None},
        absent=_NO_SURVEY,
        width=width,
        height=10,
    )


def errors_after_fec(width: int) -> Panel:
    errors = of("mlx_link_effective_errors_total")
    # rate() would give one spike for each survey, with a height that depends on the zoom.
    grown = f"max by ({_OF_LINK}) ({errors} - min_over_time({errors}[30m]))"
    joined = f'label_join({grown}, "link", "/", "device", "port", "netdev")'
    return graph(
        "Errors after FEC, last 30 minutes",
        "Errors that FEC could not correct. The count moves only when the survey runs, so the "
        f"line has steps. Repeated growth points at the cable or a transceiver. {_NEEDS_SURVEY}",
        {"{{link}}": f'label_replace({joined}, "link", "$1", "link", "(.*)/")'},
        unit="none",
        absent=_NO_SURVEY,
        width=width,
    )


def error_ratios(width: int) -> Panel:
    return listing(
        "Bit error ratios",
        "Since the counters were last cleared. Sound links have errors before FEC, so judge a "
        f"link by those after it. {_NEEDS_SURVEY}",
        _LINK,
        {
            f"max by ({_OF_LINK}) ({of(f'mlx_link_{kind}_bit_error_ratio')})": Column(name, "sci")
            for kind, name in (("effective", "After FEC"), ("raw", "Before FEC"))
        },
        absent=_NO_SURVEY,
        width=width,
    )


def light(width: int) -> Panel:
    side = f"{_OF_LINK}, direction"
    lanes = f"max by ({side}, lane) ({of('mlx_cable_lane_power_dbm')})"
    # For each lane, since Grafana merges only rows with the same labels. `^ 0` makes 1 of anything.
    low, high = (
        f"({lanes} ^ 0 * on ({side}) group_left () max by ({side}) ({of(limit)}))"
        for limit in ("mlx_cable_power_min_dbm", "mlx_cable_power_max_dbm")
    )
    return listing(
        "Light",
        "Each lane against its module's limits, least margin first. Below zero it is outside "
        "them: clean and reseat the fibre. A lane is also dark if its link is down or does not "
        f"use it. {_NEEDS_SURVEY}",
        _LINK | {"direction": Column("Direction"), "lane": Column("Lane", width=60)},
        {
            lanes: Column("Light", "dBm"),
            low: Column("Lower limit", "dBm"),
            high: Column("Upper limit", "dBm"),
            f"{lanes} - {low} < {high} - {lanes} or {high} - {lanes}": Column(
                "Margin", "dB", below_zero="orange"
            ),
        },
        sort="Margin",
        descending=False,
        absent="No survey, or no optics",
        width=width,
    )


def survey_age(width: int) -> Panel:
    panel = number(
        "Age of survey",
        "The time since the last survey, which should run every 10 minutes. Cables may have moved "
        f"since. {_NEEDS_SURVEY}",
        f"time() - max({of('mlx_survey_timestamp_seconds')})",
        alarm=None,
        absent=_NO_SURVEY,
        width=width,
    )
    return panel.unit("s").height(5)
