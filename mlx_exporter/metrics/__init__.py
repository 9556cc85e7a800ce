"""Every metric name lives here."""

from mlx_exporter.runtime.footprint import import_without

# Only its own HTTP server and its Pushgateway client use these, which would take 2 MiB.
import_without("prometheus_client", "http.server", "urllib.request", "wsgiref.simple_server")
