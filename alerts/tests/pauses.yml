# Series start at time 0. The job and the rack label stand for a site's own.
rule_files: ["../rules/*.yml"]
group_eval_order: [mlx-site, mlx-exporter, mlx-links, mlx-traffic, mlx-adapters, mlx-probes, mlx-cqe]
evaluation_interval: 1m

tests:
  - name: a storm lists the victims of its own job, which raise nothing before or after it
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", check="pause_storm",
          level="critical", device="mlx5_0", netdev="eth0"}
        values: _x4 240x15 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n2", check="paused",
          level="warning", device="mlx5_0", netdev="eth0"}
        values: 0x23 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n3", check="paused",
          level="warning", device="mlx5_0", netdev="eth0"}
        values: 0x23 stale
      - series: mlx_finding_since_timestamp_seconds{job="other", instance="m1", check="paused",
          level="warning", device="mlx5_0", netdev="eth0"}
        values: _x8 480x4 stale
    alert_rule_test:
      - eval_time: 12m
        alertname: MlxPauseStorm
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, device: mlx5_0, netdev: eth0, severity: critical,
              owner: fabric}
            exp_annotations:
              summary: PFC pause storm from eth0 (mlx5_0) of n1
              description: >-
                This adapter is stalled, and pauses the network. Paused, and not to be drained: n2 n3.
                Drain this host, and see what stalls: `ethtool -S eth0 | grep -E 'pause|stalled'`.
              runbook: alerts/runbooks.md#mlxpausestorm
              runbook_url: alerts/runbooks.md#mlxpausestorm
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
      - {eval_time: 3m, alertname: MlxHostsPaused, exp_alerts: []}
      - {eval_time: 12m, alertname: MlxHostsPaused, exp_alerts: []}
      - {eval_time: 23m, alertname: MlxHostsPaused, exp_alerts: []}

  - name: paused hosts with no source in their job are one warning
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="other", instance="m1", check="pause_storm",
          level="critical", device="mlx5_0", netdev="eth0"}
        values: 0x10
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", check="congestion",
          level="warning", device="mlx5_0", netdev="eth0"}
        values: 0x10
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n2", check="paused",
          level="warning", device="mlx5_0", netdev="eth0"}
        values: 0x10
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n3", check="paused",
          level="warning", device="mlx5_0", netdev="eth0"}
        values: 0x10
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxHostsPaused
        exp_alerts:
          - exp_labels: {job: rdma, severity: warning, owner: fabric}
            exp_annotations:
              summary: The network pauses 2 hosts, and no stalled host is known
              description: >-
                The source may be a switch, a busy host, or a host with no exporter. Paused, and not
                to be drained: n2 n3. Sending pauses, with no stall: n1. Run `mlx-exporter doctor
                --url HOST` for a paused link's switch port, and follow the pauses from there.
              runbook: alerts/runbooks.md#mlxhostspaused
              runbook_url: alerts/runbooks.md#mlxhostspaused
              dashboard_url: http://localhost:3000/d/mlx-fleet
