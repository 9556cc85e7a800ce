import asyncio
import subprocess
import sys

import psutil
import pytest

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.probes.result import Measurement, Skip
from mlx_exporter.probes.schedule import _host_lock
from mlx_exporter.runtime.processes import process_group
from tests.host.trees import add_device, hanging, write_files
from tests.probes.rig import probe
from tests.support.paths import ROOT
from tests.support.waiting import wait_for

EXPORTER = """
import asyncio, pathlib, sys
from mlx_exporter.config.probes import Probe
from mlx_exporter.config.schema import Config
from mlx_exporter.probes.schedule import Scheduler
probe = Probe("rail0", "mlx5_0", skip_when_busy=False)
asyncio.run(Scheduler(Config(probes=(probe,)), pathlib.Path(sys.argv[1])).run_once(probe))
"""


async def start(rig, **options):
    chosen = probe(**options)
    return (await rig.scheduler(chosen).run_once(chosen)).outcome


def run(rig, **options):
    return asyncio.run(start(rig, **options))


def test_a_good_run_measures_and_leaves_no_child(rig):
    rig.play()
    earlier = set(psutil.Process().children())

    assert run(rig).bandwidth_bytes_per_second == 30e6
    assert [call["role"] for call in rig.calls] == ["server", "client"]
    assert set(psutil.Process().children()) <= earlier


@pytest.mark.parametrize(("version", "bound"), [("6.06", False), ("6.29", True), ("?", False)])
def test_the_server_is_bound_to_loopback_where_it_can_be(rig, version, bound):
    rig.play(version=version)

    run(rig)

    assert ("--bind_source_ip=127.0.0.1" in rig.calls[0]["arguments"]) is bound


def test_a_server_that_fails_to_start_gets_no_client(rig):
    rig.play("4.5-0.17/fail-write_bw-no-server", server={"listen": False, "exit": 1})

    assert run(rig).explanation == "perftest's server exited with 1"
    assert [call["role"] for call in rig.calls] == ["server"]


def test_a_server_that_hangs_does_not_hide_the_clients_error(rig):
    rig.play("4.5-0.17/fail-read_bw-size-mismatch", client={"exit": 1}, server={"hang": True})

    assert run(rig, timeout=3600).reason is Reason.COMPLETION_ERROR
    assert rig.survivors == []


def test_a_run_that_hangs_times_out_and_is_killed(rig):
    rig.play(client={"hang": True}, server={"hang": True})

    assert run(rig, timeout=1).reason is Reason.TIMEOUT
    assert rig.survivors == []


def test_cancelling_kills_even_a_descendant_in_another_session(rig):
    rig.play(client={"hang": True, "helper": "detached"}, server={"hang": True})

    async def cancel_midway():
        task = asyncio.create_task(start(rig))
        await asyncio.to_thread(wait_for, lambda: len(rig.survivors) == 3, "both sides")
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_midway())
    wait_for(lambda: not rig.survivors, "every process to die")


def test_nothing_outlives_a_kill_of_the_exporter(rig):
    rig.play(client={"hang": True, "helper": "attached"}, server={"hang": True})
    with subprocess.Popen([sys.executable, "-c", EXPORTER, rig.sysfs], cwd=ROOT) as exporter:
        try:
            wait_for(lambda: len(rig.survivors) == 3, "both sides")
        finally:
            exporter.kill()

    wait_for(lambda: not rig.survivors, "every process to die")


def test_a_flood_of_output_does_not_lose_the_result(rig):
    rig.play(client={"noise_lines": 1_000_000})

    assert isinstance(run(rig), Measurement)


def test_only_the_start_and_the_end_of_a_flood_are_kept():
    async def flood():
        async with process_group() as group:
            child = await group.start([sys.executable, "-c", "print('a' + 'x' * 10**7 + 'z')"])
            await child.ended
            return child.transcript.stdout

    kept = asyncio.run(flood())

    assert (kept[:2], kept[-3:], len(kept)) == (b"ax", b"xz\n", 64 * 1024)


@pytest.mark.parametrize(
    ("peer", "reason"), [("mlx5_2", Reason.PORT_DOWN), ("mlx5_9", Reason.NO_SUCH_DEVICE)]
)
def test_an_unusable_end_is_named_and_perftest_is_not_started(rig, peer, reason):
    rig.play()
    add_device(rig.sysfs, "mlx5_2", {"ports/1/state": "1: DOWN"})

    failure = run(rig, peer_device=peer)

    assert (failure.reason, rig.calls) == (reason, [])
    assert peer in failure.explanation


def test_a_device_that_hangs_in_sysfs_times_out(rig):
    rig.play()
    with hanging(rig.sysfs / "class/infiniband/mlx5_0/ports/1/state"):
        assert run(rig, timeout=0.1).reason is Reason.TIMEOUT


def test_a_program_that_cannot_be_executed_is_a_failure(rig):
    rig.play()
    rig.program.write_bytes(b"\0not a program")

    assert run(rig).reason is Reason.PERFTEST_ERROR


def roce(*gids):
    files = {"ports/1/link_layer": "Ethernet"}
    for index, (gid, kind) in enumerate(gids):
        files |= {f"ports/1/gids/{index}": gid, f"ports/1/gid_attrs/types/{index}": kind}
    return files


V1, V2 = "IB/RoCE v1", "RoCE v2"
GIDS = roce(
    ("fe80::1", V1),
    ("fe80::1", V2),
    ("2001:db8::1", V2),
    ("::ffff:192.0.2.1", V1),
    ("::ffff:192.0.2.1", V2),
    ("::ffff:198.51.100.1", V2),
)


@pytest.mark.parametrize(
    ("options", "server_and_client"),
    [
        ({}, ["1", "4"]),
        ({"gid_subnet": "198.51.100.0/24"}, ["0", "5"]),
        ({"gid_index": 5}, ["0", "5"]),
        ({"gid_type": "v1"}, ["2", "3"]),
        ({"gid_subnet": "2001:db8::/32"}, []),
        ({"gid_subnet": "203.0.113.0/24"}, []),
    ],
)
def test_gids_are_chosen_by_type_and_address(rig, options, server_and_client):
    rig.play()
    add_device(rig.sysfs, "mlx5_0", GIDS)
    far = ("::ffff:198.51.100.2", V2), ("::ffff:192.0.2.2", V2), ("::ffff:192.0.2.2", V1)
    add_device(rig.sysfs, "mlx5_1", roce(*far))

    outcome = run(rig, peer_device="mlx5_1", **options)

    words = [call["arguments"] for call in rig.calls]
    assert [arguments[arguments.index("-x") + 1] for arguments in words] == server_and_client
    assert server_and_client or outcome.reason is Reason.NO_USABLE_GID


def test_both_sides_are_pinned_to_the_adapters_numa_node(rig, monkeypatch):
    rig.play()
    add_device(rig.sysfs, "mlx5_0", {"device/numa_node": 1, "device/local_cpulist": "4-5,12,99"})
    pinned = []
    monkeypatch.setattr(
        psutil.Process,
        "cpu_affinity",
        lambda _, cpus=None: pinned.append(cpus) if cpus else range(16),
    )

    run(rig)

    assert pinned == [[4, 5, 12]] * 2


@pytest.mark.parametrize(
    ("cpu_percent", "words_sent", "skip"),
    [(90, 0, Skip.CPU_BUSY), (5, 10**12, Skip.PORT_BUSY), (5, 10, None)],
)
def test_a_run_on_a_busy_host_is_skipped(rig, monkeypatch, cpu_percent, words_sent, skip):
    rig.play()
    device = add_device(rig.sysfs, "mlx5_1", {"ports/1/counters/port_xmit_data": 0})

    def a_second_passes(interval):
        write_files(device, {"ports/1/counters/port_xmit_data": words_sent})
        return cpu_percent

    monkeypatch.setattr(psutil, "cpu_percent", a_second_passes)

    outcome = run(rig, peer_device="mlx5_1", skip_when_busy=True)

    assert (outcome, rig.calls) == (skip, []) if skip else isinstance(outcome, Measurement)


def test_another_process_probing_the_same_host_is_waited_for_and_then_a_skip(rig):
    rig.play()

    async def while_another_has_the_turn():
        async with _host_lock(rig.sysfs, 0):
            return await start(rig, timeout=0.3)

    assert (asyncio.run(while_another_has_the_turn()), rig.calls) == (Skip.ANOTHER_PROBE, [])
