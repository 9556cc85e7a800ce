"""The one syntax in which every key and flag names devices.

A list has names, PCI addresses and globs of either, each with an optional `/PORT`. It is written
with commas, or as a YAML list.
"""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Self

from mlx_exporter.config.values import split_list

_ITEM = re.compile(r"[^\s/{}\x00-\x1f\ud800-\udfff]{1,128}(?:/[\d*?!\[\],-]{1,16})?")
_EXAMPLE = "mlx5_0, or in quotes 'mlx5_[01],mlx5_[4-9]'"


class DeviceList(str):
    """Its items, joined by commas."""

    __slots__ = ()

    @classmethod
    def parse(cls, value: object) -> Self:
        parts = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(part, float) for part in parts):
            raise ValueError("YAML reads this as a number; put a PCI address in quotes")
        if not all(isinstance(part, str) for part in parts):
            raise ValueError(f"{value!r:.60} names no device; write {_EXAMPLE}")
        items = [_as_usual(item) for part in parts for item in split_list(str(part))]
        if parts and not items:
            raise ValueError(f"{value!r:.60} names no device; write {_EXAMPLE}")
        for item in items:
            if not _ITEM.fullmatch(item) or item.count("[") != item.count("]"):
                raise ValueError(f"{item!r:.60} is no device or glob; write {_EXAMPLE}")
            if re.search(r"\[[^]]*(\d\d-\d|\d-\d\d)", item):
                raise ValueError(
                    f"in the glob {item!r}, brackets stand for one character; "
                    "for twelve devices, give both mlx5_[0-9] and mlx5_1[01]"
                )
        return cls(",".join(items))


def _as_usual(item: str) -> str:
    """NCCL and UCX write a port as mlx5_0:1, and nvidia-smi gives a domain eight digits."""
    item = re.sub(r"^0000(?=[0-9a-fA-F]{4}:)", "", item)
    return re.sub(r"^([^:]*[g-zG-Z][^:]*):(\d+)$", r"\1/\2", item)


def is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


EVERY_DEVICE = DeviceList("*")


def is_listed(devices: str, name: str | None, address: str | None, port: int | None = None) -> bool:
    """Without `port`, whether any port of the device is."""
    # lspci leaves out a domain of zero.
    addresses = (address, address.removeprefix("0000:")) if address else ()
    return any(
        (
            (name and fnmatchcase(name, glob))
            or any(fnmatchcase(own, glob.lower()) for own in addresses)
        )
        and (port is None or fnmatchcase(str(port), ports or "*"))
        for glob, _, ports in _items(devices)
    )


@lru_cache(maxsize=256)
def _items(devices: str) -> list[tuple[str, str, str]]:
    return [item.partition("/") for item in split_list(devices)]
