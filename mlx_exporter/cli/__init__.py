"""The command line. A command's module is imported only when it runs, and has `run(args)`."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from mlx_exporter.cli.arguments import parse
from mlx_exporter.config.values import ConfigError


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(sys.argv[1:] if argv is None else argv)
    if args.command == "serve":  # Until it is ready to reload, SIGHUP would kill it.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    command = import_module(f"mlx_exporter.cli.{args.command.replace('-', '_')}")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    status = 128 + signal.SIGPIPE
    try:
        status = command.run(args)
        print(end="", flush=True)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (ConfigError, OSError) as error:
        # Discard buffered output, or Python would try to write it again at exit, and fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if not isinstance(error, BrokenPipeError):  # As in `mlx-exporter decode log | head`.
            print(f"mlx-exporter: {error}", file=sys.stderr)
            return 2
    return status
