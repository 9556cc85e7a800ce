"""The image from the unchanged Dockerfile, run as the manual, the chart and Compose run it."""

import argparse
import json
import os
import shutil
import socket
import subprocess
from base64 import b64encode
from contextlib import closing

import pytest
import yaml

from mlx_exporter.version import __version__
from tests.deploy.chart import pod_of, render
from tests.host.trees import add_card, write_files
from tests.support.exporter import append, following
from tests.support.paths import ROOT, RULE_FILES
from tests.support.tools import run
from tests.support.waiting import PATIENCE_SECONDS, wait_for
from tests.system.image import Container, Image, all_capabilities
from tests.system.kubernetes_page import VALUES_EXAMPLES, documented

USER = 19683
FINDING = "mlx_finding_info"
DAC_READ_SEARCH, SYSLOG = 1 << 2, 1 << 34
ERROR = (
    "n1:1:2 [0] NCCL WARN NET/IB : Got completion from peer 10.0.0.2<40000> "
    "with error 12, opcode 0, len 0, vendor err 129 (Recv)\n"
)
WITHOUT_KMSG = following("/var/log/pods/*/*/*.log", name="pods")


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    with closing(Image(folder)) as image:
        yield image
    shutil.rmtree(folder)


@pytest.fixture
def host(tmp_path):
    """The files of a node with one adapter."""
    add_card(tmp_path / "sys", 0)
    # The tree's links are absolute, and a real one's are relative.
    for link in [path for path in (tmp_path / "sys").rglob("*") if path.is_symlink()]:
        target = link.readlink()
        link.unlink()
        link.symlink_to("/host" / target.relative_to(tmp_path) if target.is_absolute() else target)
    return tmp_path


def assert_runs_as_the_user_with(container, capabilities):
    status = container.status()
    assert {*status["Uid"], *status["Gid"]} == {str(USER)}
    assert int(status["CapEff"][0], 16) == capabilities


def test_it_decodes(image):
    words = documented("docker run --rm")
    command = image.command([*image.entrypoint, words[words.index("mlx-exporter") + 1]])

    (found,) = map(json.loads, run(*command, "--format=json", input=ERROR).stdout.splitlines())

    assert found["status"] == "retry_exc_err"


def test_it_holds_its_tools_and_this_versions_files(image):
    script = """set -e
        for tool in ib_write_bw smpquery lldpctl mstlink; do command -v $tool; done
        mlx-exporter --version
        mlx-exporter explain MlxPortDown
        mlx-exporter write-files /tmp/files
        ls /tmp/files/rules /tmp/files/dashboards"""

    said = run(*image.command(["sh", "-c", script])).stdout.split()

    assert {__version__, "fleet.json", *(path.name for path in RULE_FILES)} <= set(said)


def test_the_sidecars_lldpctl_reaches_a_socket_of_the_hosts_own_lldpd_user(image, tmp_path):
    path = tmp_path / "lldpd.socket"
    volumes = [f"{tmp_path}:/host/run:ro"]
    command = image.command(["lldpctl"], user=0, capabilities=all_capabilities(), volumes=volumes)

    with socket.create_server(str(path), family=socket.AF_UNIX) as lldpd:
        os.chown(path, 777, 777)
        path.chmod(0o770)
        lldpd.settimeout(PATIENCE_SECONDS)
        with subprocess.Popen(command), lldpd.accept()[0] as connection:
            assert connection.recv(1)


def test_it_serves_as_its_own_user_with_no_flags(image, start_server):
    container = start_server(Container, image.command(image.entrypoint))

    assert container.scrape().value("mlx_state_save_success") == 1
    assert_runs_as_the_user_with(container, 0)
    assert container.stop() == 0


def test_it_runs_the_demo_as_compose_does(image, start_server):
    compose = yaml.safe_load((ROOT / "deploy" / "compose" / "compose.yml").read_text())
    service = compose["services"]["exporter"]

    demo = start_server(Container, image.command([*image.entrypoint, *service["command"]]))

    wait_for(lambda: demo.scrape().total("mlx_cqe_errors_total"), "the demo's first error")


def test_the_documented_docker_run_reads_the_host_and_drops_root(image, start_server, host):
    docker = argparse.ArgumentParser()
    for flag in ("--detach", "--read-only"):
        docker.add_argument(flag, action="store_true")
    for flag in ("--network", "--device", "--user", "--entrypoint", "--cap-drop"):
        docker.add_argument(flag)
    for flag in ("--volume", "--cap-add"):
        docker.add_argument(flag, action="append")
    docker.add_argument("image")
    docker.add_argument("words", nargs=argparse.REMAINDER)
    asked = docker.parse_args(documented("docker run --detach")[2:])
    (host / "mlx-exporter").mkdir()
    volumes = [f"{host}/{volume.lstrip('/')}" for volume in asked.volume]
    words = [asked.entrypoint, *asked.words]
    command = image.command(words, user=asked.user, capabilities=asked.cap_add, volumes=volumes)

    container = start_server(Container, command)

    scrape = container.wait_for_total("mlx_log_source_up", 1, source="kernel")
    assert scrape.value("mlx_devices") == 1
    assert_runs_as_the_user_with(container, SYSLOG)
    repaired = "mlx-exporter", "repaired", "--path.sysfs", "/host/sys"
    assert "fit for jobs" in run(*image.command(repaired, user=USER, volumes=volumes)).stdout
    assert container.stop() == 0
    assert {path.stat().st_uid for path in (host / "mlx-exporter").iterdir()} == {USER}


def pod_command(image, objects, host, *words):
    """The chart's container as a kubelet would start it, with `host` for the node's files.

    With `words`, what `kubectl exec` would run in it.
    """
    pod, container = pod_of(objects)
    rights = container["securityContext"]
    capabilities = all_capabilities() if rights.get("privileged") else rights["capabilities"]["add"]
    write_files(host / "config", objects["ConfigMap", "mlx-exporter"]["data"])
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = []
    for mount in container["volumeMounts"]:
        source = volumes[mount["name"]].get("hostPath", {"path": "/config"})
        if source.get("type") == "CharDevice":
            continue
        folder = host / source["path"].lstrip("/")
        if source.get("type") == "DirectoryOrCreate":
            folder.mkdir(parents=True, exist_ok=True)
        mounts.append(f"{folder}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}")
    return image.command(
        words or [*container["command"], *container["args"]],
        user=rights["runAsUser"],
        capabilities=capabilities,
        volumes=mounts,
        env=[f"{variable['name']}={variable['value']}" for variable in container["env"]],
        read_only=rights["readOnlyRootFilesystem"],
    )


@pytest.mark.parametrize(
    ("config", "capabilities"),
    [(None, DAC_READ_SEARCH | SYSLOG), (WITHOUT_KMSG, DAC_READ_SEARCH)],
    ids=["default", "unprivileged"],
)
def test_the_charts_pod_reads_roots_logs_and_the_next_pod_resumes(
    image, start_server, host, config, capabilities
):
    log = host / "var/log/pods/research_train-0_1/app/0.log"
    log.parent.mkdir(mode=0o700, parents=True)
    log.touch(0o600)
    pod = start_server(Container, pod_command(image, render({"config": config}), host))

    append(log, f"2026-01-01T00:00:00.000000000Z stderr F {ERROR}")

    assert pod.wait_for_total("mlx_cqe_errors_total", 1, source="pods").value("mlx_devices") == 1
    assert_runs_as_the_user_with(pod, capabilities)

    assert pod.stop() == 0
    append(log, f"2026-01-01T01:00:00.000000000Z stderr F {ERROR.replace('n1:1:2', 'n1:3:4')}")

    pod.start().wait_for_total("mlx_cqe_errors_total", 2, source="pods")


@pytest.mark.parametrize("config", [None, WITHOUT_KMSG], ids=["default", "unprivileged"])
def test_the_commands_need_no_flags_under_kubectl_exec(image, start_server, host, config):
    def kubectl_exec(*words, status=0):
        done = run(*pod_command(image, objects, host, *words), status=status)
        return done.stdout + done.stderr

    objects = render({"config": config})
    (host / "var/log/pods").mkdir(parents=True)
    pod = start_server(Container, pod_command(image, objects, host))
    pod.scrape()  # Growth counts from the first reading.
    write_files(host / "sys/class/infiniband/mlx5_0", {"ports/1/counters/link_downed": 3})
    pod.wait_for_total(FINDING, 1, check="link_flapping")
    rights = kubectl_exec("sh", "-c", "setpriv --dump; touch /tmp/file", status=1)
    assert "Read-only file system" in rights
    assert ("set: chown,dac_read_search,setgid,setuid,setpcap\n" in rights) == bool(config)

    assert "went down 3 times" in kubectl_exec("mlx-exporter", "ticket")
    assert "The node is fit for jobs" in kubectl_exec("mlx-exporter", "repaired")
    pod.wait_for_total(FINDING, 0, check="link_flapping")

    kubectl_exec("mlx-exporter", "maintenance", "--for=1h")
    pod.wait_for_total(FINDING, 1, check="maintenance")
    assert {path.stat().st_uid for path in (host / "var/lib/mlx-exporter").iterdir()} == {USER}


def test_the_manuals_password_guards_the_metrics_and_lets_the_kubelet_probe(
    image, start_server, host
):
    (values,) = (yaml.safe_load(text) for text in VALUES_EXAMPLES if "basic_auth_users" in text)
    objects = render(values)
    (host / "var/log/pods").mkdir(parents=True)
    login = {"Authorization": f"Basic {b64encode(b'prometheus:example').decode()}"}

    pod = start_server(Container, pod_command(image, objects, host))

    assert (pod.get("/metrics").status, pod.get("/metrics", login).status) == (401, 200)
    for probe in ("livenessProbe", "readinessProbe"):
        assert pod.get(pod_of(objects)[1][probe]["httpGet"]["path"]).status == 200
