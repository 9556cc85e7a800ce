import pkgutil
import re

import pytest

from mlx_exporter import cli
from mlx_exporter.cli.arguments import parse


@pytest.fixture
def help_of(capsys):
    def printed(*command):
        with pytest.raises(SystemExit, match="0"):
            parse([*command, "--help"])
        return capsys.readouterr().out

    return printed


def commands():
    """From the modules that have a `run(args)`, and so not from the help's own table."""
    names = (module.name for module in pkgutil.iter_modules(cli.__path__))
    modules = {name: pkgutil.resolve_name(f"{cli.__name__}.{name}") for name in names}
    return sorted(name.replace("_", "-") for name, own in modules.items() if hasattr(own, "run"))


def test_every_command_stands_under_one_task(help_of):
    sections = re.findall(r"^([A-Z].*):\n((?:  .*\n)+)", help_of(), re.MULTILINE)
    by_task = {task: re.findall(r"^  (\S+)  +\w", rows, re.MULTILINE) for task, rows in sections}

    assert sorted(name for names in by_task.values() for name in names) == commands()
    assert by_task["A job died"] == ["postmortem", "decode"]


def test_each_command_gives_its_own_usage(help_of):
    for name in commands():
        assert help_of(name).startswith(f"usage: mlx-exporter {name} [-h]")


def test_only_commands_that_give_a_hosts_health_speak_of_a_verdict(help_of):
    assert {name for name in commands() if "verdict" in help_of(name)} == {"doctor", "ticket"}
