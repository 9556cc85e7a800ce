"""Rendering the chart with Helm, and values that reach all of it."""

import json

import yaml

from tests.support.paths import ROOT
from tests.support.tools import run, tool

CHART = ROOT / "deploy" / "helm" / "mlx-exporter"
IMAGE = "--set=image.repository=mlx-exporter"
SECRETS = "/etc/mlx-exporter-secrets"
EVERYTHING = {
    "config": {"probes": [{"name": "self", "device": "mlx5_0", "size": 8388608}]},
    "webConfig": {
        "tls_server_config": {
            "cert_file": f"{SECRETS}/tls/tls.crt",
            "key_file": f"{SECRETS}/tls/tls.key",
        },
    },
    "survey": {"enabled": True, "lldp": True, "nodeNameMap": '0x1 "leaf1"\n'},
    "secrets": ["tls"],
    "extraArgs": ["--log.level=debug"],
    "podAnnotations": {"team": "fabric"},
    "priorityClassName": "system-node-critical",
    "podMonitor": {"enabled": True, "labels": {"release": "a"}, "tlsConfig": {"serverName": "b"}},
    "prometheusRule": {"enabled": True, "labels": {"release": "a"}},
    "dashboards": {"enabled": True},
}
# Each place where Kubernetes wants text, and Helm would read a number or a boolean.
_LABELS = {"weight": 1, "on": True, "off": False, "zero": 0, "large": 20260101, "half": 0.5}
_TERM = {"matchExpressions": [{"key": "rails", "operator": "In", "values": [8, True]}]}
NOT_TEXT = {
    "image": {"tag": 20260101},
    "imagePullSecrets": [{"name": 20260101}],
    "secrets": [20260101],
    "extraArgs": ["--log.level", 20260101],
    "priorityClassName": 1,
    "nodeSelector": _LABELS,
    "podAnnotations": _LABELS,
    "tolerations": [{"key": "gpu", "value": True, "effect": "NoExecute", "tolerationSeconds": 5}],
    "affinity": {
        "nodeAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": _TERM}]
        }
    },
    "podMonitor": {"enabled": True, "labels": _LABELS},
    "prometheusRule": {"enabled": True, "labels": _LABELS},
    "dashboards": {"enabled": True, "labels": _LABELS, "annotations": _LABELS},
}


def render(values, *flags, chart=CHART):
    command = tool("helm"), "template", "mlx-exporter", chart, IMAGE, "--values=-", *flags
    documents = yaml.safe_load_all(run(*command, input=json.dumps(values)).stdout)
    return {(d["kind"], d["metadata"]["name"]): d for d in documents if d}


def pod_of(objects):
    pod = objects["DaemonSet", "mlx-exporter"]["spec"]["template"]["spec"]
    return pod, pod["containers"][0]
