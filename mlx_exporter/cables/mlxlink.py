"""A port's cable and signal. Every value in mlxlink's JSON is text, and any may be missing."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from mlx_exporter.cables.cabling import MAX_COUNT, MAX_LANES, Cable, Light, Signal
from mlx_exporter.cables.tools import ToolError, as_line, ask, dig

_NUMBER = r"[-+]?[0-9]{1,9}(?:\.[0-9]{1,9})?"
_LIMITS = re.compile(rf"\[ *({_NUMBER}) *\.\. *({_NUMBER}) *\]")
_RATIO = re.compile(rf"{_NUMBER}(?:E-[0-9]{{1,3}}|E\+?0)?", re.IGNORECASE)
_NO_ERRORS = 15e-255
# The least that a module can report, 0.1 microwatts.
_NO_LIGHT_DBM = -40


class LinkReading(NamedTuple):
    cable: Cable | None
    signal: Signal
    # Why mlxlink left out a part of its answer, if it did.
    complaint: str | None


def ask_link(target: str, port: int, seconds: float, now: float) -> LinkReading:
    """Take care when changing these flags: others of mlxlink's reset ports and clear counters."""
    which = ["-p", str(port)] if port > 1 else []
    try:
        text = ask("mlxlink", ["-d", target, *which, "-m", "-c", "--json"], seconds)
    except ToolError as error:
        # If the firmware refuses one section, mlxlink prints the others and exits with 1.
        with suppress(ToolError):
            found = parse(error.output, now)
            return found._replace(complaint=found.complaint or as_line(str(error)))
        raise
    return parse(text, now)


def parse(text: str, now: float) -> LinkReading:
    try:
        answer = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        raise ToolError("its output is not JSON") from None
    output = dig(answer, "result", "output")
    complaint = as_line(dig(answer, "status", "message")) if dig(answer, "status", "code") else None
    if not (state := as_line(dig(output, "Operational Info", "State"))):
        raise ToolError(complaint or "its output has no state of a link")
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
    cable = Cable(serial, now, vendor, part) if serial else None
    return LinkReading(cable, _without_absent_lanes(signal), complaint)


def _without_absent_lanes(signal: Signal) -> Signal:
    """Leave out the lanes with which mlxlink pads a module that has fewer than its connector.

    A 100G single-lambda module has one optical lane for four electrical ones. Modules have 1, 2, 4
    or 8 lanes, and a link that is up uses none that is without any light in both directions.
    """
    rx, tx = signal.rx, signal.tx
    if not (signal.is_up and rx and tx):
        return signal
    for count in 1, 2, 4:
        if {*rx.lanes[count:], *tx.lanes[count:]} == {_NO_LIGHT_DBM}:
            rx, tx = (replace(light, lanes=light.lanes[:count]) for light in (rx, tx))
            return replace(signal, rx=rx, tx=tx)
    return signal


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
