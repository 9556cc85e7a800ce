"""The documented commands, each test on a cluster of its own that starts with nothing."""

import pytest
import yaml

from mlx_exporter.version import __version__
from tests.support.paths import FIXTURES, ROOT
from tests.support.waiting import wait_for, wait_until_equal
from tests.system.cluster import PATIENCE_SECONDS, fresh_cluster
from tests.system.kubernetes_page import documented

INSTALL = documented("helm upgrade --install")
CHART = "deploy/helm/mlx-exporter"
FIRST_RELEASE = FIXTURES / "chart-0.1.0.tgz"
NAMESPACE = "monitoring"
DASHBOARDS = len(list((ROOT / "grafana" / "dashboards").glob("*.json")))


@pytest.fixture
def cluster(tmp_path):
    with fresh_cluster(tmp_path) as cluster:
        cluster.add_node("gpu1", taints=[{"key": "nvidia.com/gpu", "effect": "NoSchedule"}])
        cluster.add_node("windows1", {"kubernetes.io/os": "windows"})
        yield cluster


def kinds(cluster, wanted="configmap,daemonset,podmonitor,prometheusrule"):
    return sorted(item["kind"] for item in cluster.get(wanted, NAMESPACE))


def config(cluster):
    (text,) = filter(None, (m["data"].get("config.yml") for m in cluster.get("cm", NAMESPACE)))
    return yaml.safe_load(text)


def checksum(holder):
    return holder["metadata"]["annotations"]["checksum/config"]


def wait_for_pod(cluster):
    """The only pod, once it is of the DaemonSet's latest template."""
    (daemonset,) = cluster.get("daemonset", NAMESPACE)
    wait_until_equal(
        lambda: [checksum(pod) for pod in cluster.get("pod", NAMESPACE)],
        [checksum(daemonset["spec"]["template"])],
        "the pods' checksums",
        timeout=PATIENCE_SECONDS,
    )
    return cluster.get("pod", NAMESPACE)[0]


def test_from_a_fresh_cluster_to_removal(cluster):
    notes = cluster.run(*INSTALL).stdout

    assert "WARNING: no PodMonitor" in notes
    assert "WARNING: no PrometheusRule" in notes
    pod = wait_for_pod(cluster)
    (term,) = pod["spec"]["affinity"]["nodeAffinity"][
        "requiredDuringSchedulingIgnoredDuringExecution"
    ]["nodeSelectorTerms"]
    assert term["matchFields"][0]["values"] == ["gpu1"]
    assert pod["spec"]["containers"][0]["image"] == documented("docker push")[-1]
    default = config(cluster)

    cluster.add_operator_crds()
    assert "WARNING" not in cluster.run(*INSTALL).stdout
    maps = ["ConfigMap"] * (1 + DASHBOARDS)
    assert kinds(cluster) == [*maps, "DaemonSet", "PodMonitor", "PrometheusRule"]
    assert wait_for_pod(cluster)["metadata"]["uid"] == pod["metadata"]["uid"]

    cluster.run(*INSTALL, "--set=config.expect[0].active_ports=8")
    assert config(cluster) == default | {"expect": [{"active_ports": 8}]}
    assert checksum(wait_for_pod(cluster)) != checksum(pod)

    cluster.run(*documented("helm rollback"))
    assert config(cluster) == default
    assert checksum(wait_for_pod(cluster)) == checksum(pod)

    cluster.run(*documented("helm uninstall"))
    assert kinds(cluster) == []
    wait_until_equal(lambda: kinds(cluster, "pod"), [], "the pods", timeout=PATIENCE_SECONDS)


def test_pod_security_refuses_the_pods_until_the_documented_label_is_set(cluster):
    cluster.run("kubectl", "create", "namespace", NAMESPACE)
    level = "pod-security.kubernetes.io/enforce=baseline"
    cluster.run("kubectl", "label", "namespace", NAMESPACE, level)

    cluster.run(*INSTALL)

    def refusals():
        events = cluster.get("event", NAMESPACE)
        return [event["message"] for event in events if event["reason"] == "FailedCreate"]

    assert "violates PodSecurity" in wait_for(refusals, "a refusal", timeout=PATIENCE_SECONDS)[0]
    assert kinds(cluster, "pod") == []

    cluster.run(*documented("kubectl label"))

    wait_for_pod(cluster)


def test_the_first_release_upgrades_with_its_values_and_comes_back(cluster):
    own = {"logs": [{"name": "pods", "type": "file", "paths": ["/var/log/pods/a_*/*/*.log"]}]}
    cluster.add_operator_crds()
    old = [FIRST_RELEASE if word == CHART else word for word in INSTALL]
    cluster.run(*old, "--values=-", input=yaml.safe_dump({"config": own}))
    before = kinds(cluster)

    cluster.run("helm", "upgrade", "mlx-exporter", CHART, "-n", NAMESPACE, "--reuse-values")

    assert (config(cluster), kinds(cluster)) == (own, before)
    assert wait_for_pod(cluster)["spec"]["containers"][0]["image"].endswith(f":{__version__}")

    cluster.run(*documented("helm rollback"))

    assert wait_for_pod(cluster)["spec"]["containers"][0]["image"].endswith(":0.1.0")
