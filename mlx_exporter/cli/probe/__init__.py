"""`mlx-exporter probe`"""

import json
import logging
from argparse import Namespace

from msgspec.structs import replace

from mlx_exporter.cli import terminal
from mlx_exporter.cli.interruption import run_interruptibly
from mlx_exporter.cli.probe import report as probe_report
from mlx_exporter.cli.settings import probe_keys, read_config
from mlx_exporter.config.load import from_flags
from mlx_exporter.config.probes import Probe
from mlx_exporter.config.schema import Config
from mlx_exporter.config.values import ConfigError, is_glob
from mlx_exporter.probes.protocol import read_credentials
from mlx_exporter.probes.report import grade, path
from mlx_exporter.probes.result import ProbeResult
from mlx_exporter.probes.schedule import Scheduler


def run(args: Namespace) -> int:
    # The report says all that the warnings would.
    logging.basicConfig(
        level="DEBUG" if args.log_level == "debug" else "ERROR", format="%(message)s"
    )
    config = _chosen(read_config(args.config_file), args)
    scheduler = Scheduler(config, args.sysfs, read_credentials(config.peers))
    results: list[tuple[Probe, ProbeResult]] = []
    if interrupted := run_interruptibly(
        _run_all(scheduler, results, is_json=args.format == "json")
    ):
        return interrupted
    if args.format != "json":
        probe_report.show(terminal.console(), results)
    accepted = ("ok",) if args.fail_on_skip else ("ok", "skipped")
    return int(any(grade(*pair) not in accepted for pair in results))


def _chosen(config: Config, args: Namespace) -> Config:
    keys = probe_keys(args)
    if keys and (args.names or "device" not in keys):
        raise ConfigError("flags describe a probe of their own: give --device, and no probe's name")
    name = "matched" if is_glob(device := str(keys.get("device"))) else device
    probes = [from_flags({"name": name, **keys}, Probe)] if keys else list(config.probes)
    known = [probe.name for probe in probes]
    if unknown := [name for name in args.names if name not in known]:
        raise ConfigError(
            f"no probe is named {unknown[0]!r}; there are: {', '.join(known) or 'none'}"
        )
    if not probes:
        raise ConfigError("nothing to run; give --config.file with probes, or --device")
    peers = replace(config.peers, secret_file=args.secret_file or config.peers.secret_file)
    if any(probe.peer for probe in probes) and not peers.secret_file:
        raise ConfigError("--peer needs the secret that the peer has; give --secret-file")
    # Someone has asked for a run now.
    chosen = tuple(
        replace(probe, skip_when_busy=args.skip_when_busy)
        for probe in probes
        if not args.names or probe.name in args.names
    )
    return replace(config, probes=chosen, peers=peers)


async def _run_all(
    scheduler: Scheduler, results: list[tuple[Probe, ProbeResult]], *, is_json: bool
) -> None:
    progress = terminal.console(stderr=True)
    probes = [status.probe for status in scheduler.statuses]
    for number, probe in enumerate(probes, 1):
        doing = f"[{number}/{len(probes)}] {probe.name}: {probe.test}, {path(probe)}"
        if not progress.is_terminal:
            progress.print(doing)
        with progress.status(terminal.prose(doing)):
            result = await scheduler.run_once(probe)
        if is_json:
            print(json.dumps(probe_report.as_json(probe, result)), flush=True)
        results.append((probe, result))
