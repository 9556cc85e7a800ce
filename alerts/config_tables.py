"""The manual's tables of configuration keys, from the schema and the words in `config_keys.py`."""

from collections.abc import Iterator
from typing import get_args

from msgspec.structs import FieldInfo, fields

from alerts.config_keys import MEANINGS, WHEN_UNSET
from alerts.manual import table
from mlx_exporter.config.device_lists import DeviceList
from mlx_exporter.config.schema import Config
from mlx_exporter.config.thresholds import Limit
from mlx_exporter.config.values import Duration, Section
from mlx_exporter.runtime.wording import span

_HEAD = "Key", "Default", "Meaning"
# A section's fields, by key and then by the entry's `type`. Only entries of `logs` have a type.
_Keys = dict[str, dict[object, FieldInfo]]


def config_tables(schema: type[Section] = Config) -> tuple[dict[str, str], dict[str, str]]:
    """The parts of docs/configuration.md, and those of docs/host.md."""
    sections = dict(_sections("", [schema]))
    _check_words(sections)
    logs = sections.pop("logs")
    rows = {path: list(_rows(path, keys)) for path, keys in sections.items()}

    def take(path: str) -> str:
        return table(_HEAD, rows.pop(path))

    host = {"expect": take("expect"), "times": take("thresholds")}
    parts = {"top": take(""), "logs": _logs_table(logs)}
    parts |= {path: take(path) for path in ("devices", "collectors", "probes")}
    parts["others"] = table(
        ("Section", *_HEAD),
        (
            ("" if index else f"`{path}`", *row)
            for path, own in rows.items()
            for index, row in enumerate(own)
        ),
    )
    return parts, host


def _sections(path: str, kinds: list[type[Section]]) -> Iterator[tuple[str, _Keys]]:
    """This section and all those in it, without the counters' thresholds."""
    keys: _Keys = {}
    inner: list[tuple[str, _Keys]] = []
    for kind in kinds:
        for field in fields(kind):
            if field.type is not Limit:
                keys.setdefault(field.name, {})[kind.__struct_config__.tag] = field
                if own := _section_types(field.type):
                    inner += _sections(_joined(path, field.name), own)
    yield path, keys
    yield from inner


def _section_types(annotation: object) -> list[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return [annotation]
    return [kind for argument in get_args(annotation) for kind in _section_types(argument)]


def _joined(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _check_words(sections: dict[str, _Keys]) -> None:
    defaults = {
        _joined(path, key): field.default
        for path, keys in sections.items()
        for key, by_type in keys.items()
        for field in by_type.values()
    }
    explained = {
        _joined(path, key) for path, rows in MEANINGS.items() for key in " ".join(rows).split()
    }
    replaced = {_joined(path, key) for path, own in WHEN_UNSET.items() for key in own}
    unset = {key for key, default in defaults.items() if default is None}
    mistakes = {
        "MEANINGS lacks": defaults.keys() - sections.keys() - explained,
        "MEANINGS has unknown keys": explained - defaults.keys(),
        "WHEN_UNSET has keys whose default is not None": replaced - unset,
    }
    for mistake, names in mistakes.items():
        if names:
            raise ValueError(f"alerts/config_keys.py: {mistake}: {', '.join(sorted(names))}")


def _rows(path: str, keys: _Keys) -> Iterator[tuple[str, str, str]]:
    for names, meaning in MEANINGS[path].items():
        defaults = [
            _default(path, field) for name in names.split() for field in keys[name].values()
        ]
        shown = defaults[0] if len(set(defaults)) == 1 else ", ".join(defaults)
        yield ", ".join(f"`{name}`" for name in names.split()), shown, meaning


def _logs_table(keys: _Keys) -> str:
    types = (", ".join(f"`{tag}`" for tag in keys[name]) for name in MEANINGS["logs"])
    rows = zip(_rows("logs", keys), types, strict=True)
    return table(
        ("Key", "Type", "Default", "Meaning"),
        ((key, own, default, meaning) for (key, default, meaning), own in rows),
    )


def _default(path: str, field: FieldInfo) -> str:
    value = field.default
    if field.required:
        return "required"
    if value is None:
        return WHEN_UNSET.get(path, {}).get(field.name, "none")
    if isinstance(value, Section):
        return ""
    return str(value) if type(value) in (int, float) else f"`{_as_yaml(value)}`"


def _as_yaml(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case Duration():
            # `span` rounds.
            return span(value) if Duration.parse(span(value)) == value else f"{value:g}s"
        case DeviceList():
            return f'["{value}"]' if value else "[]"
        case tuple():
            return f"[{', '.join(map(_as_yaml, value))}]"
        case Section():  # An entry of `logs`.
            given = (own.name for own in fields(value) if getattr(value, own.name) != own.default)
            pairs = [f"{key}: {_as_yaml(getattr(value, key))}" for key in given]
            return f"{{{', '.join(pairs)}, type: {value.__struct_config__.tag}}}"
        case _:
            return str(value)
