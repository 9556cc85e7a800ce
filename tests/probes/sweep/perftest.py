"""A stand-in for perftest, whose result depends on the condition of the adapters at both ends."""

import json
import os
import socket
import sys
import time
from pathlib import Path

BANDWIDTH = """\
                    RDMA_Write BW Test
 #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]
 65536      912              0.00               {}   0.75
"""


def main(folder, captures, arguments):
    role = "client" if arguments[-1] == "127.0.0.1" else "server"
    with (folder / "calls.jsonl").open("a") as calls:
        calls.write(
            json.dumps({"role": role, "pids": [os.getpid()], "arguments": arguments}) + "\n"
        )
    conditions = json.loads((folder / "conditions.json").read_text())
    own = conditions.get(arguments[arguments.index("-d") + 1], "sound")

    address = ("127.0.0.1", int(arguments[arguments.index("-p") + 1]))
    is_client = role == "client"
    link = (
        socket.create_connection(address)
        if is_client
        else socket.create_server(address).accept()[0]
    )
    link.sendall(own.encode())
    both = {own, link.recv(64).decode()}

    if "hung" in both:
        time.sleep(600)
    if is_client and "dead" in both:
        failed = captures / "fail-status12-preload-drop-from-start"
        print((failed / "client.stdout").read_text())
        print((failed / "client.stderr").read_text(), file=sys.stderr)
        return 1
    if is_client and "-D" in arguments:
        print(BANDWIDTH.format(200 if "slow" in both else 392))
    elif is_client:
        print((captures / "ok-write_lat-iters" / "client.stdout").read_text())
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
