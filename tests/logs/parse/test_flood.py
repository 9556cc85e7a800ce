"""A flood is counted by kind, and the counts are those that the scanner alone would give."""

import io
import random
from collections import Counter
from functools import cache

import pytest

from benchmarks.make_logs import write_log
from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.flood import FloodScanner
from mlx_exporter.logs.parse.limits import WINDOW_BYTES
from mlx_exporter.logs.parse.memory import holds_errors, pack, unpack
from mlx_exporter.logs.parse.prefilter import find_anchors
from mlx_exporter.logs.parse.scanner import Scanner
from mlx_exporter.logs.parse.skim import skim
from mlx_exporter.logs.parse.times import WriteTime
from tests.logs.parse.samples import UNWRAPPED_NAMES, case, dump, lines, nccl, nvme, perftest
from tests.logs.parse.wrappers import WRAPPERS
from tests.logs.sources.logs import ERRORS
from tests.support.exporter import append, following
from tests.support.paths import FIXTURES

WRITTEN = WriteTime(1_800_000_000)
PIECE = 32 * 1024
BANNER = " Dual-port       : OFF\t\tDevice         : mlx5_4"


@cache
def storm():
    """Ten formats, mixed."""
    write_log(log := io.BytesIO(), 4 * WINDOW_BYTES, 1, seed=5)
    return log.getvalue()


def flood(line, windows):
    text = f"Jan  5 10:00:00 node17 kernel: {line}\n".encode()
    return text * int(windows * WINDOW_BYTES / len(text))


def pieces(data, size=PIECE):
    start = 0
    while start < len(data):
        end = data.rfind(b"\n", start, start + size) + 1 or start + size
        yield data[start:end]
        start = end


def folded(data, between=lambda scanner: (scanner, []), size=PIECE):
    scanner, found = FloodScanner(), []
    for piece in pieces(data, size):
        found += scanner.feed(piece, WRITTEN, may_fold=True)
        scanner, more = between(scanner)
        found += more
    return found + scanner.finish()


def scanned(data):
    scanner = Scanner()
    return [f for piece in pieces(data) for f in scanner.feed(piece, WRITTEN)] + scanner.finish()


def counts(found):
    total = Counter()
    for f in found:
        if isinstance(f, Fault):
            blamed = (f.peer, f.peer_gid) if f.code == "retry_exc_err" else None
            clues = f.device, f.pci_address, f.netdev, f.local_gid
            total[f.code, f.producer, f.syndrome, f.vendor_syndrome, clues, blamed] += f.count
        else:
            total[f.reason] += 1
    return total


def is_folded(found):
    return any(isinstance(fault, Fault) and fault.count > 1 for fault in found)


def test_the_middle_of_a_storm_is_folded_and_its_end_is_told_singly():
    found, expected = folded(storm()), scanned(storm())

    assert is_folded(found)
    assert counts(found) == counts(expected)
    assert found[-200:] == expected[-200:]


@pytest.mark.parametrize("seed", range(12))
def test_no_line_in_a_storm_changes_that(seed):
    rng = random.Random(seed)
    text = storm().decode().splitlines()
    for _ in range(rng.randint(1, 2)):
        stranger = case(rng.choice(UNWRAPPED_NAMES)).splitlines()
        at = rng.randrange(len(text))
        text[at:at] = rng.choice([list, list, *WRAPPERS.values()])(stranger)
    data = lines(text).encode()

    assert counts(folded(data, size=rng.randint(PIECE, 4 * PIECE))) == counts(scanned(data))


def test_every_sample_is_skimmed_as_it_is_scanned_or_not_at_all():
    samples = [case(name) for name in UNWRAPPED_NAMES]
    samples += [
        line for path in FIXTURES.glob("formats/*.txt") for line in path.read_text().splitlines()
    ]
    samples += [
        f"{nvme()} {nvme()}",
        f"message repeated 5 times: [ {nvme()}]",
        f"{nvme()}\nib0: RNR retry counter exceeded, send failed",
        nccl(hca="mlx5\x1b[0m_1"),
        "\n".join(dump()[:4]),
    ]
    skimmed = 0
    for sample in samples:
        data = f"{sample}\n{nvme()}\n".encode()
        if result := skim(data, find_anchors(data), {}):
            each = [kind for kind, (count, _) in result.counts.items() for _ in range(count)]
            each += [kind for _, kind in result.echoable]
            if len(each) == 1:  # Several may be partners, which is for the flood to notice.
                skimmed += 1
                expected = counts(scanned(data[: result.size]))
                assert counts([each[0].example.as_fault()]) == expected, sample

    assert skimmed > 60


@pytest.mark.parametrize(
    ("line", "later"),
    [
        ("\n".join(dump("node1")), nccl(hca="mlx5_3")),
        (perftest(12, "0x81"), f"Jan  5 10:00:00 node17 kernel: {BANNER}"),
        (nvme(), "Jan  5 10:00:00 node17 last message repeated 7 times"),
        (nvme(), f"Jan  5 10:00:00 node17 kernel: message repeated 7 times: [ {nvme()}]"),
        (nvme(), nvme().replace("for CQE", "for \x1b[1mCQE")),
    ],
    ids=["partner", "banner", "repeat", "inline repeat", "colour"],
)
def test_a_later_line_still_reaches_back_into_a_flood(line, later):
    data = flood(line, 2) + f"{later}\n".encode() + flood(line, 1.5)

    found = folded(data)

    assert is_folded(found)
    assert counts(found) == counts(scanned(data))


@pytest.mark.parametrize("lead", [0.1, 2], ids=["before it", "in it"])
@pytest.mark.parametrize("gap", [0, 0.8], ids=["near", "far"])
def test_partners_are_merged_across_a_flood(lead, gap):
    data = flood(nvme(5), lead) + lines(dump()).encode() + flood(nvme(5), gap)
    data += lines(nccl()).encode() + flood(nvme(5), 2)

    assert sum(f.count for f in folded(data) if f.code == "rem_access_err") == 1


def test_echoes_of_a_flood_and_in_one_are_not_counted():
    originals = [
        nccl(12, 129).replace("192.0.2.8", f"10.0.{n // 250}.{n % 250}") for n in range(5000)
    ]
    echoes = [line.partition("NCCL WARN ")[2] for line in originals]

    found = folded(lines(originals, echoes).encode())

    assert sum(counts(found).values()) == len(originals)


def test_a_flood_survives_restarts_and_pauses():
    turns = iter(range(1, 1000))

    def between(scanner):
        turn = next(turns)
        if turn == 14:
            packed = pack(scanner.memory())
            assert holds_errors(packed)
            return FloodScanner(unpack(packed)), []
        return scanner, scanner.release(scanner.offset) if turn == 30 else []

    found = folded(storm(), between)

    assert is_folded(found)
    assert counts(found) == counts(scanned(storm()))


def test_a_pause_hands_over_all_that_was_held():
    scanner = FloodScanner()
    found = [f for piece in pieces(storm()) for f in scanner.feed(piece, WRITTEN, may_fold=True)]

    found += scanner.release(scanner.offset)

    assert counts(found) == counts(scanned(storm()))
    assert not scanner.is_holding_errors


def test_a_folded_fault_has_the_time_of_its_lines():
    old = flood(nvme(), 3).replace(b"Jan  5 10:00:00", b"2023-11-14T22:13:20Z")

    assert {fault.timestamp for fault in folded(old)} == {1_700_000_000}


@pytest.mark.parametrize("end", [b"\n", b" "], ids=["new devices", "one endless line"])
def test_what_is_held_is_bounded(end):
    data = flood(nvme(), 1) + b"".join(
        b"%b on dev%d:1/IB (synd 0x5 vend 0xf9)" % (b"." * 250, n) + end for n in range(12_000)
    )

    def check(scanner):
        memory = scanner.memory()
        assert sum(len(text.data) for text in memory.held) < 2 * WINDOW_BYTES
        assert len(memory.reports) < 5000
        return scanner, []

    assert counts(folded(data, check, 4 * PIECE)).total() > 12_000


def test_errors_of_several_hosts_are_never_folded(tmp_path, start_exporter):
    exporter = start_exporter(following(tmp_path / "*.log", scope="central"))
    append(tmp_path / "a.log", "".join(f"node{n % 2}: {nvme()}\n" for n in range(20_000)))

    exporter.wait_for_total(ERRORS, 20_000)

    assert exporter.scrape().sum_by(ERRORS, "origin_host") == {"node0": 10_000, "node1": 10_000}
