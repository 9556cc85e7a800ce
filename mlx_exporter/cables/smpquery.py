"""An InfiniBand port's neighbour, asked over one directed hop. That needs no subnet manager."""

import re
from contextlib import suppress

from mlx_exporter.cables.cabling import Neighbor
from mlx_exporter.cables.tools import LocalToolError, ToolError, as_line, ask

_GUID = re.compile(r"^Guid:\.*(0x[0-9a-f]{16})\s*$", re.MULTILINE | re.IGNORECASE)
_PORT = re.compile(r"^LocalPort:\.*([0-9]{1,3})\s*$", re.MULTILINE)
_DESCRIPTION = re.compile(r"Node Description:\.*(.*)", re.DOTALL)
_CANNOT_OPEN = re.compile(r"(?:Failed to|can't) open")
_NO_ACCESS = "it cannot open the port; run this as root, after `modprobe ib_umad`"


def ask_neighbor(device: str, port: int, seconds: float, now: float) -> Neighbor:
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
    with suppress(ToolError):  # The GUID alone finds the switch.
        description = _DESCRIPTION.search(query("nodedesc"))
    return Neighbor(guid[1].lower(), switch_port[1], now, as_line(description and description[1]))
