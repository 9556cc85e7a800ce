"""Decode RDMA faults. These names are the Python API; the rest is internal."""

from mlx_exporter.api import scan, scan_all
from mlx_exporter.catalogue.layout import DecodeError, ErrorCqe, decode_cqe
from mlx_exporter.logs.parse.fault import CompletionError, LoggedFault
from mlx_exporter.version import __version__

__all__ = [
    "CompletionError",
    "DecodeError",
    "ErrorCqe",
    "LoggedFault",
    "__version__",
    "decode_cqe",
    "scan",
    "scan_all",
]
