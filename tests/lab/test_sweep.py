"""A sweep that runs real perftest between exporters.

The lab has one link. Each exporter is shown one of its two devices under the name `rail0`, so the
first host is at one end of the link, and the other two share the other.
"""

import json

import pytest

from mlx_exporter.cli import main
from tests.lab.link import MESSAGE_BYTES, link_down, unresolved
from tests.probes.sweep.rack import not_good
from tests.support.tools import tool


@pytest.fixture
def hosts(tmp_path, start_exporter):
    (tmp_path / "secret").write_text("a secret of good length")

    def start(number, device):
        folder = tmp_path / f"host{number}"
        (devices := folder / "sys/class/infiniband").mkdir(parents=True)
        (devices / "rail0").symlink_to(f"/sys/class/infiniband/{device}")
        # Its first two words are `-d rail0`.
        (program := folder / "ib_write_bw").write_text(
            f'#!/bin/sh\n[ "$1" = -d ] && shift 2\nexec {tool("ib_write_bw")} -d {device} "$@"\n'
        )
        program.chmod(0o755)
        responder = {"enabled": True, "allow_sweep": True, "skip_when_busy": False}
        config = {
            "peers": {"secret_file": str(tmp_path / "secret")},
            "responder": responder | {"first_port": 18515 + number, "last_port": 18515 + number},
            "jobs": {"enabled": False},
        }
        return start_exporter(config, sysfs=folder / "sys", env={"PATH": str(folder)}).address

    return list(map(start, range(3), ["rxe0", "rxe1", "rxe1"]))


def test_a_sound_link_one_that_carries_nothing_and_one_that_is_down(hosts, tmp_path, capsys):
    def sweep(swept, status):
        flags = "--duration=1s", "--min-line-rate-ratio=0", "--timeout=60s"
        flags += (f"--size={MESSAGE_BYTES}",)
        secret = f"--secret-file={tmp_path}/secret"
        command = ["sweep", secret, "--hosts", ",".join(swept), "--format=json", *flags]
        actual, printed = main(command), capsys.readouterr().out
        assert actual == status, printed
        return json.loads(printed)

    pairs = sweep(hosts[:2], 0)["pairs"]
    assert [pair["near"]["gid"] for pair in pairs] == ["192.0.2.1", "192.0.2.2"]
    assert all(pair["bandwidth_bytes_per_second"] > 0 for pair in pairs)

    with unresolved():
        dead = sweep(hosts, 1)
    assert not_good(dead) == {(hosts[0], "rail0"): "bad"}
    assert dead["adapters"][0]["example"]["reason"] == "no_traffic"

    with link_down():  # That takes both of its ends down.
        down = sweep(hosts, 1)
    assert [outage["name"] for outage in down["outages"]] == ["rail0"]
    assert list(not_good(down).values()) == ["untested"] * 3
