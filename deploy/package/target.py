"""What is built, for which machines, and where."""

import runpy
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
HERE = Path(__file__).resolve().parent
BUILD = ROOT / "build" / "package"

NAME = "mlx-exporter"
# Not imported: the build does not install the exporter's dependencies for itself.
VERSION: str = runpy.run_path(str(ROOT / "mlx_exporter" / "version.py"))["__version__"]
SUMMARY = "Prometheus exporter for RDMA errors, counters and probes"
DESCRIPTION = "It brings its own Python, and alert rules, runbooks and dashboards."
# The units and hooks name this folder.
PREFIX = Path("/opt/mlx-exporter")
PYTHON = "3.12"
# That of RHEL 8.
GLIBC = "2.28"


class Architecture(NamedTuple):
    name: str
    conda: str
    debian: str


ARCHITECTURES = {
    "x86_64": Architecture("x86_64", "linux-64", "amd64"),
    "aarch64": Architecture("aarch64", "linux-aarch64", "arm64"),
}
