"""Joins the lines that tell of one set-up failure or event, and drops those that prove harmless."""

import re
from collections import defaultdict

from mlx_exporter.logs.parse.fault import Gap
from mlx_exporter.logs.parse.limits import MAX_NOTICES, REACH_BEFORE, WINDOW_BYTES, WINDOW_SECONDS
from mlx_exporter.logs.parse.origin import Origin, origin_of
from mlx_exporter.logs.parse.records import Mark, Notice

# NCCL names what it has settled on. Healthy logs are full of these lines, so they have no anchor,
# and are looked for only while something is doubted.
SETTLING_WORD = b"Using"
_SETTLING = re.compile(r"NET/IB\s*+:\s++Using\s++\[0\]|\bUsing\s++network\s++(?P<network>\w++)")
_FACTS = ("errno", "device", "pci_address", "operation", "local_gid", "peer", "peer_gid")
# These say more than the other codes of their topics.
_MORE_EXACT = ("memlock_limit", "pcie_error")
# How many of its own process's notices, and of the log's, a line may be the sequel to.
_REACH = 8
_EVENT_SECONDS = 5


class Notices:
    """The recent set-up failures and events of one log that another line may still change.

    Lines on one topic from one process are one fault, unless they are worded alike. As with
    completions, a notice that has been released gains no facts, and still absorbs its sequels.
    """

    def __init__(
        self, kept: list[Notice], rdma_off: dict[str, int], found: list[Notice | Gap]
    ) -> None:
        """What is released goes to `found`."""
        self.rdma_off = rdma_off
        self.doubted: dict[Origin, list[Notice]] = {}
        self._found = found
        self._keep(kept)

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def kept(self) -> list[Notice]:
        return list(self._kept.values())

    @property
    def held_from(self) -> int | None:
        """The offset of the first that has not been released."""
        return next((n.offset for n in self._kept.values() if not n.released), None)

    def add(self, notice: Notice) -> None:
        if notice.is_doubted and _name(notice.origin) in self.rdma_off:
            return
        if not notice.topic or (notice.count > 1 and not notice.is_doubted):
            self._found.append(notice)
            return
        own = self._by_process.get(notice.origin, [])
        for earlier in (*own[: -_REACH - 1 : -1], *reversed(self._latest)):
            if id(earlier) in self._kept and _is_sequel(notice, earlier):
                _absorb(earlier, notice)
                return
        self._index(notice)
        if len(self._kept) > MAX_NOTICES:
            self._make_room()

    def watch(self, text: str) -> None:
        """Look for the line that ends a process's doubts."""
        if match := _SETTLING.search(text):
            origin = origin_of(text[: match.start()][-REACH_BEFORE:])
            self._settle(origin, is_harmless=match["network"] != "Socket")

    def switch_off(self, mark: Mark) -> None:
        self.rdma_off[_name(mark.origin)] = mark.offset
        if len(self.rdma_off) > MAX_NOTICES:
            del self.rdma_off[next(iter(self.rdma_off))]
        self._settle(mark.origin, is_harmless=True)

    def stop_doubting(self, before: int) -> None:
        for origin, notices in list(self.doubted.items()):
            if notices[0].offset < before:
                self._settle(origin, is_harmless=False)

    def release(self, before: int) -> None:
        for notice in self._kept.values():
            if notice.offset < before and not (notice.released or notice.is_doubted):
                notice.released = True
                self._found.append(notice)

    def forget(self, before: int) -> None:
        if any(n.released and n.offset < before for n in self._kept.values()):
            self._keep([n for n in self._kept.values() if not n.released or n.offset >= before])
        for name in [name for name, offset in self.rdma_off.items() if offset < before]:
            del self.rdma_off[name]

    def _settle(self, origin: Origin, *, is_harmless: bool) -> None:
        # In a paste, only some lines may have kept their prefix.
        latest = (n.origin for n in self._latest if n.origin.agrees(origin))
        for process in [origin] if origin in self.doubted else self.doubted.keys() & latest:
            for notice in self.doubted.pop(process):
                notice.is_doubted = False
                if is_harmless:
                    del self._kept[id(notice)]
            if rest := [n for n in self._by_process.pop(process, ()) if id(n) in self._kept]:
                self._by_process[process] = rest

    def _make_room(self) -> None:
        """Many at once, since the indexes are made anew."""
        kept, oldest = self.kept, MAX_NOTICES // 8
        for notice in kept[:oldest]:
            if not notice.released:
                self._found.append(notice)
        if any(notice.is_doubted for notice in kept[:oldest]):
            self._found.append(Gap("forgotten", kept[0].line))
        self._keep(kept[oldest:])

    def _keep(self, notices: list[Notice]) -> None:
        # In order of appearance.
        self._kept: dict[int, Notice] = {}
        self._by_process: defaultdict[Origin, list[Notice]] = defaultdict(list)
        self._latest: list[Notice] = []
        self.doubted.clear()
        for notice in notices:
            self._index(notice)

    def _index(self, notice: Notice) -> None:
        self._kept[id(notice)] = notice
        self._by_process[notice.origin].append(notice)
        self._latest = [*self._latest[-_REACH:], notice]
        if notice.is_doubted:
            self.doubted.setdefault(notice.origin, []).append(notice)


def _name(origin: Origin) -> str:
    return " ".join(filter(None, origin))


def _is_sequel(notice: Notice, earlier: Notice) -> bool:
    producers = {notice.producer, earlier.producer} - {"other"}
    seconds = WINDOW_SECONDS if notice.kind == "setup" else _EVENT_SECONDS
    return (
        notice.topic == earlier.topic
        and notice.wordings[0] not in earlier.wordings
        and len(producers) <= 1
        and all(
            len({getattr(notice, fact), getattr(earlier, fact)} - {None}) <= 1
            for fact in ("errno", "device", "pci_address", "operation")
        )
        and notice.origin.agrees(earlier.origin)
        and (earlier.is_doubted or notice.offset - earlier.offset <= WINDOW_BYTES)
        and notice.seconds_from(earlier) <= seconds
        # That one was dropped as another vendor's, and would take this one with it.
        and not (earlier.released and earlier.any_vendor and not earlier.pci_address)
    )


def _absorb(fault: Notice, sequel: Notice) -> None:
    fault.wordings += sequel.wordings
    fault.any_vendor &= sequel.any_vendor
    if sequel.code in _MORE_EXACT:
        fault.code = sequel.code
    if fault.producer == "other":
        fault.producer = sequel.producer
    fault.learn(_FACTS, sequel)
