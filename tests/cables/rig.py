"""A host with two cards, and nothing on its PATH but the tools that a test puts there."""

import json
import logging
import shlex

from mlx_exporter.cli import main
from tests.health.machine import Machine
from tests.support.paths import FIXTURES

SAMPLES = FIXTURES / "links"
NODE_INFO = "NodeType:....Switch\nSystemGuid:..0x{0:016x}\nGuid:..0x{1:016x}\nLocalPort:....{2}\n"


def sample(name, section=None, **values):
    """mlxlink's output, with some values of one section replaced."""
    answer = json.loads((SAMPLES / f"sample-mlxlink-{name}.json").read_text())
    for key, value in values.items():
        own = answer["result"]["output"][section]
        own[next(name for name in own if name.lower().startswith(key.replace("_", " ")))] = value
    return json.dumps(answer)


class Rig(Machine):
    def __init__(self, folder, monkeypatch, capsys):
        super().__init__(folder)
        self.root, self.file = folder, folder / "survey" / "survey.json"
        self.config = {"survey_file": str(self.file), "logs": [], "jobs": {"enabled": False}}
        self._capsys = capsys
        (folder / "bin").mkdir()
        monkeypatch.setenv("PATH", str(folder / "bin"))

    def tool(self, name, script):
        path = self.root / "bin" / name
        path.write_text(f'#!/bin/sh\nPATH=/bin\necho {name} "$@" >>{self.root}/calls\n{script}\n')
        path.chmod(0o755)

    def printing(self, name, text):
        self.tool(name, self._cat(name, text))

    def switch(self, name=b"MF0;leaf12:MQM9700/U1", guid=0x2C903, port=17):
        info = self._cat("info", NODE_INFO.format(1, guid, port))
        description = self._cat("description", b"Node Description:......" + name + b"\n")
        self.tool("smpquery", f"case $6 in nodeinfo) {info};; nodedesc) {description};; esac")

    def _cat(self, name, text):
        (path := self.root / f"{name}.txt").write_bytes(
            text.encode() if type(text) is str else text
        )
        return f"cat {shlex.quote(str(path))}"

    @property
    def calls(self):
        """Those since this was last read."""
        (path := self.root / "calls").touch()
        calls = path.read_text().splitlines()
        path.unlink()
        return calls

    def run(self, command, *flags):
        """Its exit status. What it printed is in `out` and `err`."""
        (path := self.root / "config.yml").write_text(json.dumps(self.config))
        try:
            return main([command, f"--config.file={path}", f"--path.sysfs={self.sysfs}", *flags])
        finally:
            logging.disable(logging.NOTSET)
            self.out, self.err = (" ".join(text.split()) for text in self._capsys.readouterr())

    def survey(self):
        """The links that it wrote."""
        assert self.run("survey") == 0, self.err
        return json.loads(self.file.read_text())["links"]

    def findings(self):
        self.run("doctor", "--format=json")
        of_this_machine = ("memlock", "perftest_missing")
        return [f for f in json.loads(self.out)["findings"] if f["check"] not in of_this_machine]
