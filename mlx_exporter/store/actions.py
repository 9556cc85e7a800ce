"""The file in which `repaired` and `maintenance` leave what they did, for the exporter to apply.

Only the exporter writes its database, and only these commands write this file, so either can run
without the other. An action stays in the file until the saved history includes it.
"""

import fcntl
import os
import stat
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec

FILE = "repairs.json"
# The history remembers as many ids.
MAX_ACTIONS = 256
_MAX_BYTES = 16 * 2**20

# "outage" is a repair of the switch, which counts against no cable. A "reading" only dates the
# counters' growth, for a host whose exporter does not run.
Kind = Literal["repair", "outage", "retire", "open_window", "end_window", "reading"]


class Target(msgspec.Struct, frozen=True, omit_defaults=True):
    """An adapter, as the command saw it."""

    name: str
    pci_address: str | None
    guid: str | None
    # Empty for the adapter with all its links.
    links: tuple[str, ...] = ()
    # Its counters, by which the exporter tells what grew before the action from what grew after.
    values: dict[str, dict[str, int]] = {}


class Action(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    kind: Kind
    time: float
    targets: tuple[Target, ...]
    note: str | None = None
    is_whole_host: bool = False
    # Of a window.
    seconds: float = 0
    switch: str | None = None


class _Content(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    # Of the text of `actions`. A changed digit must not pass for another time or count.
    checksum: int
    actions: msgspec.Raw


class UnusableActionsError(Exception):
    """The message follows the file's name."""


def read_actions(path: Path | str, folder: int | None = None) -> tuple[Action, ...]:
    """Blocks. With `folder`, a descriptor, `path` is a name in it."""
    try:
        flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
        with open(os.open(path, flags, dir_fd=folder), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_BYTES:
                raise ValueError
            content = msgspec.json.decode(file.read(), type=_Content)
        if zlib.crc32(content.actions) != content.checksum:
            raise ValueError
        return msgspec.json.decode(content.actions, type=tuple[Action, ...])[-MAX_ACTIONS:]
    except (FileNotFoundError, NotADirectoryError):
        return ()
    except OSError as error:
        raise UnusableActionsError(f"cannot be read ({error.strerror})") from None
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise UnusableActionsError("is damaged, or from a newer release") from None


def add_action(state_dir: Path, action: Action, applied: Collection[str]) -> str | None:
    """Also drops the `applied` ones. Returns the new name of a file that had to be set aside."""
    with _locked(state_dir) as folder:
        try:
            waiting, set_aside = (
                [a for a in read_actions(FILE, folder) if a.id not in applied],
                None,
            )
        except UnusableActionsError:
            waiting, set_aside = [], f"{FILE}.set-aside-{time.time_ns()}"
        if len(waiting) >= MAX_ACTIONS:
            raise OSError(0, f"{MAX_ACTIONS} earlier commands wait for the exporter; start it")
        text = msgspec.json.encode([*waiting, action])
        new = f"{FILE}.new"
        try:
            with open(_create(new, folder, os.O_TRUNC), "wb") as file:
                file.write(msgspec.json.encode(_Content(1, zlib.crc32(text), msgspec.Raw(text))))
                file.flush()
                os.fsync(file.fileno())
            if set_aside:
                os.rename(FILE, set_aside, src_dir_fd=folder, dst_dir_fd=folder)
            os.rename(new, FILE, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(new, dir_fd=folder)
        os.fsync(folder)
        return set_aside


@contextmanager
def _locked(state_dir: Path) -> Iterator[int]:
    """Root works as the folder's owner, so that the exporter can use every file that it leaves, and
    so that no link in the folder leads it to another user's file.
    """
    folder = os.open(state_dir, os.O_RDONLY | os.O_DIRECTORY)
    status, user, group = os.fstat(folder), os.geteuid(), os.getegid()
    try:
        if user == 0:
            os.setegid(status.st_gid)
            os.seteuid(status.st_uid)
        elif user != status.st_uid:
            raise PermissionError(0, "it belongs to another user; run this with sudo")
        with open(_create(f"{FILE}.lock", folder), "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield folder
    finally:
        os.seteuid(user)
        os.setegid(group)
        os.close(folder)


def _create(name: str, folder: int, flags: int = 0) -> int:
    flags |= os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    return os.open(name, flags, 0o600, dir_fd=folder)
