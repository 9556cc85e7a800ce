"""Puts the exporter's parts together, and swaps those that a new configuration changes."""

import asyncio
import logging
import socket
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mlx_exporter.clock import Clock
from mlx_exporter.config.schema import Config
from mlx_exporter.counting.attribution import ThisHost
from mlx_exporter.counting.ledger import Ledger
from mlx_exporter.health import Health, Inputs, Judge
from mlx_exporter.host.checks.finding import HEALTH_PATH
from mlx_exporter.host.ethtool_poller import EthtoolPoller
from mlx_exporter.host.reader import HostReader
from mlx_exporter.host.survey_file import SurveyFile
from mlx_exporter.jobs.poller import JobPoller
from mlx_exporter.jobs.queue_pairs import QueuePairWatch
from mlx_exporter.metrics.ethtool import EthtoolCollector, is_exported
from mlx_exporter.metrics.host import HostCollector
from mlx_exporter.metrics.jobs import JobCollector, QueuePairCollector
from mlx_exporter.metrics.logs import LogCollector
from mlx_exporter.metrics.probes import ProbeCollector
from mlx_exporter.metrics.process import ProcessCollector
from mlx_exporter.metrics.reloads import Reloads
from mlx_exporter.metrics.scrape import Collector, Scrape
from mlx_exporter.perftest.inventory import Offer, offers_of
from mlx_exporter.perftest.protocol import Credentials
from mlx_exporter.perftest.saved import SavedResults
from mlx_exporter.perftest.schedule import Scheduler
from mlx_exporter.sources.kernel import current_boot_id
from mlx_exporter.store.folder import StateInUseError, folder_for
from mlx_exporter.store.state import Changes, State
from mlx_exporter.store.store import SAVE_SECONDS, Store
from mlx_exporter.tasks import Tasks
from mlx_exporter.web.routes import Routes
from mlx_exporter.web.server import Handler, Server, json_response
from mlx_exporter.web.status import StatusPages
from mlx_exporter.web.tls import Tls
from mlx_exporter.worker import Worker

log = logging.getLogger(__name__)

_LOCK_RETRY_SECONDS = 5
_WATCH_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Settings:
    """All that the exporter reads from its files, checked before any of it is used."""

    config: Config
    credentials: Credentials | None = None
    tls: Tls | None = None


class Exporter:
    """The parts that outlive a reload: the server, the counts, and whatever it does not change."""

    def __init__(
        self, settings: Settings, listener: socket.socket, sysfs: Path, tasks: Tasks, clock: Clock
    ) -> None:
        config = settings.config
        self.store = Store(folder_for(config.state_dir), clock)
        self.reloads = Reloads(clock)
        self._settings = settings
        self._sysfs = sysfs
        self._tasks = tasks
        self._clock = clock
        self._inputs: dict[str, tuple[object, ...]] = {}
        self._scraper = Worker("scrape")
        self._host = ThisHost(sysfs, clock)
        self._ledger = Ledger(None, self.store, self._host, clock)
        self._judge = Judge(clock, current_boot_id())
        self._health: Callable[[], Health]  # Set with each configuration.
        self._reader: HostReader | None = None
        self._poller: EthtoolPoller | None = None
        self._survey: SurveyFile | None = None
        self._jobs: JobPoller | None = None
        self._queue_pairs: QueuePairWatch | None = None
        self._scheduler: Scheduler | None = None
        self._results = SavedResults({})
        self._responder: Handler | None = None
        self._responses = Counter({200: 0, 401: 0})
        self._process = ProcessCollector()
        self._routes = Routes(self._scraper, lambda: self._ledger.is_ready)
        self._server = Server(listener, self._routes.handle)

    async def start(self) -> None:
        """A disk that hangs holds up the logs, whose positions are on it, and nothing else."""
        self.apply(self._settings)
        opening = asyncio.create_task(self.store.open())
        if (await asyncio.wait([opening], timeout=SAVE_SECONDS))[0]:
            await self._follow_logs(opening.result())
        else:
            log.warning("%s does not answer; logs are read once it does", self.store.folder.path)
            self._tasks.start("opening the state", lambda: self._follow_logs_late(opening))
        self._tasks.start("the server", self._server.run)

    async def close(self) -> None:
        """Call it once the tasks have ended."""
        if self._ledger.has_state:
            await self._ledger.checkpoint(is_last=True)
        await self.store.close()

    def apply(self, settings: Settings) -> None:
        """Has no `await`, so that no request meets half of a configuration."""
        self._settings, config = settings, settings.config
        name = config.hostname or socket.gethostname()
        self._wire_attribution(config)
        self._host.configure(name, config.devices, self._jobs)
        self._ledger.configure(config, self._tasks)
        reader, poller = self._wire_host(config)
        scheduler = self._wire_probes(config, settings.credentials)
        polled = self._survey, self._jobs, self._queue_pairs
        inputs = Inputs(config, reader, poller, self._ledger, scheduler, *polled)
        judge = partial(self._judge.judge, inputs)
        self._health = judge
        self._wire_responder(config, settings.credentials, scheduler)
        self._tasks.start("watching", partial(self._watch, judge))
        collectors: dict[str, Collector] = {
            "logs": LogCollector(self._ledger, self._clock),
            "host": HostCollector(judge, config.collectors, config.expect, name),
            "probes": ProbeCollector(scheduler, self._responses if self._responder else None),
            "config": self.reloads,
        }
        if poller:
            collectors["ethtool"] = EthtoolCollector(poller)
        if self._jobs:
            collectors["jobs"] = JobCollector(self._jobs, config.jobs.max_series)
        if watch := self._queue_pairs:
            collectors["queue_pairs"] = QueuePairCollector(watch, config.jobs.max_series)
        if config.collectors.process:
            collectors["process"] = self._process
        status = StatusPages(config, name, self._ledger, judge, scheduler)
        pages = status.routes() if config.web.status_page else {}
        pages[HEALTH_PATH] = lambda: json_response({"host": name, **judge().as_json()})
        self._routes.configure(Scrape(collectors), pages, self._responder)
        self._server.tls = settings.tls

    async def _follow_logs(self, saved: State) -> None:
        await self._host.refresh()
        self._ledger.following.configure((), None)
        self._ledger = ledger = Ledger(saved, self.store, self._host, self._clock)
        loop = asyncio.get_running_loop()
        self._judge.restore(saved, lambda: loop.call_soon_threadsafe(self._save_soon))
        self._results = SavedResults(saved.probes)
        assert self._scheduler
        self._scheduler.restore(self._results.restored)
        ledger.also_saved += self._judge.collect, self._collect_results
        self.apply(self._settings)
        self._tasks.start("naming devices", self._host.run)
        self._tasks.start("counting", ledger.following.run)
        self._tasks.start("saving", ledger.run)

    def _collect_results(self, changes: Changes) -> None:
        assert self._scheduler
        self._results.collect(self._scheduler.statuses, changes)

    def _save_soon(self) -> None:
        self._ledger.following.is_urgent.set()

    async def _follow_logs_late(self, opening: asyncio.Future[State]) -> None:
        while True:
            try:
                return await self._follow_logs(await opening)
            except StateInUseError:  # It is too late to refuse to start.
                await asyncio.sleep(_LOCK_RETRY_SECONDS)
                opening = asyncio.create_task(self.store.open())

    async def _watch(self, judge: Callable[[], Health]) -> None:
        """Keeps the history of a host that nobody scrapes."""
        await self._scraper.call(judge)
        while True:
            await asyncio.sleep(_WATCH_SECONDS - self._judge.idle_seconds)
            if self._judge.idle_seconds >= _WATCH_SECONDS:
                await self._scraper.call(judge)

    def _wire_host(self, config: Config) -> tuple[HostReader, EthtoolPoller | None]:
        wanted = config.collectors
        if self._has_changed("host", config.devices, wanted) or not self._reader:
            if self._reader:
                self._scraper.submit(self._reader.close)
            self._reader = HostReader(self._sysfs, config.devices, wanted)
            self._tasks.stop("ethtool")
            self._poller = None
            if wanted.ethtool:
                interval = wanted.ethtool_interval
                self._poller = EthtoolPoller(self._sysfs, config.devices, interval, is_exported)
                self._tasks.start("ethtool", self._poller.run, on_end=self._poller.close)
        return self._reader, self._poller

    def _wire_attribution(self, config: Config) -> None:
        if self._has_changed("survey", config.survey_file, config.survey):
            if self._survey:
                self._scraper.submit(self._survey.close)
            self._survey = SurveyFile(config)
        if self._has_changed("jobs", config.jobs, config.devices):
            self._tasks.stop("jobs")
            self._jobs = None
            if config.jobs.enabled:
                self._jobs = JobPoller(self._sysfs, config.devices, config.jobs, self._clock)
                self._tasks.start("jobs", self._jobs.run, on_end=self._jobs.close)
        if self._has_changed("queue pairs", config.queue_pairs, config.jobs):
            self._tasks.stop("queue pairs")
            self._queue_pairs = None
            if config.queue_pairs.enabled:
                self._queue_pairs = watch = QueuePairWatch(config, self._clock)
                self._tasks.start("queue pairs", watch.run, on_end=watch.close)

    def _wire_probes(self, config: Config, credentials: Credentials | None) -> Scheduler:
        inputs = config.probes, config.devices, config.busy, credentials
        if self._has_changed("probes", *inputs) or not self._scheduler:
            self._scheduler = Scheduler(
                config, self._sysfs, credentials, self._scheduler, self._save_soon
            )
            self._tasks.start("probes", self._scheduler.run, on_end=self._scheduler.close)
        return self._scheduler

    def _wire_responder(
        self, config: Config, credentials: Credentials | None, scheduler: Scheduler
    ) -> None:
        if self._has_changed(
            "responder", config.responder, config.devices, config.busy, credentials
        ):
            self._tasks.stop("the responder")
            self._responder = None
            if config.responder.enabled and credentials:
                # Imported late: it is off on most hosts.
                from mlx_exporter.perftest.gate import Gate
                from mlx_exporter.perftest.responder import Responder
                from mlx_exporter.web.responder import ResponderRoute

                runner = Responder(config, self._sysfs, credentials, scheduler.turn, self._offers)
                gate = Gate(credentials.secret)
                self._responder = ResponderRoute(gate, runner, self._responses).handle
                self._tasks.start("the responder", runner.run, on_end=runner.close)

    async def _offers(self) -> tuple[Offer, ...]:
        health = await self._scraper.call(self._health)
        return offers_of(health.snapshot, health.findings, self._settings.config.expect)

    def _has_changed(self, part: str, *inputs: object) -> bool:
        has_changed, self._inputs[part] = self._inputs.get(part) != inputs, inputs
        return has_changed
