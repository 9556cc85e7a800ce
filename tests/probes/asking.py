"""Requests to a responder, made by hand."""

import json
from contextlib import closing
from http.client import HTTPConnection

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
