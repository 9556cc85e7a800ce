# Gives each fault in a job's output to the host that it names.
#
# Only a job's batch host reads the output. If n1 is that host and a line names n2, then n1 exports
# the fault with origin_host="n2". The rules here turn that into a series with the labels of n2's
# target, as if n2 had counted it. The other rules read those series in place of n1's.
#
# What must always hold:
# - A fault is read once: under the named host if its target is known, and otherwise as it was
#   scraped.
# - A host that does not answer scrapes has no faults, as when it counts its own. So it accuses
#   nobody.
# - The series of an exporter that has a central source are left as they are.
#
# Finds the host that others' errors point to, and tells it from its victims.
#
# A dead host cannot report its own death, but its peers log timeouts that name its address. For
# example, n1 and n3 both log retry_exc_err with the address of n2, which no longer answers scrapes.
# One page says that n2 is down, and the timeouts of n1 and n3 raise nothing.
#
# A host is accused once another blames it, and a suspect once there are enough accusers or its own
# state confirms one. A suspect is then dead, failing, or merely suspected. Its accusers are
# victims.
#
# What must always hold: a log alone never pages for a live host after one crash, and a fault that
# has a page about its link gets no second page from here.
#
# Failed completions that logs show, apart from the timeouts of a suspect's victims.
#
# `make generated` writes this file. Do not edit it.
groups:
  - name: mlx-cqe
    rules:
      # The faults of the last hour that batch hosts have counted for other hosts.
      - record: mlx:batch_fault:timestamp
        expr: |
          (
            mlx_cqe_last_error_timestamp_seconds{origin_host!=""} > time() - 3600
            or
            mlx_cqe_peer_last_error_timestamp_seconds{origin_host!=""} > time() - 3600
            or
            mlx_setup_last_failure_timestamp_seconds{origin_host!=""} > time() - 3600
            or
            mlx_nic_last_event_timestamp_seconds{origin_host!=""} > time() - 3600
          )
          and on (job, instance) mlx_host_name_info{central="false"}

      # Each batch host, with each name that those faults have.
      - record: mlx:batch_origin:info
        expr: |
          group without (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome) (mlx:batch_fault:timestamp)

      # The targets that have had one of those names in the last hour, dead ones included.
      - record: mlx:host_name:info
        expr: |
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

      # The target that each batch host means by a name. Clusters can share names, so the first of these
      # that is one target is taken: those with all the target labels of the batch host, those of its job,
      # and all.
      - record: mlx:origin_target:info
        expr: |
          mlx:batch_origin:info * ignoring (instance, named_job, named_instance) group_left (named_job, named_instance) (
            mlx:host_name:info
            and ignoring (instance, named_job, named_instance) count without (instance, named_job, named_instance) (mlx:host_name:info) == 1
          )
          or on (job, instance, origin_host)
          mlx:batch_origin:info * on (job, origin_host) group_left (named_job, named_instance) (
            group by (job, origin_host, named_job, named_instance) (mlx:host_name:info)
            and on (job, origin_host) count by (job, origin_host) (group by (job, origin_host, named_job, named_instance) (mlx:host_name:info)) == 1
          )
          or on (job, instance, origin_host)
          mlx:batch_origin:info * on (origin_host) group_left (named_job, named_instance) (
            group by (origin_host, named_job, named_instance) (mlx:host_name:info)
            and on (origin_host) count by (origin_host) (group by (origin_host, named_job, named_instance) (mlx:host_name:info)) == 1
          )

      # The names of no target, or of several. Their alerts keep origin_host.
      - record: mlx:origin_unknown:info
        expr: |
          mlx:batch_origin:info unless on (job, instance, origin_host) mlx:origin_target:info

      # The faults under the job and instance that they name, with no other target label.
      - record: mlx:origin_fault:timestamp
        expr: |
          max without (named_job, named_instance) (
            label_replace(
              label_replace(
                max by (named_job, named_instance, device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome) (
                  mlx:batch_fault:timestamp
                  * on (job, instance, origin_host) group_left (named_job, named_instance) mlx:origin_target:info
                ),
                "job", "$1", "named_job", "(.+)"
              ),
              "instance", "$1", "named_instance", "(.+)"
            )
          )

      # The same while the named host answers, whether or not the batch host still does.
      - record: mlx:named_fault:timestamp
        expr: |
          max_over_time(mlx:origin_fault:timestamp[1h]) > time() - 3600
          and on (job, instance) mlx_host_name_info

      # Those of the last five minutes that can raise an alert.
      - record: mlx:named_fresh:info
        expr: |
          group without () (
            mlx:named_fault:timestamp{status!="wr_flush_err", peer=""} > time() - 3600
            unless mlx:named_fault:timestamp
              == last_over_time(mlx:named_fault:timestamp{status!="wr_flush_err", peer=""}[1h] offset 5m)
          )

      # Their hosts, with all target labels.
      - record: mlx:named_host:info
        expr: |
          group without (short_name, central) (mlx_host_name_info and on (job, instance) mlx:named_fresh:info)

      # The fresh faults with all target labels, such as a site's `rack`. A join copies only labels that
      # it lists, and a site's are not known. So the fault's labels are copied to its host, which works
      # for one fault of each host at a time. Those after the first 16 have only job and instance.
      - record: mlx:named_fresh_fault:timestamp
        expr: |
          (
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (1, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (2, mlx:named_fresh:info) unless topk by (job, instance) (1, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (3, mlx:named_fresh:info) unless topk by (job, instance) (2, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (4, mlx:named_fresh:info) unless topk by (job, instance) (3, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (5, mlx:named_fresh:info) unless topk by (job, instance) (4, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (6, mlx:named_fresh:info) unless topk by (job, instance) (5, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (7, mlx:named_fresh:info) unless topk by (job, instance) (6, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (8, mlx:named_fresh:info) unless topk by (job, instance) (7, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (9, mlx:named_fresh:info) unless topk by (job, instance) (8, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (10, mlx:named_fresh:info) unless topk by (job, instance) (9, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (11, mlx:named_fresh:info) unless topk by (job, instance) (10, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (12, mlx:named_fresh:info) unless topk by (job, instance) (11, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (13, mlx:named_fresh:info) unless topk by (job, instance) (12, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (14, mlx:named_fresh:info) unless topk by (job, instance) (13, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (15, mlx:named_fresh:info) unless topk by (job, instance) (14, mlx:named_fresh:info))
            or
            mlx:named_host:info * on (job, instance) group_left (device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
              topk by (job, instance) (1, topk by (job, instance) (16, mlx:named_fresh:info) unless topk by (job, instance) (15, mlx:named_fresh:info))
            or on (job, instance, device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome)
            mlx:named_fresh:info
          )
          * on (job, instance, device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome) group_left () mlx:named_fault:timestamp

      # The addresses that each host has blamed in the last ten minutes.
      - record: mlx:cqe_peer_error:timestamp
        expr: |
          max without (counted) (
            mlx_cqe_peer_last_error_timestamp_seconds > time() - 600
            unless on (job, instance, origin_host) (
              mlx_cqe_peer_last_error_timestamp_seconds{origin_host!=""} and on (job, instance) mlx_host_name_info{central="false"}
              unless on (job, instance, origin_host) mlx:origin_unknown:info
            )
            or label_replace(
              mlx:named_fault:timestamp{peer!=""} > time() - 600,
              "counted", "elsewhere", "", ""
            )
          )

      # Which host has each address that was blamed in the last ten minutes. The rule reads itself,
      # because a dead host no longer says which addresses are its own. An address is:
      # - Known, if its host has claimed it in the last 30 minutes.
      # - Remembered, for as long as it is blamed without a break and its host does not answer.
      # - Forgotten, once nobody blames it.
      - record: mlx:blamed_address:info
        expr: |
          label_replace(
            (
              last_over_time(mlx_host_address_info[30m])
              or (group without (peer) (mlx:blamed_address:info) unless on (job, instance) up == 1)
            )
            and on (address) label_replace(mlx:cqe_peer_error:timestamp, "address", "$1", "peer", "(.+)"),
            "peer", "$1", "address", "(.+)"
          )

      # One series for each host and the instance that it blames, by however many addresses. An address
      # that several instances claim identifies nobody, and no host blames itself.
      - record: mlx:cqe_blame:timestamp
        expr: |
          max without (peer) (
            (mlx:cqe_peer_error:timestamp unless on (instance, origin_host, peer) mlx:blamed_address:info)
            * on (peer) group_left (suspect)
            group by (peer, suspect) (
              label_replace(mlx:blamed_address:info, "suspect", "$1", "instance", "(.+)")
              and on (peer) count by (peer) (group by (peer, instance) (mlx:blamed_address:info)) == 1
            )
          )

      - record: mlx:cqe_blame:info
        expr: |
          group without () (mlx:cqe_blame:timestamp)

      # How many hosts blame each instance. It has the labels of the accused.
      - record: mlx:cqe_accused:hosts
        expr: |
          group without (address, peer) (mlx:blamed_address:info)
          * on (instance) group_left ()
          label_replace(
            count by (suspect) (group by (suspect, instance, origin_host) (
              mlx:cqe_blame:info{origin_host=""}
              or topk by (suspect, origin_host) (1, mlx:cqe_blame:info{origin_host!=""})
              unless on (suspect, origin_host) label_replace(
                mlx:cqe_blame:info{origin_host=""} * on (job, instance) group_left (short_name)
                  topk by (job, instance) (1, mlx_host_name_info),
                "origin_host", "$1", "short_name", "(.+)"
              )
            )),
            "instance", "$1", "suspect", "(.+)"
          )

      # Accused hosts that do not answer scrapes. One that answered for two more minutes after the error
      # was only restarted.
      - record: mlx:cqe_silent_peer:hosts
        expr: |
          mlx:cqe_accused:hosts
          unless on (job, instance) up == 1
          unless on (instance) mlx:exporter_lost:timestamp - 120 > on (instance) group_left ()
            label_replace(max by (suspect) (mlx:cqe_blame:timestamp), "instance", "$1", "suspect", "(.+)")

      # One accuser is enough if the host is silent, or its link has a page.
      - record: mlx:cqe_suspect:hosts
        expr: |
          mlx:cqe_accused:hosts >= 2
          or mlx:cqe_silent_peer:hosts
          or (mlx:cqe_accused:hosts and on (job, instance) mlx:link_paged:info)

      # Suspects that are unreachable. The rule reads itself, because the victims soon go quiet. A host
      # enters and leaves in one of two ways:
      # - It is silent. It stays until it answers a scrape again.
      # - It has lost a port that has no page yet, and has not dropped in the last 90 s, which could be
      #   the start of flapping. It stays until its ports are back, or its link has a page.
      - record: mlx:cqe_dead_peer:hosts
        expr: |
          mlx:cqe_silent_peer:hosts
          or (mlx:cqe_dead_peer:hosts and on (job, instance) up == 0)
          or (
            (
              mlx:cqe_suspect:hosts
                and on (job, instance) (
                  mlx:link_lost:info and on (job, instance, device) mlx_finding_since_timestamp_seconds{needed="true", level="warning"}
                )
                unless on (job, instance) (
                  mlx:link_drops:increase5m
                  unless mlx:link_drops:increase5m <= mlx:link_drops:increase5m offset 90s
                )
              or mlx:cqe_dead_peer:hosts and on (job, instance) mlx:port_dropped:timestamp
            )
            unless on (job, instance) mlx:link_paged:info
          )

      # Hosts that blame a suspect, or whose link is in an outage or in maintenance. With the status as a
      # label, a join holds back only their timeouts, and not their other errors.
      - record: mlx:cqe_victim:info
        expr: |
          mlx:cqe_blame:info
          and on (suspect) label_replace(mlx:cqe_suspect:hosts, "suspect", "$1", "instance", "(.+)")
          or
          group without (device) (
            label_replace(mlx:rail_member:info, "suspect", "rail $1", "device", "(.+)")
          )
          or label_replace(mlx:maintenance:info, "suspect", "maintenance", "", "")
        labels: {"status": "retry_exc_err"}

      # The victims whose suspect already has a page.
      - record: mlx:cqe_dead_peer_victim:info
        expr: |
          mlx:cqe_victim:info
          and on (suspect) label_replace(
            mlx:cqe_dead_peer:hosts or mlx:link_paged:info, "suspect", "$1", "instance", "(.+)"
          )

      # Suspects that no page explains. The victims of a dead host exit, and are then blamed by their own
      # peers, so they are left out.
      - record: mlx:cqe_live_suspect:hosts
        expr: |
          mlx:cqe_suspect:hosts
          unless on (instance) (
            mlx:cqe_dead_peer:hosts or mlx:link_paged:info or mlx:cqe_dead_peer_victim:info{origin_host=""}
          )

      - alert: MlxCqePeerDown
        expr: |
          mlx:cqe_dead_peer:hosts unless on (job, instance) mlx:finding:timestamp{check="maintenance"}
        labels: {severity: critical, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxcqepeerdown
          summary: >-
            {{ $devices := printf "mlx:port_dropped:timestamp{instance=%q}" $labels.instance -}}
            {{ $labels.instance }}
            {{- with query $devices }} has lost{{ range . | sortByLabel "device" }}
            {{ . | label "device" }}{{ end }}
            {{- else }} is down{{ end }}, and its peers' RDMA requests fail
            {{- $facts := printf "mlx:device_fact:info{instance=%q} and on (device) %s" $labels.instance
            $devices }}
            {{- $device := "" }}{{ range query $facts | sortByLabel "order" | sortByLabel "device" }}
            {{- if ne $device .Labels.device }}{{ $device = .Labels.device }}; {{ $device }}{{ end -}} , {{
            .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-"
            }}{{ end }}
          description: >-
            {{ $value }} of its peers got no acknowledgement from it, and it no longer answers scrapes or has
            lost a port. Their own alerts are held back. See if it is alive, then run `mlx-exporter doctor
            --url {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqepeerdown
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxCqePeerSuspect
        expr: |
          mlx:cqe_live_suspect:hosts
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxcqepeersuspect
          summary: >-
            Several hosts blame {{ $labels.instance }} for RDMA timeouts
          description: >-
            {{ $value }} hosts got no acknowledgement from {{ $labels.instance }}, which is up. A process on
            it may have crashed. Their own alerts are held back. Read its job's log, then run `mlx-exporter
            doctor --url {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqepeersuspect
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # Live suspects that deserve a page: their link shows faults, or they were suspects for over 22
      # minutes of the last hour. One crash makes a suspect for 10 minutes, so two do not reach that. The
      # rule reads itself, so that a page does not end when the link drops again. A host is:
      # - Waiting, for five minutes after a drop, in case the link turns out to flap. It also waits for
      #   ten minutes after MlxCqePeerDown, so that a lost port pages once.
      # - Failing, from then on, for as long as the condition holds.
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
          runbook: alerts/runbooks.md#mlxcqepeerfailing
          summary: >-
            {{ $devices := printf "mlx:device_trouble:info{instance=%q}" $labels.instance -}}
            {{ $labels.instance }} keeps failing its peers' RDMA requests
            {{- with query $devices }} on{{ range . | sortByLabel "device" }}
            {{ . | label "device" }}{{ end }}{{ end }}
            {{- $facts := printf "mlx:device_fact:info{instance=%q} and on (device) %s" $labels.instance
            $devices }}
            {{- $device := "" }}{{ range query $facts | sortByLabel "order" | sortByLabel "device" }}
            {{- if ne $device .Labels.device }}{{ $device = .Labels.device }}; {{ $device }}{{ end -}} , {{
            .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-"
            }}{{ end }}
          description: >-
            {{ $value }} hosts got no acknowledgement from {{ $labels.instance }}. This lasts or recurs, or
            its link shows faults. Run `mlx-exporter doctor --url {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqepeerfailing
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # It keeps no label of the accusers, since any could split the count.
      - alert: MlxCqeUnknownPeer
        expr: |
          count by (peer) (
            group by (peer, instance, origin_host) (
              mlx:cqe_peer_error:timestamp{origin_host=""}
              or topk by (peer, origin_host) (1, mlx:cqe_peer_error:timestamp{origin_host!=""})
              unless on (peer, origin_host) label_replace(
                mlx:cqe_peer_error:timestamp{origin_host=""} * on (job, instance) group_left (short_name)
                  topk by (job, instance) (1, mlx_host_name_info),
                "origin_host", "$1", "short_name", "(.+)"
              )
            )
            unless on (peer) mlx:blamed_address:info
            unless on (instance, origin_host) mlx:cqe_victim:info
          ) >= 2
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxcqeunknownpeer
          summary: >-
            Several hosts blame {{ $labels.peer }} for RDMA timeouts
          description: >-
            {{ $value }} hosts got no acknowledgement from {{ $labels.peer }}, an address that no exporter has
            claimed in the last 30 minutes. Find its host: `getent hosts`, or `ibnetdiscover` for a LID.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqeunknownpeer
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-cqe

      # The errors of the last five minutes, without flushes, as they were scraped.
      - record: mlx:cqe_scraped_error:timestamp
        expr: |
          mlx_cqe_last_error_timestamp_seconds{status!="wr_flush_err", owner!="none"} > time() - 3600
          unless mlx_cqe_last_error_timestamp_seconds
            == last_over_time(mlx_cqe_last_error_timestamp_seconds{status!="wr_flush_err", owner!="none"}[1h] offset 5m)

      # The same, each under its own host.
      - record: mlx:cqe_fresh_error:timestamp
        expr: |
          mlx:cqe_scraped_error:timestamp
          unless on (job, instance, origin_host) (
            mlx_cqe_last_error_timestamp_seconds{origin_host!=""} and on (job, instance) mlx_host_name_info{central="false"}
            unless on (job, instance, origin_host) mlx:origin_unknown:info
          )
          or mlx:named_fresh_fault:timestamp{status!="", status!="wr_flush_err", owner!="none"}

      - record: mlx:cqe_deviceless_error:timestamp
        expr: |
          min by (job, instance, status) (mlx:cqe_fresh_error:timestamp{device="unknown", origin_host=""})

      # The adapters that have counted such an error since just before it was logged.
      - record: mlx:cqe_counting_device:timestamp
        expr: |
          max by (job, instance, status, device) (last_over_time(mlx_port_failed_completion_timestamp_seconds[15m]))
          >= on (job, instance, status) group_left () (mlx:cqe_deviceless_error:timestamp - 30)

      # The only one, if it did so within two minutes of the error, and no other can have had it unseen.
      # The exporter cannot decide this, since a batch host may have the error.
      - record: mlx:cqe_probable_device:info
        expr: |
          group without () (
            mlx:cqe_counting_device:timestamp
              < on (job, instance, status) group_left () (mlx:cqe_deviceless_error:timestamp + 120)
            and on (job, instance, status) count by (job, instance, status) (mlx:cqe_counting_device:timestamp) == 1
            unless on (job, instance) (
              last_over_time(mlx_port_failed_completion_timestamp_seconds{status="unknown"}[5m])
              or mlx:finding:timestamp{check=~"adapter_vanished|unresponsive_device"}
            )
          )

      # The owner label comes with the series, here and for spikes.
      - alert: MlxCqeError
        expr: |
          mlx:cqe_fresh_error:timestamp
          unless on (instance, origin_host, status) mlx:cqe_victim:info
        labels: {severity: warning}
        annotations:
          runbook: alerts/runbooks.md#mlxcqeerror
          summary: >-
            RDMA completion error {{ $labels.status }} on {{ or $labels.origin_host $labels.instance }}
          description: >-
            {{ if eq $labels.status "retry_exc_err" }}The peer never acknowledged, and the adapter gave up
            retrying.{{ else if eq $labels.status "rnr_retry_exc_err" }}The peer kept answering that it had no
            receive posted.{{ else if eq $labels.status "rem_access_err" }}The fabric delivered the request,
            and the peer refused its key, range or rights.{{ else if eq $labels.status "rem_inv_req_err" }}The
            peer received the request and rejected it as
            invalid.{{ else if eq $labels.status "rem_op_err" }}The request was valid, but the peer could not
            carry it out.{{ else if eq $labels.status "loc_prot_err" }}The adapter could not use a local
            buffer: a bad key or range, or a failed DMA.{{ else if eq $labels.status "loc_len_err" }}The
            message did not fit its buffer, or was longer than the port
            allows.{{ else if eq $labels.status "loc_qp_op_err" }}The request could not be sent: it was
            malformed, or wrong for its queue pair or port.{{ else }}An RDMA request failed.{{ end }}
            {{ $labels.producer }} logged status {{ $labels.status }} (syndrome {{ $labels.syndrome }}, vendor
            syndrome {{ $labels.vendor_syndrome }}, device {{ $labels.device }}
            {{- if and (eq $labels.device "unknown") (not $labels.origin_host) }}
            {{- range printf "mlx:cqe_probable_device:info{instance=%q,status=%q}" $labels.instance
            $labels.status | query }}, probably {{ .Labels.device }}{{ end }}{{ end }}). Run `mlx-exporter
            decode` on the log of source {{ $labels.source }} for the cause and what to check first.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqeerror
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # A counter that is new, or was reset, counts whole. But it counts from its first sample if that had
      # only old errors, or came with its target's first counts in an hour. Such a count can be a month's,
      # so of the errors in it only the last is known to be recent.
      - record: mlx:cqe_scraped_errors:increase5m
        expr: |
          (
            mlx_cqe_errors_total - last_over_time(mlx_cqe_errors_total{status!="wr_flush_err"}[1h] offset 5m) > 0
            or clamp_min(mlx_cqe_errors_total - min_over_time(mlx_cqe_errors_total{status!="wr_flush_err"}[5m]), 1) and (
              min_over_time(mlx_cqe_last_error_timestamp_seconds{status!="wr_flush_err"}[5m]) < time() - 3600
                and changes(mlx_cqe_errors_total{status!="wr_flush_err"}[5m]) > 0
              or count_over_time(mlx_cqe_errors_total{status!="wr_flush_err"}[5m]) >= ignoring (device, origin_host, owner, producer, source, status, syndrome, vendor_syndrome) group_left ()
                count_over_time(mlx_cqe_errors_by_status_total{status="retry_exc_err"}[65m])
            ) and resets(mlx_cqe_errors_total{status!="wr_flush_err"}[5m]) == 0
            or mlx_cqe_errors_total
          )
          and mlx:cqe_scraped_error:timestamp

      # The same, each under its own host.
      - record: mlx:cqe_errors:increase5m
        expr: |
          sum without (counted) (
            mlx:cqe_scraped_errors:increase5m
            unless on (job, instance, origin_host) (
              mlx_cqe_last_error_timestamp_seconds{origin_host!=""} and on (job, instance) mlx_host_name_info{central="false"}
              unless on (job, instance, origin_host) mlx:origin_unknown:info
            )
            or label_replace(
              mlx:named_fresh_fault:timestamp * 0 + on (job, instance, device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome) group_left ()
              sum without (named_job, named_instance) (
                label_replace(
                  label_replace(
                    sum by (named_job, named_instance, device, errno, event, failure, owner, peer, producer, source, status, syndrome, vendor_syndrome) (
                      mlx:cqe_scraped_errors:increase5m
                      * on (job, instance, origin_host) group_left (named_job, named_instance) mlx:origin_target:info
                    ),
                    "job", "$1", "named_job", "(.+)"
                  ),
                  "instance", "$1", "named_instance", "(.+)"
                )
              ),
              "counted", "elsewhere", "", ""
            )
          )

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
          runbook: alerts/runbooks.md#mlxcqeerrorspike
          summary: >-
            Burst of RDMA completion errors on {{ or $labels.origin_host $labels.instance }}
          description: >-
            {{ $value }} requests failed in five minutes, flushes aside. One crashed job can do this. Run
            `mlx-exporter decode` on the job's log.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqeerrorspike
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # One burst is a spike for 5 minutes, so it takes a storm or a third burst.
      - alert: MlxCqeErrorSpikePersistent
        expr: |
          mlx:cqe_spike:errors5m and count_over_time(mlx:cqe_spike:errors5m[1h:1m]) > 12
          unless on (job, instance, origin_host) mlx:finding:timestamp{check="maintenance"}
        labels: {severity: critical}
        annotations:
          runbook: alerts/runbooks.md#mlxcqeerrorspikepersistent
          summary: >-
            RDMA completion errors keep spiking on {{ or $labels.origin_host $labels.instance }}
          description: >-
            {{ $value }} requests failed in five minutes, and errors have spiked for over 12 minutes of the
            last hour. Run `mlx-exporter decode` on the job's log, then `mlx-exporter doctor --url
            {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqeerrorspikepersistent
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # A central source's own links say nothing of the hosts whose logs it reads.
      - record: mlx:cqe_spike_on_bad_link:errors5m
        expr: |
          sum without (device, producer, source, status, syndrome, vendor_syndrome) (
            mlx:cqe_errors:increase5m{owner="fabric", origin_host=""}
            unless on (instance, status) mlx:cqe_dead_peer_victim:info{origin_host=""}
          ) >= 10
          and on (job, instance) mlx:link_trouble:info
          unless on (job, instance) (mlx:link_paged:info or mlx:link_drops:increase5m)

      - alert: MlxCqeErrorSpikeOnBadLink
        expr: |
          mlx:cqe_spike_on_bad_link:errors5m
        labels: {severity: critical, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxcqeerrorspikeonbadlink
          summary: >-
            {{ $devices := printf "mlx:device_trouble:info{instance=%q}" $labels.instance -}} RDMA requests
            fail on {{ $labels.instance }}, and its link shows faults:
            {{- range query $devices }} {{ . | label "device" }}{{ end }}
            {{- $facts := printf "mlx:device_fact:info{instance=%q} and on (device) %s" $labels.instance
            $devices }}
            {{- $device := "" }}{{ range query $facts | sortByLabel "order" | sortByLabel "device" }}
            {{- if ne $device .Labels.device }}{{ $device = .Labels.device }}; {{ $device }}{{ end -}} , {{
            .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-"
            }}{{ end }}
          description: >-
            {{ $value }} requests timed out in five minutes, while a port of this host dropped or counted
            physical errors. Run `mlx-exporter doctor --url {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcqeerrorspikeonbadlink
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # Hosts with a page that explains stuck queue pairs. A fault that is not critical yet counts too, or
      # the warning would come just before its page.
      - record: mlx:link_explains:info
        expr: |
          group by (job, instance) (
            mlx:link_paged:info
            or mlx:link_lost:info and on (job, instance, device) mlx:port_dropped:timestamp
            or mlx:finding:timestamp{check=~"pause_storm|adapter_vanished|unresponsive_device"}
            or mlx:cqe_failing_peer:hosts
            or mlx:cqe_spike_on_bad_link:errors5m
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
          runbook: alerts/runbooks.md#mlxqueuepairsstuck
          summary: >-
            Queue pairs
            {{- if $labels.hpc_job }} of job {{ $labels.hpc_job | reReplaceAll `(\[\d+\])|[\[\]]` "$1" |
            reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- else if $labels.pod }} of pod {{ printf "%s/%s" $labels.namespace $labels.pod | reReplaceAll
            `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- end }} are stuck on {{ $labels.device }} of {{ $labels.instance }}
            {{- range printf "mlx:device_fact:info{instance=%q,device=%q,order=~'[12].*'}" $labels.instance
            $labels.device | query | sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]`
            "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            {{ $value }} of them stay in the error state, so their program may hang without a word. It can
            cause this itself. See whose they are: `rdma resource show qp link {{ $labels.device }} state
            ERR`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxqueuepairsstuck
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}
