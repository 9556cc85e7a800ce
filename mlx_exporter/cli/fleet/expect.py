"""Writes the `expect` block that describes a good host of each kind."""

from collections import defaultdict

import yaml

from mlx_exporter.catalogue.blame import is_odd
from mlx_exporter.config.host import Expectation
from mlx_exporter.config.load import from_flags
from mlx_exporter.config.values import ConfigError
from mlx_exporter.fleet.differences import Slot, tally
from mlx_exporter.fleet.faults import finds_fault_with
from mlx_exporter.fleet.kinds import Kind, ranked
from mlx_exporter.runtime.hostlists import fold
from mlx_exporter.runtime.wording import plural, printable

_KEYS = Expectation.__struct_fields__


def expect_blocks(kinds: list[Kind]) -> str:
    """Only the first is live YAML, since a configuration takes one."""
    blocks: list[str] = []
    for kind in kinds:
        if entries := _entries(kind):
            names = [member.host.name for member in kind.members]
            title = printable(f"# For {plural(len(names), 'host')}: {fold(names)}")
            lines = [f"  - {_flow(entry)}" for entry in entries]
            prefix = "# " if blocks else ""
            if blocks:
                title += " (there, uncomment this block and leave out the others)"
            blocks.append(
                "".join([f"{title}\n", *(f"{prefix}{own}\n" for own in ("expect:", *lines))])
            )
    if not blocks:
        raise ConfigError("--expect: none of these hosts is sound and has an adapter")
    return "\n".join(blocks)


def _flow(entry: dict[str, object]) -> str:
    return yaml.safe_dump(entry, default_flow_style=True, sort_keys=False, width=10**6).strip()


def _entries(kind: Kind) -> list[dict[str, object]]:
    sound = [own for own in kind.members if own.host.report.verdict != "critical"]
    counts = tally(sound)
    # What most hosts call a fault is not to be expected of them, however usual it is.
    faulted = {
        setting
        for setting in {slot.setting for slot in counts}
        if 2 * sum(finds_fault_with(own.host, setting) for own in sound) > len(sound)
    }
    usual: dict[Slot, str] = {}
    for slot, values in counts.items():
        value, hosts = ranked(values)[0]
        if is_odd(0, hosts, values.total()) and slot.setting not in faulted:
            usual[slot] = value
    active = sorted(
        slot[:2] for slot, own in usual.items() if (slot.setting, own) == ("ports", "active")
    )
    ports = [slot.position for slot in usual if slot.setting == "ports"]
    pins: dict[str, dict[str, object]] = defaultdict(dict)
    for (position, port, setting), value in sorted(usual.items()):
        is_used = (position, port) in active or (port < 0 <= position and position in ports)
        if is_used and (pin := _pin(setting, value)):
            name = kind.names[position]
            pins[f"{name}/{port}" if port >= 0 and ports.count(position) > 1 else name] |= pin
    alike: dict[str, list[str]] = defaultdict(list)
    for devices, own in pins.items():
        alike[_flow(dict(sorted(own.items())))].append(devices)
    entries = [
        {"devices": ",".join(names), **{k: pins[names[0]][k] for k in _KEYS if k in pins[names[0]]}}
        for names in alike.values()
    ]
    return [{"active_ports": len(active)}, *entries] if usual and kind.cards else []


def _pin(setting: str, text: str) -> dict[str, object]:
    """Empty if `expect` has no such key, or would refuse what a host has sent for it."""
    key = "rate_gbps" if setting == "rate" else setting
    words = text.removesuffix(" Gb/s").split(",")
    value: object = text
    if key != "firmware" and all(
        word.replace(".", "", 1).isdecimal() and len(word) < 9 for word in words
    ):
        numbers = [float(word) if "." in word else int(word) for word in words]
        value = numbers if key == "pfc" else numbers[0]
    try:
        from_flags({key: value}, Expectation)
    except ConfigError:
        return {}
    return {key: value}
