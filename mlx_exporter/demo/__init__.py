"""Simulated hosts for `mlx-exporter demo`. Only inputs are simulated, never metrics or findings."""
