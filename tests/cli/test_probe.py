import json
import shutil

import pytest

from tests.host.trees import add_device, write_files
from tests.probes.rig import Rig
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run_forked


@pytest.fixture
def rig(tmp_path, monkeypatch):
    return Rig(tmp_path, monkeypatch)


def probe(rig, *args, status=0):
    return run_forked(MLX_EXPORTER, "probe", "--path.sysfs", rig.sysfs, *args, status=status)


def test_configured_probes_are_tabled_against_their_limits(rig, tmp_path):
    rig.play()
    config = tmp_path / "mlx.yml"
    config.write_text(
        "probes: [{name: self, device: mlx5_0}, {name: rail, device: mlx5_0, peer_device: mlx5_1}]"
    )

    done = probe(rig, "--config.file", config, status=1)

    shown = " ".join(done.stdout.split())
    assert "self write_bw mlx5_0 in loopback 0.24 Gb/s no limit ok" in shown
    assert "mlx5_0 to mlx5_1 0.24 Gb/s (0% of line rate) at least 360 Gb/s slow" in shown
    assert "[2/2] rail" in done.stderr
    assert (
        json.loads(probe(rig, "--config.file", config, "--format=json", "self").stdout)["result"]
        == "ok"
    )


def test_a_glob_probes_each_device(rig):
    rig.play()

    lines = probe(rig, "--device=mlx5_*", "--format=json").stdout.splitlines()

    assert [json.loads(line)["device"] for line in lines] == ["mlx5_0", "mlx5_1"]


def test_a_result_over_the_line_rate_is_flagged_except_in_loopback(rig):
    rig.play()
    (rig.sysfs / "class/infiniband/mlx5_0/ports/1/rate").write_text("0.2 Gb/sec (1X NDR)\n")
    across = "--device=mlx5_0", "--peer-device=mlx5_1"

    shown = " ".join(probe(rig, *across).stdout.split())

    assert "more than the link can carry" in shown
    for flags, is_flagged in (across, True), (across[:1], False):
        assert (
            json.loads(probe(rig, *flags, "--format=json").stdout)["over_line_rate"] is is_flagged
        )


def test_a_dead_fabric_is_diagnosed(rig):
    rig.play("4.5-0.17/fail-status12-preload-drop-from-start", client={"exit": 1})

    shown = " ".join(probe(rig, "--device=mlx5_0", "--peer-device=mlx5_1", status=1).stdout.split())

    for words in (
        "none of 256 writes was acknowledged",
        "Other end mlx5_1 port 1",
        "fabric:",
        "Check next",
    ):
        assert words in shown


@pytest.mark.parametrize("server", [{"listen": False, "exit": 1}, {"exit": 1}])
def test_an_unrecognised_failure_shows_perftests_last_words_as_text(rig, tmp_path, server):
    (tmp_path / "server.stdout").write_bytes(b"early\n1\n2\n[bold]new \x1b[2J\xff\n-----\n")
    (tmp_path / "server.stderr").write_bytes(b"x" * 999 + b"\n Parser function exited\n")
    rig.play(tmp_path, server=server)

    shown = probe(rig, "--device=mlx5_0", status=1).stdout
    told = json.loads(probe(rig, "--device=mlx5_0", "--format=json", status=1).stdout)

    assert "The server said 1 2 [bold]new \\x1b[2J" in " ".join(shown.split())
    assert told["last_words"]["server"][3:] == ["x" * 200, "Parser function exited"]
    assert told["explanation"] == "perftest's server exited with 1"


def test_a_build_without_cuda_is_named(rig, tmp_path):
    (tmp_path / "server.stdout").write_text(" Unsupported memory type\n")
    rig.play(tmp_path, server={"listen": False, "exit": 1})

    told = probe(rig, "--device=mlx5_0", "--cuda-device=0", "--format=json", status=1).stdout

    assert "built without CUDA" in json.loads(told)["explanation"]


@pytest.mark.parametrize(
    ("args", "fix"),
    [
        ([], "nothing to run"),
        (["rail9"], "no probe is named 'rail9'"),
        (["--size=8"], "give --device"),
        (["--device=a", "--test=write"], "--test: 'write' is not allowed; did you mean"),
        (["--device=a", "--queue-pairs=0"], "--queue-pairs: '0' is not allowed; write a whole"),
        (["--device=mlx5_[0-11]"], "brackets stand for one character"),
        (["--device=a", "--traffic-class=256"], "write a whole number from 0 up to 255"),
        (["--device=a", "--service-level=16"], "write a whole number from 0 up to 15"),
        (["--device=a/2", "--port=1"], "remove one"),
        (["--device=a", "--duration=5"], "give it a unit"),
        (["--device=a", "--peer=127.0.0.1:1"], "give --secret-file"),
    ],
)
def test_bad_usage(rig, args, fix):
    assert fix in probe(rig, *args, status=2).stderr


def results(rig, *flags, status=0):
    lines = probe(rig, *flags, "--format=json", status=status).stdout.splitlines()
    return [json.loads(line) for line in lines]


def test_a_list_has_names_addresses_and_ports_and_no_item_goes_unnoticed(rig):
    rig.play()
    ports = add_device(rig.sysfs, "mlx4_0", pci_address="0000:3b:00.0") / "ports"
    shutil.copytree(ports / "1", ports / "2")

    found = results(rig, "--device=mlx5_1,3b:00.0/2,ib*,mlx5_0/7", status=1)

    assert [(own["device"], own["port"], own["reason"]) for own in found] == [
        ("mlx5_1", 1, None),
        ("mlx4_0", 2, None),
        ("ib*", 1, "no_such_device"),
        ("mlx5_0", 7, "no_such_device"),
    ]


def test_the_traffic_class_and_service_level_are_reported(rig):
    rig.play()
    flags = "--device=mlx5_0", "--traffic-class=106", "--service-level=3"
    (found,) = results(rig, *flags)
    assert (found["traffic_class"], found["service_level"]) == (106, 3)
    assert [{"--tclass=106", "--sl=3"} <= set(call["arguments"]) for call in rig.calls] == [
        True
    ] * 2

    write_files(
        rig.sysfs / "class/infiniband/mlx5_0/ports/1", {"link_layer": "InfiniBand", "lid": 5}
    )

    said = "mlx5_0: traffic class 106 (unused on InfiniBand), service level 3"
    assert said in probe(rig, *flags).stdout
