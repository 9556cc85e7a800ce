"""Gives each fault in a job's output to the host that it names.

Only a job's batch host reads the output. If n1 is that host and a line names n2, then n1 exports
the fault with origin_host="n2". The rules here turn that into a series with the labels of n2's
target, as if n2 had counted it. The other rules read those series in place of n1's.

What must always hold:
- A fault is read once: under the named host if its target is known, and otherwise as it was scraped.
- A host that does not answer scrapes has no faults, as when it counts its own. So it accuses nobody.
- The series of an exporter that has a central source are left as they are.
"""

from textwrap import dedent, indent

from alerts.model import Record

# The labels of the exporter's series about faults in logs, apart from origin_host.
FAULT_LABELS = "device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome"
NAMED = "mlx:named_fault:timestamp"
NAMED_FRESH = "mlx:named_fresh_fault:timestamp"

_BATCH_HOSTS = 'mlx_host_name_info{central="false"}'
_FAULT = f"job, instance, {FAULT_LABELS}"
_TIMESTAMPS = (
    "mlx_cqe_last_error_timestamp_seconds",
    "mlx_cqe_peer_last_error_timestamp_seconds",
    "mlx_setup_last_failure_timestamp_seconds",
    "mlx_nic_last_event_timestamp_seconds",
)
# How many of one host's fresh faults get the labels that a site has added to its target.
MOST_WITH_TARGET_LABELS = 16


def first_seen(metric: str, matchers: str = "") -> str:
    """For a metric that holds the time of the last error: the five minutes after that changes.

    A host's first error creates its counter already above zero, so increase() would miss it.
    The limit of an hour keeps old errors quiet when a target is new or comes back.
    """
    series = f"{metric}{{{matchers}}}" if matchers else metric
    return f"{series} > time() - 3600\nunless {metric}\n  == last_over_time({series}[1h] offset 5m)"


def unless_named(metric: str) -> str:
    """A clause that drops the series of `metric` which `NAMED` has under another host.

    It drops a new series at once, since the rules here may not have seen it yet.
    """
    return dedent(f"""\
        unless on (job, instance, origin_host) (
          {metric}{{origin_host!=""}} and on (job, instance) {_BATCH_HOSTS}
          unless on (job, instance, origin_host) mlx:origin_unknown:info
        )""")


def on_named_hosts(aggregation: str, series: str) -> str:
    """Moves series to the job and instance that they name. Several batch hosts' become one."""
    return dedent(f"""\
        {aggregation} without (named_job, named_instance) (
          label_replace(
            label_replace(
              {aggregation} by (named_job, named_instance, {FAULT_LABELS}) (
                {series}
                * on (job, instance, origin_host) group_left (named_job, named_instance) mlx:origin_target:info
              ),
              "job", "$1", "named_job", "(.+)"
            ),
            "instance", "$1", "named_instance", "(.+)"
          )
        )""")


def merged(aggregation: str, counted_here: str, named: str) -> str:
    """A host can have one series of both kinds, of which `or` would keep only the first."""
    here, elsewhere = indent(counted_here, " " * 2), indent(named, " " * 4)
    marked = f'  or label_replace(\n{elsewhere},\n    "counted", "elsewhere", "", ""\n  )'
    return f"{aggregation} without (counted) (\n{here}\n{marked}\n)"


def _only_target(labels: str, *, ignored: bool = False) -> str:
    """The target of each name, if only one has the same `labels` as the batch host."""
    if ignored:
        matching, grouping, names = (
            f"ignoring ({labels})",
            f"without ({labels})",
            "mlx:host_name:info",
        )
    else:
        matching, grouping = f"on ({labels})", f"by ({labels})"
        # One target has two series for an hour after its labels change.
        names = f"group by ({labels}, named_job, named_instance) (mlx:host_name:info)"
    return f"""\
        mlx:batch_origin:info * {matching} group_left (named_job, named_instance) (
          {names}
          and {matching} count {grouping} ({names}) == 1
        )"""


def _nth_fault_of_each_host(n: int) -> str:
    earlier = f" unless topk by (job, instance) ({n - 1}, mlx:named_fresh:info)" if n > 1 else ""
    return f"""\
        mlx:named_host:info * on (job, instance) group_left ({FAULT_LABELS})
          topk by (job, instance) (1, topk by (job, instance) ({n}, mlx:named_fresh:info){earlier})"""


def _any_of(terms: list[str], operator: str = "or") -> str:
    return f"\n{operator}\n".join(map(dedent, terms))


_RECENT = _any_of([f'{metric}{{origin_host!=""}} > time() - 3600' for metric in _TIMESTAMPS])
_EACH_FAULT = _any_of([_nth_fault_of_each_host(n + 1) for n in range(MOST_WITH_TARGET_LABELS)])

RECORDS = [
    Record(
        "mlx:batch_fault:timestamp",
        comment="The faults of the last hour that batch hosts have counted for other hosts.",
        expr=f"(\n{indent(_RECENT, '  ')}\n)\nand on (job, instance) {_BATCH_HOSTS}",
    ),
    Record(
        "mlx:batch_origin:info",
        comment="Each batch host, with each name that those faults have.",
        expr=f"group without ({FAULT_LABELS}) (mlx:batch_fault:timestamp)",
    ),
    Record(
        "mlx:host_name:info",
        comment="The targets that have had one of those names in the last hour, dead ones included.",
        expr="""
            group without (short_name, central) (
              label_replace(
                label_replace(
                  label_replace(last_over_time(mlx_host_name_info[1h]), "origin_host", "$1", "short_name", "(.+)")
                  and on (origin_host) mlx:batch_origin:info,
                  "named_job", "$1", "job", "(.+)"
                ),
                "named_instance", "$1", "instance", "(.+)"
              )
            )
        """,
    ),
    Record(
        "mlx:origin_target:info",
        comment="""
            The target that each batch host means by a name. Clusters can share names, so the first
            of these that is one target is taken: those with all the target labels of the batch
            host, those of its job, and all.
        """,
        expr=_any_of(
            [
                _only_target("instance, named_job, named_instance", ignored=True),
                _only_target("job, origin_host"),
                _only_target("origin_host"),
            ],
            "or on (job, instance, origin_host)",
        ),
    ),
    Record(
        "mlx:origin_unknown:info",
        comment="The names of no target, or of several. Their alerts keep origin_host.",
        expr="mlx:batch_origin:info unless on (job, instance, origin_host) mlx:origin_target:info",
    ),
    Record(
        "mlx:origin_fault:timestamp",
        comment="The faults under the job and instance that they name, with no other target label.",
        expr=on_named_hosts("max", "mlx:batch_fault:timestamp"),
    ),
    Record(
        NAMED,
        comment="The same while the named host answers, whether or not the batch host still does.",
        expr="""
            max_over_time(mlx:origin_fault:timestamp[1h]) > time() - 3600
            and on (job, instance) mlx_host_name_info
        """,
    ),
    Record(
        "mlx:named_fresh:info",
        comment="Those of the last five minutes that can raise an alert.",
        expr="group without () (\n{}\n)".format(
            indent(first_seen(NAMED, 'status!="wr_flush_err", peer=""'), "  ")
        ),
    ),
    Record(
        "mlx:named_host:info",
        comment="Their hosts, with all target labels.",
        expr="""
            group without (short_name, central) (mlx_host_name_info and on (job, instance) mlx:named_fresh:info)
        """,
    ),
    Record(
        NAMED_FRESH,
        comment=f"""
            The fresh faults with all target labels, such as a site's `rack`. A join copies only labels
            that it lists, and a site's are not known. So the fault's labels are copied to its host,
            which works for one fault of each host at a time. Those after the first
            {MOST_WITH_TARGET_LABELS} have only job and instance.
        """,
        expr=f"(\n{indent(_EACH_FAULT, '  ')}\n  or on ({_FAULT})\n  mlx:named_fresh:info\n)\n"
        f"* on ({_FAULT}) group_left () {NAMED}",
    ),
]


def with_target_labels(series: str) -> str:
    """For series of fresh faults that have only job and instance."""
    return f"{NAMED_FRESH} * 0 + on ({_FAULT}) group_left ()\n{series}"
