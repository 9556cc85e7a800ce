"""Input series as the exporter would give them, and the alerts that promtool makes of them.

`test_carrying.py` compares `lost_port` and `drops` with the real judge. Times are in steps.
"""

import json
import re
from dataclasses import dataclass

import yaml

from tests.alerts.needed import needed_rules
from tests.alerts.rules import groups_in
from tests.support.paths import RULE_FILES
from tests.support.tools import run, tool

FINDING = "mlx_finding_since_timestamp_seconds"
_PORT_DOWN_SECONDS, _RECENT_SECONDS = 240, 300
_GROUP_ORDER = ["site", "exporter", "links", "traffic", "adapters", "probes", "cqe", "setup"]
_PAIR = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*")')


def selector(name, /, **labels):
    known = (f'{key}="{value}"' for key, value in labels.items() if value not in (None, ""))
    return name + "{" + ", ".join(known) + "}"


def labels_of(text):
    return {name: json.loads(value) for name, value in _PAIR.findall(text)}


def between(start, end, value):
    """The series has this value from step `start`, and is gone at step `end`."""
    return " ".join(["_"] * start + [str(value)] * (end - start) + ["stale"])


def finding(check, level, start, end=99, *, since=None, step_seconds=60, **labels):
    since = (start if since is None else since) * step_seconds
    series = selector(FINDING, check=check, level=level, **labels)
    return {series: between(start, end, since)} if start < end else {}


def lost_port(start, end=99, *, step_seconds=60, **labels):
    """A port that was active is down: a warning for four minutes, and then critical."""
    lasts = min(start + _PORT_DOWN_SECONDS // step_seconds, end)
    labels |= {"needed": "true", "since": start, "step_seconds": step_seconds}
    warning = finding("port_down", "warning", start, lasts, **labels)
    return warning | finding("port_down", "critical", lasts, end, **labels)


def drops(*steps, step_seconds=60, **labels):
    """How many of the drops at these steps were in the last five minutes."""
    recent = _RECENT_SECONDS // step_seconds
    counts = [
        sum(now - recent < at <= now for at in steps) for now in range(max(steps) + recent + 1)
    ]
    values = " ".join(str(count or "stale") for count in counts)
    return {selector("mlx_link_recent_drops", **labels): values}


@dataclass
class Fired:
    labels: dict
    summary: str
    description: str


def firing(folder, inputs, alerts, minute, rule_files=RULE_FILES):
    """Those of `alerts` that fire at that minute. promtool prints them as unexpected."""
    checks = [{"alertname": name, "eval_time": f"{minute}m", "exp_alerts": []} for name in alerts]
    return unexpected(run(*promtool(folder, inputs, rule_files, alert_rule_test=checks), status=1))


def unexpected(done):
    printed = re.findall(r"Labels:(\{.*\})\s+Annotations:(\{.*\})", done.stdout + done.stderr)
    assert printed, done.stdout + done.stderr
    found = [map(labels_of, own) for own in printed]
    return [Fired(labels, words["summary"], words["description"]) for labels, words in found]


def promtool(folder, inputs, rule_files, step_seconds=60, **checks):
    """The command that runs one scenario."""
    series = [{"series": name, "values": values} for name, values in inputs.items()]
    scenario = {"interval": f"{step_seconds}s", "input_series": series, **checks}
    groups = [name for name in _GROUP_ORDER if name in {path.stem for path in rule_files}]
    settings = {
        "group_eval_order": [f"mlx-{name}" for name in groups],
        "evaluation_interval": f"{step_seconds}s",
    }
    return _command(folder, scenario, rule_files, settings)


def run_each(folder, path, scenarios):
    """With the rules and the settings of the scenario file at `path`."""
    settings = yaml.load(path.read_text(), yaml.CSafeLoader)
    rule_files = [own for glob in settings["rule_files"] for own in sorted(path.parent.glob(glob))]
    assert scenarios
    for scenario in scenarios:
        assert "SUCCESS" in run(*_command(folder, scenario, rule_files, settings)).stdout


def _command(folder, scenario, rule_files, settings):
    groups = [group for path in rule_files for group in groups_in(path)]
    series = (given["series"] for given in scenario["input_series"])
    needed = needed_rules(
        [rule for group in groups for rule in group["rules"]],
        [labels_of(own) | {"__name__": own.partition("{")[0]} for own in series],
    )
    # Annotations are expanded at every step, and only the checks of an alert show them.
    named = {check["alertname"] for check in scenario.get("alert_rule_test", ())}

    def reduced(group):
        rules = (rule for rule in group["rules"] if rule in needed)
        rules = [own if own.get("alert") in named else own | {"annotations": {}} for own in rules]
        return group | {"rules": rules}

    files = {
        "needed-rules.yml": {"groups": list(map(reduced, groups))},
        "scenario.yml": settings | {"rule_files": ["needed-rules.yml"], "tests": [scenario]},
    }
    for name, content in files.items():
        (folder / name).write_text(yaml.dump(content, Dumper=yaml.CSafeDumper))
    return tool("promtool"), "test", "rules", folder / "scenario.yml"
