"""Which boot of the host this is, and when it began."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mlx_exporter.host.sysfs import is_live, read_text


class Boot(NamedTuple):
    # Empty or None if it is not known.
    id: str
    time: float | None


class BootReader:
    def __init__(self, procfs: Path | None, sysfs: Path) -> None:
        """Without `procfs` it reads /proc, whose uptime says nothing of a sysfs that is a copy."""
        self._procfs = procfs or Path("/proc")
        self._has_uptime = bool(procfs) or is_live(sysfs)
        self._uptime: str | None = None
        self._time: float | None = None

    def read(self, now: float) -> Boot:
        """An uptime that stands still is a copy's, and counts from when it was first read."""
        uptime = read_text(self._procfs / "uptime") if self._has_uptime else None
        if uptime and uptime != self._uptime:
            with suppress(ValueError):
                self._uptime, self._time = uptime, now - float(uptime.split()[0])
        return Boot(read_boot_id(self._procfs), self._time)


def read_boot_id(procfs: Path | None) -> str:
    return ((procfs and read_text(procfs / "sys/kernel/random/boot_id")) or "").replace("-", "")
