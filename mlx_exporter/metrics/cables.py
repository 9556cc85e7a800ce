"""What the last survey found: each port's neighbour, its cable, and its signal."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from mlx_exporter.cables.cabling import Cabling, Light, Link, Signal
from mlx_exporter.metrics.families import Labels, Row, families, family, info, printable

_SIGNAL: tuple[Row[Signal], ...] = (
    (
        "mlx_link_effective_errors_total",
        "Errors that were left after FEC, as of the last survey.",
        lambda signal: signal.effective_errors,
    ),
    (
        "mlx_link_symbol_errors_total",
        "Symbol errors, as of the last survey. Only newer InfiniBand links have them.",
        lambda signal: signal.symbol_errors,
    ),
    (
        "mlx_link_effective_bit_error_ratio",
        "Bit error ratio after FEC, since the counters were last cleared.",
        lambda signal: signal.effective_ber,
    ),
    (
        "mlx_link_raw_bit_error_ratio",
        "Bit error ratio before FEC, since then. Sound links have raw errors: never page on it.",
        lambda signal: signal.raw_ber,
    ),
)
_LIMITS: tuple[Row[Light], ...] = (
    ("mlx_cable_power_min_dbm", "The module's lower limit for a lane's light.", lambda x: x.low),
    ("mlx_cable_power_max_dbm", "The module's upper limit for a lane's light.", lambda x: x.high),
)


def metrics(cabling: Cabling) -> Iterator[Metric]:
    if cabling.flaw:
        yield info(
            "mlx_survey_problem",
            "The survey file is missing, unreadable, damaged or stale. Present only then.",
            [{"problem": cabling.flaw.problem}],
        )
    if not (survey := cabling.survey):
        return
    yield family("mlx_survey_timestamp_seconds", "When the last survey ran.", [({}, survey.time)])
    refused = {refusal.tool for refusal in survey.refusals}
    yield family(
        "mlx_survey_tool_success",
        "Whether a tool that the last survey needed was there, and answered for every port.",
        (({"tool": tool}, tool not in refused) for tool in dict.fromkeys(survey.tools)),
    )
    links = [(_labels(name, link), link) for name, own in cabling.links.items() for link in own]
    yield from _ends(links)
    yield from _signals([(at, link.signal) for at, link in links if link.signal])


def _labels(device: str, link: Link) -> Labels:
    member = {"netdev": link.member} if link.member else {}
    return {"device": printable(device), "port": str(link.port), **member}


def _ends(links: list[tuple[Labels, Link]]) -> Iterator[Metric]:
    neighbors = [(at, link.neighbor) for at, link in links if link.neighbor]
    yield info(
        "mlx_port_neighbor_info",
        "The switch port at the other end, as last seen. It stays while the link is down.",
        (
            {**at, "switch": n.switch, "switch_id": n.switch_id, "switch_port": n.switch_port}
            for at, n in neighbors
        ),
    )
    yield family(
        "mlx_port_neighbor_timestamp_seconds",
        "When that neighbour last answered.",
        ((at, neighbor.seen_at) for at, neighbor in neighbors),
    )
    yield info(
        "mlx_cable_info",
        "The cable or transceiver that was last seen in the port.",
        (
            {
                **at,
                "vendor": c.vendor,
                "part_number": c.part_number,
                "serial_number": c.serial_number,
            }
            for at, link in links
            if (c := link.cable)
        ),
    )


def _signals(signals: list[tuple[Labels, Signal]]) -> Iterator[Metric]:
    yield from families(_SIGNAL, signals)
    yield family(
        "mlx_link_raw_errors_total",
        "Errors before FEC on one lane, as of the last survey. Growth is normal.",
        (
            ({**at, "lane": str(lane)}, errors)
            for at, signal in signals
            for lane, errors in enumerate(signal.raw_errors)
        ),
    )
    lights = [
        ({**at, "direction": side}, light)
        for at, signal in signals
        for side, light in signal.lights().items()
    ]
    yield family(
        "mlx_cable_lane_power_dbm",
        "The light that a lane receives (rx) or sends (tx), as of the last survey.",
        (
            ({**at, "lane": str(lane)}, dbm)
            for at, light in lights
            for lane, dbm in enumerate(light.lanes)
        ),
    )
    yield from families(_LIMITS, lights)
