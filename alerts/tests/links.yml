# Series start at time 0. The job and the rack label stand for a site's own.
rule_files: ["../rules/*.yml"]
group_eval_order: [mlx-site, mlx-exporter, mlx-links, mlx-traffic, mlx-adapters, mlx-probes, mlx-cqe]

tests:
  - name: an active port drops
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="warning", needed="true"}
        values: _x10 600x3 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="critical", needed="true"}
        values: _x14 600x166 stale
    alert_rule_test:
      - {eval_time: 13m, alertname: MlxPortDown, exp_alerts: []}
      - {eval_time: 182m, alertname: MlxPortDown, exp_alerts: []}
      - eval_time: 14m
        alertname: MlxPortDown
        exp_alerts: &firing
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, port: '1', severity: critical,
              owner: fabric}
            exp_annotations:
              summary: Port 1 of mlx5_0 on n1 is down
              description: The port has no link or no subnet manager, so jobs that use it fail. Drain the host, and run
                `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxportdown
              runbook_url: alerts/runbooks.md#mlxportdown
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: a port that stays down keeps its page
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="warning", needed="true"}
        values: _x10 600x3 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="critical", needed="true"}
        values: _x14 600x166
    alert_rule_test:
      - eval_time: 170m
        alertname: MlxPortDown
        exp_alerts: *firing

  - name: an uncabled port raises nothing
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x90
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: 1x90
      - series: mlx_host_booting{job="rdma", instance="n1", rack="r1"}
        values: '0x90'
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="info"}
        values: '0x60'
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: []

  - name: a reboot, and ports that are slow to come up, raise nothing
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x9 0x4 1x30
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: '1'
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="warning", needed="true"}
        values: _x9 540x0 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="no_subnet_manager", level="warning", needed="true"}
        values: _x15 540x6 stale
      - series: mlx_host_booting{job="rdma", instance="n1", rack="r1"}
        values: 0x9 stale _x4 1x9 0x20
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          devices="*", check="expected_ports", level="warning"}
        values: _x9 540 stale _x4 540x6 stale
    alert_rule_test:
      - {eval_time: 20m, alertname: MlxLinkDropped, exp_alerts: []}
      - {eval_time: 14m, alertname: MlxExporterDown, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 21m
        exp_samples: []

  - name: a port that does not return from a reboot pages
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x9 0x4 1x30
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: '1'
      - series: mlx_host_booting{job="rdma", instance="n1", rack="r1"}
        values: 0x9 stale _x4 1x9 0x20
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="warning", needed="true"}
        values: _x15 900x9 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="port_down", level="critical", needed="true"}
        values: _x25 900x20
    alert_rule_test:
      - {eval_time: 24m, alertname: MlxPortDown, exp_alerts: []}
      - eval_time: 31m
        alertname: MlxPortDown
        exp_alerts: *firing

  - name: an expected port is missing for five minutes
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          devices="*", check="expected_ports", level="warning"}
        values: _x10 600x3 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          devices="*", check="expected_ports", level="critical"}
        values: _x14 600x6
    alert_rule_test:
      - {eval_time: 14m, alertname: MlxPortsMissing, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxPortsMissing
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, devices: '*', severity: critical,
              owner: fabric}
            exp_annotations:
              summary: n1 has fewer active ports than expected
              description: 'Fewer ports of * are active than `expect` asks for. See
                which is missing: `rdma link`.'
              runbook: alerts/runbooks.md#mlxportsmissing
              runbook_url: alerts/runbooks.md#mlxportsmissing
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: one drop warns for five minutes
    interval: 1m
    input_series:
      - series: mlx_link_recent_drops{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          port="1"}
        values: _x10 1x4 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", port="1", check="link_dropped", level="warning"}
        values: _x10 600x4 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxLinkDropped, exp_alerts: []}
      - {eval_time: 15m, alertname: MlxLinkDropped, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxLinkDropped
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, severity: warning,
              owner: fabric}
            exp_annotations:
              summary: The link of mlx5_0 on n1 went down
              description: 'The link dropped in the last five minutes, and may be back. See
                why: `sudo dmesg -T | grep -E ''mlx[45]''`.'
              runbook: alerts/runbooks.md#mlxlinkdropped
              runbook_url: alerts/runbooks.md#mlxlinkdropped
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: the finding slow_link lasts
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          check="slow_link", level="warning", pci_address="0000:10:00.0", device="mlx5_0", port="1"}
        values: 0x11 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxLinkSlow, exp_alerts: []}
      - {eval_time: 12m, alertname: MlxLinkSlow, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxLinkSlow
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, check: slow_link, level: warning,
              pci_address: '0000:10:00.0', device: mlx5_0, severity: warning, owner: fabric}
            exp_annotations:
              summary: The link of mlx5_0 on n1 is slower than it should be
              description: It runs below the configured rate, below similar ports of this host,
                on one lane, or without a member of its bond. Run `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxlinkslow
              runbook_url: alerts/runbooks.md#mlxlinkslow
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: the finding no_subnet_manager lasts
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          check="no_subnet_manager", level="warning", pci_address="0000:10:00.0", device="mlx5_0",
          port="1"}
        values: 0x16 stale
    alert_rule_test:
      - {eval_time: 14m, alertname: MlxPortUnusable, exp_alerts: []}
      - {eval_time: 17m, alertname: MlxPortUnusable, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxPortUnusable
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, check: no_subnet_manager, level: warning,
              pci_address: '0000:10:00.0', device: mlx5_0, severity: warning, owner: fabric}
            exp_annotations:
              summary: mlx5_0 on n1 has a link and is not configured
              description: The port lacks a subnet manager or a routable GID (no_subnet_manager).
                Run `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxportunusable
              runbook_url: alerts/runbooks.md#mlxportunusable
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1
