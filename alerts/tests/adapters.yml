# Series start at time 0. The job and the rack label stand for a site's own.
rule_files: ["../rules/*.yml"]
group_eval_order: [mlx-site, mlx-exporter, mlx-links, mlx-traffic, mlx-adapters, mlx-probes, mlx-cqe]

tests:
  - name: the first device_fatal fires at once
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", event="device_fatal", pci_address="0000:10:00.0", check="firmware_event",
          level="warning"}
        values: _x10 590x59 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxFirmwareEvent, exp_alerts: []}
      - {eval_time: 70m, alertname: MlxFirmwareEvent, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxFirmwareEvent
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, event: device_fatal,
              severity: warning, owner: host}
            exp_annotations:
              summary: Firmware fault device_fatal on n1
              description: 'The driver reported that mlx5_0 failed, stalled or was reset. Read
                its messages: `sudo dmesg -T | grep -E ''mlx[45]''`.'
              runbook: alerts/runbooks.md#mlxfirmwareevent
              runbook_url: alerts/runbooks.md#mlxfirmwareevent
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: the first tx_timeout fires at once
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", event="tx_timeout", pci_address="0000:10:00.0", check="nic_event",
          level="warning"}
        values: _x10 590x59 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxNicEvent, exp_alerts: []}
      - {eval_time: 70m, alertname: MlxNicEvent, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxNicEvent
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, event: tx_timeout,
              severity: warning, owner: host}
            exp_annotations:
              summary: NIC event tx_timeout on n1
              description: 'The driver reported a stuck queue, heat or a PCIe fault on mlx5_0.
                Read its messages: `sudo dmesg -T | grep -E ''mlx[45]''`.'
              runbook: alerts/runbooks.md#mlxnicevent
              runbook_url: alerts/runbooks.md#mlxnicevent
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: the first cable_error fires at once
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", event="cable_error", pci_address="0000:10:00.0", check="link_event",
          level="info"}
        values: _x10 590x4 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxLinkEvent, exp_alerts: []}
      - {eval_time: 15m, alertname: MlxLinkEvent, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxLinkEvent
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, event: cable_error,
              severity: warning, owner: fabric}
            exp_annotations:
              summary: Link event cable_error on n1
              description: A log reported a fault of the port or cable of mlx5_0. Run `mlx-exporter
                doctor --url n1`.
              runbook: alerts/runbooks.md#mlxlinkevent
              runbook_url: alerts/runbooks.md#mlxlinkevent
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: the first cq_error fires at once
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", event="cq_error", pci_address="0000:10:00.0", check="queue_event",
          level="info"}
        values: _x10 590x4 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxQueueEvent, exp_alerts: []}
      - {eval_time: 15m, alertname: MlxQueueEvent, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxQueueEvent
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, event: cq_error,
              severity: warning, owner: application}
            exp_annotations:
              summary: RDMA queue event cq_error on n1
              description: A queue on mlx5_0 failed without a completion to say so. Run `mlx-exporter
                decode` on the log of the job that ran then.
              runbook: alerts/runbooks.md#mlxqueueevent
              runbook_url: alerts/runbooks.md#mlxqueueevent
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: link_down raises nothing, nor does cable_unplugged from a central source
    interval: 1m
    input_series:
      - series: mlx_nic_last_event_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", event="link_down"}
        values: '0x5'
      - series: mlx_nic_last_event_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", event="link_down", origin_host="gpu1"}
        values: '0x5'
      - series: mlx_nic_last_event_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", event="cable_unplugged", origin_host="gpu1"}
        values: '0x5'
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []

  - name: a central source's events alert for five minutes, with the host that logged them
    interval: 1m
    input_series:
      - series: mlx_nic_last_event_timestamp_seconds{job="rdma", instance="logs",
          origin_host="gpu1", device="mlx5_0", event="device_fatal"}
        values: _x10 590x10
      - series: mlx_nic_last_event_timestamp_seconds{job="rdma", instance="logs",
          origin_host="gpu1", device="mlx5_0", event="tx_timeout"}
        values: _x10 590x10
      - series: mlx_nic_last_event_timestamp_seconds{job="rdma", instance="logs",
          origin_host="gpu1", device="mlx5_0", event="cable_error"}
        values: _x10 590x10
      - series: mlx_nic_last_event_timestamp_seconds{job="rdma", instance="logs",
          origin_host="gpu1", device="mlx5_0", event="cq_error"}
        values: _x10 590x10
    alert_rule_test:
      - eval_time: 10m
        alertname: MlxFirmwareEvent
        exp_alerts:
          - exp_labels: {job: rdma, instance: logs, origin_host: gpu1, device: mlx5_0,
              event: device_fatal, severity: warning, owner: host}
            exp_annotations:
              summary: Firmware fault device_fatal on gpu1
              description: 'The driver reported that mlx5_0 failed, stalled or was reset. Read
                its messages: `sudo dmesg -T | grep -E ''mlx[45]''`.'
              runbook: alerts/runbooks.md#mlxfirmwareevent
              runbook_url: alerts/runbooks.md#mlxfirmwareevent
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=logs
    promql_expr_test:
      - expr: count by (alertname, origin_host, event) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="MlxFirmwareEvent", origin_host="gpu1", event="device_fatal"}', value: 1}
          - {labels: '{alertname="MlxNicEvent", origin_host="gpu1", event="tx_timeout"}', value: 1}
          - {labels: '{alertname="MlxLinkEvent", origin_host="gpu1", event="cable_error"}', value: 1}
          - {labels: '{alertname="MlxQueueEvent", origin_host="gpu1", event="cq_error"}', value: 1}
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}

  - name: an outage of a central source's own link holds back only its own events
    interval: 1m
    input_series:
      - series: mlx_link_recent_drops{job="rdma", instance="logs", device="mlx5_0", port="1"}
        values: _ 1x4
      - series: mlx_link_recent_drops{job="rdma", instance="n2", device="mlx5_0", port="1"}
        values: _ 1x4
      - series: mlx_link_recent_drops{job="rdma", instance="n3", device="mlx5_0", port="1"}
        values: _ 1x4
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="logs", device="mlx5_0",
          event="cable_error", check="link_event", level="info"}
        values: _ 60x4
      - series: mlx_nic_last_event_timestamp_seconds{job="rdma", instance="logs",
          origin_host="gpu1", device="mlx5_0", event="cable_error"}
        values: _ 60x4
    promql_expr_test:
      - expr: count by (instance, origin_host) (ALERTS{alertname="MlxLinkEvent"})
        eval_time: 2m
        exp_samples:
          - {labels: '{instance="logs", origin_host="gpu1"}', value: 1}

  - name: the finding unsupported_adapter lasts
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          model="ConnectX-3", pci_address="0000:81:00.0", check="unsupported_adapter",
          level="critical"}
        values: _x5 300x12
    alert_rule_test:
      - {eval_time: 14m, alertname: MlxAdapterUnsupported, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxAdapterUnsupported
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, model: ConnectX-3, pci_address: '0000:81:00.0',
              severity: warning, owner: host}
            exp_annotations:
              summary: The driver stack on n1 does not support its ConnectX-3
              description: The loaded OFED does not support the adapter at 0000:81:00.0. Run
                `mlx-exporter doctor --url n1` for a stack that does.
              runbook: alerts/runbooks.md#mlxadapterunsupported
              runbook_url: alerts/runbooks.md#mlxadapterunsupported
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: the finding adapter_without_device lasts
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          check="adapter_without_device", level="critical", pci_address="0000:10:00.0"}
        values: 0x11 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: MlxAdapterWithoutDevice, exp_alerts: []}
      - {eval_time: 12m, alertname: MlxAdapterWithoutDevice, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxAdapterWithoutDevice
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, check: adapter_without_device,
              level: critical, pci_address: '0000:10:00.0', severity: critical, owner: host}
            exp_annotations:
              summary: The adapter at 0000:10:00.0 on n1 has no RDMA device
              description: It is on the PCI bus and of no use for RDMA (adapter_without_device).
                Run `mlx-exporter doctor --url n1`.
              runbook: alerts/runbooks.md#mlxadapterwithoutdevice
              runbook_url: alerts/runbooks.md#mlxadapterwithoutdevice
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: a function that is given to a guest raises nothing
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          check="adapter_without_device", level="info"}
        values: '0x30'
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: devices that appear late after a reboot raise nothing
    interval: 1m
    input_series:
      - series: up{job="rdma", instance="n1", rack="r1"}
        values: 1x9 0x4 1x30
      - series: mlx_exporter_build_info{job="rdma", instance="n1", rack="r1"}
        values: '1'
      - series: mlx_host_booting{job="rdma", instance="n1", rack="r1"}
        values: 0x9 stale _x4 1x9 0x20
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", pci_address="0000:10:00.0", check="adapter_vanished", level="warning"}
        values: _x15 900x6 stale
    alert_rule_test:
      - {eval_time: 21m, alertname: MlxAdapterVanished, exp_alerts: []}
      - {eval_time: 30m, alertname: MlxAdapterVanished, exp_alerts: []}

  - name: a device that hangs pages once its finding is critical
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", check="unresponsive_device", level="warning"}
        values: _x5 300x4 stale
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", check="unresponsive_device", level="critical"}
        values: _x10 300x5
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxAdapterUnresponsive, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxAdapterUnresponsive
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, severity: critical,
              owner: host}
            exp_annotations:
              summary: mlx5_0 on n1 does not answer
              description: 'Reads of its sysfs files hang or fail, so its firmware may be stuck. Read
                the driver''s messages: `sudo dmesg -T | grep -E ''mlx[45]''`.'
              runbook: alerts/runbooks.md#mlxadapterunresponsive
              runbook_url: alerts/runbooks.md#mlxadapterunresponsive
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: the finding pcie_bottleneck lasts
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          check="pcie_bottleneck", level="warning", pci_address="0000:10:00.0", device="mlx5_0"}
        values: 0x11 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxPcieSlow, exp_alerts: []}
      - {eval_time: 12m, alertname: MlxPcieSlow, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxPcieSlow
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, check: pcie_bottleneck, level: warning,
              pci_address: '0000:10:00.0', device: mlx5_0, severity: warning, owner: host}
            exp_annotations:
              summary: PCIe limits mlx5_0 on n1
              description: A PCIe link between card and CPU carries less than the port does.
                Run `mlx-exporter doctor --url n1` to see which.
              runbook: alerts/runbooks.md#mlxpcieslow
              runbook_url: alerts/runbooks.md#mlxpcieslow
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: a hot sensor is reported with its reading
    interval: 1m
    input_series:
      - series: mlx_temperature_celsius{job="rdma", instance="n1", rack="r1", device="mlx5_0",
          sensor="asic"}
        values: 94x9 96x10
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1", rack="r1",
          device="mlx5_0", sensor="asic", pci_address="0000:10:00.0", check="temperature",
          level="warning"}
        values: _x10 600x10
    alert_rule_test:
      - {eval_time: 14m, alertname: MlxTemperatureHigh, exp_alerts: []}
      - eval_time: 15m
        alertname: MlxTemperatureHigh
        exp_alerts:
          - exp_labels: {job: rdma, instance: n1, rack: r1, device: mlx5_0, sensor: asic,
              severity: warning, owner: host}
            exp_annotations:
              summary: mlx5_0 on n1 is too hot
              description: Sensor asic reads 96 °C, close to its limit. Run `mlx-exporter doctor
                --url n1`, and check fans and airflow.
              runbook: alerts/runbooks.md#mlxtemperaturehigh
              runbook_url: alerts/runbooks.md#mlxtemperaturehigh
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1

  - name: the finding expected_mtu lasts
    interval: 1m
    input_series:
      - series: mlx_finding_since_timestamp_seconds{job="rdma", instance="n1:19683",
          check="expected_mtu", level="warning", device="mlx5_0", port="1"}
        values: 0x11 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: MlxUnexpectedSetting, exp_alerts: []}
      - eval_time: 10m
        alertname: MlxUnexpectedSetting
        exp_alerts:
          - exp_labels: {job: rdma, instance: 'n1:19683', check: expected_mtu, level: warning,
              device: mlx5_0, severity: warning, owner: host}
            exp_annotations:
              summary: mlx5_0 on n1:19683 is not set up as expected
              description: It differs from what `expect` pins (expected_mtu). Run `mlx-exporter
                doctor --url n1:19683`.
              runbook: alerts/runbooks.md#mlxunexpectedsetting
              runbook_url: alerts/runbooks.md#mlxunexpectedsetting
              dashboard_url: http://localhost:3000/d/mlx-node?var-job=rdma&var-instance=n1%3A19683
