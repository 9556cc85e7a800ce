"""Tells systemd that the service has started, as `Type=notify` asks. See sd_notify(3)."""

import logging
import os
import socket

log = logging.getLogger(__name__)


def take_notify_address() -> str | None:
    """Removes it from the environment, or children such as journalctl would send to it too."""
    return os.environ.pop("NOTIFY_SOCKET", None)


def notify_ready(address: str) -> None:
    # An `@` stands for the zero byte that begins an abstract address.
    target = f"\0{address[1:]}" if address.startswith("@") else address
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(b"READY=1", target)
    except OSError as error:
        log.warning("cannot tell systemd at %s that the exporter is ready: %s", address, error)
