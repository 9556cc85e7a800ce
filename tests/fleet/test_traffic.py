"""The cause and the victims of a slow job."""

import random

import pytest

from mlx_exporter.jobs.slurm_records import SlurmJob
from tests.fleet.reports import NOW, answer, host, screen, with_card, with_port

JOB = SlurmJob("scontrol", 7, None, "RUNNING", NOW - 600, None, ())
WORDS, SECONDS = 5e9, 5


def sampled(size=8, growth=None, base=None):
    """`growth` has what grows in a second, by host and card. Returns the arguments of a review."""
    rng, hosts, earlier = random.Random(1), [], {}
    for number in range(size):
        before, after = (host(number, cards=4, time=NOW + seconds) for seconds in (0, SECONDS))
        for card in range(4):
            rates = {"port_xmit_data": WORDS, "port_rcv_data": WORDS, "packet_seq_err": 0}
            rates |= (base or {}) | (growth or {}).get((number, card), {})
            rates = {name: rate * rng.uniform(0.7, 1.3) for name, rate in rates.items()}
            of_port = {name: rate for name, rate in rates.items() if "pause" not in name}
            before = with_port(before, card, counters=dict.fromkeys(of_port, 10**12))
            grown = {name: 10**12 + int(rate * SECONDS) for name, rate in of_port.items()}
            pauses = {name: rate for name, rate in rates.items() if "pause" in name}
            after = with_card(
                with_port(after, card, counters=grown), card, netdev_rates={"e": pauses}
            )
        hosts.append(after)
        earlier[hosts[-1]] = before.report
    return {"hosts": hosts, "earlier": earlier}


def roles(**keys):
    found = answer(**sampled(**keys))["traffic"]["standouts"]
    return {(own["role"], int(own["host"][3:]), own["device"]) for own in found}


@pytest.mark.parametrize("size", [2, 8])
@pytest.mark.parametrize(
    ("cause", "effect"),
    [("tx_prio3_pause_duration", "rx_prio3_pause_duration"), ("out_of_sequence", "packet_seq_err")],
)
def test_the_cause_is_told_from_its_victims(cause, effect, size):
    growth = {(n, 2): {effect: 300_000} for n in range(size)}
    growth[1, 2] |= {cause: 400_000}
    victims = {("victim", number, "mlx5_2") for number in range(size) if number != 1}
    assert roles(size=size, growth=growth) == {("cause", 1, "mlx5_2"), *victims}


def test_a_host_that_alone_retransmits_is_the_likely_cause():
    found = roles(growth={(3, 0): {"roce_adp_retrans": 5000}}, base={"roce_adp_retrans": 20})
    assert found == {("cause", 3, "mlx5_0")}


def test_a_host_that_is_only_held_up_is_never_the_cause():
    keys = sampled(growth={(3, 0): {"port_xmit_wait": 5e8}})
    assert screen(job=JOB, **keys)[-1] == (
        "gpu003 victim: mlx5_0: waits to send (port_xmit_wait), for a cause outside these hosts"
    )


@pytest.mark.parametrize("hosts", [4, 8])
def test_a_rail_that_is_slow_on_many_hosts_accuses_none_of_them(hosts):
    keys = sampled(growth={(n, 1): {"out_of_sequence": 5000} for n in range(hosts)})
    assert screen(job=JOB, **keys) == [
        "8 hosts: 8 ok.",
        "Rail mlx5_1 stands out on many hosts, so look at its switches: "
        "it misses packets (out_of_sequence).",
    ]


def test_an_idle_rail():
    idle = {"port_xmit_data": 100, "port_rcv_data": 100}
    assert roles(growth={(5, 1): idle}) == {("idle", 5, "mlx5_1")}
    assert screen(job=JOB, **sampled(growth={(n, 1): idle for n in range(8)}))[1:] == [
        "Nothing stands out in the traffic of job 7. No host of job 7 used mlx5_1."
    ]


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"size": 1},
        {"base": {"tx_prio3_pause_duration": 90_000, "rx_prio3_pause_duration": 90_000}},
        {"growth": {(3, 0): {"packet_seq_err": 2, "tx_prio3_pause_duration": 100}}},
        {"growth": {(3, 0): {"port_xmit_data": -1000, "port_rcv_data": 0}}},
    ],
    ids=["even", "alone", "all pause", "a little", "reset"],
)
def test_nothing_stands_out(keys):
    assert screen(job=JOB, **sampled(**keys))[1:] == ["Nothing stands out in the traffic of job 7."]


def test_a_job_without_traffic_is_not_called_sound():
    keys = sampled(base={"port_xmit_data": 0, "port_rcv_data": 0})
    assert "none was compared" in screen(job=JOB, **keys)[1]
