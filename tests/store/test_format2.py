"""State that release 1a28886 wrote."""

import json
import shutil
import sqlite3
import time
import zlib
from contextlib import closing

import pytest
from msgspec.structs import replace

from mlx_exporter.logs.parse.state import pack, unpack
from mlx_exporter.logs.sources.files.content import OpenFile, key_of
from mlx_exporter.logs.sources.positions import GLOBS, FilesPosition, GlobsPosition
from mlx_exporter.store.folder import read_copy
from tests.health.machine import guid_of
from tests.health.simulation import Host, SetClock
from tests.logs.sources.logs import ERRORS
from tests.probes.rig import Rig
from tests.support.exporter import Exporter, append, following
from tests.support.paths import FIXTURES
from tests.support.scrape import Scrape
from tests.support.state import edited

OLD = FIXTURES / "format-2"
BLOCK = (OLD / "flood-block.log").read_bytes()
BLOCKS_READ = 150
# As benchmarks/make_logs.py counted them when it wrote the block.
ERRORS_PER_BLOCK = {
    "ipoib": 5,
    "libmlx5": 5,
    "mlx4": 4,
    "mlx5_eth": 8,
    "mlx5_ib": 6,
    "nccl": 4,
    "nvme": 9,
    "openmpi": 4,
    "perftest": 12,
    "ucx": 3,
}


def install(name, state_dir):
    state_dir.mkdir()
    shutil.copyfile(OLD / name, state_dir / "state.db")


def keep_from_expiring(state):
    for series in state.counts.values():
        series.counted = time.time()


def rows(path):
    """By section and key. A scanner's state is decompressed."""
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        return {
            (section, key): json.loads(
                zlib.decompress(value[2:]) if section == "memories" else value
            )
            for section, key, value in database.execute("SELECT section, key, value FROM entries")
        }


def without_new_fields(new, old):
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_new_fields(new[key], old[key]) for key in new.keys() & old.keys()}
    if isinstance(new, list) and isinstance(old, list) and len(new) >= len(old):
        return list(map(without_new_fields, new, old))  # A record can be saved as a list.
    return new


def test_the_flood_was_saved_with_unparsed_text_and_with_errors_counted_by_kind():
    [scanner] = [row for key, row in rows(OLD / "flood.db").items() if key[0] == "memories"]

    assert sum(len(text["data"]) for text in scanner["held"]) > 10 * len(BLOCK)
    assert max(completion.get("count", 1) for completion in scanner["reports"]) > 100


@pytest.mark.parametrize("more_blocks", [0, 50], ids=["it has ended", "it goes on"])
def test_a_flood_that_was_interrupted_by_the_upgrade_is_counted_exactly(tmp_path, log, more_blocks):
    append(log, BLOCK * BLOCKS_READ)
    with closing(Exporter(tmp_path / "exporter", following(log))) as exporter:
        install("flood.db", exporter.state_dir)
        with edited(exporter.state_dir) as state, log.open() as file:
            keep_from_expiring(state)
            # The log has another path and inode here. The scanner's bytes stay as they were saved.
            [(old_key, scanner)] = state.memories.items()
            cursor = replace(
                state.positions[old_key].cursors[0],
                key=key_of(log.stat()),
                path=str(log),
                stream=str(log),
                generation=OpenFile(file.fileno()).generation,
            )
            state.memories = {("jobs", str(log)): scanner}
            state.positions = {
                ("jobs", str(log)): FilesPosition((cursor,)),
                ("jobs", GLOBS): GlobsPosition((str(log),)),
            }
        append(log, BLOCK * more_blocks)
        blocks = BLOCKS_READ + more_blocks
        expected = {producer: count * blocks for producer, count in ERRORS_PER_BLOCK.items()}

        upgraded = exporter.start().wait_for_total(ERRORS, sum(expected.values()))
        exporter.kill()
        append(log, BLOCK)
        restarted = exporter.start().wait_for_total(
            ERRORS, sum(ERRORS_PER_BLOCK.values()) * (blocks + 1)
        )

    assert upgraded.sum_by(ERRORS, "producer") == expected
    assert upgraded.total("mlx_log_read_bytes_total") == len(BLOCK) * more_blocks
    assert restarted.total("mlx_log_dropped_total") == 0


def test_every_section_is_saved_again_with_every_field_that_it_had(tmp_path):
    old = rows(OLD / "every-section.db")
    install("every-section.db", tmp_path / "state")

    with edited(tmp_path / "state") as state:
        state.memories = {key: pack(unpack(data)) for key, data in state.memories.items()}

    assert {section for section, _ in old} == set(
        "counts positions memories sources kernel history peers kernel_events links watch probes"
        " migrated".split()
    )
    assert without_new_fields(rows(tmp_path / "state" / "state.db"), old) == old


def test_the_exporter_shows_what_the_release_showed(tmp_path, monkeypatch):
    before = Scrape((OLD / "every-section.txt").read_text())
    rig = Rig(tmp_path, monkeypatch)
    rig.play()
    rig.program.write_text("#!/bin/sh\nexec /bin/sleep 600\n")  # So any result is the saved one.
    probe = {"name": "rail0", "device": "mlx5_0", "interval": "1s", "skip_when_busy": False}
    config = {"probes": [probe]}
    with closing(Exporter(tmp_path / "exporter", config, sysfs=rig.sysfs, env=rig.env)) as exporter:
        install("every-section.db", exporter.state_dir)
        with edited(exporter.state_dir) as state:
            keep_from_expiring(state)
            state.memories.clear()  # They hold errors that the release had not yet shown.

        after = exporter.start().scrape()

    assert after.value("mlx_state_set_aside") == 0
    for name in before.names:
        assert sorted(after.samples(name), key=repr) == sorted(before.samples(name), key=repr)


def test_the_releases_history_of_links_goes_on_by_hardware(tmp_path):
    install("every-section.db", tmp_path / "old")
    old = read_copy(tmp_path / "old")
    (clock := SetClock()).now = old.watch["last"].read_at + 15
    with closing(Host(tmp_path, clock, devices=len(old.links))) as host:
        host.restart(old)
        host.grow(2, "link_downed", 2)
        host.health()
        clock.now += 3600
        host.grow(2, "link_downed", 1)

        health = host.health()

    assert {past.guid for past in health.seen.remembered.values()} == set(map(guid_of, range(3)))
    (episode,) = health.seen.past_of("mlx5_2").episodes
    assert (episode.check, episode.amount) == ("link_flapping", 3), "two drops are the release's"
