"""PromQL that says where a device is plugged in, and which jobs hold it.

Prometheus reads the whole of each operand. So `few`, a cheap query for the devices of interest,
thins the fleet's series before anything else is done to them.
"""

from grafana.queries import labelled, of

_DEVICE = "instance, device"
# A bond is one port with a link for each netdev.
_LINK = "instance, device, port, netdev"
_SWITCH = "switch, switch_id, switch_port"
_CABLE = "serial_number, vendor, part_number"
_NEIGHBOR_INFO, _CABLE_INFO = "mlx_port_neighbor_info", "mlx_cable_info"
JOB_END = "mlx_job_end_timestamp_seconds"


def _among(few: str | None, metric: str, *matchers: str) -> str:
    series = of(metric, *matchers)
    return f"({series} and on ({_DEVICE}) ({few}))" if few else series


def _rewritten(expr: str, label: str, text: str, source: str, pattern: str) -> str:
    return f'label_replace({expr}, "{label}", "{text}", "{source}", "{pattern}")'


def neighbors(few: str | None) -> str:
    """A managed switch calls itself "MF0;leaf12:MQM9700/U1", and its owners call it leaf12.

    A director's "MF0;core1:MCS8500/L05/U1" keeps its slot: core1/L05.
    """
    series = _among(few, _NEIGHBOR_INFO)
    named = _rewritten(series, "switch", "$1$2", "switch", "MF0;([^:]+):[^/]+(/[^/]+)?/U1")
    return f"group by ({_LINK}, {_SWITCH}) ({named})"


def _cables(few: str | None) -> str:
    return f"group by ({_LINK}, {_CABLE}) ({_among(few, _CABLE_INFO)})"


def links(few: str | None = None) -> str:
    """Each link with its switch port, its cable, or both."""
    # After Prometheus restarts, a swapped cable's series lingers beside the new one.
    ends, cables = neighbors(few), f"topk by ({_LINK}) (1, {_cables(few)})"
    both = f"{ends} * on ({_LINK}) group_left ({_CABLE}) {cables}"
    return f"({both} or on ({_LINK}) {ends} or on ({_LINK}) {cables})"


def with_holder(jobs: str) -> str:
    """Adds `holder`, such as "job 7002" or "pod research/train-0". The last that fits is kept."""
    # Where a target has its own namespace and pod, Prometheus renames those of the metric.
    for prefix in ("", "exported_"):
        jobs = f'label_join({jobs}, "path", "/", "manager", "{prefix}namespace", "{prefix}pod")'
        jobs = _rewritten(jobs, "holder", "pod $1", "path", "kubernetes/+(.*[^/])")
    return _rewritten(jobs, "holder", "job $1", "hpc_job", "(.+)")


def jobs(few: str | None = None) -> str:
    return with_holder(_among(few, "mlx_job_info"))


def ends_of_jobs(few: str) -> str:
    return with_holder(_among(few, JOB_END))


def with_whereabouts(rows: str, few: str) -> str:
    """Adds a switch port, a serial number and a holder, where known, and keeps each row once.

    `few` must cover every device in `rows`.
    """
    unknown = f"group by ({_DEVICE}) ({few})"
    for labels, choices in (
        (_SWITCH, _sole(neighbors(few), _NEIGHBOR_INFO, few, switch="several links")),
        ("serial_number", _sole(_cables(few), _CABLE_INFO, few, serial_number="several links")),
        ("holder", _holders(few)),
    ):
        one_each = f" or on ({_DEVICE}) ".join((*choices, unknown))
        rows = f"({rows} * on ({_DEVICE}) group_left ({labels}) ({one_each}))"
    return rows


def _sole(facts: str, metric: str, few: str, **otherwise: str) -> tuple[str, ...]:
    """To name one member of a bond, even the only one known, could have a sound cable pulled."""
    members = _among(few, metric, 'netdev!=""')
    several = f"group by ({_DEVICE}) (count by ({_DEVICE}) ({facts}) > 1 or {members})"
    return labelled(several, **otherwise), facts


def _holders(few: str) -> tuple[str, ...]:
    held, ended = (f"group by ({_DEVICE}, holder) ({e})" for e in (jobs(few), ends_of_jobs(few)))
    several = f'count_values by ({_DEVICE}) ("holder", count by ({_DEVICE}) ({held}) > 1)'
    return (
        _rewritten(several, "holder", "exposed: $1 jobs", "holder", "(.*)"),
        _rewritten(ended, "holder", "$1 (ended)", "holder", "(.*)"),
        held,
    )
