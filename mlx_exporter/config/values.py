"""Value types that several sections share."""

import glob
import os
import re
from collections.abc import Iterable
from typing import Annotated, Self

import msgspec

NAME = r"^[A-Za-z0-9][\w.-]{0,62}\Z"
Name = Annotated[
    str,
    msgspec.Meta(
        pattern=NAME,
        description="a name of up to 63 letters, digits, '_', '.' or '-' (quote a number)",
    ),
]
_TEXT = r"^[^\x00\ud800-\udfff]+\Z"
Text = Annotated[str, msgspec.Meta(pattern=_TEXT, description="some text (quote a number)")]


def expand_glob(pattern: str) -> str:
    """Replace a leading `~` or `~USER` with the home folder, whose own name is no pattern."""
    first, slash, rest = pattern.partition("/")
    home = os.path.expanduser(first)
    return pattern if home == first else glob.escape(home) + slash + rest


# The loader passes these values through `expand`.
PathText = Annotated[
    str, msgspec.Meta(pattern=_TEXT, description="a path", extra={"expand": os.path.expanduser})
]
GlobText = Annotated[
    str, msgspec.Meta(pattern=_TEXT, description="a path or a glob", extra={"expand": expand_glob})
]

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_TERM = r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d) ?"


class ConfigError(Exception):
    """Something that the user set is wrong. The message says what, and how to mend it."""


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A mapping in the file. `__post_init__` raises ValueError with the key and the fix."""


class Duration(float):
    """Seconds, written with units: `90s`, `5m`, `1h30m`."""

    @classmethod
    def parse(cls, value: object) -> Self:
        text = str(value).strip().lower()
        if not re.fullmatch(f"(?:{_TERM})+", text):
            raise ValueError(f"{value!r} is not a duration; give it a unit, as in 30s, 5m or 1h")
        seconds = sum(float(n) * _UNIT_SECONDS[unit] for n, unit in re.findall(_TERM, text))
        if not seconds:
            raise ValueError("a duration must be above zero; write one such as 30s")
        return cls(seconds)


def split_list(text: str) -> list[str]:
    """Split at commas and blanks, except those between brackets."""
    return re.findall(r"(?:\[[^][]*\]|[^\s,\ufeff])+", text)


def require_unique(section: str, names: Iterable[str], key: str = "name") -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"two entries of {section} have the {key} {name!r}; change one")
        seen.add(name)
