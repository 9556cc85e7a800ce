# Series start at time 0. The job and the rack label stand for a site's own.
rule_files: ["../rules/*.yml"]
group_eval_order: [mlx-site, mlx-exporter, mlx-links, mlx-traffic, mlx-adapters, mlx-probes, mlx-cqe]

tests:
  - name: one burst only warns
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x10 590x40
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x10 50x40
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxCqeErrorSpike, exp_alerts: []}
      - {eval_time: 15m, alertname: MlxCqeErrorSpike, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxCqeErrorSpike
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, owner: fabric, severity: warning}
            exp_annotations:
              summary: Burst of RDMA completion errors on n1
              description: 50 requests failed in five minutes, flushes aside. One crashed job
                can do this. Run `mlx-exporter decode` on the job's log.
              runbook: alerts/runbooks.md#mlxcqeerrorspike
              runbook_url: alerts/runbooks.md#mlxcqeerrorspike
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
      - {eval_time: 14m, alertname: MlxCqeErrorSpikePersistent, exp_alerts: []}
      - {eval_time: 10m, alertname: MlxCqeErrorSpikeOnBadLink, exp_alerts: []}

  - name: a few errors on top of many old ones are no spike
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: -86400x9 590x9
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: 1000x9 1003x9
    alert_rule_test:
      - {eval_time: 10m, alertname: MlxCqeErrorSpike, exp_alerts: []}

  - name: a counter that was reset counts whole
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: -86400x9 590x9
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: 1000x9 20x9
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxCqeErrorSpike
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, owner: fabric, severity: warning}
            exp_annotations:
              summary: Burst of RDMA completion errors on n1
              description: 20 requests failed in five minutes, flushes aside. One crashed job
                can do this. Run `mlx-exporter decode` on the job's log.
              runbook: alerts/runbooks.md#mlxcqeerrorspike
              runbook_url: alerts/runbooks.md#mlxcqeerrorspike
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: a spike that lasts pages its owner
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="rem_access_err", syndrome="0x13", vendor_syndrome="0x88",
          owner="application", producer="nccl", source="jobs"}
        values: 0+60x30
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="rem_access_err", syndrome="0x13", vendor_syndrome="0x88", owner="application",
          producer="nccl", source="jobs"}
        values: 20+20x30
    alert_rule_test:
      - {eval_time: 10m, alertname: MlxCqeErrorSpikePersistent, exp_alerts: []}
      - eval_time: 14m
        alertname: MlxCqeErrorSpikePersistent
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, owner: application, severity: critical}
            exp_annotations:
              summary: RDMA completion errors keep spiking on n1
              description: 100 requests failed in five minutes, and errors have spiked for over
                12 minutes of the last hour. Run `mlx-exporter decode` on the job's log, then
                `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxcqeerrorspikepersistent
              runbook_url: alerts/runbooks.md#mlxcqeerrorspikepersistent
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: the third burst in an hour pages
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: 0x14 900x14 1800x14
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: 50x14 100x14 150x14
    alert_rule_test:
      - {eval_time: 19m, alertname: MlxCqeErrorSpikePersistent, exp_alerts: []}
      - {eval_time: 36m, alertname: MlxCqeErrorSpikePersistent, exp_alerts: []}
      - eval_time: 33m
        alertname: MlxCqeErrorSpikePersistent
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, owner: fabric, severity: critical}
            exp_annotations:
              summary: RDMA completion errors keep spiking on n1
              description: 50 requests failed in five minutes, and errors have spiked for over
                12 minutes of the last hour. Run `mlx-exporter decode` on the job's log, then
                `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxcqeerrorspikepersistent
              runbook_url: alerts/runbooks.md#mlxcqeerrorspikepersistent
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: a spike with physical errors pages at once
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x10 590x40
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x10 50x40
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="link_errors", level="warning",
          counter="port_rcv_errors"}
        values: _x9 540x4 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxCqeErrorSpikeOnBadLink, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxCqeErrorSpikeOnBadLink
        exp_alerts: &firing
          - exp_labels: {job: rdma, instance: n1, rack: r1, severity: critical, owner: fabric}
            exp_annotations:
              summary: 'RDMA requests fail on n1, and its link shows faults: mlx5_0'
              description: 50 requests timed out in five minutes, while a port of this host
                dropped or counted physical errors. Run `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxcqeerrorspikeonbadlink
              runbook_url: alerts/runbooks.md#mlxcqeerrorspikeonbadlink
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: a spike with a dropped port pages at once
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x10 590x40
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x10 50x40
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="warning", needed="true"}
        values: _x9 540x3 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="critical", needed="true"}
        values: _x13 540x16
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxCqeErrorSpikeOnBadLink
        exp_alerts: *firing

  - name: an uncabled port bears out nothing
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x10 590x40
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x10 50x40
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="info"}
        values: '0x30'
    alert_rule_test:
      - {eval_time: 10m, alertname: MlxCqeErrorSpikeOnBadLink, exp_alerts: []}

  - name: a bad link does not explain an application's errors
    interval: 1m
    input_series:
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="rem_access_err", syndrome="0x13", vendor_syndrome="0x88",
          owner="application", producer="nccl", source="jobs"}
        values: _x10 590x40
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="rem_access_err", syndrome="0x13", vendor_syndrome="0x88", owner="application",
          producer="nccl", source="jobs"}
        values: _x10 50x40
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="warning", needed="true"}
        values: _x9 540x3 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="critical", needed="true"}
        values: _x13 540x16
    alert_rule_test:
      - {eval_time: 10m, alertname: MlxCqeErrorSpikeOnBadLink, exp_alerts: []}

  - name: hardware counts errors that no log shows
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="failed_completions", level="info",
          counter="hw_req_cqe_error"}
        values: _x10 600x4 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxCqeUnloggedErrors, exp_alerts: []}
      - {eval_time: 16m, alertname: MlxCqeUnloggedErrors, exp_alerts: []}
      - eval_time: 12m
        alertname: MlxCqeUnloggedErrors
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, port: '1', severity: warning,
              owner: unknown}
            exp_annotations:
              summary: mlx5_0 on n1 counted failed completions that no log showed
              description: 'The adapter counted errors other than flushes, and no followed log
                or probe reported one. See its counters: `rdma statistic show link mlx5_0/1`.'
              runbook: alerts/runbooks.md#mlxcqeunloggederrors
              runbook_url: alerts/runbooks.md#mlxcqeunloggederrors
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: a log shows what the hardware counts
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="failed_completions", level="info",
          counter="hw_req_transport_retries_exceeded"}
        values: _x10 600x4 stale
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs"}
        values: _x10 590x40
      - series: mlx_cqe_errors_total{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs"}
        values: _x10 50x40
    alert_rule_test:
      - {eval_time: 12m, alertname: MlxCqeUnloggedErrors, exp_alerts: []}

  - name: a central log shows what the hardware counts
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="failed_completions", level="info",
          counter="hw_req_transport_retries_exceeded"}
        values: _x10 600x4 stale
      - series: mlx_host_address_info{job="rdma", instance="n1", rack="r1", address="gpu1"}
        values: 1x30
      - series: mlx_cqe_last_error_timestamp_seconds{job="rdma", instance="n9", rack="r9",
          device="mlx5_0", status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81",
          owner="fabric", producer="nccl", source="jobs", origin_host="gpu1.example.org"}
        values: _x10 590x40
      - series: mlx_cqe_errors_total{job="rdma", instance="n9", rack="r9", device="mlx5_0",
          status="retry_exc_err", syndrome="0x15", vendor_syndrome="0x81", owner="fabric",
          producer="nccl", source="jobs", origin_host="gpu1.example.org"}
        values: _x10 50x40
    alert_rule_test:
      - {eval_time: 12m, alertname: MlxCqeUnloggedErrors, exp_alerts: []}
