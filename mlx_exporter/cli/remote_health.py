"""Asks a running exporter for its findings."""

from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import msgspec

from mlx_exporter.cli.terminal import printable
from mlx_exporter.config.probes import DEFAULT_PORT
from mlx_exporter.config.values import ConfigError
from mlx_exporter.host.checks.finding import HEALTH_PATH, Finding

# Above the time that it takes to give up on devices that hang.
_TIMEOUT_SECONDS = 15
_MAX_BYTES = 4 * 1024 * 1024


class Answer(msgspec.Struct):
    findings: list[Finding]
    host: str = ""
    job_problems: list[str] = []


def ask(address: str) -> Answer:
    """An alert's `instance` will do, which may be a bare host name."""
    url = address.strip()
    if "://" not in url:
        url = f"http://{url}" if ":" in url else f"http://{url}:{DEFAULT_PORT}"
    if not url.lower().startswith(("http://", "https://")):
        raise ConfigError(f"--url {printable(address)}: give one such as http://127.0.0.1:19683")
    url = url.rstrip("/").removesuffix("/metrics").removesuffix(HEALTH_PATH) + HEALTH_PATH
    try:
        # A site's proxy is for the internet, and would answer for a node that it cannot reach.
        with build_opener(ProxyHandler({})).open(url, timeout=_TIMEOUT_SECONDS) as response:
            return msgspec.json.decode(response.read(_MAX_BYTES), type=Answer)
    except HTTPError as error:
        why = f"it answered {error.code}" + "; is it an older release?" * (error.code == 404)
    except msgspec.MsgspecError:
        why = "its answer is not an mlx-exporter's"
    except (OSError, HTTPException, ValueError) as error:
        why = f"{getattr(error, 'reason', error)}; is the exporter running there?"
    raise ConfigError(printable(f"no verdict from {url}: {why}"))
