"""What the page's tests do to a host, and how they ask its judge."""

import json

from tests.support.waiting import wait_for

FIRMWARE_STALLED = (
    "mlx5_core 0000:11:00.0: poll_health:801:(pid 0): "
    "device's health compromised - reached miss count\n"
)


def health(exporter):
    return json.loads(exporter.get("/api/v1/health").body)


def change(exporter, card, files):
    """Change port 1, between two readings."""
    health(exporter)
    for name, value in files.items():
        staged = card / "staged"
        staged.write_text(f"{value}\n")
        staged.replace(card / "ports/1" / name)
    health(exporter)


def wait_for_probe(exporter, total):
    wait_for(lambda: exporter.scrape().total(total), total)
