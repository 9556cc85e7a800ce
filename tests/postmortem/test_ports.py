"""Ports that went down: which are to blame, and when they are an outage and no host's fault."""

import pytest

from tests.postmortem.logs import (
    LINK_DOWN,
    gist,
    kernel,
    port_event,
    started,
    timed_out,
    verdict_on,
)

JOB = started(*range(1, 9))
TOWARDS_BOTH = [timed_out(3, 1), timed_out(4, 2)]
NETDEV_DOWN = "mlx5_core 0000:5e:00.0 eth3: Link down"
UNPLUGGED = "mlx5_core 0000:5e:00.0: Port module event: module 0, Cable unplugged"


@pytest.mark.parametrize("form", ["mlx5_{}", "ibs{}", "rail{}"])
def test_an_unused_port_is_not_blamed(form):
    unused, used = form.format(0), form.format(3)
    failures = [timed_out(1, 2, used), timed_out(3, 2, used)]

    assert gist(verdict_on([*JOB, port_event(1, device=unused), *failures])) == "suspect n2"
    assert gist(verdict_on([*JOB, port_event(1, device=used), *failures])) == "drain n1"


def test_a_netdev_may_be_the_device_that_failed_even_if_it_is_named_like_another():
    down = kernel(NETDEV_DOWN.replace("eth3", "ibp94s0"))

    assert gist(verdict_on([*JOB, timed_out(1, 2)], n1=[down])) == "drain n1"


def several_ports(number):
    return [port_event(number, device=device) for device in ("mlx5_2", "mlx5_3")]


def flap(number):
    return [port_event(number, time=-60), port_event(number, "port active", time=-57)]


CASES = {
    "one rail on two hosts": ([port_event(1), port_event(2), *TOWARDS_BOTH], "drain n1, drain n2"),
    "one rail on two hosts, and requests fail towards one": (
        [port_event(1), port_event(2), timed_out(3, 1)],
        "drain n1, drain n2",
    ),
    "one rail on three hosts": ([*map(port_event, (1, 2, 5)), *TOWARDS_BOTH], "shared"),
    "several links of one host": ([*several_ports(1), timed_out(3, 1)], "drain n1"),
    "several links of one host, and one of another": (
        [*several_ports(1), port_event(2), *TOWARDS_BOTH],
        "drain n1, drain n2",
    ),
    "several links of two hosts": ([*several_ports(1), *several_ports(2), *TOWARDS_BOTH], "shared"),
    "several links of two hosts, and requests fail on one rail": (
        [*several_ports(1), *several_ports(2), timed_out(1, 3), timed_out(2, 4)],
        "shared",
    ),
    "two rails, and requests fail on each": (
        [port_event(1), port_event(2, device="mlx5_0"), timed_out(3, 1), timed_out(4, 2, "mlx5_0")],
        "drain n1, drain n2",
    ),
    "two rails, and requests fail on one": (
        [port_event(1), port_event(2, device="mlx5_0"), *TOWARDS_BOTH],
        "unsure",
    ),
    "two ports of a larger outage are on record": (
        [port_event(1), port_event(2), *(timed_out(n + 10, n) for n in range(1, 6))],
        "shared",
    ),
    "two flaps, and all paths meet at a third host": (
        [*flap(1), *flap(3), timed_out(1, 2), timed_out(3, 2)],
        "unsure",
    ),
}


@pytest.mark.parametrize(("lines", "expected"), CASES.values(), ids=CASES)
def test_an_outage_takes_as_many_links_as_it_does_for_a_page(lines, expected):
    assert gist(verdict_on(JOB + lines)) == expected


def test_one_link_is_not_counted_again_under_its_netdev_and_its_pci_address():
    log = [kernel(text) for text in (UNPLUGGED, NETDEV_DOWN, LINK_DOWN)]

    assert gist(verdict_on(JOB + TOWARDS_BOTH, n1=log, n2=log)) == "drain n1, drain n2"


def test_a_victims_other_netdev_does_not_get_it_drained_with_the_culprit():
    job = [*JOB, port_event(2), timed_out(1, 2), timed_out(3, 2)]

    assert gist(verdict_on(job, n1=[kernel(NETDEV_DOWN)])) == "drain n2"
