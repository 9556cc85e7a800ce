"""A receiver for Alertmanager's notifications."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.notifications.append(json.loads(body))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Webhook(ThreadingHTTPServer):
    """Serves for the length of a `with` block."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.notifications = []

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def firing(self, receiver=None):
        """Each alert that was ever reported as firing, once."""
        alerts = {
            alert["fingerprint"]: alert
            for notification in list(self.notifications)
            if receiver in (None, notification["receiver"])
            for alert in notification["alerts"]
            if alert["status"] == "firing"
        }
        return list(alerts.values())
