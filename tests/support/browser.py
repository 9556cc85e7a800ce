"""Headless Chromium, driven through its DevTools pipe."""

import itertools
import json
import os
import select
import subprocess

from tests.support.tools import tool
from tests.support.waiting import PATIENCE_SECONDS, wait_for

PHONE, DESKTOP = (390, 844), (1280, 800)
_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
    # So that the browser's own start-up asks nobody for anything.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # As root it does not start otherwise.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
# It takes commands on descriptor 3, and answers on 4.
_WITH_PIPES = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh"]


class Browser:
    """Has one tab at a time. The page's policy does not bind the scripts that a test evaluates."""

    def __init__(self, profile):
        chromium = tool("chromium-headless-shell", "chromium")
        command = [*_WITH_PIPES, chromium, *_FLAGS, f"--user-data-dir={profile}"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe)
        self._numbers = itertools.count(1)
        self._unread = b""
        self._tab = None
        self._session = {}

    def close(self):
        with self._process:
            self._process.stdin.close()  # Which tells it to end.
            try:
                self._process.wait(PATIENCE_SECONDS)
            finally:
                self._process.kill()

    def open(self, url, size=PHONE, scheme="light"):
        self._session, old = {}, self._tab
        self._tab = self._call("Target.createTarget", url="about:blank")
        if old:
            self._call("Target.closeTarget", **old)
        self._session = self._call("Target.attachToTarget", **self._tab, flatten=True)
        screen = {"width": size[0], "height": size[1], "deviceScaleFactor": 1}
        self._call("Emulation.setDeviceMetricsOverride", **screen, mobile=size == PHONE)
        self._call("Emulation.setTouchEmulationEnabled", enabled=size == PHONE)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self._call("Emulation.setEmulatedMedia", features=features)
        assert "errorText" not in self._call("Page.navigate", url=url)
        self.wait_until("location.protocol == 'http:'")
        return self

    def evaluate(self, script):
        answer = self._call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_until(self, condition, *, step_seconds=None):
        """Until it holds in a page that has loaded. With a step, the tab's clock jumps."""

        def holds():
            try:
                if step_seconds:
                    jump = {"policy": "pauseIfNetworkFetchesPending", "budget": step_seconds * 1000}
                    self._call("Emulation.setVirtualTimePolicy", **jump)
                return self.evaluate(f"document.readyState == 'complete' && ({condition})")
            except ConnectionAbortedError:  # The page was replaced meanwhile.
                return False

        wait_for(holds, condition)

    def each(self, selector, expression):
        """The expression's value for each matching element `e`."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.map(e => {expression})")

    def texts(self, selector):
        """What a reader sees of each matching element."""
        seen = self.each(selector, "e.checkVisibility() ? e.innerText : null")
        return [" ".join(text.split()) for text in seen if text is not None]

    def text(self, selector="body"):
        return " ".join(self.texts(selector))

    def tap(self, selector):
        x, y = self.evaluate(f"""{{
            const element = document.querySelector({json.dumps(selector)});
            element.scrollIntoView({{block: "center"}});
            const box = element.getClientRects()[0];
            [box.x + box.width / 2, box.y + box.height / 2]
        }}""")
        self._call("Input.dispatchTouchEvent", type="touchStart", touchPoints=[{"x": x, "y": y}])
        self._call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def press_tab(self):
        for kind in "keyDown", "keyUp":
            self._call("Input.dispatchKeyEvent", type=kind, key="Tab", windowsVirtualKeyCode=9)

    def _call(self, method, **parameters):
        request = {"id": next(self._numbers), "method": method, "params": parameters}
        self._process.stdin.write(json.dumps(request | self._session).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._receive()).get("id") != request["id"]:
            pass
        if "error" in answer:
            raise ConnectionAbortedError(f"{method}: {answer['error']}")
        return answer["result"]

    def _receive(self):
        pipe = self._process.stdout.fileno()
        while b"\0" not in self._unread:
            assert select.select([pipe], [], [], PATIENCE_SECONDS)[0], "Chromium does not answer"
            data = os.read(pipe, 1 << 20)
            assert data, "Chromium has ended"
            self._unread += data
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
