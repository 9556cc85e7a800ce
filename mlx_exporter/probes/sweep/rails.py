"""Rails, adapters and pairs."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple


class Rail(NamedTuple):
    """The ports that have one name on all hosts."""

    device: str
    port: int = 1

    def __str__(self) -> str:
        return self.device if self.port == 1 else f"{self.device}/{self.port}"

    @property
    def order(self) -> tuple[str, int]:
        """mlx5_10 comes after mlx5_9."""
        return re.sub(r"\d+", lambda number: number[0].zfill(9), self.device), self.port

    def matches(self, globs: Sequence[str]) -> bool:
        names = self.device, f"{self.device}/{self.port}"
        return any(fnmatchcase(name, glob) for name in names for glob in globs)


class Adapter(NamedTuple):
    host: str
    rail: Rail


class Pair(NamedTuple):
    """Its places are the two roles. Data mostly flows one way, and a fault can be in one only."""

    client: Adapter
    server: Adapter


ROLES = CLIENT, SERVER = 0, 1
ROLE_NAMES = Pair._fields
