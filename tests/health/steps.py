"""What tests do to a simulated host, and ask of it. Those that act return its problems."""

from mlx_exporter.jobs.usage import Job, JobInterval, Usage
from tests.support.surveys import link, save

MINUTE, HOUR, DAY = 60, 3600, 86400
FLAPPING, QUIET = ("link_flapping", "critical"), ("link_flapping", "warning")
FATAL = "poll_health:819:(pid 0): device's health compromised - reached miss count"


def links(now, *serials):
    return [link(n, 12 + n, serial=own, seen_at=now) for n, own in enumerate(serials)]


def survey(host, *serials):
    save(host.sysfs.parent / "survey.json", *links(host.clock.now, *serials))
    return host.problems()


def later(host, seconds):
    host.health()
    host.clock.now += seconds
    return host.problems()


def flap(host, device=0, times=3):
    for _ in range(times):
        host.clock.now += MINUTE
        host.grow(device, "link_downed", 1)
        problems = host.problems()
    return problems


def worst(host):
    return host.health().findings[0]


def keeps_out(host):
    return [finding.check for finding in host.health().findings if finding.keeps_node_out]


def episodes(host, device="mlx5_0"):
    return host.health().seen.past_of(device).episodes


def reboot(host, cards):
    host.clock.now += 5 * MINUTE
    host.enumerate_cards(cards)
    host.boot()


def have_a_year_of_faults(host, devices):
    """Each day every port flaps under eight jobs, and then stays down for an hour."""
    survey(host, *(f"MT2231VS0{n:04}" for n in range(devices)))
    jobs = [Job("kubernetes", "", "research", f"pretraining-worker-{n}") for n in range(8)]
    host.usage = Usage({f"mlx5_{n}": [JobInterval(j, 0) for j in jobs] for n in range(devices)})
    for _ in range(365):
        for device in range(devices):
            host.grow(device, "link_downed", 4)
            host.write(device, "state", "1: DOWN")
        host.watch()
        host.clock.now += HOUR
        host.watch()
        for device in range(devices):
            host.recover(device)
        host.clock.now += DAY - HOUR
        host.watch()
    host.usage = Usage()
