"""Ports that are down, slow, or not configured."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from mlx_exporter.catalogue.checks import DROPS
from mlx_exporter.catalogue.terms import Severity
from mlx_exporter.config.device_lists import is_listed
from mlx_exporter.config.host import Expectation
from mlx_exporter.config.values import split_list
from mlx_exporter.health.observation import USUAL_ADVICE, Observation, Problem, at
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
# These reach their ceiling on any busy port.
_FILLED_BY_TRAFFIC = ("port_xmit_wait", *TRAFFIC_COUNTERS)


def port_down(seen: Observation) -> Iterator[Problem]:
    for device, port in seen.snapshot.ports():
        if port.state != PORT_DOWN:
            continue
        if port.number in seen.past_of(device.name).retired_ports:
            message = f"Port {port.number} is down, and was retired."
            yield Problem("info", message, at(device, port), advice="Nothing to do.")
        elif since := seen.past_of(device.name).down_since.get(port.number):
            message = f"was active, and has been down for {span(seen.now - since)}."
            yield _not_active(seen, device, port, "warning", message)
        elif drops := port.counters.get(DROPS) or port.hw_counters.get(DROPS):
            message = f"is down, and has been up: link_downed is {drops}."
            yield _not_active(seen, device, port, "warning", message)
        else:
            advice = f"If it should be up, say so under `expect`. {USUAL_ADVICE}"
            message = "is down; it may just have no cable."
            yield _not_active(seen, device, port, "info", message, advice)


def no_subnet_manager(seen: Observation) -> Iterator[Problem]:
    for device, port in seen.snapshot.ports():
        is_retired = port.number in seen.past_of(device.name).retired_ports
        if port.state in (PORT_INIT, PORT_ARMED) and not is_retired:
            message = "has a link, and waits for a subnet manager."
            if since := seen.past_of(device.name).down_since.get(port.number):
                message += f" It was active until {span(seen.now - since)} ago."
            yield _not_active(seen, device, port, "warning", message)


def _not_active(
    seen: Observation,
    device: Device,
    port: Port,
    severity: Severity,
    state: str,
    advice: str | None = None,
) -> Problem:
    """A port is needed if it has been active, or if the host has never had any that was.

    Only a needed port is critical, so that an empty cage is not blamed beside a dead link.
    """
    message, is_cut_off = f"Port {port.number} {state}", _is_cut_off(seen)
    past = seen.past_of(device.name)
    since = past.down_since.get(port.number)
    has_had_one = any(own.down_since or own.retired_ports for own in seen.remembered.values())
    is_needed = bool(since) or (is_cut_off and not has_had_one)
    if is_needed and not (since and seen.now - since < seen.config.thresholds.port_down_for):
        severity = "critical"
    if is_needed and is_cut_off:
        message += " No port of this host is active."
    details = {"needed": "true"} if is_needed else {}
    brief = f"port {port.number} {'down' if port.state == PORT_DOWN else 'not active'}"
    retire = seen.repaired_command(at(device, port), "--retire")
    until = f"It ends when the port is active. If it is out of use on purpose: `{retire}`."
    problem = Problem(
        severity,
        message,
        at(device, port),
        details,
        since,
        advice,
        brief=f"{brief} for {span(seen.now - since)}" if since else brief,
        until=until if seen.history and severity != "info" else None,
    )
    return problem.of_episode(past.open_episode("port_down", str(port.number))).excused_by_boot(
        seen
    )


def _is_cut_off(seen: Observation) -> bool:
    """Whether no port is active, none is out of sight, and `expect` gives no number of ports."""
    snapshot = seen.snapshot
    return (
        all(port.state in _NOT_UP for _, port in snapshot.ports())
        and not (snapshot.unresponsive or snapshot.unselected or snapshot.lent)
        and all(expectation.active_ports is None for expectation in seen.config.expect)
    )


def expected_ports(seen: Observation) -> Iterator[Problem]:
    snapshot = seen.snapshot
    for expectation in seen.config.expect:
        found, expected = active_ports(snapshot, expectation), expectation.active_ports or 0
        is_short = found is not None and found < expected
        known = [(name, snapshot.addresses.get(name)) for name in snapshot.names()]
        known += [(past.name, past.pci_address) for past in seen.remembered.values()]
        # A host with no device at all is short of ports, whatever they would be called.
        is_mistake = not any(expectation.covers(*own) for own in known) and (
            snapshot.has_devices or not is_short
        )
        details = {"devices": str(expectation.devices)}
        if is_mistake and (is_short or (expectation.pins_a_setting and not snapshot.lent)):
            message = f"`expect` names {expectation.devices}, and no watched device matches that."
            advice = "Correct the configuration. `rdma link` lists the devices."
            if snapshot.left_out:
                advice += f" These are not watched: {', '.join(snapshot.left_out[:8])}."
            yield Problem("warning", message, details=details, advice=advice, keeps_node_out=False)
        elif found is not None and is_short:
            which = "" if expectation.devices == "*" else f" of {expectation.devices}"
            items = split_list(expectation.devices) if known else ()
            unmatched = [item for item in items if not any(is_listed(item, *own) for own in known)]
            remark = f" No device matches {', '.join(unmatched)}." if unmatched else ""
            planned, just_lost = _may_return(seen, expectation)
            yield Problem(
                "warning" if found + planned + just_lost >= expected else "critical",
                f"Active ports{which}: {found}, where {expected} are expected.{remark}",
                details=details,
                brief=f"{found} of {expected} ports active",
                is_planned=found + planned >= expected,
            ).excused_by_boot(seen)


def active_ports(snapshot: Snapshot, expectation: Expectation) -> int | None:
    """A state that could not be read, or is in a container, is no sign of a dead link.

    So with such ports this is the most that can be active, and None if that may be enough.
    """
    covers, addresses = expectation.covers, snapshot.addresses
    states = [p.state for d, p in snapshot.ports() if covers(d.name, d.facts.pci_address, p.number)]
    hung = sum(covers(name, addresses.get(name)) for name in snapshot.unresponsive)
    unknown = states.count(None) + hung * _MOST_PORTS_PER_DEVICE + len(snapshot.lent)
    most = states.count(PORT_ACTIVE) + unknown
    return None if unknown and most >= (expectation.active_ports or 0) else most


def _may_return(seen: Observation, expectation: Expectation) -> tuple[int, int]:
    """Of the ports that were active and are lost: how many are in a maintenance window, and how
    many others have not been lost for long enough to be critical.
    """
    thresholds, planned, just_lost = seen.config.thresholds, 0, 0
    for past in seen.remembered.values():
        for port, down_since in past.down_since.items():
            if not expectation.covers(past.name, past.pci_address, port):
                continue
            since = down_since or past.missing_since
            patience = thresholds.port_down_for if down_since else thresholds.device_lost_for
            if since and seen.window_over(past, str(port)):
                planned += 1
            elif since:
                just_lost += seen.now - since < patience
    return planned, just_lost


def slow_link(seen: Observation) -> Iterator[Problem]:
    usual_rates = _usual_rates(seen.snapshot)
    for device, port in seen.snapshot.ports():
        if not port.rate:
            continue
        rate = port.rate.bytes_per_second
        usual = usual_rates.get((device.facts.board, port.facts.link_layer))
        if expected := expected_rate(device, port, seen.config.expect):
            why = f"and {gigabits(expected)} is expected" if rate < expected else None
        elif usual and rate < usual:
            why = f"and others on the same kind of board at {gigabits(usual)}"
        else:
            is_narrow = port.rate.lanes == 1 and port.facts.link_layer == "InfiniBand"
            why = "on a single lane" if is_narrow else None
        if why:
            message = f"Port {port.number} runs at {gigabits(rate)}, {why}."
            yield Problem("warning", message, at(device, port))
        yield from _lost_members(device, port)


def _lost_members(device: Device, port: Port) -> Iterator[Problem]:
    """A card that bonds its functions has one port, which stays active while any has a link."""
    for member in device.carriers if port.facts.has_master and len(device.ports) == 1 else ():
        if member.is_up is False:
            yield Problem(
                "warning",
                f"{member.netdev} of its bond has no link.",
                at(device, port),
                {"netdev": member.netdev},
                advice="Check that member's cable and switch port.",
                brief=f"{member.netdev} down",
            )


def _usual_rates(snapshot: Snapshot) -> dict[tuple[str | None, str | None], float]:
    """No file gives a port's full rate, so go by the other ports of the same kind of board."""
    rates: dict[tuple[str | None, str | None], Counter[float]] = defaultdict(Counter)
    for device, port in snapshot.ports():
        if port.rate and device.facts.board:
            rates[device.facts.board, port.facts.link_layer][port.rate.bytes_per_second] += 1
    return {kind: max((n, rate) for rate, n in seen.items())[1] for kind, seen in rates.items()}


def saturated_counter(seen: Observation) -> Iterator[Problem]:
    for device, port in seen.snapshot.ports():
        for counter, is_full in saturation(port.counters).items():
            if is_full and counter not in _FILLED_BY_TRAFFIC:
                yield Problem(
                    "warning",
                    f"{counter} of port {port.number} is at its ceiling, and hides new errors.",
                    at(device, port),
                    {"counter": counter},
                    advice=f"Find the cause, then {how_to_reset(device, port)}",
                )


def how_to_reset(device: Device, port: Port) -> str:
    if port.facts.link_layer == "Ethernet":
        return "reset the counters by restarting the host: perfquery works only on InfiniBand."
    return f"reset the counters: `sudo perfquery -R -C {device.name} -P {port.number}`."


def no_routable_gid(seen: Observation) -> Iterator[Problem]:
    for device, port in seen.snapshot.ports():
        lacks_one = port.state == PORT_ACTIVE and port.facts.has_routable_gid is False
        if lacks_one and not seen.snapshot.needs_no_gid(device, port):
            netdev = port.facts.netdev
            yield Problem(
                "warning",
                f"Port {port.number} has no routable RoCE v2 GID, so it reaches only its own "
                "segment.",
                at(device, port),
                advice=netdev and f"Give {netdev} an IP address, if it is meant for RDMA.",
            )


def counters_hidden(seen: Observation) -> Iterator[Problem]:
    for device, port in seen.snapshot.ports():
        if not port.facts.has_counters and not device.hw_counters and not device.facts.is_iwarp:
            message = (
                f"Port {port.number} shows no counters, as in a container's own network namespace."
            )
            yield Problem("warning", message, at(device, port))
