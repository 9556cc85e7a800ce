"""A port's cable and signal. Every value in mlxlink's JSON is text, and any may be missing."""

import json
import re

from mlx_exporter.cables.cabling import MAX_COUNT, MAX_LANES, Cable, Light, Signal
from mlx_exporter.cables.tools import ToolError, as_line, ask, dig

_NUMBER = r"[-+]?[0-9]{1,9}(?:\.[0-9]{1,9})?"
_LIMITS = re.compile(rf"\[ *({_NUMBER}) *\.\. *({_NUMBER}) *\]")
_RATIO = re.compile(rf"{_NUMBER}(?:E-[0-9]{{1,3}}|E\+?0)?", re.IGNORECASE)
_NO_ERRORS = 15e-255


def ask_link(target: str, port: int, seconds: float, now: float) -> tuple[Cable | None, Signal]:
    """Take care when changing these flags: others of mlxlink's reset ports and clear counters."""
    which = ["-p", str(port)] if port > 1 else []
    return parse(ask("mlxlink", ["-d", target, *which, "-m", "-c", "--json"], seconds), now)


def parse(text: str, now: float) -> tuple[Cable | None, Signal]:
    try:
        answer = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        raise ToolError("its output is not JSON") from None
    output = dig(answer, "result", "output")
    if not (state := as_line(dig(output, "Operational Info", "State"))):
        why = dig(answer, "status", "code") and as_line(dig(answer, "status", "message"))
        raise ToolError(why or "its output has no state of a link")
    module, errors = dig(output, "Module Info"), dig(output, "Physical Counters and BER Info")
    raw, trouble = dig(errors, "Raw Physical Errors Per Lane"), dig(output, "Troubleshooting Info")
    signal = Signal(
        is_up=state.lower() == "active",
        width=_count((as_line(dig(output, "Operational Info", "Width")) or "").rstrip("xX")),
        effective_errors=_count(dig(errors, "Effective Physical Errors")),
        symbol_errors=_count(dig(errors, "Symbol Errors")),
        raw_errors=tuple(map(_count, _lanes(raw))),
        effective_ber=_ratio(dig(errors, "Effective Physical BER")),
        raw_ber=_ratio(dig(errors, "Raw Physical BER")),
        rx=_light(dig(module, "Rx Power Current [dBm]")),
        tx=_light(dig(module, "Tx Power Current [dBm]")),
        diagnosis=as_line(dig(trouble, "Recommendation"))
        if _count(dig(trouble, "Status Opcode"))
        else None,
    )
    serial, vendor, part = (
        as_line(dig(module, f"Vendor {key}")) for key in ("Serial Number", "Name", "Part Number")
    )
    return Cable(serial, now, vendor, part) if serial else None, signal


def _lanes(value: object) -> list[str]:
    """The value of each lane, from text such as `1.4,1.1 [-8.9..6.5]` or a list under `values`."""
    lanes = _joined(value).partition("[")[0].split(",")
    return [as_line(lane) or "" for lane in lanes[:MAX_LANES]] if any(lanes) else []


def _joined(value: object) -> str:
    if isinstance(values := dig(value, "values"), list):
        return ",".join(map(str, values))
    return value if isinstance(value, str) else ""


def _light(value: object) -> Light | None:
    lanes = tuple(float(lane) if re.fullmatch(_NUMBER, lane) else None for lane in _lanes(value))
    if all(lane is None for lane in lanes):
        return None
    limits = _LIMITS.search(_joined(value))
    # A module that measures nothing gives [0..0].
    if limits and (low := float(limits[1])) < (high := float(limits[2])):
        return Light(lanes, low, high)
    return Light(lanes)


def _count(value: object) -> int | None:
    text = as_line(value) or ""
    return int(text) if text.isascii() and text.isdecimal() and int(text) <= MAX_COUNT else None


def _ratio(value: object) -> float | None:
    if not _RATIO.fullmatch(text := as_line(value) or ""):
        return None
    return 0.0 if float(text) == _NO_ERRORS else float(text)
