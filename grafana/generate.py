"""Every dashboard, as the text of its JSON file."""

import re
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.cqe import cqe_dashboard
from grafana.fleet import fleet_dashboard
from grafana.layout import IN_WORKLOAD
from grafana.node import node_dashboard

OUTPUT_DIRECTORY = Path(__file__).with_name("dashboards")
_CHOSEN = re.compile(r'(\w*instance)=~\\"\$instance\\"')
_OF_SCRAPED = re.compile(r'(?<![\w:])(mlx_\w+|up)\{[^{}]*?\binstance=~\\"\$instance')


def generate() -> dict[str, str]:
    encoder = JSONEncoder(sort_keys=True, indent=2)
    boards = {"fleet": fleet_dashboard(), "node": node_dashboard(), "cqe": cqe_dashboard()}
    files = {f"{name}.json": encoder.encode(board) + "\n" for name, board in boards.items()}
    # Grafana does not escape the value of a variable that takes one choice. As a regular
    # expression, an instance such as [::1]:19683 would not match itself.
    files["node.json"] = files["node.json"].replace("instance=~", "instance=")
    # The others narrow the chosen instances to the hosts of the chosen Slurm jobs and pods.
    for name in "fleet.json", "cqe.json":
        files[name] = _CHOSEN.sub(rf'\g<0>, \1=~\\"{IN_WORKLOAD}\\"', files[name])
        # Every scraped series has an instance, so it changes no result if the pattern also matches
        # none. But Prometheus then subtracts the hosts that are not chosen, which with All is no
        # work, where it would otherwise merge the series of every host for each selector.
        files[name] = _OF_SCRAPED.sub(r"\g<0>|", files[name])
    return files
