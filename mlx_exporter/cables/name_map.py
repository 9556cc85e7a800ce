"""The node name map of infiniband-diags, which gives unmanaged switches their names."""

import re
from pathlib import Path

from mlx_exporter.cables.tools import as_line
from mlx_exporter.config.values import ConfigError

# A chassis's MAC address does for a GUID.
_ID = r"0x[0-9a-f]{1,16}|[0-9a-f]{2}(?::[0-9a-f]{2}){5}"
_ENTRY = re.compile(rf'({_ID})\s+(?:"([^"]+)"|([^\s"#]+))\s*(?:#.*)?', re.IGNORECASE)


def read_name_map(path: str) -> dict[int | None, str]:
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
