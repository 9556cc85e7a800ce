"""Requests to a responder, made by hand, and a server that poses as one."""

import json
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

from mlx_exporter.probes.protocol import CHALLENGE_HEADER, PATH, SIGNATURE_HEADER, sign

SECRET = b"a secret of good length"
START = {
    "type": "start",
    "workload": {"test": "write_bw", "size": 8},
    "endpoint": {"device": "mlx5_1"},
}


def signed(exporter, request, secret=SECRET):
    body = request if isinstance(request, bytes) else json.dumps(request).encode()
    challenge = json.loads(exporter.get(PATH).body)["challenge"]
    return body, {CHALLENGE_HEADER: challenge, SIGNATURE_HEADER: sign(secret, challenge, body)}


def post(exporter, body, headers):
    with closing(HTTPConnection(exporter.address, timeout=60)) as connection:
        connection.request("POST", PATH, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


@contextmanager
def stranger(status, answer):
    """A server without the secret, which gives out a challenge and one unsigned answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, {"challenge": "00"})

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.reply(status, answer)

        def reply(self, code, content):
            self.send_response(code)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
