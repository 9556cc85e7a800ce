"""Hosts' reports, built field by field. test_cluster.py has those of the real judge."""

from io import StringIO

import msgspec
from msgspec.structs import replace
from rich.console import Console

from mlx_exporter.cli.fleet.report import print_review
from mlx_exporter.fleet.hosts import Host
from mlx_exporter.fleet.review import as_json, review
from mlx_exporter.health import report

NOW, DAY = 1_800_000_000.0, 86400


def part(kind, **values):
    """Each field that is not given, and has no default, is None or empty."""
    empty = {dict: {}, tuple: (), str: "", int: 0, bool: False}
    required = (own for own in msgspec.structs.fields(kind) if own.required)
    blank = {own.name: empty.get(getattr(own.type, "__origin__", own.type)) for own in required}
    return kind(**blank | values)


def switch(name):
    return report.SwitchPortReport(name, f"id-{name}", "1")


def adapter(number, board="A", leaf=None, **keys):
    port = {"state": "active", "link_layer": "Ethernet", "rate_gbps": 400.0, "mtu": 4200}
    settings = {"gid_index": "3", "traffic_class": "106", "pfc": "3"}
    return part(
        report.AdapterReport,
        device=f"mlx5_{number}",
        state="present",
        pci_address=f"0000:{0x10 + number:02x}:00.0",
        board_id=board,
        firmware="28.39.1002",
        ports=(part(report.PortReport, number=1, settings=settings, **port),),
        links=(part(report.LinkReport, link="1", far_end=leaf and switch(leaf)),),
        **keys,
    )


def host(number, cards=8, board="A", leaves=None, **keys):
    """`leaves` gives the switch of a host's number and a card's."""
    adapters = (adapter(n, board, leaves and leaves(number, n)) for n in range(cards))
    name, versions = f"gpu{number:03}", report.VersionsReport("0.3.0", "6.8", "OFED 24.10", "24.10")
    fields = {"host": name, "time": NOW, "verdict": "ok", "versions": versions}
    fields |= {"adapters": tuple(adapters), "addresses": (f"10.0.0.{number}",)}
    return Host(name, name, part(report.HostReport, **fields | keys))


def on_rails(number, card):
    return f"leaf{number // 32}-{card}"


def changed(own, **keys):
    return Host(own.given, own.name, replace(own.report, **keys))


def with_card(own, number, **keys):
    cards = (replace(a, **keys) if n == number else a for n, a in enumerate(own.report.adapters))
    return changed(own, adapters=tuple(cards))


def with_port(own, number, **keys):
    return with_card(own, number, ports=(replace(own.report.adapters[number].ports[0], **keys),))


def without_cards(own, *numbers):
    """After a reboot, which names the rest anew."""
    rest = (card for n, card in enumerate(own.report.adapters) if n not in numbers)
    return changed(own, adapters=tuple(replace(a, device=f"mlx5_{n}") for n, a in enumerate(rest)))


def swapped(own, one, other):
    links = [card.links for card in own.report.adapters]
    return with_card(with_card(own, one, links=links[other]), other, links=links[one])


def finding(check, severity="critical", **keys):
    fields = {"link": "1", "message": f"It has {check}.", "keeps_node_out": True} | keys
    return part(report.FindingReport, check=check, severity=severity, **fields)


def with_episode(own, number, check, *ages, lasted=None, **keys):
    """The link fell so many seconds ago. An episode that has not `lasted` is open, and critical."""
    card, times = own.report.adapters[number], sorted(own.report.time - age for age in ages)
    drops = tuple(report.DropReport(time - 15, time, 1) for time in times if check != "port_down")
    episode = part(
        report.EpisodeReport,
        **{"state": "ended" if lasted else "present", "occurrence": 1} | keys,
        check=check,
        link="1",
        started_at=times[0],
        last_at=times[-1],
        ended_at=lasted and times[0] + lasted,
        drops=drops,
        far_end=card.links[0].far_end,
    )
    own = with_card(own, number, episodes=(*card.episodes, episode))
    if lasted:
        return own
    own = with_card(own, number, findings=(*card.findings, finding(check)))
    if check == "port_down":
        own = with_port(own, number, state="down", down_since=times[0], rate_gbps=10.0)
    return changed(own, verdict="critical")


def answer(hosts, **keys):
    return as_json(review(hosts, **keys))


def accused(hosts):
    return {
        (own["host"], difference["setting"], difference["device"])
        for own in answer(hosts)["hosts"]
        for difference in own["differences"]
    }


def screen(hosts, job=None, **keys):
    output = Console(file=StringIO(), width=400, markup=False, highlight=False, emoji=False)
    print_review(output, review(hosts, **keys), job, shows_all=False)
    return [" ".join(line.split()) for line in output.file.getvalue().splitlines() if line]
