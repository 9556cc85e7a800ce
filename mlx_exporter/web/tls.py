"""TLS for the server."""

import logging
import os
import ssl
from asyncio.sslproto import SSLProtocol
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlx_exporter.config.values import ConfigError
from mlx_exporter.config.web import TlsServer

log = logging.getLogger(__name__)

_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_VERIFY = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}


class Tls:
    """The TLS context, reloaded when its files change. Paths are relative to `config_file`."""

    def __init__(self, config: TlsServer, config_file: Path) -> None:
        self._config = config
        self._config_file = config_file
        names = config.cert_file, config.key_file, config.client_ca_file
        self._files = [config_file.parent / name for name in names if name]
        self._times = self._read_times()
        self._context = self._build()
        # asyncio would give every connection, a silent one too, a buffer of 256 KiB.
        SSLProtocol.max_size = 16 * 1024

    def context(self) -> ssl.SSLContext:
        if (times := self._read_times()) != self._times:
            self._times = times
            try:
                self._context = self._build()
            except ConfigError as error:  # The key may be written a moment after the certificate.
                log.warning("%s; the earlier certificate stays in use", error)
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
        config, (certificate, key, *authority) = self._config, self._files
        # Not `create_default_context`, which would trust the system's authorities for clients.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = _VERSIONS[config.min_version]
        context.maximum_version = _VERSIONS[config.max_version]
        context.verify_mode = _VERIFY[config.client_auth_type]
        keys = f"cert_file {certificate} and key_file {key}"
        try:
            # Without a password, OpenSSL would prompt for one.
            context.load_cert_chain(certificate, key, password="")
            if authority:
                keys = f"client_ca_file {authority[0]}"
                context.load_verify_locations(authority[0])
        except OSError as error:
            raise ConfigError(
                f"{self._config_file}: cannot use {keys}: {error.strerror}; "
                "name readable PEM files, the key matching and not encrypted"
            ) from None
        return context
