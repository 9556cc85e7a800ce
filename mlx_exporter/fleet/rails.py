"""Cables that lead to the switch of another rail.

In a fabric with rails, a leaf serves the same one or two positions of all of its hosts. Where a
leaf serves whole hosts, or the cables are in no order, there are no rails and nothing to get wrong.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from mlx_exporter.catalogue.blame import ALIKE_BY_DESIGN, is_odd
from mlx_exporter.fleet.differences import Difference
from mlx_exporter.fleet.hosts import switch_of
from mlx_exporter.fleet.kinds import Kind, Member
from mlx_exporter.health.report import SwitchPortReport

# A position, and which of that adapter's links.
_Rail = tuple[int, int]


def miscabled(kind: Kind) -> Iterator[Difference]:
    links: dict[str, Counter[_Rail]] = defaultdict(Counter)
    for member in kind.members:
        for rail, _, far_end in _links(member):
            links[switch_of(far_end)][rail] += 1
    rails = len({rail for own in links.values() for rail in own})
    served = {switch: own for switch, counts in links.items() if (own := _served(counts, rails))}
    total, in_order = (sum(links[switch].total() for switch in own) for own in (links, served))
    if 4 * in_order < 3 * total:
        return
    usual_rails = set().union(*served.values())
    for member in kind.members:
        cables = list(_links(member))
        switches = {
            rail: end.switch for _, _, end in cables for rail in served.get(switch_of(end), ())
        }
        for rail, link, far_end in cables:
            there = served.get(switch_of(far_end))
            if there and rail not in there and rail in usual_rails:
                name = kind.names[min(there)[0]]
                value = f"{far_end.switch}, which serves {name}"
                usual = switches.get(rail, f"a switch that serves {kind.names[rail[0]]}")
                device = member.adapters[rail[0]].label
                yield Difference(member.host, "cabling", device, link, value, usual)


def _links(member: Member) -> Iterator[tuple[_Rail, str, SwitchPortReport]]:
    for position, adapter in member.adapters.items():
        for index, link in enumerate(adapter.links):
            if link.far_end:
                yield (position, index), link.link, link.far_end


def _served(counts: Counter[_Rail], rails: int) -> set[_Rail]:
    """The rails of a switch. None unless each of its links is clearly of those, or clearly not."""
    most = max(counts.values())
    usual = {rail for rail, count in counts.items() if 3 * count >= 2 * most}
    strays = sum(count for rail, count in counts.items() if rail not in usual)
    is_clear = not strays or is_odd(strays, counts.total() - strays, counts.total())
    return usual if is_clear and most >= ALIKE_BY_DESIGN and 2 * len(usual) <= rails else set()
