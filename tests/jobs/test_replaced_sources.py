"""A `jobs` source and a file source take each other's place, and each error counts once."""

import gzip
import random

import pytest

from tests.jobs.cluster import TRAINER, Pod, end_job, start_step
from tests.logs.parse.samples import lines, nccl, perftest
from tests.logs.sources.logs import each_once, record
from tests.support.exporter import append


@pytest.fixture(params=["reload", "restart"])
def switch(request, node):
    """Leaves the node with a `jobs` source of that name, these file sources, and no others."""

    def switch(jobs_name, *logs):
        if request.param == "restart":
            node.stop()
        node.jobs_name, node.logs = jobs_name, list(logs)
        if request.param == "restart":
            node.start()
        else:
            node.reload()
        node.look()

    return switch


@pytest.fixture
def every_pod(node):
    return node.pods / "*/*/*.log"


@pytest.fixture
def job(node, controller, log):
    controller.know(7, log)
    start_step(node.sysfs, 7)


@pytest.mark.parametrize("name", ["jobs", "outputs"])
def test_a_running_jobs_output_is_read_on(node, switch, controller, log, name):
    switch(None, {"name": name, "paths": [log], "scope": "shared"})
    controller.know(7, log)
    start_step(node.sysfs, 7)
    append(log, lines(nccl(host="n1"), nccl(host="n2", port=2)))
    assert node.by_host() == {"n1": 1}

    append(log, lines(nccl(12, host="n3")))  # Neither has read this yet.
    switch("jobs")

    assert node.by_host() == {"n1": 1, "n3": 1}


def test_it_starts_where_a_source_beside_it_stopped(node, switch, log, job):
    switch("jobs", log)
    append(log, lines(perftest(12)))
    assert (node.counts("source"), node.named_jobs()) == ({"s0": 1}, ["job 7"])
    append(log, lines(perftest(13)))
    node.run(node.source.rescan())
    node.run(node.source.read_some())  # The `jobs` source polls later.

    append(log, lines(perftest(4)))
    switch("jobs")

    assert node.counts("source") == {"s0": 2, "jobs": 1}


def test_what_a_removed_jobs_source_left_to_another_is_still_counted(node, switch, log, job):
    switch("jobs", log)
    append(log, lines(perftest(12)))
    node.counts()
    append(log, lines(perftest(13)))
    for follower in node.jobs.followers.values():
        node.run(follower.look(is_whole=True, seconds=60))

    switch(None, log)

    assert node.counts("source") == {"s0": 2}


@pytest.mark.parametrize("name", ["jobs", "outputs"])
def test_a_slurm_node_goes_back_and_forth(node, switch, log, job, name):
    for turn, status in enumerate([12, 13, 4, 10, 9]):
        switch("jobs") if turn % 2 else switch(None, {"name": name, "paths": [log]})
        append(log, lines(perftest(status)))
        assert node.by_host() == {"n1": turn + 1}


def test_a_kubernetes_node_goes_back_and_forth(node, switch, every_pod, on_adapters):
    on_adapters.add(TRAINER)
    pod = Pod(node)
    for turn, status in enumerate([12, 13, 4, 10, 9]):
        switch("jobs") if turn % 2 else switch(None, every_pod)
        pod.log(perftest(status), start=turn // 2)
        pod.log(nccl(status, port=turn), start=turn)
        node.counts()
    assert (node.counts("source"), node.dropped()) == ({"s0": 6, "jobs": 4}, {})


def test_a_pods_rotated_logs_are_not_read_again(node, switch, every_pod, on_adapters):
    switch(None, every_pod)
    on_adapters.add(TRAINER)
    pod = Pod(node)
    for hour, status in (11, 12), (12, 13):
        pod.log(perftest(status))
        (pod.folder / "0.log").rename(pod.folder / f"0.log.20261231-{hour}0000")
        pod.log("the next step")
        node.counts()
    oldest = pod.folder / "0.log.20261231-110000"
    oldest.with_name(f"{oldest.name}.gz").write_bytes(gzip.compress(oldest.read_bytes()))
    oldest.unlink()
    node.wait(60)

    switch("jobs")
    pod.log(perftest(4))

    assert node.counts("source") == {"s0": 2, "jobs": 1}


def test_a_pod_that_ends_after_the_change_adds_only_its_new_errors(node, switch, every_pod):
    switch(None, every_pod)
    pod = Pod(node)
    pod.log(perftest(12))
    node.counts()

    switch("jobs")
    node.stop()
    node.start()
    pod.log(perftest(13))
    pod.cgroup.rmdir()

    assert node.counts("source") == {"s0": 1, "jobs": 1}


@pytest.mark.parametrize("text", [lines(perftest(12)), lines(perftest(13), "and then more")])
def test_a_later_job_that_truncates_the_file_is_read_whole(node, switch, controller, log, text):
    switch(None, log)
    controller.know(7, log)
    start_step(node.sysfs, 7)
    append(log, lines(perftest(12)))
    node.counts()
    end_job(node.sysfs, 7)
    node.wait(60)
    switch("jobs")

    controller.know(8, log)
    start_step(node.sysfs, 8)
    log.write_text(text)

    assert node.counts("source") == {"s0": 1, "jobs": 1}


def test_a_source_that_is_told_to_start_at_the_beginning_does(node, switch, log, job):
    append(log, lines(perftest(12)))
    node.counts()
    switch(None, {"paths": [log], "start_at": "beginning"})
    assert node.counts("source") == {"jobs": 1, "s0": 1}


def test_a_glob_moves_from_a_source_that_stays(node, switch, log, job):
    other = log.with_name("storage.log")
    switch(None, [other, log])
    append(log, lines(perftest(12)))
    node.counts()

    switch("jobs", other)
    append(log, lines(perftest(13)))

    assert node.counts("source") == {"s0": 1, "jobs": 1}


def test_what_a_removed_source_only_kept_up_with_is_still_counted(node, switch, log):
    switch(None, log, log)
    append(log, lines(perftest(12)))
    node.counts()
    append(log, lines(perftest(13)))
    node.run(node.sources[1].rescan())
    node.run(node.sources[1].read_some())  # The source that counts the log polls later.

    switch(None, log)

    assert node.counts("source") == {"s0": 2}


def test_a_source_that_was_removed_long_ago_moves_nobody_back(node, switch, log, job):
    switch(None, {"name": "first", "paths": [log]})
    append(log, lines(perftest(12)))
    node.counts()
    second = {"name": "second", "paths": [log]}
    switch(None, second)
    append(log, lines(perftest(13)))
    node.counts()

    switch(None, second)
    append(log, lines(perftest(4)))

    assert node.counts("source") == {"first": 1, "second": 2}


def test_a_file_source_comes_back_after_a_jobs_source_that_had_its_file(node, switch, log, job):
    other = log.with_name("storage.log")
    switch(None, log)
    append(log, lines(perftest(12)))
    node.counts()
    switch(None, {"name": "jobs", "paths": [other]})
    append(other, lines(perftest(13)))
    node.counts()
    switch("jobs")
    append(log, lines(perftest(4)))
    node.counts()

    switch(None, log)
    append(log, lines(perftest(10)))

    assert node.counts("source") == {"s0": 2, "jobs": 2}


def test_an_archive_that_has_the_inode_of_an_earlier_one_is_read(
    node, switch, every_pod, on_adapters
):
    switch(None, every_pod)
    on_adapters.add(TRAINER)
    pod = Pod(node)
    pod.log(perftest(12))
    node.counts()
    earlier = pod.folder / "0.log"
    pod.log(perftest(13), start=1)
    archive = earlier.rename(pod.folder / "0.log.20261231-110000.gz")
    archive.write_bytes(gzip.compress((pod.folder / "1.log").read_bytes()))
    (pod.folder / "1.log").rename(earlier).write_text("")

    switch("jobs")

    assert node.counts("source") == {"s0": 1, "jobs": 1}


@pytest.mark.parametrize("seed", range(15))
def test_any_series_of_changes_counts_each_error_once(node, switch, log, job, seed):
    choose = random.Random(seed)
    for number in range(8):
        names = choose.sample("abc", choose.randint(0, 2))
        has_jobs = not names or choose.random() < 0.4
        node.clock.step(1)
        switch("jobs" if has_jobs else None, *({"name": name, "paths": [log]} for name in names))
        append(log, record(number))
        assert node.counts() == each_once(number + 1)
