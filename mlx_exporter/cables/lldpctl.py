"""An Ethernet port's neighbour, as lldpd last heard it."""

import json
import re

from mlx_exporter.cables.cabling import Neighbor
from mlx_exporter.cables.tools import ToolError, as_line, ask, dig


def ask_neighbor(netdev: str, seconds: float, now: float) -> Neighbor | None:
    # Unlike `json`, this format keeps its shape whatever the number of neighbours.
    text = ask("lldpctl", ["-f", "json0", netdev], seconds)
    try:
        heard = dig(json.loads(text, strict=False), "lldp", 0)
    except (ValueError, RecursionError):
        heard = None
    if not isinstance(heard, dict):
        raise ToolError("its output is not lldpctl's json0")
    own = [entry for entry in _listed(heard.get("interface")) if dig(entry, "name") == netdev]
    # A management controller may speak LLDP too, and a moved cable's old switch takes time to go.
    own.sort(key=lambda entry: (not _is_switch(entry), _age(entry)))
    return next(filter(None, (_neighbor(entry, now) for entry in own)), None)


def _neighbor(entry: object, now: float) -> Neighbor | None:
    chassis, port = dig(entry, "chassis", 0), dig(entry, "port", 0)
    switch_id, port_id = (as_line(dig(part, "id", 0, "value")) for part in (chassis, port))
    if not switch_id or not port_id:
        return None
    # An address or an index is not what the switch's front panel says.
    kind = dig(port, "id", 0, "type")
    if kind == "mac" or (kind == "local" and port_id.isdecimal()):
        port_id = as_line(dig(port, "descr", 0, "value")) or port_id
    return Neighbor(switch_id, port_id, now, as_line(dig(chassis, "name", 0, "value")))


def _is_switch(entry: object) -> bool:
    return any(
        dig(capability, "type") in ("Bridge", "Router") and dig(capability, "enabled")
        for capability in _listed(dig(entry, "chassis", 0, "capability"))
    )


def _age(entry: object) -> list[int]:
    """From `0 day, 00:00:04`."""
    return list(map(int, re.findall("[0-9]{1,9}", as_line(dig(entry, "age")) or "")))


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else []
