"""The `logs` section."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated, Literal

import msgspec

from mlx_exporter.config.values import Duration, GlobText, Name, PathText, Section

Scope = Literal["local", "shared", "central"]
StartAt = Literal["end", "beginning"]
_JournalMatch = Annotated[
    str,
    msgspec.Meta(
        pattern=r"^(\+|[A-Z0-9_]+=[^\x00]*)\Z",
        description="a match as journalctl takes it, such as _SYSTEMD_UNIT=slurmd.service",
    ),
]
_KERNEL_LOG_COPIES = ("kern.log", "syslog", "messages", "dmesg")


class KmsgLog(Section, frozen=True, tag="kmsg"):
    name: Name
    path: PathText = "/dev/kmsg"


class FileLog(Section, frozen=True, tag="file"):
    name: Name
    paths: Annotated[
        tuple[GlobText, ...],
        msgspec.Meta(min_length=1, description='a list of globs, such as ["/var/log/*.log"]'),
    ]
    start_at: StartAt = "end"
    scope: Scope = "local"
    poll_interval: Duration = Duration(10)
    max_files: Annotated[int, msgspec.Meta(ge=1)] = 20_000
    forget_after: Duration | None = None


class JournalLog(Section, frozen=True, tag="journal"):
    name: Name
    directory: PathText | None = None
    matches: tuple[_JournalMatch, ...] = ()
    start_at: StartAt = "end"
    scope: Scope = "local"


class JobsLog(Section, frozen=True, tag="jobs"):
    name: Name
    poll_interval: Duration = Duration(15)
    spool: PathText = "/var/spool/mlx-exporter"


Log = KmsgLog | FileLog | JournalLog | JobsLog


def log_warnings(logs: Sequence[Log]) -> Iterator[str]:
    """Warnings about globs that look like a second copy of the kernel log."""
    readers = [log.name for log in logs if isinstance(log, KmsgLog | JournalLog)]
    for log in logs:
        if isinstance(log, FileLog) and log.scope != "central":
            for pattern in log.paths:
                for name in filter(partial(_could_match, pattern), _KERNEL_LOG_COPIES):
                    if readers:
                        yield (
                            f"log source {log.name}: {pattern!r} can match {name}, which usually "
                            f"holds a second copy of the kernel log that source {readers[0]} "
                            "reads; its errors would be counted twice"
                        )
                    readers.append(log.name)


def _could_match(pattern: str, name: str) -> bool:
    folder, _, last = pattern.rpartition("/")
    is_system_folder = folder.removesuffix("/**").endswith("/var/log")
    return fnmatchcase(name, last) and (is_system_folder or last.startswith(name[:4]))
