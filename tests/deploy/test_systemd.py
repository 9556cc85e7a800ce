"""The unit, as systemd's own tools judge it without running it."""

import re
import shutil

import pytest

from mlx_exporter.cli.arguments import parse
from mlx_exporter.config.attribution import SURVEY_FILE
from tests.deploy.units import PROBES, UNIT, setting
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run, tool


@pytest.fixture(params=[False, True], ids=["alone", "with probes"])
def unit(request, tmp_path):
    """A copy whose program exists."""
    copy = tmp_path / UNIT.name
    copy.write_text(UNIT.read_text().replace(setting("ExecStart", UNIT)[0], str(MLX_EXPORTER)))
    if request.param:
        (folder := tmp_path / f"{UNIT.name}.d").mkdir()
        shutil.copy(PROBES, folder)
    return copy


def test_it_verifies_without_a_warning(unit):
    done = run(tool("systemd-analyze"), "verify", unit)

    assert UNIT.stem not in done.stdout + done.stderr


def test_its_exposure_is_3_or_lower(unit):
    report = run(tool("systemd-analyze"), "security", "--offline=true", unit).stdout

    assert float(re.search(r"Overall exposure level.*: (\d+\.\d)", report)[1]) <= 3.0
    assert ("infiniband_verbs" in report) == unit.with_name(f"{unit.name}.d").exists()


def test_its_flags_exist():
    _, *words = setting("ExecStart", UNIT)

    assert parse([word for word in words if word != "$ARGS"]).command == "serve"


def test_its_flags_variable_is_never_unset():
    """systemd 257 would warn at every start."""
    assert "ARGS=" in setting("Environment", UNIT)


def test_the_survey_verifies_and_writes_where_the_exporter_reads(tmp_path):
    service, timer = (UNIT.with_name(f"mlx-exporter-survey.{end}") for end in ("service", "timer"))
    program, *words = setting("ExecStart", service)
    for unit in service, timer:
        (tmp_path / unit.name).write_text(unit.read_text().replace(program, str(MLX_EXPORTER)))

    done = run(tool("systemd-analyze"), "verify", tmp_path / service.name, tmp_path / timer.name)

    assert "mlx-exporter" not in done.stdout + done.stderr
    assert parse(words).config_file == parse(setting("ExecStart", UNIT)[1:3]).config_file
    assert SURVEY_FILE.startswith(f"/var/lib/{setting('StateDirectory', service)[0]}/")


def test_a_reload_checks_the_file_that_is_served():
    served = parse(setting("ExecStart", UNIT)[1:3])
    *_, program, command, file = setting("ExecReload", UNIT)

    assert program == setting("ExecStart", UNIT)[0]
    assert parse([command, file]).command == "check-config"
    assert file == str(served.config_file)


@pytest.mark.parametrize(
    "key",
    [
        "PrivateDevices",
        "PrivateNetwork",
        "PrivateUsers",
        "ProcSubset",
        "ProtectKernelLogs",
        "ProtectProc",
    ],
)
def test_no_setting_lowers_the_score_by_blinding_the_exporter(key):
    assert setting(key, UNIT, PROBES) == []


def test_it_waits_for_the_exporter_to_be_ready_and_lets_it_say_so():
    assert setting("Type", UNIT) == ["notify"]
    assert "AF_UNIX" in setting("RestrictAddressFamilies", UNIT)
