"""Episodes in words, as findings, the status page, `repaired` and `ticket` tell them."""

from mlx_exporter.catalogue.checks import DROPS, HELD_CHECKS, HOLD_SECONDS
from mlx_exporter.health.episodes import state_of
from mlx_exporter.runtime.wording import plural, span
from mlx_exporter.store.health import ADAPTER, DeviceHistory, Ending, Episode

_ORDINALS = {2: "second", 3: "third", 4: "fourth", 5: "fifth"}
_ENDINGS: dict[Ending, str] = {
    "recovered": "It recovered",
    "repaired": "It was repaired",
    "replaced": "It was repaired",
    "outage": "It was put down to its switch",
    "came_back": "It came back",
    "aged": "It had stayed quiet for 30 days",
    "retired": "The port was retired",
}


def place_in_words(place: str) -> str:
    return "its PCIe link" if place == ADAPTER else f"port {place}" if place.isdigit() else place


def amount_of(episode: Episode) -> str:
    """For flaps and bit errors."""
    if episode.counter == DROPS:
        return f"down {plural(episode.amount, 'time')}"
    return f"{episode.counter} +{episode.amount:,}"


def what_happened(episode: Episode) -> str:
    link = place_in_words(episode.link)
    if episode.check == "adapter_vanished":
        return "The adapter vanished."
    if episode.check == "unresponsive_device":
        return "The adapter stopped answering."
    if episode.check == "port_down":
        return f"The link of {link} stayed down."
    if episode.counter == DROPS:
        return f"The link of {link} went down {plural(episode.amount, 'time')}."
    return f"{episode.counter} of {link} grew by {episode.amount:,}."


def repeat_in_words(episode: Episode) -> str | None:
    """As `second time, same cable`."""
    ordinal = _ORDINALS.get(episode.number)
    which = f"{ordinal} time" if ordinal else f"{episode.number} times now"
    return f"{which}, same {episode.same}" if episode.same else None


def earlier_in_words(episode: Episode, past: DeviceHistory) -> str | None:
    """What the link's earlier episodes say about the cause of this one."""
    if again := repeat_in_words(episode):
        return f"It has recurred: {again}."
    earlier = [
        old
        for old in past.episodes
        if old.end is not None and old.link == episode.link and old.check in HELD_CHECKS
    ]
    if earlier and earlier[-1].changed == "cable":
        return "The last cable had a fault here too, so check the switch port and the adapter."
    return None


def change_in_words(episode: Episode) -> str | None:
    """As `the cable was replaced (it was SN1)`."""
    old = episode.ends.serial_number if episode.changed == "cable" else episode.guid
    was = f" (it was {old})" if old else ""
    return f"the {episode.changed} was replaced{was}" if episode.changed else None


def how_it_stands(episode: Episode, now: float) -> str:
    """Whether it is over, and how it ended."""
    if episode.end is not None and episode.ending:
        how = f": {change_in_words(episode)}" if episode.changed else ""
        note = f', noted as "{episode.note}"' if episode.note else ""
        return f"{_ENDINGS[episode.ending]} {span(now - episode.end)} ago{how}{note}."
    if episode.clean_since is not None:
        return f"Since then {change_in_words(episode)}, and it is on trial."
    if state_of(episode) == "present":
        return "It is still so."
    return f"It has been quiet for {span(now - episode.last)}, with no repair."


def how_the_repair_held(episode: Episode, past: DeviceHistory, *, is_sound: bool) -> str | None:
    """None unless it was repaired. `is_sound` says that its link has no finding at present."""
    end = episode.end
    if end is None or episode.ending not in ("repaired", "replaced"):
        return None
    checks = HELD_CHECKS if episode.check in HELD_CHECKS else (episode.check,)
    later = (e for e in past.episodes if e.end is None or e.end > end)
    if starts := [e.start for e in later if e.link == episode.link and e.check in checks]:
        lasted = min(starts) - end
        if lasted >= HOLD_SECONDS:
            return f"The repair held for {span(lasted)}."
        then = f": the next fault began {span(lasted)} later" if lasted > 0 else ""
        return f"The repair did not hold{then}."
    since = (g for g in past.growth if g.end > end and past.link_at(g.place) == episode.link)
    if any(growth.counter == DROPS for growth in since):
        return "The link has gone down since."
    return "The repair has held." if is_sound else None
