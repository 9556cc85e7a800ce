"""The chart, rendered by Helm. No cluster is involved."""

import json

import pytest
import yaml

from mlx_exporter.cli.arguments import parse
from mlx_exporter.config.attribution import SURVEY_FILE
from mlx_exporter.config.load import load
from mlx_exporter.config.web import WebConfig
from mlx_exporter.version import __version__
from tests.deploy.chart import CHART, EVERYTHING, IMAGE, pod_of, render
from tests.support.exporter import MLX_EXPORTER, following
from tests.support.paths import ROOT, RULE_FILES
from tests.support.tools import run, run_forked, tool


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """From a package, which must hold the files that the chart only links to."""
    folder = tmp_path_factory.mktemp("chart")
    run(tool("helm"), "package", CHART, "--destination", folder)
    return render(EVERYTHING, chart=next(folder.glob("*.tgz")))


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_lint(values):
    done = run(tool("helm"), "lint", "--strict", CHART, IMAGE, "-f-", input=json.dumps(values))

    assert "0 chart(s) failed" in done.stdout


def test_the_defaults_need_no_operator_and_run_this_version():
    objects = render({})

    assert {kind for kind, _ in objects} == {"ConfigMap", "DaemonSet"}
    assert pod_of(objects)[1]["image"] == f"mlx-exporter:{__version__}"


@pytest.mark.parametrize(
    ("config", "kept", "devices"),
    [
        (None, "+dac_read_search,+syslog", {"/dev/kmsg"}),
        (following("/var/log/pods/*/*/*.log"), "+dac_read_search", set()),
        (
            EVERYTHING["config"],
            "+dac_read_search,+syslog,+ipc_lock",
            {"/dev/kmsg", "/dev/infiniband"},
        ),
        (
            "logs: []\npeers: {secret_file: /secret}\nresponder: {enabled: true}\n",
            "+dac_read_search,+ipc_lock",
            {"/dev/infiniband"},
        ),
    ],
    ids=["default", "files only", "probes", "responder, as text"],
)
def test_the_configuration_is_valid_and_decides_the_privileges(config, kept, devices, tmp_path):
    objects = render({"config": config})
    text = objects["ConfigMap", "mlx-exporter"]["data"]["config.yml"]
    (secret := tmp_path / "secret").write_text("a" * 64)  # In a pod it is mounted.
    (path := tmp_path / "config.yml").write_text(text.replace(" /secret", f" {secret}"))
    pod, container = pod_of(objects)

    assert run_forked(MLX_EXPORTER, "check-config", path).stderr == ""
    assert container["command"][:2] == ["drop-root", kept]
    assert container["securityContext"].get("privileged", False) == bool(devices)
    host_paths = {volume["hostPath"]["path"] for volume in pod["volumes"] if "hostPath" in volume}
    assert host_paths == {"/sys", "/var/log/pods", "/var/lib/mlx-exporter", *devices}


def test_the_flags_name_what_is_mounted(everything, tmp_path):
    pod, container = pod_of(everything)
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    files = everything["ConfigMap", "mlx-exporter"]["data"]
    args = parse(container["args"])
    (web := tmp_path / "web.yml").write_text(files[args.web_config_file.name])

    assert pod["hostNetwork"]
    assert pod["tolerations"] == [{"operator": "Exists"}]
    assert mounts[str(args.sysfs)]["hostPath"]["path"] == "/sys"
    assert mounts[str(args.config_file.parent)]["configMap"]["name"] == "mlx-exporter"
    assert args.config_file.name in files
    folder = load(web, WebConfig).tls_server_config.key_file.rpartition("/")[0]
    assert mounts[folder]["secret"]["secretName"] == "tls"


@pytest.mark.parametrize(
    ("config", "is_shared"),
    [(None, True), ({"jobs": {"keep_for": "5m"}}, True), ("jobs: {enabled: false}", False)],
)
def test_the_hosts_process_ids_are_shared_only_to_name_jobs(config, is_shared):
    pod, _ = pod_of(render({"config": config}))

    assert (pod.get("hostPID", False), len(pod["containers"])) == (is_shared, 1)


def test_the_sidecar_writes_the_file_that_the_exporter_only_reads(everything):
    pod, exporter = pod_of(everything)
    sidecar, folder = pod["containers"][1], SURVEY_FILE.rpartition("/")[0]
    mounts = [{m["mountPath"]: m for m in own["volumeMounts"]} for own in (exporter, sidecar)]
    args = parse(sidecar["args"])
    files = everything["ConfigMap", "mlx-exporter"]["data"]

    assert [(own[folder]["name"], "readOnly" in own[folder]) for own in mounts] == [
        ("survey", True),
        ("survey", False),
    ]
    assert {m["name"] for m in sidecar["volumeMounts"]} <= {v["name"] for v in pod["volumes"]}
    assert (args.command, str(args.sysfs) in mounts[1]) == ("survey", True)
    assert files[args.node_name_map.rpartition("/")[2]] == EVERYTHING["survey"]["nodeNameMap"]
    assert "/host/run" in mounts[1].keys() - mounts[0]


def test_the_pod_monitor_finds_the_pods(everything):
    monitor = everything["PodMonitor", "mlx-exporter"]["spec"]
    labels = everything["DaemonSet", "mlx-exporter"]["spec"]["template"]["metadata"]["labels"]
    (endpoint,) = monitor["podMetricsEndpoints"]

    assert monitor["selector"]["matchLabels"].items() <= labels.items()
    assert endpoint["port"] == pod_of(everything)[1]["ports"][0]["name"]
    assert (endpoint["scheme"], endpoint["honorLabels"]) == ("https", True)


def test_with_passwords_alone_the_monitor_logs_in_and_the_probes_stay_on_http():
    login = {key: {"name": "login", "key": key} for key in ("username", "password")}
    users = {"basic_auth_users": {"prometheus": "$2y$10$hash"}}
    objects = render({"webConfig": users, "podMonitor": {"enabled": True, "basicAuth": login}})
    (endpoint,) = objects["PodMonitor", "mlx-exporter"]["spec"]["podMetricsEndpoints"]

    assert (endpoint["scheme"], endpoint["basicAuth"]) == ("http", login)
    assert yaml.safe_load(objects["ConfigMap", "mlx-exporter"]["data"]["web.yml"]) == users
    assert pod_of(objects)[1]["readinessProbe"]["httpGet"]["path"] == "/-/ready"


def test_the_operators_kinds_are_left_out_only_where_the_cluster_lacks_them():
    kinds = "--api-versions=apps/v1/DaemonSet,monitoring.coreos.com/v1/PrometheusRule"
    objects = render({"podMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}}, kinds)

    assert {kind for kind, _ in objects} == {"ConfigMap", "DaemonSet", "PrometheusRule"}


def test_the_alerts_links_are_set_once():
    links = {"runbooks": "https://wiki.example.org/mlx", "grafana": "https://grafana.example.org"}
    spec = render({"prometheusRule": {"enabled": True, **links}})["PrometheusRule", "mlx-exporter"]

    (site,) = (group for group in spec["spec"]["groups"] if group["name"] == "mlx-site")
    assert site["rules"][0]["labels"] == links


def test_the_rules_pass_through_unchanged(everything, tmp_path):
    spec = everything["PrometheusRule", "mlx-exporter"]["spec"]
    (path := tmp_path / "rules.yml").write_text(yaml.safe_dump(spec))

    assert spec["groups"] == [
        g for f in RULE_FILES for g in yaml.safe_load(f.read_text())["groups"]
    ]
    assert "SUCCESS" in run(tool("promtool"), "check", "rules", path).stdout


def test_the_dashboards_pass_through_unchanged(everything):
    maps = (d for d in everything.values() if "grafana_dashboard" in d["metadata"]["labels"])
    files = (ROOT / "grafana" / "dashboards").glob("*.json")

    assert {name: json.loads(text) for d in maps for name, text in d["data"].items()} == {
        f"mlx-exporter-{path.name}": json.loads(path.read_text()) for path in files
    }
