"""Whose error it is, in the running exporter."""

import pytest

from tests.host.trees import add_device, add_pci_function, write_files
from tests.logs.parse.samples import dump, lines, nccl, nvme, perftest
from tests.support.exporter import append, following

ERRORS = "mlx_cqe_errors_total"
ETHERNET = (
    "mlx5_core {} eth9: Error cqe on cqn 0x1, ci 0x1, qn 0x1, syndrome 0x2, vendor syndrome 0x68"
)


@pytest.fixture
def sysfs(tmp_path):
    add_device(tmp_path / "sys", "mlx5_0", pci_address="0000:3b:00.0")
    return tmp_path / "sys"


@pytest.fixture
def count(tmp_path, sysfs, start_exporter):
    def count(text, total, **keys):
        config = {"hostname": "Node1.example.org", **following(tmp_path / "*.log", **keys)}
        exporter = start_exporter(config, sysfs=sysfs)
        append(tmp_path / "job.log", text)
        return exporter.wait_for_total(ERRORS, total)

    return count


def test_clues_are_looked_up_and_nothing_is_guessed(sysfs, count):
    gid = {"ports/1/gids/3": "0000:0000:0000:0000:0000:ffff:c000:0207"}
    second = add_device(sysfs, "mlx5_1", gid, pci_address="0000:5e:00.0")
    write_files(second / "device", {"net/ib7/dev_port": 0})
    text = lines(
        ETHERNET.format("0000:3b:00.0"),
        "ib7: failed send event (status=12, wrid=7 vend_err 0x81)",
        nccl() + " (Send) localGid ::ffff:192.0.2.7 remoteGid ::ffff:192.0.2.8",
        nvme(),
    )

    assert count(text, 4).sum_by(ERRORS, "producer", "device") == {
        ("mlx5_eth", "mlx5_0"): 1,
        ("ipoib", "mlx5_1"): 1,
        ("nccl", "mlx5_1"): 1,
        ("nvme", "unknown"): 1,
    }


def test_the_only_device_takes_what_names_no_other(count):
    text = lines(nvme(), nccl(hca="mlx5_9"), ETHERNET.format("0000:99:00.0"))

    assert count(text, 3).sum_by(ERRORS, "producer", "device") == {
        ("nvme", "mlx5_0"): 1,
        ("nccl", "mlx5_9"): 1,
        ("mlx5_eth", "unknown"): 1,
    }


def test_a_shared_log_counts_only_what_names_this_host(count):
    text = lines(
        nccl(1, host="node1"),
        nccl(2, host="node2"),
        "node1: " + nccl(4, host="pod-7"),
        "node2: " + nccl(5, host="node1"),
        perftest(6),
        dump("node1.example.org"),
    )

    scrape = count(text, 3, scope="shared")

    assert set(scrape.sum_by(ERRORS, "status")) == {"loc_len_err", "loc_prot_err", "rem_access_err"}
    assert scrape.value("mlx_log_dropped_total", reason="no_host") == 1


@pytest.mark.parametrize("name", ["slurm01", "ib1-node17"])
def test_a_host_whose_name_begins_like_a_programs_counts_its_own(follow, log, name):
    rig = follow({"paths": [log], "scope": "shared"}, hostname=name)
    append(log, lines(nccl(host=name), f"Jan  5 10:00:00 {name} kernel: {nvme()}"))

    assert (rig.counts(), rig.dropped()) == ({"unknown": 2}, {})


def test_a_central_log_labels_the_host_and_ignores_this_ones_devices(count):
    text = lines("Jan  5 10:00:00 node7.example.org kernel: " + nvme(), nvme())

    assert count(text, 2, scope="central").sum_by(ERRORS, "origin_host", "device") == {
        ("node7", "unknown"): 1,
        ("unknown", "unknown"): 1,
    }


def test_nic_events_are_counted_apart_and_only_for_mellanox(sysfs, count):
    add_pci_function(sysfs, "0000:17:00.0", "0x10de")
    slow = "pci {}: 63.008 Gb/s available PCIe bandwidth, limited by 8.0 GT/s PCIe x8 link".format
    text = lines(
        slow("0000:3b:00.0"), slow("0000:17:00.0"), "mlx5_core 0000:3b:00.0 eth0: Link down", nvme()
    )

    assert count(text, 1).sum_by("mlx_nic_events_total", "device", "event") == {
        ("mlx5_0", "pcie_bandwidth"): 1,
        ("mlx5_0", "link_down"): 1,
    }


LABELLED = lines(
    "trainer: " + nccl(1, host="alpha"),
    "worker-0: " + nccl(2, host="alpha"),
    "Training:  42%|████▏     | 21/500 [00:10<03:50,  2.08it/s]" + nccl(4, host="alpha"),
    "trainer: " + nccl(5, host="node2"),
    "trainer: " + perftest(6),
)


def test_a_shared_log_loses_no_error_behind_a_label(follow, log):
    rig = follow({"paths": [log], "scope": "shared"}, hostname="alpha")
    by_pdsh = lines(perftest(7), nccl(8, host="3f2a1b4c5d6e"), prefix="alpha: ")
    append(log, LABELLED + by_pdsh + lines("alpha: " + nccl(9, host="node2")))

    assert (rig.counts(), rig.dropped()) == ({"unknown": 5}, {"no_host": 1})


def test_a_central_log_makes_no_host_of_a_label(count):
    by_host = count(LABELLED, 5, scope="central").sum_by(ERRORS, "origin_host")

    assert by_host == {"alpha": 3, "node2": 1, "unknown": 1}
