"""Random months of faults, reboots, restarts, windows and repairs, against a model of the truth."""

import random
from contextlib import closing
from dataclasses import dataclass

import pytest

from mlx_exporter.config.schema import Config
from tests.health.machine import guid_of
from tests.health.simulation import Host, SetClock
from tests.support.surveys import link, save

MINUTE, HOUR, DAY = 60, 3600, 86400
SLOTS = 4
WAITS = 15, MINUTE, 6 * MINUTE, 11 * MINUTE, 2 * HOUR, 13 * HOUR, 3 * DAY


@dataclass
class Slot:
    """Times are of the model's own clock, which never goes back."""

    card: int
    cable: str
    surveyed_cable: str
    name: int
    lost_at: float | None = None
    dead_at: float | None = None
    window_until: float = 0
    # Since the last repair: whether anything was counted, and when the last real fault was.
    is_clean: bool = True
    faulty_at: float | None = None
    errors_at: float = -DAY


class Month:
    def __init__(self, folder, seed):
        self.random, self.time, self.story = random.Random(seed), 0, []
        self.slots = [Slot(n, f"SN{n}", f"SN{n}", n) for n in range(SLOTS)]
        self.bus, self.parts = 0, SLOTS
        self.booted_at, self.stepped_at, self.window_until = -DAY, 0, 0
        # By cable: the drops and errors of its port since it was plugged in, while it was known.
        self.counted = {slot.cable: 0 for slot in self.slots}
        (clock := SetClock()).now = 1_800_000_000
        self.survey_file = folder / "survey.json"
        config = Config(survey_file=str(self.survey_file))
        self.host = Host(folder, clock, devices=SLOTS, config=config)
        self.survey()
        self.check()

    def close(self):
        self.host.close()

    def play(self):
        of_slot = [self.drop, self.flap, self.corrupt, self.kill_port, self.lose_card]
        of_slot += [self.swap_cable, *[self.mend, self.repaired] * 4, self.open_window]
        of_host = [self.reboot, self.host.restart, self.survey, self.end_window, self.step_clock]
        while self.time < 40 * DAY:
            event, index = self.random.choice(of_slot + of_host), self.random.randrange(SLOTS)
            self.story.append((self.time, event.__name__, index))
            event(*[self.slots[index]] * (event in of_slot))
            self.check()
            self.wait(self.random.choice(WAITS))

    def wait(self, seconds):
        self.time += seconds
        self.host.clock.now += seconds
        self.check()

    def is_planned(self, slot):
        is_booting = self.time - self.booted_at < 10 * MINUTE
        return is_booting or self.time < max(slot.window_until, self.window_until)

    def count(self, slot, counter, amount, *, is_fault=False):
        if slot.lost_at is not None or slot.dead_at is not None:
            return
        self.host.grow(slot.name, counter, amount)
        for cable in {slot.cable, slot.surveyed_cable}:
            self.counted[cable] += amount
        if not self.is_planned(slot):
            slot.is_clean = False
            slot.faulty_at = self.time if is_fault else slot.faulty_at
        slot.errors_at = self.time if counter == "symbol_error" else slot.errors_at

    def drop(self, slot):
        self.count(slot, "link_downed", 1)

    def flap(self, slot):
        self.count(slot, "link_downed", 3, is_fault=True)

    def corrupt(self, slot):
        self.count(slot, "symbol_error", 500, is_fault=True)

    def kill_port(self, slot):
        if slot.lost_at is None and slot.dead_at is None:
            self.drop(slot)
            self.host.write(slot.name, "state", "1: DOWN")
            slot.dead_at = self.time

    def lose_card(self, slot):
        if slot.lost_at is None and slot.dead_at is None:
            self.host.pull(slot.name)
            slot.lost_at = self.time

    def mend(self, slot):
        """A lost card comes back at a reboot, or a new one takes its slot."""
        if slot.dead_at is not None:
            self.host.recover(slot.name)
            slot.dead_at = None
        elif slot.lost_at is not None:
            slot.lost_at = None
            if self.random.random() < 0.5:
                slot.card, self.parts = self.parts, self.parts + 1
                self.replaced(slot)
            self.reboot(renumbers=False)

    def swap_cable(self, slot):
        """The exporter learns of it only at the next survey."""
        if slot.lost_at is None:
            self.drop(slot)
            slot.cable, self.parts = f"SN{self.parts}", self.parts + 1
            self.counted[slot.cable] = 0

    def replaced(self, slot):
        slot.is_clean, slot.faulty_at, slot.errors_at = True, None, -DAY

    def survey(self):
        found = []
        for index, slot in enumerate(self.slots):
            if slot.lost_at is None:
                if slot.cable != slot.surveyed_cable:
                    slot.surveyed_cable = slot.cable
                    self.replaced(slot)
                facts = {"guid": guid_of(slot.card), "pci_address": self.address(index)}
                found.append(
                    link(slot.name, serial=slot.cable, seen_at=self.host.clock.now, **facts)
                )
        save(self.survey_file, *found, at=self.host.clock.now)

    def address(self, index):
        return f"0000:{0x10 + self.bus + index:02x}:00.0"

    def reboot(self, renumbers=True):
        present = {index: slot for index, slot in enumerate(self.slots) if slot.lost_at is None}
        if renumbers and len(present) == SLOTS:
            self.bus = self.random.randrange(3)
        self.host.enumerate_cards({self.bus + index: slot.card for index, slot in present.items()})
        for name, slot in enumerate(present.values()):
            slot.name = name
            if slot.dead_at is not None:
                self.host.write(name, "state", "1: DOWN")
        self.host.boot()
        self.booted_at = self.time

    def step_clock(self):
        """Back by a year, so that all that is remembered seems to have just begun."""
        self.host.step_clock(-365 * DAY)
        for own in self, *self.slots:
            own.window_until = self.time + 3 * HOUR if self.time < own.window_until else 0
        self.stepped_at = self.time

    def command(self, *words, slot):
        return self.host.command(*words, self.address(self.slots.index(slot)))[0]

    def repaired(self, slot):
        is_broken = slot.lost_at is not None or slot.dead_at is not None
        since_errors = self.time - slot.errors_at
        status = self.command("repaired", slot=slot)
        # A step of the clock can make older errors look recent, or hide those of a window.
        if self.time - self.stepped_at > 6 * MINUTE or is_broken:
            assert status == int(is_broken or since_errors < 5 * MINUTE), self.story
        if status == 0:
            self.replaced(slot)

    def open_window(self, slot):
        if self.random.random() < 0.5:
            assert self.command("maintenance", "--for", "3h", slot=slot) == 0
            slot.window_until = self.time + 3 * HOUR
        else:
            assert self.host.command("maintenance", "--for", "3h")[0] == 0
            self.window_until = self.time + 3 * HOUR

    def end_window(self):
        assert self.host.command("maintenance", "--end")[0] == 0
        for own in self, *self.slots:
            own.window_until = 0

    def check(self):
        health, now, slots = self.host.health(), self.time, self.slots
        context = self.story, [(f.check, f.severity, f.place, f.message) for f in health.findings]
        broken = [(s, at) for s in slots for at in (s.lost_at, s.dead_at) if at is not None]
        unrepaired = [s for s in slots if s.faulty_at is not None and now - s.faulty_at < 29 * DAY]
        is_out = any(finding.keeps_node_out for finding in health.findings)

        if broken or unrepaired:
            assert health.verdict != "ok", context
            assert is_out, context
        lasting = [slot for slot, at in broken if now - max(at, self.stepped_at) > 6 * MINUTE]
        if not all(map(self.is_planned, lasting)):
            assert health.verdict == "critical", context
        if not broken and all(slot.is_clean for slot in slots):
            assert health.verdict != "critical", context
        for finding in health.findings:
            if (
                finding.check in ("link_flapping", "link_damaged", "link_dropped")
                and finding.cabling
            ):
                cable = finding.cabling.partition("cable ")[2].partition(",")[0]
                assert self.counted[cable], context
        for past in health.seen.remembered.values():
            for episode in past.episodes:
                assert episode.amount <= self.counted.get(episode.ends.serial_number, 0), context


@pytest.mark.parametrize("seed", range(12))
def test_a_month(tmp_path, seed):
    with closing(Month(tmp_path, seed)) as month:
        month.play()

        # Whatever happened, it ends with a node that is back in service.
        for slot in month.slots:
            month.mend(slot)
            month.check()
        month.wait(6 * MINUTE)
        assert month.host.command("repaired")[0] == 0, month.story
        assert month.host.problems() == set(), month.story
