import asyncio
import logging
import threading

import pytest

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.host import Devices
from mlx_exporter.config.schema import Config
from mlx_exporter.probes import schedule
from mlx_exporter.probes.result import Measurement
from mlx_exporter.probes.schedule import Scheduler, first_delay_seconds
from mlx_exporter.runtime.worker import Worker
from tests.host.trees import add_card, add_device, hanging, write_files
from tests.probes.rig import probe
from tests.support.waiting import PATIENCE_SECONDS, wait_for


def run_until(scheduler, condition):
    async def main():
        task = asyncio.create_task(scheduler.run())
        await asyncio.to_thread(wait_for, lambda: task.done() or condition())
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())


@pytest.mark.parametrize(("interval", "limit"), [(10, 10), (86400, 300)])
def test_first_runs_are_spread_within_the_interval_or_five_minutes(interval, limit):
    delays = {first_delay_seconds(probe(interval=interval)) for _ in range(100)}

    assert len(delays) > 1
    assert all(0 <= delay < limit for delay in delays)


def test_probes_repeat_and_run_one_at_a_time(rig):
    rig.play()
    probes = [probe("a", "mlx5_0", interval=0.01), probe("b", "mlx5_1", interval=0.01)]

    run_until(rig.scheduler(*probes), lambda: len(rig.calls) >= 8)

    calls = rig.calls[:8]
    assert [call["role"] for call in calls] == ["server", "client"] * 4
    assert {call["arguments"][1] for call in calls} == {"mlx5_0", "mlx5_1"}
    assert rig.survivors == []


def test_missing_perftest_is_logged_at_start_up_in_one_line(rig, caplog):
    scheduler = rig.scheduler(probe("a"), probe("b", test="read_bw"))

    run_until(scheduler, lambda: caplog.messages)

    [message] = caplog.messages
    assert "ib_read_bw and ib_write_bw" in message
    assert [status.installed for status in scheduler.statuses] == [False, False]


def test_perftest_installed_later_is_picked_up(rig, caplog):
    scheduler = rig.scheduler(probe())
    for _ in range(2):
        assert asyncio.run(scheduler.run_once(probe())).outcome.reason is Reason.PERFTEST_MISSING
    assert len(caplog.messages) == 1

    rig.play()

    assert isinstance(asyncio.run(scheduler.run_once(probe())).outcome, Measurement)
    assert scheduler.statuses[0].installed


def test_a_failure_is_logged_once_and_so_is_the_recovery(rig, caplog):
    caplog.set_level(logging.INFO, "mlx_exporter")
    scheduler = rig.scheduler(probe())
    rig.play("4.5-0.17/fail-read_bw-size-mismatch", client={"exit": 1})
    for _ in range(2):
        asyncio.run(scheduler.run_once(probe()))
    rig.play()
    asyncio.run(scheduler.run_once(probe()))

    assert caplog.messages == [
        "probe rail0 failed (completion_error): the control connection worked, but none of 128 "
        "reads succeeded: remote access error; mlx5_0 port 1; mlx5_0 port 1",
        "probe rail0 works again",
    ]


def outcomes(scheduler):
    ran = (status for status in scheduler.statuses if status.result)
    return {s.probe.device: getattr(s.result.outcome, "reason", "ok") for s in ran}


def run_through(scheduler, *steps):
    """Each step has the outcomes to wait for, and what to do then."""
    steps = list(steps)

    def is_through():
        if outcomes(scheduler) == steps[0][0]:
            steps.pop(0)[1]()
        return not steps

    run_until(scheduler, is_through)


@pytest.fixture
def quickly(rig, monkeypatch):
    """Probes keep their interval of an hour."""
    monkeypatch.setattr(schedule, "_MATCH_SECONDS", 0.05)
    monkeypatch.setattr(schedule, "_FIRST_RUN_WITHIN_SECONDS", 0)
    rig.play()


@pytest.mark.usefixtures("quickly")
def test_a_glob_follows_the_selected_devices_as_they_come_and_go(rig):
    scheduler = rig.scheduler(probe(device="ib*"), devices=Devices(exclude="ib9"))
    folder = rig.sysfs / "class" / "infiniband"

    run_through(
        scheduler,
        ({"ib*": "no_such_device"}, lambda: [add_whole(rig, f"ib{n}") for n in (9, 0, 1)]),
        ({"ib0": "ok", "ib1": "ok"}, lambda: (folder / "ib1").rename(folder / "ib2")),
        ({"ib0": "ok", "ib2": "ok"}, lambda: (folder / "ib2").rename(rig.folder / "gone")),
        ({"ib0": "ok"}, lambda: None),
    )

    assert [status.key for status in scheduler.statuses] == ["rail0/ib0"]


@pytest.mark.parametrize("turns", range(20))
def test_it_can_be_stopped_at_any_turn_of_the_loop_while_it_finds_devices(rig, monkeypatch, turns):
    async def call_without_a_thread(_worker, function, *args):
        await asyncio.sleep(0)
        return function(*args)

    monkeypatch.setattr(Worker, "call", call_without_a_thread)
    monkeypatch.setattr(schedule, "first_delay_seconds", lambda _: 3600)

    async def main():
        task = asyncio.create_task(rig.scheduler(probe(device="mlx5_*")).run())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=PATIENCE_SECONDS)
        return task.cancelled()

    assert asyncio.run(main())


def add_whole(rig, name):
    """In one step, so that no probe meets half of a device."""
    add_device(rig.folder / "new", name).rename(rig.sysfs / "class/infiniband" / name)


def test_an_address_follows_its_device_to_a_new_name(rig):
    device = add_card(rig.sysfs, 2)
    scheduler = rig.scheduler(probe(device="0000:12:00.0"))
    (rig.sysfs / "class/infiniband" / device.name).rename(rig.sysfs / "class/infiniband/ibp18s0")

    asyncio.run(scheduler.find_devices())

    assert [status.probe.device for status in scheduler.statuses] == ["ibp18s0"]


@pytest.mark.usefixtures("quickly")
@pytest.mark.parametrize("keys", [{"device": "ib0"}, {"peer_device": "ib0"}])
def test_a_named_device_that_is_back_is_probed_without_waiting_for_the_interval(rig, keys):
    chosen = probe(**keys)

    run_through(
        rig.scheduler(chosen),
        ({chosen.device: "no_such_device"}, lambda: add_whole(rig, "ib0")),
        ({chosen.device: "ok"}, lambda: None),
    )


@pytest.mark.parametrize("keys", [{"device": "mlx5_1"}, {"peer_device": "mlx5_1"}])
def test_a_retired_port_loses_its_result_and_is_not_probed(rig, keys):
    rig.play()
    write_files(rig.sysfs / "class/infiniband/mlx5_1", {"ports/1/state": "1: DOWN"})
    chosen, retired = probe(**keys), set()
    scheduler = Scheduler(Config(probes=(chosen,)), rig.sysfs, is_retired=lambda *p: p in retired)
    asyncio.run(scheduler.run_once(chosen))
    assert outcomes(scheduler) == {chosen.device: "port_down"}

    retired.add(("mlx5_1", 1))
    asyncio.run(scheduler.find_devices())
    assert outcomes(scheduler) == {}
    before = scheduler.statuses[0].attempted_at
    asyncio.run(scheduler.run_once(chosen))

    assert outcomes(scheduler) == {}
    assert scheduler.statuses[0].attempted_at > before, "it would look stale"


def test_200_probes_share_a_thread_and_a_device_that_hangs_fails_only_its_own(rig):
    rig.play()
    absent = [probe(f"p{number}", f"absent{number}") for number in range(200)]
    stuck, sound = probe("stuck", "mlx5_0", timeout=0.5), probe("sound", "mlx5_1", timeout=30)
    scheduler, before = rig.scheduler(*absent, stuck, sound), set(threading.enumerate())

    async def run_all():
        await scheduler.run_once(stuck)
        assert isinstance((await scheduler.run_once(sound)).outcome, Measurement)
        for chosen in *absent, stuck, stuck:
            await scheduler.run_once(chosen)

    with hanging(rig.sysfs / "class/infiniband/mlx5_0/ports/1/state"):
        asyncio.run(run_all())
        names = [thread.name for thread in set(threading.enumerate()) - before]

    assert names.count("probe") == 2
    assert outcomes(scheduler)["mlx5_0"] == "timeout"
