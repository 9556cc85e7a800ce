"""The top of the node dashboard: the host's verdict, and the findings and alerts behind it."""

from grafana import fabric, incident, shared
from grafana.columns import CHECK_MEANING, LEVEL, NARROW_DEVICE, Column
from grafana.levels import findings
from grafana.panels import Panel, listing, number
from grafana.queries import UP, of, or_zero


def health_panels() -> list[Panel]:
    problems = findings("critical|warning")
    ranked = " or ".join(
        f"{rank} * group by (level, check, device, pci_address) ({findings(level)})"
        for rank, level in enumerate(("info", "warning", "critical"))
    )
    return [
        incident.host_verdict(),
        number(
            "Exporter down",
            "1 if the last scrape failed. Current values on this page are then missing.",
            f"max(1 - {UP})",
        ),
        number(
            "Problems found",
            "Warnings and critical findings that `mlx-exporter doctor --url` would report now.",
            or_zero(f"count({problems})"),
        ),
        number(
            "Active ports",
            "Ports that can carry traffic. Fewer than are cabled means that a link is down.",
            f"sum({of('mlx_port_state_id')} >= bool 4)",
            alarm=None,
        ),
        shared.logged_errors(),
        shared.probes_failing(),
        number(
            "Log sources down",
            "Sources that cannot be read. While any is down, errors may go uncounted.",
            f"sum(1 - {of('mlx_log_source_up')})",
            alarm="orange",
            absent="No logs",
        ),
        listing(
            "Findings",
            "Run `mlx-exporter doctor --url` on the host, or open its status page, for the remedy. "
            "Those at the level info are no problem.",
            {
                "level": LEVEL,
                "check": Column("Check", width=190),
                "device": NARROW_DEVICE,
                "pci_address": Column("PCI address", width=120),
                "meaning": CHECK_MEANING,
            },
            {f'label_join({ranked}, "meaning", "/", "level", "check")': None},
            sort="Value",
            width=14,
            height=8,
        ),
        incident.firing_alerts(with_host=False, width=10),
        incident.own_role(10),
        shared.nic_events(with_host=False, width=14),
        fabric.bad_links(with_host=False, width=24),
    ]
