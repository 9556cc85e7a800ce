"""Which host a line names."""

import pytest

from mlx_exporter.logs.parse.origin import origin_of
from tests.logs.parse.samples import behind, dump, echo, faults, lines, nccl, nvme, perftest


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


BAR = " 42%|████▏     | 21/500 [00:10<03:50,  2.08it/s, loss=1.25]"
LABELS = [
    *("trainer: ", "worker-0: ", "rank3: ", "GPU0: ", "llama3: ", "exp-42: ", "torch.nn.module: "),
    *("trainer: worker-0: ", "3: trainer: ", "[rank3]: trainer: ", "trainer-1  | ", "[rank:3] "),
    *(
        BAR,
        f"Training: {BAR}",
        f"Epoch 3: {BAR}",
        f"Training: {BAR}\r{BAR}",
        f"train: {'~' * 400} ",
    ),
    "2026-01-05T10:00:00.123456789Z trainer stdout: ",
    "2026-01-05T10:00:00+01:00 trainer ERROR: ",
    f"2026-01-05T10:00:00+01:00 Epoch 3: {BAR}",
    f"2026-01-05T10:00:00+01:00 Loading shards: {BAR}",
    "trainer: 2026-01-05T10:00:00.123456789Z stderr F ",
    "trainer: first#012",
]
NAMING_THEIR_HOST = [
    lambda host: [nccl(host=host)],
    dump,
    lambda host: [f"[1767607200.123456] [{host}:912 :0] log.c:1 UCX ERROR (synd 0x15 vend 0x81)"],
    lambda host: [f"[{host}:00912] ibv_create_qp failed: Cannot allocate memory"],
]


def hosts(text):
    return [(fault.origin.name, fault.origin.short_name) for fault in faults(text)]


@pytest.mark.parametrize("label", LABELS)
def test_a_label_does_not_replace_the_host_that_a_line_names(label):
    for host in "gpu07", "c017", "alpha", "worker-3":
        for text in NAMING_THEIR_HOST:
            assert hosts(lines(text(host), prefix=label)) == [(host, host)]


@pytest.mark.parametrize("label", [label for label in LABELS if label != "llama3: "])
def test_a_label_is_no_host(label):
    assert hosts(label + perftest()) == [(None, None)]


@pytest.mark.parametrize("rest", ["loss 1.25", "lr 1.2e-05", "Loading...", "----", "[00:10]"])
def test_a_line_may_begin_where_another_was_left_unfinished(rest):
    assert hosts(rest + nccl(host="gpu07")) == [("gpu07", "gpu07")]


@pytest.mark.parametrize("tag", ["gpu07", "c017", "node-a", "slurm-worker-3", "worker01"])
@pytest.mark.parametrize("own", ["3f2a1b4c5d6e", "llama-worker-7", "train-x7k2p", "localhost"])
def test_pdsh_names_the_host_of_a_container(tag, own):
    assert hosts(f"{tag}: {nccl(host=own)}") == [(tag, tag)]
    assert hosts(f"{tag}: trainer: {nccl(host=own)}") == [(tag, tag)]
    assert hosts(f"trainer: {nccl(host=own)}") == [(own, own)]


@pytest.mark.parametrize(
    "prefix",
    [
        *("{}: [ 8640.123456] ", "{}: [Mon Jan  5 10:00:00 2026] ", "Jan  5 10:00:00 {} app: "),
        *("trainer: Jan  5 10:00:00 {} app: ", "2026-01-05T10:00:00Z {} app[7]: "),
    ],
)
@pytest.mark.parametrize("host", ["alpha", "worker-0"])
def test_any_name_is_a_host_in_a_system_log(prefix, host):
    assert hosts(prefix.format(host) + nvme()) == [(host, host)]


@pytest.mark.parametrize("between", [f"\r{BAR}\rTraining: {BAR}", *("." * n for n in (301, 900))])
def test_a_long_line_keeps_its_prefix(between):
    assert hosts(f"gpu07: {between[: -len('gpu07: ')]}{perftest()}") == [("gpu07", "gpu07")]


def test_a_gpus_number_is_no_host():
    assert hosts("gpu0: " + nccl(host="node7")) == [("node7", "node7")]


def test_labels_keep_two_writers_dumps_apart():
    one, other = behind("alpha: ", dump("alpha", "8813")), behind("beta: ", dump("beta", "5104"))
    text = lines(one[0], other[0], other[1:], one[1:])

    assert [(f.origin.name, f.syndrome) for f in faults(text)] == [("alpha", 0x13), ("beta", 4)]


def test_an_echo_behind_a_label_is_no_second_error():
    assert hosts(lines(nccl(), echo(), prefix="worker-0: ")) == [("node1", "node1")]


@pytest.mark.parametrize("host", ["gpu07", "rackT07", "r-07"])
@pytest.mark.parametrize("before", ["", "Jan  5 10:11:12 ", "[  12.345678] ", "10:11:12.5"])
def test_a_name_and_pids_that_look_like_a_time_are_kept(host, before):
    origin = origin_of(f"{before}{host}:41:48 [3] NCCL WARN ")

    assert (origin.own_host, origin.own_pid) == (host, "41")
