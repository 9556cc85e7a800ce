"""Whom a sweep blames, in simulated clusters."""

import itertools

import pytest
from msgspec.structs import replace

from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.values import ConfigError
from mlx_exporter.probes.protocol import HostPorts, PortInfo
from mlx_exporter.probes.result import End, Failure, Measurement
from tests.probes.sweep.simulation import DEAD, RATE, SLOW, Cluster, port_info
from tests.support.surveys import link

DOWN = Failure(Reason.PORT_DOWN, "its port is not active")
BOTH = "client", "server"


def change(cluster, adapters, **fields):
    for adapter in adapters:
        cluster.ports[adapter] = replace(cluster.ports[adapter], **fields)


def test_among_256_noisy_adapters_every_constant_fault_is_found_and_no_innocent_blamed():
    sweeps, innocents, undecided = 60, 0, 0
    for seed in range(sweeps):
        cluster = Cluster(*[(32, 8), (256, 1)][seed % 2], noise=0.01, seed=seed)
        faulty = cluster.random.sample(cluster.adapters, 4)
        kinds = (DEAD, BOTH), (SLOW, BOTH), (SLOW, ["client"]), (DEAD, ["server"])
        for adapter, (outcome, roles) in zip(faulty, kinds, strict=True):
            cluster.break_down([adapter], outcome, roles)

        blamed = cluster.sweep().judged("bad").keys()

        assert blamed >= set(faulty), seed
        innocents += len(blamed - set(faulty))
        undecided += len(cluster.judged("untested"))
    assert innocents / sweeps < 0.1
    assert undecided / sweeps < 0.1


@pytest.mark.parametrize(("hosts", "most"), [(3, 1), (4, 2), (5, 2), (6, 3), (8, 4)])
@pytest.mark.parametrize("roles", [BOTH, ["client"], ["server"]])
def test_any_faults_are_named_while_half_of_a_rail_is_sound(hosts, most, roles):
    for count in range(1, most + 1):
        for faulty in itertools.combinations(Cluster(hosts, 1).adapters, count):
            cluster = Cluster(hosts, 1)
            cluster.break_down(faulty, roles=roles)

            assert cluster.sweep().judged("bad").keys() == set(faulty)
            assert not cluster.judged("untested")


def test_adapters_that_fail_now_and_then_get_no_partner_blamed():
    for seed in range(40):
        cluster = Cluster(8, 2, seed=seed)
        faulty = cluster.random.sample(cluster.adapters, 6)
        cluster.break_down(faulty, share=0.6)

        assert cluster.sweep().judged("bad").keys() <= set(faulty), seed


@pytest.mark.parametrize("hosts", [2, 16, 512])
def test_a_sound_cluster_takes_two_rounds_a_rail(hosts):
    cluster = Cluster(hosts, 8).sweep()

    assert (cluster.conclusion.is_all_good, cluster.results.rounds) == (True, 16)


def test_the_odd_hosts_of_all_rails_share_their_rounds():
    cluster = Cluster(17, 8).sweep()

    assert cluster.conclusion.is_all_good
    assert cluster.results.rounds <= 20


@pytest.mark.parametrize("hosts", [16, 512])
def test_a_faulty_cluster_of_any_size_takes_under_ten_minutes(hosts):
    cluster = Cluster(hosts, 8, noise=0.01)
    whole_host = [adapter for adapter in cluster.adapters if adapter[0] == "gpu05"]
    others = [a for a in cluster.adapters if a[0] != "gpu09" and a[1] != "mlx5_7"]
    faulty = {*cluster.random.sample(others, hosts // 4), *whole_host[:7]}
    cluster.break_down([*faulty, *((host, "mlx5_7") for host in cluster.hosts)])
    cluster.busy["gpu09"] = 1000

    assert cluster.sweep().judged("bad").keys() == faulty
    assert cluster.seconds < 600


def test_rounds_are_bounded_whatever_fails():
    cluster = Cluster(64, 8, noise=0.8).sweep()

    assert cluster.seconds < 600
    assert not cluster.conclusion.is_all_good


@pytest.mark.parametrize("how", ["dead", "slow", "down"])
def test_a_whole_rail_that_fails_blames_no_adapter(how):
    cluster = Cluster(16, 2)
    rail = [(host, "mlx5_1") for host in cluster.hosts]
    if how == "down":
        change(cluster, rail, fault=DOWN)
    else:
        cluster.break_down(rail, DEAD if how == "dead" else SLOW)

    assert cluster.sweep().judged("untested") == dict.fromkeys(rail, "all of rail mlx5_1 fails")
    assert "All of rail mlx5_1 fails, so none of its adapters is blamed" in cluster.report()
    assert len(cluster.judged("good")) == 16


def test_a_whole_leaf_that_fails_is_named_instead_of_its_adapters():
    cluster = Cluster(16, 1)
    for number, adapter in enumerate(cluster.adapters):
        change(cluster, [adapter], links=(link(0, switch=number // 4, switch_port=number),))
    cluster.break_down([*cluster.adapters[4:8], *cluster.adapters[12:15]])

    assert list(cluster.sweep().judged("bad")) == cluster.adapters[12:15]
    assert list(cluster.judged("untested")) == cluster.adapters[4:8]
    assert "All of switch leaf1 fails" in cluster.report()
    assert "Plugged into leaf3 port 12, cable SN123" in cluster.report()


@pytest.mark.parametrize(("hosts", "rails", "leaf"), [(16, 8, 3), (64, 8, 8), (15, 3, 5)])
def test_a_fault_between_switches_blames_no_adapter_and_is_reported(hosts, rails, leaf):
    cluster = Cluster(hosts, rails)
    leaves = {host: min(number, hosts - leaf) // leaf for number, host in enumerate(cluster.hosts)}
    cluster.broken_paths = lambda client, server: leaves[client] != leaves[server]

    assert cluster.sweep().judged("bad") == {}
    assert {outage.kind for outage in cluster.conclusion.outages} == {"path"}
    assert not cluster.conclusion.is_all_good
    assert "Look at the links between their switches" in cluster.report()


@pytest.mark.parametrize("sizes", [(3, 3), (5, 3), (4, 2), (2, 6), (4, 4), (2, 2)])
def test_two_groups_that_cannot_reach_each_other(sizes):
    cluster = Cluster(sum(sizes), 1)
    first = cluster.hosts[: sizes[0]]
    cluster.broken_paths = lambda client, server: (client in first) != (server in first)

    assert cluster.sweep().judged("bad") == {}
    assert f"The path {first[-1]} to gpu0{sizes[0]} on mlx5_0 fails" in cluster.report()


def test_isolated_failures_are_noted_with_the_adapter_that_they_share_and_fail_no_rack():
    cluster = Cluster(6, 1)
    outcomes = iter([DEAD, DEAD])
    cluster.faults["gpu02", "mlx5_0"] = lambda _role: next(outcomes, None)

    assert cluster.sweep().conclusion.is_all_good
    assert "2 tests failed between adapters that passed their others" in cluster.report()
    assert "gpu02 mlx5_0 failed with more than one partner" in cluster.report()


@pytest.mark.parametrize("roles", [BOTH, ["client"]])
def test_two_hosts_cannot_tell_which_end_is_bad(roles):
    cluster = Cluster(2, 1)
    cluster.break_down(cluster.adapters[:1], roles=roles)

    assert len(cluster.sweep().judged("untested")) == 2
    assert "no write was acknowledged" in cluster.report()


def test_a_port_that_is_down_is_bad_because_its_host_reports_it():
    cluster = Cluster(2, 1)
    change(cluster, cluster.adapters[:1], fault=DOWN)

    assert cluster.sweep().judged("bad") == {("gpu00", "mlx5_0"): "its port is not active"}
    assert cluster.judged("untested") == {
        ("gpu01", "mlx5_0"): "it had no partner, or came up too late"
    }


@pytest.mark.parametrize(("count", "verdict"), [(1, "bad"), (3, "untested")])
def test_links_that_trained_low_are_held_to_the_best_rate_of_their_rail(count, verdict):
    cluster = Cluster(4, 1)
    cluster.ports |= dict.fromkeys(low := cluster.adapters[:count], port_info("mlx5_0", RATE / 4))

    assert list(cluster.sweep().judged(verdict))[:count] == low
    assert "mlx5_0: 100 Gb/s, where 400 Gb/s is due" in cluster.report()


def test_a_device_that_hosts_lack_is_not_passed_over():
    cluster = Cluster(5, 2)
    for adapter in (lacking := cluster.adapters[5::2]):
        del cluster.ports[adapter]

    assert list(cluster.sweep().judged("untested")) == lacking
    assert "Untested, gpu[02-04] mlx5_1: it is missing" in cluster.report()
    with pytest.raises(ConfigError, match=r"like 'mlx5_7'; they have mlx5_\[0-1\]"):
        cluster.sweep(["mlx5_0", "mlx5_7"])


def test_a_host_that_stays_busy_is_untested_and_one_that_frees_up_is_not():
    cluster = Cluster(6, 4)
    cluster.busy.update(gpu01=1000, gpu04=2)

    assert {host for host, _ in cluster.sweep().judged("untested")} == {"gpu01"}
    assert (len(cluster.judged("good")), cluster.busy["gpu01"]) == (20, 997)


@pytest.mark.parametrize("last_test_passes", [False, True])
def test_a_host_that_dies_is_never_good_nor_bad(last_test_passes):
    cluster = Cluster(4, 2)

    def dies(_role):
        if cluster.runs["gpu01"] == 4:
            cluster.gone.add("gpu01")
            return None if last_test_passes else DEAD
        return None

    cluster.faults["gpu01", "mlx5_1"] = dies

    assert list(cluster.sweep().judged("untested")) == cluster.adapters[2:4]
    assert len(cluster.judged("good")) == 6


def test_hosts_that_fail_and_then_die_are_no_outage_of_their_rail():
    cluster = Cluster(2, 1)

    def dies(_role):
        cluster.gone.update(cluster.hosts if cluster.runs["gpu00"] > 1 else ())
        return DEAD

    cluster.faults["gpu00", "mlx5_0"] = dies

    assert cluster.sweep().conclusion.outages == []
    assert "Untested, gpu[00-01] mlx5_0: during the sweep" in cluster.report()


def test_a_row_of_dead_hosts_finds_partners_beyond_it():
    cluster = Cluster(128, 8)
    cluster.break_down(dead := cluster.adapters[32 * 8 : 64 * 8])

    assert list(cluster.sweep().judged("bad")) == dead
    assert not cluster.judged("untested")


def test_a_fault_of_set_up_is_the_adapters_only_if_its_host_can_run_others():
    cluster = Cluster(6, 2)
    memlock = Failure(Reason.MEMLOCK, "perftest cannot pin its buffer")
    cluster.break_down([*cluster.adapters[:2], ("gpu03", "mlx5_1")], memlock)
    cluster.break_down([("gpu05", "mlx5_0")], Failure(Reason.PEER_UNREACHABLE, "a firewall"))

    assert list(cluster.sweep().judged("bad")) == [("gpu03", "mlx5_1")]
    assert list(cluster.judged("untested")) == [*cluster.adapters[:2], ("gpu05", "mlx5_0")]
    assert "cannot pin" in cluster.report()
    assert "a firewall" in cluster.report()


def test_an_impossible_result_is_no_pass_and_a_hosts_warning_is_noted_as_text():
    cluster = Cluster(4, 1)
    flapping = Finding("link_flapping", "critical", "It flaps.\x1b[2J", "", "mlx5_0")
    change(cluster, cluster.adapters[:1], findings=(flapping,))
    cluster.break_down(cluster.adapters[2:3], Measurement(2 * RATE, 1))

    report = cluster.sweep().report()

    assert r"gpu00 mlx5_0 passed, but `doctor` there says: It flaps.\x1b[2J" in report
    assert list(cluster.judged("untested")) == cluster.adapters[2:3]
    assert "200% of line rate, which is impossible" in report


def test_each_rail_gets_its_gpu():
    cluster = Cluster(2, 11).sweep(["mlx5_[29]", "mlx5_10/1"], gpus=[4, 5, 6])

    used = {probe.device: probe.cuda_device for probe in cluster.probes}
    assert used == {"mlx5_2": 4, "mlx5_9": 5, "mlx5_10": 6}
    with pytest.raises(ConfigError, match="one for each of mlx5_0, mlx5_1, mlx5_2"):
        Cluster(2, 3).sweep(gpus=[0, 1])


def cut_off(hosts, rails, *numbers):
    cluster = Cluster(hosts, rails)
    apart = {cluster.hosts[number] for number in numbers}
    cluster.broken_paths = lambda client, server: (client in apart) != (server in apart)
    return cluster


def test_sound_hosts_behind_cut_uplinks_are_a_partition_and_a_dead_one_is_still_bad():
    cluster = cut_off(16, 1, 2, 7, 11)
    cluster.break_down([("gpu14", "mlx5_0")])

    assert list(cluster.sweep().judged("bad")) == [("gpu14", "mlx5_0")]
    assert [(own.kind, own.name) for own in cluster.conclusion.outages] == [
        ("partition", "gpu[02,07,11] on mlx5_0")
    ]
    assert "is cut off from the other hosts, so none of its adapters is blamed" in cluster.report()


@pytest.mark.parametrize("count", [2, 3, 4])
def test_no_partition_of_eight_hosts_gets_an_adapter_blamed(count):
    for numbers in itertools.combinations(range(8), count):
        cluster = cut_off(8, 1, *numbers).sweep()

        assert (cluster.judged("bad"), cluster.conclusion.is_all_good) == ({}, False), numbers


@pytest.mark.parametrize("numbers", [(4, 9, 13), (0, 13, 14)])
def test_hosts_that_are_cut_off_on_all_rails_are_not_blamed_when_the_rounds_run_out(numbers):
    cluster = cut_off(16, 8, *numbers).sweep()

    assert (cluster.judged("bad"), cluster.results.rounds) == ({}, 56)
    assert "partition" in {own.kind for own in cluster.conclusion.outages}


def test_a_survey_finds_a_partition_among_many_dead_adapters():
    cluster = cut_off(64, 1, 2, 30, 60)
    change(cluster, [cluster.adapters[n] for n in (2, 30, 60)], links=(link(0, switch=7),))
    cluster.break_down(dead := cluster.adapters[5:58:4])

    assert list(cluster.sweep().judged("bad")) == dead
    assert "Switch leaf7" in cluster.report()


def test_rails_are_chosen_by_pci_address_too():
    cluster = Cluster(2, 2)
    change(cluster, cluster.adapters[1::2], pci_address="0000:3b:00.0")

    assert {probe.device for probe in cluster.sweep(["3b:00.0"]).probes} == {"mlx5_1"}


def test_a_four_plane_device_that_hangs_is_bad_on_each_plane_and_each_device_has_one_gpu():
    cluster = Cluster(3, 2)
    hung = Failure(Reason.TIMEOUT, "it does not answer its host")

    async def describe(host, _probe):
        planes = [PortInfo(End(name, n)) for name in cluster.devices for n in (3, 6, 9, 12)]
        if host == "gpu00":
            planes[:4] = [PortInfo(End("mlx5_0", 1), hung)]
        return HostPorts(host, tuple(planes))

    cluster.describe = describe
    judged = cluster.sweep(gpus=[4, 5]).conclusion.judgements

    assert [(j.host, str(j.rail), j.verdict) for j in judged if j.verdict != "good"] == [
        ("gpu00", f"mlx5_0/{port}", "bad") for port in (3, 6, 9, 12)
    ]
    assert {(p.device, p.cuda_device) for p in cluster.probes} == {("mlx5_0", 4), ("mlx5_1", 5)}


@pytest.mark.parametrize(("twin", "is_accepted"), [("192.0.2.1:9", True), ("gpu09", False)])
def test_a_hosts_address_is_that_host_and_a_second_name_may_be_a_mistake(twin, is_accepted):
    cluster = Cluster(3, 1)
    describe = cluster.describe
    cluster.hosts.append(twin)
    cluster.describe = lambda host, probe: describe("gpu01" if host == twin else host, probe)

    cluster.sweep()

    assert (len(cluster.judged("good")), cluster.conclusion.is_all_good) == (3, is_accepted)
    assert ("it is the same exporter as gpu01" in cluster.report()) != is_accepted
