"""Three incidents at once, through the shipped rules and routing with all their waits."""

import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from threading import Thread

from benchmarks.measure import Targets, running
from tests.e2e.three_incidents import Incidents, pages
from tests.support.alertmanager import Alertmanager, example_config
from tests.support.exporter import Exporter
from tests.support.paths import RULE_FILES
from tests.support.prometheus import Prometheus
from tests.support.webhook import Webhook

_TICK_SECONDS = 15
# Until the peers' errors have aged out, and the switch's alert has ended.
_WATCHED_SECONDS = 18 * 60


def run(folder: Path, targets: Targets) -> None:
    numbers = count()
    with ExitStack() as stack:

        def start(harness, *args, **options):
            server = harness(folder / f"server{next(numbers)}", *args, **options)
            return stack.enter_context(running(server))

        webhook = stack.enter_context(Webhook())
        alertmanager = start(Alertmanager, example_config(webhook, seconds=None))
        incidents = Incidents(folder, lambda *args, **options: start(Exporter, *args, **options))
        options = {"rule_files": RULE_FILES, "alertmanager": alertmanager, "interval": "15s"}
        start(Prometheus, incidents.exporters, **options).wait_for_series(
            "count(mlx:exporter:up == 1) == 12"
        )
        started, delivered = time.monotonic(), {}
        Thread(target=incidents.play, args=[_TICK_SECONDS]).start()
        while (seconds := time.monotonic() - started) < _WATCHED_SECONDS:
            for page in pages(webhook):
                delivered.setdefault(page[0], (seconds, page[1]))
            time.sleep(1)
        final = pages(webhook)
        paged = [n for n in webhook.notifications if "pager" in n["receiver"]]
    for seconds, summary in delivered.values():
        print(f"  {seconds:4.0f} s  {summary}")
    targets.exactly("the three right pages", final == sorted(incidents.expected().items()), 1)
    targets.exactly("notifications that page", sum(n["status"] == "firing" for n in paged), 3)
    targets.at_most(
        "seconds from the faults' start to the last page", max(delivered.values())[0], 180
    )
