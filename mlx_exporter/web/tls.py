"""TLS for the server."""

import logging
import os
import ssl
from asyncio.sslproto import SSLProtocol
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mlx_exporter.config.values import ConfigError
from mlx_exporter.config.web import REQUIRING, UNCHECKED, TlsServer, without_secrets

log = logging.getLogger(__name__)

_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_CURVES = {
    "CurveP256": "prime256v1",
    "CurveP384": "secp384r1",
    "CurveP521": "secp521r1",
    "X25519": "X25519",
}
_PEM_FIX = "give readable PEM files, with a key that matches the certificate and is not encrypted"


class Tls:
    """The TLS context, reloaded when its files change. Paths are relative to `config_file`."""

    def __init__(self, config: TlsServer, config_file: Path) -> None:
        self._config = config
        self._config_file = config_file
        names = config.cert_file, config.key_file, config.client_ca_file
        self._files = [config_file.parent / name for name in names if name]
        self._times = self._read_times()
        self._context = self._build()
        self._logged_error: str | None = None
        # asyncio would give every connection, a silent one too, a buffer of 256 KiB. The size is a
        # class attribute, so this changes it for all of asyncio's TLS connections in this process.
        SSLProtocol.max_size = 16 * 1024

    def context(self) -> ssl.SSLContext:
        """After the files change, every call tries to load them, until that succeeds."""
        if (times := self._read_times()) != self._times:
            try:
                self._context = self._build()
            except ConfigError as error:  # The key may be written a moment after the certificate.
                if str(error) != self._logged_error:
                    self._logged_error = str(error)
                    log.warning("%s; the earlier certificate stays in use", error)
            else:
                self._times, self._logged_error = times, None
        return self._context

    def admits(self, certificate: Mapping[str, Any] | None) -> bool:
        allowed = self._config.client_allowed_sans
        names = (name for _, name in (certificate or {}).get("subjectAltName", ()))
        return not allowed or any(name in allowed for name in names)

    def _read_times(self) -> list[int]:
        with suppress(OSError):
            return [os.stat(file).st_ctime_ns for file in self._files]
        return []

    def _build(self) -> ssl.SSLContext:
        config = self._config
        # Not `create_default_context`, which would trust the system's authorities for clients.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = _VERSIONS[config.oldest_version]
        context.maximum_version = _VERSIONS[config.max_version]
        if config.client_auth_type not in UNCHECKED:
            is_required = config.client_auth_type in REQUIRING
            context.verify_mode = ssl.CERT_REQUIRED if is_required else ssl.CERT_OPTIONAL
        if not config.prefer_server_cipher_suites:
            context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
        with self._as_config_error("cipher_suites", fix="this host's OpenSSL has none of them"):
            if config.tls12_suites:
                context.set_ciphers(":".join(config.tls12_suites))
        with self._as_config_error("curve_preferences", fix="list CurveP256 there instead"):
            if config.curve:
                context.set_ecdh_curve(_CURVES[config.curve])
        with (
            self._as_config_error(f"{self._label('cert')} and {self._label('key')}", _PEM_FIX),
            self._pem(config.cert_file, config.cert) as certificate,
            self._pem(config.key_file, config.key) as key,
        ):
            # Without a password, OpenSSL would prompt for one.
            context.load_cert_chain(certificate, key, password="")
        if config.client_ca_file or config.client_ca:
            with (
                self._as_config_error(self._label("client_ca"), _PEM_FIX),
                self._pem(config.client_ca_file, config.client_ca) as authority,
            ):
                context.load_verify_locations(authority)
        return context

    def _label(self, key: str) -> str:
        name = getattr(self._config, f"{key}_file")
        return f"{key}_file {self._config_file.parent / name}" if name else key

    @contextmanager
    def _as_config_error(self, keys: str, fix: str) -> Iterator[None]:
        """Turns a failure in the block into a `ConfigError` that names the keys and the fix."""
        try:
            yield
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or error
            message = f"{self._config_file}: cannot use {keys}: {why}; {fix}"
            raise ConfigError(without_secrets(message)) from None

    @contextmanager
    def _pem(self, name: str | None, text: str | None) -> Iterator[Path]:
        """The named file, or one in memory with the text: `ssl` takes keys only from files."""
        if name:
            yield self._config_file.parent / name
            return
        with open(os.memfd_create("pem"), "w", encoding="utf-8") as file:
            print(text, file=file, flush=True)
            yield Path(f"/proc/self/fd/{file.fileno()}")
