import pytest

from mlx_exporter.logs.parse.limits import MAX_OPEN_DUMPS
from mlx_exporter.logs.parse.pasted import read_bare_dumps
from tests.logs.parse.samples import (
    ZEROS,
    answer,
    behind,
    case,
    decoded,
    dump,
    errors,
    gaps,
    kernel_dump,
    lines,
)

HEADER, *_, LAST = dump()


def interleave(*parts):
    return [line for group in zip(*parts, strict=True) for line in group]


def test_interleaved_dumps_are_all_decoded():
    text = lines(interleave(dump(codes="8813"), dump(codes="5104"), dump(codes="8a12")))

    assert [error.syndrome for error in errors(text)] == [0x13, 0x04, 0x12]


@pytest.mark.parametrize(
    "prefix", ["n{}: ", " {}: ", "Jan  5 10:00:00 n1 app[{}]: ", "[ 1.000000][ T{}] "]
)
def test_a_row_goes_to_its_own_writers_header(prefix):
    one = behind(prefix.format(1), kernel_dump("mlx5_1", qp=1))
    two = behind(prefix.format(2), kernel_dump("mlx5_2", qp=2))

    found = errors(lines(one[:4], two, one[4]))

    assert [(e.device, e.qp_number) for e in found] == [("mlx5_1", 1), ("mlx5_2", 2)]


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param([HEADER, "", ZEROS, "noise", ZEROS, "", ZEROS, "more", LAST], id="foreign"),
        pytest.param([HEADER, ZEROS, "last message repeated 2 times", LAST], id="folded"),
        pytest.param([HEADER, f"message repeated 3 times: [ {ZEROS}]", LAST], id="folded inline"),
        pytest.param([" ".join(dump())], id="one line"),
        pytest.param([HEADER, LAST + "step 7 done"], id="text glued on"),
        pytest.param([HEADER, LAST.upper() + "  "], id="upper case"),
        pytest.param([HEADER, LAST.replace(" ", "\xa0")], id="copied from a web page"),
        pytest.param([HEADER, "20260105 " + LAST], id="a date that looks like a word"),
        pytest.param([HEADER, "00000000 00000000 00000000 000000d2", LAST], id="a look-alike row"),
    ],
)
def test_a_disturbed_dump(parts):
    assert [(e.syndrome, e.qp_number) for e in errors(lines(parts))] == [(0x13, 0x123)]


@pytest.mark.parametrize("stray", [*(f"{chr(byte)} " for byte in (1, 0x1F, 0x7F)), "\x1f", "\f"])
@pytest.mark.parametrize("name", ["rdmacore-01", "kernel-07"])
def test_a_control_byte_between_a_dumps_words_is_ignored(name, stray):
    text = case(name).replace("00 ", f"00{stray}")

    assert decoded(text) == answer(name)
    assert len(read_bare_dumps(text.partition("\n")[2].encode())) <= 1


@pytest.mark.parametrize("kept", [len(HEADER), 80, 150, len(lines(dump())) - 2])
def test_a_cut_off_dump_is_incomplete_and_no_error(kept):
    text = lines(dump())[:kept]

    assert (errors(text), len(gaps(text, "incomplete_dump"))) == ([], 1)


def test_a_cut_off_dump_does_not_lend_its_device_to_the_next():
    text = lines(kernel_dump("mlx5_0")[:3], kernel_dump("mlx5_1"))

    assert [error.device for error in errors(text)] == ["mlx5_1"]
    assert [cut.line for cut in gaps(text, "incomplete_dump")] == [1]


def test_rows_in_a_log_are_no_cqe_without_a_header():
    assert errors(lines("a hex dump:", dump()[1:])) == []


def test_the_user_index_is_given_only_when_its_row_is_surely_this_dumps():
    (alone,) = errors(case("rdmacore-01"))
    mixed = errors(lines(interleave(dump(), dump())))

    assert [error.cqe.user_index for error in (alone, *mixed)] == [8751, None, None]


def test_headers_beyond_the_limit_are_given_up_and_later_dumps_still_count():
    text = lines([HEADER] * (3 * MAX_OPEN_DUMPS), dump())

    assert (len(errors(text)), len(gaps(text, "incomplete_dump"))) == (1, 3 * MAX_OPEN_DUMPS)


@pytest.mark.parametrize(
    ("text", "syndromes"),
    [
        (lines(dump()[1:]), [0x13]),
        (lines(dump()[1:], dump(codes="5104")[1:], prefix="[ 12.5] "), [0x13, 0x04]),
        (LAST, [0x13]),
        ("".join(dump()[1:]).replace(" ", ""), [0x13]),
        (lines(case("kernel-07").splitlines()[1:]), [0x06]),
        ("0000004a 00000000 00000000 00000000 00000000 00000000 00036f02 0000005e", [0x02]),
        (lines("WQE DUMP", dump()[1:]), []),
        (lines([ZEROS] * 4), []),
        ("", []),
    ],
)
def test_input_that_is_nothing_but_a_dump(text, syndromes):
    assert [report.syndrome for report in read_bare_dumps(text.encode())] == syndromes
