# Adapters, their firmware and their slots.
#
# `make generated` writes this file. Do not edit it.
groups:
  - name: mlx-adapters
    rules:
      # As for the first completion error. A line in a log only warns; if the adapter stays broken, the
      # alerts that read sysfs page. link_down is routine while a netdev comes up.
      - record: mlx:nic_fresh_event:timestamp
        expr: |
          mlx_nic_last_event_timestamp_seconds{event!="link_down"} > time() - 3600
          unless
          mlx_nic_last_event_timestamp_seconds
            == last_over_time(mlx_nic_last_event_timestamp_seconds{event!="link_down"}[1h] offset 5m)

      # What healthy hosts log. At boot mlx5 calls an empty cage unplugged, and some boards complain of
      # their power. Only a host's own ports can tell whether a cage ever held a cable.
      - record: mlx:nic_routine_event:timestamp
        expr: |
          mlx:nic_fresh_event:timestamp{event=~"cable_unplugged|pcie_power|port_down", origin_host=""}
            and on (job, instance) mlx:exporter_unsettled:info
          or
          mlx:nic_fresh_event:timestamp{event=~"cable_unplugged|pcie_power"}
            and on (job, instance) (mlx:exporter:up unless mlx:exporter:up offset 7m)
          or
          mlx:nic_fresh_event:timestamp{event="cable_unplugged", origin_host!=""}
          or
          mlx:nic_fresh_event:timestamp{event="cable_unplugged"}
            and on (job, instance) mlx:port_inactive:info
            unless on (job, instance) mlx:link_lost:info

      - alert: MlxFirmwareEvent
        expr: |
          mlx:nic_fresh_event:timestamp{event=~"firmware_error|firmware_stalled|command_timeout"}
          or
          mlx:nic_fresh_event:timestamp{event=~"device_fatal|device_reset|recovery_failed"}
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            Firmware fault {{ $labels.event }} on {{ or $labels.origin_host $labels.instance }} {{- range
            printf "mlx:device_fact:info{instance=%q,device=%q}" (or $labels.origin_host $labels.instance)
            $labels.device | query | sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]`
            "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            The driver reported that {{ $labels.device }} failed, stalled or was reset. Read its messages:
            `sudo dmesg -T | grep -E 'mlx[45]'`.
          runbook: >-
            alerts/runbooks.md#mlxfirmwareevent
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxfirmwareevent
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxNicEvent
        expr: |
          mlx:nic_fresh_event:timestamp{event=~"tx_timeout|rx_timeout|high_temperature"}
          or
          mlx:nic_fresh_event:timestamp{event=~"pcie_power|pcie_error|iommu_fault"}
            unless mlx:nic_routine_event:timestamp
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            NIC event {{ $labels.event }} on {{ or $labels.origin_host $labels.instance }} {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" (or $labels.origin_host $labels.instance)
            $labels.device | query | sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]`
            "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            The driver reported a stuck queue, heat or a PCIe fault on {{ $labels.device }}. Read its
            messages: `sudo dmesg -T | grep -E 'mlx[45]'`.
          runbook: >-
            alerts/runbooks.md#mlxnicevent
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxnicevent
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxLinkEvent
        expr: |
          (
            mlx:nic_fresh_event:timestamp{event=~"port_down|port_error|path_migration_error"}
            or
            mlx:nic_fresh_event:timestamp{event=~"cable_unplugged|cable_error"}
          )
          unless mlx:nic_routine_event:timestamp
          unless on (job, instance, origin_host) mlx:rail_member:info
        labels: {severity: warning, owner: fabric}
        annotations:
          summary: >-
            Link event {{ $labels.event }} on {{ or $labels.origin_host $labels.instance }} {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" (or $labels.origin_host $labels.instance)
            $labels.device | query | sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]`
            "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            A log reported a fault of the port or cable of {{ $labels.device }}. Run `mlx-exporter doctor
            --url {{ $labels.instance }}`.
          runbook: >-
            alerts/runbooks.md#mlxlinkevent
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxlinkevent
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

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
            A queue on {{ $labels.device }} failed without a completion to say so. Run `mlx-exporter decode`
            on the log of the job that ran then.
          runbook: >-
            alerts/runbooks.md#mlxqueueevent
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxqueueevent
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxAdapterUnsupported
        expr: |
          mlx_adapter_supported == 0
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            The driver stack on {{ $labels.instance }} does not support its {{ $labels.model }}
          description: >-
            The loaded OFED does not support the adapter at {{ $labels.pci_address }}. Run `mlx-exporter
            doctor --url {{ $labels.instance }}` for a stack that does.
          runbook: >-
            alerts/runbooks.md#mlxadapterunsupported
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxadapterunsupported
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # The finding, unlike mlx_adapter_has_rdma_device, excuses bonds, guests and RoCE turned off. The
      # last term carries a page through a restart of the exporter, here and below.
      - alert: MlxAdapterWithoutDevice
        expr: |
          mlx_finding_info{check=~"adapter_without_device|unsupported_adapter", level="critical"}
          or group without (alertname, alertstate, severity, owner) (ALERTS{alertname="MlxAdapterWithoutDevice"})
            and on (job, instance) up == 0
            unless on (job, instance) mlx:exporter_unsettled:info
        for: 10m
        labels: {severity: critical, owner: host}
        annotations:
          summary: >-
            The adapter at {{ $labels.pci_address }} on {{ $labels.instance }} has no RDMA device
          description: >-
            It is on the PCI bus and of no use for RDMA ({{ $labels.check }}). Run `mlx-exporter doctor --url
            {{ $labels.instance }}`.
          runbook: >-
            alerts/runbooks.md#mlxadapterwithoutdevice
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end
            }}#mlxadapterwithoutdevice
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # The finding excuses a device that a container has taken. Without it this goes by counts, since
      # udev and bonding rename devices.
      - alert: MlxAdapterVanished
        expr: |
          (
            group without (check, level) (mlx_finding_info{check="adapter_vanished"})
            or (
              max_over_time(mlx_devices[2h]) - mlx_devices > 0
              unless on (job, instance) mlx:exporter_judges:info
            )
            or group without (alertname, alertstate, severity, owner) (ALERTS{alertname="MlxAdapterVanished"})
              and on (job, instance) up == 0
          )
          unless on (job, instance) mlx:exporter_unsettled:info
        for: 5m
        labels: {severity: critical, owner: host}
        annotations:
          summary: >-
            {{ or $labels.device "An RDMA device" }} has vanished from {{ $labels.instance }} {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            The host had it in the last two hours. See if the adapter is still on the bus: `lspci -d 15b3:`.
          runbook: >-
            alerts/runbooks.md#mlxadaptervanished
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxadaptervanished
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxAdapterUnresponsive
        expr: |
          mlx_device_responsive == 0
          or group without (alertname, alertstate, severity, owner) (ALERTS{alertname="MlxAdapterUnresponsive"})
            and on (job, instance) up == 0
            unless on (job, instance) mlx:exporter_unsettled:info
        for: 5m
        labels: {severity: critical, owner: host}
        annotations:
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} does not answer {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            Reads of its sysfs files hang, so its firmware may be stuck. Read the driver's messages: `sudo
            dmesg -T | grep -E 'mlx[45]'`.
          runbook: >-
            alerts/runbooks.md#mlxadapterunresponsive
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxadapterunresponsive
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxPcieSlow
        expr: |
          mlx_finding_info{check="pcie_bottleneck", level!="info"}
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            PCIe limits {{ $labels.device }} on {{ $labels.instance }} {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            A PCIe link between card and CPU carries less than the port does. Run `mlx-exporter doctor --url
            {{ $labels.instance }}` to see which.
          runbook: >-
            alerts/runbooks.md#mlxpcieslow
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxpcieslow
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxPcieErrors
        expr: |
          increase(mlx_pcie_errors_total{kind!="correctable"}[10m]) > 0
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            Uncorrected PCIe errors on {{ $labels.device }} of {{ $labels.instance }} {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            The slot had {{ $labels.kind }} errors. Read them: `sudo dmesg -T | grep AER`.
          runbook: >-
            alerts/runbooks.md#mlxpcieerrors
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxpcieerrors
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      # Optics run close to their limit by design.
      - alert: MlxTemperatureHigh
        expr: |
          mlx_temperature_celsius >= (mlx_temperature_critical_celsius{sensor!~"Module.*"} > 0) - 10
          or
          mlx_temperature_celsius{sensor=~"Module.*"}
            >= (mlx_temperature_critical_celsius{sensor=~"Module.*"} > 0) - 3
        for: 5m
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} is too hot {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            Sensor {{ $labels.sensor }} reads {{ $value }} °C, close to its limit. Run `mlx-exporter doctor
            --url {{ $labels.instance }}`, and check fans and airflow.
          runbook: >-
            alerts/runbooks.md#mlxtemperaturehigh
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxtemperaturehigh
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxUnexpectedSetting
        expr: |
          mlx_finding_info{check=~"expected_firmware|expected_link_layer|expected_mtu"}
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} is not set up as expected {{- range printf
            "mlx:device_fact:info{instance=%q,device=%q}" $labels.instance $labels.device | query |
            sortByLabel "order" }}, {{ .Labels.fact | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll
            `[^\w .:/\[\]-]|//` "-" }}{{ end }}
          description: >-
            It differs from what `expect` pins ({{ $labels.check }}). Run `mlx-exporter doctor --url {{
            $labels.instance }}`.
          runbook: >-
            alerts/runbooks.md#mlxunexpectedsetting
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxunexpectedsetting
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - record: mlx:firmware:devices
        expr: |
          count by (board_id, firmware_version) (mlx_device_info)

      - alert: MlxFirmwareDrift
        expr: |
          group without (device, driver, model, numa_node, pci_address) (
            mlx_device_info{board_id!="", firmware_version!=""}
            and on (board_id, firmware_version) (
              2 * mlx:firmware:devices <= on (board_id) group_left () sum by (board_id) (mlx:firmware:devices)
            )
          )
        for: 24h
        labels: {severity: info, owner: host}
        annotations:
          summary: >-
            {{ $labels.instance }} runs unusual firmware on {{ $labels.board_id }}
          description: >-
            For a day it has run {{ $labels.firmware_version }}, which at most half of such boards do. Compare
            with the query `count by (board_id, firmware_version) (mlx_device_info)`.
          runbook: >-
            alerts/runbooks.md#mlxfirmwaredrift
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxfirmwaredrift
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{
            urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}
