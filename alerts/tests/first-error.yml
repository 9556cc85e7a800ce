# Series start at time 0. The job and the rack label stand for a site's own.
rule_files: ["../rules/*.yml"]
group_eval_order: [mlx-site, mlx-exporter, mlx-links, mlx-traffic, mlx-adapters, mlx-probes, mlx-cqe]

tests:
  - name: (a) a host's first burst fires at once, for five minutes
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x10 590x20
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x10 7x20
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x99
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxCqeError
        exp_alerts: &firing
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, status: retry_exc_err,
              syndrome: '0x15', vendor_syndrome: '0x81', owner: fabric, producer: nccl, source: jobs,
              severity: warning}
            exp_annotations:
              summary: RDMA completion error retry_exc_err on n1
              description: The peer never acknowledged, and the adapter gave up retrying. nccl
                logged status retry_exc_err (syndrome 0x15, vendor syndrome 0x81, device mlx5_0).
                Run `mlx-exporter decode` on the log of source jobs for the cause and what to
                check first.
              runbook: alerts/runbooks.md#mlxcqeerror
              runbook_url: alerts/runbooks.md#mlxcqeerror
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
      - eval_time: 14m
        alertname: MlxCqeError
        exp_alerts: *firing
      - {eval_time: 9m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 15m, alertname: MlxCqeError, exp_alerts: []}

  - name: (b) a later burst fires again
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: 0x19 1190x10
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: 1x19 7x10
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x99
    alert_rule_test:
      - eval_time: 20m
        alertname: MlxCqeError
        exp_alerts: *firing
      - {eval_time: 19m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 25m, alertname: MlxCqeError, exp_alerts: []}

  - name: (c) a new target with a fresh burst fires
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x10 480x10
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x10 7x10
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: _x10 1x10
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxCqeError
        exp_alerts: *firing
      - {eval_time: 9m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 15m, alertname: MlxCqeError, exp_alerts: []}

  - name: (d) a first burst in a 20-minute scrape outage fires when scrapes resume
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x30 720x10
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x30 7x10
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x9 0x19 1x10
    alert_rule_test:
      - eval_time: 30m
        alertname: MlxCqeError
        exp_alerts: *firing
      - {eval_time: 29m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 35m, alertname: MlxCqeError, exp_alerts: []}

  - name: (e) a later burst in such an outage fires
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: 0x9 stale _x19 720x10
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: 1x9 stale _x19 7x10
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x9 0x19 1x10
    alert_rule_test:
      - eval_time: 30m
        alertname: MlxCqeError
        exp_alerts: *firing
      - {eval_time: 29m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 35m, alertname: MlxCqeError, exp_alerts: []}

  - name: (f) a burst during a restart fires
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: 0x9 stale _ 630x10
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: 1x9 stale _ 7x10
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x9 0 0 1x10
    alert_rule_test:
      - eval_time: 12m
        alertname: MlxCqeError
        exp_alerts: *firing
      - {eval_time: 9m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 17m, alertname: MlxCqeError, exp_alerts: []}

  - name: (g) the same count, reached again after the state was lost, fires
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: 0x9 stale _ 700x10
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: 7x9 stale _ 7x10
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x9 0 0 1x10
    alert_rule_test:
      - eval_time: 12m
        alertname: MlxCqeError
        exp_alerts: *firing
      - {eval_time: 9m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 17m, alertname: MlxCqeError, exp_alerts: []}

  - name: (h) a restart with saved counts stays quiet
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: -86400x9 stale _ -86400x10
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: 7x9 stale _ 7x10
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x9 0 0 1x10
    alert_rule_test:
      - {eval_time: 12m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 15m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 16m, alertname: MlxCqeError, exp_alerts: []}

  - name: (i) a 20-minute outage stays quiet
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: -86400x9 stale _x19 -86400x10
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: 7x9 stale _x19 7x10
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x9 0x19 1x10
    alert_rule_test:
      - {eval_time: 30m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 34m, alertname: MlxCqeError, exp_alerts: []}

  - name: (j) a 70-minute outage stays quiet
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: -86400x9 stale _x69 -86400x10
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: 7x9 stale _x69 7x10
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x9 0x69 1x10
    alert_rule_test:
      - {eval_time: 80m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 84m, alertname: MlxCqeError, exp_alerts: []}

  - name: (k) a new target with day-old errors stays quiet
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x10 -86400x10
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x10 7x10
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: _x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 14m, alertname: MlxCqeError, exp_alerts: []}

  - name: a new target's saved count is no part of its next burst
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="one",
          status="retry_exc_err", owner="fabric"}
        values: _x10 -86400x1 710x10
      - series: mlx_cqe_errors_total{job="rdma", instance="one", status="retry_exc_err", owner="fabric"}
        values: _x10 500x1 501x10
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="burst",
          status="retry_exc_err", owner="fabric"}
        values: _x10 -86400x1 710x10
      - series: mlx_cqe_errors_total{job="rdma", instance="burst", status="retry_exc_err", owner="fabric"}
        values: _x10 500x1 530x10
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="reset",
          status="retry_exc_err", owner="fabric"}
        values: _x10 -86400 650 710x10
      - series: mlx_cqe_errors_total{job="rdma", instance="reset", status="retry_exc_err", owner="fabric"}
        values: _x10 500 20 30x10
    promql_expr_test:
      - expr: sum by (instance) (mlx:cqe_errors:increase5m)
        eval_time: 12m
        exp_samples:
          - {labels: '{instance="one"}', value: 1}
          - {labels: '{instance="burst"}', value: 30}
          - {labels: '{instance="reset"}', value: 30}

  - name: a restart soon after an error does not repeat it
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: 0x9 stale _ 0x10
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: 7x9 stale _ 7x10
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x9 0 0 1x10
    alert_rule_test:
      - {eval_time: 12m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 15m, alertname: MlxCqeError, exp_alerts: []}
      - {eval_time: 16m, alertname: MlxCqeError, exp_alerts: []}

  - name: a storm keeps it firing
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: 0+60x30
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: 1+1x30
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x99
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxCqeError
        exp_alerts: *firing
      - eval_time: 30m
        alertname: MlxCqeError
        exp_alerts: *firing

  - name: a central source names the host that logged
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="rem_access_err", syndrome="0x13", vendor_syndrome="0x88",
          owner="application", producer="nccl", source="jobs", origin_host="gpu7"}
        values: '0x5'
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="rem_access_err", syndrome="0x13", vendor_syndrome="0x88", owner="application",
          producer="nccl", source="jobs", origin_host="gpu7"}
        values: 1x5
    alert_rule_test:
      - eval_time: 1m
        alertname: MlxCqeError
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, status: rem_access_err,
              syndrome: '0x13', vendor_syndrome: '0x88', owner: application, producer: nccl,
              source: jobs, origin_host: gpu7, severity: warning}
            exp_annotations:
              summary: RDMA completion error rem_access_err on gpu7
              description: The fabric delivered the request, and the peer refused its key, range
                or rights. nccl logged status rem_access_err (syndrome 0x13, vendor syndrome
                0x88, device mlx5_0). Run `mlx-exporter decode` on the log of source jobs for
                the cause and what to check first.
              runbook: alerts/runbooks.md#mlxcqeerror
              runbook_url: alerts/runbooks.md#mlxcqeerror
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: a storm of flushes raises nothing
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="wr_flush_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="none", producer="nccl", source="jobs"}
        values: 0+60x30
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="wr_flush_err", syndrome="0x15", vendor_syndrome="0x81", owner="none", producer="nccl",
          source="jobs"}
        values: 0+999x30
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
