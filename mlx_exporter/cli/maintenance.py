"""`mlx-exporter maintenance`"""

import time
from argparse import Namespace

from mlx_exporter.cli.local import Chosen, LocalHost, choose, concerns, label_of, say, say_findings
from mlx_exporter.config.values import ConfigError, Duration
from mlx_exporter.health.judge import Health
from mlx_exporter.health.observation import Observation
from mlx_exporter.runtime.wording import span

# A window that nobody ends must not silence a host for good.
_LONGEST_SECONDS = 30 * 86400


def run(args: Namespace) -> int:
    seconds = None if args.end else _length(args.length)
    host = LocalHost(args)
    health = host.judge()
    seen = health.seen
    chosen = choose(seen, args.devices, args.switch)
    is_whole_host = not args.devices and args.switch is None
    what = "this host" if is_whole_host else _in_words(chosen, seen)
    if seconds is None:
        return _end(host, health, chosen, what, is_whole_host=is_whole_host)
    ends = (seen.remembered[key].ends.get(link) for key, links in chosen.items() for link in links)
    switch = args.switch and next((own.switch for own in ends if own), None)
    after = host.record(
        "open_window", chosen, seen, seconds=seconds, switch=switch, is_whole_host=is_whole_host
    )
    until = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seen.now + seconds))
    say(f"Maintenance of {what} for {span(seconds)}, until {until}.")
    say("Nothing that happens to it pages or drains. What is still broken at the end is a fault.")
    if before := [f for f in after.findings if f.severity == "critical" and f.in_maintenance]:
        say("These faults are older than the window, and still keep the node out:")
        say_findings(before)
    return 0


def _length(text: str) -> float:
    try:
        seconds = Duration.parse(text)
    except ValueError as error:
        raise ConfigError(f"--for: {error}") from None
    if seconds > _LONGEST_SECONDS:
        raise ConfigError(f"--for {span(seconds)}: a window lasts {span(_LONGEST_SECONDS)} at most")
    return float(seconds)


def _end(host: LocalHost, health: Health, chosen: Chosen, what: str, *, is_whole_host: bool) -> int:
    before = len(list(health.seen.windows()))
    if before:
        health = host.record("end_window", chosen, health.seen, is_whole_host=is_whole_host)
    still_open = [finding for finding in health.findings if finding.check == "maintenance"]
    if len(still_open) < before:
        say("Maintenance has ended." if is_whole_host else f"Maintenance of {what} has ended.")
    else:
        say(f"No window is open for {what}{' alone' * bool(still_open)}.")
    if still_open:
        say("Still open:")
        say_findings(still_open)
    missing = [
        finding
        for finding in health.findings
        if finding.keeps_node_out and (is_whole_host or concerns(finding, chosen, health.seen))
        # This one ends by itself. If the link is still down, another finding says so.
        if finding.check != "link_dropped"
    ]
    say("This has not come back, or needs a repair:" if missing else "Everything has come back.")
    say_findings(missing)
    return 0


def _in_words(chosen: Chosen, seen: Observation) -> str:
    return ", ".join(
        "/".join(filter(None, (label_of(key, seen.remembered[key]), link)))
        for key, links in chosen.items()
        for link in links or [""]
    )
