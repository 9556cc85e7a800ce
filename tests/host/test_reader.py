import errno
import logging
import os
import shutil
import threading
from contextlib import closing

import psutil
import pytest

from mlx_exporter.host.reader import HostReader
from mlx_exporter.host.snapshot import Device, Port, Snapshot
from mlx_exporter.host.values import Rate
from tests.host.trees import add_device, hanging, write_files
from tests.support.waiting import wait_for

DOWNED = "ports/1/counters/link_downed"


@pytest.fixture
def reader(tmp_path):
    with closing(HostReader(tmp_path, deadline_seconds=60)) as reader:
        yield reader


def only_port(reader):
    [device] = reader.read().devices
    [port] = device.ports
    return port


def open_under(folder):
    return sum(file.path.startswith(str(folder)) for file in psutil.Process().open_files())


def test_reads_ports_and_both_levels_of_counters(tmp_path, reader):
    files = {
        DOWNED: 3,
        "ports/1/hw_counters/out_of_buffer": 2**40,
        "ports/1/hw_counters/lifespan": 10,
        "hw_counters/num_cqovf": 1,
        "hw_counters/lifespan": 10,
    }
    add_device(tmp_path, "mlx4_0", files)

    port = Port(1, 4, 5, Rate(50e9, 4, "NDR"), {"link_downed": 3}, {"out_of_buffer": 2**40})
    assert reader.read() == Snapshot(
        (Device("mlx4_0", (port,), {"num_cqovf": 1}),), addresses={"mlx4_0": None}
    )


def test_a_port_that_is_down_has_no_rate(tmp_path, reader):
    add_device(tmp_path, "mlx5_0", {"ports/1/state": "1: DOWN"})

    port = only_port(reader)

    assert (port.state, port.rate) == (1, None)


@pytest.mark.parametrize("junk", ["N/A (no PMA)", "", "-1", "1.5", "9" * 100, "²"])
def test_junk_loses_that_one_value(tmp_path, reader, junk):
    files = {DOWNED: junk, "ports/1/counters/symbol_error": 7, "ports/1/phys_state": junk}
    add_device(tmp_path, "mlx5_0", files)

    assert only_port(reader) == Port(1, 4, None, Rate(50e9, 4, "NDR"), {"symbol_error": 7}, {})


def test_a_file_that_cannot_be_read_loses_that_one_value(tmp_path, reader):
    counters = add_device(tmp_path, "mlx5_0", {DOWNED: 3}) / "ports/1/counters"
    (counters / "symbol_error").mkdir()
    (counters / "port_rcv_errors").symlink_to("nowhere")

    assert only_port(reader).counters == {"link_downed": 3}


def test_the_file_that_renews_the_kernel_cache_is_read_first(tmp_path, reader):
    names = [f"other_{n}" for n in range(20)]
    names.insert(10, "rx_write_requests")
    add_device(tmp_path, "mlx5_0", {f"ports/1/hw_counters/{name}": 0 for name in names})

    assert [next(iter(only_port(reader).hw_counters)) for _ in "12"] == ["rx_write_requests"] * 2


def test_an_open_file_follows_rewrites_replacements_and_removal(tmp_path, reader):
    device = add_device(tmp_path, "mlx5_0", {DOWNED: 100})
    assert only_port(reader).counters == {"link_downed": 100}

    write_files(device, {DOWNED: 2})
    assert only_port(reader).counters == {"link_downed": 2}

    write_files(tmp_path, {"new": 3})
    (tmp_path / "new").replace(device / DOWNED)
    assert only_port(reader).counters == {"link_downed": 3}

    (device / DOWNED).unlink()
    assert only_port(reader).counters == {}
    assert open_under(tmp_path) == 0


def test_an_open_file_that_fails_is_given_up_and_opened_again(tmp_path, reader, monkeypatch):
    def removed(*_):
        raise OSError(errno.ENODEV, "No such device")

    add_device(tmp_path, "mlx5_0", {DOWNED: 3})
    reader.read()
    with monkeypatch.context() as patch:
        patch.setattr(os, "pread", removed)
        assert only_port(reader).counters == {}
    assert open_under(tmp_path) == 0
    assert only_port(reader).counters == {"link_downed": 3}


def test_devices_that_swap_names_keep_their_own_values(tmp_path, reader):
    first = add_device(tmp_path, "a", {DOWNED: 1})
    second = add_device(tmp_path, "b", {DOWNED: 2})
    reader.read()

    first.rename(tmp_path / "aside")
    second.rename(first)
    (tmp_path / "aside").rename(second)

    assert [d.ports[0].counters["link_downed"] for d in reader.read().devices] == [2, 1]


@pytest.mark.parametrize(
    ("plain", "copy", "expected"), [(7, 0, 7), (0, 9, 9), (7, 5, 5), (0, 0, 0)]
)
def test_a_64_bit_copy_wins_unless_it_is_zero(tmp_path, reader, plain, copy, expected):
    files = {"counters/port_rcv_packets": plain, "counters_ext/port_rcv_packets_64": copy}
    add_device(tmp_path, "mlx4_0", {f"ports/1/{name}": value for name, value in files.items()})

    assert only_port(reader).counters == {"port_rcv_packets": expected}


def test_open_files_are_capped_and_pass_on_when_a_device_is_unplugged(tmp_path):
    counters = {f"ports/1/counters/c{n}": n for n in range(5)}
    old = add_device(tmp_path, "mlx5_0", counters)
    with closing(HostReader(tmp_path, deadline_seconds=60, max_descriptors=3)) as reader:
        assert len(only_port(reader).counters) == 5
        assert open_under(old) == 3

        shutil.rmtree(old)
        new = add_device(tmp_path, "mlx5_1", counters)

        assert [device.name for device in reader.read().devices] == ["mlx5_1"]
        assert open_under(new) == 3
    assert open_under(tmp_path) == 0


def test_a_hung_device_costs_one_thread_and_the_others_are_served(tmp_path, caplog):
    folders = [add_device(tmp_path, f"mlx5_{n}", {DOWNED: n}) for n in range(3)]
    earlier = set(threading.enumerate())

    def device_threads():
        return sum(thread.name == "sysfs" for thread in set(threading.enumerate()) - earlier)

    with closing(HostReader(tmp_path, deadline_seconds=1)) as reader:
        with hanging(folders[1] / DOWNED):
            for _ in range(10):
                snapshot = reader.read()
                assert [device.name for device in snapshot.devices] == ["mlx5_0", "mlx5_2"]
                assert snapshot.unresponsive == ("mlx5_1",)
            wait_for(lambda: device_threads() == 2, "the usual thread and the hung one")
        assert [message.split()[0] for message in caplog.messages] == ["mlx5_1"]

        wait_for(lambda: not reader.read().unresponsive, "the device to answer")
        assert reader.read().devices[1].ports[0].counters == {"link_downed": 1}
        wait_for(lambda: device_threads() == 1, "its thread to end")


def test_having_no_device_is_logged_once_per_change(tmp_path, reader, caplog):
    caplog.set_level(logging.INFO)
    for _ in range(2):
        assert reader.read() == reader.read() == Snapshot()
        folder = add_device(tmp_path, "mlx5_0")
        assert len(reader.read().devices) == 1
        shutil.rmtree(folder)

    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"] * 2
    assert "no RDMA device" in caplog.messages[0]
