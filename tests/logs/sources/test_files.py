"""Which files are read, and from where."""

import os
import shutil

import pytest

from mlx_exporter.logs.sources.files.content import Handles, key_of
from mlx_exporter.runtime.clock import Clock
from tests.logs.parse.samples import dump, lines, nccl
from tests.logs.sources.logs import each_once, logrotate, record
from tests.support.exporter import append
from tests.support.state import edited


@pytest.mark.parametrize(
    ("start_at", "expected"), [("end", {"d2": 1}), ("beginning", each_once(3))]
)
def test_what_exists_at_first_is_history(follow, log, start_at, expected):
    append(log.with_name("app.log.1"), record(0))
    append(log, record(1))
    rig = follow({"paths": [log], "start_at": start_at})

    append(log, record(2))
    logrotate(log, "create")

    assert rig.counts() == expected


def test_a_new_glob_replays_no_history_while_an_old_one_catches_up(follow, folder):
    rig = follow(folder / "a*")
    rig.crash()
    append(folder / "a.log", record(0))
    append(folder / "b.log", record(8))

    rig.logs = [[folder / "*.log", folder / "a*"]]
    rig.start()
    append(folder / "b.log", record(1))

    assert rig.counts() == each_once(2)


def test_an_unfinished_line_waits_for_its_end_across_a_crash_and_a_truncation(follow, log):
    rig = follow(log)
    append(log, record(1234)[:35])
    assert rig.counts() == {}

    rig.restart()
    logrotate(log, "copytruncate")
    append(log, record(1234)[35:])

    assert rig.counts() == {"d1234": 1}


def test_the_last_line_of_a_deleted_file_needs_no_end(follow, log):
    rig = follow(log)
    append(log, record(0).rstrip())
    rig.look()

    log.unlink()

    assert rig.counts() == each_once(1)


def test_a_counted_dump_absorbs_its_partner_across_a_crash_and_a_rotation(follow, log):
    rig = follow(log)
    append(log, lines(dump()))
    assert rig.counts("producer") == {"libmlx5": 1}

    rig.restart()
    logrotate(log, "create")
    append(log, lines(nccl()))

    assert rig.counts("producer") == {"libmlx5": 1}


@pytest.mark.parametrize("how", ["create", "copytruncate"])
def test_generations_with_the_same_content(follow, log, how):
    rig = follow(log)
    for size in 5, 9, 3:
        append(log, record(0) * 2)
        rig.look()
        append(log, record(0) * size)
        logrotate(log, how)

    assert rig.counts() == {"d0": 23}


def test_a_log_that_is_refilled_with_the_very_bytes_of_its_copy(follow, log):
    log.touch()
    rig = follow(log)
    for number in range(6):
        append(log, record(0) * 3)
        assert rig.counts() == {"d0": 3 * (number + 1)}
        logrotate(log, "rotate 3", "copytruncate" if number % 2 else "create")
        # The file system's clock is too coarse to tell the copy's time from the next write's.
        os.utime(log.with_name("app.log.1"), (0, log.stat().st_mtime - 1))


def test_a_copy_is_not_read_before_the_truncation_or_after(follow, log):
    log.touch()
    rig = follow(log)
    append(log, record(0) + record(1))
    copy = log.with_name("app.log.1")
    append(copy, record(0))
    rig.look()
    append(copy, record(1))
    append(log, record(2))  # Too late for the copy.
    rig.look()

    os.truncate(log, 0)
    append(log, record(3))

    assert rig.counts() == each_once(4)


def test_a_file_made_again_while_down_is_new_even_with_the_same_inode_and_content(follow, log):
    rig = follow(log)
    append(log, record(0))
    rig.counts()

    (cursor,) = rig.source.positions()[str(log)].cursors

    rig.crash()
    log.unlink()
    append(log, record(0))
    os.utime(log, (0, cursor.seen[1] / 1e9 + 1))  # Not within one tick of the file system's clock.
    rig.start()

    # A container's overlay reuses inodes and hides their generations. The file then looks touched.
    looks_touched = log.stat().st_ino == cursor.key[1] and not cursor.generation
    assert rig.counts() == {"d0": 1 if looks_touched else 2}


def test_different_files_with_the_same_content(follow, folder):
    rig = follow(folder / "*.log")
    for name in "abc":
        append(folder / f"{name}.log", record(0))

    assert rig.counts() == {"d0": 3}


def test_two_globs_links_and_sources_for_one_file(follow, folder, log):
    rig = follow([folder / "*.log", folder / "app.*"], folder / "app.log")
    append(log, record(0))
    (folder / "soft.log").symlink_to(log)
    rig.counts()
    os.link(log, folder / "hard.log")
    rig.restart()
    append(log, record(1))

    assert rig.counts() == each_once(2)


def test_only_regular_files_are_read_at_any_depth(follow, folder):
    rig = follow(folder / "**" / "*.log")
    os.mkfifo(folder / "pipe.log")
    (folder / "zero.log").symlink_to("/dev/zero")
    (folder / "nowhere.log").symlink_to(folder / "nowhere.log")
    (folder / "a" / "folder.log").mkdir(parents=True)
    (folder / "a" / "loop").symlink_to(folder)
    append(folder / "a" / "folder.log" / os.fsdecode(b"caf\xe9\n.log"), record(0))

    assert rig.counts() == each_once(1)
    rig.restart()
    assert rig.counts() == each_once(1)


def test_a_mount_that_goes_and_returns_is_not_read_again(follow, folder, log):
    rig = follow(folder / "*.log")
    append(log, record(0))
    rig.counts()
    away = folder.rename(folder.with_name("away"))
    rig.restart()
    assert not rig.source.is_up

    away.rename(folder)
    append(log, record(1))

    assert rig.counts() == each_once(2)


def test_a_new_device_number_after_a_reboot_replays_nothing(follow, log):
    rig = follow(log)
    append(log, record(0))
    rig.counts()
    rig.crash()
    with edited(rig.state_dir) as state:
        (cursor,) = state.positions["s0", str(log)].cursors
        cursor.key = cursor.key[0] + 1, cursor.key[1]
    append(log, record(1))

    rig.start()

    assert rig.counts() == each_once(2)


def test_a_backlog_takes_the_files_time(follow, log):
    rig = follow(log)
    append(log, record(0))
    os.utime(log, (1_700_000_000, 1_700_000_000))

    rig.counts()
    rig.restart()

    assert [series.last for series in rig.published().values()] == [1_700_000_000]


@pytest.mark.parametrize(
    "directives",
    [
        ["olddir old", "createolddir"],
        ["dateext", "dateformat _%Y%m%d"],
        ["dateext", "dateformat -%Y%m%d.log"],
        ["extension .log"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("how", ["create", "copytruncate"])
def test_other_names_for_rotated_files(follow, folder, log, how, directives):
    rig = follow(folder / "**" / "*.log*")
    append(log, record(0))
    rig.counts()

    rig.crash()
    append(log, record(1))
    logrotate(log, how, *directives)
    append(log, record(2))
    rig.start()

    assert rig.counts() == each_once(3)


@pytest.mark.parametrize(("glob", "count"), [("app.log", 1), ("app.log*", 2)])
def test_a_twin_that_no_truncation_follows_is_a_backup_or_if_matched_a_log(
    follow, folder, log, glob, count
):
    rig = follow(folder / glob)
    append(log, record(0))
    rig.look()
    shutil.copy(log, folder / "app.log.20260105")
    assert rig.counts() == {"d0": 1}

    rig.clock.step(60)
    rig.look()
    log.rename(folder / "app.log.1")

    assert rig.counts() == {"d0": count}


def test_an_unpacked_archive_is_not_counted_again(follow, log):
    rig = follow(log)
    append(log, record(0))
    rig.look()

    append(archive := log.with_name("app.log.7"), record(9))
    os.utime(archive, (1_700_000_000, 1_700_000_000))

    assert rig.counts() == each_once(1)


def test_a_changed_glob_keeps_what_it_still_matches_and_drops_the_rest(follow, folder, log):
    rig = follow(folder / "*.log")
    for path in log, folder / "other.log":
        append(path, b"started\n")
    rig.counts()

    rig.crash()
    append(log, record(0))
    rig.logs = [folder / "app*"]
    rig.start()
    append(folder / "other.log", record(9))

    assert rig.counts() == each_once(1)


def test_a_folder_given_as_a_file_is_called_that(follow, folder, caplog):
    assert follow(folder).source.problems == {"missing"}
    assert "is a folder" in caplog.text


def test_a_bug_in_the_parser_costs_one_piece_and_not_the_exporter(follow, log, monkeypatch):
    rig = follow(log)
    append(log, record(0))
    rig.look()
    with monkeypatch.context() as broken:
        broken.setattr("mlx_exporter.logs.parse.scanner.find_anchors", None)
        append(log, record(9))
        rig.look()
    append(log, record(1))

    assert rig.counts() == each_once(2)
    assert rig.dropped() == {"parser_error": 1}


def test_another_file_at_the_path_is_not_read_under_the_old_cursor(log):
    append(log, "first\n")
    key = key_of(log.stat())
    log.rename(log.with_name("away"))
    append(log, "second\n")

    with pytest.raises(FileNotFoundError):
        Handles(Clock()).get(key, str(log))


def test_a_glob_that_is_taken_out_and_put_back_replays_nothing(follow, folder, log):
    both = {"paths": [log, folder / "other"], "start_at": "beginning"}
    rig = follow(both)
    append(log, record(0))
    rig.counts()

    for logs in [folder / "other"], [both]:
        rig.logs = logs
        rig.reload()
        rig.counts()
        rig.clock.step(10 * 86400)
        rig.counts()

    assert rig.counts() == each_once(1)


def test_a_glob_under_the_home_folder_whatever_that_is_called(follow, folder, monkeypatch):
    (home := folder / "team[a]").mkdir()
    monkeypatch.setenv("HOME", str(home))
    rig = follow("~/*.out")
    append(home / "job.out", record(0))

    assert rig.counts() == each_once(1)
