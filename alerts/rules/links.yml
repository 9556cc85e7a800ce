# Links that drop or corrupt data, alone or together. One group, as its rules run in order.
#
# `make generated` writes this file. Do not edit it.
groups:
  - name: mlx-links
    rules:
      # Exists only after a drop, so that a long range over it is cheap. A new target has no value from
      # five minutes ago.
      - record: mlx:cable_drops:increase5m
        expr: |
          (mlx_port_link_downed_total > 0)
            - (mlx_port_link_downed_total offset 5m or min_over_time(mlx_port_link_downed_total[5m])) > 0
          or
          (mlx_eth_link_down_events_phy_total > 0) - mlx_eth_link_down_events_phy_total offset 5m > 0

      - record: mlx:link_drops:increase5m
        expr: |
          max without (port, netdev) (mlx:cable_drops:increase5m)
          unless on (job, instance) mlx:exporter_unsettled:info

      - record: mlx:port_inactive:info
        expr: |
          mlx_port_state_id < 4

      # What a host had when it went away, however long it stays away.
      - record: mlx:port_awaited:info
        expr: |
          (mlx_port_state_id offset 3m >= 4 and on (job, instance) mlx:exporter_lost:timestamp)
          or (mlx:port_awaited:info and on (job, instance) mlx:exporter_unsettled:info)

      # Ports that were active and are not; an uncabled one never was. The value follows the clock for 30
      # minutes. After that the rule remembers itself for a day, which costs far less than a day's range
      # over every port.
      - record: mlx:port_dropped:timestamp
        expr: |
          (
            mlx:port_inactive:info and max_over_time(mlx_port_state_id[30m]) >= 4
            or mlx:port_inactive:info and mlx:port_awaited:info
          ) * 0 + time()
          or last_over_time(mlx:port_dropped:timestamp[1h]) > time() - 86400 and mlx:port_inactive:info

      - record: mlx:link_lost:info
        expr: |
          group without (port) (mlx:port_dropped:timestamp or mlx:link_drops:increase5m)
          unless on (job, instance) mlx:exporter_unsettled:info

      - record: mlx:device_symptom:info
        expr: |
          group by (job, instance, device, check, event) (
            mlx:link_lost:info
            or mlx:port_dropped:timestamp
            or mlx:device_trouble:info
            or mlx:rail_member:info
            or mlx_link_over_threshold
            or mlx_nic_last_event_timestamp_seconds > time() - 300
          )

      # Devices whose facts an alert may need. ALERTS serves the alerts that wait. The others need their
      # facts in the round in which they fire, since that text is the one delivered.
      - record: mlx:device_watched:info
        expr: |
          group by (job, instance, device) (ALERTS{device!="", severity!="info"} or mlx:device_symptom:info)

      # A symptom dates from the scrape that showed it, which can be a minute before this round.
      - record: mlx:symptom_began:timestamp
        expr: |
          last_over_time(mlx:symptom_began:timestamp[3m]) and mlx:device_symptom:info
          or mlx:device_symptom:info * on (job, instance) group_left () max by (job, instance) (timestamp(up))
          or mlx:device_symptom:info * time()
          or min by (job, instance, device, alertname) (ALERTS_FOR_STATE{device!="", severity!="info"})

      # The first symptom of the last ten minutes, so that a standing warning dates no new fault.
      - record: mlx:trouble_began:timestamp
        expr: |
          min by (job, instance, device) (last_over_time(mlx:symptom_began:timestamp[10m]) > time() - 600)
          or max by (job, instance, device) (mlx:symptom_began:timestamp)

      # Unmanaged switches all have one description. The range, here and below, outlasts a restart of the
      # exporter, and still sees a device that has just vanished.
      - record: mlx:device_neighbor:info
        expr: |
          group by (job, instance, device, port, netdev, switch_id, switch_name, switch_port) (
            label_replace(
              last_over_time(mlx_port_neighbor_info{switch=~"|.*Mellanox Technologies.*"}[3m])
                and on (job, instance, device) mlx:device_watched:info,
              "switch_name", "$1", "switch_id", "(.+)"
            )
            or
            label_replace(
              last_over_time(mlx_port_neighbor_info{switch!~"|.*Mellanox Technologies.*"}[3m])
                and on (job, instance, device) mlx:device_watched:info,
              "switch_name", "$1$2$3", "switch", "MF0;([^:]+):[^/]+(/[^/]+)?/U1|(.+)"
            )
          )

      - record: mlx:link_fact:info
        expr: |
          group by (job, instance, device, port, netdev, fact, order) (
            label_replace(
              label_join(mlx:device_neighbor:info, "fact", " port ", "switch_name", "switch_port"),
              "order", "1", "", ""
            )
            or
            label_replace(
              label_replace(
                last_over_time(mlx_cable_info{serial_number!=""}[3m])
                  and on (job, instance, device) mlx:device_watched:info,
                "fact", "cable $1", "serial_number", "(.+)"
              ),
              "order", "2", "", ""
            )
          )

      # When each job last held the device, which is now for one that runs.
      - record: mlx:job_held:timestamp
        expr: |
          mlx_job_end_timestamp_seconds and on (job, instance, device) mlx:device_watched:info
          or (mlx_job_info and on (job, instance, device) mlx:device_watched:info) * time()

      # The same, without the jobs that let go before the trouble. The 90 s are for polls and scrapes.
      # Slurm inside a pod goes by its job. A namespace without a pod is the scrape target's own.
      - record: mlx:device_job:timestamp
        expr: |
          max by (job, instance, device, hpc_job, fact) (
            label_replace(
              last_over_time(mlx:job_held:timestamp{hpc_job!=""}[3m]), "fact", "job $1", "hpc_job", "(.+)"
            )
            or
            label_replace(
              label_join(
                last_over_time(mlx:job_held:timestamp{hpc_job="", pod!=""}[3m]), "fact", "/", "namespace", "pod"
              ),
              "fact", "pod $1", "fact", "/?(.+)"
            )
          )
          >= on (job, instance, device) group_left () (mlx:trouble_began:timestamp - 90)
          and on (job, instance, device) mlx:device_watched:info
        labels: {"order": "3"}

      # The phrases that end a summary. They hold untrusted text, which each template must filter. A
      # device with several links says which one is meant, and one that is gone keeps what it had.
      - record: mlx:device_fact:info
        expr: |
          group by (job, instance, device, fact, order) (
            label_join(
              label_join(mlx:link_fact:info{netdev!=""}, "fact", " via ", "fact", "netdev")
              or ignoring (fact) label_join(
                mlx:link_fact:info and on (job, instance, device) mlx_port_state_id{port="2"},
                "fact", " via port ", "fact", "port"
              )
              or ignoring (fact) mlx:link_fact:info
              or mlx:device_job:timestamp and on (job, instance, device)
                count by (job, instance, device) (mlx:device_job:timestamp) == 1
              or on (job, instance, device, order) label_replace(
                topk by (job, instance, device) (3, mlx:device_job:timestamp), "fact", "$1 exposed", "fact", "(.+)"
              )
              or label_replace(
                label_replace(
                  count by (job, instance, device) (mlx:device_job:timestamp) > 3, "fact", "and more", "", ""
                ),
                "order", "4", "", ""
              ),
              "order", " ", "order", "fact"
            )
          )
          or on (job, instance, device) (
            mlx:device_fact:info
            and on (job, instance, device) ALERTS{alertname=~"MlxAdapterVanished|MlxAdapterUnresponsive"}
          )

      # The switches of the very links that fell: a bond's member, or a device's port, can fall alone.
      - record: mlx:lost_neighbor:info
        expr: |
          group by (job, instance, device, switch_id) (
            mlx:device_neighbor:info{netdev=""} and on (job, instance, device, port) (
              mlx:port_dropped:timestamp or mlx:cable_drops:increase5m
            )
            or mlx:device_neighbor:info{netdev=""}
              and on (job, instance, device) mlx:cable_drops:increase5m{port=""}
            or mlx:device_neighbor:info{netdev!=""} and on (job, instance, device, netdev) (
              mlx:cable_drops:increase5m or mlx_netdev_up == 0
            )
          )

      # Links that fell in the last two minutes, and those that fell with others before. After 90 s these
      # stay through reboots, and for as long as their peers' errors last, so that nothing pages once the
      # switch is back.
      - record: mlx:rail_candidate:info
        expr: |
          label_replace(
            mlx:link_lost:info unless last_over_time(mlx:link_lost:info[3m] offset 2m),
            "as", "new", "", ""
          )
          or
          label_replace(
            mlx:rail_member:info and (
              mlx:link_lost:info
              or mlx:rail_member:info offset 90s and (
                last_over_time(mlx:link_lost:info[10m])
                or last_over_time(mlx:link_lost:info[1h])
                  and on (job, instance) mlx:exporter_unsettled:info
              )
            ),
            "as", "old", "", ""
          )

      # Links that fall just after their rail has paged join that page.
      - record: mlx:switch_candidate:info
        expr: |
          label_replace(
            mlx:lost_neighbor:info and on (job, instance, device) mlx:rail_candidate:info{as="new"}
            unless on (job, device) (
              mlx:rail_link:info
              and on (job, instance, device) mlx:rail_candidate:info{as="new"}
              and on (job, device) ALERTS{alertname="MlxRailDown", alertstate="firing"}
            ),
            "as", "new", "", ""
          )
          or
          label_replace(
            mlx:switch_link:info and on (job, instance, device) mlx:rail_candidate:info{as="old"},
            "as", "old", "", ""
          )

      # It takes three hosts, or two that each lost several links. One host's links are its own problem,
      # even if a stranger's falls at the same time.
      - record: mlx:switch_fallen:info
        expr: |
          mlx:switch_candidate:info and on (job, switch_id, as) (
            count by (job, switch_id, as) (
              count by (job, switch_id, as, instance) (mlx:switch_candidate:info)
            ) >= 3
            or
            count by (job, switch_id, as) (
              count by (job, switch_id, as, instance) (mlx:switch_candidate:info) >= 2
            ) >= 2
          )

      # A link whose switch is not known goes with those of its device name that fell at that time.
      - record: mlx:switch_link:info
        expr: |
          group by (job, instance, device, switch_id) (
            mlx:switch_fallen:info
            or
            (mlx:rail_candidate:info{as="new"} unless on (job, instance, device) mlx:lost_neighbor:info)
            * on (job, device) group_left (switch_id) topk by (job, device) (
              1, count by (job, device, switch_id) (mlx:switch_fallen:info{as="new"})
            )
          )

      - record: mlx:switchless_candidate:info
        expr: |
          (
            mlx:rail_candidate:info{as="new"}
            or mlx:rail_candidate:info{as="old"} and ignoring (as) mlx:rail_link:info
          )
          unless on (job, instance, device) mlx:switch_link:info

      # Links of one device name on three hosts. The last term is how many of them could share a switch:
      # all, less those known to be on another. Six are no coincidence wherever they are.
      - record: mlx:rail_link:info
        expr: |
          group without (as) (
            mlx:switchless_candidate:info
            and on (job, device, as) count by (job, device, as) (mlx:switchless_candidate:info) >= 3
            unless on (job, device, as) (
              (count by (job, device, as) (mlx:switchless_candidate:info{as="new"}) < 6)
              - count by (job, device, as) (
                mlx:switchless_candidate:info and on (job, instance, device) mlx:lost_neighbor:info
              )
              + on (job, device) group_left () max by (job, device) (
                count by (job, device, switch_id) (
                  mlx:lost_neighbor:info and on (job, instance, device) mlx:switchless_candidate:info{as="new"}
                )
              )
              < 3
            )
          )

      # Links that fell with others. Their own alerts are held back.
      - record: mlx:rail_member:info
        expr: |
          mlx:rail_link:info
          or group without (as) (mlx:rail_candidate:info and on (job, instance, device) mlx:switch_link:info)

      # It outlasts a restart of the exporter, which would otherwise page a second time.
      - record: mlx:link_over_threshold:increase
        expr: |
          mlx_link_over_threshold
          or (
            mlx:link_over_threshold:increase
            and on (job, instance) up == 0
            unless on (job, instance) mlx:exporter_lost:timestamp < time() - 1800
          )

      # Steps of 5 minutes count each drop once, whatever the evaluation interval.
      - record: mlx:link_flaps:increase12h
        expr: |
          max without (check, counter, port, netdev) (
            mlx:link_over_threshold:increase{check="link_flapping"}
          )
          or (
            (
              sum_over_time(mlx:link_drops:increase5m[12h:5m]) > 2
              or max_over_time(mlx:link_drops:increase5m[5m]) > 2
            )
            unless on (job, instance) mlx:exporter_judges:info
          )

      # A rail's drops are not held against a link until it drops by itself, or more often than the rail's
      # others. One that already flapped goes on doing so.
      - record: mlx:link_flapping:increase12h
        expr: |
          mlx:link_flaps:increase12h
          unless (
            (
              mlx:rail_member:info
              or (last_over_time(mlx:rail_member:info[12h]) unless mlx:link_drops:increase5m)
            )
            unless (mlx:link_flapping:increase12h and mlx:link_flapping:increase12h offset 1m)
            unless mlx:link_drops:increase5m > on (job, device) group_left ()
              1 + quantile by (job, device) (0.5, mlx:link_drops:increase5m and mlx:rail_member:info)
          )

      # Only the counters that hold an alert at their ceiling. All 13 would be the slowest rule by far.
      - record: mlx:counter_saturated:info
        expr: |
          mlx_port_saturated{counter=~"symbol_error|local_link_integrity_errors|excessive_buffer_overrun_errors|port_xmit_discards"}
          == 1

      # A counter that ran into its ceiling shows no more growth, so the rule remembers itself.
      - record: mlx:link_damage:increase
        expr: |
          max without (check) (mlx:link_over_threshold:increase{check="link_damaged"})
          or (
            (
              label_replace(increase(mlx_port_symbol_error_total[1h]) > 120,
                "counter", "symbol_error", "", "")
              or
              label_replace(increase(mlx_port_local_link_integrity_errors_total[10m]) > 0,
                "counter", "local_link_integrity_errors", "", "")
              or
              label_replace(increase(mlx_port_excessive_buffer_overrun_errors_total[10m]) > 0,
                "counter", "excessive_buffer_overrun_errors", "", "")
              or
              last_over_time(mlx:link_damage:increase[1h]) and mlx:counter_saturated:info
            )
            unless on (job, instance) (
              mlx:exporter_judges:info
              or mlx:exporter_unsettled:info unless on (job, instance) mlx:link_damage:increase
            )
          )

      # The last limit is one error in 1e12 bits at the link's rate.
      - record: mlx:link_errors:increase5m
        expr: |
          max without (check) (mlx:link_over_threshold:increase{check="link_errors"})
          or (
            (
              label_replace(increase(mlx_port_link_error_recovery_total[5m]) > 25,
                "counter", "link_error_recovery", "", "")
              or
              label_replace(increase(mlx_port_rcv_errors_total[5m]) > 3000,
                "counter", "port_rcv_errors", "", "")
              or
              label_replace(increase(mlx_hw_rx_icrc_encapsulated_total[5m]) > 0,
                "counter", "hw_rx_icrc_encapsulated", "", "")
              or
              label_replace(increase(mlx_eth_rx_crc_errors_phy_total[5m]) > 3000,
                "counter", "eth_rx_crc_errors_phy", "", "")
            )
            unless on (job, instance) mlx:exporter_judges:info
          )
          or
          label_replace(increase(mlx_eth_rx_pcs_symbol_err_phy_total[5m])
            > on (job, instance, device) group_left ()
            max by (job, instance, device) (mlx_port_rate_bytes_per_second) * 8 * 300 * 1e-12,
            "counter", "eth_rx_pcs_symbol_err_phy", "", "")

      # Hosts that a page about their link speaks for. It holds back the pages that rest on logs.
      - record: mlx:link_paged:info
        expr: |
          group without (device, port, check, counter) (
            mlx:rail_member:info
            or mlx:link_flapping:increase12h
            or mlx:link_over_threshold:increase{check="link_damaged"}
          )

      # Devices whose hardware bears out what a log says.
      - record: mlx:device_trouble:info
        expr: |
          group without (port, netdev, counter) (
            mlx:port_dropped:timestamp > time() - 600
            or last_over_time(mlx:link_drops:increase5m[5m])
            or mlx:link_damage:increase
            or mlx:link_errors:increase5m
          )
          unless on (job, instance) mlx:exporter_unsettled:info

      - record: mlx:link_trouble:info
        expr: |
          group without (device) (mlx:device_trouble:info)

      # The wait, here and for a rail, lets hosts that are shutting down together go. Both list the latest
      # jobs first: templates sort only by labels, so a job's time becomes one.
      - alert: MlxSwitchDown
        expr: |
          count by (job, switch_id) (mlx:switch_link:info)
        for: 1m
        labels: {severity: critical, owner: fabric}
        annotations:
          summary: >-
            {{ $name := $labels.switch_id }} {{- with printf "mlx:device_neighbor:info{job=%q,switch_id=%q}"
            $labels.job $name | query }} {{- $name = . | sortByLabel "switch_name" | first | label
            "switch_name" }}{{ end -}} Switch {{ $name | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }} lost {{ $value }} links together {{- $links := printf
            "mlx:switch_link:info{job=%q,switch_id=%q}" $labels.job $labels.switch_id }} {{- $held := printf
            "max by (fact) (mlx:device_job:timestamp and on (instance, device) %s)" $links }} {{- $jobs :=
            printf "count_values by (fact) ('order', 1e10 - %s)" $held | query }} {{- range $n, $job := $jobs
            | sortByLabel "fact" | sortByLabel "order" }} {{- if lt $n 3 }}, {{ $job.Labels.fact |
            reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }} {{- if gt (len
            $jobs) 1 }} exposed{{ end }}{{ else if eq $n 3 }}, and more{{ end }}{{ end }}
          description: >-
            Its id is {{ $labels.switch_id | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w
            .:/\[\]-]|//` "-" }}. Drain none of the hosts. Their own alerts are held back. They are {{- $hosts
            := printf "group by (instance) (mlx:switch_link:info{job=%q,switch_id=%q})" $labels.job
            $labels.switch_id }} {{- range $n, $host := query $hosts | sortByLabel "instance" }} {{- if lt $n
            10 }} {{ $host | label "instance" }}{{ else if eq $n 10 }} and more{{ end }} {{- end }}. Check the
            switch's power and log. On InfiniBand, see if it answers: `sudo ibswitches`.
          runbook: >-
            alerts/runbooks.md#mlxswitchdown
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxswitchdown
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-fleet

      - alert: MlxRailDown
        expr: |
          count by (job, device) (mlx:rail_link:info)
        for: 1m
        labels: {severity: critical, owner: fabric}
        annotations:
          summary: >-
            Rail {{ $labels.device }} dropped on {{ $value }} hosts together {{- $links := printf
            "mlx:rail_link:info{job=%q,device=%q}" $labels.job $labels.device }} {{- $lost := printf
            "mlx:lost_neighbor:info and on (instance, device) %s" $links }} {{- $switches := printf "group by
            (switch_name) (mlx:device_neighbor:info and on (instance, device, switch_id) (%s))" $lost }} {{-
            range $n, $switch := query $switches | sortByLabel "switch_name" }} {{- if lt $n 3 }}, some on {{
            $switch.Labels.switch_name | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w
            .:/\[\]-]|//` "-" }} {{- else if eq $n 3 }}, and more{{ end }}{{ end }} {{- $held := printf "max
            by (fact) (mlx:device_job:timestamp and on (instance, device) %s)" $links }} {{- $jobs := printf
            "count_values by (fact) ('order', 1e10 - %s)" $held | query }} {{- range $n, $job := $jobs |
            sortByLabel "fact" | sortByLabel "order" }} {{- if lt $n 3 }}, {{ $job.Labels.fact | reReplaceAll
            `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }} {{- if gt (len $jobs) 1 }}
            exposed{{ end }}{{ else if eq $n 3 }}, and more{{ end }}{{ end }}
          description: >-
            They probably share a switch, so drain none of them. Their own alerts are held back. They are {{-
            $hosts := printf "mlx:rail_link:info{job=%q,device=%q}" $labels.job $labels.device }} {{- range
            $n, $host := query $hosts | sortByLabel "instance" }} {{- if lt $n 10 }} {{ $host | label
            "instance" }}{{ else if eq $n 10 }} and more{{ end }} {{- end }}. Find the switch, and read its
            log: `sudo iblinkinfo`, or `lldpctl` for RoCE.
          runbook: >-
            alerts/runbooks.md#mlxraildown
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxraildown
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-fleet

      # The second term carries a page through a restart of the exporter, here and below.
      - alert: MlxPortDown
        expr: |
          (
            mlx:port_dropped:timestamp
            or group without (alertname, alertstate, severity, owner) (ALERTS{alertname="MlxPortDown"})
              and on (job, instance) up == 0
          )
          unless on (job, instance) mlx:exporter_unsettled:info
          unless on (job, instance, device) mlx:rail_member:info
        for: 4m
        labels: {severity: critical, owner: fabric}
        annotations:
          summary: >-
            Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} is down {{- $old :=
            printf "time() - mlx_port_neighbor_timestamp_seconds{instance=%q,device=%q} > 86400"
            $labels.instance $labels.device | query }} {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }} {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{
            end }}
          description: >-
            The port was active and no longer is, so jobs that use it fail. Drain the host, and run
            `mlx-exporter doctor --url {{ $labels.instance }}`.
          runbook: >-
            alerts/runbooks.md#mlxportdown
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxportdown
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxPortsMissing
        expr: |
          (
            mlx_found_active_ports < mlx_expected_active_ports
            or group without (alertname, alertstate, severity, owner) (ALERTS{alertname="MlxPortsMissing"})
              and on (job, instance) up == 0
          )
          unless on (job, instance) (mlx:exporter_unsettled:info or mlx:rail_member:info)
        for: 5m
        labels: {severity: critical, owner: fabric}
        annotations:
          summary: >-
            {{ $labels.instance }} has fewer active ports than expected
          description: >-
            Fewer ports of {{ $labels.devices }} are active than `expect` asks for. See which is missing:
            `rdma link`.
          runbook: >-
            alerts/runbooks.md#mlxportsmissing
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxportsmissing
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLinkDropped
        expr: |
          mlx:link_drops:increase5m unless mlx:rail_member:info
        labels: {severity: warning, owner: fabric}
        annotations:
          summary: >-
            The link of {{ $labels.device }} on {{ $labels.instance }} went down {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            The link dropped in the last five minutes, and may be back. See why: `sudo dmesg -T | grep -E
            'mlx[45]'`.
          runbook: >-
            alerts/runbooks.md#mlxlinkdropped
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkdropped
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLinkFlapping
        expr: |
          mlx:link_flapping:increase12h
        labels: {severity: critical, owner: fabric}
        annotations:
          summary: >-
            The link of {{ $labels.device }} on {{ $labels.instance }} is flapping {{- $old := printf "time()
            - mlx_port_neighbor_timestamp_seconds{instance=%q,device=%q} > 86400" $labels.instance
            $labels.device | query }} {{- range printf "mlx:device_fact:info{instance=%q,device=%q}"
            $labels.instance $labels.device | query | sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll
            `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }} {{- if and $old (match "^1"
            .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            The link dropped {{ $value }} times lately. Drain the host, and check its cable and transceivers:
            `sudo mlxlink -d {{ $labels.device }} -m -c`.
          runbook: >-
            alerts/runbooks.md#mlxlinkflapping
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkflapping
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # Links count errors as their switch falls.
      - alert: MlxLinkDamaged
        expr: |
          mlx:link_damage:increase
          unless on (job, instance, device) last_over_time(mlx:rail_member:info[1h])
        for: 2m
        labels: {severity: critical, owner: fabric}
        annotations:
          summary: >-
            The link of {{ $labels.device }} on {{ $labels.instance }} corrupts or overruns {{- $old := printf
            "time() - mlx_port_neighbor_timestamp_seconds{instance=%q,device=%q} > 86400" $labels.instance
            $labels.device | query }} {{- range printf "mlx:device_fact:info{instance=%q,device=%q}"
            $labels.instance $labels.device | query | sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll
            `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }} {{- if and $old (match "^1"
            .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            {{ $labels.counter }} grew by more than a sound link allows. Check the cable and transceivers:
            `sudo mlxlink -d {{ $labels.device }} -m -c`.
          runbook: >-
            alerts/runbooks.md#mlxlinkdamaged
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkdamaged
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLinkErrors
        expr: |
          mlx:link_errors:increase5m
        for: 2m
        labels: {severity: warning, owner: fabric}
        annotations:
          summary: >-
            Physical errors on {{ $labels.device }} of {{ $labels.instance }} {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            {{ $labels.counter }} shows that the link retrains or receives damaged data. Check the cable and
            transceivers: `sudo mlxlink -d {{ $labels.device }} -m -c`.
          runbook: >-
            alerts/runbooks.md#mlxlinkerrors
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkerrors
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxCounterSaturated
        expr: |
          mlx:counter_saturated:info
          or on (job, instance, device)
          group without (check, level, pci_address) (mlx_finding_info{check="saturated_counter"})
        for: 15m
        labels: {severity: info, owner: fabric}
        annotations:
          summary: >-
            {{ or $labels.counter "A counter" }} of {{ $labels.device }} on {{ $labels.instance }} is stuck at
            its ceiling
          description: >-
            The counter hides new errors. Find their cause, then reset it: `sudo perfquery -R -C {{
            $labels.device }} -P {{ or $labels.port "PORT" }}`.
          runbook: >-
            alerts/runbooks.md#mlxcountersaturated
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcountersaturated
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # The wait spans two surveys, so a reading taken while the link was down does not count.
      - alert: MlxLaneLight
        expr: |
          mlx_finding_info{check="lane_light", level!="info"}
          unless on (job, instance, device) mlx:rail_member:info
        for: 15m
        labels: {severity: warning, owner: fabric}
        annotations:
          summary: >-
            The light of {{ $labels.device }} on {{ $labels.instance }} is outside its limits {{- $at :=
            printf "{instance=%q,device=%q}" $labels.instance $labels.device }} {{- $low := printf
            "mlx_cable_lane_power_dbm%s < ignoring (lane) group_left () mlx_cable_power_min_dbm%s" $at $at }}
            {{- $high := printf "mlx_cable_lane_power_dbm%s > ignoring (lane) group_left ()
            mlx_cable_power_max_dbm%s" $at $at }} {{- range printf "%s or %s" $low $high | query | sortByLabel
            "lane" | sortByLabel "direction" -}} , {{ .Labels.direction }} lane {{ .Labels.lane }} at {{
            printf "%.1f" .Value }} dBm{{ end }} {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            Weak rx light points at the fibre or the far end, and bad tx light at this module. Read the
            module: `sudo mlxlink -d {{ $labels.device }} -m`.
          runbook: >-
            alerts/runbooks.md#mlxlanelight
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlanelight
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}
