"""A host on a stepped clock, whose real status page a browser can open."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from mlx_exporter.config.schema import Config
from mlx_exporter.web.status import StatusPages
from tests.health.simulation import Host, SetClock
from tests.support.surveys import link, save

# 2027-01-15 08:00:00 UTC.
START = 1_800_000_000
MINUTE, HOUR, DAY = 60, 3600, 86400


class ServedHost(Host):
    """Card N has cable SN`N` to port 17 of leaf`N`."""

    def __init__(self, folder, devices=2):
        (clock := SetClock()).now = START
        self.survey_file = folder / "survey.json"
        self.cables = {number: f"SN{number}" for number in range(devices)}
        super().__init__(folder, clock, 1, devices, Config(survey_file=str(self.survey_file)))
        log = SimpleNamespace(name="jobs", is_up=True, problems=frozenset(), read_bytes=0)
        self._checkpointer.pipelines.sources = [log]
        self.wait(0)

    def links(self):
        now = self.clock.now
        return [link(n, n, serial=serial, seen_at=now) for n, serial in self.cables.items()]

    def wait(self, seconds):
        self.clock.now += seconds
        save(self.survey_file, *self.links(), at=self.clock.now)
        self.watch()

    def flap(self, *devices):
        """Three drops, ten minutes apart. The first is now, and 30 minutes pass."""
        for _ in range(3):
            for device in devices:
                self.grow(device, "link_downed", 1)
            self.wait(15)
            self.wait(10 * MINUTE - 15)

    def run(self, *words):
        status, output = self.command(*words)
        assert status == 0, output
        self.wait(0)

    def response(self, path):
        scheduler = SimpleNamespace(statuses=self.probes)
        pages = StatusPages(
            self.config,
            self.name,
            self._checkpointer,
            self.health,
            scheduler,
            self._judge.last_watch,
        )
        return pages.routes().get(path, lambda: None)()


class PageServer(ThreadingHTTPServer):
    """Serves `host`, which the test sets."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host, self.url = None, f"http://127.0.0.1:{self.server_port}/"
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if not (response := self.server.host.response(self.path)):
            return self.send_error(404)
        self.send_response(response.status)
        for name, value in {"Content-Type": response.content_type, **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(response.body)

    def log_message(self, *_):
        pass
