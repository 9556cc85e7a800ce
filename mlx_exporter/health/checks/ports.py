"""Links that are down, slow or misconfigured."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlx_exporter.catalogue.finding import Finding, Severity
from mlx_exporter.config.host import Expectation
from mlx_exporter.config.thresholds import Thresholds
from mlx_exporter.health.checks.about import about
from mlx_exporter.health.history import History
from mlx_exporter.host.snapshot import (
    PORT_ACTIVE,
    PORT_ARMED,
    PORT_DOWN,
    PORT_INIT,
    Device,
    Port,
    Snapshot,
    expected_rate,
)
from mlx_exporter.host.values import TRAFFIC_COUNTERS, gigabits, saturation
from mlx_exporter.runtime.wording import span

_NOT_UP = (PORT_DOWN, PORT_INIT, PORT_ARMED)
_MOST_PORTS_PER_DEVICE = 2
_CABLE = "Check the cable and the switch port"


def check(
    snapshot: Snapshot, expect: Sequence[Expectation], thresholds: Thresholds, history: History
) -> Iterator[Finding]:
    states = [port.state for _, port in snapshot.ports()]
    is_cut_off = (
        all(state in _NOT_UP for state in states)
        and not snapshot.unresponsive
        and not snapshot.unselected
        and not snapshot.lent
        and all(expectation.active_ports is None for expectation in expect)
    )
    usual_rates = _usual_rates(snapshot)
    for device, port in snapshot.ports():
        if port.state in _NOT_UP:
            known = history.devices.get(device.name)
            since = known.down_since.get(port.number) if known else None
            finding = _not_up(device, port)
            if since:
                finding = _lost(finding, port, history.now - since, thresholds)
                finding = replace(finding, since=since)
            if is_cut_off:
                message = f"{finding.message} No port of this host is active."
                finding = replace(finding, severity="critical", message=message)
            yield finding
        usual = usual_rates.get((device.facts.board, port.facts.link_layer))
        yield from _slow(device, port, expected_rate(device, expect), usual)
        yield from _blind_spots(device, port)
    for expectation in expect:
        found = active_ports(snapshot, expectation)
        if found is not None and found < (expectation.active_ports or 0):
            which = "" if expectation.devices == "*" else f" of {expectation.devices}"
            message = (
                f"Active ports{which}: {found}, where {expectation.active_ports} are expected."
            )
            if not any(map(expectation.covers, snapshot.names())):
                message += " No device has such a name."
            yield Finding(
                "expected_ports",
                "critical",
                message,
                "See which port or device is missing: `rdma link`.",
            )
        elif (
            expectation.pins_a_setting
            and not snapshot.lent
            and not any(map(expectation.covers, snapshot.names()))
        ):
            message = f"No device matches {expectation.devices}, which is to be checked."
            yield Finding(
                "expected_ports", "warning", message, "Compare the glob with: `rdma link`."
            )


def active_ports(snapshot: Snapshot, expectation: Expectation) -> int | None:
    """A state that could not be read, or is in a container, is no sign of a dead link.

    So with such ports this is the most that can be active, and None if that may be enough.
    """
    states = [port.state for device, port in snapshot.ports() if expectation.covers(device.name)]
    hung = sum(map(expectation.covers, snapshot.unresponsive))
    unknown = states.count(None) + hung * _MOST_PORTS_PER_DEVICE + len(snapshot.lent)
    most = states.count(PORT_ACTIVE) + unknown
    return None if unknown and most >= (expectation.active_ports or 0) else most


def how_to_reset(device: Device, port: Port) -> str:
    if port.facts.link_layer == "Ethernet":
        return "reset them by restarting the host: perfquery works only on InfiniBand."
    return f"reset them: `sudo perfquery -R -C {device.name} -P {port.number}`."


def _not_up(device: Device, port: Port) -> Finding:
    severity: Severity = "warning"
    if port.state != PORT_DOWN:
        name = "no_subnet_manager"
        message = f"Port {port.number} has a link, and waits for a subnet manager."
        advice = "See that one runs on this fabric: `sminfo`."
    else:
        name, advice = "port_down", _cable_advice(device.name)
        if drops := port.counters.get("link_downed") or port.hw_counters.get("link_downed"):
            message = f"Port {port.number} is down, and has been up: link_downed is {drops}."
        else:
            severity, message = "info", f"Port {port.number} is down; it may just have no cable."
            advice = f"If it should be up, say so under `expect`. {advice}"
    return about(device, name, severity, message, advice)


def _lost(finding: Finding, port: Port, seconds: float, thresholds: Thresholds) -> Finding:
    severity: Severity = "critical" if seconds >= thresholds.port_down_for else "warning"
    if port.state != PORT_DOWN:
        message = f"Port {port.number} was active until {span(seconds)} ago. {finding.message}"
        return replace(finding, severity=severity, message=message)
    message = f"Port {port.number} was active, and has been down for {span(seconds)}."
    return replace(
        finding, severity=severity, message=message, advice=_cable_advice(finding.device)
    )


def _cable_advice(device: str | None) -> str:
    return f"{_CABLE}: `sudo mlxlink -d {device} -m`."


def _usual_rates(snapshot: Snapshot) -> dict[tuple[str | None, str | None], float]:
    """No file gives a port's full rate, so go by the other ports of the same kind of board."""
    rates: dict[tuple[str | None, str | None], Counter[float]] = defaultdict(Counter)
    for device, port in snapshot.ports():
        if port.rate and device.facts.board:
            rates[device.facts.board, port.facts.link_layer][port.rate.bytes_per_second] += 1
    return {kind: max((n, rate) for rate, n in seen.items())[1] for kind, seen in rates.items()}


def _slow(
    device: Device, port: Port, expected: float | None, usual: float | None
) -> Iterator[Finding]:
    if not port.rate:
        return
    rate = port.rate.bytes_per_second
    if expected:
        why = f"and {gigabits(expected)} is expected" if rate < expected else None
    elif usual and rate < usual:
        why = f"and others on the same kind of board at {gigabits(usual)}"
    else:
        is_narrow = port.rate.lanes == 1 and port.facts.link_layer == "InfiniBand"
        why = "on a single lane" if is_narrow else None
    if why:
        message = f"Port {port.number} runs at {gigabits(rate)}, {why}."
        advice = f"{_CABLE}. If this is intended, give its rate_gbps under `expect`."
        yield about(device, "slow_link", "warning", message, advice)


def _blind_spots(device: Device, port: Port) -> Iterator[Finding]:
    flags = saturation(port.counters)
    # These fill up on any busy port.
    full = [
        n
        for n, is_full in flags.items()
        if is_full and n not in ("port_xmit_wait", *TRAFFIC_COUNTERS)
    ]
    if full:
        yield about(
            device,
            "saturated_counter",
            "warning",
            f"Port {port.number} has counters stuck at their ceiling, which hide new errors: "
            f"{', '.join(full)}.",
            f"Find the cause, then {how_to_reset(device, port)}",
        )
    if port.state == PORT_ACTIVE and port.facts.has_routable_gid is False:
        yield about(
            device,
            "no_routable_gid",
            "warning",
            f"Port {port.number} has no routable RoCE v2 GID, so it reaches only its own segment.",
            f"Give {port.facts.netdev or 'its netdev'} an IP address, if it is meant for RDMA.",
        )
    if not port.facts.has_counters and not device.hw_counters and not device.facts.is_iwarp:
        yield about(
            device,
            "counters_hidden",
            "warning",
            f"Port {port.number} shows no counters, as in a container's own network namespace.",
            "Mount the host's whole /sys, and name it with --path.sysfs.",
        )
