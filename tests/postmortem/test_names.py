"""Which host an address, rank or file belongs to, and what stays unknown."""

import re

import pytest

from mlx_exporter.runtime.hostlists import fold, unfold
from tests.postmortem.logs import (
    address,
    completion,
    gist,
    info,
    kernel,
    started,
    timed_out,
    verdict_on,
    warning,
    watchdog,
    xid,
)

ACCUSED = [timed_out(1, 2), timed_out(3, 2)]
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"


def test_an_address_alone_is_an_answer():
    (suspect,) = verdict_on(ACCUSED).as_json()["suspects"]

    assert (suspect["host"], suspect["address"]) == (None, address(2))


def test_a_hosts_file_names_an_address():
    assert gist(verdict_on(ACCUSED, hosts=[(address(2), ["n2.example.org"])])) == "suspect n2"


def test_an_address_that_two_hosts_claim_names_neither():
    claims = [info(n, f"Bootstrap: Using eth0:{address(2)}<0>") for n in (2, 4)]

    assert gist(verdict_on(claims + ACCUSED)) == f"suspect {address(2)}"


def test_hosts_that_differ_only_in_their_domain_stay_apart():
    lines = [re.sub(r"\bn(\d):", r"n1.rack\1:", line) for line in started(1, 2, 3) + ACCUSED]

    assert gist(verdict_on(lines)) == "suspect n1.rack2"


def test_mirrored_gids_join_two_hosts():
    def between(number, peer, status=12):
        gids = f"localGid ::ffff:198.19.0.{number} remoteGids::ffff:198.19.0.{peer} hca"
        return completion(number, peer, status, 129).replace("hca", gids)

    assert gist(verdict_on([between(1, 2), between(3, 2), between(2, 1, 5)])) == "suspect n2"


@pytest.mark.parametrize(
    "lines",
    [
        [f"5: {started(2)[0]}", f"5: {ECC}"],
        [info(2, "comm 0x1 rank 5 nranks 8 cudaDev 1 - Init COMPLETE"), f"[rank5]: {ECC}"],
        [f"[rank5]: {ECC}", "  host      : n2.example.org", "  rank      : 5 (local_rank: 1)"],
        [f"5: {ECC}", "srun: error: n2: task 5: Exited with exit code 1"],
        ["n1: " + watchdog(0), f"n2: {ECC}"],
    ],
    ids=["label", "communicator", "torchrun", "srun", "pdsh"],
)
def test_a_line_with_no_host_gets_one(lines):
    assert gist(verdict_on(lines)) == "drain n2"


def test_a_rank_in_a_smaller_communicator_is_not_the_jobs():
    lines = [
        info(1, "comm 0x1 rank 0 nranks 16 cudaDev 0 - Init COMPLETE"),
        info(2, "comm 0x2 rank 5 nranks 8 cudaDev 1 - Init COMPLETE"),
    ]

    assert gist(verdict_on([*lines, f"[rank5]: {ECC}"])) == "unsure"


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("n2.dmesg.gz", "drain n2"),
        ("logs/dmesg-N2.txt", "drain n2"),
        ("n2/kern.log", "drain n2"),
        ("sosreport-n2-2026-12-24-abc/sos_commands/kernel/dmesg", "drain n2"),
        ("incident42/dmesg.txt", "unsure"),
        ("n1-vs-n2/dmesg", "unsure"),
    ],
)
def test_a_kernel_logs_name_tells_its_host(file, expected):
    files = {"job.out": [*started(1, 2), watchdog(0)], file: [kernel(xid(79))]}

    assert gist(verdict_on(files)) == expected


def test_a_job_log_named_after_its_batch_host_holds_other_hosts_lines():
    assert gist(verdict_on({"n1.out": [warning(1, "Cuda error"), f"[rank9]: {ECC}"]})) == "unsure"


@pytest.mark.parametrize("name", ["ALL", "n2;reboot", "$(reboot)", "-n2", "n[1-9999999]", "n`id`"])
def test_only_a_plain_name_reaches_a_command(name):
    lines = [f"srun: error: Node failure on {name}", *ACCUSED]
    verdict = verdict_on({"job.out": lines, f"{name}.dmesg": [kernel(xid(79))]})

    assert [step for step in verdict.next if name in step] == []


def test_host_lists_fold_and_unfold():
    hosts = ["gpu036", "gpu038", "gpu039", "r1n2"]

    assert fold(hosts) == "gpu[036,038-039],r1n2"
    assert unfold(fold(hosts)) == hosts
    assert unfold("a[1-9999]b[1-9999]") == []
    assert fold((f"n{n}" for n in range(0, 10_000, 2)), 30).endswith(" more")


@pytest.mark.parametrize(
    ("rank", "local_rank", "expected"), [(19, 3, "drain n5"), (4, 0, "unsure")]
)
def test_torchruns_report_places_a_hosts_other_ranks_and_rules_out_the_rest(
    rank, local_rank, expected
):
    job = [
        "[default2]:[rank18]: RuntimeError: CUDA error: uncorrectable ECC error encountered",
        "  host      : n5",
        f"  rank      : {rank} (local_rank: {local_rank})",
        "srun: error: n5: task 4: Exited with exit code 1",
    ]

    assert gist(verdict_on(job)) == expected


@pytest.mark.parametrize("label", ["trainer", "worker-{}", "llama3"])
def test_a_label_before_a_hosts_lines_is_not_blamed(label):
    lines = [f"{label.format(n - 1)}: {line}" for n in (1, 2, 3) for line in started(n)]
    lines += [f"{label.format(0)}: {watchdog(0)}", f"{label.format(1)}: {ECC}"]

    assert gist(verdict_on(lines)) == ("drain n2" if "{" in label else "unsure")


@pytest.mark.parametrize("container", ["3f2a1b4c5d6{}", "llama-worker-{}"])
def test_pdsh_names_the_host_of_a_container(container):
    lines = [
        re.sub(r"(.*)\bn(\d):", r"n\2: \g<1>" + container.format(r"\2:"), line)
        for line in started(1, 2, 3) + ACCUSED
    ]

    assert gist(verdict_on(lines)) == "suspect n2"
