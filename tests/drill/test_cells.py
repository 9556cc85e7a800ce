"""The drill's own judging, without the lab. Run with UPDATE_GOLDEN=1 to write its tables anew."""

import os
import re

import pytest
from msgspec.structs import replace

from tests.drill.__main__ import chosen
from tests.drill.cells import (
    CELLS,
    SIGNS,
    TRUTHS,
    Counted,
    Finding,
    Observation,
    mistakes,
    tables,
)
from tests.support.paths import ROOT

TIMEOUT = Counted("retry_exc_err", "node-b", "unknown", "fabric", 1)
BLACKHOLE = Observation(
    program="ucx",
    fault="blackhole",
    output="[node-b:165  :0:165] send completion with error: transport retry counter exceeded\n",
    kernel_log="",
    has_failed=True,
    counted=[TIMEOUT],
    jobs=["7002"],
    verdict="ok",
    findings=[],
    postmortem="unsure",
    summary="",
)
SILENT = replace(BLACKHOLE, output="", counted=[], jobs=[])
HEALTHY = replace(SILENT, fault="none", has_failed=False, postmortem="none")
VANISHED = Finding("adapter_vanished", "warning", "host", "rxe0")
DELETED = replace(
    SILENT,
    program="pingpong",
    fault="deleted_device",
    verdict="warning",
    findings=[VANISHED],
    postmortem="node-a",
)


@pytest.mark.parametrize(
    ("right", "change", "mistake"),
    [
        (BLACKHOLE, {"counted": []}, "counted {}"),
        (BLACKHOLE, {"counted": [replace(TIMEOUT, count=2)]}, "but the logs have"),
        (BLACKHOLE, {"counted": [replace(TIMEOUT, host="node-a")]}, "but the logs have"),
        (BLACKHOLE, {"counted": [replace(TIMEOUT, device="rxe0")]}, "is on rxe0"),
        (BLACKHOLE, {"counted": [replace(TIMEOUT, owner="host")]}, "wrong owner"),
        (BLACKHOLE, {"counted": [replace(TIMEOUT, owner="unknown")]}, "but the logs have"),
        (BLACKHOLE, {"output": "", "counted": []}, "printed no retry_exc_err"),
        (BLACKHOLE, {"jobs": [None]}, "given to the jobs"),
        (BLACKHOLE, {"verdict": "critical"}, "the verdict is critical"),
        (BLACKHOLE, {"findings": [VANISHED]}, "wrong owner"),
        (BLACKHOLE, {"postmortem": "node-b"}, "the post-mortem"),
        (HEALTHY, {"has_failed": True}, "the program failed"),
        (HEALTHY, {"findings": [replace(VANISHED, severity="info")]}, "a healthy run raises"),
        (DELETED, {"findings": [replace(VANISHED, device="rxe1")]}, "no warning adapter_vanished"),
        (DELETED, {"output": BLACKHOLE.output, "counted": [TIMEOUT], "jobs": ["7002"]}, "printed"),
    ],
)
def test_each_wrong_answer_fails_its_cell(right, change, mistake):
    assert mistakes(right) == []
    assert mistake in mistakes(replace(right, **change))[0]


def test_no_cell_expects_what_the_truth_forbids():
    for (program, fault), cell in CELLS.items():
        truth = TRUTHS[fault]
        assert {*cell.postmortems} <= {*truth.postmortems, "unsure"}, (program, fault)
        for error in cell.errors:
            assert truth.allows_owner(error, SIGNS[error].owner), (program, fault)


def test_a_word_selects_a_program_a_fault_or_a_cell():
    assert len(chosen([])) == len(CELLS)
    assert {name.partition("-")[0] for name in chosen(["ucx"])} == {"ucx"}
    assert chosen(["ucx-none", "none"])[:2] == ["ucx-none", "perftest-none"]
    with pytest.raises(ValueError, match="nvme-memlock"):
        chosen(["nvme-memlock"])


def test_the_manual_shows_what_the_cells_expect():
    page, table = ROOT / "docs" / "drill.md", re.compile(r"^\| Fault .*\n(?:\|.*\n)+", re.MULTILINE)
    if os.environ.get("UPDATE_GOLDEN"):
        new = iter(tables())
        page.write_text(table.sub(lambda _: next(new), page.read_text()))

    assert table.findall(page.read_text()) == tables()
