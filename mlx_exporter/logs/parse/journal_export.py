"""Rewrites the output of `journalctl -o export` as lines that each give their host, pid and time.

That format has a line for each field of an entry, in no fixed order, so a message's host can come
after it. Every other field becomes blank, since it may hold the message a second time. Each line
keeps its number, and each message its offset.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from mlx_exporter.logs.parse.limits import MAX_EXPORT_ENTRY_BYTES
from mlx_exporter.logs.parse.unwrap import journal_prefix

_FIRST_FIELD = b"__CURSOR="
_ENTRY_END = re.compile(rb"\n\n(?=%b)" % _FIRST_FIELD)
# A value with line breaks or unprintable bytes comes after its size, which is little-endian.
_FIELD = re.compile(rb"([A-Z0-9_]++)(?:=(.*+\n?)|\n(?s:(.{4}))\0{4})")
# Every line of a message gets the prefix, so what goes into it is kept short.
_WORD = re.compile(rb"[\w.-]{1,64}")
_AS_SPACES = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))
_LINE = re.compile(rb".++\n?|\n")


def without_export_format(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A log in any other format is returned as it is."""
    rest, head = iter(chunks), b""
    while len(head) < len(_FIRST_FIELD) and (chunk := next(rest, None)) is not None:
        head += chunk
    whole = chain([head], rest)
    return _rewritten(whole) if head.startswith(_FIRST_FIELD) else whole


def _rewritten(chunks: Iterable[bytes]) -> Iterator[bytes]:
    # The bytes that prefixes have added. The next blank lines are that much shorter.
    excess = 0
    for entries in _entries(chunks):
        texts = []
        for original, kept in chain.from_iterable(map(_parts, entries)):
            text = kept or original.translate(_AS_SPACES).replace(b" ", b"", excess)
            excess += len(text) - len(original)
            texts.append(text)
        yield b"".join(texts)


def _entries(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """The entries that each chunk completes. An overlong entry comes in pieces."""
    data = b""
    for chunk in chunks:
        data += chunk
        ends = [0, *(end.end() for end in _ENTRY_END.finditer(data))]
        if len(data) - ends[-1] > MAX_EXPORT_ENTRY_BYTES:
            ends.append(data.rfind(b"\n", ends[-1]) + 1 or len(data))
        yield [data[start:end] for start, end in pairwise(ends)]
        data = data[ends[-1] :]
    yield [data]


def _parts(entry: bytes) -> Iterator[tuple[bytes, bytes | None]]:
    """Each part of an entry with the text that replaces it, or with None if it becomes blank."""
    values, messages, end = {}, [], 0
    while entry.startswith(_FIRST_FIELD) and (field := _FIELD.match(entry, end)):
        name, value, size = field.groups()
        start, end = field.span()
        if size:
            start, end = end, end + int.from_bytes(size, "little") + len(b"\n")
            value = entry[start:end]
        values[name] = value
        if name == b"MESSAGE":
            messages.append((start, end, value))
    prefix, done = _prefix(values), 0
    for start, stop, message in messages:
        yield entry[done:start], None
        yield entry[start:stop], b"".join(prefix + line for line in _LINE.findall(message))
        done = stop
    yield entry[done:end], None
    # What follows the fields may be another log.
    yield entry[end:], entry[end:]


def _prefix(values: dict[bytes, bytes]) -> bytes:
    names = b"_HOSTNAME", b"_PID", b"__REALTIME_TIMESTAMP"
    words = (_WORD.match(values.get(name, b"")) for name in names)
    return journal_prefix(*(word[0].decode() if word else None for word in words)).encode()
