"""Many logs at once, with more to remember than fits in memory."""

import io

from benchmarks.make_logs import write_log
from mlx_exporter.logs.parse import context, scanners
from mlx_exporter.logs.parse.scanners import Scanners
from mlx_exporter.logs.parse.times import WriteTime
from tests.logs.parse.samples import dump, echo, errors, gaps, lines, nccl
from tests.support.exporter import append


def test_thousands_of_ranks_echo_their_errors_after_a_restart(follow, folder):
    rig = follow(folder / "*.log")
    for rank in range(3000):
        append(folder / f"rank{rank}.log", lines(nccl(port=rank)))
    assert rig.counts() == {"unknown": 3000}

    rig.restart()
    for rank in range(3000):
        append(folder / f"rank{rank}.log", lines(echo(port=rank)))

    assert (rig.counts(), rig.dropped()) == ({"unknown": 3000}, {})


def test_thousands_of_ranks_echo_into_one_log():
    ranks = range(10_000)
    text = lines([nccl(port=rank) for rank in ranks], *(echo(port=rank) for rank in ranks))
    by_host = [f"n{rank}: {line}" for part in ([nccl()], echo()) for rank in ranks for line in part]

    assert (len(errors(text)), len(errors(lines(by_host)))) == (10_000, 10_000)


def test_an_echo_that_may_have_been_forgotten_shows(monkeypatch):
    monkeypatch.setattr(context, "MAX_ECHO_DIGESTS", 16)
    text = lines([nccl(port=rank) for rank in range(20)], echo(port=19), echo(port=0))

    assert (len(errors(text)), len(gaps(text, "forgotten"))) == (21, 1)


def test_storms_in_several_logs_lose_nothing_when_they_take_turns(follow, folder, monkeypatch):
    monkeypatch.setattr(scanners, "MAX_UNPACKED_BYTES", 0)
    rig, total = follow(folder / "*.log"), 0
    for seed in range(4):
        total += write_log(storm := io.BytesIO(), 3e5, rate=1, seed=seed)["errors"]
        append(folder / f"{seed}.log", storm.getvalue())

    assert (sum(rig.counts().values()), rig.dropped()) == (total, {})


def test_a_packed_scanner_still_waits_for_a_partner(follow, folder, monkeypatch):
    monkeypatch.setattr(scanners, "MAX_UNPACKED_BYTES", 0)
    rig = follow(folder / "*.log")
    for text in lines(dump()), lines(nccl(hca="mlx5_3")):
        for name in "abc":
            append(folder / f"{name}.log", text)
        rig.look()

    assert rig.counts() == {"mlx5_3": 3}


def test_past_both_limits_errors_are_counted_and_forgetting_shows(monkeypatch):
    monkeypatch.setattr(scanners, "MAX_UNPACKED_BYTES", 10_000)
    monkeypatch.setattr(scanners, "MAX_PACKED_BYTES", 10_000)
    found = []
    pool = Scanners({}, lambda _log, more: found.extend(more))

    for rank in range(1000):
        pool.feed(str(rank), lines(nccl()).encode(), WriteTime())

    remembered = len(list(pool))
    assert 10 < remembered < 40
    reasons = [getattr(thing, "reason", "error") for thing in found]
    assert reasons == ["error", "forgotten"] * (1000 - remembered)
