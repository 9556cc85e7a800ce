"""`make first-page`, the README's way to a delivered page."""

import os
import re
import sys

import psutil

from tests.support.paths import ROOT
from tests.support.server import Server
from tests.support.tools import tool
from tests.support.waiting import wait_for


class FirstPage(Server):
    listening = re.compile(r"Status page +http://(\S+)/")

    def command(self):
        return [sys.executable, ROOT / "deploy" / "try" / "first_page.py", "--hurry"]


def test_the_page_is_delivered_and_nothing_is_left_behind(start_server, tmp_path):
    tool("prometheus"), tool("prometheus-alertmanager")
    script = start_server(FirstPage, env=os.environ | {"TMPDIR": str(tmp_path)})
    children = psutil.Process(script.process.pid).children()
    sockets = [socket for child in children for socket in child.net_connections()]

    wait_for(lambda: "PAGE for fabric-pager: MlxLinkFlapping" in script.log, "the page")

    assert f"The link of mlx5_2 on {script.address} is flapping" in script.log
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
    assert script.stop() == 0
    assert [child for child in children if child.is_running()] == []
    assert list(tmp_path.iterdir()) == []
