"""State format 2: one SQLite table of sections, keys and values. All its calls can block.

SQLite checks its own structure, but not what rows hold. So each transaction also updates a sum of
all rows' checksums, which detects a row that was changed, lost or repeated.
"""

import os
import sqlite3
import stat
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

import msgspec

from mlx_exporter.store.state import Changes, State

FORMAT = 2
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    PRAGMA user_version = {FORMAT};
    CREATE TABLE entries (section TEXT, key TEXT, value BLOB, PRIMARY KEY (section, key))
        WITHOUT ROWID;
    CREATE TABLE checksum (sum INTEGER);
    INSERT INTO checksum VALUES (0);
    COMMIT;
"""
_WHERE = "WHERE section = ? AND key = ?"
# Each section's types of key and value. Both are stored as JSON, except for bytes.
_TYPES = {section.name: get_args(section.type) for section in fields(State)}
# SQLite's errors about what a file holds. Its others are about locks, the disk or permissions.
_DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_TOOBIG


class UnusableError(Exception):
    """A state file is damaged, or a newer release's. The message is printed after its name."""


class Database:
    """An open state file. Only the store's thread uses it."""

    def __init__(self, path: Path, *, is_copy: bool = False) -> None:
        """Open an existing file. Raises FileNotFoundError if there is none.

        A copy is in memory. Taking it changes no file, and holds up the exporter only briefly.
        """
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            raise UnusableError("is damaged (it is empty, or no regular file)")
        self._path = path
        self._inode = status.st_ino
        uri = f"{path.absolute().as_uri()}?mode={'ro' if is_copy else 'rw'}"
        self._sqlite = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=1)
        if is_copy:
            with closing(self._sqlite) as file:
                self._sqlite = sqlite3.connect(":memory:")
                file.backup(self._sqlite)

    @classmethod
    def create(cls, path: Path) -> "Database":
        """Create the file by a rename, so that an empty file is always a damaged one."""
        new = path.with_name(f"{path.name}.new")
        for leftover in new, journal_of(new), journal_of(path):
            leftover.unlink(missing_ok=True)
        new.touch(0o600)  # It holds paths and fragments of private logs.
        with closing(sqlite3.connect(new)) as sqlite:
            sqlite.executescript(_SCHEMA)
        new.rename(path)
        return cls(path)

    def close(self) -> None:
        self._sqlite.close()

    def read(self) -> State:
        try:
            return self._read()
        except sqlite3.DatabaseError as error:
            # An error with no code is Python's own, about text that cannot be decoded.
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF not in _DAMAGE:
                raise OSError(str(error)) from None
            raise UnusableError(f"is damaged ({error})") from None
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise UnusableError(f"is damaged ({error})") from None

    def write(self, changes: Changes) -> None:
        """Write the changes in one transaction. After an error, close the database."""
        if os.stat(self._path).st_ino != self._inode:
            raise OSError("another file has taken its place")
        run = self._sqlite.execute
        # A journal that stays is cheaper than one that is made and deleted each time.
        run("PRAGMA journal_mode = TRUNCATE")
        run("BEGIN IMMEDIATE")
        if changes.is_whole:
            run("DELETE FROM entries")
        total = 0 if changes.is_whole else run("SELECT sum FROM checksum").fetchone()[0]
        for section, key, value in _rows(changes):
            old = run(f"SELECT value FROM entries {_WHERE}", (section, key)).fetchone()
            if value == (old and old[0]):
                continue
            total -= _checksum(section, key, old[0]) if old else 0
            if value is None:
                run(f"DELETE FROM entries {_WHERE}", (section, key))
            else:
                run("REPLACE INTO entries VALUES (?, ?, ?)", (section, key, value))
                total += _checksum(section, key, value)
        run("UPDATE checksum SET sum = ?", (total,))
        run("COMMIT")

    def _read(self) -> State:
        run = self._sqlite.execute
        run("PRAGMA cache_size = -256")  # In KiB. The kernel's page cache does the rest.
        if (version := run("PRAGMA user_version").fetchone()[0]) != FORMAT:
            raise UnusableError(f"has format {version}, and this release reads up to {FORMAT}")
        if (problem := run("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise ValueError(" ".join(problem.split()))
        state, total = State(), 0
        for section, key, value in run("SELECT section, key, value FROM entries"):
            total += _checksum(section, key, value)
            key_type, value_type = _TYPES[section]
            decoded = value if value_type is bytes else msgspec.json.decode(value, type=value_type)
            getattr(state, section)[msgspec.json.decode(key, type=key_type)] = decoded
        if run("SELECT sum FROM checksum").fetchall() != [(total,)]:
            raise ValueError("its checksum is wrong")
        return state


def journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")


def _rows(changes: Changes) -> Iterator[tuple[str, str, bytes | None]]:
    encode = msgspec.json.encode
    for section, key in changes.removed:
        yield section, encode(key).decode(), None
    for section in _TYPES:
        entries: dict[Any, Any] = getattr(changes.written, section)
        # Rows are written in order of their keys, which leaves the pages full.
        for text, value in sorted((encode(key).decode(), value) for key, value in entries.items()):
            yield section, text, value if isinstance(value, bytes) else encode(value)


def _checksum(section: str, key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(f"{section} {key}".encode()))
