"""What the demo's cluster serves over HTTP, and the alerts that the shipped rules make of it."""

import json
import re
import time
from contextlib import closing
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from mlx_exporter.demo.cluster import Cluster, add_faulty_hosts
from mlx_exporter.demo.slow_job import add_slow_job
from tests.alerts.scenarios import labels_of, promtool, selector
from tests.support.exporter import MLX_EXPORTER
from tests.support.paths import RULE_FILES
from tests.support.tools import run

pytestmark = pytest.mark.xdist_group("demo_cluster")

SILENT = "gpu016"
MINUTES = 3


@pytest.fixture(scope="module")
def addresses(tmp_path_factory):
    """By `instance`, as Prometheus is given them."""
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        add_faulty_hosts(cluster)
        add_slow_job(cluster)
        with cluster.serving():
            targets = json.loads(cluster.targets_file.read_text())
            yield {own["labels"]["instance"]: own["targets"][0] for own in targets}


def get(address, path):
    with build_opener(ProxyHandler({})).open(f"http://{address}{path}") as response:
        return response.read().decode()


def scraped(addresses):
    """Times are moved, since promtool's clock begins at 0."""
    now, series = time.time(), {}
    for host, address in addresses.items():
        series[selector("up", job="demo", instance=host)] = int(host != SILENT)
        text = "" if host == SILENT else get(address, "/metrics")
        for family in text_string_to_metric_families(text):
            for name, labels, value, *_ in family.samples:
                shift = now if name.endswith("_timestamp_seconds") else 0
                series[selector(name, job="demo", instance=host, **labels)] = value - shift
    return series


def test_the_alerts_fit_the_faults_and_accuse_no_sound_host(addresses, tmp_path):
    inputs = {name: f"{value:f}x{MINUTES}" for name, value in scraped(addresses).items()}
    # Pending alerts count too, since some wait for an hour or a day.
    check = {"expr": "ALERTS", "eval_time": f"{MINUTES}m", "exp_samples": []}

    done = run(*promtool(tmp_path, inputs, RULE_FILES, promql_expr_test=[check]), status=1)

    alerts = map(labels_of, re.findall(r'\{__name__="ALERTS.*?"\}', done.stdout + done.stderr))
    assert {(own["alertname"], own.get("instance") or own["switch_id"]) for own in alerts} == {
        ("MlxSwitchDown", "0x000000000020000b"),
        ("MlxLinkFlapping", "gpu014"),
        ("MlxLinkUnrepaired", "gpu009"),
        ("MlxLinkSlow", "gpu007"),
        ("MlxGpuDirectImpaired", "gpu003"),
        *(("MlxSettingDiffers", f"gpu{number:03}") for number in (3, 5, 7, 12)),
        *(("MlxSettingDiffers", f"roce{number:02}") for number in (2, 4, 7)),
    }


def test_a_status_page_says_that_it_is_simulated_and_has_its_hosts_own_command(addresses):
    page = get(addresses["gpu014"], "/")

    assert "This host is simulated" in page
    assert re.search(r">mlx-exporter repaired --config.file \S+/gpu014/config.yml", page)


def test_a_sweep_is_refused_with_the_reason(addresses, tmp_path):
    (secret := tmp_path / "secret").touch(0o600)
    secret.write_text("0123456789abcdef" * 4)
    hosts = ",".join(addresses[name] for name in ("gpu001", "gpu002", "gpu004"))

    done = run(MLX_EXPORTER, "sweep", "--secret-file", secret, "--hosts", hosts, status=1)

    assert "it is simulated, and a sweep or probe needs real RDMA" in " ".join(done.stdout.split())
