# Series start at time 0. The job and the rack label stand for a site's own.
rule_files: ["../rules/*.yml"]
group_eval_order: [mlx-site, mlx-exporter, mlx-links, mlx-traffic, mlx-adapters, mlx-probes, mlx-cqe]

tests:
  - name: a switch that restarted three times, and whose id would run a command
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1:19683", rack="r1",
          device="mlx5_1", port="1", check="link_flapping", level="critical"}
        values: _x10 600x30
      - series: mlx_link_recent_drops{job="rdma", instance="n1:19683", rack="r1", device="mlx5_1", port="1"}
        values: _x10 3x4 stale
      - series: mlx_port_neighbor_info{job="rdma", instance="n1:19683", rack="r1", device="mlx5_1",
          port="1", switch="leaf4", switch_id="a;b $(c)", switch_port="1"}
        values: 1x40
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n2:19683", rack="r1",
          device="mlx5_2", port="1", check="link_flapping", level="critical"}
        values: _x10 600x30
      - series: mlx_link_recent_drops{job="rdma", instance="n2:19683", rack="r1", device="mlx5_2", port="1"}
        values: _x10 3x4 stale
      - series: mlx_port_neighbor_info{job="rdma", instance="n2:19683", rack="r1", device="mlx5_2",
          port="1", switch="leaf4", switch_id="a;b $(c)", switch_port="2"}
        values: 1x40
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n3:19683", rack="r1",
          device="mlx5_3", port="1", check="link_flapping", level="critical"}
        values: _x10 600x30
      - series: mlx_link_recent_drops{job="rdma", instance="n3:19683", rack="r1", device="mlx5_3", port="1"}
        values: _x10 3x4 stale
      - series: mlx_port_neighbor_info{job="rdma", instance="n3:19683", rack="r1", device="mlx5_3",
          port="1", switch="leaf4", switch_id="a;b $(c)", switch_port="3"}
        values: 1x40
    alert_rule_test:
      - {eval_time: 15m, alertname: MlxOutageKeepsHostsOut, exp_alerts: []}
      - {eval_time: 35m, alertname: MlxLinkFlapping, exp_alerts: []}
      - eval_time: 35m
        alertname: MlxOutageKeepsHostsOut
        exp_alerts:
          - exp_labels: {job: rdma, switch_id: "a;b $(c)", severity: warning, owner: fabric}
            exp_annotations:
              summary: 3 links that fell with switch leaf4 keep their hosts out
              description: 'A host cannot tell a switch''s restarts from a bad cable, so these stay
                drained. No cable needs a repair. If the switch is sound again, clear them: `clush -w
                n1,n2,n3 sudo mlx-exporter repaired --outage --switch=a_b___c_`.'
              runbook: alerts/runbooks.md#mlxoutagekeepshostsout
              runbook_url: alerts/runbooks.md#mlxoutagekeepshostsout
              dashboard_url: http://localhost:3000/d/mlx-fleet

  - name: a fault that is older than its maintenance window
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="link_flapping", level="critical"}
        values: 0x4 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="link_flapping", level="critical", maintenance="true"}
        values: _x5 0x5
    alert_rule_test:
      - {eval_time: 4m, alertname: MlxPageHeldBack, exp_alerts: []}
      - {eval_time: 6m, alertname: MlxLinkFlapping, exp_alerts: []}
      - eval_time: 6m
        alertname: MlxPageHeldBack
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, severity: info, owner: host}
            exp_annotations:
              summary: n1 is critical, and is in maintenance or has just booted
              description: It pages if the fault is still there afterwards. See which it is with
                `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxpageheldback
              runbook_url: alerts/runbooks.md#mlxpageheldback
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
