# Adapters, their firmware and their slots.
groups:
  - name: mlx-adapters
    rules:
      # As for the first completion error. A line in a log only warns; if the adapter stays broken,
      # the alerts that read sysfs page. link_down is routine while a netdev comes up.
      - record: mlx:nic_fresh_event:timestamp
        expr: |
          mlx_nic_last_event_timestamp_seconds{event!="link_down"} > time() - 3600
          unless
          mlx_nic_last_event_timestamp_seconds
            == last_over_time(mlx_nic_last_event_timestamp_seconds{event!="link_down"}[1h] offset 5m)

      - alert: MlxFirmwareEvent
        expr: |
          mlx:nic_fresh_event:timestamp{event=~"firmware_error|firmware_stalled|command_timeout"}
          or
          mlx:nic_fresh_event:timestamp{event=~"device_fatal|device_reset|recovery_failed"}
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            Firmware fault {{ $labels.event }} on {{ or $labels.origin_host $labels.instance }}
          description: >-
            The driver reported that {{ $labels.device }} failed, stalled or was reset. Read its
            messages: `sudo dmesg -T | grep -E 'mlx[45]'`.
          runbook: alerts/runbooks.md#mlxfirmwareevent

      - alert: MlxNicEvent
        expr: |
          mlx:nic_fresh_event:timestamp{event=~"tx_timeout|rx_timeout|high_temperature"}
          or
          mlx:nic_fresh_event:timestamp{event=~"pcie_power|pcie_error|iommu_fault"}
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            NIC event {{ $labels.event }} on {{ or $labels.origin_host $labels.instance }}
          description: >-
            The driver reported a stuck queue, heat or a PCIe fault on {{ $labels.device }}. Read
            its messages: `sudo dmesg -T | grep -E 'mlx[45]'`.
          runbook: alerts/runbooks.md#mlxnicevent

      - alert: MlxLinkEvent
        expr: |
          mlx:nic_fresh_event:timestamp{event=~"port_down|port_error|path_migration_error"}
          or
          mlx:nic_fresh_event:timestamp{event=~"cable_unplugged|cable_error"}
        labels: {severity: warning, owner: fabric}
        annotations:
          summary: >-
            Link event {{ $labels.event }} on {{ or $labels.origin_host $labels.instance }}
          description: >-
            A log reported a fault of the port or cable of {{ $labels.device }}. Run `mlx-exporter
            doctor`.
          runbook: alerts/runbooks.md#mlxlinkevent

      - alert: MlxQueueEvent
        expr: |
          mlx:nic_fresh_event:timestamp{event=~"cq_error|srq_error|wq_error"}
          or
          mlx:nic_fresh_event:timestamp{event=~"qp_error|qp_access_error|qp_request_error"}
        labels: {severity: warning, owner: application}
        annotations:
          summary: >-
            RDMA queue event {{ $labels.event }} on {{ or $labels.origin_host $labels.instance }}
          description: >-
            A queue on {{ $labels.device }} failed without a completion to say so. Run `mlx-exporter
            decode` on the log of the job that ran then.
          runbook: alerts/runbooks.md#mlxqueueevent

      - alert: MlxAdapterUnsupported
        expr: mlx_adapter_supported == 0
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            The driver stack on {{ $labels.instance }} does not support its {{ $labels.model }}
          description: >-
            The loaded OFED does not support the adapter at {{ $labels.pci_address }}. Run
            `mlx-exporter doctor` for a stack that does.
          runbook: alerts/runbooks.md#mlxadapterunsupported

      # The finding, unlike mlx_adapter_has_rdma_device, excuses bonds, guests and RoCE turned off.
      - alert: MlxAdapterWithoutDevice
        expr: |
          mlx_finding_info{check=~"adapter_without_device|unsupported_adapter", level="critical"}
        for: 10m
        labels: {severity: critical, owner: host}
        annotations:
          summary: >-
            The adapter at {{ $labels.pci_address }} on {{ $labels.instance }} has no RDMA device
          description: >-
            It is on the PCI bus and of no use for RDMA ({{ $labels.check }}). Run `mlx-exporter
            doctor`.
          runbook: alerts/runbooks.md#mlxadapterwithoutdevice

      # Counts, not names: udev and bonding rename devices.
      - alert: MlxAdapterVanished
        expr: |
          max_over_time(mlx_devices[2h]) - mlx_devices > 0
          unless on (job, instance) mlx:exporter_unsettled:info
        for: 5m
        labels: {severity: critical, owner: host}
        annotations:
          summary: >-
            An RDMA device has vanished from {{ $labels.instance }}
          description: >-
            The host has {{ $value }} fewer than in the last two hours. See if the adapter is still
            on the bus: `lspci -d 15b3:`.
          runbook: alerts/runbooks.md#mlxadaptervanished

      - alert: MlxAdapterUnresponsive
        expr: mlx_device_responsive == 0
        for: 5m
        labels: {severity: critical, owner: host}
        annotations:
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} does not answer
          description: >-
            Reads of its sysfs files hang, so its firmware may be stuck. Read the driver's messages:
            `sudo dmesg -T | grep -E 'mlx[45]'`.
          runbook: alerts/runbooks.md#mlxadapterunresponsive

      - alert: MlxPcieSlow
        expr: mlx_finding_info{check="pcie_bottleneck", level!="info"}
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            PCIe limits {{ $labels.device }} on {{ $labels.instance }}
          description: >-
            A PCIe link between card and CPU carries less than the port does. Run `mlx-exporter
            doctor` to see which.
          runbook: alerts/runbooks.md#mlxpcieslow

      - alert: MlxPcieErrors
        expr: increase(mlx_pcie_errors_total{kind!="correctable"}[10m]) > 0
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            Uncorrected PCIe errors on {{ $labels.device }} of {{ $labels.instance }}
          description: >-
            The slot had {{ $labels.kind }} errors. Read them: `sudo dmesg -T | grep AER`.
          runbook: alerts/runbooks.md#mlxpcieerrors

      - alert: MlxTemperatureHigh
        expr: mlx_temperature_celsius >= (mlx_temperature_critical_celsius > 0) - 10
        for: 5m
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} is too hot
          description: >-
            Sensor {{ $labels.sensor }} reads {{ $value }} °C, within 10 °C of its limit. Run
            `mlx-exporter doctor`, and check fans and airflow.
          runbook: alerts/runbooks.md#mlxtemperaturehigh

      - alert: MlxFirmwareDrift
        expr: |
          group without (device, driver, model, numa_node, pci_address) (
            mlx_device_info{board_id!="", firmware_version!=""}
            and on (board_id, firmware_version) (
              2 * count by (board_id, firmware_version) (mlx_device_info)
              <= on (board_id) group_left () count by (board_id) (mlx_device_info)
            )
          )
        for: 24h
        labels: {severity: info, owner: host}
        annotations:
          summary: >-
            {{ $labels.instance }} runs unusual firmware on {{ $labels.board_id }}
          description: >-
            For a day it has run {{ $labels.firmware_version }}, which at most half of such boards
            do. Compare with the query `count by (board_id, firmware_version) (mlx_device_info)`.
          runbook: alerts/runbooks.md#mlxfirmwaredrift
