"""Sorts hosts into kinds, so that each is compared only with those that should be like it.

A kind is a model of machine with a set of cards. A host that lacks a card, or has another in
its place, would be a kind of its own and go unseen. So a few such hosts join the kind that they
nearly are. For example, 60 hosts have eight cards, three have the same seven of them, and three the
same four. The first three lack a card. The others may be built that way, and are another kind.

A card's position is its rank in its kind, by board and PCI address. Names will not do, since they
shift when a card is lost.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from mlx_exporter.catalogue.blame import (
    ALIKE_BY_DESIGN,
    BY_DESIGN_SHARE,
    MISSING_SHARE,
    NEARLY_FULL_BY_DESIGN_SHARE,
    is_odd,
)
from mlx_exporter.fleet.hosts import Host
from mlx_exporter.health.report import AdapterReport

T = TypeVar("T", str, tuple["Card", ...], tuple[str, ...])

# Only the largest kinds take in other hosts, or hosts that all differ would take quadratic time.
_LARGEST_KINDS = 32


class Card(NamedTuple):
    board: str
    # Its PCI address, or its name if it has none.
    where: str


class Member(NamedTuple):
    host: Host
    # By position.
    adapters: dict[int, AdapterReport]


@dataclass(slots=True)
class Kind:
    machine: str
    # Those of most of its hosts, and their names there.
    cards: tuple[Card, ...]
    names: tuple[str, ...]
    members: list[Member] = field(default_factory=list)


def kinds_of(hosts: Sequence[Host]) -> list[Kind]:
    """The largest comes first."""
    groups: dict[tuple[str, tuple[tuple[str, ...], ...]], list[Host]] = defaultdict(list)
    for host in hosts:
        cards = sorted((_card(own).board, *_link_layers(own)) for own in _present(host))
        groups[host.report.machine or "", tuple(cards)].append(host)
    kinds: list[Kind] = []
    sizes: list[int] = []
    for (machine, _), group in sorted(groups.items(), key=lambda item: (-len(item[1]), item[0])):
        rest = group
        for kind, size in zip(kinds[:_LARGEST_KINDS], sizes, strict=False):
            if rest and kind.machine == machine:
                rest = _join(kind, size, rest)
        if rest:
            kinds.append(_new_kind(machine, rest))
            sizes.append(len(rest))
    return kinds


def with_fewer_cards(kinds: Sequence[Kind]) -> list[Host]:
    """Those whose kind is another less some cards, which were lost or else never fitted."""
    hosts = []
    for kind in kinds:
        size = len(kind.members)
        if any(
            other.machine == kind.machine
            and len(other.cards) > len(kind.cards)
            and _may_have_lost_cards(kind.cards, other)
            and not is_odd(len(other.members), size, size + len(other.members))
            for other in kinds[:_LARGEST_KINDS]
        ):
            hosts += [member.host for member in kind.members]
    return hosts


def _present(host: Host) -> list[AdapterReport]:
    """In the order of their positions. Virtual functions come and go with pods and guests."""
    own = (a for a in host.report.adapters if a.state in ("present", "unresponsive"))
    return sorted((adapter for adapter in own if not adapter.has_parent), key=_card)


def _card(adapter: AdapterReport) -> Card:
    board = adapter.board_id or adapter.model or ""
    return Card(board, adapter.pci_address or adapter.label)


def _cards(host: Host) -> tuple[Card, ...]:
    return tuple(map(_card, _present(host)))


def _link_layers(adapter: AdapterReport) -> list[str]:
    return [port.link_layer or "" for port in adapter.ports]


def _new_kind(machine: str, hosts: Sequence[Host]) -> Kind:
    cards, _ = ranked(Counter(map(_cards, hosts)))[0]
    names, _ = ranked(Counter(tuple(own.label for own in _present(host)) for host in hosts))[0]
    members = [Member(host, dict(enumerate(_present(host)))) for host in hosts]
    return Kind(machine, cards, names, members)


def ranked(values: Counter[T]) -> list[tuple[T, int]]:
    """Unlike `most_common`, it breaks ties by value, so the order of the hosts changes nothing."""
    return sorted(values.items(), key=lambda item: (-item[1], item[0]))


def _join(kind: Kind, size: int, hosts: list[Host]) -> list[Host]:
    """Add those of a group of like hosts that belong to a kind, and return the others."""
    missing, replaced = _missing_and_replaced(_cards(hosts[0]), kind)
    is_nearly_alike = replaced <= missing <= _few_cards(kind) and 2 * missing < len(kind.cards)
    if not (is_nearly_alike or _may_have_lost_cards(_cards(hosts[0]), kind)):
        return hosts
    slots = {card.where for card in kind.cards}
    positions = {card: position for position, card in enumerate(kind.cards)}
    by_loss: dict[tuple[Card, ...] | None, list[Host]] = defaultdict(list)
    for host in hosts:
        cards = _cards(host)
        by_loss[cards if slots.issuperset(card.where for card in cards) else None].append(host)
    others = by_loss.pop(None, []) if replaced else []
    for same_slots, alike in by_loss.items():
        is_nearly_full = same_slots and is_nearly_alike and not replaced
        share = NEARLY_FULL_BY_DESIGN_SHARE if is_nearly_full else BY_DESIGN_SHARE
        is_by_design = missing and len(alike) >= max(ALIKE_BY_DESIGN, int(share * size))
        if is_by_design or not is_odd(len(alike), size, size + len(alike)):
            others += alike
            continue
        for host in alike:
            adapters = _present(host)
            found = {positions[_card(own)]: own for own in adapters if _card(own) in positions}
            kind.members.append(Member(host, found if missing else dict(enumerate(adapters))))
    return others


def _missing_and_replaced(cards: Sequence[Card], kind: Kind) -> tuple[int, int]:
    boards, usual = (Counter(card.board for card in own) for own in (cards, kind.cards))
    return (usual - boards).total(), (boards - usual).total()


def _few_cards(kind: Kind) -> float:
    return max(MISSING_SHARE * len(kind.cards), 1)


def _may_have_lost_cards(cards: Sequence[Card], kind: Kind) -> bool:
    """Where machines do not tell their model, one with far fewer cards is taken for another."""
    missing, replaced = _missing_and_replaced(cards, kind)
    return not replaced and bool(kind.machine or (cards and missing <= _few_cards(kind)))


def boards_of(host: Host) -> dict[str, str]:
    """By PCI address, or by name where a card has none."""
    return {card.where: card.board for card in _cards(host)}
