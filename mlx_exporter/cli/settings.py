"""The configuration and the host that a command's flags ask for."""

import logging
import os
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from mlx_exporter.config.device_lists import DeviceList
from mlx_exporter.config.host import Collectors
from mlx_exporter.config.schema import Config
from mlx_exporter.config.values import ConfigError, Section
from mlx_exporter.config.web import WebConfig, without_secrets
from mlx_exporter.host.reader import HostReader
from mlx_exporter.host.snapshot import Snapshot

S = TypeVar("S", bound=Section)

_DEADLINE_SECONDS = 5


def read_config(path: Path | None) -> Config:
    return Config() if path is None else read_file(path, Config)


def read_web_config(path: Path | None) -> WebConfig:
    try:
        return WebConfig() if path is None else read_file(path, WebConfig)
    except ConfigError as error:
        raise ConfigError(without_secrets(str(error))) from None


def read_file(path: Path, schema: type[S]) -> S:
    from mlx_exporter.config.load import load  # An exporter with no file needs no YAML parser.

    return load(path, schema)


def probe_keys(args: Namespace) -> dict[str, object]:
    """The keys of a probe that were given as flags."""
    return {
        name.removeprefix("probe_"): value
        for name, value in vars(args).items()
        if name.startswith("probe_") and value is not None
    }


def device_list(flag: str, words: Sequence[str]) -> DeviceList:
    try:
        return DeviceList.parse(",".join(words))
    except ValueError as error:
        raise ConfigError(f"{flag}: {error}") from None


def read_host(sysfs: Path, config: Config) -> Snapshot:
    if not os.path.isdir(sysfs):
        raise ConfigError(
            f"--path.sysfs {sysfs}: no such folder can be read; name where sysfs is mounted"
        )
    logging.disable(logging.WARNING)  # The commands report these problems themselves.
    # Use the default collectors: a site turns one off only to avoid duplicate metrics.
    reader = HostReader(sysfs, config.devices, Collectors(), deadline_seconds=_DEADLINE_SECONDS)
    with closing(reader):
        return reader.read()
