"""`mlx-exporter write-files`. Like a package manager, it replaces only what nobody has edited."""

import json
import re
from argparse import Namespace
from hashlib import sha256
from pathlib import Path

import msgspec

from mlx_exporter.cli import shipped
from mlx_exporter.config.values import ConfigError
from mlx_exporter.runtime.wording import printable
from mlx_exporter.version import __version__

# Holds each file's checksum as last shipped, to distinguish a user's edit from an older release.
_RECORD = ".mlx-exporter-checksums"


def run(args: Namespace) -> int:
    folder: Path = args.folder
    try:
        has_rules, notes = _write_all(folder, shipped.contents())
    except OSError as error:
        is_file = isinstance(error, FileExistsError | NotADirectoryError)
        why = "a file is where a folder must be" if is_file else error.strerror
        raise ConfigError(printable(f"cannot write {error.filename or folder}: {why}")) from None
    done = (
        f"{folder} has the {'rules, ' * has_rules}dashboards, runbooks and example configurations "
        f"of mlx-exporter {__version__}."
    )
    for line in done, *notes:
        print(printable(line))
    return 0


def _write_all(folder: Path, files: dict[str, bytes]) -> tuple[bool, list[str]]:
    """Returns whether the rules were written, and what the user should know."""
    folder.mkdir(parents=True, exist_ok=True)
    earlier = _read_record(folder / _RECORD)
    rules = {name: content for name, content in files.items() if name.startswith("rules/")}
    misfits = [name for name in rules if _no_longer_fits(folder, name, rules, earlier.get(name))]
    # Old and new rule files together would load without an error, and miss alerts.
    held = {name for name in (*rules, *earlier) if misfits and name.startswith("rules/")}
    written = {name: own for name, own in files.items() if name not in held or name in misfits}
    notes = [_write(folder / name, own, earlier.get(name)) for name, own in written.items()]
    # Prometheus and Grafana load whole folders, so a renamed file would be there twice.
    for path in sorted([*folder.glob("rules/*"), *folder.glob("dashboards/*")]):
        if (name := str(path.relative_to(folder))) in earlier.keys() - {*files, *held}:
            notes.append(_retire(path, earlier[name]))
    if misfits:
        notes.append(
            "The rules were NOT upgraded, because the new files do not work with your edited "
            f"{', '.join(misfits)}. Merge or delete each, run this command again, and only then "
            "reload Prometheus."
        )
    record = {name: checksum for name, checksum in earlier.items() if name in held}
    record |= {name: _checksum(content) for name, content in written.items()}
    (folder / _RECORD).write_text(json.dumps(record, indent=2))
    return not misfits, [note for note in notes if note]


def _no_longer_fits(folder: Path, name: str, rules: dict[str, bytes], earlier: str | None) -> bool:
    """Whether an edited file is yet to be merged, and lacks a rule or has another file's."""
    path, wanted = folder / name, _checksum(rules[name])
    if not path.exists() or _checksum(content := path.read_bytes()) in (earlier, wanted):
        return False
    is_merged = earlier == wanted and not path.with_name(f"{path.name}.new").exists()
    defined = _rule_names(content) & _rule_names(b"\n".join(rules.values()))
    return not is_merged and defined != _rule_names(rules[name])


def _rule_names(content: bytes) -> set[bytes]:
    return set(re.findall(rb"(?m)^[ -]*(?:record|alert): *['\"]?([\w:]+)", content))


def _read_record(path: Path) -> dict[str, str]:
    """Without a record, every file that differs counts as edited."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, str])
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
        return {}


def _write(path: Path, content: bytes, earlier: str | None) -> str | None:
    found, wanted = _checksum(path.read_bytes()) if path.exists() else None, _checksum(content)
    if found == wanted:
        return None
    if found in (None, earlier):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)  # In place, so that its owner and mode stay.
        return None
    beside = path.with_name(f"{path.name}.new")
    if earlier != wanted:
        beside.write_bytes(content)
    if beside.exists():
        return f"Kept your edited {path}. Merge this version's {beside.name}, then delete that."
    return f"Kept your edited {path}. This version has no changes for it."


def _retire(path: Path, earlier: str) -> str:
    if _checksum(path.read_bytes()) != earlier:
        return f"Kept your edited {path}, which is no longer shipped."
    path.unlink()
    return f"Removed {path}, which is no longer shipped."


def _checksum(content: bytes) -> str:
    """Ignores line endings and a byte order mark, which an editor may change by itself."""
    return sha256(content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")).hexdigest()
