"""Files that take over from others: copies, archives, and logs that begin anew."""

import bz2
import gzip
import lzma
import os
import shutil

import pytest

from mlx_exporter.logs.sources.files import rescan, successors
from mlx_exporter.logs.sources.files.successors import Successors
from tests.logs.parse.samples import echo, lines, nccl
from tests.logs.sources.logs import Writer, each_once, logrotate, record
from tests.support.exporter import append
from tests.support.tools import run

WHEN = pytest.mark.parametrize("is_stopped", [False, True], ids=["running", "stopped"])


def records(*span):
    return b"".join(map(record, range(*span)))


def replace(path, data):
    (copy := path.with_name(".copy")).write_bytes(data)
    copy.rename(path)


def compress(path, suffix=".gz", pack=gzip.compress):
    """As the kubelet does, without keeping the time."""
    path.with_name(path.name + suffix).write_bytes(pack(path.read_bytes()))
    path.unlink()


@pytest.fixture
def after(follow, log):
    """`after(change, is_stopped)` gives the rig once it has read 5 records and seen a change."""

    def after(change, is_stopped, glob=log):
        rig = follow(glob)
        append(log, records(5))
        rig.counts()
        if is_stopped:
            rig.crash()
        change()
        if is_stopped:
            rig.start()
        return rig

    return after


@WHEN
@pytest.mark.parametrize("times", [1, 2])
def test_a_longer_copy_that_replaces_a_log_is_read_on(after, log, is_stopped, times):
    def change():
        for number in range(times):
            run("sed", "-i", f"$a {record(5 + number).decode()}", log)

    rig = after(change, is_stopped)

    assert (rig.counts(), rig.dropped()) == (each_once(5 + times), {})


@pytest.mark.parametrize(("is_stopped", "keeps_time"), [(False, False), (True, True)])
def test_an_equal_copy_that_replaces_a_log_adds_nothing(after, log, is_stopped, keeps_time):
    def change():
        status = log.stat()
        replace(log, log.read_bytes())
        if keeps_time:
            os.utime(log, ns=(0, status.st_mtime_ns))

    assert after(change, is_stopped).counts() == each_once(5)


def test_a_copy_that_lags_behind_its_original_doubles_nothing(after, log):
    def change():
        append(log, records(5, 8))
        replace(log, records(6))

    assert after(change, False).counts() == each_once(8)


def test_a_log_that_is_deleted_and_written_again_with_the_same_is_new(after, log):
    rig = after(lambda: (log.unlink(), append(log, records(5))), False)

    assert set(rig.counts().values()) == {2}


@WHEN
def test_an_edited_copy_is_read_again_and_that_shows(after, log, is_stopped):
    rig = after(lambda: replace(log, record(0) + b"edited\n" + records(1, 5)), is_stopped)

    assert (set(rig.counts().values()), rig.dropped()) == ({2}, {"replaced": 1})


@WHEN
@pytest.mark.parametrize("glob", ["app.log", "app.log*"])
@pytest.mark.parametrize(
    "directives",
    [
        ["renamecopy", "create"],
        ["renamecopy", "create", "compress"],
        ["create", "compress"],
        ["create", "compress", "delaycompress"],
        ["copytruncate", "compress"],
        ["copytruncate", "compress", "delaycompress"],
    ],
    ids=" ".join,
)
def test_three_unseen_rotations(after, log, folder, is_stopped, glob, directives):
    def change():
        for number in 5, 6, 7:
            append(log, record(number))
            logrotate(log, *directives)
        append(log, record(8))

    rig = after(change, is_stopped, folder / glob)
    assert (rig.counts(), rig.dropped()) == (each_once(9), {})

    logrotate(log, *directives)
    rig.restart()
    assert (rig.counts(), rig.dropped()) == (each_once(9), {})


def let_a_tick_pass(path):
    """Wait until a change would get a later time than this file's. That is a few milliseconds."""
    probe = path.parent.parent / "tick"
    probe.touch()
    while probe.stat().st_mtime_ns <= path.stat().st_mtime_ns:
        probe.touch()


COMPRESSION = pytest.mark.parametrize(
    "directives", [["nocompress"], ["compress"], ["compress", "delaycompress"]], ids=" ".join
)


@COMPRESSION
@pytest.mark.parametrize("is_refilled", [False, True])
@pytest.mark.parametrize("is_restarted", [False, True])
def test_lines_in_a_copy_count_when_the_emptied_log_is_read_before_the_copy_is_found(
    follow, log, directives, is_refilled, is_restarted
):
    log.touch()
    rig = follow(log)
    count = 0
    for _ in range(3):
        append(log, record(count))
        logrotate(log, "copytruncate", *directives)
        let_a_tick_pass(log)
        os.utime(log)  # The truncation is later than the copy, even on a coarse clock.
        if is_refilled:
            append(log, record(count + 1))
        count += 1 + is_refilled
        rig.source._reader.expect(rig.source._reader.cursors)  # As inotify does.
        rig.read()
        if is_restarted:
            rig.stop()
            rig.start()
        assert (rig.counts(), rig.dropped()) == (each_once(count), {})


@COMPRESSION
@pytest.mark.parametrize("is_read_first", [False, True])
def test_a_program_that_does_not_append_loses_nothing_in_copies_that_start_with_zeros(
    follow, log, directives, is_read_first
):
    writer = Writer(log, append=False)
    rig = follow(log)
    for _ in range(3):
        writer.write()
        logrotate(log, "copytruncate", *directives)
        let_a_tick_pass(log)
        writer.write()
        if is_read_first:
            rig.source._reader.expect(rig.source._reader.cursors)
            rig.read()
        rig.look()
        logrotate(log, "copytruncate", *directives)
        rig.look()
    writer.close()

    assert (rig.counts(), rig.dropped()) == (each_once(writer.count), {})


@WHEN
@COMPRESSION
@pytest.mark.parametrize(
    "lines_added", [(0, 1, 1), (1, 1, 1), (0, 3, 2), (0, 2, 0), (2, 1, 2), (0, 1, 1, 1)], ids=str
)
def test_one_line_that_repeats_through_unseen_rotations(
    follow, log, is_stopped, directives, lines_added
):
    rig = follow(log)
    append(log, record(0))
    rig.counts()
    if is_stopped:
        rig.crash()
    *rotated, last = lines_added
    for count in rotated:
        append(log, record(0) * count)
        logrotate(log, "copytruncate", *directives)
        let_a_tick_pass(log)
    append(log, record(0) * last)
    if is_stopped:
        rig.start()

    assert (rig.counts(), rig.dropped()) == ({"d0": 1 + sum(lines_added)}, {})
    rig.clock.step(60)
    rig.restart()
    assert (rig.counts(), rig.dropped()) == ({"d0": 1 + sum(lines_added)}, {})


@pytest.mark.parametrize("how", ["create", "copytruncate"])
@pytest.mark.parametrize("lines_since", [0, 1, 2])
def test_compressing_a_generation_that_was_read_shows_no_truncation_of_a_like_log(
    follow, log, how, lines_since
):
    rig = follow(log)
    append(log, record(0) * 2)
    rig.look()
    logrotate(log, how)
    append(log, record(0) * lines_since)
    rig.look()

    rotated = log.with_name("app.log.1")
    append(log.with_name("app.log.1.gz"), gzip.compress(rotated.read_bytes()))
    rig.look()
    rotated.unlink()

    assert (rig.counts(), rig.dropped()) == ({"d0": 2 + lines_since}, {})


@WHEN
@COMPRESSION
def test_copies_with_no_truncation_add_nothing(after, log, is_stopped, directives):
    def change():
        for added in b"", record(5), b"":
            logrotate(log, "copy", *directives)
            let_a_tick_pass(log)
            append(log, added)

    rig = after(change, is_stopped)
    rig.counts()
    rig.clock.step(60)

    assert (rig.counts(), rig.dropped()) == (each_once(6), {})


@pytest.mark.parametrize("how", ["create", "copytruncate"])
def test_an_early_backup_adds_nothing_when_its_log_is_rotated(after, log, how):
    backup = log.with_name("app.log-20260105.gz")
    rig = after(lambda: append(backup, gzip.compress(records(5))), False)
    let_a_tick_pass(backup)
    append(log, record(5))
    rig.look()

    logrotate(log, how, "compress")

    assert (rig.counts(), rig.dropped()) == (each_once(6), {})


def test_an_archive_that_arrives_after_its_log_was_read_and_emptied_adds_nothing(after, log):
    status = []
    rig = after(lambda: (status.append(log.stat()), let_a_tick_pass(log)), False)
    os.truncate(log, 0)
    rig.look()

    append(late := log.with_name("app.log.1.gz"), gzip.compress(records(5)))
    os.utime(late, ns=(0, status[0].st_mtime_ns))

    assert rig.counts() == each_once(5)


@pytest.mark.parametrize("glob", ["app.log", "app.log*"])
def test_renamecopy_seen_at_every_step(follow, folder, log, glob):
    rig = follow(folder / glob)
    append(log, records(3))
    renamed, copy = folder / "app.log.tmp", folder / "app.log.1"
    for step in (
        lambda: log.rename(renamed),
        lambda: append(log, record(4)),
        lambda: append(renamed, record(3)),
        copy.touch,
        lambda: append(copy, records(2)),
        lambda: append(copy, records(2, 4)),
        renamed.unlink,
    ):
        rig.look()
        step()

    assert rig.counts() == each_once(5)


@pytest.mark.parametrize("look_before_the_copy", [False, True])
def test_renamecopy_of_a_file_that_was_never_seen_as_the_log(
    follow, folder, log, look_before_the_copy
):
    log.touch()
    rig = follow(folder / "app.log*")
    replace(log, records(3))
    renamed = log.rename(folder / "app.log.tmp")
    append(log, record(3))
    if look_before_the_copy:
        rig.look()
    shutil.copy(renamed, folder / "app.log.1")
    rig.look()
    renamed.unlink()

    assert rig.counts() == each_once(4)


def test_a_copy_waits_for_its_truncation_when_the_copy_before_it_is_compressed(follow, folder, log):
    rig = follow(log)
    append(log, record(0))
    rig.look()
    compress(shutil.copy(log, folder / "app.log.2"))
    log.write_bytes(record(1))
    shutil.copy(log, folder / "app.log.1")
    rig.look()
    os.truncate(log, 0)

    assert (rig.counts(), rig.dropped()) == (each_once(2), {})


@pytest.mark.parametrize(
    ("suffix", "pack"), [(".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress)]
)
def test_the_kubelet_rotates_twice_while_it_is_stopped(after, log, folder, suffix, pack):
    def change():
        append(log, b"step done\n" * 300_000 + record(5).rstrip())
        first = log.rename(folder / "app.log.20260105-100001")
        append(log, record(6))
        compress(first, suffix, pack)
        log.rename(folder / "app.log.20260105-100002")
        append(log, record(7))

    rig = after(change, True)

    assert (rig.counts(), rig.dropped()) == (each_once(8), {})


def test_an_archive_is_taken_up_after_a_crash_in_its_middle(follow, log):
    rig = follow(log)
    append(log, b"".join(b"step done\n" * 100_000 + record(number) for number in range(4)))
    logrotate(log, "create", "compress")
    rig.rescan()
    while not rig.totals():
        rig.turn()
        rig.release()
        rig.checkpoint()
    assert len(rig.totals()) < 4

    rig.restart()

    assert rig.counts() == each_once(4)


def test_a_large_archive_of_what_was_read_is_not_unpacked(follow, log, monkeypatch):
    monkeypatch.setattr(successors, "_WORTH_CHECKING_BYTES", 100)
    rig = follow(log)
    append(log, records(5))
    rig.counts()
    monkeypatch.setattr(successors.Archive, "tail", None)

    logrotate(log, "create", "compress")

    assert (rig.counts(), rig.dropped()) == (each_once(5), {})


@WHEN
@pytest.mark.parametrize("name", ["app.log.gz", "app.log-20260105.gz"])
def test_a_compressed_backup_adds_nothing(after, log, is_stopped, name):
    rig = after(lambda: append(log.with_name(name), gzip.compress(records(5))), is_stopped)
    assert rig.counts() == each_once(5)

    log.unlink()
    assert rig.counts() == each_once(5)


def test_archives_from_before_are_not_read(follow, log):
    append(log.with_name("app.log.8.gz"), gzip.compress(record(8)))
    append(log, "started\n")
    rig = follow(log)

    append(old := log.with_name("app.log.9.gz"), gzip.compress(record(9)))
    os.utime(old, (0, 1_700_000_000))
    logrotate(log, "create", "compress")

    assert rig.counts() == {}


@pytest.mark.parametrize("name", ["app.log.1.gz", "app.log.1.lz4"])
def test_an_archive_that_cannot_be_read_shows_once(after, log, name):
    rig = after(lambda: append(log.with_name(name), gzip.compress(record(9))[:20]), False)
    rig.clock.step(60)
    rig.counts()
    rig.restart()

    assert (rig.counts(), rig.dropped()) == (each_once(5), {"unreadable_archive": 1})


@pytest.mark.parametrize("how", [lambda log: os.truncate(log, 0), os.unlink])
def test_a_requeued_job_fails_in_the_same_words(follow, log, how):
    rig = follow(log)
    for attempt in range(3):
        append(log, lines(f"attempt {attempt}", echo()))
        rig.counts()
        how(log)

    assert rig.counts() == {"unknown": 3}


@pytest.mark.parametrize("how", ["create", "copytruncate"])
@pytest.mark.parametrize("compress", ["compress", "nocompress"])
def test_an_echo_after_a_rotation_is_still_an_echo(follow, log, how, compress):
    rig = follow(log)
    append(log, lines(nccl()))
    rig.counts()

    logrotate(log, how, compress)
    append(log, lines(echo()))

    assert rig.counts() == {"unknown": 1}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (os.unlink, "vanished"),
        (lambda log: os.truncate(log, 0), "replaced"),
        (lambda log: replace(log, b"another\n"), "replaced"),
    ],
)
def test_what_may_have_been_lost_while_it_was_stopped_shows(after, log, change, reason):
    assert after(lambda: change(log), True).dropped() == {reason: 1}


def test_a_file_that_two_sources_know_by_different_names_shows(follow, folder, log):
    rig = follow(log, folder / "*.out")
    append(log, record(0))
    rig.counts()

    shutil.move(log, folder / "done.out")

    assert (rig.counts(), rig.dropped()) == ({"d0": 2}, {"shared_file": 1})


def test_a_copy_that_is_finished_during_a_look_succeeds_no_like_generation(
    follow, log, monkeypatch
):
    rig, copy, text = follow(log), log.with_name("app.log.1"), record(0) * 40
    append(log, text)
    rig.look()
    log.rename(oldest := log.with_name("app.log.2"))
    append(log, text)
    rig.look()
    oldest.unlink()
    append(copy, text[:100])
    of_file = Successors.of_file
    with monkeypatch.context() as patch:
        patch.setattr(
            Successors, "of_file", lambda *args: copy.write_bytes(text) and of_file(*args)
        )
        rig.look()

    os.utime(copy, (0, copy.stat().st_mtime - 1))
    log.write_bytes(text)

    assert rig.counts() == {"d0": 120}


def test_a_copy_that_catches_up_with_its_log_during_a_look_shows_no_truncation(
    after, log, monkeypatch
):
    copy = log.with_name("app.log.1")
    rig = after(lambda: (append(copy, records(5)), let_a_tick_pass(copy)), False)
    append(log, record(5))
    shows_truncation = rescan.shows_truncation
    with monkeypatch.context() as patch:
        patch.setattr(
            rescan,
            "shows_truncation",
            lambda *args: copy.write_bytes(records(6)) and shows_truncation(*args),
        )
        rig.look()
    os.truncate(log, 0)

    assert (rig.counts(), rig.dropped()) == (each_once(6), {})
