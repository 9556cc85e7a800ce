"""`mlx-exporter ticket`"""

import socket
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from mlx_exporter.cli import local
from mlx_exporter.cli.remote import ask_history
from mlx_exporter.cli.ticket.bundle import write_bundle
from mlx_exporter.cli.ticket.kernel import kernel_lines
from mlx_exporter.cli.ticket.text import ticket_text
from mlx_exporter.config.logs import KmsgLog
from mlx_exporter.health.report import (
    AdapterReport,
    EpisodeReport,
    FindingReport,
    HostReport,
    LinkReport,
    WindowReport,
)
from mlx_exporter.health.reporting import report_of
from mlx_exporter.logs.sources.claims import current_boot_id
from mlx_exporter.runtime.wording import printable

P = TypeVar("P", LinkReport, FindingReport, EpisodeReport, WindowReport)

_HOW_TO_GET_HISTORY = (
    "For the history, run `sudo mlx-exporter ticket`, "
    "or `mlx-exporter ticket --url http://127.0.0.1:19683`."
)


def run(args: Namespace) -> int:
    if args.url is None:
        host = local.LocalHost(args, needs_state=False)
        report = report_of(host.config.hostname or socket.gethostname(), host.judge())
        why_no_history = f"{host.why_no_history}. {_HOW_TO_GET_HISTORY}"
    else:
        report = ask_history(args.url, args.credentials_file)
        why_no_history = "the exporter cannot read its state directory. Check that disk."
    report = replace(report, adapters=_covered(report.adapters, args.device))
    if args.bundle:
        write_bundle(args.bundle, report, why_no_history, _kernel_log(args, report))
        _tell(f"Wrote {args.bundle}.")
    print(ticket_text(report, why_no_history), end="")
    return 0


def _covered(adapters: tuple[AdapterReport, ...], word: str | None) -> tuple[AdapterReport, ...]:
    if word is None:
        return tuple(filter(_has_fault, adapters)) or adapters
    known = {
        index: local.KnownDevice(
            own.label, own.pci_address, own.state == "lost", [link.link for link in own.links]
        )
        for index, own in enumerate(adapters)
    }
    return tuple(
        _only_ports(adapters[index], ports) if ports else adapters[index]
        for index, ports in local.find_devices([word], known).items()
    )


def _has_fault(adapter: AdapterReport) -> bool:
    return any(finding.severity != "info" for finding in adapter.findings) or any(
        episode.ended_at is None for episode in adapter.episodes
    )


def _only_ports(adapter: AdapterReport, ports: tuple[str, ...]) -> AdapterReport:
    """Keeps what is of the whole adapter, and a bond's members."""
    others = {own.link for own in adapter.links if own.link.isdigit()} - set(ports)

    def kept(parts: Iterable[P]) -> tuple[P, ...]:
        return tuple(part for part in parts if part.link not in others)

    return replace(
        adapter,
        ports=tuple(own for own in adapter.ports if str(own.number) in ports),
        links=kept(adapter.links),
        findings=kept(adapter.findings),
        episodes=kept(adapter.episodes),
        windows=kept(adapter.windows),
    )


def _kernel_log(args: Namespace, report: HostReport) -> list[str]:
    """Only the boot id shows that an exporter runs on this kernel. A name or address cannot."""
    if args.url is not None and not (report.boot_id and report.boot_id == current_boot_id()):
        why = f"{report.host} is not known to be this machine; run this command there"
    else:
        logs = local.exporter_config(args.config_file).logs
        path = next((log for log in logs if isinstance(log, KmsgLog)), KmsgLog("kernel")).path
        try:
            return kernel_lines(path, report.adapters)
        except OSError as error:
            hint = "; run this with sudo" if isinstance(error, PermissionError) else ""
            why = f"cannot read {path}: {error.strerror or error}{hint}"
    _tell(f"warning: the bundle has no kernel lines: {why}.")
    return [f"# The bundle has no kernel lines: {why}."]


def _tell(message: str) -> None:
    print(printable(message), file=sys.stderr)
