"""Failed completions that logs show, apart from the timeouts of a suspect's victims."""

from alerts.batch_hosts import (
    NAMED_FRESH,
    first_seen,
    merged,
    on_named_hosts,
    unless_named,
    with_target_labels,
)
from alerts.findings import CARRIED, HOST_WINDOWS
from alerts.model import AlertRule, Record
from mlx_exporter.catalogue.advice import BY_STATUS
from mlx_exporter.catalogue.checks import LOG_DELAY_SECONDS

_COMMON_STATUSES = """retry_exc_err rnr_retry_exc_err rem_access_err rem_inv_req_err rem_op_err
    loc_prot_err loc_len_err loc_qp_op_err""".split()
_MEANINGS = (f'if eq $labels.status "{s}" }}}}{BY_STATUS[s].meaning}' for s in _COMMON_STATUSES)
_MEANING = "{{ " + "{{ else ".join(_MEANINGS) + "{{ else }}An RDMA request failed.{{ end }}"

_ERRORS = "mlx_cqe_last_error_timestamp_seconds"
_COUNTS = 'mlx_cqe_errors_total{status!="wr_flush_err"}'
_OWN_LABELS = "device, origin_host, owner, producer, source, status, syndrome, vendor_syndrome"
_COUNTED = "mlx_port_failed_completion_timestamp_seconds"
_NO_CONSEQUENCE = 'status!="wr_flush_err", owner!="none"'

RULES: list[Record | AlertRule] = [
    Record(
        "mlx:cqe_scraped_error:timestamp",
        comment="The errors of the last five minutes, without flushes, as they were scraped.",
        expr=first_seen(_ERRORS, _NO_CONSEQUENCE),
    ),
    Record(
        "mlx:cqe_fresh_error:timestamp",
        comment="The same, each under its own host.",
        expr=f"mlx:cqe_scraped_error:timestamp\n{unless_named(_ERRORS)}\n"
        f'or {NAMED_FRESH}{{status!="", {_NO_CONSEQUENCE}}}',
    ),
    Record(
        "mlx:cqe_deviceless_error:timestamp",
        expr='min by (job, instance, status) (mlx:cqe_fresh_error:timestamp{device="unknown", origin_host=""})',
    ),
    Record(
        "mlx:cqe_counting_device:timestamp",
        comment="The adapters that have counted such an error since just before it was logged.",
        expr=f"""
            max by (job, instance, status, device) (last_over_time({_COUNTED}[15m]))
            >= on (job, instance, status) group_left () (mlx:cqe_deviceless_error:timestamp - {LOG_DELAY_SECONDS})
        """,
    ),
    Record(
        "mlx:cqe_probable_device:info",
        comment="""
            The only one, if it did so within two minutes of the error, and no other can have
            had it unseen. The exporter cannot decide this, since a batch host may have the error.
        """,
        expr=f"""
            group without () (
              mlx:cqe_counting_device:timestamp
                < on (job, instance, status) group_left () (mlx:cqe_deviceless_error:timestamp + 120)
              and on (job, instance, status) count by (job, instance, status) (mlx:cqe_counting_device:timestamp) == 1
              unless on (job, instance) (
                last_over_time({_COUNTED}{{status="unknown"}}[5m])
                or {CARRIED}{{check=~"adapter_vanished|unresponsive_device"}}
              )
            )
        """,
    ),
    AlertRule(
        "MlxCqeError",
        "warning",
        None,
        comment="The owner label comes with the series, here and for spikes.",
        expr="""
            mlx:cqe_fresh_error:timestamp
            unless on (instance, origin_host, status) mlx:cqe_victim:info
        """,
        summary="RDMA completion error {status} on {host}",
        description=_MEANING
        + """
            {producer} logged status {status} (syndrome {syndrome}, vendor syndrome
            {vendor_syndrome}, device {device}{probable_device}). Run `mlx-exporter decode` on the log of source
            {source} for the cause and what to check first.
        """,
    ),
    Record(
        "mlx:cqe_scraped_errors:increase5m",
        comment="""
            A counter that is new, or was reset, counts whole. But it counts from its first sample if
            that had only old errors, or came with its target's first counts in an hour. Such a count
            can be a month's, so of the errors in it only the last is known to be recent.
        """,
        expr=f"""
            (
              mlx_cqe_errors_total - last_over_time({_COUNTS}[1h] offset 5m) > 0
              or clamp_min(mlx_cqe_errors_total - min_over_time({_COUNTS}[5m]), 1) and (
                min_over_time({_ERRORS}{{status!="wr_flush_err"}}[5m]) < time() - 3600
                  and changes({_COUNTS}[5m]) > 0
                or count_over_time({_COUNTS}[5m]) >= ignoring ({_OWN_LABELS}) group_left ()
                  count_over_time(mlx_cqe_errors_by_status_total{{status="retry_exc_err"}}[65m])
              ) and resets({_COUNTS}[5m]) == 0
              or mlx_cqe_errors_total
            )
            and mlx:cqe_scraped_error:timestamp
        """,
    ),
    Record(
        "mlx:cqe_errors:increase5m",
        comment="The same, each under its own host.",
        expr=merged(
            "sum",
            f"mlx:cqe_scraped_errors:increase5m\n{unless_named(_ERRORS)}",
            with_target_labels(on_named_hosts("sum", "mlx:cqe_scraped_errors:increase5m")),
        ),
    ),
    Record(
        "mlx:cqe_spike:errors5m",
        expr="""
            sum without (device, producer, source, status, syndrome, vendor_syndrome) (
              mlx:cqe_errors:increase5m unless on (instance, origin_host, status) mlx:cqe_victim:info
            ) >= 10
        """,
    ),
    AlertRule(
        "MlxCqeErrorSpike",
        "warning",
        None,
        expr="mlx:cqe_spike:errors5m",
        summary="Burst of RDMA completion errors on {host}",
        description="""
            {{ $value }} requests failed in five minutes, flushes aside. One crashed job can
            do this. Run `mlx-exporter decode` on the job's log.
        """,
    ),
    AlertRule(
        "MlxCqeErrorSpikePersistent",
        "critical",
        None,
        comment="One burst is a spike for 5 minutes, so it takes a storm or a third burst.",
        expr=f"""
            mlx:cqe_spike:errors5m and count_over_time(mlx:cqe_spike:errors5m[1h:1m]) > 12
            unless on (job, instance, origin_host) {HOST_WINDOWS}
        """,
        summary="RDMA completion errors keep spiking on {host}",
        description="""
            {{ $value }} requests failed in five minutes, and errors have spiked for over 12
            minutes of the last hour. Run `mlx-exporter decode` on the job's log, then
            {doctor}.
        """,
    ),
    Record(
        "mlx:cqe_spike_on_bad_link:errors5m",
        comment="A central source's own links say nothing of the hosts whose logs it reads.",
        expr="""
            sum without (device, producer, source, status, syndrome, vendor_syndrome) (
              mlx:cqe_errors:increase5m{owner="fabric", origin_host=""}
              unless on (instance, status) mlx:cqe_dead_peer_victim:info{origin_host=""}
            ) >= 10
            and on (job, instance) mlx:link_trouble:info
            unless on (job, instance) (mlx:link_paged:info or mlx:link_drops:increase5m)
        """,
    ),
    AlertRule(
        "MlxCqeErrorSpikeOnBadLink",
        "critical",
        "fabric",
        expr="mlx:cqe_spike_on_bad_link:errors5m",
        summary="""
            {{ $devices := printf "mlx:device_trouble:info{instance=%q}" $labels.instance -}}
            RDMA requests fail on {instance}, and its link shows faults:
            {{- range query $devices }} {{ . | label "device" }}{{ end }}{facts_of_devices}
        """,
        description="""
            {{ $value }} requests timed out in five minutes, while a port of this host dropped
            or counted physical errors. Run {doctor}.
        """,
    ),
    Record(
        "mlx:link_explains:info",
        comment="""
            Hosts with a page that explains stuck queue pairs. A fault that is not critical yet
            counts too, or the warning would come just before its page.
        """,
        expr=f"""
            group by (job, instance) (
              mlx:link_paged:info
              or mlx:link_lost:info and on (job, instance, device) mlx:port_dropped:timestamp
              or {CARRIED}{{check=~"pause_storm|adapter_vanished|unresponsive_device"}}
              or mlx:cqe_failing_peer:hosts
              or mlx:cqe_spike_on_bad_link:errors5m
            )
        """,
    ),
    AlertRule(
        "MlxQueuePairsStuck",
        "warning",
        "unknown",
        comment="One bad link breaks a job's queue pairs on all of its hosts.",
        expr="""
            mlx_queue_pairs_in_error > 0
            unless on (job, instance) (mlx:link_explains:info or mlx:cqe_dead_peer_victim:info{origin_host=""})
            unless on (job, hpc_job) (
              mlx:device_job:timestamp{hpc_job!=""} and on (job, instance) mlx:link_explains:info
            )
        """,
        wait="2m",
        summary="""
            Queue pairs
            {{- if $labels.hpc_job }} of job {{ $labels.hpc_job {filter} }}
            {{- else if $labels.pod }} of pod {{ printf "%s/%s" $labels.namespace $labels.pod {filter} }}
            {{- end }} are stuck on {device} of {instance}
            {{- range printf "mlx:device_fact:info{instance=%q,device=%q,order=~'[12].*'}" $labels.instance $labels.device
            | query | sortByLabel "order" }}, {{ .Labels.fact {filter} }}{{ end }}
        """,
        description="""
            {{ $value }} of them stay in the error state, so their program may hang without a
            word. It can cause this itself. See whose they are: `rdma resource show qp link
            {device} state ERR`.
        """,
    ),
]
