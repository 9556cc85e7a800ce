"""Where the cause of a fault is known, its owner fits and the first check leads there."""

import pytest

from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.logs.parse.fault import advice_on, owner_of
from tests.logs.parse.samples import case, faults, nccl, perftest
from tests.postmortem.logs import gist, started, verdict_on
from tests.support.paths import FIXTURES

CAPTURES = FIXTURES / "faults"
LINK_LOCAL = " (Send) localGid fe80::200:5eff:fe00:5302 remoteGids fe80::200:5eff:fe00:5301"


def first_check(fault):
    if fault.kind == "event":
        return EVENTS[fault.code].advice
    return advice_on(fault).fitted(fault.producer).checks[0]


@pytest.mark.parametrize(
    ("name", "owner", "words"),
    [
        ("gpudirect-02", "host", "peermem"),
        ("library-01", "application", "Add libibverbs"),
        ("memlock-01", "host", "ulimit -l"),
        ("modifyqp-01", "host", "NCCL_IB_GID_INDEX"),
        ("modifyqp-03", "fabric", "NCCL_IB_HCA"),
        ("nccl-01", "host", "ACS"),
        ("regmr-01", "host", "ulimit -l"),
        ("t3-kernel-02", "host", "flash it again"),
        ("t3-mooncake-04", "fabric", "peer is alive"),
        ("t3-nccl-01", "application", "MTU"),
        ("t3-nccl-06", "fabric", "NCCL_CROSS_NIC=0"),
        ("t3-nccl-07", "unknown", "both IB and RoCE"),
        ("t3-nccl-09", "unknown", "GID slots can be empty"),
        ("t3-nixl-01", "host", "the host's network"),
        ("t3-nvshmem-02", "unknown", "another build"),
        ("t3-nvshmem-04", "host", "PeerMappingOverride"),
        ("t3-nvshmem-05", "unknown", "--privileged"),
        ("t3-openmpi-01", "fabric", "cable"),
        ("t3-threefs-01", "unknown", "has its address"),
        ("t3-ucx-04", "host", "ulimit -l"),
    ],
)
def test_a_reports_first_fault(name, owner, words):
    fault = faults(case(name))[0]

    assert owner_of(fault) == owner
    assert words in first_check(fault)


@pytest.mark.parametrize(
    ("line", "owner", "words"),
    [
        (nccl(12, 129) + LINK_LOCAL, "fabric", "link-local"),
        (nccl(12, 129), "fabric", "GID index"),
        (nccl(11, 137), "host", "ACS"),
        (perftest(11, "0x0"), "unknown", "ACS"),
        (perftest(10, "0x88"), "application", "the same size"),
        (perftest(2, "0x68"), "application", "versions"),
        ("UCX  WARN  network device 'mlx5_0:1' is not available", "unknown", "UCX_IB_GID_INDEX"),
        ("rdma_listen: Address already in use", "application", "what listens"),
    ],
)
def test_a_line(line, owner, words):
    (fault,) = faults(line)

    assert owner_of(fault) == owner
    assert words in first_check(fault)


@pytest.mark.parametrize("name", ["t3-nixl-01", "t3-nvshmem-02", "t3-nccl-09"])
def test_a_post_mortem_does_not_take_a_local_failure_for_a_lost_path(name):
    verdict = verdict_on([*started(1, 2), *(f"n1: {row}" for row in case(name).splitlines())])

    assert [e.kind for e in verdict.evidence] == ["local_failure"], gist(verdict)


# By injected fault: the owners that are not wrong.
OWNERS = {
    "none": set(),
    "addr_del": {"host", "unknown"},
    "blackhole": {"fabric"},
    "dev_del": {"host"},
    "gid": {"host", "unknown"},
    "link_down": {"fabric", "unknown"},
    "loss": {"fabric"},
    "memlock": {"host"},
}


@pytest.mark.parametrize("folder", sorted(CAPTURES.iterdir()), ids=lambda folder: folder.name)
def test_an_injected_fault_gets_no_wrong_owner(folder):
    found = [fault for log in folder.iterdir() for fault in faults(log.read_bytes())]

    assert {owner_of(fault) for fault in found} <= OWNERS[folder.name.partition("-")[2]]


@pytest.mark.parametrize("program", ["fi_pingpong", "rping", "ucx"])
def test_a_low_memlock_limit_is_one_failure(program):
    (fault,) = faults((CAPTURES / f"{program}-memlock" / "node-a.out").read_bytes())

    assert (fault.operation, fault.errno) == ("reg_mr", "ENOMEM")
