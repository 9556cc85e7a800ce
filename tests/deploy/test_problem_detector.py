"""The node-problem-detector plugin, against a real exporter. The detector itself is not run."""

import json
from pathlib import PurePosixPath

import pytest
import yaml

from mlx_exporter.catalogue.checks import HELD_CHECKS
from tests.deploy.rdma_host import RdmaHost
from tests.host.trees import add_adapter
from tests.support.paths import ROOT
from tests.support.tools import run

FOLDER = ROOT / "deploy" / "kubernetes"
HEALTHY, PROBLEM, UNKNOWN = 0, 1, 2


def ask(server, status, host_ip="127.0.0.1", **settings):
    # No PATH: the detector's image has next to nothing beside bash.
    env = {"PATH": "/nonexistent", "HOST_IP": host_ip, **settings}
    done = run(FOLDER / "rdma-health", server.address.split(":")[1], env=env, status=status)
    assert not done.stderr
    return done.stdout


@pytest.fixture
def host(start_exporter, tmp_path):
    return RdmaHost(start_exporter, tmp_path)


def test_a_critical_finding_is_a_problem_and_the_worst_is_named(host):
    ask(host.exporter, HEALTHY)
    host.drop_link(0, times=1)
    ask(host.exporter, HEALTHY)

    host.drop_link(1, times=3)

    message = ask(host.exporter, PROBLEM)
    assert message == "mlx5_1 link_flapping: The link of port 1 went down 3 times in 12h.\n"


def test_a_bad_link_stays_a_problem_until_it_is_repaired(host):
    host.plug_in("SN1")
    host.drop_link(0, times=3)
    host.drop_link(1, times=1)

    host.let_drops_age()
    assert ask(host.exporter, PROBLEM).startswith("mlx5_0 link_flapping: The link of port 1 went")

    host.plug_in("SN2")
    assert ask(host.exporter, PROBLEM).startswith("mlx5_0 repair_on_trial: ")

    host.repair()
    ask(host.exporter, HEALTHY)


def test_it_knows_every_check_whose_fault_is_held():
    assert "|".join(HELD_CHECKS) in (FOLDER / "rdma-health").read_text()


def test_a_finding_without_a_device_does_not_borrow_the_next_ones(host):
    host.drop_link(0, times=1)
    add_adapter(host.sysfs, "0000:99:00.0", 0x1021)
    host.read_anew()

    assert ask(host.exporter, PROBLEM).startswith("0000:99:00.0 adapter_without_device: ")


def test_no_answer_is_no_verdict(host):
    assert "127.0.0.2" in ask(host.exporter, UNKNOWN, host_ip="127.0.0.2")

    host.exporter.stop()

    assert "cannot connect" in ask(host.exporter, UNKNOWN)


def test_another_server_on_the_port_is_no_verdict(alertmanager):
    assert "did not answer 200" in ask(alertmanager, UNKNOWN)


def test_the_configuration_and_the_patch_fit_the_files_and_the_chart():
    config = json.loads((FOLDER / "rdma-health.json").read_text())
    pod = yaml.safe_load((FOLDER / "detector-patch.yml").read_text())["spec"]["template"]["spec"]
    values = yaml.safe_load((ROOT / "deploy/helm/mlx-exporter/values.yaml").read_text())
    [rule], [condition], [container] = config["rules"], config["conditions"], pod["containers"]

    # The detector exits at once if either file or the rule's condition is missing.
    for path in map(PurePosixPath, (rule["path"], container["args"][0].partition("=")[2])):
        assert str(path.parent) == container["volumeMounts"][0]["mountPath"]
        assert (FOLDER / path.name).exists()
    assert rule["condition"] == condition["type"]
    assert rule["args"] == [str(values["port"])]
