"""Runs cells inside the lab, and prints an `Observation` of each as a line of JSON.

Each cell has new devices, an empty kernel log and a new exporter, so none depends on another.
"""

import json
import multiprocessing
import os
import sys
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path

import msgspec

from mlx_exporter import cli
from mlx_exporter.catalogue.events import EVENTS
from tests.drill import cells, faults
from tests.drill.cells import CLIENT, JOB_ID, SERVER
from tests.drill.job import Job, become_a_slurm_node
from tests.drill.programs import PROGRAMS
from tests.lab.link import restore_link
from tests.support.exporter import Exporter, append
from tests.support.tools import run
from tests.support.waiting import PATIENCE_SECONDS, wait_for

# How long a program that may print nothing is watched, and how long a failed task's peer is.
_SILENCE_SECONDS, _PEER_SECONDS = 10, 2
_PACKETS_BEFORE_FAULT = 300
_SENT = Path("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts")
# Each log ends with a flush from a producer that is not in the drill. Once that is counted, so is
# all before it, and a count of nothing is known not to come from a log that nobody read.
_JOBS_END, _KERNELS_END = "got bad completion with status: 0x5\n", "<7>FastReg failed: 5\n"
_END_PRODUCERS = "verbs_example", "lustre"
_CODE_LABELS = {
    "mlx_cqe_errors_total": "status",
    "mlx_setup_failures_total": "failure",
    "mlx_nic_events_total": "event",
    "mlx_log_dropped_total": "reason",
}


def _fork(words, folder):
    """Start `mlx-exporter WORDS`. Its imports are ours, since they take long under emulation."""

    def command():
        for descriptor, name in (1, "stdout"), (2, "stderr"):
            os.dup2(os.open(folder / f"{words[0]}.{name}", os.O_WRONLY | os.O_CREAT), descriptor)
        os.environ["STATE_DIRECTORY"] = str(folder / "state")
        sys.exit(cli.main(words))

    process = multiprocessing.get_context("fork").Process(target=command, daemon=True)
    process.start()
    return process


class DefaultExporter(Exporter):
    """With no flags and no configuration."""

    def start(self):
        def is_ready():
            assert self.process.is_alive(), (self.directory / "serve.stderr").read_text()
            with suppress(ConnectionRefusedError):
                return self.get("/-/ready").status == 200

        self.address, self.process = "127.0.0.1:19683", _fork(["serve"], self.directory)
        wait_for(is_ready, "the exporter to start")
        return self

    def kill(self):
        self.process.kill()
        self.process.join()

    def health(self):
        health = json.loads(self.get("/api/v1/health").text)
        return health["verdict"], msgspec.convert(health["findings"], list[cells.Finding])

    def counted(self):
        scrape = self.scrape()
        return [
            cells.Counted(
                code := labels[key],
                labels.get("origin_host") or CLIENT,
                labels.get("device", "unknown"),
                EVENTS[code].owner if key == "event" else labels.get("owner", "unknown"),
                int(value),
            )
            for name, key in _CODE_LABELS.items()
            for _, labels, value, *_ in scrape.samples(name)
            if value and labels.get("producer") not in _END_PRODUCERS
        ]

    def jobs(self):
        faults = json.loads(self.get("/api/v1/faults").text)["faults"]
        return [fault["hpc_job"] for fault in faults if fault["source"] == "jobs"]


def _renew_host():
    for device in Path("/sys/class/infiniband").iterdir():
        run("rdma", "link", "delete", device.name)
    for number in 0, 1:
        run(*f"rdma link add rxe{number} type rxe netdev veth{number}".split())
    restore_link()
    # A new exporter reads all that the kernel still has, even after `dmesg --clear`. So the
    # buffer, of 128 KiB, is overwritten.
    with open("/dev/kmsg", "wb", buffering=0) as kernel_log:
        for _ in range(300):
            kernel_log.write(b"<7>" + b"-" * 900 + b"\n")
    run("dmesg", "--clear")


def _allow(condition, seconds=PATIENCE_SECONDS):
    """Wait, and leave it to the judging to say what is amiss if the condition never holds."""
    with suppress(AssertionError):
        wait_for(condition, timeout=seconds)


def _wait_for_traffic(running):
    enough = int(_SENT.read_text()) + _PACKETS_BEFORE_FAULT
    wait_for(lambda: int(_SENT.read_text()) > enough or any(_have_ended(running)), "traffic")
    assert not any(_have_ended(running)), "the program ended before the fault"


def _have_ended(running):
    return [task.poll() is not None for task in running.tasks]


def _wait_for_outcome(job, running, cell, fault):
    def has_reacted():
        errors = {name for name, _ in cells.printed(job.output.read_text())}
        return any(_have_ended(running)) or errors.intersection(cell.errors)

    if fault == "none":
        _allow(lambda: all(_have_ended(running)))
    else:
        _allow(has_reacted, _SILENCE_SECONDS if cell.may_be_silent else PATIENCE_SECONDS)
        _allow(lambda: all(_have_ended(running)), _PEER_SECONDS)


def _postmortem(folder, kernel_log):
    (saved := folder / f"{CLIENT}.dmesg").write_text(kernel_log)
    # The one exporter has both ports, so without this the server's address is taken for its host's.
    (hosts_file := folder / "hosts").write_text(f"192.0.2.2 {SERVER}\n")
    words = f"postmortem --job {JOB_ID} --exporters {CLIENT} --hosts {hosts_file} --format json"
    (process := _fork([*words.split(), str(saved)], folder)).join()
    assert process.exitcode == 0, (folder / "postmortem.stderr").read_text()
    report = json.loads((folder / "postmortem.stdout").read_text())
    assert not report["omissions"], report["omissions"]
    hosts = " ".join(own["host"] or own["address"] for own in report["suspects"])
    return hosts or report["verdict"], report["summary"]


def observe(program, fault):
    folder = Path("/run/drill", f"{program}-{fault}")
    _renew_host()
    with ExitStack() as stack:
        exporter = DefaultExporter(folder, sysfs="/sys").start()
        stack.callback(exporter.kill)
        assert (exporter.health(), exporter.counted()) == (("ok", []), []), "the host is not new"

        job = Job(folder)
        settings = faults.AT_START.get(fault, faults.ENDLESS_RUN)
        running = stack.enter_context(PROGRAMS[program](job, settings))
        try:
            if fault in faults.MID_RUN:
                _wait_for_traffic(running)
                stack.enter_context(faults.MID_RUN[fault](running))
            _wait_for_outcome(job, running, cells.CELLS[program, fault], fault)
        except AssertionError as error:
            error.add_note(job.output.read_text())
            raise
        finally:
            job.kill_tasks()

        output, kernel_log = job.output.read_text(), run("dmesg", "--ctime").stdout
        append(job.output, _JOBS_END)
        Path("/dev/kmsg").write_text(_KERNELS_END)
        has_failed = job.end()
        for producer in _END_PRODUCERS:
            exporter.wait_for_total("mlx_cqe_errors_total", 1, producer=producer)
        if finding := cells.TRUTHS[fault].finding:
            _allow(lambda: cells.has_warning(exporter.health()[1], finding))
        answers = exporter.counted(), exporter.jobs(), *exporter.health()

        job.output.write_text(output)
        answers += _postmortem(folder, kernel_log)
        return cells.Observation(program, fault, output, kernel_log, has_failed, *answers)


if __name__ == "__main__":
    import_module("mlx_exporter.cli.serve")
    import_module("mlx_exporter.cli.postmortem")
    become_a_slurm_node()
    for name in sys.argv[1:]:
        print(msgspec.json.encode(observe(*name.split("-"))).decode(), flush=True)
