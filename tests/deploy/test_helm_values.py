"""Which values the chart takes, and what it makes of them."""

import json

import pytest
import yaml

from tests.deploy.chart import CHART, IMAGE, NOT_TEXT, pod_of, render
from tests.host.trees import write_files
from tests.support.exporter import following
from tests.support.paths import ROOT
from tests.support.tools import run, tool

DEFAULT = yaml.safe_load((ROOT / "deploy" / "examples" / "kubernetes.yml").read_text())
EXPECT = {"expect": [{"active_ports": 8}]}
OWN_LOGS = following("/var/log/pods/team_*/*/*.log")


def config_of(objects):
    return yaml.safe_load(objects["ConfigMap", "mlx-exporter"]["data"]["config.yml"])


def refusal(*flags):
    return run(tool("helm"), "template", CHART, *flags, status=1).stderr


def test_an_unknown_key_is_refused_in_every_section():
    sections = "", "image.", "survey.", "webConfig.", "resources.", "affinity.", "tolerations[0]."
    sections += "podMonitor.", "podMonitor.basicAuth.", "prometheusRule.", "dashboards."
    typos = {f"typo{letter}": where for letter, where in zip("ABCDEFGHIJK", sections, strict=True)}

    said = refusal(IMAGE, *(f"--set={where}{typo}=true" for typo, where in typos.items()))

    assert [where for typo, where in typos.items() if typo not in said] == []


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--set=image.repository=", "set image.repository"),
        ("--set=config=junk", "not a YAML mapping"),
        ("--set=config.logs[1].start_at=beginning", "config.logs replaces"),
        ("--set=podMonitor.interval=30", "interval"),
        ("--set=logDirectories={pods}", "logDirectories"),
        ("--set-string=dashboards.enabled=false", "enabled"),
    ],
)
def test_a_bad_value_is_refused(flag, complaint):
    assert complaint in refusal(IMAGE, flag)


def test_numbers_and_booleans_become_text_as_they_were_written():
    objects = render(NOT_TEXT)
    pod, container = pod_of(objects)
    dashboard = objects["ConfigMap", "mlx-exporter-dashboard-fleet"]["metadata"]
    written = {key: json.dumps(value) for key, value in NOT_TEXT["podAnnotations"].items()}

    for mapping in (
        pod["nodeSelector"],
        objects["DaemonSet", "mlx-exporter"]["spec"]["template"]["metadata"]["annotations"],
        objects["PodMonitor", "mlx-exporter"]["metadata"]["labels"],
        objects["PrometheusRule", "mlx-exporter"]["metadata"]["labels"],
        dashboard["labels"],
        dashboard["annotations"],
    ):
        assert written.items() <= mapping.items()
    assert (container["image"], container["args"][-1]) == ("mlx-exporter:20260101", "20260101")
    assert pod["volumes"][-1]["secret"]["secretName"] == "20260101"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"config": EXPECT}, DEFAULT | EXPECT),
        ({"config": EXPECT, "logDirectories": ["/var/log/"]}, DEFAULT | EXPECT),
        ({"config": EXPECT, "logDirectories": []}, {"devices": DEFAULT["devices"]} | EXPECT),
        (
            {"config": {"devices": {"optional": False}}},
            DEFAULT | {"devices": DEFAULT["devices"] | {"optional": False}},
        ),
        ({"config": OWN_LOGS}, OWN_LOGS),
        ({"config": {"logs": []}}, {"logs": []}),
        ({"config": json.dumps(EXPECT)}, EXPECT),
    ],
    ids=["added", "a parent folder", "no folder", "nested", "own logs", "no logs", "text"],
)
def test_a_mapping_adds_to_the_default_configuration_unless_it_is_whole(values, expected):
    assert config_of(render(values)) == expected


@pytest.mark.parametrize("sees_host", [True, False], ids=["no adapter", "no /sys"])
def test_the_defaults_warn_of_hidden_hardware_only_if_it_may_be(
    start_exporter, tmp_path, sees_host
):
    if sees_host:
        write_files(tmp_path / "bus/pci/devices/0000:00:01.0", {"vendor": "0x8086"})

    exporter = start_exporter(config_of(render({})) | {"logs": []}, sysfs=tmp_path)

    levels = exporter.scrape().sum_by("mlx_finding_info", "level", check="no_adapter")
    assert levels == {"info" if sees_host else "warning": 1}


def test_loose_values_that_the_first_release_took_still_work():
    loose = {"port": "9100", "tolerations": "", "secrets": {}, "podAnnotations": [], "survey": None}
    objects = render(loose | {"podMonitor": {"enabled": "true", "interval": ""}})
    pod, container = pod_of(objects)

    assert ("PodMonitor", "mlx-exporter") in objects
    assert (container["ports"][0]["containerPort"], "tolerations" in pod) == (9100, False)


def test_it_works_as_a_subchart(tmp_path):
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]
    dependency = {"name": "mlx-exporter", "version": version, "condition": "mlx-exporter.enabled"}
    parent = {"apiVersion": "v2", "name": "site", "version": "1.0.0", "dependencies": [dependency]}
    (tmp_path / "Chart.yaml").write_text(json.dumps(parent))
    run(tool("helm"), "package", CHART, "--destination", tmp_path / "charts")
    own = {"enabled": True, "image": {"repository": "mlx-exporter"}, "config": EXPECT}

    objects = render({"global": {"site": "a"}, "mlx-exporter": own}, chart=tmp_path)

    assert config_of(objects) == DEFAULT | EXPECT
