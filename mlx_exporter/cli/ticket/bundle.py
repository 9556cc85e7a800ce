"""The archive for a vendor. It is made of the report and the kernel lines, and copies no file."""

import io
import json
import os
import tarfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import mkstemp

import msgspec
from msgspec.structs import replace

from mlx_exporter.cli.ticket.text import ticket_text
from mlx_exporter.config.values import ConfigError
from mlx_exporter.health.report import FindingReport, HostReport
from mlx_exporter.runtime.wording import printable

_FOLDER = "mlx-exporter-ticket"
_OF_HARDWARE = "host", "fabric"
_IDENTITY = "device", "pci_address", "guid"
# Each file's fields of the host, and of each adapter.
_FILES = {
    "versions.json": (("versions",), ("slot", "model", "board_id", "firmware", "driver")),
    "counters.json": (
        (),
        ("ports", "hw_counters", "netdev_counters", "pcie", "temperatures_celsius"),
    ),
    "survey.json": (("surveyed_at", "survey_problem"), ("links",)),
    "findings.json": (("verdict", "findings"), ("findings",)),
    "history.json": (
        ("has_history", "windows"),
        ("last_name", "state", "lost_at", "episodes", "last_repair", "windows"),
    ),
}


def write_bundle(path: Path, report: HostReport, why_no_history: str, kernel: list[str]) -> None:
    report = _without_jobs(report)
    files = {"ticket.txt": ticket_text(report, why_no_history)}
    for name, (of_host, of_adapter) in _FILES.items():
        adapters = [_fields(own, *_IDENTITY, *of_adapter) for own in report.adapters]
        content = _fields(report, "host", "time", *of_host) | {"adapters": adapters}
        files[name] = json.dumps(content, indent=2) + "\n"
    files["kernel.log"] = "".join(f"{printable(line)}\n" for line in kernel)
    try:
        _create(path, _archive(files, report.time))
    except FileExistsError:
        raise ConfigError(printable(f"--bundle {path}: it exists; give a new name")) from None
    except OSError as error:
        why = f"cannot write it: {error.strerror}"
        raise ConfigError(printable(f"--bundle {path}: {why}")) from None


def _without_jobs(report: HostReport) -> HostReport:
    adapters = (
        replace(
            adapter,
            findings=_findings_without_jobs(adapter.findings),
            episodes=tuple(replace(own, jobs=()) for own in adapter.episodes),
            links=tuple(
                replace(link, recent_drops=tuple(replace(d, jobs=()) for d in link.recent_drops))
                for link in adapter.links
            ),
        )
        for adapter in report.adapters
    )
    findings = _findings_without_jobs(report.findings)
    return replace(report, findings=findings, adapters=tuple(adapters))


def _findings_without_jobs(findings: Iterable[FindingReport]) -> tuple[FindingReport, ...]:
    """A finding that may be the application's can name its job in its message."""
    left_out = "Its text is left out, since it can name a job."
    return tuple(
        replace(own, jobs=None, message=own.message if own.owner in _OF_HARDWARE else left_out)
        for own in findings
    )


def _fields(part: msgspec.Struct, *names: str) -> dict[str, object]:
    return {name: msgspec.to_builtins(getattr(part, name)) for name in names}


def _archive(files: Mapping[str, str], time: float) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            data, member = text.encode(), tarfile.TarInfo(f"{_FOLDER}/{name}")
            member.size, member.mtime = len(data), int(time)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def _create(path: Path, data: bytes) -> None:
    """The file appears whole, with mode 0600, and only where there is no file or link."""
    descriptor, temporary = mkstemp(dir=path.parent, prefix=".mlx-exporter-ticket.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        try:
            os.link(temporary, path)
        except OSError:
            if os.path.lexists(path):
                raise FileExistsError from None
            os.rename(temporary, path)  # Some file systems have no hard links.
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
