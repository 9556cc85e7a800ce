"""Who is odd, and above all who is not."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.fleet.reports import (
    accused,
    answer,
    changed,
    finding,
    host,
    on_rails,
    screen,
    swapped,
    with_card,
    with_episode,
    with_port,
    without_cards,
)

CHANGES = {
    "firmware": lambda own: with_card(own, 1, firmware="28.36.1010"),
    "driver": lambda own: changed(own, versions=replace(own.report.versions, driver_stack="5.8")),
    "rate": lambda own: with_port(own, 1, rate_gbps=200.0),
    "mtu": lambda own: with_port(own, 1, mtu=1500),
    "gid_index": lambda own: with_port(own, 1, settings={"gid_index": "5"}),
    "pfc": lambda own: with_port(own, 1, settings={"pfc": "none"}),
    "link_layer": lambda own: with_port(own, 1, link_layer="InfiniBand", settings={}),
    "ports": lambda own: with_port(own, 1, state="down", rate_gbps=10.0, settings={"pfc": "none"}),
    "adapters": lambda own: without_cards(own, 1),
    "cabling": lambda own: swapped(own, 0, 1),
}


def fleet(size, **keys):
    return [host(number, leaves=on_rails, **keys) for number in range(size)]


@pytest.mark.parametrize("size", [5, 64])
@pytest.mark.parametrize("setting", CHANGES)
def test_one_change_is_one_difference(setting, size):
    hosts = fleet(size)
    hosts[2] = CHANGES[setting](hosts[2])
    devices = {"driver": [None], "cabling": ["mlx5_0", "mlx5_1"]}.get(setting, ["mlx5_1"])
    assert accused(hosts) == {("gpu002", setting, device) for device in devices}
    assert len(screen(hosts)) == 3


@given(st.sampled_from(sorted(CHANGES)), st.integers(1, 12), st.randoms(use_true_random=False))
def test_an_even_split_accuses_nobody(setting, half, rng):
    hosts = fleet(2 * half)
    rng.shuffle(hosts)
    assert accused([*hosts[:half], *map(CHANGES[setting], hosts[half:])]) == set()


@given(st.integers(1, 20), st.randoms(use_true_random=False))
def test_the_order_of_the_hosts_changes_nothing(size, rng):
    hosts = [host(n, cards=rng.choice([4, 4, 3]), leaves=on_rails) for n in range(size)]
    for _ in range(rng.randrange(12)):
        number, age = rng.randrange(size), rng.choice([100, 150, 900])
        if len((own := hosts[number]).report.adapters) > 2:
            fall = with_episode(own, 0, rng.choice(["port_down", "link_flapping"]), age)
            hosts[number] = rng.choice([fall, fall, rng.choice(list(CHANGES.values()))(own)])
    hosts += [swapped(host(n, leaves=on_rails), 0, n % 2 + 1) for n in (40, 41)]
    hosts += [host(n, leaves=on_rails) for n in range(42, 48)]
    shuffled = rng.sample(hosts, len(hosts))
    assert (answer(shuffled), screen(shuffled)) == (answer(hosts), screen(hosts))


@pytest.mark.parametrize(
    "others",
    [
        [host(90, board="B")],
        [host(90, cards=2)],
        [host(90, cards=10)],
        [host(90, cards=0)],
        [host(number, cards=7, board="B") for number in (90, 91, 92)],
        [host(number, cards=4) for number in (90, 91, 92)],
        [with_card(host(number), 7, board_id="B") for number in (90, 91, 92)],
        [host(90, cards=7, machine="Another model")],
    ],
)
def test_hosts_of_another_model_are_no_outliers(others):
    others = [with_card(own, 0, firmware="22.1") for own in others]
    (line,) = screen([*fleet(32), *others])
    assert "as another kind: gpu" in line


def test_hosts_that_each_lack_another_card_are_not_a_model():
    hosts = fleet(32)
    for number in range(4):
        hosts[number] = without_cards(hosts[number], number)
    assert accused(hosts) == {(f"gpu00{n}", "adapters", f"mlx5_{n}") for n in range(4)}


@pytest.mark.parametrize("machine", [None, "DGX"])
@pytest.mark.parametrize("lacking", [3, 4])
def test_a_few_hosts_that_lack_the_same_card_are_not_a_model(lacking, machine):
    hosts = fleet(64, machine=machine)
    hosts[:lacking] = [without_cards(own, 1) for own in hosts[:lacking]]
    assert accused(hosts) == {(own.name, "adapters", "mlx5_1") for own in hosts[:lacking]}
    assert len(screen(hosts)) == 3


@pytest.mark.parametrize(("lacking", "cards"), [(10, [1]), (32, [1]), (40, [1]), (3, range(4))])
def test_hosts_that_may_be_built_with_fewer_cards_are_named_and_not_accused(lacking, cards):
    hosts = fleet(64, machine="DGX")
    hosts[:lacking] = [without_cards(own, *cards) for own in hosts[:lacking]]
    assert screen(hosts) == [
        "64 hosts of 2 kinds: all healthy, and none differs from its kind. "
        f"Cannot tell whether cards are missing, or were never fitted: gpu[000-{lacking - 1:03}]."
    ]
    assert answer(hosts)["fewer_cards"] == [own.name for own in hosts[:lacking]]


def test_a_machine_that_tells_its_model_is_missed_with_any_number_of_cards():
    hosts = fleet(8, machine="DGX")
    hosts[0] = without_cards(hosts[0], *range(8))
    assert accused(hosts) == {("gpu000", "adapters", f"mlx5_{n}") for n in range(8)}


def renumbered(own):
    cards = (replace(a, pci_address=f"1{a.pci_address}") for a in own.report.adapters)
    return changed(own, adapters=tuple(cards))


def test_three_hosts_with_a_card_fewer_in_other_slots_are_not_accused():
    assert accused([*fleet(61), *(renumbered(host(n, cards=7)) for n in (90, 91, 92))]) == set()


def test_a_renumbered_bus_is_no_difference_and_hides_no_loss():
    hosts = fleet(16)
    hosts[:2] = map(renumbered, hosts[:2])
    hosts[1] = without_cards(hosts[1], 3)
    assert accused(hosts) == {("gpu001", "adapters", None)}


def test_what_is_unknown_or_spare_or_usual_for_its_card_is_no_difference():
    hosts = [with_port(with_port(own, 7, state="down"), 6, rate_gbps=100.0) for own in fleet(16)]
    hosts[0] = with_port(with_card(hosts[0], 0, firmware=None), 0, settings={}, mtu=None)
    hosts[1] = with_port(hosts[1], 7, state="active")
    assert len(screen(hosts)) == 1


@pytest.mark.parametrize(("done", "stragglers"), [(10, 0), (32, 0), (50, 0), (61, 3)])
def test_a_rolling_upgrade_is_one_line(done, stragglers):
    hosts = fleet(64)
    for number, own in enumerate(hosts[:done]):
        cards = tuple(replace(card, firmware="28.43.1014") for card in own.report.adapters)
        hosts[number] = changed(own, adapters=cards)
    assert len({name for name, *_ in accused(hosts)}) == stragglers
    assert len(screen(hosts)) == 3


@pytest.mark.parametrize("cards", [2, 4, 8])
@pytest.mark.parametrize("seed", range(10))
def test_cables_in_no_order_are_no_rails(seed, cards):
    rng = random.Random(seed)
    orders = [rng.sample(range(cards), cards) for _ in range(32)]
    leaves = lambda number, card: f"leaf{orders[number][card]}"  # noqa: E731
    assert accused([host(number, cards, leaves=leaves) for number in range(32)]) == set()


@pytest.mark.parametrize(
    ("leaves", "wrong"),
    [
        (lambda number, _: f"leaf{number // 4}", set()),
        (lambda _, card: f"leaf{card // 2}", {"mlx5_1", "mlx5_2"}),
        (lambda _, card: f"leaf{card % 2}", {"mlx5_1", "mlx5_2"}),
    ],
    ids=["a leaf for each rack", "two rails on a leaf", "two planes"],
)
def test_other_fabrics(leaves, wrong):
    hosts = [host(number, leaves=leaves) for number in range(16)]
    hosts[0] = swapped(hosts[0], 1, 2)
    assert {device for *_, device in accused(hosts)} == wrong


def test_an_upgrade_that_has_just_reached_a_second_kind_accuses_nobody():
    first, second = fleet(16), [host(number, board="B") for number in range(16, 32)]
    hosts = [*map(CHANGES["driver"], [*first[:8], second[0]]), *first[8:], *second[1:]]
    assert (accused(hosts), len(screen(hosts))) == (set(), 3)


def test_a_port_that_half_of_the_hosts_lack_is_shown():
    hosts = fleet(16)
    assert screen([*hosts[:9], *map(CHANGES["ports"], hosts[9:])])[-1] == (
        "gpu[009-015] no clear majority: the port of mlx5_1 is active on 9, not active on 7"
    )


def test_a_card_of_another_board_hides_nothing_else_of_its_host():
    hosts = fleet(16)
    hosts[0] = CHANGES["mtu"](with_card(hosts[0], 5, board_id="0", firmware="1.0"))
    assert accused(hosts) == {("gpu000", "adapters", "mlx5_5"), ("gpu000", "mtu", "mlx5_1")}


def test_a_host_with_fewer_virtual_functions_lacks_no_card():
    hosts = [with_card(own, 7, has_parent=True) for own in fleet(16)]
    assert accused([without_cards(hosts[0], 7), *hosts[1:]]) == set()


def test_a_difference_that_a_host_finds_itself_is_shown_once():
    hosts, pinned = fleet(8), finding("expected_mtu", "warning")
    hosts[0] = with_card(CHANGES["mtu"](hosts[0]), 1, findings=(pinned,))
    assert screen(hosts)[1:] == [
        "Unwell",
        "gpu000 warning expected_mtu, mlx5_1: It has expected_mtu.",
    ]
