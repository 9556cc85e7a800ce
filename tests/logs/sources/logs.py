"""Numbered errors, a program that logs them, and real logrotate."""

import os

from tests.support.tools import run, tool

ERRORS = "mlx_cqe_errors_total"


def record(number):
    """Its number is its device, so that a lost record cannot hide behind a doubled one."""
    return f"Transport retry count exceeded on d{number}:1/IB (synd 0x15 vend 0x81)\n".encode()


def each_once(count):
    return {f"d{number}": 1 for number in range(count)}


class Writer:
    def __init__(self, path, *, append=True):
        self.path = path
        self.count = 0
        self._flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if append else 0)
        self.descriptor = os.open(path, self._flags)

    def write(self, records=20):
        for _ in range(records):
            self.write_raw(record(self.count))
            self.count += 1

    def write_raw(self, data):
        os.write(self.descriptor, data)

    def reopen(self):
        self.close()
        self.descriptor = os.open(self.path, self._flags)

    def close(self):
        os.close(self.descriptor)


def logrotate(path, *directives):
    config = path.parent.parent / "logrotate.conf"
    config.write_text("\n".join([f"{path} {{", "rotate 100", *directives, "}\n"]))
    config.chmod(0o644)
    run(tool("logrotate"), "--force", "--state", config.with_suffix(".state"), config)
