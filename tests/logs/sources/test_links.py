"""Logs that are reached through symbolic links."""

import os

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
