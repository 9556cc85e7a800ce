"""Which devices and ports are probed on switchdev, four-plane and HGX hosts."""

import asyncio
import shutil

import pytest

from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.host import Devices
from mlx_exporter.probes.result import Measurement
from mlx_exporter.probes.schedule import SavedResults
from mlx_exporter.store.state import Changes
from tests.host.trees import add_card, write_files
from tests.probes.asking import START, post, signed
from tests.probes.rig import add_uplinks, probe
from tests.probes.sweep.rack import Rack

MANAGEMENT = {"board_id": "NVD0000000079"}
PLANES = [3, 6, 9, 12]


def option(calls, role, flag):
    arguments = (call["arguments"] for call in calls if call["role"] == role)
    return [own[own.index(flag) + 1] for own in arguments]


@pytest.fixture
def rack(tmp_path):
    yield (built := Rack(tmp_path))
    built.close()


@pytest.mark.parametrize(
    ("is_wanted", "names"), [(False, ["mlx5_0"]), (True, ["mlx5_0", "mlx5_1"])]
)
def test_a_glob_leaves_out_a_management_function(rig, is_wanted, names):
    write_files(rig.sysfs / "class/infiniband/mlx5_1", MANAGEMENT)
    scheduler = rig.scheduler(
        probe(device="mlx5_*"), devices=Devices(management_functions=is_wanted)
    )

    asyncio.run(scheduler.find_devices())

    assert [status.probe.device for status in scheduler.statuses] == names


@pytest.mark.parametrize("keys", [{"device": "mlx5_1"}, {"peer_device": "mlx5_1"}])
def test_a_management_function_that_is_named_is_refused(rig, keys):
    rig.play()
    write_files(rig.sysfs / "class/infiniband/mlx5_1", MANAGEMENT)

    failure = asyncio.run(rig.scheduler(probe(**keys)).run_once(probe(**keys))).outcome

    assert (failure.reason, rig.calls) == (Reason.MANAGEMENT_FUNCTION, [])
    assert failure.explanation == "mlx5_1 manages NVSwitches, so it is not probed"


def test_on_switchdev_each_end_takes_its_own_uplink(rig):
    rig.play()
    add_uplinks(add_card(rig.sysfs, 2), [6])
    add_uplinks(add_card(rig.sysfs, 3), [30])
    chosen = probe(device="mlx5_2", peer_device="mlx5_3")

    assert isinstance(asyncio.run(rig.scheduler(chosen).run_once(chosen)).outcome, Measurement)
    assert [option(rig.calls, role, "-i") for role in ("client", "server")] == [["6"], ["30"]]


def test_every_plane_is_probed_and_the_worst_is_kept_with_its_port(rig):
    rig.play()
    add_uplinks(device := add_card(rig.sysfs, 2), PLANES)
    write_files(device, {"ports/9/state": "1: DOWN"})
    chosen, changes = probe(device="mlx5_2"), Changes()
    scheduler, restarted = rig.scheduler(chosen), rig.scheduler(chosen)

    asyncio.run(scheduler.run_once(chosen))
    SavedResults({}).collect(scheduler.statuses, changes)
    restarted.restore(SavedResults(changes.written.probes).restored)

    assert (
        option(rig.calls, "client", "-i") == option(rig.calls, "server", "-i") == ["3", "6", "12"]
    )
    (status,) = restarted.statuses
    assert (status.result.outcome.reason, status.tested.port) == (Reason.PORT_DOWN, 9)


def test_an_ordinary_cards_second_port_is_probed_only_on_request(rig):
    rig.play()
    ports = rig.sysfs / "class/infiniband/mlx5_0/ports"
    shutil.copytree(ports / "1", ports / "2")

    asyncio.run(rig.scheduler(probe()).run_once(probe()))

    assert option(rig.calls, "client", "-i") == ["1"]


def test_a_sweep_tests_each_plane_in_the_jobs_class_and_no_management_function(rack):
    for host in rack.build(2, rails=2):
        add_uplinks(host.devices[0], PLANES)
        write_files(host.devices[1], MANAGEMENT)
    rack.start()

    sweep = rack.sweep("--traffic-class=106", "--min-line-rate-ratio=0", status=0)

    assert [(own["device"], own["port"]) for own in sweep["adapters"]] == [
        ("mlx5_0", n) for n in PLANES
    ] * 2
    assert option(host.calls, "server", "-i") == ["3", "6", "9", "12"]
    status, text = post(host.exporter, *signed(host.exporter, START))
    assert (status, "refused_by_peer" in text, "manages NVSwitches" in text) == (422, True, True)
    assert ["--tclass=106" in call["arguments"] for call in host.calls] == [True] * 8
