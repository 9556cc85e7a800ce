"""The `jobs` source on a Kubernetes node."""

import shutil

import pytest

from tests.jobs.cluster import CGROUPFS, SYSTEMD, TRAINER, Pod
from tests.logs.parse.samples import nccl, perftest


def test_a_pod_that_uses_an_adapter_is_read_from_its_start_until_it_is_deleted(node, on_adapters):
    pod = Pod(node)
    pod.log(nccl(host="train-0"), minutes_ago=60)
    assert (node.by_host(), node.jobs.read_bytes) == ({}, 0)

    on_adapters.add(TRAINER)
    assert (node.by_host(), node.named_jobs()) == ({"n1": 1}, ["pod research/train-0"])

    on_adapters.clear()
    node.restart()
    node.wait(86400)
    pod.log(perftest(12))
    (pod.folder / "0.log").rename(pod.folder / "0.log.20261231-120000")
    pod.log(perftest(13))
    assert node.by_host() == {"n1": 3}

    pod.log(perftest(4))
    shutil.rmtree(pod.folder.parent)
    node.wait(10)
    node.wait(3600)
    node.wait(3600)
    assert (node.by_host(), node.dropped(), node.jobs.problems) == ({"n1": 4}, {}, set())
    assert set(node.jobs.positions()) == {"jobs", "globs"}


@pytest.mark.parametrize("layout", [SYSTEMD, CGROUPFS])
@pytest.mark.parametrize("end", ["removed", "emptied", "restarted"])
def test_a_container_that_ends_unseen_counts_with_its_last_minutes(node, layout, end):
    pod = Pod(node, layout)
    pod.log(perftest(13), minutes_ago=60)
    pod.log(perftest(12))
    assert node.counts() == {}

    if end == "removed":
        pod.cgroup.rmdir()
    elif end == "emptied":
        (pod.cgroup / "cgroup.events").write_text("populated 0\nfrozen 0\n")
    else:
        pod.log(perftest(4), start=1)

    assert node.counts("status") == {"retry_exc_err": 1}
    for _ in range(4):
        node.wait(1000)
        node.restart()
    assert node.counts("status") == {"retry_exc_err": 1}


def test_no_pod_is_taken_to_have_ended_where_cgroups_are_hidden(node):
    Pod(node).log(perftest())
    shutil.rmtree(node.sysfs / "fs/cgroup")
    assert node.counts() == {}


def test_beside_a_source_of_every_pod_nothing_counts_twice(start_node, tmp_path, on_adapters):
    node = start_node("n1", tmp_path / "n1/pods/*/*/*.log")
    on_adapters.add(TRAINER)
    pod = Pod(node)
    for status in 12, 13:
        pod.log(perftest(status))
        node.counts()
        node.restart()
    assert node.counts("status") == {"retry_exc_err": 1, "rnr_retry_exc_err": 1}
