"""A real Kubernetes control plane on loopback. With no kubelet, pods are made but never run."""

import json
import os
import secrets
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.paths import ROOT
from tests.support.tools import run, tool
from tests.support.waiting import wait_for

OPERATOR_CRDS = Path(__file__).with_name("operator-crds.yml")
PATIENCE_SECONDS = 240


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        # None of the user's own settings, which could name another cluster.
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "KUBECONFIG": str(folder / "kubeconfig"),
        }

    def run(self, program, *words, **options):
        return run(tool(program), *words, env=self.env, cwd=ROOT, **options)

    def get(self, kinds, namespace):
        done = self.run("kubectl", "get", kinds, "--namespace", namespace, "--output=json")
        return json.loads(done.stdout)["items"]

    def add_node(self, name, labels=None, taints=()):
        metadata = {"name": name, "labels": {"kubernetes.io/os": "linux", **(labels or {})}}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata}
        text = json.dumps(node | {"spec": {"taints": taints}})
        self.run("kubectl", "create", "--filename=-", input=text)

    def add_operator_crds(self):
        self.run("kubectl", "create", "--filename", OPERATOR_CRDS)

        def are_listed():
            listing = self.run("kubectl", "api-resources", "--api-group=monitoring.coreos.com")
            return "PodMonitor" in listing.stdout and "PrometheusRule" in listing.stdout

        wait_for(are_listed, "the operator's kinds", timeout=PATIENCE_SECONDS)


@contextmanager
def fresh_cluster(folder):
    cluster = Cluster(folder)
    client, peer, api = (f"127.0.0.1:{port}" for port in _free_ports(3))
    _write_credentials(folder, api)
    commands = (
        f"etcd --data-dir=etcd --unsafe-no-fsync --listen-peer-urls=http://{peer}"
        f" --listen-client-urls=http://{client} --advertise-client-urls=http://{client}"
        f" --initial-advertise-peer-urls=http://{peer} --initial-cluster=default=http://{peer}",
        f"kube-apiserver --etcd-servers=http://{client} --secure-port={api.partition(':')[2]}"
        " --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none"
        " --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC"
        " --allow-privileged --service-cluster-ip-range=10.0.0.0/24"
        " --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"
        f" --service-account-issuer=https://{api}",
    )
    with ExitStack() as stack:
        servers = [stack.enter_context(_running(cluster, command)) for command in commands]
        wait_for(lambda: _is_ready(cluster, servers), "the API server", timeout=PATIENCE_SECONDS)
        manager = (
            "kube-controller-manager --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false"
            " --controllers=daemonset,garbagecollector,serviceaccount"
        )
        stack.enter_context(_running(cluster, manager))
        yield cluster


def _free_ports(count):
    """The API server cannot be told to pick its own."""
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def _write_credentials(folder, api):
    token = secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    run(tool("openssl"), "genrsa", "-out", folder / "accounts.key", "2048")
    server = {"server": f"https://{api}", "certificate-authority": "certs/apiserver.crt"}
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").touch(0o600)
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))


@contextmanager
def _running(cluster, command):
    program, *words = command.split()
    log = cluster.folder / f"{program}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [tool(program), *words],
            stdout=output,
            stderr=output,
            cwd=cluster.folder,
            env=cluster.env,
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        print(f"--- the end of {log} ---\n{log.read_text(errors='replace')[-2000:]}")


def _is_ready(cluster, servers):
    assert [server.args[0] for server in servers if server.poll() is not None] == []
    command = [tool("kubectl"), "get", "--raw=/readyz", "--request-timeout=10s"]
    return subprocess.run(command, env=cluster.env, capture_output=True).returncode == 0
