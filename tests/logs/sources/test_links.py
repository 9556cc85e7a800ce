"""Logs that are reached through symbolic links."""

import gzip
import os
import shutil

import pytest

from tests.logs.sources.logs import each_once, record
from tests.support.exporter import append


def test_a_container_log_is_followed_through_its_link_and_kubelets_rotation(follow, folder):
    pod, links = folder / "pods" / "job" / "main", folder / "containers"
    links.mkdir()
    rig = follow(links / "*.log")
    pod.mkdir(parents=True)
    append(pod / "0.log", record(0))
    (links / "job.log").symlink_to(pod / "0.log")
    rig.look()

    rig.crash()
    for number in 1, 2:
        append(pod / "0.log", record(number))
        (pod / "0.log").rename(pod / f"0.log.20260105-10000{number}")
    append(pod / "0.log", record(3))
    rig.start()

    assert rig.counts() == each_once(4)


@pytest.mark.parametrize("is_stopped", [False, True])
@pytest.mark.parametrize("is_link_to_folder", [False, True])
def test_files_from_before_a_link_are_not_its_logs_rotated_files(
    follow, folder, is_stopped, is_link_to_folder
):
    run, links = folder / "run", folder / "links"
    run.mkdir()
    links.mkdir()
    rig = follow([links / "*.out", links / "*" / "train.log"])
    if is_stopped:
        rig.crash()
    for name in "train.1.log", "train.log.2", "train-20260105.log":
        append(run / name, record(9))
    append(run / "train.log.3.gz", gzip.compress(record(9)))
    append(run / "train.log", record(0))
    if is_link_to_folder:
        (links / "job").symlink_to(run)
    else:
        (links / "job.out").symlink_to(run / "train.log")
    if is_stopped:
        rig.start()

    assert rig.counts() == each_once(1)


def test_what_was_rotated_since_a_link_was_made_is_read(follow, folder, log):
    rig = follow(link := folder / "current")
    rig.crash()
    link.symlink_to(log)
    os.utime(link, (0, link.lstat().st_mtime - 1), follow_symlinks=False)
    append(folder / "app.log.1", record(0))
    append(log, record(1))
    rig.start()

    assert rig.counts() == each_once(2)


def test_a_link_that_is_made_again_hides_no_rotation(follow, folder, log):
    (link := folder / "current").symlink_to(log)
    log.touch()
    rig = follow(link)
    rig.crash()
    append(log, record(0))
    shutil.copy(log, f"{log}.1")
    log.write_bytes(record(1))
    link.unlink()
    link.symlink_to(log)
    rig.start()

    assert rig.counts() == each_once(2)


def test_a_file_that_a_glob_names_is_read_though_it_is_older_than_a_link(follow, folder, log):
    rig = follow([folder / "current", folder / "*.1.log"])
    append(folder / "app.1.log", record(0))
    (folder / "current").symlink_to(log)

    assert rig.counts() == each_once(1)


def test_a_link_that_is_pointed_elsewhere_leaves_nothing_unread(follow, folder):
    link = folder / "current"
    link.symlink_to(folder / "monday")
    rig = follow(link)
    append(link, record(0))
    rig.counts()

    rig.crash()
    append(link, record(1))
    link.unlink()
    link.symlink_to(folder / "tuesday")
    append(link, record(2))
    rig.start()

    assert rig.counts() == each_once(3)


def test_a_chain_of_links_that_is_too_long_is_skipped(follow, folder, log):
    rig = follow([folder / "*.log", folder / "*" / "*.log", folder / "chain.log" / "*"])
    for number in range(1200):
        (folder / f"link{number}").symlink_to(f"link{number + 1}")
    (folder / "chain.log").symlink_to("link0")
    append(log, record(0))

    assert rig.counts() == each_once(1)


def test_a_link_that_goes_while_it_is_resolved_is_skipped(follow, folder, log, monkeypatch):
    rig = follow(folder / "*.log")
    (folder / "pod.log").symlink_to(log)
    append(log, record(0))
    readlink = os.readlink
    monkeypatch.setattr(os, "readlink", lambda path: (os.unlink(path), readlink(path)))

    assert rig.counts() == each_once(1)
