"""Starts `mlx-exporter` by forking a process that has imported it.

The imports take most of a short run's time, and many seconds under emulation. A fork has its own
arguments, environment, files and signals. It shares what Python sets up as it starts: the modules,
the seed of `hash` and the encoding of its output. A test of those needs a new process.
"""

import gc
import multiprocessing
import os
import runpy
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from subprocess import CompletedProcess, TimeoutExpired

from tests.support.waiting import IN_LAB

_COMMANDS = ["serve", "doctor"]
if not IN_LAB:  # In there, these would run once at most.
    _COMMANDS += "decode explain maintenance postmortem probe repaired sweep".split()
# The parent is a process of its own that has only imported these, so it has no thread to lose.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pkgutil", *(f"mlx_exporter.cli.{name}" for name in _COMMANDS)])


class Forked:
    """As much of `Popen` as the tests use, for one thread.

    The command is a Python script or `python -m MODULE`, with arguments. Its streams are paths.
    """

    def __init__(self, command, stdin, stdout, stderr, cwd=None, env=None, preexec_fn=None):
        self._command = [str(word) for word in command]
        env = {name: str(value) for name, value in (os.environ if env is None else env).items()}
        arguments = self._command, (stdin, stdout, stderr), cwd or os.getcwd(), env, preexec_fn
        self._process = _CONTEXT.Process(target=_main, args=arguments, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise TimeoutExpired(self._command, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self._process.kill()


def run_to_end(command, timeout, input="", **options):
    """As `subprocess.run`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        os.mkfifo(streams[0])
        process = Forked(command, *streams, **options)
        try:
            with suppress(BrokenPipeError):
                streams[0].write_text(input)
            status = process.wait(timeout)
        finally:
            process.kill()
        return CompletedProcess(command, status, *(path.read_text() for path in streams[1:]))


def _main(command, streams, cwd, env, preexec_fn):
    gc.freeze()  # Or a collection would copy the parent's pages.
    for descriptor, path in enumerate(streams):
        with open(path, "ab" if descriptor else "rb") as file:
            os.dup2(file.fileno(), descriptor)
    sys.stdin = open(0)  # noqa: SIM115 # multiprocessing has replaced it.
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    if preexec_fn:
        preexec_fn()
    if command[:2] == [sys.executable, "-m"]:
        sys.argv = command[2:]
        runpy.run_module(sys.argv[0], run_name="__main__")
    else:
        sys.argv = command
        runpy.run_path(sys.argv[0], run_name="__main__")
