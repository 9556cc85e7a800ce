from alerts import adapters, completions, exporter, links, probes, setup, traffic
from alerts.advice import RUNBOOKS, with_current_advice
from alerts.model import to_yaml

for module in adapters, completions, exporter, links, probes, setup, traffic:
    path = RUNBOOKS.with_name("rules") / f"{module.GROUP.name}.yml"
    path.write_text(to_yaml(module.GROUP), "utf-8")
RUNBOOKS.write_text(with_current_advice(RUNBOOKS.read_text("utf-8")), "utf-8")
