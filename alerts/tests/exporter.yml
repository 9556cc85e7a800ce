# Series start at time 0. The job and the rack label stand for a site's own.
rule_files: ["../rules/*.yml"]
group_eval_order: [mlx-site, mlx-exporter, mlx-links, mlx-traffic, mlx-adapters, mlx-probes, mlx-cqe]

tests:
  - name: an exporter stays down for hours
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x4 0x200
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: '1'
      - series: up{job="other", instance="db1", rack="r1"}
        values: '0x200'
    alert_rule_test:
      - {eval_time: 19m, alertname: MlxExporterDown, exp_alerts: []}
      - eval_time: 20m
        alertname: MlxExporterDown
        exp_alerts: &firing
          - exp_labels: {job: rdma, instance: n1, rack: r1, severity: warning, owner: host}
            exp_annotations:
              summary: The exporter on n1 does not answer
              description: Nothing is known of this host's RDMA. If the host is up, run `systemctl
                status mlx-exporter`.
              runbook: alerts/runbooks.md#mlxexporterdown
              runbook_url: alerts/runbooks.md#mlxexporterdown
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
      - eval_time: 200m
        alertname: MlxExporterDown
        exp_alerts: *firing

  - name: an exporter is too old until it is upgraded, and a failing collector is no sign of age
    interval: 1m
    input_series:
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1", version="0.2.0",
          python_version="3.11.2"}
        values: 1x9 stale
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1", version="0.3.0",
          python_version="3.11.2"}
        values: _x10 1x20
      - series: mlx_host_booting{job="rdma", instance="n1", rack="r1"}
        values: _x10 0x4 stale
      - series: mlx_scrape_collector_success{job="rdma", instance="n1", rack="r1", collector="host"}
        values: 1x14 0x15
    alert_rule_test:
      - {eval_time: 4m, alertname: MlxExporterTooOld, exp_alerts: []}
      - {eval_time: 10m, alertname: MlxExporterTooOld, exp_alerts: []}
      - {eval_time: 30m, alertname: MlxExporterTooOld, exp_alerts: []}
      - eval_time: 5m
        alertname: MlxExporterTooOld
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, severity: warning, owner: host}
            exp_annotations:
              summary: The exporter on n1 is too old for these rules
              description: No alert about this host's ports, links or adapters can fire. Upgrade
                it, and check with `mlx-exporter --version`.
              runbook: alerts/runbooks.md#mlxexportertooold
              runbook_url: alerts/runbooks.md#mlxexportertooold
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxLogSourceBlind follows mlx_log_source_problem
    interval: 1m
    input_series:
      - series: mlx_log_source_problem{job="rdma", instance="n1", rack="r1", source="jobs",
          problem="unreadable"}
        values: 0x4 1x12
    alert_rule_test:
      - {eval_time: 14m, alertname: MlxLogSourceBlind, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxLogSourceBlind
        exp_alerts: &firing_2
          - exp_labels: {job: rdma, instance: n1, rack: r1, source: jobs, severity: warning,
              owner: host}
            exp_annotations:
              summary: The exporter on n1 cannot read source jobs
              description: 'All or part of its logs are missing, unreadable or stalled, so errors
                go uncounted. Read its log: `journalctl -u mlx-exporter`.'
              runbook: alerts/runbooks.md#mlxlogsourceblind
              runbook_url: alerts/runbooks.md#mlxlogsourceblind
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxLogSourceBlind follows mlx_log_source_up
    interval: 1m
    input_series:
      - series: mlx_log_source_up{job="rdma", instance="n1", rack="r1", source="jobs"}
        values: 1x4 0x12
    alert_rule_test:
      - {eval_time: 14m, alertname: MlxLogSourceBlind, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxLogSourceBlind
        exp_alerts: *firing_2

  - name: an empty job folder is no blindness
    interval: 1m
    input_series:
      - series: mlx_log_source_up{job="rdma", instance="n1", rack="r1", source="jobs"}
        values: '0x30'
      - series: mlx_log_source_problem{job="rdma", instance="n1", rack="r1", source="jobs",
          problem="no_match"}
        values: 1x30
    alert_rule_test:
      - {eval_time: 30m, alertname: MlxLogSourceBlind, exp_alerts: []}

  - name: MlxLogsDropped follows mlx_log_dropped_total
    interval: 1m
    input_series:
      - series: mlx_log_dropped_total{job="rdma", instance="n1", rack="r1", source="jobs",
          reason="overwritten"}
        values: 0x4 1x5
    alert_rule_test:
      - {eval_time: 4m, alertname: MlxLogsDropped, exp_alerts: []}
      - eval_time: 5m
        alertname: MlxLogsDropped
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, source: jobs, reason: overwritten,
              severity: info, owner: host}
            exp_annotations:
              summary: The exporter on n1 missed part of source jobs
              description: 'Some of its logs went unread (overwritten), and may have held errors.
                Read its log: `journalctl -u mlx-exporter`.'
              runbook: alerts/runbooks.md#mlxlogsdropped
              runbook_url: alerts/runbooks.md#mlxlogsdropped
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxCollectorFailing follows mlx_scrape_collector_success
    interval: 1m
    input_series:
      - series: mlx_scrape_collector_success{job="rdma", instance="n1", rack="r1", collector="logs"}
        values: 1x4 0x12
    alert_rule_test:
      - {eval_time: 14m, alertname: MlxCollectorFailing, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxCollectorFailing
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, collector: logs, severity: warning,
              owner: host}
            exp_annotations:
              summary: Collector logs fails on n1
              description: 'Its metrics are absent, so the alerts that read them cannot fire.
                Read its log: `journalctl -u mlx-exporter`.'
              runbook: alerts/runbooks.md#mlxcollectorfailing
              runbook_url: alerts/runbooks.md#mlxcollectorfailing
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: the finding counters_hidden lasts
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          check="counters_hidden", level="warning", pci_address="0000:10:00.0", device="mlx5_0",
          port="1"}
        values: 0x16 stale
    alert_rule_test:
      - {eval_time: 14m, alertname: MlxHardwareHidden, exp_alerts: []}
      - {eval_time: 17m, alertname: MlxHardwareHidden, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxHardwareHidden
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, check: counters_hidden, level: warning,
              pci_address: '0000:10:00.0', device: mlx5_0, severity: warning, owner: host}
            exp_annotations:
              summary: The exporter on n1 cannot see the hardware
              description: It finds no adapter, or no counters (counters_hidden), as in a container
                without the host's /sys. Run `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxhardwarehidden
              runbook_url: alerts/runbooks.md#mlxhardwarehidden
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxConfigReloadFailed lasts until a reload succeeds
    interval: 1m
    input_series:
      - series: mlx_config_last_reload_successful{job="rdma", instance="n1", rack="r1"}
        values: 1x4 0x11 1x2
    alert_rule_test:
      - {eval_time: 14m, alertname: MlxConfigReloadFailed, exp_alerts: []}
      - {eval_time: 17m, alertname: MlxConfigReloadFailed, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxConfigReloadFailed
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, severity: warning, owner: host}
            exp_annotations:
              summary: The exporter on n1 refused its new configuration
              description: 'It runs on the one before, and may not start again. Read its log:
                `journalctl -u mlx-exporter`.'
              runbook: alerts/runbooks.md#mlxconfigreloadfailed
              runbook_url: alerts/runbooks.md#mlxconfigreloadfailed
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxStateNotSaved follows mlx_state_save_success
    interval: 1m
    input_series:
      - series: mlx_state_save_success{job="rdma", instance="n1", rack="r1"}
        values: 1x4 0x20
    alert_rule_test:
      - {eval_time: 19m, alertname: MlxStateNotSaved, exp_alerts: []}
      - eval_time: 20m
        alertname: MlxStateNotSaved
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, severity: warning, owner: host}
            exp_annotations:
              summary: The exporter on n1 cannot save its state
              description: 'A restart may lose or repeat errors. Check the space and rights
                of `state_dir`. Read its log: `journalctl -u mlx-exporter`.'
              runbook: alerts/runbooks.md#mlxstatenotsaved
              runbook_url: alerts/runbooks.md#mlxstatenotsaved
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
