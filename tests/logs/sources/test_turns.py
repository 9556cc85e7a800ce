"""Logs take turns by the time that they cost."""

from mlx_exporter.logs.parse.scanners import Scanners
from tests.logs.sources.logs import each_once, record
from tests.support.clock import StillClock
from tests.support.exporter import append


def test_an_error_passes_eight_floods_of_slow_text(follow, folder, monkeypatch):
    rig, feed = follow(folder / "*.log", clock=StillClock()), Scanners.feed

    def feed_slowly(self, log, data, *args, **options):
        rig.clock.step(16 * data.count(b"z") / 2**20)  # Seconds for each MiB.
        return feed(self, log, data, *args, **options)

    monkeypatch.setattr(Scanners, "feed", feed_slowly)
    for number in range(8):
        append(folder / f"flood{number}.log", (b"z" * 63 + b"\n") * 2**14)
    rig.rescan()
    for _ in range(20):
        rig.turn()

    append(folder / "quiet.log", record(0))
    rig.rescan()
    started = rig.clock.monotonic()
    while not rig.totals():
        rig.turn()
        rig.release()
        rig.checkpoint()

    assert rig.totals() == each_once(1)
    assert rig.clock.monotonic() - started < 0.5
