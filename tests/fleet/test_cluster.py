"""The real command over loopback, on simulated hosts that the real reader and checks judge."""

import json
import re
import shlex
import time
from contextlib import closing, contextmanager, redirect_stdout
from importlib import import_module
from io import StringIO
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import yaml

from mlx_exporter.cli.arguments import parse
from mlx_exporter.demo.cluster import Cluster, add_faulty_hosts
from mlx_exporter.demo.past import HOUR
from mlx_exporter.demo.sysfs import DEVICES, SimulatedSysfs
from mlx_exporter.runtime.hostlists import unfold
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run

pytestmark = pytest.mark.xdist_group("cluster")

DOWN, ACTIVE = "1: DOWN", "4: ACTIVE"
OFED = "MLNX_OFED or DOCA-OFED"


def command(*words):
    args = parse(list(map(str, words)))
    with redirect_stdout(StringIO()) as output:
        status = import_module(f"mlx_exporter.cli.{args.command}").run(args)
    return status, output.getvalue()


def fleet(cluster, *flags, status=0):
    """One thread judges for all of the hosts, which a busy machine can make slow."""
    with patch("mlx_exporter.cli.fleet._ANSWER_SECONDS", 120):
        exit_status, output = command("fleet", "--hosts-file", cluster.hosts_file, *flags)
    assert exit_status == status
    return output


def sections(screen):
    """The hosts and the text of each line, by section. A command counts as its line's text."""
    found = {}
    for block in screen.split("\n\n")[1:]:
        title, *lines = re.split(r"\n  (?=\S)", block)
        found[title] = [tuple(" ".join(line.split()).split(" ", 1)) for line in lines]
    return found


def on_host(cluster, name, *words, config=""):
    """Runs a command as on that host, and returns its exit status and output."""
    host, folder = cluster.hosts[name], cluster.folder / name
    own = {"state_dir": str(folder / "state"), "survey_file": str(host.sysfs.survey_file)}
    (folder / "config.yml").write_text(yaml.safe_dump(own) + config)
    host.save()
    flags = "--config.file", folder / "config.yml", "--path.sysfs", host.sysfs.root
    return command(*words, *flags)


def lose_link(host, device, at, seconds=None):
    """For good, unless `seconds` says how long."""
    host.watch(at)
    host.sysfs.count(device, "counters/link_downed", 1)
    host.sysfs.set(device, "ports/1/state", DOWN)
    host.watch(at + 15)
    if seconds:
        host.watch(at + seconds)
        host.sysfs.set(device, "ports/1/state", ACTIVE)
        host.watch(at + seconds + 15)


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """The demo's faults and some more, among 64 hosts. The outputs are from before any test."""
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        add_faulty_hosts(cluster, infiniband=48, roce=16)
        hosts, now = cluster.hosts, time.time()
        for late, (host, device) in enumerate(cluster.behind(14)):
            lose_link(host, device, now - 1200 + late)
        # Unlike leaf11, this one was away for long enough that its hosts saw their ports dead.
        for late, (host, device) in enumerate(cluster.behind(20)):
            for minutes in 90, 60, 30:
                lose_link(host, device, now - 60 * minutes + late, seconds=300)
        hosts["gpu041"].flap("mlx5_1", now - 3 * HOUR)
        hosts["gpu041"].sysfs.cables["mlx5_1"] = "ANOTHER"
        hosts["gpu042"].health()
        assert on_host(cluster, "gpu042", "maintenance", "--for", "2h", "mlx5_2")[0] == 0
        hosts["gpu042"].sysfs.set("mlx5_2", "ports/1/state", DOWN)
        with cluster.serving() as addresses:
            yield SimpleNamespace(
                cluster=cluster,
                addresses=addresses,
                screen=fleet(cluster, status=1),
                json=json.loads(fleet(cluster, "--format", "json", status=1)),
                expect=fleet(cluster, "--expect"),
            )


def names(hosts):
    return set(unfold(hosts))


def test_json_has_each_fault_and_accuses_no_other_host(faulty):
    hosts = {own["name"]: own for own in faulty.json["hosts"]}
    silent = hosts.pop(faulty.addresses["gpu016"])
    findings = {
        (name, own["device"], own["check"])
        for name, host in hosts.items()
        for own in host["findings"]
    }
    differences = {
        (name, own["device"], own["setting"], own["value"], own["usual"])
        for name, host in hosts.items()
        for own in host["differences"]
    }

    assert (len(hosts), silent["verdict"]) == (63, "silent")
    assert "refused" in silent["reason"]
    assert findings == {
        *(("gpu003", device, "acs_redirect") for device in DEVICES),
        ("gpu007", "mlx5_2", "slow_link"),
        ("gpu009", "mlx5_3", "link_flapping"),
        ("gpu014", "mlx5_0", "link_flapping"),
        *((name, "mlx5_2", "link_flapping") for name in names("gpu[017-024]")),
        *((name, "mlx5_1", "port_down") for name in names("gpu[025-032]")),
        *((name, "mlx5_3", "link_flapping") for name in names("gpu[033-040]")),
        ("gpu041", "mlx5_1", "repair_on_trial"),
        ("gpu042", "mlx5_2", "port_down"),
        ("gpu042", "mlx5_2", "maintenance"),
    }
    assert differences == {
        *(("gpu003", device, "acs", "redirect", "direct") for device in DEVICES),
        *(("gpu005", device, "firmware", "28.36.1010", "28.39.1002") for device in DEVICES),
        ("gpu005", None, "driver", f"{OFED} 5.4-3.7.5", f"{OFED} 5.8-3.0.7"),
        ("gpu007", "mlx5_2", "rate", "200 Gb/s", "400 Gb/s"),
        ("gpu010", "mlx5_0", "cabling", "leaf6, which serves mlx5_1", "leaf5"),
        ("gpu010", "mlx5_1", "cabling", "leaf5, which serves mlx5_0", "leaf6"),
        ("gpu012", "mlx5_1", "adapters", "missing", "a card at 0000:38:00.0"),
        ("roce02", "mlx5_3", "mtu", "1500", "9000"),
        ("roce04", "mlx5_1", "gid_index", "5", "3"),
        *(("roce07", device, "traffic_class", "unset", "106") for device in DEVICES),
    }


def test_json_has_the_outages_the_third_episode_and_what_waits(faulty):
    def at(hosts):
        return sorted(faulty.addresses[name] for name in unfold(hosts))

    review = faulty.json

    assert {own["switch"]: own["hosts"] for own in review["outages"]} == {
        "leaf11": at("gpu[017-024]"),
        "leaf14": at("gpu[025-032]"),
        "leaf20": at("gpu[033-040]"),
    }
    assert review["returning"] == [{"host": at("gpu014")[0], "device": "mlx5_0", "episodes": 3}]
    assert review["waiting"] == {
        "unrepaired": at("gpu009"),
        "on_trial": at("gpu041"),
        "maintenance": at("gpu042"),
        "ready": [],
        "out_in_slurm": [],
    }
    assert review["splits"] == review["named_by_jobs"] == []


def test_the_screen_has_each_fault_once_and_accuses_no_other_host(faulty):
    expected = {
        "Unwell": [
            ("gpu[017-024]", "outage of switch leaf11: 8 links .* It is back"),
            ("gpu[025-032]", "outage of switch leaf14: 8 links .* Once it is back"),
            ("gpu[033-040]", "outage of switch leaf20: 8 links .* It is back"),
            ("gpu014", "critical link_flapping, mlx5_0"),
            ("gpu003", "warning acs_redirect"),
            ("gpu007", "warning slow_link, mlx5_2: .* 200 Gb/s"),
        ],
        "Different": [
            ("gpu012", "lacks a card at 0000:38:00.0, where its kind has mlx5_1"),
            ("gpu005", "driver: .*5.4-3.7.5; usual is .*5.8-3.0.7"),
            ("gpu005", "firmware, .*28.36.1010; usual is 28.39.1002"),
            ("roce04", "gid_index, mlx5_1: 5; usual is 3"),
            ("roce02", "mtu, mlx5_3: 1500; usual is 9000"),
            ("roce07", "traffic_class, .*unset; usual is 106"),
            ("gpu010", "cabling: mlx5_0 .* mlx5_1 .* Swap the two"),
        ],
        "Returning": [("gpu014", "mlx5_0: 3 episodes")],
        "Waiting": [
            ("gpu009", "mlx5_3: never repaired"),
            ("gpu041", "mlx5_1: .* on trial"),
            ("gpu042", "mlx5_2: in maintenance"),
        ],
        "Silent": [(faulty.addresses["gpu016"], "refused")],
    }

    found = sections(faulty.screen)

    assert list(found) == list(expected)
    for title, lines in expected.items():
        assert [hosts for hosts, _ in found[title]] == [hosts for hosts, _ in lines]
        for (_, text), (_, pattern) in zip(found[title], lines, strict=True):
            assert re.search(pattern, text)
    assert faulty.screen.startswith(
        "64 hosts of 2 kinds: 25 critical, 4 warning, 1 silent, 1 in maintenance, 33 ok. "
        "6 differ from their kind.\n"
    )
    assert " \n" not in faulty.screen


def test_the_printed_commands_clear_the_hosts_of_a_leaf_that_is_back(faulty):
    def run_commands(*hosts):
        """Gives the exit statuses."""
        return {
            on_host(faulty.cluster, name, *commands[listed])[0]
            for listed in hosts
            for name in unfold(listed)
        }

    printed = re.findall(r"\$ clush -w '(.*?)' sudo mlx-exporter (.*)", faulty.screen)
    commands = {hosts: shlex.split(words) for hosts, words in printed}

    assert run_commands("gpu[025-032]") == {1}
    for host, device in faulty.cluster.behind(14):
        host.sysfs.set(device, "ports/1/state", ACTIVE)
    assert run_commands("gpu[017-024]", "gpu[025-032]", "gpu[033-040]") == {0}

    found = sections(fleet(faulty.cluster, status=1))
    assert [hosts for hosts, _ in found["Unwell"]] == ["gpu014", "gpu003", "gpu007"]
    assert [hosts for hosts, _ in found["Returning"]] == ["gpu014"]
    assert found["Waiting"][-1][1].startswith("ready to resume")
    assert names(found["Waiting"][-1][0]) >= names("gpu[017-024,033-040]")


@pytest.mark.parametrize(
    ("name", "checks"),
    [
        ("gpu001", set()),
        ("gpu003", {"expected_setting"}),
        ("gpu005", {"expected_firmware"}),
        ("gpu007", {"slow_link"}),
        ("gpu012", {"expected_ports"}),
        ("roce01", set()),
        ("roce02", {"expected_mtu"}),
        ("roce04", {"expected_setting"}),
        ("roce07", {"expected_setting"}),
    ],
)
def test_the_expect_block_lets_a_host_find_its_own_difference(faulty, name, checks):
    # The second kind's block is commented out, after its title.
    second = faulty.expect.split("\n\n")[1].partition("\n")[2]
    block = faulty.expect if name.startswith("gpu") else re.sub(r"(?m)^# ", "", second)
    procfs = "--path.procfs", faulty.cluster.hosts[name].sysfs.procfs

    _, output = on_host(faulty.cluster, name, "doctor", "--format", "json", *procfs, config=block)

    assert {own["check"] for own in json.loads(output)["findings"]} - {"acs_redirect"} == checks


@contextmanager
def sound_cluster(folder):
    """Eight InfiniBand hosts on rails, and eight RoCE hosts with all links on one leaf each."""
    with closing(Cluster(folder)) as cluster:
        for number in range(1, 9):
            cluster.add(f"gpu{number}")
        for number in range(1, 9):
            cluster.add(f"roce{number}", is_roce=True)
            cluster.hosts[f"roce{number}"].sysfs.leaves = dict.fromkeys(DEVICES, 5 + number // 6)
        yield cluster


def test_a_healthy_fleet_of_two_models_with_and_without_rails_is_one_line(tmp_path):
    with sound_cluster(tmp_path) as cluster, cluster.serving():
        assert (
            fleet(cluster) == "16 hosts of 2 kinds: all healthy, and none differs from its kind.\n"
        )


def test_a_rolling_upgrade_across_both_models_is_one_line(tmp_path):
    with sound_cluster(tmp_path) as cluster:
        for name in names("gpu[1-5]") | names("roce[1-3]"):
            cluster.hosts[name].sysfs.write("module/mlx5_core/version", "24.10-1.1.4")
            for device in DEVICES:
                cluster.hosts[name].sysfs.set(device, "fw_ver", "28.43.2026")
        with cluster.serving():
            found = sections(fleet(cluster))

    ((_, text),) = found.pop("Different")
    assert not found
    for words in "rolling upgrade", "28.43.2026 on 8", "24.10-1.1.4 on 8":
        assert words in text


def test_real_exporters_show_the_odd_host_and_the_stopped_one(tmp_path, start_exporter):
    exporters = []
    for number in range(4):
        sysfs = SimulatedSysfs(tmp_path / str(number), number)
        if number == 1:
            sysfs.set("mlx5_0", "ports/1/rate", "200 Gb/sec (4X HDR)")
            sysfs.write("module/mlx5_core/version", "5.4-3.7.5")
        sysfs.survey(time.time())
        config = {"hostname": f"gpu{number}", "survey_file": str(sysfs.survey_file)}
        args = "--path.procfs", sysfs.procfs
        exporters.append(start_exporter(config, sysfs=sysfs.root, args=args))
    exporters[3].stop()

    hosts = ",".join(own.address for own in exporters)
    found = sections(run(MLX_EXPORTER, "fleet", "--hosts", hosts).stdout)

    assert {title: [hosts for hosts, _ in lines] for title, lines in found.items()} == {
        "Unwell": ["gpu1"],
        "Different": ["gpu1"],
        "Silent": [exporters[3].address],
    }
