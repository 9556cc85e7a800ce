# Links that drop or corrupt data, alone or with their rail. One group, as its rules run in order.
groups:
  - name: mlx-links
    rules:
      # Exists only after a drop, so that a long range over it is cheap. A new target has no value
      # from five minutes ago.
      - record: mlx:link_drops:increase5m
        expr: |
          max without (port, netdev) (
            (mlx_port_link_downed_total > 0)
              - (mlx_port_link_downed_total offset 5m or min_over_time(mlx_port_link_downed_total[5m])) > 0
            or
            (mlx_eth_link_down_events_phy_total > 0) - mlx_eth_link_down_events_phy_total offset 5m > 0
          )
          unless on (job, instance) mlx:exporter_unsettled:info

      - record: mlx:port_inactive:info
        expr: mlx_port_state_id < 4

      # What a host had when it went away, however long it stays away.
      - record: mlx:port_awaited:info
        expr: |
          (mlx_port_state_id offset 3m >= 4 and on (job, instance) mlx:exporter_lost:timestamp)
          or (mlx:port_awaited:info and on (job, instance) mlx:exporter_unsettled:info)

      # Ports that were active and are not; an uncabled one never was. The value follows the clock
      # for 30 minutes. After that the rule remembers itself for a day, which costs far less than a
      # day's range over every port.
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

      # Links of one device name that fell on three hosts within two minutes. After 90 s they stay
      # members through reboots, and for as long as their peers' errors last, so that nothing pages
      # once the rail is back.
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

      - record: mlx:rail_member:info
        expr: |
          group without (as) (
            mlx:rail_candidate:info
            and on (job, device, as) count by (job, device, as) (mlx:rail_candidate:info) >= 3
          )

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

      # A rail's drops are not held against a link until it drops by itself, or more often than the
      # rail's others. One that already flapped goes on doing so.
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
        expr: group without (device) (mlx:device_trouble:info)

      # The wait lets hosts that are shutting down together go.
      - alert: MlxRailDown
        expr: count by (job, device) (mlx:rail_member:info)
        for: 1m
        labels: {severity: critical, owner: fabric}
        annotations:
          summary: >-
            Rail {{ $labels.device }} dropped on {{ $value }} hosts together
          description: >-
            They probably share a switch, so drain none of them. Their own alerts are held back.
            They are
            {{- $hosts := printf "mlx:rail_member:info{job=%q,device=%q}" $labels.job $labels.device }}
            {{- range $n, $host := query $hosts | sortByLabel "instance" }}
            {{- if lt $n 10 }} {{ $host | label "instance" }}{{ else if eq $n 10 }} and more{{ end }}
            {{- end }}. Find the switch, and read its log: `sudo iblinkinfo`, or `lldpctl` for RoCE.
          runbook: alerts/runbooks.md#mlxraildown
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxraildown
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end -}}
            /d/mlx-fleet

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
            Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} is down
          description: >-
            The port was active and no longer is, so jobs that use it fail. Run `mlx-exporter doctor
            --url {{ $labels.instance }}`.
          runbook: alerts/runbooks.md#mlxportdown
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxportdown
          dashboard_url: &node_dashboard >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end -}}
            /d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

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
            Fewer ports of {{ $labels.devices }} are active than `expect` asks for. See which is missing: `rdma link`.
          runbook: alerts/runbooks.md#mlxportsmissing
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxportsmissing
          dashboard_url: *node_dashboard

      - alert: MlxLinkDropped
        expr: mlx:link_drops:increase5m unless mlx:rail_member:info
        labels: {severity: warning, owner: fabric}
        annotations:
          summary: >-
            The link of {{ $labels.device }} on {{ $labels.instance }} went down
          description: >-
            The link dropped in the last five minutes, and may be back. See why: `sudo dmesg -T |
            grep -E 'mlx[45]'`.
          runbook: alerts/runbooks.md#mlxlinkdropped
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkdropped
          dashboard_url: *node_dashboard

      - alert: MlxLinkFlapping
        expr: mlx:link_flapping:increase12h
        labels: {severity: critical, owner: fabric}
        annotations:
          summary: >-
            The link of {{ $labels.device }} on {{ $labels.instance }} is flapping
          description: >-
            The link dropped {{ $value }} times lately. Check its cable and transceivers: `sudo
            mlxlink -d {{ $labels.device }} -m -c`.
          runbook: alerts/runbooks.md#mlxlinkflapping
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkflapping
          dashboard_url: *node_dashboard

      # Links count errors as their switch falls.
      - alert: MlxLinkDamaged
        expr: |
          mlx:link_damage:increase
          unless on (job, instance, device) last_over_time(mlx:rail_member:info[1h])
        for: 2m
        labels: {severity: critical, owner: fabric}
        annotations:
          summary: >-
            The link of {{ $labels.device }} on {{ $labels.instance }} corrupts or overruns
          description: >-
            {{ $labels.counter }} grew by more than a sound link allows. Check the cable and
            transceivers: `sudo mlxlink -d {{ $labels.device }} -m -c`.
          runbook: alerts/runbooks.md#mlxlinkdamaged
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkdamaged
          dashboard_url: *node_dashboard

      - alert: MlxLinkErrors
        expr: mlx:link_errors:increase5m
        for: 2m
        labels: {severity: warning, owner: fabric}
        annotations:
          summary: >-
            Physical errors on {{ $labels.device }} of {{ $labels.instance }}
          description: >-
            {{ $labels.counter }} shows that the link retrains or receives damaged data. Check the
            cable and transceivers: `sudo mlxlink -d {{ $labels.device }} -m -c`.
          runbook: alerts/runbooks.md#mlxlinkerrors
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkerrors
          dashboard_url: *node_dashboard

      - alert: MlxCounterSaturated
        expr: |
          mlx:counter_saturated:info
          or on (job, instance, device)
          group without (check, level, pci_address) (mlx_finding_info{check="saturated_counter"})
        for: 15m
        labels: {severity: info, owner: fabric}
        annotations:
          summary: >-
            {{ or $labels.counter "A counter" }} of {{ $labels.device }} on {{ $labels.instance }} is
            stuck at its ceiling
          description: >-
            The counter hides new errors. Find their cause, then reset it: `sudo perfquery -R -C
            {{ $labels.device }} -P {{ or $labels.port "PORT" }}`.
          runbook: alerts/runbooks.md#mlxcountersaturated
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcountersaturated
          dashboard_url: *node_dashboard
