# Adapters, their firmware and their slots. Each alert is a finding of the exporter, and so follows
# its thresholds.
#
# Hosts that differ from the others of their kind, which no host can know of itself.
#
# Each exporter gives one series for each setting, and says in `kind` which hosts should have the
# same value. Only hosts with one `job` label are compared. The shares are those of `mlx-exporter
# fleet`.
#
# `make generated` writes this file. Do not edit it.
groups:
  - name: mlx-adapters
    rules:
      - alert: MlxAdapterWithoutDevice
        expr: |
          min without (port, maintenance, model) (mlx:finding:timestamp{check=~"unsupported_adapter|adapter_without_device", level="critical"})
        for: 2m
        labels: {severity: critical, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxadapterwithoutdevice
          summary: >-
            The adapter at {{ $labels.pci_address }} on {{ $labels.instance }} has no RDMA device
          description: >-
            It is on the PCI bus and of no use for RDMA ({{ $labels.check }}). Run `mlx-exporter doctor --url
            {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxadapterwithoutdevice
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxAdapterUnsupported
        expr: |
          min without (check, level, device, port, maintenance) (mlx:finding:timestamp{check="unsupported_adapter", level=~"warning|critical"})
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxadapterunsupported
          summary: >-
            The driver stack on {{ $labels.instance }} does not support its {{ $labels.model }}
          description: >-
            The loaded OFED does not support the adapter at {{ $labels.pci_address }}. Run `mlx-exporter
            doctor --url {{ $labels.instance }}` for a stack that does.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxadapterunsupported
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxHardwareHidden
        expr: |
          min without (port, maintenance) (mlx:finding:timestamp{check=~"no_adapter|counters_hidden", level=~"warning|critical"})
        for: 15m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxhardwarehidden
          summary: >-
            The exporter on {{ $labels.instance }} cannot see the hardware
          description: >-
            It finds no adapter, or no counters ({{ $labels.check }}), as in a container without the host's
            /sys. Run `mlx-exporter doctor --url {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxhardwarehidden
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxRepairOnTrial
        expr: |
          min without (check, level, pci_address, port, maintenance, netdev) (mlx:finding:timestamp{check="repair_on_trial", level=~"warning|critical"})
        labels: {severity: info, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxrepairontrial
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} has a new cable or adapter, which is on trial
          description: >-
            A drained node returns after an hour with no drop. To return it now, run `sudo mlx-exporter
            repaired {{ $labels.device }}` on the host.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxrepairontrial
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxGpuDirectImpaired
        expr: |
          min without (level, device, pci_address, port, maintenance) (mlx:finding:timestamp{check=~"acs_redirect|gpudirect_missing|iommu_translating", level=~"warning|critical"})
        for: 15m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxgpudirectimpaired
          summary: >-
            A setting of {{ $labels.instance }} hinders GPUDirect ({{ $labels.check }})
          description: >-
            Jobs there are slow, or fail. Run `mlx-exporter doctor --url {{ $labels.instance }}` for the cure.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxgpudirectimpaired
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxUnexpectedSetting
        expr: |
          min without (port, maintenance, setting) (mlx:finding:timestamp{check=~"expected_firmware|expected_link_layer|expected_mtu|expected_setting", level=~"warning|critical"})
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxunexpectedsetting
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} is not set up as expected
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            It differs from what `expect` pins ({{ $labels.check }}). Run `mlx-exporter doctor --url
            {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxunexpectedsetting
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxVerbsMissing
        expr: |
          min without (check, level, device, pci_address, port, maintenance) (mlx:finding:timestamp{check="verbs_missing", level=~"warning|critical"})
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxverbsmissing
          summary: >-
            {{ $labels.instance }} lacks a verbs or rdma_cm device
          description: >-
            Programs cannot open an adapter, or cannot connect. Run `mlx-exporter doctor --url
            {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxverbsmissing
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxJobMemlockLow
        expr: |
          min without (check, level, device, pci_address, port, maintenance, launcher) (mlx:finding:timestamp{check="job_memlock", level=~"warning|critical"})
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxjobmemlocklow
          summary: >-
            Jobs on {{ $labels.instance }} may lock too little memory
          description: >-
            They can fail to register memory or to create queues. Run `mlx-exporter doctor --url
            {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxjobmemlocklow
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxArpFlux
        expr: |
          min without (check, level, device, pci_address, port, maintenance) (mlx:finding:timestamp{check="arp_flux", level=~"warning|critical"})
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxarpflux
          summary: >-
            The wrong adapter of {{ $labels.instance }} answers ARP, or none does
          description: >-
            Connections to its adapters can time out. Run `mlx-exporter doctor --url {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxarpflux
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxPcieSlow
        expr: |
          min without (port, maintenance) (mlx:finding:timestamp{check="pcie_bottleneck", level=~"warning|critical"})
        for: 10m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxpcieslow
          summary: >-
            PCIe limits {{ $labels.device }} on {{ $labels.instance }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            A PCIe link between card and CPU carries less than the port does. Run `mlx-exporter doctor --url
            {{ $labels.instance }}` to see which.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxpcieslow
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxPcieErrors
        expr: |
          min without (check, level, pci_address, port, maintenance) (mlx:finding:timestamp{check="pcie_errors", level=~"warning|critical"})
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxpcieerrors
          summary: >-
            Uncorrected PCIe errors on {{ $labels.device }} of {{ $labels.instance }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            The slot had {{ $labels.kind }} errors. Read them: `sudo dmesg -T | grep AER`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxpcieerrors
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxTemperatureHigh
        expr: |
          min without (check, level, pci_address, port, maintenance) (mlx:finding:timestamp{check="temperature", level=~"warning|critical"})
        for: 5m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxtemperaturehigh
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} is too hot
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            Sensor {{ $labels.sensor }} {{ with printf
            "mlx_temperature_celsius{instance=%q,device=%q,sensor=%q}" $labels.instance $labels.device
            $labels.sensor | query }}reads {{ . | first | value }} °C,{{ else }}is{{ end }} close to its
            limit. Run `mlx-exporter doctor --url {{ $labels.instance }}`, and check fans and airflow.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxtemperaturehigh
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxFirmwareMixed
        expr: |
          min without (check, level, port, maintenance) (mlx:finding:timestamp{check="mixed_firmware", level=~"warning|critical"})
        for: 1h
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxfirmwaremixed
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} has older firmware than another card
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            Both are the same kind of board. Run `mlx-exporter doctor --url {{ $labels.instance }}` for the
            versions.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxfirmwaremixed
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxFirmwareEvent
        expr: |
          min without (check, level, pci_address, port, maintenance) (mlx:finding:timestamp{check="firmware_event", level=~"info|warning|critical"})
          or mlx:central_event:timestamp{event=~"firmware_error|firmware_stalled|probe_failed|device_fatal|device_reset|recovery_failed|command_timeout"}
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxfirmwareevent
          summary: >-
            Firmware fault {{ $labels.event }} on {{ or $labels.origin_host $labels.instance }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            The driver reported that {{ $labels.device }} failed, stalled or was reset. Read its messages:
            `sudo dmesg -T | grep -E 'mlx[45]'`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxfirmwareevent
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxNicEvent
        expr: |
          min without (check, level, pci_address, port, maintenance) (mlx:finding:timestamp{check="nic_event", level=~"info|warning|critical"})
          or mlx:central_event:timestamp{event=~"tx_timeout|rx_timeout|high_temperature|pcie_power|pcie_error|iommu_fault"}
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxnicevent
          summary: >-
            NIC event {{ $labels.event }} on {{ or $labels.origin_host $labels.instance }}
            {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device
            }}
            {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
            {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact
            | reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-" }}
            {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}
          description: >-
            The driver reported a stuck queue, heat or a PCIe fault on {{ $labels.device }}. Read its
            messages: `sudo dmesg -T | grep -E 'mlx[45]'`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxnicevent
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxQueueEvent
        expr: |
          min without (check, level, pci_address, port, maintenance) (mlx:finding:timestamp{check="queue_event", level=~"info|warning|critical"})
          or mlx:central_event:timestamp{event=~"cq_error|qp_error|qp_access_error|qp_request_error|srq_error|wq_error"}
        labels: {severity: warning, owner: application}
        annotations:
          runbook: alerts/runbooks.md#mlxqueueevent
          summary: >-
            RDMA queue event {{ $labels.event }} on {{ or $labels.origin_host $labels.instance }}
          description: >-
            A queue on {{ $labels.device }} failed without a completion to say so. Run `mlx-exporter decode`
            on the log of the job that ran then.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxqueueevent
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxHistoryUnusable
        expr: |
          min without (check, level, device, pci_address, port, maintenance) (mlx:finding:timestamp{check="history_unusable", level=~"warning|critical"})
        for: 5m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxhistoryunusable
          summary: >-
            The exporter on {{ $labels.instance }} cannot use its record of faults or repairs
          description: >-
            A repair or a maintenance window may have gone unnoticed. Run `mlx-exporter doctor --url
            {{ $labels.instance }}`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxhistoryunusable
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - alert: MlxSurveyUnusable
        expr: |
          min without (check, level, device, pci_address, port, maintenance) (mlx:finding:timestamp{check="survey_unusable", level=~"info|warning|critical"})
        for: 30m
        labels: {severity: warning, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxsurveyunusable
          summary: >-
            The survey on {{ $labels.instance }} is {{ $labels.problem }}
          description: >-
            Alerts may name no switch port or cable, or an old one, and the light goes unchecked. Run
            `systemctl status mlx-exporter-survey`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxsurveyunusable
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}

      - record: mlx:setting:hosts
        expr: |
          count by (job, kind, setting, value) (mlx_host_setting_info)

      # The values that few hosts have, where a clear majority has the one in `usual`. One host alone is
      # no majority. Two versions that are each on more than a few hosts of a kind are an upgrade under
      # way, which may only just have reached another kind.
      - record: mlx:odd_setting:hosts
        expr: |
          (
            mlx:setting:hosts <= on (job, kind, setting) group_left () clamp_min(0.25 * sum by (job, kind, setting) (mlx:setting:hosts), 1)
            unless on (job, setting, value) (
              mlx:setting:hosts{setting=~"firmware|driver|kernel"} > on (job, kind, setting) group_left ()
                clamp_min(0.1 * sum by (job, kind, setting) (mlx:setting:hosts), 2)
              and on (job, kind, setting) count by (job, kind, setting) (
              mlx:setting:hosts{setting=~"firmware|driver|kernel"} > on (job, kind, setting) group_left ()
                clamp_min(0.1 * sum by (job, kind, setting) (mlx:setting:hosts), 2)
              ) > 1
            )
          )
          * on (job, kind, setting) group_left (usual) label_replace(
            sgn(mlx:setting:hosts > 1 >= on (job, kind, setting) group_left () (0.6666666666666666 * sum by (job, kind, setting) (mlx:setting:hosts))),
            "usual", "$1", "value", "(.*)"
          )

      # One series for each host and setting. Another number of adapters is another model, and no
      # difference, if the host has more than is usual, or many hosts fill the same slots. If it has far
      # fewer, it takes only several such hosts, and none if it does not tell its model.
      - record: mlx:setting_differs:info
        expr: |
          group without (kind) (
            mlx_host_setting_info * on (job, kind, setting, value) group_left (usual) mlx:odd_setting:hosts
          )
          unless on (job, instance, setting) (
            mlx_host_setting_info{setting="adapters"} and on (job, instance) (
              mlx_host_adapters > on (job, kind) group_left () quantile by (job, kind) (0.5, mlx_host_adapters)
              or mlx_host_adapters and on (job, kind, slots)
                count by (job, kind, slots) (mlx_host_adapters) >= on (job, kind) group_left ()
                clamp_min(floor(0.1 * count by (job, kind) (mlx_host_adapters)), 3)
              or mlx_host_adapters < on (job, kind) group_left () quantile by (job, kind) (0.5, mlx_host_adapters)
                - clamp_min(0.25 * quantile by (job, kind) (0.5, mlx_host_adapters), 1) and on (job, kind, slots)
                count by (job, kind, slots) (mlx_host_adapters) >= on (job, kind) group_left ()
                clamp_min(floor(0.01 * count by (job, kind) (mlx_host_adapters)), 3)
              or mlx_host_adapters{machine_model="unknown"} < on (job, kind) group_left () quantile by (job, kind) (0.5, mlx_host_adapters)
                - clamp_min(0.25 * quantile by (job, kind) (0.5, mlx_host_adapters), 1)
            )
          )

      - alert: MlxSettingDiffers
        expr: |
          mlx:setting_differs:info unless on (job, instance) mlx:finding:timestamp{check="maintenance"}
        for: 1h
        labels: {severity: info, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxsettingdiffers
          summary: >-
            {{ $labels.instance }} differs in {{ $labels.setting }}: {{ $labels.value }}, where like hosts
            have {{ $labels.usual }}
          description: >-
            It can look healthy alone, and still slow or fail the jobs that it joins. `mlx-exporter fleet`
            names the adapters and ports.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxsettingdiffers
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-fleet

      - record: mlx:firmware:devices
        expr: |
          count by (board_id, firmware_version) (mlx_device_info)

      # For what the notice above leaves out, such as an upgrade that stopped halfway.
      - alert: MlxFirmwareDrift
        expr: |
          group without (device, driver, model, numa_node, pci_address) (
            mlx_device_info{board_id!="", firmware_version!=""}
            and on (board_id, firmware_version) (
              2 * mlx:firmware:devices <= on (board_id) group_left () sum by (board_id) (mlx:firmware:devices)
            )
          )
          unless on (job, instance) mlx:setting_differs:info{setting="firmware"}
        for: 24h
        labels: {severity: info, owner: host}
        annotations:
          runbook: alerts/runbooks.md#mlxfirmwaredrift
          summary: >-
            {{ $labels.instance }} runs unusual firmware on {{ $labels.board_id }}
          description: >-
            For a day it has run {{ $labels.firmware_version }}, which at most half of such boards do. Compare
            with the query `count by (board_id, firmware_version) (mlx_device_info)`.
          runbook_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "runbooks" }}{{ end }}#mlxfirmwaredrift
          dashboard_url: >-
            {{ with query "mlx:site:info" }}{{ . | first | label "grafana" }}{{ end }}/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}
