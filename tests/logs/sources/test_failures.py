"""A source that fails or hangs costs only itself."""

import asyncio
import os
import threading

import pytest
from prometheus_client import generate_latest

from mlx_exporter.config.logs import FileLog
from mlx_exporter.config.schema import Config
from mlx_exporter.counting.checkpointer import Checkpointer
from mlx_exporter.counting.recorder import ThisHost
from mlx_exporter.logs.sources.files import source
from mlx_exporter.metrics.logs import LogCollector
from mlx_exporter.runtime.tasks import Tasks
from mlx_exporter.store.store import Store
from tests.logs.sources.logs import ERRORS, record
from tests.support.clock import SteppedClock
from tests.support.exporter import append
from tests.support.scrape import Scrape
from tests.support.waiting import wait_for


@pytest.mark.parametrize("problem", ["stalled", "failed"])
def test_it_shows_while_the_others_go_on_and_then_recovers(tmp_path, folder, monkeypatch, problem):
    local, is_back, scandir = tmp_path / "a.log", threading.Event(), os.scandir

    def troubled(path):
        if path == str(folder) and not is_back.wait(None if problem == "stalled" else 0):
            raise MemoryError
        return scandir(path)

    monkeypatch.setattr(source, "STALLED_SECONDS", 0.2 if problem == "stalled" else 60)
    monkeypatch.setattr(os, "scandir", troubled)
    nfs = FileLog("nfs", (f"{folder}/*",), "beginning")
    clock = SteppedClock()

    def check(checkpointer):
        def scrape():
            return Scrape(generate_latest(LogCollector(checkpointer, clock)).decode())

        wait_for(lambda: checkpointer.is_ready)
        append(local, record(0))
        append(folder / "b.log", record(1))
        wait_for(lambda: scrape().total(ERRORS))
        assert scrape().value("mlx_log_source_problem", source="nfs", problem=problem) == 1
        assert bool(scrape().total("mlx_log_source_failures_total")) == (problem == "failed")
        is_back.set()
        wait_for(lambda: scrape().total(ERRORS) == 2)
        wait_for(lambda: not scrape().total("mlx_log_source_problem"))

    async def main():
        tasks, store = Tasks(), Store(tmp_path / "state", clock)
        checkpointer = Checkpointer(await store.open(), store, ThisHost(tmp_path, clock), clock)
        checkpointer.configure(
            Config(logs=(nfs, FileLog("local", (str(local),), "beginning"))), tasks
        )
        tasks.start("counting", checkpointer.pipelines.run)
        tasks.start("saving", checkpointer.run)
        await asyncio.to_thread(check, checkpointer)
        await tasks.close()

    asyncio.run(main())
