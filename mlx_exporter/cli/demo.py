"""`mlx-exporter demo`"""

import asyncio
import json
import logging
import shlex
import shutil
import signal
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from msgspec.structs import replace

from mlx_exporter.cli import fleet
from mlx_exporter.cli.arguments import parse
from mlx_exporter.cli.settings import read_config
from mlx_exporter.config.attribution import Jobs
from mlx_exporter.config.values import ConfigError
from mlx_exporter.daemon import app
from mlx_exporter.daemon.wiring import Settings
from mlx_exporter.demo.cluster import RESTARTED_LEAF, RETURNING, WITH_ACS, Cluster, add_faulty_hosts
from mlx_exporter.demo.failed_job import write_failed_job
from mlx_exporter.demo.host import HOST, SimulatedIncidents, SimulatedJobs
from mlx_exporter.demo.past import REPAIRED, UNREPAIRED, write_past
from mlx_exporter.demo.slow_job import JOB, NODES, add_slow_job
from mlx_exporter.demo.sysfs import DEVICES, SimulatedSysfs
from mlx_exporter.web.server import address_of, listen

_NOTICE = (
    "This host is simulated. Its sysfs, logs and job are made up; the exporter is the real one."
)
_CLUSTER_NOTICE = "These hosts are simulated; the checks that judge them and `fleet` are real."

_say = partial(print, flush=True)


def run(args: Namespace) -> int:
    if args.keep and not args.cluster:
        raise ConfigError("--keep goes with --cluster; one host stays up without it")
    logging.basicConfig(level="WARNING")
    return _run_cluster(keeps=args.keep) if args.cluster else _run_host(args.listen_address)


def _run_cluster(*, keeps: bool) -> int:
    for number in signal.SIGTERM, signal.SIGHUP:  # As Ctrl-C, so that the folder is removed.
        signal.signal(number, signal.default_int_handler)
    _say(_CLUSTER_NOTICE)
    with (
        TemporaryDirectory(prefix="mlx-demo-") as folder,
        closing(Cluster(Path(folder))) as cluster,
    ):
        add_faulty_hosts(cluster)
        slurm_folder = add_slow_job(cluster)
        with cluster.serving() as addresses:
            fleet.run(parse(["fleet", "--hosts-file", str(cluster.hosts_file)]))
            if not keeps:
                _say(
                    "\nTo keep the hosts up and ask them more, add --keep (for make, ARGS=--keep)."
                )
                return 0
            with suppress(KeyboardInterrupt):
                _say(_what_to_try(cluster, addresses, slurm_folder))
                threading.Event().wait()
    return 0


def _what_to_try(cluster: Cluster, addresses: Mapping[str, str], slurm_folder: Path) -> str:
    program, hosts = (
        shlex.quote(sys.argv[0]),
        f"--hosts-file {shlex.quote(str(cluster.hosts_file))}",
    )
    host, _ = next(cluster.behind(RESTARTED_LEAF))
    name, flags = host.inputs.config.hostname, host.inputs.invocation.flags
    switch = f"--switch=leaf{RESTARTED_LEAF}"
    path = f'PATH={shlex.quote(str(slurm_folder))}:"$PATH"'
    nodes = ",".join(addresses[node] for node in NODES)
    return f"""
The simulated hosts stay up until Ctrl-C. In another terminal, try:

  {program} fleet {hosts} --all
  {program} fleet {hosts} --format json
  {program} fleet {hosts} --expect
  {program} doctor --url {addresses[WITH_ACS]}
  {program} ticket --url {addresses[RETURNING]}

Clear {name} after the outage, and announce work on its switch. For another host, change the name:

  {program} repaired --outage {switch}{flags}
  {program} maintenance --for 2h {switch}{flags}

Find what slows a job, with a stand-in for Slurm's scontrol:

  {path} {program} fleet --job {JOB} --hosts {nodes}

Each host has /metrics and a status page, such as http://{addresses[RETURNING]}/
To scrape them all, give a Prometheus on this machine this in place of static_configs:

    file_sd_configs: [{{files: [{json.dumps(str(cluster.targets_file))}]}}]

Do so within four minutes, or it misses the outage and pages for each of its links."""


def _run_host(listen_address: str) -> int:
    # Closing the terminal sends SIGHUP. Treat it as SIGTERM, so that the folder is removed.
    signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    with listen(listen_address) as listener, TemporaryDirectory(prefix="mlx-demo-") as folder:
        root, address = Path(folder), address_of(listener)
        sysfs = SimulatedSysfs(root)
        sysfs.add_counters_and_sensors()
        incidents, stop = SimulatedIncidents(sysfs, root, _say), threading.Event()
        write_failed_job(root / "failed-job", datetime.fromtimestamp(time.time() - 3600))
        config_file = _write_config(root, sysfs)
        # The file leaves jobs off, or a command that is given it would show the real host's.
        config = replace(read_config(config_file), jobs=Jobs())
        write_past(sysfs, config, root / "state", time.time())
        settings = Settings(
            config, config_file=config_file, procfs=sysfs.procfs, job_poller=SimulatedJobs
        )
        _say(
            f"{_NOTICE}\nIt is listening on {address}; Ctrl-C stops it and removes its files.\n\n"
            f"  Status page  http://{address}/\n"
            f"  Metrics      http://{address}/metrics\n"
            f"  Logs         {sys.argv[0]} decode {root}/*.log\n"
            f"  Adapters     {sys.argv[0]} doctor --url {address}\n"
            f"  A dead job   {sys.argv[0]} postmortem {root}/failed-job\n\n"
            f"The link of {REPAIRED} has flapped, and was repaired. That of {UNREPAIRED} waits for "
            "you:\nthe status page has the command that records its repair.\n"
            f"{_how_to_run_commands()}\n"
            "Three incidents follow within ten seconds. The status page explains each.\n"
        )
        player = threading.Thread(target=incidents.play, args=[stop])
        player.start()
        try:
            asyncio.run(app.serve(settings, listener, sysfs.root))
        finally:
            stop.set()
            player.join()
    return 0


def _write_config(root: Path, sysfs: SimulatedSysfs) -> Path:
    """A file, so that the commands on the status page can find this exporter's state."""
    logs = {"name": "simulated", "type": "file", "paths": [f"{root}/*.log"]}
    config = {
        "state_dir": f"{root}/state",
        "hostname": HOST,
        "logs": [{**logs, "start_at": "beginning"}],
        # These would show the real host's netdevs.
        "collectors": {"ethtool": False, "addresses": False},
        "jobs": {"enabled": False},
        "survey_file": str(sysfs.survey_file),
        "expect": [{"active_ports": len(DEVICES), "rate_gbps": 400}],
        "web": {"show_paths": True, "notice": _NOTICE},
    }
    path = root / "config.yml"
    path.write_text(yaml.safe_dump(config))
    return path


def _how_to_run_commands() -> str:
    """`make demo` runs a program that is not on the PATH."""
    if shutil.which("mlx-exporter"):
        return ""
    folder = shlex.quote(str(Path(sys.argv[0]).absolute().parent))
    return f'To paste the page\'s commands, first run: export PATH={folder}:"$PATH"\n'
