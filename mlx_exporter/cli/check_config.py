"""`mlx-exporter check-config`"""

import sys
from argparse import Namespace

from mlx_exporter.cli.settings import read_config, read_web_config
from mlx_exporter.config.logs import log_warnings
from mlx_exporter.config.values import ConfigError
from mlx_exporter.config.web import web_warnings
from mlx_exporter.probes.protocol import read_credentials


def run(args: Namespace) -> int:
    config = read_config(args.file)
    web = read_web_config(args.web_config_file)
    for warning in (*log_warnings(config.logs), *web_warnings(web, args.web_config_file)):
        print(f"warning: {warning}", file=sys.stderr)
    try:
        read_credentials(config.peers)
    except ConfigError as error:
        # Not an error, since the configuration may be for another host or another user.
        print(f"warning: on this host, `serve` would refuse it: {error}", file=sys.stderr)
    logs = ", ".join(entry.name for entry in config.logs) or "none"
    probes = ", ".join(probe.name for probe in config.probes) or "none"
    print(f"{args.file} is valid. Logs: {logs}. Probes: {probes}.")
    if args.web_config_file:
        print(f"{args.web_config_file} is valid. Users with a password: {len(web.users)}.")
    return 0
