"""Logs take turns by the time that they cost."""

import asyncio
from unittest.mock import Mock

from mlx_exporter.logs.parse.scanners import Scanners
from mlx_exporter.logs.sources.files import source, watch
from tests.logs.sources.logs import each_once, record
from tests.support.clock import StillClock
from tests.support.exporter import append
from tests.support.waiting import wait_for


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


def test_dropped_watches_cost_no_call_to_the_thread_for_each_log(follow, folder, monkeypatch):
    monkeypatch.setattr(watch, "_MAX_FILE_WATCHES", 2)
    monkeypatch.setattr(source, "TURN_SECONDS", 3600)  # So that every turn is a short one.
    rig = follow(folder / "*.log")
    for number in range(100):
        append(folder / f"rank{number}.log", record(number))
    size = sum(path.stat().st_size for path in folder.iterdir())
    rig.rescan()
    monkeypatch.setattr(rig.source._watcher, "changes", Mock(wraps=rig.source._watcher.changes))

    async def read_all():
        running = asyncio.create_task(rig.source.run())
        await asyncio.to_thread(wait_for, lambda: rig.source.read_bytes == size)
        running.cancel()

    rig.run(read_all())

    assert rig.source._watcher.changes.call_count < 20
