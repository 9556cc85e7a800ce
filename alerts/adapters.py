"""The rules of adapters.yml."""

from alerts.model import AlertRule, Group, Record

GROUP = Group(
    "adapters",
    """
    Adapters, their firmware and their slots.
    """,
    [
        Record(
            "mlx:nic_fresh_event:timestamp",
            comment="""
                As for the first completion error. A line in a log only warns; if the adapter
                stays broken, the alerts that read sysfs page. link_down is routine while a netdev
                comes up.
            """,
            expr="""
                mlx_nic_last_event_timestamp_seconds{event!="link_down"} > time() - 3600
                unless
                mlx_nic_last_event_timestamp_seconds
                  == last_over_time(mlx_nic_last_event_timestamp_seconds{event!="link_down"}[1h] offset 5m)
            """,
        ),
        Record(
            "mlx:nic_routine_event:timestamp",
            comment="""
                What healthy hosts log. At boot mlx5 calls an empty cage unplugged, and some
                boards complain of their power. Only a host's own ports can tell whether a cage
                ever held a cable.
            """,
            expr="""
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
            """,
        ),
        AlertRule(
            "MlxFirmwareEvent",
            "warning",
            "host",
            when="The driver logged a firmware fault, a timeout or a reset",
            expr="""
                mlx:nic_fresh_event:timestamp{event=~"firmware_error|firmware_stalled|command_timeout"}
                or
                mlx:nic_fresh_event:timestamp{event=~"device_fatal|device_reset|recovery_failed"}
            """,
            summary="""
                Firmware fault {event} on {host} {{- range printf
                "mlx:device_fact:info{instance=%q,device=%q}" (or $labels.origin_host
                $labels.instance) $labels.device | query | sortByLabel "order" }}, {{ .Labels.fact
                {filter} }}{{ end }}
            """,
            description="""
                The driver reported that {device} failed, stalled or was reset. Read its messages:
                `sudo dmesg -T | grep -E 'mlx[45]'`.
            """,
        ),
        AlertRule(
            "MlxNicEvent",
            "warning",
            "host",
            when="""
                The driver logged a stuck queue, heat, too little power, an uncorrected PCIe error
                or an IOMMU fault
            """,
            expr="""
                mlx:nic_fresh_event:timestamp{event=~"tx_timeout|rx_timeout|high_temperature"}
                or
                mlx:nic_fresh_event:timestamp{event=~"pcie_power|pcie_error|iommu_fault"}
                  unless mlx:nic_routine_event:timestamp
            """,
            summary="""
                NIC event {event} on {host} {{- range printf
                "mlx:device_fact:info{instance=%q,device=%q}" (or $labels.origin_host
                $labels.instance) $labels.device | query | sortByLabel "order" }}, {{ .Labels.fact
                {filter} }}{{ end }}
            """,
            description="""
                The driver reported a stuck queue, heat or a PCIe fault on {device}. Read its
                messages: `sudo dmesg -T | grep -E 'mlx[45]'`.
            """,
        ),
        AlertRule(
            "MlxLinkEvent",
            "warning",
            "fabric",
            when="""
                A log reported a port or cable fault. An empty cage does not count, nor does
                `cable_unplugged` from a central source, which cannot tell the two apart
            """,
            expr="""
                (
                  mlx:nic_fresh_event:timestamp{event=~"port_down|port_error|path_migration_error"}
                  or
                  mlx:nic_fresh_event:timestamp{event=~"cable_unplugged|cable_error"}
                )
                unless mlx:nic_routine_event:timestamp
                unless on (job, instance, origin_host) mlx:rail_member:info
            """,
            summary="""
                Link event {event} on {host} {{- range printf
                "mlx:device_fact:info{instance=%q,device=%q}" (or $labels.origin_host
                $labels.instance) $labels.device | query | sortByLabel "order" }}, {{ .Labels.fact
                {filter} }}{{ end }}
            """,
            description="A log reported a fault of the port or cable of {device}. Run {doctor}.",
        ),
        AlertRule(
            "MlxQueueEvent",
            "warning",
            "application",
            when="A queue failed with an asynchronous event instead of a completion",
            expr="""
                mlx:nic_fresh_event:timestamp{event=~"cq_error|srq_error|wq_error"}
                or
                mlx:nic_fresh_event:timestamp{event=~"qp_error|qp_access_error|qp_request_error"}
            """,
            summary="RDMA queue event {event} on {host}",
            description="""
                A queue on {device} failed without a completion to say so. Run `mlx-exporter
                decode` on the log of the job that ran then.
            """,
        ),
        AlertRule(
            "MlxAdapterUnsupported",
            "warning",
            "host",
            when="The loaded OFED does not support this adapter",
            expr="mlx_adapter_supported == 0",
            wait="10m",
            summary="The driver stack on {instance} does not support its {model}",
            description="""
                The loaded OFED does not support the adapter at {pci_address}. Run {doctor} for a
                stack that does.
            """,
        ),
        AlertRule(
            "MlxAdapterWithoutDevice",
            "critical",
            "host",
            when="An adapter is on the PCI bus and has no RDMA device, for no harmless reason",
            comment="""
                The finding, unlike mlx_adapter_has_rdma_device, excuses bonds, guests and RoCE
                turned off. The last term carries a page through a restart of the exporter, here
                and below.
            """,
            expr="""
                mlx_finding_info{check=~"adapter_without_device|unsupported_adapter", level="critical"}
                or group without (alertname, alertstate, severity, owner) (ALERTS{alertname="MlxAdapterWithoutDevice"})
                  and on (job, instance) up == 0
                  unless on (job, instance) mlx:exporter_unsettled:info
            """,
            wait="10m",
            summary="The adapter at {pci_address} on {instance} has no RDMA device",
            description="It is on the PCI bus and of no use for RDMA ({check}). Run {doctor}.",
        ),
        AlertRule(
            "MlxAdapterVanished",
            "critical",
            "host",
            when="""
                A device that the host had in the last two hours is gone, and no guest or
                container has it
            """,
            comment="""
                The finding excuses a device that a container has taken. Without it this goes by
                counts, since udev and bonding rename devices.
            """,
            expr="""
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
            """,
            wait="5m",
            summary="""
                {{ or $labels.device "An RDMA device" }} has vanished from {instance}{facts}
            """,
            description="""
                The host had it in the last two hours. See if the adapter is still on the bus:
                `lspci -d 15b3:`.
            """,
        ),
        AlertRule(
            "MlxAdapterUnresponsive",
            "critical",
            "host",
            when="Reads of the device's sysfs files have hung for five minutes",
            expr="""
                mlx_device_responsive == 0
                or group without (alertname, alertstate, severity, owner) (ALERTS{alertname="MlxAdapterUnresponsive"})
                  and on (job, instance) up == 0
                  unless on (job, instance) mlx:exporter_unsettled:info
            """,
            wait="5m",
            summary="{device} on {instance} does not answer{facts}",
            description="""
                Reads of its sysfs files hang, so its firmware may be stuck. Read the driver's
                messages: `sudo dmesg -T | grep -E 'mlx[45]'`.
            """,
        ),
        AlertRule(
            "MlxPcieSlow",
            "warning",
            "host",
            when="A PCIe link between card and CPU carries less than the fastest port",
            expr='mlx_finding_info{check="pcie_bottleneck", level!="info"}',
            wait="10m",
            summary="PCIe limits {device} on {instance}{facts}",
            description="""
                A PCIe link between card and CPU carries less than the port does. Run {doctor} to
                see which.
            """,
        ),
        AlertRule(
            "MlxPcieErrors",
            "warning",
            "host",
            when="The slot counted an uncorrected PCIe error in the last ten minutes",
            expr='increase(mlx_pcie_errors_total{kind!="correctable"}[10m]) > 0',
            summary="Uncorrected PCIe errors on {device} of {instance}{facts}",
            description="The slot had {kind} errors. Read them: `sudo dmesg -T | grep AER`.",
        ),
        AlertRule(
            "MlxTemperatureHigh",
            "warning",
            "host",
            when="A sensor is within 10 °C of its limit, or an optical module within 3 °C",
            comment="Optics run close to their limit by design.",
            expr="""
                mlx_temperature_celsius >= (mlx_temperature_critical_celsius{sensor!~"Module.*"} > 0) - 10
                or
                mlx_temperature_celsius{sensor=~"Module.*"}
                  >= (mlx_temperature_critical_celsius{sensor=~"Module.*"} > 0) - 3
            """,
            wait="5m",
            summary="{device} on {instance} is too hot{facts}",
            description="""
                Sensor {sensor} reads {{ $value }} °C, close to its limit. Run {doctor}, and check
                fans and airflow.
            """,
        ),
        AlertRule(
            "MlxUnexpectedSetting",
            "warning",
            "host",
            when="Firmware, link layer or MTU is not what `expect` pins",
            expr='mlx_finding_info{check=~"expected_firmware|expected_link_layer|expected_mtu"}',
            wait="10m",
            summary="{device} on {instance} is not set up as expected{facts}",
            description="It differs from what `expect` pins ({check}). Run {doctor}.",
        ),
        Record(
            "mlx:firmware:devices",
            expr="count by (board_id, firmware_version) (mlx_device_info)",
        ),
        AlertRule(
            "MlxFirmwareDrift",
            "info",
            "host",
            when="""
                For a day, this host has run a firmware version that at most half of the boards
                with its id run
            """,
            expr="""
                group without (device, driver, model, numa_node, pci_address) (
                  mlx_device_info{board_id!="", firmware_version!=""}
                  and on (board_id, firmware_version) (
                    2 * mlx:firmware:devices <= on (board_id) group_left () sum by (board_id) (mlx:firmware:devices)
                  )
                )
            """,
            wait="24h",
            summary="{instance} runs unusual firmware on {board_id}",
            description="""
                For a day it has run {firmware_version}, which at most half of such boards do.
                Compare with the query `count by (board_id, firmware_version) (mlx_device_info)`.
            """,
        ),
    ],
)
