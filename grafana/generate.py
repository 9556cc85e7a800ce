"""Every dashboard, as the text of its JSON file."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.cqe import cqe_dashboard
from grafana.fleet import fleet_dashboard
from grafana.node import node_dashboard

OUTPUT_DIRECTORY = Path(__file__).with_name("dashboards")


def generate() -> dict[str, str]:
    encoder = JSONEncoder(sort_keys=True, indent=2)
    boards = {"fleet": fleet_dashboard(), "node": node_dashboard(), "cqe": cqe_dashboard()}
    files = {f"{name}.json": encoder.encode(board) + "\n" for name, board in boards.items()}
    # Grafana does not escape the value of a variable that takes one choice. As a regular
    # expression, an instance such as [::1]:19683 would not match itself.
    files["node.json"] = files["node.json"].replace("instance=~", "instance=")
    return files
