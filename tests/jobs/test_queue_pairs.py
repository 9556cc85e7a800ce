import pytest

from mlx_exporter.catalogue.finding import verdict_of
from mlx_exporter.config.attribution import Jobs, QueuePairs
from mlx_exporter.config.schema import Config
from mlx_exporter.host.snapshot import Device, Port, Snapshot
from mlx_exporter.jobs.queue_pairs import QueuePairWatch
from mlx_exporter.jobs.usage import Job
from tests.health.machine import findings_of
from tests.support.netlink import ERR, QP_GET, RTS, slurm

LISTING, BY_NUMBER = (QP_GET, True), (QP_GET, False)


class Rig:
    """Job 7002 has 3,000 queue pairs on mlx5_0, whose counter has been at 5 for long."""

    def __init__(self, kernel, clock, **keys):
        self.kernel, self.clock = kernel, clock
        self.watch = QueuePairWatch(Config(**keys), clock)
        kernel.add_process(100, slurm(7002))
        self.set(RTS, *range(3000))
        self.count(5)

    def set(self, state, *numbers):
        self.kernel.queue_pairs["mlx5_0"] |= {number: [state, 100] for number in numbers}
        self.kernel.save()

    def count(self, errors, name="req_cqe_error"):
        port = Port(1, 4, 5, None, {}, {"req_cqe_error": 5, name: errors})
        self.watch.note(Snapshot((Device("mlx5_0", (port,)),)))

    def poll(self, times=1):
        for _ in range(times):
            self.clock.step(15)
            self.watch.poll()
        return self.watch.stuck


@pytest.fixture
def rig(kernel, clock):
    return Rig(kernel, clock)


def test_nothing_is_asked_until_a_fatal_counter_moves(rig):
    rig.set(ERR, 1)
    rig.count(900, "local_ack_timeout_err")

    assert (rig.poll(10), rig.kernel.asked) == ([], {})


def test_it_takes_two_polls_and_then_only_those_in_err_are_asked_about(rig):
    rig.set(ERR, 1, 2, 3)
    rig.count(6)
    assert rig.poll() == []
    del rig.kernel.queue_pairs["mlx5_0"][3]  # A tidy shutdown.
    rig.kernel.save()

    assert rig.poll() == [("mlx5_0", Job("slurm", "7002"), 2)]

    assert rig.poll(4) == [("mlx5_0", Job("slurm", "7002"), 2)]
    assert (rig.kernel.asked[LISTING], rig.kernel.asked[BY_NUMBER]) == (1, 3 + 2)
    findings = findings_of(Snapshot(), stuck=rig.watch.stuck)
    (own,) = (finding for finding in findings if finding.check == "stuck_queue_pairs")
    assert ("job 7002" in own.message, verdict_of([own])) == (True, "ok")
    rig.set(RTS, 1, 2)
    assert rig.poll(4) == []


def test_a_counter_that_keeps_moving_costs_one_listing_a_minute(rig):
    for errors in range(6, 18):
        rig.count(errors)
        rig.poll()

    assert rig.kernel.asked[LISTING] == 3


def test_a_counter_that_was_reset_is_followed_from_there(rig):
    rig.count(0)
    rig.poll()
    rig.count(1)
    rig.poll()

    assert rig.kernel.asked[LISTING] == 1


def test_past_the_cap_none_is_listed(kernel, clock, caplog):
    rig = Rig(kernel, clock, queue_pairs=QueuePairs(max_listed=2999))
    rig.set(ERR, 1)
    rig.count(6)

    assert (rig.poll(2), kernel.asked[LISTING]) == ([], 0)
    assert rig.watch.listings == {("mlx5_0", "too_many"): 1}
    assert "max_listed" in caplog.text


def test_with_job_names_off_they_are_only_counted(kernel, clock):
    rig = Rig(kernel, clock, jobs=Jobs(enabled=False))
    rig.set(ERR, 1)
    rig.count(6)

    assert rig.poll(2) == [("mlx5_0", None, 1)]
