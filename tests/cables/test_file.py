"""A survey file that cannot be trusted is flagged, and harms nothing else."""

import json
import os
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_exporter.cables import mlxlink, survey_file
from mlx_exporter.cables.cabling import Link, Survey
from mlx_exporter.cables.survey_file import write_survey
from mlx_exporter.cables.tools import ToolError
from mlx_exporter.config.schema import Config
from mlx_exporter.host.snapshot import Snapshot
from tests.cables.rig import sample
from tests.support.surveys import link, save

DIM = (1, 1, -12, 1)


def edit(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: os.truncate(path, 300), "damaged"),
        (lambda path: os.truncate(path, 2**30), "at most 1 MiB"),
        (lambda path: path.write_bytes(b"\xff" * 9), "damaged"),
        (lambda path: path.write_text('{"x":' + "[" * 100_000), "damaged"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "not a regular file"),
        (edit('"format": 1', '"format": 2'), "newer release"),
        (edit("SN123", r"SN\u001b[2J"), "damaged"),
        (edit("SN123", "S" * 97), "damaged"),
        (lambda path: save(path, link(0, rx=DIM), at=time.time() - 3700), "62m old"),
        (lambda path: save(path, link(0, rx=DIM), at=time.time() + 9000), "in the future"),
    ],
)
def test_an_unusable_file_is_flagged_and_changes_no_verdict(rig, spoil, said):
    rig.file.parent.mkdir()
    save(rig.file, link(0, rx=DIM))
    assert [finding["check"] for finding in rig.findings()] == ["lane_light"]

    spoil(rig.file)

    (finding,) = rig.findings()
    assert (finding["check"], finding["severity"]) == ("survey_unusable", "info")
    assert said in finding["message"]
    assert len(rig.survey()) == 2


def test_a_file_from_an_editor_and_one_with_a_link_twice_are_read(rig):
    rig.file.parent.mkdir()
    save(rig.file, link(0, serial="old"), link(0))
    rig.file.write_bytes(b"\xef\xbb\xbf" + rig.file.read_bytes().replace(b"\n", b"\r\n"))
    rig.drop(0)

    assert [finding["cabling"] for finding in rig.findings()] == ["leaf12 port 17, cable SN123"]


def test_an_exporter_follows_the_file_and_a_stale_one_keeps_only_the_names(rig, start_exporter):
    rig.file.parent.mkdir()
    exporter = start_exporter(rig.config, sysfs=rig.sysfs)
    exporter.wait_for_total("mlx_survey_problem", 1, problem="missing")
    save(rig.file, link(0, rx=DIM))
    scrape = exporter.wait_for_total("mlx_health_status", 1)
    assert scrape.value("mlx_cable_lane_power_dbm", direction="rx", lane="2") == -12

    save(rig.file, link(0, rx=DIM), at=time.time() - 7200)

    scrape = exporter.wait_for_total("mlx_survey_problem", 1, problem="stale")
    assert (scrape.value("mlx_health_status"), scrape.value("mlx_port_neighbor_info")) == (0, 1)
    assert "mlx_link_effective_errors_total" not in scrape.names


def test_a_disk_that_hangs_holds_up_no_scrape(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(survey_file, "read_survey", lambda path: release.wait())
    file = survey_file.SurveyFile(Config())

    flaws = [file.cabling(Snapshot(), 0).flaw.problem for _ in range(3)]

    release.set()
    file.close()
    assert flaws == ["unreadable"] * 3


VALUES = st.recursive(
    st.text() | st.from_regex(r"[-0-9.,E\[\] ]{1,40}", fullmatch=True) | st.integers() | st.none(),
    lambda inner: st.lists(inner) | st.fixed_dictionaries({"values": inner}),
    max_leaves=20,
)


@given(st.data())
def test_whatever_mlxlink_prints_gives_a_file_that_can_be_read(tmp_path_factory, data):
    answer = json.loads(sample("infiniband-bad-lane"))
    for section in answer["result"]["output"].values():
        for key in data.draw(st.sets(st.sampled_from(list(section)))):
            section[key] = data.draw(VALUES)
    try:
        cable, signal, _ = mlxlink.parse(json.dumps(answer), 1)
    except ToolError:
        return
    path = tmp_path_factory.mktemp("survey") / "survey.json"
    write_survey(path, survey := Survey(1, 1, (Link("mlx5_0", 1, cable=cable, signal=signal),)))

    assert survey_file.read_survey(str(path)) == survey
