# Series start at time 0. The job and the rack label stand for a site's own.
rule_files: ["../rules/*.yml"]
group_eval_order: [mlx-site, mlx-exporter, mlx-links, mlx-traffic, mlx-adapters, mlx-probes, mlx-cqe]

tests:
  - name: MlxProbeFailing follows mlx_perftest_failure_info
    interval: 1m
    input_series:
      - series: mlx_perftest_failure_info{job="rdma", instance="n1", rack="r1", probe="rail0",
          device="mlx5_0", reason="timeout"}
        values: _x5 1x4 stale
      - series: mlx_perftest_failure_info{job="rdma", instance="n1", rack="r1", probe="other",
          reason="memlock"}
        values: 1x12
    alert_rule_test:
      - {eval_time: 4m, alertname: MlxProbeFailing, exp_alerts: []}
      - {eval_time: 10m, alertname: MlxProbeFailing, exp_alerts: []}
      - eval_time: 5m
        alertname: MlxProbeFailing
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, probe: rail0, device: mlx5_0,
              reason: timeout, severity: warning, owner: fabric}
            exp_annotations:
              summary: Probe rail0 fails on n1
              description: 'Its last run on mlx5_0 gave no measurement: timeout. Run `mlx-exporter
                probe --config.file FILE rail0`.'
              runbook: alerts/runbooks.md#mlxprobefailing
              runbook_url: alerts/runbooks.md#mlxprobefailing
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxProbeCannotRun follows mlx_perftest_failure_info
    interval: 1m
    input_series:
      - series: mlx_perftest_failure_info{job="rdma", instance="n1", rack="r1", probe="rail0",
          device="mlx5_0", reason="memlock"}
        values: _x5 1x4 stale
      - series: mlx_perftest_failure_info{job="rdma", instance="n1", rack="r1", probe="other",
          reason="timeout"}
        values: 1x12
    alert_rule_test:
      - {eval_time: 4m, alertname: MlxProbeCannotRun, exp_alerts: []}
      - {eval_time: 10m, alertname: MlxProbeCannotRun, exp_alerts: []}
      - eval_time: 5m
        alertname: MlxProbeCannotRun
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, probe: rail0, device: mlx5_0,
              reason: memlock, severity: warning, owner: host}
            exp_annotations:
              summary: Probe rail0 cannot run on n1
              description: 'One of its ends is not set up for it: memlock. Run `mlx-exporter
                probe --config.file FILE rail0`.'
              runbook: alerts/runbooks.md#mlxprobecannotrun
              runbook_url: alerts/runbooks.md#mlxprobecannotrun
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxProbeSlow follows mlx_perftest_within_limits
    interval: 1m
    input_series:
      - series: mlx_perftest_within_limits{job="rdma", instance="n1", rack="r1", probe="rail0",
          device="mlx5_0"}
        values: 1x4 0x4 1x4
    alert_rule_test:
      - {eval_time: 4m, alertname: MlxProbeSlow, exp_alerts: []}
      - {eval_time: 10m, alertname: MlxProbeSlow, exp_alerts: []}
      - eval_time: 5m
        alertname: MlxProbeSlow
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, probe: rail0, device: mlx5_0,
              severity: warning, owner: fabric}
            exp_annotations:
              summary: Probe rail0 is slow on n1
              description: Its last run on mlx5_0 missed its limit for bandwidth or latency.
                Run `mlx-exporter probe --config.file FILE rail0`.
              runbook: alerts/runbooks.md#mlxprobeslow
              runbook_url: alerts/runbooks.md#mlxprobeslow
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: MlxProbeStale follows mlx_perftest_last_attempt_timestamp_seconds
    interval: 1m
    input_series:
      - series: mlx_perftest_last_attempt_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          probe="rail0", device="mlx5_0"}
        values: '0x50'
      - series: mlx_perftest_interval_seconds{job="rdma", instance="n1", rack="r1", probe="rail0",
          device="mlx5_0"}
        values: 600x50
    alert_rule_test:
      - {eval_time: 35m, alertname: MlxProbeStale, exp_alerts: []}
      - eval_time: 42m
        alertname: MlxProbeStale
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, probe: rail0, device: mlx5_0,
              severity: warning, owner: host}
            exp_annotations:
              summary: Probe rail0 has stopped on n1
              description: 'It was neither run nor skipped for three intervals, so its results
                are old. Read the exporter''s log: `journalctl -u mlx-exporter`.'
              runbook: alerts/runbooks.md#mlxprobestale
              runbook_url: alerts/runbooks.md#mlxprobestale
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
