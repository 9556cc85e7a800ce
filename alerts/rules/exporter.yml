# The exporter itself. If it is down or cannot see, the absence of other alerts proves nothing.
#
# `make generated` writes this file. Do not edit it.
groups:
  - name: mlx-exporter
    rules:
      # `up` of each target that is an mlx-exporter, whatever its job is called. The rule reads itself,
      # because a target that is down no longer says what it is. A target is:
      # - Known, from its first answer with mlx_exporter_build_info.
      # - Still known while it is down, for as long as Prometheus tries to scrape it.
      # - Forgotten an hour after it has left the list of targets.
      - record: mlx:exporter:up
        expr: |
          up and on (job, instance) (mlx_exporter_build_info or last_over_time(mlx:exporter:up[1h]))

      # Targets that have been silent for a minute, which is longer than a restart of the exporter. It
      # comes before the next rule, so it also sees a silence that has just ended.
      - record: mlx:exporter_absent:info
        expr: |
          (mlx:exporter_lost:timestamp <= time() - 60) * 0 + 1

      # When a target stopped answering, or left the list. The rule reads itself to keep that time:
      # - While the target answers, there is no series.
      # - In the first round in which it does not, the value is that round's time.
      # - The value then stays for an hour. After that it starts anew if the target is still listed.
      - record: mlx:exporter_lost:timestamp
        expr: |
          (mlx:exporter_lost:timestamp > time() - 3600 or last_over_time(mlx:exporter:up[2m]) * 0 + time())
          unless mlx:exporter:up == 1

      # mlx_host_booting is exported with the findings, whichever collectors are off.
      - alert: MlxExporterTooOld
        expr: |
          group without (version, python_version) (mlx_exporter_build_info)
          unless on (job, instance) (mlx_host_booting or mlx_scrape_collector_success{collector="host"} == 0)
        for: 5m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxexportertooold
          summary: >-
            The exporter on {{ $labels.instance }} is too old for these rules
          description: >-
            No alert about this host's ports, links or adapters can fire. Upgrade it, and check with
            `mlx-exporter --version`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxexportertooold
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # The wait is longer than a reboot. A dead host that hurts its peers pages as MlxCqePeerDown.
      - alert: MlxExporterDown
        expr: |
          mlx:exporter:up == 0 unless on (job, instance) mlx:finding:timestamp{check="maintenance"}
        for: 15m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxexporterdown
          summary: >-
            The exporter on {{ $labels.instance }} does not answer
          description: >-
            Nothing is known of this host's RDMA. If the host is up, run `systemctl status mlx-exporter`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxexporterdown
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - record: mlx:log_source_problem:info
        expr: |
          mlx_log_source_problem == 1

      # no_match is a job folder with no job in it.
      - alert: MlxLogSourceBlind
        expr: |
          group without (problem) (
            mlx:log_source_problem:info{problem!="no_match"}
            or (mlx_log_source_up == 0 unless ignoring (problem) mlx:log_source_problem:info)
          )
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxlogsourceblind
          summary: >-
            The exporter on {{ $labels.instance }} cannot read source {{ $labels.source }}
          description: >-
            All or part of its logs are missing, unreadable or stalled, so errors go uncounted. Read its log:
            `journalctl -u mlx-exporter`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlogsourceblind
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLogsDropped
        expr: |
          increase(
            mlx_log_dropped_total{reason=~"overwritten|too_many_files|unreadable_archive"}[10m]
          ) > 0
        labels: {severity: info, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxlogsdropped
          summary: >-
            The exporter on {{ $labels.instance }} missed part of source {{ $labels.source }}
          description: >-
            Some of its logs went unread ({{ $labels.reason }}), and may have held errors. Read its log:
            `journalctl -u mlx-exporter`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlogsdropped
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxCollectorFailing
        expr: |
          mlx_scrape_collector_success == 0
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxcollectorfailing
          summary: >-
            Collector {{ $labels.collector }} fails on {{ $labels.instance }}
          description: >-
            Its metrics are absent, so the alerts that read them cannot fire. Read its log: `journalctl -u
            mlx-exporter`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcollectorfailing
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxConfigReloadFailed
        expr: |
          mlx_config_last_reload_successful == 0
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxconfigreloadfailed
          summary: >-
            The exporter on {{ $labels.instance }} refused its new configuration
          description: >-
            It runs on the one before, and may not start again. Read its log: `journalctl -u mlx-exporter`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxconfigreloadfailed
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxStateNotSaved
        expr: |
          mlx_state_save_success == 0
        for: 15m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxstatenotsaved
          summary: >-
            The exporter on {{ $labels.instance }} cannot save its state
          description: >-
            A restart may lose or repeat errors. Check the space and rights of `state_dir`. Read its log:
            `journalctl -u mlx-exporter`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxstatenotsaved
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # The wait is for unknown_owner, which usually passes by itself.
      - alert: MlxJobsHidden
        expr: |
          mlx_job_lookup_problem == 1
        for: 30m
        labels: {severity: info, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxjobshidden
          summary: >-
            The exporter on {{ $labels.instance }} cannot see every job
          description: >-
            Alerts may leave out jobs, or their errors ({{ $labels.problem }}). For the cure, run
            `mlx-exporter doctor --url {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxjobshidden
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}
