"""Survey files, as `mlx-exporter survey` would have written them."""

import time

from mlx_exporter.cables.cabling import Cable, Light, Link, Neighbor, Signal, Survey
from mlx_exporter.cables.survey_file import write_survey

GOOD_LIGHT = (1.4, 1.1, 0.9, 1.6)


def link(number, switch=12, switch_port=17, serial="SN123", rx=GOOD_LIGHT, seen_at=None, **keys):
    """That of `add_card(sysfs, number)`, on the managed switch leaf`switch`."""
    seen_at = seen_at or time.time()
    lights = {"rx": Light(rx, -8.9, 6.5), "tx": Light(GOOD_LIGHT, -5.9, 6.5)}
    fields = {
        "pci_address": f"0000:{0x10 + number:02x}:00.0",
        "neighbor": Neighbor(
            f"{0x200000 + switch:#018x}", str(switch_port), seen_at, f"MF0;leaf{switch}:MQM9700/U1"
        ),
        "cable": Cable(serial, seen_at, "EXAMPLE", "EX-400G-DR4"),
        "signal": Signal(True, 4, 0, 0, (900, 1900, 800, 2800), 0.0, 2e-9, **lights),
    }
    return Link(f"mlx5_{number}", 1, **fields | keys)


def save(path, *links, at=None):
    """Returns the configuration that reads it."""
    seen = (own.neighbor.seen_at for own in links if own.neighbor)
    survey = Survey(1, at or max(seen, default=time.time()), links, ("smpquery", "mlxlink"))
    write_survey(path, survey)
    return {"survey_file": str(path)}
