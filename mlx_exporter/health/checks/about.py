"""A finding about a device."""

from mlx_exporter.catalogue.finding import Finding, Severity
from mlx_exporter.host.snapshot import Device


def about(device: Device, check: str, severity: Severity, message: str, advice: str) -> Finding:
    return Finding(check, severity, message, advice, device.name, device.facts.pci_address)
