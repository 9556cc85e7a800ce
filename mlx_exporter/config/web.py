"""The file of `--web.config.file`, with the Prometheus exporter toolkit's key names."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import fields

from mlx_exporter.config.values import Duration, PathText, Section, Text

TlsVersion = Literal["TLS10", "TLS11", "TLS12", "TLS13"]
ClientAuth = Literal[
    "NoClientCert",
    "RequestClientCert",
    "RequireAnyClientCert",
    "RequireClientCert",
    "VerifyClientCertIfGiven",
    "RequireAndVerifyClientCert",
]
# The types that refuse a client with no certificate, and those that refuse no client.
REQUIRING = "RequireAnyClientCert", "RequireClientCert", "RequireAndVerifyClientCert"
UNCHECKED = "NoClientCert", "RequestClientCert"

# Go's names and OpenSSL's, for the suites of TLS 1.2 that Go has listed as secure in recent years.
CIPHER_SUITES = {
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256": "ECDHE-ECDSA-AES128-GCM-SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384": "ECDHE-ECDSA-AES256-GCM-SHA384",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256": "ECDHE-ECDSA-CHACHA20-POLY1305",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA": "ECDHE-ECDSA-AES128-SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA": "ECDHE-ECDSA-AES256-SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256": "ECDHE-RSA-AES128-GCM-SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384": "ECDHE-RSA-AES256-GCM-SHA384",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256": "ECDHE-RSA-CHACHA20-POLY1305",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA": "ECDHE-RSA-AES128-SHA",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA": "ECDHE-RSA-AES256-SHA",
    "TLS_RSA_WITH_AES_128_GCM_SHA256": "AES128-GCM-SHA256",
    "TLS_RSA_WITH_AES_256_GCM_SHA384": "AES256-GCM-SHA384",
    "TLS_RSA_WITH_AES_128_CBC_SHA": "AES128-SHA",
    "TLS_RSA_WITH_AES_256_CBC_SHA": "AES256-SHA",
}
# The toolkit accepts these names, but neither it nor Python can choose among them.
_TLS13_SUITES = "TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"
Curve = Literal["CurveP256", "CurveP384", "CurveP521", "X25519"]

# The headers that the toolkit allows, each with its values if it limits them.
_HEADERS = {
    "content-security-policy": (),
    "strict-transport-security": (),
    "x-content-type-options": ("nosniff",),
    "x-frame-options": ("deny", "sameorigin"),
    "x-xss-protection": (),
}
# The variant, the cost, 128 bits of salt in 22 characters, and the digest.
_BCRYPT = r"\$2[aby]\$(0[4-9]|[12][0-9]|3[01])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}"


class ToolkitSection(Section, frozen=True):
    """As in the toolkit, a key with a blank value has its default."""


class TlsServer(ToolkitSection, frozen=True):
    cert_file: PathText | None = None
    key_file: PathText | None = None
    client_ca_file: PathText | None = None
    # The same three as PEM text.
    cert: Text | None = None
    key: Text | None = None
    client_ca: Text | None = None
    client_auth_type: ClientAuth = "NoClientCert"
    client_allowed_sans: tuple[Text, ...] = ()
    min_version: TlsVersion = "TLS12"
    max_version: TlsVersion = "TLS13"
    cipher_suites: tuple[Text, ...] = ()
    prefer_server_cipher_suites: bool = True
    curve_preferences: tuple[Curve, ...] = ()

    def __post_init__(self) -> None:
        for name in "cert", "key", "client_ca":
            if getattr(self, name) and getattr(self, f"{name}_file"):
                raise ValueError(f"{name} and {name}_file are both set; keep one")
        for name in "cert", "key":
            if not (getattr(self, name) or getattr(self, f"{name}_file") or self._is_blank):
                raise ValueError(f"the key '{name}_file' is missing, and TLS needs it; add it")
        # With only one of the two, the file would seem to protect more than it does.
        has_authority = bool(self.client_ca_file or self.client_ca)
        if self.client_auth_type != "RequestClientCert" and has_authority == (
            self.client_auth_type == "NoClientCert"
        ):
            raise ValueError(
                "client_ca_file and a client_auth_type that verifies go together; set both"
            )
        if self.client_allowed_sans and self.client_auth_type not in REQUIRING:
            raise ValueError(
                "client_allowed_sans needs client_auth_type: RequireAndVerifyClientCert"
            )
        for suite in self.cipher_suites:
            if suite.upper() not in (*CIPHER_SUITES, *_TLS13_SUITES):
                raise ValueError(
                    f"cipher_suites: {suite!r:.60} is unknown or insecure; "
                    f"use Go's names, such as {next(iter(CIPHER_SUITES))}"
                )
        if self.oldest_version > self.max_version:
            raise ValueError(
                f"max_version is below {self.oldest_version}, the oldest version that the "
                "exporter, min_version and cipher_suites allow; raise it"
            )

    @property
    def _is_blank(self) -> bool:
        return all(getattr(self, field.name) == field.default for field in fields(self))

    @property
    def tls12_suites(self) -> list[str]:
        """In OpenSSL's names."""
        names = map(str.upper, self.cipher_suites)
        return [CIPHER_SUITES[name] for name in names if name in CIPHER_SUITES]

    @property
    def oldest_version(self) -> TlsVersion:
        if self.cipher_suites and not self.tls12_suites:
            return "TLS13"
        return max(self.min_version, "TLS12")

    @property
    def curve(self) -> Curve | None:
        """Python can limit a server to only one, so take the one that is most widely supported.

        Every client of TLS 1.3 must have P-256, and Debian 12's Python cannot select X25519.
        """
        return min(self.curve_preferences, key=get_args(Curve).index, default=None)

    def warnings(self) -> Iterator[str]:
        """Where the exporter does not do just what a setting says."""
        if self.min_version < "TLS12":
            yield f"min_version is {self.min_version}, but nothing older than TLS12 is served"
        if self.client_auth_type == "RequestClientCert":
            yield "RequestClientCert refuses no client, so no certificate is asked for"
        if self.client_auth_type in ("RequireAnyClientCert", "RequireClientCert"):
            yield f"{self.client_auth_type} is taken as RequireAndVerifyClientCert"
        if len(set(self.curve_preferences)) > 1:
            yield f"of curve_preferences, only {self.curve} is used"
        listed = set(map(str.upper, self.cipher_suites)).intersection(_TLS13_SUITES)
        if 0 < len(listed) < len(_TLS13_SUITES):
            yield "cipher_suites does not limit the suites of TLS13, as in the toolkit"


class HttpServer(ToolkitSection, frozen=True):
    # Only HTTP/1.1 is served, which every client of HTTP/2 falls back to.
    http2: bool = True
    headers: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.headers, dict | None):
            raise ValueError("headers: write one indented `NAME: VALUE` for each header")
        for name, value in (self.headers or {}).items():
            if (allowed := _HEADERS.get(str(name).lower())) is None:
                raise ValueError(f"headers: {name!r} cannot be set; use {', '.join(_HEADERS)}")
            if type(value) not in (str, int, type(None)) or not re.fullmatch(
                r"[\s!-~]*", str(value), re.ASCII
            ):
                raise ValueError(f"headers: the value of {name} must be ASCII text; quote it")
            if allowed and value and str(value).strip().lower() not in allowed:
                raise ValueError(f"headers: {name} must be {' or '.join(allowed)}")

    @property
    def added_headers(self) -> dict[str, str]:
        """Each as one line. X-Content-Type-Options is left out, since it is always sent."""
        return {
            name: line
            for name, value in (self.headers or {}).items()
            if value is not None and name.lower() != "x-content-type-options"
            if (line := " ".join(str(value).split()))
        }


class RateLimit(ToolkitSection, frozen=True):
    # A duration, or 0 for no limit.
    interval: str | int = 0
    burst: Annotated[int, Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        if self.seconds and not self.burst:
            raise ValueError("a burst of 0 would refuse every request; set burst to 1 or more")

    @property
    def seconds(self) -> float:
        is_off = re.fullmatch("0+[a-z]*", str(self.interval))
        return 0 if is_off else Duration.parse(self.interval)


class WebConfig(Section, frozen=True):
    # The default is UNSET, so that a section whose keys are commented out gets a warning.
    tls_server_config: TlsServer | UnsetType = UNSET
    http_server_config: HttpServer = HttpServer()
    rate_limit: RateLimit = RateLimit()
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
    def tls(self) -> TlsServer | None:
        section = self.tls_server_config
        return None if section is UNSET or section == TlsServer() else section

    @property
    def users(self) -> dict[str, str]:
        return self.basic_auth_users if isinstance(self.basic_auth_users, dict) else {}


def web_warnings(web: WebConfig, path: Path | None) -> Iterator[str]:
    """Warnings about a file that is valid, but may not do what its writer expects."""
    if web.tls:
        yield from (f"{path}: {warning}" for warning in web.tls.warnings())
    elif web.tls_server_config is not UNSET:
        yield f"{path}: tls_server_config is empty, so there is no TLS"
    if web.basic_auth_users == {}:
        yield f"{path}: basic_auth_users is empty, so no password is asked for"
    elif path and web == WebConfig():
        yield f"{path} sets nothing, so there is no TLS and no password is asked for"


def without_secrets(message: str) -> str:
    """Hide secrets in an error: a misplaced hash or key, or a password taken for YAML's syntax."""
    message = re.sub(r"-----BEGIN[^;]*", "<PEM text>", message)
    message = re.sub(r"(alias|tag) (['\"]).*\2", r"\1", message)
    return re.sub(r"\$2\w?\$[\w$./]+", "<hash>", message)
