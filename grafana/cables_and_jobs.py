"""Panels of what a device is connected to and used by: switch ports, cables, light and jobs."""

from dataclasses import replace

from alerts.findings import one_of
from grafana import facts
from grafana.columns import (
    DEVICE,
    HOLDER,
    HOST,
    PORT,
    SERIAL_NUMBER,
    SWITCH,
    SWITCH_ID,
    SWITCH_PORT,
    Column,
)
from grafana.layout import Panel
from grafana.panels import graph, listing, number
from grafana.queries import ABOVE_INFO, FAULTY_DEVICES, findings, in_range, labelled, select
from mlx_exporter.catalogue.checks import CHECKS
from mlx_exporter.jobs.usage import BLIND_SPOTS

_NEEDS_SURVEY = "Needs the survey."
_NO_SURVEY = "No survey"
_LINK = {
    "device": replace(DEVICE, width=80),
    "port": PORT,
    "netdev": Column("Bond member", width=115),
}
_SWITCH_PORT = {"switch": SWITCH, "switch_id": SWITCH_ID, "switch_port": SWITCH_PORT}
_LINK_LABELS = ", ".join(_LINK)
_SURVEY_PROBLEMS = {
    "missing": "The survey file does not exist.",
    "unreadable": "The survey file cannot be read.",
    "damaged": "The survey file is damaged, or from a newer release.",
    "stale": "The survey is old, so cables may have moved. Light and errors are not shown.",
}

_NEEDS_LOOKUP = "Needs job lookup."
_NO_JOBS = "None known"
_DEVICE_AND_JOB = {"device": replace(DEVICE, width=80), "holder": HOLDER}
# Later than any real end, so that running jobs sort first.
_RUNNING = 9 * 10**12
_ENDED = Column("Ended", "dateTimeFromNow", 135, names={str(_RUNNING): "running"})


def faults_by_switch(width: int) -> Panel:
    of_fabric = {name for name, check in CHECKS.items() if check.owner == "fabric"}
    # A probe may not use the link at all, and a counter may have filled long ago. A paused
    # link is sound.
    checks = sorted(of_fabric - {"probe_failed", "saturated_counter", "paused"})
    ends = facts.neighbors(findings(ABOVE_INFO, one_of("check", checks)))
    return listing(
        "Faulty links by switch",
        "The 20 switches with most links to devices that have a finding about their link. Many on "
        f"one switch point at it. Each link of a faulty bond counts. {_NEEDS_SURVEY}",
        {"switch": SWITCH, "switch_id": SWITCH_ID},
        {f"topk(20, count by (switch, switch_id) ({ends}))": Column("Links", "locale", 70)},
        sort="Links",
        absent="None, or no survey",
        width=width,
    )


def faulty_cables(width: int) -> Panel:
    labels = {"instance": HOST} | _LINK | _SWITCH_PORT | {"serial_number": SERIAL_NUMBER}
    several = facts.with_several_links(FAULTY_DEVICES)
    links = f"{facts.links(FAULTY_DEVICES)} and on (instance, device) {several}"
    return listing(
        "Faulty devices with several links",
        "Up to 200 links, sound or not, of bonds and of devices with several ports that have a "
        f"finding or a critical alert. The other tables cannot name them. {_NEEDS_SURVEY}",
        labels,
        {f"topk(200, group by ({', '.join(labels)}) ({links}))": None},
        absent="None, or no survey",
        width=width,
    )


def host_cables(width: int) -> Panel:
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
        {f"group by ({', '.join(labels)}) ({facts.links()})": None},
        absent=_NO_SURVEY,
        width=width,
        height=10,
    )


def errors_after_fec(width: int) -> Panel:
    errors = select("mlx_link_effective_errors_total")
    # rate() would give one spike for each survey, with a height that depends on the zoom.
    grown = f"max by ({_LINK_LABELS}) ({errors} - min_over_time({errors}[30m]))"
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
            f"max by ({_LINK_LABELS}) ({select(f'mlx_link_{kind}_bit_error_ratio')})": Column(
                name, "sci"
            )
            for kind, name in (("effective", "After FEC"), ("raw", "Before FEC"))
        },
        absent=_NO_SURVEY,
        width=width,
    )


def light(width: int) -> Panel:
    side = f"{_LINK_LABELS}, direction"
    lanes = f"max by ({side}, lane) ({select('mlx_cable_lane_power_dbm')})"
    # Each limit is repeated for each lane, since Grafana merges only rows with the same labels.
    # `^ 0` turns any value into 1.
    low, high = (
        f"({lanes} ^ 0 * on ({side}) group_left () max by ({side}) ({select(limit)}))"
        for limit in ("mlx_cable_power_min_dbm", "mlx_cable_power_max_dbm")
    )
    return listing(
        "Light",
        "Each lane against its module's limits, least margin first. Below zero it is outside "
        "them. A lane is also dark if its link is down or does not use it, so go by the finding "
        f"lane_light. {_NEEDS_SURVEY}",
        _LINK | {"direction": Column("Direction"), "lane": Column("Lane", width=60)},
        {
            lanes: Column("Light", "dBm"),
            low: Column("Lower limit", "dBm"),
            high: Column("Upper limit", "dBm"),
            f"{lanes} - {low} < {high} - {lanes} or {high} - {lanes}": Column("Margin", "dB"),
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
        f"time() - max({select('mlx_survey_timestamp_seconds')})",
        alarm=None,
        absent=_NO_SURVEY,
        width=width,
    )
    return panel.unit("s").height(5)


def exposed_jobs(width: int) -> Panel:
    by = "instance, device, holder"
    ended = f"max by ({by}) ({facts.ends_of_jobs(FAULTY_DEVICES)}) * 1000"
    held = f"{ended} or {_RUNNING} * group by ({by}) ({facts.jobs(FAULTY_DEVICES)})"
    return listing(
        "Jobs exposed",
        "Up to 200 that hold a device with a finding or a critical alert, or did so "
        f"within jobs.keep_for. That does not show that they were harmed. {_NEEDS_LOOKUP}",
        {"instance": HOST} | _DEVICE_AND_JOB,
        {f"topk(200, {held})": _ENDED},
        absent=_NO_JOBS,
        width=width,
    )


def host_jobs(width: int) -> Panel:
    held = f"({select('mlx_job_info')} unless {select(facts.JOB_END)})"
    running, ended = (
        f"max by (device, holder) ({facts.with_holder(series)})"
        for series in (held, in_range(facts.JOB_END))
    )
    return listing(
        "Jobs",
        "Up to 200 that hold each device open, or let go of it in the time range. Where several "
        f"share a faulty device, all are exposed and none is known to be harmed. {_NEEDS_LOOKUP}",
        _DEVICE_AND_JOB,
        {f"topk(200, {_RUNNING} * {running} or 1000 * {ended})": _ENDED},
        sort=_ENDED.heading,
        absent=_NO_JOBS,
        width=width,
        height=10,
    )


def stuck_queue_pairs(width: int) -> Panel:
    stuck = facts.with_holder(select("mlx_queue_pairs_in_error"))
    return listing(
        "Queue pairs stuck in ERR",
        "A program that keeps these may hang without logging anything. Needs queue_pairs.enabled.",
        _DEVICE_AND_JOB,
        {
            f"max by (device, holder) ({stuck})": Column(
                "Queue pairs", "locale", 110, alarm="orange"
            )
        },
        absent="None, or not watched",
        width=width,
        height=5,
    )


def lookup_problems(width: int) -> Panel:
    failed = f"{select('mlx_survey_tool_success')} == 0"
    problems = " or ".join(
        labelled(f"group by (problem) ({series})", source=source)
        for source, series in (
            ("job lookup", select("mlx_job_lookup_problem")),
            ("survey", select("mlx_survey_problem")),
            ("survey", f'label_replace({failed}, "problem", "$1 failed", "tool", "(.*)")'),
        )
    )
    return listing(
        "Why jobs or cables may be missing",
        "While anything is listed, jobs and cables may be incomplete or out of date. A lookup that "
        "is switched off, or a survey that was never set up, is not listed. Needs job lookup or "
        "the survey.",
        {
            "source": Column("Source", width=100),
            "problem": Column("Problem", width=140),
            "meaning": Column(
                "Meaning",
                names=BLIND_SPOTS | _SURVEY_PROBLEMS,
                names_by_pattern={
                    "^.* failed$": "The tool is missing, or did not answer for some port."
                },
            ),
        },
        {f'label_join({problems}, "meaning", "", "problem")': None},
        absent="None reported",
        width=width,
        height=5,
    )
