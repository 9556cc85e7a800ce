"""Puts the exporter's parts together, and swaps those that a new configuration changes."""

import asyncio
import logging
import os
import socket
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mlx_exporter.cables.survey_file import SurveyFile
from mlx_exporter.catalogue.finding import HEALTH_PATH, HISTORY_PATH
from mlx_exporter.config.schema import PACKAGED_STATE, Config
from mlx_exporter.config.web import WebConfig
from mlx_exporter.counting.checkpointer import Checkpointer
from mlx_exporter.counting.recorder import ThisHost
from mlx_exporter.daemon.services import Service, Services
from mlx_exporter.health.excess import WATCH_SECONDS
from mlx_exporter.health.judge import Health, Inputs, Judge, SharedHealth
from mlx_exporter.health.observation import Invocation
from mlx_exporter.host.boot import BootReader
from mlx_exporter.host.ethtool import EthtoolPoller
from mlx_exporter.host.reader import HostReader
from mlx_exporter.host.settings import SettingsReader
from mlx_exporter.host.sysfs import Roots
from mlx_exporter.jobs.poller import JobPoller
from mlx_exporter.jobs.queue_pairs import QueuePairWatch
from mlx_exporter.jobs.usage import Usage
from mlx_exporter.metrics.collectors import Parts, scrape_of
from mlx_exporter.metrics.ethtool import is_exported
from mlx_exporter.metrics.process import Reloads
from mlx_exporter.metrics.scrape import PROFILES
from mlx_exporter.probes.protocol import Authenticator, Credentials, PortInfo
from mlx_exporter.probes.responder import Responder, port_infos_of
from mlx_exporter.probes.schedule import SavedResults, Scheduler
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.tasks import Tasks
from mlx_exporter.runtime.worker import Worker
from mlx_exporter.store.folder import StateInUseError, folder_for
from mlx_exporter.store.state import Changes, State
from mlx_exporter.store.store import DISK_TIMEOUT_SECONDS, Store
from mlx_exporter.web.routes import ResponderRoute, Routes
from mlx_exporter.web.server import Guard, Handler, Response, Server, json_response
from mlx_exporter.web.status import StatusPages
from mlx_exporter.web.tls import Tls

if TYPE_CHECKING:
    from mlx_exporter.web.basic_auth import BasicAuth

log = logging.getLogger(__name__)

_LOCK_RETRY_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Settings:
    """All that the exporter reads from its files, checked before any of it is used."""

    config: Config
    credentials: Credentials | None = None
    tls: Tls | None = None
    web: WebConfig = field(default_factory=WebConfig, repr=False)
    # Absolute, for the commands that findings give.
    config_file: Path | None = None
    procfs: Path | None = None
    # The demo has its own, since jobs are not read from sysfs or procfs alone.
    job_poller: type[JobPoller] = JobPoller


@dataclass(frozen=True, slots=True)
class _Responding:
    """The responder and its route, which are replaced together."""

    runner: Service
    handle: Handler

    async def run(self) -> None:
        await self.runner.run()

    def close(self) -> None:
        self.runner.close()


def _history_page(host: str, health: Health) -> Response:
    from mlx_exporter.health.reporting import report_of  # Late: few exporters are ever asked.

    return json_response(report_of(host, health).as_json())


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
        self._started_at = clock.time()
        self._services = Services(tasks)
        self._scraper = Worker("scrape")
        self._host = ThisHost(sysfs, clock)
        self._checkpointer = Checkpointer(None, self.store, self._host, clock)
        self._judge = Judge(clock, BootReader(settings.procfs, sysfs), self.store.folder.path)
        self._health: Callable[[], Health]  # Set with each configuration.
        self._scheduler: Scheduler | None = None
        self._jobs: JobPoller | None = None
        self._results = SavedResults({})
        self._responses = Counter({200: 0, 401: 0})
        self._routes = Routes(self._scraper, lambda: self._checkpointer.is_ready)
        self._server = Server(listener, self._routes.handle)

    async def start(self) -> None:
        """A disk that hangs holds up the logs, whose positions are on it, and nothing else."""
        self.apply(self._settings)
        opening = asyncio.create_task(self.store.open())
        if (await asyncio.wait([opening], timeout=DISK_TIMEOUT_SECONDS))[0]:
            await self._follow_logs(opening.result())
        else:
            log.warning("%s does not answer; logs are read once it does", self.store.folder.path)
            self._tasks.start("opening the state", lambda: self._follow_logs_late(opening))
        self._tasks.start("the server", self._server.run)

    async def close(self) -> None:
        """Call it once the tasks have ended."""
        if self._checkpointer.has_state:
            await self._checkpointer.checkpoint(is_last=True)
        await self.store.close()

    def apply(self, settings: Settings) -> None:
        """Has no `await`, so that no request meets half of a configuration."""
        self._settings, config = settings, settings.config
        name = config.hostname or socket.gethostname()
        inputs = self._inputs_for(config, settings.credentials)
        self._host.configure(name, config, inputs.jobs)
        self._checkpointer.configure(config, self._tasks)
        self._scheduler, self._jobs = inputs.scheduler, inputs.jobs
        judge = SharedHealth(partial(self._judge.judge, inputs), self._clock).given_to
        self._health = partial(judge, "responder")
        self._tasks.start("watching", partial(self._watch, inputs))
        responder = self._services.run(
            "the responder",
            (config.responder, config.devices, config.busy, settings.credentials),
            lambda: self._new_responder(config, settings.credentials, inputs.scheduler),
        )
        responses = self._responses if responder else None
        parts = Parts(
            partial(judge, "scrape"), name, self._clock, self._started_at, self.reloads, responses
        )
        status = StatusPages(
            config,
            name,
            self._checkpointer,
            partial(judge, "page"),
            inputs.scheduler,
            self._judge.last_watch,
        )
        pages = status.routes() if config.web.status_page else {}
        pages[HEALTH_PATH] = lambda: json_response({"host": name, **judge("health").as_json()})
        pages[HISTORY_PATH] = lambda: _history_page(name, judge("history"))
        self._routes.configure(
            scrape_of(inputs, parts), pages, responder.handle if responder else None
        )
        self._server.tls = settings.tls
        self._server.guard = self._guard_for(settings.web.users)
        self._server.added_headers = settings.web.http_server_config.added_headers
        self._server.rate_limit = settings.web.rate_limit

    async def _follow_logs(self, saved: State) -> None:
        await self._host.refresh()
        self._checkpointer.pipelines.configure((), None)
        self._checkpointer = checkpointer = Checkpointer(saved, self.store, self._host, self._clock)
        loop = asyncio.get_running_loop()
        watch = self._judge.restore(
            saved,
            lambda: loop.call_soon_threadsafe(self._save_soon),
            was_lost=self.store.folder.was_set_aside,
        )
        if self._jobs:
            self._jobs.restore(watch.jobs, min(watch.read_at, self._clock.time()))
        self._results = SavedResults(saved.probes)
        assert self._scheduler
        self._scheduler.restore(self._results.restored)
        checkpointer.also_saved.append(self._collect)
        self.apply(self._settings)
        self._tasks.start("naming devices", self._host.run)
        self._tasks.start("counting", checkpointer.pipelines.run)
        self._tasks.start("saving", checkpointer.run)

    def _collect(self, changes: Changes) -> None:
        assert self._scheduler
        self._judge.collect(changes, self._jobs.usage if self._jobs else Usage())
        self._results.collect(self._scheduler.statuses, changes)

    def _save_soon(self) -> None:
        self._checkpointer.pipelines.is_urgent.set()

    async def _follow_logs_late(self, opening: asyncio.Future[State]) -> None:
        while True:
            try:
                return await self._follow_logs(await opening)
            except StateInUseError:  # It is too late to refuse to start.
                await asyncio.sleep(_LOCK_RETRY_SECONDS)
                opening = asyncio.create_task(self.store.open())

    async def _watch(self, inputs: Inputs) -> None:
        """Keeps the history of a host that nobody scrapes."""
        await self._scraper.call(self._judge.watch, inputs)
        while True:
            await asyncio.sleep(WATCH_SECONDS - self._judge.idle_seconds)
            if self._judge.idle_seconds >= WATCH_SECONDS:
                await self._scraper.call(self._judge.watch, inputs)

    def _inputs_for(self, config: Config, credentials: Credentials | None) -> Inputs:
        """Each row has a part's name, the settings whose change replaces it, and its maker."""
        keep, run, sysfs, clock = self._services.keep, self._services.run, self._sysfs, self._clock
        devices, wanted, jobs = config.devices, config.collectors, config.jobs
        needs_file = PROFILES[wanted.profile].needs_file
        job_poller = self._settings.job_poller
        is_pod = "KUBERNETES_SERVICE_HOST" in os.environ
        needs_sudo = self.store.folder.path == PACKAGED_STATE and not is_pod

        def close_after_scrapes(part: HostReader | SettingsReader | SurveyFile) -> None:
            self._scraper.submit(part.close)

        return Inputs(
            config,
            checkpointer=self._checkpointer,
            invocation=Invocation(self._settings.config_file, sysfs.absolute(), needs_sudo),
            reader=keep(
                "host",
                (devices, wanted),
                lambda: HostReader(sysfs, devices, wanted, needs_file=needs_file),
                close_after_scrapes,
            ),
            # Every reload reads them anew, so that an operator need not wait to see a cure work.
            settings=keep(
                "settings",
                object(),
                lambda: SettingsReader(Roots.of(sysfs, self._settings.procfs), clock),
                close_after_scrapes,
            ),
            survey=keep(
                "survey",
                (config.survey_file, config.survey),
                lambda: SurveyFile(config),
                close_after_scrapes,
            ),
            poller=run(
                "ethtool",
                (devices, wanted),
                lambda: (
                    EthtoolPoller(sysfs, devices, wanted.ethtool_interval, is_exported)
                    if wanted.ethtool
                    else None
                ),
            ),
            jobs=run(
                "jobs",
                (devices, jobs),
                lambda: job_poller(sysfs, devices, jobs, clock) if jobs.enabled else None,
            ),
            queue_pairs=run(
                "queue pairs",
                (config.queue_pairs, jobs),
                lambda: QueuePairWatch(config, clock) if config.queue_pairs.enabled else None,
            ),
            scheduler=run(
                "probes",
                (devices, config.probes, config.busy, credentials),
                lambda: Scheduler(
                    config,
                    sysfs,
                    credentials,
                    self._scheduler,
                    self._save_soon,
                    self._judge.is_retired,
                ),
            ),
        )

    def _new_responder(
        self, config: Config, credentials: Credentials | None, scheduler: Scheduler
    ) -> _Responding | None:
        if not (config.responder.enabled and credentials):
            return None
        runner = Responder(config, self._sysfs, credentials, scheduler.run_lock, self._port_infos)
        route = ResponderRoute(Authenticator(credentials.secret), runner, self._responses)
        return _Responding(runner, route.handle)

    def _guard_for(self, password_hashes: Mapping[str, str]) -> Guard | None:
        def new() -> "BasicAuth | None":
            if not password_hashes:
                return None
            from mlx_exporter.web.basic_auth import BasicAuth  # Late: it is off on most hosts.

            return BasicAuth()

        if not (auth := self._services.run("checking passwords", bool(password_hashes), new)):
            return None
        auth.configure(password_hashes)
        return auth.refusal

    async def _port_infos(self) -> tuple[PortInfo, ...]:
        health = await self._scraper.call(self._health)
        return port_infos_of(
            health.seen.snapshot, health.seen.cabling, health.findings, self._settings.config.expect
        )
