"""The hosts under review."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from mlx_exporter.health.report import AdapterReport, HostReport, SwitchPortReport


@dataclass(frozen=True, slots=True, eq=False)
class Host:
    # As the user wrote it.
    given: str
    # What people and Slurm call it.
    name: str
    report: HostReport

    def age(self, time: float) -> float:
        return self.report.time - time


class Silent(NamedTuple):
    given: str
    name: str
    why: str


class Place(NamedTuple):
    """A link of an adapter. Without a link, the adapter itself."""

    host: Host
    device: str
    link: str | None


def in_order(hosts: Iterable[Host]) -> list[Host]:
    return sorted(hosts, key=lambda host: host.given)


def label_of(adapter: AdapterReport, link: str | None) -> str:
    """As commands take it: with the port only where the adapter has several."""
    return f"{adapter.label}/{link}" if link and len(adapter.links) > 1 else adapter.label


def switch_of(far_end: SwitchPortReport) -> str:
    """What tells one switch from another: its ID, or else its name."""
    return far_end.switch_id or far_end.switch
