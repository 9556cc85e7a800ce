"""Real journal files, written by systemd-journal-remote."""

import struct
import subprocess
import time

from tests.support.tools import tool


class Journal:
    def __init__(self, folder, boot_id="ab" * 16, name="test"):
        tool("journalctl")
        self.folder = folder
        self.boot_id = boot_id
        self._file = folder / f"{name}.journal"
        self._entries = 0

    def write(self, *messages, age=0, **fields):
        export = b""
        for message in messages:
            self._entries += 1
            entry = {
                "__REALTIME_TIMESTAMP": int((time.time() - age) * 1e6),
                "__MONOTONIC_TIMESTAMP": self._entries,
                "_BOOT_ID": self.boot_id,
                "_HOSTNAME": "node1",
                **fields,
            }
            data = message.encode() if isinstance(message, str) else message
            export += "".join(f"{key}={value}\n" for key, value in entry.items()).encode()
            export += b"MESSAGE\n" + struct.pack("<Q", len(data)) + data + b"\n\n"
        command = [tool("systemd-journal-remote"), "--output", self._file, "-"]
        subprocess.run(command, input=export, check=True, capture_output=True)

    def source(self, **keys):
        return {"name": "services", "type": "journal", "directory": str(self.folder), **keys}
