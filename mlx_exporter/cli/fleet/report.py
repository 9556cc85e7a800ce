"""Prints a review as one screen. All text that came from a host passes through `_plain`."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from textwrap import wrap
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from mlx_exporter.catalogue.checks import CHECKS
from mlx_exporter.catalogue.finding import SEVERITIES
from mlx_exporter.catalogue.settings import VERSIONS
from mlx_exporter.fleet.differences import Difference
from mlx_exporter.fleet.faults import Fault, Wait, finds_fault_with, is_only_in_maintenance
from mlx_exporter.fleet.hosts import Host, Silent
from mlx_exporter.fleet.kinds import ranked
from mlx_exporter.fleet.outages import Shared
from mlx_exporter.fleet.review import Review
from mlx_exporter.fleet.traffic import Standout, Traffic
from mlx_exporter.jobs.slurm_records import SlurmJob
from mlx_exporter.runtime.hostlists import fold, is_name
from mlx_exporter.runtime.wording import plural, printable, span

_LINES_IN_A_SECTION = 10
_HOSTS_WIDTH, _DEVICES_WIDTH, _LEAST_TEXT_WIDTH = 30, 40, 20
_VALUE_LENGTH, _MESSAGE_LENGTH = 80, 240
_MOST_VALUES = 4
_STYLES = {"critical": "bold red", "warning": "yellow"}
_WAITS: dict[Wait, str] = {
    "unrepaired": "never repaired, and kept out. After the repair: mlx-exporter repaired DEVICE",
    "on_trial": "new cable or adapter, on trial for an hour",
    "maintenance": "in maintenance",
}
_ROLES = {"cause": "likely cause", "idle": "idle rail", "victim": "victim"}


class Line(NamedTuple):
    hosts: Sequence[Host | Silent]
    text: str
    style: str = ""
    # It is printed whole on a line of its own, so that it can be copied.
    command: str | None = None


def print_review(output: Console, result: Review, job: SlurmJob | None, *, shows_all: bool) -> None:
    sections = {
        "Traffic": list(_traffic(result.traffic)) if result.traffic else [],
        "Unwell": _unwell(result),
        "Different": list(_different(result)),
        "Returning": list(_returning(result)),
        "Waiting": list(_waiting(result)),
        "Silent": list(_silent(result.silent)),
    }
    is_quiet = not (any(sections.values()) or (result.traffic and result.traffic.slow))
    output.print(_headline(result, is_quiet=is_quiet), style="bold", soft_wrap=True)
    if job and (said := _of_job(job, result.traffic)):
        output.print(said)
    shown = {
        title: own if shows_all else own[:_LINES_IN_A_SECTION] for title, own in sections.items()
    }
    most = 10**9 if shows_all else _HOSTS_WIDTH
    widths = (len(_folded(line.hosts, most)) for own in shown.values() for line in own)
    width = min(max(widths, default=0), _HOSTS_WIDTH + 10)
    for title, lines in shown.items():
        if lines:
            output.print(f"\n{title}", style="bold")
        for line in lines:
            _print_row(output, _folded(line.hosts, most), width, line)
            if line.command:
                output.print(f"    $ {line.command}", style="cyan", soft_wrap=True)
        if rest := len(sections[title]) - len(lines):
            output.print(f"  and {rest:,} more; --all prints them")


def _print_row(output: Console, hosts: str, width: int, line: Line) -> None:
    """A table would pad each line with spaces, which get copied along."""
    room = max(output.width - width - 4, _LEAST_TEXT_WIDTH)
    columns = wrap(hosts, width), wrap(line.text, room, break_on_hyphens=False)
    for left, right in zip_longest(*columns, fillvalue=""):
        row = Text.assemble("  ", (left.ljust(width), line.style), "  ", right)
        row.rstrip()
        output.print(row, soft_wrap=True)


def _plain(text: str, length: int = _VALUE_LENGTH) -> str:
    return printable(text[:length]) + ("..." if text[length:] else "")


def _folded(hosts: Iterable[Host | Silent], width: int) -> str:
    return printable(fold((host.name for host in hosts), width))


def _devices(labels: Iterable[str | None]) -> str:
    """With a colon after them, if there are any."""
    text = fold(filter(None, (own and own[:_VALUE_LENGTH] for own in labels)), _DEVICES_WIDTH)
    return f"{printable(text)}: " if text else ""


def _headline(result: Review, *, is_quiet: bool) -> str:
    total = plural(len(result.hosts) + len(result.silent), "host")
    kinds = f" of {len(result.kinds):,} kinds" if len(result.kinds) > 1 else ""
    unlike = "".join(_other_kinds(result))
    if is_quiet:
        return f"{total}{kinds}: all healthy, and none differs from its kind.{unlike}"
    differing = len({own.host for own in _untold(result)})
    differ = f" {differing:,} {'differs from its' if differing == 1 else 'differ from their'} kind."
    return f"{total}{kinds}: {', '.join(_counts(result))}.{differ if differing else ''}{unlike}"


def _counts(result: Review) -> Iterator[str]:
    planned = set(filter(is_only_in_maintenance, result.hosts))
    counts = Counter("in maintenance" if h in planned else h.report.verdict for h in result.hosts)
    counts["silent"] = len(result.silent)
    # A fault from before its window keeps its verdict, and so sets the exit status.
    critical = sum(host.report.verdict == "critical" for host in planned)
    notes = {"in maintenance": f" ({critical:,} still critical)"} if critical else {}
    for state in "critical", "warning", "silent", "in maintenance", "ok":
        if counts[state]:
            yield f"{counts[state]:,} {state}{notes.get(state, '')}"


def _other_kinds(result: Review) -> Iterator[str]:
    """A fault can make hosts a kind of their own, which then has nothing to differ from."""
    if fewer := set(result.fewer_cards):
        hosts = _folded(fewer, _HOSTS_WIDTH)
        yield f" Cannot tell whether cards are missing, or were never fitted: {hosts}."
    few = max(len(result.hosts) // 10, 2)
    small = (kind for kind in result.kinds[1:] if len(kind.members) <= few)
    if rare := {own.host for kind in small for own in kind.members} - fewer:
        yield f" Not compared with the rest, as another kind: {_folded(rare, _HOSTS_WIDTH)}."


def _of_job(job: SlurmJob, traffic: Traffic | None) -> str | None:
    if job.state != "RUNNING":
        return f"Job {job.id} is not running. If it failed: mlx-exporter postmortem --job {job.id}"
    if not traffic:
        return None
    if not traffic.is_busy:
        return f"Job {job.id} had next to no RDMA traffic in these seconds, so none was compared."
    rails = _devices(traffic.unused).removesuffix(": ")
    unused = [f"No host of job {job.id} used {rails}."] if rails else []
    slow = [
        f"Rail {_plain(device)} stands out on many hosts, so look at its switches: it {what}."
        for device, what in traffic.slow
    ]
    is_calm = not (traffic.standouts or slow)
    calm = [f"Nothing stands out in the traffic of job {job.id}."] if is_calm else []
    return " ".join([*calm, *slow, *unused]) or None


def _traffic(traffic: Traffic) -> Iterator[Line]:
    alike: dict[tuple[str, str], list[Standout]] = defaultdict(list)
    for own in traffic.standouts:
        alike[own.role, own.what].append(own)
    has_cause = any(role == "cause" for role, _ in alike)
    for (role, what), every in alike.items():
        text = f"{_ROLES[role]}: {_devices(own.where for own in every)}{what}"
        if role == "victim":
            text += (
                ". Do not drain it for that" if has_cause else ", for a cause outside these hosts"
            )
        yield Line([own.host for own in every], text, "" if role == "victim" else "yellow")


def _unwell(result: Review) -> list[Line]:
    lines = [_outage(shared, faults) for shared, faults in sorted(result.faults.outages.items())]
    for check, faults in sorted(result.faults.causes.items()):
        for severity in {_severity(own) for own in faults}:
            lines.append(_cause(check, [own for own in faults if _severity(own) == severity]))
    return sorted(lines, key=lambda line: (line.style != _STYLES["critical"], -len({*line.hosts})))


def _severity(fault: Fault) -> str:
    return fault.finding.severity if fault.finding.severity in SEVERITIES else "warning"


def _cause(check: str, faults: list[Fault]) -> Line:
    messages = {own.finding.message for own in faults}
    message = _plain(min(messages), _MESSAGE_LENGTH)
    if len(messages) > 1 and check in CHECKS:
        message = CHECKS[check].meaning
    severity, devices = _severity(faults[0]), _devices(own.where for own in faults)
    text = (
        f"{severity} {_plain(check)}, {devices}{message}"
        if devices
        else f"{severity} {_plain(check)}: {message}"
    )
    return Line([own.host for own in faults], text, _STYLES[severity])


def _outage(shared: Shared, faults: list[Fault]) -> Line:
    hosts = sorted({own.host for own in faults}, key=lambda host: host.name)
    links = {(own.host, own.where) for own in faults if own.finding.link}
    checks = {own.finding.check for own in faults}
    severity = "critical" if any(_severity(own) == "critical" for own in faults) else "warning"
    what = f"switch {_plain(shared.switch)}" if shared.switch else f"rail {_plain(shared.device)}"
    text = (
        f"{severity} outage of {what}: {plural(len(links), 'link')} fell together. Change no cable."
    )
    if "port_down" in checks:
        text += " Once it is back, this clears any host that stays out:"
    elif "link_flapping" in checks:
        text += " It is back, and this clears the hosts:"
    else:
        return Line(hosts, f"{text} It is back.", _STYLES[severity])
    return Line(hosts, text, _STYLES[severity], _clearing(shared, hosts))


def _clearing(shared: Shared, hosts: list[Host]) -> str:
    """A name that a host sent goes into the command only if it has no character to act on."""
    which = shared.switch_id or shared.device
    word = which if re.fullmatch(r"\w[\w.:-]{0,99}", which, re.ASCII) else "NAME"
    names = [host.name for host in hosts]
    listed = shlex.quote(fold(names, 10**9)) if all(map(is_name, names)) else "HOSTS"
    flag = f"--switch={word}" if shared.switch_id else word
    return f"clush -w {listed} sudo mlx-exporter repaired --outage {flag}"


def _untold(result: Review) -> Iterator[Difference]:
    """Without the differences that are under Unwell or Waiting already."""
    return (own for own in result.differences if not finds_fault_with(own.host, own.setting))


def _different(result: Review) -> Iterator[Line]:
    alike: dict[tuple[str, str, str], list[Difference]] = defaultdict(list)
    cables: dict[Host, list[Difference]] = defaultdict(list)
    for own in _untold(result):
        if own.setting == "cabling":
            cables[own.host].append(own)
        else:
            alike[own.setting, own.value, own.usual].append(own)
    worst_first = "adapters", "ports", "rate"
    for (setting, value, usual), every in sorted(
        alike.items(), key=lambda item: (item[0][0] not in worst_first, item[0])
    ):
        devices = _devices(own.device for own in every)
        text = f"{_plain(setting)}, {devices}" if devices else f"{_plain(setting)}: "
        text += f"{_plain(value)}; usual is {_plain(usual)}"
        if (setting, value) == ("adapters", "missing"):
            # The later cards have moved up, so the host may well have a device of that name.
            name = devices.removesuffix(": ")
            text = f"adapters: it lacks {_plain(usual)}, where its kind has {name}"
        yield Line([own.host for own in every], text)
    for host, every in cables.items():
        each = (
            f"{_plain(d.device or '')} leads to {_plain(d.value)}" for d in every[:_MOST_VALUES]
        )
        is_swap = len(every) == 2 and every[0].value.startswith(f"{every[1].usual},")
        yield Line([host], f"cabling: {'; '.join(each)}{'. Swap the two' if is_swap else ''}")
    yield from _splits(result)


def _splits(result: Review) -> Iterator[Line]:
    """All versions are one upgrade, over whichever kinds it runs."""
    upgrade: dict[str, dict[str, list[Host]]] = defaultdict(lambda: defaultdict(list))
    others: dict[frozenset[frozenset[Host]], dict[str, dict[str, list[Host]]]] = defaultdict(dict)
    for setting, device, by_value in result.splits:
        if setting in VERSIONS:
            for value, hosts in by_value.items():
                upgrade[setting][value] += hosts
        else:
            what = "the port" if setting == "ports" else setting
            what += f" of {_plain(device)}" if device else ""
            others[frozenset(map(frozenset, by_value.values()))][what] = by_value
    if upgrade:
        yield _split("perhaps a rolling upgrade:", upgrade)
    yield from (_split("no clear majority:", settings) for settings in others.values())


def _split(opening: str, settings: dict[str, dict[str, list[Host]]]) -> Line:
    """Its hosts are those without the commonest value."""
    texts, fewer = [], []
    for setting, by_value in settings.items():
        counts = ranked(Counter({value: len(hosts) for value, hosts in by_value.items()}))
        on = {v: _folded(by_value[v], _HOSTS_WIDTH) if n == 1 else f"{n:,}" for v, n in counts}
        values = [f"{_plain(value)} on {on[value]}" for value, _ in counts[:_MOST_VALUES]]
        rest = " and others" if counts[_MOST_VALUES:] else ""
        texts.append(f"{setting} is {', '.join(values)}{rest}")
        fewer += [host for value, _ in counts[1:] for host in by_value[value]]
    return Line(fewer, f"{opening} {'; '.join(texts)}")


def _returning(result: Review) -> Iterator[Line]:
    for host, where, episodes in sorted(result.returning, key=lambda own: -len(own.episodes)):
        last = episodes[-1]
        serials = {own.cable.serial_number if own.cable else None for own in episodes}
        cable = (
            f", all with cable {_plain(last.cable.serial_number)}"
            if last.cable and len(serials) == 1
            else ""
        )
        latest = f"The last was {_plain(last.check)}, {span(host.age(last.last_at))} ago"
        yield Line([host], f"{_plain(where)}: {len(episodes)} episodes in 30 days{cable}. {latest}")
    for host, jobs, accusers in result.named:
        text = (
            f"the requests of {jobs} failed jobs timed out on it in 30 days, from {accusers} hosts"
        )
        yield Line([host], text)


def _waiting(result: Review) -> Iterator[Line]:
    for wait, text in _WAITS.items():
        if faults := result.faults.waiting.get(wait):
            whole = {own.host for own in faults if not own.adapter}
            devices = _devices(own.where for own in faults if own.host not in whole)
            yield Line([own.host for own in faults], devices + text)
    if result.ready:
        yield Line(result.ready, "ready to resume: nothing keeps it out any more")
    for reason, hosts in _by_reason(result.out_in_slurm.items()):
        yield Line(hosts, f"drained or down in Slurm, for an admin to resume: {_plain(reason)}")


def _silent(silent: list[Silent]) -> Iterator[Line]:
    for why, hosts in _by_reason((own, own.why) for own in silent):
        yield Line(hosts, _plain(why, _MESSAGE_LENGTH))


def _by_reason(
    reasons: Iterable[tuple[Host | Silent, str]],
) -> list[tuple[str, list[Host | Silent]]]:
    """The commonest reason comes first."""
    hosts = defaultdict(list)
    for host, reason in reasons:
        hosts[reason].append(host)
    return sorted(hosts.items(), key=lambda item: (-len(item[1]), item[0]))
