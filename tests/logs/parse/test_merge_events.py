"""Set-up failures across lines, ranks and time."""

import gc

import pytest

from mlx_exporter.logs.parse import merge_events
from mlx_exporter.logs.parse.origin import Origin
from mlx_exporter.logs.parse.scanner import Scanner
from mlx_exporter.logs.parse.state import pack, unpack
from tests.logs.parse.samples import case, errors, faults, gaps, lines, nccl, says
from tests.logs.parse.wrappers import WRAPPERS

RANKS = range(3000)
CALL = "WARN Call to ibv_open_device failed"
UNABLE = "WARN NET/IB : Unable to open device mlx5_9"
USING = "INFO NET/IB : Using [0]mlx5_1:1/IB"


def in_step(*messages):
    return lines([says(message, rank) for message in messages for rank in RANKS])


def test_each_of_thousands_of_ranks_fails_once_although_their_lines_interleave():
    failures = faults(in_step(CALL, UNABLE))

    assert [(f.origin.own_pid, f.device) for f in failures] == [(f"{r}", "mlx5_9") for r in RANKS]


def test_of_thousands_of_ranks_only_the_one_that_finds_no_other_device_has_failed():
    text = in_step(CALL, UNABLE, USING).replace(says(USING, 1700), "")

    assert [fault.origin.own_pid for fault in faults(text)] == ["1700"]


def test_the_same_words_again_are_another_failure():
    assert len(faults(lines(["Failed to create QP", "  what(): ibv_create_qp failed"] * 3))) == 3


@pytest.mark.parametrize(
    "second",
    [
        "[2026-01-14 09:12:41] ibv_create_qp: Invalid argument",
        "[2026-01-14 09:12:41] ibv_create_cq: Cannot allocate memory",
        "[2026-01-14 11:12:41] ibv_create_qp: Cannot allocate memory",
        "n2: [2026-01-14 09:12:41] ibv_create_qp: Cannot allocate memory",
    ],
    ids=["errno", "verb", "time", "host"],
)
def test_lines_that_differ_are_two_failures(second):
    first = "n1: [2026-01-14 09:12:41] Failed to create QP: Cannot allocate memory"

    assert len(faults(lines(first, second))) == 2


def test_an_unknown_programs_lines_are_errors_one_by_one():
    words = "{} request {} failed: Work Request Flushed Error".format

    assert len(errors(lines([words(op, n) for op in ("send", "recv") for n in range(50)]))) == 100


def test_a_specific_report_absorbs_only_its_own_hosts_restatement():
    restated = "RuntimeError: RDMA failed: remote access error"

    found = errors(lines(f"n1: {nccl()}", f"n2: {restated}", f"n1: {restated}"))

    assert [(e.host, e.producer) for e in found] == [("n1", "nccl"), ("n2", "other")]


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(
    "name", ["device-01", "negative-22", "negative-23", "regmr-06", "regmr-07"]
)
def test_any_wrapper(name, wrapper):
    wrapped = lines(WRAPPERS[wrapper](case(name).splitlines()))

    assert [(f.code, f.errno, f.device) for f in faults(wrapped)] == [
        (f.code, f.errno, f.device) for f in faults(case(name))
    ]


@pytest.mark.parametrize(("name", "count"), [("device-01", 2), ("negative-23", 0), ("regmr-07", 1)])
def test_a_scanner_carries_on_from_anothers_state(name, count):
    scanner, found = Scanner(), []
    for line in case(name).splitlines(keepends=True):
        found += scanner.feed(line.encode()) + scanner.release(scanner.offset)
        scanner = Scanner(unpack(pack(scanner.state())))

    assert len(found + scanner.finish()) == count


def test_past_the_limit_failures_are_counted_and_it_shows(monkeypatch):
    monkeypatch.setattr(merge_events, "MAX_PENDING_EVENTS", 64)
    text = in_step(UNABLE)

    assert len(faults(text)) == len(RANKS)
    assert gaps(text, "forgotten")


def test_what_can_no_longer_merge_is_forgotten():
    scanner = Scanner()

    scanner.feed((case("negative-22") + case("regmr-07") + "step done\n" * 60_000).encode())

    assert scanner.size_bytes == 0


def test_every_kind_comes_in_the_order_of_its_lines():
    text = lines(says(UNABLE), nccl(), "mlx5_core 0000:3b:00.0 eth2: Link down", ["step"] * 200_000)

    assert [fault.kind for fault in faults(text)] == ["setup", "completion", "event"]


def test_failures_that_prove_harmless_are_not_kept():
    scanner = Scanner()
    before = len(origins_alive())

    scanner.feed(lines([says(m, rank) for rank in RANKS for m in (UNABLE, USING)]).encode())

    assert len(origins_alive()) - before < 200  # A cache holds the latest.


def origins_alive():
    held = gc.get_referents(*gc.get_objects())
    return {id(thing) for thing in held if type(thing) is Origin}


def test_a_firmware_that_never_starts_is_counted_although_the_wait_for_it_already_was():
    scanner, found = Scanner(), []
    for line in case("t3-kernel-02").splitlines(keepends=True):
        found += scanner.feed(line.encode()) + scanner.release(scanner.offset)

    assert [fault.code for fault in found] == ["firmware_slow", "firmware_stalled"]


@pytest.mark.parametrize("ranks", [2, 16, 512])
def test_ranks_that_name_no_process_fail_once_each_although_their_lines_interleave(ranks):
    messages = (
        "ibgda.cpp:1830: NULL value cannot allocate mlx5dv_devx_uar",
        "WARN: GPU cannot map UAR of device mlx5_0. Skipping...",
        "transport.cpp:nvshmemi_transport_init:275: init failed for transport: IBGDA",
    )

    failures = faults(lines([message for message in messages for _ in range(ranks)]))

    assert [(f.code, f.device) for f in failures] == [("create_queue_failed", "mlx5_0")] * ranks


@pytest.mark.parametrize(
    ("message", "then", "hosts"),
    [
        ("WARN Call to ibv_reg_mr failed with error Cannot allocate memory", USING, ["node3"]),
        (UNABLE, "INFO comm 0x1 rank 24 nRanks 32 nNodes 4", ["node3"]),
        (UNABLE, USING, []),
    ],
)
def test_a_failure_whose_echo_comes_first_is_of_its_originals_process(message, then, hosts):
    echo = "Last error:", message.removeprefix("WARN ")

    failures = faults(lines(echo, says(message, 24), says(then, 24)))

    assert [fault.origin.name for fault in failures] == hosts
