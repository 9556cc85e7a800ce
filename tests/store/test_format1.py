"""State that the release of format 1 wrote."""

import json
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from mlx_exporter.logs.parse.scanner import Scanner
from mlx_exporter.logs.parse.state import unpack
from mlx_exporter.logs.parse.times import WriteTime
from mlx_exporter.logs.sources.claims import KernelMark
from mlx_exporter.logs.sources.files.content import OpenFile
from mlx_exporter.logs.sources.positions import KmsgPosition
from mlx_exporter.store.folder import Folder
from mlx_exporter.store.format1 import migrate
from mlx_exporter.store.state import Changes
from tests.logs.parse.samples import echo, kernel_dump, lines, nccl, nvme, perftest
from tests.logs.sources.logs import ERRORS
from tests.support.exporter import Exporter, append, following
from tests.support.paths import FIXTURES
from tests.support.scrape import Scrape
from tests.support.tools import run

OLD = FIXTURES / "format-1"
BEFORE = Scrape((OLD / "scrape.txt").read_text())
TIMES = "last", "counted", "time"


@pytest.fixture
def exporter(tmp_path, folder):
    """Not yet started, on the fixture's state, moved to this folder and to a moment ago."""
    shutil.copytree(OLD / "logs", folder, dirs_exist_ok=True, copy_function=shutil.copy)
    exporter = Exporter(tmp_path / "exporter", following(folder / "*.log"))
    exporter.shift = time.time() - BEFORE.value("mlx_nic_last_event_timestamp_seconds")

    def moved(entry):
        if "key" in entry and (path := Path(entry["path"])).exists():
            with path.open() as file:
                entry["generation"] = OpenFile(file.fileno()).generation
            entry["key"] = path.stat().st_dev, path.stat().st_ino
        return {key: v + exporter.shift if key in TIMES else v for key, v in entry.items()}

    text = (OLD / "state.json").read_text().replace("/var/log/jobs", str(folder))
    exporter.state_dir.mkdir()
    exporter.old = exporter.state_dir / "state.json"
    exporter.old.write_text(json.dumps(json.loads(text, object_hook=moved)))
    yield exporter
    exporter.close()


def test_it_carries_on_where_the_old_release_stopped(exporter, folder):
    written = exporter.old.read_bytes()
    exporter.start().kill()
    append(folder / "echo.log", lines(echo(status=12, vendor=129)))
    append(folder / "echo.log", lines(echo(status=12, vendor=129, port=4001), prefix="gpu2: "))
    append(folder / "merge.log", lines(nccl()))
    append(folder / "dump.log", lines(kernel_dump()[3:]))
    append(folder / "run.log", lines(perftest(9)))
    append(folder / "split.log", lines("2026-01-05T10:00:00Z stderr F " + nvme(4)[30:]))

    scrape = exporter.start().wait_for_total(ERRORS, BEFORE.total(ERRORS) + 4)

    keys = "producer", "status", "device"
    assert scrape.sum_by(ERRORS, *keys) == BEFORE.sum_by(ERRORS, *keys) | {
        ("nvme", "wr_flush_err", "unknown"): 3,  # One was still waiting.
        ("mlx5_ib", "rem_access_err", "mlx5_1"): 1,
        ("perftest", "rem_inv_req_err", "mlx5_0"): 1,
        ("nvme", "loc_prot_err", "unknown"): 1,
    }
    for name in "mlx_nic_events_total", "mlx_log_series_overflow_total", "mlx_log_dropped_total":
        assert scrape.total(name) == BEFORE.total(name) > 0
    for name, labels in (
        ("mlx_cqe_last_error_timestamp_seconds", {"producer": "nccl"}),
        ("mlx_cqe_peer_last_error_timestamp_seconds", {"peer": "192.0.2.8"}),
        ("mlx_nic_last_event_timestamp_seconds", {}),
    ):
        expected = BEFORE.value(name, **labels) + exporter.shift
        assert scrape.value(name, **labels) == pytest.approx(expected, abs=0.001)
    assert (exporter.old.read_bytes(), scrape.value("mlx_state_set_aside")) == (written, 0)


def test_after_going_back_a_release_its_newer_state_is_the_one_to_use(exporter):
    exporter.start().stop()
    state = json.loads(exporter.old.read_text())
    state["counts"]["events"][0]["count"] = 5
    exporter.old.write_text(json.dumps(state))

    assert exporter.start().scrape().total("mlx_nic_events_total") == 5


def test_beside_a_damaged_database_it_is_not_taken_up_again(exporter):
    exporter.start().stop()
    (exporter.state_dir / "state.db").write_text("junk")

    assert exporter.start().restart().scrape().total(ERRORS) == 0


def test_a_migration_that_is_killed_at_any_step_loses_nothing(tmp_path):
    old = OLD / "state.json"
    run(sys.executable, Path(__file__).with_name("migrate_and_die.py"), old, tmp_path)
    expected = migrate(old.read_bytes(), 0)

    killed = list(tmp_path.iterdir())
    assert len(killed) > 100
    for path in killed:
        for _start in range(2):
            with closing(Folder(path)) as folder:
                state, is_saved = folder.load(0)
                if not is_saved:
                    folder.save(Changes(state, is_whole=True))
            state.migrated = {}
            assert (state, folder.was_set_aside) == (expected, False), path.name
        assert (is_saved, (path / old.name).read_bytes()) == (True, old.read_bytes())


def test_every_kind_of_source_keeps_its_position():
    state = migrate((OLD / "every-source.json").read_bytes(), 0)

    assert state.positions["kernel", "kmsg"] == KmsgPosition("ab" * 16, 4711)
    assert state.kernel == {"ab" * 16: KernelMark(9664121, "kernel")}
    assert state.positions["services", "journal"].cursor.startswith("s=832bd46b")
    # It was saved in the middle of one dump, and after another whose partner had not come.
    scanner = Scanner(memory := unpack(state.memories["jobs", "/var/log/app.log"]))
    scanner.feed(b"", WriteTime(memory.completions[0].written))
    found = scanner.feed(lines(nccl(), kernel_dump()[3:]).encode()) + scanner.finish()
    assert [(fault.producer, fault.device) for fault in found] == [("mlx5_ib", "mlx5_0")]


@pytest.mark.parametrize(
    ("whole", "spoiled"),
    [
        (b'"retry_exc_err"', b'"retry_exc_esr"'),
        (b'"link_down"', b'"link_dowo"'),
        (b'"offset"', b'"offseu"'),
        (b'"streams"', b'"rtreams"'),
        (b'"offset":162', b'"offset":-62'),
        (b'"status":12', b'"status":92'),
        (b'"count":1', b'"count":"one"'),
        (b'"version":1', b'"version":3'),
        (b"}]}", b""),
    ],
)
def test_one_that_is_damaged_is_set_aside_whole(tmp_path, whole, spoiled):
    data = (OLD / "state.json").read_bytes().replace(b'"offset":62', b'"offset":162')
    (tmp_path / "state.json").write_bytes(data := data.replace(whole, spoiled))

    with closing(Folder(tmp_path)) as folder:
        assert (folder.load(0)[0].counts, folder.was_set_aside) == ({}, True)
    assert [path.read_bytes() for path in tmp_path.glob("*.set-aside-*")] == [data]
