"""The file that `mlx-exporter survey` writes as root, and that the exporter reads."""

import fcntl
import os
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec
from msgspec.structs import replace

from mlx_exporter.cables.cabling import Cabling, Flaw, Link, Survey
from mlx_exporter.config.schema import Config
from mlx_exporter.host.snapshot import Snapshot
from mlx_exporter.runtime.wording import span
from mlx_exporter.runtime.worker import SlowFile

_MAX_BYTES = 2**20


def read_survey(path: str) -> Survey | Flaw:
    """This can block on a hung disk."""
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
    """A bad file gives a `Flaw`, not an exception. It is read in a thread, as a disk can hang."""

    def __init__(self, config: Config) -> None:
        self._is_expected = config.survey_file is not None
        self._stale_after = config.survey.stale_after
        self._file = SlowFile("survey", partial(read_survey, config.survey_path))

    def close(self) -> None:
        self._file.close()

    def cabling(self, snapshot: Snapshot, now: float) -> Cabling:
        survey = self._file.read() or Flaw("unreadable", "The survey file's disk does not answer.")
        flaw = None
        if isinstance(survey, Flaw):
            is_unused = survey.problem == "missing" and not self._is_expected
            return Cabling(flaw=None if is_unused else survey)
        if abs(age := now - survey.time) > self._stale_after:
            when = f"{span(age)} old" if age > 0 else "dated in the future"
            flaw = Flaw("stale", f"The last survey is {when}, so cables may have moved since.")
        links: dict[str, dict[tuple[int, str | None], Link]] = defaultdict(dict)
        for name, link in names_now(survey.links, snapshot):
            links[name][link.port, link.member] = replace(link, signal=None) if flaw else link
        return Cabling(survey, flaw, {name: list(own.values()) for name, own in links.items()})


def names_now(links: Sequence[Link], snapshot: Snapshot) -> Iterator[tuple[str, Link]]:
    """The links of the selected devices, each with its device's present name.

    Names and PCI addresses can change at a reboot, so a link goes with its adapter's GUID, or else
    with its address. A device that has vanished keeps its old name, unless another has taken it.
    """
    guids = {link.guid for link in links if link.guid}
    for link in links:
        same_guid = [d for d in snapshot.devices if link.guid and d.facts.guid == link.guid]
        unmatched = [d for d in snapshot.devices if d.facts.guid not in guids or not link.guid]
        candidates = same_guid or unmatched
        at_address = [d.name for d in candidates if d.facts.pci_address == link.pci_address]
        is_name_unused = all(device.name != link.device for device in snapshot.devices)
        if link.device in at_address:
            yield link.device, link
        elif at_address and link.pci_address:
            yield at_address[0], link
        elif same_guid:
            yield same_guid[0].name, link
        elif is_name_unused and link.device not in snapshot.left_out:
            yield link.device, link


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
