"""The state directory: its lock, which of its files to believe, and what is set aside."""

import fcntl
import logging
import os
import sqlite3
import time
import zlib
from contextlib import closing, suppress
from pathlib import Path

from mlx_exporter.config.values import ConfigError
from mlx_exporter.store.database import Database, UnusableError, journal_of
from mlx_exporter.store.state import Changes, State

log = logging.getLogger(__name__)

FILE = "state.db"


class StateInUseError(ConfigError):
    pass


def folder_for(state_dir: str | None) -> Path:
    systemd = os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
    home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return Path(os.path.expanduser(state_dir or systemd or f"{home}/mlx-exporter"))


def read_copy(folder: Path) -> State:
    """For a command that runs beside the exporter. A folder with no database has an empty state."""
    try:
        with closing(Database(folder / FILE, is_copy=True)) as database:
            return database.read()
    except FileNotFoundError:
        return State()
    except PermissionError:
        raise ConfigError(f"cannot read the state in {folder}; run this with sudo") from None
    except (UnusableError, OSError, sqlite3.Error) as error:
        why = error if isinstance(error, UnusableError) else f"cannot be read ({error})"
        raise ConfigError(f"{folder / FILE} {why}; start the exporter, and read its log") from None


class Folder:
    """The state directory. It never overwrites a file that it could not read. Its calls can block.

    Format 1's file is left as it is, so that a user can go back to the release that wrote it. If
    that release has saved since, its file is the newer one, and is migrated again.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = path / FILE
        self.was_set_aside = False
        self._old_file = path / "state.json"
        self._lock: int | None = None
        self._database: Database | None = None
        self._migrated: dict[str, int] = {}
        self._must_move_file = False

    def load(self, now: float) -> tuple[State, bool]:
        """Lock the folder. Returns its state, and whether that state is already in the database.

        Raises OSError if a file that may be sound cannot be read now. Call it again later.
        """
        state = None
        try:
            self._take_lock()
            state = self._read_database()
        except UnusableError as error:
            self._must_move_file = not self._set_aside(self.file, error)
        except OSError:
            if _is_there(self.file):  # If there is no file, the first save reports any problem.
                raise
        self._migrated = state.migrated if state else {}
        if newer := self._load_format_1(now):
            newer.history = state.history if state else {}
            return newer, False
        return state or State(), state is not None

    def save(self, changes: Changes) -> None:
        """Changes that are not whole must follow a save that succeeded."""
        self._take_lock()
        try:
            if changes.is_whole:
                changes.written.migrated = self._migrated
                self._database = self._database or self._open_for_writing()
            assert self._database
            self._database.write(changes)
        except (OSError, sqlite3.Error):
            self._close_database()
            raise

    def close(self) -> None:
        self._close_database()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _read_database(self) -> State:
        """Open and read it. Damage is believed only if a second attempt finds it too."""
        with suppress(UnusableError):
            return self._open_and_read()
        # SQLite takes some failures of the disk for damage. A plain read raises them as they are.
        if self.file.is_file():
            self.file.read_bytes()
        return self._open_and_read()

    def _open_and_read(self) -> State:
        self._close_database()
        try:
            self._database = Database(self.file)
            return self._database.read()
        except (UnusableError, OSError):
            self._close_database()
            raise
        except (sqlite3.Error, MemoryError) as error:
            self._close_database()
            raise OSError(str(error) or "out of memory") from None

    def _load_format_1(self, now: float) -> State | None:
        if not (_is_there(self._old_file) and self._old_file.is_file()):
            return None
        data = self._old_file.read_bytes()
        try:
            known, self._migrated = self._migrated, {self._old_file.name: zlib.crc32(data)}
            # Format 1's file does not replace a damaged database. It may be months old, and
            # everything since would be counted again.
            if known == self._migrated or self.was_set_aside:
                return None
            from mlx_exporter.store.format1 import migrate  # Needed once in a host's life.

            state = migrate(data, now)
        except UnusableError as error:
            self._set_aside(self._old_file, error)
            return None
        instead = f"; it was saved last, so its counts replace {self.file.name}'s" * bool(
            self._database
        )
        log.info("migrating %s, which is left as it is%s", self._old_file, instead)
        return state

    def _open_for_writing(self) -> Database:
        """Open the database, or create a new one if it has gone or been damaged since loading."""
        if self._must_move_file:
            _move_away(self.file)
            self._must_move_file = False
        try:
            self._read_database()
            assert self._database
            return self._database
        except UnusableError as error:
            log.warning("%s %s; it is kept as %s", self.file, error, _move_away(self.file).name)
        except FileNotFoundError:
            pass
        database = Database.create(self.file)
        assert self._lock is not None
        os.fsync(self._lock)
        return database

    def _close_database(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _take_lock(self) -> None:
        if self._lock is not None:
            if os.fstat(self._lock).st_nlink:
                return
            os.close(self._lock)
            self._lock = None
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The lock is on the folder itself, because that works on a read-only disk too.
        lock = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(lock)
            if isinstance(error, BlockingIOError):
                raise StateInUseError(
                    f"another mlx-exporter is using the state directory {self.path}; "
                    "stop it, or give this one its own state_dir"
                ) from None
            raise
        self._lock = lock

    def _set_aside(self, file: Path, why: UnusableError) -> bool:
        self.was_set_aside = True
        try:
            kept = f"it is kept as {_move_away(file).name}"
        except OSError as refusal:
            kept = f"it cannot be moved ({refusal.strerror}) and will not be overwritten"
        log.warning("the state file %s %s; %s, and its counts are not used", file, why, kept)
        return not os.path.lexists(file)


def _is_there(file: Path) -> bool:
    """False too in a folder that is closed to this user. Raises OSError if the disk cannot tell."""
    try:
        os.stat(file)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False
    return True


def _move_away(file: Path) -> Path:
    target = file.with_name(f"{file.name}.set-aside-{time.time_ns()}")
    journal = journal_of(file)
    if os.path.lexists(file):
        file.rename(target)
    if journal.exists() and journal.stat().st_size:
        journal.rename(journal_of(target))
    return target
