# Links that are up, and carry traffic badly. Each alert is a finding of the exporter, and so
# follows its thresholds.
#
# The victims of pauses. The page of a storm lists them, so none has an alert of its own.
#
# `make generated` writes this file. Do not edit it.
groups:
  - name: mlx-traffic
    rules:
      # The hosts that the network pauses. The exporter leaves out a storm's source.
      - record: mlx:host_paused:info
        expr: |
          group by (job, instance) (mlx:finding:timestamp{check="paused"})

      # The wait outlasts the minutes by which victims precede and follow their source.
      - alert: MlxHostsPaused
        expr: |
          count by (job) (mlx:host_paused:info)
          unless on (job) mlx:finding:timestamp{check="pause_storm", level="critical"}
        for: 10m
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxhostspaused
          summary: >-
            The network pauses {{ $value }} host{{ if gt $value 1.0 }}s{{ end }}, and no stalled host is known
          description: >-
            The source may be a switch, a busy host, or a host with no exporter.
            {{- $links := printf "mlx:host_paused:info{job=%q}" $labels.job }}
            {{- if query $links }} Paused, and not to be drained:
            {{- range $n, $host := printf "group by (instance) (%s)" $links | query | sortByLabel "instance"
            }}
            {{- if lt $n 10 }} {{ $host | label "instance" }}{{ else if eq $n 10 }} and
            more{{ end }}{{ end }}.{{ end }}
            {{- $links := printf "mlx:finding:timestamp{job=%q,check='congestion'}" $labels.job }}
            {{- if query $links }} Sending pauses, with no stall:
            {{- range $n, $host := printf "group by (instance) (%s)" $links | query | sortByLabel "instance"
            }}
            {{- if lt $n 10 }} {{ $host | label "instance" }}{{ else if eq $n 10 }} and
            more{{ end }}{{ end }}.{{ end }} Run `mlx-exporter doctor --url HOST` for a paused link's switch
            port, and follow the pauses from there.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxhostspaused
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-fleet

      - alert: MlxPauseStorm
        expr: |
          min without (check, level, pci_address, port, maintenance, counter) (mlx:finding:timestamp{check="pause_storm", level="critical"})
        for: 2m
        labels: {severity: critical, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxpausestorm
          summary: >-
            PFC pause storm from {{ $labels.netdev }} ({{ $labels.device }}) of {{ $labels.instance }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            This adapter is stalled, and pauses the network.
            {{- $links := printf "mlx:host_paused:info{job=%q}" $labels.job }}
            {{- if query $links }} Paused, and not to be drained:
            {{- range $n, $host := printf "group by (instance) (%s)" $links | query | sortByLabel "instance"
            }}
            {{- if lt $n 10 }} {{ $host | label "instance" }}{{ else if eq $n 10 }} and
            more{{ end }}{{ end }}.{{ end }} Drain this host, and see what stalls: `ethtool -S
            {{ $labels.netdev }} | grep -E 'pause|stalled'`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxpausestorm
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLinkSlow
        expr: |
          min without (port, maintenance) (mlx:finding:timestamp{check="slow_link", level=~"warning|critical"})
        for: 10m
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxlinkslow
          summary: >-
            The link of {{ $labels.device }} on {{ $labels.instance }} is slower than it should be
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            It runs below the configured rate, below similar ports of this host, on one lane, or without a
            member of its bond. Run `mlx-exporter doctor --url {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkslow
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxCounterSaturated
        expr: |
          min without (check, level, pci_address, maintenance) (mlx:finding:timestamp{check="saturated_counter", level=~"warning|critical"})
        for: 15m
        labels: {severity: info, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxcountersaturated
          summary: >-
            {{ $labels.counter }} of {{ $labels.device }} on {{ $labels.instance }} is stuck at its ceiling
          description: >-
            The counter hides new errors. Find their cause, then reset it: `sudo perfquery -R -C
            {{ $labels.device }} -P {{ $labels.port }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcountersaturated
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxCongestion
        expr: |
          min without (check, level, pci_address, port, maintenance) (mlx:finding:timestamp{check="congestion", level=~"warning|critical"})
        for: 10m
        labels: {severity: warning, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxcongestion
          summary: >-
            {{ $labels.netdev }} on {{ $labels.instance }} often pauses the network
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            Priority {{ $labels.priority }} gets more than this host takes, as when many send to it. Run
            `ethtool -S {{ $labels.netdev }} | grep -E 'pause|stalled'`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcongestion
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}
