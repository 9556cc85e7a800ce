"""Finds the switch port at the other end of a link, and the name of that switch."""

import json
import re
from contextlib import suppress
from pathlib import Path

from mlx_exporter.cables.cabling import Neighbor
from mlx_exporter.cables.tools import LocalToolError, ToolError, as_line, ask, dig
from mlx_exporter.config.values import ConfigError

_GUID = re.compile(r"^Guid:\.*(0x[0-9a-f]{16})\s*$", re.MULTILINE | re.IGNORECASE)
_PORT = re.compile(r"^LocalPort:\.*([0-9]{1,3})\s*$", re.MULTILINE)
_DESCRIPTION = re.compile(r"Node Description:\.*(.*)", re.DOTALL)
_CANNOT_OPEN = re.compile(r"(?:Failed to|can't) open")
_NO_ACCESS = "it cannot open the port; run this as root, after `modprobe ib_umad`"

# A switch's id is its GUID, or the MAC address of its chassis.
_ID = r"0x[0-9a-f]{1,16}|[0-9a-f]{2}(?::[0-9a-f]{2}){5}"
_ENTRY = re.compile(rf'({_ID})\s+(?:"([^"]+)"|([^\s"#]+))\s*(?:#.*)?', re.IGNORECASE)


def ask_lldpctl(netdev: str, seconds: float, now: float) -> Neighbor | None:
    """An Ethernet port's neighbour, as lldpd last heard it."""
    # Unlike `json`, this format keeps its shape whatever the number of neighbours.
    text = ask("lldpctl", ["-f", "json0", netdev], seconds)
    try:
        heard = dig(json.loads(text, strict=False), "lldp", 0)
    except (ValueError, RecursionError):
        heard = None
    if not isinstance(heard, dict):
        raise ToolError("its output is not lldpctl's json0")
    own = [entry for entry in _listed(heard.get("interface")) if dig(entry, "name") == netdev]
    # Prefer a switch, since a management controller may speak LLDP too. Then prefer the newest
    # entry, since the old switch of a moved cable takes time to expire.
    own.sort(key=lambda entry: (not _is_switch(entry), _age(entry)))
    return next(filter(None, (_neighbor(entry, now) for entry in own)), None)


def _neighbor(entry: object, now: float) -> Neighbor | None:
    chassis, port = dig(entry, "chassis", 0), dig(entry, "port", 0)
    switch_id, port_id = (as_line(dig(part, "id", 0, "value")) for part in (chassis, port))
    if not switch_id or not port_id:
        return None
    # A MAC address or an index is not printed on the front panel, so use the port's description.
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
    """The numbers in an age such as `0 day, 00:00:04`, for sorting."""
    return list(map(int, re.findall("[0-9]{1,9}", as_line(dig(entry, "age")) or "")))


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def ask_smpquery(device: str, port: int, seconds: float, now: float) -> Neighbor:
    """An InfiniBand port's neighbour. A query over one directed hop needs no subnet manager."""

    def query(attribute: str) -> str:
        arguments = ["-C", device, "-P", str(port), "-D", attribute, f"0,{port}"]
        try:
            return ask("smpquery", arguments, seconds)
        except ToolError as error:
            if _CANNOT_OPEN.search(str(error)):
                raise LocalToolError(_NO_ACCESS) from None
            raise

    info, description = query("nodeinfo"), None
    guid, switch_port = _GUID.search(info), _PORT.search(info)
    if not guid or not switch_port:
        raise ToolError("it printed no GUID and port")
    with suppress(ToolError):  # The description is optional: the GUID identifies the switch.
        description = _DESCRIPTION.search(query("nodedesc"))
    return Neighbor(guid[1].lower(), switch_port[1], now, as_line(description and description[1]))


def read_name_map(path: str) -> dict[int | None, str]:
    """Read a node name map of infiniband-diags, which gives unmanaged switches their names."""
    try:
        text = Path(path).read_text("utf-8-sig", "backslashreplace")
    except OSError as error:
        raise ConfigError(f"{path}: cannot read this node name map: {error.strerror}") from None
    names: dict[int | None, str] = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        entry = _ENTRY.fullmatch(line)
        if not entry or not (name := as_line(entry[2] or entry[3])):
            raise ConfigError(f'{path}:{number}: write a GUID and a name, as in 0x2c903 "leaf12"')
        if names.setdefault(key_of(entry[1]), name) != name:
            raise ConfigError(f"{path}:{number}: {entry[1]} already has another name; keep one")
    return names


def key_of(switch_id: str) -> int | None:
    is_known = re.fullmatch(_ID, switch_id, re.IGNORECASE)
    return int(switch_id.replace(":", ""), 16) if is_known else None
