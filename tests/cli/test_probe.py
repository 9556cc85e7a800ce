import json

import pytest

from tests.probes.rig import Rig
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run


@pytest.fixture
def rig(tmp_path, monkeypatch):
    return Rig(tmp_path, monkeypatch)


def probe(rig, *args, status=0):
    return run(MLX_EXPORTER, "probe", "--path.sysfs", rig.sysfs, *args, status=status)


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
        (["--device=a", "--duration=5"], "give it a unit"),
        (["--device=a", "--peer=127.0.0.1:1"], "give --secret-file"),
    ],
)
def test_bad_usage(rig, args, fix):
    assert fix in probe(rig, *args, status=2).stderr
