"""Merges the lines of one set-up failure or NIC event, and drops failures that prove harmless.

NCCL tries each device in turn, and logs a failure for each that it cannot open. Such a failure is
provisional. It is dropped if the process goes on to use RDMA, was configured not to, or has all its
peers on its own host. It is confirmed if the process has peers on other hosts and still no RDMA, or
says none of this in time.
"""

import re
from bisect import insort
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from mlx_exporter.logs.parse.fault import Gap
from mlx_exporter.logs.parse.limits import (
    MAX_MERGE_CANDIDATES,
    MAX_PENDING_EVENTS,
    REACH_BEFORE,
    WINDOW_BYTES,
    WINDOW_SECONDS,
)
from mlx_exporter.logs.parse.messages import START_TOPIC, ContextLine, PendingEvent
from mlx_exporter.logs.parse.origin import Origin, origin_of

# NCCL logs which network it has chosen, and whether it needs one. Healthy logs are full of these
# lines, so they have no anchor, and are looked for only while a failure is provisional.
NETWORK_CHOICE_WORDS = re.compile(rb"Using|nNodes|NET/Socket/|Init COMPLETE")
# Releases that do not print `nNodes` connect before they say `Init COMPLETE`. So a small job that
# gets there without a path over sockets has one host.
_NETWORK_CHOICE = re.compile(
    r"NET/IB\s*+:\s++Using\s++\[0\]|\bUsing\s++network\s++(?!Socket\b)\w"
    r"|\bnNodes\s++1\b|\bnranks\s++[1-8]\s.{0,200}?Init\sCOMPLETE"
    r"|(?P<needs_network>\bnNodes\s++\d|\bvia\s++NET/Socket/)"
)
_FACTS = ("errno", "device", "pci_address", "operation", "local_gid", "peer", "peer_gid")
# In a merge, a code replaces one of its topic that says less. The others have 0.
_EXACTNESS = {"memlock_limit": 1, "pcie_error": 1, "probe_failed": 1, "firmware_stalled": 2}
# A line is compared with this many of the latest events of its process, and of the whole log.
_REACH = 8
_EVENT_SECONDS = 5


class EventMerger:
    """The recent set-up failures and events of one log that another line may still change.

    Lines on one topic from one process are one fault, unless they have the same wording. As with
    completions, an event that has been released still absorbs its follow-up lines.
    """

    def __init__(
        self, kept: list[PendingEvent], rdma_off: dict[str, int], found: list[PendingEvent | Gap]
    ) -> None:
        """Events are appended to `found` when they are released."""
        self.rdma_off = rdma_off
        self.provisional: dict[Origin, list[PendingEvent]] = {}
        self._found = found
        self._keep(kept)

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def kept(self) -> list[PendingEvent]:
        return list(self._kept.values())

    @property
    def held_from(self) -> int | None:
        """The offset of the first event that has not been released."""
        return next((e.offset for e in self._kept.values() if not e.released), None)

    def latest_first(self) -> Iterator[PendingEvent]:
        return reversed(self._kept.values())

    def change_process(self, event: PendingEvent, before: Origin) -> None:
        """Index an event under its origin, which was `before`."""
        indexes: list[dict[Origin, list[PendingEvent]]] = [self._by_process]
        if event.is_provisional:
            indexes.append(self.provisional)
        for index in indexes:
            index[before].remove(event)
            if not index[before]:
                del index[before]
            insort(index.setdefault(event.origin, []), event, key=attrgetter("offset"))

    def add(self, event: PendingEvent) -> None:
        if event.is_provisional and _name(event.origin) in self.rdma_off:
            return
        if not event.topic or (event.count > 1 and not event.is_provisional):
            self._found.append(event)
            return
        own = self._by_process.get(event.origin, [])
        # Ranks that print no name, as NVSHMEM's, look like one process. If its latest failure has
        # absorbed these words already, they are another rank's, whose failure lies further back.
        is_of_ranks = own and event.wordings[0] in own[-1].wordings[1:]
        reach = MAX_MERGE_CANDIDATES if is_of_ranks else _REACH
        for earlier in (*own[: -reach - 1 : -1], *reversed(self._latest)):
            if id(earlier) in self._kept and _is_follow_up(event, earlier):
                _absorb(earlier, event)
                return
        self._index(event)
        if len(self._kept) > MAX_PENDING_EVENTS:
            self._make_room()

    def watch(self, text: str) -> None:
        """Resolve a process's provisional failures, if this line shows whether they matter."""
        if match := _NETWORK_CHOICE.search(text):
            origin = origin_of(text[: match.start()][-REACH_BEFORE:])
            self._resolve(origin, is_harmless=not match["needs_network"])

    def switch_off(self, context_line: ContextLine) -> None:
        self.rdma_off[_name(context_line.origin)] = context_line.offset
        if len(self.rdma_off) > MAX_PENDING_EVENTS:
            del self.rdma_off[next(iter(self.rdma_off))]
        self._resolve(context_line.origin, is_harmless=True)

    def confirm_provisional(self, before: int) -> None:
        for origin, events in list(self.provisional.items()):
            if events[0].offset < before:
                self._resolve(origin, is_harmless=False)

    def release(self, before: int) -> None:
        for event in self._kept.values():
            if event.offset < before and not (event.released or event.is_provisional):
                event.released = True
                self._found.append(event)

    def forget(self, before: int) -> None:
        if any(e.released and e.offset < before for e in self._kept.values()):
            self._keep([e for e in self._kept.values() if not e.released or e.offset >= before])
        for name in [name for name, offset in self.rdma_off.items() if offset < before]:
            del self.rdma_off[name]

    def _resolve(self, origin: Origin, *, is_harmless: bool) -> None:
        # In a paste, only some lines may have kept their prefix.
        latest = (e.origin for e in self._latest if e.origin.agrees(origin))
        for process in [origin] if origin in self.provisional else self.provisional.keys() & latest:
            for event in self.provisional.pop(process):
                event.is_provisional = False
                if is_harmless:
                    del self._kept[id(event)]
            if rest := [e for e in self._by_process.pop(process, ()) if id(e) in self._kept]:
                self._by_process[process] = rest

    def _make_room(self) -> None:
        """Release and forget the oldest events. Many go at once, since the indexes are rebuilt."""
        kept, oldest = self.kept, MAX_PENDING_EVENTS // 8
        for event in kept[:oldest]:
            if not event.released:
                self._found.append(event)
        if any(event.is_provisional for event in kept[:oldest]):
            self._found.append(Gap("forgotten", kept[0].line))
        self._keep(kept[oldest:])

    def _keep(self, events: list[PendingEvent]) -> None:
        # The events by `id`, in order of appearance.
        self._kept: dict[int, PendingEvent] = {}
        self._by_process: defaultdict[Origin, list[PendingEvent]] = defaultdict(list)
        self._latest: list[PendingEvent] = []
        self.provisional.clear()
        for event in events:
            self._index(event)

    def _index(self, event: PendingEvent) -> None:
        self._kept[id(event)] = event
        self._by_process[event.origin].append(event)
        self._latest = [*self._latest[-_REACH:], event]
        if event.is_provisional:
            self.provisional.setdefault(event.origin, []).append(event)


def _name(origin: Origin) -> str:
    return " ".join(field for field in origin if isinstance(field, str))


def _is_follow_up(event: PendingEvent, earlier: PendingEvent) -> bool:
    producers = {event.producer, earlier.producer} - {"other"}
    is_slow = event.kind == "setup" or event.topic == START_TOPIC
    seconds = WINDOW_SECONDS if is_slow else _EVENT_SECONDS
    return (
        event.topic == earlier.topic
        and event.wordings[0] not in earlier.wordings
        and len(producers) <= 1
        and all(
            len({getattr(event, fact), getattr(earlier, fact)} - {None}) <= 1
            for fact in ("errno", "device", "pci_address", "operation")
        )
        and event.origin.agrees(earlier.origin)
        and (earlier.is_provisional or event.offset - earlier.offset <= WINDOW_BYTES)
        and event.seconds_from(earlier) <= seconds
        # The earlier event was dropped as possibly another vendor's. If it absorbed this line, a
        # Mellanox adapter's fault would be lost.
        and not (earlier.released and earlier.any_vendor and not earlier.pci_address)
        # So would a grave event, if a milder one that is already counted absorbed it.
        and not (earlier.released and event.kind == "event" and _says_more(event, earlier))
    )


def _says_more(event: PendingEvent, other: PendingEvent) -> bool:
    return _EXACTNESS.get(event.code, 0) > _EXACTNESS.get(other.code, 0)


def _absorb(fault: PendingEvent, follow_up: PendingEvent) -> None:
    fault.wordings += follow_up.wordings
    fault.any_vendor &= follow_up.any_vendor
    if _says_more(follow_up, fault):
        fault.code = follow_up.code
    if fault.producer == "other":
        fault.producer = follow_up.producer
    fault.fill_from(_FACTS, follow_up)
