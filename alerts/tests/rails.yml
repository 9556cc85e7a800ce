# Series start at time 0. The job and the rack label stand for a site's own.
rule_files: ["../rules/*.yml"]
group_eval_order: [mlx-site, mlx-exporter, mlx-links, mlx-traffic, mlx-adapters, mlx-probes, mlx-cqe]

tests:
  - name: three hosts lose one rail, and the port that stays down pages afterwards
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_6", port="1", check="port_down", level="warning", needed="true"}
        values: _x10 600x3 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_6", port="1", check="port_down", level="critical", needed="true"}
        values: _x14 600x5 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n2", rack="r1",
          device="mlx5_6", port="1", check="port_down", level="warning", needed="true"}
        values: _x10 600x3 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n2", rack="r1",
          device="mlx5_6", port="1", check="port_down", level="critical", needed="true"}
        values: _x14 600x5 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n3", rack="r2",
          device="mlx5_6", port="1", check="port_down", level="warning", needed="true"}
        values: _x10 600x3 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n3", rack="r2",
          device="mlx5_6", port="1", check="port_down", level="critical", needed="true"}
        values: _x14 600x36
    alert_rule_test:
      - {eval_time: 10m, alertname: MlxRailDown, exp_alerts: []}
      - {eval_time: 19m, alertname: MlxPortDown, exp_alerts: []}
      - eval_time: 11m
        alertname: MlxRailDown
        exp_alerts:
          - exp_labels: {job: rdma, device: mlx5_6, severity: critical, owner: fabric}
            exp_annotations:
              summary: Rail mlx5_6 dropped on 3 hosts together
              description: 'They probably share a switch, so drain none of them. Their own alerts
                are held back. They are n1 n2 n3. Find the switch, and read its log: `sudo
                iblinkinfo`, or `lldpctl` for RoCE. The hosts return by themselves, unless it restarted
                several times. Then clear them once it is back: `clush -w n1,n2,n3 sudo mlx-exporter
                repaired --outage mlx5_6`.'
              runbook: alerts/runbooks.md#mlxraildown
              runbook_url: alerts/runbooks.md#mlxraildown
              dashboard_url: http://localhost:3000/d/mlx-fleet
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - labels: '{alertname="MlxPortDown", instance="n3"}'
            value: 1

  - name: ports of one name that die minutes apart, and ports of different names, are no rail
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", device="mlx5_6",
          port="1", check="port_down", level="warning", needed="true"}
        values: _x5 300x3 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", device="mlx5_6",
          port="1", check="port_down", level="critical", needed="true"}
        values: _x9 300x26
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n2", device="mlx5_6",
          port="1", check="port_down", level="warning", needed="true"}
        values: _x10 600x3 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n2", device="mlx5_6",
          port="1", check="port_down", level="critical", needed="true"}
        values: _x14 600x26
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n3", device="mlx5_6",
          port="1", check="port_down", level="warning", needed="true"}
        values: _x10 600x3 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n3", device="mlx5_6",
          port="1", check="port_down", level="critical", needed="true"}
        values: _x14 600x26
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n4", device="mlx5_0",
          port="1", check="port_down", level="warning", needed="true"}
        values: _x10 600x3 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n4", device="mlx5_0",
          port="1", check="port_down", level="critical", needed="true"}
        values: _x14 600x26
    alert_rule_test:
      - {eval_time: 11m, alertname: MlxRailDown, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - labels: '{alertname="MlxPortDown"}'
            value: 4
