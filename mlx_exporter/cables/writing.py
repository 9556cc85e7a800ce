"""Puts a survey where the unprivileged exporter can read it, whole or not at all."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec

from mlx_exporter.cables.cabling import Survey


@contextmanager
def sole_surveyor(path: Path) -> Iterator[None]:
    """A survey by hand waits for the timer's, or one would lose what the other has learnt."""
    mask = os.umask(0o022)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    finally:
        os.umask(mask)
    # Whoever can open a file can hold its lock, so nobody else may.
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW
    with open(os.open(f"{path}.lock", flags, 0o600), "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def write_survey(path: Path, survey: Survey) -> None:
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        try:
            file.write(msgspec.json.format(msgspec.json.encode(survey)) + b"\n")
            file.flush()
            os.fchmod(file.fileno(), 0o644)
            os.fsync(file.fileno())
            os.replace(file.name, path)
        except OSError:
            os.unlink(file.name)
            raise
