# Links that are up, and carry traffic badly. Each alert is a finding of the exporter, and so
# follows its thresholds.
#
# `make generated` writes this file. Do not edit it.
groups:
  - name: mlx-traffic
    rules:
      - alert: MlxPauseStorm
        expr: |
          min without (check, level, pci_address, port, maintenance, counter) (mlx:finding:timestamp{check="pause_storm", level="critical"})
        for: 2m
        labels: {severity: critical, owner: fabric}
        annotations:
          runbook: alerts/runbooks.md#mlxpausestorm
          summary: >-
            PFC pause storm on {{ $labels.netdev }} ({{ $labels.device }}) of {{ $labels.instance }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            Traffic is paused most of the time, or the adapter gave up pausing the network. See who pauses
            whom: `ethtool -S {{ $labels.netdev }} | grep pause`.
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
            It runs below the configured rate, below similar ports of this host, or on one lane. Run
            `mlx-exporter doctor --url {{ $labels.instance }}`.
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
            {{ $labels.netdev }} on {{ $labels.instance }} is often paused
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            Priority {{ $labels.priority }} is often paused ({{ $labels.direction }}: rx is by the network, tx
            by this host). Run `ethtool -S {{ $labels.netdev }} | grep pause`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcongestion
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}
