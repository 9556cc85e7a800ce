"""What a host tells a sweep of its ports."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import msgspec

from mlx_exporter.cables.cabling import Cabling, Link
from mlx_exporter.catalogue.finding import Finding
from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.config.host import Expectation
from mlx_exporter.host.snapshot import PORT_ACTIVE, Snapshot, expected_rate
from mlx_exporter.probes.result import End, Failure


class PortInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    """One port, as the host's judge sees it."""

    end: End
    # Why no test of it can pass, if the host knows that itself.
    fault: Failure | None = None
    links: tuple[Link, ...] = ()
    findings: tuple[Finding, ...] = ()
    # The port's data rate, or more if the host's `expect` asks for more.
    due_bytes_per_second: float = 0


class Inventory(msgspec.Struct, frozen=True):
    # Tells two names for one exporter from two exporters.
    exporter: str
    offers: Annotated[tuple[PortInfo, ...], msgspec.Meta(max_length=1024)]
    is_rate_limited: bool = False


def port_infos_of(
    snapshot: Snapshot, cabling: Cabling, findings: Sequence[Finding], expect: Sequence[Expectation]
) -> tuple[PortInfo, ...]:
    return tuple(
        PortInfo(
            end,
            fault,
            tuple(
                msgspec.structs.replace(link, signal=None, silence=None)
                for link in cabling.links.get(end.device, ())
                if link.port == end.port
            ),
            tuple(f for f in findings if f.device == end.device and f.severity != "info"),
            due,
        )
        for end, fault, due in _ends(snapshot, expect)
    )


def _ends(
    snapshot: Snapshot, expect: Sequence[Expectation]
) -> Iterator[tuple[End, Failure | None, float]]:
    for device, port in snapshot.ports():
        rate = port.data_bytes_per_second or None
        end = End(device.name, port.number, netdev=port.facts.netdev, data_bytes_per_second=rate)
        down = Failure(Reason.PORT_DOWN, "its port is not active")
        due = rate or 0
        if port.rate and port.rate.bytes_per_second:
            due *= max((expected_rate(device, expect) or 0) / port.rate.bytes_per_second, 1)
        yield end, None if port.state in (PORT_ACTIVE, None) else down, due
    for name in snapshot.unresponsive:
        yield End(name, 1), Failure(Reason.TIMEOUT, "it does not answer its host"), 0
