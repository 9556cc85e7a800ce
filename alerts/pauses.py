"""The victims of pauses. The page of a storm lists them, so none has an alert of its own."""

from alerts.findings import CARRIED
from alerts.model import AlertRule, Record
from alerts.templates import FLEET_DASHBOARD

RULES: list[Record | AlertRule] = [
    Record(
        "mlx:host_paused:info",
        comment="The hosts that the network pauses. The exporter leaves out a storm's source.",
        expr=f'group by (job, instance) ({CARRIED}{{check="paused"}})',
    ),
    AlertRule(
        "MlxHostsPaused",
        "warning",
        "fabric",
        comment="The wait outlasts the minutes by which victims precede and follow their source.",
        expr=f"""
            count by (job) (mlx:host_paused:info)
            unless on (job) {CARRIED}{{check="pause_storm", level="critical"}}
        """,
        wait="10m",
        summary="""
            The network pauses {{ $value }} host{{ if gt $value 1.0 }}s{{ end }}, and no stalled
            host is known
        """,
        description="""
            The source may be a switch, a busy host, or a host with no exporter.{victims}{pause_senders}
            Run `mlx-exporter doctor --url HOST` for a paused link's switch port, and follow the
            pauses from there.
        """,
        dashboard=FLEET_DASHBOARD,
    ),
]
