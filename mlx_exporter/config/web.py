"""The file of `--web.config.file`, with the Prometheus exporter toolkit's key names."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import UNSET, UnsetType

from mlx_exporter.config.values import Section, Text

TlsVersion = Literal["TLS12", "TLS13"]
# The variant, the cost, 128 bits of salt in 22 characters, and the digest.
_BCRYPT = r"\$2[aby]\$(0[4-9]|[12][0-9]|3[01])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}"


class TlsServer(Section, frozen=True):
    cert_file: Text
    key_file: Text
    client_auth_type: Literal[
        "NoClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"
    ] = "NoClientCert"
    client_ca_file: Text | None = None
    client_allowed_sans: tuple[Text, ...] = ()
    min_version: TlsVersion = "TLS12"
    max_version: TlsVersion = "TLS13"

    def __post_init__(self) -> None:
        # With only one of the two, the file would seem to protect more than it does.
        if (self.client_auth_type == "NoClientCert") != (self.client_ca_file is None):
            raise ValueError(
                "client_ca_file and a client_auth_type that verifies go together; set both"
            )
        if self.client_allowed_sans and self.client_auth_type != "RequireAndVerifyClientCert":
            raise ValueError(
                "client_allowed_sans needs client_auth_type: RequireAndVerifyClientCert"
            )
        if self.min_version > self.max_version:
            raise ValueError("min_version is above max_version; change one")


class WebConfig(Section, frozen=True):
    # The default is UNSET and not None, so that a section whose keys are commented out is an error,
    # and does not mean plain HTTP.
    tls_server_config: TlsServer | UnsetType = UNSET
    # Checked in `__post_init__`, because the loader's errors quote the value, which may be a
    # password.
    basic_auth_users: Any = UNSET

    def __post_init__(self) -> None:
        if not isinstance(self.basic_auth_users, dict | UnsetType):
            raise ValueError("basic_auth_users: write one indented `NAME: HASH` for each user")
        for user, password_hash in self.users.items():
            if not isinstance(user, str) or ":" in user or not user.isprintable():
                raise ValueError(
                    "basic_auth_users: a user's name must be text with no colon in it; "
                    "put a space after `NAME:`, and quote a name that looks like a number"
                )
            if not isinstance(password_hash, str) or not re.fullmatch(_BCRYPT, password_hash):
                raise ValueError(
                    f"basic_auth_users: the value for {user!r} is not a bcrypt hash; "
                    "make one with `htpasswd -nBC 10 NAME`, and copy what follows the colon"
                )

    @property
    def users(self) -> dict[str, str]:
        return self.basic_auth_users if isinstance(self.basic_auth_users, dict) else {}


def web_warnings(web: WebConfig, path: Path | None) -> Iterator[str]:
    """Warnings about a file that is valid but lets everyone in, as a truncated one does."""
    if web.basic_auth_users == {}:
        yield f"{path}: basic_auth_users is empty, so no password is asked for"
    elif path and web == WebConfig():
        yield f"{path} sets nothing, so there is no TLS and no password is asked for"


def without_secrets(message: str) -> str:
    """Hide secrets in an error: a misplaced hash, or a password taken for a YAML alias or tag."""
    message = re.sub(r"(alias|tag) (['\"]).*\2", r"\1", message)
    return re.sub(r"\$2\w?\$[\w$./]+", "<hash>", message)
