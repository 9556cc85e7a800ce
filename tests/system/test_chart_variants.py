"""What the chart renders from many values, under a real API server's strict validation."""

import json

import pytest

from tests.deploy.chart import CHART, EVERYTHING, IMAGE, NOT_TEXT
from tests.support.paths import ROOT
from tests.system.cluster import fresh_cluster
from tests.system.kubernetes_page import VALUES_EXAMPLES

ALL_KINDS = "--set=podMonitor.enabled=true,prometheusRule.enabled=true,dashboards.enabled=true"
FLAGS = [
    *(f"--set-file=config={path}" for path in sorted(ROOT.glob("deploy/examples/*.yml"))),
    "--set=maxUnavailable=3,imagePullSecrets[0].name=pull,resources.limits.memory=256Mi",
    "--set=image.tag=1.10,dashboards.labels.grafana_dashboard=1,podMonitor.labels.scrape=true",
    "--set=logDirectories={/var/log/pods,/var/lib/docker/containers,/var/log/pods},secrets={a,a}",
    "--set=tolerations=,logDirectories=null,resources=null,podMonitor.interval=",
    "--set-string=port=9100,maxUnavailable=2",
]
VALUES = {
    "defaults": "{}",
    "everything": json.dumps(EVERYTHING),
    "numbers and booleans": json.dumps(NOT_TEXT),
    **{f"the manual's {text.partition(':')[0]}": text for text in VALUES_EXAMPLES},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with fresh_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_operator_crds()
        yield cluster


def validate(cluster, *flags, name="mlx-exporter", values="{}"):
    """As GitOps tools do it: rendered without the cluster, and then applied."""
    command = "helm", "template", name, CHART, IMAGE, ALL_KINDS, "--values=-", *flags
    manifests = cluster.run(*command, input=values).stdout
    command = "kubectl", "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors"
    made = cluster.run(*command, "--filename=-", input=manifests).stdout

    kinds = {line.partition("/")[0].partition(".")[0] for line in made.splitlines()}
    assert kinds == {"configmap", "daemonset", "podmonitor", "prometheusrule"}


@pytest.mark.parametrize("flag", FLAGS, ids=lambda flag: flag.replace(f"{ROOT}/", "")[:50])
def test_flags(cluster, flag):
    validate(cluster, flag)


@pytest.mark.parametrize("name", VALUES)
def test_values(cluster, name):
    validate(cluster, values=VALUES[name])


@pytest.mark.parametrize("name", ["1", "1.0", "1e3", "true", "no", "null", "r" * 53])
def test_release_names(cluster, name):
    validate(cluster, name=name)


def test_a_namespace_that_looks_like_a_number(cluster):
    cluster.run("kubectl", "create", "namespace", "2026")

    validate(cluster, "--namespace=2026")
