"""A real Alertmanager."""

import json

import yaml

from tests.support.paths import ROOT
from tests.support.server import ANY_LOOPBACK_PORT, Server
from tests.support.tools import run, tool


def example_config(webhook, seconds=0):
    """The shipped routing, with every receiver sent to `webhook`. None keeps its waits."""
    config = yaml.safe_load((ROOT / "deploy" / "alertmanager.yml").read_text())
    routes = [config["route"]]
    for route in routes if seconds is not None else ():
        route |= {"group_wait": f"{seconds}s", "group_interval": f"{seconds or 1}s"}
        routes += route.get("routes", ())
    for receiver in config["receivers"]:
        for hook in receiver.get("webhook_configs", ()):
            hook["url"] = webhook.url
    return config


class Alertmanager(Server):
    def __init__(self, directory, config):
        super().__init__(directory)
        self.config = config

    def command(self):
        config_file = self.directory / "alertmanager.yml"
        config_file.write_text(yaml.safe_dump(self.config))
        return [
            tool("prometheus-alertmanager"),
            f"--config.file={config_file}",
            f"--storage.path={self.directory / 'data'}",
            f"--web.listen-address={self.address or ANY_LOOPBACK_PORT}",
            # By default it would gossip on every interface.
            "--cluster.listen-address=",
        ]

    def add(self, **labels):
        pairs = (f'{name}="{value}"' for name, value in labels.items())
        run(tool("amtool"), f"--alertmanager.url={self.url}", "alert", "add", *pairs)

    def uninhibited(self):
        """The labels of the alerts that would be sent."""
        response = self.get("/api/v2/alerts?inhibited=false")
        assert response.status == 200, response.text
        return [alert["labels"] for alert in json.loads(response.body)]
