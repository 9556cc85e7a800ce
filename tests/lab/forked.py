"""Starts `mlx-exporter` by forking, since under emulation its imports take five seconds."""

import multiprocessing
import os
import sys
from contextlib import suppress
from subprocess import TimeoutExpired

from mlx_exporter import cli

# The parent is a process of its own that has only imported these, so it has no thread to lose.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["mlx_exporter.cli.serve"])


class Forked:
    """As much of `Popen` as the tests use. Its output is appended to `log_path`."""

    def __init__(self, words, log_path, cwd, env):
        arguments = [*map(str, words)], log_path, cwd, dict(env or os.environ)
        self._process = _CONTEXT.Process(target=_main, args=arguments, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise TimeoutExpired("mlx-exporter", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self._process.kill()


def _main(words, log_path, cwd, env):
    for descriptor in 1, 2:
        os.dup2(os.open(log_path, os.O_WRONLY | os.O_APPEND), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.exit(cli.main(words))
