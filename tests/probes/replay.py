"""A stand-in for perftest: it meets its peer over TCP, then prints a captured run."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path


def main(folder, arguments):
    plan = json.loads((folder / "plan.json").read_text())
    role = "client" if arguments[-1] == "127.0.0.1" else "server"
    act = plan.get(role, {})
    pids = [os.getpid()]
    if helper := act.get("helper"):
        command = [sys.executable, "-c", "import time; time.sleep(600)"]
        pids.append(subprocess.Popen(command, start_new_session=helper == "detached").pid)
    with (folder / "calls.jsonl").open("a") as calls:
        calls.write(json.dumps({"role": role, "pids": pids, "arguments": arguments}) + "\n")

    time.sleep(act.get("delay", 0))
    address = ("127.0.0.1", int(arguments[arguments.index("-p") + 1]))
    if role == "client":
        socket.create_connection(address).close()
    elif act.get("listen", True):
        with socket.create_server(address) as listener:
            listener.accept()[0].close()

    sys.stdout.buffer.write(b"noise\n" * act.get("noise_lines", 0))
    for name, stream in (("stdout", sys.stdout), ("stderr", sys.stderr)):
        if (path := Path(plan["capture"], f"{role}.{name}")).exists():
            stream.buffer.write(path.read_bytes())
            stream.flush()
    if act.get("hang"):
        time.sleep(600)
    return act.get("exit", 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
