"""What the survey finds on each host of the incident, by the host's number."""

import time

from msgspec.structs import replace

from mlx_exporter.cables.cabling import Neighbor
from tests.support.surveys import link

UNMANAGED = "Quantum Mellanox Technologies"
HOSTILE = '<b>$1</b> [x](y) "(.*\\'
UNNAMED_POD = "0a1b2c3d-9999-2222-3333-444455556666"


def switch_id(number):
    return f"{0x200000 + number:#018x}"


def _unmanaged(switch, port, seen_at=None):
    return Neighbor(switch_id(switch), str(port), seen_at or time.time(), UNMANAGED)


def weak_and_strong_light():
    return link(0, 11, 1, "SN100"), link(1, 12, 1, "SN101", rx=(1.4, -10.9, 0.0, 7.0))


def bonded():
    """One member's switch does not answer."""
    return (
        link(0, 11, 2, "SN200"),
        link(1, 12, 2, "SN201", member="eth0"),
        link(1, serial="SN202", member="eth1", neighbor=None),
    )


def flapping(errors_after_fec=100):
    bad = link(1, 12, 17, "SN123")
    signal = replace(bad.signal, effective_errors=errors_after_fec)
    return link(0, 11, 17, "SN122"), replace(bad, signal=signal)


def stale():
    then = time.time() - 7200
    return (link(0, serial=HOSTILE, seen_at=then, neighbor=_unmanaged(21, 5, then)),)


def two_ports():
    """No serial number can be read. Port 1 is on `stale`'s switch, so that both form a rail."""
    first = link(0, neighbor=_unmanaged(21, 6), cable=None)
    return first, replace(first, port=2, neighbor=_unmanaged(22, 7))


SURVEYS = {1: weak_and_strong_light, 2: bonded, 4: flapping, 5: stale, 6: two_ports}
