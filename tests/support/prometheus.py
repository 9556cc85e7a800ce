"""A real Prometheus."""

import json
from urllib.parse import urlencode

import yaml

from tests.support.server import ANY_LOOPBACK_PORT, Server
from tests.support.tools import tool
from tests.support.waiting import wait_for


def _static(servers):
    return [{"targets": [server.address for server in servers]}]


class Prometheus(Server):
    """Scrapes `exporters` and evaluates `rule_files` at one interval."""

    def __init__(self, directory, exporters, *, rule_files=(), alertmanager=None, interval="1s"):
        super().__init__(directory)
        self.config = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "rule_files": [str(path) for path in rule_files],
            "scrape_configs": [{"job_name": "mlx-exporter", "static_configs": _static(exporters)}],
        }
        if alertmanager:
            targets = {"static_configs": _static([alertmanager])}
            self.config["alerting"] = {"alertmanagers": [targets]}

    def command(self):
        config_file = self.directory / "prometheus.yml"
        config_file.write_text(yaml.safe_dump(self.config))
        return [
            tool("prometheus"),
            f"--config.file={config_file}",
            f"--storage.tsdb.path={self.directory / 'data'}",
            f"--web.listen-address={self.address or ANY_LOOPBACK_PORT}",
            # An alert that fires before Alertmanager is discovered would wait a minute.
            "--rules.alert.resend-delay=1s",
        ]

    def api(self, endpoint, **parameters):
        response = self.get(f"/api/v1/{endpoint}?{urlencode(parameters)}")
        assert response.status == 200, response.text
        return json.loads(response.body)["data"]

    def query(self, expression):
        """An instant vector, as a list of (labels, value)."""
        result = self.api("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def wait_for_series(self, expression):
        return wait_for(lambda: self.query(expression), expression)
