"""Follows the systemd journal through `journalctl`, which alone knows all its file formats."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec

from mlx_exporter.config.logs import JournalLog
from mlx_exporter.logs.sources.base import TURN_SECONDS, Problem, Save, Sink, Source, pause_after
from mlx_exporter.logs.sources.claims import KernelLog, current_boot_id
from mlx_exporter.logs.sources.positions import JOURNAL, JournalPosition, Position
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.processes import start_or_end
from mlx_exporter.runtime.tasks import Backoff

_READ_BYTES = 64 * 1024
_REAP_SECONDS = 2
MAX_ENTRY_BYTES = 1024 * 1024
# The warnings of a journalctl that runs, but will show little or nothing.
_WARNINGS: dict[str, Problem] = {
    "insufficient permissions": "unreadable",
    "not seeing messages": "unreadable",
    "No journal files": "missing",
}

# Text, its bytes if it is not printable, or a list of either if the field is repeated.
_Field = str | list[int | str | list[int] | None] | None


class _JournalEntry(msgspec.Struct):
    cursor: str = msgspec.field(name="__CURSOR")
    microseconds: int = msgspec.field(name="__REALTIME_TIMESTAMP")
    message: _Field = msgspec.field(name="MESSAGE", default=None)
    boot_id: _Field = msgspec.field(name="_BOOT_ID", default=None)
    machine_id: _Field = msgspec.field(name="_MACHINE_ID", default=None)
    host: _Field = msgspec.field(name="_HOSTNAME", default=None)
    pid: _Field = msgspec.field(name="_PID", default=None)
    transport: _Field = msgspec.field(name="_TRANSPORT", default=None)
    kernel_time: _Field = msgspec.field(name="_SOURCE_MONOTONIC_TIMESTAMP", default=None)


_decode = msgspec.json.Decoder(_JournalEntry, strict=False).decode
_FIELDS = ",".join(f.encode_name for f in msgspec.structs.fields(_JournalEntry) if not f.required)


class JournalSource(Source):
    """Keeps one `journalctl --follow` running, and starts it again from the last entry read."""

    def __init__(
        self,
        config: JournalLog,
        sink: Sink,
        saved: Mapping[str, Position],
        kernel: KernelLog,
        clock: Clock,
    ) -> None:
        super().__init__(config.name, sink)
        self._config = config
        position = saved.get(JOURNAL)
        self._cursor = position.cursor if isinstance(position, JournalPosition) else None
        self._kernel = kernel
        self._clock = clock
        self._boot_id = ""
        self._machine_id: str | None = None

    def positions(self, streams: Collection[str] | None = None) -> dict[str, Position]:
        return {JOURNAL: JournalPosition(self._cursor)}

    async def run(self) -> None:
        self._boot_id = current_boot_id()
        # The system's journal folder can hold other machines' journals too.
        if not self._config.directory and self._config.scope != "central":
            self._machine_id = _read_machine_id()
        backoff = Backoff()
        while True:
            problem: Problem = "unreadable"
            try:
                if self._cursor is None:
                    await self._choose_start()
                why = await self._follow()
            except OSError as error:
                problem = "missing" if isinstance(error, FileNotFoundError) else problem
                why = error.strerror or str(error)
            self._report(
                {problem: f"journalctl is not running ({why}); retrying"}, is_reading=False
            )
            await backoff.pause()

    async def _choose_start(self) -> None:
        cursor = ""
        if self._config.start_at == "end":
            async with self._journalctl("--lines=1") as process:
                output, warning = await process.communicate()
            if process.returncode:
                raise OSError(_last_line(warning))
            with suppress(ValueError):  # The journal is empty.
                cursor = _decode(output).cursor
        self._cursor = cursor
        self.sink.moved(JOURNAL, Save.NOW)

    async def _follow(self) -> str:
        """Read until journalctl ends, and return its last message or its exit status."""
        # Not --after-cursor, which skips an unread entry if the cursor's own has been vacuumed.
        start = f"--cursor={self._cursor}" if self._cursor else ""
        async with self._journalctl("--follow", "--no-tail", "--all", start) as process:
            assert process.stdout
            assert process.stderr
            if not self._problems:
                self._report({}, is_reading=True)
            listening = asyncio.create_task(self._listen(process.stderr))
            try:
                await self._read(process.stdout)
                last_message = await listening
            finally:
                listening.cancel()
                await asyncio.wait([listening])
        return last_message or f"exit status {process.returncode}"

    @asynccontextmanager
    async def _journalctl(self, *options: str) -> AsyncIterator[Process]:
        config = self._config
        place = f"--directory={config.directory}" if config.directory else None
        spawning = asyncio.create_subprocess_exec(
            *("journalctl", "--no-pager", "--output=json", f"--output-fields={_FIELDS}"),
            # Without --merge, --follow keeps to the latest boot, of whichever host.
            *filter(None, ("--merge", place, *options, "--", *config.matches)),
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
        process = await start_or_end(spawning, _end)
        try:
            yield process
        finally:
            await _end(process)

    async def _listen(self, stderr: asyncio.StreamReader) -> str:
        last_message = ""
        while True:
            try:
                async with asyncio.timeout(1 if self._problems and not last_message else None):
                    text = await stderr.read(_READ_BYTES)
            # The restarted journalctl has neither warned nor ended, so it works.
            except TimeoutError:
                self._report({}, is_reading=True)
                continue
            if not text:
                return last_message
            last_message = _last_line(text)
            for warning, problem in _WARNINGS.items():
                if warning.encode() in text:
                    hint = "is there a journal, and is this user in the group systemd-journal?"
                    self._report({problem: f"journalctl: {warning}; {hint}"}, is_reading=False)

    async def _read(self, stdout: asyncio.StreamReader) -> None:
        resumed_at = self._cursor
        unfinished, is_too_long = b"", False
        while data := await stdout.read(_READ_BYTES):
            *lines, unfinished = (unfinished + data).split(b"\n")
            if is_too_long and lines:
                lines, is_too_long = lines[1:], False
            if len(unfinished) > MAX_ENTRY_BYTES:
                if not is_too_long:
                    self.sink.drop("long_line")
                unfinished, is_too_long = b"", True
            started = self._clock.monotonic()
            for entry in filter(None, map(_parse, lines)):
                if (seconds := self._clock.monotonic() - started) > TURN_SECONDS:
                    await pause_after(seconds)
                    started = self._clock.monotonic()
                if resumed_at and entry.cursor != resumed_at:
                    # The saved entry is gone, and an unknown number after it may be gone too.
                    self.sink.drop("overwritten")
                if entry.cursor != resumed_at:
                    self._take(entry)
                resumed_at = None
            await asyncio.sleep(0)

    def _take(self, entry: _JournalEntry) -> None:
        self._cursor = entry.cursor
        self.sink.moved(JOURNAL, Save.NEXT)
        if "missing" in self._problems:
            self._report({}, is_reading=True)
        if self._machine_id and entry.machine_id not in (None, self._machine_id):
            return
        if entry.transport == "kernel" and not self._counts_kernel(entry):
            return
        # Each line gets an RFC 5424 prefix, so that it keeps its host and process.
        prefix = b"<6>1 - %b - %b - - " % (_word(entry.host), _word(entry.pid))
        text = b"".join(prefix + line + b"\n" for line in _bytes(entry.message).split(b"\n"))
        self.read_bytes += len(text)
        self.sink.feed(JOURNAL, text, min(entry.microseconds / 1e6, self._clock.time()))

    def _counts_kernel(self, entry: _JournalEntry) -> bool:
        boot_id, kernel = _word(entry.boot_id).decode(), self._kernel
        since_boot = _word(entry.kernel_time)
        if boot_id != self._boot_id:  # The entry is from another host, or from an earlier boot.
            at = int(since_boot) if since_boot.isdigit() else 0
            return not kernel.is_counted(self.name, boot_id, at)
        if kernel.has_kmsg_reader:
            return False
        return not since_boot.isdigit() or kernel.claim(self.name, boot_id, int(since_boot))


def _read_machine_id() -> str | None:
    with suppress(OSError):
        return Path("/etc/machine-id").read_text().strip()
    return None


def _parse(line: bytes) -> _JournalEntry | None:
    try:
        return _decode(line)
    except ValueError:  # A remark, such as "-- No entries --".
        return None


def _bytes(field: _Field) -> bytes:
    if not isinstance(field, list):
        return (field or "").encode()
    if values := [value for value in field if not isinstance(value, int)]:
        return b"\n".join(v.encode() if isinstance(v, str) else bytes(v or []) for v in values)
    return bytes(value for value in field if isinstance(value, int))


def _word(field: _Field) -> bytes:
    words = _bytes(field).split() if isinstance(field, str) and field.isascii() else []
    return words[0][:253] if words else b"-"


async def _end(process: Process) -> None:
    """The whole group, since `journalctl` may be a site's wrapper script."""
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(TimeoutError):
        async with asyncio.timeout(_REAP_SECONDS):
            await process.communicate()


def _last_line(text: bytes) -> str:
    return ascii(text.decode(errors="replace").strip().rpartition("\n")[2][:200])
