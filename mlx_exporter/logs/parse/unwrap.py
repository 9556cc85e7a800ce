"""Takes lines out of wrappers that change their text: JSON, CRI, escapes and colour codes.

Wrappers that only put something in front need nothing here, as messages are searched for.
"""

import re

import msgspec

from mlx_exporter.logs.parse.limits import MAX_LINE_BYTES, MAX_PARTIAL_LINES, WINDOW_BYTES
from mlx_exporter.logs.parse.origin import origin_of
from mlx_exporter.logs.parse.prefilter import find_anchors
from mlx_exporter.logs.parse.quoting import ends_in_an_argument
from mlx_exporter.logs.parse.times import stamp_alone

COLOUR = r"\x1b(?:\[[0-9;:?]{0,40}+[A-Za-z]|\(B)"
# Every known message is ASCII, so all other bytes are removed, whatever their encoding.
_NOISE = re.compile(rf"{COLOUR}|[^\t\n\r -~]")
# These become a space instead, since they may be all that separates two words.
_SPACE = re.compile(r"[\v\f\x1c-\x1f\xa0]")
# The escapes of rsyslog, of the kernel, and of any program that logs a quoted string.
_ESCAPE = re.compile(r"#(0[0-3][0-7])|\\(?:x|u00)([0-9a-fA-F]{2})|\\(033)|\\([nrt])")
_LETTERS = {"n": "\n", "r": "\r", "t": "\t"}
_CRI = re.compile(r"\d{4}-\d\d-\d\dT\S{8,30}\s(std(?:out|err))\s([PF])(?:\s|$)")
_CRI_REACH = 300
_has_bar = re.compile(r"%\||it/s|s/it").search
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")
_MAX_DEPTH = 4
_PLAIN = bytes(byte for byte in b"\t\n" + bytes(range(32, 127)) if byte not in b'"#\\')
_OTHERS_AS_NON_ASCII = bytes(byte if byte in _PLAIN else 0xFF for byte in range(256))


class _JsonLine(msgspec.Struct):
    """A line of Docker's json-file or of `journalctl -o json`."""

    log: str | None = None
    stream: str | None = None
    time: object = None
    microseconds: object = msgspec.field(name="__REALTIME_TIMESTAMP", default=None)
    # Text, its bytes if it is not printable, or a list of either if the field is repeated.
    message: str | list[int | str | list[int]] | None = msgspec.field(name="MESSAGE", default=None)
    host: str | None = msgspec.field(name="_HOSTNAME", default=None)
    pid: str | int | None = msgspec.field(name="_PID", default=None)


_decode_entry = msgspec.json.Decoder(_JsonLine).decode


class Partial(msgspec.Struct, forbid_unknown_fields=True):
    """The start of a line that a container runtime split."""

    text: str
    offset: int


class Unwrapper:
    """Unwraps the lines of one log, keeping the pieces of split lines until their ends come."""

    def __init__(self, partials: dict[str, Partial]) -> None:
        self.partials = partials

    def lines(self, text: str, offset: int, depth: int = 0) -> list[str]:
        """The plain lines inside one line, each behind a prefix that keeps its origin."""
        # The wrapper is removed before the noise, since a runtime may split a line inside a colour
        # code.
        if depth < _MAX_DEPTH and (opened := self._open(text.removesuffix("\r"), offset)):
            prefix, content = opened
            if not content:
                return []
            prefix = _restated(_NOISE.sub("", prefix[:_CRI_REACH]))
            return [
                prefix + line
                for inner in content.split("\n")
                for line in self.lines(inner, offset, depth + 1)
            ]
        clean = without_noise(text)
        if clean != text and '"' in clean:  # Stray bytes may have hidden JSON.
            return self.lines(clean, offset, depth)
        return [line for part in _redrawn(clean) for line in _unescape(part)]

    def expire(self, offset: int | None) -> list[str]:
        """Return the split lines whose end has not come within the window.

        With None, return all.
        """
        keys = [
            key
            for key, partial in self.partials.items()
            if offset is None or offset - partial.offset > WINDOW_BYTES
        ]
        return [line for key in keys for line in self.lines(self.partials.pop(key).text, 0, 1)]

    def _open(self, text: str, offset: int) -> tuple[str, str] | None:
        """The prefix and content of the outermost CRI or JSON wrapper."""
        brace = text.find('{"')
        if brace < 0:
            brace = text.find('{ "')
        if cri := _CRI.search(text, 0, _CRI_REACH if brace < 0 else min(brace + 1, _CRI_REACH)):
            prefix, content = text[: cri.start()], text[cri.end() :]
            return text[: cri.end()], self._join(prefix, cri[1], content, cri[2] == "F", offset)
        if brace < 0:
            return None
        prefix = text[:brace]
        try:
            entry = _decode_entry(text[brace:])
            if entry.log is not None:
                is_end = entry.log.endswith("\n") or entry.stream is None
                content = self._join(prefix, entry.stream, entry.log, is_end, offset)
                return f"{prefix} {entry.time or ''}", content
            if entry.message is not None:
                prefix += journal_prefix(entry.host, entry.pid, entry.microseconds)
                return prefix, _journal_text(entry.message)
        except (ValueError, RecursionError):
            pass  # Other JSON, or none: read it as text.
        return None

    def _join(self, prefix: str, stream: str | None, text: str, is_end: bool, offset: int) -> str:
        if is_end and not self.partials:
            return text
        key = f"{origin_of(prefix[:_CRI_REACH]).short_host} {(stream or '')[:6]}"
        if partial := self.partials.pop(key, None):
            text = partial.text + text
        if is_end or len(text) > MAX_LINE_BYTES or len(self.partials) >= MAX_PARTIAL_LINES:
            return text
        self.partials[key] = Partial(text, offset)
        return ""


def is_plain(data: bytes) -> bool:
    """Whether unwrapping would leave these lines as they are."""
    return data.translate(_OTHERS_AS_NON_ASCII).isascii()


def without_noise(text: str) -> str:
    return _NOISE.sub("", _SPACE.sub(" ", text.replace("\0", "")))


def ended_by_returns(unfinished: bytes) -> bytes:
    """As much of a log's unfinished last line as can be read now, with a line feed for its end.

    A progress bar stays one line, so that its prefix holds, and waits until it has a message in it.
    """
    ended = unfinished[: unfinished.rfind(b"\r") + 1]
    if 0 < len(ended) <= MAX_LINE_BYTES and _has_bar(unfinished.decode("latin-1")):
        return ended[:-1] + b"\n" if find_anchors(ended) else b""
    return ended.replace(b"\r", b"\n")


def _redrawn(text: str) -> list[str]:
    """The parts of a line between its carriage returns.

    pdsh and srun put their prefix only before the first drawing of a progress bar. Without a bar,
    the carriage returns may be the ends of lines from different writers. So is one before a prefix
    that differs from the bar's only in its numbers.
    """
    parts = [part for part in text.split("\r") if part]
    if len(parts) > 1 and _has_bar(text):
        origin = origin_of(parts[0][:_CRI_REACH])
        if origin.rank or (origin.host and not origin.is_label):
            prefix, shape = origin.as_prefix(), _prefix_shape(parts[0])
            parts[1:] = [p if _prefix_shape(p) == shape else prefix + p for p in parts[1:]]
    return parts


def _prefix_shape(line: str) -> str:
    return line[:_CRI_REACH].partition(": ")[0].translate(_WITHOUT_DIGITS).strip()


def _restated(prefix: str) -> str:
    """A new prefix with only the origin and time. The rest of the old one could hold a message."""
    return origin_of(prefix).as_prefix(stamp_alone(prefix))


def journal_prefix(host: str | None, pid: str | int | None, microseconds: object) -> str:
    """Syslog's prefix for a journal entry. The time is in structured data, as in `as_prefix`."""
    time = f"{microseconds}"[:20]
    return f"<6>1 - {host or '-'} - {pid or '-'} - [ {time[:-6]}.{time[-6:]}] "


def _journal_text(message: str | list[int | str | list[int]]) -> str:
    if isinstance(message, str):
        return message
    values = [value for value in message if not isinstance(value, int)]
    if not values:
        values = [[byte for byte in message if isinstance(byte, int)]]
    return "\n".join(v if isinstance(v, str) else bytes(v).decode("latin-1") for v in values)


def _unescape(text: str) -> list[str]:
    if "#" not in text and "\\" not in text:
        return [text]
    first, *rest = re.split("[\n\r]", _NOISE.sub("", _ESCAPE.sub(_character, text)))
    if rest and ends_in_an_argument(first[-_CRI_REACH:]):
        return [first]
    prefix = _restated(first[:_CRI_REACH]) if rest else ""
    return [first, *(prefix + line for line in rest if line)]


def _character(escape: re.Match[str]) -> str:
    if escape[4]:
        return _LETTERS[escape[4]]
    return chr(int(escape[2], 16) if escape[2] else int(escape[1] or escape[3], 8))
