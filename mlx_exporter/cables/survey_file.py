"""The file that `mlx-exporter survey` writes as root, and that the exporter reads."""

import fcntl
import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec
from msgspec.structs import replace

from mlx_exporter.cables.cabling import Cabling, Flaw, Link, Survey
from mlx_exporter.config.schema import Config
from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.runtime.wording import span
from mlx_exporter.runtime.worker import Worker

_MAX_BYTES = 2**20
_DEADLINE_SECONDS = 1


def read_survey(path: str) -> Survey | Flaw:
    """Blocks."""
    try:
        if not stat.S_ISREG((status := os.stat(path)).st_mode) or status.st_size > _MAX_BYTES:
            return Flaw("damaged", "The survey file is not a regular file of at most 1 MiB.")
        with open(path, encoding="utf-8-sig") as file:
            return msgspec.json.decode(file.read(), type=Survey)
    except FileNotFoundError:
        return Flaw("missing", "The survey file does not exist.")
    except OSError as error:
        return Flaw("unreadable", f"The survey file cannot be read: {error.strerror}.")
    except (ValueError, msgspec.DecodeError, RecursionError):
        return Flaw("damaged", "The survey file is damaged, or from a newer release.")


class SurveyFile:
    """Reads the file on a thread of its own, since its disk may hang. No flaw in it raises."""

    def __init__(self, config: Config) -> None:
        self._path = config.survey_path
        self._is_expected = config.survey_file is not None
        self._stale_after = config.survey.stale_after
        self._worker = Worker("survey")
        self._reading: Future[Survey | Flaw] | None = None

    def close(self) -> None:
        self._worker.shutdown()

    def cabling(self, snapshot: Snapshot, now: float) -> Cabling:
        survey, flaw = self._read(), None
        if isinstance(survey, Flaw):
            is_unused = survey.problem == "missing" and not self._is_expected
            return Cabling(flaw=None if is_unused else survey)
        if abs(age := now - survey.time) > self._stale_after:
            when = f"{span(age)} old" if age > 0 else "dated in the future"
            flaw = Flaw("stale", f"The last survey is {when}, so cables may have moved since.")
        links: dict[str, dict[tuple[int, str | None], Link]] = defaultdict(dict)
        for link in survey.links:
            if name := name_now(link, snapshot):
                links[name][link.port, link.member] = replace(link, signal=None) if flaw else link
        return Cabling(survey, flaw, {name: list(own.values()) for name, own in links.items()})

    def _read(self) -> Survey | Flaw:
        if not self._reading or self._reading.done():
            self._reading = self._worker.submit(read_survey, self._path)
            wait([self._reading], timeout=_DEADLINE_SECONDS)
        if self._reading.done():
            return self._reading.result()
        return Flaw("unreadable", "The survey file's disk does not answer.")


def name_now(link: Link, snapshot: Snapshot) -> str | None:
    """The present name of the link's device, or None if the link belongs to no selected device.

    Links are matched by PCI address, because names can change at a reboot. A device that has
    vanished keeps its old name, unless another device has taken it.
    """
    addresses = {device.name: device.facts.pci_address for device in snapshot.devices}
    if link.pci_address and addresses.get(link.device) != link.pci_address:
        renamed = (name for name, address in addresses.items() if address == link.pci_address)
        if name := next(renamed, None):
            return name
    is_anothers = addresses.get(link.device, link.pci_address) != link.pci_address
    return None if is_anothers or link.device in snapshot.unselected else link.device


@contextmanager
def survey_lock(path: Path) -> Iterator[None]:
    """Let one survey run at a time, or one would overwrite what the other has found."""
    mask = os.umask(0o022)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    finally:
        os.umask(mask)
    # Any user who can open a file can hold its lock, so only the owner may open this one.
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW
    with open(os.open(f"{path}.lock", flags, 0o600), "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def write_survey(path: Path, survey: Survey) -> None:
    """Replace the file atomically, and make it readable by the unprivileged exporter."""
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        try:
            file.write(msgspec.json.format(msgspec.json.encode(survey)) + b"\n")
            file.flush()
            os.fchmod(file.fileno(), 0o644)
            os.fsync(file.fileno())
            os.replace(file.name, path)
        except OSError:
            os.unlink(file.name)
            raise
