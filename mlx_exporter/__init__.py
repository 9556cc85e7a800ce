"""Decode RDMA completion errors. These names are the Python API; the rest is internal."""

from mlx_exporter.cqe.layout import DecodeError, ErrorCqe, decode_cqe
from mlx_exporter.parse.stream import scan
from mlx_exporter.parse.views import CompletionError
from mlx_exporter.version import __version__

__all__ = ["CompletionError", "DecodeError", "ErrorCqe", "__version__", "decode_cqe", "scan"]
