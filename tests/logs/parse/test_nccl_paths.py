"""What `decode` and `postmortem` say of NCCL's paths. The lines are composed from its source."""

import io

import pytest
from rich.console import Console

from mlx_exporter.cli.decode.summary import Summary
from mlx_exporter.logs.parse.nccl_paths import PathReader
from mlx_exporter.logs.parse.stream import scan_stream
from tests.logs.parse.samples import lines
from tests.postmortem.logs import info, verdict_on

OFF, SOCKETS = "GPUDirect RDMA is off on n1 ", "sockets between hosts, and not RDMA on n1 "
ONE_NODE, TWO_NODES = (f"comm 0x1 rank 0 nRanks 8 nNodes {n} localRanks 4" for n in (1, 2))


def path(end, way="send", start="Channel 00/0 : 3[3] -> 8[0]"):
    return f"{start} [{way}] via NET/{end}"


def decode_says(rows):
    summary, paths, output = Summary(), PathReader(), io.StringIO()
    assert list(scan_stream([lines(rows).encode()], None, paths)) == []
    summary.add_paths(paths.signs, "job.out")
    summary.print(Console(file=output, width=500), is_explained=False)
    return [line for line in output.getvalue().splitlines() if line.startswith("Slow")]


def postmortem_says(rows):
    verdict = verdict_on(rows)
    assert verdict.kind == "none"
    return [note for note in verdict.notes if note.startswith("Slow")]


@pytest.mark.parametrize("says", [decode_says, postmortem_says])
@pytest.mark.parametrize(
    ("texts", "words"),
    [
        ([path("IB/6")], OFF),
        ([path("IB/12/Shared") + "\r"], OFF),
        ([path("IBext_v8/2(5)")], OFF),
        ([path("IB/0", "receive", "Ring 01 : 3 -> 10")], OFF),
        ([path("IB/0", "receive"), path("IB/1/GDRDMA", "receive")], OFF),
        ([ONE_NODE, TWO_NODES, path("IB/6")], OFF),
        ([path("Socket/0")], SOCKETS),
        ([path("IB/6/GDRDMA"), path("IB/12(5)/GDRDMA/Shared", "receive")], None),
        ([path("IB/6"), path("IB/6/GDRDMA", "receive")], None),
        ([ONE_NODE, path("IB/6"), path("Socket/0")], None),
        (["Using network Socket", "Channel 00/0 : 0[0] -> 1[1] via P2P/IPC"], None),
    ],
)
def test_a_slow_path_is_a_note_and_no_fault(says, texts, words):
    notes = says([info(1, text) for text in texts])

    assert [words in note for note in notes] == ([True] if words else [])


@pytest.mark.parametrize("says", [decode_says, postmortem_says])
def test_only_the_host_without_gpudirect_is_named(says):
    ends = {1: "IB/0", 2: "IB/0/GDRDMA"}
    rows = [info(n, path(ends[n], way)) for n in (2, 1) for way in ("receive", "send")]

    (note,) = says(rows)

    assert OFF in note
    assert "3)" in note


def test_a_line_that_a_chunk_cuts_before_its_end_is_read_whole():
    healthy = lines([info(1, path("IB/10/GDRDMA"))] * 2000)
    data, paths = (healthy + lines(info(2, path("IB/3")))).encode(), PathReader()

    list(scan_stream((data[at : at + 61] for at in range(0, len(data), 61)), None, paths))

    assert [(s.code, s.origin.name, s.line) for s in paths.signs] == [
        ("gpudirect_path", None, 1),
        ("send_without_gpudirect", "n2", 2001),
    ]


def test_twelve_nodes_are_not_taken_for_one_while_their_line_is_unfinished():
    paths = PathReader()

    paths.read(b"step 1\ncomm 0x1 rank 0 nRanks 96 nNodes 1", len("step 1\n"), 1)

    assert paths.signs == []
