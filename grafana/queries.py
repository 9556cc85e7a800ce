"""PromQL that more than one panel uses."""

NO_FLUSH = 'status!="wr_flush_err"'


def of(metric: str, *matchers: str) -> str:
    """The metric on the chosen hosts."""
    return metric + "{" + ", ".join(('job=~"$job"', 'instance=~"$instance"', *matchers)) + "}"


def rate(counter: str, *matchers: str) -> str:
    return f"rate({of(counter, *matchers)}[$__rate_interval])"


def polled_rate(counter: str) -> str:
    """ethtool is polled once a minute, so a shorter window alternates zeros and spikes."""
    return f"rate({of(counter)}[5m])"


def growth(counter: str) -> str:
    """Growth in the time range, or since a reset in it. Whole, unlike increase()."""
    return f"(last_over_time({of(counter)}[$__range]) - min_over_time({of(counter)}[$__range]))"


def in_range(timestamp: str, *matchers: str) -> str:
    """The timestamps that fall in the time range, those of hosts that have since died too."""
    return f"(last_over_time({of(timestamp, *matchers)}[$__range]) > time() - $__range_s)"


def last_errors(*matchers: str) -> str:
    return in_range("mlx_cqe_last_error_timestamp_seconds", *matchers)


def logged(*matchers: str) -> str:
    """Errors logged in the time range. A series that is new in it counts in full."""
    errors = of("mlx_cqe_errors_total", *matchers)
    now = f"last_over_time({errors}[$__range])"
    before = f"last_over_time({errors}[1h] offset $__range)"
    return f"(({now} - {before} >= 0 or {now}) and {last_errors(*matchers)})"


def or_zero(expr: str, witness: str = "mlx_exporter_build_info") -> str:
    """Zero for an empty result, but only while `witness` shows that something is looking."""
    return f"{expr} or 0 * count({of(witness)})"


def hosts(expr: str) -> str:
    return f"count(group by (instance, origin_host) ({expr}))"


def labelled(expr: str, **labels: str) -> str:
    for name, value in labels.items():
        expr = f'label_replace({expr}, "{name}", "{value}", "", "")'
    return expr


# With every job chosen, `up` alone would take in all other exporters.
UP = f'({of("up")} and on (job) last_over_time(mlx_exporter_build_info{{job=~"$job"}}[$__range]))'

PORT_STATES = of("mlx_port_state_id")
# An uncabled port is down by design, so only one that has been active counts.
DROPPED = f"({PORT_STATES} < 4 and max_over_time({PORT_STATES}[$__range]) >= 4)"
RAIL_MEMBERS = of("mlx:rail_member:info")

_SOURCE_UP = of("mlx_log_source_up")
BLIND = f"({_SOURCE_UP} == 0 or {of('mlx_exporter_build_info')} unless on (instance) {_SOURCE_UP})"

BLAMES = of("mlx_cqe_peer_last_error_timestamp_seconds")
# A dead host no longer lists its addresses, so look back further than a blame lasts.
_CLAIMS = 'group by (instance, address) (last_over_time(mlx_host_address_info{job=~"$job"}[75m]))'
_OWNERS = (
    f"label_replace(label_replace({_CLAIMS} and on (address) count by (address) ({_CLAIMS}) == 1, "
    '"suspect", "$1", "instance", "(.*)"), "peer", "$1", "address", "(.*)")'
)
# One error can name two addresses of a peer, so each accuser is counted once.
_ACCUSERS = (
    "count by (suspect) (group by (suspect, instance, origin_host) "
    f"({BLAMES} * on (peer) group_left (suspect) {_OWNERS}))"
)
BLAMED = f'sum by (instance) (label_replace({_ACCUSERS}, "instance", "$1", "suspect", "(.*)"))'
