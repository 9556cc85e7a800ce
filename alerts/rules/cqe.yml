# Failed completions, and the peers that they blame. One group, because its rules run in order: a
# suspect must be known before its victims' alerts are judged.
#
# `make generated` writes this file. Do not edit it.
groups:
  - name: mlx-cqe
    rules:
      # Who has each address that was blamed lately. The range remembers a host that has died, and the
      # rule remembers itself for as long as that host is blamed.
      - record: mlx:blamed_address:info
        expr: |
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

      # One series for each host and the instance that it blames, by however many addresses. An address
      # that several instances claim names nobody, and no host blames itself.
      - record: mlx:cqe_blame:timestamp
        expr: |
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

      - record: mlx:cqe_blame:info
        expr: |
          group without () (mlx:cqe_blame:timestamp)

      # Carries the accused's own labels.
      - record: mlx:cqe_accused:hosts
        expr: |
          group without (address, peer) (mlx:blamed_address:info)
          * on (instance) group_left ()
          label_replace(
            count by (suspect) (group by (suspect, instance, origin_host) (mlx:cqe_blame:info)),
            "instance", "$1", "suspect", "(.+)"
          )

      # A host that answered for two more minutes was only restarted.
      - record: mlx:cqe_silent_peer:hosts
        expr: |
          mlx:cqe_accused:hosts
          unless on (job, instance) up == 1
          unless on (instance) mlx:exporter_lost:timestamp - 120 > on (instance) group_left ()
            label_replace(max by (suspect) (mlx:cqe_blame:timestamp), "instance", "$1", "suspect", "(.+)")

      # Two accusers are enough: a ring has no more neighbours. So is one, if the host's silence or its
      # link bears it out.
      - record: mlx:cqe_suspect:hosts
        expr: |
          mlx:cqe_accused:hosts >= 2
          or mlx:cqe_silent_peer:hosts
          or (mlx:cqe_accused:hosts and on (job, instance) mlx:link_paged:info)

      # It remembers itself until the peer is back, though its victims have gone quiet. A link that
      # dropped in the last 90 s may be flapping, and one that is down for four minutes has paged.
      - record: mlx:cqe_dead_peer:hosts
        expr: |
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

      # The status label makes a join hold back only the errors that a silent peer explains.
      - record: mlx:cqe_victim:info
        expr: |
          mlx:cqe_blame:info
          and on (suspect) label_replace(mlx:cqe_suspect:hosts, "suspect", "$1", "instance", "(.+)")
          or
          group without (device) (
            label_replace(mlx:rail_member:info, "suspect", "rail $1", "device", "(.+)")
          )
        labels: {"status": "retry_exc_err"}

      - record: mlx:cqe_dead_peer_victim:info
        expr: |
          mlx:cqe_victim:info
          and on (suspect) label_replace(
            mlx:cqe_dead_peer:hosts or mlx:link_paged:info, "suspect", "$1", "instance", "(.+)"
          )

      # A dead peer's victims exit, and are then blamed in their turn.
      - record: mlx:cqe_live_suspect:hosts
        expr: |
          mlx:cqe_suspect:hosts
          unless on (instance) (
            mlx:cqe_dead_peer:hosts or mlx:link_paged:info or mlx:cqe_dead_peer_victim:info{origin_host=""}
          )

      - alert: MlxCqePeerDown
        expr: |
          mlx:cqe_dead_peer:hosts
        labels: {severity: critical, owner: fabric}
        annotations:
          summary: >-
            {{ $labels.instance }} {{- with query (printf "mlx:port_dropped:timestamp{instance=%q}"
            $labels.instance) }} has lost{{ range . | sortByLabel "device" }} {{ . | label "device" }}{{ end
            }} {{- else }} is down{{ end }}, and its peers' RDMA requests fail {{- $facts := printf
            "mlx:device_fact:info{instance=%q} and on (device) mlx:port_dropped:timestamp{instance=%q}"
            $labels.instance $labels.instance }} {{- $device := "" }}{{ range query $facts | sortByLabel
            "order" | sortByLabel "device" }} {{- if ne $device .Labels.device }}{{ $device = .Labels.device
            }}; {{ $device }}{{ end -}} , {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" |
            reReplaceAll `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            {{ $value }} of its peers got no acknowledgement from it, and it no longer answers scrapes or has
            lost a port. Their own alerts are held back. See if it is alive, then run `mlx-exporter doctor
            --url {{ $labels.instance }}`.
          runbook: >-
            alerts/runbooks.md#mlxcqepeerdown
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqepeerdown
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxCqePeerSuspect
        expr: |
          mlx:cqe_live_suspect:hosts
        labels: {severity: warning, owner: fabric}
        annotations:
          summary: >-
            Several hosts blame {{ $labels.instance }} for RDMA timeouts
          description: >-
            {{ $value }} hosts got no acknowledgement from {{ $labels.instance }}, which is up. A process on
            it may have crashed. Their own alerts are held back. Read its job's log, then run `mlx-exporter
            doctor --url {{ $labels.instance }}`.
          runbook: >-
            alerts/runbooks.md#mlxcqepeersuspect
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqepeersuspect
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # One crash makes a suspect for 10 minutes, so two do not reach 22. For five minutes after a drop
      # the link's own alerts have the first word, and a lost port pages only once.
      - record: mlx:cqe_failing_peer:hosts
        expr: |
          mlx:cqe_live_suspect:hosts
          and on (job, instance) (
            count_over_time(mlx:cqe_live_suspect:hosts[1h:1m]) > 22 or mlx:link_trouble:info
          )
          unless on (job, instance) (
            (mlx:link_drops:increase5m or last_over_time(mlx:cqe_dead_peer:hosts[10m]))
            unless on (job, instance) mlx:cqe_failing_peer:hosts
          )

      - alert: MlxCqePeerFailing
        expr: |
          mlx:cqe_failing_peer:hosts
        labels: {severity: critical, owner: fabric}
        annotations:
          summary: >-
            {{ $labels.instance }} keeps failing its peers' RDMA requests {{- with query (printf
            "mlx:device_trouble:info{instance=%q}" $labels.instance) }} on{{ range . | sortByLabel "device" }}
            {{ . | label "device" }}{{ end }}{{ end }} {{- $facts := printf "mlx:device_fact:info{instance=%q}
            and on (device) mlx:device_trouble:info{instance=%q}" $labels.instance $labels.instance }} {{-
            $device := "" }}{{ range query $facts | sortByLabel "order" | sortByLabel "device" }} {{- if ne
            $device .Labels.device }}{{ $device = .Labels.device }}; {{ $device }}{{ end -}} , {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            {{ $value }} hosts got no acknowledgement from {{ $labels.instance }}. This lasts or recurs, or
            its link shows faults. Run `mlx-exporter doctor --url {{ $labels.instance }}`.
          runbook: >-
            alerts/runbooks.md#mlxcqepeerfailing
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqepeerfailing
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # No host's labels are kept: none is the subject, and any could split the count.
      - alert: MlxCqeUnknownPeer
        expr: |
          count by (peer) (
            mlx_cqe_peer_last_error_timestamp_seconds > time() - 600
            unless on (peer) mlx:blamed_address:info
            unless on (instance, origin_host) mlx:cqe_victim:info
          ) >= 2
        labels: {severity: warning, owner: fabric}
        annotations:
          summary: >-
            Several hosts blame {{ $labels.peer }} for RDMA timeouts
          description: >-
            {{ $value }} hosts got no acknowledgement from {{ $labels.peer }}, an address that no exporter has
            claimed in the last 30 minutes. Find its host: `getent hosts`, or `ibnetdiscover` for a LID.
          runbook: >-
            alerts/runbooks.md#mlxcqeunknownpeer
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqeunknownpeer
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-cqe

      # A host's first burst creates its counter already above zero, so increase() sees nothing. This
      # exists for five minutes after the time of the last error changes or first appears. The limit of an
      # hour keeps old errors quiet when a target is new or comes back.
      - record: mlx:cqe_fresh_error:timestamp
        expr: |
          mlx_cqe_last_error_timestamp_seconds{status!="wr_flush_err", owner!="none"} > time() - 3600
          unless
          mlx_cqe_last_error_timestamp_seconds
            == last_over_time(mlx_cqe_last_error_timestamp_seconds{status!="wr_flush_err"}[1h] offset 5m)

      # The owner label comes with the series, here and for spikes.
      - alert: MlxCqeError
        expr: |
          mlx:cqe_fresh_error:timestamp
          unless on (instance, origin_host, status) mlx:cqe_victim:info
        labels: {severity: warning}
        annotations:
          summary: >-
            RDMA completion error {{ $labels.status }} on {{ or $labels.origin_host $labels.instance }}
          description: >-
            {{ if eq $labels.status "retry_exc_err" -}} The peer never acknowledged, and the adapter gave up
            retrying. {{ else if eq $labels.status "rnr_retry_exc_err" -}} The peer kept answering that it had
            no receive posted. {{ else if eq $labels.status "rem_access_err" -}} The fabric delivered the
            request, and the peer refused its key, range or rights. {{ else if eq $labels.status
            "rem_inv_req_err" -}} The peer received the request and rejected it as invalid. {{ else if eq
            $labels.status "rem_op_err" -}} The request was valid, but the peer could not carry it out. {{
            else if eq $labels.status "loc_prot_err" -}} The adapter could not use a local buffer: a bad key
            or range, or a failed DMA. {{ else if eq $labels.status "loc_len_err" -}} The message did not fit
            its buffer, or was longer than the port allows. {{ else if eq $labels.status "loc_qp_op_err" -}}
            The adapter found the work request malformed, or wrong for its queue pair. {{ else -}} An RDMA
            request failed. {{ end -}} {{ $labels.producer }} logged status {{ $labels.status }} (syndrome {{
            $labels.syndrome }}, vendor syndrome {{ $labels.vendor_syndrome }}, device {{ $labels.device }}).
            Run `mlx-exporter decode` on the log of source {{ $labels.source }} for the cause and what to
            check first.
          runbook: >-
            alerts/runbooks.md#mlxcqeerror
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqeerror
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # A counter that is new, or was reset, counts whole.
      - record: mlx:cqe_errors:increase5m
        expr: |
          (
            mlx_cqe_errors_total
              - last_over_time(mlx_cqe_errors_total{status!="wr_flush_err"}[1h] offset 5m) > 0
            or mlx_cqe_errors_total
          )
          and mlx:cqe_fresh_error:timestamp

      - record: mlx:cqe_spike:errors5m
        expr: |
          sum without (device, producer, source, status, syndrome, vendor_syndrome) (
            mlx:cqe_errors:increase5m unless on (instance, origin_host, status) mlx:cqe_victim:info
          ) >= 10

      - alert: MlxCqeErrorSpike
        expr: |
          mlx:cqe_spike:errors5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Burst of RDMA completion errors on {{ or $labels.origin_host $labels.instance }}
          description: >-
            {{ $value }} requests failed in five minutes, flushes aside. One crashed job can do this. Run
            `mlx-exporter decode` on the job's log.
          runbook: >-
            alerts/runbooks.md#mlxcqeerrorspike
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqeerrorspike
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # One burst is a spike for 5 minutes, so it takes a storm or a third burst.
      - alert: MlxCqeErrorSpikePersistent
        expr: |
          mlx:cqe_spike:errors5m and count_over_time(mlx:cqe_spike:errors5m[1h:1m]) > 12
        labels: {severity: critical}
        annotations:
          summary: >-
            RDMA completion errors keep spiking on {{ or $labels.origin_host $labels.instance }}
          description: >-
            {{ $value }} requests failed in five minutes, and errors have spiked for over 12 minutes of the
            last hour. Run `mlx-exporter decode` on the job's log, then `mlx-exporter doctor --url {{
            $labels.instance }}`.
          runbook: >-
            alerts/runbooks.md#mlxcqeerrorspikepersistent
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end
            }}#mlxcqeerrorspikepersistent
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # A central source's own links say nothing of the hosts whose logs it reads.
      - alert: MlxCqeErrorSpikeOnBadLink
        expr: |
          sum without (device, producer, source, status, syndrome, vendor_syndrome) (
            mlx:cqe_errors:increase5m{owner="fabric", origin_host=""}
            unless on (instance, status) mlx:cqe_dead_peer_victim:info{origin_host=""}
          ) >= 10
          and on (job, instance) mlx:link_trouble:info
          unless on (job, instance) (mlx:link_paged:info or mlx:link_drops:increase5m)
        labels: {severity: critical, owner: fabric}
        annotations:
          summary: >-
            RDMA requests fail on {{ $labels.instance }}, and its link shows faults: {{- range query (printf
            "mlx:device_trouble:info{instance=%q}" $labels.instance) }} {{ . | label "device" }}{{ end }} {{-
            $facts := printf "mlx:device_fact:info{instance=%q} and on (device)
            mlx:device_trouble:info{instance=%q}" $labels.instance $labels.instance }} {{- $device := "" }}{{
            range query $facts | sortByLabel "order" | sortByLabel "device" }} {{- if ne $device
            .Labels.device }}{{ $device = .Labels.device }}; {{ $device }}{{ end -}} , {{ .Labels.fact |
            reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            {{ $value }} requests timed out in five minutes, while a port of this host dropped or counted
            physical errors. Run `mlx-exporter doctor --url {{ $labels.instance }}`.
          runbook: >-
            alerts/runbooks.md#mlxcqeerrorspikeonbadlink
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end
            }}#mlxcqeerrorspikeonbadlink
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # The error counters seem to include flushes. The wait gives a log time to arrive.
      - alert: MlxCqeUnloggedErrors
        expr: |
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
        for: 2m
        labels: {severity: warning, owner: unknown}
        annotations:
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} counted failed completions that no log showed {{-
            range printf "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query
            | sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            The adapter counted errors other than flushes, and no followed log or probe reported one. See
            which kind: `rdma statistic show link {{ $labels.device }}/{{ $labels.port }}`.
          runbook: >-
            alerts/runbooks.md#mlxcqeunloggederrors
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqeunloggederrors
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # A page that is still waiting counts, or the warning would come just before it.
      - record: mlx:link_explains:info
        expr: |
          group by (job, instance) (
            mlx:link_paged:info
            or ALERTS{alertname=~"MlxPortDown|MlxLinkDamaged|MlxPauseStorm|MlxCqePeerFailing"}
            or ALERTS{alertname=~"MlxCqeErrorSpikeOnBadLink|MlxAdapterVanished|MlxAdapterUnresponsive"}
          )

      # One bad link breaks a job's queue pairs on all of its hosts.
      - alert: MlxQueuePairsStuck
        expr: |
          mlx_queue_pairs_in_error > 0
          unless on (job, instance) (mlx:link_explains:info or mlx:cqe_dead_peer_victim:info{origin_host=""})
          unless on (job, hpc_job) (
            mlx:device_job:timestamp{hpc_job!=""} and on (job, instance) mlx:link_explains:info
          )
        for: 2m
        labels: {severity: warning, owner: unknown}
        annotations:
          summary: >-
            Queue pairs {{- if $labels.hpc_job }} of job {{ $labels.hpc_job | reReplaceAll `(\[\d+\])|[\[\]]`
            "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }} {{- else if $labels.pod }} of pod {{ printf "%s/%s"
            $labels.namespace $labels.pod | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w
            .:/\[\]-]|//` "-" }} {{- end }} are stuck on {{ $labels.device }} of {{ $labels.instance }} {{-
            range printf "mlx:device_fact:info{instance=%q,device=%q,order=~'[12].*'}" $labels.instance
            $labels.device | query | sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]`
            "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            {{ $value }} of them stay in the error state, so their program may hang without a word. It can
            cause this itself. See whose they are: `rdma resource show qp link {{ $labels.device }} state
            ERR`.
          runbook: >-
            alerts/runbooks.md#mlxqueuepairsstuck
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxqueuepairsstuck
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}
