"""The result depends on the messages alone."""

import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlx_exporter import scan
from mlx_exporter.logs.parse.fault import Fault, describe
from mlx_exporter.logs.parse.journal_export import without_export_format
from mlx_exporter.logs.parse.pasted import read_bare_dumps
from mlx_exporter.logs.parse.prefilter import ANCHORS
from mlx_exporter.logs.parse.scanner import Scanner
from mlx_exporter.logs.parse.state import pack, unpack
from mlx_exporter.logs.parse.stream import scan_stream
from tests.logs.parse.samples import UNWRAPPED_NAMES, answer, case, decoded, errors, lines
from tests.logs.parse.wrappers import NAMING_A_HOST, WRAPPERS

HARMLESS = [
    "",
    "iteration 7/500 | lm loss: 2.310 | top-1 error 0.4",
    "Finished chat completion cmpl-1f: status=200",
    "gpu1:1:2 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB",
    "mlx5_core 0000:3b:00.0: E-Switch: Total vports 10",
    "0badc0de 00000000 0000beef 00000000",
    'request {"stream": true, "path": "C:\\new"} #12',
]
names = st.sampled_from(UNWRAPPED_NAMES)
wrappers = st.sampled_from(sorted(WRAPPERS))


@st.composite
def logs(draw):
    text = [line for name in draw(st.lists(names, max_size=4)) for line in case(name).splitlines()]
    for wrapper in draw(st.lists(wrappers, max_size=1)):
        text = WRAPPERS[wrapper](text)
    return lines(text).encode()


@st.composite
def cut(draw, data):
    points = sorted(draw(st.lists(st.integers(0, len(data)), max_size=12)))
    return [data[start:end] for start, end in itertools.pairwise([0, *points, len(data)])]


@settings(max_examples=200)
@given(st.data(), logs())
def test_chunks_may_be_cut_anywhere(data, log):
    assert list(scan(data.draw(cut(log)))) == errors(log)


def test_one_byte_at_a_time():
    log = "".join(map(case, UNWRAPPED_NAMES)).encode() * 2

    assert list(scan(log[at : at + 1] for at in range(len(log)))) == errors(log)


@settings(max_examples=200)
@given(st.data(), logs())
def test_a_scanner_carries_on_from_anothers_state(data, log):
    scanner, found = Scanner(), []
    for chunk in without_export_format(data.draw(cut(log))):
        found += scanner.feed(chunk)
        scanner = Scanner(unpack(pack(scanner.state())))
    found += scanner.finish()

    resumed = [describe(f) for f in found if isinstance(f, Fault) and f.kind == "completion"]
    assert [(e.status, e.device, e.host, e.offset) for e in resumed] == [
        (e.status, e.device, e.host, e.offset) for e in errors(log)
    ]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_any_wrapper(wrapper):
    wrapped = {name: lines(WRAPPERS[wrapper](case(name).splitlines())) for name in UNWRAPPED_NAMES}

    assert {name: decoded(text) for name, text in wrapped.items()} == {
        name: answer(name) for name in UNWRAPPED_NAMES
    }


@pytest.mark.parametrize("wrapper", NAMING_A_HOST)
def test_the_wrapper_names_the_host(wrapper):
    for name in "nccl-11", "perftest-02", "mlx4-01", "ipoib-01":
        found = errors(lines(WRAPPERS[wrapper](case(name).splitlines())))

        assert {error.host for error in found} == {"node17"}, name


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        *itertools.product(["pdsh", "syslog", "CRLF"], WRAPPERS),
        # Nothing puts the output of the journal or of a container runtime inside another's.
        *itertools.product(
            ["journal, JSON", "journal, bytes", "CRI", "CRI, split", "Docker, split"],
            [name for name in WRAPPERS if not re.search("split|bytes|web", name)],
        ),
    ],
)
def test_wrappers_nest(outer, inner):
    for name in "nccl-11", "kernel-06", "perftest-02":
        text = lines(WRAPPERS[outer](WRAPPERS[inner](case(name).splitlines())))

        assert decoded(text) == answer(name), name


@settings(max_examples=300)
@given(st.data(), names)
def test_harmless_lines_change_nothing(data, name):
    text = case(name).splitlines()
    for line in data.draw(st.lists(st.sampled_from(HARMLESS), max_size=12)):
        text.insert(data.draw(st.integers(0, len(text))), line)

    assert decoded(lines(text)) == answer(name)


fragments = st.one_of(
    st.binary(max_size=8),
    st.sampled_from([*ANCHORS, "\n", "\r", "#012", '{"log":"', '{"MESSAGE":[', "9" * 30]).map(
        str.encode
    ),
    st.builds(
        lambda log, at, size: log[at:][:size], logs(), st.integers(0, 600), st.integers(0, 400)
    ),
)


@settings(max_examples=300)
@given(st.lists(fragments, max_size=20).map(b"".join))
def test_no_bytes_raise_or_give_syndrome_zero_or_unprintable_text(junk):
    found = [*scan_stream([junk]), *read_bare_dumps(junk)]

    for error in (describe(fault) for fault in found if isinstance(fault, Fault)):
        assert error.syndrome != 0
        assert f"{error.device}{error.host}{error.peer}{error.netdev}".isprintable()


@given(st.binary(max_size=300), names)
def test_junk_hides_nothing_after_it(junk, name):
    assert decoded(junk + b"\n" + case(name).encode()) == answer(name)
