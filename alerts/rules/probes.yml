# perftest probes. A result stands until the next run, so waiting would add no evidence.
#
# `make generated` writes this file. Do not edit it.
groups:
  - name: mlx-probes
    rules:
      - alert: MlxProbeCannotRun
        expr: |
          mlx_perftest_failure_info{reason=~"refused_by_peer|no_such_device|management_function|memlock|perftest_missing"}
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxprobecannotrun
          summary: >-
            Probe {{ $labels.probe }} cannot run on {{ $labels.instance }}
          description: >-
            One of its ends is not set up for it: {{ $labels.reason }}. Run `mlx-exporter probe --config.file
            FILE {{ $labels.probe }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxprobecannotrun
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # A skipped run counts as an attempt, so a busy host is not stale.
      - alert: MlxProbeStale
        expr: |
          time() - mlx_perftest_last_attempt_timestamp_seconds > 3 * mlx_perftest_interval_seconds
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxprobestale
          summary: >-
            Probe {{ $labels.probe }} has stopped on {{ $labels.instance }}
          description: >-
            It was neither run nor skipped for three intervals, so its results are old. Read the exporter's
            log: `journalctl -u mlx-exporter`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxprobestale
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}
