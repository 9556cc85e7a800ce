"""A stop ends a child at any moment, also one that a site has wrapped in a script."""

import asyncio
import subprocess
from unittest.mock import Mock

import pytest

from mlx_exporter.config.logs import JournalLog
from mlx_exporter.jobs.slurm import ask_scontrol
from mlx_exporter.logs.sources.journal import JournalSource
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.processes import process_group
from tests.probes.rig import is_alive
from tests.support.slurm import program
from tests.support.waiting import PATIENCE_SECONDS, wait_for


async def run_perftest():
    async with process_group() as group:
        await (await group.start(["ib_write_bw"])).ended


USERS = {
    "ib_write_bw": run_perftest,
    "scontrol": lambda: ask_scontrol("7"),
    "journalctl": lambda: JournalSource(JournalLog("journal"), Mock(), {}, Mock(), Clock()).run(),
}


@pytest.mark.parametrize("turns", range(8))
@pytest.mark.parametrize("name", USERS)
def test_a_stop_ends_a_wrapped_program_however_soon_after_its_start(
    tmp_path, monkeypatch, name, turns
):
    pid_file = tmp_path / "pid"
    program(tmp_path, name, f"/bin/sleep {3 * PATIENCE_SECONDS} & echo $! >{pid_file}; wait")
    monkeypatch.setenv("PATH", str(tmp_path))
    started, popen = [], subprocess.Popen

    def start(command, **options):
        """On a busy host, the script can start its program before the event loop goes on."""
        process = popen(command, **options)
        if command[0] == name:
            started.append(int(wait_for(lambda: pid_file.exists() and pid_file.read_text())))
        return process

    monkeypatch.setattr(subprocess, "Popen", start)

    async def main():
        task = asyncio.create_task(USERS[name]())
        async with asyncio.timeout(PATIENCE_SECONDS):
            while not started:  # noqa: ASYNC110
                await asyncio.sleep(0)
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=PATIENCE_SECONDS)
        assert task.cancelled()

    asyncio.run(main())
    wait_for(lambda: not is_alive(*started), "the wrapped program to end")
