"""Asks running exporters, one or thousands at once. Their answers are untrusted.

The requests of a round share one deadline. Only the hosts that were named get the password.
"""

import asyncio
import resource
import ssl
import sys
import time
from base64 import b64encode
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Generic, Literal, TypeVar
from urllib.parse import urlsplit

import h11
import msgspec

from mlx_exporter.catalogue.finding import HEALTH_PATH, HISTORY_PATH, Finding, NotChecked
from mlx_exporter.cli.terminal import console
from mlx_exporter.config.probes import DEFAULT_PORT
from mlx_exporter.config.values import ConfigError
from mlx_exporter.health.report import HostReport
from mlx_exporter.runtime.http_client import (
    ConnectError,
    CutOffError,
    Server,
    addresses_of,
    request,
)
from mlx_exporter.runtime.resources import allow_descriptors
from mlx_exporter.runtime.wording import plural, printable

T = TypeVar("T")

# Both are above the time that an exporter takes to give up on devices that hang.
_SECONDS_FOR_ONE = 15
_SECONDS_FOR_MANY = 10
_IN_ONE_ROUND = 4096
_MAX_BYTES = 4 * 2**20
_MAX_BYTES_IN_ALL = 512 * 2**20
_SPARE_DESCRIPTORS = 64
_MAX_LOOKUPS = 128
_SECONDS_BETWEEN_UPDATES = 0.25
_SECONDS_BETWEEN_LINES = 2

GIVE_CREDENTIALS = (
    "name a file that holds USER:PASSWORD in --credentials-file or MLX_EXPORTER_CREDENTIALS_FILE"
)
_NOT_OURS = "its answer is not an mlx-exporter's; if the exporter is too old, upgrade it"
_HINTS = {
    404: "; if the exporter is too old, upgrade it",
    429: ", having too many requests; try again",
}

Silence = Literal["timeout", "refused", "unreachable", "unresolved"]


class Answer(msgspec.Struct):
    findings: list[Finding]
    host: str
    job_problems: list[str]
    not_checked: list[NotChecked] = []


class NoAnswerError(Exception):
    """The message says why. `silence` is None if something answered, or if nothing was asked."""

    def __init__(self, why: str, silence: Silence | None = None, status: int | None = None) -> None:
        super().__init__(printable(why))
        self.silence = silence
        self.status = status

    def about_password(self, credentials_file: Path | None) -> str | None:
        if self.status != 401:
            return None
        return (
            f"{'refused the' if credentials_file else 'asked for a'} password; {GIVE_CREDENTIALS}"
        )


@dataclass(frozen=True, slots=True)
class Reply(Generic[T]):
    url: str
    answer: T | NoAnswerError
    # By this machine's clock, in Unix seconds.
    asked_at: float
    ended_at: float


def ask_health(address: str, credentials_file: Path | None) -> Answer:
    return _ask_one(address, HEALTH_PATH, Answer, credentials_file, "verdict")


def ask_history(address: str, credentials_file: Path | None) -> HostReport:
    return _ask_one(address, HISTORY_PATH, HostReport, credentials_file, "history")


def ask_histories(
    urls: Sequence[str],
    credentials_file: Path | None,
    seconds: float | None = None,
    *,
    logs_progress: bool = True,
) -> Iterator[Reply[HostReport]]:
    """In the order of `urls`.

    Progress shows on a terminal, and with `logs_progress` also as lines in a pipe or a file.
    A round's answers are decoded once all are in, so that a large one takes no time from the rest.
    """
    seconds = seconds or _SECONDS_FOR_MANY
    with _progress(len(urls), in_lines=logs_progress) as show:
        for done in range(0, len(urls), _IN_ONE_ROUND):
            client, some = (
                _Client(HISTORY_PATH, credentials_file),
                urls[done : done + _IN_ONE_ROUND],
            )
            replies = asyncio.run(client.ask_all(some, seconds, partial(show, done)))[::-1]
            while replies:
                yield _decoded(replies.pop(), HostReport)


def base_url(address: str) -> str:
    """An alert's `instance` will do, which may be a bare host name."""
    url = address.strip()
    if "@" in url:
        raise ConfigError(f"--url: every user can see a password there; {GIVE_CREDENTIALS}")
    if "://" not in url:
        has_port = ":" in url.rpartition("]")[2]
        url = f"http://{url}" if has_port else f"http://{url}:{DEFAULT_PORT}"
    if not _is_url(url):
        raise ConfigError(f"--url {printable(address)}: give one such as http://127.0.0.1:19683")
    url = url.rstrip("/").removesuffix("/metrics")
    return url.removesuffix(HEALTH_PATH).removesuffix(HISTORY_PATH)


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return bool(parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
    except ValueError:
        return False


def _ask_one(address: str, path: str, kind: type[T], credentials_file: Path | None, noun: str) -> T:
    url, client = base_url(address), _Client(path, credentials_file)
    (reply,) = asyncio.run(client.ask_all([url], _SECONDS_FOR_ONE, lambda _done: None))
    answer = _decoded(reply, kind).answer
    if not isinstance(answer, NoAnswerError):
        return answer
    hint = "; is the exporter running there?" if answer.silence else ""
    if answer.status == 401 and credentials_file:
        hint = f", refusing the user and password in {credentials_file}"
    elif answer.status == 401:
        hint = f", asking for a password; {GIVE_CREDENTIALS}"
    raise ConfigError(printable(f"no {noun} from {url}{path}: {answer}{hint}"))


def _decoded(reply: Reply[bytearray], kind: type[T]) -> Reply[T]:
    answer: T | NoAnswerError
    try:
        body = reply.answer
        answer = body if isinstance(body, NoAnswerError) else msgspec.json.decode(body, type=kind)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        answer = NoAnswerError(_NOT_OURS)
    return Reply(reply.url, answer, reply.asked_at, reply.ended_at)


class _Client:
    def __init__(self, path: str, credentials_file: Path | None) -> None:
        self._path = path
        self._headers = (
            {"Authorization": _authorization(credentials_file)} if credentials_file else {}
        )
        self._bytes_in_all = 0
        allow_descriptors()
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._connections = asyncio.Semaphore(max(descriptors - _SPARE_DESCRIPTORS, 1))
        self._lookups = asyncio.Semaphore(_MAX_LOOKUPS)

    async def ask_all(
        self, urls: Sequence[str], seconds: float, show_done: Callable[[int], None]
    ) -> list[Reply[bytearray]]:
        deadline = asyncio.get_running_loop().time() + seconds
        tasks = [asyncio.create_task(self._ask(url, deadline, seconds)) for url in urls]
        pending = set(tasks)
        while pending:
            _, pending = await asyncio.wait(pending, timeout=_SECONDS_BETWEEN_UPDATES)
            show_done(len(tasks) - len(pending))
        return [task.result() for task in tasks]

    async def _ask(self, url: str, deadline: float, seconds: float) -> Reply[bytearray]:
        answer: bytearray | NoAnswerError
        asked_at, time_to_answer = time.time(), 0.0
        is_queued = self._connections.locked()
        try:
            async with asyncio.timeout_at(deadline), self._connections:
                asked_at, time_to_answer = time.time(), deadline - asyncio.get_running_loop().time()
                answer = await self._get(url + self._path)
        except NoAnswerError as error:
            answer = error.with_traceback(None)  # Its frames hold what was read.
        except ConnectError as error:
            answer = NoAnswerError(str(error), "refused" if error.is_refused else "unreachable")
        except TimeoutError:
            # One that spent most of the time waiting for its turn is not known to be silent.
            is_silent = not is_queued or time_to_answer > seconds / 2
            why = "it timed out" if is_silent else "the time ran out; raise `ulimit -n`"
            answer = NoAnswerError(why, "timeout" if is_silent else None)
        except ssl.SSLCertVerificationError as error:
            hint = "for your own authority, set SSL_CERT_FILE"
            answer = NoAnswerError(f"certificate verify failed: {error.verify_message}; {hint}")
        except CutOffError as error:
            answer = NoAnswerError(str(error.strerror))
        except (OSError, h11.ProtocolError, ValueError):
            answer = NoAnswerError("it gave no HTTP answer; perhaps only one of the two uses TLS")
        return Reply(url, answer, asked_at, time.time())

    async def _get(self, url: str) -> bytearray:
        parts = urlsplit(url)
        host, tls = parts.hostname or "", self._tls if parts.scheme == "https" else None
        async with self._lookups:
            if not (addresses := await addresses_of(host)):
                raise NoAnswerError("its name has no address", "unresolved")
        server = Server(host, parts.port or (443 if tls else 80), addresses, tls)
        status, _, body, _ = await request(server, parts.path, self._headers, None, self._count)
        if status != 200:
            raise NoAnswerError(f"it answered {status}{_HINTS.get(status, '')}", status=status)
        return body

    def _count(self, more: int, of_answer: int) -> None:
        self._bytes_in_all += more
        if of_answer > _MAX_BYTES:
            raise NoAnswerError(f"its answer is larger than {_MAX_BYTES >> 20} MiB")
        if self._bytes_in_all > _MAX_BYTES_IN_ALL:
            raise NoAnswerError(f"the answers came to over {_MAX_BYTES_IN_ALL >> 20} MiB")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()


def _authorization(path: Path) -> str:
    try:
        line = path.read_bytes().removeprefix(BOM_UTF8).strip()
    except OSError as error:
        raise ConfigError(f"--credentials-file {path}: cannot read it: {error.strerror}") from None
    if b":" not in line or b"\n" in line:
        raise ConfigError(f"--credentials-file {path}: write one line, USER:PASSWORD")
    if min(line.expandtabs()) < ord(" "):
        raise ConfigError(
            f"--credentials-file {path} has a control character; save it as plain text in UTF-8"
        )
    return f"Basic {b64encode(line).decode()}"


@contextmanager
def _progress(total: int, *, in_lines: bool) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with the numbers of exporters done in past rounds and this one."""
    title = f"Asking {plural(total, 'exporter')}"
    if sys.stderr.isatty():
        from rich import progress as bars

        columns = title, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn()
        with bars.Progress(
            *columns, console=console(stderr=True), transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task("", total=total)
            yield lambda before, now: bar.update(task, completed=before + now)
        return
    if not in_lines:
        yield lambda _before, _now: None
        return
    shown, shown_at = 0, time.monotonic()

    def show(before: int, now: int) -> None:
        nonlocal shown, shown_at
        done = before + now
        if done > shown and time.monotonic() - shown_at > _SECONDS_BETWEEN_LINES:
            print(f"{title}: {done:,} done", file=sys.stderr, flush=True)
            shown, shown_at = done, time.monotonic()

    print(title, file=sys.stderr, flush=True)
    yield show
