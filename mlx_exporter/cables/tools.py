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
# mlxlink prints its errors on standard output, as plain text or inside its JSON.
_ERROR_MESSAGE = re.compile(r'(-E- .+)|"message" ?: ?"([^"]+)"')
# The time between SIGTERM and SIGKILL. A tool that is killed outright may leave a lock held in the
# adapter.
_TERMINATE_SECONDS = 2


class ToolError(Exception):
    """The message is for the operator. `output` is what the tool printed before it failed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


class LocalToolError(ToolError):
    """The tool failed on this host, before it could ask a switch."""


class MissingToolError(LocalToolError):
    pass


def ask(tool: Tool, arguments: list[str], seconds: float) -> str:
    """Run a tool, and return its standard output without colour codes."""
    program = next(filter(None, map(shutil.which, _PROGRAMS.get(tool, (tool,)))), None)
    if not program:
        raise MissingToolError("it is not on PATH")
    try:
        transcript = asyncio.run(_run([program, *arguments], seconds))
    except OSError as error:
        raise LocalToolError(f"it cannot be started: {error.strerror}") from None
    if transcript.exit_status:
        message = _text(transcript.stderr).strip().rpartition("\n")[2]
        if not message and (printed := _ERROR_MESSAGE.search(_text(transcript.stdout))):
            message = printed[1] or printed[2]
        why = message or f"it exited with {transcript.exit_status}"
        raise ToolError(why, _text(transcript.stdout))
    return _text(transcript.stdout)


def as_line(value: object) -> str | None:
    """A tool's text, escaped and cut to fit the survey file. None for `N/A` and for other types."""
    if not isinstance(value, str):
        return None
    text = printable(_COLOUR.sub("", value).strip(" \t\r\n\0")[:MAX_CHARACTERS])
    return None if text in ("", "N/A") else text[:MAX_CHARACTERS]


def dig(value: object, *steps: str | int) -> object:
    """The value at that path of keys and indexes in parsed JSON, or None."""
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
            await asyncio.wait([child.ended], timeout=_TERMINATE_SECONDS)
            raise ToolError(f"it did not end within {seconds:g}s")
        return child.transcript


def _text(output: bytes) -> str:
    return _COLOUR.sub("", output.decode("utf-8-sig", "backslashreplace"))
