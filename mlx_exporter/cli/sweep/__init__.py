"""`mlx-exporter sweep`"""

import json
import sys
from argparse import Namespace

from msgspec.structs import replace

from mlx_exporter.cli import terminal
from mlx_exporter.cli.host_lists import EXAMPLE, parse_hosts
from mlx_exporter.cli.interruption import run_interruptibly
from mlx_exporter.cli.settings import device_list, probe_keys, read_config
from mlx_exporter.cli.sweep import report as sweep_report
from mlx_exporter.config.load import from_flags
from mlx_exporter.config.probes import Probe
from mlx_exporter.config.values import ConfigError, Duration, split_list
from mlx_exporter.probes.protocol import read_credentials
from mlx_exporter.probes.sweep.runner import SweepClient, SweepPlan, SweepRunner
from mlx_exporter.probes.sweep.verdicts import conclude
from mlx_exporter.runtime.resources import allow_descriptors
from mlx_exporter.runtime.wording import printable

# The default timeout is the test's duration plus this. It is short, because a round lasts as long
# as its slowest pair, and perftest can hang on a dead link.
_SECONDS_TO_START = 25
_FEWEST_SECONDS_TO_START = 5


def run(args: Namespace) -> int:
    plan = _plan(args)
    peers = read_config(args.config_file).peers
    peers = replace(peers, secret_file=args.secret_file or peers.secret_file)
    if not (credentials := read_credentials(peers)):
        raise ConfigError(
            "a sweep needs the hosts' secret; give --secret-file, or --config.file with "
            "peers.secret_file"
        )
    allow_descriptors()
    runner = SweepRunner(plan, SweepClient(credentials), _say)
    interrupted = run_interruptibly(runner.run())
    conclusion = conclude(runner.results)
    if args.format == "json":
        print(json.dumps(sweep_report.as_json(runner.results, conclusion)))
    else:
        sweep_report.show(terminal.console(), plan.probe, runner.results, conclusion)
    return interrupted or int(not conclusion.is_all_good)


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def _plan(args: Namespace) -> SweepPlan:
    if len(hosts := parse_hosts(",".join(args.hosts), "--hosts")) < 2:
        raise ConfigError(f"--hosts: a sweep needs two hosts or more; {EXAMPLE}")
    devices = device_list("--devices", args.devices or ["*"])
    given = probe_keys(args)
    keys = {"name": "sweep", "device": "any", "timeout": "1h", **given}
    gpus = split_list(args.cuda_devices or "")
    # Build a probe for each GPU, so that the number is checked like a probe's `cuda_device`.
    probes = [from_flags({**keys, "cuda_device": gpu}, Probe) for gpu in gpus]
    probe = probes[0] if probes else from_flags(keys, Probe)
    if probe.cuda_dmabuf and not gpus:
        raise ConfigError("--cuda-dmabuf applies to GPU memory; give --cuda-device too")
    if probe.timeout < (least := probe.workload.seconds + _FEWEST_SECONDS_TO_START):
        raise ConfigError(f"--timeout leaves the test no time to start; give at least {least}s")
    if "timeout" not in given:
        probe = replace(probe, timeout=Duration(probe.workload.seconds + _SECONDS_TO_START))
    return SweepPlan(hosts, split_list(devices), probe, [int(gpu) for gpu in gpus])
