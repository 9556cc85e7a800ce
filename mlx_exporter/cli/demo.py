"""`mlx-exporter demo`"""

import asyncio
import logging
import signal
import sys
import threading
import time
from argparse import Namespace
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from mlx_exporter.config.attribution import Jobs
from mlx_exporter.config.host import Collectors, Expectation
from mlx_exporter.config.logs import FileLog
from mlx_exporter.config.schema import Config, Web
from mlx_exporter.daemon import app
from mlx_exporter.daemon.wiring import Settings
from mlx_exporter.demo.failed_job import write_failed_job
from mlx_exporter.demo.host import DEVICES, HOST, SimulatedIncidents, SimulatedSysfs
from mlx_exporter.web.server import address_of, listen

_NOTICE = "This host is simulated. Its sysfs and logs are made up; the exporter is the real one."

_say = partial(print, flush=True)


def run(args: Namespace) -> int:
    logging.basicConfig(level="WARNING")
    # Closing the terminal sends SIGHUP. Treat it as SIGTERM, so that the folder is removed.
    signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    with listen(args.listen_address) as listener, TemporaryDirectory(prefix="mlx-demo-") as folder:
        root, address = Path(folder), address_of(listener)
        sysfs = SimulatedSysfs(root / "sys")
        incidents, stop = SimulatedIncidents(sysfs, root, _say), threading.Event()
        write_failed_job(root / "failed-job", datetime.fromtimestamp(time.time() - 3600))
        config = Config(
            state_dir=f"{root}/state",
            hostname=HOST,
            logs=(FileLog("simulated", (f"{root}/*.log",), start_at="beginning"),),
            # These would show the real host's netdevs and jobs.
            collectors=Collectors(ethtool=False, addresses=False),
            jobs=Jobs(enabled=False),
            survey_file=str(sysfs.survey_file),
            expect=(Expectation(active_ports=len(DEVICES), rate_gbps=400),),
            web=Web(show_paths=True, notice=_NOTICE),
        )
        _say(
            f"{_NOTICE}\nIt is listening on {address}; Ctrl-C stops it and removes its files.\n\n"
            f"  Status page  http://{address}/\n"
            f"  Metrics      http://{address}/metrics\n"
            f"  Logs         {sys.argv[0]} decode {root}/*.log\n"
            f"  Adapters     {sys.argv[0]} doctor --url {address}\n"
            f"  A dead job   {sys.argv[0]} postmortem {root}/failed-job\n\n"
            "Three incidents follow within ten seconds. The status page explains each.\n"
        )
        player = threading.Thread(target=incidents.play, args=[stop])
        player.start()
        try:
            asyncio.run(app.serve(Settings(config), listener, sysfs.root))
        finally:
            stop.set()
            player.join()
    return 0
