"""Runs the exporter until a signal, and reloads it on SIGHUP."""

import asyncio
import logging
import signal
import socket
from collections.abc import Callable
from pathlib import Path

from mlx_exporter.config.values import ConfigError
from mlx_exporter.daemon.wiring import Exporter, Settings
from mlx_exporter.runtime.clock import Clock
from mlx_exporter.runtime.resources import allow_descriptors, trim_heap_periodically
from mlx_exporter.runtime.systemd import notify_ready, take_notify_address
from mlx_exporter.runtime.tasks import Tasks
from mlx_exporter.runtime.worker import Worker
from mlx_exporter.store.folder import folder_for
from mlx_exporter.version import __version__
from mlx_exporter.web.server import address_of

log = logging.getLogger(__name__)

_READ_SECONDS = 10


async def serve(
    settings: Settings,
    listener: socket.socket,
    sysfs: Path,
    read_settings: Callable[[], Settings] | None = None,
) -> None:
    """Without `read_settings`, SIGHUP is left alone."""
    loop, stop, hangup = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        loop.add_signal_handler(number, stop.set)
    if read_settings:
        loop.add_signal_handler(signal.SIGHUP, hangup.set)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    allow_descriptors()
    notify_address = take_notify_address()

    tasks = Tasks()
    exporter = Exporter(settings, listener, sysfs, tasks, Clock())
    try:
        await exporter.start()
        log.info("mlx-exporter %s listening on %s", __version__, address_of(listener))
        # This does not wait for `/-/ready`. A log or a state that hangs can delay that for ever,
        # and systemd would kill an exporter that still reports on the adapters.
        if notify_address:
            notify_ready(notify_address)
        tasks.start("tidying", trim_heap_periodically)
        if read_settings:
            tasks.start("reloading", lambda: _keep_reloading(exporter, read_settings, hangup))
        await stop.wait()
    finally:
        await tasks.close()
    await exporter.close()
    log.info("stopped")


async def _keep_reloading(
    exporter: Exporter, read_settings: Callable[[], Settings], hangup: asyncio.Event
) -> None:
    while await hangup.wait():
        hangup.clear()
        try:
            settings = await _read(read_settings)
            if folder_for(settings.config.state_dir) != exporter.store.folder.path:
                raise ConfigError("a new state_dir takes a restart")
            exporter.apply(settings)
        except Exception as error:
            exporter.reloads.note_failure()
            is_bug = not isinstance(error, ConfigError)
            log.error("the configuration was not reloaded: %s", error, exc_info=is_bug)
        else:
            exporter.reloads.note_success()
            log.info("the configuration was reloaded")


async def _read(read_settings: Callable[[], Settings]) -> Settings:
    worker = Worker("reload")
    try:
        async with asyncio.timeout(_READ_SECONDS):
            return await worker.call(read_settings)
    except TimeoutError:
        raise ConfigError(f"its files could not be read within {_READ_SECONDS} s") from None
    finally:
        worker.shutdown()
