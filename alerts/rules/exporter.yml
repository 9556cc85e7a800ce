# The exporter itself: without it, silence proves nothing.
#
# `make generated` writes this file. Do not edit it.
groups:
  - name: mlx-exporter
    rules:
      # Any target that has answered as this exporter, whatever its job is called.
      - record: mlx:exporter:up
        expr: |
          up and on (job, instance) (mlx_exporter_build_info or last_over_time(mlx:exporter:up[1h]))

      # Comes before the time of the loss is renewed, so it also sees an absence that has just ended.
      - record: mlx:exporter_absent:info
        expr: |
          (mlx:exporter_lost:timestamp <= time() - 60) * 0 + 1

      # Hosts that may have just booted, and whose ports may still be coming up. An exporter's restart
      # takes under a minute.
      - record: mlx:exporter_unsettled:info
        expr: |
          last_over_time(mlx:exporter_absent:info[10m])

      # When a target stopped answering, or left the list.
      - record: mlx:exporter_lost:timestamp
        expr: |
          (mlx:exporter_lost:timestamp > time() - 3600 or last_over_time(mlx:exporter:up[2m]) * 0 + time())
          unless mlx:exporter:up == 1

      # Exporters that judge their own links, by thresholds that a site may have changed. For the others,
      # the rules judge the counters by the default ones.
      - record: mlx:exporter_judges:info
        expr: |
          mlx_health_status * 0 + 1 or (mlx:exporter_judges:info and mlx:exporter:up == 0)

      # Longer than a reboot. A dead host that hurts its peers pages as MlxCqePeerDown.
      - alert: MlxExporterDown
        expr: |
          mlx:exporter:up == 0
        for: 15m
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            The exporter on {{ $labels.instance }} does not answer
          description: >-
            Nothing is known of this host's RDMA. If the host is up, run `systemctl status mlx-exporter`.
          runbook: >-
            alerts/runbooks.md#mlxexporterdown
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxexporterdown
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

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
          summary: >-
            The exporter on {{ $labels.instance }} cannot read source {{ $labels.source }}
          description: >-
            All or part of its logs are missing, unreadable or stalled, so errors go uncounted. Read its log:
            `journalctl -u mlx-exporter`.
          runbook: >-
            alerts/runbooks.md#mlxlogsourceblind
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlogsourceblind
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLogsDropped
        expr: |
          increase(
            mlx_log_dropped_total{reason=~"overwritten|too_many_files|unreadable_archive"}[10m]
          ) > 0
        labels: {severity: info, owner: host}
        annotations:
          summary: >-
            The exporter on {{ $labels.instance }} missed part of source {{ $labels.source }}
          description: >-
            Some of its logs went unread ({{ $labels.reason }}), and may have held errors. Read its log:
            `journalctl -u mlx-exporter`.
          runbook: >-
            alerts/runbooks.md#mlxlogsdropped
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlogsdropped
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxCollectorFailing
        expr: |
          mlx_scrape_collector_success == 0
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            Collector {{ $labels.collector }} fails on {{ $labels.instance }}
          description: >-
            Its metrics are absent, so the alerts that read them cannot fire. Read its log: `journalctl -u
            mlx-exporter`.
          runbook: >-
            alerts/runbooks.md#mlxcollectorfailing
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxcollectorfailing
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxHardwareHidden
        expr: |
          mlx_finding_info{check=~"counters_hidden|no_adapter", level!="info"}
        for: 15m
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            The exporter on {{ $labels.instance }} cannot see the hardware
          description: >-
            It finds no adapter, or no counters ({{ $labels.check }}), as in a container without the host's
            /sys. Run `mlx-exporter doctor --url {{ $labels.instance }}`.
          runbook: >-
            alerts/runbooks.md#mlxhardwarehidden
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxhardwarehidden
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxConfigReloadFailed
        expr: |
          mlx_config_last_reload_successful == 0
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            The exporter on {{ $labels.instance }} refused its new configuration
          description: >-
            It runs on the one before, and may not start again. Read its log: `journalctl -u mlx-exporter`.
          runbook: >-
            alerts/runbooks.md#mlxconfigreloadfailed
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxconfigreloadfailed
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxStateNotSaved
        expr: |
          mlx_state_save_success == 0
        for: 15m
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            The exporter on {{ $labels.instance }} cannot save its state
          description: >-
            A restart may lose or repeat errors. Check the space and rights of `state_dir`. Read its log:
            `journalctl -u mlx-exporter`.
          runbook: >-
            alerts/runbooks.md#mlxstatenotsaved
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxstatenotsaved
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # Long enough for a boot and two runs of the survey.
      - alert: MlxSurveyUnusable
        expr: |
          mlx_survey_problem == 1
        for: 30m
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            The survey on {{ $labels.instance }} is {{ $labels.problem }}
          description: >-
            Alerts may name no switch port or cable, or an old one, and the light goes unchecked. Run
            `systemctl status mlx-exporter-survey`.
          runbook: >-
            alerts/runbooks.md#mlxsurveyunusable
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxsurveyunusable
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # The wait lets unknown_owner pass.
      - alert: MlxJobsHidden
        expr: |
          mlx_job_lookup_problem == 1
        for: 30m
        labels: {severity: info, owner: host}
        annotations:
          summary: >-
            The exporter on {{ $labels.instance }} cannot see every job
          description: >-
            Alerts may leave out jobs that use an adapter ({{ $labels.problem }}). Compare with `sudo rdma
            resource show qp`.
          runbook: >-
            alerts/runbooks.md#mlxjobshidden
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxjobshidden
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}
