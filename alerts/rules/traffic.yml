# Links that are up and carry traffic badly: lossy, paused, slow or not configured.
#
# `make generated` writes this file. Do not edit it.
groups:
  - name: mlx-traffic
    rules:
      - record: mlx:discards_full:info
        expr: |
          group without (counter) (mlx:counter_saturated:info{counter="port_xmit_discards"})

      # The counter has 16 bits, so heavy loss fills it in a minute or less. If it filled at a tenth of
      # the threshold's pace, the loss is taken to last until it is reset.
      - record: mlx:discards:increase5m
        expr: |
          increase(mlx_port_xmit_discards_total[5m]) > 3000
          or (last_over_time(mlx:discards:increase5m[1h]) and mlx:discards_full:info)

      - alert: MlxPacketLoss
        expr: |
          (
            max without (check) (mlx:link_over_threshold:increase{check="packet_loss"})
            or (
              (
                label_replace(
                  mlx:discards:increase5m > 30000
                  or (mlx:discards:increase5m and mlx:discards_full:info),
                  "counter", "port_xmit_discards", "", "")
                or
                label_replace(increase(mlx_hw_local_ack_timeout_err_total[5m]) > 300,
                  "counter", "hw_local_ack_timeout_err", "", "")
                or
                label_replace(increase(mlx_hw_roce_slow_restart_total[5m]) > 3000,
                  "counter", "hw_roce_slow_restart", "", "")
              )
              unless on (job, instance) mlx:exporter_judges:info
            )
          )
          unless on (job, instance, device) mlx:rail_member:info
        for: 5m
        labels: {severity: warning, owner: fabric}
        annotations:
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} loses packets {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            {{ $labels.counter }} shows steady discards or retransmissions. Watch it: `rdma statistic show
            link {{ $labels.device }}/{{ $labels.port }}`.
          runbook: >-
            alerts/runbooks.md#mlxpacketloss
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxpacketloss
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # ethtool is polled once a minute, so a shorter range would be ragged.
      - record: mlx:pause:ratio5m
        expr: |
          label_replace(rate(mlx_eth_rx_pause_duration_seconds_total[5m]) > 0.05, "direction", "rx", "", "")
          or
          label_replace(rate(mlx_eth_tx_pause_duration_seconds_total[5m]) > 0.05, "direction", "tx", "", "")

      - alert: MlxCongestion
        expr: |
          mlx:pause:ratio5m
        for: 10m
        labels: {severity: warning, owner: fabric}
        annotations:
          summary: >-
            {{ $labels.netdev }} on {{ $labels.instance }} is often paused {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            Priority {{ $labels.priority }} is paused over 5% of the time ({{ $labels.direction }}: rx is by
            the network, tx by this host). Run `ethtool -S {{ $labels.netdev }} | grep pause`.
          runbook: >-
            alerts/runbooks.md#mlxcongestion
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcongestion
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxPauseStorm
        expr: |
          group without (check, counter, direction, priority) (
            mlx:link_over_threshold:increase{check="pause_storm"}
            or (
              (mlx:pause:ratio5m > 0.5 or increase(mlx_eth_tx_pause_storm_error_events_total[10m]) > 0)
              unless on (job, instance) mlx:exporter_judges:info
            )
          )
        for: 2m
        labels: {severity: critical, owner: fabric}
        annotations:
          summary: >-
            PFC pause storm on {{ $labels.netdev }} ({{ $labels.device }}) of {{ $labels.instance }} {{- range
            printf "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            Traffic is paused over half of the time, or the adapter gave up pausing the network. See who
            pauses whom: `ethtool -S {{ $labels.netdev }} | grep pause`.
          runbook: >-
            alerts/runbooks.md#mlxpausestorm
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxpausestorm
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLinkSlow
        expr: |
          mlx_finding_info{check="slow_link", level!="info"}
        for: 10m
        labels: {severity: warning, owner: fabric}
        annotations:
          summary: >-
            The link of {{ $labels.device }} on {{ $labels.instance }} is slower than it should be {{- range
            printf "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            It runs below the configured rate, below its like on this host, or on one lane. Run `mlx-exporter
            doctor --url {{ $labels.instance }}`.
          runbook: >-
            alerts/runbooks.md#mlxlinkslow
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkslow
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxPortUnusable
        expr: |
          mlx_finding_info{check=~"no_subnet_manager|no_routable_gid", level!="info"}
          unless on (job, instance, device) mlx:rail_member:info
        for: 15m
        labels: {severity: warning, owner: fabric}
        annotations:
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} has a link and is not configured {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            The port lacks a subnet manager or a routable GID ({{ $labels.check }}). Run `mlx-exporter doctor
            --url {{ $labels.instance }}`.
          runbook: >-
            alerts/runbooks.md#mlxportunusable
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxportunusable
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}
