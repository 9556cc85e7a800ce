"""PromQL for a device's switch port, cable and jobs.

`devices` is a cheap query for the devices of interest. Each function first narrows the fleet's
series to those, so that the label rewriting and the joins work on few series. A query's time
then depends on how often it selects a metric that every device has, so each is selected sparingly.
"""

from collections.abc import Container

from grafana.queries import labelled, relabelled, select
from mlx_exporter.catalogue.naming import MANAGED_SWITCH, UNMANAGED_SWITCH

_DEVICE = "instance, device"
# A bond is one port with a link for each netdev.
_LINK = "instance, device, port, netdev"
_SWITCH = "switch, switch_id, switch_port"
_CABLE = "serial_number, vendor, part_number"
_NEIGHBOR_INFO, _CABLE_INFO = "mlx_port_neighbor_info", "mlx_cable_info"
JOB_END = "mlx_job_end_timestamp_seconds"


def _among(devices: str | None, metric: str, *matchers: str) -> str:
    series = select(metric, *matchers)
    return f"({series} and on ({_DEVICE}) ({devices}))" if devices else series


def neighbors(devices: str | None) -> str:
    """The switch port of each link, with a managed switch under the name that people use."""
    series = _among(devices, _NEIGHBOR_INFO)
    named = relabelled(series, "switch", "$1$2", "switch", MANAGED_SWITCH)
    return f"group by ({_LINK}, {_SWITCH}) ({named})"


def _named_or_id(ends: str) -> str:
    """Unmanaged switches share a name, so they go by their ID, as they do in alerts."""
    both = f'label_join({ends}, "both", " is ", "switch_id", "switch")'
    return relabelled(both, "switch", "$1", "both", f"(.+?) is (|.*{UNMANAGED_SWITCH}.*)")


def _cables(devices: str | None) -> str:
    return f"group by ({_LINK}, {_CABLE}) ({_among(devices, _CABLE_INFO)})"


def links(devices: str | None = None) -> str:
    """Each link with its switch port, its cable, or both."""
    # After Prometheus restarts, a swapped cable's series lingers beside the new one.
    ends, cables = neighbors(devices), f"topk by ({_LINK}) (1, {_cables(devices)})"
    both = f"{ends} * on ({_LINK}) group_left ({_CABLE}) {cables}"
    return f"({both} or on ({_LINK}) {ends} or on ({_LINK}) {cables})"


def with_holder(jobs: str) -> str:
    """Adds `holder`, such as "job 7002" or "pod research/train-0". Slurm in a pod is a job."""
    # Where a target has its own namespace and pod, Prometheus renames those of the metric.
    for prefix in ("", "exported_"):
        jobs = f'label_join({jobs}, "path", "/", "manager", "{prefix}namespace", "{prefix}pod")'
        jobs = relabelled(jobs, "holder", "pod $1", "path", "kubernetes/+(.*[^/])")
    return relabelled(jobs, "holder", "job $1", "hpc_job", "(.+)")


def jobs(devices: str | None = None) -> str:
    return with_holder(_among(devices, "mlx_job_info"))


def ends_of_jobs(devices: str) -> str:
    return with_holder(_among(devices, JOB_END))


def with_facts(rows: str, devices: str, columns: Container[str]) -> str:
    """Adds whichever of `switch`, `serial_number` and `holder` are among `columns`, where known.

    Each row is kept once. `devices` must cover every device in `rows`.
    """
    ends = _if_one_link(
        _named_or_id(neighbors(devices)), _several(devices, _NEIGHBOR_INFO), "switch"
    )
    cables = _if_one_link(_cables(devices), _several(devices, _CABLE_INFO), "serial_number")
    unknown = f"group by ({_DEVICE}) ({devices})"
    for labels, choices in (
        (["switch", "switch_port"], ends),
        (["serial_number"], cables),
        (["holder"], _holders(devices)),
    ):
        if labels[0] in columns:
            one_each = f" or on ({_DEVICE}) ".join((*choices, unknown))
            rows = f"({rows} * on ({_DEVICE}) group_left ({', '.join(labels)}) ({one_each}))"
    return rows


def _if_one_link(facts: str, several: str, label: str) -> tuple[str, ...]:
    # topk, because a swapped cable's series can linger.
    return labelled(several, **{label: "several links"}), f"topk by ({_DEVICE}) (1, {facts})"


def _several(devices: str, metric: str) -> str:
    """Bonds and devices with a second port, even if only one of their links is known.

    If a table named that link's cable, someone might replace a sound one.
    """
    others = (_among(devices, metric, matcher) for matcher in ('netdev!=""', 'port!="1"'))
    return f"group by ({_DEVICE}) ({' or '.join(others)})"


def with_several_links(devices: str) -> str:
    """Those of `devices` whose links one row cannot name."""
    return f"({_several(devices, _NEIGHBOR_INFO)} or {_several(devices, _CABLE_INFO)})"


def _holders(devices: str) -> tuple[str, ...]:
    """In order of preference: a count if there are several jobs, an ended job, a running one."""
    held, ended = (
        f"group by ({_DEVICE}, holder) ({e})" for e in (jobs(devices), ends_of_jobs(devices))
    )
    several = f'count_values by ({_DEVICE}) ("holder", count by ({_DEVICE}) ({held}) > 1)'
    return (
        relabelled(several, "holder", "exposed: $1 jobs", "holder", "(.*)"),
        relabelled(ended, "holder", "$1 (ended)", "holder", "(.*)"),
        held,
    )
