"""Asks a running exporter for its findings or its history. Its answer is untrusted."""

from base64 import b64encode
from codecs import BOM_UTF8
from http.client import HTTPException
from pathlib import Path
from typing import TypeVar
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import msgspec

from mlx_exporter.catalogue.finding import HEALTH_PATH, HISTORY_PATH, Finding, NotChecked
from mlx_exporter.config.probes import DEFAULT_PORT
from mlx_exporter.config.values import ConfigError
from mlx_exporter.health.report import HostReport
from mlx_exporter.runtime.wording import printable

T = TypeVar("T")

# Above the time that it takes to give up on devices that hang.
_TIMEOUT_SECONDS = 15
_MAX_BYTES = 4 * 1024 * 1024
_GIVE_CREDENTIALS = (
    "name a file that holds USER:PASSWORD in --credentials-file or MLX_EXPORTER_CREDENTIALS_FILE"
)


class Answer(msgspec.Struct):
    findings: list[Finding]
    host: str
    job_problems: list[str]
    not_checked: list[NotChecked] = []


def ask_health(address: str, credentials_file: Path | None) -> Answer:
    return _ask(_base_url(address) + HEALTH_PATH, credentials_file, Answer, "verdict")


def ask_history(address: str, credentials_file: Path | None) -> HostReport:
    return _ask(_base_url(address) + HISTORY_PATH, credentials_file, HostReport, "history")


def _ask(url: str, credentials_file: Path | None, kind: type[T], noun: str) -> T:
    try:
        request = Request(url)
        if credentials_file:
            request.add_unredirected_header("Authorization", _authorization(credentials_file))
        # A site's proxy is for the internet, and would answer for a node that it cannot reach.
        with build_opener(ProxyHandler({})).open(request, timeout=_TIMEOUT_SECONDS) as response:
            body = response.read(_MAX_BYTES + 1)
        if len(body) <= _MAX_BYTES:
            return msgspec.json.decode(body, type=kind)
        why = f"its answer is larger than {_MAX_BYTES // 2**20} MiB"
    except HTTPError as error:
        why = f"it answered {error.code}{_hint(error.code, credentials_file)}"
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        why = "its answer is not an mlx-exporter's; if the exporter is too old, upgrade it"
    except (OSError, HTTPException, ValueError) as error:
        why = f"{getattr(error, 'reason', error)}; is the exporter running there?"
    raise ConfigError(printable(f"no {noun} from {url}: {why}"))


def _base_url(address: str) -> str:
    """An alert's `instance` will do, which may be a bare host name."""
    url = address.strip()
    if "@" in url:
        raise ConfigError(f"--url: every user can see a password there; {_GIVE_CREDENTIALS}")
    if "://" not in url:
        url = f"http://{url}" if ":" in url else f"http://{url}:{DEFAULT_PORT}"
    if not url.lower().startswith(("http://", "https://")):
        raise ConfigError(f"--url {printable(address)}: give one such as http://127.0.0.1:19683")
    url = url.rstrip("/").removesuffix("/metrics")
    return url.removesuffix(HEALTH_PATH).removesuffix(HISTORY_PATH)


def _authorization(path: Path) -> str:
    try:
        line = path.read_bytes().removeprefix(BOM_UTF8).strip(b"\r\n")
    except OSError as error:
        raise ConfigError(f"--credentials-file {path}: cannot read it: {error.strerror}") from None
    if b":" not in line or b"\n" in line:
        raise ConfigError(f"--credentials-file {path}: write one line, USER:PASSWORD")
    return f"Basic {b64encode(line).decode()}"


def _hint(status: int, credentials_file: Path | None) -> str:
    if status == 401 and credentials_file:
        return f", refusing the user and password in {credentials_file}"
    return {
        401: f", asking for a password; {_GIVE_CREDENTIALS}",
        404: "; if the exporter is too old, upgrade it",
        429: ", having too many passwords to check; try again",
    }.get(status, "")
