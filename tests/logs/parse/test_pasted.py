"""Lines that were wrapped on their way into a ticket."""

import textwrap

import pytest

from mlx_exporter.logs.parse.pasted import rejoined
from tests.logs.parse.samples import UNWRAPPED_NAMES, case, echo, faults, lines, nccl

MESSAGES = [
    nccl(12, 129, hca="mlx5_11"),
    *(case(name).strip() for name in ("modifyqp-03", "address-01", "mooncake-05", "threefs-01")),
    case("nccl-28").splitlines()[1],
    "[n1:7:0:7] ib_mlx5_log.c:171  Transport retry count exceeded on mlx5_0:1/IB "
    "(synd 0x15 vend 0x81 hw_synd 0/0)",
]


def facts(text):
    return [(f.code, f.vendor_syndrome, f.errno, f.device, f.peer_gid) for f in faults(text)]


@pytest.mark.parametrize("message", MESSAGES, ids=range(len(MESSAGES)))
@pytest.mark.parametrize(
    "between",
    ["\n", "\r\n", "\r", "\x1b[0m\n", "\0\xa0\n", "\n\n", "\n    ", " \\\n", "\n> "],
    ids=repr,
)
def test_wrapped_at_spaces(message, between):
    for width in range(30, 160, 7):
        parts = textwrap.wrap(message, width, break_long_words=False, break_on_hyphens=False)

        assert facts(between.join(parts)) == facts(message) != [], width


@pytest.mark.parametrize("message", MESSAGES[:-1], ids=range(len(MESSAGES) - 1))
@pytest.mark.parametrize("width", [72, 80, 100, 132])
def test_folded_by_a_terminal(message, width):
    folded = [message[at : at + width] for at in range(0, len(message) + 1, width)]

    assert facts(lines("$ tail job.out", folded, "Aborted")) == facts(message)


def test_a_fault_keeps_its_place_in_the_paste():
    text = lines("first", textwrap.wrap(nccl(), 50), "then", nccl(port=1))

    assert [(f.line, text[f.offset :][:5]) for f in faults(text)] == [(2, "node1"), (6, "node1")]


def test_a_wrapped_original_still_absorbs_its_echo():
    assert len(faults(lines(nccl().replace("NET/IB : ", "NET/IB :\n"), echo()))) == 1


def test_lines_of_one_length_are_not_taken_for_a_fold():
    text = lines([nccl(12, 129, hca="mlx5_1")] * 2, "2: Aborted", [nccl(12, 129)] * 2, "2: Aborted")

    assert facts(text) == [
        ("retry_exc_err", 129, None, d, None) for d in ["mlx5_1"] * 2 + [None] * 2
    ]


def test_logs_that_nobody_wrapped_are_left_alone():
    assert [name for name in UNWRAPPED_NAMES if rejoined(case(name).encode())] == []
