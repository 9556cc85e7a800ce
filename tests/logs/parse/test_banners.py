"""Which banner names a perftest failure's device."""

import pytest

from tests.logs.parse.samples import behind, errors, lines, perftest

FAILURE = perftest()
HEADING = " #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]"
ROW = " 65536      5000             97.52              97.50  \t\t   0.185962"


def banner(number):
    return f" Dual-port       : OFF\t\tDevice         : mlx5_{number}"


@pytest.mark.parametrize(
    ("parts", "devices"),
    [
        pytest.param([banner(1), HEADING, FAILURE, FAILURE], [1, 1], id="on a terminal"),
        pytest.param([banner(1), FAILURE, banner(2), FAILURE], [1, 2], id="next banner"),
        pytest.param([banner(1), banner(2), HEADING, HEADING, FAILURE], [None], id="both ends"),
        pytest.param([banner(1), banner(1), HEADING, HEADING, FAILURE], [1], id="loopback"),
        pytest.param(
            [banner(1), HEADING, banner(2), HEADING, banner(3), FAILURE], [None], id="overlapping"
        ),
        pytest.param([banner(1), ROW, banner(2), FAILURE], [2], id="one after the other"),
        pytest.param([banner(1), HEADING, ROW, FAILURE], [None], id="after the result"),
        pytest.param([HEADING, FAILURE, banner(2), FAILURE], [None, 2], id="heading alone"),
        pytest.param(
            [FAILURE, banner(1), HEADING, FAILURE, banner(2), HEADING], [1, 2], id="redirected"
        ),
        pytest.param(
            [banner(1), HEADING, ROW, FAILURE, banner(2), HEADING],
            [2],
            id="redirected, after a pass",
        ),
        pytest.param(
            [*behind("a1: ", [banner(1)]), *behind("b1: ", [banner(2), ROW]), "a1: " + FAILURE],
            [1],
            id="two hosts",
        ),
    ],
)
def test_device(parts, devices):
    expected = [number and f"mlx5_{number}" for number in devices]

    assert [error.device for error in errors(lines(parts))] == expected
