"""Reads the configuration file. Every error names the file, the line, the key and the fix."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

import msgspec
import yaml
from msgspec import inspect

from mlx_exporter.catalogue.checks import CHECK_OF_THRESHOLD
from mlx_exporter.config.device_lists import DeviceList
from mlx_exporter.config.values import ConfigError, Duration, Section
from mlx_exporter.config.web import ToolkitSection, WebConfig

S = TypeVar("S", bound=Section)
Step = str | int

_MOST_KEYS_NAMED = 3
_UNKNOWN = "unknown key"
_KINDS = {
    inspect.BoolType: "true or false",
    inspect.IntType: "a whole number",
    inspect.FloatType: "a number",
    inspect.StrType: "text (in quotes, if it looks like a number or like yes or no)",
    inspect.VarTupleType: "a list, as in [one, two]",
    inspect.StructType: "a mapping of keys to values",
}


def load(path: Path, schema: type[S]) -> S:
    try:
        loader = yaml.SafeLoader(path.read_bytes())
        root = loader.get_single_node()
        _reject_repeated_keys(path, root, set())
        data = loader.construct_document(root) if root else None
    except OSError as error:
        raise ConfigError(f"{path}: cannot read it: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = _syntax_fix(error.problem_mark)
        raise ConfigError(f"{path}:{line}: not valid YAML: {error.problem}; {fix}") from None
    except (yaml.YAMLError, RecursionError) as error:
        problem = str(error).partition("\n")[0]
        raise ConfigError(f"{path}: not YAML text in UTF-8: {problem}") from None
    except (ValueError, LookupError, AttributeError) as error:  # From PyYAML's converters.
        fix = "quote what only looks like a date or number, and remove any !! tag"
        raise ConfigError(f"{path}: a value cannot be read ({error}); {fix}") from None
    try:
        data = _without_blanks(_normalised(data, inspect.type_info(schema)), schema)
        # Not strict, since templates often put numbers in quotes.
        return msgspec.convert(data, schema, strict=False, dec_hook=_convert)
    except msgspec.ValidationError as error:
        steps, problem = _explain(str(error), data, inspect.type_info(schema))
        if problem.startswith(_UNKNOWN) and (place := _place_of(steps, schema)):
            problem = f"{_UNKNOWN} here; it belongs {place}"
        key = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in steps).lstrip(".")
        where = f"{path}:{_line_of(root, steps)}"
        raise ConfigError(f"{where}: {key}: {problem}" if key else f"{where}: {problem}") from None


def from_flags(values: dict[str, object], schema: type[S]) -> S:
    """Flags are named after their keys, and checked as those would be."""
    try:
        return msgspec.convert(
            _normalised(values, inspect.type_info(schema)),
            schema,
            strict=False,
            dec_hook=_convert,
        )
    except msgspec.ValidationError as error:
        steps, problem = _explain(str(error), values, inspect.type_info(schema))
        flag = f"--{steps[0]}: ".replace("_", "-") if steps else ""
        raise ConfigError(flag + problem) from None


def _syntax_fix(mark: yaml.Mark | None) -> str:
    text = (mark and mark.buffer) or ""
    if pasted := re.search(r"^```|[^\S \t\r\n]", text, re.MULTILINE):
        line = text.count("\n", 0, pasted.start()) + 1
        if pasted[0] == "```":
            return f"line {line} is Markdown's ```; remove it"
        return f"line {line} has the special space U+{ord(pasted[0]):04X}; type a plain one"
    return "check the indentation (spaces, not tabs), and quote values that hold * : # or {"


def _normalised(data: object, kind: inspect.Type) -> object:
    """Respell keys and choices as the schema has them, whatever their case, and expand `~`."""
    kinds = list(_alternatives(kind))
    if isinstance(data, str):
        for member in kind.types if isinstance(kind, inspect.UnionType) else (kind,):
            if isinstance(member, inspect.Metadata) and member.extra:
                return member.extra["expand"](data)
        return next((choice for choice in _choices(kind) if choice.lower() == data.lower()), data)
    if isinstance(data, list) and any(isinstance(k, inspect.VarTupleType) for k in kinds):
        return [_normalised(item, _inside(kind, data, 0)) for item in data]
    if not isinstance(data, dict) or not any(isinstance(k, inspect.StructType) for k in kinds):
        return data
    lowered = {str(key).lower(): value for key, value in data.items()}
    # One key is there in two spellings. Leave them, so that one is refused as unknown.
    if len(lowered) < len(data):
        return data
    if "type" in lowered:
        lowered["type"] = str(lowered["type"]).lower()
    struct = _struct_for(kind, lowered)
    fields = {field.name: field.type for field in struct.fields}
    if issubclass(struct.cls, ToolkitSection):
        lowered = {k: v for k, v in lowered.items() if k not in fields or v not in (None, "")}
    return {k: _normalised(v, fields[k]) if k in fields else v for k, v in lowered.items()}


def _without_blanks(data: object, schema: type[Section]) -> object:
    """Give the defaults to a file or section whose entries are all commented out.

    A section that is UNSET by default becomes an empty one instead, so that its required keys are
    reported as missing.
    """
    if isinstance(data, dict):
        unset = {f.name for f in msgspec.structs.fields(schema) if f.default is msgspec.UNSET}
        blank: dict[object, object] = {key: {} for key in unset if key in data}
        return blank | {key: value for key, value in data.items() if value is not None}
    return {} if data is None else data


def _convert(kind: type, value: object) -> object:
    if kind is Duration or kind is DeviceList:
        return kind.parse(value)
    raise NotImplementedError


def _reject_repeated_keys(path: Path, node: yaml.Node | None, visited: set[int]) -> None:
    if id(node) in visited:  # An alias.
        return
    visited.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _reject_repeated_keys(path, item, visited)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            if (name := str(key.value)) in seen:
                line = key.start_mark.line + 1
                raise ConfigError(f"{path}:{line}: the key {name!r} is repeated; keep one")
            seen.add(name)
            _reject_repeated_keys(path, value, visited)


def _explain(message: str, data: object, kind: inspect.Type) -> tuple[list[Step], str]:
    """Turn msgspec's error text into the path of the faulty key, and a message with a fix."""
    problem, _, place = message.partition(" - at `")
    steps: list[Step] = [name or int(n) for name, n in re.findall(r"\.(\w+)|\[(\d+)\]", place)]
    for step in steps:
        kind = _inside(kind, data, step)
        data = data[step]  # type: ignore[index]
    if unknown := re.search(r"unknown field `(.*)`", problem, re.DOTALL):
        keys = [field.name for field in _struct_for(kind, data).fields]
        name = unknown[1] if unknown[1].isprintable() else repr(unknown[1])
        if steps == ["thresholds"] and unknown[1] in CHECK_OF_THRESHOLD.values():
            own = (key for key, check in CHECK_OF_THRESHOLD.items() if check == unknown[1])
            return [*steps, name], f"that is a check; its thresholds are {', '.join(own)}"
        return [*steps, name], f"{_UNKNOWN}; {_suggest(unknown[1], keys)}"
    if missing := re.search(r"required field `(\w+)`", problem):
        return (
            steps,
            f"the key {missing[1]!r} is missing; add it: {_wanted(kind, data, missing[1])}",
        )
    choices = _choices(kind)
    if all(isinstance(k, inspect.LiteralType | inspect.NoneType) for k in _alternatives(kind)):
        return steps, f"{data!r} is not allowed; {_suggest(str(data), choices)}"
    if problem.startswith(("Expected", "Invalid", "Integer", "Number")):
        shown = "an empty value" if data is None else f"{data!r:.60}"
        return steps, f"{shown} is not allowed; write {', or '.join([_describe(kind), *choices])}"
    return steps, problem


def _place_of(steps: list[Step], schema: type[Section]) -> str | None:
    """Where a misplaced key belongs, if exactly one other section has a key of that name."""
    *here, key = (step for step in steps if isinstance(step, str))
    if schema is not WebConfig and key in WebConfig.__struct_fields__:
        return "in the file of --web.config.file"
    sections = set(_sections_with(key, inspect.type_info(schema), ()))
    if len(sections) != 1 or (section := sections.pop()) == tuple(here):
        return None
    return f"under {'.'.join(section)}" if section else "at the top level"


def _sections_with(
    key: str, kind: inspect.Type, section: tuple[str, ...]
) -> Iterator[tuple[str, ...]]:
    for inner in _alternatives(kind):
        if isinstance(inner, inspect.VarTupleType):
            yield from _sections_with(key, inner.item_type, section)
        elif isinstance(inner, inspect.StructType):
            for field in inner.fields:
                if field.name == key:
                    yield section
                yield from _sections_with(key, field.type, (*section, field.name))


def _alternatives(kind: inspect.Type) -> Iterator[inspect.Type]:
    if isinstance(kind, inspect.Metadata):
        yield from _alternatives(kind.type)
    elif isinstance(kind, inspect.UnionType):
        for member in kind.types:
            yield from _alternatives(member)
    else:
        yield kind


def _struct_for(kind: inspect.Type, data: object) -> inspect.StructType:
    structs = [k for k in _alternatives(kind) if isinstance(k, inspect.StructType)]
    tag = data.get("type") if isinstance(data, dict) else None
    return next((struct for struct in structs if struct.tag == tag), structs[0])


def _inside(kind: inspect.Type, data: object, step: Step) -> inspect.Type:
    if isinstance(step, int):
        return next(k.item_type for k in _alternatives(kind) if isinstance(k, inspect.VarTupleType))
    struct = _struct_for(kind, data)
    if step == struct.tag_field:
        tags = [k.tag for k in _alternatives(kind) if isinstance(k, inspect.StructType)]
        return inspect.LiteralType(tuple(map(str, tags)))
    return next(field.type for field in struct.fields if field.name == step)


def _choices(kind: inspect.Type) -> list[str]:
    literals = (k for k in _alternatives(kind) if isinstance(k, inspect.LiteralType))
    return [str(value) for literal in literals for value in literal.values]


def _wanted(kind: inspect.Type, data: object, key: str) -> str:
    inner = _inside(kind, data, key)
    return f"one of {', '.join(choices)}" if (choices := _choices(inner)) else _describe(inner)


def _describe(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.UnionType):
        kind = kind.types[0]
    if isinstance(kind, inspect.Metadata) and kind.extra_json_schema:
        return str(kind.extra_json_schema["description"])
    text = _KINDS.get(type(kind), "another value")
    if isinstance(kind, inspect.StructType) and len(kind.fields) <= _MOST_KEYS_NAMED:
        return f"{text}: {{{', '.join(f'{field.name}: ...' for field in kind.fields)}}}"
    for bound, words in ("gt", "above"), ("ge", "from"), ("le", "up to"):
        if (limit := getattr(kind, bound, None)) is not None:
            text += f" {words} {limit}"
    return text


def _suggest(word: str, choices: list[str]) -> str:
    close = get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(choices)}"


def _line_of(node: yaml.Node | None, steps: list[Step]) -> int:
    line = node.start_mark.line if node else 0
    for step in steps:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = place = node.value[step]
        elif isinstance(node, yaml.MappingNode) and isinstance(step, str):
            place, node = next(
                (pair for pair in node.value if str(pair[0].value).lower() == step.lower()),
                (node, None),
            )
        else:
            break
        line = place.start_mark.line
    return int(line) + 1
