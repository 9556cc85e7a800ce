"""Which host a line names."""

import pytest

from tests.logs.parse.samples import dump, faults, lines, nccl, nvme


@pytest.mark.parametrize("host", ["slurm01", "ib1-node17", "mlx5-test", "nvme3", "gpu1.lab.cc"])
@pytest.mark.parametrize(
    "text",
    [
        lambda host: nccl(host=host),
        lambda host: f"Jan  5 10:00:00 {host} kernel: {nvme()}",
        lambda host: f"2026-01-05T10:00:00Z {host} app[7]: {nvme()}",
        lambda host: f"<6>1 - {host} - - - - {nvme()}",
    ],
)
def test_a_field_that_can_only_be_a_host_is_one(host, text):
    assert [fault.origin.name for fault in faults(text(host))] == [host]


@pytest.mark.parametrize("host", ["slurm01", "ib1-node17", "mlx5-test"])
def test_a_host_may_begin_like_a_program(host):
    text = lines(f"{host}: {nvme()}", dump(host))

    assert [fault.origin.name for fault in faults(text)] == [host, host]


@pytest.mark.parametrize(
    "prefix",
    [
        *("srun: ", "slurmstepd: ", "slurmstepd-gpu1: ", "ib0: ", "ERROR: ", "train.py: "),
        "2026-01-05T10:00:00Z ERROR trainer: ",
        "2026-01-05T10:00:00Z mlx5_core 0000:3b:00.0: ",
        "[ProcessGroupNCCL.cpp:577] ",
    ],
)
def test_what_only_stands_where_a_host_would_is_none(prefix):
    assert [fault.origin.name for fault in faults(prefix + nvme())] == [None]


@pytest.mark.parametrize("tag", ["libibverbs", "modprobe", "ksmbd", "Worker"])
def test_a_librarys_tag_is_no_host(tag):
    assert [fault.origin.name for fault in faults(f"{tag}: {nvme()}")] == [None]
