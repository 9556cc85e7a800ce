"""The rules of cqe.yml."""

from alerts.model import AlertRule, Group, Record
from alerts.templates import ERRORS_DASHBOARD

GROUP = Group(
    "cqe",
    """
    Failed completions, and the peers that they blame. One group, because its rules run in order:
    a suspect must be known before its victims' alerts are judged.
    """,
    [
        Record(
            "mlx:blamed_address:info",
            comment="""
                Who has each address that was blamed lately. The range remembers a host that has
                died, and the rule remembers itself for as long as that host is blamed.
            """,
            expr="""
                label_replace(
                  (
                    last_over_time(mlx_host_address_info[30m])
                    or (group without (peer) (mlx:blamed_address:info) unless on (job, instance) up == 1)
                  )
                  and on (address) label_replace(
                    mlx_cqe_peer_last_error_timestamp_seconds > time() - 600, "address", "$1", "peer", "(.+)"
                  ),
                  "peer", "$1", "address", "(.+)"
                )
            """,
        ),
        Record(
            "mlx:cqe_blame:timestamp",
            comment="""
                One series for each host and the instance that it blames, by however many
                addresses. An address that several instances claim names nobody, and no host
                blames itself.
            """,
            expr="""
                max without (peer) (
                  (
                    mlx_cqe_peer_last_error_timestamp_seconds > time() - 600
                    unless on (instance, origin_host, peer) mlx:blamed_address:info
                  )
                  * on (peer) group_left (suspect)
                  group by (peer, suspect) (
                    label_replace(mlx:blamed_address:info, "suspect", "$1", "instance", "(.+)")
                    and on (peer) count by (peer) (group by (peer, instance) (mlx:blamed_address:info)) == 1
                  )
                )
            """,
        ),
        Record(
            "mlx:cqe_blame:info",
            expr="group without () (mlx:cqe_blame:timestamp)",
        ),
        Record(
            "mlx:cqe_accused:hosts",
            comment="Carries the accused's own labels.",
            expr="""
                group without (address, peer) (mlx:blamed_address:info)
                * on (instance) group_left ()
                label_replace(
                  count by (suspect) (group by (suspect, instance, origin_host) (mlx:cqe_blame:info)),
                  "instance", "$1", "suspect", "(.+)"
                )
            """,
        ),
        Record(
            "mlx:cqe_silent_peer:hosts",
            comment="A host that answered for two more minutes was only restarted.",
            expr="""
                mlx:cqe_accused:hosts
                unless on (job, instance) up == 1
                unless on (instance) mlx:exporter_lost:timestamp - 120 > on (instance) group_left ()
                  label_replace(max by (suspect) (mlx:cqe_blame:timestamp), "instance", "$1", "suspect", "(.+)")
            """,
        ),
        Record(
            "mlx:cqe_suspect:hosts",
            comment="""
                Two accusers are enough: a ring has no more neighbours. So is one, if the host's
                silence or its link bears it out.
            """,
            expr="""
                mlx:cqe_accused:hosts >= 2
                or mlx:cqe_silent_peer:hosts
                or (mlx:cqe_accused:hosts and on (job, instance) mlx:link_paged:info)
            """,
        ),
        Record(
            "mlx:cqe_dead_peer:hosts",
            comment="""
                It remembers itself until the peer is back, though its victims have gone quiet. A
                link that dropped in the last 90 s may be flapping, and one that is down for four
                minutes has paged.
            """,
            expr="""
                mlx:cqe_silent_peer:hosts
                or (mlx:cqe_dead_peer:hosts and on (job, instance) up == 0)
                or (
                  (
                    mlx:cqe_suspect:hosts
                      and on (job, instance) (mlx:link_lost:info and on (job, instance, device) (
                        mlx:port_dropped:timestamp unless mlx:port_dropped:timestamp offset 4m
                      ))
                      unless on (job, instance) (
                        mlx:link_drops:increase5m
                        unless mlx:link_drops:increase5m <= mlx:link_drops:increase5m offset 90s
                      )
                    or mlx:cqe_dead_peer:hosts and on (job, instance) mlx:port_dropped:timestamp
                  )
                  unless on (job, instance) mlx:link_paged:info
                )
            """,
        ),
        Record(
            "mlx:cqe_victim:info",
            comment="""
                The status label makes a join hold back only the errors that a silent peer
                explains.
            """,
            expr="""
                mlx:cqe_blame:info
                and on (suspect) label_replace(mlx:cqe_suspect:hosts, "suspect", "$1", "instance", "(.+)")
                or
                group without (device) (
                  label_replace(mlx:rail_member:info, "suspect", "rail $1", "device", "(.+)")
                )
            """,
            labels={"status": "retry_exc_err"},
        ),
        Record(
            "mlx:cqe_dead_peer_victim:info",
            expr="""
                mlx:cqe_victim:info
                and on (suspect) label_replace(
                  mlx:cqe_dead_peer:hosts or mlx:link_paged:info, "suspect", "$1", "instance", "(.+)"
                )
            """,
        ),
        Record(
            "mlx:cqe_live_suspect:hosts",
            comment="A dead peer's victims exit, and are then blamed in their turn.",
            expr="""
                mlx:cqe_suspect:hosts
                unless on (instance) (
                  mlx:cqe_dead_peer:hosts or mlx:link_paged:info or mlx:cqe_dead_peer_victim:info{origin_host=""}
                )
            """,
        ),
        AlertRule(
            "MlxCqePeerDown",
            "critical",
            "fabric",
            when="""
                A host timed out on this one, which is not scraped; or two did, and it has lost a
                port
            """,
            expr="mlx:cqe_dead_peer:hosts",
            summary="""
                {instance} {{- with query (printf "mlx:port_dropped:timestamp{instance=%q}"
                $labels.instance) }} has lost{{ range . | sortByLabel "device" }} {{ . | label
                "device" }}{{ end }} {{- else }} is down{{ end }}, and its peers' RDMA requests
                fail {{- $facts := printf "mlx:device_fact:info{instance=%q} and on (device)
                mlx:port_dropped:timestamp{instance=%q}" $labels.instance $labels.instance }} {{-
                $device := "" }}{{ range query $facts | sortByLabel "order" | sortByLabel "device"
                }} {{- if ne $device .Labels.device }}{{ $device = .Labels.device }}; {{ $device
                }}{{ end -}} , {{ .Labels.fact {filter} }}{{ end }}
            """,
            description="""
                {{ $value }} of its peers got no acknowledgement from it, and it no longer answers
                scrapes or has lost a port. Their own alerts are held back. See if it is alive,
                then run {doctor}.
            """,
        ),
        AlertRule(
            "MlxCqePeerSuspect",
            "warning",
            "fabric",
            when="Two or more hosts timed out on this one, which is up and has lost no port",
            expr="mlx:cqe_live_suspect:hosts",
            summary="Several hosts blame {instance} for RDMA timeouts",
            description="""
                {{ $value }} hosts got no acknowledgement from {instance}, which is up. A process
                on it may have crashed. Their own alerts are held back. Read its job's log, then
                run {doctor}.
            """,
        ),
        Record(
            "mlx:cqe_failing_peer:hosts",
            comment="""
                One crash makes a suspect for 10 minutes, so two do not reach 22. For five minutes
                after a drop the link's own alerts have the first word, and a lost port pages only
                once.
            """,
            expr="""
                mlx:cqe_live_suspect:hosts
                and on (job, instance) (
                  count_over_time(mlx:cqe_live_suspect:hosts[1h:1m]) > 22 or mlx:link_trouble:info
                )
                unless on (job, instance) (
                  (mlx:link_drops:increase5m or last_over_time(mlx:cqe_dead_peer:hosts[10m]))
                  unless on (job, instance) mlx:cqe_failing_peer:hosts
                )
            """,
        ),
        AlertRule(
            "MlxCqePeerFailing",
            "critical",
            "fabric",
            when="""
                A live host has been a suspect for over 22 minutes of the last hour, or is one
                while its link shows faults
            """,
            expr="mlx:cqe_failing_peer:hosts",
            summary="""
                {instance} keeps failing its peers' RDMA requests {{- with query (printf
                "mlx:device_trouble:info{instance=%q}" $labels.instance) }} on{{ range . |
                sortByLabel "device" }} {{ . | label "device" }}{{ end }}{{ end }} {{- $facts :=
                printf "mlx:device_fact:info{instance=%q} and on (device)
                mlx:device_trouble:info{instance=%q}" $labels.instance $labels.instance }} {{-
                $device := "" }}{{ range query $facts | sortByLabel "order" | sortByLabel "device"
                }} {{- if ne $device .Labels.device }}{{ $device = .Labels.device }}; {{ $device
                }}{{ end -}} , {{ .Labels.fact {filter} }}{{ end }}
            """,
            description="""
                {{ $value }} hosts got no acknowledgement from {instance}. This lasts or recurs,
                or its link shows faults. Run {doctor}.
            """,
        ),
        AlertRule(
            "MlxCqeUnknownPeer",
            "warning",
            "fabric",
            when="""
                Two or more hosts timed out on an address that no exporter claims: a storage
                server, say, or a host that died over 30 minutes ago
            """,
            comment="""
                No host's labels are kept: none is the subject, and any could split the count.
            """,
            expr="""
                count by (peer) (
                  mlx_cqe_peer_last_error_timestamp_seconds > time() - 600
                  unless on (peer) mlx:blamed_address:info
                  unless on (instance, origin_host) mlx:cqe_victim:info
                ) >= 2
            """,
            summary="Several hosts blame {peer} for RDMA timeouts",
            description="""
                {{ $value }} hosts got no acknowledgement from {peer}, an address that no exporter
                has claimed in the last 30 minutes. Find its host: `getent hosts`, or
                `ibnetdiscover` for a LID.
            """,
            dashboard=ERRORS_DASHBOARD,
        ),
        Record(
            "mlx:cqe_fresh_error:timestamp",
            comment="""
                A host's first burst creates its counter already above zero, so increase() sees
                nothing. This exists for five minutes after the time of the last error changes or
                first appears. The limit of an hour keeps old errors quiet when a target is new or
                comes back.
            """,
            expr="""
                mlx_cqe_last_error_timestamp_seconds{status!="wr_flush_err", owner!="none"} > time() - 3600
                unless
                mlx_cqe_last_error_timestamp_seconds
                  == last_over_time(mlx_cqe_last_error_timestamp_seconds{status!="wr_flush_err"}[1h] offset 5m)
            """,
        ),
        AlertRule(
            "MlxCqeError",
            "warning",
            None,
            when="A log showed a failed completion, other than a flush, in the last five minutes",
            comment="The owner label comes with the series, here and for spikes.",
            expr="""
                mlx:cqe_fresh_error:timestamp
                unless on (instance, origin_host, status) mlx:cqe_victim:info
            """,
            summary="RDMA completion error {status} on {host}",
            description="""
                {{ if eq $labels.status "retry_exc_err" -}} The peer never acknowledged, and the
                adapter gave up retrying. {{ else if eq $labels.status "rnr_retry_exc_err" -}} The
                peer kept answering that it had no receive posted. {{ else if eq $labels.status
                "rem_access_err" -}} The fabric delivered the request, and the peer refused its
                key, range or rights. {{ else if eq $labels.status "rem_inv_req_err" -}} The peer
                received the request and rejected it as invalid. {{ else if eq $labels.status
                "rem_op_err" -}} The request was valid, but the peer could not carry it out. {{
                else if eq $labels.status "loc_prot_err" -}} The adapter could not use a local
                buffer: a bad key or range, or a failed DMA. {{ else if eq $labels.status
                "loc_len_err" -}} The message did not fit its buffer, or was longer than the port
                allows. {{ else if eq $labels.status "loc_qp_op_err" -}} The adapter found the
                work request malformed, or wrong for its queue pair. {{ else -}} An RDMA request
                failed. {{ end -}} {producer} logged status {status} (syndrome {syndrome}, vendor
                syndrome {vendor_syndrome}, device {device}). Run `mlx-exporter decode` on the log
                of source {source} for the cause and what to check first.
            """,
        ),
        Record(
            "mlx:cqe_errors:increase5m",
            comment="A counter that is new, or was reset, counts whole.",
            expr="""
                (
                  mlx_cqe_errors_total
                    - last_over_time(mlx_cqe_errors_total{status!="wr_flush_err"}[1h] offset 5m) > 0
                  or mlx_cqe_errors_total
                )
                and mlx:cqe_fresh_error:timestamp
            """,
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
            when="Ten or more errors of one owner on one host in five minutes",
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
            when="""
                The host has spiked for over 12 minutes of the last hour: a storm, or a third
                burst
            """,
            comment="One burst is a spike for 5 minutes, so it takes a storm or a third burst.",
            expr="mlx:cqe_spike:errors5m and count_over_time(mlx:cqe_spike:errors5m[1h:1m]) > 12",
            summary="RDMA completion errors keep spiking on {host}",
            description="""
                {{ $value }} requests failed in five minutes, and errors have spiked for over 12
                minutes of the last hour. Run `mlx-exporter decode` on the job's log, then
                {doctor}.
            """,
        ),
        AlertRule(
            "MlxCqeErrorSpikeOnBadLink",
            "critical",
            "fabric",
            when="""
                Transport errors spiked while a port of the same host dropped or counted physical
                errors
            """,
            comment="A central source's own links say nothing of the hosts whose logs it reads.",
            expr="""
                sum without (device, producer, source, status, syndrome, vendor_syndrome) (
                  mlx:cqe_errors:increase5m{owner="fabric", origin_host=""}
                  unless on (instance, status) mlx:cqe_dead_peer_victim:info{origin_host=""}
                ) >= 10
                and on (job, instance) mlx:link_trouble:info
                unless on (job, instance) (mlx:link_paged:info or mlx:link_drops:increase5m)
            """,
            summary="""
                RDMA requests fail on {instance}, and its link shows faults: {{- range query
                (printf "mlx:device_trouble:info{instance=%q}" $labels.instance) }} {{ . | label
                "device" }}{{ end }} {{- $facts := printf "mlx:device_fact:info{instance=%q} and
                on (device) mlx:device_trouble:info{instance=%q}" $labels.instance
                $labels.instance }} {{- $device := "" }}{{ range query $facts | sortByLabel
                "order" | sortByLabel "device" }} {{- if ne $device .Labels.device }}{{ $device =
                .Labels.device }}; {{ $device }}{{ end -}} , {{ .Labels.fact {filter} }}{{ end }}
            """,
            description="""
                {{ $value }} requests timed out in five minutes, while a port of this host dropped
                or counted physical errors. Run {doctor}.
            """,
        ),
        AlertRule(
            "MlxCqeUnloggedErrors",
            "warning",
            "unknown",
            when="""
                The adapter counted failed completions beyond flushes, and no log or probe of this
                host showed one in 15 minutes
            """,
            comment="""
                The error counters seem to include flushes. The wait gives a log time to arrive.
            """,
            expr="""
                (
                  (increase(mlx_hw_req_cqe_error_total[5m]) > 0) - increase(mlx_hw_req_cqe_flush_error_total[5m]) > 0.5
                  or
                  (increase(mlx_hw_resp_cqe_error_total[5m]) > 0) - increase(mlx_hw_resp_cqe_flush_error_total[5m]) > 0.5
                  or
                  increase(mlx_hw_req_transport_retries_exceeded_total[5m]) > 0
                )
                unless on (instance) (
                  mlx:rail_member:info
                  or mlx_cqe_last_error_timestamp_seconds{status!="wr_flush_err", origin_host=""} > time() - 900
                  or mlx_perftest_last_run_timestamp_seconds > time() - 900
                    and on (instance, probe) mlx_perftest_failure_info{reason="completion_error"}
                  or mlx_host_address_info{address!~".*[.:].*"} and on (address) label_replace(
                    mlx_cqe_last_error_timestamp_seconds{status!="wr_flush_err", origin_host!=""} > time() - 900,
                    "address", "$1", "origin_host", "([^.]+).*"
                  )
                )
            """,
            wait="2m",
            summary="{device} on {instance} counted failed completions that no log showed{facts}",
            description="""
                The adapter counted errors other than flushes, and no followed log or probe
                reported one. See which kind: `rdma statistic show link {device}/{port}`.
            """,
        ),
        Record(
            "mlx:link_explains:info",
            comment="""
                A page that is still waiting counts, or the warning would come just before it.
            """,
            expr="""
                group by (job, instance) (
                  mlx:link_paged:info
                  or ALERTS{alertname=~"MlxPortDown|MlxLinkDamaged|MlxPauseStorm|MlxCqePeerFailing"}
                  or ALERTS{alertname=~"MlxCqeErrorSpikeOnBadLink|MlxAdapterVanished|MlxAdapterUnresponsive"}
                )
            """,
        ),
        AlertRule(
            "MlxQueuePairsStuck",
            "warning",
            "unknown",
            when="""
                Queue pairs stay in the error state, and no page about a link explains it. It
                needs `queue_pairs` enabled
            """,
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
                Queue pairs {{- if $labels.hpc_job }} of job {{ $labels.hpc_job {filter} }} {{-
                else if $labels.pod }} of pod {{ printf "%s/%s" $labels.namespace $labels.pod
                {filter} }} {{- end }} are stuck on {device} of {instance} {{- range printf
                "mlx:device_fact:info{instance=%q,device=%q,order=~'[12].*'}" $labels.instance
                $labels.device | query | sortByLabel "order" }}, {{ .Labels.fact {filter} }}{{ end
                }}
            """,
            description="""
                {{ $value }} of them stay in the error state, so their program may hang without a
                word. It can cause this itself. See whose they are: `rdma resource show qp link
                {device} state ERR`.
            """,
        ),
    ],
)
