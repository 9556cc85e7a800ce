"""Any mix of appends, rotations and crashes counts each record once."""

import gzip
import os
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.logs.sources.logs import Writer, each_once, record
from tests.logs.sources.rig import Rig


class Tailing(RuleBasedStateMachine):
    @initialize(
        glob=st.sampled_from(["*.log", "app.log*"]),
        append=st.booleans(),
        methods=st.sampled_from([{"rename"}, {"copy"}, {"rename", "copy"}, {"renamecopy"}]),
    )
    def begin(self, glob, append, methods):
        self.methods = methods
        self.root = Path(tempfile.mkdtemp())
        self.log = self.root / "app.log"
        self.writer = Writer(self.log, append=append)
        self.rig = Rig(self.root / "state", self.root / glob)
        self.is_up = True
        self.is_writing_to_rotated = False
        self.rest_of_line = b""
        self.generations = self.shown = self.clock = 0

    @rule(records=st.integers(1, 30))
    def write(self, records):
        self.finish_line()
        self.writer.write(records)

    # Under both methods at once, nothing tells whether an unseen file's last line goes on.
    @precondition(lambda self: len(self.methods) == 1)
    @rule(length=st.integers(1, 60))
    def write_half_a_line(self, length):
        self.finish_line()
        line = record(self.writer.count)
        self.writer.count += 1
        self.writer.write_raw(line[:length])
        self.rest_of_line = line[length:]

    @precondition(lambda self: "rename" in self.methods and not self.is_writing_to_rotated)
    @rule()
    def rename(self):
        self.log.rename(self.make_way())
        self.log.touch()
        self.is_writing_to_rotated = True

    @precondition(lambda self: self.is_writing_to_rotated)
    @rule()
    def reopen(self):
        self.finish_line()
        self.writer.reopen()
        self.is_writing_to_rotated = False

    @precondition(lambda self: "copy" in self.methods and not self.is_writing_to_rotated)
    @rule(look_between=st.booleans())
    def copy_and_truncate(self, look_between):
        copy = shutil.copy(self.log, self.make_way())
        self.clock += 1  # Real rotations are further apart than a tick of the file system's clock.
        os.utime(copy, ns=(0, os.stat(copy).st_mtime_ns + self.clock))
        if look_between and self.is_up:
            self.rig.look()
        os.truncate(self.log, 0)

    @precondition(lambda self: "renamecopy" in self.methods)
    @rule(look_between=st.booleans())
    def rename_and_copy(self, look_between):
        self.finish_line()
        renamed = self.log.rename(f"{self.log}.tmp")
        self.writer.reopen()
        shutil.copy(renamed, self.make_way())
        if look_between and self.is_up:
            self.rig.look()
        renamed.unlink()

    @precondition(lambda self: not self.is_writing_to_rotated and "copy" not in self.methods)
    @rule(records=st.integers(1, 5))
    def replace_by_a_longer_copy(self, records):
        self.finish_line()
        self.writer.path = shutil.copy(self.log, self.root / ".copy")
        self.writer.reopen()
        os.lseek(self.writer.descriptor, 0, os.SEEK_END)
        self.writer.write(records)
        self.writer.path = self.writer.path.rename(self.log)

    @rule(look_between=st.booleans())
    def compress_the_oldest(self, look_between):
        plain = [Path(f"{self.log}.{number}") for number in range(self.generations, 0, -1)]
        plain = [
            path for path in plain[: -1 if self.is_writing_to_rotated else None] if path.exists()
        ]
        for path in plain[:1]:
            archive = Path(f"{path}.gz")
            archive.write_bytes(gzip.compress(path.read_bytes()))
            shutil.copystat(path, archive)
            if look_between and self.is_up:
                self.rig.look()
            path.unlink()

    @precondition(lambda self: self.is_up)
    @rule(step=st.sampled_from(["rescan", "read", "look", "checkpoint", "counts"]))
    def step(self, step):
        getattr(self.rig, step)()

    @rule()
    def crash_or_start(self):
        self.rig.crash() if self.is_up else self.rig.start()
        self.is_up = not self.is_up

    @invariant()
    def counts_never_step_back_or_double(self):
        counts = [series.count for series in self.rig.published().values()]
        assert set(counts) <= {1}
        assert len(counts) >= self.shown
        self.shown = len(counts)

    def teardown(self):
        self.finish_line()
        if not self.is_up:
            self.rig.start()
        try:
            assert self.rig.counts() == each_once(self.writer.count)
        finally:
            self.rig.close()
            self.writer.close()
            shutil.rmtree(self.root)

    def finish_line(self):
        self.writer.write_raw(self.rest_of_line)
        self.rest_of_line = b""

    def make_way(self):
        for number in range(self.generations, 0, -1):
            suffix = "" if os.path.exists(f"{self.log}.{number}") else ".gz"
            os.rename(f"{self.log}.{number}{suffix}", f"{self.log}.{number + 1}{suffix}")
        self.generations += 1
        return f"{self.log}.1"


TestTailing = Tailing.TestCase
TestTailing.settings = settings(
    max_examples=150, stateful_step_count=30, report_multiple_bugs=False
)
