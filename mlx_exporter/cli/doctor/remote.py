"""Asks a running exporter for its findings."""

from base64 import b64encode
from codecs import BOM_UTF8
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import msgspec

from mlx_exporter.catalogue.finding import HEALTH_PATH, Finding
from mlx_exporter.config.probes import DEFAULT_PORT
from mlx_exporter.config.values import ConfigError
from mlx_exporter.runtime.wording import printable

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


def ask(address: str, credentials_file: Path | None) -> Answer:
    url = _health_url(address)
    try:
        request = Request(url)
        if credentials_file:
            request.add_unredirected_header("Authorization", _authorization(credentials_file))
        # A site's proxy is for the internet, and would answer for a node that it cannot reach.
        with build_opener(ProxyHandler({})).open(request, timeout=_TIMEOUT_SECONDS) as response:
            return msgspec.json.decode(response.read(_MAX_BYTES), type=Answer)
    except HTTPError as error:
        why = f"it answered {error.code}{_hint(error.code, credentials_file)}"
    except msgspec.MsgspecError:
        why = "its answer is not an mlx-exporter's; if the exporter is too old, upgrade it"
    except (OSError, HTTPException, ValueError) as error:
        why = f"{getattr(error, 'reason', error)}; is the exporter running there?"
    raise ConfigError(printable(f"no verdict from {url}: {why}"))


def _health_url(address: str) -> str:
    """An alert's `instance` will do, which may be a bare host name."""
    url = address.strip()
    if "@" in url:
        raise ConfigError(f"--url: every user can see a password there; {_GIVE_CREDENTIALS}")
    if "://" not in url:
        url = f"http://{url}" if ":" in url else f"http://{url}:{DEFAULT_PORT}"
    if not url.lower().startswith(("http://", "https://")):
        raise ConfigError(f"--url {printable(address)}: give one such as http://127.0.0.1:19683")
    return url.rstrip("/").removesuffix("/metrics").removesuffix(HEALTH_PATH) + HEALTH_PATH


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
