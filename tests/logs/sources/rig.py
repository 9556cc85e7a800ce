"""The exporter's log side in this process, stepped by the test instead of by time."""

import asyncio
import math
from collections import Counter

from mlx_exporter.config.load import from_flags
from mlx_exporter.config.schema import Config
from mlx_exporter.counting.checkpointer import Checkpointer
from mlx_exporter.counting.recorder import ThisHost
from mlx_exporter.store.state import DropLabels, ErrorLabels
from mlx_exporter.store.store import Store
from tests.support.clock import SteppedClock


class Rig:
    def __init__(self, state_dir, *logs, clock=None, **keys):
        """Each of `logs` is a glob, a list of globs, or the keys of a file source."""
        self.state_dir = state_dir
        self.logs = list(logs)
        self.keys = keys
        self.clock = clock or SteppedClock()
        self._runner = asyncio.Runner()
        self.run = self._runner.run
        self.start()

    @property
    def sources(self):
        return self.checkpointer.pipelines.sources

    @property
    def source(self):
        return self.sources[0]

    def start(self):
        self.host = host = ThisHost(self.state_dir / "no-sysfs", self.clock)
        self.store = Store(self.state_dir, self.clock)
        self.checkpointer = Checkpointer(self.run(self.store.open()), self.store, host, self.clock)
        self.reload()
        self.look()
        self.checkpoint()

    def entries(self):
        return [
            {"name": f"s{number}", "type": "file", **_keys(log)}
            for number, log in enumerate(self.logs)
        ]

    def config(self):
        return from_flags({"logs": self.entries(), **self.keys}, Config)

    def reload(self):
        config = self.config()
        self.host.configure(self.keys.get("hostname", "node1"), config)
        self.checkpointer.configure(config, None)

    def crash(self):
        for source in self.sources:
            source.close()
            if source._worker._thread.ident:  # Or its open files would outlive the crash.
                source._worker._thread.join()
        self.run(self.store.close())

    def stop(self):
        self.checkpoint(is_last=True)
        self.crash()

    def restart(self):
        self.crash()
        self.start()

    def close(self):
        self.crash()
        self._runner.close()

    def rescan(self):
        for source in self.sources:
            self.run(source.rescan())

    def turn(self):
        return self.run(self.source.read_some())

    def read(self):
        async def read():
            for source in self.sources:
                while await source.read_some():
                    pass

        self.run(read())

    def look(self):
        self.rescan()
        self.read()

    def release(self, until=math.inf):
        while self.checkpointer.pipelines.release(until):
            pass

    def checkpoint(self, **options):
        self.run(self.checkpointer.checkpoint(**options))

    def published(self, kind=ErrorLabels):
        return {
            key: s for key, s in self.checkpointer.published.counts.items() if type(key) is kind
        }

    def totals(self, label="device", kind=ErrorLabels):
        totals = Counter()
        for labels, series in self.published(kind).items():
            totals[getattr(labels, label)] += series.count
        return dict(totals)

    def counts(self, label="device"):
        """Look, stop waiting for partners, and total what a scrape would then show."""
        self.look()
        self.release()
        self.checkpoint()
        return self.totals(label)

    def dropped(self):
        return self.totals("reason", DropLabels)


def _keys(log):
    if isinstance(log, dict):
        return {**log, "paths": [str(path) for path in log["paths"]]}
    return {"paths": [str(path) for path in (log if isinstance(log, list) else [log])]}
