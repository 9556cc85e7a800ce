"""Panels of the jobs and pods that hold the devices."""

from dataclasses import replace

from grafana import whereabouts
from grafana.columns import DEVICE, HOLDER, HOST, Column
from grafana.levels import FAULTY_DEVICES, MAYBE_FAULTY
from grafana.panels import Panel, listing
from grafana.queries import in_range, of

_NEEDS_LOOKUP = "Needs job lookup."
_NONE = "None known"
_LABELS = {"device": replace(DEVICE, width=80), "holder": HOLDER}
# Later than any real end, so that running jobs sort first.
_RUNNING = 9 * 10**12
_ENDED = Column("Ended", "dateTimeFromNow", 135, names={str(_RUNNING): "running"})


def of_faulty_devices(width: int) -> Panel:
    by = "instance, device, holder"
    ended = f"max by ({by}) ({whereabouts.ends_of_jobs(MAYBE_FAULTY)}) * 1000"
    held = f"{ended} or {_RUNNING} * group by ({by}) ({whereabouts.jobs(MAYBE_FAULTY)})"
    return listing(
        "Jobs exposed",
        "Up to 200 that hold a device with a finding, a critical alert or a dropped port, or did "
        f"so within jobs.keep_for. That does not show that they were harmed. {_NEEDS_LOOKUP}",
        {"instance": HOST} | _LABELS,
        {f"topk(200, ({held}) and on (instance, device) {FAULTY_DEVICES})": _ENDED},
        absent=_NONE,
        width=width,
    )


def of_host(width: int) -> Panel:
    held = f"({of('mlx_job_info')} unless {of(whereabouts.JOB_END)})"
    running, ended = (
        f"max by (device, holder) ({whereabouts.with_holder(series)})"
        for series in (held, in_range(whereabouts.JOB_END))
    )
    return listing(
        "Jobs",
        "Up to 200 that hold each device open, or let go of it in the time range. Where several "
        f"share a faulty device, all are exposed and none is known to be harmed. {_NEEDS_LOOKUP}",
        _LABELS,
        {f"topk(200, {_RUNNING} * {running} or 1000 * {ended})": _ENDED},
        sort=_ENDED.heading,
        absent=_NONE,
        width=width,
        height=10,
    )


def stuck_queue_pairs(width: int) -> Panel:
    stuck = whereabouts.with_holder(of("mlx_queue_pairs_in_error"))
    return listing(
        "Queue pairs stuck in ERR",
        "A program that keeps these may hang without logging anything. Needs queue_pairs.enabled.",
        _LABELS,
        {
            f"max by (device, holder) ({stuck})": Column(
                "Queue pairs", "locale", 110, alarm="orange"
            )
        },
        absent="None, or not watched",
        width=width,
        height=5,
    )
