"""`mlx-exporter survey`"""

import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from mlx_exporter.cables.cabling import Cable, Flaw, Light, Link, Neighbor, Signal, Survey
from mlx_exporter.cables.neighbors import key_of, read_name_map
from mlx_exporter.cables.survey_file import read_survey, survey_lock, write_survey
from mlx_exporter.cables.surveyor import Surveyor, physical_ports_of
from mlx_exporter.cables.tools import as_line
from mlx_exporter.cli import terminal
from mlx_exporter.cli.settings import read_config, read_host
from mlx_exporter.config.values import ConfigError
from mlx_exporter.host.boot import read_boot_id
from mlx_exporter.host.settings import read_topology
from mlx_exporter.host.sysfs import Roots
from mlx_exporter.runtime.wording import plural, printable, span

_PACKAGES = {"smpquery": "infiniband-diags", "lldpctl": "lldpd", "mlxlink": "mstflint, or MFT"}


def run(args: Namespace) -> int:
    config = read_config(args.config_file)
    map_path = args.node_name_map or config.survey.node_name_map
    path = Path(config.survey_path)
    snapshot = read_host(args.sysfs, config)
    roots = Roots.of(args.sysfs, args.procfs)
    configs = dict(read_topology(roots, snapshot).configs)
    try:
        with survey_lock(path):
            before = read_survey(str(path))
            known = () if isinstance(before, Flaw) else before.links
            names, mistake = _names(map_path, known)
            survey = Surveyor(names, config.survey.timeout, time.time()).survey(
                snapshot,
                physical_ports_of(args.sysfs, snapshot),
                [replace(link, silence=None) for link in known] if args.retry else known,
            )
            survey = replace(
                survey, pci_configs=configs, boot_id=as_line(read_boot_id(roots.procfs))
            )
            write_survey(path, survey)
    except OSError as error:
        fix = "run this as root, or set survey_file in the configuration"
        raise ConfigError(f"cannot write {path}: {error.strerror}; {fix}") from None
    if isinstance(before, Flaw) and before.problem != "missing":
        _warn(f"{before.message} It was replaced, and what it remembered is lost.")
    for name in snapshot.unresponsive:
        _warn(f"{name} does not answer, so it was not surveyed")
    for refusal in survey.refusals:
        where = f" on {refusal.device}" if refusal.device else ""
        fix = "" if refusal.device else f"; install {_PACKAGES[refusal.tool]}"
        _warn(f"{refusal.tool}{where}: {refusal.message}{fix}")
    if (
        "lldpctl" in survey.tools
        and not any(r.tool == "lldpctl" for r in survey.refusals)
        and not all(link.neighbor for link in survey.links)
    ):
        _warn("some ports have no neighbour; on Ethernet, see that the switch sends LLDP")
    if args.format == "json":
        print(msgspec.json.format(msgspec.json.encode(survey)).decode())
    else:
        _show(survey, path)
    if mistake:
        _warn(f"{mistake}. The switches keep the names that they had.")
    return 2 if mistake else 0


def _names(path: str | None, known: Sequence[Link]) -> tuple[dict[int | None, str], str | None]:
    """The switches' names, and any error in the map. With an error, the last survey's names stay.

    A fleet shares one map, so a typo in it must not stop every host's survey.
    """
    try:
        return read_name_map(path) if path else {}, None
    except ConfigError as error:
        neighbors = (link.neighbor for link in known if link.neighbor)
        return {key_of(n.switch_id): n.alias for n in neighbors if n.alias}, str(error)


def _warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def _show(survey: Survey, path: Path) -> None:
    output, table = terminal.console(), terminal.table("Port", "Switch port", "Cable", "Signal")
    for link in survey.links:
        cells = (
            " ".join(filter(None, [f"{link.device}/{link.port}", link.member])),
            _seen(link.neighbor, str(link.neighbor), survey.time),
            _seen(link.cable, link.cable.serial_number if link.cable else "", survey.time),
            _signal(link),
        )
        table.add_row(*map(printable, cells))
    output.print(table if survey.links else "There is no RDMA port to survey.")
    output.print(printable(f"Written to {path}."), soft_wrap=True)


def _seen(thing: Neighbor | Cable | None, name: str, now: float) -> str:
    if not thing:
        return "unknown"
    return name if thing.seen_at == now else f"{name} (last seen {span(now - thing.seen_at)} ago)"


def _signal(link: Link) -> str:
    if not (signal := link.signal):
        return "unknown"
    errors = signal.effective_errors
    parts = [
        "up" if signal.is_up else "down",
        f"{signal.width} lanes in use" if _is_narrow(signal) else None,
        None if errors is None else f"{plural(errors, 'error')} after FEC",
        *(_outside(side, light) for side, light in signal.lights().items()),
        signal.diagnosis and f"firmware says: {signal.diagnosis}",
    ]
    return "; ".join(filter(None, parts))


def _is_narrow(signal: Signal) -> bool:
    lights = signal.lights().values()
    return signal.is_up and any(0 < (signal.width or 0) < len(light.lanes) for light in lights)


def _outside(side: str, light: Light) -> str:
    lanes = ", ".join(f"lane {lane} at {dbm:g} dBm" for lane, dbm in light.outside_limits().items())
    return lanes and f"{side} light outside its limits: {lanes}"
