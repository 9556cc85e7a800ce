"""The rules find the settings that `fleet` does. Each case is a Prometheus job in one run."""

import re
from contextlib import closing

import pytest

from mlx_exporter.catalogue.blame import is_odd, is_rolling_upgrade
from mlx_exporter.demo.cluster import Cluster, add_faulty_hosts
from mlx_exporter.demo.sysfs import DEVICES
from mlx_exporter.fleet.differences import settings_of
from mlx_exporter.fleet.hosts import Host
from mlx_exporter.fleet.kinds import kinds_of
from mlx_exporter.health.reporting import report_of
from mlx_exporter.metrics import compared
from tests.alerts.scenarios import firing, labels_of, promtool, selector
from tests.support.paths import RULE_FILES
from tests.support.tools import run

pytestmark = pytest.mark.xdist_group("differences")

RULES = [path for path in RULE_FILES if path.stem == "adapters"]
LINKS = [path for path in RULE_FILES if path.stem == "links"]
SETTING = "mlx_host_setting_info"
OFED = "MLNX_OFED or DOCA-OFED"


def differences(folder, series):
    """As (job, instance, setting, value, usual). promtool prints them as unexpected."""
    inputs = {name: str(value) for name, value in series.items()}
    check = {"expr": "mlx:setting_differs:info", "eval_time": "0m", "exp_samples": []}
    done = run(*promtool(folder, inputs, RULES, promql_expr_test=[check]), status=1)
    found = map(labels_of, re.findall(r'\{__name__="mlx:.*?"\}', done.stdout + done.stderr))
    return {
        tuple(own[k] for k in ("job", "instance", "setting", "value", "usual")) for own in found
    }


def scraped(cluster, job, hosts):
    return {
        selector(name, job=job, instance=host, **labels): value
        for host in hosts
        for family in compared.metrics(cluster.hosts[host].health().seen)
        for name, labels, value, *_ in family.samples
    }


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        add_faulty_hosts(cluster)
        yield cluster


def test_each_fault_of_the_demo_is_one_series_that_accuses_no_other_host(cluster, tmp_path):
    assert differences(tmp_path, scraped(cluster, "a", cluster.hosts)) == {
        ("a", "gpu003", "acs", "redirect", "direct"),
        ("a", "gpu005", "firmware", "28.36.1010", "28.39.1002"),
        ("a", "gpu005", "driver", f"{OFED} 5.4-3.7.5", f"{OFED} 5.8-3.0.7"),
        ("a", "gpu007", "rate", "400 Gb/s (3) and 200 Gb/s (1)", "400 Gb/s"),
        ("a", "gpu012", "adapters", "3", "4"),
        ("a", "roce02", "mtu", "9000 (3) and 1500 (1)", "9000"),
        ("a", "roce04", "gid_index", "3 (3) and 5 (1)", "3"),
        ("a", "roce07", "traffic_class", "unset", "106"),
    }


@pytest.mark.parametrize("name", ["gpu001", "roce01"])
def test_the_exporter_gives_the_settings_and_values_that_fleet_compares(cluster, name):
    health = cluster.hosts[name].health()
    (kind,) = kinds_of([Host(name, name, report_of(name, health))])
    of_fleet = {slot.setting: value for slot, value in settings_of(kind.members[0])}
    settings, _ = compared.metrics(health.seen)

    assert {own.labels["setting"]: own.labels["value"] for own in settings.samples} == {
        **{k: value for k, value in of_fleet.items() if k not in ("ports", "link_layer")},
        "adapters": "4",
    }


def test_ports_that_differ_by_design_or_are_down_and_other_models_are_no_difference(tmp_path):
    with closing(Cluster(tmp_path)) as cluster:
        for name in "a", "b", "c", "d", "slow", "down", "storage_down", "board", "machine":
            cluster.add(name)
            cluster.hosts[name].sysfs.set("mlx5_3", "ports/1/rate", "200 Gb/sec (4X HDR)")
        of = {name: host.sysfs for name, host in cluster.hosts.items()}
        of["slow"].set("mlx5_0", "ports/1/rate", "200 Gb/sec (4X HDR)")
        of["down"].set("mlx5_0", "ports/1/state", "1: DOWN")
        of["storage_down"].set("mlx5_3", "ports/1/state", "1: DOWN")
        of["machine"].write("class/dmi/id/product_name", "Another")
        for device in DEVICES:
            of["board"].set(device, "board_id", "ANOTHER")
            of["board"].set(device, "fw_ver", "22.41.1000")
            of["machine"].set(device, "fw_ver", "28.41.1000")
        series = scraped(cluster, "a", cluster.hosts)

    value, usual = "200 Gb/s (2) and 400 Gb/s (2)", "400 Gb/s (3) and 200 Gb/s (1)"
    assert differences(tmp_path, series) == {("a", "slow", "rate", value, usual)}


def test_the_shares_are_those_of_fleet_and_jobs_are_not_mixed(tmp_path):
    splits = [(1, 0), (1, 1), (2, 1), (2, 2), (4, 2), (6, 2), (9, 3), (8, 3), (27, 3), (26, 3)]
    series, expected = {}, set()
    for counts in *splits, (4, 1, 1), (3, 1, 1):
        job, total = "-".join(map(str, counts)), sum(counts)
        for setting in "mtu", "firmware":
            for value, count in enumerate(counts):
                is_upgrade = setting == "firmware" and is_rolling_upgrade(count, total)
                for host in (f"n{value}-{number}" for number in range(count)):
                    labels = {"kind": "k", "setting": setting, "value": f"v{value}"}
                    series[selector(SETTING, job=job, instance=host, **labels)] = 1
                    if value and is_odd(count, counts[0], total) and not is_upgrade:
                        expected.add((job, host, setting, f"v{value}", "v0"))

    assert differences(tmp_path, series) == expected
    assert {own[0] for own in expected} == {"2-1", "6-2", "9-3", "27-3", "26-3", "4-1-1"}


def test_an_upgrade_of_one_kind_excuses_its_first_host_of_another(tmp_path):
    kinds = {"rolling": "1111222", "reached": "1112", "all_on_3": "3333", "straggler": "1113"}
    series = {
        selector(SETTING, job="a", instance=f"{kind}{n}", kind=kind, setting="driver", value=own): 1
        for kind, versions in kinds.items()
        for n, own in enumerate(versions)
    }

    assert differences(tmp_path, series) == {("a", "straggler3", "driver", "3", "1")}


def test_only_a_few_hosts_that_lack_adapters_differ_in_their_number(tmp_path):
    # Beside 60 hosts with eight: the model, and the adapters and slots of each other host.
    cases = {
        "one lacks half": ("X", [(4, "a")]),
        "each lacks another": ("X", [(7, "a"), (7, "b"), (7, "c")]),
        "no model, lacks two": ("unknown", [(6, "a")]),
        "no model, lacks three": ("unknown", [(5, "a")]),
        "three lack the same": ("X", [(7, "a")] * 3),
        "a tenth lack the same": ("X", [(7, "a")] * 6),
        "three have half": ("X", [(4, "a")] * 3),
        "one more": ("X", [(9, "a")]),
    }
    series = {}
    for job, (model, others) in cases.items():
        for number, (count, slots) in enumerate([*others, *[(8, "all")] * 60]):
            at = {"job": job, "instance": f"n{number}", "kind": "k"}
            series[selector(SETTING, **at, setting="adapters", value=count)] = 1
            series[selector("mlx_host_adapters", **at, machine_model=model, slots=slots)] = count

    assert differences(tmp_path, series) == {
        ("one lacks half", "n0", "adapters", "4", "8"),
        *(("each lacks another", f"n{number}", "adapters", "7", "8") for number in range(3)),
        *(("three lack the same", f"n{number}", "adapters", "7", "8") for number in range(3)),
        ("no model, lacks two", "n0", "adapters", "6", "8"),
    }


def test_a_host_in_maintenance_gets_no_notice(tmp_path):
    inputs = {selector("mlx_maintenance_end_timestamp_seconds", job="a", instance="n0"): "7200x70"}
    for number in range(8):
        labels = {"kind": "k", "setting": "mtu", "value": 1500 if number < 2 else 9000}
        inputs[selector(SETTING, job="a", instance=f"n{number}", **labels)] = "1x70"

    (fired,) = firing(tmp_path, inputs, ["MlxSettingDiffers"], 61, [*RULES, *LINKS])

    assert fired.summary == "n1 differs in mtu: 1500, where like hosts have 9000"
