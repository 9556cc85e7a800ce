"""`repaired` and `maintenance` as processes, beside a real exporter."""

import json
import os
import subprocess

import pytest

from mlx_exporter.store.actions import read_actions
from tests.health.machine import Machine
from tests.probes.rig import Rig
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run, run_forked


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "host")


@pytest.fixture
def exporter(machine, start_exporter):
    """mlx5_0 is flapping."""
    exporter = start_exporter(sysfs=machine.sysfs)
    assert findings(exporter) == set()
    machine.grow(0, "link_downed", 3)
    assert findings(exporter) == {"link_flapping"}
    exporter.stop()
    return exporter.start()


def findings(exporter):
    return {own["check"] for own in json.loads(exporter.get("/api/v1/health").text)["findings"]}


def words(exporter, name, *arguments):
    config = exporter.directory / "config.yml"
    return MLX_EXPORTER, name, "--config.file", config, "--path.sysfs", exporter.sysfs, *arguments


def test_the_command_in_a_finding_returns_the_node_at_once_and_for_good(exporter):
    (finding,) = json.loads(exporter.get("/api/v1/health").text)["findings"]
    path = f"{MLX_EXPORTER.parent}:{os.environ['PATH']}"

    done = run("sh", "-c", finding["until"].split("`")[1], env={"PATH": path}, cwd="/")

    assert "The node is fit" in done.stdout
    assert findings(exporter) == set()
    exporter.kill()
    assert findings(exporter.start()) == set()


def test_they_work_while_the_exporter_is_stopped_and_all_at_once(exporter):
    exporter.stop()
    commands = ["repaired"], *(["maintenance", "--for", "1h", f"mlx5_{n}"] for n in (0, 1))

    running = [subprocess.Popen(words(exporter, *own)) for own in commands]

    assert [process.wait() for process in running] == [0, 0, 0]
    assert findings(exporter.start()) == {"maintenance"}
    windows = exporter.scrape().samples("mlx_maintenance_end_timestamp_seconds")
    assert [own.labels for own in windows] == [{"device": "mlx5_0"}, {"device": "mlx5_1"}]


def test_a_note_that_the_locale_cannot_print_is_escaped(exporter):
    run_forked(*words(exporter, "repaired", "--note", "Zo\u00eb"))

    ticket = run(*words(exporter, "ticket"), env={"PYTHONIOENCODING": "ascii"}).stdout

    assert '"Zo\\xeb"' in ticket


def test_the_file_drops_what_the_exporter_has_saved(exporter):
    run_forked(*words(exporter, "maintenance", "--for", "1h"))
    exporter.scrape()
    exporter.stop()

    run_forked(*words(exporter, "repaired"))

    assert [own.kind for own in read_actions(exporter.state_dir / "repairs.json")] == ["repair"]


def test_bad_input_is_a_clear_error_and_changes_nothing(exporter):
    exporter.stop()
    before = {path.name: path.read_bytes() for path in exporter.state_dir.iterdir()}

    for command, message in {
        "repaired mlx5_0 mlx5_9": "no device 'mlx5_9'; it has: mlx5_0, mlx5_1",
        "repaired mlx5_[01],ib*": "no device 'ib*'",
        "repaired mlx5_[0-11]": "brackets stand for one character",
        "repaired mlx5_0/2": "mlx5_0 has no port '2'",
        f"repaired --note {'x' * 201}": "longer than 200",
        "maintenance --for 2": "give it a unit",
        "maintenance --for 365d": "30d at most",
        "maintenance --for 1h --switch leaf9": "run `mlx-exporter survey`",
        "maintenance": "--for --end is required",
    }.items():
        assert message in run_forked(*words(exporter, *command.split()), status=2).stderr

    assert {path.name: path.read_bytes() for path in exporter.state_dir.iterdir()} == before


def test_a_state_that_cannot_be_written_is_a_clear_error(exporter):
    limited = "sh", "-c", 'ulimit -f 0; trap "" XFSZ; exec "$@"', "sh"

    done = run(*limited, *words(exporter, "repaired"), status=2)

    assert "cannot write the state" in done.stderr
    assert done.stdout == ""
    assert findings(exporter) == {"link_flapping"}
    assert not list(exporter.state_dir.glob("*.new"))


def test_with_no_state_they_refuse_and_make_none(tmp_path, machine):
    (config := tmp_path / "config.yml").write_text(f"state_dir: {tmp_path / 'none'}")

    for flags in (), ("--config.file", config):
        command = MLX_EXPORTER, "repaired", "--path.sysfs", machine.sysfs, *flags
        assert (
            "no exporter's state"
            in run_forked(*command, status=2, env={"HOME": str(tmp_path)}).stderr
        )

    assert {path.name for path in tmp_path.iterdir()} == {"host", "config.yml"}


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-9], lambda data: data.replace(b"mlx5_1", b"mlx5_0"), lambda _: b""],
    ids=["cut", "changed", "empty"],
)
def test_a_damaged_record_is_reported_and_clears_nothing(exporter, damage):
    exporter.stop()
    run_forked(*words(exporter, "repaired"))
    file = exporter.state_dir / "repairs.json"
    file.write_bytes(damaged := damage(file.read_bytes()))

    assert findings(exporter.start()) == {"link_flapping", "history_unusable"}

    assert "is damaged" in run_forked(*words(exporter, "repaired")).stderr
    assert findings(exporter) == set()
    assert [own.read_bytes() for own in exporter.state_dir.glob("*set-aside*")] == [damaged]


def test_a_damaged_state_does_not_return_the_node(exporter):
    exporter.stop()
    (exporter.state_dir / "state.db").write_text("damaged")
    assert "state.db cannot be read" in run_forked(*words(exporter, "repaired"), status=2).stderr
    findings(exporter.start())
    exporter.stop()

    line = run_forked(
        MLX_EXPORTER, "doctor", "--url", exporter.start().url, "--format", "line"
    ).stdout

    assert line.startswith("rdma history_unusable: ")
    run_forked(*words(exporter, "repaired", "mlx5_1"))
    assert "history_unusable" in findings(exporter)
    run_forked(*words(exporter, "repaired"))
    assert findings(exporter) == set()


def test_the_devices_own_probe_runs_first_and_can_refuse(tmp_path, exporter, monkeypatch):
    rig = Rig(tmp_path, monkeypatch)
    probes = [{"name": f"rail{n}", "device": f"mlx5_{n}", "skip_when_busy": False} for n in (0, 1)]
    exporter.config["probes"] = probes
    exporter.command()

    rig.play("4.5-0.17/fail-write_bw-drop-from-start")
    assert "Probe rail0" in run_forked(*words(exporter, "repaired", "mlx5_0"), status=1).stdout
    assert findings(exporter) == {"link_flapping"}

    rig.play()
    output = run_forked(*words(exporter, "repaired", "mlx5_0")).stdout
    assert "Checked: Probe rail0" in output
    assert "rail1" not in output
    assert findings(exporter) == set()


def test_the_probe_of_a_retired_port_neither_fails_nor_refuses_a_repair(
    tmp_path, machine, exporter, monkeypatch
):
    Rig(tmp_path, monkeypatch).play()
    machine.write(1, "state", "1: DOWN")
    probe = {"name": "rail1", "device": "mlx5_1", "interval": "1s", "skip_when_busy": False}
    exporter.config["probes"] = [probe]
    exporter.stop()
    exporter.start().wait_for_total("mlx_perftest_failure_info", 1, reason="port_down")

    run_forked(*words(exporter, "repaired", "--retire", "mlx5_1"))
    run_forked(*words(exporter, "repaired"))

    exporter.scrape()
    exporter.wait_for_total("mlx_perftest_failure_info", 0)
    assert "probe_failed" not in findings(exporter)
