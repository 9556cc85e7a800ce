"""`mlx-exporter serve`"""

import asyncio
import logging
from argparse import Namespace

from msgspec.structs import replace

from mlx_exporter.cli.settings import read_config, read_web_config
from mlx_exporter.config.logs import FileLog, log_warnings
from mlx_exporter.config.schema import Config
from mlx_exporter.config.values import ConfigError, expand_glob
from mlx_exporter.config.web import web_warnings
from mlx_exporter.daemon import app
from mlx_exporter.daemon.wiring import Settings
from mlx_exporter.probes.protocol import read_credentials
from mlx_exporter.runtime.resources import prepare_heap
from mlx_exporter.web.server import listen
from mlx_exporter.web.tls import Tls

_FOLLOW_SOURCE = "follow"


def run(args: Namespace) -> int:
    logging.basicConfig(
        level=args.log_level.upper(),
        format="%(asctime)s %(levelname)s %(message)s",
        datefmt="%Y-%m-%dT%H:%M:%S%z",
    )
    settings = _read_settings(args)
    prepare_heap()
    with listen(args.listen_address) as listener:
        asyncio.run(app.serve(settings, listener, args.sysfs, lambda: _read_settings(args)))
    return 0


def _read_settings(args: Namespace) -> Settings:
    config = _following(read_config(args.config_file), args.follow)
    web = read_web_config(args.web_config_file)
    for warning in (*log_warnings(config.logs), *web_warnings(web, args.web_config_file)):
        logging.warning("%s", warning)
    tls = Tls(web.tls, args.web_config_file) if web.tls else None
    config_file = args.config_file and args.config_file.absolute()
    credentials = read_credentials(config.peers)
    return Settings(config, credentials, tls, web, config_file, args.procfs)


def _following(config: Config, globs: list[str]) -> Config:
    if not globs:
        return config
    if not all(globs):
        raise ConfigError("--follow needs a glob, such as '/var/log/*.log'")
    if any(entry.name == _FOLLOW_SOURCE for entry in config.logs):
        raise ConfigError(
            f"--follow adds a source named {_FOLLOW_SOURCE!r}; rename the one in logs"
        )
    return replace(
        config, logs=(*config.logs, FileLog(_FOLLOW_SOURCE, tuple(map(expand_glob, globs))))
    )
