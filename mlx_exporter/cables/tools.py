"""Runs the survey's tools, one at a time and under a deadline. Their output is not trusted."""

import asyncio
import re
import shutil
from contextlib import suppress

from mlx_exporter.cables.cabling import MAX_CHARACTERS, Tool
from mlx_exporter.runtime.processes import Transcript, process_group
from mlx_exporter.runtime.wording import printable

# mstlink is mlxlink as distributions package it.
_PROGRAMS: dict[Tool, tuple[str, ...]] = {"mlxlink": ("mlxlink", "mstlink")}
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# mlxlink complains on its standard output, in plain or in its JSON.
_COMPLAINT = re.compile(r'(-E- .+)|"message" ?: ?"([^"]+)"')
# A tool that is killed outright may leave a lock in the adapter.
_LAST_WORDS_SECONDS = 2


class ToolError(Exception):
    """The message is for the operator."""


class LocalToolError(ToolError):
    """It failed on this host, and asked no switch."""


class MissingToolError(LocalToolError):
    pass


def ask(tool: Tool, arguments: list[str], seconds: float) -> str:
    """What it printed, without colours."""
    program = next(filter(None, map(shutil.which, _PROGRAMS.get(tool, (tool,)))), None)
    if not program:
        raise MissingToolError("it is not on PATH")
    try:
        said = asyncio.run(_run([program, *arguments], seconds))
    except OSError as error:
        raise LocalToolError(f"it cannot be started: {error.strerror}") from None
    if said.exit_status:
        complaint = _text(said.stderr).strip().rpartition("\n")[2]
        if not complaint and (printed := _COMPLAINT.search(_text(said.stdout))):
            complaint = printed[1] or printed[2]
        raise ToolError(complaint or f"it exited with {said.exit_status}")
    return _text(said.stdout)


def as_line(value: object) -> str | None:
    """Text from a tool, fit for the survey file. None for anything else, and for `N/A`."""
    if not isinstance(value, str):
        return None
    text = printable(_COLOUR.sub("", value).strip(" \t\r\n\0")[:MAX_CHARACTERS])
    return None if text in ("", "N/A") else text[:MAX_CHARACTERS]


def dig(value: object, *steps: str | int) -> object:
    """What JSON has at that place, or None."""
    for step in steps:
        if isinstance(value, list):
            value = dict(enumerate(value))
        value = value.get(step) if isinstance(value, dict) else None
    return value


async def _run(command: list[str], seconds: float) -> Transcript:
    async with process_group() as group:
        child = await group.start(command)
        if not (await asyncio.wait([child.ended], timeout=seconds))[0]:
            with suppress(ProcessLookupError):
                child.transport.terminate()
            await asyncio.wait([child.ended], timeout=_LAST_WORDS_SECONDS)
            raise ToolError(f"it did not end within {seconds:g}s")
        return child.transcript


def _text(output: bytes) -> str:
    return _COLOUR.sub("", output.decode("utf-8-sig", "backslashreplace"))
